"""Where the splits and leaves of a forest stand in their trees. Derived on the host, on demand.

A *place* counts through the whole forest: its splits first, then its leaves.
A *node id* counts one tree's splits and leaves together, in preorder, as scikit-learn does.
"""

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.subset import in_groups


def child_places(forest: Forest) -> Array:
    """The places of each split's children, as (n_splits, 2) int64."""
    children, split_start = forest.on_host().branches.children, forest.split_start
    first_split, first_leaf = (
        np.repeat(start[:-1], np.diff(split_start))[:, None]
        for start in (split_start, len(children) + forest.leaf_start)
    )
    return np.where(children < 0, first_leaf + ~children, first_split + children)


def root_places(forest: Forest) -> Array:
    """The place of each tree's root, as (n_trees,) int64."""
    split_start = forest.split_start
    return np.where(
        np.diff(split_start) > 0, split_start[:-1], split_start[-1] + forest.leaf_start[:-1]
    )


def split_levels(children: Array, roots: Array) -> list[Array]:
    """The places of the splits at depth 0, 1, ... Any place from `len(children)` up is a leaf."""
    levels, places = [], roots
    while len(places := places[places < len(children)]):
        levels.append(places)
        places = children.take(places, axis=0).ravel()
    return levels


def subtree_sums(children: Array, levels: list[Array], own: Array) -> Array:
    """Add to the amount at each place, in `own` itself, the amounts at all places below it."""
    for level in reversed(levels):
        left, right = children.take(level, axis=0).T
        own[level] += own[left] + own[right]
    return own


def leaf_depths(forest: Forest) -> Array:
    """The edges between each leaf and its root, as (n_leaves,) int32."""
    return np.concatenate([_leaf_depths(group) for group in in_groups(forest)])


def leaf_node_ids(forest: Forest) -> Array:
    """Each leaf's node id, as (n_leaves,) int32."""
    return forest.cached(
        "leaf node ids", lambda: np.concatenate([_leaf_node_ids(x) for x in in_groups(forest)])
    )


def node_ids(forest: Forest) -> Array:
    """The node id at each place, counted on from tree to tree, as (n_nodes,) int64."""
    first_node = (forest.leaf_start + forest.split_start)[:-1]
    leaves = leaf_node_ids(forest) + np.repeat(first_node, np.diff(forest.leaf_start))
    is_split = np.ones(2 * forest.n_leaves - forest.n_trees, dtype=bool)
    is_split[leaves] = False
    return np.concatenate([np.flatnonzero(is_split), leaves])


def _leaf_depths(host: Forest) -> Array:
    children = child_places(host)
    depths = np.zeros(len(children) + host.n_leaves, dtype=np.int32)
    for depth, level in enumerate(split_levels(children, root_places(host))):
        depths[children.take(level, axis=0)] = depth + 1
    return depths[len(children) :]


def _leaf_node_ids(host: Forest) -> Array:
    """A right leaf comes straight after the leaf before it. Before a left leaf come the splits
    since the parent of the last left leaf, up to its own."""
    left = host.branches.children[:, 0]
    parents = np.flatnonzero(left < 0)
    leaves = np.repeat(host.leaf_start[:-1], np.diff(np.searchsorted(parents, host.split_start)))
    leaves += ~left[parents]
    steps = np.ones(host.n_leaves, dtype=np.int32)
    steps[leaves] = np.diff(parents, prepend=-1) + 1
    # Each tree counts from 0 again.
    steps[host.leaf_start[:-1]] -= np.concatenate([[1], 2 * np.diff(host.leaf_start)[:-1] - 1])
    return np.cumsum(steps, out=steps)
