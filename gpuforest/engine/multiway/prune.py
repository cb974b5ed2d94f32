"""C4.5's pruning by pessimistic errors, with subtree raising.

It goes in rounds, each of which decides all nodes whose children are decided. A raised subtree is
counted afresh, and its nodes join the following rounds.
"""

from statistics import NormalDist

import numpy as np

from gpuforest.backends.array.primitives import Segments, sort_with_order
from gpuforest.core.elementwise import Array
from gpuforest.engine.multiway.grow import Cases, Level, add_level, grow_below
from gpuforest.engine.multiway.tree import LAST_LEVEL, LEAF, NOWHERE, Draft, Tree, branch_key
from gpuforest.engine.multiway.walk import Entries, joined, walk

_DECIDED = -1  # in `Draft.n_waiting`, which otherwise counts a node's undecided children
_SLACK = 0.1  # errors that a smaller tree may have beyond a larger one's


def pessimistic_errors(weight: Array, errors: Array, confidence: float) -> Array:
    """The upper confidence limit of the errors of leaves."""
    z, n = -NormalDist().inv_cdf(confidence), np.maximum(weight, 1e-100)
    f = np.minimum(np.maximum(errors, 1.0) + 0.5, n) / n
    root = np.sqrt(f * (1 - f) * n + z * z / 4)
    upper = np.where(f < 1, n * (f * n + z * z / 2 + z * root) / (n + z * z), n)
    flawless = n * (1 - confidence ** (1 / n))
    return np.where(errors < 1, flawless + errors * (upper - flawless), upper)


def collapse(draft: Draft, entries: Entries) -> Entries:
    """Cut off the subtrees of a freshly grown tree that make no fewer training errors."""
    depths = draft.finished().depths
    below = np.where(draft.feature == LEAF, draft.errors, 0.0)
    for own in depths[:0:-1]:
        np.add.at(below, draft.parent[own], below[own].copy())
    draft.make_leaves(np.flatnonzero(below >= draft.errors - 0.001))
    ends = np.arange(draft.n_nodes)
    for own in depths[1:]:
        above = ends[draft.parent[own]]
        ends[own] = np.where(draft.feature[above] == LEAF, above, ends[own])
    draft.make_leaves(np.flatnonzero(ends != np.arange(draft.n_nodes)))
    return entries._replace(nodes=ends[entries.nodes])


