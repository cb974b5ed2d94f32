"""Put splits into the numbering of `core/forest.py`. Specification: backends/array/assemble.py"""

import numpy as np

from gpuforest.backends.numba.compile import kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import least, most, prefetch
from gpuforest.core.codes import MISSING, threshold_of
from gpuforest.core.elementwise import Array, where
from gpuforest.core.forest import Branches
from gpuforest.core.records import Splits, Table

_AHEAD = 16  # splits whose values are on their way to the cache


def assemble(table: Table, splits: Splits, tree_start: Array) -> tuple[Branches, Array, Array]:
    n_splits, n_trees = len(splits.start), len(tree_start) - 1
    branches = Branches(
        feature=np.empty(n_splits, dtype=np.int32),
        threshold=np.empty(n_splits),
        missing_left=np.empty(n_splits, dtype=np.bool_),
        children=np.empty((n_splits, 2), dtype=np.int32),
        gain=np.empty(n_splits, dtype=np.float32),
    )
    work = Frame(
        n_splits=n_splits,
        n_trees=n_trees,
        tree_start=tree_start,
        leaf_at=np.zeros(tree_start[-1] + 1, dtype=np.int32),
        leaf_bounds=np.empty(n_splits + n_trees + 1, dtype=np.int32),
        first_code=table.first_code,
        lowest=table.lowest,
        highest=table.highest,
    )
    _assemble(work, Frame(**splits._asdict()), Frame(**branches._asdict()))
    return branches, work.leaf_bounds, work.leaf_at[tree_start]


@kernel
def _assemble(work: Frame, splits: Frame, branches: Frame) -> None:
    leaf_at, n_leaves = work.leaf_at, 0
    for split in range(work.n_splits):
        leaf_at[splits.cut[split]] = 1
    for tree in range(work.n_trees + 1):
        leaf_at[work.tree_start[tree]] = 1
    for position in range(work.tree_start[work.n_trees] + 1):
        opens_leaf = leaf_at[position]
        leaf_at[position], work.leaf_bounds[n_leaves] = n_leaves, position
        n_leaves += opens_leaf

    for split in range(work.n_splits):
        later = least(split + _AHEAD, work.n_splits - 1)
        base = work.first_code[splits.feature[later]] - 1
        prefetch(work.highest, base + splits.last_left_code[later])
        prefetch(work.lowest, base + splits.first_right_code[later])

        tree, feature = splits.tree[split], splits.feature[split]
        first_leaf = leaf_at[work.tree_start[tree]]
        start = leaf_at[splits.start[split]] - first_leaf
        cut, stop = (
            leaf_at[splits.cut[split]] - first_leaf,
            leaf_at[splits.stop[split]] - first_leaf,
        )
        number = start + splits.left_turns[split]
        place = first_leaf - tree + number
        branches.children[2 * place] = where(cut - start > 1, number + 1, ~start)
        branches.children[2 * place + 1] = where(stop - cut > 1, number + (cut - start), ~cut)
        branches.feature[place], branches.gain[place] = feature, splits.gain[split]
        branches.missing_left[place] = splits.missing_left[split]

        base, first_right = work.first_code[feature] - 1, splits.first_right_code[split]
        low = work.highest[base + splits.last_left_code[split]]
        high = work.lowest[base + most(first_right, MISSING + 1)]
        branches.threshold[place] = threshold_of(low, high, splits.drawn[split], first_right)
