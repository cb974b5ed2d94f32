"""Gradient boosting (Friedman, 2001 and 2002): each stage fits trees to the descent of a loss."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array, as_float
from gpuforest.core.forest import Forest
from gpuforest.core.records import Target
from gpuforest.engine.grow import Plan
from gpuforest.engine.losses import Loss
from gpuforest.engine.rounds import Groups, ListedRows, Rounds, Rows
from gpuforest.engine.sampling import Subsample
from gpuforest.engine.target import unit_of, unit_weights


class Examples(NamedTuple):
    """Rows to learn from or to validate on. All but X are on the host."""

    X: Array
    y: Array  # (n_rows,) float64
    weights: Array | None  # (n_rows,) positive
    raw: Array  # (n_outputs, n_rows) float64; what is predicted before any tree


class Stage(NamedTuple):
    """One tree for each output, and mean losses once they are added. NaN where there is none."""

    trees: list[Forest]  # on the host; a leaf's `mean` is its step
    rate: float  # the share of each step that is taken
    train_loss: float
    out_of_bag_loss: float
    out_of_bag_gain: float
    validation_loss: float


class Predictions:
    """What the stages so far predict for some examples, on the device."""

    def __init__(self, rows: Rows, examples: Examples) -> None:
        to_device = rows.backend.to_device
        self.rows, self.y = rows, to_device(np.ascontiguousarray(examples.y))
        self.raw = to_device(np.array(examples.raw, order="C"))
        self.weights, self.weight_unit = None, 1.0
        if examples.weights is not None:
            self.weight_unit = unit_of(examples.weights)
            self.weights = to_device(unit_weights(examples.weights, self.weight_unit))

    def add(self, output: int, tree: Forest, rate: float, leaves: Array | None = None) -> None:
        leaves = self.rows.leaves(tree) if leaves is None else leaves
        self.raw[output, :] += self.rows.look_up(tree.leaves.mean * rate, leaves)

    def mean(self, values: Array, chosen: Array | None = None) -> float:
        """The weighted mean of all rows, or of those with a 1 in `chosen`."""
        xp, weights = self.rows.backend.xp, self.weights
        if chosen is not None:
            weights = chosen if weights is None else chosen * weights
        if weights is None:
            return float(xp.sum(values)) / self.rows.n_rows
        return float(xp.sum(values * weights)) / (float(xp.sum(weights)) or math.nan)


class Booster:
    """Adds stages. Use it within `backend.scratch()`."""

    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        loss: Loss,
        train: Examples,
        held_out: Examples | None = None,
    ) -> None:
        self.stages: list[Stage] = []
        self._backend, self._loss = backend, loss
        self._rounds = Rounds(backend, train.X, plan)
        self.train = Predictions(self._rounds, train)
        self._held_out = held_out and Predictions(Rows(backend, held_out.X), held_out)
        self.drawn = self._rounds.every_row  # by the last stage
        xp, n_rows = backend.xp, self._rounds.n_rows
        entries, _ = backend.list_entries(self.drawn.counts)
        zeros = xp.zeros(n_rows, dtype=xp.int64)
        self._as_one = Groups(backend, zeros, [n_rows], entries, self.train.weights)

    def replay(self, stage: Stage) -> None:
        """Take over a stage of an earlier fit."""
        for predictions in filter(None, (self.train, self._held_out)):
            for output, tree in enumerate(stage.trees):
                predictions.add(output, tree, stage.rate)
        self.stages.append(stage)

    def add_stage(self, rate: float, n_draws: int | None) -> Stage:
        """Fit to `n_draws` distinct rows, or with None to all of them."""
        train = self.train
        loss = self._loss.for_stage(train.y, train.raw, self._as_one)
        if n_draws is None:
            trees = self._add_trees(loss, rate)
            losses = train.mean(loss.of_rows(train.y, train.raw)), math.nan, math.nan
        else:
            trees, losses = self._add_subsampled(loss, rate, n_draws)

        validation_loss = math.nan
        if held_out := self._held_out:
            for output, tree in enumerate(trees):
                held_out.add(output, tree, rate)
            validation_loss = held_out.mean(loss.of_rows(held_out.y, held_out.raw))
        self.stages.append(Stage(trees, rate, *losses, validation_loss))
        return self.stages[-1]

    def has_stalled(self, n_stages: int, tolerance: float) -> bool:
        """Whether the last validation loss beats none of that many before it by the tolerance."""
        *earlier, last = (stage.validation_loss for stage in self.stages[-n_stages - 1 :])
        return len(earlier) == n_stages and all(last + tolerance >= loss for loss in earlier)

    def _add_subsampled(
        self, loss: Loss, rate: float, n_draws: int
    ) -> tuple[list[Forest], tuple[float, float, float]]:
        train, number = self.train, len(self.stages) * loss.n_outputs
        tree_keys = keys.tree_keys(self._rounds.plan.seed, number, number + 1)
        counts = Subsample(self._rounds.n_rows, n_draws).counts(self._backend, tree_keys)
        self.drawn, is_in = ListedRows(self._backend, counts), as_float(counts[0, :])
        before = self.stages[-1].out_of_bag_loss if self.stages else math.nan
        if math.isnan(before):
            before = train.mean(loss.of_rows(train.y, train.raw), 1.0 - is_in)
        trees = self._add_trees(loss, rate)
        losses = loss.of_rows(train.y, train.raw)
        after = train.mean(losses, 1.0 - is_in)
        return trees, (train.mean(losses, is_in), after, before - after)

    def _add_trees(self, loss: Loss, rate: float) -> list[Forest]:
        train, descents = self.train, loss.descent(self.train.y, self.train.raw)

        def add_tree(output: int) -> Forest:
            descent, number = descents[output, :], len(self.stages) * loss.n_outputs + output
            tree, entries, leaves = self._rounds.grow(number, self._target(descent), self.drawn)
            groups = Groups(self._backend, leaves, tree.leaves.n_rows, entries, train.weights)
            steps = loss.steps(groups, train.y, train.raw[output, :], descent, tree.leaves.mean)
            tree = tree.replaced(leaves=tree.leaves._replace(mean=steps))
            train.add(output, tree, rate, leaves)
            return tree

        return self._rounds.map(add_tree, range(loss.n_outputs))

    def _target(self, descent: Array) -> Target:
        steepest = float(self._backend.xp.max(abs(descent)))
        if not math.isfinite(steepest):
            raise ValueError(
                f"Boosting diverged: the loss has no finite gradient in stage {len(self.stages)}. "
                "Lower learning_rate, or check what init predicts."
            )
        unit, train = unit_of(np.array(steepest)), self.train
        values = self._backend.to_device(descent / unit + 0.0)
        return Target(
            values=values, unit=unit, row_weights=train.weights, weight_unit=train.weight_unit
        )


def total_gain_shares(forest: Forest) -> Array:
    """Each feature's share of the fall in mean squared error, over all trees together."""
    host = forest.on_host()
    gains: Array = np.zeros(forest.n_features)
    n_splits = np.diff(host.split_start)
    if n_splits.any():
        weight = np.add.reduceat(host.leaves.weight, host.leaf_start[:-1], dtype=np.float64)
        exponent = host.gain_exponent - host.gain_exponent[n_splits > 0].max()
        scale = np.repeat(np.ldexp(weight.min() / weight, np.minimum(exponent, 0)), n_splits)
        gains = np.bincount(host.branches.feature, host.branches.gain * scale, len(gains))
    return gains / gains.sum() if gains.any() else gains
