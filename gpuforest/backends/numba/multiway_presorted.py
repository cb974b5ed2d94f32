"""A shortcut of `multiway.py` for thresholds, where each entry is a whole row of one case.

Each column is sorted once. Its rows keep that order as they are dealt from nodes to children.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array
from gpuforest.core.multiway import (
    ABOVE,
    BELOW,
    GAIN,
    KNOWN,
    OPTIONS,
    SPREAD,
    Columns,
    Crowd,
    Scale,
    least_side,
)

_LEAST_SHARE = 1 / 16  # of the sorted rows; fewer are sorted afresh sooner than all are dealt
_NO_SEAT = -1
_LOW = 0xFFFFFFFF
_u = np.uint64


class Deal(NamedTuple):
    """How the rows of the nodes that were rated last go to those that are rated now."""

    earlier: Array  # (n_earlier + 1,) int64; the bounds of those nodes
    first_heir: Array  # (n_earlier + 1,) int64; the first of the present nodes within each
    seats: Array  # (n_rows,) int64; each row's node, over its class there; _NO_SEAT if it has none
    sizes: Array  # (n_cells,) int64; the rows of each cell


class Presorted:
    """`keys[feature]` has a code over a row for each entry, by node and within it by code."""

    def __init__(self, columns: Columns, workers: Workers) -> None:
        self.columns, self.workers, n_rows = columns, workers, columns.codes.shape[1]
        self.bounds, self.seats = np.array([0, n_rows]), np.zeros(n_rows, dtype=np.int64)

    @cached_property
    def keys(self) -> Array:
        codes = self.columns.codes
        keys, rows = np.empty(codes.shape, dtype=np.int64), np.arange(codes.shape[1])

        def sort(feature: Array) -> None:
            np.left_shift(codes[feature], 32, out=keys[feature], dtype=np.int64)
            keys[feature] |= rows
            keys[feature].sort()

        self.workers.map(sort, np.flatnonzero(~self.columns.has_levels))
        return keys

    def deal(self, crowd: Crowd) -> Deal | None:
        """None if the shortcut does not apply. Otherwise `rate_cuts` must follow, on all cuts."""
        columns, starts, sizes = self.columns, crowd.bounds[:-1], np.diff(crowd.bounds)
        if len(crowd.rows) < _LEAST_SHARE * self.bounds[-1] or columns.has_levels.all():
            return None
        are_cases = np.all(crowd.weights == 1 << columns.scale.shift)
        if not are_cases or sizes.max() >= len(columns.whole_terms):
            return None
        before = self.seats.take(crowd.rows) >> 32
        parents = before[starts]
        if (
            parents[0] < 0
            or np.any(np.diff(parents) < 0)
            or np.any(before != parents.repeat(sizes))
        ):
            return None
        seats = np.full_like(self.seats, _NO_SEAT)
        firsts = (np.arange(len(sizes)) << 32) - crowd.cells[starts]
        seats[crowd.rows] = firsts.repeat(sizes) + crowd.cells
        if np.count_nonzero(seats >= 0) < len(crowd.rows):
            return None  # half of a row that weighs two cases is in each of two nodes
        first_heir = parents.searchsorted(np.arange(len(self.bounds)))
        deal = Deal(self.bounds, first_heir, seats, np.bincount(crowd.cells))
        self.bounds, self.seats = crowd.bounds, seats
        return deal


@kernel
def rate_cuts(
    columns: Columns,
    crowd: Crowd,
    features: Array,
    all_keys: Array,
    deal: Deal,
    room: tuple[Array, Array, Array],
    rating: Array,
) -> None:
    """`room` is for the keys and one more, for a cursor per node, and for classes' sides."""
    keys, cursors, sides = room
    for feature in features:
        kept = all_keys[feature]
        for parent in range(len(deal.earlier) - 1):
            own = kept[deal.earlier[parent] : deal.earlier[parent + 1]]
            first, stop = deal.first_heir[parent], deal.first_heir[parent + 1]
            if first < stop:
                _deal(own, deal.seats, crowd.bounds, first, stop, cursors, keys)
        for place in range(len(crowd.rows)):
            kept[_u(place)] = keys[_u(place)]
        for node in range(len(cursors)):
            start, stop = crowd.bounds[node], crowd.bounds[node + 1]
            first, n_classes = crowd.cells[start], crowd.cells[stop - 1] + 1 - crowd.cells[start]
            for label in range(n_classes):
                sides[label, 0], sides[label, 1] = 0, deal.sizes[first + label]
            while start < stop and keys[start] >> 32 == MISSING:
                sides[deal.seats[keys[start] & _LOW] & _LOW, 1] -= 1
                start += 1
            if start < stop and keys[start] >> 32 != keys[stop - 1] >> 32:
                own, result, terms = keys[start:stop], rating[:, feature, node], columns.whole_terms
                _scan(own, deal.seats, sides[:n_classes], terms, columns.scale, result)


