"""Where the leaves of a forest stand in their trees. Derived on the host, on demand."""

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest


def leaf_depths(forest: Forest) -> Array:
    """The edges between each leaf and its root, as (n_leaves,) int32."""
    return _count_turns(forest, right_counts=True)


def leaf_node_ids(forest: Forest) -> Array:
    """Each leaf's place in the preorder of all its tree's nodes, as (n_leaves,) int32.

    That is scikit-learn's depth-first numbering. Before a leaf come the leaves to its left, one
    split for each of those, and one more for each left turn above it.
    """

    def derive() -> Array:
        first_leaf = np.repeat(forest.leaf_start[:-1], np.diff(forest.leaf_start))
        number = (np.arange(forest.n_leaves) - first_leaf).astype(np.int32)
        return 2 * number + _count_turns(forest, right_counts=False)

    return forest.cached("leaf node ids", derive)


def _count_turns(forest: Forest, right_counts: bool) -> Array:
    """The left turns, and perhaps the right ones, on the way to each leaf; level by level."""
    children, split_start = forest.on_host().branches.children, forest.split_start
    step = np.array([1, right_counts], dtype=np.int32)
    leaf_turns = np.zeros(forest.n_leaves, dtype=np.int32)
    tree = np.flatnonzero(np.diff(split_start))
    split, turns = np.zeros_like(tree), np.zeros(len(tree), dtype=np.int32)
    while len(tree):
        child = children[split_start[tree] + split].ravel()
        tree, turns = np.repeat(tree, 2), (turns[:, None] + step).ravel()
        leaves, splits = np.flatnonzero(child < 0), np.flatnonzero(child >= 0)
        leaf_turns[forest.leaf_start[tree[leaves]] + ~child[leaves]] = turns[leaves]
        tree, split, turns = tree[splits], child[splits], turns[splits]
    return leaf_turns
