"""Nodes, leaf limits and pruning with every criterion, several outputs and constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree

import gpuforest as gf
from grown import noisy_table

X, Y = noisy_table()
WEIGHTS = np.random.default_rng(1).uniform(1, 9, len(Y))
BOTH = np.stack([Y, 9 * X[:, 3]], axis=1)
LABELS = np.stack([np.digitize(Y, [-3, 3]), X[:, 3] + X[:, 2] > 0], axis=1)
CASES = pytest.mark.parametrize(
    ("name", "options", "y"),
    [
        ("DecisionTreeRegressor", {"criterion": "poisson"}, np.exp(Y / 10) * 30),
        ("DecisionTreeRegressor", {"criterion": "absolute_error"}, Y),
        ("DecisionTreeRegressor", {"criterion": "absolute_error"}, BOTH),
        ("DecisionTreeRegressor", {}, BOTH),
        ("DecisionTreeRegressor", {"monotonic_cst": [1, -1, 0, 0]}, Y),
        ("DecisionTreeClassifier", {"criterion": "entropy"}, LABELS),
        ("DecisionTreeClassifier", {}, LABELS),
    ],
)


def pair(name, **options):
    return (getattr(library, name)(min_samples_leaf=20, **options) for library in (gf, tree))


@CASES
def test_nodes_are_scikit_learns(name, options, y):
    ours, theirs = (x.fit(X, y, WEIGHTS).tree_ for x in pair(name, **options, max_depth=3))
    for field in "children_right", "feature", "value", "impurity", "weighted_n_node_samples":
        assert_allclose(getattr(ours, field), getattr(theirs, field), 1e-6, 1e-9, err_msg=field)


@CASES
def test_the_best_leaves_are_scikit_learns(name, options, y, device):
    ours, theirs = pair(name, **options, max_leaf_nodes=6)
    ours.set_params(device=device).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict(X), theirs.fit(X, y, WEIGHTS).predict(X), rtol=1e-6)


@CASES
def test_the_pruning_path_and_its_trees_are_scikit_learns(name, options, y, device):
    ours, theirs = pair(name, **options, max_depth=3)
    ours.set_params(device=device)
    found, expected = (x.cost_complexity_pruning_path(X, y, WEIGHTS) for x in (ours, theirs))
    assert_allclose(found.ccp_alphas, expected.ccp_alphas, rtol=1e-5)
    assert_allclose(found.impurities, expected.impurities, rtol=1e-6)
    ours.set_params(ccp_alpha=found.ccp_alphas[2]).fit(X, y, WEIGHTS)
    # Rounding may put scikit-learn on either side of its own alpha.
    theirs.set_params(ccp_alpha=expected.ccp_alphas[2] * 1.000001).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)


def test_each_output_has_its_own_hard_vote():
    model = gf.RandomForestClassifier(5, min_samples_leaf=4, voting="hard").fit(X, LABELS)
    votes = np.array([member.predict(X) for member in model.estimators_], dtype=int)
    for output, shares in enumerate(model.predict_proba(X)):
        assert_array_equal(shares, np.eye(shares.shape[1])[votes[:, :, output]].mean(axis=0))


def test_a_constrained_tree_knows_a_class_without_weight():
    model = gf.DecisionTreeClassifier(monotonic_cst=[1, 0, 0, 0]).fit(X, Y > 0, Y > 0)
    assert model.tree_.value.tolist() == [[[0.0, 1.0]]]
