"""Read codes from the table."""

from functools import cached_property

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.categories import with_rank_codes
from gpuforest.backends.array.primitives import Segments, pick
from gpuforest.backends.array.stored import CELLS_PER_SEARCH, Cells, column_lengths, read_cells
from gpuforest.backends.workers import runs
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array, indexable
from gpuforest.core.records import Bag, Table
from gpuforest.core.sparse import SparseMatrix

_MOST_CELLS_COPIED = 2**24  # each thread has a copy of its own
_MOST_CELLS_DECODED = 2**22
# Copying so many cells costs less than a read from a column saves: of a dense table, or a sparse.
_CELLS_COPIED_PER_READ, _CELLS_COPIED_PER_SEARCH = 2, 50
_CELLS_DECODED_AT_ONCE = 2**16
_CELLS_PER_LOOK = 8  # the arrays of a look's own weigh about as much as those of so many codes

# Scanning one stored cell takes as long as so many cells of the dense form, by how these are read.
_COPIED_PER_STORED, _SEARCHED_PER_STORED = 30, 3
# Reading so many rows' values takes as long as turning a threshold into a code.
_LOOKUPS_PER_SEARCH, _DECODED_PER_SEARCH = 24, 300


def codes_at(table: Table, rows: Array, features: Array) -> Array:
    """The code of each (row, feature), in the table's type. The int64 indices broadcast."""
    if isinstance(table.codes, SparseMatrix):
        return table.codes[rows, features]
    xp = array_namespace(rows)
    matrix = table.codes
    if not indexable(matrix).flags.c_contiguous:  # a wide table, stored by column
        matrix, rows, features = matrix.T, features, rows
    cells = rows * matrix.shape[1] + features  # one index is much faster than two
    codes = xp.take(xp.reshape(matrix, (-1,)), xp.reshape(cells, (-1,)))
    return xp.reshape(codes, cells.shape)


def code_base(table: Table, feature: Array) -> Array:
    """Plus a code, its place in the value tables. MISSING finds some other value there."""
    return pick(table.first_code, feature) - 1


def values_of(table: Table, base: Array, codes: Array) -> Array:
    """The lowest value under each code, from its `code_base`; NaN for MISSING."""
    xp, values = array_namespace(codes), pick(table.lowest, base + codes)
    return xp.where(codes == MISSING, xp.nan, values) if xp.min(codes) == MISSING else values


