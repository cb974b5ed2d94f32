"""Read codes from the table."""

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.categories import with_rank_codes
from gpuforest.backends.array.primitives import Segments, pick
from gpuforest.core.categories import Ranking
from gpuforest.core.elementwise import Array, indexable
from gpuforest.core.records import Table
from gpuforest.core.sparse import SparseMatrix

_MOST_CELLS_COPIED = 2**24  # each thread has a copy of its own
_CELLS_COPIED_PER_READ = 2  # copying these costs less than a read from a column saves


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


class Reader:
    """Reads the codes of nodes.

    A CPU reads a large node much faster from columns, so it turns to a copy of the table by column
    once that would have paid for itself.
    """

    def __init__(self, table: Table, ranking: Ranking | None) -> None:
        self.table, self._ranking, self._n_read = table, ranking, 0
        self._columns: Array | None = None

    def codes(self, nodes: Segments, rows: Array, tree: Array, feature: Array) -> Array:
        """From (n_entries,) rows, (n_nodes,) trees and (n_looks, n_nodes) features, the int32
        (n_looks, n_entries) codes."""
        codes = nodes.xp.astype(self._table_codes(nodes, rows, feature), nodes.xp.int32)
        categories, ranking = self.table.categories, self._ranking
        if categories is None or ranking is None:
            return codes
        return with_rank_codes(codes, categories, ranking, nodes, rows, tree, feature)

    def _table_codes(self, nodes: Segments, rows: Array, feature: Array) -> Array:
        codes = self.table.codes
        self._n_read += feature.shape[0] * nodes.n_elements
        n_affordable = min(_MOST_CELLS_COPIED, _CELLS_COPIED_PER_READ * self._n_read)
        if self._columns is None and type(codes) is np.ndarray and codes.size <= n_affordable:
            narrowest = np.min_scalar_type(np.diff(self.table.first_code).max())
            self._columns = codes.T.astype(narrowest, order="C")
        if self._columns is None:
            return codes_at(self.table, rows, nodes.spread(feature))
        cells = nodes.spread(feature * codes.shape[0])
        cells += rows
        return pick(self._columns, cells)
