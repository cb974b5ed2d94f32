"""Several outputs, rarer criteria, random cuts and monotonic constraints, against oracles."""

import pickle

import numpy as np
import pytest
import sklearn.tree
from scipy.sparse import csr_array
from scipy.special import xlogy
from scipy.stats import kstest

from gpuforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

REGRESSION_CRITERIA = ["squared_error", "poisson", "absolute_error"]
CONSTRAINTS = [1, -1, 0]


def sample(n_rows=300, seed=0):
    """Three features, two positive targets, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    signal = np.c_[X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] ** 2, X[:, 1] * X[:, 2]]
    return X, np.exp(signal / 3 + rng.normal(0, 0.3, signal.shape)) * 50, rng.random(n_rows) + 0.1


def labels_of(y):
    return np.c_[y[:, 0] > np.median(y[:, 0]), np.digitize(y[:, 1], [30, 45, 55, 80])]


def loss(criterion, y, weight):
    """The weighted impurity of rows (n_rows, n_targets) in one node, by brute force."""
    if criterion == "absolute_error":
        return np.mean([(weight @ np.abs(x[:, None] - x)).min() for x in y.T])
    if criterion in ("gini", "entropy"):
        shares = np.concatenate([np.bincount(x, weight) for x in y.T]) / weight.sum()
        terms = shares * (1 - shares) if criterion == "gini" else -xlogy(shares, shares) / np.log(2)
        return weight.sum() * terms.sum() / y.shape[1]
    mean = weight @ y / weight.sum()
    if criterion == "poisson":
        return np.mean(weight @ xlogy(y, y / mean)) if mean.all() else np.inf
    return np.mean(weight @ (y - mean) ** 2)


def assert_same_nodes(ours, theirs, rtol=1e-9):
    np.testing.assert_array_equal(ours.tree_.feature, theirs.tree_.feature)
    np.testing.assert_array_equal(ours.tree_.n_node_samples, theirs.tree_.n_node_samples)
    for name in ("value", "impurity", "weighted_n_node_samples"):
        found, expected = getattr(ours.tree_, name), getattr(theirs.tree_, name)
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol, err_msg=name)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("criterion", [*REGRESSION_CRITERIA, "gini", "entropy"])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_every_split_is_the_best_by_brute_force(device, criterion, n_targets):
    X, y, weight = sample(45)
    X, model = np.round(X * 4), DecisionTreeRegressor
    X[::5, 1] = np.nan
    y = np.floor(y / 40)  # ties, and zeros that Poisson may not set apart
    if criterion not in REGRESSION_CRITERIA:
        y, model = y.astype(int), DecisionTreeClassifier
    y = y[:, :n_targets]
    fitted = model(criterion=criterion, random_state=0, device=device)
    tree = fitted.fit(X, y if n_targets > 1 else y[:, 0], weight).tree_
    holds = fitted.decision_path(X).toarray().T == 1

    def loss_of(*sides):
        return sum(loss(criterion, y[side], weight[side]) for side in sides)

    for node in np.flatnonzero(tree.children_left >= 0):
        rows = holds[node]
        lefts = [
            rows & ((x <= value) | (np.isnan(x) & missing_left))
            for x in X.T
            for value in np.unique(x[rows & ~np.isnan(x)])
            for missing_left in (False, True)
        ]
        best = min(loss_of(left, rows & ~left) for left in lefts if (rows & ~left).any())
        children = holds[tree.children_left[node]], holds[tree.children_right[node]]
        assert loss_of(*children) == pytest.approx(best, abs=1e-6)
        assert tree.impurity[node] * weight[rows].sum() == pytest.approx(loss_of(rows), abs=1e-9)


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
@pytest.mark.parametrize(
    "limit", [{"max_depth": 3}, {"min_impurity_decrease": 0.1}, {"ccp_alpha": 0.1}], ids=str
)
def test_regression_trees_of_two_outputs_match_scikit_learn(device, criterion, limit):
    X, y, weight = sample()
    options = {"criterion": criterion, "min_samples_leaf": 20, "random_state": 0, **limit}
    ours = DecisionTreeRegressor(**options, device=device).fit(X, y, weight)
    theirs = sklearn.tree.DecisionTreeRegressor(**options).fit(X, y, weight)
    assert_same_nodes(ours, theirs)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_outputs_of_two_and_five_classes_match_scikit_learn(device, criterion):
    X, y, weight = sample()
    options = {"criterion": criterion, "min_weight_fraction_leaf": 0.07, "random_state": 0}
    ours = DecisionTreeClassifier(**options, device=device).fit(X, labels_of(y), weight)
    theirs = sklearn.tree.DecisionTreeClassifier(**options).fit(X, labels_of(y), weight)
    assert_same_nodes(ours, theirs)
    for found, expected in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
        np.testing.assert_allclose(found, expected)


def test_each_tree_balances_the_product_of_its_outputs(device):
    X, y, _ = sample()
    labels = labels_of(y)
    options = {"class_weight": "balanced_subsample", "max_depth": 1, "random_state": 0}
    forest = RandomForestClassifier(2, **options, device=device).fit(X, labels)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        weights = [len(x) / len(set(x)) / np.bincount(x)[x] for x in labels[rows].T]
        assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(np.prod(weights, 0).sum())


def test_out_of_bag_outputs_are_means_over_the_trees_that_left_a_row_out(device):
    X, y, _ = sample(60)
    forest = RandomForestRegressor(25, oob_score=True, random_state=0, device=device).fit(X, y)
    is_out = np.array([~np.isin(np.arange(60), rows) for rows in forest.estimators_samples_])
    each = np.array([tree.predict(X) for tree in forest.estimators_])
    expected = (each * is_out[:, :, None]).sum(0) / is_out.sum(0)[:, None]
    np.testing.assert_allclose(forest.oob_prediction_, expected)


@pytest.mark.parametrize(
    ("weight", "median"), [([1, 1, 1, 1], 3.0), ([1, 1, 1, 2], 4.0), ([0.4, 0.1, 0.1, 0.1], 1.0)]
)
def test_a_median_lies_midway_only_at_exactly_half_the_weight(device, weight, median):
    tree = DecisionTreeRegressor(criterion="absolute_error", device=device)
    assert tree.fit(np.zeros((4, 1)), [1, 2, 4, 100], weight).predict([[0]]) == median


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
@pytest.mark.parametrize(("offset", "step"), [(1e8, 1), (1e-200, 1e-200), (1e200, 1e200)])
def test_a_step_is_found_at_any_offset_and_scale(device, criterion, offset, step):
    X = np.arange(100.0)[:, None]
    y = offset + step * (X[:, 0] > 36)
    tree = DecisionTreeRegressor(criterion=criterion, device=device).fit(X, y)
    assert tree.get_n_leaves() == 2
    np.testing.assert_array_equal(tree.predict(X), y)


def test_poisson_tells_a_tiny_mean_from_none(device):
    tree = DecisionTreeRegressor(criterion="poisson", device=device)
    X = [[0], [1], [2]]
    np.testing.assert_allclose(tree.fit(X, [0, 2e-20, 1]).predict(X), [1e-20, 1e-20, 1])


@pytest.mark.parametrize("options", [{"criterion": "absolute_error"}, {"n_split_candidates": 3}])
def test_sparse_input_gives_the_dense_forest(device, options):
    X, y, _ = sample(80)
    X[np.abs(X) < 1] = 0
    forest = RandomForestRegressor(2, max_features=1, random_state=0, device=device, **options)
    expected = forest.fit(X, y).predict(X)
    np.testing.assert_array_equal(forest.fit(csr_array(X), y).predict(csr_array(X)), expected)


def root_thresholds(x, n_cuts, device):
    options = {"max_depth": 1, "bootstrap": False, "random_state": 0, "device": device}
    forest = RandomForestClassifier(400, n_split_candidates=n_cuts, **options)
    return np.array([t.tree_.threshold[0] for t in forest.fit(x[:, None], x > 0.5).estimators_])


@pytest.mark.parametrize("n_cuts", [1, 4])
def test_more_split_candidates_come_closer_to_the_best_cut(device, n_cuts):
    distance = np.abs(root_thresholds(np.linspace(0, 1, 400), n_cuts, device) - 0.5)
    assert distance.mean() == pytest.approx(0.5 / (n_cuts + 1), abs=0.02)


def test_candidates_that_tie_leave_the_threshold_uniform(device):
    assert kstest(root_thresholds(np.array([0.0, 1.0]), 5, device), "uniform").pvalue > 0.01


@pytest.mark.parametrize("criterion", [*REGRESSION_CRITERIA, "gini", "entropy"])
def test_monotonic_trees_match_scikit_learn(device, criterion):
    X, y, weight = sample(500)
    name, y = "DecisionTreeRegressor", y[:, 0]
    if criterion not in REGRESSION_CRITERIA:
        name, y = "DecisionTreeClassifier", np.sin(y / 20) > 0
    options = {"criterion": criterion, "monotonic_cst": CONSTRAINTS, "min_samples_leaf": 25}
    model = DecisionTreeRegressor if name.endswith("Regressor") else DecisionTreeClassifier
    ours = model(**options, max_depth=4, random_state=0, device=device).fit(X, y, weight)
    theirs = getattr(sklearn.tree, name)(**options, max_depth=4, random_state=0).fit(X, y, weight)
    assert_same_nodes(ours, theirs, rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (RandomForestRegressor, {}),
        (RandomForestRegressor, {"criterion": "absolute_error", "max_leaf_nodes": 30}),
        (ExtraTreesRegressor, {"criterion": "poisson"}),
        (RandomForestClassifier, {"class_weight": "balanced"}),
        (ExtraTreesClassifier, {"ccp_alpha": 1e-3}),
    ],
)
def test_predictions_are_monotonic_to_the_last_bit(device, model, options):
    X, y, weight = sample()
    X[::7, 2] = np.nan
    forest = model(4, monotonic_cst=CONSTRAINTS, random_state=0, device=device, **options)
    has_labels = hasattr(forest, "predict_proba")
    forest.fit(X, y[:, 0] > 70 if has_labels else y[:, 0], weight)
    for feature in (0, 1):
        lines = np.repeat(X[:60], 50, axis=0)
        lines[:, feature] = np.tile(np.linspace(-3, 3, 50), 60)
        predicted = forest.predict_proba(lines)[:, 1] if has_labels else forest.predict(lines)
        steps = np.diff(predicted.reshape(60, 50)) * CONSTRAINTS[feature]
        assert steps.min() == 0 < steps.max()
