"""Any library's array as a NumPy or CuPy array, and results back to where the input was."""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER, holds_integers
from gpuforest.tables.remote import RemoteMatrix

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


class SparseError(ValueError, TypeError):
    """y or a weight is sparse. scikit-learn's forests raise one kind, and its trees the other."""


def as_array(data: Any, name: str) -> Array:
    """A CuPy array for data on a GPU and a NumPy array otherwise, sharing memory if it can."""
    if type(data) is np.ndarray or is_on_gpu(data):
        return data
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.where(np.ma.getmaskarray(data), np.nan, data.data)
    if isinstance(data, np.ndarray):
        return np.asarray(data)
    if issparse(data):
        raise SparseError(f"{name} is sparse, which only X may be. Pass {name}.toarray().")
    if hasattr(data, "__dlpack__"):
        return _from_dlpack(data, name)
    if hasattr(data, "__cuda_array_interface__"):
        return _cupy(name).asarray(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(_why_ragged(data, name) or f"{name} is not an array: {error}") from error
    return _unchanged(data, array) if isinstance(data, list | tuple) else array


def as_host_array(data: Any, name: str) -> Array:
    return on_host(as_array(data, name))


def is_on_gpu(data: Any) -> bool:
    """Whether this is a CuPy array. If CuPy was never imported, it cannot be."""
    return isinstance(data, getattr(sys.modules.get("cupy"), "ndarray", ()))


def on_host(array: Array) -> Array:
    return array.get() if is_on_gpu(array) else array


def beside(array: Array, other: Array) -> Array:
    """`array`, moved to the GPU of `other` if that is on one."""
    if not is_on_gpu(other):
        return array
    with other.device:
        return namespace_of(other).asarray(array)


def namespace_of(array: Array) -> Any:
    """NumPy or CuPy. Call its functions within `device_of(array)`."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def device_of(array: Array) -> AbstractContextManager[Any]:
    """A context in which the array's GPU, if any, is the current one."""
    return array.device if is_on_gpu(array) else nullcontext()


def take_rows(X: Array, rows: Array | None) -> Array:
    """The rows with these host numbers, or with None all of them."""
    if rows is None:
        return X
    if isinstance(X, RemoteMatrix):
        return X.of_rows(rows)
    with device_of(X):
        return X[beside(rows, X)]


def _from_dlpack(data: Any, name: str) -> Array:
    if getattr(data, "requires_grad", False):
        data = data.detach()  # trees have no gradient to pass back
    if str(getattr(data, "dtype", "")) == "torch.bfloat16":
        data = data.float()
    with suppress(BufferError, TypeError):  # Arrow declines for some of its types
        if data.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
            return _cupy(name).from_dlpack(data)
    # On the host, `__array__` also covers what DLPack cannot: text, bits and missing values.
    return np.asarray(data) if getattr(data, "__array__", None) else np.from_dlpack(data)


def _cupy(name: str) -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise RuntimeError(
            f"{name} is on a GPU, and reading it there needs CuPy: install gpuforest with the "
            f"extra [cuda12] or [cuda13], or copy {name} to the host."
        ) from error


def _unchanged(data: Any, array: Array) -> Array:
    """As objects, if NumPy made text of the lists' numbers, or floats of their large integers."""
    if array.dtype.kind == "U":
        objects = np.array(data, dtype=object)
        return array if all(issubclass(x, str) for x in set(map(type, objects.flat))) else objects
    if array.dtype == np.float64 and (is_large := np.abs(array) >= LARGEST_EXACT_INTEGER).any():
        objects = np.array(data, dtype=object)
        return objects if holds_integers(objects[is_large]) else array
    return array


def _why_ragged(data: Any, name: str) -> str | None:
    if not isinstance(data, list | tuple):
        return None
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return (
                f"{name} is ragged: row 0 has {lengths[0]} values but row {row} has {length}. "
                "Write NaN for a value that is missing."
            )
    return None
