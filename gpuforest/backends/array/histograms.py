"""Sums over the left side of every cut of a group of nodes.

There are three ways to the same sums, and each lays its cuts out in an array of its own shape.
Where nodes have more rows than bins, rows are added into the bins, and there is a cut after each.
Elsewhere rows are sorted by bin, and there is a cut after each row. A few bins, as of random cuts,
need no array of cuts for each node at all.
"""

import operator
from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple, Protocol

from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    scatter,
    scatter_add,
    sort_with_order,
    true_places,
)
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array, as_int

_ROWS_PER_RARE_ROW = 6
_MASKS_PER_SCATTER = 3  # so many masked sums take as long as adding rows into their bins

WORD_BITS = 63

Term = Callable[[Array], Array]


class Terms(NamedTuple):
    """Sums over the classes of a term of their weight."""

    left: Array  # for each cut
    right: Array
    whole: Array  # (n_nodes,)


class Winners(NamedTuple):
    """The cut of each node's highest score: the earliest line, then bin. All are (n_nodes,)."""

    place: Array  # in the flat array of cuts
    line: Array
    last_left_bin: Array


class Histogram(Protocol):
    """The cuts of a group of nodes, laid out in an array."""

    bin: Array  # the last on the left of each cut
    is_cut: Array | None  # bool; None if all are real

    def spread(self, x: Array) -> Array:
        """From (n_nodes,) or (n_lines, n_nodes), an array that broadcasts against the cuts."""

    def left_sums(self, x: Array, n_bits: int) -> Array:
        """From an int64 for each row, which add up to less than 2^n_bits in each node."""

    def class_terms(self, term: Term, label: Array, n_classes: int, weight: Array) -> Terms: ...

    def winners(self, score: Array) -> Winners: ...


def packed_terms(
    histogram: Histogram, nodes: Segments, term: Term, label: Array, n_classes: int, weight: Array
) -> Terms:
    """`class_terms`, from sums of words in which each class has some of the bits."""
    xp, (words, n_bits) = nodes.xp, _class_words(nodes, n_classes, weight)

    def terms_of(own: slice) -> Terms:
        shift, unit = xp.arange(own.stop - own.start) * n_bits, xp.zeros(n_classes, dtype=xp.int64)
        unit[own] = 1 << shift
        word = pick(unit, label) * weight
        left, whole = histogram.left_sums(word, shift.shape[0] * n_bits), nodes.sum(word)
        sums = left, histogram.spread(whole) - left, whole
        by_class = (x >> xp.reshape(shift, (-1,) + (1,) * x.ndim) for x in sums)
        return Terms(*(xp.sum(term(x & ((1 << n_bits) - 1)), axis=0) for x in by_class))

    return reduce(lambda a, b: Terms(*map(operator.add, a, b)), map(terms_of, words))


