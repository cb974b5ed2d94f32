"""The level loop of a multiway tree. Rules say where to split; this moves the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.primitives import Segments, sort_with_order, sorting_order
from gpuforest.core.elementwise import Array
from gpuforest.engine.multiway.tree import LEAF, NOWHERE, Draft, branch_key
from gpuforest.engine.multiway.walk import Entries, divide_heaviest, joined

# Parts of rows multiply with depth, so their number is capped. See `divide_heaviest`.
SPARE_ENTRIES = 2**20
SPARE_ENTRIES_PER_ROW = 8


class Cases(NamedTuple):
    """The training rows in the order of their labels, which every node then keeps."""

    X: Array  # (n_rows, n_features) floats, stored by row
    labels: Array  # (n_rows,) int64
    weights: Array  # (n_rows,) float64; how many cases each row stands for
    n_classes: int

    @property
    def most_entries(self) -> int:
        return len(self.X) + max(SPARE_ENTRIES, SPARE_ENTRIES_PER_ROW * len(self.X))


class Level(NamedTuple):
    nodes: Array  # (n_nodes,) int64
    runs: Segments  # of `entries`
    entries: Entries  # by node, and within it by row
    depth: int


# The feature, or LEAF, and the threshold of each node.
Choose = Callable[[Draft, Level], tuple[Array, Array]]


def grow(cases: Cases, choose: Choose) -> tuple[Draft, Entries]:
    """The tree, and the entries in its leaves."""
    draft, n_rows = Draft(), len(cases.X)
    entries = Entries(np.arange(n_rows), cases.weights, np.zeros(n_rows, dtype=np.int64))
    root = add_level(draft, cases, entries, np.array([NOWHERE]), np.array([0]), 0)
    return draft, grow_below(draft, cases, root, choose, cases.most_entries)


def grow_below(draft: Draft, cases: Cases, level: Level, choose: Choose, room: int) -> Entries:
    """`room` is the most entries that the leaves may hold in all."""
    ends = []
    while True:
        features, thresholds = choose(draft, level)
        values = cases.X.take(level.entries.rows * cases.X.shape[1] + level.runs.spread(features))
        limits = level.runs.spread(thresholds)
        branches = np.where(np.isnan(limits) | np.isnan(values), values, values > limits)
        lowest, highest = (end.reduceat(branches, level.runs.start) for end in (np.fmin, np.fmax))
        splits = (features != LEAF) & (lowest < highest)

        moves = level.runs.spread(splits)
        ends.append(level.entries.at((~moves).nonzero()[0]))
        draft.make_leaves(level.nodes[~splits])
        if not splits.any():
            return joined(ends)
        parents, moving, room = level.nodes[splits], moves.nonzero()[0], room - len(ends[-1].rows)
        draft.feature[parents], draft.threshold[parents] = features[splits], thresholds[splits]
        owners = np.arange(len(parents)).repeat(level.runs.size[splits])
        entries = level.entries.at(moving)
        entries, families, levels = _partition(entries, owners, branches[moving], room)
        draft.first_child[parents] = draft.n_nodes + families.start
        draft.n_children[parents] = families.size
        keys = branch_key(families.spread(draft.first_child[parents]), levels)
        level = add_level(draft, cases, entries, families.spread(parents), keys, level.depth + 1)


def _partition(
    entries: Entries, owners: Array, branches: Array, room: int
) -> tuple[Entries, Segments, Array]:
    """The entries in children numbered from 0, each owner's run of children, and their levels."""
    is_gap = np.isnan(branches)
    known, gaps = (~is_gap).nonzero()[0], is_gap.nonzero()[0]
    levels = branches[known].astype(np.int64)
    width = int(levels.max()) + 1
    keys, order = sort_with_order(owners[known] * width + levels)
    children, order = Segments.of_equal(keys), known[order]
    parents, levels = np.divmod(keys[children.start].astype(np.int64), width)
    families = Segments.of_equal(parents)
    places = children.spread(np.arange(children.n_segments))
    moved = Entries(entries.rows[order], entries.weights[order], places)
    if len(gaps):
        weights, own = np.add.reduceat(moved.weights, children.start), owners[gaps]
        family = families.start[own], families.size[own]
        divided = divide_heaviest(entries.at(gaps), *family, weights, max(0, room - len(owners)))
        moved = joined([moved, divided])
        moved = moved.at(sorting_order(moved.nodes * (moved.rows.max() + 1) + moved.rows))
    return moved, families, levels


def add_level(
    draft: Draft, cases: Cases, entries: Entries, parents: Array, keys: Array, depth: int
) -> Level:
    labels = cases.labels[entries.rows]
    cells = Segments.of_equal(entries.nodes * cases.n_classes + labels)
    by_node = Segments.of_equal(entries.nodes[cells.start])
    weights = np.add.reduceat(entries.weights, cells.start)
    nodes = draft.add_nodes(parents, keys, by_node, labels[cells.start], weights)
    runs = Segments(cells.bounds[by_node.bounds])
    return Level(nodes, runs, entries._replace(nodes=entries.nodes + nodes[0]), depth)
