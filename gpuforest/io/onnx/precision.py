"""Refuses input types that are too coarse for the splits of a model."""

from typing import Any

import numpy as np

from gpuforest.core.forest import Forest
from gpuforest.io.float32 import features_of_large_integers, impossible_split, repeated_cuts
from gpuforest.tables.schema import CLOCK_KINDS, Schema

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_ADVICE = "Export with dtype='float64'."
_SECONDS_EXACT_IN_US = 2**32  # up to here, float64 seconds keep microseconds apart


def is_exact_in(levels: tuple[Any, ...], dtype: Any) -> bool:
    """Whether the levels are numbers that this type of float holds as they are."""
    largest = float(np.finfo(dtype).max)
    return all(not isinstance(x, str) and abs(x) <= largest for x in levels) and (
        np.array(levels, dtype=dtype).tolist() == list(levels)
    )


def check_float32(forest: Forest, schema: Schema, is_matrix: bool) -> None:
    is_rounded = np.ones(len(schema.columns), dtype=bool)
    for feature, column in schema.special.items():
        is_rounded[feature] = column.is_plain
        if is_matrix and not is_exact_in(column.levels, np.float32):
            raise ValueError(f"{schema.label(feature)} has levels that float32 rounds. {_ADVICE}")
    # Elsewhere a NaN, which the checks pass over.
    threshold = np.where(is_rounded[forest.branches.feature], forest.branches.threshold, np.nan)
    forest = forest.replaced(branches=forest.branches._replace(threshold=threshold))
    if found := impossible_split(forest):
        raise ValueError(f"{schema.label(found[0])} is split {found[1]}. {_ADVICE}")
    for feature in features_of_large_integers(forest).tolist()[:1]:
        raise ValueError(
            f"{schema.label(feature)} is split between whole numbers above 2^24, which float32 "
            f"rounds. {_ADVICE}"
        )


def check_time_unit(forest: Forest, schema: Schema, time_unit: str) -> None:
    for feature, column in schema.special.items():
        if column.kind not in CLOCK_KINDS or time_unit == "ns":
            continue
        splits = np.flatnonzero(forest.branches.feature == feature)
        seconds = forest.branches.threshold[splits]
        with np.errstate(over="ignore"):
            tick = np.floor(seconds * TICKS_PER_SECOND[time_unit])
        is_finite = np.isfinite(tick)
        is_finer = len(repeated_cuts(forest, splits[is_finite], tick[is_finite])) > 0
        if is_finer or 0 < abs(column.origin) < _SECONDS_EXACT_IN_US:
            raise ValueError(
                f"{schema.label(feature)} held times less than one {time_unit} apart. Export with "
                "a finer time_unit, such as 'ns'."
            )
