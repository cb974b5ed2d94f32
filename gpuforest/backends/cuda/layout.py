"""Lay a forest out for walking, as `core/layout.py` describes.

A leaf has a link of 0, and the payload `leaf` or `~label`.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.predict import Cells, has_cells, leaf_cells
from gpuforest.backends.array.walk import ranking_beside
from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.prefix import running_total
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.categories import Ranking
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.layout import Shape, layout_shape, node_start


class Layout(NamedTuple):
    """The struct of layout.cuh, and what the host needs to plan a walk."""

    nodes: Array
    feature_bits: int
    leaf_start: Array
    n_classes: int
    cell_start: Array | None
    label: Array | None
    amount: Array
    is_wide: bool
    tree_nodes: Array  # (n_trees,) on the host
    ranking: Ranking | None


def prepared_bytes(forest: Forest, X: Array) -> int:
    """What the forest and its layout for X take on a device."""
    node_bytes = 16 if layout_shape(forest, X.dtype, numbers_leaves=False).is_wide else 8
    cell_bytes = 8 * (forest.n_leaves + forest.leaves.weight.size) if has_cells(forest) else 0
    n_ranks = 0 if forest.level_orders is None else forest.level_orders.ranks.size
    return forest.n_wide_bytes + 2 * node_bytes * forest.n_leaves + cell_bytes + 4 * n_ranks


def lay_out(runtime: Runtime, forest: Forest, shape: Shape) -> Layout:
    """For a forest whose arrays are on this device."""
    xp, leaves = runtime.xp, forest.leaves
    kernels = Kernels(runtime, "layout.cu", WIDE=int(shape.is_wide))
    starts, has_labels = node_start(forest), has_cells(forest)

    def find_cells() -> Cells:
        if forest.n_targets > 1:
            return leaf_cells(forest)
        cell_start = running_total(runtime, leaves.n_cells)
        share = xp.empty(leaves.weight.size, dtype="float64")
        arguments = cell_start, forest.n_leaves, leaves.weight, share
        kernels.launch("weights_to_shares", n_blocks(forest.n_leaves), THREADS, *arguments)
        return Cells(cell_start, leaves.label, share)

    cell_start, label, amount = (
        forest.cached("cells", find_cells) if has_labels else (None, None, leaves.mean)
    )
    layout = Layout(
        nodes=xp.empty((int(starts[-1]), 2), dtype="int64" if shape.is_wide else "int32"),
        feature_bits=shape.feature_bits,
        leaf_start=runtime.to_device(forest.leaf_start),
        n_classes=forest.n_outputs if has_labels else 0,
        cell_start=cell_start,
        label=label,
        amount=amount,
        is_wide=shape.is_wide,
        tree_nodes=np.diff(starts),
        ranking=ranking_beside(forest),
    )
    per_tree = n_blocks(starts[-1] // forest.n_trees, 4 * THREADS)
    arguments = forest.branches, layout, per_tree, has_labels and not shape.numbers_leaves
    kernels.launch("fill_nodes", forest.n_trees * per_tree, THREADS, *arguments)
    runtime.synchronize()  # other threads may walk it on other streams
    return layout
