"""Choose the backend for a job from `device`, `backend` and `n_jobs`."""

import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache, partial
from typing import Any

import joblib

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.sparse import is_on_host, is_scipy_sparse

# A job's size is its rows x trees. A warm GPU draws level with the CPU at about 20,000 for a fit
# and 30,000 for a predict (docs/benchmarks.md); the margin is for jobs of fewer trees.
_GPU_FIT_SIZE = 100_000
_GPU_PREDICT_SIZE = 100_000
_THREADED_FIT_CELLS = 100_000
_THREADED_PREDICT_SIZE = 50_000
_COST_OF_A_STORED_CELL = 8  # in cells of a dense table; its rows and columns count as cells too

_INSTALL_HINT = (
    "It needs an NVIDIA driver, and CuPy for that driver's CUDA version: install gpuforest with "
    "the extra [cuda12] or [cuda13]. To run without a GPU, pass device='cpu' or device='auto'."
)
_PROCESS_AT_IMPORT = os.getpid()
_avoids_kernels = ContextVar("avoids_kernels", default=False)


def fit_backend(
    device: str, backend: str, n_jobs: int | None, X: Array, n_trees: int, is_exact: bool = False
) -> Backend:
    """The backend that grows `n_trees` on a matrix. Exact splits have kernels on the CPU only."""
    gpu = _choose_gpu(device, X, X.shape[0] * n_trees >= _GPU_FIT_SIZE and not is_exact)
    n_cells = X.shape[0] * X.shape[1]
    if is_scipy_sparse(X):
        n_cells = min(n_cells, _COST_OF_A_STORED_CELL * (X.nnz + sum(X.shape)))
    return _open(gpu, backend, n_jobs, _useful_threads(n_cells * n_trees / _THREADED_FIT_CELLS))


def predict_backend(
    device: str, backend: str, n_jobs: int | None, X: Array, forest: Forest, cost: int = 1
) -> Backend:
    """The backend that walks a NumPy or CuPy matrix down a forest, or works `cost` times that."""
    size = X.shape[0] * forest.n_trees * cost
    gpu = _choose_gpu(device, X, size >= _GPU_PREDICT_SIZE)
    return _open(gpu, backend, n_jobs, _useful_threads(size / _THREADED_PREDICT_SIZE))


def walker_after(backend: Backend, X: Array, forest: Forest) -> Backend:
    """The backend of a fit, with only the threads that a walk of its rows repays."""
    walker, size = copy(backend), X.shape[0] * forest.n_trees
    n_threads = min(backend.workers.n_threads, _useful_threads(size / _THREADED_PREDICT_SIZE))
    walker.workers = Workers(n_threads)
    return walker


def host_workers(n_jobs: int | None, most_threads: int) -> Workers:
    """For NumPy's work on the host, whichever device the job is on."""
    return Workers(min(_n_threads(n_jobs), most_threads) if most_threads > 1 else 0)


def readable_by(backend: Backend, X: Array) -> Array:
    """X where the backend can read it: a GPU reads host and device arrays, a CPU only the first."""
    return X.get() if backend.device_name == "cpu" and not is_on_host(X) else X


@contextmanager
def without_kernels() -> Iterator[None]:
    """Within it, device="auto" starts no GPU and the CPU runs array code: nothing is loaded."""
    token = _avoids_kernels.set(True)
    try:
        yield
    finally:
        _avoids_kernels.reset(token)


def parse_device(device: object) -> tuple[str, int | None]:
    """For example "cuda:1" gives ("cuda", 1)."""
    match = isinstance(device, str) and re.fullmatch(r"(auto|cpu|cuda)|(cuda):([0-9]+)", device)
    if not match:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'. Got {device!r}.")
    return match[1] or match[2], int(match[3]) if match[3] else None


def why_no_gpu() -> str | None:
    """Why this process cannot use a GPU, or None if it can."""
    found = _count_gpus()
    return found if isinstance(found, str) else None


def _choose_gpu(device: str, X: Array, is_worth_it: bool) -> int | None:
    kind, index = parse_device(device)
    on_gpu = not is_on_host(X)
    if kind == "cpu":
        return None
    if kind == "auto" and not on_gpu:
        is_forked = os.getpid() != _PROCESS_AT_IMPORT
        is_worth_it = is_worth_it and not _avoids_kernels.get()
        # The CPU reads only a sparse table's stored cells; the kernels search for every cell.
        if not is_worth_it or is_scipy_sparse(X) or is_forked or why_no_gpu():
            return None
    n_gpus = _count_gpus()
    if isinstance(n_gpus, str):
        raise RuntimeError(f"device={device!r} found no usable GPU: {n_gpus} {_INSTALL_HINT}")
    if index is None:
        return int(X.device.id if on_gpu else _cupy().cuda.runtime.getDevice())
    if index >= n_gpus:
        raise ValueError(f"device={device!r} does not exist: GPUs are numbered 0 to {n_gpus - 1}.")
    return index


def _useful_threads(work: float) -> int:
    """For work in units of the least that repays threads at all.

    Each thread adds a fixed time under the GIL, so the best number grows as the root of the work.
    """
    return 0 if work < 1 else max(2, int(work**0.5))


def _open(gpu: int | None, backend: str, n_jobs: int | None, most_threads: int) -> Backend:
    # Imported on demand: each takes a while, and backend="array" must not need Numba.
    if gpu is not None:
        from gpuforest.backends.cuda.backend import CudaBackend, CupyArrayBackend
        from gpuforest.backends.cuda.runtime import Runtime

        open_host = partial(_open_host, backend, n_jobs, most_threads)
        return (CupyArrayBackend if backend == "array" else CudaBackend)(
            Runtime(gpu), open_host=open_host
        )
    return _open_host(backend, n_jobs, most_threads)


def _open_host(backend: str, n_jobs: int | None, most_threads: int) -> Backend:
    n_threads = min(_n_threads(n_jobs), most_threads) if most_threads else 0
    if backend == "array" or _avoids_kernels.get():
        return ArrayBackend(n_threads)
    from gpuforest.backends.numba.backend import NumbaBackend

    return NumbaBackend(n_threads)


def _n_threads(n_jobs: int | None) -> int:
    """None means every core that the process may use; negative numbers count back from there."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    n_cores = _n_cores(os.getpid())
    if n_jobs is None:
        # joblib sets this in its worker processes, so that together they do not oversubscribe.
        share = os.environ.get("NUMBA_NUM_THREADS", "")
        return max(1, min(n_cores, int(share))) if share.isdecimal() else n_cores
    return max(1, n_cores + 1 + n_jobs)


@cache
def _n_cores(process: int) -> int:
    return int(joblib.cpu_count())


def _cupy() -> Any:
    return importlib.import_module("cupy")


def _count_gpus() -> int | str:
    return _count_gpus_in(os.getpid())


@cache
def _count_gpus_in(process: int) -> int | str:
    """The number of GPUs, or the reason why there is none."""
    try:
        cupy = _cupy()
    except ImportError as error:
        return f"CuPy cannot be imported ({str(error).strip().splitlines()[0]})."
    try:
        n_gpus = int(cupy.cuda.runtime.getDeviceCount())
        cupy.cuda.runtime.getDevice()  # fails in a child forked after CUDA started
        cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        return f"CUDA did not start ({str(error).strip().splitlines()[0]})."
    return n_gpus or "CUDA sees no device."
