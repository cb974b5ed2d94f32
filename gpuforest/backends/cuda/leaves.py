"""Sum up the training rows of each leaf. Specification: backends/array/leaves.py"""

from types import SimpleNamespace

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.prefix import last, running_total
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS, Tuning, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Leaves, MeanLeaves
from gpuforest.core.records import Bag, Target


def summarise_leaves(
    runtime: Runtime, tuning: Tuning, target: Target, bag: Bag, leaf_bounds: Array
) -> Leaves:
    xp, kernels = runtime.xp, Kernels(runtime, "leaves.cu")
    n_leaves, n_positions = leaf_bounds.size - 1, bag.entries.size
    has_labels = target.values is None
    out = SimpleNamespace(
        target=target,
        bag=bag,
        tree_start=runtime.to_device(bag.tree_start),
        n_trees=bag.n_trees,
        bounds=leaf_bounds,
        n_rows=xp.empty(n_leaves, dtype="int32"),
        weight=None if has_labels else xp.empty(n_leaves, dtype="float64"),
        mean=None if has_labels else xp.empty(n_leaves, dtype="float64"),
        deviation=None if has_labels else xp.empty(n_leaves, dtype="float64"),
        n_cells=xp.empty(n_leaves, dtype="int32") if has_labels else None,
        cell_label=xp.empty(n_positions, dtype="int32") if has_labels else None,
        cell_weight=xp.empty(n_positions, dtype="float64") if has_labels else None,
    )
    summary, grid = kernels.pack("Summary", out), n_blocks(n_leaves)

    big = xp.empty(min(n_leaves, n_positions // tuning.small_leaf_rows), dtype="int32")
    big_totals = xp.zeros(2, dtype="int32")
    arguments = summary, n_leaves, tuning.small_leaf_rows, big, big_totals
    kernels.launch("summarise_small", grid, THREADS, *arguments)
    n_big, n_big_rows = runtime.to_host(big_totals).tolist()
    if n_big:
        few_enough = 2048 * runtime.limits.n_multiprocessors // n_big
        n_threads = min(1024, 32 * n_blocks(max(n_big_rows // n_big // 4, few_enough, 1), 32))
        kernels.launch("summarise_big", n_big, n_threads, summary, big)
    if not has_labels:
        return MeanLeaves(out.n_rows, out.weight, out.mean, out.deviation)

    cell_start = running_total(runtime, out.n_cells)
    n_cells = last(runtime, cell_start)
    label, weight = xp.empty(n_cells, dtype="int32"), xp.empty(n_cells, dtype="float64")
    kernels.launch("pack_cells", grid, THREADS, summary, n_leaves, cell_start, label, weight)
    return ClassLeaves(out.n_rows, out.n_cells, label, weight)
