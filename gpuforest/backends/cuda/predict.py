"""Walk rows down the trees. Specification: backends/array/predict.py"""

from types import SimpleNamespace

import numpy as np

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.layout import Layout
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import NO_RANKING, cells_of
from gpuforest.backends.cuda.tuning import Tuning, n_blocks
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array

_LEAF_NUMBERS, _MEANS, _TWO_CLASSES, _CLASSES = range(4)  # as in predict.cu


def walk_defines(layout: Layout, X: Array) -> dict[str, int]:
    """What every kernel that walks these rows down this layout is compiled for."""
    return {
        "WIDE": int(layout.is_wide),
        "DOUBLE_INPUT": int(X.dtype == np.float64),
        "SPARSE": int(cells_of(X)[0] is not X),
        "CATEGORIES": int(layout.ranking is not None),
    }


def find_leaves(runtime: Runtime, tuning: Tuning, layout: Layout, X: Array) -> Array:
    n_trees = len(layout.tree_nodes)
    leaves = runtime.xp.empty((X.shape[0], n_trees), dtype="int32")
    walk(runtime, tuning, layout, X, slice(0, n_trees), leaves=leaves)
    return leaves


def walk(
    runtime: Runtime,
    tuning: Tuning,
    layout: Layout,
    X: Array,
    trees: slice,
    counts: Array | None = None,
    sums: Array | None = None,
    leaves: Array | None = None,
) -> None:
    """Add to `sums`, or fill `leaves`."""
    (n_rows, n_features), (values, stored) = X.shape, cells_of(X)
    key_bytes, tree_nodes = 8 if layout.is_wide else 4, layout.tree_nodes[trees]
    trees_staged = tuning.staged_tree_bytes // (2 * key_bytes * int(tree_nodes.max()))
    tree_bytes = tuning.staged_tree_bytes if trees_staged else 0
    row_room = min(tuning.staged_row_bytes, runtime.limits.shared_bytes - tree_bytes)
    n_threads = tuning.walk_threads
    if n_threads * n_features * key_bytes > row_room >= n_threads * n_features * key_bytes // 2:
        n_threads //= 2
    row_bytes = n_threads * n_features * key_bytes
    row_bytes = row_bytes if row_bytes <= row_room else 0
    output = {0: _MEANS, 2: _TWO_CLASSES}.get(layout.n_classes, _CLASSES)
    kernels = Kernels(
        runtime,
        "predict.cu",
        **walk_defines(layout, X),
        THREADS=n_threads,
        OUTPUT=_LEAF_NUMBERS if sums is None else output,
        STAGES_ROWS=int(row_bytes > 0),
        STAGES_TREES=int(trees_staged > 0),
    )

    # Where rows come in several waves of blocks, each launch takes trees that the L2 cache holds.
    n_trees = per_launch = len(tree_nodes)
    if n_rows > 1024 * runtime.limits.n_multiprocessors:
        cached = tuning.walk_l2_share * runtime.limits.l2_bytes
        per_launch = max(4, int(cached / (2 * key_bytes * tree_nodes.mean())))
    packed = kernels.pack("Layout", layout), kernels.pack("Ranking", layout.ranking or NO_RANKING)
    for group in runs(n_trees, per_launch):
        fields = SimpleNamespace(
            X=values,
            stored=stored,
            n_rows=n_rows,
            n_features=n_features,
            first_tree=trees.start + group.start,
            stop_tree=trees.start + group.stop,
            trees_staged=trees_staged or n_trees,
            counts=None if counts is None else counts[group],
            sums=sums,
            leaves=leaves,
            n_trees=n_trees,
        )
        grid, shared_bytes = n_blocks(n_rows, n_threads), row_bytes + tree_bytes
        kernels.launch("walk_trees", grid, n_threads, fields, *packed, shared_bytes=shared_bytes)
