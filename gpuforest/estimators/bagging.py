"""Bagging (Breiman, 1996), with pasting, random subspaces and random patches as its settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from gpuforest.core.elementwise import Array
from gpuforest.estimators import training as trainings
from gpuforest.estimators.bagging_fit import Bagging
from gpuforest.estimators.cloned_members import (
    Answer,
    decision_of,
    log_shares_of,
    shares_of,
    values_of,
)
from gpuforest.estimators.faces import Classifier, Regressor, r_squared
from gpuforest.estimators.out_of_bag import score_out_of_bag
from gpuforest.estimators.parameters import documented
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import device_of, namespace_of
from gpuforest.tables.labels import classes_of, likeliest_labels
from gpuforest.tables.vectors import read_target_columns


def _members_have(method: str) -> Callable[[Any], bool]:
    def check(model: Any) -> bool:
        clones = getattr(model, "_clones", None)
        return bool(getattr(clones[0] if clones else model._base(), method))

    return check


@documented
class BaggingClassifier(Classifier, Bagging):
    """Bagging for classes: the members' mean probabilities, or their votes if they have none.

    A fit sets `estimators_`, `estimators_samples_`, `estimators_features_`, `estimator_`,
    `classes_`, `n_classes_`, `n_features_in_` and `device_`; `feature_names_in_` if X names its
    columns; and with `oob_score`, `oob_score_` and `oob_decision_function_`. The members know the
    classes by their places in `classes_`.
    """

    def predict(self, X: Any, **params: Any) -> Array:
        """The likeliest class of each row; on a tie, the first in `classes_`."""
        return classes_of(likeliest_labels(self._mean(X, "predict", params)), self.classes_)

    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The members' mean share of each of `classes_`, as (n_rows, n_classes) float64."""
        return self._mean(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The natural logarithm of `predict_proba`; -inf where that is 0."""
        if self._forest is None and hasattr(self.estimator_, "predict_log_proba"):
            answer = partial(log_shares_of, n_classes=self.n_classes_)
            total = self._reduce(np.logaddexp, answer, X, "predict_log_proba", params)
            return total - np.log(self._n_members)
        shares = self._mean(X, "predict_log_proba", params)
        with device_of(shares), np.errstate(divide="ignore"):
            return namespace_of(shares).log(shares)

    @available_if(_members_have("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Array:
        """The mean of the members' decision functions."""
        return self._reduce(np.add, decision_of, X, "decision_function", params) / self._n_members

    def _answer(self, training: Training | None = None) -> Answer:
        classes: Any = self.classes_ if training is None else training.classes
        return partial(shares_of, n_classes=len(classes))

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        score = score_out_of_bag(
            predicted, training, lambda y, shares: float(np.mean(y == likeliest_labels(shares)))
        )
        return {"oob_decision_function_": predicted, "oob_score_": score}


@documented
class BaggingRegressor(Regressor, Bagging):
    """Bagging for a quantity, or for several: the mean of the members' predictions.

    A fit sets `estimators_`, `estimators_samples_`, `estimators_features_`, `estimator_`,
    `n_features_in_` and `device_`; `feature_names_in_` if X names its columns; and with
    `oob_score`, `oob_score_` and `oob_prediction_`.
    """

    def predict(self, X: Any, **params: Any) -> Array:
        """The members' mean prediction: (n_rows,), or (n_rows, n_targets) for several targets."""
        return _flat_if_single(self._mean(X, "predict", params))

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        return trainings.regression(read_target_columns(y, n_rows, True), weights)

    def _answer(self, training: Training | None = None) -> Answer:
        return values_of

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        score = score_out_of_bag(predicted, training, r_squared)
        return {"oob_prediction_": _flat_if_single(predicted), "oob_score_": score}


def _flat_if_single(values: Array) -> Array:
    return values.reshape(-1) if values.shape[1] == 1 else values