class Reader:
    """Reads the codes of nodes, or the lowest value under each.

    A CPU reads a large node much faster from columns, so it turns to a copy of the table by column
    once that would have paid for itself. So too for values, where a copy saves looking them up.
    """

    def __init__(self, table: Table, bag: Bag, stored_cost: float) -> None:
        self.table, self._ranking, self._n_trees = table, bag.ranking, bag.n_trees
        self._n_cells, codes = table.n_rows * table.n_features, table.codes
        has_columns = isinstance(codes, SparseMatrix) and codes.transposed is not None
        is_numpy = type(codes.values if has_columns else codes) is np.ndarray
        self._may_copy = is_numpy and self._n_cells <= _MOST_CELLS_COPIED
        self.reads_cells = False  # the stored ones only; see `stored.py`
        if has_columns and table.categories is None:
            ratio = _COPIED_PER_STORED if self._may_copy else _SEARCHED_PER_STORED
            self.reads_cells = (1 + codes.values.shape[0]) * ratio * stored_cost < self._n_cells
        self._copied_per_read = _CELLS_COPIED_PER_SEARCH if has_columns else _CELLS_COPIED_PER_READ
        self._n_codes_read = 0
        self._columns: Array | None = None
        self._decoded: Array | None = None

    def codes(self, nodes: Segments, rows: Array, tree: Array, feature: Array) -> Array:
        """From (n_entries,) rows, (n_nodes,) trees and (n_looks, n_nodes) features, the int32
        (n_looks, n_entries) codes."""
        codes = nodes.xp.astype(self._table_codes(nodes, rows, feature), nodes.xp.int32)
        categories, ranking = self.table.categories, self._ranking
        if categories is None or ranking is None:
            return codes
        return with_rank_codes(codes, categories, ranking, nodes, rows, tree, feature)

    def cells(
        self, nodes: Segments, rows: Array, tree: Array, feature: Array
    ) -> tuple[Cells, Array]:
        """Like `codes`, but only the stored ones and the blanks."""
        return read_cells(self.table.codes, nodes, rows, tree, feature, self._entry_of)

    @cached_property
    def _entry_of(self) -> Array:
        xp = array_namespace(self.table.first_code)
        return xp.full(self._n_trees * self.table.n_rows, -1, dtype=xp.int32)

    @cached_property
    def shares_codes(self) -> bool:
        """Whether any code stands for several values."""
        lowest, highest = self.table.lowest, self.table.highest
        return highest is not lowest and bool(array_namespace(lowest).any(highest != lowest))

    def cells_per_look(self, size: Array, feature: Array | None = None) -> Array:
        """What a look at nodes of these sizes takes in time and memory, counted in codes.

        For stored cells that depends on the features; without them, it is for an average one.
        """
        if self.reads_cells:
            n_stored = self.table.codes.values.shape[0] // self.table.n_features
            if feature is not None:
                n_stored = column_lengths(self.table.codes, feature)
            searched, gone_through = size * CELLS_PER_SEARCH, n_stored + _CELLS_PER_LOOK
            size = array_namespace(size).minimum(searched, gone_through)
        return size + _CELLS_PER_LOOK

    def prefers_values(self, nodes: Segments, n_thresholds: int) -> bool:
        """Whether these nodes' rows are sooner compared with thresholds by value than by code."""
        most_rows = _DECODED_PER_SEARCH if self._decodes() else _LOOKUPS_PER_SEARCH
        has_values = self.table.lowest.shape[0] > 0
        return has_values and nodes.n_elements < most_rows * n_thresholds * nodes.n_segments

    def values(self, nodes: Segments, rows: Array, tree: Array, feature: Array) -> Array:
        """Like `codes`, but float64 or an exact float32, and NaN for MISSING."""
        if self._decodes():
            if self._decoded is None:
                self._decoded = _decoded(self.table, self._columns)
            return self._from_columns(self._decoded, nodes, rows, feature)
        base = nodes.spread(code_base(self.table, feature))
        return values_of(self.table, base, self.codes(nodes, rows, tree, feature))

    def _decodes(self) -> bool:
        n_affordable = min(_MOST_CELLS_DECODED, self._n_codes_read // 2)
        if self._columns is None or self._n_cells > n_affordable:
            return False
        # Where codes are shared, a split has to read them too.
        return self.table.categories is None and not self.shares_codes

    def _table_codes(self, nodes: Segments, rows: Array, feature: Array) -> Array:
        self._n_codes_read += feature.shape[0] * nodes.n_elements
        has_paid = self._n_cells <= self._copied_per_read * self._n_codes_read
        if self._columns is None and self._may_copy and has_paid:
            self._columns = _by_column(self.table)
        if self._columns is None:
            return codes_at(self.table, rows, nodes.spread(feature))
        return self._from_columns(self._columns, nodes, rows, feature)

    def _from_columns(self, columns: Array, nodes: Segments, rows: Array, feature: Array) -> Array:
        cells = nodes.spread(feature * self.table.n_rows)
        cells += rows
        return pick(columns, cells)


def _by_column(table: Table) -> Array:
    """A host table's codes as (n_features, n_rows), in the narrowest type."""
    codes, narrowest = table.codes, np.min_scalar_type(np.diff(table.first_code).max())
    if not isinstance(codes, SparseMatrix):
        return codes[:, : table.n_features].T.astype(narrowest, order="C")
    columns = np.repeat(codes.implicit.astype(narrowest)[:, None], table.n_rows, axis=1)
    rows = np.repeat(np.arange(table.n_rows), np.diff(codes.row_start))
    columns[codes.columns, rows] = codes.values
    return columns


def _decoded(table: Table, columns: Array) -> Array:
    """The values of a host table's (n_features, n_rows) codes."""
    with np.errstate(over="ignore"):
        singles = table.lowest.astype(np.float32)
    if np.array_equal(singles, table.lowest):
        table = table._replace(lowest=singles)
    values = np.empty(columns.shape, dtype=table.lowest.dtype)
    for run in runs(table.n_features, _CELLS_DECODED_AT_ONCE // table.n_rows):
        base = code_base(table, np.arange(run.start, run.stop))
        values[run] = values_of(table, base[:, None], columns[run])
    return values
