"""The column to predict: which task it sets, and its values as an estimator takes them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli.data import Rows
from gpuforest.cli.messages import quoted
from gpuforest.cli.values import is_text
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER
from gpuforest.tables.schema import NUMBER, Column

CLASSIFICATION, REGRESSION = "classification", "regression"
MOST_NUMBERED_CLASSES = 20


def read_target(rows: Rows, name: str, task: str | None) -> tuple[pa.Array, str, str]:
    """The values, the task, and the reason for it. A task that is given stands."""
    if task == REGRESSION:
        values = plain(rows.conform(name, Column(name, NUMBER)).values)
    elif task == CLASSIFICATION and is_text(rows.table[name].type):
        values = plain(rows.text(name).as_classes().values)
    else:
        advice = "To take each value as a class, pass --task classification."
        values = plain(rows.infer(name, advice).values)
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not is_number and task == REGRESSION:
        raise ValueError(f"Regression needs numbers, but {quoted(name)} holds {values.type}.")
    if not (is_number or is_text(values.type) or pa.types.is_boolean(values.type)):
        raise ValueError(
            f"The target {quoted(name)} holds {values.type}, which is neither numbers nor classes."
        )
    is_whole = is_number and _is_whole(values)
    reason = "as asked"
    if task is None:
        is_category = pa.types.is_dictionary(rows.table[name].type)
        task, reason = _choose_task(values, is_number and not is_category, is_whole)
    if task == CLASSIFICATION and pa.types.is_floating(values.type):
        values = values.cast(pa.int64() if is_whole else pa.string())
    return values, task, reason


def plain(values: Any) -> pa.Array:
    """One array without a dictionary, in which null alone means missing."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def labelled_rows(rows: Rows, name: str, values: pa.Array, may_drop: bool) -> pa.Array | None:
    """Which rows have a target; None if all do."""
    if (
        pa.types.is_floating(values.type)
        and (row := pc.index(pc.is_inf(values), True).as_py()) >= 0
    ):
        raise ValueError(f"{rows.place(row)}: the target {quoted(name)} is infinite.")
    if not values.null_count:
        return None
    if not may_drop:
        row = pc.index(values.is_null(), True).as_py()
        raise ValueError(
            f"{rows.place(row)}: the target {quoted(name)} is missing. Pass --drop-unlabelled to "
            "leave out such rows, or --no-default-missing if a value such as NA is a class."
        )
    return values.is_valid()


def as_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def _is_whole(values: pa.Array) -> bool:
    if pa.types.is_integer(values.type):
        return True
    numbers = as_numpy(values.drop_null())
    return bool(np.all((np.floor(numbers) == numbers) & (abs(numbers) <= LARGEST_EXACT_INTEGER)))


def _choose_task(values: pa.Array, is_number: bool, is_whole: bool) -> tuple[str, str]:
    if not is_number:
        return CLASSIFICATION, "it holds labels"
    if not is_whole:
        return REGRESSION, "it holds fractions"
    n_distinct, n_rows = pc.count_distinct(values).as_py(), len(values) - values.null_count
    # Classes repeat: twelve rows with twelve different prices are no twelve classes.
    if n_distinct <= min(MOST_NUMBERED_CLASSES, max(2, n_rows // 2)):
        return CLASSIFICATION, f"it holds only {n_distinct} different whole numbers"
    return REGRESSION, f"it holds {n_distinct:,} different numbers"
