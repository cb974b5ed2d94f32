"""Walk rows down the trees, all a step at a time."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.categories import put_ranks
from gpuforest.backends.array.combine import add_terms
from gpuforest.backends.array.primitives import (
    exact_float64,
    flat,
    keep_freed_memory,
    pick,
    scatter,
    true_places,
)
from gpuforest.backends.array.stored import Read, screened
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.categories import Ranking, ranking_of
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Forest
from gpuforest.core.sparse import SparseMatrix

_WALKS_AT_ONCE = 2**17
_STEPS_PER_COUNT = 4  # of the walks that have not arrived
_LEAST_GOING = 0.75  # below this share of the walks, it pays to drop those that have
_CELLS_PER_WALK = 8  # a look for NaN in so many costs less than one at each step


class Layout(NamedTuple):
    """The roots, then the two children of each split of the forest. Arrays are (n_nodes,).

    A leaf is its own left child, and sends every row there.
    """

    link: Array  # int64; left child << feature_bits | feature
    threshold: Array  # float64
    missing_right: Array  # bool
    number: Array  # int64; of the split or the leaf, within the forest
    feature_bits: int
    depth: int  # of the deepest leaf


class Walks(NamedTuple):
    """Rows on their way down some trees. All are (n_walks,) int64."""

    place: Array  # among the walks that set out, which go by tree and then by row
    first_cell: Array  # row * n_features
    node: Array


def walk(
    forest: Forest, X: Array, workers: Workers, trees: slice = slice(0, None)
) -> Iterator[Array]:
    """For each tree, the (n_rows,) leaves reached, numbered within the forest."""
    xp, n_rows, numbers = array_namespace(X), X.shape[0], range(forest.n_trees)[trees]
    keep_freed_memory()
    layout = forest.cached("array layout", lambda: _lay_out(forest))
    X = np.ascontiguousarray(X) if type(X) is np.ndarray else X
    first_cell = xp.arange(n_rows) * X.shape[1]
    is_small = _is_plain(forest, X) and X.shape[1] <= _CELLS_PER_WALK * len(numbers)
    is_full = is_small and not math.isnan(X.max())
    read = screened(X) if isinstance(X, SparseMatrix) else X.__getitem__
    for group in runs(len(numbers), _WALKS_AT_ONCE // n_rows):
        roots = numbers[group]
        grid = xp.broadcast_arrays(first_cell, xp.arange(roots.start, roots.stop)[:, None])
        walks = Walks(xp.arange(len(roots) * n_rows), *map(flat, grid))
        compared = partial(_compared, forest, layout, X, read, roots.start)
        leaves = pick(layout.number, _descend(layout, walks, compared, is_full, workers))
        yield from (leaves[tree * n_rows : (tree + 1) * n_rows] for tree in range(len(roots)))


def _descend(
    layout: Layout,
    walks: Walks,
    compared: Callable[[Walks, Array], Array],
    is_full: bool,
    workers: Workers,
) -> Array:
    """The node in which each walk ends. `is_full` promises that no value is missing."""
    xp, bits = array_namespace(walks.node), layout.feature_bits
    reached, n_walks = xp.empty_like(walks.node), walks.node.shape[0]
    for step in range(1, layout.depth + 1):
        workers.check()
        link = pick(layout.link, walks.node)
        left = link >> bits
        if step % _STEPS_PER_COUNT == 0:
            is_going = left != walks.node
            if not (n_going := int(xp.count_nonzero(is_going))):
                break
            if n_going < _LEAST_GOING * link.shape[0]:
                scatter(reached, walks.place, walks.node)
                going = true_places(is_going)
                walks, link = Walks(*(pick(x, going) for x in walks)), pick(link, going)
                left = link >> bits
        link &= (1 << bits) - 1
        x = compared(walks, link)
        goes_right = x > pick(layout.threshold, walks.node)
        if not is_full and math.isnan(xp.max(x)):
            goes_right |= xp.isnan(x) & pick(layout.missing_right, walks.node)
        left += as_int(goes_right)
        walks = Walks(walks.place, walks.first_cell, left)
    if walks.node.shape[0] == n_walks:
        return walks.node
    scatter(reached, walks.place, walks.node)
    return reached


def _is_plain(forest: Forest, X: Array) -> bool:
    return type(X) is np.ndarray and ranking_beside(forest) is None and forest.combinations is None


def _compared(
    forest: Forest,
    layout: Layout,
    X: Array,
    read: Read,
    first_tree: int,
    walks: Walks,
    feature: Array,
) -> Array:
    """The values that the walks' nodes compare with their thresholds. It may change `feature`."""
    if _is_plain(forest, X):
        feature += walks.first_cell  # one index is much faster than two
        return pick(X, feature)

    xp, ranking, terms = array_namespace(feature), ranking_beside(forest), forest.combinations
    row, tree = walks.first_cell // X.shape[1], first_tree + walks.place // X.shape[0]
    if terms is None or forest.scaling is None:
        x = exact_float64(read((row, feature)))
        if ranking is not None:
            put_ranks(x, ranking, tree, feature)
        return x

    scaling = forest.cached("scaling beside", lambda: [*map(xp.asarray, forest.scaling or ())])
    # What is computed for a leaf does not matter.
    first_term = pick(layout.number, walks.node) % terms.feature.shape[0] * terms.n_terms

    def term(index: int) -> tuple[Array, Array]:
        return pick(terms.feature, first_term + index), pick(terms.coefficient, first_term + index)

    return add_terms(Inputs(X, scaling[0], scaling[1], ranking), row, tree, term, terms.n_terms)


