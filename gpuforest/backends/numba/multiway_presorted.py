"""A shortcut of `multiway.py` for thresholds, where each entry is a whole row of one case.

Nothing is sorted per node: one pass deals a column's sorted rows out to all nodes.
"""

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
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

_LEAST_SHARE = 1 / 6  # of the rows; fewer are sorted sooner than all are dealt
_LOW = 0xFFFFFFFF
_u = np.uint64


def seats_of(columns: Columns, crowd: Crowd) -> Array | None:
    """Each row's node, over its class there; or None if the shortcut does not apply.

    Rows in no node are in an extra one.
    """
    n_rows, sizes = columns.codes.shape[1], np.diff(crowd.bounds)
    if len(crowd.rows) < _LEAST_SHARE * n_rows or sizes.max() >= len(columns.whole_terms):
        return None
    if columns.has_levels.all() or np.any(crowd.weights != 1 << columns.scale.shift):
        return None
    seats = np.full(n_rows, len(sizes) << 32)
    firsts = (np.arange(len(sizes)) << 32) - crowd.cells[crowd.bounds[:-1]]
    seats[crowd.rows] = firsts.repeat(sizes) + crowd.cells
    # Half of a row that weighs two cases may be in each of two nodes.
    return seats if np.count_nonzero(seats >> 32 < len(sizes)) == len(crowd.rows) else None


@kernel
def sort_rows(codes: Array, counts: Array, rows: Array) -> None:
    """`counts` are zeros, one for each code and two more."""
    for code in codes:
        counts[_u(code + 1)] += 1
    for code in range(1, len(counts)):
        counts[_u(code)] += counts[_u(code - 1)]
    for row in range(len(codes)):
        place = counts[_u(codes[row])]
        rows[_u(place)], counts[_u(codes[row])] = row, place + 1


@kernel
def rate_cuts(
    columns: Columns,
    crowd: Crowd,
    features: Array,
    sorted_rows: Array,
    seats: Array,
    sizes: Array,
    room: tuple[Array, Array, Array],
    rating: Array,
) -> None:
    """`sizes` are the rows of each cell. `room` is for keys, nodes' cursors, and classes' sides."""
    keys, cursors, sides = room
    for feature in features:
        codes = columns.codes[feature]
        for node in range(len(cursors)):
            cursors[node] = crowd.bounds[node]
        for row in sorted_rows[feature]:
            seat = seats[_u(row)]
            place = cursors[_u(seat >> 32)]
            cursors[_u(seat >> 32)] = place + 1
            keys[_u(place)] = np.int64(codes[_u(row)]) << 32 | seat & _LOW
        for node in range(len(cursors) - 1):
            start, stop = crowd.bounds[node], crowd.bounds[node + 1]
            first, n_classes = crowd.cells[start], crowd.cells[stop - 1] + 1 - crowd.cells[start]
            for label in range(n_classes):
                sides[label, 0], sides[label, 1] = 0, sizes[first + label]
            while start < stop and keys[start] >> 32 == MISSING:
                sides[keys[start] & _LOW, 1] -= 1
                start += 1
            if start < stop and keys[start] >> 32 != keys[stop - 1] >> 32:
                own, result = keys[start:stop], rating[:, feature, node]
                _scan(own, sides[:n_classes], columns.whole_terms, columns.scale, result)


@inlined
def _scan(keys: Array, sides: Array, terms: Array, scale: Scale, result: Array) -> None:
    n_rows, before = len(keys), 0
    least = least_side(n_rows << scale.shift, scale.case, scale.least, scale.side_share)
    fewest = max(1, -(-least >> scale.shift))
    for label in range(len(sides)):
        before += terms[sides[label, 1]]
    best, cut, n_cuts, after, ones, all_ones = -(2**62), 0, 0, before, 0, sides[1, 1]
    for left in range(1, n_rows - fewest + 1):
        key, right = keys[_u(left - 1)], n_rows - left
        if len(sides) == 2:  # the counts stay in registers
            ones += key & 1
            after = terms[_u(ones)] + terms[_u(left - ones)]
            after += terms[_u(all_ones - ones)] + terms[_u(right - all_ones + ones)]
        else:
            below, above = sides[_u(key & _LOW), 0], sides[_u(key & _LOW), 1]
            sides[_u(key & _LOW), 0], sides[_u(key & _LOW), 1] = below + 1, above - 1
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
