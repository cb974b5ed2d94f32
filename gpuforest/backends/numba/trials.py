"""Walk each tree's own rows, and shuffle features. Specification: backends/array/trials.py

A block of rows walks down in step, each row beside its partner. Shuffling a feature matters to a
row only from the first split on it that would send the partner the other way. There a *detour*
starts, and the block's detours then walk in step too.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.layout import Layout, goes_right, is_leaf
from gpuforest.backends.numba.machine import advance, is_raised, least, prefetch
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_float, as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.sparse import SparseMatrix
from gpuforest.core.trials import Scoring, Trial

# A small block keeps its detours in the first-level cache; a large one hides the wait for memory.
_BLOCK_ROWS, _LARGE_BLOCK_ROWS, _CACHED_NODES = 16, 48, 2**16
_BLOCK_CELLS = 2**21
_STRIDE = 6  # steps between two looks at who has arrived
_LOW = 0xFFFFFFFF
# The words of a detour. Where it would read the cell FROM of X, it reads the cell TO.
_NODE, _ROW, _FROM, _TO, _MARK, _WORDS = range(6)
_NO_SCORING = Scoring(np.empty(0), np.empty(0), 0, 0, 0.0)


def trial_leaves(layout: Layout, X: Array, trial: Trial, workers: Workers) -> Array:
    shifts = np.zeros(trial.n_trees, dtype=np.int64)
    return _try(layout, X, trial, shifts, _NO_SCORING, workers).leaves


def shuffled_losses(
    layout: Layout, X: Array, trial: Trial, shifts: Array, scoring: Scoring, workers: Workers
) -> Array:
    return _try(layout, X, trial, shifts, scoring, workers).sums


def _try(
    layout: Layout, X: Array, trial: Trial, shifts: Array, scoring: Scoring, workers: Workers
) -> Frame:
    n_features, feature_bits = X.shape[1], layout.nodes.feature_bits
    is_cached = layout.nodes.node_start[-1] <= _CACHED_NODES * layout.n_trees
    block_rows = _BLOCK_ROWS if is_cached and scoring.n_cells else _LARGE_BLOCK_ROWS
    block_rows = max(1, min(block_rows, _BLOCK_CELLS >> feature_bits))
    if isinstance(X, SparseMatrix):
        block = np.zeros(2 * block_rows * n_features, dtype=X.dtype)
        stored = {"row_start": X.row_start, "columns": X.columns, "values": X.values}
        table = {"is_sparse": Fixed(True), "X": block, **stored}
    else:
        table = {"is_sparse": Fixed(False), "X": np.require(X, requirements=("C", "A"))}
    own, partner, live, at = np.empty((4, block_rows), dtype=np.int64)
    most_detours = block_rows * n_features + 1  # only the pages that get used take memory
    work = Frame(
        **table,
        **trial._asdict() | {"has_missing": Fixed(trial.has_missing)},
        **scoring._asdict(),
        has_one_target=Fixed(scoring.n_targets <= 1),
        n_trees=trial.n_trees,
        n_features=n_features,
        block_rows=block_rows,
        shifts=shifts,
        leaves=np.empty(len(trial.rows), dtype=np.int32),
        sums=np.zeros((trial.n_trees, n_features, scoring.n_cells), dtype=np.int64),
        own=own,
        partner=partner,
        live=live,
        at=at,
        losses=np.empty(block_rows),
        is_marked=np.zeros(block_rows << feature_bits, dtype=np.uint8),
        ends=np.empty(most_detours, dtype=np.int64),
        detours=np.empty(_WORDS * most_detours, dtype=np.int64),
        payload_offset=layout.outputs.n_classes,
        stop=workers.stop,
    )
    _try_trees(work, layout.nodes)
    workers.check()
    return work


@kernel
def _try_trees(work: Frame, nodes: Frame) -> None:
    for index in range(work.n_trees):
        tree, start = work.first_tree + index, work.tree_start[index]
        rows, n_all = advance(work.rows, start), work.tree_start[index + 1] - start
        for first in range(0, n_all, work.block_rows):
            if is_raised(work.stop):
                return
            n_rows = least(work.block_rows, n_all - first)
            _find_rows(work, rows, first, n_rows, n_all, work.shifts[index], True)
            leaves = advance(work.leaves, start + first)
            n_detours = _walk_pairs(work, nodes, tree, n_rows, leaves)
            if n_detours:
                _walk_detours(work, nodes, tree, n_detours)
                _add_changes(work, nodes, tree, advance(rows, first), n_rows, leaves, n_detours)
            if work.is_sparse:
                _find_rows(work, rows, first, n_rows, n_all, work.shifts[index], False)


@inlined
def _find_rows(
    work: Frame, rows: Any, first: int, n_rows: int, n_all: int, shift: int, writes_values: bool
) -> None:
    """Note where in `work.X` a block's rows and their partners start, and fetch the next."""
    for i in range(n_rows):
        row, partner = rows[first + i], rows[_wrapped(first + i + shift, n_all)]
        if work.is_sparse:
            _write_row(work, row, 2 * i, writes_values)
            _write_row(work, partner, 2 * i + 1, writes_values)
            row, partner = 2 * i, 2 * i + 1
        work.own[i], work.partner[i] = row * work.n_features, partner * work.n_features
        ahead = least(first + i + work.block_rows, n_all - 1)
        prefetch(work.y, rows[ahead] * work.n_targets)
        _prefetch_row(work, rows[ahead])
        _prefetch_row(work, rows[_wrapped(ahead + shift, n_all)])


