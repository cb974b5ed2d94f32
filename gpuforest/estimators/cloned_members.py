"""Members that are not trees of the engine: their input, their seeds and their answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.engine.bagging import Drawing
from gpuforest.estimators.base import TreeModel
from gpuforest.tables.arrays import as_host_array
from gpuforest.tables.schema import Schema

# From a member, its columns of X and any metadata, to what it says of each row.
Answer = Callable[..., Array]


def as_any_table(X: Any) -> Array:
    """X on the host, with rows that can be indexed. What it may hold is for the members to say."""
    if hasattr(X, "__cuda_array_interface__"):
        X = as_host_array(X, "X")
    return check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=None,
        ensure_all_finite=False,
        allow_nd=True,
        input_name="X",
    )


def reads_text(estimator: Any) -> bool:
    """Whether it, or a part of it, makes numbers of a table's values in a way of its own."""
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import FunctionTransformer

    for part in estimator, *estimator.get_params().values():
        if isinstance(part, ColumnTransformer | FunctionTransformer):
            return True
        if isinstance(part, BaseEstimator):
            takes = get_tags(part).input_tags
            if takes.string or (takes.categorical and hasattr(part, "transform")):
                return True
    return False


def told_of_levels(estimator: Any, schema: Schema) -> Any:
    """An estimator of ours that is fitted on the engine's matrix must know where the levels are."""
    if isinstance(estimator, TreeModel) and not schema.is_plain:
        return clone(estimator).set_params(categorical_features=schema.categorical)
    return estimator


def recognisable(table: Array) -> Array:
    """A matrix that a warm start can take the fingerprint of: the table, or only its shape."""
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        return np.broadcast_to(0.0, table.shape[:2])
    return table.tocsr() if issparse(table) else table


def seeded_clone(template: Any, seed: int, member: int) -> Any:
    """A clone in which every `random_state`, nested ones too, is this member's own."""
    estimator = clone(template)
    names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    seeds = keys.below(
        keys.derive(keys.tree_keys(seed, member, member + 1), ~np.arange(1, len(names) + 1)), 2**31
    )
    if names:
        estimator.set_params(**dict(zip(sorted(names), seeds.tolist(), strict=True)))
    return estimator


def one_hot(labels: Array, n_classes: int) -> Array:
    votes = np.zeros((len(labels), n_classes))
    votes[np.arange(len(labels)), labels.astype(np.intp)] = 1.0
    return votes


def over_all_classes(columns: Array, estimator: Any, n_classes: int, absent: float = 0.0) -> Array:
    """The columns of an estimator that was fitted on labels, and may have met only some."""
    if columns.shape[1] == n_classes:
        return columns
    widened = np.full((len(columns), n_classes), absent)
    widened[:, np.asarray(estimator.classes_, dtype=np.intp)] = columns
    return widened


def fit_on_draws(
    template: Any,
    schema: Schema,
    X: Array,
    y: Array,
    drawing: Drawing,
    member: int,
    metadata: dict[str, Any],
) -> Any:
    """A member fitted to its draws: as weights if it takes any, and else as repeated rows."""
    if not schema.is_plain:
        template = told_of_levels(template, schema.of_features(drawing.features(member)))
    estimator, rows = seeded_clone(template, drawing.seed, member), drawing.samples(member)
    X = drawing.columns_of(X, member)
    if _takes_weights(template):
        estimator.fit(X, y, **metadata, sample_weight=np.bincount(rows, minlength=len(y)))
    else:
        of_rows = {name: _of_rows(value, rows, len(y)) for name, value in metadata.items()}
        estimator.fit(X[rows], y[rows], **of_rows)
    return estimator


def out_of_bag_answers(members: list[Any], answer: Answer, X: Array, drawing: Drawing) -> Array:
    """Each row's mean answer from the members that did not draw it; NaN if all did."""
    n_rows = X.shape[0]
    totals = np.zeros((n_rows, answer(members[0], drawing.columns_of(X[:1], 0)).shape[1]))
    n_answers = np.zeros((n_rows, 1))
    for number, member in enumerate(members):
        rows = np.flatnonzero(np.bincount(drawing.samples(number), minlength=n_rows) == 0)
        if len(rows):
            totals[rows] += answer(member, drawing.columns_of(X[rows], number))
            n_answers[rows] += 1
    return totals / np.where(n_answers, n_answers, np.nan)


def shares_of(member: Any, X: Array, *, n_classes: int, **metadata: Any) -> Array:
    if hasattr(member, "predict_proba"):
        return over_all_classes(member.predict_proba(X, **metadata), member, n_classes)
    return one_hot(member.predict(X, **metadata), n_classes)


def log_shares_of(member: Any, X: Array, *, n_classes: int, **metadata: Any) -> Array:
    return over_all_classes(member.predict_log_proba(X, **metadata), member, n_classes, -np.inf)


def decision_of(member: Any, X: Array, **metadata: Any) -> Array:
    return member.decision_function(X, **metadata)


def values_of(member: Any, X: Array, **metadata: Any) -> Array:
    return np.reshape(member.predict(X, **metadata), (X.shape[0], -1))


def _takes_weights(estimator: Any) -> bool:
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def _of_rows(value: Any, rows: Array, n_rows: int) -> Any:
    """Metadata with one entry per row follows the rows; any other goes as it is."""
    shape = value.shape if hasattr(value, "shape") else (len(value),) * isinstance(value, list)
    if shape[:1] != (n_rows,):
        return value
    if isinstance(value, list):
        return [value[row] for row in rows]
    return value.tocsr()[rows] if issparse(value) else getattr(value, "iloc", value)[rows]
