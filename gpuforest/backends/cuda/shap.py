"""Shapley values. Specification: backends/array/shap.py"""

from types import SimpleNamespace

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import NO_RANKING
from gpuforest.backends.cuda.tuning import Tuning, n_blocks
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.shap import LANES, Paths

_WARP, _THREADS = 32, 128
_NODE_WORDS, _BELOW = 4, 3  # as in shap.cu


def add_shapley(
    runtime: Runtime, tuning: Tuning, paths: Paths, columns: Array, parts: slice, sums: Array
) -> None:
    xp, (n_features, n_rows) = runtime.xp, columns.shape
    kernels = Kernels(runtime, "shap.cu", LANES=LANES, CATEGORIES=int(paths.ranking is not None))
    packed = kernels.pack("Paths", paths), kernels.pack("Ranking", paths.ranking or NO_RANKING)
    n_tiles = (parts.stop - parts.start) * n_blocks(n_rows, _WARP // LANES)
    words, n_numbers = paths.n_levels * _WARP, _BELOW + paths.width
    tile_bytes = words * (4 * _NODE_WORDS + 8 * n_numbers)
    room = min(tuning.shap_stack_bytes, runtime.free_bytes() // 2)
    at_once = max(1, min(n_tiles, room // tile_bytes))
    job = SimpleNamespace(
        columns=columns,
        n_features=n_features,
        n_rows=n_rows,
        first_part=parts.start,
        sums=sums,
        nodes=xp.empty(at_once * words * _NODE_WORDS, dtype="int32"),
        numbers=xp.empty(at_once * words * n_numbers, dtype="float64"),
    )
    for tiles in runs(n_tiles, at_once):
        job.first_tile, job.n_tiles = tiles.start, tiles.stop - tiles.start
        kernels.launch(
            "add_shapley", n_blocks(job.n_tiles * _WARP, _THREADS), _THREADS, *packed, job
        )
        runtime.synchronize()  # or Ctrl-C would wait for all the launches in the queue
