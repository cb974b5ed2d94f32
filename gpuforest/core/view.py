"""A float matrix that is made only piece by piece, from a host array that is never copied whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array

CELLS_PER_READ = 2**22  # enough to repay the calls that convert columns


@dataclass(frozen=True, eq=False)
class MatrixView:
    """Indexing it by rows, or by rows and columns, gives a NumPy array."""

    source: Array  # (n_source_rows, n_features); numbers of any type and layout
    dtype: np.dtype[Any]  # float32 or float64
    rows: Array | None = None  # (n_rows,) int64; which rows of the source, or None for all
    # By feature, from values of the source to the matrix's numbers. Other features are only cast.
    conversions: Mapping[int, Callable[[Array], Array]] = field(default_factory=dict)

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source if self.rows is None else self.rows), self.source.shape[1]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def of_rows(self, rows: Array) -> "MatrixView":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def __getitem__(self, index: Any) -> Array:
        """Rows are a slice or an array. Columns are one of those, or a number."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if isinstance(columns, int | np.integer):
            return self[rows, np.array([columns])][:, 0]
        rows = rows if self.rows is None else self.rows[rows]
        has_slice = isinstance(rows, slice) or isinstance(columns, slice)
        values = self.source[(rows, columns) if has_slice else np.ix_(rows, columns)]
        if not self.conversions:
            return np.require(values, self.dtype, "A")
        block = values.astype(self.dtype)
        for place, feature in enumerate(np.arange(self.shape[1])[columns].tolist()):
            if feature in self.conversions:
                block[:, place] = self.conversions[feature](values[:, place])
        return block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """The whole matrix, for a method that cannot work in pieces."""
        return np.asarray(self[:], dtype=dtype)