@inlined
def _wrapped(position: int, n_all: int) -> int:
    return where(position < n_all, position, position - n_all)


@only_if("is_sparse", False)
def _prefetch_row(work: Frame, row: int) -> None:
    """All of a row of up to 128 bytes."""
    cells = advance(work.X, row * work.n_features)
    prefetch(cells, 0)
    prefetch(cells, work.n_features >> 1)
    prefetch(cells, work.n_features - 1)


@only_if("is_sparse")
def _write_row(work: Frame, row: int, place: int, writes_values: bool) -> None:
    """Write a row's stored values into the block of zeros, or zeros over them."""
    cells = advance(work.X, place * work.n_features)
    for cell in range(work.row_start[row], work.row_start[row + 1]):
        cells[work.columns[cell]] = where(writes_values, work.values[cell], 0.0)


@inlined
def _walk_pairs(work: Frame, nodes: Frame, tree: int, n_rows: int, leaves: Any) -> int:
    """Find the rows' leaves, and count the detours.

    `ends` gets each detour's first node << 32 | its *mark*, which is row << feature_bits | feature.
    """
    root, bits = 2 * nodes.node_start[tree], nodes.feature_bits & 63
    thresholds, links = advance(nodes.thresholds, root), advance(nodes.thresholds, root + 1)
    X, live, at, is_marked, ends = work.X, work.live, work.at, work.is_marked, work.ends
    for i in range(n_rows):
        live[i], at[i] = i, 0
    n_steps = bit_length(nodes.leaf_start[tree + 1] - nodes.leaf_start[tree] - 1)
    n_live, n_detours = n_rows, 0
    while n_live:
        for _ in range(n_steps):
            for j in range(n_live):
                i, link, threshold = live[j], as_int(links[2 * at[j]]), thresholds[2 * at[j]]
                feature, left = link & ((1 << bits) - 1), link >> bits >> 1
                way = goes_right(
                    nodes, tree, link, threshold, X[work.own[i] + feature], work.has_missing
                )
                at[j] = left + way
                prefetch(thresholds, 2 * (left + way))
                if work.n_cells:
                    x, mark = X[work.partner[i] + feature], i << bits | feature
                    other = goes_right(nodes, tree, link, threshold, x, work.has_missing)
                    ends[n_detours], was_marked = (left + other) << 32 | mark, is_marked[mark]
                    is_marked[mark] = was_marked | (way ^ other)
                    n_detours += (way ^ other) & ~as_int(was_marked)
        n_steps, n_left = _STRIDE // 3, 0
        for j in range(n_live):
            i, node = live[j], at[j]
            live[n_left], at[n_left] = i, node
            leaves[i] = ~as_int(nodes.payloads[root + 2 * node]) - work.payload_offset
            n_left += not is_leaf(nodes, thresholds[2 * node])
        n_live = n_left
    return n_detours


