"""Whatever a user passes as X, opened but not yet read: an array, or a frame of any library."""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import on_host
from gpuforest.tables.cells import Cells, cells_of_array
from gpuforest.tables.matrix import as_grid, check_shape, float_type
from gpuforest.tables.series import cells_of_arrow, cells_of_pandas, cells_of_polars

_FEW_ROWS = 256  # up to here, a call into the library costs more than the cells that it reads
_SHORT_ROWS = 2**14


class ArraySource:
    """A NumPy, CuPy or CSR matrix. On the host it may hold objects or text."""

    names = None

    def __init__(self, X: Any) -> None:
        self.grid = as_grid(X)
        self.shape: tuple[int, int] = self.grid.shape

    def cells(self, feature: int, is_fit: bool) -> Cells:
        if issparse(self.grid):
            return cells_of_array(self._by_column[:, [feature]].toarray()[:, 0])
        return cells_of_array(on_host(self.grid[:, feature]))

    @cached_property
    def _by_column(self) -> Any:
        return self.grid.tocsc()


class FrameSource(ABC):
    """Columns with types of their own."""

    shape: tuple[int, int]
    names: tuple[Any, ...]  # pandas' may be of any type

    @abstractmethod
    def cells(self, feature: int, is_fit: bool) -> Cells: ...

    @abstractmethod
    def block(self) -> tuple[Array, Array] | None:
        """All columns as a float matrix, and NumPy's letter for the kind of each.

        None unless they are all numbers, which the library can hand over faster than one by one.
        """

    def _is_brief(self, is_fit: bool) -> bool:
        return not is_fit and self.shape[0] <= _FEW_ROWS


class PandasSource(FrameSource):
    def __init__(self, frame: Any) -> None:
        self.frame, self.shape, self.names = frame, frame.shape, tuple(frame.columns.tolist())
        self.dtypes = frame.dtypes.tolist()
        self.distinct_dtypes = set(self.dtypes)

    def cells(self, feature: int, is_fit: bool) -> Cells:
        return cells_of_pandas(self._columns[feature], self._is_brief(is_fit))

    def block(self) -> tuple[Array, Array] | None:
        # Nullable and Arrow types name the NumPy type of their values.
        stored = {dtype: getattr(dtype, "numpy_dtype", dtype) for dtype in self.distinct_dtypes}
        if not all(isinstance(d, np.dtype) and d.kind in "biuf" for d in stored.values()):
            return None
        has_gaps = any(not isinstance(dtype, np.dtype) for dtype in stored)
        widest = np.result_type(*map(float_type, stored.values()))
        matrix = self.frame.to_numpy(widest, **{"na_value": np.nan} if has_gaps else {})
        return matrix, np.array([dtype.kind for dtype in self.dtypes])

    def is_sparse(self) -> bool:
        kind = sys.modules["pandas"].SparseDtype
        return all(
            isinstance(dtype, kind) and dtype.subtype.kind in "biuf" and dtype.fill_value == 0
            for dtype in self.distinct_dtypes
        )

    @cached_property
    def _columns(self) -> list[Any]:
        return [column for _, column in self.frame.items()]


class NarwhalsSource(FrameSource):
    """Polars or Arrow."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.shape, self.names = frame, frame.shape, tuple(frame.columns)
        self.is_polars = frame.implementation.is_polars()

    def cells(self, feature: int, is_fit: bool) -> Cells:
        native, is_brief = self.frame.to_native(), self._is_brief(is_fit)
        if self.is_polars:
            return cells_of_polars(native.to_series(feature), is_brief)
        return cells_of_arrow(native.column(feature), is_brief)

    def block(self) -> tuple[Array, Array] | None:
        native = self.frame.to_native()
        if self.is_polars:
            names = [type(dtype).__name__ for dtype in native.dtypes]
        else:
            names = list(map(str, native.schema.types))
        letters = [*map(_LETTERS.get, names)]
        if None in letters:
            return None
        # A second copy, of integers or of joined chunks, is worth its memory only in a short table.
        is_short = self.shape[0] <= _SHORT_ROWS
        if self.is_polars and (is_short or "f" in letters):
            matrix = self.frame.to_numpy()
        elif not self.is_polars and (is_short or native.column(0).num_chunks == 1):
            batch = native.combine_chunks().to_batches()[0]
            matrix = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        else:
            return None
        return matrix.astype(float_type(matrix.dtype), copy=False), np.array(letters, dtype="U1")


Source = ArraySource | FrameSource

# The types, by their names in Polars and Arrow, that both widen without loss when they mix them.
_INTEGERS = "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32"
_LETTERS = dict.fromkeys([*_INTEGERS, *map(str.lower, _INTEGERS)], "i") | {"Boolean": "b"}
_LETTERS |= dict.fromkeys(["Float32", "Float64", "float", "double"], "f")


def open_source(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    source = None if isinstance(X, np.ndarray | list) or issparse(X) else open_frame(X)
    if source is None:
        return ArraySource(X)
    check_shape(X, source.shape)
    if isinstance(source, PandasSource) and source.is_sparse():
        return ArraySource(X.sparse.to_coo())
    return source


def as_frame(data: Any) -> Any:
    """Arrow's record batch as the table that narwhals knows; anything else as it is."""
    if isinstance(data, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
        return sys.modules["pyarrow"].Table.from_batches([data])
    return data


def open_frame(data: Any) -> FrameSource | None:
    """None if this is no frame."""
    if is_pandas_dataframe(data):
        return PandasSource(data)
    frame = nw.from_native(as_frame(data), pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"A {type(data).__name__} is a query and not yet a table. Run it first, as with "
            "`.collect()`."
        )
    if not isinstance(frame, nw.DataFrame):
        return None
    is_known = frame.implementation.is_polars() or frame.implementation.is_pyarrow()
    return NarwhalsSource(frame if is_known else nw.from_native(frame.to_arrow()))