def _class_words(nodes: Segments, n_classes: int, weight: Array) -> tuple[list[slice], int]:
    """The classes of each word, and the bits of each class."""
    n_bits = int(nodes.xp.max(nodes.sum(weight))).bit_length()
    return runs(n_classes, WORD_BITS // n_bits), n_bits


class FewBinHistogram:
    """Cuts are (n_bins - 1, n_lines, n_nodes), so what nodes or lines have is only broadcast."""

    def __init__(self, nodes: Segments, bins: Array, n_bins: int) -> None:
        self._nodes, self._bins, self._n_bins = nodes, bins, n_bins
        self.bin = nodes.xp.arange(n_bins - 1)[:, None, None]
        self.is_cut: Array | None = None
        self._n_cells = bins.shape[0] * nodes.n_segments  # of each bin
        self._is_rare = _ROWS_PER_RARE_ROW * int(nodes.xp.count_nonzero(bins)) <= bins.size

    def spread(self, x: Array) -> Array:
        return x

    def left_sums(self, x: Array, n_bits: int) -> Array:
        nodes, xp = self._nodes, self._nodes.xp
        if not self._suits_masks(1):
            return nodes.sum(x) - self._right_sums(x, None, 1)[:, 0, ...]
        x = xp.astype(x, xp.int32) if n_bits < 32 else x
        return xp.astype(nodes.sum(self._masks & x, x.dtype), xp.int64, copy=False)

    def class_terms(self, term: Term, label: Array, n_classes: int, weight: Array) -> Terms:
        nodes, xp = self._nodes, self._nodes.xp
        if self._suits_masks(len(_class_words(nodes, n_classes, weight)[0])):
            return packed_terms(self, nodes, term, label, n_classes, weight)
        cell = label * nodes.n_segments + nodes.owner
        whole = scatter_add(n_classes * nodes.n_segments, cell, weight)
        whole = xp.reshape(whole, (n_classes, 1, nodes.n_segments))
        right = self._right_sums(weight, label, n_classes)
        left, right = (xp.sum(term(side), axis=1) for side in (whole - right, right))
        return Terms(left, right, xp.sum(term(whole), axis=0)[0, :])

    def winners(self, score: Array) -> Winners:
        xp, (n_cuts, n_lines, n_nodes) = self._nodes.xp, score.shape
        # Each cut's turn, less enough to be below the 0 that a lower score makes of it.
        turn = xp.astype(xp.arange(n_lines)[:, None] * n_cuts + self.bin - score.size, xp.int32)
        is_top = xp.astype(score == xp.max(score, axis=(0, 1)), xp.int32)
        first = as_int(xp.min(is_top * turn, axis=(0, 1))) + score.size
        line = first // n_cuts
        cut = first - line * n_cuts
        return Winners((cut * n_lines + line) * n_nodes + xp.arange(n_nodes), line, cut)

    def _suits_masks(self, n_sums: int) -> bool:
        return n_sums * (self._n_bins - 1) <= _MASKS_PER_SCATTER and not self._is_rare

    @cached_property
    def _masks(self) -> Array:
        """(n_bins - 1, n_lines, n_entries) int8; all ones on the left of a cut, and else none."""
        xp = self._nodes.xp
        return -xp.astype(self._bins <= xp.astype(self.bin, self._bins.dtype), xp.int8)

    @cached_property
    def _cells(self) -> tuple[Array, Array | None]:
        """Those of all rows; or, as for one-hot columns, of the few beyond bin 0, and the rows."""
        nodes, xp = self._nodes, self._nodes.xp
        if not self._is_rare:
            first = xp.arange(self._bins.shape[0])[:, None] * nodes.n_segments + nodes.owner
            return first + as_int(self._bins) * self._n_cells, None
        place = true_places(flat(self._bins != 0))
        line = place // nodes.n_elements
        entry = place - line * nodes.n_elements
        first = line * nodes.n_segments + pick(nodes.owner, entry)
        return first + as_int(pick(self._bins, place)) * self._n_cells, entry

    def _right_sums(self, x: Array, label: Array | None, n_classes: int) -> Array:
        """(n_bins - 1, n_classes, n_lines, n_nodes)"""
        xp, (cell, entry), n_lines = self._nodes.xp, self._cells, self._bins.shape[0]
        per_class = self._n_bins * self._n_cells
        if label is not None:
            cell = cell + (label if entry is None else pick(label, entry)) * per_class
        x = xp.tile(x, (n_lines,)) if entry is None else pick(x, entry)
        sums = scatter_add(n_classes * per_class, flat(cell), x)
        sums = xp.reshape(sums, (n_classes, self._n_bins, n_lines, -1))
        for cut in reversed(range(1, self._n_bins - 1)):
            sums[:, cut, ...] += sums[:, cut + 1, ...]
        return xp.permute_dims(sums[:, 1:, ...], (1, 0, 2, 3))


class _CutsInRuns:
    """Cuts are (n_lines, n_columns), and each node has a run of the columns."""

    cuts: Segments
    bin: Array
    is_cut: Array | None

    def spread(self, x: Array) -> Array:
        return self.cuts.spread(x)

    def winners(self, score: Array) -> Winners:
        cuts, xp, n_columns = self.cuts, self.cuts.xp, self.cuts.n_elements
        column_best = xp.max(score, axis=0)
        is_top = column_best == cuts.spread(cuts.max(column_best))
        column = true_places(is_top)
        line = as_int(xp.argmax(xp.take(score, column, axis=1), axis=0))
        place = Segments.of_sizes(cuts.sum(is_top)).min(line * n_columns + column)
        last_left_bin = pick(self.bin, place if self.bin.ndim > 1 else place % n_columns)
        return Winners(place, place // n_columns, as_int(last_left_bin))


class DenseHistogram(_CutsInRuns):
    """The cut after an empty bin repeats the one before, and so never wins."""

    def __init__(self, nodes: Segments, bins: Array, n_bins: int) -> None:
        xp = nodes.xp
        self.cuts = Segments(xp.arange(nodes.n_segments + 1) * n_bins)
        self.bin, self.is_cut = xp.tile(xp.arange(n_bins), (nodes.n_segments,)), None
        line = xp.arange(bins.shape[0])[:, None] * self.cuts.n_elements
        self._cell = nodes.spread(line + self.cuts.start)
        self._cell += bins

    def left_sums(self, x: Array, n_bits: int) -> Array:
        return self._sums(self._cell, x, 1)[0, ...]

    def class_terms(self, term: Term, label: Array, n_classes: int, weight: Array) -> Terms:
        xp, cuts = self.cuts.xp, self.cuts
        per_class = self._cell.shape[0] * cuts.n_elements
        left = self._sums(self._cell + label * per_class, weight, n_classes)
        whole = xp.take(left[:, :1, :], cuts.stop - 1, axis=-1)
        terms = [xp.sum(term(x), axis=0) for x in (left, cuts.spread(whole) - left, whole[:, 0, :])]
        return Terms(*terms)

    def _sums(self, cell: Array, x: Array, n_layers: int) -> Array:
        xp, n_lines, n_cuts = self.cuts.xp, cell.shape[0], self.cuts.n_elements
        sums = scatter_add(n_layers * n_lines * n_cuts, flat(cell), xp.tile(x, (n_lines,)))
        return self.cuts.running_sum(xp.reshape(sums, (n_layers, n_lines, n_cuts)))


class SortedHistogram(_CutsInRuns):
    """Only the cuts after the last row of a bin are real."""

    def __init__(self, nodes: Segments, bins: Array, n_bins: int) -> None:
        xp, self.cuts, n_keys = nodes.xp, nodes, nodes.n_segments * n_bins
        dtype = xp.int32 if n_keys < 2**31 else xp.int64
        first_key = nodes.spread(xp.arange(0, n_keys, n_bins, dtype=dtype))
        keys, self.order = sort_with_order(first_key + bins)
        self.bin = keys - first_key
        self.is_cut = xp.zeros(bins.shape, dtype=xp.bool)
        self.is_cut[:, :-1] = keys[:, :-1] != keys[:, 1:]

    def left_sums(self, x: Array, n_bits: int) -> Array:
        return self.cuts.running_sum(pick(x, self.order))

    def class_terms(self, term: Term, label: Array, n_classes: int, weight: Array) -> Terms:
        # Moving a row to the left changes the term of its own class only, so the cost is that of
        # the rows, however many classes there are.
        xp, nodes = self.cuts.xp, self.cuts
        keys, place = sort_with_order(pick(nodes.owner * n_classes + label, self.order))
        place += xp.arange(place.shape[0])[:, None] * nodes.n_elements
        classes, weight = Segments.of_equal(keys[0, :]), pick(weight, pick(self.order, place))
        left = classes.running_sum(weight)
        right = classes.spread(left[0, :][classes.stop - 1]) - left

        def running_change(larger: Array, smaller: Array) -> Array:
            change = xp.empty(place.shape[0] * nodes.n_elements, dtype=xp.int64)
            scatter(change, place, term(larger) - term(smaller))
            return nodes.running_sum(xp.reshape(change, place.shape))

        gained, lost = running_change(left, left - weight), running_change(right + weight, right)
        whole = gained[0, :][nodes.stop - 1]
        return Terms(gained, nodes.spread(whole) - lost, whole)
