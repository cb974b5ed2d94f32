"""Tables of unusual shape, which show where speed tuned on `workloads` does not carry over."""

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from benchmarks.workloads import Data, regression


def wide(n_rows: int, seed: int = 0) -> Data:
    """2,000 continuous features, of which 16 matter."""
    return _continuous(n_rows, 2000, np.random.default_rng(seed))


def many_classes(n_rows: int, seed: int = 0, n_classes: int = 100) -> Data:
    """Overlapping Gaussian classes in 32 features."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((n_classes, 32), dtype=np.float32)
    y = rng.integers(n_classes, size=n_rows)
    return centres[y] + 1.25 * rng.standard_normal((n_rows, 32), dtype=np.float32), y


def one_hot(n_rows: int, seed: int = 0) -> Data:
    """10 categories of 20 unevenly common levels each, as 200 dense 0/1 columns."""
    rng = np.random.default_rng(seed)
    columns = (20 * rng.random((n_rows, 10)) ** 2).astype(np.int64) + 20 * np.arange(10)
    X = np.zeros((n_rows, 200), dtype=np.float32)
    np.put_along_axis(X, columns, 1, axis=1)
    score = rng.normal(size=200)[columns].sum(axis=1) + rng.normal(size=n_rows)
    return X, (score > np.median(score)).astype(np.int64)


def weighted(
    n_rows: int, seed: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.number], NDArray[np.float64]]:
    """28 continuous features, and log-normal sample weights as a third array."""
    rng = np.random.default_rng(seed)
    return *_continuous(n_rows, 28, rng), rng.lognormal(size=n_rows)


def missing(n_rows: int, seed: int = 0, share: float = 0.2) -> Data:
    """28 continuous features with a fifth of the cells missing at random."""
    rng = np.random.default_rng(seed)
    X, y = _continuous(n_rows, 28, rng)
    X[rng.random(X.shape, dtype=np.float32) < share] = np.nan
    return X, y


def narrow(n_rows: int, seed: int = 0) -> Data:
    """3 continuous features."""
    X = (rng := np.random.default_rng(seed)).standard_normal((n_rows, 3), dtype=np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) / 2 > 0).astype(np.int64)


def very_wide(n_rows: int, seed: int = 0) -> Data:
    """5,000 continuous features, of which 16 matter."""
    return _continuous(n_rows, 5000, np.random.default_rng(seed))


def tied(n_rows: int, seed: int = 0) -> Data:
    """28 features, each rounded to about 7 values."""
    X, y = _continuous(n_rows, 28, np.random.default_rng(seed))
    return X.round(), y


def ordered(n_rows: int, seed: int = 0) -> Data:
    """28 continuous features, with the rows sorted by the first, and the last a row number."""
    X, y = _continuous(n_rows, 28, np.random.default_rng(seed))
    order = np.argsort(X[:, 0])
    X, y = X[order], y[order]
    X[:, -1] = np.arange(n_rows)
    return X, y


def mostly_missing(n_rows: int, seed: int = 0) -> Data:
    """28 continuous features with four fifths of the cells missing at random."""
    return missing(n_rows, seed, share=0.8)


def sparse(n_rows: int, seed: int = 0) -> Data:
    """100,000 features as CSR, 0.1% of them set; a noisy sum of the first 1,000 gives the class."""
    rng, n_features, n_set = np.random.default_rng(seed), 100_000, 100
    # One column from each run of 1,000, so that a row's columns are distinct and rising.
    run = n_features // n_set
    columns = rng.integers(run, size=(n_rows, n_set), dtype=np.int32)
    columns += run * np.arange(n_set, dtype=np.int32)
    values = 1 - rng.random((n_rows, n_set), dtype=np.float32)
    starts = np.arange(n_rows + 1, dtype=np.int32) * n_set
    X = scipy.sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (n_rows, n_features))
    score = rng.normal(size=run)[columns[:, 0]] * values[:, 0] + 0.1 * rng.normal(size=n_rows)
    return X, (score > 0).astype(np.int64)


def counts(n_rows: int, seed: int = 0) -> Data:
    """Poisson counts whose rate is the target of `regression`."""
    X, rate = regression(n_rows, seed)
    return X, np.random.default_rng(seed).poisson(np.maximum(rate, 0)).astype(np.float64)


def multi_output(n_rows: int, seed: int = 0) -> Data:
    """`regression`, with two more targets."""
    X, y = regression(n_rows, seed)
    noise = np.random.default_rng(seed).normal(size=(n_rows, 2))
    return X, np.column_stack([y, 10 * X[:, [0, 3]] * X[:, [5, 6]] + noise])


def _continuous(n_rows: int, n_features: int, rng: np.random.Generator) -> Data:
    """Two classes, from a noisy function of the first 16 features."""
    X = rng.standard_normal((n_rows, n_features), dtype=np.float32)
    score = X[:, :8].sum(axis=1) + (X[:, 8:12] * X[:, 12:16]).sum(axis=1)
    return X, (score + rng.normal(size=n_rows) > 0).astype(np.int64)
