"""A forest as TreeEnsemble operators.

A leaf of that operator adds one amount to one column. Ours may add to several, in one of two forms.
Leaves of up to some number of cells, chosen to keep the model small, take the first:

- Layers. The nth copy of a tree adds the nth cell of each leaf, and has no branches without one.
- A table. The operator finds each tree's leaf, and the leaf's row is looked up.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.predict import Cells, has_cells, leaf_cells
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.subset import trees_between
from gpuforest.core.topology import child_places, root_places, split_levels
from gpuforest.io.onnx.graph import ML_DOMAIN, Graph, Value
from gpuforest.io.onnx.ranks import n_ranked_cells, with_ranks

# An operator takes every row through all its trees, so it is fast only if they fit in the cache.
_LEAVES_OF_A_GROUP = 2**16
_LEAST_BYTES_OF_A_SPLIT = 21
_LEAST_BYTES_OF_AN_ENTRY = 10
_COST_OF_A_TREE = 500  # one more tree to load and walk, reckoned in bytes


class Layer(NamedTuple):
    """One copy of each tree."""

    column: Array  # (n_leaves,) int64; where each leaf adds
    amount: Array  # (n_leaves,) float64
    is_kept: Array  # (n_splits,) bool; False where no leaf below adds anything


class Nodes(NamedTuple):
    """Trees as the operator has them. It calls a leaf an *entry* here, since leaves share them."""

    roots: Array  # (n_trees,) int64
    feature: Array  # (n_splits,) int64
    threshold: Array  # (n_splits,) float64
    missing_left: Array  # (n_splits,) bool
    children: Array  # (n_splits, 2) int64; a split, or ~entry
    column: Array  # (n_entries,) int64
    amount: Array  # (n_entries,) float64


class Plan(NamedTuple):
    """How a group of trees is written."""

    n_layers: int  # leaves of more cells than this go in the table
    n_cells: int  # the numbers that it holds for each row
    least_bytes: int


def least_bytes(forest: Forest) -> int:
    """A quick figure, by which to refuse a forest that is far too large before any work."""
    return (forest.n_leaves - forest.n_trees) * _LEAST_BYTES_OF_A_SPLIT


def totals(graph: Graph, forest: Forest, X: Value, columns: range | None = None) -> Value:
    """What the trees add up to, in all columns or in some: (n_rows, n_columns) float64."""
    columns = columns or range(forest.n_outputs)
    # Each group writes a whole result, which costs more than cache misses if that is wide.
    groups = _groups(forest, _LEAVES_OF_A_GROUP * max(1, len(columns) // 16))
    n_layers, n_cells, n_bytes = zip(*(_plan(group, columns) for group in groups), strict=True)
    graph.check_room(sum(n_bytes))

    def step(graph: Graph, X: Value) -> Value:
        parts = (_total(graph, X, x, columns, n) for x, n in zip(groups, n_layers, strict=True))
        return reduce(partial(graph.op, "Add"), parts)

    return graph.in_blocks(X, sum(n_cells) + sum(map(n_ranked_cells, groups)), step)


def of_each_tree(
    graph: Graph, forest: Forest, X: Value, amount: Array, then: Callable[[Graph, Value], Value]
) -> Value:
    """What `then` makes of the (n_rows, n_trees) amounts of the leaves that the rows reach."""
    groups = _groups(forest, _LEAVES_OF_A_GROUP)
    amounts = np.split(amount, np.cumsum([group.n_leaves for group in groups[:-1]], dtype=int))

    def step(graph: Graph, X: Value) -> Value:
        parts = [_side_by_side(graph, X, *x) for x in zip(groups, amounts, strict=True)]
        return then(graph, graph.op("Concat", *parts, axis=1))

    return graph.in_blocks(X, 8 * forest.n_trees + sum(map(n_ranked_cells, groups)), step)


def _groups(forest: Forest, n_leaves: int) -> list[Forest]:
    firsts = np.flatnonzero(np.diff(forest.leaf_start[:-1] // n_leaves, prepend=-1)).tolist()
    return [trees_between(forest, *trees) for trees in pairwise([*firsts, forest.n_trees])]


def _plan(forest: Forest, columns: range) -> Plan:
    cells, width = _cells(forest, columns), len(columns)
    n_cells = np.diff(cells.start)
    widest, has_own = int(n_cells.max()), (cells.amount != 0) & (cells.amount != 1)

    def plan(n_layers: int) -> Plan:
        is_wide = n_cells > n_layers
        n_splits = _most_below(forest, n_cells * ~is_wide).sum()
        n_splits += _most_below(forest, is_wide).sum()
        n_entries = np.count_nonzero(has_own & np.repeat(~is_wide, n_cells)) + is_wide.sum()
        n_bytes = _LEAST_BYTES_OF_A_SPLIT * n_splits + _LEAST_BYTES_OF_AN_ENTRY * n_entries
        n_looked_up = (n_layers < widest) * forest.n_trees * (width + 2)
        return Plan(n_layers, 2 * width + n_looked_up, int(n_bytes + 8 * width * is_wide.sum()))

    def cost(plan: Plan) -> int:
        n_copies = plan.n_layers + (plan.n_layers < widest)
        return plan.least_bytes + _COST_OF_A_TREE * forest.n_trees * n_copies

    choices = {0, widest, *(4**power for power in range(4) if 4**power < widest)}
    return min(map(plan, sorted(choices) if widest > 1 else [1]), key=cost)


def _total(graph: Graph, X: Value, forest: Forest, columns: range, n_layers: int) -> Value:
    cells = _cells(forest, columns)
    is_wide = np.diff(cells.start) > n_layers
    parts = []
    if n_layers:
        parts.append(_sum_of_layers(graph, X, forest, cells, ~is_wide, len(columns)))
    if is_wide.any():
        parts.append(_sum_of_rows(graph, X, forest, cells, is_wide, len(columns)))
    return graph.op("Add", *parts) if len(parts) > 1 else parts[0]


def _cells(forest: Forest, columns: range) -> Cells:
    """The cells in these columns, which are numbered from 0."""
    if not has_cells(forest):
        start = np.arange(forest.n_leaves + 1)
        return Cells(start, np.zeros(forest.n_leaves, dtype=np.int32), forest.leaves.mean)
    start, column, amount = cells = leaf_cells(forest)
    if len(columns) == forest.n_outputs:
        return cells
    is_wanted = (column >= columns.start) & (column < columns.stop)
    start = np.concatenate([[0], np.cumsum(is_wanted)])[start]
    return Cells(start, column[is_wanted] - columns.start, amount[is_wanted])


def _most_below(forest: Forest, of_leaves: Array) -> Array:
    """For each split, the largest of these counts among its leaves."""
    n_splits = forest.n_leaves - forest.n_trees
    most = np.concatenate([np.full(n_splits, of_leaves[0], dtype=np.int64), of_leaves])
    if of_leaves.min() < of_leaves.max():
        children = child_places(forest)
        for level in reversed(split_levels(children, root_places(forest))):
            most[level] = np.maximum(*most[children[level].T])
    return most[:n_splits]


def _sum_of_layers(
    graph: Graph, X: Value, forest: Forest, cells: Cells, is_chosen: Array, n_columns: int
) -> Value:
    n_cells = np.diff(cells.start) * is_chosen
    n_layers = _most_below(forest, n_cells)
    graph.check_room(_LEAST_BYTES_OF_A_SPLIT * int(n_layers.sum()))
    column, amount = np.append(cells.column, 0).astype(np.int64), np.append(cells.amount, 0.0)

    def layer(number: int) -> Layer:
        cell = np.where(n_cells > number, cells.start[:-1] + number, -1)
        return Layer(column[cell], amount[cell], n_layers > number)

    return _operator(graph, X, forest, map(layer, range(max(1, n_cells.max()))), n_columns)


def _sum_of_rows(
    graph: Graph, X: Value, forest: Forest, cells: Cells, is_chosen: Array, n_columns: int
) -> Value:
    row = np.cumsum(is_chosen) * is_chosen
    graph.check_room(8 * int(row.max()) * n_columns)
    table = np.zeros((row.max() + 1, n_columns))
    table[np.repeat(row, np.diff(cells.start)), cells.column] = cells.amount
    table[0] = 0.0  # the row of all other leaves
    found = graph.cast(_side_by_side(graph, X, forest, row.astype(np.float64)), np.int64)
    rows = graph.op("Gather", table, graph.op("Transpose", found))
    return graph.op("ReduceSum", rows, [0], keepdims=0)


def _side_by_side(graph: Graph, X: Value, forest: Forest, amount: Array) -> Value:
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.leaf_start))
    layer = Layer(tree, amount, _most_below(forest, amount != 0) > 0)
    return _operator(graph, X, forest, [layer], forest.n_trees)


def _operator(
    graph: Graph, X: Value, forest: Forest, layers: Iterable[Layer], n_columns: int
) -> Value:
    X, feature = with_ranks(graph, X, forest)
    nodes = _joined([_nodes(forest, feature, layer, n_columns) for layer in layers])
    is_leaf = nodes.children < 0
    ids = np.where(is_leaf, ~nodes.children, nodes.children)
    attributes = {
        "n_targets": n_columns,
        "tree_roots": nodes.roots,
        "nodes_featureids": nodes.feature,
        "nodes_splits": nodes.threshold,
        "nodes_modes": np.zeros(len(nodes.feature), dtype=np.uint8),  # x <= threshold
        "nodes_missing_value_tracks_true": nodes.missing_left,
        "nodes_truenodeids": ids[:, 0],
        "nodes_trueleafs": is_leaf[:, 0],
        "nodes_falsenodeids": ids[:, 1],
        "nodes_falseleafs": is_leaf[:, 1],
        "leaf_targetids": nodes.column,
        "leaf_weights": nodes.amount,
    }
    return graph.node("TreeEnsemble", [X], attributes, domain=ML_DOMAIN).output[0]


def _nodes(forest: Forest, feature: Array, layer: Layer, n_columns: int) -> Nodes:
    """Entry 0 adds nothing, entry 1 + c adds 1.0 to column c, and other leaves have their own."""
    has_own = (layer.amount != 0) & (layer.amount != 1)
    entry = np.where(
        has_own, n_columns + np.cumsum(has_own), (layer.column + 1) * (layer.amount == 1)
    )
    kept = np.flatnonzero(layer.is_kept)
    child_at = np.concatenate([np.where(layer.is_kept, np.cumsum(layer.is_kept) - 1, ~0), ~entry])
    return Nodes(
        child_at[root_places(forest)],
        feature[kept],
        forest.branches.threshold[kept],
        forest.branches.missing_left[kept],
        child_at[child_places(forest).take(kept, axis=0)],
        np.concatenate([[0], np.arange(n_columns), layer.column[has_own]]),
        np.concatenate([[0.0], np.ones(n_columns), layer.amount[has_own]]),
    )


def _joined(layers: list[Nodes]) -> Nodes:
    n_splits = n_entries = 0
    for layer in layers:
        if n_entries:
            for ids in layer.roots, layer.children:
                ids += np.where(ids < 0, -n_entries, n_splits)
        n_splits, n_entries = n_splits + len(layer.feature), n_entries + len(layer.amount)
    return _with_sound_roots(Nodes(*map(np.concatenate, zip(*layers, strict=True))))


def _with_sound_roots(nodes: Nodes) -> Nodes:
    """Every root as a split with two different children.

    A root must be a split. The standard lets both children be one leaf, but onnxruntime then
    takes the root's number for the leaf's.
    """
    lone = nodes.roots[nodes.roots < 0]
    roots = np.concatenate(
        [nodes.roots[nodes.roots >= 0], len(nodes.feature) + np.arange(len(lone))]
    )
    children = np.concatenate([nodes.children, np.stack([lone, lone], axis=1)])
    twins = roots[children[roots, 0] == children[roots, 1]]
    entries = np.concatenate([np.arange(len(nodes.amount)), ~children[twins, 1]])
    children[twins, 1] = ~np.arange(len(nodes.amount), len(entries))
    splits = (
        np.pad(x, (0, len(lone))) for x in (nodes.feature, nodes.threshold, nodes.missing_left)
    )
    feature, threshold, missing_left = splits
    column, amount = nodes.column[entries], nodes.amount[entries]
    return Nodes(roots, feature, threshold, missing_left, children, column, amount)
