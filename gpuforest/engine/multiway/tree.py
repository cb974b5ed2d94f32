"""A tree with any number of branches per node, finished or in the making. It is on the host."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backends.array.primitives import Segments, running_total
from gpuforest.core.elementwise import Array

LEAF = -1
NOWHERE = -1
LAST_LEVEL = 2**31 - 1


class Nodes(NamedTuple):
    """Breadth first, so a node's children follow those of the nodes before it.

    Only branches that had rows exist. A *cell* is a class that occurs in a node.
    """

    feature: Array  # (n_nodes,) int32; or LEAF
    threshold: Array  # (n_nodes,) float64; NaN where there is a branch per level, and in a leaf
    n_children: Array  # (n_nodes,) int32
    level: Array  # (n_nodes,) int32; that leads here, rising among siblings; 1 over a threshold
    n_cells: Array  # (n_nodes,) int32
    cell_label: Array  # (n_cells,) int32; rising within a node
    cell_weight: Array  # (n_cells,) float64, positive


class Routes:
    """What it takes to send rows down. Each is an array by node."""

    feature: Array
    threshold: Array
    first_child: Array
    n_children: Array
    weight: Array
    key: Array  # rising: `branch_key` of its first sibling and its level

    def child_by_level(self, nodes: Array, levels: Array) -> Array:
        """NOWHERE if a node has no such branch."""
        whole = np.fmin(np.fmax(levels, 0.0), LAST_LEVEL).astype(np.int64)
        wanted = branch_key(self.first_child[nodes], whole)
        found = np.minimum(self.key.searchsorted(wanted), len(self.key) - 1)
        return np.where((self.key[found] == wanted) & (whole == levels), found, NOWHERE)

    def children_of(self, nodes: Array) -> tuple[Segments, Array]:
        """For nodes that have some."""
        families = Segments.of_sizes(self.n_children[nodes])
        return families, families.count_from(self.first_child[nodes])


def branch_key(first_sibling: Array, level: Array) -> Array:
    return first_sibling.astype(np.int64) << 31 | level


class Tree(Routes):
    """`Nodes`, and what follows from them."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.n_nodes = nodes, len(nodes.feature)
        self.feature, self.threshold, self.n_children = nodes[:3]
        self.first_child = 1 + running_total(nodes.n_children)[:-1]
        self.cells = Segments.of_sizes(nodes.n_cells)
        self.weight = np.add.reduceat(nodes.cell_weight, self.cells.start)
        self.cell_share = nodes.cell_weight / self.cells.spread(self.weight)
        self.key = branch_key(np.r_[0, self.first_child.repeat(nodes.n_children)], nodes.level)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.nodes,)

    @cached_property
    def depths(self) -> list[slice]:
        """The nodes at each depth."""
        depths = [slice(0, 1)]
        while (start := depths[-1].stop) < self.n_nodes:
            depths.append(slice(start, start + int(self.n_children[depths[-1]].sum())))
        return depths

    @cached_property
    def n_leaves(self) -> Array:
        """At or below each node."""
        counts = (self.feature == LEAF).astype(np.int64)
        parent = np.r_[NOWHERE, np.arange(self.n_nodes).repeat(self.n_children)]
        for own in self.depths[:0:-1]:
            np.add.at(counts, parent[own], counts[own].copy())
        return counts

    def importances(self, n_features: int) -> Array:
        """Each feature's share of the fall in entropy."""
        disorder = -self.nodes.cell_weight * np.log2(self.cell_share)
        disorder = np.add.reduceat(disorder, self.cells.start)
        inner = np.flatnonzero(self.feature != LEAF)
        falls = disorder[inner] - np.add.reduceat(disorder, self.first_child[inner])
        sums = np.bincount(self.feature[inner], np.maximum(falls, 0), n_features)
        return sums / (sums.sum() or 1.0)


class Draft(Routes):
    """Nodes are only ever added; `finished` leaves out those that were cut off."""

    parent: Array
    errors: Array  # the weight outside its heaviest class
    first_cell: Array
    n_cells: Array
    estimate: Array  # for pruning
    n_waiting: Array

    def __init__(self) -> None:
        self.n_nodes = self._n_cells = 0
        self._room: dict[str, Array] = {}
        self._cell_labels: list[Array] = []
        self._cell_weights: list[Array] = []

    def add_nodes(self, parent: Array, key: Array, cells: Segments, *by_cell: Array) -> Array:
        """As leaves. `by_cell` are labels and weights, and `cells` has each node's run of them."""
        labels, weights = by_cell
        weight = np.add.reduceat(weights, cells.start)
        columns = {"parent": parent, "key": key, "weight": weight, "n_cells": cells.size}
        columns |= {
            "errors": weight - cells.max(weights),
            "first_cell": self._n_cells + cells.start,
        }
        blanks = {"feature": LEAF, "first_child": 0, "n_children": 0, "n_waiting": 0}
        start, stop = self.n_nodes, self.n_nodes + len(parent)
        for name, values in (columns | blanks | {"threshold": np.nan, "estimate": 0.0}).items():
            if len(room := self._room.get(name, ())) < stop:
                room = self._room[name] = np.resize(room if start else values, 2 * stop)
            room[start:stop] = values
            setattr(self, name, room[:stop])
        self._cell_labels.append(labels)
        self._cell_weights.append(weights)
        self.n_nodes, self._n_cells = stop, self._n_cells + len(labels)
        return np.arange(start, stop)

    def make_leaves(self, nodes: Array) -> None:
        self.feature[nodes], self.threshold[nodes], self.n_children[nodes] = LEAF, np.nan, 0

    def finished(self) -> Tree:
        depths = [np.zeros(1, dtype=np.int64)]
        while len(inner := depths[-1][self.feature[depths[-1]] != LEAF]):
            depths.append(self.children_of(inner)[1])
        kept = np.concatenate(depths)
        cells = Segments.of_sizes(self.n_cells[kept]).count_from(self.first_cell[kept])
        whole = self.feature, self.n_children, self.key & LAST_LEVEL, self.n_cells
        feature, n_children, level, n_cells = (column[kept].astype(np.int32) for column in whole)
        labels = np.concatenate(self._cell_labels)[cells].astype(np.int32)
        weights = np.concatenate(self._cell_weights)[cells]
        return Tree(
            Nodes(feature, self.threshold[kept], n_children, level, n_cells, labels, weights)
        )
