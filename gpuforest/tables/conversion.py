"""One column at a time: what the fit learns of it, and its numbers in any later table."""

from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables import levels
from gpuforest.tables import schema as kinds
from gpuforest.tables.cells import OBJECTS, Cells, CellsError, decoded, holds_clocks
from gpuforest.tables.precision import keeping_apart, numbers_of
from gpuforest.tables.schema import (
    BOOLEAN,
    CATEGORY,
    CLOCK_KINDS,
    EMPTY,
    LEVEL_KINDS,
    NUMBER,
    ORDERED,
    Column,
    Schema,
)

DESCRIPTIONS = {
    NUMBER: "numbers",
    BOOLEAN: "booleans",
    CATEGORY: "text",
    ORDERED: "text",
    kinds.DATETIME: "dates without a time zone",
    kinds.ZONED: "dates with a time zone",
    kinds.DURATION: "durations",
    kinds.TIME: "times of day",
}
_NO_NUDGES = np.empty((0, 3))


def learn_column(
    cells: Cells, rows: Array | None, is_marked: bool, orders_all: bool
) -> tuple[Column, Array]:
    """The column, unnamed, as these rows show it, and the numbers of all rows."""
    if cells.kind == OBJECTS and (not is_marked or holds_clocks(cells)):
        cells = decoded(cells)
    if cells.kind in CLOCK_KINDS and is_marked:
        raise CellsError(
            f"holds {DESCRIPTIONS[cells.kind]}, which categorical_features cannot mark. Convert "
            "it to text to make each a level"
        )
    if is_marked or cells.kind in LEVEL_KINDS:
        cells = levels.as_levels(cells)
        if cells.kind == ORDERED and not is_marked:
            column = Column(None, ORDERED, levels.declared_levels(cells))
        else:
            kind = ORDERED if orders_all else CATEGORY
            column = Column(None, kind, levels.sorted_levels(cells.of_rows(rows)))
        if column.levels:
            return column, levels.level_numbers(cells, _number_of(column))
    elif _has_values(kept := cells.of_rows(rows)):
        column = keeping_apart(Column(kind=cells.kind), kept)
        return column, numbers_of(cells, column.origin, _nudges_of(column))
    return Column(kind=EMPTY), _nothing(len(cells.values))


def convert_column(schema: Schema, feature: int, cells: Cells) -> Array:
    """The numbers of a later table's cells."""
    column = schema.columns[feature]
    if column.kind == EMPTY:
        return _nothing(len(cells.values))
    if column.kind in LEVEL_KINDS:
        return _convert_levels(schema, feature, cells)
    if cells.distinct is not None:
        cells = decoded(cells)
    if cells.kind == column.kind or _is_stand_in(cells, column):
        nudges = _cached(schema, feature, _nudges_of) if column.nudges else _NO_NUDGES
        return numbers_of(cells, column.origin, nudges)
    return _nothing_or_error(DESCRIPTIONS[column.kind], DESCRIPTIONS[cells.kind], cells)


def _convert_levels(schema: Schema, feature: int, cells: Cells) -> Array:
    number_of, sorts = _cached(schema, feature, _lookup_of)
    held = "text" if str in sorts else "numbers as categories"
    if cells.kind == OBJECTS and holds_clocks(cells):
        cells = decoded(cells)
    if cells.kind in CLOCK_KINDS:
        return _nothing_or_error(held, DESCRIPTIONS[cells.kind], cells)
    given = levels.as_levels(cells)
    numbers = levels.level_numbers(given, number_of)
    if len(sorts) == 1 and np.isnan(numbers).any():
        for level in levels.levels_in_use(given):
            if isinstance(level, str) != (str in sorts):
                found = "text" if isinstance(level, str) else "numbers"
                raise _changed(held, "booleans" if cells.kind == BOOLEAN else found, level)
    return numbers


def _is_stand_in(cells: Cells, column: Column) -> bool:
    """0 and 1 may stand for booleans. An array's columns never said which of the two they were."""
    if (cells.kind, column.kind) == (NUMBER, BOOLEAN):
        return bool(np.all((cells.values == 0) | (cells.values == 1) | cells.is_missing()))
    return (cells.kind, column.kind) == (BOOLEAN, NUMBER) and column.name is None


def _nothing_or_error(held: str, found: str, cells: Cells) -> Array:
    """A column without values has whatever type its library chose, so that is no change."""
    is_missing = cells.is_missing()
    if is_missing.all():
        return _nothing(len(is_missing))
    example = cells.values[np.argmin(is_missing)]
    raise _changed(held, found, example if cells.distinct is None else cells.distinct[example])


def _changed(held: str, found: str, example: Any) -> CellsError:
    shown = repr(example) if isinstance(example, str) else example
    return CellsError(f"held {held} in fit but holds {found} now, such as {shown}")


def _has_values(cells: Cells) -> bool:
    return not (cells.of_rows(slice(1)).is_missing()[0] and cells.is_missing().all())


def _nothing(n_rows: int) -> Array:
    return np.broadcast_to(np.float32(np.nan), n_rows)


def _cached(schema: Schema, feature: int, derive: Any) -> Any:
    if feature not in schema.lookups:
        schema.lookups[feature] = derive(schema.columns[feature])
    return schema.lookups[feature]


def _number_of(column: Column) -> dict[Any, int]:
    return dict(zip(column.levels, range(len(column.levels)), strict=True))


def _lookup_of(column: Column) -> tuple[dict[Any, int], set[type]]:
    return _number_of(column), {str if kind is str else float for kind in map(type, column.levels)}


def _nudges_of(column: Column) -> Array:
    return np.array(column.nudges) if column.nudges else _NO_NUDGES
