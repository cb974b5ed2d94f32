"""Labels of groups of rows to numbers 0, 1, ... in the order in which they first appear."""

from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.tables.cells import is_null
from gpuforest.tables.vectors import as_values


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Each row's int32 group, from labels of any hashable kind."""
    if groups is None:
        return None
    if isinstance(groups, list | tuple):  # NumPy would unpack tuples, and make 1 and "1" one label
        labels = np.fromiter(groups, dtype=object, count=len(groups))
    else:
        labels = as_values(groups, "groups")
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups needs one label for each of the {n_rows} rows, but has the shape "
            f"{labels.shape}."
        )
    labels = labels.reshape(-1)
    if labels.dtype.kind == "O":
        return _number_objects(labels.tolist())
    if (is_missing := labels != labels).any():
        raise _missing_error(int(is_missing.argmax()))
    return by_first_appearance(labels)


def by_first_appearance(labels: Array) -> Array:
    _, first_row, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_row)).astype(np.int32)[places]


def _number_objects(labels: list[Any]) -> Array:
    try:
        number_of = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    except TypeError as error:
        raise ValueError(f"groups must hold hashable labels ({error}).") from error
    numbers = np.fromiter(map(number_of.__getitem__, labels), dtype=np.int32, count=len(labels))
    if (is_missing := np.array(list(map(is_null, number_of)))[numbers]).any():
        raise _missing_error(int(is_missing.argmax()))
    return numbers


def _missing_error(row: int) -> ValueError:
    return ValueError(
        f"groups has no label in row {row}. Give a row that belongs to no group a label of its own."
    )
