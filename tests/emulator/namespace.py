"""The functions at the top of the stand-in for CuPy."""

import math
import weakref

import numpy as np

from .arrays import (
    UFUNC_METHODS,
    DeviceArray,
    apply_ufunc,
    as_argument,
    check_shape,
    checked,
    form_of,
    installed_cupy,
    on_device,
)
from .build import scheduler
from .cuda import Capacity, current_device

GUARD_BYTES = 256  # as in scheduler.cpp
ALIGNMENT = 256  # as cudaMalloc gives
DIRT = 0xA5
_WITHOUT_ARRAYS = {"finfo", "iinfo", "issubdtype", "isdtype", "result_type", "broadcast_shapes"}


class _Ufunc:
    def __init__(self, ufunc):
        self._ufunc, self.__name__ = ufunc, ufunc.__name__

    def __call__(self, *inputs, **options):
        return apply_ufunc(self._ufunc, "__call__", *inputs, **options)

    def __getattr__(self, method):
        if method not in UFUNC_METHODS:
            raise AttributeError(method)
        return lambda *inputs, **options: apply_ufunc(self._ufunc, method, *inputs, **options)


def empty(shape, dtype=float, order="C"):
    """Return dirty memory, between guard bytes that are checked after every launch."""
    check_shape(shape)
    dtype = np.dtype(dtype)
    n_bytes = int(math.prod(shape) if np.iterable(shape) else shape) * dtype.itemsize
    memory = np.full(n_bytes + 2 * GUARD_BYTES + ALIGNMENT, DIRT, np.uint8)
    if Capacity.current is not None:
        Capacity.current.take(n_bytes, memory)
    address = memory.ctypes.data
    offset = GUARD_BYTES + -address % ALIGNMENT
    scheduler().emulator_guard(address + offset, n_bytes)
    weakref.finalize(memory, scheduler().emulator_release, address + offset)
    return on_device(np.ndarray(shape, dtype, memory, offset, order=order))


def empty_like(prototype, dtype=None):
    return empty(*form_of(prototype)) if dtype is None else empty(prototype.shape, dtype)


def zeros(shape, dtype=float, order="C"):
    result = empty(shape, dtype, order)
    result.fill(0)
    return result


def array(values, dtype=None, copy=True, order="K"):
    if hasattr(values, "__cuda_array_interface__"):
        values = values.__cuda_array_interface__["array"]
        cells = np.asarray(values._cells, dtype, order)
        if cells is values._cells and values._device_id == current_device() and not copy:
            return values
    elif isinstance(values, tuple | list) and values and isinstance(values[0], DeviceArray):
        cells = np.asarray(as_argument("array", values), dtype, order)
    else:
        cells = np.asarray(values, dtype, order)
    if cells.dtype.kind not in "biufc":
        raise TypeError(f"CuPy has no arrays of {cells.dtype}.")
    result = empty(*form_of(cells), "F" if np.isfortran(cells) else "C")
    result.set(cells)
    return result


def asarray(values, dtype=None, order=None):
    return array(values, dtype, copy=False, order=order or "K")


def asnumpy(values):
    return values.get() if isinstance(values, DeviceArray) else np.asarray(values)


def from_dlpack(values):
    return values.__dlpack__()


def members():
    """The names at the top of CuPy that NumPy has too, and those above."""
    found, cupy = {}, installed_cupy()
    for name in (name for name in set(dir(cupy)) & set(dir(np)) if not name.startswith("_")):
        member = vars(np).get(name)
        if isinstance(member, np.ufunc):
            found[name] = _Ufunc(member)
        elif name in _WITHOUT_ARRAYS or isinstance(member, type | float):
            found[name] = member
        elif callable(member):
            found[name] = checked(name, member, getattr(cupy, name))
    own = empty, empty_like, zeros, array, asarray, asnumpy, from_dlpack
    return found | {x.__name__: x for x in own} | {"ndarray": DeviceArray, "newaxis": None}
