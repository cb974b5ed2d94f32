"""The stages that gradient boosting has fitted, and what they add up to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.combine import scaled
from gpuforest.engine.edit import some_trees
from gpuforest.engine.gradient_boosting import Stage, total_gain_shares
from gpuforest.estimators.meta_ensemble import MetaEnsemble
from gpuforest.estimators.tree import DecisionTreeRegressor
from gpuforest.tables.arrays import beside, device_of, on_host


class History(NamedTuple):
    """What a fit keeps beside its forest, which holds each output's trees as one series."""

    loss: Any
    templates: list[DecisionTreeRegressor]  # of each stage; a warm start may change them
    constant: Array | None  # (n_outputs, 1) the raw start; None where `init_` reads X
    stages: Array  # (n_stages, 5) the numbers of each `Stage`


class FittedStages(MetaEnsemble, ABC):
    _history: History
    init_: Any
    n_estimators_: int
    n_trees_per_iteration_: int

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity of all trees together."""
        return total_gain_shares(self._forest)

    @abstractmethod
    def _predict_start(self, init: Any, loss: Any, X: Array) -> Array:
        """What a fitted `init_` predicts, as a raw prediction on the host."""

    @property
    def _n_members(self) -> int:
        return self.n_estimators_

    def _stages(self) -> list[Stage]:
        forest, numbers = self._forest, self._history.stages
        series = range(0, forest.n_trees, len(numbers))
        return [
            Stage([some_trees(forest, range(s + t, s + t + 1)) for s in series], *row)
            for t, row in enumerate(numbers.tolist())
        ]

    def _members(self) -> Array:
        members = np.empty((self.n_estimators_, self.n_trees_per_iteration_), dtype=object)
        for number, stage in enumerate(self._stages()):
            template = self._history.templates[number]
            for output, tree in enumerate(stage.trees):
                members[number, output] = self._member(
                    template, number * len(stage.trees) + output, tree, None
                )
        return members

    def _raw(self, X: Any) -> Array:
        """(n_rows, n_outputs), where X is."""
        matrix, start = self._matrix_and_start(X)
        raw = self._totals(self._shrunk_forest(), matrix, self.n_trees_per_iteration_)
        with device_of(raw):
            raw += start
        return raw

    def _staged_answers(self, X: Any, answer: Callable[[Array], Array]) -> Iterator[Array]:
        """What `answer` makes of `_raw` after each stage. It takes several stages at a time."""
        matrix, start = self._matrix_and_start(X)
        per_leaf = self._shrunk_forest().leaves.mean
        totals: Array = 0.0
        for steps in self._staged(per_leaf, matrix, self.n_trees_per_iteration_):
            with device_of(steps):
                for step in steps:
                    step += totals
                    totals = step
                answers = answer((steps + start).reshape(-1, steps.shape[2]))
                answers = answers.reshape(*steps.shape[:2], *answers.shape[1:])
            with device_of(answers):
                copies = [stage.copy() for stage in answers]  # so that none holds on to the others
            yield from copies

    def _matrix_and_start(self, X: Any) -> tuple[Array, Array]:
        """X checked, and the raw start beside it."""
        matrix = self._checked(X)
        loss, _, start, _ = self._history
        if start is None:
            start = self._predict_start(self.init_, loss, on_host(matrix))
        return matrix, beside(start.T, matrix)

    def _shrunk_forest(self) -> Forest:
        """The trees with their rates applied."""
        forest, rates, n_series = (
            self._forest,
            self._history.stages[:, 0],
            self.n_trees_per_iteration_,
        )
        return forest.cached("shrunk", lambda: scaled(forest, np.tile(rates, n_series)))
