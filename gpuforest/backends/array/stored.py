"""Look at the features of a sparse table by their stored cells alone.

The rows of a node that store nothing for a feature all have the code of 0, so one *blank* cell
stands for them, and adds to a sum what the stored cells leave of the node's:

    codes 3 3 7 3 1 3, where 3 is not stored  ->  blank 3 | 7 1
"""

import math
from collections.abc import Callable

from array_api_compat import array_namespace

from gpuforest.backends.array.histograms import SortedHistogram, Term, Terms, Winners, packed_terms
from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    is_on_host,
    pick,
    scatter,
    scatter_add,
    sort_with_order,
    true_places,
)
from gpuforest.core.criteria import ABSOLUTE_ERROR
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import Target
from gpuforest.core.sparse import SparseMatrix

CELLS_PER_SEARCH = 8  # going through so many of a column takes as long as searching for one
_CLASSES_PER_CELL = 30  # summing so many takes as long as all else that is done for a cell
_BLANK = -1
_SLOTS_PER_CELL, _MOST_SLOTS = 16, 2**24
_LEAST_SCREENED = 500  # fewer cells are sooner all searched

Read = Callable[[tuple[Array, Array]], Array]  # like indexing a matrix by rows and features


def stored_cost(target: Target, criterion: int) -> float:
    """The time to scan a stored cell, relative to its least. Medians need every row."""
    if criterion == ABSOLUTE_ERROR:
        return math.inf
    return 1 + target.n_classes / target.n_targets / _CLASSES_PER_CELL


class Cells:
    """Stands in for the `Segments` of nodes, where an (n_lines, n_entries) matrix is held as
    (n_cells,). Each look has a run of the cells, which starts with its blank if it needs one."""

    def __init__(self, nodes: Segments, looks: Segments, entry: Array) -> None:
        self.nodes, self.looks, self.entry = nodes, looks, entry
        self.xp, self.size = nodes.xp, nodes.size

    def spread(self, per_look: Array) -> Array:
        return self.looks.spread(flat(per_look))

    def min(self, x: Array) -> Array:
        return self._by_line(self.looks.min(x))

    def max(self, x: Array) -> Array:
        return self._by_line(self.looks.max(x))

    def sum(self, x: Array) -> Array:
        return self._by_line(self.looks.sum(x))

    def on_lines(self, line: Array, *matrices: Array) -> list[Array]:
        """For each entry, what the line given for its node holds."""
        look = line * self.nodes.n_segments + self.xp.arange(self.nodes.n_segments)
        first = self.looks.start[look]
        cell = Segments.of_sizes(self.looks.size[look]).count_from(first)
        cell = cell[self.entry[cell] != _BLANK]
        of_entry = self.nodes.spread(first)
        scatter(of_entry, self.entry[cell], cell)
        return [pick(matrix, of_entry) for matrix in matrices]

    def _by_line(self, per_look: Array) -> Array:
        return self.xp.reshape(per_look, (-1, self.nodes.n_segments))


def column_lengths(matrix: SparseMatrix, feature: Array) -> Array:
    assert matrix.transposed is not None
    first = matrix.transposed.row_start
    return pick(first, feature + 1) - pick(first, feature)


def read_cells(
    matrix: SparseMatrix, nodes: Segments, rows: Array, tree: Array, feature: Array, entry_of: Array
) -> tuple[Cells, Array]:
    """The cells of (n_lines, n_nodes) features, and their int32 codes.

    `entry_of` is scratch, with a -1 for each row of each tree, and is left so.
    """
    xp, by_column, n_lines = nodes.xp, matrix.transposed, feature.shape[0]
    assert by_column is not None
    node, feature = xp.tile(xp.arange(nodes.n_segments), (n_lines,)), flat(feature)
    size, first = pick(nodes.size, node), pick(by_column.row_start, feature)
    n_stored = column_lengths(matrix, feature)
    is_long = n_stored > CELLS_PER_SEARCH * size

    def from_columns(look: Array) -> tuple[Array, Array, Array]:
        """Go through whole columns, and keep the cells whose rows are in the look's node."""
        first_row = as_int(tree) * matrix.shape[0]
        held = nodes.spread(first_row) + rows
        scatter(entry_of, held, xp.arange(rows.shape[0]))
        columns, own = Segments.of_sizes(pick(n_stored, look)), pick(node, look)
        cell = columns.count_from(pick(first, look))
        row = columns.spread(pick(first_row, own)) + as_int(pick(by_column.columns, cell))
        entry = as_int(pick(entry_of, row))
        scatter(entry_of, held, -1)
        start, stop = (columns.spread(pick(x, own)) for x in (nodes.start, nodes.stop))
        kept = true_places((start <= entry) & (entry < stop))
        look, entry, cell = (pick(x, kept) for x in (columns.spread(look), entry, cell))
        return look, entry, pick(by_column.values, cell)

    def by_search(look: Array) -> tuple[Array, Array, Array]:
        own = Segments.of_sizes(pick(size, look))
        entry, look = own.count_from(pick(nodes.start, pick(node, look))), own.spread(look)
        return look, entry, matrix[pick(rows, entry), pick(feature, look)]

    found = from_columns(true_places(~is_long & (n_stored > 0))), by_search(true_places(is_long))
    look, entry, code = (xp.concat(parts) for parts in zip(*found, strict=True))

    n_found = scatter_add(size.shape[0], look, xp.ones_like(look))
    blank = true_places(n_found < size)
    order = sort_with_order(xp.concat([blank, look]))[1]
    entry = pick(xp.concat([xp.full_like(blank, _BLANK), entry]), order)
    code = pick(xp.concat([pick(matrix.implicit, pick(feature, blank)), code]), order)
    looks = Segments.of_sizes(n_found + as_int(n_found < size))
    return Cells(nodes, looks, entry), xp.astype(code, xp.int32)


