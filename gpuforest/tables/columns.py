"""The names of a table's columns, and the columns that `categorical_features` picks."""

from collections.abc import Sequence
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import is_on_gpu, on_host
from gpuforest.tables.schema import Schema
from gpuforest.tables.sources import as_frame, names_of


def column_names(X: Any) -> Array | None:
    """`feature_names_in_`, if X names its columns."""
    if not _may_have_names(X):
        return None
    # scikit-learn writes the names on an estimator, and ours must not change before it is fit.
    stand_in = BaseEstimator()
    validate_data(stand_in, as_frame(X), skip_check_array=True, ensure_2d=False)
    return getattr(stand_in, "feature_names_in_", None)


def column_attributes(schema: Schema) -> dict[str, Any]:
    """What a fit with this schema sets on its estimator."""
    attributes = {"_schema": schema, "n_features_in_": schema.n_features}
    if schema.names is None:
        return attributes
    return attributes | {"feature_names_in_": np.array(schema.names, dtype=object)}


def check_column_names(model: Any, X: Any) -> None:
    """A member of an ensemble has no `feature_names_in_`, and so takes arrays without a warning."""
    shows_names, names = hasattr(model, "feature_names_in_"), model._schema.names
    if not shows_names and not _may_have_names(X):
        return
    # scikit-learn's check takes longer than predicting a row, so it only words the error.
    if names is not None and (given := names_of(X)):
        if given == names:
            return
        if not shows_names:
            model = copy(model)
            vars(model).update(column_attributes(model._schema))
    validate_data(model, as_frame(X), reset=False, skip_check_array=True, ensure_2d=False)


def marked_features(marks: Any, n_features: int, names: Sequence[Any] | None) -> set[int]:
    """The features that `categorical_features` lists by name or index, or picks with a mask."""
    if marks is None or isinstance(marks, str):
        return set()
    marks = on_host(marks).tolist() if hasattr(marks, "tolist") else list(marks)
    if all(isinstance(mark, str) for mark in marks):
        return _named_features(marks, names)
    if all(isinstance(mark, bool | np.bool_) for mark in marks):
        if len(marks) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(marks)} values, but X has {n_features} "
                "features."
            )
        return set(np.flatnonzero(marks).tolist())
    for mark in marks:
        if isinstance(mark, bool) or not isinstance(mark, Integral):
            raise ValueError(
                "categorical_features must hold only names, only indices or only booleans, but "
                f"has {mark!r}."
            )
        if not 0 <= int(mark) < n_features:
            raise ValueError(
                f"categorical_features has the index {mark}, but X has the features 0 to "
                f"{n_features - 1}."
            )
    return set(map(int, marks))


def _named_features(marks: list[str], names: Sequence[Any] | None) -> set[int]:
    if marks and names is None:
        raise ValueError(
            f"categorical_features names {marks[0]!r}, but X has no column names. Pass indices."
        )
    feature_of = {name: feature for feature, name in enumerate(names or ())}
    if unknown := [mark for mark in marks if mark not in feature_of]:
        raise ValueError(f"categorical_features names {unknown[0]!r}, which is not a column of X.")
    return {feature_of[mark] for mark in marks}


def _may_have_names(X: Any) -> bool:
    return not (isinstance(X, np.ndarray) or is_on_gpu(X) or issparse(X))
