"""Importances, the out-of-bag curve and SHAP values."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import rankdata
from sklearn.base import is_classifier

from gpuforest import inspection
from gpuforest.core.elementwise import Array
from gpuforest.inspection.conditions import class_names, feature_name
from gpuforest.inspection.description import describe
from gpuforest.inspection.rows import column_of, reading_numbers, sample_of
from gpuforest.inspection.wording import shortened
from gpuforest.plot.canvas import (
    LABEL_WIDTH,
    MOST_IN_LEGEND,
    add_legend,
    axes_for,
    label_axes,
    name_ticks,
)
from gpuforest.plot.colours import BLUE, GREY, class_colour
from gpuforest.plot.exports import check_limits
from gpuforest.tables.arrays import on_host
from gpuforest.tables.schema import CATEGORY, Schema, schema_of

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("ranks", [BLUE, "#a070b0", "#e8540c"])
_SWARM_BINS = 60


def importances(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    max_features: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the `max_features` most important features, by their fall in impurity.

    Given the training data, draw `oob_permutation_importance` with its standard errors instead.
    """
    check_limits(1, max_features=max_features)
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y for permutation importances, or neither.")
    if X is None:
        sizes, errors, label = describe(model).importances, None, "share of the fall in impurity"
        if sizes is None:
            raise ValueError(f"This {type(model).__name__} has no trees that reduce an impurity.")
    else:
        found = inspection.oob_permutation_importance(model, X, y)
        sizes, errors = on_host(found.importances_mean), on_host(found.standard_errors)
        check_finite(sizes)
        label = f"rise in out-of-bag {error_name(model)} when shuffled"
    top = np.argsort(-sizes, kind="stable")[:max_features]
    ax = _feature_axes(ax, schema_of(model), top)
    ax.barh(range(len(top)), sizes[top], xerr=None if errors is None else errors[top], color=BLUE)
    label_axes(ax, label, title=_top_of(top, len(sizes)))
    return ax


def oob_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the out-of-bag error of the first 1, 2, ... trees. X and y are the training data."""
    errors = on_host(inspection.oob_curve(model, X, y))
    check_finite(errors)
    ax = axes_for(ax, height=3.6)
    ax.plot(np.arange(1, len(errors) + 1), errors, color=BLUE, marker="o" * (len(errors) < 20))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if is_classifier(model):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, 1.06 * np.fmax.reduce(errors, initial=0.0) or 1.0)
    ax.grid(axis="y", alpha=0.3)
    label_axes(ax, "trees", f"out-of-bag {error_name(model)}")
    return ax


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    max_features: int | None = 15,
    max_rows: int | None = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each row and feature at its SHAP value, coloured by the feature's value.

    `output` is a class, or the index of a target. By default it is the second of two classes,
    while more classes or targets get a bar each for their mean absolute values. The picture has the
    `max_features` that matter most, on a sample of `max_rows` rows. None lifts either limit.
    """
    check_limits(1, max_features=max_features, max_rows=max_rows)
    sample, schema = sample_of(model, X, max_rows), schema_of(model)
    values = on_host(inspection.shap_values(reading_numbers(model), sample.matrix)[0])
    values, names = _of_output(model, values, output)
    sizes = np.abs(values).mean(axis=0)
    top = np.argsort(-sizes.sum(axis=1), kind="stable")[:max_features]
    ax = _feature_axes(ax, schema, top)
    if sizes.shape[1] > 1:
        _stacked_bars(ax, sizes[top], names)
        label = "mean absolute SHAP value"
    else:
        for place, feature in enumerate(top.tolist()):
            is_ranked = schema.columns[feature].kind != CATEGORY
            _swarm(ax, place, values[:, feature, 0], column_of(sample.matrix, feature), is_ranked)
        ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
        bar = ax.figure.colorbar(ScalarMappable(Normalize(0, 1), _LOW_TO_HIGH), ax=ax, aspect=35)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("value; grey: category or missing", labelpad=-16, size="small")
        label = "SHAP value" + "".join(f" for {shortened(name, LABEL_WIDTH)}" for name in names)
    label_axes(
        ax,
        label,
        title="\n".join(filter(None, [str(sample).capitalize(), _top_of(top, len(sizes))])),
    )
    return ax


