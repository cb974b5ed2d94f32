"""Move a group of rows down one tree, in step. Specification: backends/array/walk.py

The rows that still walk are lists in `work.walkers`. A step is two passes over them, a vector at a
time: one reads their nodes, the other their cells. So no load waits for another of the same pass,
and many cache misses overlap. Every few steps those at leaves move to `work.arrived`.

Lanes past the end of a list hold some node and row of the walk, and so are safe to follow.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.blocks import COLUMN_CELLS, GROUP_ROWS, SWEPT_LEVELS
from gpuforest.backends.numba.categories import compared_value
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import LANES, lane_bits, load, pick, pick_pairs, store
from gpuforest.backends.numba.layout import goes_right, side_of
from gpuforest.backends.numba.machine import (
    advance,
    count_bits,
    least,
    lowest_bit,
    most,
    shift_down,
)
from gpuforest.backends.numba.ordinals import exceeds, ordinal, ties
from gpuforest.backends.numba.reorder import flagged_first, reordered
from gpuforest.core.elementwise import as_int, where
from gpuforest.core.fixed_point import bit_length

_STRIDE = 3  # steps between two looks for rows that have arrived
_LIST_ROWS = GROUP_ROWS + 2 * LANES


def list_fields(nodes: Frame) -> dict[str, Any]:
    """A walker's `cell` is its place among the ordinals, or else its link without the child.

    `numbers` are floats on their way into lanes. They start as zeros, for the sake of spare lanes.
    """
    ints = np.zeros((4, _LIST_ROWS), dtype=np.int32)
    words = np.empty((2, _LIST_ROWS), dtype=nodes.payloads.dtype)
    return {
        "numbers": np.zeros(GROUP_ROWS, dtype=f"f{words.itemsize}"),
        "walkers": Frame(row=ints[0], node=ints[1], cell=ints[2], threshold=words[0]),
        "arrived": Frame(row=ints[3, LANES:], payload=words[1, LANES:]),  # written from the end
    }


@inlined
def arrive(work: Frame, nodes: Frame, tree: int, n_listed: int) -> None:
    """For listed rows whose nodes in `at` are all leaves."""
    payloads = advance(nodes.payloads, 2 * nodes.node_start[tree])
    for j in range(n_listed):
        row = work.listed[j]
        work.arrived.row[j], work.arrived.payload[j] = row, payloads[2 * work.at[row]]


@inlined
def walk_on(
    work: Frame, nodes: Frame, tree: int, start: int, cells: Any, mask: int, n_walking: int
) -> None:
    """Move the listed rows from their nodes in `at` to leaves.

    They count from row `start` of `work.X`, and `cells` are their ordinals if they have any. `mask`
    picks a link's feature, and its side for missing values where that is needed.
    """
    walkers, words = work.walkers, advance(nodes.payloads, 2 * nodes.node_start[tree])
    for j in range(0, n_walking, LANES):
        rows = load(advance(work.listed, j), 0)
        at = pick(work.at, rows) if work.has_counts else load(advance(work.at, j), 0)
        store(advance(walkers.row, j), 0, rows)
        store(advance(walkers.node, j), 0, at)
    # The first stretch ends at the depth of a balanced tree.
    depth = bit_length(nodes.leaf_start[tree + 1] - nodes.leaf_start[tree] - 1)
    n_steps = where(work.is_sparse, 0, most(depth - SWEPT_LEVELS * work.has_ordinals, 0))
    while n_walking:
        _read_nodes(work, words, nodes.feature_bits, mask, n_walking)
        if n_steps == 0:
            n_steps, n_walking = _STRIDE, _drop_arrived(work, nodes, n_walking)
        n_steps -= 1
        if work.has_ordinals:
            _step_by_ordinals(work, nodes, tree, start, cells, n_walking)
        else:
            _step_by_values(work, nodes, tree, start, n_walking)


@inlined
def _read_nodes(work: Frame, words: Any, feature_bits: int, mask: int, n_walking: int) -> None:
    """Note each node's threshold and what it is compared with, and move on to its left child."""
    walkers = work.walkers
    for j in range(0, n_walking, LANES):
        threshold, link = pick_pairs(words, load(advance(walkers.node, j), 0))
        cell = link & mask
        if work.has_ordinals:
            cell = cell * COLUMN_CELLS + load(advance(walkers.row, j), 0)
        store(advance(walkers.threshold, j), 0, threshold)
        store(advance(walkers.cell, j), 0, cell)
        store(advance(walkers.node, j), 0, shift_down(link, feature_bits + 1))