@inlined
def _deal(
    keys: Array, seats: Array, bounds: Array, first: int, stop: int, cursors: Array, dealt: Array
) -> None:
    """To the nodes from `first` to before `stop`. Rows without a seat go to the last place."""
    if stop - first > 2:
        for node in range(first, stop):
            cursors[node] = bounds[node]
        for key in keys:
            heir = seats[_u(key & _LOW)] >> 32
            if heir >= 0:
                dealt[_u(cursors[_u(heir)])] = key
                cursors[_u(heir)] += 1
        return
    left, right, spare = bounds[first], bounds[first + 1], len(dealt) - 1
    for place in range(len(keys)):  # two cursors stay in registers, and masks take no branch
        key = keys[_u(place)]
        node = seats[_u(key & _LOW)] >> 32
        is_gone, is_right = node >> 63, (first - node) >> 63
        target = left ^ (left ^ right) & is_right
        dealt[_u(target ^ (target ^ spare) & is_gone)] = key
        left, right = left + 1 + (is_gone | is_right), right - (is_right & ~is_gone)


@inlined
def _scan(
    keys: Array, seats: Array, sides: Array, terms: Array, scale: Scale, result: Array
) -> None:
    n_rows, before = len(keys), 0
    least = least_side(n_rows << scale.shift, scale.case, scale.least, scale.side_share)
    fewest = max(1, -(-least >> scale.shift))
    for label in range(len(sides)):
        before += terms[sides[label, 1]]
    best, cut, n_cuts, after, ones, all_ones = -(2**62), 0, 0, before, 0, sides[1, 1]
    for left in range(1, n_rows - fewest + 1):
        key, right = keys[_u(left - 1)], n_rows - left
        label = seats[_u(key & _LOW)] & _LOW
        if len(sides) == 2:  # the counts stay in registers
            ones += label
            after = terms[_u(ones)] + terms[_u(left - ones)]
            after += terms[_u(all_ones - ones)] + terms[_u(right - all_ones + ones)]
        else:
            below, above = sides[_u(label), 0], sides[_u(label), 1]
            sides[_u(label), 0], sides[_u(label), 1] = below + 1, above - 1
            after += terms[_u(below + 1)] - terms[_u(below)]
            after += terms[_u(above - 1)] - terms[_u(above)]
        is_cut = (left >= fewest) & (key >> 32 != keys[_u(left)] >> 32)
        score = after - terms[_u(left)] - terms[_u(right)]
        n_cuts += is_cut
        if is_cut & (score > best):
            best, cut = score, left
    result[KNOWN], result[OPTIONS] = n_rows << scale.shift, n_cuts
    result[GAIN], result[SPREAD] = terms[n_rows] - before + best, terms[cut] + terms[n_rows - cut]
    result[BELOW], result[ABOVE] = keys[cut - 1] >> 32, keys[cut] >> 32
