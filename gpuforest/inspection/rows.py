"""Some rows of a user's table, and a model that reads them as numbers."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.inspection.wording import counted
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.tables.schema import Schema, schema_of
from gpuforest.tables.vectors import as_values


def matrix_of(model: Any, X: Any) -> Array:
    """X as the numbers that the model's trees compare."""
    schema_of(model)  # raises if there is no fit
    if not hasattr(model, "_checked"):
        raise TypeError(f"Expected one of gpuforest's tree models. Got {type(model).__name__}.")
    if getattr(model, "_passes_values", False):  # its members encode X themselves
        return model._table_for_clones(X)
    return model._checked(X)


def reading_numbers(model: Any) -> Any:
    """The same trees in an estimator that takes `matrix_of` in place of the table."""
    twin = copy(model)
    vars(twin).pop("feature_names_in_", None)
    twin._schema = Schema.of_numbers(model.n_features_in_)
    return twin


def sampled_rows(n_rows: int, most: int | None) -> Array | None:
    """In rising order and the same on every call, or None for all."""
    if most is None or n_rows <= most:
        return None
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def column_of(matrix: Array, feature: int) -> Array:
    """As float64 on the host."""
    column = matrix[:, [feature]].toarray()[:, 0] if issparse(matrix) else matrix[:, feature]
    return on_host(column).astype(np.float64)


def with_settings(X: Array, features: Any, settings: Array) -> Array:
    """A copy of X for each row of `settings`, which gives the values of these features."""
    values = np.repeat(settings, X.shape[0], axis=0)
    if not issparse(X):
        copies = np.tile(X, (len(settings), 1))
        copies[:, features] = values
        return copies
    others = X.copy()
    others.data[np.isin(others.indices, features)] = 0
    rows, places = np.nonzero(values)
    cells = values[rows, places], (rows, np.asarray(features)[places])
    given = type(X)(cells, shape=(len(values), X.shape[1]))
    return others[np.tile(np.arange(X.shape[0]), len(settings))] + given


def sample_of(model: Any, X: Any, most: int | None) -> "Sample":
    matrix = matrix_of(model, X)
    rows = sampled_rows(matrix.shape[0], most)
    return Sample(take_rows(matrix, rows), rows, matrix.shape[0])


class Sample(NamedTuple):
    matrix: Array
    rows: Array | None  # its rows in the table, or None for all
    n_passed: int

    def of(self, y: Any) -> Array:
        """The same rows of a target, on the host."""
        values = as_values(y, "y")
        if len(values) != self.n_passed:
            raise ValueError(f"X has {self.n_passed:,} rows, but y has {len(values):,}.")
        values = values[:, 0] if values.shape[1:] == (1,) else values
        return values if self.rows is None else values[self.rows]

    def __str__(self) -> str:
        if self.rows is None:
            return counted(self.n_passed, "row")
        return f"a sample of {len(self.rows):,} of {self.n_passed:,} rows"


def labels_of(model: Any, y: Array) -> Array:
    """The place of each value in `classes_`, or -1 for one that is not there."""
    label_of = {value: label for label, value in enumerate(model.classes_.tolist())}
    return np.array([label_of.get(value, -1) for value in y.tolist()])
