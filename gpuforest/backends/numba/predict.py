"""Walk rows down the trees. Specification: backends/array/predict.py

One tree at a time meets all the rows of a block, a group at a time, so the tree stays in the cache.
A few rows cannot hide each other's cache misses, so each walks all the trees in step instead.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba import blocks, walk
from gpuforest.backends.numba.blocks import GROUP_ROWS
from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import LANES, in_lanes, store
from gpuforest.backends.numba.layout import Layout, goes_right, is_leaf
from gpuforest.backends.numba.machine import advance, is_raised, least, most, prefetch
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.sparse import SparseMatrix

_FEW_ROWS = 10
_NO_INTS, _NO_SUMS, _ONLY_ROW = np.empty(0, np.int32), np.empty(0), np.zeros(1, np.int32)


def find_leaves(layout: Layout, X: Array, workers: Workers) -> Array:
    leaves = np.empty((X.shape[0], layout.n_trees), dtype=np.int32)
    _walk(layout, X, slice(0, layout.n_trees), None, _NO_SUMS, leaves, workers)
    return leaves


def add_leaves(
    layout: Layout, X: Array, trees: slice, counts: Array | None, sums: Array, workers: Workers
) -> None:
    _walk(layout, X, trees, counts, sums, _NO_INTS, workers)


def _walk(
    layout: Layout,
    X: Array,
    trees: slice,
    counts: Array | None,
    sums: Array,
    leaves: Array,
    workers: Workers,
) -> None:
    n_rows, n_trees = X.shape[0], trees.stop - trees.start
    job = {
        "n_rows": n_rows,
        "first_tree": trees.start,
        "stop_tree": trees.stop,
        "sums": sums,
        "wants_leaves": leaves.size > 0,
        "leaves": leaves,
    }
    if n_rows <= _FEW_ROWS and counts is None and not isinstance(X, SparseMatrix):
        at = np.empty(n_trees, dtype=np.int64)
        work = Frame(**job, **blocks.strided_fields(X), at=at, only_row=_ONLY_ROW)
        _walk_rows(work, layout.nodes, layout.outputs)
        return
    at, listed = np.zeros((2, GROUP_ROWS + LANES), dtype=np.int32)
    work = Frame(
        **job,
        **blocks.block_fields(X, layout, n_trees),
        **walk.list_fields(layout.nodes),
        n_features=X.shape[1],
        has_counts=counts is not None,
        counts=_NO_INTS if counts is None else np.ascontiguousarray(counts),
        at=at,  # the node of each row of a group
        listed=listed,  # the rows that the tree is asked about
        stop=workers.stop,
    )
    _walk_trees(work, layout.nodes, layout.outputs)
    workers.check()


@kernel
def _walk_rows(work: Frame, nodes: Frame, outputs: Frame) -> None:
    """`at` holds each tree's node, counted over all trees."""
    at, mask = advance(work.at, -work.first_tree), (1 << nodes.feature_bits) - 1
    for row in range(work.n_rows):
        cells, is_walking = advance(work.X, row * work.row_stride), True
        for tree in range(work.first_tree, work.stop_tree):
            at[tree] = nodes.node_start[tree]
        while is_walking:
            is_walking = False
            for tree in range(work.first_tree, work.stop_tree):
                words = advance(nodes.thresholds, 2 * at[tree])
                threshold, link = words[0], as_int(words[1])
                x = cells[(link & mask) * work.feature_stride]
                side = goes_right(nodes, tree, link, threshold, x, True)
                at[tree] = nodes.node_start[tree] + (link >> nodes.feature_bits >> 1) + side
                prefetch(nodes.thresholds, 2 * at[tree])
                is_walking |= not is_leaf(nodes, threshold)
        for tree in range(work.first_tree, work.stop_tree):
            payload = advance(nodes.payloads, 2 * at[tree])
            _add_arrivals(work, nodes, outputs, tree, row, work.only_row, payload, 1)


