"""Forests that average independent trees: bootstraps, warm starts and out-of-bag scores."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import mean_prediction
from gpuforest.estimators.base import Start, TreeEnsemble, explaining_memory, other_data_error
from gpuforest.estimators.out_of_bag import predict_out_of_bag, score_out_of_bag
from gpuforest.estimators.rules import count_of
from gpuforest.estimators.supervised import ClassifyingTrees, RegressingTrees, SupervisedTrees
from gpuforest.estimators.training import Training, n_bootstrap_draws
from gpuforest.tables.labels import likeliest_labels


@dataclass(eq=False, repr=False, kw_only=True)
class AveragingForest(SupervisedTrees, TreeEnsemble):
    """Independent trees, each on a bootstrap or on all rows, whose predictions are averaged."""

    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is a table of numbers, on the host or a GPU, with NaN for a missing value. A row whose
        `sample_weight` is zero is as good as absent.
        """
        self._fit(X, y, sample_weight)
        return self

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (n_rows, n_trees) int64.

        A tree's nodes are numbered depth first, as scikit-learn numbers them.
        """
        return self._leaf_ids(X)

    @abstractmethod
    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]: ...

    @property
    def _random_cuts(self) -> bool:
        return False

    def _own_attributes(
        self, backend: Backend, forest: Forest, X: Array, training: Training, plan: Plan
    ) -> dict[str, Any]:
        if not self.oob_score:
            return {}
        with explaining_memory(backend, X, "scoring out of bag"):
            predicted = predict_out_of_bag(backend, forest, X, training, plan)
        return self._out_of_bag_attributes(predicted, training)

    def _most_draws(self, n_rows: int) -> int:
        return count_of(self.max_samples or n_rows, n_rows)

    def _n_draws(self, n_rows: int) -> int | None:
        return n_bootstrap_draws(self.max_samples, n_rows) if self.bootstrap else None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                f"max_samples={self.max_samples!r} cannot be set if bootstrap=False. Pass "
                "bootstrap=True or max_samples=None."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _check_warm_start(self, start: Start, training: Training, sampling: object) -> None:
        if start.earlier is None:
            return
        if training.classes is not None and not np.array_equal(training.classes, self.classes_):
            raise other_data_error(f"the classes were {self.classes_} and are {training.classes}")
        if self.oob_score and sampling != start.earlier.sampling:
            raise ValueError(
                "oob_score needs all trees to draw their rows alike, but bootstrap, max_samples or "
                "the classes of zero weight changed between the fits of this warm start."
            )


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(ClassifyingTrees, AveragingForest):
    """A forest that averages the class shares of its leaves."""

    def predict_proba(self, X: Any) -> Array:
        """The trees' mean share of each of `classes_`, as (n_rows, n_classes) float64."""
        return self._walk(mean_prediction, X)

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else _accuracy
        score = score_out_of_bag(
            predicted, training, lambda y, shares: metric(y, likeliest_labels(shares))
        )
        return {"oob_decision_function_": predicted, "oob_score_": score}


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(RegressingTrees, AveragingForest):
    """A forest that averages the means of its leaves."""

    def predict(self, X: Any) -> Array:
        """The trees' mean prediction, as (n_rows,) float64."""
        return self._walk(mean_prediction, X).reshape(-1)

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else r2_score
        score = score_out_of_bag(predicted, training, lambda y, means: metric(y, means[:, 0]))
        return {"oob_prediction_": predicted[:, 0], "oob_score_": score}


def _accuracy(labels: Array, predicted: Array) -> float:
    return float(np.mean(labels == predicted))  # scikit-learn's would first sort both