def screened(X: SparseMatrix) -> Read:
    """Reads a matrix of values, and searches only for cells whose hash is that of a stored one."""
    if not is_on_host(X.values):  # a GPU searches sooner than it would report which cells to search
        return X.__getitem__
    xp = array_namespace(X.values)
    n_bits = min(_SLOTS_PER_CELL * X.values.shape[0], _MOST_SLOTS - 1).bit_length()

    def slot(row: Array, feature: Array) -> Array:
        return ((row * X.shape[1] + feature) * -0x61C8864680B583EB >> 32) & ((1 << n_bits) - 1)

    is_used, rows = xp.zeros(1 << n_bits, dtype=xp.bool), Segments(X.row_start)
    scatter(is_used, slot(rows.spread(xp.arange(X.shape[0])), as_int(X.columns)), True)

    def read(index: tuple[Array, Array]) -> Array:
        if index[0].shape[0] < _LEAST_SCREENED:
            return X[index]
        values = xp.zeros(index[0].shape, dtype=X.dtype)
        some = true_places(pick(is_used, slot(*index)))
        scatter(values, some, X[pick(index[0], some), pick(index[1], some)])
        return values

    return read


class StoredHistogram:
    """Cuts are (1, n_cells), by node, line and bin."""

    def __init__(self, cells: Cells, bins: Array, n_bins: int, taken: Array) -> None:
        xp, (n_lines, n_nodes) = cells.xp, taken.shape
        is_kept = taken | (xp.arange(n_lines)[:, None] == 0)  # so that each node has a cut
        kept = true_places(flat(xp.permute_dims(is_kept, (1, 0))))
        self._nodes, self._node = cells.nodes, kept // n_lines
        self._line = kept - self._node * n_lines
        self._look = self._line * n_nodes + self._node
        self._runs = Segments.of_sizes(pick(cells.looks.size, self._look))
        cell = self._runs.count_from(pick(cells.looks.start, self._look))
        self._entry = pick(cells.entry, cell)
        self._with_blank = true_places(pick(self._entry, self._runs.start) == _BLANK)
        self._sorted = SortedHistogram(self._runs, pick(bins, cell)[None, :], n_bins)
        self.bin, self.is_cut = self._sorted.bin, self._sorted.is_cut

    def spread(self, x: Array) -> Array:
        return self._runs.spread(pick(x, self._node if x.ndim == 1 else self._look))

    def left_sums(self, x: Array, n_bits: int) -> Array:
        amount, blank = pick(x, self._entry), pick(self._runs.start, self._with_blank)
        scatter(amount, blank, 0)
        rest = pick(self._nodes.sum(x), self._node) - self._runs.sum(amount)
        scatter(amount, blank, pick(rest, self._with_blank))
        return self._sorted.left_sums(amount, n_bits)

    def class_terms(self, term: Term, label: Array, n_classes: int, weight: Array) -> Terms:
        return packed_terms(self, self._nodes, term, label, n_classes, weight)

    def winners(self, score: Array) -> Winners:
        by_node = Segments(pick(self._runs.bounds, Segments.of_equal(self._node).bounds))
        place = by_node.first_max(flat(score))
        run = self._nodes.xp.searchsorted(self._runs.stop, place, side="right")
        return Winners(place, pick(self._line, run), as_int(pick(self.bin, place)))
