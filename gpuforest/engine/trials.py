"""Try each tree of a forest on the rows that it did not draw. Results are on the host.

`X` and `y` are the rows that the `Bags` number. y holds labels or values, and has a column for
each output if there are several.
"""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import NamedTuple, TypeVar

import numpy as np

from gpuforest.backends.array.predict import Cells, has_cells, leaf_cells
from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.records import ROW_MASK
from gpuforest.core.sparse import SparseMatrix
from gpuforest.core.subset import in_groups
from gpuforest.core.trials import Scoring, Trial
from gpuforest.engine.bags import Bags
from gpuforest.engine.edit import with_hard_votes
from gpuforest.engine.target import unit_of

Result = TypeVar("Result")

# Rows x trees of one call: on a CPU thread they stay in the cache, and on a GPU they fill it.
_CPU_CELLS, _GPU_CELLS = 2**18, 2**25
_CALLS_PER_THREAD = 8  # before their results are handed on


class Arrivals(NamedTuple):
    """One tree's out-of-bag rows, and where they end."""

    rows: Array  # int64, rising
    leaves: Array  # int64; numbered through the whole forest


class Shuffled(NamedTuple):
    """What shuffling each feature among one tree's out-of-bag rows does to their summed loss."""

    # (n_features, n_parts) float64. A classifier of one output has a part for each class, and
    # any other forest one. The loss is 1 for a row with a wrong label, or its mean squared error.
    rise: Array
    n_rows: Array  # (n_parts,) int64
    unit: float  # of y, in which errors are squared


def arrivals(backend: Backend, forest: Forest, X: Array, bags: Bags) -> Iterator[Arrivals]:
    """Tree after tree. Use it up within `backend.scratch()`."""
    walker, X = backend.walker(forest, X, numbers_leaves=True), _uploaded(backend, X)
    has_missing = _has_missing(backend, X)

    def walk(trees: slice) -> list[Arrivals]:
        trial = _trial(backend, bags, trees, has_missing)
        leaves, cuts = walker.trial_leaves(X, trial), trial.tree_start[1:-1]
        rows, leaves = (np.split(backend.to_host(x), cuts) for x in (trial.rows, leaves))
        return list(map(Arrivals, rows, map(np.add, leaves, forest.leaf_start[trees, None])))

    return _tree_by_tree(backend, walk, forest.n_trees, bags.n_rows)


def shuffles(
    backend: Backend, forest: Forest, X: Array, y: Array, bags: Bags, seed: int
) -> Iterator[Shuffled]:
    """Tree after tree. Use it up within `backend.scratch()`.

    The rows are put in one random order, and each tree rotates its own by a random number of
    places. So every row takes the value of another, and is equally likely to get any.
    """
    walker, X = backend.walker(forest, X, numbers_leaves=True), _uploaded(backend, X)
    has_missing, (scoring, unit) = _has_missing(backend, X), _scoring(backend, forest, y)
    shuffle_keys = keys.derive_for(keys.tree_keys(seed, 0, forest.n_trees), keys.SHUFFLE)
    ranks = keys.derive(shuffle_keys[:1], np.arange(bags.n_rows))  # no two are equal
    order = backend.to_device(np.argsort(ranks))
    by_class = not scoring.scale and scoring.n_cells > 1

    def shuffle(trees: slice) -> list[Shuffled]:
        trial = _trial(backend, bags, trees, has_missing, order)
        sizes = np.diff(trial.tree_start)
        shifts = 1 + (keys.uniform(shuffle_keys[trees]) * (sizes - 1)).astype(np.int64)
        sums = backend.to_host(walker.shuffled_losses(X, trial, shifts, scoring))
        if by_class:
            labels = np.split(y[backend.to_host(trial.rows)], trial.tree_start[1:-1])
            counts = [np.bincount(own, minlength=scoring.n_cells) for own in labels]
            return list(map(Shuffled, sums.astype(np.float64), counts, repeat(unit)))
        if scoring.scale:
            sums = (sums[..., :1] + sums[..., 1:] / scoring.scale) / scoring.scale
            sums = sums / scoring.n_targets
        return list(map(Shuffled, sums.astype(np.float64), sizes[:, None], repeat(unit)))

    tree_cells = max(bags.n_rows, forest.n_features * scoring.n_cells)
    return _tree_by_tree(backend, shuffle, forest.n_trees, tree_cells)