@kernel
def _walk_trees(work: Frame, nodes: Frame, outputs: Frame) -> None:
    for i in range(least(GROUP_ROWS, work.n_rows)):
        work.listed[i] = i
    for first in range(0, work.n_rows, work.block_rows):
        stop = least(first + work.block_rows, work.n_rows)
        # True here and False below, as literals, would compile it twice.
        blocks.write_stored(work, first, stop, work.is_sparse)
        blocks.write_ordinals(work, nodes, first, stop)
        for tree in range(work.first_tree, work.stop_tree):
            root, end = nodes.node_start[tree], nodes.node_start[tree + 1]
            if end - root < 16 * (stop - first):  # quicker in order than as rows come by
                work.at[0] = _read_through(nodes.payloads, 2 * root, 2 * end)
            for start in range(first, stop, GROUP_ROWS):
                if is_raised(work.stop):
                    return
                n_rows = least(GROUP_ROWS, stop - start)
                n_listed = _list_rows(work, tree, start, n_rows)
                for i in range(GROUP_ROWS):
                    work.at[i] = 0
                if work.has_ordinals:
                    _walk_ordinals(work, nodes, tree, first, start, n_rows, n_listed)
                else:
                    _walk_values(work, nodes, tree, start, n_rows, n_listed)
                rows, payloads = work.arrived.row, work.arrived.payload
                _add_arrivals(work, nodes, outputs, tree, start, rows, payloads, n_listed)
        blocks.write_stored(work, first, stop, not work.is_sparse)


@inlined
def _list_rows(work: Frame, tree: int, start: int, n_rows: int) -> int:
    """With counts, put the rows that the tree did not draw into `listed`. Returns how many."""
    if not work.has_counts:
        return n_rows
    counts, n_listed = advance(work.counts, (tree - work.first_tree) * work.n_rows + start), 0
    for i in range(n_rows):
        work.listed[n_listed] = i
        n_listed += counts[i] == 0
    store(advance(work.listed, n_listed), 0, 0)  # a short group has no cells for an earlier's rows
    return n_listed


@inlined
def _read_through(words: Any, start: int, stop: int) -> int:
    """Bring them into the cache. A processor drops prefetches that come so fast, but not loads."""
    unused = 0
    for word in range(start, stop, 16):
        unused ^= words[word]
    return unused


@only_if("has_ordinals")
def _walk_ordinals(
    work: Frame, nodes: Frame, tree: int, first: int, start: int, n_rows: int, n_listed: int
) -> None:
    group = (start - first) // GROUP_ROWS
    cells = advance(work.ordinals, group * work.group_cells)
    mask = (1 << nodes.feature_bits << work.has_missing[group]) - 1
    for cell in range(0, work.n_prefetched, 16):  # no stream leads the processor to the next group
        prefetch(cells, work.group_cells + cell)
    blocks.write_ranks(nodes, work, tree, start, n_listed, cells)
    if blocks.sweep(work, nodes, tree, cells, mask, n_rows):
        walk.arrive(work, nodes, tree, n_listed)
    else:
        walk.walk_on(work, nodes, tree, start, cells, mask, n_listed)


@only_if("has_ordinals", False)
def _walk_values(
    work: Frame, nodes: Frame, tree: int, start: int, n_rows: int, n_listed: int
) -> None:
    blocks.follow_zeros(work, nodes, tree, n_rows)
    start = where(work.is_sparse, 0, start)  # whose X is only the block
    walk.walk_on(work, nodes, tree, start, work.X, (2 << nodes.feature_bits) - 1, n_listed)


@inlined
def _add_arrivals(
    work: Frame,
    nodes: Frame,
    outputs: Frame,
    tree: int,
    start: int,
    rows: Any,
    payloads: Any,
    n_listed: int,
) -> None:
    """Note the leaves of some rows, counted from `start`, or add up what those leaves predict."""
    first_leaf, n_classes, amount = nodes.leaf_start[tree], outputs.n_classes, outputs.amount
    sums = advance(work.sums, start * most(n_classes, 1))
    if work.wants_leaves:
        leaves = advance(work.leaves, start * work.stop_tree + tree)
        for j in range(n_listed):
            leaves[rows[j] * work.stop_tree] = ~as_int(payloads[j]) - n_classes
    elif n_classes == 0:
        for j in range(n_listed):
            sums[rows[j]] += amount[first_leaf + ~as_int(payloads[j])]
    elif outputs.is_dense and n_classes == 2:
        pairs, shares = in_lanes(sums, 2), advance(in_lanes(amount, 2), first_leaf - n_classes)
        for j in range(n_listed):
            pairs[rows[j]] += shares[~as_int(payloads[j])]
    else:
        for j in range(n_listed):
            _add_shares(
                outputs, advance(sums, rows[j] * n_classes), first_leaf, ~as_int(payloads[j])
            )


@inlined
def _add_shares(outputs: Frame, sums: Any, first_leaf: int, payload: int) -> None:
    n_classes, leaf = outputs.n_classes, first_leaf + payload - outputs.n_classes
    if payload < n_classes:
        sums[payload] += 1.0
    elif outputs.is_dense:
        for label in range(n_classes):
            sums[label] += outputs.amount[leaf * n_classes + label]
    else:
        for cell in range(outputs.cell_start[leaf], outputs.cell_start[leaf + 1]):
            sums[outputs.label[cell]] += outputs.amount[cell]