def _stacked_bars(ax: Axes, sizes: Array, names: list[str]) -> None:
    """A line of bars for each feature. The outputs that a legend has no room for share one."""
    entries = [(name, class_colour(place)) for place, name in enumerate(names)]
    if len(names) > MOST_IN_LEGEND:
        n_own = MOST_IN_LEGEND - 1
        sizes = np.c_[sizes[:, :n_own], sizes[:, n_own:].sum(axis=1)]
        entries[n_own:] = [(f"and {len(names) - n_own:,} more", GREY)]
    places, starts = np.arange(len(sizes)).repeat(len(entries)), np.cumsum(sizes, axis=1) - sizes
    ax.barh(places, sizes.ravel(), left=starts.ravel(), color=[colour for _, colour in entries])
    add_legend(ax, entries, loc="lower right")


def check_finite(errors: Array) -> None:
    if np.isinf(errors).any():
        raise ValueError("The squared errors lie beyond the range of float64. Scale y down.")


def error_name(model: Any) -> str:
    return "error rate" if is_classifier(model) else "mean squared error"


def _of_output(model: Any, values: Array, output: Any) -> tuple[Array, list[str]]:
    """(n_rows, n_features, n_chosen) values, and the names of those outputs if they have any."""
    values, classes = np.atleast_3d(values), class_names(model)
    if len(classes) != 1:
        names = [f"{name} of target {t}" for t, own in enumerate(classes) for name in own]
        names = names or [f"target {t}" for t in range(values.shape[2])]
        if output is None:
            return values, names if len(names) > 1 else []
        if not (isinstance(output, Integral) and 0 <= int(output) < len(names)):
            raise ValueError(f"output must be from 0 to {len(names) - 1}. Got {output!r}.")
        return values[:, :, [output]], [names[int(output)]]
    known = model.classes_.tolist()
    if values.shape[2] < len(known):  # boosting has one score for two classes
        values = np.concatenate([-values, values], axis=2)
    if output is None and len(known) != 2:
        return values, classes[0]
    if output is not None and output not in known:
        raise ValueError(f"output must be one of classes_, such as {known[0]!r}. Got {output!r}.")
    label = 1 if output is None else known.index(output)
    return values[:, :, [label]], [classes[0][label]]


def _feature_axes(ax: Axes | None, schema: Schema, features: Array) -> Axes:
    """Axes with a line for each feature, from the top down."""
    ax = axes_for(ax, height=min(80.0, 1.4 + 0.3 * len(features)))
    name_ticks(ax.yaxis, range(len(features)), (feature_name(schema, f) for f in features))
    ax.set_ylim(len(features) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)
    return ax


def _top_of(top: Array, n_features: int) -> str:
    return f"Top {len(top):,} of {n_features:,} features" if len(top) < n_features else ""


def _swarm(ax: Axes, place: int, effects: Array, values: Array, is_ranked: bool) -> None:
    """The dots spread out the more of them have about the same effect."""
    counts, edges = np.histogram((effects - effects.min()) / (np.ptp(effects) or 1), _SWARM_BINS)
    crowd = counts[edges[1:-1].searchsorted((effects - effects.min()) / (np.ptp(effects) or 1))]
    offsets = np.random.default_rng(0).uniform(-0.4, 0.4, len(effects)) * crowd / counts.max()
    ranks = rankdata(values, nan_policy="omit") if is_ranked else np.full(len(values), np.nan)
    lowest, highest = np.fmin.reduce(ranks), np.fmax.reduce(ranks)
    shades = (ranks - lowest) / (highest - lowest or 1)
    colours = _LOW_TO_HIGH.with_extremes(bad=GREY)(shades)
    ax.scatter(effects, place + offsets, s=9, color=colours, linewidths=0, alpha=0.85)
