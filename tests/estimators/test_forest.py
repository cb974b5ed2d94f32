"""What a forest is made of, how its trees vote, and the laws that its random choices obey."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from estimators.samples import ENSEMBLES, FORESTS, column, output, root_splits, small, table
from gpuforest import (
    ExtraTreesClassifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)


@pytest.mark.parametrize("cls", FORESTS)
def test_a_forest_is_the_sum_of_its_estimators(cls, device):
    X, y = table()
    model = small(cls, device, max_depth=3).fit(X, y)
    trees = model.set_params(max_depth=9).estimators_
    assert {(type(tree), tree.max_depth) for tree in trees} == {(type(model.estimator_), 3)}
    assert cls()
    assert (len(model), list(model), model[-1]) == (4, trees, trees[3])
    assert_allclose(np.mean([output(tree, X) for tree in trees], axis=0), output(model, X))
    assert_array_equal(np.transpose([tree.apply(X) for tree in trees]), model.apply(X))
    paths, bounds = model.decision_path(X)
    assert (paths != sparse.hstack([tree.decision_path(X) for tree in trees])).nnz == 0
    assert_array_equal(np.diff(bounds), [tree.tree_.node_count for tree in trees])


def test_looking_at_the_trees_leaves_the_pickle_as_it_was(device):
    model = small(RandomForestRegressor, device).fit(*table())
    size = len(pickle.dumps(model))
    assert model.estimators_[0] is model.estimators_[0]
    assert model.estimators_[0].tree_.node_count > 1
    assert len(pickle.dumps(model)) == size


@pytest.mark.parametrize("cls", ENSEMBLES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_estimators_samples_are_the_rows_in_each_trees_leaves(cls, is_weighted, device):
    X, y = table(600)
    weights = np.random.default_rng(0).integers(2, size=600) * 3.0 if is_weighted else None
    if is_weighted and cls in (RandomForestClassifier, RandomForestRegressor, IsolationForest):
        weights[:100] *= 2
    model = small(cls, device).fit(X, y, weights)
    if is_weighted:
        weights[:] = 1  # the model must not have kept the caller's array
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        nodes, passed = tree.tree_, tree.decision_path(X).toarray()
        assert_array_equal(passed[np.unique(rows)].sum(axis=0), nodes.n_node_samples)
        weight = nodes.weighted_n_node_samples
        assert_allclose(passed[rows].mean(axis=0), weight / weight[0])


def test_each_tree_of_a_warm_start_keeps_the_parameters_of_its_own_fit(device):
    X, y = table()
    model = RandomForestClassifier(1, max_samples=50, warm_start=True, device=device).fit(X, y)
    model.set_params(n_estimators=3, max_samples=80, criterion="entropy").fit(X, y)
    assert list(map(len, model.estimators_samples_)) == [50, 80, 80]
    assert [tree.tree_.impurity[0] > 1 for tree in model.estimators_] == [False, True, True]


def test_a_warm_start_refuses_trees_that_do_not_mix(device):
    model = small(RandomForestRegressor, device, warm_start=True).fit(*table())
    with pytest.raises(ValueError, match="cannot mix plain trees"):
        model.set_params(n_estimators=5, criterion="absolute_error").fit(*table())


def test_isolation_trees_take_their_own_features(device):
    X, _ = table(300, 10)
    model = small(IsolationForest, device, max_features=3).fit(X)
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    exponents = [tree.predict(X[:, features]) for tree, features in members]
    assert_allclose(-np.exp2(np.mean(exponents, axis=0)), model.score_samples(X))


def test_a_bootstrap_leaves_out_a_share_of_one_over_e(device):
    X = table(1000)[0]
    y = np.random.default_rng(1).permutation(1000) % 2
    model = RandomForestClassifier(60, oob_score=True, random_state=0, device=device).fit(X, y)
    left_out = [1 - len(set(rows)) / 1000 for rows in model.estimators_samples_]
    assert np.mean(left_out) == pytest.approx(0.368, abs=0.005)
    assert model.oob_score_ == pytest.approx(0.5, abs=0.05)
    assert model.score(X, y) > 0.99


def test_hard_voting_gives_each_tree_one_vote_also_out_of_bag(device):
    X, y = table()
    common = {"n_estimators": 30, "max_depth": 2, "oob_score": True}
    model = small(RandomForestClassifier, device, voting="hard", **common).fit(X, y)
    votes = np.array([np.eye(3)[tree.predict(X).astype(int)] for tree in model.estimators_])
    assert_allclose(model.predict_proba(X), votes.mean(axis=0))
    is_out = np.array([np.bincount(rows, minlength=200) == 0 for rows in model.estimators_samples_])
    expected = (votes * is_out[:, :, None]).sum(axis=0) / is_out.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected)
    soft = small(RandomForestClassifier, device, **common).fit(X, y)
    assert_array_equal(model.set_params(voting="soft").predict_proba(X), soft.predict_proba(X))


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("n_cuts", [1, 4])
def test_the_best_of_a_few_random_cuts_lies_as_near_as_chance_has_it(cls, n_cuts, device):
    x = np.linspace(0, 1, 200)
    model = cls(1000, n_split_candidates=n_cuts, bootstrap=False, max_depth=1, random_state=0)
    _, thresholds = root_splits(model.set_params(device=device).fit(column(x), x > 0.5))
    assert np.abs(thresholds - 0.5).mean() == pytest.approx(0.5 / (n_cuts + 1), abs=0.012)


def test_extra_trees_cut_evenly_over_a_skewed_feature(device):
    x = np.exp(np.linspace(0, 8, 300))
    model = ExtraTreesClassifier(1000, max_depth=1, random_state=0, device=device)
    _, thresholds = root_splits(model.fit(column(x), np.arange(300) % 2))
    assert stats.kstest(thresholds, stats.uniform(x[0], x[-1] - x[0]).cdf).pvalue > 0.001


def test_y_just_within_the_limit_is_predicted(device):
    y = np.array([-1.79e307, 1.79e307])
    model = RandomForestRegressor(10, bootstrap=False, device=device).fit(column([0, 1]), y)
    assert_allclose(model.predict(column([0, 1])), y)
