"""A y of several columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree
from sklearn.metrics import r2_score

from estimators.samples import assert_same_trees, small, table
from gpuforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

X, Y = table(300, seed=3)
TWO = np.c_[Y, 5 + (X[:, 2] > 0.3)]


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, RandomForestClassifier])
def test_each_output_has_classes_of_its_own(cls, device):
    y = np.array(list("abcdefg"))[TWO]
    model = small(cls, device).fit(X, y)
    assert [list(classes) for classes in model.classes_] == [list("abc"), list("fg")]
    assert (model.n_outputs_, list(model.n_classes_)) == (2, [3, 2])
    assert np.mean(model.predict(X) == y) > 0.9
    for shares, logs in zip(model.predict_proba(X), model.predict_log_proba(X), strict=True):
        assert_allclose(shares.sum(axis=1), 1)
        assert_allclose(np.exp(logs), shares)


@pytest.mark.parametrize(
    "class_weight", ["balanced", [{0: 1, 1: 2.5, 2: 7}, {5: 3, 6: 1}], [None, {5: 3}]], ids=str
)
@pytest.mark.parametrize("weights", [None, np.arange(300) % 3 + 1], ids=["even", "counts"])
def test_a_row_weighs_the_product_of_its_class_weights(class_weight, weights, device):
    if isinstance(class_weight, str) and weights is not None:
        weights = np.full(300, 0.3)
    common = {"class_weight": class_weight, "max_depth": 3, "min_samples_leaf": 10}
    ours = DecisionTreeClassifier(device=device, **common).fit(X, TWO, weights).tree_
    theirs = tree.DecisionTreeClassifier(**common).fit(X, TWO, weights).tree_
    assert_allclose(ours.weighted_n_node_samples, theirs.weighted_n_node_samples)
    assert_allclose(ours.value, theirs.value, atol=1e-9)


def test_a_class_without_weight_is_known_but_never_predicted(device):
    model = small(RandomForestClassifier, device, class_weight=[{1: 0}, {}]).fit(X, TWO)
    absent = small(RandomForestClassifier, device).fit(X[Y != 1], TWO[Y != 1])
    first, second = model.predict_proba(X)
    assert_array_equal(first, np.insert(absent.predict_proba(X)[0], 1, 0, axis=1))
    assert_array_equal(second, absent.predict_proba(X)[1])


def test_balanced_subsample_balances_each_trees_own_draws(device):
    model = small(RandomForestClassifier, device, class_weight="balanced_subsample").fit(X, TWO)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        balanced = tree.DecisionTreeClassifier(class_weight="balanced").fit(X[rows], TWO[rows])
        assert_allclose(member.tree_.value[0], balanced.tree_.value[0])


def out_of_bag_mean(model, predict):
    is_out = [np.bincount(rows, minlength=len(X)) == 0 for rows in model.estimators_samples_]
    predicted = np.array([predict(member).T for member in model.estimators_])
    return (np.einsum("t...r,tr->...r", predicted, is_out) / np.sum(is_out, axis=0)).T


def test_a_regressor_scores_every_output_out_of_bag(device):
    model = small(RandomForestRegressor, device, n_estimators=25, max_depth=3, oob_score=True)
    expected = out_of_bag_mean(model.fit(X, TWO), lambda member: member.predict(X))
    assert_allclose(model.oob_prediction_, expected, strict=True)
    assert model.oob_score_ == pytest.approx(r2_score(TWO, expected))


def test_a_classifier_is_right_out_of_bag_where_every_label_is(device):
    y = TWO % 2
    model = small(RandomForestClassifier, device, n_estimators=25, max_depth=3, oob_score=True)
    expected = out_of_bag_mean(model.fit(X, y), lambda member: np.dstack(member.predict_proba(X)))
    assert_allclose(model.oob_decision_function_, expected, strict=True)
    assert model.oob_score_ == np.mean(np.all(expected.argmax(axis=1) == y, axis=1))


def test_a_warm_start_adds_the_trees_of_a_fresh_fit(device):
    model = small(RandomForestClassifier, device, n_estimators=2, warm_start=True).fit(X, TWO)
    fresh = small(RandomForestClassifier, device).fit(X, TWO)
    assert_same_trees(model.set_params(n_estimators=4).fit(X, TWO), fresh)
    with pytest.raises(ValueError, match="y holds other values"):
        model.fit(X, TWO[:, 0])
    model = small(RandomForestRegressor, device, warm_start=True).fit(X, 0 * TWO)
    with pytest.raises(ValueError, match="y had 2 columns and now has 1"):
        model.set_params(n_estimators=5).fit(X, 0 * Y)


@pytest.mark.parametrize("dtypes", ["Int64", "boolean", {0: bool}], ids=str)
def test_a_frame_of_labels_comes_back_as_numbers_that_can_be_scored(dtypes):
    rows, labels = [[0], [1], [2]], np.array([[0, 1], [1, 1], [1, 0]])
    y = pd.DataFrame(labels).astype(dtypes)
    model = DecisionTreeClassifier().fit(rows, y)
    assert model.predict(rows).dtype.kind in "bi"
    assert model.score(rows, y) == model.score(rows, sparse.csr_array(labels)) == 1


def test_labels_that_are_python_numbers_can_be_scored():
    rows, y = [[0], [1]], np.array([7, -2], dtype=object)
    assert DecisionTreeClassifier().fit(rows, y).score(rows, y) == 1


@pytest.mark.parametrize("dtype", ["string", "category", object])
@pytest.mark.parametrize("weights", [None, [1, 2, 3]])
def test_a_missing_class_in_a_score_is_named_by_its_row(dtype, weights):
    rows = [[0], [1], [2]]
    model = DecisionTreeClassifier(backend="array").fit(rows, ["a", "b", "a"])
    with pytest.raises(ValueError, match="no class in row 1"):
        model.score(rows, pd.Series(["a", None, "a"], dtype=dtype), weights)
