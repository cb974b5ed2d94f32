"""Lay a forest out for walking, as `core/layout.py` describes.

Thresholds are `ordinals`. A leaf is its own left child, and its payload is `~label` or
`~(n_classes + leaf)`. No value exceeds that, so a row that has arrived can keep stepping and stays
where it is.

Float64 rows walk small nodes too, if these are *rounded*: values and thresholds both go to the
nearest float32. That keeps their order unless they tie, and then the true threshold is looked up.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.backends.array.predict import leaf_cells
from gpuforest.backends.numba.categories import compared_value, mark_read, ranking_fields
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.machine import advance
from gpuforest.backends.numba.ordinals import ABOVE_ALL, exceeds, ordinal, rounded, ties
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.categories import ranking_of
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.forest import Branches, ClassLeaves, Forest, widen
from gpuforest.core.layout import Shape, node_start

_NODES_AT_ONCE = 2**20
_RANKS_PER_STEP = 4  # ranking this many levels in a run costs as much as one amid a walk


class Layout(NamedTuple):
    n_trees: int
    nodes: Frame
    outputs: Frame
    is_used: Array  # (n_features,) bool; some split reads it
    ranks_ahead: bool  # trees read few enough categories to rank them all before a walk


def lay_out(forest: Forest, shape: Shape, is_rounded: bool, workers: Workers) -> Layout:
    starts, split_start = node_start(forest), forest.split_start
    size = 8 if shape.is_wide else 4
    words = np.empty(2 * starts[-1], dtype=f"i{size}")
    true_thresholds = forest.branches.threshold if is_rounded else []
    nodes = Frame(
        thresholds=words.view(f"u{size}"),  # each followed by its link
        payloads=words,
        is_rounded=Fixed(is_rounded),
        true_thresholds=np.ascontiguousarray(true_thresholds, np.float64),
        above_all=ABOVE_ALL[size],
        feature_bits=shape.feature_bits,
        node_start=starts,
        leaf_start=forest.leaf_start,
        **ranking_fields(ranking_of(forest)),
    )
    outputs = forest.cached("outputs", lambda: _outputs(forest))
    is_used = np.zeros(forest.n_features, dtype=np.bool_)

    def fill(trees: slice) -> None:
        splits = slice(split_start[trees.start], split_start[trees.stop])
        branches = widen(Branches(*(column[splits] for column in forest.branches)))
        is_used[branches.feature] = True
        names_labels = outputs.n_classes > 0 and not (shape.numbers_leaves or outputs.is_dense)
        source = Frame(**branches._asdict(), first=trees.start, stop=trees.stop)
        _fill_nodes(source, nodes, outputs, names_labels)

    workers.map(fill, runs(forest.n_trees, _NODES_AT_ONCE * forest.n_trees // int(starts[-1])))
    return Layout(forest.n_trees, nodes, outputs, is_used, _ranks_ahead(forest, nodes))


def _ranks_ahead(forest: Forest, nodes: Frame) -> bool:
    ranking, n_steps = ranking_of(forest), (forest.n_leaves // forest.n_trees).bit_length()
    return (
        ranking is None or nodes.ranking.is_read.sum() <= _RANKS_PER_STEP * n_steps * forest.n_trees
    )


def _outputs(forest: Forest) -> Frame:
    """What leaves add to a prediction: a mean per leaf, or a share per cell or class."""
    leaves, n_leaves, n_classes = forest.leaves, forest.n_leaves, forest.n_outputs
    if forest.n_targets > 1:
        cell_start, label, amount = map(np.ascontiguousarray, leaf_cells(forest))
    elif isinstance(leaves, ClassLeaves):
        cell_start = np.zeros(n_leaves + 1, dtype=np.int64)
        np.cumsum(leaves.n_cells, out=cell_start[1:])
        label, amount = leaves.label.astype(np.int32), leaves.weight.astype(np.float64)
        _weights_to_shares(Frame(cell_start=cell_start, amount=amount), n_leaves)
    else:
        n_classes, amount = 0, leaves.mean
        cell_start, label = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int32)

    # Where many leaves are mixed, a full row of shares each saves guessing how many they have.
    is_dense = len(label) > max(1.2 * n_leaves, n_leaves * n_classes / 4)
    if is_dense:
        dense = np.zeros((n_leaves, n_classes))
        dense[np.repeat(np.arange(n_leaves), np.diff(cell_start)), label] = amount
        amount = dense
    return Frame(
        n_classes=n_classes, is_dense=is_dense, cell_start=cell_start, label=label, amount=amount
    )


@kernel
def _weights_to_shares(outputs: Frame, n_leaves: int) -> None:
    for leaf in range(n_leaves):
        total = 0.0
        for cell in range(outputs.cell_start[leaf], outputs.cell_start[leaf + 1]):
            total += outputs.amount[cell]
        for cell in range(outputs.cell_start[leaf], outputs.cell_start[leaf + 1]):
            outputs.amount[cell] /= total


@kernel
def _fill_nodes(branches: Frame, nodes: Frame, outputs: Frame, names_labels: bool) -> None:
    first_split = 0
    for tree in range(branches.first, branches.stop):
        root, n_nodes = nodes.node_start[tree], nodes.node_start[tree + 1] - nodes.node_start[tree]
        cell_start = advance(outputs.cell_start, nodes.leaf_start[tree])
        for node in range(n_nodes):
            word = 2 * (root + node)
            child = (
                as_int(branches.children[2 * first_split + node - 1]) if node else -(n_nodes == 1)
            )
            if child < 0:
                nodes.payloads[word] = child - outputs.n_classes
                nodes.thresholds[word + 1] = node << 1 << nodes.feature_bits
                if names_labels and cell_start[~child + 1] - cell_start[~child] == 1:
                    nodes.payloads[word] = ~as_int(outputs.label[cell_start[~child]])
                continue
            split = first_split + child
            threshold = branches.threshold[split] + 0.0  # never -0, which 0 would exceed
            goes_down = not nodes.is_rounded and rounded(nodes.thresholds, threshold) > threshold
            nodes.thresholds[word] = as_int(ordinal(nodes.thresholds, threshold)) - goes_down
            link = (2 * child + 1) << 1 | as_int(not branches.missing_left[split])
            nodes.thresholds[word + 1] = link << nodes.feature_bits | branches.feature[split]
            mark_read(nodes, tree, as_int(branches.feature[split]))
        first_split += n_nodes >> 1


@inlined
def is_leaf(nodes: Frame, threshold: int) -> bool:
    return bool(exceeds(threshold, nodes.above_all))


@inlined
def goes_right(
    nodes: Frame, tree: int, link: int, threshold: int, x: float, may_be_missing: bool
) -> int:
    """1 or 0, for the value x of the node's feature. It is 0 at a leaf."""
    bits = nodes.feature_bits & 63
    value = compared_value(nodes, tree, link & ((1 << bits) - 1), x) if nodes.has_categories else x
    # Only a NaN can tie with a leaf's payload, and a leaf has no true threshold.
    if nodes.is_rounded and ties(ordinal(nodes.thresholds, value), threshold) and value == value:
        split = nodes.node_start[tree] - nodes.leaf_start[tree] + (link >> bits >> 2)
        return as_int(value > nodes.true_thresholds[split])
    if may_be_missing or nodes.has_categories:
        return side_of(nodes, link, threshold, value)
    return as_int(exceeds(ordinal(nodes.thresholds, value), threshold))


@inlined
def side_of(nodes: Frame, link: Any, threshold: Any, value: Any) -> Any:
    """As `goes_right`, for a number or a rank, or for lanes of them. A tie gives 0."""
    is_above = exceeds(ordinal(nodes.thresholds, value), threshold)
    return where(value != value, link >> (nodes.feature_bits & 63) & 1, is_above)
