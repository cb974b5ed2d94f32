"""Fill missing cells from the rows that share their leaves. All arrays are on the host.

Sums over proximities are sums over leaves, so no pair of rows is ever visited.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.neighbours import NO_LEAF
from gpuforest.engine.target import unit_of

_CELLS_AT_ONCE = 2**23


class Gaps(NamedTuple):
    """The missing cells of a dense or CSR matrix, row by row."""

    row: Array  # (n_gaps,) int64
    feature: Array  # (n_gaps,) int64

    @classmethod
    def of(cls, matrix: Array) -> "Gaps":
        if not sparse.issparse(matrix):
            return cls(*np.nonzero(np.isnan(matrix)))
        places = np.flatnonzero(np.isnan(matrix.data))
        rows = np.searchsorted(matrix.indptr, places, side="right") - 1
        return cls(rows, matrix.indices[places].astype(np.int64))

    def by_feature(self) -> Iterator[tuple[int, Array]]:
        """Each feature that has gaps, and their places here."""
        order = np.argsort(self.feature, kind="stable")
        features, starts = np.unique(self.feature[order], return_index=True)
        return zip(features.tolist(), np.split(order, starts)[1:], strict=True)


def filled(matrix: Array, fills: Array) -> Array:
    """A float64 copy with `fills` in its gaps."""
    copy = matrix.astype(np.float64)
    cells = copy.data if sparse.issparse(copy) else copy
    cells[np.isnan(cells)] = fills
    return copy


def gap_keys(matrix: Array, gaps: Gaps) -> Array:
    """An int64 hash of each gap's feature and whole row, alike for dense and sparse matrices."""
    rows, place = np.unique(gaps.row, return_inverse=True)
    of_rows = np.zeros(len(rows), dtype=np.int64)
    n_at_once = _CELLS_AT_ONCE * matrix.shape[0] // max(1, matrix.size)  # of the stored cells
    for block in runs(len(rows), n_at_once):
        cells = sparse.coo_array(matrix[rows[block]])
        bits = np.where(np.isnan(cells.data), np.nan, cells.data.astype(np.float64)).view(np.int64)
        of_cells = keys.derive(keys.derive_for(cells.col.astype(np.int64), 0), bits)
        np.add.at(of_rows, block.start + cells.row, np.where(cells.data == 0, 0, of_cells))
    return keys.derive(of_rows[place], gaps.feature)


def rows_of_leaves(leaves: Array, leaf_start: Array) -> Any:
    """A CSR matrix of the forest's leaves by rows, true where the row reaches the leaf."""
    return _incidence(leaves, leaf_start).T.tocsr()


class Donors(NamedTuple):
    """The training rows, whose observed cells fill gaps."""

    table: Array  # (n_rows, n_features) dense or CSR, with NaN in its gaps
    has_levels: Array  # (n_features,) bool; such a feature takes a level, and no mean

    def rough_fills(self, gaps: Gaps) -> Array:
        """The median or the commonest level; NaN for a feature that was never observed."""
        fills = np.full(len(gaps.row), np.nan)
        for feature, places, column in self._columns(gaps):
            observed = column[~np.isnan(column)]
            finite = observed[np.isfinite(observed)]
            if len(finite) and self.has_levels[feature]:
                fills[places] = np.bincount(finite.astype(np.int64)).argmax()
            elif len(observed):
                usable = finite if len(finite) else observed
                fills[places] = np.quantile(usable, 0.5, method="lower")
        return fills

    def refills(
        self, members: Any, leaf_start: Array, leaves: Array, gaps: Gaps, fills: Array
    ) -> Array:
        """Better `fills`; the same where no near row has the feature.

        `members` is `rows_of_leaves` of the donors, and `leaves` are those of the rows of `gaps`.
        """
        fills = fills.copy()
        for feature, places, column in self._columns(gaps):
            reached = _incidence(leaves[gaps.row[places]], leaf_start)
            used, indices = _distinct(reached.indices, reached.shape[1])
            arrays = reached.data, indices, reached.indptr
            reached = sparse.csr_array(arrays, shape=(len(places), len(used)))
            if np.isfinite(column).any():
                choose = _nearest_level if self.has_levels[feature] else _weighted_mean
                found = choose(reached, members[used], column)
                fills[places] = np.where(np.isnan(found), fills[places], found)
        return fills

    def _columns(self, gaps: Gaps) -> Iterator[tuple[int, Array, Array]]:
        table = self.table.tocsc() if sparse.issparse(self.table) else self.table
        for feature, places in gaps.by_feature():
            column = table[:, [feature]]
            column = column.toarray() if sparse.issparse(column) else column
            yield feature, places, column.ravel().astype(np.float64)


def _incidence(leaves: Array, leaf_start: Array) -> Any:
    dtype = np.int32 if max(leaves.size, leaf_start[-1]) < 2**31 else np.int64
    counts = leaves != NO_LEAF
    columns = (leaves + leaf_start[:-1].astype(dtype))[counts]
    row_start = np.r_[0, np.cumsum(np.count_nonzero(counts, axis=1))].astype(dtype)
    arrays = np.ones(len(columns), dtype=bool), columns, row_start
    return sparse.csr_array(arrays, shape=(len(leaves), int(leaf_start[-1])))


def _distinct(numbers: Array, stop: int) -> tuple[Array, Array]:
    """`np.unique` with its inverse; without sorting, if the numbers are not few."""
    if 64 * len(numbers) < stop:
        return np.unique(numbers, return_inverse=True)
    is_used = np.zeros(stop, dtype=bool)
    is_used[numbers] = True
    return np.flatnonzero(is_used), np.cumsum(is_used, dtype=numbers.dtype)[numbers] - 1


def _weighted_mean(reached: Any, members: Any, column: Array) -> Array:
    is_known = np.isfinite(column)
    lowest, highest = column[is_known].min(), column[is_known].max()
    unit = unit_of(np.array([lowest, highest]))  # or the sums could overflow
    amounts = np.stack([np.where(is_known, column / unit, 0.0), is_known], axis=1)
    sums, counts = (reached @ (members @ amounts)).T
    return np.clip(sums / np.where(counts > 0, counts, np.nan) * unit, lowest, highest)


def _nearest_level(reached: Any, members: Any, column: Array) -> Array:
    """The level whose rows have the highest mean proximity; on a tie, the first."""
    rows = np.flatnonzero(~np.isnan(column))
    levels = column[rows].astype(np.int64)
    sizes = np.bincount(levels)
    one_hot = sparse.csr_array((np.ones(len(rows)), (rows, levels)), (len(column), len(sizes)))
    by_leaf, found = members @ one_hot, np.full(reached.shape[0], np.nan)
    for block in runs(len(found), _CELLS_AT_ONCE // len(sizes)):
        sums = reached[block] @ by_leaf
        sums.sort_indices()
        if len(met := np.flatnonzero(np.diff(sums.indptr))):
            of_rows = Segments.of_sizes(np.diff(sums.indptr)[met])
            best = of_rows.first_max(sums.data / sizes[sums.indices])
            found[block.start + met] = sums.indices[best]
    return found
