"""Grow trees in rounds, each of which draws more often the rows that the earlier ones got wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine import grow
from gpuforest.engine.bags import Bags
from gpuforest.engine.diagnostics import count_votes
from gpuforest.engine.sampling import Bootstrap

_LEAST_CHANCE = 2.0**-900


class Rounds:
    """The out-of-bag votes of the trees so far, and the chances that follow. All is on the host."""

    def __init__(self, y: Array, n_classes: int, weights: Array | None, rate: float) -> None:
        self._y, self._rate = y, rate
        self._weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self._votes = np.zeros((n_classes, len(y)), dtype=np.int32)
        self.grown: list[tuple[range, Array]] = []  # the trees of each round, and its chances

    def chances(self) -> Array:
        """Each row's chance of a draw: its weight times exp(-rate * margin), adding up to 1."""
        votes, own = self._votes.copy(), (self._y, np.arange(len(self._y)))
        n_votes, n_right = votes.sum(axis=0), votes[own]
        votes[own] = 0
        margins = (n_right - votes.max(axis=0)) / (n_votes + 1)
        chances = self._weights * np.exp(-self._rate * (margins - margins.min()))
        return np.maximum(chances / chances.sum(), _LEAST_CHANCE)

    def count(
        self, backend: Backend, forest: Forest, X: Array, bags: Bags, labels: Array | None = None
    ) -> None:
        """Add a forest's votes. `labels` are those of its classes that the rows have."""
        votes = count_votes(backend, forest, X, bags).T
        self._votes += votes if labels is None else votes[labels]

    def grow(
        self,
        backend: Backend,
        X: Array,
        plan: grow.Plan,
        rounds: list[range],
        on_progress: Callable[[int], object],
    ) -> Forest:
        """Call it within `backend.scratch()`. The plan's sampler says how many rows to draw."""
        assert isinstance(plan.sampler, Bootstrap)
        (n_rows, n_draws, *_), table = plan.sampler.draws, grow.encode(backend, X, plan)
        forests = []
        for trees in rounds:
            chances = self.chances()
            own = replace(plan, sampler=Bootstrap(n_rows, n_draws, chances))
            forest = grow.grow_forest(backend, table, own, trees, on_progress)
            self.count(
                backend, forest, X, Bags(plan.seed, n_rows, [(trees, own.sampler)], trees.start)
            )
            self.grown.append((trees, chances))
            forests.append(forest.replaced())  # without the layout that its walk cached
        return backend.join(forests)
