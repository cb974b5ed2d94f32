"""AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie, 2009) and R2 (Drucker, 1997).

Each round a learner meets weighted rows, earns a *say* by its error, and the rows that it got
right lose weight. The learner is a tree of the engine or anything else; the arrays are its own.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array, as_float
from gpuforest.core.forest import Forest, Leaves, MeanLeaves
from gpuforest.engine.grow import Plan, target_beside
from gpuforest.engine.rounds import Rounds
from gpuforest.engine.sampling import Bootstrap, RowSampler
from gpuforest.engine.target import unit_of

# From a round's number and the rows' weights, to a learner and its float64 prediction of each row.
Learn = Callable[[int, Array], tuple[Any, Array]]

_LIGHTEST = float(np.finfo(np.float64).eps)
_LARGEST_SAY = -math.log(np.finfo(np.float64).tiny)


class Rule(Protocol):
    @property
    def chance_error(self) -> float:
        """The error at which a learner is of no use."""

    def losses(self, y: Array, predicted: Array) -> Array:
        """Each row's loss, in [0, 1]."""

    def without_any(self, learner: Any) -> list[Any]:
        """The ensemble to make do with if even the first learner is of no use."""


@dataclass(frozen=True)
class Samme:
    n_classes: int

    @property
    def chance_error(self) -> float:
        return 1 - 1 / self.n_classes

    def losses(self, y: Array, predicted: Array) -> Array:
        return as_float(y != predicted)

    def without_any(self, learner: Any) -> list[Any]:
        raise ValueError(
            "The first estimator is no better or worse than random guessing, so boosting cannot "
            "start. Pass a stronger estimator, such as a deeper tree."
        )


@dataclass(frozen=True)
class R2:
    loss: str  # "linear", "square" or "exponential"
    chance_error = 0.5

    def losses(self, y: Array, predicted: Array) -> Array:
        xp, errors = array_namespace(y), abs(y - predicted)
        relative = errors / (float(xp.max(errors)) or 1.0)
        if self.loss == "exponential":
            return 1.0 - xp.exp(-relative)
        return relative * relative if self.loss == "square" else relative

    def without_any(self, learner: Any) -> list[Any]:
        return [learner]


class Boosted(NamedTuple):
    learners: list[Any]
    says: Array  # (n_rounds,) on the host; 0 from where boosting stopped
    errors: Array  # (n_rounds,) on the host; 1 from where boosting stopped


def boost(
    learn: Learn, rule: Rule, y: Array, weights: Array, n_rounds: int, rate: float
) -> Boosted:
    """Boost from positive weights. `y` holds float64 labels or targets."""
    xp, boosted = array_namespace(weights), Boosted([], np.zeros(n_rounds), np.ones(n_rounds))
    for number in range(n_rounds):
        weights = xp.maximum(weights / float(xp.sum(weights)), _LIGHTEST)
        learner, predicted = learn(number, weights)
        losses = rule.losses(y, predicted)
        error = float(xp.sum(losses * weights)) / float(xp.sum(weights))
        if math.isnan(error):
            raise ValueError(f"The estimator of round {number} predicts NaN or infinity.")
        if error > 0 and error >= rule.chance_error:
            return boosted if number else boosted._replace(learners=rule.without_any(learner))
        say = rate * (_log_odds(rule.chance_error) - _log_odds(error)) if error else 1.0
        boosted.learners.append(learner)
        boosted.says[number], boosted.errors[number] = say, error
        if error == 0 or number == n_rounds - 1:
            break
        if say > _LARGEST_SAY:
            warnings.warn(
                f"Sample weights have reached infinite values relative to each other, so boosting "
                f"stops after {number + 1} rounds. Lower learning_rate.",
                stacklevel=2,
            )
            break
        weights = weights * xp.exp((losses - 1.0) * say)
    return boosted


class TreeLearner:
    """Learns with the trees of a plan. Use it within `backend.scratch()`.

    A classifier's weights enter its criterion; a regressor draws its rows by them.
    """

    def __init__(self, backend: Backend, X: Array, plan: Plan) -> None:
        self._rounds, self._xp = Rounds(backend, X, plan), backend.xp
        self._target = target_beside(backend, plan.target._replace(n_levels=None))

    def __call__(self, number: int, weights: Array) -> tuple[Forest, Array]:
        rounds, target, n_rows = self._rounds, self._target, self._rounds.n_rows
        sampler: RowSampler = rounds.every_row
        if target.labels is None:
            sampler = Bootstrap(n_rows, n_rows, weights)
        else:
            unit = unit_of(np.array(float(self._xp.max(weights))))
            target = target._replace(
                row_weights=rounds.backend.to_device(weights / unit),
                weight_unit=target.weight_unit * unit,
            )
        grow = partial(rounds.grow, target=target, sampler=sampler)
        ((tree, _, leaves),) = rounds.map(grow, range(number, number + 1))
        return tree, rounds.look_up(_answers(tree.leaves), leaves)


def _answers(leaves: Leaves) -> Array:
    """Each leaf's mean or likeliest label, as float64."""
    if isinstance(leaves, MeanLeaves):
        return leaves.mean
    likeliest = Segments.of_sizes(leaves.n_cells).first_max(leaves.weight)
    return leaves.label[likeliest].astype(np.float64)


def _log_odds(share: float) -> float:
    return math.log(share / (1 - share))
