"""Trace the paths of some trees. Specification: backends/array/paths.py

Splits are in preorder, so a pass from the last meets children first, and one from the first meets
parents first. A tree's nodes lie in the scratch arrays as its splits' children name them: split s
at s, and leaf l at ~l, before the pointer.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, most
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.shap import LANES, TERM_WIDTH, Traced, has_terms

_NO_INTS = np.empty(0, dtype=np.int32)


def trace_paths(group: Forest, factor: Array, traced: Traced) -> None:
    leaves, most_leaves = group.leaves, int(np.diff(group.leaf_start).max())
    has_classes = isinstance(leaves, ClassLeaves)
    first_leaf, depth, n_distinct, above = np.empty((4, 2 * most_leaves), dtype=np.int32)
    trees = Frame(
        n_trees=group.n_trees,
        n_outputs=group.n_outputs,
        n_targets=group.n_targets,
        leaf_start=group.leaf_start,
        factor=np.ascontiguousarray(factor, dtype=np.float64),
        feature=np.ascontiguousarray(group.branches.feature, dtype=np.int32),
        children=np.ascontiguousarray(group.branches.children, dtype=np.int32),
        has_classes=has_classes,
        has_terms=has_terms(group),
        n_cells=np.ascontiguousarray(leaves.n_cells, dtype=np.int32) if has_classes else _NO_INTS,
        label=np.ascontiguousarray(leaves.label, dtype=np.int32) if has_classes else _NO_INTS,
        weight=(weight := np.ascontiguousarray(leaves.weight, dtype=np.float64)),
        value=weight if has_classes else np.ascontiguousarray(leaves.mean, dtype=np.float64),
    )
    work = Frame(
        **traced._asdict(),
        n_powers=traced.n_cells.shape[2],
        n_terms=traced.n_cells[0].size,
        next_cell=np.empty(traced.n_cells[0].size, dtype=np.int64),
        leaf_weight=np.empty(most_leaves),
        node_share=np.empty(2 * most_leaves)[most_leaves:],
        first_leaf=first_leaf[most_leaves:],
        depth=depth[most_leaves:],
        n_distinct=n_distinct[most_leaves:],
        above=above,  # the splits on the way to the current one
        last=np.zeros(group.n_features, dtype=np.int32),  # `earlier` for a split on each feature
    )
    _trace_trees(trees, work)


@kernel
def _trace_trees(trees: Frame, work: Frame) -> None:
    first_cell, n_placed = as_int(0), as_int(0)
    for tree in range(trees.n_trees):
        first_leaf = trees.leaf_start[tree]
        n_leaves = trees.leaf_start[tree + 1] - first_leaf
        _weigh_leaves(trees, work, first_leaf, n_leaves, first_cell)
        _weigh_splits(trees, work, first_leaf - tree, n_leaves - 1)
        work.n_levels[tree] = _find_repeats(trees, work, first_leaf - tree, n_leaves - 1)
        stop_cell = _count_cells(trees, work, tree, n_leaves, first_cell)
        if n_leaves > 1:
            for term in range(work.n_terms):
                work.next_cell[term] = n_placed
                n_placed += work.n_cells[tree * work.n_terms + term]
            _place_cells(trees, work, tree, n_leaves, first_cell)
        first_cell = stop_cell


@pasted
def _weigh_leaves(trees: Frame, work: Frame, first_leaf: int, n_leaves: int, cell: int) -> None:
    heaviest, total = 0.0, 0.0
    for leaf in range(n_leaves):
        if trees.has_classes:
            weight = 0.0
            for _ in range(trees.n_cells[first_leaf + leaf]):
                weight += trees.weight[cell] / trees.n_targets
                cell += 1
        else:
            weight = trees.weight[first_leaf + leaf]
        work.leaf_weight[leaf], heaviest = weight, most(heaviest, weight)
    for leaf in range(n_leaves):  # relative to the heaviest, or the sum might overflow
        work.node_share[~leaf], work.first_leaf[~leaf] = work.leaf_weight[leaf] / heaviest, leaf
        total += work.node_share[~leaf]
    for leaf in range(n_leaves):
        work.node_share[~leaf] /= total


@pasted
def _weigh_splits(trees: Frame, work: Frame, first_split: int, n_splits: int) -> None:
    for split in range(n_splits - 1, -1, -1):
        here = first_split + split
        left, right = as_int(trees.children[2 * here]), as_int(trees.children[2 * here + 1])
        total = work.node_share[split] = work.node_share[left] + work.node_share[right]
        work.share[2 * here] = where(total > 0, work.node_share[left] / total, 0.5)
        work.share[2 * here + 1] = where(total > 0, work.node_share[right] / total, 0.5)
        work.first_leaf[split], work.middle[here] = work.first_leaf[left], work.first_leaf[right]


@pasted
def _find_repeats(trees: Frame, work: Frame, first_split: int, n_splits: int) -> int:
    """Set `earlier` and `n_distinct`, and count the levels."""
    feature, earlier = advance(trees.feature, first_split), advance(work.earlier, first_split)
    n_above, n_levels = as_int(0), as_int(0)
    work.depth[0] = work.n_distinct[0] = work.n_distinct[~0] = 0
    for split in range(n_splits + 1):  # once more, to leave `last` as zeros
        depth = as_int(work.depth[split]) if split < n_splits else 0
        while n_above > depth:
            n_above -= 1
            work.last[feature[work.above[n_above]]] = earlier[work.above[n_above]]
        if split < n_splits:
            work.above[depth], n_above, n_levels = split, depth + 1, most(n_levels, depth + 1)
            earlier[split], work.last[feature[split]] = work.last[feature[split]], depth + 1
            n_distinct = work.n_distinct[split] + (earlier[split] == 0)
            for side in range(2):
                child = as_int(trees.children[2 * (first_split + split) + side])
                work.depth[child], work.n_distinct[child] = depth + 1, n_distinct
    return n_levels + 1


@pasted
def _count_cells(trees: Frame, work: Frame, tree: int, n_leaves: int, cell: int) -> int:
    """Sum up the tree's mean and its terms' sizes. Returns the next tree's first cell."""
    mean, first_term = advance(work.mean, tree * trees.n_outputs), tree * work.n_terms
    for leaf in range(n_leaves):
        n_groups, power = _groups_of(work, leaf)
        for place in range(_n_cells(trees, tree, leaf)):
            column, amount = _cell(trees, work, leaf, place, cell)
            mean[column] += amount * work.node_share[~leaf]
            term = first_term + column // TERM_WIDTH * work.n_powers + power
            work.n_cells[term] += trees.has_terms[column] & (n_leaves > 1)
            work.n_groups[term] = most(work.n_groups[term], n_groups * trees.has_terms[column])
            cell += 1
    return cell


