"""Trees as scikit-learn shows them: one array per statistic, over all nodes in preorder.

Only leaves keep statistics. Those of a split are merged from its children's, a level at a time,
by adding terms that are never negative: an offset of 1e9 in y costs an impurity no digits. Where
that cannot be done, as for medians, they are read from `Forest.stated`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuforest.core.criteria import ENTROPY
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.subset import trees_between
from gpuforest.core.topology import (
    child_places,
    leaf_depths,
    node_ids,
    root_places,
    split_levels,
    subtree_sums,
)

NO_CHILD, NO_SPLIT = -1, -2


class Nodes(NamedTuple):
    """One tree. Arrays are (n_nodes,) unless noted."""

    children_left: Array  # int64; NO_CHILD at a leaf
    children_right: Array  # int64
    feature: Array  # int64; NO_SPLIT at a leaf
    threshold: Array  # float64; NO_SPLIT at a leaf
    value: Array  # (n_nodes, n_targets, most classes or 1) float64; class shares or predictions
    impurity: Array  # float64
    n_node_samples: Array  # int64; distinct training rows
    weighted_n_node_samples: Array  # float64
    missing_go_to_left: Array  # uint8
    max_depth: int


def tree_nodes(forest: Forest, tree: int, criterion: int) -> Nodes:
    """The nodes of one tree that was grown by `criterion`."""
    one = trees_between(forest, tree, tree + 1)
    branches, children, ids = one.branches, child_places(one), node_ids(one)
    levels = split_levels(children, root_places(one))
    n_rows = subtree_sums(children, levels, _at_leaves(one.leaves.n_rows, np.int64))
    if isinstance(one.leaves, ClassLeaves):
        weight, value, impurity = _of_classes(one, children, levels, criterion)
    else:
        weight, value, impurity = _of_means(one, children, levels)

    def of_splits(column: Array, at_leaves: int, dtype: type) -> Array:
        filled: Array = np.full(len(ids), at_leaves, dtype=dtype)
        filled[ids[: len(children)]] = column
        return filled

    places = np.empty_like(ids)
    places[ids] = np.arange(len(ids))
    return Nodes(
        children_left=of_splits(ids[children[:, 0]], NO_CHILD, np.int64),
        children_right=of_splits(ids[children[:, 1]], NO_CHILD, np.int64),
        feature=of_splits(branches.feature, NO_SPLIT, np.int64),
        threshold=of_splits(branches.threshold, NO_SPLIT, np.float64),
        value=value[places],
        impurity=impurity[places],
        n_node_samples=n_rows[places],
        weighted_n_node_samples=weight[places],
        missing_go_to_left=of_splits(branches.missing_left, 0, np.uint8),
        max_depth=len(levels),
    )


def decision_paths(forest: Forest, leaves: Array) -> sparse.csr_matrix:
    """The nodes that rows pass, from the host (n_rows, n_trees) result of `find_leaves`.

    There is a column for each node, tree after tree: see `core.layout.node_start`.
    """
    leaf_ids, lengths, parent = forest.cached("paths", lambda: _ways_up(forest))
    leaves = (leaves + forest.leaf_start[:-1]).ravel()
    is_reached = np.zeros(forest.n_leaves, dtype=bool)
    is_reached[leaves] = True
    reached = np.flatnonzero(is_reached)

    # Each leaf's path is traced once, from its end, and then copied to the rows that reach it.
    bounds = np.concatenate([[0], np.cumsum(lengths[reached])])
    columns = np.empty(bounds[-1], dtype=parent.dtype)
    node, slot = leaf_ids[reached], bounds[1:] - 1
    while len(node):
        columns[slot] = node
        node = parent[node]
        goes_on = node >= 0
        node, slot = node[goes_on], slot[goes_on] - 1
    ones, n_nodes = np.ones(len(columns), dtype=bool), len(parent)
    paths = sparse.csr_matrix((ones, columns, bounds), shape=(len(reached), n_nodes))
    number = np.empty(forest.n_leaves, dtype=np.int64)
    number[reached] = np.arange(len(reached))
    paths = paths[number[leaves]]
    row_bounds = paths.indptr[:: forest.n_trees].copy()
    arrays = np.ones(paths.nnz, dtype=np.intp), paths.indices, row_bounds
    return sparse.csr_matrix(arrays, shape=(len(row_bounds) - 1, n_nodes))


def _ways_up(forest: Forest) -> tuple[Array, Array, Array]:
    """Each leaf's column and path length, and the column of each column's parent, or -1."""
    children, ids = child_places(forest), node_ids(forest)
    ids = ids.astype(np.int32 if len(ids) < 2**31 else np.int64)
    parent = np.full_like(ids, -1)
    parent[ids[children]] = ids[: len(children), None]
    return ids[len(children) :].copy(), leaf_depths(forest) + 1, parent


def _at_leaves(amounts: Array, dtype: type = np.float64) -> Array:
    """An array over one tree's places that is zero at its splits."""
    filled = np.zeros((2 * len(amounts) - 1, *amounts.shape[1:]), dtype=dtype)
    filled[len(amounts) - 1 :] = amounts
    return filled


