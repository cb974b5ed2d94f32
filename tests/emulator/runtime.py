"""The `Runtime` that runs kernels on the CPU."""

import contextlib
import ctypes
import random
import time

import numpy as np

from gpuforest.backends.cuda.runtime import Limits

from . import arrays, build
from .arrays import DeviceArray


class KernelError(RuntimeError):
    """A kernel did something that would fail, hang or corrupt memory on a GPU."""


class _Kernel(ctypes.Structure):
    """The first fields of `emulator::Kernel`."""

    _fields_ = (
        ("call", ctypes.c_void_p),
        ("argument_bytes", ctypes.c_ulong),
        ("max_threads", ctypes.c_int),
    )


class EmulatedRuntime:
    """A small imaginary GPU. `seed` picks the order in which blocks, warps and lanes run."""

    xp = arrays.xp
    name = device_key = "emulator"

    def __init__(
        self,
        n_multiprocessors=2,
        shared_bytes=48 << 10,
        l2_bytes=4 << 20,
        free_bytes=1 << 30,
        seed=0,
        seconds_per_launch=60,
    ):
        self.limits = Limits(n_multiprocessors, shared_bytes, l2_bytes)
        self.timeline = None  # holds clock readings in place of events
        self._free_bytes = free_bytes
        self._random = random.Random(seed)
        self._seconds_per_launch = seconds_per_launch

    def to_device(self, array):
        if isinstance(array, DeviceArray) and array.flags.c_contiguous:
            return array
        return arrays.copy_to_device(np.asarray(array))

    def to_host(self, array):
        return np.array(array, order="C")

    def holds(self, array):
        return isinstance(array, DeviceArray)

    def job(self, is_private):
        return contextlib.nullcontext()

    def lasting(self):
        return contextlib.nullcontext()

    def free_bytes(self):
        capacity = arrays.Capacity.current
        return self._free_bytes if capacity is None else capacity.n_bytes - capacity.used

    def synchronize(self):
        pass

    def address(self, array):
        if not isinstance(array, DeviceArray):
            raise TypeError(
                f"expected a device array or None, got {type(array).__name__}. "
                "Copy it with runtime.to_device."
            )
        return array.ctypes.data

    def compile(self, source):
        return build.compile_kernels(source)

    def function(self, module, name):
        return name, _Kernel.in_dll(module, f"emulated_{name}")

    def launch(self, function, n_blocks, n_threads, args, shared_bytes):
        name, kernel = function
        data = b"".join([arg.tobytes() for arg in args])
        if len(data) != kernel.argument_bytes:
            raise KernelError(
                f"{name} takes {kernel.argument_bytes} bytes of arguments, got {len(data)}."
            )
        if n_threads > kernel.max_threads:
            raise KernelError(
                f"{name} has launch bounds of {kernel.max_threads} threads, got {n_threads}."
            )
        start = time.perf_counter()
        problem = build.scheduler().emulator_launch(
            ctypes.addressof(kernel),
            n_blocks,
            n_threads,
            data,
            shared_bytes,
            self._random.getrandbits(64),
            self._seconds_per_launch,
        )
        if problem:
            raise KernelError(f"{name}: {problem.decode()}.")
        if self.timeline is not None:
            self.timeline.append((name, n_threads, start, time.perf_counter()))
