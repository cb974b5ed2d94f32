"""The two sides of a split in the user's terms: names, levels, dates and missing values."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.inspection.wording import counted, number, printable
from gpuforest.tables.cells import cells_of_array
from gpuforest.tables.precision import numbers_of
from gpuforest.tables.schema import CLOCK_KINDS, DURATION, TIME, ZONED, Column, Schema

Sides = tuple[str | None, str | None]  # None for a side that only missing values take

_DAY = 86_400
_TICKS = {"ns": 10**9, "us": 10**6, "s": 1}
_LARGEST_TICK = 2**63 - 1
_SEARCHED_TICKS = 2**48


def feature_name(schema: Schema, feature: int) -> str:
    name = schema.name_of(feature)
    return f"x{feature}" if name is None else printable(name) or '""'


def class_names(model: Any) -> list[list[str]]:
    """The names of each output's classes. A model of quantities has none."""
    classes = getattr(model, "classes_", None)
    outputs = [] if classes is None else classes if isinstance(classes, list) else [classes]
    return [[printable(label) or '""' for label in output] for output in outputs]


def level_name(level: object) -> str:
    """In quotes where a list of levels could be misread without them."""
    text = printable(level)
    is_plain = text and text == text.strip() and text != "missing" and not set(text) & set(',{}"')
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def level_sides(levels: Sequence[object], left: Array, right: Array, most: int | None) -> Sides:
    """`left` and `right` are places in `levels`, of which a side names at most `most`."""

    def listed(places: Array) -> str:
        names = [level_name(levels[place]) for place in places[:most]]
        more = f" and {len(places) - len(names):,} more" if len(names) < len(places) else ""
        return "{" + ", ".join(names) + more + "}"

    def side(own: Array, other: Array) -> str | None:
        if not len(own):
            return None
        if not len(other):
            return "is not missing"
        if most == 0:
            return f"in a set of {counted(len(own), 'level')}"
        if len(own) == 1:
            return f"= {level_name(levels[own[0]])}"
        if most is not None and len(other) <= most < len(own):
            return f"not in {listed(other)}"
        return f"in {listed(own)}"

    return side(left, right), side(right, left)


def threshold_sides(column: Column, threshold: float, values: Array | None) -> Sides:
    """Exact, or with the column's sorted `values`, as short as sends each of them the same way."""
    if threshold == math.inf:
        return "is not missing", None
    below, above = threshold, math.nextafter(threshold, math.inf)
    if values is not None and 0 < (place := values.searchsorted(threshold, "right")) < len(values):
        below, above = float(values[place - 1]), float(values[place])
    if column.kind in CLOCK_KINDS:
        text = clock_text(column, threshold, below)
    elif column.origin or column.nudges:
        text = str(_last_tick(column, threshold, None))
    else:
        text = _shortest(threshold, below, above)
        # 0.7999999999999999 is the last float that is below 0.8.
        following = math.nextafter(threshold, math.inf)
        strict = _shortest(following, following, math.nextafter(following, math.inf))
        if len(strict) + 2 < len(text) and math.isfinite(following):
            return f"< {strict}", f">= {strict}"
    return f"<= {text}", f"> {text}"


def clock_text(column: Column, threshold: float, below: float) -> str:
    """The roundest time whose number in the matrix is from `below` to `threshold`."""
    seconds = abs(threshold + column.origin) + _DAY
    unit = next((u for u, ticks in _TICKS.items() if seconds * ticks < _LARGEST_TICK), "s")
    per_second, tick = _TICKS[unit], _last_tick(column, threshold, unit)
    below = min(below, _number_of(column, tick, unit))
    steps = [per_second * _DAY, per_second * 60, per_second, per_second // 1000, 1000]
    for step in [] if column.nudges else filter(None, steps):
        if _number_of(column, tick - tick % step, unit) >= below:
            tick -= tick % step
            break
    days, rest = divmod(abs(tick) if column.kind == DURATION else tick, _DAY * per_second)
    time = str(np.array(rest, dtype=f"M8[{unit}]")).partition("T")[2]
    time = (time.rstrip("0").rstrip(".") if "." in time else time).removesuffix(":00")
    if column.kind == TIME:
        return time
    if column.kind == DURATION:
        parts = [counted(days, "day")] * bool(days) + [time] * bool(rest or not days)
        return "-" * (tick < 0) + " ".join(parts)
    date = str(np.datetime64(days, "D"))
    if column.kind == ZONED:
        return f"{date} {time} UTC"
    return f"{date} {time}" if rest else date


def _shortest(value: float, below: float, above: float) -> str:
    """`value`, rounded no further than keeps it from `below` up to `above`."""
    texts = (number(value, digits) for digits in range(4, 18))
    return next((text for text in texts if below <= float(text) < above), repr(value))


def _last_tick(column: Column, threshold: float, unit: str | None) -> int:
    """The largest whole number, or count of `unit`, that goes left."""
    guess = (math.floor(threshold) + column.origin) * _TICKS.get(unit or "", 1)
    largest = _LARGEST_TICK if unit else 2**64 - 1
    start = max(-_LARGEST_TICK, guess - _SEARCHED_TICKS)
    ticks = range(start, min(largest, guess + _SEARCHED_TICKS) + 1)
    nudges = np.array(column.nudges)
    n_left = bisect_right(ticks, threshold, key=lambda t: _number_of(column, t, unit, nudges))
    return start + n_left - 1


def _number_of(column: Column, tick: int, unit: str | None, nudges: Array | None = None) -> float:
    cells = cells_of_array(np.array([tick], dtype=unit and f"m8[{unit}]"))
    nudges = np.array(column.nudges) if nudges is None else nudges
    return float(numbers_of(cells, column.origin, nudges)[0])
