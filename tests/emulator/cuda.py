"""Stands in for `cupy.cuda` and `cupy.RawModule`: two small GPUs that run kernels on the CPU."""

import contextlib
import ctypes
import random
import threading
import time
import weakref
from collections import Counter
from types import SimpleNamespace

from . import build

N_DEVICES = 2
SECONDS_PER_LAUNCH = 60
LIMITS = {
    "MultiProcessorCount": 2,
    "MaxSharedMemoryPerBlockOptin": 48 << 10,
    "L2CacheSize": 4 << 20,
}

tally = Counter()  # of "array operations", of "waits" for the device, and of "launches"
order = random.Random(0)  # in which blocks, warps and lanes run
_thread = threading.local()


class KernelError(RuntimeError):
    """A kernel did something that would fail, hang or corrupt memory on a GPU."""


class Capacity:
    """Device memory that runs out. It counts what `empty` makes while it is `current`."""

    current = None

    def __init__(self, n_bytes):
        self.n_bytes, self.used, self.peak = n_bytes, 0, 0

    def take(self, n_bytes, owner):
        if self.used + n_bytes > self.n_bytes:
            raise MemoryError(f"{n_bytes} bytes do not fit beside {self.used} of {self.n_bytes}.")
        self.used += n_bytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(owner, self._give_back, n_bytes)

    def _give_back(self, n_bytes):
        self.used -= n_bytes


def current_device():
    return getattr(_thread, "device", 0)


class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else getattr(device, "id", device)
        self._before = []

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        self._before.append(current_device())
        _thread.device = self.id
        return self

    def __exit__(self, *error):
        _thread.device = self._before.pop()

    def synchronize(self):
        tally["waits"] += 1


class Event:
    def record(self):
        self.seconds = time.perf_counter()

    def synchronize(self):
        tally["waits"] += 1


def get_elapsed_time(start, stop):
    return 1e3 * (stop.seconds - start.seconds)


class MemoryPool:
    """Keeps nothing: arrays are NumPy's, and are freed with their last reference."""

    def get_limit(self):
        return 0

    free_bytes = used_bytes = free_all_blocks = get_limit


def get_allocator():
    return getattr(_thread, "allocator", None)


@contextlib.contextmanager
def using_allocator(allocator):
    before, _thread.allocator = get_allocator(), allocator
    try:
        yield
    finally:
        _thread.allocator = before


def _memory_info():
    capacity = Capacity.current or Capacity(1 << 30)
    return capacity.n_bytes - capacity.used, capacity.n_bytes


nvrtc = SimpleNamespace(getVersion=lambda: (0, 0))
runtime = SimpleNamespace(
    **{f"cudaDevAttr{name}": name for name in LIMITS},
    deviceGetAttribute=lambda name, device: LIMITS[name],
    deviceSynchronize=lambda: Device().synchronize(),
    free=lambda address: None,
    getDevice=current_device,
    getDeviceCount=lambda: N_DEVICES,
    memGetInfo=_memory_info,
)


class RawModule:
    def __init__(self, code, options):
        self._code = code

    def compile(self):
        self._library = build.compile_kernels(self._code)

    def get_function(self, name):
        return _RawKernel(name, _Entry.in_dll(self._library, f"emulated_{name}"), self._code)


class _Entry(ctypes.Structure):
    """The first fields of `emulator::Kernel`."""

    _fields_ = (
        ("call", ctypes.c_void_p),
        ("argument_bytes", ctypes.c_ulong),
        ("max_threads", ctypes.c_int),
    )


class _RawKernel:
    shared_size_bytes = 0

    def __init__(self, name, entry, source):
        self._name, self._entry, self.source = name, entry, source

    def __call__(self, grid, block, args, shared_mem):
        name, entry, (n_blocks,), (n_threads,) = self._name, self._entry, grid, block
        data = b"".join([arg.tobytes() for arg in args])
        if len(data) != entry.argument_bytes:
            raise KernelError(
                f"{name} takes {entry.argument_bytes} bytes of arguments, got {len(data)}."
            )
        if n_threads > entry.max_threads:
            raise KernelError(
                f"{name} has launch bounds of {entry.max_threads} threads, got {n_threads}."
            )
        tally["launches"] += 1
        sizes = n_blocks, n_threads, data, shared_mem
        problem = build.scheduler().emulator_launch(
            ctypes.addressof(entry), *sizes, order.getrandbits(64), SECONDS_PER_LAUNCH
        )
        if problem:
            raise KernelError(f"{name}: {problem.decode()}.")