def _lay_out(forest: Forest) -> Layout:
    branches, xp = forest.branches, array_namespace(forest.branches.feature)
    n_trees, n_splits = forest.n_trees, forest.n_leaves - forest.n_trees
    trees, n_own = np.arange(n_trees), np.diff(forest.split_start)
    tree = xp.asarray(np.concatenate([trees, np.repeat(trees, 2 * n_own)]))
    child = xp.concat([-as_int(xp.asarray(n_own == 0)), flat(as_int(branches.children))])

    # Masks in place of `where`, which is slow on a condition without a pattern.
    of_leaf, first_leaf = child >> 63, pick(xp.asarray(forest.leaf_start), tree)
    number = (child ^ of_leaf) + first_leaf - (tree & ~of_leaf)
    place = (number + 1) & ~of_leaf  # 0 for a leaf

    def by_node(of_splits: Array, of_leaves: float) -> Array:
        return pick(xp.concat([xp.full(1, of_leaves, dtype=of_splits.dtype), of_splits]), place)

    feature_bits = forest.n_features.bit_length()
    links = (n_trees + 2 * xp.arange(n_splits)) << feature_bits | as_int(branches.feature)
    link = by_node(links, 0) | (xp.arange(child.shape[0]) << feature_bits & of_leaf)
    return Layout(
        link=link,
        threshold=by_node(branches.threshold, xp.inf),
        missing_right=by_node(~branches.missing_left, False),
        number=number,
        feature_bits=feature_bits,
        depth=_depth(link >> feature_bits, n_trees),
    )


def _depth(left_child: Array, n_trees: int) -> int:
    xp = array_namespace(left_child)
    node, depth = xp.arange(n_trees), -1
    while node.shape[0]:
        left = pick(left_child, node)
        left = pick(left, true_places(left != node))
        node, depth = xp.concat([left, left + 1]), depth + 1
    return depth


def ranking_beside(forest: Forest) -> Ranking | None:
    """The forest's ranking, where its other arrays are."""
    if (ranking := ranking_of(forest)) is None:
        return None
    xp = array_namespace(forest.branches.feature)
    return forest.cached("ranking beside", lambda: ranking.converted(xp.asarray))
