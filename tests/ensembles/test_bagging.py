"""Bagging against the members that it says it has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from estimators.samples import table
from gpuforest import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestRegressor,
)

X, LABELS = table(200, 8)
QUANTITY = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
WEIGHTS = np.arange(len(X)) % 4
DRAWS = [
    {},
    {"max_samples": 0.5, "max_features": 3},
    {"bootstrap": False, "max_samples": 60, "bootstrap_features": True},
    {"bootstrap": False, "max_features": 0.5},
]


@pytest.mark.filterwarnings("ignore:When fitting")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("draws", DRAWS)
@pytest.mark.parametrize(
    "base", [DecisionTreeRegressor(max_depth=2), Ridge(), KNeighborsRegressor()], ids=repr
)
def test_each_member_is_the_base_on_its_rows_and_features(base, draws, weights, device):
    device = device if isinstance(base, DecisionTreeRegressor) else "cpu"
    model = BaggingRegressor(base, 3, random_state=0, device=device, **draws)
    model.fit(X, QUANTITY, weights)
    answers = []
    for member, rows, features in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert weights is None or weights[rows].all()
        assert model.bootstrap or len(set(rows)) == len(rows)
        answers.append(member.predict(X[:, features]))
        alone = clone(base).fit(X[rows][:, features], QUANTITY[rows])
        assert_allclose(answers[-1][rows], alone.predict(X[rows][:, features]), atol=1e-4)
    assert_allclose(model.predict(X), np.mean(answers, axis=0), atol=1e-6)


def test_bagged_trees_are_a_random_forest_of_all_features(device):
    models = (
        cls(n_estimators=4, random_state=1, device=device).fit(X, QUANTITY)
        for cls in (BaggingRegressor, RandomForestRegressor)
    )
    assert_array_equal(*(model.predict(X) for model in models))


def test_a_random_subspace_is_drawn_once_per_tree(device):
    X, y = table(300, 20)
    model = BaggingClassifier(max_features=0.5, bootstrap=False, device=device).fit(X, y)
    forest = model._forest.on_host()
    used = np.split(forest.branches.feature, forest.split_start[1:-1])
    for member, features, pool in zip(model, used, model.estimators_features_, strict=True):
        assert set(features) <= set(pool)
        assert (len(set(pool)), member.tree_.n_node_samples[0]) == (10, 300)


@pytest.mark.parametrize("base", [None, LogisticRegression()], ids=repr)
def test_out_of_bag_rows_get_the_members_that_did_not_draw_them(base, device):
    device = "cpu" if base else device
    model = BaggingClassifier(base, 4, max_features=5, oob_score=True, device=device)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.fit(X, LABELS)
    is_out = np.array([~np.isin(range(len(X)), rows) for rows in model.estimators_samples_])
    pairs = zip(model, model.estimators_features_, strict=True)
    shares = np.array([member.predict_proba(X[:, features]) for member, features in pairs])
    with np.errstate(invalid="ignore"):
        expected = (shares * is_out[..., None]).sum(axis=0) / is_out.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected, atol=1e-6)
    assert model.oob_score_ == np.mean((expected.argmax(axis=1) == LABELS)[is_out.any(axis=0)])


def test_coin_flips_are_learned_but_not_predicted_out_of_bag(device):
    X, y = table(2000)[0], np.arange(2000) % 2
    model = BaggingClassifier(n_estimators=30, oob_score=True, random_state=0, device=device)
    assert model.fit(X, y).score(X, y) > 0.99
    assert model.oob_score_ == pytest.approx(0.5, abs=0.04)
    n_in = np.mean([len(set(rows)) for rows in model.estimators_samples_])
    assert 1 - n_in / 2000 == pytest.approx(0.368, abs=0.005)


@pytest.mark.parametrize("base", [None, LogisticRegression()], ids=repr)
def test_a_warm_start_equals_one_fit(base, device):
    device = "cpu" if base else device
    whole = BaggingClassifier(base, 4, max_features=4, random_state=0, device=device)
    model = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, LABELS)
    model.set_params(n_estimators=4).fit(X, LABELS)
    assert_array_equal(model.predict_log_proba(X), whole.fit(X, LABELS).predict_log_proba(X))
    assert_array_equal(model.estimators_samples_, whole.estimators_samples_)


@pytest.mark.parametrize("base", [None, Ridge()], ids=repr)
def test_several_targets_are_predicted_side_by_side(base, device):
    model = BaggingRegressor(base, 3, device="cpu" if base else device).fit(X, X[:, :2])
    assert model.score(X, X[:, :2]) > 0.9


def test_a_setting_that_cannot_reach_the_base_is_reported():
    with pytest.raises(ValueError, match="Set max_bins on that estimator"):
        BaggingClassifier(DecisionTreeClassifier(), max_bins=16).fit(X, LABELS)
    with pytest.warns(UserWarning, match="no effect on Ridge"):
        BaggingRegressor(Ridge(), device="cuda").fit(X, QUANTITY)
