"""Where device memory comes from, and when it goes back.

CuPy's default pool keeps what it has once allocated, out of reach of other libraries and processes.
So a job's scratch comes from a pool of its own, and a model's arrays straight from the driver. A
limit set on the default pool still applies to the scratch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_FIRST_BLOCK_BYTES = 2**26  # small arrays are cut from it, since each call to the driver is slow


class _ScratchPool:
    def __init__(self, cupy: Any) -> None:
        self._cupy, self.pool = cupy, cupy.cuda.MemoryPool()
        default = cupy.get_default_memory_pool()
        if default.get_limit():
            self.pool.set_limit(size=max(1, default.get_limit() - default.used_bytes()))
        elif cupy.cuda.runtime.memGetInfo()[0] > 16 * _FIRST_BLOCK_BYTES:
            self.pool.malloc(_FIRST_BLOCK_BYTES)

    def __del__(self) -> None:
        # CuPy's pool would hold its blocks until the garbage collector finds it.
        self.pool.free_all_blocks()

    def __call__(self, n_bytes: int) -> Any:
        cuda = self._cupy.cuda
        try:
            pointer = self.pool.malloc(n_bytes)
        except MemoryError:
            self._cupy.get_default_memory_pool().free_all_blocks()
            pointer = self.pool.malloc(n_bytes)
        if n_bytes == 0:
            return pointer
        # An array that outlives the job keeps the pool, and so its own memory, alive.
        owners = (self, pointer)
        return cuda.MemoryPointer(
            cuda.UnownedMemory(pointer.ptr, n_bytes, owners, pointer.device_id), 0
        )


@contextmanager
def job(cupy: Any, device: Any, is_private: bool) -> Iterator[None]:
    with device:
        if not is_private or isinstance(cupy.cuda.get_allocator(), _ScratchPool):
            yield
            return
        scratch = _ScratchPool(cupy)
        try:
            with cupy.cuda.using_allocator(scratch):
                yield
        finally:
            scratch.pool.free_all_blocks()


@contextmanager
def lasting(cupy: Any, device: Any) -> Iterator[None]:
    pools = _pools(cupy)

    def allocate(n_bytes: int) -> Any:
        for _ in range(2):
            try:
                return cupy.cuda.MemoryPointer(cupy.cuda.Memory(n_bytes), 0)
            except cupy.cuda.runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
            for pool in pools:
                pool.free_all_blocks()
        raise MemoryError(f"Out of GPU memory allocating {n_bytes:,} bytes for the model.")

    with device, cupy.cuda.using_allocator(allocate):
        yield


def free_bytes(cupy: Any) -> int:
    """What the current device could still allocate, counting the pools' idle blocks."""
    pools = _pools(cupy)
    free = cupy.cuda.runtime.memGetInfo()[0] + sum(pool.free_bytes() for pool in pools)
    limit = pools[-1].get_limit()
    return int(min(free, limit - pools[-1].used_bytes()) if limit else free)


def upload(cupy: Any, array: np.ndarray) -> Any:
    """Copy to the current device. A column-major array stays so, for the GPU to transpose.

    `cupy.asarray` would stage the whole array in pinned host memory, and keep that.
    """
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        array = np.ascontiguousarray(array)
    on_device = cupy.empty(array.shape, array.dtype, order="C" if array.flags.c_contiguous else "F")
    if array.size:
        on_device.set(np.asarray(array))
    return on_device


def _pools(cupy: Any) -> list[Any]:
    """The default pool, and then the running job's."""
    allocator = cupy.cuda.get_allocator()
    own = [allocator.pool] if isinstance(allocator, _ScratchPool) else []
    return [cupy.get_default_memory_pool(), *own]
