"""Whatever a user passes as X, opened but not yet read: an array, or a frame of any library."""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe, is_pyarrow_table
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import on_host
from gpuforest.tables.cells import Cells, cells_of_array
from gpuforest.tables.matrix import as_grid, check_shape, float_type
from gpuforest.tables.series import cells_of_arrow, cells_of_pandas, cells_of_polars

_FEW_ROWS = 256  # up to here, a call into the library costs more than the cells that it reads
_SHORT_ROWS = 2**12
_FEW_COLUMNS = 12  # picking fewer out of a frame takes longer than reading each

# The types, by their names in Polars and Arrow, that both widen without loss when they mix them.
_INTEGERS = "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32"
_LETTERS = dict.fromkeys([*_INTEGERS, *map(str.lower, _INTEGERS)], "i") | {"Boolean": "b"}
_LETTERS |= dict.fromkeys(["Float32", "Float64", "float", "double"], "f")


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


class Block(NamedTuple):
    """Columns of numbers that a library handed over in one call."""

    features: Array  # (n_columns,) rising
    matrix: Array  # (n_rows, n_columns) float32 or float64


class FrameSource(ABC):
    """Columns with types of their own."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.shape: tuple[int, int] = frame.shape

    @cached_property
    def names(self) -> tuple[Any, ...]:
        """pandas' may be of any type."""
        return names_of(self.frame)

    @cached_property
    def letters(self) -> Array:
        """For each column, NumPy's letter for its kind if a `Block` can hold it, or else ""."""
        return np.array(self._letters(), dtype="U1")

    def cells(self, feature: int, is_fit: bool) -> Cells:
        return self._cells(feature, is_brief=not is_fit and self.shape[0] <= _FEW_ROWS)

    def block(self, is_wanted: Array) -> Block | None:
        """The wanted columns, which all have a letter; None if they are best read one by one."""
        features = np.flatnonzero(is_wanted)
        is_whole = len(features) == self.shape[1]
        # A second copy is worth its memory only in a short table.
        if self.shape[0] > _SHORT_ROWS and not (is_whole and self._copies_once()):
            return None
        if not is_whole and len(features) < _FEW_COLUMNS:
            return None
        matrix = self._matrix(self.frame if is_whole else self._select(features))
        return Block(features, matrix.astype(float_type(matrix.dtype), copy=False))

    @abstractmethod
    def _letters(self) -> list[str]: ...

    @abstractmethod
    def _cells(self, feature: int, is_brief: bool) -> Cells: ...

    @abstractmethod
    def _select(self, features: Array) -> Any: ...

    @abstractmethod
    def _matrix(self, frame: Any) -> Array: ...

    def _copies_once(self) -> bool:
        return True


class PandasSource(FrameSource):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self._dtypes = frame.dtypes.tolist()

    def is_sparse(self) -> bool:
        kind = sys.modules["pandas"].SparseDtype
        return all(
            isinstance(dtype, kind) and dtype.subtype.kind in "biuf" and dtype.fill_value == 0
            for dtype in self._dtypes
        )

    def _letters(self) -> list[str]:
        def letter(dtype: Any) -> str:
            stored = _stored_type(dtype)
            return stored.kind if isinstance(stored, np.dtype) and stored.kind in "biuf" else ""

        letter_of = {dtype: letter(dtype) for dtype in set(self._dtypes)}
        return list(map(letter_of.__getitem__, self._dtypes))

    def _cells(self, feature: int, is_brief: bool) -> Cells:
        return cells_of_pandas(self.frame.iloc[:, feature], is_brief)

    def _select(self, features: Array) -> Any:
        return self.frame.take(features, axis=1)

    def _matrix(self, frame: Any) -> Array:
        dtypes = set(self._dtypes if frame is self.frame else frame.dtypes.tolist())
        has_gaps = any(not isinstance(dtype, np.dtype) for dtype in dtypes)
        widest = np.result_type(*map(float_type, map(_stored_type, dtypes)))
        return frame.to_numpy(widest, **{"na_value": np.nan} if has_gaps else {})


class PolarsSource(FrameSource):
    def _letters(self) -> list[str]:
        return [_LETTERS.get(type(dtype).__name__, "") for dtype in self.frame.dtypes]

    def _cells(self, feature: int, is_brief: bool) -> Cells:
        return cells_of_polars(self.frame.to_series(feature), is_brief)

    def _select(self, features: Array) -> Any:
        return self.frame[:, features.tolist()]

    def _matrix(self, frame: Any) -> Array:
        return frame.to_numpy()

    def _copies_once(self) -> bool:
        return "f" in self.letters


class ArrowSource(FrameSource):
    def _letters(self) -> list[str]:
        return [_LETTERS.get(str(dtype), "") for dtype in self.frame.schema.types]

    def _cells(self, feature: int, is_brief: bool) -> Cells:
        return cells_of_arrow(self.frame.column(feature), is_brief)

    def _select(self, features: Array) -> Any:
        return self.frame.select(features.tolist())

    def _matrix(self, frame: Any) -> Array:
        batch = frame.combine_chunks().to_batches()[0]
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()

    def _copies_once(self) -> bool:
        return bool(self.frame.column(0).num_chunks == 1)


Source = ArraySource | FrameSource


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
    """None if this is no frame. Those of other libraries are read through Arrow."""
    data = as_frame(data)
    if is_pandas_dataframe(data):
        return PandasSource(data)
    if is_polars_dataframe(data):
        return PolarsSource(data)
    if is_pyarrow_table(data):
        return ArrowSource(data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"This {type(data).__name__} is a query and not yet a table. Run it first, as with "
            "`.collect()`."
        )
    return ArrowSource(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None


def names_of(frame: Any) -> tuple[Any, ...]:
    """Of a frame of any library; none for anything else."""
    frame = as_frame(frame)
    names: Any = frame.schema.names if is_pyarrow_table(frame) else getattr(frame, "columns", ())
    return tuple(names.tolist() if hasattr(names, "tolist") else names)


def _stored_type(dtype: Any) -> Any:
    """pandas' nullable and Arrow types name the NumPy type of their values."""
    return getattr(dtype, "numpy_dtype", dtype)
