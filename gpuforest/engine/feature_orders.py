"""Orders in which nodes look at features that have weights.

Each feature waits an exponential time at its weight's rate, and an order lists them as they arrive
(Efraimidis and Spirakis, 2006). To draw one for every node would cost more than splitting it, so
each tree draws a stock of orders, from which a node's key picks one. The node then rotates each
*tier*, the features whose weights are within about 3% of each other. A wide table, which can
afford few orders, has large tiers, and so its nodes still differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array

_FEWEST_ORDERS, _MOST_ORDERS = 8, 256
_CELLS_PER_ROW = 2  # of a tree's stock, which so costs a small share of growing the tree
_CELLS_OF_A_BATCH, _CELLS_AT_ONCE = 2**23, 2**15
_FRESH_WAITS = 2**13
_TIER_SHIFT = 52 - 5  # a tier's weights share their exponent and five bits of their fraction
_LIGHTEST = 2.0**-900


class FeatureWeights(NamedTuple):
    """The features that trees may use, and their chances of being a node's next look."""

    features: Array  # (n_pooled,) int32
    of_trees: Callable[[Array], Array]  # from host tree keys to positive (n_trees, n_pooled)

    @classmethod
    def fixed(cls, weights: Array) -> "FeatureWeights":
        """The same (n_features,) weights for every tree. A feature of weight 0 is never used."""
        features = np.flatnonzero(weights).astype(np.int32)
        return cls(features, lambda tree_keys: np.tile(weights[features], (len(tree_keys), 1)))

    def n_orders(self, n_entries: int) -> int:
        """For trees of about this many rows."""
        affordable = _CELLS_PER_ROW * n_entries // len(self.features)
        return min(max(affordable, _FEWEST_ORDERS), _MOST_ORDERS)

    def trees_per_batch(self, n_entries: int) -> int:
        return max(1, _CELLS_OF_A_BATCH // (self.n_orders(n_entries) * len(self.features)))


def draw_orders(weights: FeatureWeights, tree_keys: Array, n_entries: int) -> tuple[Array, Array]:
    """`Bag.feature_pool` and `Bag.feature_orders`, on the host."""
    chances = weights.of_trees(tree_keys).astype(np.float64)
    chances = np.maximum(chances / chances.max(axis=1, keepdims=True), _LIGHTEST)
    (n_trees, n_pooled), n_orders = chances.shape, weights.n_orders(n_entries)
    tier = (chances.view(np.int64) >> _TIER_SHIFT).astype(np.uint16)
    rising = np.argsort(tier, axis=1, stable=True)
    chances, tier = (np.take_along_axis(x, rising, axis=1) for x in (chances, tier))

    orders = np.empty((n_trees, keys.TIER_LINES + n_orders, n_pooled), dtype=np.int32)
    tiers = Segments.of_equal((np.arange(n_trees)[:, None] << 16 | tier).ravel())
    orders[:, 0] = tiers.spread(tiers.start % n_pooled).reshape(n_trees, -1)
    orders[:, 1] = tiers.spread(tiers.size).reshape(n_trees, -1)
    order_keys = keys.derive_for(tree_keys, keys.FEATURE_POOL)
    for trees in runs(n_trees, _CELLS_AT_ONCE // (n_orders * n_pooled)):
        orders[trees, keys.TIER_LINES :] = _arrivals(order_keys[trees], chances[trees], n_orders)
    return weights.features[rising], orders


def _arrivals(order_keys: Array, chances: Array, n_orders: int) -> Array:
    """(n_trees, n_orders, n_pooled) places. A wide table's orders share their random numbers."""
    n_pooled = chances.shape[1]
    step = min(n_pooled, _FRESH_WAITS // n_orders)
    draws = keys.derive(order_keys[:, None], np.arange(n_pooled + step * (n_orders - 1)))
    waits = sliding_window_view(np.abs(np.log(1.0 - keys.uniform(draws))), n_pooled, axis=1)
    # With its place in its last bits, a time sorts several times as fast as with its place beside.
    times, mask = (
        (waits[:, ::step] / chances[:, None, :]).view(np.int64),
        2 ** n_pooled.bit_length() - 1,
    )
    times &= ~mask
    times |= np.arange(n_pooled)
    times.sort(axis=2)
    times &= mask
    return times
