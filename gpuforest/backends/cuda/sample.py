"""Draw each tree's rows. Specification: backends/array/sample.py"""

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.prefix import nonzero_places
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Draws


def draw_counts(runtime: Runtime, keys: Array, draws: Draws) -> Array:
    counts = runtime.xp.zeros((len(keys), draws.n_rows), dtype="int32")
    per_tree = n_blocks(draws.n_draws, 8 * THREADS)
    arguments = runtime.to_device(keys), draws, per_tree, counts
    Kernels(runtime, "sample.cu").launch("count_draws", len(keys) * per_tree, THREADS, *arguments)
    return counts


def list_entries(runtime: Runtime, counts: Array) -> tuple[Array, Array]:
    n_trees, n_rows = counts.shape
    cells = nonzero_places(runtime, counts)
    entries = runtime.xp.empty(cells.size, dtype="int64")
    tree_start = runtime.xp.empty(n_trees + 1, dtype="int64")
    grid = n_blocks(max(cells.size, n_trees + 1))
    arguments = counts, n_trees, n_rows, cells, cells.size, entries, tree_start
    Kernels(runtime, "sample.cu").launch("list_entries", grid, THREADS, *arguments)
    return entries, runtime.to_host(tree_start)
