"""Unordered categories, which each tree puts into an order of its own.

Such a feature holds *levels* 0, 1, ... L - 1, or NaN. A tree gives each level a distinct *rank*,
and its splits on the feature read `rank <= threshold`. An order is either

    stored   ranks 0 to L - 1, by the smoothed mean target of the tree's own rows, or
    keyed    random ranks below `n_keyed_ranks(L)`, computed from a key whenever they are needed.

Two levels can be parted in only one way, so they are their own ranks. Each feature of more levels
has a *column* in the records here.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array, as_int, formula, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.forest import Forest, LevelOrders

NO_COLUMN = KEYED = NO_LEVEL = -1


class Ranking(NamedTuple):
    """`LevelOrders` in the form in which backends look ranks up."""

    column: Array  # (n_features,) int32; NO_COLUMN where values are compared as they are
    n_columns: int
    n_levels: Array  # (n_columns,) int32
    key: Array  # (n_trees, n_columns) int64
    first: Array  # (n_trees, n_columns) int64; the place of level 0 in `ranks`, or KEYED
    ranks: Array  # int32; each stored order comes after a -1, which is the rank of NO_LEVEL

    def converted(self, convert: Callable[[Array], Array]) -> "Ranking":
        return Ranking._make(x if isinstance(x, int) else convert(x) for x in self)


def ordered_features(n_levels: Array) -> Array:
    """The features that have a column, from the host (n_features,) numbers of levels."""
    return np.flatnonzero(n_levels > 2)


@formula
def level_of(x: Array, n_levels: Array) -> Array:
    """The int64 level that a value names. NaN and all else outside the levels give NO_LEVEL."""
    return as_int(where((x >= 0) & (x < n_levels), x, -1.0))


@formula
def n_keyed_ranks(n_levels: Array) -> Array:
    return 1 << bit_length(n_levels - 1)


@formula
def keyed_rank(key: Array, level: Array, n_levels: Array) -> Array:
    """For int64. Every step is one-to-one on numbers of that many bits, so no two levels tie."""
    n_bits = bit_length(n_levels - 1)
    mask, half = (1 << n_bits) - 1, (n_bits + 1) >> 1
    x = (level * (key | 1) + (key >> 32)) & mask
    x = ((x ^ (x >> half)) * ((key >> 16) | 1) + (key >> 40)) & mask
    return ((x ^ (x >> half)) * ((key >> 24) | 1) + (key >> 8)) & mask


def level_ranks(forest: Forest, tree: int, feature: int) -> Array:
    """The rank of each level of a categorical feature in one tree, as (n_levels,) int64."""
    orders = forest.level_orders
    if orders is None or not orders.n_levels[feature]:
        raise ValueError(f"Feature {feature} is not categorical, so it has no levels to rank.")
    levels, ranking = np.arange(orders.n_levels[feature], dtype=np.int64), ranking_of(forest)
    if ranking is None or (column := ranking.column[feature]) == NO_COLUMN:
        return levels
    if (first := ranking.first[tree, column]) == KEYED:
        return keyed_rank(ranking.key[tree, column], levels, np.array([len(levels)]))
    return ranking.ranks[first + levels].astype(np.int64)


def ranking_of(forest: Forest) -> Ranking | None:
    """On the host. None if the forest compares every value as it is."""
    orders = forest.level_orders
    if orders is None or not orders.key.size:
        return None
    return forest.cached("ranking", lambda: as_ranking(orders))


def as_ranking(orders: LevelOrders) -> Ranking:
    features = ordered_features(orders.n_levels)
    column = np.full(len(orders.n_levels), NO_COLUMN, dtype=np.int32)
    column[features] = np.arange(len(features))
    n_levels = orders.n_levels[features].astype(np.int32)
    sizes = orders.is_stored * (n_levels + np.int64(1))
    first = np.where(orders.is_stored, sizes.cumsum().reshape(sizes.shape) - n_levels, KEYED)
    is_level = np.ones(max(1, sizes.sum()), dtype=np.bool_)
    is_level[0] = is_level[first[orders.is_stored] - 1] = False
    ranks = np.full(len(is_level), -1, dtype=np.int32)
    ranks[is_level] = orders.ranks
    key = np.ascontiguousarray(orders.key)
    return Ranking(column, len(features), n_levels, key, np.ascontiguousarray(first), ranks)


def orders_between(forest: Forest, start: int, stop: int) -> LevelOrders | None:
    """The orders of the trees from `start` up to `stop`."""
    orders = forest.level_orders
    if orders is None:
        return None

    def first_ranks() -> Array:
        n_levels = orders.n_levels[ordered_features(orders.n_levels)].astype(np.int64)
        return np.cumsum([0, *(orders.is_stored @ n_levels)])

    ranks = orders.ranks[slice(*forest.cached("first ranks", first_ranks)[[start, stop]])]
    return LevelOrders(orders.n_levels, orders.key[start:stop], orders.is_stored[start:stop], ranks)


def orders_within(tree: Forest, pool: Array) -> LevelOrders | None:
    """The orders of a forest of one tree, for a table of just these features."""
    orders = tree.level_orders
    if orders is None:
        return None
    features = pool[ordered_features(orders.n_levels[pool])]
    columns = np.searchsorted(ordered_features(orders.n_levels), features)
    is_stored = orders.is_stored[:, columns]
    stored = [level_ranks(tree, 0, feature) for feature in features[is_stored[0]]]
    ranks = np.concatenate([orders.ranks[:0], *stored], dtype=orders.ranks.dtype)
    return LevelOrders(orders.n_levels[pool], orders.key[:, columns], is_stored, ranks)
