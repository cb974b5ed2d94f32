"""X as the float32 or float64 matrix that the engine reads. NaN and infinities are welcome."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import as_array, device_of, is_on_gpu
from gpuforest.tables.sparse import as_canonical_csr

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LARGEST_EXACT_INTEGER = 2**53


def as_matrix(X: Any) -> Array:
    """A non-empty NumPy, CuPy or CSR matrix of floats. A dense one that is such is not read."""
    return as_floats(as_numbers(X))


def as_numbers(X: Any) -> Array:
    """A non-empty NumPy, CuPy or CSR matrix of booleans, integers or floats."""
    if issparse(X):
        return _from_sparse(X)
    is_frame = isinstance(X, getattr(sys.modules.get("pandas"), "DataFrame", ()))
    matrix = _from_pandas(X) if is_frame else as_array(X, "X")
    if issparse(matrix):
        return _from_sparse(matrix)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(_why_not_a_matrix(X, matrix.shape))
    if matrix.dtype.kind in "biuf":
        return matrix
    columns = [_column_of_numbers(column, feature) for feature, column in enumerate(matrix.T)]
    return np.stack(columns, axis=1)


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
        return matrix.astype(_float_type(matrix.dtype))


def _float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64


def _is_sparse_column(dtype: Any) -> bool:
    is_sparse = isinstance(dtype, sys.modules["pandas"].SparseDtype)
    return is_sparse and dtype.subtype.kind in "biuf" and dtype.fill_value == 0


def _from_sparse(X: Any) -> Array:
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(_why_not_a_matrix(X, X.shape))
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. X has the type {X.dtype}.")
    return as_canonical_csr(X)


def _from_pandas(frame: Any) -> Array:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        return frame.to_numpy()
    if dtypes and all(map(_is_sparse_column, dtypes)):
        return frame.sparse.to_coo()
    # Nullable and Arrow types name the NumPy type of their values.
    stored = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
    is_narrow = all(isinstance(d, np.dtype) and _float_type(d) == _FLOAT32 for d in stored)
    matrix = np.empty(frame.shape, dtype=_FLOAT32 if is_narrow else _FLOAT64, order="F")
    for feature, (name, column) in enumerate(frame.items()):
        matrix[:, feature] = _column_of_numbers(column.to_numpy(), name)
    return matrix


def _column_of_numbers(column: Array, name: object) -> Array:
    where = f"Column {name!r} of X"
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
        raise type(error)(f"{where} must hold numbers: {error}. Encode it first.") from error


def _warn_of_rounding(values: Array, where: str) -> None:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return
    largest = max(int(values.max()), -int(values.min()))
    if largest > _LARGEST_EXACT_INTEGER:
        warnings.warn(
            f"{where} holds integers as large as {largest}. Beyond 2**53, float64 merges close "
            "neighbours; subtract an offset if they must be told apart.",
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