class Pruner:
    def __init__(self, draft: Draft, cases: Cases, confidence: float, raises: bool) -> None:
        self.draft, self.cases, self.confidence, self.raises = draft, cases, confidence, raises
        self.row_has_gaps = np.isnan(cases.X).any(axis=1)

    def prune(self, entries: Entries) -> Tree:
        """`entries` are those in the leaves."""
        draft = self.draft
        # Each entry's highest decided node, unless that is the root.
        self.entries, self.tops = entries, entries.nodes.copy()
        self._open(np.arange(draft.n_nodes))
        while len(ready := np.flatnonzero(draft.n_waiting == 0)):
            families, children = draft.children_of(ready)
            as_leaf = self._as_leaves(ready)
            as_it_is = np.add.reduceat(draft.estimate[children], families.start)
            as_raised = np.full(len(ready), np.inf)
            if self.raises:
                heaviest = children[families.first_max(draft.weight[children])]
                own, places = self._entries_below(ready, families, children)
                as_raised = self._as_raised(own, places, heaviest, as_leaf)
            is_leaf = (as_leaf <= as_it_is + _SLACK) & (as_leaf <= as_raised + _SLACK)
            is_raised = ~is_leaf & (as_raised <= as_it_is + _SLACK)
            draft.make_leaves(ready[is_leaf])
            draft.estimate[ready] = np.where(is_leaf, as_leaf, as_it_is)
            self._decide(ready[~is_raised])
            if self.raises:
                self.tops[own] = ready[places]
                self.entries.nodes[own[is_leaf[places]]] = ready[places[is_leaf[places]]]
                if is_raised.any():
                    self._raise(ready[is_raised], heaviest[is_raised], own[is_raised[places]])
        return draft.finished()

    def _as_leaves(self, nodes: Array) -> Array:
        draft = self.draft
        return pessimistic_errors(draft.weight[nodes], draft.errors[nodes], self.confidence)

    def _open(self, nodes: Array) -> None:
        draft = self.draft
        is_leaf = draft.feature[nodes] == LEAF
        inner, leaves = nodes[~is_leaf], nodes[is_leaf]
        families, children = draft.children_of(inner)
        draft.n_waiting[inner] = families.sum(draft.feature[children] != LEAF)
        draft.n_waiting[leaves], draft.estimate[leaves] = _DECIDED, self._as_leaves(leaves)

    def _decide(self, nodes: Array) -> None:
        parents = self.draft.parent[nodes]
        self.draft.n_waiting[nodes] = _DECIDED
        np.subtract.at(self.draft.n_waiting, parents[parents != NOWHERE], 1)

    def _entries_below(
        self, ready: Array, families: Segments, children: Array
    ) -> tuple[Array, Array]:
        """Their numbers, and the places of their nodes in `ready`."""
        place_of = np.full(self.draft.n_nodes, NOWHERE)
        place_of[children] = families.spread(np.arange(len(ready)))
        own = (place_of != NOWHERE).take(self.tops).nonzero()[0]
        return own, place_of[self.tops[own]]

    def _as_raised(self, own: Array, places: Array, heaviest: Array, as_leaf: Array) -> Array:
        """The errors if all of a node's rows went through its heaviest child."""
        is_subtree, has_gaps = self.draft.feature[heaviest] != LEAF, np.zeros(len(heaviest), bool)
        if self.row_has_gaps.any():
            has_gaps[places[self.row_has_gaps[self.entries.rows[own]]]] = True
        errors = as_leaf
        for count, applies in (self._recounted, has_gaps), (self._topped_up, ~has_gaps):
            applies = applies & is_subtree
            if len(some := applies.take(places).nonzero()[0]):
                errors = np.where(applies, count(own[some], places[some], heaviest), errors)
        return errors

    def _recounted(self, own: Array, places: Array, heaviest: Array) -> Array:
        """Gaps are shared out by the branches' new weights, so every row goes down afresh."""
        roots, numbers = np.unique(places, return_inverse=True)
        entries, copy = self._merged(self.entries.at(own)._replace(nodes=numbers)), Draft()
        level = add_level(copy, self.cases, entries, np.full(len(roots), NOWHERE), 0 * roots, 0)
        choose = _Copy(self.draft, level.nodes, heaviest[roots])
        grow_below(copy, self.cases, level, choose, self.cases.most_entries)
        root_of = np.where(copy.parent == NOWHERE, np.arange(copy.n_nodes), copy.parent)
        while root_of.max() >= len(roots):
            root_of = root_of[root_of]
        leaves = np.flatnonzero(copy.feature == LEAF)
        errors = pessimistic_errors(copy.weight[leaves], copy.errors[leaves], self.confidence)
        return np.bincount(roots[root_of[leaves]], errors, len(heaviest))

    def _topped_up(self, own: Array, places: Array, heaviest: Array) -> Array:
        """Without gaps, the heaviest child's own rows stay where they are."""
        draft, entries, starts = self.draft, self.entries.at(own), heaviest[places]
        moves = self.tops[own] != starts
        moving = entries._replace(nodes=starts).at(moves.nonzero()[0])
        moved = walk(draft, self.cases.X, moving, 0)
        staying = entries.at((~moves).nonzero()[0])
        # The staying entries reach every node of a subtree, and so tell whose node it is.
        place_of = np.full(draft.n_nodes, NOWHERE)
        place_of[staying.nodes] = places[~moves]
        leaves, homes = self._with_new_leaves(moved)
        place_of = np.r_[place_of, place_of[homes]]
        leaves, errors = self._errors_by_leaf(joined([staying, moved._replace(nodes=leaves)]))
        return np.bincount(place_of[leaves], errors, len(heaviest))

    def _with_new_leaves(self, ends: Entries) -> tuple[Array, Array]:
        """Rows without a branch get new leaves, numbered past the draft. Also a leaf near each."""
        draft, leaves = self.draft, ends.nodes.copy()
        strays = (draft.feature[leaves] != LEAF).nonzero()[0]
        if not len(strays):
            return leaves, strays
        levels = self.cases.X[ends.rows[strays], draft.feature[leaves[strays]]].astype(np.int64)
        keys, numbers = np.unique(branch_key(leaves[strays], levels), return_inverse=True)
        leaves[strays], homes = draft.n_nodes + numbers, keys >> 31
        while (is_inner := draft.feature[homes] != LEAF).any():
            homes = np.where(is_inner, draft.first_child[homes], homes)
        return leaves, homes

    def _errors_by_leaf(self, ends: Entries) -> tuple[Array, Array]:
        n_classes = self.cases.n_classes
        keys, weights = _sums(ends.nodes * n_classes + self.cases.labels[ends.rows], ends.weights)
        leaves = Segments.of_equal(keys // n_classes)
        totals = np.add.reduceat(weights, leaves.start)
        errors = pessimistic_errors(totals, totals - leaves.max(weights), self.confidence)
        return keys[leaves.start] // n_classes, errors

    def _merged(self, entries: Entries) -> Entries:
        """In order, and with the parts of a row in one node put together."""
        keys, weights = _sums(entries.nodes * len(self.cases.X) + entries.rows, entries.weights)
        nodes, rows = np.divmod(keys, len(self.cases.X))
        return Entries(rows, weights, nodes)

    def _raise(self, nodes: Array, heaviest: Array, own: Array) -> None:
        draft, first_new = self.draft, self.draft.n_nodes
        entries = self._merged(self.entries.at(own)._replace(nodes=self.tops[own]))
        level = Level(nodes, Segments.of_equal(entries.nodes), entries, 0)
        room = self.cases.most_entries - len(self.tops) + len(own)
        ends = grow_below(draft, self.cases, level, _Copy(draft, nodes, heaviest), room)
        self._open(np.r_[nodes, first_new : draft.n_nodes])
        self._decide(nodes[draft.feature[nodes] == LEAF])
        others = np.delete(np.arange(len(self.tops)), own)
        self.entries = joined([self.entries.at(others), ends])
        self.tops = np.r_[self.tops[others], ends.nodes]


class _Copy:
    """A `Choose` that repeats the splits of other subtrees."""

    def __init__(self, source: Draft, nodes: Array, originals: Array) -> None:
        self.source, self.nodes, self.originals = source, nodes, originals

    def __call__(self, draft: Draft, level: Level) -> tuple[Array, Array]:
        source = self.source
        if level.depth:
            above = self.originals[self.nodes.searchsorted(draft.parent[level.nodes])]
            self.originals = source.child_by_level(above, draft.key[level.nodes] & LAST_LEVEL)
            self.nodes = level.nodes
        features = np.where(self.originals == NOWHERE, LEAF, source.feature[self.originals])
        return features, source.threshold[self.originals]


def _sums(keys: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct keys, rising, and the weight of each."""
    if keys.max() < 4 * len(keys):
        sums = np.bincount(keys, weights)
        return (found := (sums > 0).nonzero()[0]), sums[found]
    keys, order = sort_with_order(keys)
    first = Segments.of_equal(keys).start
    return keys[first].astype(np.int64), np.add.reduceat(weights[order], first)
