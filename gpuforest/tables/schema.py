"""What a model knows of its columns: all that it takes to turn a table into the engine's matrix."""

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


_NUMBERS = Column()


@dataclass(frozen=True)
class Schema:
    """A sparse table may have millions of columns, so those of plain numbers take no room."""

    n_features: int
    names: tuple[Any, ...] | None
    details: Mapping[int, Column]  # `special`, but without names, so that features may share one

    @classmethod
    def of_numbers(cls, n_features: int, names: Iterable[str] | None = None) -> Self:
        return cls(n_features, None if names is None else tuple(names), {})

    def with_columns(self, columns: Mapping[int, Column]) -> "Schema":
        """With these features' kinds, levels and so on. Names stay as they are."""
        shared: dict[Column, Column] = {}
        details = {}
        for feature, column in sorted({**self.details, **columns}.items()):
            if (unnamed := Column(None, *column[1:])) != _NUMBERS:
                details[feature] = shared.setdefault(unnamed, unnamed)
        return Schema(self.n_features, self.names, details)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        columns = [_NUMBERS] * self.n_features if self.names is None else [*map(Column, self.names)]
        for feature, column in self.special.items():
            columns[feature] = column
        return tuple(columns)

    @cached_property
    def special(self) -> dict[int, Column]:
        """The columns that are more than plain numbers, by feature."""
        return {f: Column(self.name_of(f), *c[1:]) for f, c in self.details.items()}

    @cached_property
    def is_plain(self) -> bool:
        """Whether an array of numbers is the engine's matrix as it stands."""
        return all(column.is_plain for column in self.details.values())

    @cached_property
    def plain_and_boolean(self) -> tuple[Array, Array]:
        """Two masks of the features."""
        is_plain, is_boolean = np.ones(self.n_features, bool), np.zeros(self.n_features, bool)
        for feature, column in self.details.items():
            is_plain[feature], is_boolean[feature] = column.is_plain, column.kind == BOOLEAN
        return is_plain, is_boolean

    @property
    def categorical(self) -> list[int]:
        """The features whose levels have no order."""
        return [feature for feature, column in self.details.items() if column.kind == CATEGORY]

    @property
    def n_levels(self) -> Array | None:
        """`Target.n_levels`."""
        if not (features := self.categorical):
            return None
        counts = np.zeros(self.n_features, dtype=np.int32)
        counts[features] = [len(self.details[feature].levels) for feature in features]
        return counts

    @cached_property
    def lookups(self) -> dict[int, Any]:
        """A cache, by feature, of what finds its levels fast."""
        return {}

    def name_of(self, feature: int) -> str | None:
        return None if self.names is None else self.names[feature]

    def label(self, feature: int) -> str:
        """The column, as a message names it."""
        name = self.name_of(feature)
        return f"Column {feature if name is None else name!r}"

    def difference_from(self, earlier: "Schema") -> str | None:
        """How equal matrices of the two would stand for different tables."""
        for feature in sorted(self.details.keys() | earlier.details.keys()):
            now, before = (x.details.get(feature, _NUMBERS) for x in (self, earlier))
            if now != before and not (now.is_plain and before.is_plain):
                return (
                    f"{self.label(feature).replace('C', 'c', 1)} has another kind or other levels"
                )
        return None

    def of_features(self, features: Array) -> "Schema":
        pool = np.asarray(features).tolist()
        names = self.names and tuple(self.names[feature] for feature in pool)
        details = {new: self.details[old] for new, old in enumerate(pool) if old in self.details}
        return Schema(len(pool), names, details)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.n_features, self.names, self.details)  # without the caches


def schema_of(model: Any) -> Schema:
    """The schema of a fitted estimator, or of one of its `estimators_`."""
    check_is_fitted(model)
    if not hasattr(model, "n_features_in_"):
        raise TypeError(f"This needs a model of a table, which {type(model).__name__} is not.")
    schema = getattr(model, "_schema", None)
    return schema or Schema.of_numbers(
        model.n_features_in_, getattr(model, "feature_names_in_", None)
    )
