"""The levels of a categorical column. They are known by value, never by a library's codes."""

import datetime as dt
import math
from decimal import Decimal
from itertools import compress, repeat
from numbers import Real
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables.cells import Cells, CellsError, as_clock, is_null
from gpuforest.tables.schema import Level

TEXT_OF_MISSING = frozenset({"nan", "None", "<NA>", "NaT"})  # what `str` makes of missing values

_LARGEST_FLOAT32_LEVEL = 2**24


def as_levels(cells: Cells) -> Cells:
    """Numbers or any `distinct` values as places among levels, where None is a missing value."""
    if cells.distinct is None:
        is_missing = cells.is_missing()
        distinct = np.unique(cells.values[~is_missing])
        places: Array = np.searchsorted(distinct, cells.values)
        places[is_missing] = -1
        if distinct.dtype.kind == "f" and np.all(abs(distinct) < np.float64(2**63)):
            whole = distinct.astype(np.int64)  # spares a call of `_level_of` for each
            distinct = whole if np.array_equal(whole, distinct) else distinct
        cells = Cells(cells.kind, places, distinct=distinct.tolist())
    assert cells.distinct is not None
    if set(map(type, cells.distinct)) in ({str}, {int}):
        return cells
    return cells._replace(distinct=list(map(_level_of, cells.distinct)))


def levels_in_use(cells: Cells) -> list[Level]:
    assert cells.distinct is not None
    is_used = np.zeros(len(cells.distinct) + 1, dtype=bool)
    is_used[cells.values] = True
    return [level for level in compress(cells.distinct, is_used.tolist()) if level is not None]


def sorted_levels(cells: Cells) -> tuple[Level, ...]:
    """Those that some row has: numbers first, and then text by code point."""
    levels = dict.fromkeys(levels_in_use(cells))
    numbers = sorted(level for level in levels if not isinstance(level, str))
    return *numbers, *sorted(level for level in levels if isinstance(level, str))


def declared_levels(cells: Cells) -> tuple[Level, ...]:
    return tuple(level for level in dict.fromkeys(cells.distinct or ()) if level is not None)


def level_numbers(cells: Cells, number_of: dict[Level, int]) -> Array:
    """Each row's number; NaN for a missing value, and for a level that has none."""
    assert cells.distinct is not None
    dtype = np.float32 if len(number_of) <= _LARGEST_FLOAT32_LEVEL else np.float64
    numbers = [*map(number_of.get, cells.distinct, repeat(np.nan)), np.nan]
    return np.array(numbers, dtype=dtype).take(cells.values)


def _level_of(value: Any) -> Level | None:
    """One form for all the types of a value: 3, 3.0 and Decimal("3.00") are one level."""
    if isinstance(value, str):
        return str.__str__(value)
    if is_null(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, dt.date | np.datetime64):
        return str(np.datetime_as_string(as_clock(value), unit="auto"))
    if isinstance(value, dt.timedelta | np.timedelta64):
        return f"{as_clock(value) / np.timedelta64(1, 's')} seconds"
    if not isinstance(value, Real | Decimal | np.bool_):
        return str(value)  # such as the intervals of pandas.cut
    number: Any = value
    if math.isinf(number):
        raise CellsError(f"holds {value}, which cannot be a level. Write NaN for a missing value")
    return int(number) if int(number) == number else float(number)
