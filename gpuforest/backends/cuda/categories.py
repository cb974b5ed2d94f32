"""Sum up the levels of categorical features. Specification: backends/array/categories.py"""

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import levels_struct
from gpuforest.backends.cuda.tuning import THREADS, Tuning, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Bag, Tally, Target

_CELL_BYTES = 16
_ROWS_PER_THREAD = 32  # enough to repay clearing and flushing a block's cells


def sum_levels(
    runtime: Runtime, tuning: Tuning, levels: Array, target: Target, bag: Bag, tally: Tally
) -> Array:
    sums = runtime.xp.zeros((bag.n_trees, tally.n_cells, 2), dtype="int64")
    per_tree = n_blocks(int(bag.tree_start[-1]) // bag.n_trees, _ROWS_PER_THREAD * THREADS)
    n_shared = min(tally.n_cells, tuning.level_shared_bytes // _CELL_BYTES)
    arguments = levels_struct(levels), target, bag, tally, per_tree, n_shared, sums
    Kernels(runtime, "categories.cu").launch(
        "sum_levels",
        bag.n_trees * per_tree,
        THREADS,
        *arguments,
        shared_bytes=n_shared * _CELL_BYTES,
    )
    return sums
