"""Walk rows down the trees."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.categories import put_ranks
from gpuforest.backends.array.combine import add_terms
from gpuforest.backends.array.primitives import (
    Segments,
    exact_float64,
    pick,
    scatter,
    true_places,
)
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.categories import Ranking, ranking_of
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.forest import ClassLeaves, Forest

_WALKS_AT_ONCE = 2**18


class Cells(NamedTuple):
    """What leaves add to a prediction of several columns."""

    start: Array  # (n_leaves + 1,) int64; the first cell of each leaf
    column: Array  # (n_cells,) int32
    amount: Array  # (n_cells,) float64; a class's share of its output, or an output's mean


def find_leaves(forest: Forest, X: Array, workers: Workers) -> Array:
    """The leaf of each row in each tree, as (n_rows, n_trees) int32."""
    xp = array_namespace(X)
    return xp.stack([xp.astype(leaf, xp.int32) for leaf in walk(forest, X, workers)], axis=1)


def add_leaves(
    forest: Forest, X: Array, trees: slice, counts: Array | None, sums: Array, workers: Workers
) -> None:
    """Add to `sums` (n_rows, n_outputs) what `trees` predict, tree after tree.

    With `counts` (n_trees, n_rows), a tree adds only to the rows that it did not draw.
    """
    xp = array_namespace(X)
    for index, leaf in enumerate(walk(forest, X, workers, trees)):
        rows = xp.arange(X.shape[0]) if counts is None else true_places(counts[index, :] == 0)
        leaf = leaf[rows] + int(forest.leaf_start[trees.start + index])
        if has_cells(forest):
            start, column, amounts = forest.cached("cells", lambda: leaf_cells(forest))
            cells = Segments.of_sizes(start[leaf + 1] - start[leaf])
            cell = cells.count_from(start[leaf])
            place = cells.spread(rows) * forest.n_outputs + as_int(column[cell])
            amount = amounts[cell]
        else:
            place, amount = rows, forest.leaves.mean[leaf]
        flat = xp.reshape(sums, (-1,), copy=False)
        scatter(flat, place, flat[place] + amount)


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


def ranking_beside(forest: Forest) -> Ranking | None:
    """The forest's ranking, where its other arrays are."""
    if (ranking := ranking_of(forest)) is None:
        return None
    xp = array_namespace(forest.branches.feature)
    return forest.cached("ranking beside", lambda: ranking.converted(xp.asarray))


def _reader(forest: Forest, X: Array) -> Callable[[Array, Array, int, Array], Array]:
    """What gives the values that splits compare, for walks that are numbered from a tree on."""
    ranking, terms = ranking_beside(forest), forest.combinations

    def feature_values(row: Array, split: Array, first_tree: int, walk: Array) -> Array:
        feature = as_int(forest.branches.feature[split])
        x = exact_float64(X[row, feature])
        if ranking is not None:
            put_ranks(x, ranking, first_tree + walk // X.shape[0], feature)
        return x

    if terms is None or forest.scaling is None:
        return feature_values
    centre, factor = map(array_namespace(X).asarray, forest.scaling)
    inputs = Inputs(X, centre, factor, ranking)

    def combined_values(row: Array, split: Array, first_tree: int, walk: Array) -> Array:
        def term(index: int) -> tuple[Array, Array]:
            cell = split * terms.n_terms + index
            return pick(terms.feature, cell), pick(terms.coefficient, cell)

        return add_terms(inputs, row, first_tree + walk // X.shape[0], term, terms.n_terms)

    return combined_values


def walk(
    forest: Forest, X: Array, workers: Workers, trees: slice = slice(0, None)
) -> Iterator[Array]:
    """For each tree, the (n_rows,) leaves reached."""
    xp = array_namespace(X)
    branches, n_rows, compared = forest.branches, X.shape[0], _reader(forest, X)
    first_split, has_splits = forest.split_start[trees], forest.split_start[1:][trees]
    has_splits = has_splits > first_split[: len(has_splits)]
    for group in runs(len(has_splits), _WALKS_AT_ONCE // n_rows):
        n_trees = group.stop - group.start
        leaf = xp.zeros(n_trees * n_rows, dtype=xp.int64)
        walk = xp.arange(n_trees * n_rows)
        walk = walk[xp.asarray(has_splits[group])[walk // n_rows]]
        row, split = walk % n_rows, xp.asarray(first_split[group])[walk // n_rows]
        root = split
        while walk.shape[0]:
            workers.check()
            x = compared(row, split, trees.start + group.start, walk)
            left = xp.where(
                xp.isnan(x), branches.missing_left[split], x <= branches.threshold[split]
            )
            child = as_int(branches.children[split, as_int(~left)])
            arrived = child < 0
            scatter(leaf, walk[arrived], ~child[arrived])
            going = true_places(~arrived)
            walk, row, root = walk[going], row[going], root[going]
            split = root + child[going]
        for tree in range(n_trees):
            yield leaf[tree * n_rows : (tree + 1) * n_rows]
