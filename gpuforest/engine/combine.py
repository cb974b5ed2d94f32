"""Ways other than the mean to combine trees: sums, weighted votes and the weighted median."""

from collections.abc import Sequence

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.edit import with_hard_votes, with_leaves
from gpuforest.engine.predict import in_chunks

_SORTED_AT_ONCE = 2**24


def total_prediction(backend: Backend, forest: Forest, X: Array, parts: Sequence[slice]) -> Array:
    """What each run of trees adds up to, side by side: (n_rows, n_parts * n_outputs) float64."""
    xp, walker = backend.xp, backend.walker(forest, X)

    def predict(chunk: Array) -> Array:
        totals = [xp.zeros((chunk.shape[0], forest.n_outputs), dtype=xp.float64) for _ in parts]
        for trees, sums in zip(parts, totals, strict=True):
            walker.add_leaves(chunk, trees, None, sums)
        return totals[0] if len(totals) == 1 else xp.concat(totals, axis=1)

    return in_chunks(backend, forest, X, predict, len(parts) * forest.n_outputs, "float64")


def scaled(forest: Forest, factors: Array) -> Forest:
    """A regressor whose trees predict their host factor times what they did."""
    per_leaf = np.repeat(factors, np.diff(forest.leaf_start))
    return with_leaves(forest, 1, mean=forest.on_host().leaves.mean * per_leaf)


def weighted_votes(forest: Forest, says: Array) -> Forest:
    """A classifier whose trees give their say, in [0, 1], to the likeliest class of the leaf.

    A leaf's shares add up to 1, so one more class takes what is left.
    """
    say = np.repeat(says, np.diff(forest.leaf_start))
    abstains = np.full(forest.n_leaves, forest.n_outputs)
    return with_leaves(
        forest,
        forest.n_outputs + 1,
        n_cells=np.full(forest.n_leaves, 2),
        label=np.stack([with_hard_votes(forest).leaves.label, abstains], axis=1).ravel(),
        weight=np.stack([say, 1.0 - say], axis=1).ravel(),
    )


def median_prediction(backend: Backend, forest: Forest, X: Array, says: Array) -> Array:
    """The median of what the trees predict, weighted by their host `says`: (n_rows, 1) float64."""
    xp, walker = backend.xp, backend.walker(forest, X, numbers_leaves=True)
    # Ranks sort faster than values with their says beside them.
    means = forest.on_host().leaves.mean
    rising = np.argsort(means, stable=True)
    ranked = means[rising], np.repeat(says, np.diff(forest.leaf_start))[rising]
    tables = forest.leaf_start[:-1], np.argsort(rising).astype(np.int32), *ranked

    def predict(chunk: Array) -> Array:
        first_leaf, rank_of, mean_of, say_of = map(backend.to_device, tables)
        medians = xp.empty((chunk.shape[0], 1), dtype=xp.float64)
        for rows in runs(chunk.shape[0], _SORTED_AT_ONCE // forest.n_trees):
            leaves = walker.find_leaves(chunk[rows, :]) + first_leaf
            ranks = xp.sort(_look_up(rank_of, leaves), axis=1, stable=False)
            medians[rows, 0] = xp.take(mean_of, weighted_median(ranks, _look_up(say_of, ranks)))
        return medians

    return in_chunks(backend, forest, X, predict, 1, "float64")


def weighted_median(rising: Array, says: Array) -> Array:
    """In each sorted row, the first value at which the says reach half of their total."""
    xp, (n_rows, n_columns) = array_namespace(rising), rising.shape
    totals = xp.cumulative_sum(says, axis=1)
    column = xp.argmax(totals >= 0.5 * totals[:, -1:], axis=1)
    return xp.take(xp.reshape(rising, (-1,)), xp.arange(n_rows) * n_columns + column)


def _look_up(table: Array, places: Array) -> Array:
    xp = array_namespace(places)
    return xp.reshape(xp.take(table, xp.reshape(places, (-1,))), places.shape)
