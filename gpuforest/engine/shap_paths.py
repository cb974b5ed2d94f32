"""From a forest to the `Paths` of `core/shap.py`, on the host."""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gpuforest.backends.array.predict import leaf_cells
from gpuforest.backends.workers import Workers
from gpuforest.core.categories import ranking_of
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest, widen
from gpuforest.core.shap import LANES, TERM_WIDTH, Paths
from gpuforest.core.subset import in_groups
from gpuforest.core.topology import child_places, root_places, split_levels, subtree_sums

_PART_CELLS = 2**12  # at least, so that a part repays being summed apart
_MOST_PARTS = 256
_MOST_PART_VALUES = 2**16  # of one row in all parts, unless there is just one


class SumOfTrees(NamedTuple):
    """Each tree adds its factor times what it predicts to the outputs from its own first on."""

    forest: Forest
    factor: Array  # (n_trees,) float64
    first_output: Array  # (n_trees,) int64

    @property
    def n_outputs(self) -> int:
        return int(self.first_output.max()) + self.forest.n_outputs


class _Traced(NamedTuple):
    """Some trees' share of `Paths`."""

    middle: Array
    share: Array
    earlier: Array
    n_levels: Array  # (1,)
    tree: Array
    output: Array
    n_groups: Array
    n_cells: Array  # (n_terms,)
    leaf: Array
    column: Array
    amount: Array
    mean: Array  # (1, n_outputs) what they add, on average over the training weight


class _Cells(NamedTuple):
    """Numbered within a group of trees."""

    tree: Array
    leaf: Array
    column: Array
    amount: Array


def implied_classes(forest: Forest) -> list[slice]:
    """Each output's classes. Their shares add up to 1, so the first has no terms of its own."""
    if not isinstance(forest.leaves, ClassLeaves):
        return []
    counts = forest.class_counts or (forest.n_outputs,)
    return [
        slice(int(stop) - n, int(stop)) for n, stop in zip(counts, np.cumsum(counts), strict=True)
    ]


def trace_paths(trees: SumOfTrees, workers: Workers) -> tuple[Paths, Array]:
    """The paths, and the (n_outputs,) mean of the sum over the training weight."""
    forest = trees.forest.on_host()
    groups = list(in_groups(forest))
    firsts = np.cumsum([0, *(group.n_trees for group in groups)]).tolist()
    pieces = workers.map(lambda i: _trace(trees, groups[i], firsts[i]), range(len(groups)))
    traced = _Traced(*map(np.concatenate, zip(*pieces, strict=True)))

    sizes = np.union1d(traced.n_groups, [1])
    roots, weights = np.concatenate([roots_legendre(LANES * n) for n in sizes], axis=1)
    first_cell = np.concatenate([[0], np.cumsum(traced.n_cells)])
    branches = widen(forest.branches)
    paths = Paths(
        feature=np.ascontiguousarray(branches.feature),
        threshold=np.ascontiguousarray(branches.threshold),
        missing_left=np.ascontiguousarray(branches.missing_left),
        children=np.ascontiguousarray(branches.children),
        middle=traced.middle,
        share=traced.share,
        earlier=traced.earlier,
        first_split=forest.split_start[:-1],
        first_group=(np.cumsum(sizes) - sizes)[np.searchsorted(sizes, traced.n_groups)].astype(
            np.int32
        ),
        n_groups=traced.n_groups,
        point=(1 + roots) / 2,
        rest=(1 - roots) / 2,
        weight=weights / 2,
        first_term=_parts(first_cell, forest.n_features * trees.n_outputs),
        tree=traced.tree,
        output=traced.output,
        first_cell=first_cell,
        leaf=traced.leaf,
        column=traced.column,
        amount=traced.amount,
        ranking=ranking_of(forest),
        n_outputs=trees.n_outputs,
        n_levels=int(traced.n_levels.max()),
        most_groups=int(sizes[-1]),
        width=min(TERM_WIDTH, forest.n_outputs),
    )
    return paths, traced.mean.sum(axis=0)


