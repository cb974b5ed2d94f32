"""Add up what the leaves that rows reach predict."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, pick, scatter, true_places
from gpuforest.backends.array.walk import walk
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.forest import ClassLeaves, Forest

_MOST_DENSE_CLASSES = 8


class Cells(NamedTuple):
    """What leaves add to a prediction of several columns."""

    start: Array  # (n_leaves + 1,) int64; the first cell of each leaf
    column: Array  # (n_cells,) int32
    amount: Array  # (n_cells,) float64; a class's share of its output, or an output's mean


def find_leaves(forest: Forest, X: Array, workers: Workers) -> Array:
    """The leaf of each row in each tree, as (n_rows, n_trees) int32."""
    xp = array_namespace(X)
    leaves = zip(walk(forest, X, workers), forest.leaf_start.tolist(), strict=False)
    return xp.stack([xp.astype(leaf - first, xp.int32) for leaf, first in leaves], axis=1)


def add_leaves(
    forest: Forest, X: Array, trees: slice, counts: Array | None, sums: Array, workers: Workers
) -> None:
    """Add to `sums` (n_rows, n_outputs) what `trees` predict, tree after tree.

    With `counts` (n_trees, n_rows), a tree adds only to the rows that it did not draw.
    """
    xp, means = array_namespace(X), forest.cached("means", lambda: _leaf_means(forest))
    for index, leaf in enumerate(walk(forest, X, workers, trees)):
        if means is not None:
            amount = xp.take(means, leaf, axis=0)
            sums += amount if counts is None else amount * as_float(counts[index, :, None] == 0)
            continue
        start, column, amounts = forest.cached("cells", lambda: leaf_cells(forest))
        rows = xp.arange(X.shape[0]) if counts is None else true_places(counts[index, :] == 0)
        leaf = pick(leaf, rows)
        cells = Segments.of_sizes(pick(start, leaf + 1) - pick(start, leaf))
        cell = cells.count_from(pick(start, leaf))
        place = cells.spread(rows * forest.n_outputs) + as_int(pick(column, cell))
        totals = xp.reshape(sums, (-1,), copy=False)
        scatter(totals, place, pick(totals, place) + pick(amounts, cell))


def _leaf_means(forest: Forest) -> Array | None:
    """What each leaf predicts, as (n_leaves, n_outputs); None where that is mostly zeros."""
    xp, shape = array_namespace(forest.leaves.weight), (forest.n_leaves, forest.n_outputs)
    if not isinstance(forest.leaves, ClassLeaves):
        return xp.reshape(forest.leaves.mean, shape)
    if forest.n_outputs > _MOST_DENSE_CLASSES:
        return None
    cells, means = leaf_cells(forest), xp.zeros(shape[0] * shape[1], dtype=xp.float64)
    scatter(means, Segments(cells.start).owner * shape[1] + as_int(cells.column), cells.amount)
    return xp.reshape(means, shape)


def has_cells(forest: Forest) -> bool:
    return forest.n_outputs > 1 or isinstance(forest.leaves, ClassLeaves)


def leaf_cells(forest: Forest) -> Cells:
    leaves, xp = forest.leaves, array_namespace(forest.leaves.weight)
    if not isinstance(leaves, ClassLeaves):
        column = xp.tile(xp.arange(forest.n_outputs, dtype=xp.int32), (forest.n_leaves,))
        start = xp.arange(forest.n_leaves + 1, dtype=xp.int64) * forest.n_outputs
        return Cells(start, column, xp.reshape(leaves.mean, (-1,)))

    outputs = of_leaves = Segments.of_sizes(leaves.n_cells)
    if forest.class_counts:
        output = xp.asarray(np.repeat(np.arange(forest.n_targets), forest.class_counts))
        key = of_leaves.owner * forest.n_targets + output[as_int(leaves.label)]
        outputs = Segments.of_equal(key)
    weight = as_float(leaves.weight)
    total, unfinished, n_added = weight[outputs.start], true_places(outputs.size > 1), 1
    while unfinished.shape[0]:  # cell after cell, as the other backends add them
        scatter(total, unfinished, total[unfinished] + weight[outputs.start[unfinished] + n_added])
        n_added += 1
        unfinished = unfinished[outputs.size[unfinished] > n_added]
    label = xp.astype(leaves.label, xp.int32, copy=False)
    return Cells(of_leaves.bounds, label, weight / outputs.spread(total))
