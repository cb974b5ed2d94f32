"""One column of a user's table, in the same form whichever library held it."""

import datetime as dt
import sys
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables.schema import BOOLEAN, CATEGORY, DATETIME, DURATION, NUMBER, TIME, ZONED

OBJECTS = "objects"  # Python's values, whose kind `decoded` finds


class CellsError(ValueError, TypeError):
    """Completes a sentence that starts with the column's name."""


class Cells(NamedTuple):
    kind: str
    # (n_rows,) numbers, datetime64 or timedelta64; or with `distinct`, places in it, -1 for none
    values: Array
    missing: Array | None = None  # (n_rows,) bool; for the types that have no NaN or NaT
    distinct: list[Any] | None = None  # may hold repeats, missing values and values of no row

    def is_missing(self) -> Array:
        if self.distinct is not None:
            return np.array([*map(is_null, self.distinct), True])[self.values]
        return np.isnan(self.values) if self.missing is None else self.missing

    def of_rows(self, rows: Array | None) -> "Cells":
        if rows is None:
            return self
        missing = None if self.missing is None else self.missing[rows]
        return self._replace(values=self.values[rows], missing=missing)


def cells_of_array(values: Array) -> Cells:
    code = values.dtype.kind
    if code in "OUST":
        objects = values.tolist()
        if type(objects[0] if objects else None) is float and set(map(type, objects)) == {float}:
            return Cells(NUMBER, values.astype(np.float64))
        return cells_of_objects(objects)
    if code == "c":
        raise CellsError(f"has the type {values.dtype}. Complex data not supported")
    if code not in "biufmM":
        raise unsupported(values.dtype)
    return Cells({"b": BOOLEAN, "M": DATETIME, "m": DURATION}.get(code, NUMBER), values)


def cells_of_objects(values: list[Any], kind: str = OBJECTS) -> Cells:
    try:
        distinct = list(dict.fromkeys(values))
    except TypeError as error:
        raise CellsError(
            f"holds a value that is no number, text, date or duration ({error})"
        ) from error
    place_of = dict(zip(distinct, range(len(distinct)), strict=True))
    places = np.fromiter(map(place_of.__getitem__, values), dtype=np.intp, count=len(values))
    return Cells(kind, places, distinct=distinct)


def decoded(cells: Cells) -> Cells:
    """Cells with `distinct` values, as the kind that those values have in common."""
    assert cells.distinct is not None
    if set(map(type, cells.distinct)) == {str}:
        return cells._replace(kind=CATEGORY)
    is_present = np.array([*(not is_null(value) for value in cells.distinct), False])
    present = [x for x, is_kept in zip(cells.distinct, is_present, strict=False) if is_kept]
    by_type = {(type(x), getattr(x, "tzinfo", None) is None): x for x in reversed(present)}
    examples = {kind_of(value): value for value in by_type.values()}
    if NUMBER in examples:
        examples.pop(BOOLEAN, None)
    if len(examples) > 1:
        first, second = list(examples.values())[:2]
        raise CellsError(
            f"mixes kinds of value, such as {second!r} and {first!r}. Give it one type, with None "
            "or NaN for a missing value, or list it in categorical_features"
        )
    kind = next(iter(examples), CATEGORY)
    if kind == CATEGORY:
        return cells._replace(kind=CATEGORY)
    typed = _numbers(present) if kind in (NUMBER, BOOLEAN) else _clocks(present)
    places = np.maximum(np.cumsum(is_present) - 1, 0)[cells.values]
    return Cells(kind, typed[places], ~is_present[cells.values])


def holds_clocks(cells: Cells) -> bool:
    """Whether any of the `distinct` values is a date, a time or a duration."""
    clocks = dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64
    return any(isinstance(value, clocks) and not is_null(value) for value in cells.distinct or ())


def is_null(value: Any) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return bool(value != value)  # NaN and NaT


def kind_of(value: Any) -> str:
    if isinstance(value, str | bytes):
        return CATEGORY
    if isinstance(value, bool | np.bool_):
        return BOOLEAN
    if isinstance(value, dt.timedelta | np.timedelta64):
        return DURATION
    if isinstance(value, Real | Decimal):
        return NUMBER
    if isinstance(value, dt.date | np.datetime64):
        return DATETIME if getattr(value, "tzinfo", None) is None else ZONED
    if isinstance(value, dt.time) and value.tzinfo is None:
        return TIME
    raise CellsError(
        f"holds {value!r}, which is no number, text, date or duration. Convert it, or list the "
        "column in categorical_features"
    )


def as_clock(value: Any) -> Any:
    """A date, a time or a duration as NumPy's scalar; in UTC if it has a time zone."""
    if hasattr(value, "to_numpy"):  # pandas' scalars, which have nanoseconds
        return value.to_numpy()
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    if isinstance(value, dt.timedelta | np.timedelta64):
        return np.timedelta64(value)
    if isinstance(value, dt.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(value)


def unsupported(dtype: object) -> CellsError:
    return CellsError(
        f"has the type {dtype}. Convert it to numbers, text, dates or durations, or drop it"
    )


def _clocks(distinct: list[Any]) -> Array:
    """In the finest of their units. NumPy wraps around, unasked, where that cannot reach."""
    clocks = list(map(as_clock, distinct))
    joined = np.array(clocks)
    for dtype in {clock.dtype for clock in clocks} - {joined.dtype}:
        own = np.array([clock for clock in clocks if clock.dtype == dtype])
        if len(lost := own[own.astype(joined.dtype).astype(dtype) != own]):
            raise CellsError(
                f"holds {lost[0]}, which is out of the range of {joined.dtype}, the type of its "
                "other values. Round those to microseconds"
            )
    return joined


def _numbers(distinct: list[Any]) -> Array:
    try:
        floats = np.array(distinct, dtype=np.float64)
    except OverflowError as error:
        raise CellsError("holds an integer beyond the range of float64. Scale it down") from error
    if 2**53 <= np.abs(floats).max() <= 2**64:
        whole = list(map(int, distinct))
        limits = np.iinfo(np.int64 if min(whole) < 0 else np.uint64)
        if whole == distinct and limits.min <= min(whole) and max(whole) <= limits.max:
            return np.array(whole, dtype=limits.dtype)
    if len(np.unique(floats)) < len(set(distinct)):
        raise CellsError(
            "holds numbers that differ only beyond the 16 digits of float64. Round them, subtract "
            "an offset, or convert them to text if they are names"
        )
    return floats
