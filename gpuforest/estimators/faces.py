"""The methods that classifiers, and regressors, derive from one prediction of their own."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from gpuforest.core.elementwise import Array
from gpuforest.engine.target import unit_of
from gpuforest.tables.arrays import device_of, namespace_of, on_host
from gpuforest.tables.cells import is_null
from gpuforest.tables.labels import classes_of, likeliest_labels
from gpuforest.tables.vectors import as_values, as_weight_values, comparable


class Classifier(ClassifierMixin):
    """Needs `predict_proba`."""

    classes_: Any  # with several outputs, a list of the classes of each
    n_classes_: Any

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row; on a tie, the first in `classes_`."""
        return self._likeliest(self.predict_proba(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`; -inf where that is 0."""
        shares = self.predict_proba(X)
        return list(map(_log, shares)) if isinstance(shares, list) else _log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return _score(accuracy, y, self.predict(X), sample_weight)

    def _likeliest(self, shares: Array | list[Array]) -> Array:
        if not isinstance(shares, list):
            return classes_of(likeliest_labels(shares), self.classes_)
        columns = list(map(classes_of, map(likeliest_labels, shares), self.classes_))
        with device_of(columns[0]):
            return namespace_of(columns[0]).stack(columns, axis=1)


class Regressor(RegressorMixin):
    """Needs `predict`."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R^2 of `predict`."""
        return _score(r_squared, y, self.predict(X), sample_weight)


def accuracy(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    """scikit-learn's `accuracy_score`, which sorts both sides, is asked only if they may clash."""
    if sample_weight is None and not issparse(y) and y.shape == predicted.shape == (len(y),):
        kinds = {y.dtype.kind, predicted.dtype.kind}
        if kinds <= set("biu") or (_is_text(y) and _is_text(predicted[:1])):
            return float(np.mean(y == predicted))
    if y.dtype.kind == "O" and not _is_text(y.ravel()):
        gaps = np.argwhere(np.vectorize(is_null, otypes=[bool])(np.atleast_1d(y)))
        if len(gaps):
            raise ValueError(f"y has no class in row {gaps[0, 0]}. Drop or correct that row.")
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


def r_squared(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    """scikit-learn's `r2_score`, in a unit in which no square overflows or vanishes."""
    if not issparse(y) and y.dtype.kind == "f" and y.size and np.isfinite(y).all():
        unit = max(unit_of(y), unit_of(predicted)) if predicted.any() else unit_of(y)
        y, predicted = (np.divide(x, unit, dtype=np.float64) for x in (y, predicted))
    return float(r2_score(y, predicted, sample_weight=sample_weight))


def _is_text(labels: Array) -> bool:
    code = labels.dtype.kind
    return code == "U" or (code == "O" and set(map(type, labels.tolist())) == {str})


def _log(shares: Array) -> Array:
    with device_of(shares), np.errstate(divide="ignore"):
        return namespace_of(shares).log(shares, out=shares)


def _score(metric: Any, y: Any, predicted: Array, sample_weight: Any) -> float:
    if sample_weight is not None:
        sample_weight = as_weight_values(sample_weight)
    y = y if issparse(y) else comparable(as_values(y, "y"))
    return float(metric(y, comparable(on_host(predicted)), sample_weight=sample_weight))
