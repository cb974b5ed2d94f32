"""What a model predicts over two of its features."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.ticker import MaxNLocator
from scipy import sparse
from sklearn.base import is_outlier_detector

from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.sparse import row_bytes
from gpuforest.inspection.conditions import class_names, clock_text, feature_name
from gpuforest.inspection.rows import (
    column_of,
    labels_of,
    reading_numbers,
    sample_of,
    with_settings,
)
from gpuforest.inspection.wording import printable
from gpuforest.plot.canvas import axes_for, label_axes, name_ticks
from gpuforest.plot.colours import class_colour
from gpuforest.plot.exports import check_limits
from gpuforest.plot.points import add_classes, draw_rows
from gpuforest.tables.arrays import on_host
from gpuforest.tables.schema import BOOLEAN, CLOCK_KINDS, Column, Schema, schema_of

_BYTES_AT_ONCE = 2**26
_MOST_TICKS = 20


def decision_surface(
    model: Any,
    X: Any,
    y: Any = None,
    features: Sequence[int | str] = (0, 1),
    *,
    resolution: int = 200,
    max_rows: int | None = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two `features`, given by name or index, by the model's prediction.

    Other features stay at their median in X, or their most common level. With y, up to `max_rows`
    rows are drawn on top. An isolation forest shows its anomaly score and the line at its offset.
    The model predicts a grid of up to `resolution` points a side.
    """
    check_limits(2, resolution=resolution, max_rows=max_rows)
    sample, schema, classes = sample_of(model, X, max_rows), schema_of(model), class_names(model)
    if not hasattr(model, "predict") or getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(f"This {type(model).__name__} does not predict exactly one target.")
    pair, targets = _pair(schema, features), None if y is None else sample.of(y)
    columns = [schema.columns[feature] for feature in pair]
    values = [column_of(sample.matrix, feature) for feature in pair]
    across, up = (_steps(c, v, resolution) for c, v in zip(columns, values, strict=True))
    predicted = _predicted(model, _usual_row(schema, sample.matrix), pair, across, up)

    ax = axes_for(ax)
    scale: Any = {"cmap": "viridis", "norm": Normalize()}
    extent = (*_edges(across), *_edges(up))
    style: Any = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    if classes:
        colours = to_rgba_array([class_colour(label) for label in range(len(classes[0]))], 0.3)
        ax.imshow(colours[predicted], **style)
        add_classes(ax, classes[0])
    else:
        label = "anomaly score" if is_outlier_detector(model) else "prediction"
        ax.figure.colorbar(ax.imshow(predicted, **scale, **style), ax=ax, label=label)
        if is_outlier_detector(model) and predicted.min() < -model.offset_ < predicted.max():
            ax.contour(across, up, predicted, [-model.offset_], colors="white", linewidths=1)
    if targets is not None:
        x, height = map(_spread, columns, values)
        draw_rows(ax, model, x, height, targets, **scale)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    _name_values(ax.xaxis, columns[0], across, rotation=30, ha="right")
    _name_values(ax.yaxis, columns[1], up)
    notes = ["other features at their usual values"] * (schema.n_features > 2)
    notes += [str(sample)] * (sample.rows is not None and y is not None)
    names = [feature_name(schema, feature) for feature in pair]
    label_axes(ax, names[0], names[1], "\n".join(map(str.capitalize, notes)))
    return ax


def _pair(schema: Schema, features: Sequence[int | str]) -> list[int]:
    def find(feature: Any) -> int:
        if isinstance(feature, Integral) and 0 <= int(feature) < schema.n_features:
            return int(feature)
        if feature in (schema.names or ()):
            return (schema.names or ()).index(feature)
        raise ValueError(f"features has {feature!r}, which is no name or index of a column of X.")

    pair = [find(feature) for feature in ([features] if isinstance(features, str) else features)]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"features must name two different columns. Got {features!r}.")
    return pair


def _levels(column: Column) -> Sequence[object]:
    return (False, True) if column.kind == BOOLEAN else column.levels


def _steps(column: Column, values: Array, resolution: int) -> Array:
    if levels := _levels(column):
        return np.arange(len(levels), dtype=np.float64)
    finite = values[np.isfinite(values)]
    lowest, highest = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 0.05 * (highest - lowest or abs(lowest) or 1.0)
    return np.linspace(lowest - margin, highest + margin, resolution)


def _edges(steps: Array) -> tuple[float, float]:
    half = (steps[1] - steps[0]) / 2 if len(steps) > 1 else 0.5
    return steps[0] - half, steps[-1] + half


def _spread(column: Column, values: Array) -> Array:
    """Dots of one level would hide each other."""
    if not _levels(column):
        return values
    return values + np.random.default_rng(int(np.nansum(values))).uniform(-0.3, 0.3, len(values))


def _usual_row(schema: Schema, matrix: Array) -> Array:
    """A table of one row, of values that occur: halfway between two levels there is none."""
    is_sparse = sparse.issparse(matrix)
    usual, varying = np.zeros(matrix.shape[1]), np.arange(matrix.shape[1])
    if is_sparse:  # any other column has the median 0
        is_dense = 2 * np.bincount(matrix.indices, minlength=len(usual)) >= matrix.shape[0]
        is_dense[schema.categorical] = True
        varying = varying[is_dense]
        matrix = matrix[:, varying].toarray()
    rising = np.sort(on_host(matrix), axis=0)
    n_known = np.count_nonzero(~np.isnan(rising), axis=0)
    usual[varying] = rising[(n_known - 1) // 2, np.arange(len(varying))]
    for feature in schema.categorical:
        place = varying.searchsorted(feature)
        if n_known[place]:
            usual[feature] = np.bincount(rising[: n_known[place], place].astype(np.intp)).argmax()
    return sparse.csr_array(usual[None]) if is_sparse else usual[None]


def _predicted(model: Any, usual: Array, pair: list[int], across: Array, up: Array) -> Array:
    """(len(up), len(across)) labels, predictions or anomaly scores."""
    reader, parts = reading_numbers(model), []
    plane = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    is_scored = is_outlier_detector(model)
    for rows in runs(len(plane), _BYTES_AT_ONCE // row_bytes(usual)):
        grid = with_settings(usual, pair, plane[rows])
        parts.append(-reader.score_samples(grid) if is_scored else reader.predict(grid))
    predicted = np.concatenate(parts)
    if predicted.ndim > 1:
        raise ValueError(f"A surface needs one prediction a row, not {predicted.shape[1]}.")
    if class_names(model):
        predicted = labels_of(model, predicted)
    return predicted.reshape(len(up), len(across))


def _name_values(axis: Any, column: Column, steps: Array, **style: Any) -> None:
    if levels := _levels(column):
        places = range(0, len(levels), -(-len(levels) // _MOST_TICKS))
        name_ticks(axis, places, (printable(levels[place]) for place in places), **style)
    elif column.kind in CLOCK_KINDS:
        unit = next((u for u in (86_400, 3600, 60) if steps[-1] - steps[0] > 4 * u), 1)
        locator = MaxNLocator(5, integer=unit > 1)
        start = column.origin % unit
        ticks = locator.tick_values((steps[0] + start) / unit, (steps[-1] + start) / unit)
        ticks = np.asarray(ticks) * unit - start
        ticks = ticks[(steps[0] <= ticks) & (ticks <= steps[-1])].tolist()
        name_ticks(axis, ticks, (clock_text(column, tick, tick) for tick in ticks), **style)
    elif column.origin:
        axis.set_major_formatter(lambda value, _: str(round(value) + column.origin))
        axis.set_tick_params(labelrotation=style.get("rotation", 0))
