"""Number splits and give them thresholds. Specification: backends/array/assemble.py"""

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.prefix import nonzero_places
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import table_struct
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches
from gpuforest.core.records import Splits, Table


def assemble(
    runtime: Runtime, table: Table, splits: Splits, tree_start: Array
) -> tuple[Branches, Array, Array]:
    xp, kernels = runtime.xp, Kernels(runtime, "assemble.cu")
    n_splits, n_trees = splits.cut.size, len(tree_start) - 1
    grid, roots = n_blocks(max(n_splits, n_trees + 1)), runtime.to_device(tree_start)
    leaf_at = xp.zeros(int(tree_start[-1]) + 1, dtype="int32")
    kernels.launch("mark_leaves", grid, THREADS, splits.cut, n_splits, roots, n_trees, leaf_at)
    leaf_bounds = nonzero_places(runtime, leaf_at, leaves_ranks=True)

    branches = Branches(
        feature=xp.empty(n_splits, dtype="int32"),
        threshold=xp.empty(n_splits, dtype="float64"),
        missing_left=xp.empty(n_splits, dtype="bool"),
        children=xp.empty((n_splits, 2), dtype="int32"),
        gain=xp.empty(n_splits, dtype="float32"),
    )
    leaf_start = xp.empty(n_trees + 1, dtype="int32")
    values = table_struct(table._replace(codes=None))  # the codes may be wider than a kernel's
    arguments = values, splits, n_splits, roots, n_trees, leaf_at, branches, leaf_start
    kernels.launch("place_splits", grid, THREADS, *arguments)
    return branches, leaf_bounds, leaf_start
