"""Gradient boosting for classes and for a quantity: the losses, and what they predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpuforest.core.elementwise import Array
from gpuforest.engine import losses
from gpuforest.estimators.cloned_members import over_all_classes
from gpuforest.estimators.faces import Classifier, Regressor
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.estimators.meta_ensemble import having
from gpuforest.estimators.parameters import Parameter, documented, numbers, one_of
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import device_of
from gpuforest.tables.labels import classes_of


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingClassifier(Classifier, GradientBoosting):
    """Gradient boosting for classes: one tree a stage for two classes, and else one per class.

    A fit sets `estimators_`, `n_estimators_`, `n_trees_per_iteration_`, `init_`, `train_score_`,
    `classes_`, `n_classes_`, `n_features_in_`, `max_features_`, `feature_importances_` and
    `device_`; `feature_names_in_` if X names its columns; and with a `subsample` below 1,
    `oob_score_`, `oob_scores_` and `oob_improvement_`.
    """

    loss: str = "log_loss"

    _own_parameters: ClassVar[dict[str, Parameter]] = GradientBoosting._own_parameters | {
        "loss": Parameter(
            one_of("log_loss", "exponential"),
            "What the stages reduce. 'exponential', for two classes, is AdaBoost's loss.",
        ),
        "init": Parameter(
            having("fit", "predict_proba") | one_of("zero", None),
            "What predicts before the first stage. None is the classes' shares.",
        ),
    }

    def decision_function(self, X: Any) -> Array:
        """The raw prediction: (n_rows, n_classes), or (n_rows,) for the second of two classes."""
        raw = self._raw(X)
        return raw.reshape(-1) if raw.shape[1] == 1 else raw

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row; on a tie, the first in `classes_`."""
        return self._classes(self._raw(X))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, as (n_rows, n_classes) float64."""
        return self._probabilities(self._raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The raw prediction after each stage, as (n_rows, n_trees_per_iteration_)."""
        return self._staged_answers(X, lambda raw: raw)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each stage."""
        return self._staged_answers(X, self._classes)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each stage."""
        return self._staged_answers(X, self._probabilities)

    def _classes(self, raw: Array) -> Array:
        with device_of(raw):
            labels = (raw[:, 0] > 0).astype(np.intp) if raw.shape[1] == 1 else raw.argmax(axis=1)
        return classes_of(labels, self.classes_)

    def _probabilities(self, raw: Array) -> Array:
        with device_of(raw):
            return self._history.loss.shares(raw.T.copy())

    def _loss_for(self, training: Training) -> losses.Loss:
        assert training.classes is not None
        n_classes = len(training.classes)
        if training.target.n_classes < 2:
            raise ValueError(
                "y contains 1 class among the rows whose sample_weight is not zero, but gradient "
                "boosting needs at least 2."
            )
        if self.loss == "log_loss":
            return losses.Binomial() if n_classes == 2 else losses.Multinomial(n_classes)
        if n_classes > 2:
            raise ValueError(
                f"loss='exponential' is only suitable for a binary classification, but y has "
                f"{n_classes} classes. Pass loss='log_loss'."
            )
        return losses.Exponential()

    def _fit_constant(self, y: Array, weights: Array | None) -> Any:
        totals = np.bincount(y, weights)
        labels = np.arange(len(totals))
        return DummyClassifier(strategy="prior").fit(labels[:, None], labels, sample_weight=totals)

    def _predict_start(self, init: Any, loss: Any, X: Array) -> Array:
        n_classes = max(2, loss.n_outputs)
        return loss.raw_of(over_all_classes(np.asarray(init.predict_proba(X)), init, n_classes))


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingRegressor(Regressor, GradientBoosting):
    """Gradient boosting for a quantity: its mean, its median or another quantile.

    A fit sets `estimators_`, `n_estimators_`, `n_trees_per_iteration_`, `init_`, `train_score_`,
    `n_features_in_`, `max_features_`, `feature_importances_` and `device_`; `feature_names_in_` if
    X names its columns; and with a `subsample` below 1, `oob_score_`, `oob_scores_` and
    `oob_improvement_`.
    """

    loss: str = "squared_error"
    alpha: float = 0.9

    _own_parameters: ClassVar[dict[str, Parameter]] = GradientBoosting._own_parameters | {
        "loss": Parameter(
            one_of("squared_error", "absolute_error", "huber", "quantile"),
            "What the stages reduce.",
        ),
        "alpha": Parameter(
            numbers("(0, 1)"),
            "The quantile that 'quantile' predicts, or the share of errors that 'huber' squares.",
        ),
        "init": Parameter(
            having("fit", "predict") | one_of("zero", None),
            "What predicts before the first stage. None is the mean, median or quantile of y.",
        ),
    }

    def predict(self, X: Any) -> Array:
        """The sum of the stages, as (n_rows,) float64."""
        return self._raw(X).reshape(-1)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each stage."""
        return self._staged_answers(X, lambda raw: raw.reshape(-1))

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (n_rows, n_estimators_) int64."""
        return self._leaf_ids(X)

    def _loss_for(self, training: Training) -> losses.Loss:
        return {
            "squared_error": losses.SquaredError(),
            "absolute_error": losses.Pinball(0.5, factor=2.0),
            "huber": losses.Huber(float(self.alpha)),
            "quantile": losses.Pinball(float(self.alpha)),
        }[self.loss]

    def _fit_constant(self, y: Array, weights: Array | None) -> Any:
        level = self.alpha if self.loss == "quantile" else 0.5
        constant = DummyRegressor(strategy="quantile", quantile=level)
        if self.loss == "squared_error":
            constant = DummyRegressor(strategy="mean")
        return constant.fit(y[:, None], y, sample_weight=weights)

    def _predict_start(self, init: Any, loss: Any, X: Array) -> Array:
        return np.asarray(init.predict(X), dtype=np.float64).reshape(1, -1)
