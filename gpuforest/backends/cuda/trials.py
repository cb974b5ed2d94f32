"""Walk each tree's own rows, and shuffle features. Specification: backends/array/trials.py"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.layout import Layout
from gpuforest.backends.cuda.predict import walk_defines
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import NO_RANKING, cells_of
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.trials import Scoring, Trial

_SHARED_CELLS = 2**10
_ROWS_PER_THREAD = 4


def trial_leaves(runtime: Runtime, layout: Layout, X: Array, trial: Trial) -> Array:
    leaves = runtime.xp.empty(trial.rows.size, dtype="int32")
    _launch(runtime, "trial_leaves", layout, X, trial, leaves)
    return leaves


def shuffled_losses(
    runtime: Runtime, layout: Layout, X: Array, trial: Trial, shifts: Array, scoring: Scoring
) -> Array:
    sums = runtime.xp.zeros((trial.n_trees, X.shape[1], scoring.n_cells), dtype="int64")
    n_shared = min(_SHARED_CELLS, X.shape[1] * scoring.n_cells)
    arguments = runtime.to_device(shifts), scoring, n_shared, sums
    _launch(runtime, "shuffled_losses", layout, X, trial, *arguments, shared_bytes=8 * n_shared)
    return sums


def _launch(
    runtime: Runtime,
    name: str,
    layout: Layout,
    X: Array,
    trial: Trial,
    *arguments: Any,
    shared_bytes: int = 0,
) -> None:
    values, stored = cells_of(X)
    kernels = Kernels(runtime, "trials.cu", **walk_defines(layout, X))
    per_tree = max(1, n_blocks(np.diff(trial.tree_start).max(), _ROWS_PER_THREAD * THREADS))
    fields = SimpleNamespace(
        X=values,
        stored=stored,
        n_features=X.shape[1],
        first_tree=trial.first_tree,
        rows=trial.rows,
        tree_start=runtime.to_device(trial.tree_start),
        blocks_per_tree=per_tree,
    )
    arguments = fields, layout, layout.ranking or NO_RANKING, *arguments
    kernels.launch(name, trial.n_trees * per_tree, THREADS, *arguments, shared_bytes=shared_bytes)
