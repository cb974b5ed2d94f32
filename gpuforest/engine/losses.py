"""The losses of gradient boosting (Friedman, 2001): what a tree fits, and the step in each leaf.

A model's *raw* prediction is (n_outputs, n_rows): one output per class where there are more than
two, and otherwise one. A tree fits the *descent* of one output, which is minus the loss's gradient.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array, as_float

_LEAST_CURVATURE = 1e-150  # below this a leaf is already certain, and takes no step
LEAST_SHARE = float(np.finfo(np.float64).eps)


class Groups(Protocol):
    """Weighted rows in groups. Values come per row on the device, and go per group on the host."""

    def means(self, values: Array) -> Array: ...

    def quantiles(self, values: Array, level: float) -> Array: ...

    def spread(self, per_group: Array) -> Array: ...


class Loss(ABC):
    n_outputs = 1

    def for_stage(self, y: Array, raw: Array, all_rows: Groups) -> "Loss":
        """The loss of the stage that starts from `raw`."""
        return self

    @abstractmethod
    def of_rows(self, y: Array, raw: Array) -> Array:
        """Each row's loss, on the scale on which scikit-learn reports it."""

    @abstractmethod
    def descent(self, y: Array, raw: Array) -> Array:
        """(n_outputs, n_rows)."""

    @abstractmethod
    def steps(
        self, leaves: Groups, y: Array, raw: Array, descent: Array, mean_descent: Array
    ) -> Array:
        """What each leaf should add to one output. `raw` and `descent` are that output's."""


class SquaredError(Loss):
    def of_rows(self, y: Array, raw: Array) -> Array:
        error = y - raw[0, :]
        return error * error

    def descent(self, y: Array, raw: Array) -> Array:
        return y - raw

    def steps(
        self, leaves: Groups, y: Array, raw: Array, descent: Array, mean_descent: Array
    ) -> Array:
        return mean_descent


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss of a quantile. Twice that of the median is the absolute error."""

    level: float
    factor: float = 1.0

    def of_rows(self, y: Array, raw: Array) -> Array:
        return (y - raw[0, :]) * self.descent(y, raw)[0, :]

    def descent(self, y: Array, raw: Array) -> Array:
        return (self.level - as_float(y < raw)) * self.factor

    def steps(
        self, leaves: Groups, y: Array, raw: Array, descent: Array, mean_descent: Array
    ) -> Array:
        return leaves.quantiles(y - raw, self.level)


@dataclass(frozen=True)
class Huber(Loss):
    """Squared up to `reach`, which each stage sets to a quantile of its errors; linear beyond."""

    level: float
    reach: float = np.inf

    def for_stage(self, y: Array, raw: Array, all_rows: Groups) -> Loss:
        return replace(self, reach=float(all_rows.quantiles(abs(y - raw[0, :]), self.level)[0]))

    def of_rows(self, y: Array, raw: Array) -> Array:
        error = y - raw[0, :]
        clipped = self._clipped(error)
        return clipped * (error - 0.5 * clipped)

    def descent(self, y: Array, raw: Array) -> Array:
        return self._clipped(y - raw)

    def steps(
        self, leaves: Groups, y: Array, raw: Array, descent: Array, mean_descent: Array
    ) -> Array:
        error = y - raw
        median = leaves.quantiles(error, 0.5)
        return median + leaves.means(self._clipped(error - leaves.spread(median)))

    def _clipped(self, error: Array) -> Array:
        xp = array_namespace(error)
        return xp.minimum(xp.maximum(error, -self.reach), self.reach)


class ClassLoss(Loss):
    """y holds labels as floats. A leaf takes one Newton step."""

    def steps(
        self, leaves: Groups, y: Array, raw: Array, descent: Array, mean_descent: Array
    ) -> Array:
        curvature = leaves.means(self._curvature(abs(descent)))
        return mean_descent / np.where(curvature < _LEAST_CURVATURE, np.inf, curvature)

    @abstractmethod
    def shares(self, raw: Array) -> Array:
        """The probability of each class, as (n_rows, n_classes)."""

    def raw_of(self, shares: Array) -> Array:
        """The inverse of `shares`, on the host. Certainty is taken as near certainty."""
        return self._link(np.clip(shares, LEAST_SHARE, 1 - LEAST_SHARE, dtype=np.float64))

    @abstractmethod
    def _link(self, shares: Array) -> Array: ...

    @abstractmethod
    def _curvature(self, steepness: Array) -> Array:
        """The second derivative, from the size of the first."""


class Binomial(ClassLoss):
    """The deviance of two classes. The raw prediction is the log of the odds."""

    _log_odds_per_unit = 1.0

    def of_rows(self, y: Array, raw: Array) -> Array:
        xp, miss = array_namespace(raw), (1.0 - 2.0 * y) * raw[0, :]
        return 2.0 * (xp.maximum(miss, 0.0) + xp.log1p(xp.exp(-abs(miss))))

    def descent(self, y: Array, raw: Array) -> Array:
        sign = 2.0 * y - 1.0
        return sign * logistic(-sign * raw)

    def shares(self, raw: Array) -> Array:
        second = logistic(raw[0, :] * self._log_odds_per_unit)
        return array_namespace(raw).stack([1.0 - second, second], axis=1)

    def _link(self, shares: Array) -> Array:
        second = shares[None, :, 1]
        return np.log(second / (1.0 - second)) / self._log_odds_per_unit

    def _curvature(self, steepness: Array) -> Array:
        return steepness * (1.0 - steepness)


class Exponential(Binomial):
    """AdaBoost's loss. The raw prediction is half the log of the odds."""

    _log_odds_per_unit = 2.0

    def of_rows(self, y: Array, raw: Array) -> Array:
        return array_namespace(raw).exp((1.0 - 2.0 * y) * raw[0, :])

    def descent(self, y: Array, raw: Array) -> Array:
        return ((2.0 * y - 1.0) * self.of_rows(y, raw))[None, :]

    def _curvature(self, steepness: Array) -> Array:
        return steepness


@dataclass(frozen=True)
class Multinomial(ClassLoss):
    """The log loss of more than two classes."""

    n_outputs: int  # one for each class

    def of_rows(self, y: Array, raw: Array) -> Array:
        xp = array_namespace(raw)
        lowered = raw - xp.max(raw, axis=0)
        own = xp.sum(self._indicators(y) * lowered, axis=0)
        return xp.log(xp.sum(xp.exp(lowered), axis=0)) - own

    def descent(self, y: Array, raw: Array) -> Array:
        return self._indicators(y) - softmax(raw)

    def shares(self, raw: Array) -> Array:
        return softmax(raw).T.copy()

    def _indicators(self, y: Array) -> Array:
        xp = array_namespace(y)
        return as_float(xp.arange(self.n_outputs, dtype=xp.float64)[:, None] == y)

    def _link(self, shares: Array) -> Array:
        logs = np.log(shares.T)
        return logs - logs.mean(axis=0)

    def _curvature(self, steepness: Array) -> Array:
        # The outputs all step at once but have one degree of freedom fewer, so steps are shortened.
        return steepness * (1.0 - steepness) * (self.n_outputs / (self.n_outputs - 1))


def logistic(log_odds: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + array_namespace(log_odds).exp(-log_odds))


def softmax(scores: Array) -> Array:
    """Over the first axis."""
    xp = array_namespace(scores)
    odds = xp.exp(scores - xp.max(scores, axis=0))
    return odds / xp.sum(odds, axis=0)
