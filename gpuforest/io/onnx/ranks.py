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
    trees, features = np.divmod(orders, forest.n_features)

    # The table has a NaN before each order, which is where level -1 leads.
    sizes = forest.level_orders.n_levels[features].astype(np.int64) + 1
    starts = np.cumsum(sizes) - sizes + 1
    dtype = np.dtype(np.float32 if sizes.max() < 2**23 else np.float64)
    graph.check_room(int(sizes.sum()) * dtype.itemsize)
    table = np.full(sizes.sum(), np.nan, dtype=dtype)
    for tree, feature, start, size in zip(trees, features, starts, sizes, strict=True):
        table[start : start + size - 1] = level_ranks(forest, tree, feature)

    levels = graph.op("Gather", X, features, axis=1)
    levels = graph.cast(graph.op("Where", graph.op("IsNaN", levels), -1.0, levels), np.int64)
    ranks = graph.op("Gather", table, graph.op("Add", levels, starts))
    return graph.op("Concat", X, graph.cast(ranks, np.float64), axis=1), column


def n_ranked_cells(forest: Forest) -> int:
    """The numbers that `with_ranks` holds for each row."""
    n_orders = len(_orders_in_use(forest)[1])
    return n_orders and forest.n_features + 2 * n_orders


def _orders_in_use(forest: Forest) -> tuple[Array, Array, Array]:
    """The splits that read ranks, their distinct `tree * n_features + feature`, and each one's."""
    if forest.level_orders is None:
        return (np.zeros(0, dtype=np.int64),) * 3
    feature = forest.branches.feature
    splits = np.flatnonzero(np.isin(feature, ordered_features(forest.level_orders.n_levels)))
    tree = np.searchsorted(forest.split_start, splits, side="right") - 1
    return splits, *np.unique(tree * forest.n_features + feature[splits], return_inverse=True)
