"""Which rows and features each tree sees, and what its rows weigh."""

import math
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import ROW_MASK, Draws
from gpuforest.engine.target import unit_weights


class RowSampler(Protocol):
    """Chooses the rows of trees from their keys alone."""

    n_entries: int  # about how many distinct rows a tree gets; never fewer than half of them

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        """`Bag.entries` and `Bag.tree_start` for the trees with these host keys."""


@runtime_checkable
class CountingSampler(RowSampler, Protocol):
    """One that leaves rows out of bag."""

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        """How often each tree draws each row, as (n_trees, n_rows) int32."""


class _ByCounts:
    def entries(self: CountingSampler, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        return backend.list_entries(self.counts(backend, tree_keys))


class Bootstrap(_ByCounts):
    """Rows drawn with replacement, evenly or in proportion to positive weights."""

    def __init__(self, n_rows: int, n_draws: int, weights: Array | None = None) -> None:
        self.n_entries = int(np.ceil(n_rows * -np.expm1(-n_draws / n_rows)))
        self.draws = Draws(n_rows, n_draws)
        if weights is None:
            return
        xp = array_namespace(weights)
        if float(xp.min(weights)) < (heaviest := float(xp.max(weights))):
            # The total stays below 2^53, so a float64 can name each of its units.
            relative = weights / heaviest
            units = xp.ceil(relative * (2.0**52 / math.ceil(float(xp.sum(relative)))))
            cumulative = xp.cumulative_sum(as_int(xp.maximum(units, 1.0)))
            self.draws = Draws(n_rows, n_draws, cumulative, int(cumulative[-1]))

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        draws = self.draws
        if draws.cumulative_weights is not None:
            draws = draws._replace(cumulative_weights=backend.to_device(draws.cumulative_weights))
        return backend.draw_counts(keys.derive_for(tree_keys, keys.ROW_DRAWS), draws)

    def rows(self, tree_keys: Array) -> Array:
        """The same draws one by one, as (n_trees, n_draws) int64 on the host."""
        draw_keys = keys.derive_for(tree_keys, keys.ROW_DRAWS)[:, None]
        return _drawn_rows(keys.derive(draw_keys, np.arange(self.draws.n_draws)), self.draws)


class GroupBootstrap(_ByCounts):
    """Whole groups drawn with replacement: each row counts as often as its group is drawn.

    `groups` numbers them from 0, without gaps. A tree draws as many as hold `n_draws` rows on
    average, each with a chance in proportion to the weight of its heaviest row.
    """

    def __init__(self, groups: Array, n_draws: int, weights: Array | None = None) -> None:
        self._groups, self._sizes = groups, np.bincount(groups)
        n_rows, n_groups = len(groups), len(self._sizes)
        self.n_draws, self.chances = max(1, round(n_draws * n_groups / n_rows)), None
        if weights is not None:
            self.chances = np.zeros(n_groups)
            np.maximum.at(self.chances, groups, weights)
        self.n_entries = min(n_rows, self.n_draws * int(self._sizes.max()))
        self._bootstrap = Bootstrap(n_groups, self.n_draws, self.chances)

    @property
    def most_rows(self) -> int:
        """With repeats. By Chernoff's bound, less than one tree in 10^11 draws more."""
        chances = None if self.chances is None else self.chances / self.chances.max()
        mean, largest = self.n_draws * np.average(self._sizes, weights=chances), self._sizes.max()
        return min(self.n_draws * int(largest), int(2 * mean + 40 * largest))

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        of_groups = self._bootstrap.counts(backend, tree_keys)
        return backend.to_device(
            backend.xp.take(of_groups, backend.to_device(self._groups), axis=1)
        )


class Subsample(_ByCounts):
    """Distinct rows, drawn evenly: those whose own keys are the smallest."""

    def __init__(self, n_rows: int, n_draws: int) -> None:
        self.n_entries, self._n_rows = n_draws, n_rows

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        """1 for the rows that each tree draws, as (n_trees, n_rows) int32."""
        xp, draw_keys = backend.xp, backend.to_device(keys.derive_for(tree_keys, keys.ROW_DRAWS))
        # `derive` is one-to-one, so no rows tie.
        ranks = keys.derive(draw_keys[:, None], xp.arange(self._n_rows, dtype=xp.int64)[None, :])
        last = xp.sort(ranks, axis=1, stable=False)[:, self.n_entries - 1 : self.n_entries]
        return backend.to_device(xp.astype(ranks <= last, xp.int32))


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


class Within:
    """Another sampler's draws, among only these rising host rows."""

    def __init__(self, rows: Array, sampler: RowSampler) -> None:
        self.n_entries, self._rows, self._sampler = sampler.n_entries, rows, sampler

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        entries, tree_start = self._sampler.entries(backend, tree_keys)
        rows = backend.xp.take(backend.to_device(self._rows), entries & ROW_MASK)
        return backend.to_device(entries & ~ROW_MASK | rows), tree_start


class ChosenRows:
    """Rows that the caller picks on the host: `choose(tree_key)` gives (rows, counts)."""

    def __init__(self, n_entries: int, choose: Callable[[int], tuple[Array, Array]]) -> None:
        self.n_entries, self._choose = n_entries, choose

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        chosen = [self._choose(int(key)) for key in tree_keys]
        entries = [(counts.astype(np.int64) << 32) | rows for rows, counts in chosen]
        tree_start = np.cumsum([0, *map(len, entries)], dtype=np.int64)
        return backend.to_device(np.concatenate(entries)), tree_start


def feature_pools(
    tree_keys: Array, n_features: int, n_pooled: int, with_replacement: bool = False
) -> Array:
    """The features that each tree may use, rising, as (n_trees, n_pooled) int32 on the host."""
    pool_keys = keys.derive_for(tree_keys, keys.FEATURE_POOL)
    if with_replacement:
        pools = keys.below(keys.derive(pool_keys[:, None], np.arange(n_pooled)), n_features)
    else:
        pools = keys.shuffles(pool_keys, n_features)[:, :n_pooled]
    return np.sort(pools.astype(np.int32), axis=1)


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
