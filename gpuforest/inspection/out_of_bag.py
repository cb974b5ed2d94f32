"""Breiman's (2001) measures of a forest, from the rows that each tree did not draw.

As in `oob_score_`, every row that has weight counts once, whatever its weight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine import diagnostics
from gpuforest.estimators.rules import seed_of
from gpuforest.estimators.training import kept
from gpuforest.inspection.scores import voters_of
from gpuforest.inspection.training import TrainingData, training_data
from gpuforest.tables.arrays import beside, take_rows

Result = TypeVar("Result")
_SHUFFLE_COST = 3  # in plain walks of X


@dataclass(frozen=True)
class StrengthCorrelation:
    """How good the trees are one by one, how alike their mistakes are, and what follows."""

    strength: float  # the mean margin of the votes; for a regressor, the trees' root MSE
    correlation: float  # of the trees' margins or residuals; NaN if none of them varies
    bound: float  # on the error rate or the MSE of a forest of very many such trees
    ratio: float  # correlation / strength ** 2, where lower is better; NaN for a regressor


@dataclass(frozen=True, eq=False)
class PermutationImportance:
    """The fall in a tree's accuracy, or the rise in its MSE, when one feature is shuffled."""

    importances: Array  # (n_features, n_trees); NaN for a tree that drew every row
    importances_mean: Array  # (n_features,)
    importances_std: Array  # (n_features,) between the trees
    standard_errors: Array  # (n_features,) of the mean
    z_scores: Array  # (n_features,) mean / standard error; 0 where no tree changed
    feature_names: Array  # (n_features,) "x0", "x1", ... if X had none
    # The rest are None unless the model is a classifier of one output.
    classes: Array | None
    class_importances: Array | None  # (n_features, n_classes); the accuracy on that class's rows
    class_standard_errors: Array | None  # (n_features, n_classes)


def oob_curve(model: Any, X: Any, y: Any) -> Array:
    """The out-of-bag error of the first tree, of the first two, and so on: (n_trees,) float64.

    It is the error rate or the mean squared error, over the rows that have been out of bag so
    far, and NaN while there is none. X and y are the training data.
    """
    data = _with_rows_out_of_bag(model, X, y)
    curve = getattr(model, "_error_curve", diagnostics.error_curve)
    return beside(_measure(model, voters_of(model), data, curve), data.matrix)


def strength_correlation(model: Any, X: Any, y: Any) -> StrengthCorrelation:
    """Estimate the trees' strength and correlation, and the bound on the error that they give.

    A classifier's bound is `correlation * (1 - strength**2) / strength**2`, or infinite if the
    strength is not positive. A regressor's is `correlation` times the trees' mean MSE. X and y are
    the training data. Few trees inflate the correlation, so fit 200 or more.
    """
    data = _with_rows_out_of_bag(model, X, y)
    if not is_classifier(model):
        return StrengthCorrelation(
            *_measure(model, model._forest, data, diagnostics.residual_correlation), math.nan
        )
    if vote := getattr(model, "_own_vote", None):
        raise ValueError(
            f"Strength and correlation bound the error of a plain majority vote, but this "
            f"{type(model).__name__} {vote}."
        )
    if data.y.ndim > 1 or len(model.classes_) < 2:
        raise ValueError(
            "A margin is between the classes of one output, so this needs a y of one column with "
            "two classes or more."
        )
    strength, correlation = _measure(model, model._forest, data, diagnostics.margin_correlation)
    if strength <= 0:
        return StrengthCorrelation(strength, correlation, math.inf, math.inf)
    ratio = correlation / strength**2
    bound = 0.0 if strength == 1 else ratio * (1 - strength**2)
    return StrengthCorrelation(strength, correlation, bound, ratio)


def oob_permutation_importance(
    model: Any, X: Any, y: Any, *, random_state: int | np.random.RandomState | None = None
) -> PermutationImportance:
    """Shuffle each feature among each tree's out-of-bag rows, and measure what the tree loses.

    X and y are the training data. Without a `random_state`, the shuffles follow from the model's
    own seed, so one model always gives one result. That has `importances` for each feature and
    tree, and their `importances_mean`, `importances_std`, `standard_errors` and `z_scores`; for a
    classifier also `class_importances`.
    """
    data = _with_rows_out_of_bag(model, X, y)
    seed = model._fitted.seed if random_state is None else seed_of(random_state)
    found = _measure(model, model._forest, data, diagnostics.importances, seed, cost=_SHUFFLE_COST)
    mean, deviation, error = (x[:, 0] for x in found.overall.summary())
    with np.errstate(divide="ignore", invalid="ignore"):
        z_scores = np.where(mean == 0, 0.0, mean / error)
    names = [f"x{feature}" for feature in range(model.n_features_in_)]
    classes, of_classes = None, [None, None]
    if is_classifier(model) and data.y.ndim == 1:
        classes = model.classes_.copy()
        of_classes = [beside(x, data.matrix) for x in found.of_parts.summary()[::2]]
    sizes = found.of_trees.T, mean, deviation, error
    overall = *(diagnostics.out_of_unit(x, found.unit) for x in sizes), z_scores
    return PermutationImportance(
        *(beside(x, data.matrix) for x in overall),  # type: ignore[call-arg]
        np.array(getattr(model, "feature_names_in_", names), dtype=object),
        classes,
        *of_classes,
    )


def _with_rows_out_of_bag(model: Any, X: Any, y: Any) -> TrainingData:
    data = training_data(model, X, y)
    if flaw := getattr(model, "_out_of_bag_flaw", None):
        raise ValueError(
            f"This {type(model).__name__} {flaw}, so its trees have no fair out-of-bag test. Use "
            "its oob_score=True, or held-out rows."
        )
    if data.bags.are_full:
        raise ValueError(
            f"Every tree of this {type(model).__name__} took every row, so none is out of bag. "
            "Fit it with bootstrap=True."
        )
    return data


def _measure(
    model: Any,
    forest: Forest,
    data: TrainingData,
    measure: Callable[..., Result],
    *more: Any,
    cost: int = 1,
) -> Result:
    """Run `measure` on the model's device, with the rows that have weight."""
    y = kept(data.y, data.rows)

    def step(backend: Backend, forest: Forest, X: Array) -> Result:
        with backend.scratch():
            return measure(backend, forest, X, y, data.bags, *more)

    return model._walk_matrix(step, forest, take_rows(data.matrix, data.rows), cost)
