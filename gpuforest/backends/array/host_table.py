"""How a table of codes lies in the host's memory, for trees to grow fastest on it."""

import numpy as np

from gpuforest.backends.addresses import aligned
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MISSING, padded_width
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Categories, Table

_COLUMN_MAJOR_FEATURES = 256  # from here on, a row's candidates seldom share a cache line
_CELLS_AT_ONCE = 2**18


def stored_width(n_features: int) -> int:
    return padded_width(n_features) if n_features < _COLUMN_MAJOR_FEATURES else n_features


def empty_codes(n_rows: int, n_features: int, dtype: type) -> Array:
    if n_features < _COLUMN_MAJOR_FEATURES:
        width = padded_width(n_features)
        return aligned(n_rows * width, dtype).reshape(n_rows, width)
    return np.empty((n_rows, n_features), dtype, order="F")


def with_constant_bits(table: Table, is_two_valued: Array, workers: Workers) -> Table:
    """With `off_lowest` and `two_valued`."""
    chunks = runs(table.n_rows, _CELLS_AT_ONCE // table.n_features)
    off_lowest = workers.map(lambda rows: _bits(table.codes[rows, : table.n_features] != 1), chunks)
    two_valued = _bits(is_two_valued[None, :])[0]
    return table._replace(off_lowest=np.concatenate(off_lowest), two_valued=two_valued)


def side_by_side(parts: list[Table]) -> Table:
    """One table of the features of host tables that have the same rows. One may be sparse alone."""
    if not isinstance(parts[0].codes, np.ndarray):
        (only,) = parts
        return only
    bounds = np.cumsum([0, *(part.n_features for part in parts)])
    dtype = np.result_type(*{part.codes.dtype for part in parts}).type
    codes = empty_codes(parts[0].n_rows, int(bounds[-1]), dtype)
    for part, first, stop in zip(parts, bounds, bounds[1:], strict=False):
        codes[:, first:stop] = part.codes[:, : stop - first]
    n_codes = np.concatenate([np.diff(part.first_code) for part in parts])
    lowest = highest = np.concatenate([part.lowest for part in parts])
    if any(part.highest is not part.lowest for part in parts):
        highest = np.concatenate([part.highest for part in parts])
    first_code = np.concatenate([[0], np.cumsum(n_codes)])
    categories = _joined_categories([part.categories for part in parts if part.categories])
    table = Table(codes, first_code, lowest, highest, categories=categories)
    if all(part.off_lowest is None for part in parts):
        return table
    is_full = codes[:, : table.n_features].min(axis=0) != MISSING
    return with_constant_bits(table, (n_codes == 2) & is_full, Workers())


def _joined_categories(parts: list[Categories]) -> Categories | None:
    if not parts:
        return None
    levels = np.ascontiguousarray(np.hstack([part.levels[:, part.place] for part in parts]))
    others = map(np.concatenate, zip(*(part[2:] for part in parts), strict=True))
    return Categories._make([levels, np.arange(levels.shape[1], dtype=np.int32), *others])


def _bits(flags: Array) -> Array:
    """Each row of booleans as int64 words."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), dtype=np.bool_)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, bitorder="little").view("<i8").reshape(len(flags), -1)
