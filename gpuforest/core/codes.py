"""From values to codes, from codes to a node's bins, and from a cut back to a threshold.

A column's codes are the ranks 1, 2, ... of its distinct values, and MISSING for NaN. Where there
are more values than codes, only values of a high enough *grade* open a code, and the others join
the code below them. A grade depends on the value and its neighbour alone, not on rows or their
order, so any way of reading a column arrives at the same codes.
"""

import numpy as np

from gpuforest.core.elementwise import Array, float_bits, formula, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.keys import derive

MISSING = 0
MAX_CODES = 2**16 - 1
MAX_EXACT_CODES = 2**31 - 1
TOP_GRADE = 34

# With 256, a signal of hundreds of cycles along one feature costs 7% more error than exact splits.
DEFAULT_BINS = 512
SMALL_NODE_ROWS = 256
SMALL_NODE_BINS = 64
EXACT_BINS = 2**31  # more than any range of codes

_LARGEST = float(np.finfo(np.float64).max)


@formula
def grade(value: Array, previous: Array, at_an_end: Array) -> Array:
    """The grade of a float64 that follows the smaller `previous` in a sorted column.

    By a hash, each grade from 1 up is reached by half as many values as the one before. The nine
    highest grades also keep outliers and thin tails apart. They go to a value that differs from
    the previous one in its sign or exponent (the top grade) or within 8 bits after them, and to
    the column's second and last values, so that its two extremes stand alone.
    """
    bits = float_bits(value)
    hashed = TOP_GRADE - 1 - bit_length(derive(bits, bits * 0) & 0xFFFFFFFF)
    gap = bit_length(((bits ^ float_bits(previous)) >> 44) & 0xFFFFF)
    apart = where(at_an_end | (gap > 8), TOP_GRADE, where(gap > 0, TOP_GRADE - 9 + gap, 0))
    return where(apart > hashed, apart, hashed)


def least_grade(n_of_grade: Array, max_codes: int) -> tuple[Array, Array]:
    """For host counts (..., TOP_GRADE + 1): the least grade that opens a code, and how many do."""
    n_at_least = np.cumsum(n_of_grade[..., :0:-1], axis=-1)[..., ::-1]
    n_too_low = np.minimum(np.sum(n_at_least > max_codes, axis=-1), TOP_GRADE - 1)
    return n_too_low + 1, np.take_along_axis(n_at_least, n_too_low[..., None], -1)[..., 0]


def padded_width(n_features: int) -> int:
    """Codes per stored row, so that a row spans as few cache lines as it can."""
    return 1 << (n_features - 1).bit_length() if n_features <= 32 else -(-n_features // 16) * 16


@formula
def bin_shift(code_range: Array, n_bins: Array) -> Array:
    """The smallest shift with `code_range >> shift < n_bins`."""
    shift = bit_length(code_range) - bit_length(n_bins - 1)
    shift = where(shift > 0, shift, 0)
    return where((code_range >> shift) < n_bins, shift, shift + 1)


@formula
def finite(x: Array) -> Array:
    return where(x > _LARGEST, _LARGEST, where(x < -_LARGEST, -_LARGEST, x))


@formula
def between(low: Array, high: Array, fraction: Array) -> Array:
    """The point `fraction` of the way through [low, high). It is finite next to an infinity."""
    point = finite(low) * (1.0 - fraction) + finite(high) * fraction
    return where((point >= low) & (point < high), point, low)


@formula
def threshold_of(low: Array, high: Array, drawn: Array, first_right_code: Array) -> Array:
    """Midway between the nearest values on the two sides, or as drawn but outside any code.

    It is infinite where only missing values go right.
    """
    threshold = where(drawn != drawn, between(low, high, 0.5), drawn)
    return where(first_right_code == MISSING, np.inf, where(threshold < low, low, threshold))