@inlined
def _walk_detours(work: Frame, nodes: Frame, tree: int, n_detours: int) -> None:
    """Replace the first nodes in `ends` by the last, in any order."""
    root, bits = 2 * nodes.node_start[tree], nodes.feature_bits & 63
    thresholds, links = advance(nodes.thresholds, root), advance(nodes.thresholds, root + 1)
    X, ends, mask = work.X, work.ends, (1 << bits) - 1
    for j in range(n_detours):
        detour, node, mark = advance(work.detours, _WORDS * j), ends[j] >> 32, ends[j] & _LOW
        row, partner = work.own[mark >> bits], work.partner[mark >> bits]
        detour[_NODE], detour[_ROW], detour[_MARK] = node, row, mark
        detour[_FROM], detour[_TO] = row + (mark & mask), partner + (mark & mask)
        work.is_marked[mark] = 0
        prefetch(thresholds, 2 * node)
    n_live, shift = n_detours, (bits + 1) & 63
    while n_live:
        for _ in range(_STRIDE):
            for j in range(n_live):
                detour = advance(work.detours, _WORDS * j)
                link, threshold = as_int(links[2 * detour[_NODE]]), thresholds[2 * detour[_NODE]]
                cell = detour[_ROW] + (link & mask)
                x = X[where(cell == detour[_FROM], detour[_TO], cell)]
                node = (link >> shift) + goes_right(
                    nodes, tree, link, threshold, x, work.has_missing
                )
                detour[_NODE] = node
                prefetch(thresholds, 2 * node)
        n_left = 0
        for j in range(n_live):
            # Each detour is written to both lists, and only one list moves on: there is no branch.
            detour, kept = advance(work.detours, _WORDS * j), advance(work.detours, _WORDS * n_left)
            node, mark = detour[_NODE], detour[_MARK]
            for word in range(_WORDS):
                kept[word] = detour[word]
            ends[n_detours - n_live + j - n_left] = node << 32 | mark
            n_left += not is_leaf(nodes, thresholds[2 * node])
        n_live = n_left


@inlined
def _add_changes(
    work: Frame, nodes: Frame, tree: int, rows: Any, n_rows: int, leaves: Any, n_detours: int
) -> None:
    first_leaf, bits = nodes.leaf_start[tree], nodes.feature_bits & 63
    payloads = advance(nodes.payloads, 2 * nodes.node_start[tree])
    sums = advance(work.sums, (tree - work.first_tree) * work.n_features * work.n_cells)
    for i in range(n_rows):
        work.losses[i] = _loss(work, first_leaf + leaves[i], rows[i])
    for j in range(n_detours):
        node, mark = work.ends[j] >> 32, work.ends[j] & _LOW
        leaf, row = ~as_int(payloads[2 * node]) - work.payload_offset, rows[mark >> bits]
        change = _loss(work, first_leaf + leaf, row) - work.losses[mark >> bits]
        cells = advance(sums, (mark & ((1 << bits) - 1)) * work.n_cells)
        if work.scale:
            whole = as_int(change * work.scale)
            cells[0] += whole
            cells[1] += as_int((change * work.scale - as_float(whole)) * work.scale)
        else:
            cells[where(work.n_cells > 1, as_int(work.y[row]), 0)] += as_int(change)


@inlined
def _loss(work: Frame, leaf: int, row: int) -> float:
    values, y = (
        advance(work.leaf_value, leaf * work.n_targets),
        advance(work.y, row * work.n_targets),
    )
    total = (values[0] - y[0]) * (values[0] - y[0])
    for j in range(1, 1 if work.has_one_target else work.n_targets):
        total += (values[j] - y[j]) * (values[j] - y[j])
    return total if work.scale else least(total, 1.0)
