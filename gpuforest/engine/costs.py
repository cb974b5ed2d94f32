"""Decisions under a matrix of costs: `costs[a, b]` is that of predicting b when the truth is a."""

import numpy as np
from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array

TIE = 1 + 2.0**-40  # expected costs within this factor differ only by rounding


def cheapest_labels(shares: Array, costs: Array) -> Array:
    """The label of least expected cost; on a tie, the first. Both arrays are in one place."""
    xp = array_namespace(shares)
    expected = costs.T @ shares.T  # a line for each label: to reduce a short last axis is slow
    is_cheapest = expected <= xp.min(expected, axis=0) * TIE
    return xp.astype(~is_cheapest[0], xp.int64) if len(costs) == 2 else is_cheapest.argmax(axis=0)


def rarity_costs(totals: Array) -> Array:
    """To miss a class costs the inverse of its share of these totals, and 1 if all are equal."""
    even = totals.sum() / np.count_nonzero(totals)
    return (even / np.where(totals, totals, even))[:, None] * (1 - np.eye(len(totals)))
