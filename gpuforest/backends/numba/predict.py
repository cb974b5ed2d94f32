"""Walk rows down the trees. Specification: backends/array/predict.py

One tree at a time meets all the rows of a chunk, so the tree stays in the cache. A group of rows
takes each step together and prefetches the next node, so no step waits for another's load. Every
few steps the rows that have arrived drop out, so none waits long for the deepest.

Levels of categories become the tree's ranks ahead of the walk, in a copy of the rows. Only where a
row has many more of them than it takes steps are they ranked one by one, as splits read them.

Trees as small as boosting's are swept instead: every split meets every row, in vector instructions.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.categories import compared_value, is_ranked, rank_rows
from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.layout import Layout
from gpuforest.backends.numba.machine import advance, is_raised, least, most, prefetch
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.sparse import SparseMatrix

_GROUP_ROWS = 256
_BLOCK_CELLS = 2**22
_SWEPT_NODES = 31  # in the mean tree; a sweep's cost follows its nodes, and a walk's its depth
_SWEPT_VISITS = 2**15  # rows x trees; a smaller job would not repay compiling the sweep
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
    work = Frame(
        **(_sparse_fields(X, layout) if isinstance(X, SparseMatrix) else _dense_fields(X, layout)),
        n_rows=X.shape[0],
        n_features=X.shape[1],
        first_tree=trees.start,
        stop_tree=trees.stop,
        has_counts=counts is not None,
        counts=_NO_INTS if counts is None else np.ascontiguousarray(counts),
        sums=sums,
        wants_leaves=leaves.size > 0,
        leaves=leaves,
        scratch=np.empty(5 * _GROUP_ROWS, dtype=np.int64),
        stop=workers.stop,
    )
    if counts is None and _is_worth_sweeping(layout, X, trees):
        columns = np.empty(_GROUP_ROWS * X.shape[1], dtype=X.dtype)
        at, ranks = np.empty(_GROUP_ROWS, dtype=np.int32), np.empty(_GROUP_ROWS)
        block = Frame(columns=columns, at=at, ranks=ranks)
        _sweep_trees(work, block, layout.nodes, layout.outputs)
    else:
        _walk_trees(work, layout.nodes, layout.outputs)
    workers.check()


def _is_worth_sweeping(layout: Layout, X: Array, trees: slice) -> bool:
    n_trees, starts = trees.stop - trees.start, layout.nodes.node_start
    return (
        X.shape[0] * n_trees >= _SWEPT_VISITS
        and isinstance(X, np.ndarray)
        and X.shape[0] >= _GROUP_ROWS
        and X.shape[1] <= 2 * n_trees  # the rows are transposed first
        and starts[trees.stop] - starts[trees.start] <= _SWEPT_NODES * n_trees
    )


def _dense_fields(X: Array, layout: Layout) -> dict[str, Any]:
    X = X if X.flags.c_contiguous and X.flags.aligned else X.copy(order="C")
    fields = {"is_sparse": Fixed(False), "X": X, "block_rows": len(X)}
    if layout.ranks_ahead:
        return fields | {"ranks_ahead": Fixed(True), "X": X.copy(), "given": X}
    return fields | {"ranks_ahead": Fixed(False)}


def _sparse_fields(X: SparseMatrix, layout: Layout) -> dict[str, Any]:
    """A few rows at a time are written out, feature by feature, into a block of zeros."""
    block_rows = min(X.shape[0], _GROUP_ROWS, 1 << (_BLOCK_CELLS // X.shape[1]).bit_length())
    block = np.zeros(block_rows * X.shape[1] + 1, dtype=X.dtype)
    stored = {"row_start": X.row_start, "columns": X.columns, "values": X.values}
    return {
        "is_sparse": Fixed(True),
        "ranks_ahead": Fixed(False),
        "X": block,
        "block_rows": block_rows,
        "is_used": layout.is_used,
        **stored,
    }


@kernel
def _walk_trees(work: Frame, nodes: Frame, outputs: Frame) -> None:
    rows, arrived = work.scratch, advance(work.scratch, 3 * _GROUP_ROWS)
    for first in range(0, work.n_rows, work.block_rows):
        stop = least(first + work.block_rows, work.n_rows)
        has_missing = _write_block(work, first, stop, work.is_sparse)
        for cell in range(where(work.is_sparse, 0, work.n_rows * work.n_features)):
            has_missing |= work.X[cell] != work.X[cell]

        for tree in range(work.first_tree, work.stop_tree):
            counts, row = advance(work.counts, (tree - work.first_tree) * work.n_rows), first
            root, end = nodes.node_start[tree], nodes.node_start[tree + 1]
            if end - root < 16 * (stop - first):  # quicker in order than as rows come by
                for node in range(root, end, 8):
                    prefetch(nodes.links, 2 * node)
            while row < stop and not is_raised(work.stop):
                n_rows = as_int(0)
                while row < stop and n_rows < _GROUP_ROWS:
                    rows[n_rows] = row
                    n_rows += counts[row] == 0 if work.has_counts else True
                    row += 1
                has_missing |= rank_rows(work, nodes, tree, rows, n_rows)
                _walk_group(work, nodes, tree, first, n_rows, has_missing, arrived)
                _add_arrivals(work, outputs, tree, nodes.leaf_start[tree], n_rows, arrived)
        _write_block(work, first, stop, not work.is_sparse)


@only_if("is_sparse", otherwise=np.False_)
def _write_block(work: Frame, first: int, stop: int, writes_values: bool) -> bool:
    """Write rows' stored values into the block, or zeros over them. Returns whether any is NaN."""
    has_missing, spare = False, work.block_rows * work.n_features
    for row in range(first, stop):
        for cell in range(work.row_start[row], work.row_start[row + 1]):
            value = where(writes_values, work.values[cell], 0.0)
            # All the features that no split reads share one spare cell, which stays in the cache.
            place = work.columns[cell] * work.block_rows + row - first
            work.X[where(work.is_used[work.columns[cell]], place, spare)] = value
            has_missing |= value != value
    return has_missing


