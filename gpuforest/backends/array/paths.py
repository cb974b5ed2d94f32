"""Trace the paths of some trees, on the host. See `core/shap.py`."""

import numpy as np

from gpuforest.backends.array.predict import leaf_cells
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.shap import LANES, TERM_WIDTH, Traced, has_terms
from gpuforest.core.topology import child_places, root_places, split_levels, subtree_sums


def trace_paths(group: Forest, factor: Array, traced: Traced) -> None:
    """Fill `traced`, whose arrays for each tree start as zeros. Each tree has a `factor`."""
    children = child_places(group)
    levels, n_splits = split_levels(children, root_places(group)), len(children)
    tree_of_leaf = np.repeat(np.arange(group.n_trees), np.diff(group.leaf_start))
    weight = np.concatenate([np.zeros(n_splits), _leaf_shares(group, tree_of_leaf)])
    of_children = subtree_sums(children, levels, weight).take(children)
    total, traced.share[...] = weight[:n_splits, None], 0.5
    np.divide(of_children, total, out=traced.share, where=total > 0)

    first_leaf = np.empty(len(weight), dtype=np.int32)
    first_leaf[n_splits:] = np.arange(group.n_leaves) - group.leaf_start[tree_of_leaf]
    for level in reversed(levels):
        first_leaf[level] = first_leaf[children[:, 0][level]]
    traced.middle[...], traced.n_levels[...] = first_leaf[children[:, 1]], len(levels) + 1
    traced.earlier[...], n_distinct = _repeats(group, children, levels)

    start, column, amount = leaf_cells(group)
    leaf = np.repeat(np.arange(group.n_leaves), np.diff(start))
    tree = tree_of_leaf[leaf]
    np.add.at(traced.mean, (tree, column), amount * weight[n_splits:][leaf])
    if not isinstance(group.leaves, ClassLeaves):
        amount = amount - traced.mean[tree, column]
    kept = np.flatnonzero(has_terms(group)[column] & (np.diff(group.leaf_start) > 1)[tree])
    leaf, tree, column, amount = leaf[kept], tree[kept], column[kept], amount[kept]

    n_groups = -(-n_distinct[leaf] // (2 * LANES))
    term = tree, column // TERM_WIDTH, np.frexp(n_groups - 1.0)[1]
    np.add.at(traced.n_cells, term, 1)
    np.maximum.at(traced.n_groups, term, n_groups)
    order = np.argsort(np.ravel_multi_index(term, traced.n_cells.shape), stable=True)
    traced.leaf[...] = first_leaf[n_splits + leaf[order]]
    traced.column[...] = column[order] % TERM_WIDTH
    traced.amount[...] = (amount * factor[tree])[order]


def _leaf_shares(group: Forest, tree_of_leaf: Array) -> Array:
    """Each leaf's share of its tree's training weight."""
    weight, starts = group.leaves.weight.astype(np.float64), group.leaf_start[:-1]
    if isinstance(group.leaves, ClassLeaves):
        n_cells = group.leaves.n_cells.astype(np.int64)
        weight = np.add.reduceat(weight / group.n_targets, np.cumsum(n_cells) - n_cells)
    weight /= np.maximum.reduceat(weight, starts)[tree_of_leaf]  # or the sum might overflow
    return weight / np.add.reduceat(weight, starts)[tree_of_leaf]


def _repeats(group: Forest, children: Array, levels: list[Array]) -> tuple[Array, Array]:
    """`Paths.earlier`, and the number of distinct features above each leaf."""
    n_splits, feature = len(children), group.branches.feature
    parent = np.empty(n_splits + group.n_leaves, dtype=np.int64)
    parent[children] = np.arange(n_splits)[:, None]
    earlier, n_distinct = np.zeros(n_splits, dtype=np.int32), np.zeros(len(parent), dtype=np.int32)
    # A bit for each feature above, modulo 64, spares most first splits on a feature the search.
    seen, bit = np.zeros(len(parent), dtype=np.int64), 1 << (feature.astype(np.int64) & 63)
    for level in levels:
        seen[children.take(level, axis=0)] = (seen[level] | bit[level])[:, None]
    depth = np.empty(n_splits, dtype=np.int32)
    for number, level in enumerate(levels):
        depth[level] = number

    splits = np.flatnonzero(seen[:n_splits] & bit)
    above, wanted = parent[splits], feature[splits]
    while len(splits):
        is_same = feature[above] == wanted
        found = np.flatnonzero(is_same)
        earlier[splits[found]] = depth[above[found]] + 1
        going = np.flatnonzero(~is_same & (depth[above] > 0))
        splits, above, wanted = splits[going], parent[above[going]], wanted[going]
    for level in levels:
        below = n_distinct[level] + (earlier[level] == 0)
        n_distinct[children.take(level, axis=0)] = below[:, None]
    return earlier, n_distinct[n_splits:]
