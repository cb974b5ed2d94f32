"""The fit that a single tree and a forest share, and its two kinds of target."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.importances import impurity_importances
from gpuforest.core.topology import leaf_node_ids
from gpuforest.engine.edit import relabelled
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import Start, TreeModel
from gpuforest.estimators.faces import Classifier, Regressor
from gpuforest.estimators.parameters import Parameter, check_parameters, one_of
from gpuforest.estimators.rules import rules_of
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import beside, device_of, take_rows
from gpuforest.tables.columns import describe_columns
from gpuforest.tables.labels import read_labels
from gpuforest.tables.matrix import as_floats, as_numbers
from gpuforest.tables.vectors import read_targets, read_weights


@dataclass(eq=False, repr=False, kw_only=True)
class LimitedTrees(TreeModel):
    """Trees whose size the user limits, and whose nodes the user may look at."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        forest = self._forest
        return forest.cached("importances", lambda: impurity_importances(forest)).copy()

    def _leaf_ids(self, X: Any, checks_names: bool = True) -> Array:
        forest, leaves = self._forest, self._walk(find_leaves, X, checks_names)
        with device_of(leaves):
            places = leaves + beside(forest.leaf_start[:-1], leaves)
            places[...] = beside(leaf_node_ids(forest), leaves)[places]
        return places


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedTrees(LimitedTrees, ABC):
    """Independent trees that learn y. As it stands, this grows one tree on every row."""

    max_bins: int | None = 256

    def _fit(self, X: Any, y: Any, sample_weight: Any, keeps_names: bool = True) -> None:
        self._check_parameters()
        numbers = as_numbers(X)
        n_rows, n_features = numbers.shape
        trainings.check_row_count(n_rows)
        if sample_weight is None and getattr(self, "class_weight", None) is None:
            # No row will be dropped, so too large a table can be refused before it is read.
            trainings.check_tree_size(n_rows, self._most_draws(n_rows))
        attributes = describe_columns(X if keeps_names else numbers, numbers)
        weights = read_weights(sample_weight, n_rows)
        training = self._read_training(y, n_rows, weights)
        matrix = as_floats(numbers)
        start = self._start(X, matrix, y=training.y, sample_weight=weights)

        n_draws = self._n_draws(training.n_rows)
        plan = self._plan(training, n_features, start.seed, n_draws)
        sampling = (n_draws, None if training.rows is None else zlib.crc32(training.rows))
        self._check_warm_start(start, training, sampling)
        backend = self._fit_backend(matrix, len(start.trees))

        def grow_trees() -> Forest:
            forest = self._grow(backend, take_rows(matrix, training.rows), plan, start.trees)
            if training.classes is None or training.kept_labels is None:
                return forest
            return relabelled(forest, training.kept_labels, len(training.classes))

        fitted = start.finish(grow_trees, sampling)
        attributes |= target_attributes(training.classes) | {"device_": backend.device_name}
        attributes |= self._own_attributes(backend, fitted.forest, matrix, training, plan)
        self._set_fitted(fitted, attributes)

    @abstractmethod
    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training: ...

    @abstractmethod
    def _own_attributes(
        self, backend: Backend, forest: Forest, X: Array, training: Training, plan: Plan
    ) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def _random_cuts(self) -> bool: ...

    @property
    def _balances_each_tree(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _check_warm_start(self, start: Start, training: Training, sampling: object) -> None:
        pass

    def _most_draws(self, n_rows: int) -> int:
        return n_rows

    def _n_draws(self, n_rows: int) -> int | None:
        """The draws of each tree's bootstrap, or None if it takes every row."""
        return None

    def _plan(self, training: Training, n_features: int, seed: int, n_draws: int | None) -> Plan:
        rules = rules_of(self, training.target, training.n_rows, n_features, self._random_cuts)
        return trainings.make_plan(training, rules, seed, n_draws, self._balances_each_tree)


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifyingTrees(Classifier, SupervisedTrees):
    """Trees whose leaves hold class shares."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(
            one_of("gini", "entropy", "log_loss"),
            "The impurity that splits reduce. 'log_loss' is another name for 'entropy'.",
        )
    }

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        class_weight = None if self._balances_each_tree else self.class_weight
        return trainings.classification(*read_labels(y, n_rows), weights, class_weight)


@dataclass(eq=False, repr=False, kw_only=True)
class RegressingTrees(Regressor, SupervisedTrees):
    """Trees whose leaves hold a quantity."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(one_of("squared_error"), "The impurity that splits reduce.")
    }

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        return trainings.regression(read_targets(y, n_rows), weights)


def target_attributes(classes: Array | None) -> dict[str, Any]:
    if classes is None:
        return {"n_outputs_": 1}
    return {"n_outputs_": 1, "classes_": classes, "n_classes_": len(classes)}
