"""Numbers and times to float64, without merging two values that the fit saw.

float64 has 53 bits, but an id has up to 64, and so has a time in nanoseconds. Where rounding would
merge values, a column gets an *origin*, if counting from there is exact enough. Failing that it
gets *nudges*: a value that would share its float with a lower one takes the next free float.
"""

from decimal import Decimal
from numbers import Integral

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables.cells import Cells
from gpuforest.tables.schema import Column

LARGEST_EXACT_INTEGER = 2**53

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12}
_LARGEST_SAFE_TICK = 2**51  # seconds are rounded twice
_WORD = 2**32


def holds_integers(objects: Array) -> bool:
    """Whether any of them is of a type that has more digits than a float."""
    return any(issubclass(kind, Integral | Decimal) for kind in set(map(type, objects)))


def keeping_apart(column: Column, cells: Cells) -> Column:
    """`column`, with what it takes for these cells to keep their differences as floats."""
    if cells.values.dtype.kind not in "iumM" or cells.values.itemsize < 8:
        return column
    is_missing = cells.is_missing()
    values = cells.values[~is_missing] if is_missing.any() else cells.values
    is_clock = values.dtype.kind in "mM"
    ticks = values.view(np.int64) if is_clock else values
    limit = _LARGEST_SAFE_TICK if is_clock else LARGEST_EXACT_INTEGER
    if max(int(ticks.max()), -int(ticks.min())) <= limit:
        return column
    ticks = np.sort(ticks)
    coarse, fine = _parts(ticks[np.r_[True, ticks[1:] != ticks[:-1]]].view(values.dtype))
    for origin in 0, int(coarse[0]):
        if np.diff(coarse - float(origin) + fine).all():
            return column._replace(origin=origin)
    rounded = coarse + fine
    steps = np.arange(len(rounded))
    apart = _mirrored(np.maximum.accumulate(_mirrored(rounded.view(np.int64)) - steps) + steps)
    nudges = np.stack([coarse, fine, apart.view(np.float64)], axis=1)
    return column._replace(nudges=tuple(map(tuple, nudges[nudges[:, 2] != rounded].tolist())))


def numbers_of(cells: Cells, origin: int, nudges: Array) -> Array:
    """The numbers that stand for the cells, with NaN where they are missing."""
    values, is_clock = cells.values, cells.values.dtype.kind in "mM"
    if is_clock or origin or len(nudges):
        coarse, fine = _parts(values)
        values = coarse - float(origin) + fine
        if len(nudges):
            # Complex numbers compare as pairs do. The larger of two rising functions rises too.
            n_below = np.searchsorted(nudges[:, 0] + 1j * nudges[:, 1], coarse + 1j * fine, "right")
            values = np.maximum(values, np.r_[-np.inf, nudges[:, 2]][n_below])
    missing = cells.is_missing() if is_clock else cells.missing
    if missing is None or not missing.any():
        return values
    values = values.astype(np.promote_types(values.dtype, np.float32))
    values[missing] = np.nan
    return values


def _parts(values: Array) -> tuple[Array, Array]:
    """Two float64 that add up to each value: a whole part that is exact, and a small rest."""
    if values.dtype.kind in "mM":
        if np.datetime_data(values.dtype)[0] not in _TICKS_PER_SECOND:
            values = values.astype(f"{values.dtype.kind}8[s]")
        ticks, per_second = (
            values.view(np.int64),
            _TICKS_PER_SECOND[np.datetime_data(values.dtype)[0]],
        )
        seconds = ticks // per_second
        return seconds.astype(np.float64), (ticks - seconds * per_second) / per_second
    if values.dtype.kind in "iu" and values.itemsize == 8:
        rest = values % _WORD
        return (values - rest).astype(np.float64), rest.astype(np.float64)
    values = values.astype(np.float64)
    rest = np.where(np.isfinite(values), values, 0.0) % _WORD
    return values - rest, rest


def _mirrored(bits: Array) -> Array:
    """The bits of floats as integers in the floats' order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
