"""Read codes from the table."""

from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table
from gpuforest.core.sparse import SparseMatrix


def codes_at(table: Table, rows: Array, features: Array) -> Array:
    """The code of each (row, feature), in the table's type. The int64 indices broadcast."""
    if isinstance(table.codes, SparseMatrix):
        return table.codes[rows, features]
    xp = array_namespace(rows)
    cells = rows * table.codes.shape[1] + features  # one index is much faster than two
    codes = xp.take(xp.reshape(table.codes, (-1,)), xp.reshape(cells, (-1,)))
    return xp.reshape(codes, cells.shape)
