"""The quasi-adaptive random forest (Ma, Wu and Xie, 2010)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.adaptive import Rounds
from gpuforest.engine.bags import Bags
from gpuforest.engine.devices import readable_by
from gpuforest.engine.grow import Plan
from gpuforest.estimators.base import explaining_memory, progress_bar
from gpuforest.estimators.parameters import Parameter, documented, integers, numbers
from gpuforest.estimators.supervised import Job, Setup
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import take_rows
from gpuforest.tables.schema import Schema
from gpuforest.variants.one_output import ALWAYS_BOOTSTRAPS, CROSS_FITTED_SCORE, OneOutputForest


@dataclass(frozen=True, kw_only=True)
class _AdaptivePlan(Plan):
    rounds: Rounds


class _FittedAttributes:
    # Declared outside the dataclass, which would take it for a parameter.
    row_probabilities_: Array


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class QuasiAdaptiveForestClassifier(_FittedAttributes, OneOutputForest):
    """A random forest whose later trees draw hard rows more often, as in boosting.

    After Ma, Wu and Xie (2010), "Quasi-adaptive Classification Random Forest"; this is our
    reconstruction. Trees grow in rounds. After each, a row's chance becomes proportional to
    exp(-learning_rate * margin), where its margin is that of its out-of-bag votes so far. All trees
    vote equally. The trees' own out-of-bag error is too high, since a row's label steers which rows
    they draw, so it cannot stand in for a test set as the paper intends; see `oob_score`.

    A fit sets the attributes of `RandomForestClassifier`, and `row_probabilities_`: each row's
    chance after the last round, which is high for the hard and the mislabelled.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[0] = 2
    >>> bool(QuasiAdaptiveForestClassifier().fit(X, y).row_probabilities_[0] > 3 / len(y))
    True
    """

    learning_rate: float = 1.0
    trees_per_round: int = 10

    _always_scores_out_of_bag: ClassVar[bool] = True
    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "bootstrap": ALWAYS_BOOTSTRAPS,
        "learning_rate": Parameter(
            numbers("[0, inf)"),
            "Chances stay within a factor of exp(2 * learning_rate). 0 is the plain forest.",
        ),
        "trees_per_round": Parameter(
            integers(1), "How many trees draw with the same chances. A warm start opens a round."
        ),
        "oob_score": CROSS_FITTED_SCORE,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        `sample_weight` is a factor on a row's chance. At zero, a row is as good as absent.
        """
        if groups is not None:
            raise ValueError(
                "A quasi-adaptive forest gives each row a chance of its own, so it cannot draw "
                "whole groups. Use RandomForestClassifier with groups."
            )
        return super().fit(X, y, sample_weight)

    @property
    def _out_of_bag_flaw(self) -> str | None:
        return "lets every row's label steer which rows its trees draw"

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        plan, target = super()._plan(training, schema, n_features, seed, n_draws), training.target
        rounds = Rounds(target.y, target.n_classes, training.weights, float(self.learning_rate))
        return _AdaptivePlan(**vars(plan), rounds=rounds)

    def _set_up(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Setup:
        setup = super()._set_up(X, y, sample_weight, groups)
        plan, training, earlier = setup.plan, setup.training, setup.start.earlier
        assert isinstance(plan, _AdaptivePlan)
        samplers = [(x.trees, x.draws.sampler()) for x in self._stages] if earlier else []

        def count(backend: Backend, forest: Forest, X: Array) -> None:
            bags = Bags(plan.seed, training.n_rows, samplers)
            with backend.scratch():
                plan.rounds.count(backend, forest, X, bags, training.kept_labels)

        if earlier is not None:
            self._walk_matrix(count, earlier.forest, take_rows(setup.matrix, training.rows))
        return setup

    def _grow(self, backend: Backend, X: Array, plan: Plan, trees: range) -> Forest:
        assert isinstance(plan, _AdaptivePlan)
        X, size = readable_by(backend, X), int(self.trees_per_round)
        rounds = [trees[first : first + size] for first in range(0, len(trees), size)]
        with (
            progress_bar(len(trees), self.verbose) as on_progress,
            explaining_memory(backend, X, "fitting"),
            backend.scratch(),
        ):
            return plan.rounds.grow(backend, X, plan, rounds, on_progress)

    def _predict_out_of_bag(self, job: Job) -> Array:
        return self._cross_fitted(job, job.training, partial(self._part_of, job.training))

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        assert isinstance(job.plan, _AdaptivePlan)
        attributes, rounds, rows = super()._own_attributes(job), job.plan.rounds, job.training.rows
        if rounds.grown:
            *stages, last = attributes["_stages"]
            for trees, chances in rounds.grown:
                stages.append(
                    last._replace(trees=trees, draws=last.draws._replace(weights=chances))
                )
            attributes["_stages"] = tuple(stages)
        chances = np.zeros(len(job.training.y))
        chances[slice(None) if rows is None else rows] = rounds.chances()
        return attributes | {"row_probabilities_": chances}
