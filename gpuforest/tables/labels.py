"""Classes to labels 0, 1, ... in sorted order, and predictions back to classes."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import beside, device_of, is_on_gpu, on_host
from gpuforest.tables.cells import is_null
from gpuforest.tables.vectors import as_target_vector, check_finite

_LARGEST_LOOKUP = 2**16


def read_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, in the type of y, and each row's int32 label."""
    y = as_target_vector(y, n_rows)
    if y.dtype.kind == "O":
        return _label_objects(y)
    if y.dtype.kind == "f":
        _check_whole(y)
    if y.dtype.kind in "biuf":
        lowest, highest = int(y.min()), int(y.max())
        if lowest > -_LARGEST_LOOKUP and highest < _LARGEST_LOOKUP:
            return _label_small_integers(y, lowest, highest)
    if y.dtype.kind in "mM":
        check_finite(y, "y")
    classes, labels = np.unique(y, return_inverse=True)
    return classes, labels.astype(np.int32)


def likeliest_labels(shares: Array) -> Array:
    """The column of each row's largest share; the first on a tie."""
    if shares.shape[1] == 2 and not is_on_gpu(shares):
        return (shares[:, 1] > shares[:, 0]).astype(np.intp)  # argmax is slow along a short axis
    with device_of(shares):
        return shares.argmax(axis=1)


def classes_of(labels: Array, classes: Array) -> Array:
    """The class of each label, where the labels are. A GPU can hold only numbers."""
    if not is_on_gpu(labels) or classes.dtype.kind not in "biuf":
        return classes[on_host(labels)]
    if classes.dtype == labels.dtype and np.array_equal(classes, np.arange(len(classes))):
        return labels
    with device_of(labels):
        return beside(classes, labels)[labels]


def _label_small_integers(y: Array, lowest: int, highest: int) -> tuple[Array, Array]:
    """Without the sort, which would take a large share of a fit on a GPU."""
    offsets = y.astype(np.int32)
    if lowest:
        offsets -= lowest
    is_present = np.ones(highest - lowest + 1, dtype=bool)
    if len(is_present) > 2:
        is_present = np.bincount(offsets) > 0
    classes = (np.flatnonzero(is_present) + lowest).astype(y.dtype)
    if is_present.all():
        return classes, offsets
    return classes, (np.cumsum(is_present, dtype=np.int32) - 1)[offsets]


def _label_objects(y: Array) -> tuple[Array, Array]:
    """By hashing: sorting Python objects is slow, so only the distinct ones are sorted."""
    values = y.tolist()
    try:
        distinct = set(values)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold numbers or text ({error}).") from error
    if not all(map(_is_class, distinct)):
        row = next(row for row, value in enumerate(values) if not _is_class(value))
        is_stray = is_null(values[row]) or any(map(_is_class, distinct))
        raise ValueError(
            f"Unknown label type: y holds {values[row]!r} in row {row}, where a class must be a "
            "whole number, text, a date or a duration. "
            + ("Drop or correct that row." if is_stray else "Convert y to text or whole numbers.")
        )
    try:
        classes = sorted(distinct)
    except TypeError as error:
        types = ", ".join(sorted({type(value).__name__ for value in distinct}))
        raise ValueError(
            f"Unknown label type: y mixes numbers and text, or other kinds of value that have no "
            f"common order ({types}). Give it one type."
        ) from error
    label_of = {value: label for label, value in enumerate(classes)}
    labels = np.fromiter(map(label_of.__getitem__, values), dtype=np.int32, count=len(values))
    return np.array(classes, dtype=object), labels


def _is_class(value: object) -> bool:
    if isinstance(value, str | bytes | np.bool_ | Integral):
        return not is_null(value)  # NumPy's durations count as integers, NaT too
    if isinstance(value, dt.date | dt.time | dt.timedelta | np.datetime64):
        return not is_null(value)
    return isinstance(value, Real | Decimal) and float(value).is_integer()


def _check_whole(y: Array) -> None:
    check_finite(y, "y")
    is_whole = np.floor(y) == y
    if not is_whole.all():
        row = int(np.argmin(is_whole))
        raise ValueError(
            f"Unknown label type: continuous. y holds {y[row]} in row {row}, but a classifier "
            "needs discrete classes. To predict a quantity, use a regressor."
        )
