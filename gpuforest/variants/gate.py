"""k-means on standardised rows, and the gate that shares a row out among the clusters.

All is on the host, and without BLAS where it could make a result depend on the number of threads.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.combinations import scaled
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Scaling
from gpuforest.core.sparse import is_scipy_sparse, row_bytes
from gpuforest.engine.sampling import draw_rows
from gpuforest.tables.arrays import on_host, take_rows

_FARTHEST = 10.0  # deviations; an outlier or an infinity counts as if it lay here
_SAMPLED_ROWS, _MOST_ROUNDS, _N_STARTS = 2**13, 50, 3
_SAMPLED_BYTES, _BYTES_AT_ONCE = 2**26, 2**20


class Space(NamedTuple):
    """Where rows are points: a number is standardised, and a category has a 0/1 axis per level.

    A missing number lies at the centre. The origin is a row of zeros, so sparse rows stay sparse.
    """

    scaling: Scaling
    n_levels: Array  # (n_features,) 0 for a number

    @property
    def n_axes(self) -> int:
        return len(self.n_levels) + int(self.n_levels.sum())

    def points(self, X: Array) -> Array:
        """From a host matrix, a dense or CSR one of `n_axes` columns."""
        categorical = np.flatnonzero(self.n_levels)
        if is_scipy_sparse(X):
            numbers = sparse.csr_array(
                (self._along(X.data, X.indices), X.indices, X.indptr), X.shape
            )
        else:
            numbers = self._along(np.ascontiguousarray(X), slice(None))
        if not len(categorical):
            return numbers
        levels, counts = X[:, categorical], self.n_levels[categorical].astype(np.int64)
        levels = levels.toarray() if is_scipy_sparse(X) else levels
        row, column = np.nonzero((levels >= 0) & (levels < counts))
        axis = (np.cumsum(counts) - counts)[column] + levels[row, column].astype(np.int64)
        ones = sparse.csr_array((np.ones(len(row)), (row, axis)), (X.shape[0], counts.sum()))
        return sparse.hstack([sparse.csr_array(numbers), ones], format="csr")

    def _along(self, x: Array, features: Array | slice) -> Array:
        centre, factor = (part[features] for part in self.scaling)
        with np.errstate(over="ignore"):
            z, origin = (scaled(y, centre, factor).clip(-_FARTHEST, _FARTHEST) for y in (x, 0.0))
        z[np.isnan(z)] = 0.0
        return (z - origin) * (self.n_levels[features] == 0)

    def blocks(self, X: Array) -> Iterator[tuple[slice, Array]]:
        for rows in runs(X.shape[0], _BYTES_AT_ONCE // row_bytes(X)):
            yield rows, self.points(on_host(X[rows, :]))


class Gate(NamedTuple):
    """A mixture of round Gaussians of one variance."""

    means: Array  # (n_clusters, n_axes) float64
    shares: Array  # (n_clusters,) float64; of the training weight
    variance: float  # positive

    def weights(self, space: Space, X: Array, is_hard: bool) -> Array:
        """(n_rows, n_clusters), with rows that add up to 1."""
        far = np.concatenate([_remoteness(points, self.means) for _, points in space.blocks(X)])
        if is_hard:
            return np.eye(len(self.means))[far.argmin(axis=1)]
        far -= far.min(axis=1, keepdims=True)
        return special.softmax(np.log(self.shares) - far / (2 * self.variance), axis=1)


def find_clusters(
    space: Space, X: Array, weights: Array | None, n_clusters: int, min_rows: int, seed: int
) -> tuple[Array, Gate]:
    """Each row's cluster, and the gate. A cluster of under `min_rows` joins the nearest one."""
    n_rows, key = X.shape[0], keys.tree_keys(seed, -1, 0)
    relative = np.ones(n_rows) if weights is None else np.maximum(weights / weights.max(), 1e-200)
    n_clusters = max(1, min(n_clusters, n_rows // min_rows))
    n_sampled = max(min(_SAMPLED_ROWS, _SAMPLED_BYTES // row_bytes(X)), 64 * n_clusters)
    rows = draw_rows(key, n_rows, n_sampled, weights, True)[0] if n_rows > n_sampled else None
    sample = space.points(on_host(take_rows(X, rows)))
    amounts = relative if rows is None else np.ones(n_sampled)
    starts = keys.derive(key, -1 - np.arange(_N_STARTS))
    tries = [_k_means(sample, amounts, n_clusters, start) for start in starts[:, None]]
    means = min(tries, key=lambda x: x[0])[1]

    nearest = [_remoteness(points, means).argmin(axis=1) for _, points in space.blocks(X)]
    labels = _merged(np.concatenate(nearest), means, min_rows)
    totals, sums, squares = np.bincount(labels, relative), 0.0, 0.0
    for some, points in space.blocks(X):
        sums += _sums(points, relative[some], labels[some], len(totals))
        squares += np.sum(relative[some] * _lengths(points))
    means = sums / totals[:, None]
    within = (squares - np.sum(totals * _lengths(means))) / totals.sum()
    return labels, Gate(means, totals / totals.sum(), max(float(within) / X.shape[1], 1e-12))


def _k_means(points: Array, weights: Array, n_clusters: int, key: Array) -> tuple[float, Array]:
    """Lloyd's, from a k-means++ start: the sum of squares less a constant, and the means."""
    means, lengths = np.empty((0, points.shape[1])), _lengths(points)
    nearest, chances = np.full(len(weights), np.inf), weights
    for luck in keys.uniform(keys.derive(key, np.arange(n_clusters))):
        below = np.cumsum(chances)
        chosen = points[[min(np.searchsorted(below, luck * below[-1], "right"), len(below) - 1)]]
        means = np.r_[means, chosen.toarray() if is_scipy_sparse(chosen) else chosen]
        nearest = np.minimum(nearest, lengths + _remoteness(points, means[-1:])[:, 0])
        chances = weights * np.maximum(nearest, 0)
    labels = np.full(len(weights), -1)
    for _ in range(_MOST_ROUNDS):
        far, before = _remoteness(points, means), labels
        labels = far.argmin(axis=1)
        if np.count_nonzero(labels != before) <= len(labels) // 1000:
            break
        totals = np.bincount(labels, weights, n_clusters)[:, None]
        np.divide(_sums(points, weights, labels, n_clusters), totals, out=means, where=totals > 0)
    return float(np.sum(weights * far.min(axis=1))), means


def _merged(labels: Array, means: Array, min_rows: int) -> Array:
    """The smallest cluster goes first. Those that remain are numbered from 0."""
    sizes, home = np.bincount(labels, minlength=len(means)), np.arange(len(means))
    while len(alive := np.flatnonzero(sizes)) > 1 and sizes[alive].min() < min_rows:
        smallest = alive[sizes[alive].argmin()]
        others = alive[alive != smallest]
        host = others[_lengths(means[others] - means[smallest]).argmin()]
        home[home == smallest] = host
        sizes[host], sizes[smallest] = sizes[host] + sizes[smallest], 0
    return (np.cumsum(sizes > 0) - 1)[home][labels]


def _remoteness(points: Array, means: Array) -> Array:
    """The squared distances to the means, each less the point's own squared length."""
    products = (
        points @ means.T if is_scipy_sparse(points) else np.einsum("ra,ca->rc", points, means)
    )
    return _lengths(means) - 2 * products


def _lengths(points: Array) -> Array:
    """Squared."""
    return (points * points).sum(axis=1)


def _sums(points: Array, weights: Array, labels: Array, n_clusters: int) -> Array:
    shape = n_clusters, len(labels)
    sums = sparse.csc_array((weights, labels, np.arange(len(labels) + 1)), shape) @ points
    return sums.toarray() if is_scipy_sparse(sums) else sums
