"""Encode a sparse matrix with a backend's dense encoder, and so into the very same codes.

Codes depend on a column's distinct values alone. Columns of about the same number of stored values
are padded, with zeros if they have any, into a small dense block.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest.backends.workers import runs
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table
from gpuforest.core.sparse import SparseMatrix

_CELLS_AT_ONCE = 2**22


def encode_sparse(
    X: Any, encode_dense: Callable[[Array], Table], to_host: Callable[[Array], Array]
) -> Table:
    """A host table for a canonical SciPy CSR matrix."""
    by_column = X.tocsc()
    first, n_stored = by_column.indptr[:-1].astype(np.int64), np.diff(by_column.indptr)
    values = np.append(by_column.data, X.dtype.type(0))
    padding = np.where(n_stored == X.shape[0], values[first], X.dtype.type(0))
    codes, zero_code = np.empty(X.nnz, dtype=np.uint32), np.empty(X.shape[1], dtype=np.uint32)
    n_codes, tables = np.zeros(X.shape[1], dtype=np.int64), []

    lengths = _padded_lengths(n_stored)
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        for group in runs(len(alike), _CELLS_AT_ONCE // length):
            columns = alike[group]
            is_stored = np.arange(length) < n_stored[columns, None]
            places = (first[columns, None] + np.arange(length))[is_stored]
            block = np.repeat(padding[columns, None], length, axis=1)
            block[is_stored] = values[places]
            found = Table(*map(to_host, encode_dense(block.T)[:4]))
            block_codes = found.codes[:, : len(columns)].T
            codes[places], zero_code[columns] = block_codes[is_stored], block_codes[:, -1]
            n_codes[columns] = np.diff(found.first_code)
            tables.append((columns, found._replace(codes=None)))

    first_code = np.concatenate([[0], np.cumsum(n_codes)])
    lowest, highest = np.empty(first_code[-1]), np.empty(first_code[-1])
    for columns, found in tables:
        moves = np.repeat(first_code[columns] - found.first_code[:-1], n_codes[columns])
        places = moves + np.arange(len(moves))
        lowest[places], highest[places] = found.lowest, found.highest

    dtype = np.uint16 if n_codes.max() <= MAX_CODES else np.uint32
    coded = type(by_column)((codes.astype(dtype), by_column.indices, by_column.indptr), X.shape)
    by_row = SparseMatrix.of(coded.tocsr(), zero_code.astype(dtype))
    return Table(replace(by_row, transposed=SparseMatrix.of(coded.T)), first_code, lowest, highest)


def _padded_lengths(n_stored: Array) -> Array:
    """Above each count, by at most a quarter, and of few different values."""
    step = 1 << np.maximum(np.frexp(n_stored)[1].astype(np.int64) - 3, 0)
    return (n_stored // step + 1) * step
