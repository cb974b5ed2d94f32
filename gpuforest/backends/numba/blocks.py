"""Rows of X in the form in which they are walked, and shortcuts through the top of a tree.

Many dense rows are written out as ordinals, a *group* at a time and feature by feature. The top
splits of a tree then meet a whole group in vector instructions. A group with missing values has a
second copy, where they are above all values instead of below, and the bit of a link that sends them
right picks it. Levels of categories become each tree's ranks in there.

Sparse rows are written into a block of zeros. Few or very wide rows are read where they are.
"""

from typing import Any

import numpy as np

from gpuforest.backends.addresses import aligned
from gpuforest.backends.numba.categories import is_ranked, rank_of
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.layout import Layout, is_leaf
from gpuforest.backends.numba.machine import advance, least
from gpuforest.backends.numba.ordinals import exceeds, ordinal
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.sparse import SparseMatrix

GROUP_ROWS = 256
COLUMN_CELLS = GROUP_ROWS + 16  # so that a row's cells fall into different sets of the cache
SWEPT_LEVELS = 5  # a split costs as much to sweep as a step of one row in 32

_LEAST_ROWS, _FEATURES_PER_TREE, _MOST_FEATURES = 48, 48, 256  # that repay writing them out
_SCANNED_PER_TREE = 512  # features; up to here, reading rows in order repays itself
_CACHED_BYTES = 2**19
_SPARSE_CELLS = 2**22


def block_bytes(n_nodes: int) -> int:
    """Enough rows to repay loading a tree of this size; for small trees, few enough to cache."""
    return max(2**18, min(2**21, 24 * n_nodes))


def block_fields(X: Array, layout: Layout, n_trees: int) -> dict[str, Any]:
    if isinstance(X, SparseMatrix):
        return {"is_sparse": Fixed(True), "has_ordinals": False, **_sparse_fields(X, layout)}
    X = X if X.flags.aligned else X.copy()
    n_rows, n_features = X.shape
    has_ordinals = (
        n_rows >= _LEAST_ROWS
        and n_features <= min(_FEATURES_PER_TREE * n_trees, _MOST_FEATURES)
        and bool(layout.ranks_ahead)
    )
    return {
        "is_sparse": Fixed(False),
        "has_ordinals": has_ordinals,
        "X": X,
        "row_stride": X.strides[0] // X.itemsize,
        "feature_stride": X.strides[1] // X.itemsize,
        "is_scanned": X.flags.c_contiguous and n_features <= _SCANNED_PER_TREE * n_trees,
        **_dense_fields(layout, n_rows, n_features, has_ordinals),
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
        "column": np.empty(GROUP_ROWS, dtype=f"f{nodes.thresholds.itemsize}"),
        "has_missing": np.empty(n_groups, dtype=np.bool_),
        "queue": np.empty(2 << SWEPT_LEVELS, dtype=np.int64),
    }


