"""An array as the float matrix that the engine reads. NaN and infinities are welcome."""

import sys
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.core.view import MatrixView
from gpuforest.tables.arrays import as_array, device_of, is_on_gpu, on_host, take_rows
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER, holds_integers
from gpuforest.tables.remote import RemoteMatrix
from gpuforest.tables.sparse import as_canonical_csr

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

MAX_FEATURES = 2**30
COPIED_CELLS = 2**20  # a larger array is converted piece by piece where its reader allows it
_GLANCE_ROWS = 2**14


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
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {shape[1]:,} features, but at most {MAX_FEATURES:,} are taken.")


def as_floats(matrix: Array, allows_view: bool = False) -> Array:
    """Numbers in the narrower of the two float types that keeps their values."""
    if isinstance(matrix, MatrixView):
        return matrix if allows_view else matrix[:]
    if isinstance(matrix, RemoteMatrix):
        return matrix
    if issparse(matrix):
        data = as_floats(matrix.data)
        arrays = data, matrix.indices, matrix.indptr
        return matrix if data is matrix.data else type(matrix)(arrays, shape=matrix.shape)
    if matrix.dtype in (_FLOAT32, _FLOAT64) and (is_on_gpu(matrix) or matrix.flags.aligned):
        return matrix
    if allows_view and is_too_large_to_copy(matrix):
        return MatrixView(matrix, float_type(matrix.dtype))
    with device_of(matrix):
        return matrix.astype(float_type(matrix.dtype))


def is_too_large_to_copy(grid: Array) -> bool:
    return type(grid) is np.ndarray and grid.dtype.kind in "biuf" and grid.size > COPIED_CELLS


def view_rows(matrix: Array, rows: Array | None) -> Array:
    """Like `take_rows` of a float matrix, but a view in place of a large copy."""
    if rows is not None and isinstance(matrix, MatrixView):
        return matrix.of_rows(rows)
    if rows is not None and is_too_large_to_copy(matrix):
        return MatrixView(matrix, matrix.dtype, rows)
    return take_rows(matrix, rows)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64


def column_of_numbers(column: Array, feature: int) -> Array:
    where = f"Column {feature} of X"
    if column.dtype.kind in "biuf":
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
    except OverflowError as error:
        raise ValueError(f"{where} holds an integer beyond the range of float64.") from error


def long_integer_features(grid: Array, glances: bool = False) -> list[int]:
    """Of a matrix of numbers, the features with integers that float64 may round.

    A glance takes evenly spaced rows. Drawn ones would make a schema depend on the number of trees.
    """
    values = grid.data if issparse(grid) else grid
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return []
    if glances and not issparse(grid):
        values = grid = grid[:: max(1, len(grid) // _GLANCE_ROWS)]
    with device_of(values):
        if max(int(values.max()), -int(values.min())) <= LARGEST_EXACT_INTEGER:
            return []
        highest, lowest = (values, values) if issparse(grid) else (grid.max(0), grid.min(0))
        is_long = highest > LARGEST_EXACT_INTEGER
        if values.dtype.kind == "i":
            is_long |= lowest < -LARGEST_EXACT_INTEGER
        if issparse(grid):
            return np.unique(grid.indices[is_long]).tolist()
        return np.flatnonzero(on_host(is_long)).tolist()


def has_long_integers(objects: Array, numbers: Array) -> bool:
    """Whether float64 may have rounded one of these objects, which it holds as `numbers`."""
    return holds_integers(objects[np.abs(numbers) >= LARGEST_EXACT_INTEGER])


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
