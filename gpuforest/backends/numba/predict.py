"""Walk rows down the trees. Specification: backends/array/predict.py

One tree at a time meets all the rows of a chunk, so the tree stays in the cache. A small group of
rows takes each step together, and those that have arrived drop out without a branch. No step then
waits for another's load, and no row waits for the deepest.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.encode import strided
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.layout import Layout
from gpuforest.backends.numba.machine import advance, is_raised, prefetch
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where

_GROUP_ROWS = 256
_NO_INTS, _NO_SUMS = np.empty(0, dtype=np.int32), np.empty(0)


def find_leaves(layout: Layout, X: Array, workers: Workers) -> Array:
    leaves = np.empty((len(X), layout.n_trees), dtype=np.int32)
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
        **strided(np.ascontiguousarray(X)),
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
    _walk_trees(work, layout.nodes, layout.outputs)
    workers.check()


@kernel
def _walk_trees(work: Frame, nodes: Frame, outputs: Frame) -> None:
    has_missing = False
    for cell in range(work.n_rows * work.n_features):
        has_missing |= work.X[cell] != work.X[cell]
    rows, reached = work.scratch, advance(work.scratch, _GROUP_ROWS)

    for tree in range(work.first_tree, work.stop_tree):
        counts = advance(work.counts, (tree - work.first_tree) * work.n_rows)
        payloads = advance(nodes.payloads, 2 * nodes.node_start[tree])
        first_leaf, row = nodes.leaf_start[tree], 0
        while row < work.n_rows and not is_raised(work.stop):
            n_rows = 0
            while row < work.n_rows and n_rows < _GROUP_ROWS:
                rows[n_rows] = row
                n_rows += counts[row] == 0 if work.has_counts else True
                row += 1
            _walk_group(work, nodes, tree, rows, n_rows, reached, has_missing)
            for i in range(n_rows):
                payload = as_int(payloads[2 * reached[i]])
                if work.wants_leaves:
                    work.leaves[rows[i] * work.stop_tree + tree] = payload
                elif outputs.n_classes == 0:
                    work.sums[rows[i]] += outputs.amount[first_leaf + payload]
                elif payload < 0:
                    work.sums[rows[i] * outputs.n_classes + ~payload] += 1.0
                else:
                    cells = advance(outputs.cell_start, first_leaf + payload)
                    sums = advance(work.sums, rows[i] * outputs.n_classes)
                    for cell in range(cells[0], cells[1]):
                        sums[outputs.label[cell]] += outputs.amount[cell]


@inlined
def _walk_group(
    work: Frame, nodes: Frame, tree: int, rows: Any, n_rows: int, reached: Any, has_missing: bool
) -> None:
    """Put the node at which each of `rows` arrives into `reached`."""
    root = 2 * nodes.node_start[tree]
    thresholds, links = advance(nodes.thresholds, root), advance(nodes.links, root + 1)
    feature_bits = nodes.feature_bits & 63
    feature_mask = (1 << feature_bits) - 1
    walking, offsets = advance(reached, _GROUP_ROWS), advance(reached, 2 * _GROUP_ROWS)
    for i in range(n_rows):
        walking[i], offsets[i], reached[i] = i, rows[i] * work.n_features, 0
    n_walking = n_rows
    while n_walking:
        n_going_on = 0
        for j in range(n_walking):
            i = walking[j]
            node = reached[i]
            link = as_int(links[2 * node])
            x = work.X[offsets[i] + (link & feature_mask)]
            goes_right = as_int(x > thresholds[2 * node])
            if has_missing:
                goes_right |= as_int(x != x) & (link >> feature_bits)
            child = (link >> feature_bits >> 1) + goes_right
            reached[i] = where(link != 0, child, node)
            prefetch(thresholds, 2 * child)
            walking[n_going_on] = i
            n_going_on += link != 0
        n_walking = n_going_on
