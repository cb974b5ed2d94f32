"""One GPU: its arrays, its limits, and unchecked launches for `Kernels` to call."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.backends.cuda import memory

# No fused multiply-add, so that the kernels round exactly as the CPU backends do.
COMPILE_OPTIONS = ("--fmad=false", "--std=c++17", "-lineinfo")

# Kernel name, threads per block, and the events recorded before and after the launch.
TimedLaunch = tuple[str, int, Any, Any]


@dataclass(frozen=True)
class Limits:
    """The sizes of a device that launches are planned around."""

    n_multiprocessors: int
    shared_bytes: int  # the opt-in maximum per block, static and dynamic together
    l2_bytes: int


@dataclass(frozen=True)
class _Function:
    name: str
    kernel: Any  # cupy.RawKernel
    max_dynamic_shared_bytes: int


class Runtime:
    """A GPU driven through CuPy, on the calling thread's current stream.

    The methods select the device themselves. The functions of `xp` use CuPy's current device, so
    call those inside a `job`.
    """

    timeline: list[TimedLaunch] | None = None  # set it to a list to have every launch timed

    def __init__(self, device_index: int = 0) -> None:
        self._cupy: Any = importlib.import_module("cupy")
        self.xp: Any = importlib.import_module("array_api_compat.cupy")
        self.device_index = device_index
        self.name = f"cuda:{device_index}"  # runtimes of one name share compiled kernels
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
        """A host or device array as a C-contiguous device array, copied only if needed."""
        with self.device:
            if isinstance(array, np.ndarray):
                array = memory.upload(self._cupy, array)
            return self._cupy.asarray(array, order="C")

    def to_host(self, array: Any) -> np.ndarray:
        """Waits for the work that was queued before."""
        with self.device:
            host: np.ndarray = self._cupy.asnumpy(array)
        return host

    def holds(self, array: Any) -> bool:
        return isinstance(array, self._cupy.ndarray) and array.device.id == self.device_index

    def job(self, is_private: bool) -> AbstractContextManager[None]:
        """Make the device current. A private job's memory goes back to the driver afterwards."""
        return memory.job(self._cupy, self.device, is_private)

    def lasting(self) -> AbstractContextManager[None]:
        """Make the device current, and allocate arrays that return their memory when dropped."""
        return memory.lasting(self._cupy, self.device)

    def free_bytes(self) -> int:
        with self.device:
            return memory.free_bytes(self._cupy)

    def synchronize(self) -> None:
        self.device.synchronize()

    def address(self, array: Any) -> int:
        """Of an array's first element. Refuses one that is not on this device."""
        if not isinstance(array, self._cupy.ndarray):
            raise TypeError(
                f"expected a device array or None, got {type(array).__name__}. "
                "Copy it with runtime.to_device."
            )
        pointer = array.data
        address: int = pointer.ptr
        if address and pointer.device_id != self.device_index:
            raise ValueError(
                f"the array is on GPU {pointer.device_id}, not GPU {self.device_index}. "
                "Copy it with runtime.to_device."
            )
        return address

    def compile(self, source: str) -> Any:
        with self.device:
            self._cupy.cuda.runtime.free(0)  # gives a new thread the context that loading needs
            module = self._cupy.RawModule(code=source, options=COMPILE_OPTIONS)
            module.compile()
        return module

    def function(self, module: Any, name: str) -> _Function:
        with self.device:
            self._cupy.cuda.runtime.free(0)
            kernel = module.get_function(name)
            # Opting in once spares launches from racing to raise the ceiling. It reserves
            # nothing: occupancy follows the bytes that each launch asks for.
            available = self.limits.shared_bytes - kernel.shared_size_bytes
            kernel.max_dynamic_shared_size_bytes = available
        return _Function(name, kernel, available)

    def launch(
        self,
        function: _Function,
        n_blocks: int,
        n_threads: int,
        args: tuple[Any, ...],
        shared_bytes: int,
    ) -> None:
        """Queue a kernel. Each argument is a NumPy scalar or one-element array, passed by value."""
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
        self.timeline.append((function.name, n_threads, start, stop))


def concatenate(runtime: Runtime, arrays: Sequence[Any], copy: bool = False) -> Any:
    """Join contiguous device arrays with plain copies, which need no kernel to be compiled."""
    if len(arrays) == 1 and not copy:
        return arrays[0]
    stops = np.cumsum([array.shape[0] for array in arrays]).tolist()
    joined = runtime.xp.empty((stops[-1], *arrays[0].shape[1:]), dtype=arrays[0].dtype)
    for array, stop in zip(arrays, stops, strict=True):
        runtime.xp.copyto(joined[stop - array.shape[0] : stop], array)
    return joined
