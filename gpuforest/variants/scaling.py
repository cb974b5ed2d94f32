"""Bring features to a common scale, so that a sum of them does not depend on their units."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Scaling
from gpuforest.core.sparse import is_scipy_sparse
from gpuforest.engine.sampling import draw_rows
from gpuforest.tables.arrays import on_host, take_rows

_CELLS_AT_ONCE = 2**22
_FEWEST_ROWS, _MOST_ROWS = 2**8, 2**13  # of the sample that gives means and deviations
_TAIL = 0.005  # of the weight at each end, which counts as if it lay at that quantile


class Ranges(NamedTuple):
    """Of each feature, on the host. A feature with no finite value has the range [0, 0]."""

    lowest: Array  # (n_features,) float64; of the finite values
    highest: Array
    varies: Array  # (n_features,) bool; NaN and infinities count as values

    def to_unit_interval(self) -> Scaling:
        """Up to a shift, which no split feels: the middle of the range becomes 0."""
        half_width = self.highest / 2 - self.lowest / 2
        factor = 0.5 / np.where(half_width > 0, np.maximum(half_width, 2.0**-1000), 0.5)
        return Scaling(self.lowest + half_width, factor)


def ranges(X: Array) -> Ranges:
    n_rows, n_features = X.shape
    lowest, highest = np.full(n_features, np.inf), np.full(n_features, -np.inf)
    n_odd = np.zeros(n_features, dtype=np.int64)
    if is_scipy_sparse(X):
        is_finite = np.isfinite(X.data)
        has_zero = np.bincount(X.indices, minlength=n_features) < n_rows
        lowest[has_zero] = highest[has_zero] = 0
        columns, values = X.indices[is_finite], X.data[is_finite].astype(np.float64)
        np.minimum.at(lowest, columns, values)
        np.maximum.at(highest, columns, values)
        n_odd += np.bincount(X.indices[~is_finite], minlength=n_features)
    else:
        for rows in runs(n_rows, _CELLS_AT_ONCE // n_features):
            block = on_host(X[rows, :])
            is_finite = np.isfinite(block)
            lowest = np.minimum(lowest, np.where(is_finite, block, np.inf).min(axis=0))
            highest = np.maximum(highest, np.where(is_finite, block, -np.inf).max(axis=0))
            n_odd += len(block) - np.count_nonzero(is_finite, axis=0)
    is_seen, varies = lowest <= highest, (lowest < highest) | (n_odd > 0)
    return Ranges(np.where(is_seen, lowest, 0.0), np.where(is_seen, highest, 0.0), varies)


def standardising(X: Array, weights: Array | None) -> Scaling:
    """To mean 0 and deviation 1, which a few outliers cannot sway.

    A feature that is constant but for its tails is scaled by its range.
    """
    (n_rows, n_features), rows = X.shape, None
    n_sampled = min(max(_CELLS_AT_ONCE // n_features, _FEWEST_ROWS), _MOST_ROWS)
    if n_rows > n_sampled:
        rows = draw_rows(keys.tree_keys(0, 0, 1), n_rows, n_sampled, weights, True)[0]
        weights = None
    weights = np.ones(min(n_rows, n_sampled)) if weights is None else weights / np.max(weights)
    sample, (centre, factor) = take_rows(X, rows), ranges(X).to_unit_interval()
    sampled = np.arange(n_features)
    if is_scipy_sparse(sample):  # a column of zeros has the mean 0, and no deviation
        sampled = np.unique(sample.indices)
        centre[np.setdiff1d(np.arange(n_features), sampled, assume_unique=True)] = 0.0
        sample = sample[:, sampled].tocsc()
    for some in runs(len(sampled), _CELLS_AT_ONCE // 4 // len(weights)) if len(sampled) else ():
        features, block = sampled[some], sample[:, some]
        block = block.toarray() if is_scipy_sparse(block) else on_host(block)
        mean, deviation = _moments(np.ascontiguousarray(block.T, np.float64), weights)
        centre[features] = np.where(np.isnan(mean), centre[features], mean)
        is_spread = deviation > 2.0**-1000
        factor[features[is_spread]] = 1.0 / deviation[is_spread]
    return Scaling(centre, factor)


def _moments(columns: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and deviation of the finite values in each line, or NaN."""
    columns = np.where(np.isfinite(columns), columns, np.nan)
    order = np.argsort(columns, axis=1, stable=True)
    values = np.take_along_axis(columns, order, axis=1)
    weight = np.where(np.isnan(values), 0.0, weights[order])
    below = np.cumsum(weight, axis=1)
    total = below[:, -1:]
    ends = (np.argmax(below > share * total, axis=1)[:, None] for share in (_TAIL, 1 - _TAIL))
    low, high = (np.take_along_axis(values, end, axis=1) / 2 for end in ends)  # cannot overflow
    with np.errstate(invalid="ignore"):
        width = np.where(high > low, high - low, 1.0)
        place = np.nan_to_num((np.clip(values / 2, low, high) - low) / width)
        mean = np.sum(weight * place, axis=1, keepdims=True) / total
        variance = np.sum(weight * (place - mean) ** 2, axis=1, keepdims=True) / total
    return (2 * (low + mean * width))[:, 0], (2 * np.sqrt(variance) * width)[:, 0]
