"""Single trees against scikit-learn's, a search by brute force, and known values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.base import clone
from sklearn.datasets import load_iris

from estimators.samples import assert_same_trees, column, one_tree, output, table
from gpuforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
    ExtraTreesRegressor,
)

EXACT = ["children_left", "children_right", "feature", "n_node_samples", "n_classes", "node_count"]
EXACT += ["max_depth", "n_leaves", "n_features", "n_outputs", "max_n_classes"]
CLOSE = ["threshold", "value", "impurity", "weighted_n_node_samples"]


def pair(criterion, device, **parameters):
    cls = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    parameters |= {"criterion": criterion, "random_state": 0}
    return cls(device=device, **parameters), getattr(tree, cls.__name__)(**parameters)


def assert_same_nodes(ours, theirs, X):
    for name in EXACT:
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    for name in CLOSE:
        found, expected = getattr(ours.tree_, name), getattr(theirs.tree_, name)
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=name, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-9, strict=True)


def test_an_exact_regression_tree_partitions_the_rows_as_scikit_learns(device):
    X, y = table(5000, 6)
    ours, theirs = pair("squared_error", device, min_samples_leaf=20)
    y = y + np.sin(3 * X[:, 2]) + X[:, 3] * X[:, 4]
    assert_array_equal(ours.fit(X, y).apply(X), theirs.fit(X, y).apply(X), strict=True)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_tree_holds_scikit_learns_nodes(criterion, n_outputs, device):
    X, y = table(600, seed=3)
    y = y if n_outputs == 1 else np.c_[y, X[:, 2] > 0.3]
    if criterion in ("squared_error", "poisson"):
        y = (y.T + np.exp(X[:, 3] / 3)).T
    weights = np.random.default_rng(0).uniform(1, 9, size=len(X))
    models = pair(criterion, device, max_depth=3, min_samples_leaf=20)
    ours, theirs = (model.fit(X, y, weights) for model in models)
    assert_same_nodes(ours, theirs, X)
    ours, theirs = ours.tree_, theirs.tree_
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.compute_node_depths(), theirs.compute_node_depths())
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9, strict=True)
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    for normalize in (False, True):
        found, expected = (x.compute_feature_importances(normalize) for x in (ours, theirs))
        assert_allclose(found, expected, rtol=1e-5)


IMPURITY_SUMS = {
    "squared_error": lambda y: len(y) * y.var(),
    "absolute_error": lambda y: np.abs(y - np.median(y)).sum(),
    "poisson": lambda y: np.sum(y * np.log(y / y.mean())),
    "gini": lambda y: len(y) - np.sum(np.bincount(y) ** 2) / len(y),
    "entropy": lambda y: -np.log2(np.bincount(y)[y] / len(y)).sum(),
}


@pytest.mark.parametrize("criterion", IMPURITY_SUMS)
def test_at_full_depth_every_split_is_as_good_as_the_best_by_brute_force(criterion, device):
    X, y = table(150)
    X, y, total = np.round(2 * X), y + 1, IMPURITY_SUMS[criterion]  # rounded, so features tie
    model = pair(criterion, device)[0].fit(X, y)
    nodes = model.tree_
    for node, is_here in enumerate(model.decision_path(X).toarray().T > 0):
        rows, targets = X[is_here], y[is_here]
        cuts = [x <= value for x in rows.T for value in np.unique(x)[:-1]]
        if nodes.children_left[node] < 0:
            assert not cuts or len(set(targets)) == 1
            continue
        made = rows[:, nodes.feature[node]] <= nodes.threshold[node]
        left_over = [total(targets[left]) + total(targets[~left]) for left in [made, *cuts]]
        assert left_over[0] == pytest.approx(min(left_over), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_pruning_path_of_iris(seed, device):
    X, y = load_iris(return_X_y=True)
    model = DecisionTreeClassifier(ccp_alpha=0.1, random_state=seed, device=device)
    path = model.cost_complexity_pruning_path(X, y)
    expected = [0, 0.00652, 0.00889, 0.01306, 0.02966, 0.25980, 0.33333]
    assert_allclose(path.ccp_alphas, expected, atol=1e-5)
    assert_allclose(path.impurities[[0, -1]], [0, 2 / 3])
    assert not hasattr(model, "tree_")
    sizes = [model.set_params(ccp_alpha=x).fit(X, y).get_n_leaves() for x in path.ccp_alphas]
    assert sizes == [9, 7, 5, 4, 3, 2, 1]


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "poisson"])
@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 7}, {"min_impurity_decrease": 0.01}], ids=str)
def test_limits_on_size_keep_the_splits_that_scikit_learn_keeps(criterion, limit, device):
    X, y = table(600, seed=3)
    y = y if criterion == "gini" else 40 * y + np.exp(X[:, 2])
    models = pair(criterion, device, min_samples_leaf=20, **limit)
    assert_allclose(*(output(model.fit(X, y), X) for model in models), atol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_monotonic_constraints_hold(criterion, device):
    X, y = table(400)
    X[:, 1] *= -1
    y = (y + 2 * (X[:, 0] > 1)) % 3 > 0  # rises with feature 0, and then falls
    model = pair(criterion, device, monotonic_cst=[1, -1, 0, 0])[0].fit(X, y)
    for feature, sign in enumerate([1, -1]):
        rise = output(model, X + 0.5 * np.eye(4)[feature]) - output(model, X)
        rise = sign * rise.reshape(len(X), -1)[:, -1]
        assert rise.min() >= 0 < rise.max()


def test_a_tree_is_the_first_of_a_forest_with_its_seed(device):
    X, y = table()
    model = DecisionTreeRegressor(splitter="random", random_state=0, device=device).fit(X, y)
    assert_same_trees(model, ExtraTreeRegressor(random_state=0, device=device).fit(X, y))
    assert_same_trees(model, one_tree(ExtraTreesRegressor, device).fit(X, y))


def test_tree_describes_the_fit_and_cannot_be_edited(device):
    model = DecisionTreeClassifier(device=device).fit(column([0, 1]), [0, 1])
    assert model.set_params(criterion="entropy").tree_.impurity[0] == 0.5
    with pytest.raises(ValueError, match="read-only"):
        model.tree_.threshold[0] = 5


def test_check_input_false_leaves_the_names_of_columns_alone(device):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = DecisionTreeClassifier(device=device).fit(frame, y)
    assert_array_equal(model.predict(frame.add_prefix("x"), check_input=False), y)
    assert not hasattr(clone(model).fit(frame, y, check_input=False), "feature_names_in_")


def test_a_tree_predicts_the_largest_floats(device):
    X, y = column([0, 1]), np.finfo(float).max * np.array([-1, 1])
    assert_array_equal(DecisionTreeRegressor(device=device).fit(X, y).predict(X), y)
