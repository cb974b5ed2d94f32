"""Gather a node's codes from a sparse table, at the cost of the stored cells alone.

A candidate's rows that hold an implicit zero all fall into one bin. They are given to the scan as
one made-up row (one per class, for class criteria) that carries what the stored rows leave of the
node's totals.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.categories import gather_ranks
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance
from gpuforest.backends.numba.weigh import WEIGHT_MASK
from gpuforest.core.elementwise import as_int, where
from gpuforest.core.records import ROW_MASK
from gpuforest.core.sparse import SparseMatrix

_CELLS_PER_SEARCH = 12  # reading this many cells of a column costs as much as searching one row


def sparse_frame(codes: SparseMatrix) -> Frame:
    by_column = codes.transposed
    assert by_column is not None
    n_rows, n_features = codes.shape
    return Frame(
        row_start=codes.row_start,
        columns=codes.columns,
        row_codes=codes.values,
        column_start=by_column.row_start,
        rows=by_column.columns,
        column_codes=by_column.values,
        zero_code=codes.implicit,
        n_rows=n_rows,
        n_features=n_features,
        # A row is at place[row] - stamp[0] of the current node; a negative number means outside.
        place=np.full(n_rows, -1, dtype=np.int64),
        stamp=np.zeros(2, dtype=np.int64),  # of this node, and of the next
        found=np.empty(n_rows + 1, dtype=np.int64),
    )


@only_if("is_sparse")
def enter_node(work: Frame, entries: Any, n_rows: int) -> None:
    """Stamp the node's rows. If they are few, rule out the features that none of them stores."""
    table = work.sparse
    table.stamp[0] = stamp = table.stamp[1]
    table.stamp[1] += n_rows
    for i in range(n_rows):
        table.place[entries[i] & ROW_MASK] = stamp + i
    is_few = n_rows * table.n_features < work.rules.max_features * table.n_rows
    for word in range((table.n_features + 63) >> 6):
        work.may_vary[word] = where(is_few, 0, -1)
    for i in range(where(is_few, n_rows, 0)):
        row = entries[i] & ROW_MASK
        for cell in range(table.row_start[row], table.row_start[row + 1]):
            work.may_vary[table.columns[cell] >> 6] |= 1 << (table.columns[cell] & 63)


@inlined
def _find_stored(table: Frame, entries: Any, n_rows: int, feature: int, codes: Any) -> int:
    """List the node's rows that store the feature in `found`, with their `codes`."""
    first, stop, n_found = table.column_start[feature], table.column_start[feature + 1], 0
    if stop - first <= _CELLS_PER_SEARCH * n_rows:
        stamp = table.stamp[0]
        for cell in range(first, stop):
            place = table.place[table.rows[cell]] - stamp
            table.found[n_found], codes[n_found] = place, table.column_codes[cell]
            n_found += place >= 0
        return n_found
    for i in range(n_rows):
        row = entries[i] & ROW_MASK
        cell = table.row_start[row]
        n_possible = table.row_start[row + 1] - cell
        while n_possible > 1:
            half = n_possible >> 1
            cell += where(table.columns[cell + half] <= feature, half, 0)
            n_possible -= half
        if n_possible:
            table.found[n_found], codes[n_found] = i, table.row_codes[cell]
            n_found += table.columns[cell] == feature
    return n_found


@only_if("is_sparse", otherwise=0)
def gather_stored(
    work: Frame, entries: Any, n_rows: int, tree: int, n_present: int, mass: int, total: int
) -> int:
    """Fill `gathered` and `scanned` with stored and made-up rows. Returns how many."""
    table, codes, scanned = work.sparse, work.gathered, work.scanned
    feature = as_int(work.features[0])
    if gather_ranks(work, entries, as_int(0), n_rows, tree, feature, codes):
        for i in range(2 * n_rows):
            scanned[i] = work.amounts[i]
        return n_rows
    n_stored = _find_stored(table, entries, n_rows, feature, codes)
    rest = advance(scanned, 2 * n_stored)
    n_made_up = where(n_stored == n_rows, 0, where(work.by_classes & (n_stored > 0), n_present, 1))
    for number in range(n_made_up):
        codes[n_stored + number] = table.zero_code[feature]
        rest[2 * number] = work.class_total[number] if work.by_classes else mass & WEIGHT_MASK
        rest[2 * number + 1] = where(work.by_classes, number, total)
    for j in range(n_stored):
        row_mass, amount = work.amounts[2 * table.found[j]], work.amounts[2 * table.found[j] + 1]
        scanned[2 * j], scanned[2 * j + 1] = row_mass, amount
        rest[where(work.by_classes, 2 * amount, 0)] -= row_mass & WEIGHT_MASK
        rest[1] -= where(work.by_classes, 0, amount)
    rest[0] += (n_rows - n_stored) << 32
    return n_stored + n_made_up


@only_if("is_sparse")
def gather_chosen(work: Frame, entries: Any, n_rows: int, tree: int, feature: int) -> None:
    """Put the code of each of the node's rows into `chosen`."""
    if gather_ranks(work, entries, as_int(0), n_rows, tree, feature, work.chosen):
        return
    n_stored = _find_stored(work.sparse, entries, n_rows, feature, work.gathered)
    for i in range(n_rows):
        work.chosen[i] = work.sparse.zero_code[feature]
    for j in range(n_stored):
        work.chosen[work.sparse.found[j]] = work.gathered[j]
