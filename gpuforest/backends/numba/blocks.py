"""Rows of X in the form in which they are walked, and shortcuts through the top of a tree.

Dense rows are written out as ordinals, a *group* at a time and feature by feature. The top
splits of a tree then meet a whole group in vector instructions. A group with missing values has a
second copy, where they are above all values instead of below, and the bit of a link that sends them
right picks it. Levels of categories become each tree's ranks in there.

Sparse rows are written into a block of zeros. Dense rows are read where they are if the trees
would read too few of their values or ranks to repay the copy.
"""

from typing import Any

import numpy as np

from gpuforest.backends.addresses import aligned
from gpuforest.backends.numba.categories import is_ranked, rank_of
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.lanes import LANES, lane_bits, load, overwrite, store
from gpuforest.backends.numba.layout import Layout, is_leaf, side_of
from gpuforest.backends.numba.machine import advance, least
from gpuforest.backends.numba.ordinals import exceeds, ordinal, ties
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.sparse import SparseMatrix

GROUP_ROWS = 256
COLUMN_CELLS = GROUP_ROWS + 16  # so that a row's cells fall into different sets of the cache
SWEPT_LEVELS = 4  # a split costs as much to sweep as a step of one row in 12

_FEATURES_PER_TREE, _MOST_FEATURES = 48, 512  # that repay writing them out
_CACHED_BYTES = 2**19
_SPARSE_CELLS = 2**22


def block_bytes(n_nodes: int) -> int:
    """Enough rows to repay loading a tree of this size; for small trees, few enough to cache."""
    return max(2**18, min(2**21, 24 * n_nodes))


def block_fields(X: Array, layout: Layout, n_trees: int) -> dict[str, Any]:
    if isinstance(X, SparseMatrix):
        return {"is_sparse": Fixed(True), "has_ordinals": Fixed(False), **_sparse_fields(X, layout)}
    n_rows, n_features = X.shape
    is_narrow = n_features <= min(_FEATURES_PER_TREE * n_trees, _MOST_FEATURES)
    has_ordinals = is_narrow and bool(layout.ranks_ahead)
    return {
        "is_sparse": Fixed(False),
        "has_ordinals": Fixed(has_ordinals),
        **strided_fields(X),
        **_dense_fields(layout, n_rows, n_features, has_ordinals),
    }


def strided_fields(X: Array) -> dict[str, Any]:
    X = X if X.flags.aligned else X.copy()
    row_stride, feature_stride = X.strides
    return {
        "X": X,
        "row_stride": row_stride // X.itemsize,
        "feature_stride": feature_stride // X.itemsize,
    }


