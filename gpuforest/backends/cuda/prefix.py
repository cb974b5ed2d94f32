"""Running totals on the device. CuPy's own take seconds to compile on first use."""

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.elementwise import Array

_STRIP = 1024  # as in prefix.cu


def running_total(runtime: Runtime, values: Array) -> Array:
    """The int64 sums of values[:0], values[:1], ... values[:n], for non-empty int32 values."""
    strip_start = _strip_starts(runtime, values, counts_nonzero=False)
    sums = runtime.xp.empty(values.size + 1, dtype="int64")
    _launch(runtime, "write_running_total", values, strip_start, sums)
    return sums


def nonzero_places(runtime: Runtime, values: Array, leaves_ranks: bool = False) -> Array:
    """Where fewer than 2^31 int32 values are not zero. It may replace each by its rank."""
    strip_start = _strip_starts(runtime, values, counts_nonzero=True)
    places = runtime.xp.empty(last(runtime, strip_start), dtype="int32")
    _launch(runtime, "write_nonzero", values, strip_start, leaves_ranks, places)
    return places


def last(runtime: Runtime, values: Array) -> int:
    return int(runtime.to_host(values[-1:])[0])


def _strip_starts(runtime: Runtime, values: Array, counts_nonzero: bool) -> Array:
    n_strips = n_blocks(values.size, _STRIP)
    totals = runtime.xp.empty(n_strips + 1, dtype="int64")
    _launch(runtime, "total_strips", values, counts_nonzero, totals)
    n_threads = min(1024, 32 * n_blocks(n_strips, 32))
    Kernels(runtime, "prefix.cu").launch("accumulate_strips", 1, n_threads, totals, n_strips)
    return totals


def _launch(runtime: Runtime, name: str, values: Array, *args: object) -> None:
    grid = n_blocks(values.size, _STRIP * THREADS // 32)
    Kernels(runtime, "prefix.cu").launch(name, grid, THREADS, values, values.size, *args)
