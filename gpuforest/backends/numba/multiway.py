"""Rate features for a multiway tree. Specification: backends/array/multiway.py"""

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.multiway_presorted import Presorted, rate_cuts
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.multiway import (
    ABOVE,
    BELOW,
    GAIN,
    KNOWN,
    N_PLANES,
    OPTIONS,
    SPREAD,
    Columns,
    Crowd,
    Scale,
    least_side,
    term,
)

_THREADED_CELLS = 30_000
_INSERTED_KEYS = 24
_MOST_DIGIT_BITS = 11
_N_COUNTS = 1 << _MOST_DIGIT_BITS
# A key is a code over an entry's number in its node.
_ENTRY = 0xFFFFFFFF
_u = np.uint64  # an unsigned index needs no check for a negative one


class Rater:
    """Rates the levels of one table, whose sorted rows it keeps."""

    def __init__(self, columns: Columns, workers: Workers) -> None:
        self.columns, self.workers = columns, workers
        self.presorted = Presorted(columns, workers)

    def __call__(self, crowd: Crowd) -> Array:
        columns, n_nodes = self.columns, len(crowd.bounds) - 1
        n_features, largest = len(columns.codes), int(np.diff(crowd.bounds).max())
        rating = np.zeros((N_PLANES, n_features, n_nodes), dtype=np.int64)
        deal = self.presorted.deal(crowd)
        keys = deal and self.presorted.keys

        def rate(features: Array) -> None:
            classes = _room(largest + 1, 3)
            if deal:
                cuts = features[~columns.has_levels[features]]
                room = _room(len(crowd.rows) + 1), _room(n_nodes), classes
                rate_cuts(columns, crowd, cuts, keys, deal, room, rating)
                features = features[columns.has_levels[features]]
            _rate(columns, crowd, features, _room(2, largest), classes, _room(_N_COUNTS), rating)

        n_parts = self.workers.n_threads if n_features * len(crowd.rows) > _THREADED_CELLS else 0
        if n_parts:
            self.workers.map(rate, [np.arange(x, n_features, n_parts) for x in range(n_parts)])
        else:
            rate(np.arange(n_features))
        return rating


def _room(*shape: int) -> Array:
    return np.empty(shape, dtype=np.int64)


@kernel
def _rate(
    columns: Columns,
    crowd: Crowd,
    features: Array,
    room: Array,
    classes: Array,
    counts: Array,
    rating: Array,
) -> None:
    """`classes` has by class of a node: its known weight, that on the left, and their terms."""
    for feature in features:
        for node in range(len(crowd.bounds) - 1):
            own = slice(crowd.bounds[node], crowd.bounds[node + 1])
            weights, cells = crowd.weights[own], crowd.cells[own]
            codes, rows, result = columns.codes[feature], crowd.rows[own], rating[:, feature, node]
            shape = columns.n_codes[feature] + 1, cells[-1] - cells[0] + 2
            if columns.has_levels[feature] and shape[0] * shape[1] <= min(
                _N_COUNTS, 16 * len(rows)
            ):
                _count_levels(codes, rows, weights, cells, shape, counts)
                _rate_counts(counts, shape, columns.whole_terms, columns.scale, result)
                continue
            n_keys, lowest, highest = _gather(codes, rows, room[0])
            if lowest >= highest:
                continue
            known, terms = _sum_classes(room[0, :n_keys], weights, cells, classes, columns)
            side = _sort(room[0, :n_keys], room[1, :n_keys], lowest, highest, counts)
            keys = room[side, :n_keys]
            result[KNOWN] = known
            if columns.has_levels[feature]:
                _rate_levels(keys, weights, cells, columns, result)
                result[GAIN] -= terms
            else:
                _rate_cuts(keys, weights, cells, classes, columns, result)
            result[GAIN] += _term(known, columns.whole_terms, columns.scale)


@inlined
def _term(weight: int, whole_terms: Array, scale: Scale) -> int:
    cases = weight >> scale.shift
    if cases << scale.shift == weight and cases < len(whole_terms):
        return whole_terms[_u(cases)]
    return _computed_term(weight, scale.case, scale.term_scale)


@kernel  # not inlined, or the logarithm is taken even where the table has it
def _computed_term(weight: int, case: float, term_scale: float) -> int:
    return term(weight, case, term_scale)


@inlined
def _count_levels(
    codes: Array, rows: Array, weights: Array, cells: Array, shape: tuple[int, int], counts: Array
) -> None:
    """A table with a line for each code: its number of rows, and then its weight in each class."""
    for place in range(shape[0] * shape[1]):
        counts[_u(place)] = 0
    offset = 1 - cells[0]
    for entry in range(len(rows)):
        line = codes[_u(rows[entry])] * shape[1]
        counts[_u(line)] += 1
        counts[_u(line + offset + cells[entry])] += weights[entry]


