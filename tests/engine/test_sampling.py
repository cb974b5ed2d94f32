"""The rows drawn on the host follow the laws of sampling, and each tree's key alone."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from gpuforest.core.keys import tree_keys
from gpuforest.engine.sampling import draw_rows

KEYS = tree_keys(0, 0, 4000)


@pytest.mark.parametrize(
    ("n_rows", "n_draws"), [(1, 1), (2, 1), (256, 256), (511, 256), (512, 256), (2**40, 256)]
)
def test_a_tree_draws_distinct_rows_whatever_trees_are_beside_it(n_rows, n_draws):
    rows = draw_rows(KEYS[:20], n_rows, n_draws, None, with_replacement=False)
    assert rows.shape == (20, n_draws)
    assert np.all(np.diff(rows) > 0)
    assert 0 <= rows.min() <= rows.max() < n_rows
    assert_array_equal(draw_rows(KEYS[7:8], n_rows, n_draws, None, False), rows[7:8])


@pytest.mark.parametrize(
    "weights",
    [[1, 1, 1], [1, 1, 1, 1, 1], [1, 2, 3, 9], [2, 3, 3, 4, 4, 4]],
    ids=["even, most rows", "even, few rows", "one heavy", "none heavy"],
)
def test_pairs_are_as_likely_as_when_drawn_one_after_the_other(weights):
    n_rows, p = len(weights), np.divide(weights, sum(weights))
    rows = draw_rows(KEYS, n_rows, 2, np.array(weights, dtype=float), with_replacement=False)
    pairs = list(combinations(range(n_rows), 2))
    expected = [p[i] * p[j] * (1 / (1 - p[i]) + 1 / (1 - p[j])) * len(KEYS) for i, j in pairs]
    found = [np.all(rows == pair, axis=1).sum() for pair in pairs]
    assert stats.chisquare(found, expected).pvalue > 0.001


def test_rows_of_almost_no_weight_are_drawn_when_no_others_are_left():
    rows = draw_rows(KEYS[:5], 1000, 10, np.r_[1e300, np.full(999, 1e-300)], False)
    assert_array_equal(rows[:, 0], 0)
    assert len(np.unique(rows)) > 30


def test_with_replacement_each_draw_follows_the_weights():
    rows = draw_rows(KEYS, 3, 5, np.array([1.0, 3.0, 6.0]), with_replacement=True)
    expected = np.array([0.1, 0.3, 0.6]) * rows.size
    assert stats.chisquare(np.bincount(rows.ravel()), expected).pvalue > 0.001
