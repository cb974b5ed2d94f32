"""Forests that average independent trees: the fit, and its two kinds of target."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import r2_score

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.importances import impurity_importances
from gpuforest.core.topology import leaf_node_ids
from gpuforest.engine.edit import relabelled
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import find_leaves, mean_prediction
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import Start, TreeEnsemble, explaining_memory, other_data_error
from gpuforest.estimators.faces import Classifier, Regressor
from gpuforest.estimators.out_of_bag import predict_out_of_bag, score_out_of_bag
from gpuforest.estimators.parameters import Parameter, check_parameters, one_of
from gpuforest.estimators.rules import count_of, rules_of
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import beside, device_of, take_rows
from gpuforest.tables.columns import describe_columns
from gpuforest.tables.fingerprint import Fingerprint
from gpuforest.tables.labels import likeliest_labels, read_labels
from gpuforest.tables.matrix import as_floats, as_numbers
from gpuforest.tables.vectors import read_targets, read_weights


@dataclass(eq=False, repr=False, kw_only=True)
class AveragingForest(TreeEnsemble, ABC):
    """Independent trees, each on a bootstrap or on all rows, whose predictions are averaged."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_bins: int | None = 256
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False

    _random_cuts: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is a table of numbers, on the host or a GPU, with NaN for a missing value. A row whose
        `sample_weight` is zero is as good as absent.
        """
        self._check_parameters()
        numbers = as_numbers(X)
        self._check_size(len(numbers), may_drop_rows=sample_weight is not None)
        attributes = describe_columns(X, numbers)
        weights = read_weights(sample_weight, len(numbers))
        training = self._read_training(y, len(numbers), weights)
        matrix = as_floats(numbers)
        fingerprint = Fingerprint.of(self.warm_start, X=matrix, y=training.y, sample_weight=weights)
        start = self._start(X, matrix, fingerprint)

        n_draws = None
        if self.bootstrap:
            n_draws = trainings.n_bootstrap_draws(self.max_samples, training.n_rows)
        plan = self._plan(training, matrix.shape[1], start.seed, n_draws)
        sampling = (n_draws, None if training.rows is None else zlib.crc32(training.rows))
        self._check_warm_start(start, training, sampling)
        backend = self._fit_backend(matrix, len(start.trees))

        def grow_trees() -> Forest:
            forest = self._grow(backend, take_rows(matrix, training.rows), plan, start.trees)
            if training.classes is None or training.kept_labels is None:
                return forest
            return relabelled(forest, training.kept_labels, len(training.classes))

        fitted = start.finish(grow_trees, sampling)
        attributes |= {"n_outputs_": 1, "device_": backend.device_name}
        if training.classes is not None:
            attributes |= {"classes_": training.classes, "n_classes_": len(training.classes)}
        if self.oob_score:
            with explaining_memory(backend, matrix, "scoring out of bag"):
                predicted = predict_out_of_bag(backend, fitted.forest, matrix, training, plan)
            attributes |= self._out_of_bag_attributes(predicted, training)
        self._set_fitted(fitted, attributes)
        return self

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (n_rows, n_trees) int64.

        A tree's nodes are numbered depth first, as scikit-learn numbers them.
        """
        forest, leaves = self._forest, self._walk(find_leaves, X)
        with device_of(leaves):
            places = leaves + beside(forest.leaf_start[:-1], leaves)
            places[...] = beside(leaf_node_ids(forest), leaves)[places]
        return places

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        forest = self._forest
        return forest.cached("importances", lambda: impurity_importances(forest)).copy()

    @abstractmethod
    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training: ...

    @abstractmethod
    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]: ...

    @property
    def _balances_each_tree(self) -> bool:
        return False

    def _plan(self, training: Training, n_features: int, seed: int, n_draws: int | None) -> Plan:
        rules = rules_of(self, training.target, training.n_rows, n_features, self._random_cuts)
        return trainings.make_plan(training, rules, seed, n_draws, self._balances_each_tree)

    def _check_parameters(self) -> None:
        check_parameters(self)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                f"max_samples={self.max_samples!r} cannot be set if bootstrap=False. Pass "
                "bootstrap=True or max_samples=None."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _check_size(self, n_rows: int, may_drop_rows: bool) -> None:
        """Refuse too large a table before it is read, where its shape alone tells."""
        trainings.check_row_count(n_rows)
        if not may_drop_rows and getattr(self, "class_weight", None) is None:
            trainings.check_tree_size(n_rows, count_of(self.max_samples or n_rows, n_rows))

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
class ForestClassifier(Classifier, AveragingForest):
    """A forest that averages the class shares of its leaves."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(
            one_of("gini", "entropy", "log_loss"),
            "The impurity that splits reduce. 'log_loss' is another name for 'entropy'.",
        )
    }

    def predict_proba(self, X: Any) -> Array:
        """The trees' mean share of each of `classes_`, as (n_rows, n_classes) float64."""
        return self._walk(mean_prediction, X)

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        class_weight = None if self._balances_each_tree else self.class_weight
        return trainings.classification(*read_labels(y, n_rows), weights, class_weight)

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else _accuracy
        score = score_out_of_bag(
            predicted, training, lambda y, shares: metric(y, likeliest_labels(shares))
        )
        return {"oob_decision_function_": predicted, "oob_score_": score}


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(Regressor, AveragingForest):
    """A forest that averages the means of its leaves."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(one_of("squared_error"), "The impurity that splits reduce.")
    }

    def predict(self, X: Any) -> Array:
        """The trees' mean prediction, as (n_rows,) float64."""
        return self._walk(mean_prediction, X).reshape(-1)

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        return trainings.regression(read_targets(y, n_rows), weights)

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else r2_score
        score = score_out_of_bag(predicted, training, lambda y, means: metric(y, means[:, 0]))
        return {"oob_prediction_": predicted[:, 0], "oob_score_": score}


def _accuracy(labels: Array, predicted: Array) -> float:
    return float(np.mean(labels == predicted))  # scikit-learn's would first sort both