@inlined
def _rate_counts(
    counts: Array, shape: tuple[int, int], whole_terms: Array, scale: Scale, result: Array
) -> None:
    """The line of MISSING is taken for the classes' known weights."""
    least, width = least_side(0, scale.case, scale.least, 0.0), shape[1]
    known = terms = spread = n_options = 0
    fewest = _ENTRY
    for label in range(1, width):
        counts[_u(label)] = 0
    for code in range(1, shape[0]):
        branch, n_rows = 0, counts[_u(code * width)]
        for label in range(1, width):
            part = counts[_u(code * width + label)]
            counts[_u(label)] += part
            branch, terms = branch + part, terms + _term(part, whole_terms, scale)
        known, spread = known + branch, spread + _term(branch, whole_terms, scale)
        n_options += (n_rows > 0) & (branch >= least)
        fewest = min(fewest, (n_rows - 1) & _ENTRY)
    for label in range(1, width):
        terms -= _term(counts[_u(label)], whole_terms, scale)
    result[KNOWN], result[GAIN] = known, _term(known, whole_terms, scale) + terms - spread
    result[SPREAD], result[OPTIONS], result[BELOW] = spread, n_options, fewest + 1


@inlined
def _gather(codes: Array, rows: Array, keys: Array) -> tuple[int, int, int]:
    n_keys, lowest, highest = 0, _ENTRY, 0
    for entry in range(len(rows)):
        code: Array = np.int64(codes[_u(rows[entry])])
        keys[_u(n_keys)] = code << 32 | entry
        n_keys += code != MISSING
        lowest, highest = min(lowest, (code - 1) & _ENTRY), max(highest, code)
    return n_keys, lowest + 1, highest


@inlined
def _sum_classes(
    keys: Array, weights: Array, cells: Array, classes: Array, columns: Columns
) -> tuple[int, int]:
    """Keys are still in the order of their classes."""
    known = terms = weight = 0
    for place in range(len(keys)):
        entry = _u(keys[place] & _ENTRY)
        weight += weights[entry]
        if place + 1 == len(keys) or cells[_u(keys[place + 1] & _ENTRY)] != cells[entry]:
            label, own = cells[entry] - cells[0], _term(weight, columns.whole_terms, columns.scale)
            classes[label, 0], classes[label, 1], classes[label, 2] = weight, 0, own
            known, terms, weight = known + weight, terms + own, 0
    return known, terms


@inlined
def _sort(keys: Array, spare: Array, lowest: int, highest: int, counts: Array) -> int:
    """By radix, with digits no wider than the keys repay. 1 if they end up in `spare`."""
    if len(keys) <= _INSERTED_KEYS:
        for key in keys:  # counting the smaller keys takes no branch
            place = 0
            for other in range(len(keys)):
                place += keys[_u(other)] < key
            spare[_u(place)] = key
        return 1
    n_bits = bit_length(highest - lowest)
    n_passes = -(-n_bits // min(bit_length(len(keys)), _MOST_DIGIT_BITS))
    width = -(-n_bits // n_passes)
    mask, base = (1 << width) - 1, lowest << 32
    for shift in range(32, 32 + n_bits, width):
        for digit in range(mask + 1):
            counts[_u(digit)] = 0
        for key in keys:
            counts[_u((key - base) >> shift & mask)] += 1
        total = 0
        for digit in range(mask + 1):
            counts[_u(digit)], total = total, total + counts[_u(digit)]
        for key in keys:
            place = counts[_u((key - base) >> shift & mask)]
            counts[_u((key - base) >> shift & mask)] = place + 1
            spare[_u(place)] = key
        keys, spare = spare, keys
    return -(-n_bits // width) & 1


@inlined
def _rate_levels(
    keys: Array, weights: Array, cells: Array, columns: Columns, result: Array
) -> None:
    whole_terms, scale = columns.whole_terms, columns.scale
    least = least_side(0, scale.case, scale.least, 0.0)
    part = branch = start = terms = 0
    result[BELOW] = len(keys)
    for place in range(len(keys)):
        entry, is_last = _u(keys[place] & _ENTRY), place + 1 == len(keys)
        part += weights[entry]
        ends_branch = is_last or keys[place + 1] >> 32 != keys[place] >> 32
        if ends_branch or cells[_u(keys[place + 1] & _ENTRY)] != cells[entry]:
            terms, branch, part = terms + _term(part, whole_terms, scale), branch + part, 0
        if ends_branch:
            result[SPREAD] += _term(branch, whole_terms, scale)
            result[OPTIONS] += branch >= least
            result[BELOW] = min(result[BELOW], place + 1 - start)
            branch, start = 0, place + 1
    result[GAIN] = terms - result[SPREAD]


@inlined
def _rate_cuts(
    keys: Array, weights: Array, cells: Array, classes: Array, columns: Columns, result: Array
) -> None:
    whole_terms, scale, known = columns.whole_terms, columns.scale, result[KNOWN]
    least, first_cell = least_side(known, scale.case, scale.least, scale.side_share), cells[0]
    left = change = n_cuts = 0
    best = -(2**62)
    for place in range(len(keys) - 1):
        key, following = keys[_u(place)], keys[_u(place + 1)]
        weight, label = weights[_u(key & _ENTRY)], _u(cells[_u(key & _ENTRY)] - first_cell)
        own = classes[label, 1] + weight
        terms = _term(own, whole_terms, scale) + _term(classes[label, 0] - own, whole_terms, scale)
        left, change = left + weight, change + terms - classes[label, 2]
        classes[label, 1], classes[label, 2] = own, terms
        if key >> 32 == following >> 32 or left < least or known - left < least:
            continue
        n_cuts += 1
        spread = _term(left, whole_terms, scale) + _term(known - left, whole_terms, scale)
        if change - spread > best:
            best = change - spread
            result[SPREAD], result[BELOW], result[ABOVE] = spread, key >> 32, following >> 32
    result[GAIN], result[OPTIONS] = best, n_cuts
