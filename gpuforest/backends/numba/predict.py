"""Walk rows down the trees. Specification: backends/array/predict.py

One tree at a time meets all the rows of a block, so the tree stays in the cache. A group of rows
takes each step together and prefetches the next node, so no step waits for another's load. Every
few steps the rows that have arrived drop out, so none waits long for the deepest.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba import blocks
from gpuforest.backends.numba.blocks import COLUMN_CELLS, GROUP_ROWS, SWEPT_LEVELS
from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import in_lanes
from gpuforest.backends.numba.layout import Layout, goes_right, is_leaf
from gpuforest.backends.numba.machine import advance, is_raised, least, most, prefetch
from gpuforest.backends.numba.ordinals import exceeds, holds_ordinals
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.fixed_point import bit_length

_STRIDE = 4  # steps between two looks for rows that have arrived
_NO_INTS, _NO_SUMS = np.empty(0, dtype=np.int32), np.empty(0)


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
    scratch = np.empty((4, GROUP_ROWS), dtype=np.int32)
    work = Frame(
        **blocks.block_fields(X, layout, trees.stop - trees.start),
        n_rows=X.shape[0],
        n_features=X.shape[1],
        first_tree=trees.start,
        stop_tree=trees.stop,
        has_counts=counts is not None,
        counts=_NO_INTS if counts is None else np.ascontiguousarray(counts),
        sums=sums,
        wants_leaves=leaves.size > 0,
        leaves=leaves,
        at=scratch[0],  # the node of each row of a group
        listed=scratch[1],  # the rows that the tree is asked about
        walking=scratch[2],  # those that have not arrived, and their nodes
        walking_at=scratch[3],
        stop=workers.stop,
    )
    _walk_trees(work, layout.nodes, layout.outputs)
    workers.check()


@kernel
def _walk_trees(work: Frame, nodes: Frame, outputs: Frame) -> None:
    for i in range(least(GROUP_ROWS, work.n_rows)):
        work.listed[i] = i
    for first in range(0, work.n_rows, work.block_rows):
        stop = least(first + work.block_rows, work.n_rows)
        has_missing = blocks.write_stored(work, first, stop, work.is_sparse)
        if work.has_ordinals:
            blocks.write_ordinals(work, nodes, first, stop)
        else:
            has_missing |= blocks.may_have_missing(work, first, stop)
        for tree in range(work.first_tree, work.stop_tree):
            root, end = nodes.node_start[tree], nodes.node_start[tree + 1]
            if end - root < 16 * (stop - first):  # quicker in order than as rows come by
                work.at[0] = _read_through(nodes.payloads, 2 * root, 2 * end)
            for start in range(first, stop, GROUP_ROWS):
                if is_raised(work.stop):
                    return
                n_rows = n_listed = least(GROUP_ROWS, stop - start)
                if work.has_counts:
                    counts = advance(work.counts, (tree - work.first_tree) * work.n_rows + start)
                    n_listed = 0
                    for i in range(n_rows):
                        work.listed[n_listed] = i
                        n_listed += counts[i] == 0
                for i in range(n_rows):
                    work.at[i] = 0
                if work.has_ordinals:
                    _walk_ordinals(work, nodes, tree, first, start, n_rows, n_listed)
                else:
                    _walk_values(work, nodes, tree, start, n_listed, has_missing)
                _add_arrivals(work, nodes, outputs, tree, start, n_listed)
        blocks.write_stored(work, first, stop, not work.is_sparse)


@inlined
def _read_through(words: Any, start: int, stop: int) -> int:
    """Bring them into the cache. A processor drops prefetches that come so fast, but not loads."""
    unused = 0
    for word in range(start, stop, 16):
        unused ^= words[word]
    return unused


@only_if("is_sparse", False)
def _walk_ordinals(
    work: Frame, nodes: Frame, tree: int, first: int, start: int, n_rows: int, n_listed: int
) -> None:
    group = (start - first) // GROUP_ROWS
    cells = advance(work.ordinals, group * work.group_cells)
    has_missing = work.has_missing[group] != 0
    for cell in range(0, work.n_prefetched, 16):  # no stream leads the processor to the next group
        prefetch(cells, work.group_cells + cell)
    blocks.write_ranks(nodes, work, tree, start, n_listed, cells)
    if not blocks.sweep(
        work, nodes, tree, cells, (1 << nodes.feature_bits << has_missing) - 1, n_rows
    ):
        _walk_on(work, nodes, tree, cells, has_missing, n_listed, as_int(SWEPT_LEVELS))


@inlined
def _walk_values(
    work: Frame, nodes: Frame, tree: int, start: int, n_listed: int, has_missing: bool
) -> None:
    blocks.follow_zeros(work, nodes, tree)
    cells = advance(work.X, where(work.is_sparse, 0, start * work.row_stride))
    _walk_on(work, nodes, tree, cells, has_missing, n_listed, where(work.is_sparse, 64, 0))


@inlined
def _walk_on(
    work: Frame, nodes: Frame, tree: int, cells: Any, has_missing: bool, n_walking: int, n_done: int
) -> None:
    """Move the listed rows from their nodes in `at`, about `n_done` levels down, to leaves."""
    thresholds = advance(nodes.thresholds, 2 * nodes.node_start[tree])
    rows, at, child_shift = work.walking, work.walking_at, (nodes.feature_bits + 1) & 63
    mask = (1 << nodes.feature_bits << (has_missing & holds_ordinals(cells))) - 1
    row_stride = where(holds_ordinals(cells), 1, work.row_stride)
    for j in range(n_walking):
        rows[j], at[j] = work.listed[j], work.at[work.listed[j] if work.has_counts else j]
    # The first stretch ends at the depth of a balanced tree.
    depth = bit_length(nodes.leaf_start[tree + 1] - nodes.leaf_start[tree] - 1)
    n_steps = most(depth - n_done, 1)
    while n_walking:
        for _ in range(n_steps):
            for j in range(n_walking):
                threshold, link = thresholds[2 * at[j]], as_int(thresholds[2 * at[j] + 1])
                row = advance(cells, rows[j] * row_stride)
                if holds_ordinals(cells):
                    side = as_int(exceeds(row[(link & mask) * COLUMN_CELLS], threshold))
                else:
                    x = row[(link & mask) * work.feature_stride]
                    side = goes_right(nodes, tree, link, threshold, x, has_missing)
                node = at[j] = (link >> child_shift) + side
                prefetch(thresholds, 2 * node)
        n_steps, n_left = _STRIDE, 0
        for j in range(n_walking):
            i, node = rows[j], at[j]
            rows[n_left], at[n_left], work.at[i] = i, node, node
            n_left += not is_leaf(nodes, thresholds[2 * node])
        n_walking = n_left


@inlined
def _add_arrivals(
    work: Frame, nodes: Frame, outputs: Frame, tree: int, start: int, n_listed: int
) -> None:
    payloads, n_classes = advance(nodes.payloads, 2 * nodes.node_start[tree]), outputs.n_classes
    first_leaf, sums = nodes.leaf_start[tree], advance(work.sums, start * most(n_classes, 1))
    rows, at, amount = work.listed, work.at, outputs.amount
    if work.wants_leaves:
        leaves = advance(work.leaves, start * work.stop_tree + tree)
        for j in range(n_listed):
            leaves[rows[j] * work.stop_tree] = ~as_int(payloads[2 * at[rows[j]]]) - n_classes
    elif n_classes == 0:
        for j in range(n_listed):
            sums[rows[j]] += amount[first_leaf + ~as_int(payloads[2 * at[rows[j]]])]
    elif outputs.is_dense and n_classes == 2:
        pairs, shares = in_lanes(sums, 2), advance(in_lanes(amount, 2), first_leaf - n_classes)
        for j in range(n_listed):
            pairs[rows[j]] += shares[~as_int(payloads[2 * at[rows[j]]])]
    else:
        for j in range(n_listed):
            payload = ~as_int(payloads[2 * at[rows[j]]])
            _add_shares(outputs, advance(sums, rows[j] * n_classes), first_leaf, payload)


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
