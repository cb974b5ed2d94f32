"""Categorical splits, as ordinary splits on columns of ranks that the graph looks up.

Sets of levels would do too, but their size grows as splits x levels.
"""

import numpy as np

from gpuforest.core.categories import level_ranks, ordered_features
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.io.onnx.graph import Graph, Value


def with_ranks(graph: Graph, X: Value, forest: Forest) -> tuple[Value, Array]:
    """X with a column more for each order in use, and the (n_splits,) column of each split."""
    splits, orders, order_of_split = _orders_in_use(forest)
    column = forest.branches.feature.astype(np.int64)
    if not len(splits):
        return X, column
    assert forest.level_orders is not None
    column[splits] = forest.n_features + order_of_split
    features, trees = np.divmod(orders, forest.n_trees)
    n_levels = forest.level_orders.n_levels[features].astype(np.int64)
    dtype = np.dtype(np.float32 if n_levels.max() < 2**23 else np.float64)
    graph.check_room(int(n_levels.sum()) * dtype.itemsize)
    parts = []
    for feature in np.unique(features).tolist():
        table = np.stack([level_ranks(forest, t, feature) for t in trees[features == feature]], 1)
        table = np.pad(table.astype(dtype), ((0, 1), (0, 0)), constant_values=np.nan)
        parts.append(graph.op("Gather", table, graph.once(_levels, X, feature)))
    ranks = graph.cast(graph.op("Concat", *parts, axis=1), np.float64)
    return graph.op("Concat", X, ranks, axis=1), column


def _levels(graph: Graph, X: Value, feature: int) -> Value:
    """(n_rows,) int64. A missing value is -1, which is a table's last row."""
    levels = graph.op("Gather", X, feature, axis=1)
    return graph.cast(graph.op("Where", graph.op("IsNaN", levels), -1.0, levels), np.int64)


def n_ranked_cells(forest: Forest) -> int:
    """The numbers that `with_ranks` holds for each row."""
    n_orders = len(_orders_in_use(forest)[1])
    return n_orders and forest.n_features + 2 * n_orders


def _orders_in_use(forest: Forest) -> tuple[Array, Array, Array]:
    """The splits that read ranks, their distinct `feature * n_trees + tree`, and each one's."""
    if forest.level_orders is None:
        return (np.zeros(0, dtype=np.int64),) * 3
    feature = forest.branches.feature
    splits = np.flatnonzero(np.isin(feature, ordered_features(forest.level_orders.n_levels)))
    tree = np.searchsorted(forest.split_start, splits, side="right") - 1
    order = feature[splits].astype(np.int64) * forest.n_trees + tree
    return splits, *np.unique(order, return_inverse=True)
