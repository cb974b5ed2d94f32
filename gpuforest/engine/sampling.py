"""Which rows and features each tree sees, and what its rows weigh."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Draws
from gpuforest.engine.target import unit_weights


class RowSampler(Protocol):
    """Chooses the rows of trees from their keys alone."""

    n_entries: int  # about how many distinct rows a tree gets; never fewer than half of them

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        """`Bag.entries` and `Bag.tree_start` for the trees with these host keys."""


class Bootstrap:
    """Rows drawn with replacement, evenly or in proportion to positive host weights."""

    def __init__(self, n_rows: int, n_draws: int, weights: Array | None = None) -> None:
        self.n_entries = int(np.ceil(n_rows * -np.expm1(-n_draws / n_rows)))
        self.draws = Draws(n_rows, n_draws)
        if weights is not None and weights.min() < weights.max():
            # The total stays below 2^53, so a float64 can name each of its units.
            relative = weights / weights.max()
            units = np.ceil(relative * (2.0**52 / np.ceil(relative.sum())))
            cumulative = np.cumsum(np.maximum(units, 1).astype(np.int64))
            self.draws = Draws(n_rows, n_draws, cumulative, int(cumulative[-1]))

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        """How often each tree draws each row, as (n_trees, n_rows) int32."""
        draws = self.draws
        if draws.cumulative_weights is not None:
            draws = draws._replace(cumulative_weights=backend.to_device(draws.cumulative_weights))
        return backend.draw_counts(keys.derive_for(tree_keys, keys.ROW_DRAWS), draws)

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        return backend.list_entries(self.counts(backend, tree_keys))


class AllRows:
    """Every row in every tree: once, or as often as its positive host count says."""

    def __init__(self, n_rows: int, counts: Array | None = None) -> None:
        self.n_entries = n_rows
        repeats = np.int64(1) if counts is None else counts.astype(np.int64)
        self._entries = (repeats << 32) | np.arange(n_rows, dtype=np.int64)

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        n_trees = len(tree_keys)
        entries = backend.xp.tile(backend.to_device(self._entries), (n_trees,))
        return entries, np.arange(n_trees + 1, dtype=np.int64) * self.n_entries


class ChosenRows:
    """Rows that the caller picks on the host: `choose(tree_key)` gives (rows, counts)."""

    def __init__(self, n_entries: int, choose: Callable[[int], tuple[Array, Array]]) -> None:
        self.n_entries, self._choose = n_entries, choose

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        chosen = [self._choose(int(key)) for key in tree_keys]
        entries = [(counts.astype(np.int64) << 32) | rows for rows, counts in chosen]
        tree_start = np.cumsum([0, *map(len, entries)], dtype=np.int64)
        return backend.to_device(np.concatenate(entries)), tree_start


def feature_pools(tree_keys: Array, n_features: int, n_pooled: int) -> Array:
    """The features that each tree may use, as (n_trees, n_pooled) int32 on the host."""
    pools = keys.shuffles(keys.derive_for(tree_keys, keys.FEATURE_POOL), n_features)
    return np.sort(pools[:, :n_pooled], axis=1)


def draw_rows(
    tree_keys: Array, n_rows: int, n_draws: int, weights: Array | None, with_replacement: bool
) -> Array:
    """Each tree's rows in rising order, as (n_trees, n_draws) int64 on the host.

    Without weights, the cost follows `n_draws` and not `n_rows`.
    """
    draws = Bootstrap(n_rows, n_draws, weights).draws
    draw_keys = keys.derive_for(tree_keys, keys.ROW_DRAWS)
    relative = None if weights is None else unit_weights(weights, float(weights.max()))
    if not with_replacement and 2 * n_draws > (n_rows if relative is None else relative.sum()):
        return np.stack([_earliest_rows(key, n_rows, n_draws, relative) for key in draw_keys])

    rows = np.sort(_drawn_rows(keys.derive(draw_keys[:, None], np.arange(n_draws)), draws))
    n_used = n_draws
    while not with_replacement:
        # Draw each repeat again. The rows taken hold at most half the weight, so repeats halve.
        tree, place = np.nonzero(rows[:, 1:] == rows[:, :-1])
        if not len(tree):
            break
        rows[tree, place] = _drawn_rows(keys.derive(draw_keys[tree], n_used + place), draws)
        rows.sort()
        n_used += n_draws
    return rows


def _drawn_rows(draw_keys: Array, draws: Draws) -> Array:
    if draws.cumulative_weights is None:
        return keys.below(draw_keys, draws.n_rows)
    points = keys.below(draw_keys, draws.total_weight)
    return np.searchsorted(draws.cumulative_weights, points, side="right")


def _earliest_rows(key: Array, n_rows: int, n_draws: int, weights: Array | None) -> Array:
    """Each row waits an exponential time, at its weight's rate (Efraimidis and Spirakis, 2006)."""
    waits = keys.uniform(keys.derive(key, np.arange(n_rows)))
    if weights is not None:
        waits = -np.log1p(-waits) / weights
    return np.sort(np.argpartition(waits, n_draws - 1)[:n_draws])
