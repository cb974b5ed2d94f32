"""NumPy arrays that stand in for device memory, and their array namespace."""

import math
import types
import weakref

import array_api_compat.numpy as host_xp
import numpy as np
from array_api_compat.common import _helpers

from .build import scheduler

GUARD_BYTES = 256  # as in scheduler.cpp
ALIGNMENT = 256  # as cudaMalloc gives
DIRT = 0xA5
# Floats add up in no fixed order, and CuPy takes the maximum of float64 in float32.
_ATOMIC_DTYPES = (np.int32, np.uint32, np.uint64)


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


class DeviceArray(np.ndarray):
    """The only kind of array that the emulator passes to a kernel."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        """Refuse what CuPy refuses, or gets wrong."""
        outputs = options.get("out", ())
        _refuse_host_arrays(ufunc.__name__, (*inputs, *outputs))
        if method == "at" and inputs[0].dtype not in _ATOMIC_DTYPES:
            raise TypeError(f"CuPy has no exact {ufunc.__name__}.at for {inputs[0].dtype}.")
        if outputs:
            options["out"] = tuple(map(_as_host, outputs))
        result = getattr(ufunc, method)(*map(_as_host, inputs), **options)
        return outputs[0] if len(outputs) == 1 else _as_device(result)


def _as_host(value):
    return value.view(np.ndarray) if isinstance(value, DeviceArray) else value


def empty(shape, dtype=None, *, device=None):
    """Return dirty memory, between guard bytes that are checked after every launch."""
    dtype = np.dtype(dtype)
    n_bytes = int(math.prod(shape) if np.iterable(shape) else shape) * dtype.itemsize
    memory = np.full(n_bytes + 2 * GUARD_BYTES + ALIGNMENT, DIRT, np.uint8)
    if Capacity.current is not None:
        Capacity.current.take(n_bytes, memory)
    address = memory.ctypes.data
    offset = GUARD_BYTES + -address % ALIGNMENT
    array = DeviceArray(shape, dtype, memory, offset)
    scheduler().emulator_guard(address + offset, n_bytes)
    weakref.finalize(memory, scheduler().emulator_release, address + offset)
    return array


def copy_to_device(array):
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def _zeros(shape, dtype=None, *, device=None):
    array = empty(shape, dtype)
    array.fill(0)
    return array


def _empty_like(array, dtype=None, *, device=None):
    return empty(array.shape, array.dtype if dtype is None else dtype)


def _asarray(values, dtype=None, *, device=None, copy=None):
    array = host_xp.asarray(values, dtype=dtype, copy=copy)
    return array.view(DeviceArray) if isinstance(values, DeviceArray) else copy_to_device(array)


def _refuse_host_arrays(name, values):
    for value in values:
        if isinstance(value, (list, tuple)):
            _refuse_host_arrays(name, value)
        elif type(value) is np.ndarray:
            raise TypeError(f"xp.{name} got a host array, which CuPy would refuse.")


def _as_device(result):
    if type(result) is np.ndarray:
        return result.view(DeviceArray)
    if isinstance(result, tuple):
        items = [_as_device(item) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else tuple(items)
    return result


class _Namespace(types.ModuleType):
    """NumPy's array API, taking and returning device arrays."""

    def __getattr__(self, name):
        member = getattr(host_xp, name)
        if isinstance(member, type) or not callable(member):
            return member

        def on_device(*args, **kwargs):
            _refuse_host_arrays(name, (*args, *kwargs.values()))
            return _as_device(member(*args, **kwargs))

        setattr(self, name, on_device)
        return on_device


xp = _Namespace("emulated_xp")
vars(xp).update(empty=empty, empty_like=_empty_like, zeros=_zeros, asarray=_asarray)

# array_namespace takes any subclass of ndarray for NumPy, and offers no hook. Without this,
# `array_namespace(device_array).zeros(...)` would be a host array here but not on a GPU.
_namespace_of_class = _helpers._cls_to_namespace
_helpers._cls_to_namespace = lambda cls, *args: (
    (xp, None) if cls is DeviceArray else _namespace_of_class(cls, *args)
)