def _sparse_fields(X: SparseMatrix, layout: Layout) -> dict[str, Any]:
    block_rows = min(X.shape[0], GROUP_ROWS, 1 << (_SPARSE_CELLS // X.shape[1]).bit_length())
    return {
        "X": np.zeros(block_rows * X.shape[1] + 1, dtype=X.dtype),
        "row_stride": 1,
        "feature_stride": block_rows,
        "block_rows": block_rows,
        "is_used": layout.is_used,
        "row_start": X.row_start,
        "columns": X.columns,
        "values": X.values,
    }


@only_if("is_sparse", False, otherwise=np.False_)
def may_have_missing(work: Frame, first: int, stop: int) -> bool:
    """For rows that are read where they are. Looking also brings them into the cache."""
    found = not work.is_scanned
    for cell in range(first * work.n_features, stop * work.n_features * work.is_scanned):
        found |= work.X[cell] != work.X[cell]
    return found


@only_if("is_sparse", False)
def write_ordinals(work: Frame, nodes: Frame, first: int, stop: int) -> None:
    for start in range(first, stop, GROUP_ROWS):
        group, n_rows = (start - first) // GROUP_ROWS, least(GROUP_ROWS, stop - start)
        cells, n_missing = advance(work.ordinals, group * work.group_cells), 0
        for feature in range(work.n_features):
            given = advance(work.X, start * work.row_stride + feature * work.feature_stride)
            column = advance(cells, feature * COLUMN_CELLS)
            for i in range(n_rows):
                work.column[i] = given[i * work.row_stride]
            for i in range(n_rows):  # a loop of its own runs in vector instructions
                x = work.column[i]
                column[i] = where(x != x, 0, ordinal(cells, x))
                n_missing |= x != x
        work.has_missing[group] = n_missing or nodes.has_categories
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
    """Move a group through the tree's first splits, into `at`. Returns whether that was all."""
    thresholds = advance(nodes.thresholds, 2 * nodes.node_start[tree])
    at, queue, n_taken, n_queued = work.at, work.queue, 0, as_int(not is_leaf(nodes, thresholds[0]))
    n_rows, queue[0] = (n_rows + 63) & -64, 0
    while n_taken < least(n_queued, (1 << SWEPT_LEVELS) - 1):
        node = queue[n_taken]
        threshold, link = thresholds[2 * node], as_int(thresholds[2 * node + 1])
        column, child = (
            advance(cells, (link & mask) * COLUMN_CELLS),
            link >> nodes.feature_bits >> 1,
        )
        here, left, right = np.int32(node), np.int32(child), np.int32(child + 1)
        for i in range(n_rows):
            at[i] = where(at[i] == here, where(exceeds(column[i], threshold), right, left), at[i])
        n_taken += 1
        for side in range(2):
            queue[n_queued] = child + side
            n_queued += not is_leaf(nodes, thresholds[2 * (child + side)])
    return n_taken == n_queued


@only_if("is_sparse", otherwise=np.False_)
def write_stored(work: Frame, first: int, stop: int, writes_values: bool) -> bool:
    """Write rows' stored values into the block, or zeros over them. Returns whether any is NaN."""
    has_missing, spare = False, work.block_rows * work.n_features
    for row in range(first, stop):
        for cell in range(work.row_start[row], work.row_start[row + 1]):
            # All the features that no split reads share one spare cell, which stays in the cache.
            place = work.columns[cell] * work.block_rows + row - first
            place = where(work.is_used[work.columns[cell]], place, spare)
            work.X[place] = where(writes_values, work.values[cell], 0.0)
            has_missing |= work.values[cell] != work.values[cell]
    return has_missing


@only_if("is_sparse")
def follow_zeros(work: Frame, nodes: Frame, tree: int) -> None:
    """Put into `at` the node at which each row of the block leaves the path of a row of zeros.

    Trees of sparse tables are mostly that one long path, along which the block moves as vectors.
    """
    thresholds, node, at = advance(nodes.thresholds, 2 * nodes.node_start[tree]), 0, work.at
    for i in range(work.block_rows):
        at[i] = -1
    while not is_leaf(nodes, thresholds[2 * node]):
        threshold, link = thresholds[2 * node], as_int(thresholds[2 * node + 1])
        feature = link & ((1 << nodes.feature_bits) - 1)
        if is_ranked(nodes, feature):
            break
        x = advance(work.X, feature * work.block_rows)
        zero_goes_right = exceeds(ordinal(thresholds, 0.0), threshold)
        for i in range(work.block_rows):
            goes_right = exceeds(ordinal(thresholds, x[i]), threshold)
            leaves = (goes_right != zero_goes_right) | (x[i] != x[i])
            at[i] = where(leaves & (at[i] < 0), np.int32(node), at[i])
        node = (link >> nodes.feature_bits >> 1) + zero_goes_right
    for i in range(work.block_rows):
        at[i] = where(at[i] < 0, node, at[i])
