"""Where NumPy arrays lie in the host's memory."""

from collections.abc import Callable
from ctypes import c_size_t
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array


def aligned(n: int, dtype: Any, make: Callable[..., Array] = np.empty) -> Array:
    """An array that starts on a cache line, as one that is read in lanes must."""
    size = np.dtype(dtype).itemsize
    raw = make(n + 64 // size, dtype)
    first = -address_of(raw) % 64 // size
    return raw[first : first + n]


def address_of(values: Array) -> int:
    # In NumPy's C interface the data pointer follows Python's object header. `ctypes.data` is
    # several times as slow, and even a small tree takes a hundred pointers.
    return c_size_t.from_address(id(values) + object.__basicsize__).value
