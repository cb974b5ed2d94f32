"""The operations, beyond Python's operators, that the shared formulas are written in.

Here they work on arrays. The Numba backend gives each a scalar meaning and so compiles the very
same formulas; `kernels/formulas.cuh` holds their CUDA twins.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from array_api_compat import array_namespace

Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])

FORMULAS: list[Callable[..., Any]] = []


def formula(function: Function) -> Function:
    """Mark a function as one that works alike on arrays and, compiled, on scalars."""
    FORMULAS.append(function)
    return function


def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return array_namespace(condition).where(condition, if_true, if_false)


def as_int(x: Array) -> Array:
    """Convert to int64, rounding towards zero."""
    xp = array_namespace(x)
    return xp.astype(x, xp.int64)


def as_float(x: Array) -> Array:
    xp = array_namespace(x)
    return xp.astype(x, xp.float64)


def float_bits(x: Array) -> Array:
    return reinterpret(x, np.int64)


def float_from_bits(bits: Array) -> Array:
    return reinterpret(bits, np.float64)


def reinterpret(x: Array, dtype: type[np.generic]) -> Array:
    """View the same bytes as another type of the same size, which the standard cannot."""
    return array_namespace(x).asarray(indexable(x).view(dtype))


def indexable(x: Array) -> Array:
    """The NumPy or CuPy array that shares memory with `x`."""
    return x if hasattr(x, "view") else np.from_dlpack(x)
