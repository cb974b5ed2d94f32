"""The fit of AdaBoost, with trees of the engine or with clones of any estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine import adaboost
from gpuforest.engine.devices import readable_by
from gpuforest.engine.edit import some_trees
from gpuforest.engine.rounds import joined
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import Fitted, explaining_memory, progress_bar
from gpuforest.estimators.cloned_members import told_of_levels
from gpuforest.estimators.faces import accuracy, r_squared
from gpuforest.estimators.meta_ensemble import TREES_OF_A_ROUND, FitInput, MetaEnsembleOfAny
from gpuforest.estimators.parameters import (
    Parameter,
    check_parameters,
    integers,
    numbers,
)
from gpuforest.estimators.rules import seed_of
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.tables.vectors import as_values, comparable, read_weights


class _FittedAttributes:
    estimator_: Any
    estimator_weights_: Array
    estimator_errors_: Array
    _clones: list[Any]


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoost(_FittedAttributes, MetaEnsembleOfAny, ABC):
    """Members fitted one after another, each with more weight on what the others got wrong."""

    n_estimators: int = 50
    learning_rate: float = 1.0

    _own_parameters: ClassVar[dict[str, Parameter]] = MetaEnsembleOfAny._own_parameters | {
        "n_estimators": Parameter(
            integers(1), "The most members. Boosting stops at one that is perfect or of no use."
        ),
        "learning_rate": Parameter(numbers("(0, inf)"), "A factor on each member's weight."),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost. If this fails or is interrupted, the estimator stays as it was.

        `sample_weight` is what the rows weigh at first. At zero, a row is as good as absent.
        """
        check_parameters(self)
        template, seed = self._template(), seed_of(self.random_state)
        on_engine = self._is_engine_tree(template)
        given = self._input_for(template, on_engine, X, y, sample_weight)
        training, attributes = given.training, given.attributes
        attributes["_clones"] = []

        forest: Any = None
        if on_engine:
            boosted, forest, device = self._boost_trees(template, given, seed)
        else:
            rows = take_rows(given.X, training.rows)
            learn = self._learner_of_clones(
                told_of_levels(template, given.schema), rows, training, seed
            )
            boosted = self._boost(learn, training, np.asarray)
            device = getattr(boosted.learners[0], "device_", "cpu")
            attributes["_clones"] = boosted.learners
        attributes |= {"estimator_weights_": boosted.says, "estimator_errors_": boosted.errors}
        self._set_fitted(Fitted(forest, seed), attributes | {"device_": device})
        return self

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        metric, y = accuracy if self._classifies else r_squared, comparable(as_values(y, "y"))
        weights = read_weights(sample_weight, len(y))
        for predicted in self.staged_predict(X):
            yield float(metric(y, comparable(on_host(predicted)), sample_weight=weights))

    @abstractmethod
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""

    @property
    def feature_importances_(self) -> Array:
        """The members' importances, averaged by their weights."""
        members = self.estimators_
        if not hasattr(members[0], "feature_importances_"):
            raise AttributeError(
                f"There are no feature_importances_, since {type(members[0]).__name__} has none."
            )
        return self._shares @ np.stack([member.feature_importances_ for member in members])

    @property
    def _shares(self) -> Array:
        """Each member's share of the weight. A lone member may have earned none."""
        says = self.estimator_weights_[: len(self._clones) or self._forest.n_trees]
        return says / says.sum() if len(says) > 1 else np.ones(1)

    @abstractmethod
    def _rule(self, training: Training) -> adaboost.Rule: ...

    @abstractmethod
    def _learner_of_clones(
        self, template: Any, X: Array, training: Training, seed: int
    ) -> adaboost.Learn: ...

    def _boost_trees(
        self, template: Any, given: FitInput, seed: int
    ) -> tuple[adaboost.Boosted, Any, str]:
        template._check_parameters()
        schema, X, training, weights, _ = given
        y = training.y if training.classes is None else training.classes[training.y]
        training = template._read_training(y, X.shape[0], weights)
        # As for a bootstrap, which leaves the weights out of the target: each round has its own.
        plan = template._plan(training, schema, X.shape[1], seed, training.n_rows)
        backend = self._backend_for(template, X, TREES_OF_A_ROUND)
        X = readable_by(backend, take_rows(X, training.rows))
        with explaining_memory(backend, X, "fitting"), backend.scratch():
            boosted = self._boost(
                adaboost.TreeLearner(backend, X, plan), training, backend.to_device
            )
        forest = trainings.with_every_class(joined(boosted.learners), training)
        return boosted, forest, backend.device_name

    def _boost(
        self, learn: adaboost.Learn, training: Training, to_device: Callable[[Array], Array]
    ) -> adaboost.Boosted:
        labels = training.target.labels
        y = kept(training.y, training.rows) if labels is None else labels.astype(np.float64)
        weights = np.ones(len(y)) if training.weights is None else training.weights
        with progress_bar(self.n_estimators, self.verbose) as on_progress:

            def learn_and_report(number: int, weights: Array) -> tuple[Any, Array]:
                learned = learn(number, weights)
                on_progress(1)
                return learned

            rows = to_device(y), to_device(weights)
            rate = float(self.learning_rate)
            return adaboost.boost(
                learn_and_report, self._rule(training), *rows, self.n_estimators, rate
            )

    def _members(self) -> list[Any]:
        forest, classes = self._forest, getattr(self, "classes_", None)
        return self._clones or [
            self._member(self.estimator_, t, some_trees(forest, range(t, t + 1)), classes)
            for t in range(forest.n_trees)
        ]
