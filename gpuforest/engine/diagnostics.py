"""Errors, margins and importances out of bag (Breiman, 2001). Arguments are as in `trials.py`."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.engine.bags import Bags
from gpuforest.engine.target import unit_of
from gpuforest.engine.trials import RunningMeans, arrivals, leaf_answers, shuffles

# From a tree's number, its out-of-bag rows and which of them it got right, its say on each.
Says = Callable[[int, Array, Array], Array]


def error_unit(forest: Forest, y: Array) -> float:
    """A unit of y in which no squared error overflows or vanishes; 1 for labels."""
    return 1.0 if isinstance(forest.leaves, ClassLeaves) else unit_of(y)


def out_of_unit(errors: Array, unit: Any) -> Array:
    """Errors that were squared in a unit, in that of y. They may lie beyond float64."""
    with np.errstate(over="ignore"):
        return errors * unit * unit


def _row_losses(forest: Forest, means: Array, y: Array, unit: float) -> Array:
    """For mean predictions: 1.0 where any label is wrong, or each row's mean squared error."""
    y = y.reshape(len(y), forest.n_targets)
    if not isinstance(forest.leaves, ClassLeaves):
        return _answer_losses(forest, means / unit, y / unit)
    if forest.n_outputs == 2 and forest.n_targets == 1:  # argmax is slow along a short axis
        return _answer_losses(forest, means[:, 1:] > means[:, :1], y)
    bounds = pairwise(accumulate(forest.class_counts or (forest.n_outputs,), initial=0))
    labels = np.stack([means[:, start:stop].argmax(axis=1) for start, stop in bounds], axis=1)
    return _answer_losses(forest, labels, y)


def error_curve(
    backend: Backend,
    forest: Forest,
    X: Array,
    y: Array,
    bags: Bags,
    *,
    says: Says | None = None,
    decide: Callable[[Array], Array] | None = None,
) -> Array:
    """The error of the first 1, 2, ... trees, over the rows that they have left out so far.

    A classifier may have `tree_weights.says_without_row`, or a way to `decide` on class shares.
    """
    means, losses, curve = RunningMeans(forest, bags.n_rows), np.zeros(bags.n_rows), []
    unit = error_unit(forest, y)
    for rows in _add_trees(means, backend, forest, X, y, bags, says):
        if decide is None:
            losses[rows] = _row_losses(forest, means.of(rows), y[rows], unit)
        else:
            losses[rows] = decide(means.of(rows)) != y[rows]
        curve.append(losses.sum() / (np.count_nonzero(means.n_trees) or math.nan))
    return out_of_unit(np.array(curve), unit)


def weighted_means(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags, says: Says
) -> Array:
    """Each row's class shares by `tree_weights.says_without_row`; NaN if every tree drew it."""
    means = RunningMeans(forest, bags.n_rows)
    for _ in _add_trees(means, backend, forest, X, y, bags, says):
        pass
    return means.sums / np.where(means.n_trees, means.sums.sum(axis=1), np.nan)[:, None]


def _add_trees(
    means: RunningMeans,
    backend: Backend,
    forest: Forest,
    X: Array,
    y: Array,
    bags: Bags,
    says: Says | None,
) -> Iterator[Array]:
    """Add tree after tree, and yield its rows."""
    labels: Array = None if says is None else leaf_answers(forest)[:, 0]
    for tree, arrived in enumerate(arrivals(backend, forest, X, bags)):
        rows, leaves = arrived
        means.add(arrived, None if says is None else says(tree, rows, labels[leaves] == y[rows]))
        yield rows


def forest_error(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags
) -> tuple[float, float]:
    """The end of `error_curve` in its `error_unit`, and that unit."""
    means = RunningMeans(forest, bags.n_rows)
    for arrived in arrivals(backend, forest, X, bags):
        means.add(arrived)
    _check_some(means.n_trees)
    rows, unit = np.flatnonzero(means.n_trees), error_unit(forest, y)
    return float(_row_losses(forest, means.of(rows), y[rows], unit).mean()), unit


def count_votes(backend: Backend, forest: Forest, X: Array, bags: Bags) -> Array:
    """For one output: the trees that left a row out and give it a label, as (n_rows, n_classes)."""
    labels, votes = leaf_answers(forest)[:, 0], np.zeros((bags.n_rows, forest.n_outputs), np.int32)
    for rows, leaves in arrivals(backend, forest, X, bags):
        votes.reshape(-1)[rows * forest.n_outputs + labels[leaves]] += 1
    return votes


