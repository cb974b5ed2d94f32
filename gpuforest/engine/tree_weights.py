"""Trees that vote with their accuracy out of bag (Li, Wang, Ding and Dong, 2010).

For a classifier of one output. Arguments are as in `trials.py`.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.predict import leaf_cells
from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.bags import Bags
from gpuforest.engine.diagnostics import Says
from gpuforest.engine.edit import with_leaves
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.trials import arrivals, leaf_answers

_MOST_SAY = 2.0**900


class Marks(NamedTuple):
    """How each tree did on the rows that it did not draw. Both are (n_trees,) int64."""

    n_right: Array
    n_rows: Array

    @property
    def accuracies(self) -> Array:
        """NaN for a tree that drew every row."""
        return self.n_right / np.where(self.n_rows > 0, self.n_rows, np.nan)


def mark_trees(backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags) -> Marks:
    """Call it within `backend.scratch()`."""
    labels = leaf_answers(forest)[:, 0]
    marks = [
        (np.count_nonzero(labels[leaves] == y[rows]), len(rows))
        for rows, leaves in arrivals(backend, forest, X, bags)
    ]
    return Marks(*np.array(marks, dtype=np.int64).T)


def tree_shares(accuracies: Array, exponent: float = 1.0) -> Array:
    """Each tree's share of the vote. A NaN gets the mean share, and all zeros get equal ones."""
    is_known = ~np.isnan(accuracies)
    if not accuracies[is_known].any():
        return np.full(len(accuracies), 1 / len(accuracies))
    says = (accuracies / accuracies[is_known].max()) ** exponent
    says[~is_known] = says[is_known].mean()
    return says / says.sum()


def says_without_row(marks: Marks, exponent: float, groups: Array | None = None) -> Says:
    """A tree's say on each of its out-of-bag rows, from the others, or from the other groups.

    Its whole accuracy would favour the trees that are right about the very row to be scored.
    """
    accuracies = marks.accuracies[marks.n_rows > 0]
    usual, best = (accuracies.mean(), accuracies.max()) if accuracies.any() else (1.0, 1.0)

    def without(tree: int, n_right: Array, n_rows: Array) -> Array:
        n_others = marks.n_rows[tree] - n_rows
        accuracy = np.maximum(marks.n_right[tree] - n_right, 0) / np.maximum(n_others, 1)
        with np.errstate(over="ignore"):
            say = (np.where(n_others > 0, accuracy, usual) / best) ** exponent
        return np.clip(say, 1 / _MOST_SAY, _MOST_SAY)  # trees without a say vote alike

    def says(tree: int, rows: Array, is_right: Array) -> Array:
        if groups is None:
            return without(tree, np.arange(2), 1).take(is_right)
        own = groups[rows]
        return without(tree, np.bincount(own, is_right), np.bincount(own))[own]

    return says


def weighted_shares(forest: Forest, shares: Array) -> Forest:
    """The trees as `weighted_prediction` takes them, with these host shares of the vote.

    A leaf's shares add up to 1, so one more class takes what a tree's say leaves of that.
    """
    host = forest.on_host()
    start, label, amount = leaf_cells(host)
    say, n_cells = np.repeat(shares / shares.max(), np.diff(host.leaf_start)), np.diff(start)
    return with_leaves(
        host,
        host.n_outputs + 1,
        n_cells=n_cells + 1,
        label=np.insert(label, start[1:], host.n_outputs),
        weight=np.insert(amount * np.repeat(say, n_cells), start[1:], 1.0 - say),
    )


def weighted_prediction(backend: Backend, weighted: Forest, X: Array) -> Array:
    """The weighted mean of the trees' class shares, as (n_rows, n_classes) float64 beside X."""
    means = mean_prediction(backend, weighted, X)
    with backend.scratch(leaves_arrays=True):
        total = means[:, :1]
        for label in range(1, weighted.n_outputs - 1):  # in one order on every device
            total = total + means[:, label : label + 1]
        return means[:, :-1] / total
