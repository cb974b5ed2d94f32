"""From a forest to the `Paths` of `core/shap.py`, on the host."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gpuforest.backends.protocol import Backend
from gpuforest.core.categories import ranking_of
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.shap import LANES, TERM_WIDTH, Paths, Traced, has_terms
from gpuforest.core.subset import first_cells, in_groups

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


def trace_paths(host: Backend, trees: SumOfTrees) -> tuple[Paths, Array]:
    """The paths, and the (n_outputs,) mean of the sum over the training weight."""
    forest = trees.forest.on_host()
    traced = _traced(host, forest, trees.factor)
    tree, block, _ = terms = np.nonzero(traced.n_cells)
    n_groups, first_cell = traced.n_groups[terms], np.append(0, traced.n_cells[terms].cumsum())
    sizes = np.union1d(n_groups, [1])
    roots, weights = np.concatenate([_quadrature(n) for n in sizes.tolist()], axis=1)
    paths = Paths(
        feature=np.ascontiguousarray(forest.branches.feature, dtype=np.int32),
        threshold=np.ascontiguousarray(forest.branches.threshold),
        missing_left=np.ascontiguousarray(forest.branches.missing_left),
        children=np.ascontiguousarray(forest.branches.children, dtype=np.int32),
        middle=traced.middle,
        share=traced.share,
        earlier=traced.earlier,
        first_split=forest.split_start[:-1],
        first_group=(np.cumsum(sizes) - sizes)[np.searchsorted(sizes, n_groups)].astype(np.int32),
        n_groups=n_groups,
        point=(1 + roots) / 2,
        rest=(1 - roots) / 2,
        weight=weights / 2,
        first_term=_parts(first_cell, forest.n_features * trees.n_outputs),
        tree=tree.astype(np.int32),
        output=(trees.first_output[tree] + block * TERM_WIDTH).astype(np.int32),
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
    outputs = trees.first_output[:, None] + np.arange(forest.n_outputs)
    means = traced.mean * trees.factor[:, None]
    return paths, np.bincount(outputs.ravel(), means.ravel(), trees.n_outputs)


@cache
def _quadrature(n_groups: int) -> tuple[Array, Array]:
    return roots_legendre(LANES * n_groups)


def _traced(host: Backend, forest: Forest, factor: Array) -> Traced:
    split_start, cell_start = forest.split_start, np.append(0, _cells_per_tree(forest).cumsum())
    n_splits, n_cells = split_start[-1], cell_start[-1]
    n_powers = ((forest.n_features - 1) // (2 * LANES)).bit_length() + 1
    terms = forest.n_trees, -(-forest.n_outputs // TERM_WIDTH), n_powers
    traced = Traced(
        middle=np.empty(n_splits, dtype=np.int32),
        share=np.empty((n_splits, 2)),
        earlier=np.empty(n_splits, dtype=np.int32),
        leaf=np.empty(n_cells, dtype=np.int32),
        column=np.empty(n_cells, dtype=np.uint8),
        amount=np.empty(n_cells),
        n_levels=np.zeros(forest.n_trees, dtype=np.int32),
        mean=np.zeros((forest.n_trees, forest.n_outputs)),
        n_cells=np.zeros(terms, dtype=np.int64),
        n_groups=np.zeros(terms, dtype=np.int32),
    )
    groups = list(in_groups(forest))
    firsts = np.cumsum([0, *(group.n_trees for group in groups)])

    def trace(number: int) -> None:
        ends = firsts[number : number + 2]
        own = traced.within(slice(*split_start[ends]), slice(*cell_start[ends]), slice(*ends))
        host.trace_paths(groups[number], factor[slice(*ends)], own)

    host.workers.map(trace, range(len(groups)))
    return traced


def _cells_per_tree(forest: Forest) -> Array:
    n_leaves = np.diff(forest.leaf_start)
    if not isinstance(forest.leaves, ClassLeaves):
        return n_leaves * forest.n_outputs * (n_leaves > 1)
    counts = has_terms(forest).take(forest.leaves.label)
    return np.add.reduceat(counts, first_cells(forest)[:-1], dtype=np.int64) * (n_leaves > 1)


def _parts(first_cell: Array, n_values: int) -> Array:
    """The first term of each part, and the end of the last. There is at least one."""
    n_cells = int(first_cell[-1])
    n_parts = min(n_cells // max(_PART_CELLS, n_values), _MOST_PART_VALUES // n_values, _MOST_PARTS)
    firsts = np.searchsorted(first_cell, np.linspace(0, n_cells, max(1, n_parts), endpoint=False))
    return np.append(np.unique(firsts), len(first_cell) - 1).astype(np.int64)
