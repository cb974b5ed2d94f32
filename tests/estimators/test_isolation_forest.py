"""The isolation forest against the paper's formulas and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble

from estimators.samples import (
    assert_same_trees,
    column,
    draws_per_tree,
    forest_of,
    root_splits,
    rows_per_tree,
    table,
)
from gpuforest import IsolationForest


@pytest.mark.parametrize("seed", [0, 1])
def test_one_odd_row_among_256_gets_the_papers_score(seed, device):
    model = IsolationForest(random_state=seed, device=device).fit(column([0] * 255 + [1]))
    assert_allclose(model.score_samples([[1], [0]]), [-0.93458, -0.46754], atol=1e-5)
    assert_allclose(model.decision_function([[1], [0]]), [-0.43458, 0.03246], atol=1e-5)
    assert_array_equal(model.predict([[1], [0]]), [-1, 1])


@pytest.mark.parametrize("n_rows", [1, 2, 3, 100, 1000])
def test_identical_rows_score_exactly_a_half_and_are_no_anomalies(n_rows, device):
    X = np.ones((n_rows, 3))
    model = IsolationForest(device=device).fit(X)
    assert_array_equal(model.score_samples(X), -0.5)
    assert_array_equal(model.predict(X), 1)


@pytest.mark.parametrize(
    "parameters", [{}, {"bootstrap": True}, {"max_features": 0.5}, {"max_samples": 0.05}], ids=str
)
def test_scores_are_scikit_learns_but_for_chance(parameters, device):
    X = table(1000)[0] ** 3
    ours = IsolationForest(n_estimators=2000, random_state=0, device=device, **parameters).fit(X)
    theirs = ensemble.IsolationForest(n_estimators=150, random_state=0, **parameters).fit(X)
    assert np.abs(ours.score_samples(X) - theirs.score_samples(X)).mean() < 0.01
    assert ours.max_samples_ == theirs.max_samples_


def test_thresholds_are_even_over_the_values(device):
    x = np.exp(np.linspace(0, 8, 16))
    model = IsolationForest(n_estimators=1000, random_state=0, device=device).fit(column(x))
    _, thresholds = root_splits(model)
    assert stats.kstest(thresholds, stats.uniform(x[0], x[-1] - x[0]).cdf).pvalue > 0.001


def test_contamination_is_the_share_of_training_rows_called_anomalies(device):
    X, _ = table(1000)
    model = IsolationForest(contamination=0.1, device=device)
    assert np.count_nonzero(model.fit_predict(X) == -1) == 100
    assert_array_equal(model.decision_function(X), model.score_samples(X) - model.offset_)
    model.fit(X, sample_weight=X[:, 0] > 0)
    assert np.mean(model.predict(X[X[:, 0] > 0]) == -1) == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(
    ("n_rows", "given", "count"), [(1000, "auto", 256), (50, "auto", 50), (23, 7 / 23, 7)]
)
def test_each_tree_draws_max_samples_distinct_rows(n_rows, given, count, device):
    model = IsolationForest(max_samples=given, device=device).fit(table(n_rows)[0])
    assert model.max_samples_ == count
    assert_array_equal(rows_per_tree(model), count)
    assert np.diff(forest_of(model).leaf_start).max() <= 2 ** np.ceil(np.log2(count))


def test_bootstrap_draws_some_rows_twice(device):
    model = IsolationForest(bootstrap=True, device=device).fit(table(200)[0])
    assert_array_equal(draws_per_tree(model), 200)
    assert rows_per_tree(model).mean() == pytest.approx(126.6, abs=3)


def test_max_samples_beyond_the_rows_takes_them_all_with_a_warning(device):
    with pytest.warns(UserWarning, match="max_samples will be set to n_samples"):
        assert IsolationForest(max_samples=500, device=device).fit(table(50)[0]).max_samples_ == 50


def test_each_tree_keeps_to_its_own_max_features(device):
    model = IsolationForest(max_features=3, random_state=0, device=device)
    forest = forest_of(model.fit(table(300, 10)[0]))
    used = np.split(forest.branches.feature, forest.split_start[1:-1])
    assert {len(set(features)) for features in used} == {3}
    assert len(set(forest.branches.feature)) == 10


def test_weights_decide_which_rows_are_usual(device):
    X = column(np.r_[np.linspace(0, 1, 500), np.linspace(10, 11, 500)])
    model = IsolationForest(max_samples=64, random_state=0, device=device)
    light, heavy = model.fit(X, sample_weight=np.repeat([1, 100], 500)).predict([[0.5], [10.5]])
    assert (light, heavy) == (-1, 1)


def test_a_fit_reads_only_the_rows_that_it_draws(device):
    # A trillion rows: anything done for each would not end.
    X = np.broadcast_to(np.arange(4, dtype=np.int64), (10**12, 4))
    assert IsolationForest(device=device).fit(X).score_samples(X[:1]) == -0.5


def test_long_integers_of_a_long_table_stay_apart(device):
    small = np.random.default_rng(0).integers(0, 100, (50_000, 1))
    model = IsolationForest(n_estimators=5, random_state=0, device=device)
    expected = model.fit(small).score_samples(small[:100])
    assert_array_equal(model.fit(2**60 + small).score_samples(2**60 + small[:100]), expected)


def test_a_tree_does_not_depend_on_the_others_even_past_65535_values(device):
    X, _ = table(200_000, 2)
    common = {"max_samples": 30_000, "random_state": 0, "device": device}
    model = IsolationForest(n_estimators=1, warm_start=True, **common).fit(X)
    model.set_params(n_estimators=3).fit(X)
    assert_same_trees(model, IsolationForest(n_estimators=3, **common).fit(X))


def test_missing_and_infinite_values_are_scored(device):
    X, _ = table(256, 2)
    X[::10, 0], X[3, 1] = np.nan, np.inf
    scores = IsolationForest(random_state=0, device=device).fit(X).score_samples(X)
    assert np.isfinite(scores).all()
    assert scores.argmin() == 3
