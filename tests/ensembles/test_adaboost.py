"""AdaBoost against worked examples, and against scikit-learn where cuts are exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier

from estimators.samples import column, table
from gpuforest import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier
from gpuforest.engine.combine import weighted_median

X, LABELS = table(300)


def test_three_stumps_learn_the_ten_points(device):
    x, y = column(np.arange(10)), [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    model = AdaBoostClassifier(n_estimators=3, device=device).fit(x, y)
    assert_allclose(model.estimator_errors_, [0.3, 0.21429, 0.18182], atol=1e-5)
    assert_allclose(model.estimator_weights_, [0.8473, 1.2993, 1.5041], atol=1e-4)
    assert_array_equal(model.predict(x), y)
    # Stagewise fitting of the exponential loss takes half of each weight.
    halved = AdaBoostClassifier(n_estimators=1, learning_rate=0.5, device=device).fit(x, y)
    assert_allclose(halved.estimator_weights_, [0.4236], atol=1e-4)


def test_more_classes_add_to_each_weight(device):
    model = AdaBoostClassifier(n_estimators=3, device=device).fit(*load_iris(return_X_y=True))
    assert_allclose(model.estimator_errors_, [0.33333, 0.18, 0.11412], atol=1e-5)
    assert_allclose(model.estimator_weights_, [1.38629, 2.20949, 2.74246], atol=1e-5)


@pytest.mark.parametrize("y", [LABELS > 0, np.array(["b", "c", "a"])[LABELS]], ids=["two", "three"])
@pytest.mark.parametrize("base", [DecisionTreeClassifier, tree.DecisionTreeClassifier])
def test_exact_cuts_give_scikit_learns_votes(base, y, device):
    weights = np.random.default_rng(0).lognormal(size=len(X))
    limits = {"max_depth": 2, "min_samples_leaf": 20, "class_weight": {y[0].item(): 2}}
    rounds = {"n_estimators": 5, "learning_rate": 0.7}
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(**limits), **rounds)
    ours = AdaBoostClassifier(base(**limits), **rounds)
    ours.set_params(device=device if base is DecisionTreeClassifier else "cpu")
    for model in (ours, theirs):
        model.fit(X, y, weights)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    for name in ("decision_function", "predict_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-12)
        staged = (list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs))
        assert_allclose(*staged, atol=1e-12)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))
    assert_array_equal(ours[4].predict(X), theirs[4].predict(X))


def test_boosting_stops_at_a_perfect_member_and_refuses_a_useless_one(device):
    model = AdaBoostClassifier(n_estimators=3, device=device).fit(column([0, 1]), ["a", "b"])
    assert len(model) == 1
    assert_array_equal([model.estimator_weights_, model.estimator_errors_], [[1, 0, 0], [0, 1, 1]])
    with pytest.raises(ValueError, match="worse than random"):
        model.fit(column([0, 0]), ["a", "b"])
    with pytest.raises(ValueError, match="doesn't support sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(X, LABELS)


class Zero(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.drawn_ = y
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_r2_reweighs_by_relative_error():
    errors = np.array([0.0, 1, 2, 4])
    y = np.repeat(errors, 10_000)
    model = AdaBoostRegressor(Zero(), n_estimators=2, random_state=0).fit(column(y), y)
    weights = [0.2230, 0.2375, 0.2528, 0.2867]
    assert_allclose(model.estimator_errors_, [0.4375, weights @ errors / 4], atol=1e-4)
    assert_allclose(model.estimator_weights_[0], 0.2513, atol=1e-4)
    assert_allclose([np.mean(model[1].drawn_ == error) for error in errors], weights, atol=0.01)
    assert weighted_median(np.array([[1.0, 2, 10]]), np.array([[1, 1, 1.5]])) == 2


@pytest.mark.parametrize(
    ("loss", "formula"),
    [("linear", np.abs), ("square", np.square), ("exponential", lambda r: 1 - np.exp(-r))],
)
def test_r2_predicts_the_weighted_median_of_its_trees(loss, formula, device):
    y = X[:, 0] * 3 + X[:, 1]
    model = AdaBoostRegressor(n_estimators=6, loss=loss, random_state=0, device=device).fit(X, y)
    answers = np.array([member.predict(X) for member in model])
    errors = abs(answers[0] - y)
    assert_allclose(model.estimator_errors_[0], formula(errors / errors.max()).mean())
    for n, staged in enumerate(model.staged_predict(X), 1):
        says = model.estimator_weights_[:n]
        expected = np.quantile(answers[:n], 0.5, axis=0, method="inverted_cdf", weights=says)
        assert_array_equal(staged, expected)
    assert_array_equal(model.predict(X), staged)
