"""Every backend counts shared leaves, and finds quantiles, as a plain comparison of leaves does."""

from fractions import Fraction
from itertools import accumulate
from types import SimpleNamespace

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from emulator import EmulatedRuntime
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.neighbours import NO_LEAF
from gpuforest.engine import neighbours, quantiles


def on_gpu():
    from gpuforest.backends.cuda.runtime import Runtime

    return CudaBackend(Runtime())


@pytest.fixture(
    params=[
        pytest.param(ArrayBackend, id="array"),
        pytest.param(lambda: ArrayBackend(xp=array_api_strict), id="strict"),
        pytest.param(lambda: NumbaBackend(3), id="numba"),
        pytest.param(lambda: CudaBackend(EmulatedRuntime()), id="emu", marks=pytest.mark.emulator),
        pytest.param(on_gpu, id="gpu", marks=pytest.mark.gpu),
    ]
)
def backend(request):
    return request.param()


def problem(n_rows, n_trees, n_leaves, seed=0):
    """Trees cut one or two features at random, so that near rows share many leaves."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2)).round(2)
    cuts = np.sort(rng.random((n_trees, n_leaves - 1)))
    leaves = np.stack([np.searchsorted(x, X[:, t % 2]) for t, x in enumerate(cuts)], axis=1)
    forest = SimpleNamespace(leaf_start=np.arange(n_trees + 1) * n_leaves, n_trees=n_trees)
    return forest, leaves.astype(np.int32)


def shared(leaves, reference):
    return np.sum((leaves[:, None] == reference) & (reference != NO_LEAF), axis=2)


@pytest.mark.parametrize(("n_rows", "n_trees"), [(1, 1), (33, 5), (70, 67)])
@pytest.mark.parametrize("share_drawn", [0, 0.6])
def test_proximities_and_their_squares(backend, n_rows, n_trees, share_drawn):
    forest, leaves = problem(n_rows, n_trees, 3)
    leaves[np.random.default_rng(1).random(leaves.shape) < share_drawn] = NO_LEAF
    counts = (leaves != NO_LEAF).astype(int)
    expected = shared(leaves, leaves) / np.maximum(counts @ counts.T, 1)
    assert_array_equal(neighbours.proximities(backend, forest, leaves, leaves), expected)

    group = np.arange(n_rows) % 2
    np.fill_diagonal(expected, 1)
    found = neighbours.squared_proximities(backend, forest, leaves, group)
    assert_allclose(found, np.sum(expected**2 * (group[:, None] == group), axis=1), rtol=1e-13)
    assert_array_equal(found, neighbours.squared_proximities(ArrayBackend(), forest, leaves, group))


def assert_nearest(backend, forest, reference, queries, k):
    counts = shared(queries, reference)
    expected = np.argsort(-counts, axis=1, kind="stable")[:, :k]
    rows, n_shared = neighbours.nearest(backend, forest, reference, queries, k)
    assert_array_equal(rows, expected)
    assert_array_equal(n_shared, np.take_along_axis(counts, expected, axis=1))


@pytest.mark.parametrize(("n_leaves", "k"), [(1, 3), (3, 1), (4, 33), (500, 5)])
def test_nearest_rows_with_twins_and_with_too_few_met(backend, n_leaves, k):
    forest, leaves = problem(45, 4, n_leaves)
    assert_nearest(backend, forest, leaves[:33], leaves[25:], k)


@pytest.mark.parametrize(
    ("n_trees", "n_leaves", "k"), [(40, 3, 1), (60, 8, 10), (33, 30, 4), (7, 40, 70)]
)
def test_groups_of_rows_in_large_leaves_give_the_same_rows(n_trees, n_leaves, k):
    forest, leaves = problem(4000, n_trees, n_leaves)
    assert_nearest(NumbaBackend(), forest, leaves[100:], leaves[:200], k)


def exact_quantiles(reference, y, weights, query, levels):
    mass = np.zeros(len(y), dtype=object)
    for column, leaf in zip(reference.T, query, strict=True):
        mass += (column == leaf) * weights * Fraction(1, int(weights[column == leaf].sum()))
    order = [row for row in np.argsort(y) if mass[row]]
    running = np.array([*accumulate(mass[order])])
    return [y[order[np.argmax(running >= Fraction(str(q)) * len(query))]] for q in levels]


@pytest.mark.parametrize(
    ("n_rows", "n_trees", "n_leaves"), [(10, 1, 1), (40, 35, 9), (900, 3, 2), (2000, 6, 4)]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_quantiles_are_those_of_exact_fractions(backend, n_rows, n_trees, n_leaves, is_weighted):
    forest, leaves = problem(n_rows, n_trees, n_leaves)
    rng, levels = np.random.default_rng(2), np.array([0.7, 0, 0.3, 1, 0.5, 0.3])
    y, weights = rng.normal(size=n_rows), rng.integers(1, 2 + 3 * is_weighted, n_rows)
    sample = quantiles.Sample(leaves, y[:, None], weights * 1.0 if is_weighted else None)
    with backend.scratch():
        known = quantiles.distribution(backend, forest, sample, 0)
        found = quantiles.quantiles(backend, known, leaves[:4], levels)
    assert_array_equal(found, [exact_quantiles(leaves, y, weights, x, levels) for x in leaves[:4]])


@pytest.mark.parametrize(("n_rows", "n_trees"), [(700, 1), (1500, 7), (17_000, 34)])
def test_large_leaves_counted_as_bits_give_the_same_rows(n_rows, n_trees):
    leaves = np.minimum(np.random.default_rng(0).geometric(0.6, (n_rows, n_trees)) - 1, 7)
    forest, leaves = problem(1, n_trees, 8)[0], leaves.astype(np.int32)
    assert_nearest(NumbaBackend(2), forest, leaves, leaves[:30], 300 if n_trees == 1 else 6)
