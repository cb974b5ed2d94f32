"""The columns that a model was fitted on, and the check that later tables have the same."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import is_on_gpu


def describe_columns(X: Any, matrix: Array) -> dict[str, Any]:
    """`n_features_in_` and, if X names its columns, `feature_names_in_`."""
    columns = {"n_features_in_": matrix.shape[1]}
    if _may_have_names(X):
        # scikit-learn writes the names on an estimator, and ours must not change before it is fit.
        stand_in = BaseEstimator()
        validate_data(stand_in, X, skip_check_array=True, ensure_2d=False)
        columns.update(vars(stand_in))
    return columns


def check_column_names(model: Any, X: Any) -> None:
    if _may_have_names(X) or hasattr(model, "feature_names_in_"):
        validate_data(model, X, reset=False, skip_check_array=True, ensure_2d=False)


def check_column_count(model: Any, matrix: Array) -> None:
    if matrix.shape[1] != model.n_features_in_:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input."
        )


def _may_have_names(X: Any) -> bool:
    return not (isinstance(X, np.ndarray) or is_on_gpu(X) or issparse(X))