def _dense_fields(
    layout: Layout, n_rows: int, n_features: int, has_ordinals: bool
) -> dict[str, Any]:
    nodes = layout.nodes
    n_bytes = block_bytes(int(nodes.node_start[-1]) // layout.n_trees)
    n_groups = max(1, n_bytes // (GROUP_ROWS * n_features * nodes.thresholds.itemsize))
    n_groups = min(n_groups, -(-n_rows // GROUP_ROWS))
    group_cells = ((1 << nodes.feature_bits) + n_features) * COLUMN_CELLS * has_ordinals
    return {
        "block_rows": n_groups * GROUP_ROWS,
        "group_cells": group_cells,
        "n_prefetched": n_features * COLUMN_CELLS * (n_bytes > _CACHED_BYTES),
        "ordinals": aligned(n_groups * group_cells, nodes.thresholds.dtype),
        "has_missing": np.empty(n_groups, dtype=np.bool_),
        "queue": np.empty(2 << SWEPT_LEVELS, dtype=np.int64),
    }


def _sparse_fields(X: SparseMatrix, layout: Layout) -> dict[str, Any]:
    block_rows = min(X.shape[0], GROUP_ROWS, 1 << (_SPARSE_CELLS // X.shape[1]).bit_length())
    return {
        "X": np.zeros(block_rows * X.shape[1] + LANES, dtype=X.dtype),
        "row_stride": 1,
        "feature_stride": block_rows,
        "block_rows": block_rows,
        "is_used": layout.is_used,
        "row_start": X.row_start,
        "columns": X.columns,
        "values": X.values,
    }


@only_if("has_ordinals")
def write_ordinals(work: Frame, nodes: Frame, first: int, stop: int) -> None:
    for start in range(first, stop, GROUP_ROWS):
        group, n_rows = (start - first) // GROUP_ROWS, least(GROUP_ROWS, stop - start)
        cells, missing = advance(work.ordinals, group * work.group_cells), 0
        for feature in range(work.n_features):
            given = advance(work.X, start * work.row_stride + feature * work.feature_stride)
            column = advance(cells, feature * COLUMN_CELLS)
            for i in range(n_rows):
                work.numbers[i] = given[i * work.row_stride]
            for i in range(0, n_rows, LANES):
                x = load(advance(work.numbers, i), 0)
                store(advance(column, i), 0, where(x != x, 0, ordinal(cells, x)))
                missing |= lane_bits(x != x)
        work.has_missing[group] = missing != 0 or nodes.has_categories
        twins = advance(cells, COLUMN_CELLS << nodes.feature_bits)
        for cell in range(work.n_features * COLUMN_CELLS * work.has_missing[group]):
            twins[cell] = where(cells[cell] == 0, nodes.above_all, cells[cell])


@only_if("has_categories")
def write_ranks(
    nodes: Frame, work: Frame, tree: int, start: int, n_listed: int, cells: Any
) -> None:
    """Put the tree's ranks of the levels of a group's listed rows into its cells."""
    ranking = nodes.ranking
    for column in range(ranking.n_columns):
        feature, order = ranking.feature[column], tree * ranking.n_columns + column
        if not ranking.is_read[order]:
            continue
        given = advance(work.X, start * work.row_stride + feature * work.feature_stride)
        ranked = advance(cells, feature * COLUMN_CELLS)
        twins = advance(ranked, COLUMN_CELLS << nodes.feature_bits)
        first, key, n_levels = ranking.first[order], ranking.key[order], ranking.n_levels[column]
        for j in range(n_listed):
            i = work.listed[j]
            rank = rank_of(ranking.ranks, first, key, as_int(n_levels), given[i * work.row_stride])
            ranked[i] = where(rank != rank, 0, ordinal(cells, rank))
            twins[i] = where(rank != rank, nodes.above_all, ordinal(cells, rank))


@inlined
def sweep(work: Frame, nodes: Frame, tree: int, cells: Any, mask: int, n_rows: int) -> bool:
    """Move a group through the tree's first splits, into `at`. Returns whether all have arrived.

    A rounded row that ties with a split stays there, for `walk_on` to settle.
    """
    thresholds = advance(nodes.thresholds, 2 * nodes.node_start[tree])
    at, queue, n_taken, n_queued = work.at, work.queue, 0, as_int(not is_leaf(nodes, thresholds[0]))
    queue[0] = tied = 0
    while n_taken < least(n_queued, (1 << SWEPT_LEVELS) - 1):
        node = queue[n_taken]
        threshold, link = thresholds[2 * node], as_int(thresholds[2 * node + 1])
        column = advance(cells, (link & mask) * COLUMN_CELLS)
        child = link >> nodes.feature_bits >> 1
        for i in range(0, n_rows, LANES):
            x = load(advance(column, i), 0)
            children = exceeds(x, threshold) + child
            tied |= _move(nodes, advance(at, i), node, children, ties(x, threshold))
        n_taken += 1
        for side in range(2):
            queue[n_queued] = child + side
            n_queued += not is_leaf(nodes, thresholds[2 * (child + side)])
    return n_taken == n_queued and not tied


@inlined
def _move(nodes: Frame, at: Any, node: int, children: Any, is_tied: Any) -> int:
    """Move the lanes that are at the node, but not rounded ones that tie.

    Returns the bits of all that tie, also of those at other nodes.
    """
    is_tied &= nodes.is_rounded
    overwrite(at, 0, where((load(at, 0) == node) & (is_tied ^ True), children, load(at, 0)))
    return lane_bits(is_tied)


@only_if("is_sparse")
def write_stored(work: Frame, first: int, stop: int, writes_values: bool) -> None:
    """Write rows' stored values into the block, or zeros over them."""
    spare = work.block_rows * work.n_features
    for row in range(first, stop):
        for cell in range(work.row_start[row], work.row_start[row + 1]):
            # All the features that no split reads share one spare cell, which stays in the cache.
            place = work.columns[cell] * work.block_rows + row - first
            place = where(work.is_used[work.columns[cell]], place, spare)
            work.X[place] = where(writes_values, work.values[cell], 0.0)


@only_if("is_sparse")
def follow_zeros(work: Frame, nodes: Frame, tree: int, n_rows: int) -> None:
    """Move each row of the block, in `at`, along the path of a row of zeros until it turns off.

    Trees of sparse tables are mostly that one long path, along which the block moves as vectors.
    """
    thresholds, node, at = advance(nodes.thresholds, 2 * nodes.node_start[tree]), 0, work.at
    while not is_leaf(nodes, thresholds[2 * node]):
        threshold, link = thresholds[2 * node], as_int(thresholds[2 * node + 1])
        feature = link & ((1 << nodes.feature_bits) - 1)
        if is_ranked(nodes, feature):
            break
        x, child = advance(work.X, feature * work.block_rows), link >> nodes.feature_bits >> 1
        for i in range(0, n_rows, LANES):
            values = load(advance(x, i), 0)
            children = side_of(nodes, link, threshold, values) + child
            is_tied = ties(ordinal(thresholds, values), threshold)
            _move(nodes, advance(at, i), node, children, is_tied)
        node = child + side_of(nodes, link, threshold, 0.0)
