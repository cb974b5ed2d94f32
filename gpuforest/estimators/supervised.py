"""The fit that a single tree and a forest share, and its two kinds of target."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.codes import DEFAULT_BINS
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.importances import impurity_importances
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import Start, TreeModel
from gpuforest.estimators.faces import Classifier, Regressor
from gpuforest.estimators.parameters import Parameter, check_parameters, one_of
from gpuforest.estimators.rules import monotonic_of, rules_of
from gpuforest.estimators.training import Training
from gpuforest.estimators.walks import leaf_ids, paths
from gpuforest.tables.arrays import device_of
from gpuforest.tables.columns import column_attributes
from gpuforest.tables.groups import read_groups
from gpuforest.tables.labels import read_labels
from gpuforest.tables.matrix import as_floats, view_rows
from gpuforest.tables.schema import Schema
from gpuforest.tables.vectors import as_target_columns, read_target_columns, read_weights


@dataclass(frozen=True)
class Setup:
    """The arguments of `fit`, read and checked, and the plan that follows from them."""

    schema: Schema
    matrix: Array
    training: Training
    start: Start
    n_draws: int | None
    plan: Plan
    sampling: object  # see `Fitted`

    @property
    def draws_otherwise(self) -> bool:
        """Whether this is a warm start whose earlier trees drew their rows in another way."""
        return self.start.earlier is not None and self.sampling != self.start.earlier.sampling


@dataclass(frozen=True)
class Job(Setup):
    """A setup, the backend that worked on it, and the trees that it ended with."""

    backend: Backend
    forest: Forest


@dataclass(eq=False, repr=False, kw_only=True)
class LimitedTrees(TreeModel):
    """Trees whose size the user limits, and whose nodes the user may look at."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        forest = self._forest
        return forest.cached("importances", lambda: impurity_importances(forest)).copy()

    def _leaf_ids(self, X: Any, checks_names: bool = True) -> Array:
        return leaf_ids(self._forest, self._walk(find_leaves, X, checks_names))

    def _paths(self, X: Any, checks_names: bool = True) -> Any:
        return paths(self._forest, self._walk(find_leaves, X, checks_names))


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedTrees(LimitedTrees, ABC):
    """Independent trees that learn y. As it stands, this grows one tree on every row."""

    max_bins: int | None = DEFAULT_BINS

    # Whether the fit reads X only by index, so that a `MatrixView` can spare it a copy.
    _takes_views: ClassVar[bool] = True

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> None:
        setup = self._set_up(X, y, sample_weight, groups)
        training, start = setup.training, setup.start
        backend = self._fit_backend(setup.matrix, len(start.trees))
        start.use_idle_host(backend, setup.matrix)

        def grow_trees() -> Forest:
            matrix = view_rows(setup.matrix, training.rows)
            forest = self._grow(backend, matrix, setup.plan, start.trees)
            return trainings.with_every_class(forest, training)

        fitted = start.finish(grow_trees, setup.sampling)
        job = Job(**vars(setup), backend=backend, forest=fitted.forest)
        attributes = column_attributes(job.schema) | target_attributes(job.forest, training.classes)
        attributes |= {"device_": backend.device_name} | self._own_attributes(job)
        self._set_fitted(fitted, attributes)

    def _set_up(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Setup:
        """y and the weights come first, since only rows with weight shape the schema."""
        self._check_parameters()
        source = self._open(X)
        n_rows = source.shape[0]
        trainings.check_row_count(n_rows)
        if sample_weight is None and getattr(self, "class_weight", None) is None:
            # No row will be dropped, so too large a table can be refused before it is read.
            trainings.check_tree_size(n_rows, self._most_draws(n_rows))
        weights, groups = read_weights(sample_weight, n_rows), read_groups(groups, n_rows)
        training = trainings.with_groups(self._read_training(y, n_rows, weights), groups)
        schema, matrix = self._learn_table(X, source, training.rows, self._takes_views)
        matrix = as_floats(matrix, self._takes_views)
        start = self._start(X, schema, matrix, y=training.y, sample_weight=weights, groups=groups)
        return self._planned(schema, matrix, training, start)

    def _planned(self, schema: Schema, matrix: Array, training: Training, start: Start) -> Setup:
        n_draws = self._n_draws(training.n_rows)
        plan = self._plan(training, schema, schema.n_features, start.seed, n_draws)
        sampling = n_draws, None if training.rows is None else zlib.crc32(training.rows)
        setup = Setup(schema, matrix, training, start, n_draws, plan, sampling)
        self._check_setup(setup)
        return setup

    @abstractmethod
    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training: ...

    @abstractmethod
    def _own_attributes(self, job: Job) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def _random_cuts(self) -> bool: ...

    @property
    def _balances_each_tree(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _check_setup(self, setup: Setup) -> None:
        pass

    def _most_draws(self, n_rows: int) -> int:
        return n_rows

    def _n_draws(self, n_rows: int) -> int | None:
        """The draws of each tree's bootstrap, or None if it takes every row."""
        return None

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        """`n_features` are those that each tree may use."""
        rules = rules_of(self, training.target, training.n_rows, n_features, self._random_cuts)
        plan = trainings.make_plan(training, rules, seed, n_draws, self._balances_each_tree)
        plan = replace(plan, target=plan.target._replace(n_levels=schema.n_levels))
        if self.max_leaf_nodes is None:
            return plan
        return replace(plan, max_leaf_nodes=min(int(self.max_leaf_nodes), training.n_rows + 1))


@dataclass(eq=False, repr=False, kw_only=True)
class PredictingTrees(SupervisedTrees):
    """Trees whose y is the user's, with one column or several."""

    ccp_alpha: float = 0.0
    monotonic_cst: Any = None

    _warns_of_column_y: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        plan = super()._plan(training, schema, n_features, seed, n_draws)
        outputs = [len(classes) for classes in training.outputs] or [0] * plan.target.n_targets
        monotonic = monotonic_of(self.monotonic_cst, schema, outputs)
        target = plan.target._replace(monotonic=monotonic)
        return replace(plan, target=target, ccp_alpha=float(self.ccp_alpha))


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifyingTrees(Classifier, PredictingTrees):
    """Trees whose leaves hold class shares."""

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _balances_rows: ClassVar[bool] = False
    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(
            one_of("gini", "entropy", "log_loss"),
            "The impurity that splits reduce. 'log_loss' is another name for 'entropy'.",
        )
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        columns = as_target_columns(y, n_rows, self._warns_of_column_y)
        classes, labels = zip(*(read_labels(column, n_rows) for column in columns), strict=True)
        class_weight = None if self._balances_each_tree else self.class_weight
        weighing = weights, class_weight, self._balances_rows
        if len(columns) == 1:
            return trainings.classification(classes[0], labels[0], *weighing)
        return trainings.classification(list(classes), np.stack(labels, 1), *weighing)

    def _per_output(self, shares: Array) -> Array | list[Array]:
        counts = self._forest.class_counts
        if not counts:
            return shares
        with device_of(shares):
            return [shares[:, a:b].copy() for a, b in pairwise(accumulate(counts, initial=0))]


@dataclass(eq=False, repr=False, kw_only=True)
class RegressingTrees(Regressor, PredictingTrees):
    """Trees whose leaves hold a quantity."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "criterion": Parameter(
            one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),
            "The impurity that splits reduce. With 'absolute_error' a leaf predicts its median. "
            "'friedman_mse' is an old name for 'squared_error'.",
        )
    }

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        y = read_target_columns(y, n_rows, self._warns_of_column_y)
        training = trainings.regression(y, weights)
        if self.criterion == "poisson":
            _check_counts(y, training.target.y)
        return training

    def _per_output(self, means: Array) -> Array:
        return means.reshape(-1) if means.shape[1] == 1 else means


def target_attributes(forest: Forest, classes: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {"n_outputs_": forest.n_targets}
    if classes is None:
        return attributes
    counts = np.array(forest.class_counts) if forest.class_counts else len(classes)
    return attributes | {"classes_": classes, "n_classes_": counts}


def _check_counts(y: Array, kept_y: Array) -> None:
    if y.min() < 0:
        row = int(np.nonzero(y < 0)[0][0])
        raise ValueError(f"criterion='poisson' takes no negative y, but row {row} is {y[row]}.")
    if not kept_y.any(axis=0).all():
        raise ValueError(
            "criterion='poisson' needs a positive y in some row with weight, in each column of y."
        )
