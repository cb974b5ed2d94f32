"""Sample weights, class weights, and the out-of-bag estimates that they could spoil."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score, mean_absolute_error, r2_score
from sklearn.tree import DecisionTreeClassifier

import gpuforest
from estimators.samples import (
    CLASSIFIERS,
    FORESTS,
    assert_same_trees,
    column,
    draws_per_tree,
    one_tree,
    output,
    rows_per_tree,
    table,
)
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor


@pytest.mark.parametrize("cls", [*FORESTS, IsolationForest])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_of_zero_weight_act_as_absent(cls, bootstrap, device):
    X, y = table()
    weights = np.arange(len(X)) % 3 * 0.7
    kept = weights > 0
    model = cls(n_estimators=3, bootstrap=bootstrap, random_state=0, device=device)
    without = clone(model).fit(X[kept], y[kept], weights[kept])
    assert_same_trees(model.fit(X, y, weights), without)


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("way", ["class_weight", "sample_weight", "balanced"])
def test_a_class_of_zero_weight_acts_as_absent_but_keeps_its_column(cls, way, device):
    X, y = table()
    model = cls(5, random_state=0, device=device, class_weight=way if way == "balanced" else None)
    without = clone(model).fit(X[y != 1], y[y != 1])
    if way == "class_weight":
        model.set_params(class_weight={1: 0}).fit(X, y)
    else:
        model.fit(X, y, y != 1)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, axis=1))


@pytest.mark.parametrize("cls", FORESTS)
def test_without_bootstrap_a_whole_weight_repeats_its_row(cls, device):
    X, y = table(60)
    counts = np.arange(60) % 4
    model = cls(3, bootstrap=False, max_depth=4, random_state=0, device=device)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(output(model.fit(X, y, counts), X), output(repeated, X), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 2.0**40, 1e300])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_the_scale_of_the_weights_does_not_matter(scale, bootstrap, device):
    X, y = table()
    weights = np.random.default_rng(0).integers(1, 1000, size=len(X))
    model = one_tree(RandomForestClassifier, device, bootstrap=bootstrap, min_samples_leaf=20)
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    assert_allclose(model.fit(X, y, weights * scale).predict_proba(X), expected, atol=1e-12)


def test_a_tiny_positive_weight_still_counts(device):
    model = one_tree(RandomForestClassifier, device).fit([[0], [1]], [0, 1], [1e200, 1e-200])
    assert_array_equal(model.predict_proba([[0], [1]]), np.eye(2))


def test_with_bootstrap_a_weight_is_the_chance_of_a_draw(device):
    model = RandomForestClassifier(1, max_samples=100_000, random_state=0, device=device)
    model.fit(np.ones((3, 1)), [0, 1, 2], [0.1, 0.3, 0.6])
    assert_allclose(model.predict_proba([[1]])[0], [0.1, 0.3, 0.6], atol=0.01)


def test_a_share_of_max_samples_is_of_the_rows_kept_and_not_of_their_weight(device):
    weights = np.repeat([0, 1 / 100], 100)
    model = RandomForestRegressor(3, max_samples=0.5, device=device).fit(*table(200), weights)
    assert_array_equal(draws_per_tree(model), 50)


@pytest.mark.parametrize("class_weight", [{0: 5.0, 2: 0.25}, "balanced", "balanced_subsample"])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 9, 600)], ids=["plain", "weighted"])
def test_class_weights_enter_the_criterion_as_in_scikit_learn(class_weight, weights, device):
    X, y = table(600)
    limits = {"min_samples_leaf": 30, "min_weight_fraction_leaf": 0.04}
    ours = one_tree(RandomForestClassifier, device, max_bins=None, **limits)
    ours.set_params(class_weight=class_weight).fit(X, y, weights)
    if isinstance(class_weight, str):
        class_weight = dict(enumerate(1 / np.bincount(y, weights)))
    theirs = DecisionTreeClassifier(class_weight=class_weight, **limits).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_balanced_subsample_evens_out_the_classes_within_each_tree(device):
    X, y = np.ones((100, 1)), np.repeat([0, 1, 2], [70, 20, 10])
    model = RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0)
    assert_allclose(model.set_params(device=device).fit(X, y).predict_proba([[1]]), 1 / 3)


def test_class_weight_may_list_a_class_that_a_fold_lacks(device):
    model = one_tree(RandomForestClassifier, device, class_weight={"a": 3, "b": 1, "c": 9})
    assert_allclose(model.fit([[1], [1]], ["a", "b"]).predict_proba([[1]]), [[0.75, 0.25]])


@pytest.mark.parametrize("weights", [None, np.linspace(1, 3, 60)], ids=["plain", "weighted"])
def test_an_oob_prediction_averages_the_trees_that_did_not_draw_the_row(weights, device):
    # Every row has its own x and y, so a tree predicts a row's own y only if it drew that row.
    X, y = column(np.arange(60)), np.arange(60.0) ** 2
    model = RandomForestRegressor(warm_start=True, random_state=0, device=device)
    totals = [
        n * model.set_params(n_estimators=n).fit(X, y, weights).predict(X) for n in range(1, 31)
    ]
    by_tree = np.diff(np.round(totals), axis=0, prepend=0)
    expected = np.mean(by_tree, axis=0, where=by_tree != y)
    model.set_params(warm_start=False, oob_score=True).fit(X, y, weights)
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(r2_score(y, expected))


def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_score(device):
    X, y = table()
    y = y + 1000.0
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(3, oob_score=True, random_state=0, device=device).fit(X, y)
    known = ~np.isnan(model.oob_prediction_)
    assert 0.6 < known.mean() < 0.9  # 1 - 0.632 ** 3
    assert model.oob_score_ == r2_score(y[known], model.oob_prediction_[known]) > 0


def test_the_oob_score_is_nan_if_no_row_is_ever_out_of_bag(device):
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestClassifier(3, oob_score=True, device=device).fit([[1]], [0])
    assert np.isnan(model.oob_score_)


def test_rows_of_zero_weight_get_all_trees_oob_and_stay_out_of_the_score(device):
    X, y = table()
    kept = np.arange(len(X)) % 4 > 0
    model = RandomForestClassifier(30, oob_score=True, random_state=0, device=device)
    without = clone(model).fit(X[kept], y[kept])
    model.fit(X, y, kept)
    assert_array_equal(model.oob_decision_function_[kept], without.oob_decision_function_)
    assert_array_equal(model.oob_decision_function_[~kept], model.predict_proba(X[~kept]))
    assert model.oob_score_ == without.oob_score_


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing_leaves_minority_rows_out_of_bag(class_weight, device):
    X, _ = table(1000)
    y = np.arange(1000) % 20 == 0
    X[y] += 6
    model = RandomForestClassifier(30, class_weight=class_weight, oob_score=True, random_state=0)
    model.set_params(device=device).fit(X, y)
    assert np.mean(model.oob_decision_function_[y, 1] > 0.5) > 0.95


def test_coin_flips_are_memorised_in_bag_and_not_out_of_bag(device):
    X, _ = table(1000)
    y = np.random.default_rng(1).integers(2, size=1000)
    model = RandomForestClassifier(50, oob_score=True, random_state=0, device=device).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.oob_score_ == pytest.approx(0.5, abs=0.05)
    assert rows_per_tree(model).mean() / 1000 == pytest.approx(1 - np.exp(-1), abs=0.005)


def test_a_callable_oob_score_gets_the_truth_and_the_prediction(device):
    X, y = table()
    common = {"n_estimators": 30, "random_state": 0, "device": device}
    regressor = RandomForestRegressor(oob_score=mean_absolute_error, **common).fit(X, y)
    assert regressor.oob_score_ == pytest.approx(np.abs(y - regressor.oob_prediction_).mean())
    classifier = RandomForestClassifier(oob_score=f1_score, **common)
    classifier.fit(X, np.where(y, "yes", "no"))
    assert classifier.oob_score_ == f1_score(y > 0, classifier.oob_decision_function_.argmax(1))


def test_score_takes_weights(device):
    model = one_tree(RandomForestClassifier, device).fit([[0], [1]], [0, 1])
    assert model.score([[0], [1]], [0, 0], sample_weight=[3, 1]) == 0.75


def test_a_tree_balances_rows_and_a_forest_weights_as_in_scikit_learn(device):
    X, y, weights = np.zeros((4, 1)), [0, 0, 1, 1], [1, 3, 6, 0]
    options = {"class_weight": "balanced", "device": device}
    ours = gpuforest.DecisionTreeClassifier(**options).fit(X, y, weights)
    theirs = DecisionTreeClassifier(class_weight="balanced").fit(X[:3], y[:3], weights[:3])
    assert_allclose(ours.predict_proba(X[:1]), [[0.25, 0.75]])
    assert_allclose(ours.tree_.weighted_n_node_samples, theirs.tree_.weighted_n_node_samples)
    forest = RandomForestClassifier(1, bootstrap=False, **options).fit(X, y, weights)
    assert_allclose(forest.predict_proba(X[:1]), [[0.5, 0.5]])
