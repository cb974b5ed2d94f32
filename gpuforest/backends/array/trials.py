"""Walk each tree's own rows, as they are or with one feature at a time taken from another row."""

from collections.abc import Iterator
from typing import Any

from array_api_compat import array_namespace

from gpuforest.backends.array.walk import walk
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.forest import Forest
from gpuforest.core.trials import Scoring, Trial


class _Mixed:
    """Some rows of X, in which one feature is read from their partners."""

    def __init__(self, X: Array, rows: Array, partners: Array, feature: int = -1) -> None:
        self._X, self._rows, self._partners, self._feature = X, rows, partners, feature
        self.shape = rows.shape[0], X.shape[1]

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return array_namespace(self._rows)

    def __getitem__(self, index: tuple[Array, Array]) -> Array:
        (place, feature), xp = index, array_namespace(self._rows)
        rows = xp.where(feature == self._feature, self._partners[place], self._rows[place])
        return self._X[rows, feature]


def trial_leaves(forest: Forest, X: Array, trial: Trial, workers: Workers) -> Array:
    """The leaf, within its tree, of each position: (n_positions,) int32."""
    xp = array_namespace(trial.rows)
    leaves = [
        _leaves(forest, _Mixed(X, rows, rows), tree, workers) - int(forest.leaf_start[tree])
        for tree, rows in _trees(trial)
    ]
    return xp.astype(xp.concat([trial.rows[:0], *leaves]), xp.int32)


def shuffled_losses(
    forest: Forest, X: Array, trial: Trial, shifts: Array, scoring: Scoring, workers: Workers
) -> Array:
    """The rise of each tree's loss with each feature: (n_trees, n_features, n_cells) int64.

    A row takes the feature from its *partner*, which is `shifts[tree]` positions further on among
    the tree's rows, counting round. `shifts` is on the host.
    """
    xp = array_namespace(trial.rows)
    sums = xp.zeros((trial.n_trees, X.shape[1], scoring.n_cells), dtype=xp.int64)
    for tree, rows in _trees(trial):
        index, y = tree - trial.first_tree, xp.take(scoring.y, rows, axis=0)
        partners = xp.roll(rows, -int(shifts[index]))
        splits = slice(*map(int, forest.split_start[tree : tree + 2]))
        features = xp.unique_values((forest.combinations or forest.branches).feature[splits, ...])
        before = _losses(forest, _Mixed(X, rows, rows), tree, y, scoring, workers)
        for feature in (int(features[i]) for i in range(features.shape[0])):
            after = _losses(forest, _Mixed(X, rows, partners, feature), tree, y, scoring, workers)
            sums[index, feature, :] = _cells(after - before, y, scoring)
    return sums


def _trees(trial: Trial) -> Iterator[tuple[int, Array]]:
    """Those that have rows."""
    for index in range(trial.n_trees):
        start, stop = map(int, trial.tree_start[index : index + 2])
        if start < stop:
            yield trial.first_tree + index, trial.rows[start:stop]


def _leaves(forest: Forest, X: _Mixed, tree: int, workers: Workers) -> Array:
    return next(walk(forest, X, workers, slice(tree, tree + 1)))


def _losses(
    forest: Forest, X: _Mixed, tree: int, y: Array, scoring: Scoring, workers: Workers
) -> Array:
    xp, leaves = array_namespace(y), _leaves(forest, X, tree, workers)
    errors = xp.take(scoring.leaf_value, leaves, axis=0) - y
    if not scoring.scale:
        return as_float(xp.any(errors != 0, axis=1))
    # Output after output, as the other backends add them.
    return sum(errors[:, j] * errors[:, j] for j in range(scoring.n_targets))


def _cells(changes: Array, y: Array, scoring: Scoring) -> Array:
    xp = array_namespace(y)
    if scoring.scale:
        whole = xp.trunc(changes * scoring.scale)
        rest = (changes * scoring.scale - whole) * scoring.scale
        return xp.stack([xp.sum(as_int(whole)), xp.sum(as_int(rest))])
    labels = as_int(y[:, 0]) * int(scoring.n_cells > 1)
    bounds = xp.arange(scoring.n_cells + 1, dtype=xp.int64)
    below = [xp.searchsorted(xp.sort(labels[changes == x]), bounds) for x in (1.0, -1.0)]
    net = as_int(below[0]) - as_int(below[1])
    return net[1:] - net[:-1]