def _parts(first_cell: Array, n_values: int) -> Array:
    """The first term of each part, and the end of the last. There is at least one."""
    n_cells = int(first_cell[-1])
    n_parts = min(n_cells // max(_PART_CELLS, n_values), _MOST_PART_VALUES // n_values, _MOST_PARTS)
    firsts = np.searchsorted(first_cell, np.linspace(0, n_cells, max(1, n_parts), endpoint=False))
    return np.append(np.unique(firsts), len(first_cell) - 1).astype(np.int64)


def _trace(trees: SumOfTrees, group: Forest, first_tree: int) -> _Traced:
    children, roots = child_places(group), root_places(group)
    levels, n_splits = split_levels(children, roots), len(children)
    tree_of_leaf = np.repeat(np.arange(group.n_trees), np.diff(group.leaf_start))
    weight = np.concatenate([np.zeros(n_splits), _leaf_shares(group, tree_of_leaf)])
    of_children = subtree_sums(children, levels, weight).take(children)
    total = weight[:n_splits, None]
    share = np.divide(of_children, total, out=np.full((n_splits, 2), 0.5), where=total > 0)

    first_leaf = np.empty(len(weight), dtype=np.int32)
    first_leaf[n_splits:] = np.arange(group.n_leaves) - group.leaf_start[tree_of_leaf]
    for level in reversed(levels):
        first_leaf[level] = first_leaf[children[:, 0][level]]
    earlier, n_distinct = _repeats(group, children, levels)
    numbers = first_tree + np.arange(group.n_trees)
    cells, mean = _amounts(trees, group, numbers, tree_of_leaf, weight[n_splits:])
    return _Traced(
        first_leaf[children[:, 1]],
        share,
        earlier,
        np.array([len(levels) + 1]),
        *_terms(trees, group, numbers, cells, n_distinct),
        mean[None],
    )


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


def _amounts(
    trees: SumOfTrees, group: Forest, numbers: Array, tree_of_leaf: Array, leaf_share: Array
) -> tuple[_Cells, Array]:
    """The cells of the trees of these numbers, and the (n_outputs,) mean of what they add."""
    start, column, amount = leaf_cells(group)
    leaf = np.repeat(np.arange(group.n_leaves), np.diff(start))
    tree, width, factor = tree_of_leaf[leaf], group.n_outputs, trees.factor[numbers]
    place = tree * width + column
    means = np.bincount(place, amount * leaf_share[leaf], group.n_trees * width)
    outputs = trees.first_output[numbers][:, None] + np.arange(width)
    mean = np.bincount(outputs.ravel(), means * np.repeat(factor, width), trees.n_outputs)
    if classes := implied_classes(group):
        counts = np.ones(width)
        counts[[of_output.start for of_output in classes]] = 0.0
        amount = amount * counts[column]
    else:  # a constant changes no Shapley value, but an offset of 1e9 would cost them digits
        amount = amount - means[place]
    amount *= (factor * (np.diff(group.leaf_start) > 1))[tree]
    kept = np.flatnonzero(amount != 0)
    return _Cells(tree[kept], leaf[kept], column[kept], amount[kept]), mean


def _terms(
    trees: SumOfTrees, group: Forest, numbers: Array, cells: _Cells, n_distinct: Array
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """The fields of `_Traced` from `tree` to `amount`."""
    # Leaves whose groups are within a power of two go together, so no path is walked many times.
    n_groups = (-(-n_distinct // (2 * LANES)))[cells.leaf]
    power = np.frexp(np.arange(n_groups.max(initial=0) + 1) - 1.0)[1][n_groups]
    n_powers, n_blocks = int(power.max(initial=0)) + 1, -(-group.n_outputs // TERM_WIDTH)
    term = (cells.tree * n_blocks + cells.column // TERM_WIDTH) * n_powers + power
    term = term.astype(np.min_scalar_type(term.max(initial=0)))  # narrow integers sort by radix
    order = np.argsort(term, stable=True)
    n_cells = np.bincount(term)
    n_cells = n_cells[n_cells > 0]
    opens = np.cumsum(n_cells) - n_cells
    tree, column = cells.tree[order[opens]], cells.column[order[opens]]
    return (
        numbers[tree].astype(np.int32),
        (trees.first_output[numbers[tree]] + column - column % TERM_WIDTH).astype(np.int32),
        np.maximum.reduceat(n_groups[order], opens).astype(np.int32),
        n_cells,
        (cells.leaf - group.leaf_start[cells.tree]).astype(np.int32)[order],
        (cells.column.astype(np.uint8) % TERM_WIDTH)[order],
        cells.amount[order],
    )
