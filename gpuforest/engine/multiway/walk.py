"""Send rows down a multiway tree. One that lacks a value goes down every branch, in parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.keys import derive
from gpuforest.engine.multiway.tree import LEAF, NOWHERE, Routes, Tree

PREDICTED_ENTRIES = 2**20
_PREDICTED_ROWS = 2**14


class Entries(NamedTuple):
    """Rows, or parts of rows, and the nodes that they are in."""

    rows: Array  # (n_entries,) int64
    weights: Array  # (n_entries,) float64, positive
    nodes: Array  # (n_entries,) int64

    def at(self, places: Array) -> "Entries":
        return Entries(self.rows[places], self.weights[places], self.nodes[places])


def joined(parts: list[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


class NoRoomError(Exception):
    """Dividing the rows would make too many entries."""


def divide_exactly(gaps: Entries, first: Array, n: Array, weights: Array, room: int) -> Entries:
    """Each entry's `n` branches start at `first`. `room` is for entries beyond those given."""
    if n.sum() - len(n) > room:
        raise NoRoomError
    copies = Segments.of_sizes(n)
    branches = copies.count_from(first)
    parts = weights[branches]
    parts *= copies.spread(gaps.weights / np.add.reduceat(parts, copies.start))
    return Entries(copies.spread(gaps.rows), np.maximum(parts, 1e-200), branches)


def divide_heaviest(gaps: Entries, first: Array, n: Array, weights: Array, room: int) -> Entries:
    """Exact if there is room. If not, the lightest each take one branch, drawn by its weight."""
    if n.sum() - len(n) <= room:
        return divide_exactly(gaps, first, n, weights, room)
    order = np.argsort(-gaps.weights, kind="stable")
    # Half of the room is kept for the heavy entries of the levels below.
    heavy, light = np.split(order, [np.cumsum(n[order] - 1).searchsorted(room // 2, "right")])
    divided = divide_exactly(gaps.at(heavy), first[heavy], n[heavy], weights, room)
    whole, first, last = gaps.at(light), first[light], (first + n - 1)[light]
    bounds = np.r_[0, np.cumsum(weights)]
    fractions = (derive(whole.rows, whole.nodes) & 0xFFFFFFFF) / 2**32
    points = bounds[first] + fractions * (bounds[last + 1] - bounds[first])
    branches = np.clip(bounds.searchsorted(points, "right") - 1, first, last)
    return joined([divided, whole._replace(nodes=branches)])


def walk(tree: Routes, X: Array, entries: Entries, room: int) -> Entries:
    """Where they end: in a leaf, or in a node that has no branch for their level."""
    rows, weights, nodes = entries
    ends, cells, width = [], X.reshape(-1), X.shape[1]
    while len(rows):
        features = tree.feature.take(nodes)
        if len(ended := (features == LEAF).nonzero()[0]):
            ends.append(Entries(rows[ended], weights[ended], nodes[ended]))
            going = (features != LEAF).nonzero()[0]
            rows, weights, nodes = rows[going], weights[going], nodes[going]
            features = features[going]
        values, thresholds = cells.take(rows * width + features), tree.threshold.take(nodes)
        is_over = values > thresholds
        children = tree.first_child.take(nodes) + is_over
        is_plain = is_over | (values <= thresholds)
        if is_plain.all():
            nodes = children
            continue
        here, is_gap = Entries(rows, weights, nodes), np.isnan(values)
        by_level = (~(is_plain | is_gap)).nonzero()[0]
        children[by_level] = tree.child_by_level(nodes[by_level], values[by_level])
        ends.append(here.at((children == NOWHERE).nonzero()[0]))
        gaps = here.at(is_gap.nonzero()[0])
        first, n_children = tree.first_child[gaps.nodes], tree.n_children[gaps.nodes]
        divided = divide_exactly(gaps, first, n_children, tree.weight, room)
        room -= len(divided.rows) - len(gaps.rows)
        passed = Entries(rows, weights, children).at(((children != NOWHERE) & ~is_gap).nonzero()[0])
        rows, weights, nodes = joined([passed, divided])
    return joined(ends)


def class_shares(tree: Tree, X: Array, n_classes: int, prepare: Callable[[Array], Array]) -> Array:
    """Always exact: where the parts of the rows have no room, fewer rows go at a time."""
    cells = tree.cell_share, tree.nodes.cell_label, tree.cells.bounds
    by_node = csr_array(cells, shape=(tree.n_nodes, n_classes))
    shares, room = np.empty((len(X), n_classes)), max(PREDICTED_ENTRIES, tree.n_nodes)
    for chunk in runs(len(X), _PREDICTED_ROWS):
        values, out = prepare(X[chunk]), shares[chunk]
        start, n_rows = 0, len(values)
        while start < len(values):
            part = values[start : start + n_rows]
            roots = Entries(np.arange(len(part)), np.ones(len(part)), np.zeros(len(part), np.int64))
            try:
                ends = walk(tree, part, roots, room)
            except NoRoomError:
                n_rows = -(-n_rows // 4)
                continue
            blend = csr_array((ends.weights, (ends.rows, ends.nodes)), (len(part), tree.n_nodes))
            (blend @ by_node).toarray(out=out[start : start + n_rows])
            start += n_rows
    return shares
