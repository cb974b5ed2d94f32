import numpy as np
import pytest

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import codes, criteria

BACKENDS = pytest.mark.parametrize("backend", [ArrayBackend, NumbaBackend])


@BACKENDS
def test_codes_are_ranks_and_nan_is_missing(backend):
    column = np.array([[7.0], [np.nan], [-np.inf], [0.0], [7.0], [-0.0]])
    table = backend().encode(column, codes.MAX_CODES)
    assert table.codes[:, 0].tolist() == [3, codes.MISSING, 1, 2, 3, 2]
    assert table.lowest.tolist() == table.highest.tolist() == [-np.inf, 0.0, 7.0]


@BACKENDS
def test_shared_codes_bound_their_values_and_keep_rare_ones_apart(backend):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(1, 2, 300_000), [0.0] * 5, [1e6, 1e6 + 1, 1e6 + 2]])
    table = backend().encode(x[:, None], codes.MAX_CODES)
    place = table.codes[:, 0].astype(int) - 1
    assert codes.MAX_CODES // 2 <= len(table.lowest) <= codes.MAX_CODES
    assert ((table.lowest[place] <= x) & (x <= table.highest[place])).all()
    assert (table.highest[:-1] < table.lowest[1:]).all()
    assert not set(place[:300_000]) & set(place[300_000:])

    shuffled = backend().encode(rng.permutation(x)[:, None], codes.MAX_CODES)
    np.testing.assert_array_equal(shuffled.lowest, table.lowest)


@BACKENDS
def test_values_in_a_thin_tail_keep_codes_of_their_own(backend):
    x = np.concatenate([np.random.default_rng(0).random(200_000), 1.005 ** np.arange(1, 500)])
    table = backend().encode(x[:, None], codes.MAX_CODES)
    assert len(set(table.codes[200_000:, 0])) == 499


@pytest.mark.parametrize(("n_values", "dtype"), [(65_535, np.uint16), (65_536, np.uint32)])
def test_exact_codes_are_wide_only_where_a_column_needs_it(n_values, dtype):
    X = np.column_stack([np.zeros(n_values + 2), [np.nan, np.nan, *range(n_values)]])
    found = ArrayBackend().encode(X, codes.MAX_EXACT_CODES).codes
    assert found.dtype == dtype
    assert found[:, 1].tolist() == [codes.MISSING] * 2 + list(range(1, n_values + 1))


@pytest.mark.parametrize("n_bins", [2, 7, 64, 256, 1000])
def test_the_shift_is_the_smallest_that_fits(n_bins):
    ranges = np.arange(70_000)
    shift = codes.bin_shift(ranges, np.full_like(ranges, n_bins))
    assert (ranges >> shift < n_bins).all()
    assert ((shift == 0) | (ranges >> np.maximum(shift - 1, 0) >= n_bins)).all()


def test_a_threshold_parts_its_neighbours_and_is_finite_beside_an_infinity():
    low = np.array([1.0, 1.0, -np.inf, 5.0, -1.7e308, 0.0])
    high = np.array([2.0, np.nextafter(1.0, 2), 5.0, np.inf, 1.7e308, 5e-324])
    threshold = codes.between(low, high, 0.5)
    assert threshold[0] == 1.5
    assert (np.isfinite(threshold) & (low <= threshold) & (threshold < high)).all()


def test_our_logarithm_matches_the_librarys():
    weights = np.concatenate([np.arange(1, 5000), np.geomspace(5000, 2**31 - 1, 5000).astype(int)])
    found = criteria.entropy_term(weights) / criteria.ENTROPY_SCALE
    np.testing.assert_allclose(found, weights * np.log2(weights), rtol=1e-13, atol=2**-26)
    assert criteria.entropy_term(np.array([0])) == 0