@inlined
def _drop_arrived(work: Frame, nodes: Frame, n_walking: int) -> int:
    """Returns how many walk on. The others fill `arrived` down to that place."""
    walkers, n_kept, n_open = work.walkers, 0, n_walking
    for j in range(0, n_walking, LANES):
        n_used, threshold = least(n_walking - j, LANES), load(advance(walkers.threshold, j), 0)
        kept = ~lane_bits(exceeds(threshold, nodes.above_all)) & ((1 << n_used) - 1)
        # Spare lanes go between the kept and the arrived, who so end the vector.
        order = flagged_first(kept | ((1 << LANES) - (1 << n_used)))
        threshold, row = reordered(threshold, order), _keep(walkers.row, j, n_kept, order)
        store(advance(walkers.threshold, n_kept), 0, threshold)
        _keep(walkers.node, j, n_kept, order)
        _keep(walkers.cell, j, n_kept, order)
        store(advance(work.arrived.row, n_open - LANES), 0, row)
        store(advance(work.arrived.payload, n_open - LANES), 0, threshold)
        n_kept += count_bits(kept)
        n_open -= n_used - count_bits(kept)
    return n_kept


@inlined
def _keep(column: Any, start: int, n_kept: int, order: Any) -> Any:
    """Reorder the vector at `start`, and write it after those kept so far. Returns it too."""
    vector = reordered(load(advance(column, start), 0), order)
    store(advance(column, n_kept), 0, vector)
    return vector


@only_if("has_ordinals")
def _step_by_ordinals(
    work: Frame, nodes: Frame, tree: int, start: int, cells: Any, n_walking: int
) -> None:
    walkers = work.walkers
    for j in range(0, n_walking, LANES):
        x, node = pick(cells, load(advance(walkers.cell, j), 0)), advance(walkers.node, j)
        threshold = load(advance(walkers.threshold, j), 0)
        store(node, 0, load(node, 0) + exceeds(x, threshold))
        _settle(nodes, work, tree, start, j, ties(x, threshold), n_walking)


@only_if("has_ordinals", False)
def _step_by_values(work: Frame, nodes: Frame, tree: int, start: int, n_walking: int) -> None:
    walkers, values, mask = work.walkers, work.numbers, (1 << nodes.feature_bits) - 1
    for j in range(n_walking):
        feature = walkers.cell[j] & mask
        x = _value(work, start + walkers.row[j], feature)
        values[j] = compared_value(nodes, tree, feature, x) if nodes.has_categories else x
    for j in range(0, n_walking, LANES):
        link, threshold = load(advance(walkers.cell, j), 0), load(advance(walkers.threshold, j), 0)
        x, node = load(advance(values, j), 0), advance(walkers.node, j)
        store(node, 0, load(node, 0) + side_of(nodes, link, threshold, x))
        is_tied = ties(ordinal(nodes.thresholds, x), threshold)
        _settle(nodes, work, tree, start, j, is_tied, n_walking)


@inlined
def _value(work: Frame, row: int, feature: int) -> float:
    return work.X[row * work.row_stride + feature * work.feature_stride]


@only_if("is_rounded")
def _settle(
    nodes: Frame, work: Frame, tree: int, start: int, place: int, is_tied: Any, n_walking: int
) -> None:
    """Move right the walkers of the vector at `place` that went left only through rounding."""
    walkers, bits, tied = work.walkers, nodes.feature_bits, lane_bits(is_tied)
    while tied:
        j = place + lowest_bit(tied)
        if j >= n_walking:
            break
        feature = walkers.cell[j] // where(work.has_ordinals, COLUMN_CELLS, 1) & ((1 << bits) - 1)
        link = as_int(walkers.node[j]) << 1 << bits | feature  # as if missing values went left
        x = _value(work, start + walkers.row[j], feature)
        walkers.node[j] += goes_right(nodes, tree, link, walkers.threshold[j], x, True)
        tied &= tied - 1