@pasted
def _place_cells(trees: Frame, work: Frame, tree: int, n_leaves: int, cell: int) -> None:
    mean, factor = advance(work.mean, tree * trees.n_outputs), trees.factor[tree]
    for leaf in range(n_leaves):
        power = _groups_of(work, leaf)[1]
        for place in range(_n_cells(trees, tree, leaf)):
            column, amount = _cell(trees, work, leaf, place, cell)
            cell += 1
            if trees.has_terms[column]:
                term = column // TERM_WIDTH * work.n_powers + power
                at = work.next_cell[term]
                work.next_cell[term] = at + 1
                work.leaf[at], work.column[at] = leaf, column % TERM_WIDTH
                work.amount[at] = where(trees.has_classes, amount, amount - mean[column]) * factor


@inlined
def _groups_of(work: Frame, leaf: int) -> Any:
    n_groups = (work.n_distinct[~leaf] + 2 * LANES - 1) // (2 * LANES)
    return n_groups, bit_length(most(n_groups - 1, 0))


@inlined
def _n_cells(trees: Frame, tree: int, leaf: int) -> int:
    if trees.has_classes:
        return as_int(trees.n_cells[trees.leaf_start[tree] + leaf])
    return trees.n_outputs


@inlined
def _cell(trees: Frame, work: Frame, leaf: int, place: int, cell: int) -> Any:
    """Its column, and its class share or value."""
    if trees.has_classes:
        return as_int(trees.label[cell]), trees.value[cell] / work.leaf_weight[leaf]
    return place, trees.value[cell]
