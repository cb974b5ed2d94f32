"""A sparse matrix of values or codes, on any device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.view import MatrixView


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows. It can be indexed like an array: by a slice of rows, or cell by cell."""

    row_start: Array  # (n_rows + 1,) int64
    columns: Array  # (n_stored,) int32, rising within a row
    values: Array  # (n_stored,)
    implicit: Array  # (n_columns,) what a cell that is not stored holds: 0, or the code of 0
    transposed: "SparseMatrix | None" = None  # for backends that read by column

    @classmethod
    def of(cls, compressed: Any, implicit: Array | None = None) -> Self:
        """From a canonical SciPy CSR matrix, or the transpose of a CSC one."""
        if implicit is None:
            implicit = np.zeros(compressed.shape[1], dtype=compressed.dtype)
        row_start = np.ascontiguousarray(compressed.indptr, dtype=np.int64)
        columns = np.ascontiguousarray(compressed.indices, dtype=np.int32)
        return cls(row_start, columns, np.ascontiguousarray(compressed.data), implicit)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_start.shape[0] - 1, self.implicit.shape[0]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return array_namespace(self.values)

    def converted(self, convert: Any) -> "SparseMatrix":
        arrays = self.row_start, self.columns, self.values, self.implicit
        return SparseMatrix(*map(convert, arrays))

    def __getitem__(self, index: tuple[Any, Any]) -> Any:
        rows, columns = index
        if isinstance(rows, slice):
            bounds = self.row_start[rows.start : rows.stop + 1]
            stored = slice(int(bounds[0]), int(bounds[-1]))
            kept = {"columns": self.columns[stored], "values": self.values[stored]}
            return replace(self, row_start=bounds - stored.start, transposed=None, **kept)
        xp = self.__array_namespace__()
        wanted = rows * self.shape[1] + columns
        implicit = self.implicit[xp.broadcast_to(columns, wanted.shape)]
        if self.values.shape[0] == 0:
            return implicit
        found = xp.minimum(xp.searchsorted(self._cells, wanted), self.values.shape[0] - 1)
        return xp.where(self._cells[found] == wanted, self.values[found], implicit)

    @cached_property
    def _cells(self) -> Array:
        xp = self.__array_namespace__()
        stored = xp.arange(self.values.shape[0], dtype=xp.int64)
        rows = as_int(xp.searchsorted(self.row_start, stored, side="right")) - 1
        return rows * self.shape[1] + as_int(self.columns)


def is_on_host(X: Any) -> bool:
    """For a matrix as the engine takes it: NumPy, a view of that, SciPy CSR or CuPy."""
    return isinstance(X, np.ndarray | MatrixView) or is_scipy_sparse(X)


def is_scipy_sparse(X: Any) -> bool:
    return hasattr(X, "indptr")


def row_bytes(X: Any) -> int:
    """What a row of a dense or SciPy sparse matrix takes, on average."""
    n_cells = 2 * X.nnz // X.shape[0] + 2 if is_scipy_sparse(X) else X.shape[1]
    return int(n_cells * X.dtype.itemsize)
