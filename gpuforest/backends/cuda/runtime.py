"""What the CUDA backend needs from a device, and the CuPy implementation of it."""

from __future__ import annotations

import importlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

# No fused multiply-add, so that the kernels round exactly as the CPU backends do.
COMPILE_OPTIONS = ("--fmad=false", "--std=c++17", "-lineinfo")

# Kernel name, number of blocks, and the events recorded before and after the launch.
TimedLaunch = tuple[str, int, Any, Any]


@dataclass(frozen=True)
class Limits:
    """The sizes of a device that launches are planned around."""

    n_multiprocessors: int
    shared_bytes: int  # the opt-in maximum per block, static and dynamic together
    l2_bytes: int


class Runtime(Protocol):
    """One device: its arrays, its limits, and unchecked launches for `Kernels` to call."""

    xp: Any  # the array namespace
    limits: Limits
    device_key: Hashable  # runtimes with equal keys share arrays and compiled kernels
    timeline: list[TimedLaunch] | None  # set it to a list to have every launch timed

    def to_device(self, array: Any) -> Any:
        """Return a host or device array as a C-contiguous device array, copying only if needed."""

    def to_host(self, array: Any) -> np.ndarray:
        """Return a device array as a NumPy array, once the work queued before it is done."""

    def free_bytes(self) -> int:
        """Return the free device memory, counting what the memory pool has cached."""

    def synchronize(self) -> None:
        """Wait for the queued work."""

    def address(self, array: Any) -> int:
        """Return the address of an array's first element; refuse one that is not on this device."""

    def compile(self, source: str) -> Any:
        """Compile a self-contained source to a module."""

    def function(self, module: Any, name: str) -> Any:
        """Look up a kernel in a module."""

    def launch(
        self, function: Any, n_blocks: int, n_threads: int, args: tuple[Any, ...], shared_bytes: int
    ) -> None:
        """Queue a kernel. Each argument is a NumPy scalar or one-element array, passed by value."""


@dataclass(frozen=True)
class _CupyFunction:
    name: str
    kernel: Any  # cupy.RawKernel
    max_dynamic_shared_bytes: int


class CupyRuntime:
    """A GPU driven through CuPy, on the calling thread's current stream.

    The methods select the device themselves. The functions of `xp` use CuPy's current device, so
    call those inside `with runtime.device:`.
    """

    def __init__(self, device_index: int = 0) -> None:
        self._cupy: Any = importlib.import_module("cupy")
        self.xp: Any = importlib.import_module("array_api_compat.cupy")
        self.device_index = device_index
        self.device_key: Hashable = f"cuda:{device_index}"
        self.timeline: list[TimedLaunch] | None = None
        cuda = self._cupy.cuda.runtime
        self._current_device_index = cuda.getDevice
        self.limits = Limits(
            cuda.deviceGetAttribute(cuda.cudaDevAttrMultiProcessorCount, device_index),
            cuda.deviceGetAttribute(cuda.cudaDevAttrMaxSharedMemoryPerBlockOptin, device_index),
            cuda.deviceGetAttribute(cuda.cudaDevAttrL2CacheSize, device_index),
        )

    @property
    def device(self) -> Any:
        """A context manager that makes this device current; a new one, as threads cannot share."""
        return self._cupy.cuda.Device(self.device_index)

    def to_device(self, array: Any) -> Any:
        with self.device:
            # Two steps, so that a column-major host array is transposed by the GPU, not the CPU.
            return self._cupy.asarray(self._cupy.asarray(array), order="C")

    def to_host(self, array: Any) -> np.ndarray:
        with self.device:
            host: np.ndarray = self._cupy.asnumpy(array)
        return host

    def free_bytes(self) -> int:
        with self.device:
            free, _ = self._cupy.cuda.runtime.memGetInfo()
            # A pool's allocator is its bound `malloc`; other allocators cache nothing we can see.
            pool = getattr(self._cupy.cuda.get_allocator(), "__self__", None)
            cached = pool.free_bytes() if isinstance(pool, self._cupy.cuda.MemoryPool) else 0
        return int(free + cached)

    def synchronize(self) -> None:
        self.device.synchronize()

    def address(self, array: Any) -> int:
        if not isinstance(array, self._cupy.ndarray):
            raise TypeError(
                f"expected a device array or None, got {type(array).__name__}. "
                "Copy it with runtime.to_device."
            )
        memory = array.data
        address: int = memory.ptr
        if address and memory.device_id != self.device_index:
            raise ValueError(
                f"the array is on GPU {memory.device_id}, not GPU {self.device_index}. "
                "Copy it with runtime.to_device."
            )
        return address

    def compile(self, source: str) -> Any:
        with self.device:
            self._cupy.cuda.runtime.free(0)  # gives a new thread the context that loading needs
            module = self._cupy.RawModule(code=source, options=COMPILE_OPTIONS)
            module.compile()
        return module

    def function(self, module: Any, name: str) -> _CupyFunction:
        with self.device:
            self._cupy.cuda.runtime.free(0)
            kernel = module.get_function(name)
            # Opting in once spares launches from racing to raise the ceiling. It reserves
            # nothing: occupancy follows the bytes that each launch asks for.
            available = self.limits.shared_bytes - kernel.shared_size_bytes
            kernel.max_dynamic_shared_size_bytes = available
        return _CupyFunction(name, kernel, available)

    def launch(
        self,
        function: _CupyFunction,
        n_blocks: int,
        n_threads: int,
        args: tuple[Any, ...],
        shared_bytes: int,
    ) -> None:
        if self._current_device_index() != self.device_index:
            with self.device:
                self.launch(function, n_blocks, n_threads, args, shared_bytes)
            return
        if shared_bytes > function.max_dynamic_shared_bytes:
            raise ValueError(
                f"Kernel {function.name} asks for {shared_bytes} bytes of dynamic shared memory, "
                f"but its static shared memory leaves {function.max_dynamic_shared_bytes}."
            )
        if self.timeline is None:
            function.kernel((n_blocks,), (n_threads,), args, shared_mem=shared_bytes)
            return
        start, stop = self._cupy.cuda.Event(), self._cupy.cuda.Event()
        start.record()
        function.kernel((n_blocks,), (n_threads,), args, shared_mem=shared_bytes)
        stop.record()
        self.timeline.append((function.name, n_blocks, start, stop))