@only_if("is_sparse")
def _follow_zeros(work: Frame, nodes: Frame, tree: int, exits: Any) -> None:
    """Put into `exits` the node at which each row of the block leaves the path of a row of zeros.

    Trees of sparse tables are mostly that one long path, along which the block moves as vectors.
    """
    root, node = 2 * nodes.node_start[tree], 0
    thresholds, links = advance(nodes.thresholds, root), advance(nodes.links, root + 1)
    for i in range(work.block_rows):
        exits[i] = -1
    while thresholds[2 * node] == thresholds[2 * node]:
        link, threshold = as_int(links[2 * node]), thresholds[2 * node]
        feature = link & ((1 << nodes.feature_bits) - 1)
        if is_ranked(nodes, feature):
            break
        x = advance(work.X, feature * work.block_rows)
        zero_goes_right = threshold < 0
        for i in range(work.block_rows):
            leaves = ((x[i] > threshold) != zero_goes_right) | (x[i] != x[i])
            exits[i] = where(leaves & (exits[i] < 0), node, exits[i])
        node = (link >> nodes.feature_bits >> 1) + zero_goes_right
    for i in range(work.block_rows):
        exits[i] = where(exits[i] < 0, node, exits[i])


@inlined
def _walk_group(
    work: Frame, nodes: Frame, tree: int, first: int, n_rows: int, has_missing: bool, arrived: Any
) -> None:
    """Walk the rows listed in `scratch`, and list (row, ~payload) pairs in `arrived`."""
    root, n_leaves = 2 * nodes.node_start[tree], nodes.leaf_start[tree + 1] - nodes.leaf_start[tree]
    thresholds, links = advance(nodes.thresholds, root), advance(nodes.links, root + 1)
    feature_bits, child_shift = nodes.feature_bits & 63, (nodes.feature_bits + 1) & 63
    feature_mask = (1 << feature_bits) - 1
    rows, at = work.scratch, advance(work.scratch, _GROUP_ROWS)
    offsets = advance(at, _GROUP_ROWS)
    feature_stride = where(work.is_sparse, work.block_rows, 1)
    _follow_zeros(work, nodes, tree, arrived)
    for i in range(n_rows):
        at[i] = arrived[rows[i] - first] if work.is_sparse else 0
        offsets[i] = (rows[i] - first) * where(work.is_sparse, 1, work.n_features)

    # The first stretch is the depth of a balanced tree.
    n_steps, n_walking = where(work.is_sparse, 4, bit_length(n_leaves - 1)), n_rows
    while n_walking:
        for _ in range(n_steps):
            for i in range(n_walking):
                link = as_int(links[2 * at[i]])
                x = work.X[offsets[i] + (link & feature_mask) * feature_stride]
                goes_right = as_int(x > thresholds[2 * at[i]])
                if nodes.has_categories and not work.ranks_ahead:
                    value = compared_value(nodes, tree, link & feature_mask, x)
                    goes_right = as_int(value > thresholds[2 * at[i]])
                    goes_right |= as_int(value != value) & (link >> feature_bits)
                elif has_missing:
                    goes_right |= as_int(x != x) & (link >> feature_bits)
                at[i] = (link >> child_shift) + goes_right
                prefetch(thresholds, 2 * at[i])
        n_steps, n_left = most(2, least(n_steps, 4)), 0
        for i in range(n_walking):
            # Each row is written to both lists, and only one list moves on: there is no branch.
            row, node, place = rows[i], at[i], 2 * (n_rows - n_walking + i - n_left)
            rows[n_left], at[n_left], offsets[n_left] = row, node, offsets[i]
            arrived[place], arrived[place + 1] = row, ~as_int(nodes.payloads[root + 2 * node])
            n_left += thresholds[2 * node] == thresholds[2 * node]
        n_walking = n_left


