"""Keyed random numbers: every draw is a hash of what it is for, never of when it is made.

    seed -> tree -> its row draws
                 -> its orders of categories
                 -> its root -> children by side -> feature order, random cuts

Keys are int64 and wrap on overflow.
"""

from functools import lru_cache

import numpy as np

from gpuforest.core.elementwise import Array, as_float, as_int, formula, where

# What a tree's key is used for.
ROW_DRAWS, ROOT, FEATURE_POOL, LEVEL_ORDERS, LEVEL_AIM, SHUFFLE = range(6)
# What a node's key is used for. The cut on feature f takes FIRST_CUT + f.
LEFT, RIGHT, FIRST_CUT = 0, 1, 2

TIER_LINES = 2  # of `Bag.feature_orders`, before the orders

_ORDER_CELLS = 4096  # keeps the table of feature orders in the first-level cache


@formula
def derive(key: Array, index: Array) -> Array:
    """The key numbered `index` under `key`. The mixing is SplitMix64's (Steele et al., 2014)."""
    x = key ^ ((index + 1) * -0x61C8864680B583EB)
    x = (x ^ ((x >> 30) & 0x3FFFFFFFF)) * -0x40A7B892E31B1A47
    x = (x ^ ((x >> 27) & 0x1FFFFFFFFF)) * -0x6B2FB644ECCEEE15
    return x ^ ((x >> 31) & 0x1FFFFFFFF)


def derive_for(key: Array, purpose: int) -> Array:
    """`derive` with one index for a whole array of keys."""
    return derive(key, key * 0 + purpose)


@formula
def uniform(key: Array) -> Array:
    """A float64 in [0, 1)."""
    return as_float((key >> 11) & 0x1FFFFFFFFFFFFF) * 2.0**-53


@formula
def below(key: Array, bound: int) -> Array:
    """An integer in [0, bound), for a bound of up to 2^53."""
    return as_int(uniform(key) * float(bound))


def tree_keys(seed: int, first: int, stop: int) -> Array:
    """The keys of trees `first` to `stop - 1`, on the host."""
    forest_key = derive_for(np.array([seed], dtype=np.int64), 0)
    return derive(forest_key, np.arange(first, stop, dtype=np.int64))


def shuffles(keys: Array, n: int) -> Array:
    """One permutation of range(n) for each host key, as (n_keys, n) int32."""
    ranks = derive(keys[:, None], np.arange(n, dtype=np.int64))
    return np.argsort(ranks, axis=1, stable=True).astype(np.int32)


@lru_cache(maxsize=16)
def feature_orders(n_features: int) -> Array:
    """The fixed permutations from which each node makes its own; see `order_cell`."""
    return shuffles(tree_keys(n_features, 0, max(1, _ORDER_CELLS // n_features)), n_features)


def orders_of(weighted: Array | None, n_pooled: int) -> tuple[Array, int]:
    """`Bag.feature_orders`, or else the even ones on the host; and how many a node picks from."""
    if weighted is None:
        return feature_orders(n_pooled), len(feature_orders(n_pooled))
    return weighted, weighted.shape[1] - TIER_LINES


@formula
def order_cell(key: Array, look: Array, n_orders: int, n_features: int) -> Array:
    """Where in the flat `feature_orders` a node finds the feature of its look number `look`.

    The node's key picks one permutation and a place to start in it; `rotate_feature` then shifts
    the feature numbers. That gives n_orders * n_features^2 orders at O(1) a draw, and in each
    place of the order every feature is equally likely.
    """
    order = ((key & 0xFFFF) * n_orders) >> 16
    place = ((((key >> 16) & 0xFFFF) * n_features) >> 16) + look
    return order * n_features + where(place < n_features, place, place - n_features)


@formula
def rotate_feature(key: Array, feature: Array, n_features: int) -> Array:
    rotated = feature + ((((key >> 32) & 0xFFFFFFFF) * n_features) >> 32)
    return where(rotated < n_features, rotated, rotated - n_features)


@formula
def weighted_cell(key: Array, look: Array, n_orders: int, n_pooled: int) -> Array:
    """Where in its tree's flat `Bag.feature_orders` a node finds the place of a look."""
    return (TIER_LINES + (((key & 0xFFFF) * n_orders) >> 16)) * n_pooled + look


@formula
def rotate_in_tier(key: Array, place: Array, first: Array, size: Array) -> Array:
    """The node's own place for one of the `size` from `first`, whose features weigh alike."""
    return first + rotate_feature(derive(key, -2 - first), place - first, size)
