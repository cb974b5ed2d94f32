"""The forms of the records that fitted estimators keep beside their trees."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpuforest.core import criteria
from gpuforest.core.elementwise import Array
from gpuforest.engine import losses
from gpuforest.engine.bagging import Drawing
from gpuforest.engine.quantiles import Sample
from gpuforest.estimators.base import Fitted
from gpuforest.estimators.members import RowDraws
from gpuforest.io.model_file.forms import (
    COUNT,
    FLAG,
    FLOATS,
    Field,
    Form,
    array,
    choice,
    converted,
    dict_of,
    integer,
    list_of,
    named,
    optional,
    record,
    where,
)
from gpuforest.io.model_file.trees import FOREST
from gpuforest.io.model_file.values import VALUE, instance_of
from gpuforest.tables.fingerprint import Digest, Fingerprint

NUMBER = instance_of(float)
SEED = integer(0, 2**63 - 1)
MEMBERS = converted(
    record(dict, start=integer(), stop=COUNT),
    lambda x: {"start": x.start, "stop": x.stop},
    lambda x: range(x["start"], x["stop"]),
)
CRITERION = named(
    {
        "gini": criteria.GINI,
        "entropy": criteria.ENTROPY,
        "squared_error": criteria.SQUARED_ERROR,
        "absolute_error": criteria.ABSOLUTE_ERROR,
        "poisson": criteria.POISSON,
    }
)


def shared_list(form: Form) -> Form:
    """A long list of a few objects, each of which is stored once."""

    def to_stored(values: list[Any]) -> dict[str, Any]:
        distinct = {id(value): value for value in values}
        place = {identity: place for place, identity in enumerate(distinct)}
        places = np.array([place[id(value)] for value in values], dtype=np.uint32)
        return {"distinct": distinct.values(), "places": places}

    stored = record(dict, distinct=list_of(form), places=array("uint32"))
    return converted(stored, to_stored, lambda x: [x["distinct"][i] for i in x["places"].tolist()])


# The trees, and what a warm start needs.


def _is_sampling(value: object) -> bool:
    parts = value if isinstance(value, tuple) and len(value) == 2 else (value,)
    return all(isinstance(part, int | None) for part in parts)


_CHECKSUM = integer(0, 2**64 - 1)
_DIGEST = record(Digest, glance=_CHECKSUM, whole=optional(_CHECKSUM))
FITTED = record(
    Fitted,
    forest=optional(FOREST),
    seed=SEED,
    fingerprint=optional(record(Fingerprint, n_rows=integer(1, 2**62), digests=dict_of(_DIGEST))),
    sampling=where(VALUE, _is_sampling, "must be whole numbers"),
)


# How members drew their rows.


def can_draw(rows: Array | None, weights: Array | None, n_rows: int) -> bool:
    are_rising = rows is None or (
        len(rows) == n_rows and rows.min() >= 0 and np.all(rows[1:] > rows[:-1])
    )
    return bool(are_rising) and are_weights(weights, n_rows)


def are_weights(weights: Array | None, n_rows: int) -> bool:
    return weights is None or (
        len(weights) == n_rows and bool(0 < weights.min() <= weights.max() < np.inf)
    )


def are_groups(groups: Array, n_rows: int) -> bool:
    are_in_range = len(groups) == n_rows and 0 <= groups.min() <= groups.max() < n_rows
    return bool(are_in_range and np.bincount(groups).all())


ROWS = {"n_rows": integer(1, 2**62), "rows": optional(array("int64")), "weights": optional(FLOATS)}
ROW_DRAWS = where(
    record(
        RowDraws,
        **ROWS,
        n_draws=optional(COUNT),
        with_replacement=FLAG,
        groups=Field("groups", optional(array("int32")), may_be_absent=True),
    ),
    lambda x: (
        (x.groups is None or are_groups(x.groups, x.n_rows))
        and can_draw(x.rows, x.weights, x.n_rows)
        and (x.with_replacement or (x.n_draws or 0) <= x.n_rows)
    ),
    "cannot be drawn",
)
DRAWING = where(
    record(
        Drawing,
        **ROWS,
        n_draws=COUNT,
        with_replacement=FLAG,
        seed=SEED,
        members=MEMBERS,
        n_features=COUNT,
        n_pooled_features=COUNT,
        repeats_features=Field("pools_with_replacement", FLAG),
    ),
    lambda x: (
        can_draw(x.rows, x.weights, x.n_rows)
        and (x.with_replacement or x.n_draws <= x.n_rows)
        and x.n_pooled_features <= x.n_features
    ),
    "cannot be drawn",
)


# Training rows that a model keeps.


def _csr(parts: dict[str, Any]) -> Any:
    shape = len(parts["row_start"]) - 1, parts["n_features"]
    matrix = sparse.csr_array((parts["values"], parts["features"], parts["row_start"]), shape)
    matrix.check_format()
    if np.any(np.diff(matrix.indptr) < 0) or not matrix.has_canonical_format:
        raise ValueError("its cells are out of order")
    return matrix


SAMPLE = record(
    Sample, leaves=array("int8 int16 int32", 2), y=array("float64", 2), weights=optional(FLOATS)
)
_INDICES = array("int32 int64")
_CSR = converted(
    record(
        dict,
        values=array("float32 float64"),
        features=_INDICES,
        row_start=_INDICES,
        n_features=COUNT,
    ),
    lambda x: {
        "values": x.data,
        "features": x.indices,
        "row_start": x.indptr,
        "n_features": x.shape[1],
    },
    _csr,
)
MATRIX = choice(dense=(np.ndarray, array("float32 float64", 2)), sparse=(object, _CSR))


# Gradient boosting.


def _loss(cls: type, **parts: Form | Field) -> tuple[type, Form]:
    return cls, record(cls, **parts)


LOSS = choice(
    squared_error=_loss(losses.SquaredError),
    quantile=_loss(losses.Pinball, level=NUMBER, factor=NUMBER),
    huber=_loss(losses.Huber, level=NUMBER, reach=NUMBER),
    exponential=_loss(losses.Exponential),  # before the class that it extends
    binomial=_loss(losses.Binomial),
    multinomial=_loss(losses.Multinomial, n_classes=Field("n_outputs", integer(3))),
)


def _prior(shares: Array) -> DummyClassifier:
    labels = np.arange(len(shares))
    prior = DummyClassifier(strategy="prior").fit(labels[:, None], labels)
    prior.class_prior_ = shares
    return prior


def _constant(strategy: str, quantile: Any, value: Array) -> DummyRegressor:
    constant = DummyRegressor(strategy=strategy, quantile=quantile).fit(np.zeros((1, 1)), [0.0])
    constant.constant_ = value.reshape(1, 1)
    return constant


# scikit-learn's dummies are fitted afresh, so that they suit the release that is installed.
PRIOR = converted(
    record(dict, shares=FLOATS), lambda x: {"shares": x.class_prior_}, lambda x: _prior(**x)
)
CONSTANT = converted(
    record(
        dict,
        strategy=named({"mean": "mean", "quantile": "quantile"}),
        quantile=VALUE,
        value=array("float64", 2),
    ),
    lambda x: {"strategy": x.strategy, "quantile": x.quantile, "value": x.constant_},
    lambda x: _constant(**x),
)
