"""What a model knows of its columns: all that it takes to turn a table into the engine's matrix."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest.core.elementwise import Array

# The kinds of column, and the number that stands for a value of each. NaN stands for a missing one.
NUMBER = "number"  # itself
BOOLEAN = "boolean"  # 0 or 1
CATEGORY = "category"  # its place in `levels`, which are sorted; NaN if it has none
ORDERED = "ordered"  # likewise, but `levels` are in the user's order and trees keep to that
DATETIME = "datetime"  # seconds since 1970-01-01 00:00; a date is its midnight
ZONED = "zoned"  # seconds since 1970-01-01 00:00 UTC
DURATION = "duration"  # seconds
TIME = "time"  # seconds since midnight
EMPTY = "empty"  # NaN. The fit saw no value, so no tree reads it and any kind is welcome later

CLOCK_KINDS = (DATETIME, ZONED, DURATION, TIME)
LEVEL_KINDS = (CATEGORY, ORDERED)
KINDS = (NUMBER, BOOLEAN, *LEVEL_KINDS, *CLOCK_KINDS, EMPTY)

Level = str | int | float


class Column(NamedTuple):
    name: str | None = None  # None where the table's columns are not named by text
    kind: str = NUMBER
    levels: tuple[Level, ...] = ()
    # These two are set only where float64 would merge values of the fit; see `precision.py`.
    origin: int = 0  # subtracted from the number, or from the seconds
    nudges: tuple[tuple[float, float, float], ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether its values go into the matrix as they are."""
        return self.kind in (NUMBER, BOOLEAN, EMPTY) and not self.origin and not self.nudges


_UNNAMED = Column()  # shared, since a sparse table may have millions


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    @classmethod
    def of_numbers(cls, n_features: int, names: Iterable[str] | None = None) -> Self:
        return cls((_UNNAMED,) * n_features if names is None else tuple(map(Column, names)))

    @cached_property
    def names(self) -> tuple[Any, ...] | None:
        return None if self.columns[0].name is None else tuple(c.name for c in self.columns)

    @cached_property
    def special(self) -> dict[int, Column]:
        """The columns that are more than plain numbers, by feature."""
        usual = _UNNAMED[1:]
        return {f: c for f, c in enumerate(self.columns) if c is not _UNNAMED and c[1:] != usual}

    @cached_property
    def is_plain(self) -> bool:
        """Whether an array of numbers is the engine's matrix as it stands."""
        return all(column.is_plain for column in self.special.values())

    @property
    def categorical(self) -> list[int]:
        """The features whose levels have no order."""
        return [feature for feature, column in self.special.items() if column.kind == CATEGORY]

    @property
    def n_levels(self) -> Array | None:
        """`Target.n_levels`."""
        if not (features := self.categorical):
            return None
        counts = np.zeros(len(self.columns), dtype=np.int32)
        counts[features] = [len(self.columns[feature].levels) for feature in features]
        return counts

    @cached_property
    def lookups(self) -> dict[int, Any]:
        """A cache, by feature, of what finds its levels fast."""
        return {}

    def label(self, feature: int) -> str:
        """The column, as a message names it."""
        name = self.columns[feature].name
        return f"Column {feature if name is None else name!r}"

    def difference_from(self, earlier: "Schema") -> str | None:
        """How equal matrices of the two would stand for different tables."""
        for feature in sorted(self.special.keys() | earlier.special.keys()):
            now, before = self.columns[feature], earlier.columns[feature]
            if now[1:] != before[1:] and not (now.is_plain and before.is_plain):
                return (
                    f"{self.label(feature).replace('C', 'c', 1)} has another kind or other levels"
                )
        return None

    def of_features(self, features: Iterable[int]) -> "Schema":
        return Schema(tuple(self.columns[feature] for feature in features))

    def to_json(self) -> dict[str, Any]:
        """Dicts, lists, text and finite numbers. A column of plain numbers costs only its name."""
        special = [
            [f, c.kind, list(c.levels), c.origin, list(map(list, c.nudges))]
            for f, c in self.special.items()
        ]
        names = self.names and list(self.names)
        return {"n_features": len(self.columns), "names": names, "special": special}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_json`. Anything else raises a ValueError."""
        try:
            n_features, names = data["n_features"], data["names"]
            columns = list(cls.of_numbers(n_features, names).columns)
            is_valid = len(columns) == n_features > 0
            is_valid &= all(isinstance(name, str) for name in names or ())
            for feature, kind, levels, origin, nudges in data["special"]:
                steps = tuple((float(a), float(b), float(c)) for a, b, c in nudges)
                columns[feature] = Column(columns[feature].name, kind, tuple(levels), origin, steps)
                is_valid &= feature >= 0 and _is_valid(columns[feature])
        except (LookupError, TypeError, ValueError, OverflowError, MemoryError) as error:
            raise ValueError(f"The schema is malformed: {error!r}.") from error
        if not is_valid:
            raise ValueError("The schema is malformed: its columns contradict themselves.")
        return cls(tuple(columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema.from_json, (self.to_json(),)  # without the caches


def schema_of(model: Any) -> Schema:
    """The schema of a fitted estimator, or of one of its `estimators_`."""
    check_is_fitted(model)
    schema = getattr(model, "_schema", None)
    return schema or Schema.of_numbers(
        model.n_features_in_, getattr(model, "feature_names_in_", None)
    )


def _is_valid(column: Column) -> bool:
    _, kind, levels, origin, nudges = column
    return (
        kind in KINDS
        and (kind in LEVEL_KINDS) == bool(levels)
        and all(isinstance(level, str | int) or math.isfinite(level) for level in levels)
        and len(set(levels)) == len(levels)
        and isinstance(origin, int)
        and abs(origin) < 2**128
        and list(nudges) == sorted(nudges)
        and bool(np.isfinite(nudges).all())
    )
