"""An array as the float matrix that the engine reads. NaN and infinities are welcome."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import as_array, device_of, is_on_gpu
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER
from gpuforest.tables.sparse import as_canonical_csr

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def as_grid(X: Any) -> Array:
    """A non-empty NumPy, CuPy or CSR matrix, in its own type. A dense one is not read."""
    if issparse(X):
        check_shape(X, X.shape)
        if X.dtype.kind == "c":
            raise ValueError(f"Complex data not supported. X has the type {X.dtype}.")
        return as_canonical_csr(X)
    grid = as_array(X, "X")
    check_shape(X, grid.shape)
    return grid


def check_shape(X: Any, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(_why_not_a_matrix(X, shape))


def as_floats(matrix: Array) -> Array:
    """Numbers in the narrower of the two float types that keeps their values."""
    if issparse(matrix):
        data = as_floats(matrix.data)
        arrays = data, matrix.indices, matrix.indptr
        return matrix if data is matrix.data else type(matrix)(arrays, shape=matrix.shape)
    if matrix.dtype in (_FLOAT32, _FLOAT64) and (is_on_gpu(matrix) or matrix.flags.aligned):
        return matrix
    if not is_on_gpu(matrix):
        _warn_of_rounding(matrix, "X")
    with device_of(matrix):
        return matrix.astype(float_type(matrix.dtype))


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64


def column_of_numbers(column: Array, feature: int) -> Array:
    where = f"Column {feature} of X"
    if column.dtype.kind in "biuf":
        _warn_of_rounding(column, where)
        return column
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {where} has the type {column.dtype}.")
    if column.dtype.kind in "mMV":
        raise ValueError(f"{where} has the type {column.dtype}. Convert it to numbers.")
    if column.dtype.kind == "O" and "pandas" in sys.modules:
        column = np.where(sys.modules["pandas"].isna(column), np.nan, column)
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{where} must hold numbers: {error}. List it in categorical_features, or pass a "
            "data frame."
        ) from error


def _warn_of_rounding(values: Array, where: str) -> None:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return
    largest = max(int(values.max()), -int(values.min()))
    if largest > LARGEST_EXACT_INTEGER:
        warnings.warn(
            f"{where} holds integers as large as {largest}. Beyond 2**53, float64 merges close "
            "neighbours; pass a data frame or subtract an offset to tell them apart.",
            stacklevel=2,
        )


def _why_not_a_matrix(X: Any, shape: tuple[int, ...]) -> str:
    if len(shape) == 2 or shape == (0,):
        lacking = "feature" if shape[0] else "sample"
        return (
            f"X is empty: it has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required."
        )
    found = f"the shape {shape}" if shape else f"a single {type(X).__name__}"
    problem = f"Expected a 2D array of rows and features for X, got {found}."
    if len(shape) != 1:
        return problem
    return (
        f"{problem} Reshape your data with X.reshape(-1, 1) if it is one feature, or with "
        "X.reshape(1, -1) if it is one row."
    )
