"""Weights of trees and of features, and the selection of cheap features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

from gpuforest import RandomForestClassifier
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import MAX_CODES
from gpuforest.engine import feature_scores
from gpuforest.inspection import oob_curve
from gpuforest.variants import (
    FeatureCostSelector,
    FeatureWeightedForestClassifier,
    TreeWeightedForestClassifier,
)

X, Y = make_classification(200, 8, n_informative=4, n_classes=3, shuffle=False, random_state=0)
WEATHER = "SHHF- SHHT- OHHF+ RMHF+ RCNF+ RCNT- OCNT+ SMHF- SCNF+ RMNF+ SMNT+ OMHT+ OHNF+ RMHT-"


def roots(model):
    forest = model._forest.on_host()
    features = forest.branches.feature[forest.split_start[:-1]]
    return np.bincount(features, minlength=model.n_features_in_) / len(features)


def test_a_strong_tree_outvotes_two_weak_ones():
    model = TreeWeightedForestClassifier(3, voting="hard", random_state=0).fit(X, Y)
    model.tree_weights_ = np.array([0.9, 0.4, 0.4]) / 1.7
    first, second, third = (tree.predict(X).astype(int) for tree in model)
    row = np.flatnonzero((first != second) & (second == third))[0]
    assert model.predict(X)[row] == first[row]
    assert model.predict_proba(X)[row, first[row]] == pytest.approx(0.529, abs=5e-4)


def test_trees_weigh_their_accuracy_out_of_bag_less_the_row_that_is_scored(device):
    options = {"exponent": 3, "max_depth": 4, "oob_score": True, "random_state": 0}
    model = TreeWeightedForestClassifier(25, device=device, **options).fit(X, Y)
    is_out = np.array([~np.isin(np.arange(200), rows) for rows in model.estimators_samples_])
    shares = np.array([tree.predict_proba(X) for tree in model])
    is_right = (shares.argmax(axis=2) == Y) & is_out
    accuracies = is_right.sum(axis=1) / is_out.sum(axis=1)
    assert_allclose(model.tree_accuracies_, accuracies)
    assert_allclose(model.predict_proba(X), np.average(shares, 0, accuracies**3))
    others = (is_right.sum(1, keepdims=True) - is_right) / (is_out.sum(1, keepdims=True) - 1)
    says = (others**3 * is_out)[:, :, None]
    assert_allclose(model.oob_decision_function_, (shares * says).sum(axis=0) / says.sum(axis=0))
    assert oob_curve(model, X, Y)[-1] == pytest.approx(1 - model.oob_score_)


def test_with_groups_a_row_is_scored_by_the_accuracy_on_the_other_groups(device):
    groups, options = np.arange(200) // 10, {"oob_score": True, "random_state": 0}
    model = TreeWeightedForestClassifier(25, exponent=3, max_depth=4, device=device, **options)
    model.fit(X, Y, groups=groups)
    is_out = np.array([~np.isin(np.arange(200), rows) for rows in model.estimators_samples_])
    shares = np.array([tree.predict_proba(X) for tree in model])
    is_right, is_other = (shares.argmax(axis=2) == Y) & is_out, (groups != groups[:, None]) * 1
    says = ((is_right @ is_other / (is_out @ is_other)) ** 3 * is_out)[:, :, None]
    assert_allclose(
        model.oob_decision_function_, (shares * says).sum(axis=0) / says.sum(axis=0), atol=1e-12
    )
    assert oob_curve(model, X, Y)[-1] == pytest.approx(1 - model.oob_score_)


def test_the_weather_has_its_known_chi_squares():
    frame = pd.DataFrame([list(row) for row in WEATHER.split()], columns=list("othwy"))
    model = FeatureWeightedForestClassifier(2, bootstrap=False).fit(frame.iloc[:, :4], frame["y"])
    root = np.sqrt([3.5467, 0.5704, 2.8, 0.9333])
    assert_allclose(model.feature_weights_, 0.99 * root / root.sum() + 0.01 / 4, atol=1e-5)


def test_each_tree_scores_its_own_distinct_rows_in_ten_bins(device):
    model = FeatureWeightedForestClassifier(3, random_state=0, device=device).fit(X, Y)
    bins, weights = X.argsort(axis=0).argsort(axis=0) // 20, []
    for rows in map(np.unique, model.estimators_samples_):
        tables = [stats.contingency.crosstab(x, Y[rows]).count for x in bins[rows].T]
        root = np.sqrt([stats.chi2_contingency(x, correction=False)[0] for x in tables])
        weights.append(0.99 * root / root.sum() + 0.01 / 8)
    assert_allclose(model.feature_weights_, np.mean(weights, axis=0), rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_p_values_are_those_of_scipy_at_any_offset_and_with_gaps(form):
    table = np.where(np.abs(X) < 0.5, 0, X)
    table[:, 5], table[:, 6], table[::7, 1] = np.arange(200) % 4, 2.0, np.nan
    expected = [
        stats.f_oneway(*(x[(k == Y) & ~np.isnan(x)] for k in range(3)))[1] for x in table.T[:5]
    ]
    expected += [stats.chi2_contingency(stats.contingency.crosstab(table[:, 5], Y).count)[1], 1]
    table[:, 0] += 1e8
    rows = feature_scores.Rows.of(Y.astype(np.int32), 3, np.ones((200, 1), dtype=np.int32))
    codes = ArrayBackend().encode(form(table[:, :7]), MAX_CODES)
    found = feature_scores.p_values(codes, np.arange(7) == 5, rows, Workers())
    assert_allclose(found[0], expected, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 0.005, 1e200])
def test_the_scale_of_sample_weights_is_no_evidence(scale):
    model = FeatureWeightedForestClassifier(1, feature_weights="f_test", bootstrap=False)
    expected = model.set_params(backend="array").fit(X, Y).feature_weights_
    assert_allclose(model.fit(X, Y, np.full(200, scale)).feature_weights_, expected)


def test_enriched_weights_follow_the_false_discovery_rate():
    weights = np.array([999, 1 / 0.02 - 1, 1 / 0.4 - 1, 0.001])
    found = feature_scores.enriched_weights(np.array([[0, 0.01, 0.3, 1]]))
    assert_allclose(found[0], weights / weights.sum())


@pytest.mark.parametrize("scores", ["chi2", "f_test"])
def test_a_sparse_table_gives_the_forest_of_its_dense_form(scores):
    table = np.where(np.abs(X) < 1, 0, X)
    model = FeatureWeightedForestClassifier(5, feature_weights=scores, random_state=0)
    expected = model.fit(table, Y).predict_proba(X)
    assert_array_equal(model.fit(sparse.csr_array(table), Y).predict_proba(X), expected)


@pytest.mark.parametrize("scores", ["chi2", "f_test"])
def test_scores_of_a_wide_table_do_not_leak_into_the_out_of_bag_score(scores):
    rng, found = np.random.default_rng(0), []
    for seed in range(4):
        model = FeatureWeightedForestClassifier(
            30, feature_weights=scores, oob_score=True, random_state=seed
        )
        found.append(model.fit(rng.normal(size=(60, 2000)), np.arange(60) % 2).oob_score_)
    assert 0.35 < np.mean(found) < 0.6


def test_enriching_finds_few_features_among_many(device):
    table = np.random.default_rng(0).normal(size=(120, 1000))
    y = np.arange(120) % 2
    table[:, :4] += 1.2 * y[:, None]
    options = {"oob_score": True, "random_state": 0, "device": device}
    model = FeatureWeightedForestClassifier(40, feature_weights="f_test", **options).fit(table, y)
    assert model.oob_score_ > RandomForestClassifier(40, **options).fit(table, y).oob_score_ + 0.1


def test_roots_are_drawn_in_proportion_and_never_at_weight_zero(device):
    options = {"max_features": 1, "max_depth": 1, "random_state": 0, "device": device}
    model = FeatureWeightedForestClassifier(3000, feature_weights=[1, 1 / 2, 0, 1 / 4], **options)
    found = roots(model.fit(X[:40, :4], np.arange(40) % 2))
    assert_allclose(found, np.array([4, 2, 0, 1]) / 7, atol=0.025)
    assert found[2] == 0


def test_candidates_are_drawn_without_replacement():
    table, y = np.c_[X[:40, :2], np.arange(40) % 2], np.arange(40) % 2
    options = {"feature_weights": [4, 2, 1], "max_features": 2, "random_state": 0}
    found = roots(FeatureWeightedForestClassifier(3000, **options).fit(table, y))[2]
    assert found == pytest.approx(1 / 7 + 4 / 7 / 3 + 2 / 7 / 5, abs=0.025)


def test_the_nodes_of_one_tree_differ_on_a_wide_table():
    rng = np.random.default_rng(0)
    options = {"feature_weights": 1 + rng.random(3000), "max_features": 1, "random_state": 0}
    model = FeatureWeightedForestClassifier(1, **options).fit(
        rng.random((300, 3000)), np.arange(300) % 2
    )
    features = model[0].tree_.feature
    assert len(set(features[features >= 0])) > 0.7 * np.count_nonzero(features >= 0)


@pytest.mark.parametrize("costs", [[1, 100], [100, 1]])
def test_of_two_identical_columns_the_cheap_one_is_selected(costs, device):
    selector = FeatureCostSelector(costs, n_estimators=20, random_state=0, device=device)
    assert selector.fit(X[:, [0, 0]], X[:, 0] > 0).get_support().tolist() == [x == 1 for x in costs]
    assert selector.cost_ == 1


def test_the_curve_holds_each_prefix_and_decides_the_selection():
    costs, options = np.array([1, 2, 50, 1, 3, 3, 2, 1]), {"n_estimators": 30, "random_state": 0}
    selector = FeatureCostSelector(costs, tol=0.03, **options).fit(X, Y)
    sizes, totals, errors = selector.curve_
    assert_array_equal(totals, np.cumsum(costs[selector.ranking_]))
    plain = RandomForestClassifier(oob_score=True, **options).fit(X[:, selector.ranking_[:3]], Y)
    assert errors[2] == pytest.approx(1 - plain.oob_score_)
    assert selector.n_features_ == sizes[errors <= errors.min() + 0.03 + 1e-9][0]
    sizes, totals, errors = selector.set_params(budget=5).fit(X, Y).curve_
    assert costs[selector.get_support()].sum() <= 5
    assert selector.n_features_ == sizes[errors[totals <= 5].argmin()]


def test_a_frame_keeps_its_types_through_the_selector():
    frame = pd.DataFrame({"noise": X[:, 7], "kind": pd.Categorical(np.array(list("abc"))[Y])})
    selector = FeatureCostSelector({"kind": 2, "noise": 1}, n_estimators=20, random_state=0)
    assert make_pipeline(selector, RandomForestClassifier(5)).fit(frame, Y).score(frame, Y) == 1
    pd.testing.assert_frame_equal(selector.transform(frame), frame[["kind"]])
    assert selector.get_feature_names_out().tolist() == ["kind"]


@pytest.mark.filterwarnings("error")
def test_weights_are_warned_of_only_where_they_differ_and_cannot_steer_the_draw():
    model = FeatureWeightedForestClassifier(1, max_features=4)
    model.set_params(feature_weights=[1, 1, 1, 0, 0, 0, 0, 0]).fit(X, Y)
    with pytest.warns(UserWarning, match="all 3 usable features"):
        model.set_params(feature_weights=[1, 9, 1, 0, 0, 0, 0, 0]).fit(X, Y)


def test_costs_that_cannot_steer_the_draw_are_warned_of():
    with pytest.warns(UserWarning, match="feature_costs only breaks ties"):
        FeatureCostSelector([1, 2], n_estimators=5, max_features=None).fit(X[:, :2], Y)