def margin_correlation(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags
) -> tuple[float, float]:
    """A classifier's strength, and the correlation of its trees' margins."""
    votes, every_row = count_votes(backend, forest, X, bags), np.arange(bags.n_rows)
    n_votes, n_right = votes.sum(axis=1), votes[every_row, y]
    _check_some(n_votes)
    votes[every_row, y] = -1
    rival = votes.argmax(axis=1)
    margins = (n_right - votes[every_row, rival])[n_votes > 0] / n_votes[n_votes > 0]

    # The trees walk again, since to keep their votes would take memory for rows x trees.
    labels, deviations = leaf_answers(forest)[:, 0], []
    for rows, leaves in arrivals(backend, forest, X, bags):
        if len(rows):
            voted = labels[leaves]
            right, wrong = (np.count_nonzero(voted == x[rows]) / len(rows) for x in (y, rival))
            deviations.append(math.sqrt(max(0.0, right + wrong - (right - wrong) ** 2)))
    return float(margins.mean()), float(margins.var() / (np.mean(deviations) ** 2 or math.nan))


def residual_correlation(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags
) -> tuple[float, float, float]:
    """A regressor's mean root MSE of a tree, the correlation of their residuals, and the bound."""
    means, unit, errors = RunningMeans(forest, bags.n_rows), error_unit(forest, y), []
    answers, y = leaf_answers(forest) / unit, y.reshape(len(y), -1) / unit
    for arrived in arrivals(backend, forest, X, bags):
        means.add(arrived)
        if len(arrived.rows):
            errors.append(np.mean((answers[arrived.leaves] - y[arrived.rows]) ** 2))
    _check_some(means.n_trees)
    rows, root = np.flatnonzero(means.n_trees), float(np.sqrt(errors).mean())
    correlation = float(np.mean((means.of(rows) / unit - y[rows]) ** 2) / (root**2 or math.nan))
    bound = correlation * float(np.mean(errors)) * unit * unit if root else 0.0
    return root * unit, correlation, bound


class Moments:
    """The running mean and spread of the columns of a matrix, each over the trees that have it."""

    def __init__(self) -> None:
        self.n_trees: Array = 0
        self._mean: Array = 0.0
        self._spread: Array = 0.0  # the root of the summed squares, which would overflow sooner

    def add(self, values: Array, is_present: Array) -> None:
        self.n_trees = self.n_trees + is_present
        step, n_trees = np.where(is_present, values - self._mean, 0.0), np.maximum(self.n_trees, 1)
        self._mean = self._mean + step / n_trees
        self._spread = np.hypot(self._spread, step * np.sqrt(1 - 1 / n_trees))

    def summary(self) -> tuple[Array, Array, Array]:
        """The mean, the standard deviation and the standard error; NaN without any tree."""
        n_trees = np.where(self.n_trees, self.n_trees, np.nan)
        mean = np.where(self.n_trees, self._mean, np.nan)
        return mean, self._spread / np.sqrt(n_trees), self._spread / n_trees


class Importances(NamedTuple):
    of_trees: Array  # (n_trees, n_features); NaN for a tree that drew every row
    overall: Moments  # (n_features, 1)
    of_parts: Moments  # (n_features, n_parts); see `Shuffled`
    unit: float  # see `out_of_unit`


def importances(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags, seed: int
) -> Importances:
    """The rise of each tree's mean loss when a feature is shuffled among its out-of-bag rows."""
    of_trees = np.empty((forest.n_trees, forest.n_features))
    overall, of_parts, unit = Moments(), Moments(), 1.0
    for tree, shuffled in enumerate(shuffles(backend, forest, X, y, bags, seed)):
        rise, n_rows, unit = shuffled
        of_trees[tree] = rise.sum(axis=1) / (n_rows.sum() or math.nan)
        overall.add(of_trees[tree, :, None], n_rows.any(keepdims=True))
        of_parts.add(rise / np.maximum(n_rows, 1), n_rows > 0)
    _check_some(overall.n_trees)
    return Importances(of_trees, overall, of_parts, unit)


def _answer_losses(forest: Forest, answers: Array, y: Array) -> Array:
    if isinstance(forest.leaves, ClassLeaves):
        return (answers != y).any(axis=1).astype(np.float64)
    return np.square(answers - y).mean(axis=1)


def _check_some(counts: Array) -> None:
    if not counts.any():
        raise ValueError(
            "Every tree drew every row, so none is out of bag. Fit more trees or lower max_samples."
        )
