"""The Neighbourhood Cleaning Rule (Laurikkala, 2001), on the host."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuforest.core.elementwise import Array
from gpuforest.engine.target import unit_of

NO_ROW = -1
_MOST_LEVELS = 32  # of a category that distances tell apart; rarer ones are alike
_MOST_FILLED_FEATURES = 256  # of a sparse table that is searched as a dense one


class Rule(NamedTuple):
    n_neighbours: int
    size_threshold: float
    self_vote: bool  # a minority row is one of the voters on its own class

    def removes(self, labels: Array, neighbours: Array) -> Array:
        """The mask of rows to drop. `neighbours` are nearest first, and may end in NO_ROW."""
        sizes, neighbours = np.bincount(labels), neighbours[:, : self.n_neighbours]
        minority = np.where(sizes, sizes, np.inf).argmin()
        is_minority, voters = labels == minority, np.append(labels, NO_ROW)[neighbours]
        if self.self_vote:
            voters[is_minority] = np.c_[labels[is_minority], voters[is_minority, :-1]]
        is_outvoted = (_winners(voters) != labels) & (voters[:, 0] != NO_ROW)

        is_near = np.zeros(len(labels) + 1, dtype=bool)
        is_near[neighbours[is_outvoted & is_minority]] = True
        is_large = sizes > self.size_threshold * sizes[minority]
        return ~is_minority & (is_outvoted | (is_near[:-1] & is_large[labels]))


def _winners(voters: Array) -> Array:
    """Each row's commonest label; on a tie, the one that comes first."""
    n_votes = sum((voters == column[:, None]).astype(np.int32) for column in voters.T)
    return voters[np.arange(len(voters)), np.argmax(n_votes * (voters != NO_ROW), axis=1)]


def neighbours_among(neighbours: Array, is_kept: Array) -> Array:
    """The neighbours that the kept rows have among themselves, numbered within those."""
    places = np.where(is_kept, np.cumsum(is_kept) - 1, NO_ROW)[neighbours[is_kept]]
    return np.take_along_axis(places, np.argsort(places == NO_ROW, axis=1, stable=True), axis=1)


def as_points(X: Array, categorical: list[int], standardises: bool) -> Array:
    """A host matrix as `nearest_others` takes it.

    A missing number is its column's mean, and an infinity its column's extreme. Two levels of a
    category lie as far apart as two standardised numbers do on average.
    """
    if sparse.issparse(X) and X.shape[1] <= _MOST_FILLED_FEATURES:
        X = X.toarray()
    is_sparse, numeric = sparse.issparse(X), np.delete(np.arange(X.shape[1]), categorical)
    scale = _sparse_numbers if is_sparse else _dense_numbers
    parts = [scale(X[:, numeric], standardises)] if len(numeric) else []
    parts += [_indicators(X[:, [f]].toarray() if is_sparse else X[:, f]) for f in categorical]
    points = sparse.csr_array(sparse.hstack(parts)) if is_sparse else np.hstack(parts)
    values: Array = points.data if is_sparse else points
    values /= unit_of(values) if values.size else 1.0
    return points if is_sparse else np.ascontiguousarray(points)


def _dense_numbers(X: Array, standardises: bool) -> Array:
    X = np.array(X, dtype=np.float64, order="C")
    is_finite = np.isfinite(X)
    lowest = X.min(axis=0, where=is_finite, initial=np.inf)
    highest = X.max(axis=0, where=is_finite, initial=-np.inf)
    lowest, highest = (np.where(np.isfinite(x), x, 0.0) for x in (lowest, highest))
    units = _units(np.maximum(-lowest, highest))
    X = np.clip(X, lowest, highest, out=X) / units
    is_present = ~np.isnan(X)
    means = X.sum(axis=0, where=is_present) / np.maximum(is_present.sum(axis=0), 1)
    X = np.where(is_present, X, means)
    if not standardises:
        return X * units
    return (X - means) / np.where(lowest < highest, X.std(axis=0), np.inf)


def _sparse_numbers(X: Array, standardises: bool) -> Array:
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    (n_rows, n_features), column, is_finite = X.shape, X.indices, np.isfinite(X.data)
    lowest, highest = np.zeros((2, n_features))
    np.minimum.at(lowest, column[is_finite], X.data[is_finite])
    np.maximum.at(highest, column[is_finite], X.data[is_finite])
    units = _units(np.maximum(-lowest, highest))
    values = np.clip(X.data, lowest[column], highest[column]) / units[column]
    is_missing = np.isnan(values)
    n_present = np.maximum(n_rows - np.bincount(column, is_missing, n_features), 1)
    means = np.bincount(column, np.nan_to_num(values), n_features) / n_present
    values = np.where(is_missing, means[column], values)
    squares = (n_rows - np.bincount(column, minlength=n_features)) * means**2
    squares += np.bincount(column, (values - means[column]) ** 2, n_features)
    deviations = np.sqrt(squares / n_rows)
    factors = 1 / np.where(deviations > 2.0**-40, deviations, np.inf) if standardises else units
    X.data = values * factors[column]
    return X


def _units(largest: Array) -> Array:
    """Powers of two in which no square overflows or vanishes."""
    return np.ldexp(0.5, np.frexp(largest)[1])


def _indicators(levels: Array) -> Array:
    _, level, counts = np.unique(levels.ravel(), return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, stable=True)[:_MOST_LEVELS]
    return (level[:, None] == commonest).astype(np.float64)
