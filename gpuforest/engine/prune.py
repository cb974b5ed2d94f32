"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), on the host.

A tree costs its leaves' weighted impurity, as a share of its whole weight, plus alpha a leaf. A
split lowers the first part by its gain, so pruning needs nothing but the gains, whatever the
criterion. It only adds them, in a fixed order: the result is the same wherever the tree grew.
"""

import heapq

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.nodes import NO_CHILD, tree_nodes
from gpuforest.core.subset import first_cells
from gpuforest.core.topology import child_places, root_places, split_levels

# An alpha from the path is a tie, which must go to the smaller tree however its sums were rounded.
_SLACK = 1 + 2.0**-42


def surviving_splits(forest: Forest, alpha: float) -> Array:
    """Whether each split is in the smallest subtree of least cost, as (n_splits,) bool."""
    children, gain = child_places(forest), forest.on_host().branches.gain
    levels = split_levels(children, root_places(forest))
    fraction, exponent = _gain_per_alpha(forest)
    with np.errstate(over="ignore"):
        price = np.ldexp(alpha, exponent) * fraction * _SLACK

    saving = np.zeros(len(children) + forest.n_leaves)  # of each best subtree, against one leaf
    saving[: len(children)] = gain - np.repeat(price, np.diff(forest.split_start))
    for level in reversed(levels):
        left, right = children.take(level, axis=0).T
        saving[level] = np.maximum(saving[level] + (saving[left] + saving[right]), 0.0)
    survives = saving > 0
    for level in levels:
        survives[children.take(level[~survives[level]], axis=0)] = False
    return survives[: len(children)]


def pruning_path(forest: Forest, criterion: int) -> tuple[Array, Array]:
    """For a forest of one tree: 0 and the rising alphas at which its weakest link is cut, and its
    leaves' weighted impurity from each of those on."""
    nodes = tree_nodes(forest, 0, criterion)
    is_leaf, weight = nodes.children_left == NO_CHILD, nodes.weighted_n_node_samples
    impurity = np.sum(weight[is_leaf] / weight[0] * nodes.impurity[is_leaf])

    _, gain, n_splits = np.array([(0.0, 0.0, 1), *_weakest_links(forest)]).T
    fraction, exponent = _gain_per_alpha(forest)
    with np.errstate(over="ignore"):
        alphas = np.ldexp(gain / n_splits / fraction, -exponent)
        return alphas, impurity + np.ldexp(np.cumsum(gain) / fraction, -exponent)


def _weakest_links(forest: Forest) -> list[tuple[float, float, int]]:
    """The mean gain (negated), gain and number of the splits that each cut removes, in order.

    From the leaves up, a split takes in the strongest link below it for as long as that link would
    not be cut before it. Pouring the smaller heap into the larger makes it O(n log^2 n).
    """
    branches = forest.on_host().branches
    heaps: list[list[tuple[float, float, int]]] = []  # of the subtrees that await their parent
    n_below = np.count_nonzero(branches.children >= 0, axis=1)
    for gain, n_subtrees in zip(branches.gain[::-1].tolist(), n_below[::-1].tolist(), strict=True):
        links = heaps.pop() if n_subtrees else []
        if n_subtrees == 2:
            fewer, links = sorted([links, heaps.pop()], key=len)
            for link in fewer:
                heapq.heappush(links, link)
        n_splits = 1
        while links and -links[0][0] >= gain / n_splits:
            _, more_gain, n_more = heapq.heappop(links)
            gain, n_splits = gain + more_gain, n_splits + n_more
        heapq.heappush(links, (-gain / n_splits, gain, n_splits))
        heaps.append(links)
    return sorted(heaps[0], reverse=True) if heaps else []


def _gain_per_alpha(forest: Forest) -> tuple[Array, Array]:
    """Each tree's weight in the units of its gains, as fraction * 2 ** exponent."""
    leaves = forest.on_host().leaves
    weight, starts = leaves.weight.astype(np.float64), forest.leaf_start
    if isinstance(leaves, ClassLeaves):
        weight, starts = weight / forest.n_targets, first_cells(forest)
    fraction, exponent = np.frexp(np.add.reduceat(weight, starts[:-1]))
    return fraction, exponent - forest.gain_exponent
