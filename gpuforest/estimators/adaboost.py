"""AdaBoost for classes (SAMME) and for a quantity (R2)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from gpuforest.core.elementwise import Array
from gpuforest.engine import adaboost
from gpuforest.engine.bagging import drawn_rows
from gpuforest.engine.combine import median_prediction, weighted_median, weighted_votes
from gpuforest.engine.edit import some_trees, with_hard_votes
from gpuforest.engine.losses import softmax
from gpuforest.engine.sampling import Bootstrap
from gpuforest.estimators.adaboost_fit import AdaBoost
from gpuforest.estimators.cloned_members import seeded_clone
from gpuforest.estimators.faces import Classifier, Regressor
from gpuforest.estimators.parameters import Parameter, documented, one_of
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.arrays import device_of, namespace_of
from gpuforest.tables.labels import classes_of, likeliest_labels


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostClassifier(Classifier, AdaBoost):
    """AdaBoost for classes (SAMME): a weighted vote of members, by default of stumps.

    A fit sets `estimators_`, `estimator_`, `estimator_weights_`, `estimator_errors_`, `classes_`,
    `n_classes_`, `n_features_in_`, `feature_importances_` and `device_`, and `feature_names_in_` if
    X names its columns.
    """

    def decision_function(self, X: Any) -> Array:
        """Each class's lead in the vote: (n_rows, n_classes), or (n_rows,) for the second of 2."""
        return self._decision(self._votes(X))

    def predict(self, X: Any) -> Array:
        """The class with the most votes; on a tie, the first in `classes_`."""
        return classes_of(likeliest_labels(self._votes(X)), self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """A softmax of the classes' leads, as (n_rows, n_classes) float64."""
        return self._probabilities(self._votes(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        yield from map(self._decision, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        for votes in self._staged_votes(X):
            yield classes_of(likeliest_labels(votes), self.classes_)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities, self._staged_votes(X))

    @property
    def _default_depth(self) -> int:
        return 1

    def _rule(self, training: Training) -> adaboost.Rule:
        return adaboost.Samme(training.target.n_classes)

    def _learner_of_clones(
        self, template: Any, X: Array, training: Training, seed: int
    ) -> adaboost.Learn:
        if not has_fit_parameter(template, "sample_weight"):
            raise ValueError(
                f"{type(template).__name__} doesn't support sample_weight, which boosting needs."
            )
        classes = kept(training.classes, training.kept_labels)
        y = classes[training.target.labels]

        def learn(number: int, weights: Array) -> tuple[Any, Array]:
            member = seeded_clone(template, seed, number)
            member.fit(X, y, sample_weight=weights.copy())
            return member, _predicted_labels(member, X, classes)

        return learn

    def _votes(self, X: Any) -> Array:
        """Each class's share of the vote, as (n_rows, n_classes)."""
        if self._forest is None:
            return sum(self._votes_of_members(X))
        return self._totals(self._voting_forest(), self._checked(X))[:, :-1]

    def _voting_forest(self) -> Any:
        return self._forest.cached("votes", lambda: weighted_votes(self._forest, self._shares))

    def _staged_votes(self, X: Any) -> Iterator[Array]:
        total: Array = 0.0
        members, cast = self._votes_of_members(X), np.cumsum(self._shares)
        for votes, share in zip(members, (cast / cast[-1]).tolist(), strict=True):
            with device_of(votes):
                total = total + votes
                votes = total / share
            yield votes

    def _votes_of_members(self, X: Any) -> Iterator[Array]:
        """Each one's share of the vote, in the column of the class that it predicts."""
        answers: Iterator[Array]
        if (forest := self._forest) is None:
            table = self._table_for_clones(X)
            answers = (_predicted_labels(x, table, self.classes_) for x in self._clones)
        else:
            of_leaves = forest.cached("labels", lambda: with_hard_votes(forest).leaves.label)
            answers = chain.from_iterable(self._staged(of_leaves, self._checked(X)))
        for labels, share in zip(answers, self._shares.tolist(), strict=True):
            with device_of(labels):  # class after class in memory: a short last axis is slow
                classes = namespace_of(labels).arange(self.n_classes_)
                votes = share * (classes[:, None] == labels.ravel()).T
            yield votes

    def _decision(self, votes: Array) -> Array:
        n_others = self.n_classes_ - 1
        with device_of(votes):
            if n_others == 1:
                return 2.0 * (votes[:, 1] - votes[:, 0])
            return votes - (1.0 - votes) / n_others if n_others else votes * 0.0

    def _probabilities(self, votes: Array) -> Array:
        # A lead is its vote * K / (K - 1) less a constant, and SAMME divides it by K - 1.
        factor = self.n_classes_ / max(1, self.n_classes_ - 1) ** 2
        with device_of(votes):
            return softmax(votes.T.copy() * factor).T.copy()


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostRegressor(Regressor, AdaBoost):
    """AdaBoost for a quantity (R2): a weighted median of members, by default of trees of depth 3.

    A fit sets `estimators_`, `estimator_`, `estimator_weights_`, `estimator_errors_`,
    `n_features_in_`, `feature_importances_` and `device_`, and `feature_names_in_` if X names its
    columns.
    """

    loss: str = "linear"

    _own_parameters: ClassVar[dict[str, Parameter]] = AdaBoost._own_parameters | {
        "loss": Parameter(
            one_of("linear", "square", "exponential"),
            "How a row's error, as a share of the largest, becomes its loss.",
        )
    }

    def predict(self, X: Any) -> Array:
        """The weighted median of the members' predictions, as (n_rows,) float64."""
        return self._medians(X)(len(self._shares))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        median_of = self._medians(X)
        yield from map(median_of, range(1, len(self._shares) + 1))

    @property
    def _default_depth(self) -> int:
        return 3

    def _rule(self, training: Training) -> adaboost.Rule:
        return adaboost.R2(self.loss)

    def _learner_of_clones(
        self, template: Any, X: Array, training: Training, seed: int
    ) -> adaboost.Learn:
        y = kept(training.y, training.rows)

        def learn(number: int, weights: Array) -> tuple[Any, Array]:
            member = seeded_clone(template, seed, number)
            rows = drawn_rows(Bootstrap(len(y), len(y), weights), seed, number)
            member.fit(X[rows], y[rows])
            return member, np.ravel(member.predict(X))

        return learn

    def _medians(self, X: Any) -> Callable[[int], Array]:
        """From a number of members to their median for X."""
        forest, says = self._forest, self.estimator_weights_
        if forest is None:
            table = self._table_for_clones(X)
            predicted = np.column_stack([member.predict(table) for member in self._clones])

            def of_clones(n_members: int) -> Array:
                order = np.argsort(predicted[:, :n_members], axis=1)
                return weighted_median(np.take_along_axis(predicted, order, 1), says[order])

            return of_clones
        matrix = self._checked(X)

        def of_trees(n_members: int) -> Array:
            step = partial(median_prediction, says=says[:n_members])
            return self._walk_checked(step, some_trees(forest, range(n_members)), matrix).ravel()

        return of_trees


def _predicted_labels(member: Any, X: Array, classes: Array) -> Array:
    predicted = np.ravel(member.predict(X))
    labels = np.minimum(np.searchsorted(classes, predicted), len(classes) - 1)
    if np.any(is_unknown := classes[labels] != predicted):
        raise ValueError(
            f"{type(member).__name__} predicts {predicted[is_unknown][0]!r}, which is not a class "
            "of y. The estimator must be a classifier."
        )
    return labels