def _of_classes(
    one: Forest, children: Array, levels: list[Array], criterion: int
) -> tuple[Array, Array, Array]:
    """The weight, value and impurity at each place of a classifier's tree."""
    leaves, n_splits = one.leaves, len(children)
    counts = one.class_counts or (one.n_outputs,)
    # Outputs with fewer classes than others are padded with zeros.
    output, label = np.nonzero(np.arange(max(counts)) < np.array(counts)[:, None])
    totals = np.zeros((n_splits + one.n_leaves, len(counts), max(counts)))
    leaf = np.repeat(np.arange(n_splits, len(totals)), leaves.n_cells)
    totals[leaf, output[leaves.label], label[leaves.label]] = leaves.weight
    weight = subtree_sums(children, levels, totals).sum(axis=2)
    shares = np.divide(totals, weight[:, :, None], out=totals)
    if one.stated is None:
        return weight[:, 0], shares, _class_impurity(shares, criterion).mean(axis=1)
    shares[:n_splits, output, label] = one.stated.value
    return weight[:, 0], shares, np.concatenate([one.stated.impurity, one.stated.leaf_impurity])


def _class_impurity(shares: Array, criterion: int) -> Array:
    if criterion == ENTROPY:
        return 0.0 - np.sum(shares * np.log2(np.where(shares > 0, shares, 1.0)), axis=-1)
    return 2 * np.sum(shares[..., 1:] * np.cumsum(shares[..., :-1], axis=-1), axis=-1)


def _of_means(one: Forest, children: Array, levels: list[Array]) -> tuple[Array, Array, Array]:
    """The weight, value and impurity at each place of a regressor's tree."""
    leaves, stated, n_splits = one.leaves, one.stated, len(children)
    weight = subtree_sums(children, levels, _at_leaves(leaves.weight))
    mean = _at_leaves(leaves.mean.reshape(one.n_leaves, -1))
    if stated is not None:
        mean[:n_splits] = stated.value
        return weight, mean[:, :, None], np.concatenate([stated.impurity, stated.leaf_impurity])

    share = weight[children] / weight[:n_splits, None]
    for level in reversed(levels):
        left, right = mean[children[level].T]
        merged = left * share[level, :1] + right * share[level, 1:]
        mean[level] = np.clip(merged, np.minimum(left, right), np.maximum(left, right))

    with np.errstate(over="ignore", invalid="ignore"):  # a variance may lie beyond float64
        fraction, exponent = np.frexp(weight[:n_splits])
        fall = np.ldexp(one.branches.gain / fraction, one.gain_exponent[0] - exponent)
        # The means give more digits than the float32 gain, unless the leaves were given others.
        left, right = mean[children.T]
        exact = share.prod(axis=1) * np.mean((left - right) ** 2, axis=1)
        fall = np.where(np.abs(exact - fall) <= 1e-6 * fall, exact, fall)
        variance = leaves.deviation.astype(np.float64).reshape(one.n_leaves, -1) ** 2
        impurity = np.concatenate([fall, variance.mean(axis=1)])
        for level in reversed(levels):
            impurity[level] += np.sum(share[level] * impurity[children[level]], axis=1)
    return weight, mean[:, :, None], impurity