def leaf_answers(forest: Forest) -> Array:
    """What each leaf predicts on its own, as (n_leaves, n_targets): labels, or values."""
    host = forest.on_host()
    if not isinstance(host.leaves, ClassLeaves):
        return host.leaves.mean.reshape(host.n_leaves, -1)
    labels = host.leaves.label
    if len(labels) > host.n_leaves * host.n_targets:
        labels = np.concatenate([with_hard_votes(some).leaves.label for some in in_groups(host)])
    first_label = np.cumsum([0, *host.class_counts[:-1]], dtype=np.int32)
    return labels.reshape(host.n_leaves, -1) - first_label


class RunningMeans:
    """Each row's mean prediction from the trees so far that did not draw it."""

    def __init__(self, forest: Forest, n_rows: int) -> None:
        host = forest.on_host()
        self._cells: Cells | None = leaf_cells(host) if has_cells(host) else None
        self._leaves = host.leaves
        self.sums = np.zeros((n_rows, forest.n_outputs))
        self.n_trees = np.zeros(n_rows, dtype=np.int32)

    def add(self, arrived: Arrivals, says: Array | None = None) -> None:
        """`says` are a factor for each row, for a classifier."""
        rows, leaves = arrived
        self.n_trees[rows] += 1
        if self._cells is None:
            np.add.at(self.sums.reshape(-1), rows, self._leaves.mean[leaves])
            return
        start, column, amount = self._cells
        if len(column) > len(start) - 1:
            cells = Segments.of_sizes(start[leaves + 1] - start[leaves])
            rows, leaves = cells.spread(rows), cells.count_from(start[leaves])
            says = None if says is None else cells.spread(says)
        amounts = amount[leaves] if says is None else amount[leaves] * says
        np.add.at(self.sums.reshape(-1), rows * self.sums.shape[1] + column[leaves], amounts)

    def of(self, rows: Array) -> Array:
        """(n_rows, n_outputs), for rows that have had a tree."""
        return self.sums.take(rows, axis=0) / self.n_trees[rows][:, None]


def _uploaded(backend: Backend, X: Array) -> Array:
    # Made contiguous once, and not for every call of a kernel.
    return backend.to_device(np.require(X, requirements=("C", "A")) if type(X) is np.ndarray else X)


def _has_missing(backend: Backend, X: Array) -> bool:
    return bool(backend.xp.any(backend.xp.isnan(X.values if isinstance(X, SparseMatrix) else X)))


def _trial(
    backend: Backend, bags: Bags, trees: slice, has_missing: bool, order: Array | None = None
) -> Trial:
    """The trees' out-of-bag rows, rising or in this order."""
    xp, is_out = backend.xp, bags.counts(backend, trees) == 0
    if order is not None:
        is_out = xp.take(is_out, order, axis=1)
    entries, tree_start = backend.list_entries(xp.astype(is_out, xp.int32))
    rows = entries & ROW_MASK
    return Trial(trees.start, rows if order is None else order[rows], tree_start, has_missing)


def _tree_by_tree(
    backend: Backend, step: Callable[[slice], list[Result]], n_trees: int, tree_cells: int
) -> Iterator[Result]:
    n_cells, n_threads = _GPU_CELLS, backend.workers.n_threads
    if backend.device_name == "cpu":
        n_cells = _CPU_CELLS
    batches = runs(n_trees, n_cells // tree_cells, n_threads)
    for some in runs(len(batches), max(1, _CALLS_PER_THREAD * n_threads)):
        for results in backend.workers.map(step, batches[some]):
            yield from results


def _scoring(backend: Backend, forest: Forest, y: Array) -> tuple[Scoring, float]:
    """And the unit of y within it."""
    y, n_targets = y.reshape(len(y), -1), forest.n_targets
    if isinstance(forest.leaves, ClassLeaves):
        unit, scale, n_cells = 1.0, 0.0, forest.n_outputs if n_targets == 1 else 1
    else:
        half_range = y.max(axis=0) / 2 - y.min(axis=0) / 2
        unit = 4 * unit_of(half_range if half_range.any() else y)
        scale, n_cells = 2.0 ** (62 - y.size.bit_length()), 2
    values, y = (
        backend.to_device(np.divide(x, unit, order="C")) for x in (leaf_answers(forest), y)
    )
    return Scoring(values, y, n_targets, n_cells, scale), unit