@kernel
def _sweep_trees(work: Frame, block: Frame, nodes: Frame, outputs: Frame) -> None:
    at, arrived = block.at, work.scratch
    for first in range(0, work.n_rows, _GROUP_ROWS):
        n_rows = least(_GROUP_ROWS, work.n_rows - first)
        for feature in range(work.n_features):
            column = advance(block.columns, feature * _GROUP_ROWS)
            for i in range(n_rows):
                column[i] = work.X[(first + i) * work.n_features + feature]

        for tree in range(work.first_tree, work.stop_tree):
            _sweep_group(block, nodes, tree, n_rows)
            payloads = advance(nodes.payloads, 2 * nodes.node_start[tree])
            if outputs.n_classes == 0 and not work.wants_leaves:
                sums, means = (
                    advance(work.sums, first),
                    advance(outputs.amount, nodes.leaf_start[tree]),
                )
                for i in range(n_rows):
                    sums[i] += means[~as_int(payloads[2 * at[i]])]
                continue
            for i in range(n_rows):
                arrived[2 * i], arrived[2 * i + 1] = first + i, ~as_int(payloads[2 * at[i]])
            _add_arrivals(work, outputs, tree, nodes.leaf_start[tree], n_rows, arrived)
        if is_raised(work.stop):
            return


@inlined
def _sweep_group(block: Frame, nodes: Frame, tree: int, n_rows: int) -> None:
    """Put the node at which each row of the block arrives into `at`. Parents come first."""
    at, root, feature_bits = block.at, nodes.node_start[tree], nodes.feature_bits & 63
    for i in range(n_rows):
        at[i] = 0
    for node in range(nodes.node_start[tree + 1] - root):
        threshold, link = (
            nodes.thresholds[2 * (root + node)],
            as_int(nodes.links[2 * (root + node) + 1]),
        )
        if threshold != threshold:
            continue
        feature = link & ((1 << feature_bits) - 1)
        column = advance(block.columns, feature * _GROUP_ROWS)
        if nodes.has_categories and is_ranked(nodes, feature):
            for i in range(n_rows):
                block.ranks[i] = compared_value(nodes, tree, feature, column[i])
            _sweep_split(at, block.ranks, n_rows, node, threshold, link >> feature_bits)
        else:
            _sweep_split(at, column, n_rows, node, threshold, link >> feature_bits)


@inlined
def _sweep_split(at: Any, column: Any, n_rows: int, node: int, threshold: float, way: int) -> None:
    """Move the rows at a node to its children. `way` is its link without the feature."""
    here, left = np.int32(node), np.int32(way >> 1)
    right, missing_right = np.int32(left + 1), way & 1 != 0
    for i in range(n_rows):
        goes_right = (column[i] > threshold) | ((column[i] != column[i]) & missing_right)
        at[i] = where(at[i] == here, where(goes_right, right, left), at[i])


@inlined
def _add_arrivals(
    work: Frame, outputs: Frame, tree: int, first_leaf: int, n_rows: int, arrived: Any
) -> None:
    n_classes = outputs.n_classes
    for i in range(n_rows):
        row, payload = arrived[2 * i], arrived[2 * i + 1]
        if work.wants_leaves:
            work.leaves[row * work.stop_tree + tree] = payload - n_classes
        elif n_classes == 0:
            work.sums[row] += outputs.amount[first_leaf + payload]
        elif outputs.is_dense:
            shares = advance(outputs.amount, (first_leaf + payload - n_classes) * n_classes)
            for label in range(n_classes):
                work.sums[row * n_classes + label] += shares[label]
        elif payload < n_classes:
            work.sums[row * n_classes + payload] += 1.0
        else:
            cells = advance(outputs.cell_start, first_leaf + payload - n_classes)
            for cell in range(cells[0], cells[1]):
                work.sums[row * n_classes + outputs.label[cell]] += outputs.amount[cell]
