"""Records in the shapes that kernels/records.cuh gives them."""

from types import SimpleNamespace

import numpy as np

from gpuforest.core.categories import Ranking
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table
from gpuforest.core.sparse import SparseMatrix

_ALL_STORED = SimpleNamespace(row_start=None, columns=None)
NO_RANKING = Ranking(None, 0, None, None, None, None)


def cells_of(matrix: Array) -> tuple[Array, object]:
    """A dense or sparse matrix's values, and the `Stored` that says where they stand."""
    return (matrix.values, matrix) if isinstance(matrix, SparseMatrix) else (matrix, _ALL_STORED)


def levels_struct(levels: Array | None) -> SimpleNamespace:
    if levels is None:
        return SimpleNamespace(narrow=None, wide=None, width=0)
    narrow, wide = (levels, None) if levels.dtype == np.uint16 else (None, levels)
    return SimpleNamespace(narrow=narrow, wide=wide, width=levels.shape[1])


def table_struct(table: Table) -> SimpleNamespace:
    """Its codes may be None, for a kernel that reads only the values."""
    codes, stored = cells_of(table.codes)
    return SimpleNamespace(
        **table._replace(codes=codes)._asdict(),
        width=0 if codes is None else table.codes.shape[1],
        stored=stored,
        zero_code=getattr(stored, "implicit", None),
    )
