"""The balanced, cost-sensitive, cleaned and quasi-adaptive forests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

from gpuforest import RandomForestClassifier
from gpuforest.backends.workers import Workers
from gpuforest.engine.cleaning import as_points
from gpuforest.engine.euclidean import nearest_others
from gpuforest.inspection import oob_curve
from gpuforest.variants import (
    BalancedRandomForestClassifier,
    CleanedForestClassifier,
    CostSensitiveForestClassifier,
    QuasiAdaptiveForestClassifier,
)

X, Y = make_classification(600, 8, weights=[0.9], flip_y=0, class_sep=0.7, random_state=3)
COSTS = np.array([[0, 1], [9, 0]])


def drawn(model, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])


@pytest.mark.parametrize(("share", "n_each"), [(None, 20), (0.5, 10), (2.0, 40)])
def test_each_balanced_tree_draws_alike_from_every_class(share, n_each, device):
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [500, 20, 80]))
    model = BalancedRandomForestClassifier(5, max_samples=share, random_state=0, device=device)
    for tree, rows in zip(model.fit(X, y), model.estimators_samples_, strict=True):
        assert np.bincount(y[rows]).tolist() == [n_each] * 3
        assert_allclose(tree.tree_.value[0, 0], 1 / 3)
        assert_array_equal(tree.predict(X[rows]), y[rows])


def test_balanced_rows_fall_out_of_bag_and_rare_ones_are_found(device):
    options = {"oob_score": True, "random_state": 0, "device": device}
    model = BalancedRandomForestClassifier(60, **options).fit(X, Y)
    is_out = drawn(model, len(Y)) == 0
    of_trees = np.array([tree.predict_proba(X)[:, 1] for tree in model])
    assert_allclose(model.oob_decision_function_[:, 1], of_trees.mean(axis=0, where=is_out))
    plain = RandomForestClassifier(60, **options).fit(X, Y)
    recalls = [np.mean(x.oob_decision_function_[Y == 1, 1] > 0.5) for x in (model, plain)]
    assert recalls[0] > recalls[1] + 0.1


def test_a_weight_is_a_chance_within_the_class():
    weights = np.where(np.arange(600) % 2, 3.0, 1.0) * (np.arange(600) >= 100)
    model = BalancedRandomForestClassifier(100, max_depth=1, random_state=0).fit(X, Y, weights)
    counts = drawn(model, 600).sum(axis=0)
    assert counts[Y == 0].sum() == counts[Y == 1].sum() == 100 * Y[100:].sum()
    means = [counts[(Y == 0) & (weights == w)].mean() for w in (0, 1, 3)]
    assert_allclose(np.divide(means, means[1]), [0, 1, 3], rtol=0.1)


@pytest.mark.parametrize(
    ("n_ones", "costs", "label"), [(4, COSTS, 1), (4, COSTS.T, 0), (2, COSTS, 0), (3, COSTS, 1)]
)
def test_the_threshold_is_the_share_of_the_costs(n_ones, costs, label, device):
    model = CostSensitiveForestClassifier(7, cost_matrix=costs, bootstrap=False, device=device)
    assert model.fit(np.zeros((20, 1)), np.arange(20) < n_ones).predict([[0]]) == [label]


def test_a_frame_of_costs_is_read_by_its_labels_and_predictions_are_the_cheapest():
    y, names = np.array(list("abc"))[Y + (X[:, 0] > 1)], list("abc")
    costs = pd.DataFrame([[0, 1.1, 2.3], [7.7, 0, 1.9], [3.1, 13, 0]], names, names)
    model = CostSensitiveForestClassifier(9, cost_matrix=costs.iloc[::-1, [1, 2, 0]], max_depth=3)
    expected = model.set_params(random_state=0).fit(X, y).predict_proba(X) @ costs.to_numpy()
    assert_array_equal(model.predict(X), model.classes_[expected.argmin(axis=1)])


@pytest.mark.parametrize(
    ("mode", "options", "weights"),
    [
        ("decision", {}, None),
        ("weight", {"class_weight": {0: 1, 1: 9}}, None),
        ("resample", {}, 1 + 8 * Y),
    ],
)
def test_each_mode_counts_the_costs_once(mode, options, weights, device):
    shared = {"min_samples_leaf": 5, "random_state": 0, "device": device}
    model = CostSensitiveForestClassifier(
        30, cost_matrix=COSTS, mode=mode, oob_score=True, **shared
    ).fit(X, Y)
    plain = RandomForestClassifier(30, **options, **shared).fit(X, Y, weights)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    threshold = 0.1 if mode == "decision" else 0.5
    assert_array_equal(model.predict(X), plain.predict_proba(X)[:, 1] > threshold + 1e-12)
    assert not np.isnan(model.oob_decision_function_).any()
    predicted = (model.oob_decision_function_[:, 1] > threshold + 1e-12).astype(int)
    assert model.oob_cost_ == pytest.approx(COSTS[Y, predicted].mean())
    assert model.oob_score_ == pytest.approx(np.mean(predicted == Y))
    if mode != "resample":
        assert oob_curve(model, X, Y)[-1] == pytest.approx(1 - model.oob_score_)


def test_by_default_a_miss_costs_the_rarity_of_its_class():
    assert_allclose(
        CostSensitiveForestClassifier(1).fit(X, np.arange(600) < 60).cost_matrix_, COSTS / 1.8
    )


@pytest.mark.parametrize("self_vote", [False, True])
def test_the_rule_removes_the_rows_of_a_worked_example(self_vote, device):
    x = np.c_[[0, 1, 2.1, 3.3, 4.6, 5.2, 6.1, 20, 21, 22.1, 23.3, 21.4, 4.9]]
    y = np.array([0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 1])
    model = CleanedForestClassifier(5, self_vote=self_vote, random_state=0, device=device).fit(x, y)
    assert model.removed_rows_.tolist() == [4, 5, 6, 11]
    rest = np.delete(np.arange(13), model.removed_rows_)
    plain = RandomForestClassifier(5, random_state=0).fit(x[rest], y[rest])
    assert_array_equal(model.predict_proba(x), plain.predict_proba(x))


@pytest.mark.parametrize(("self_vote", "n_left"), [(False, 883), (True, 888)])
def test_the_self_vote_keeps_the_rows_that_imbalanced_learn_keeps(self_vote, n_left):
    options = {"n_informative": 3, "n_redundant": 1, "n_clusters_per_class": 1, "class_sep": 2}
    X, y = make_classification(1000, 20, weights=[0.1, 0.9], flip_y=0, random_state=10, **options)
    model = CleanedForestClassifier(1, standardize=False, self_vote=self_vote).fit(X, y)
    assert np.bincount(np.delete(y, model.removed_rows_)).tolist() == [100, n_left]


def test_cleaning_ignores_scale_and_rows_without_weight():
    expected = CleanedForestClassifier(1).fit(X[200:], Y[200:]).removed_rows_ + 200
    scaled = X * 10.0 ** np.linspace(-200, 200, 8)
    model = CleanedForestClassifier(1).fit(scaled, Y, np.arange(600) >= 200)
    assert_array_equal(model.removed_rows_, expected)


TABLES = {
    "normal": lambda rng: rng.normal(size=(1100, 9)),
    "few features": lambda rng: rng.normal(size=(300, 2)),
    "ties and repeats": lambda rng: (rng.random((1100, 8)) < 0.2) * 1.0,
    "far clusters": lambda rng: rng.normal(size=(300, 8)) * 1e-7 + rng.integers(0, 2, (300, 1)),
    "heavy tails": lambda rng: rng.lognormal(0, 4, (300, 8)) * 1e-6,
    "tiny": lambda rng: rng.normal(size=(5, 8)),
    "sparse": lambda rng: sparse.csr_array((rng.random((300, 40)) < 0.05) * 1.0),
}


@pytest.mark.parametrize("n_nearest", [3, 70])
@pytest.mark.parametrize("kind", TABLES)
def test_neighbours_are_exact_and_ties_go_to_the_lower_row(kind, n_nearest):
    points = TABLES[kind](np.random.default_rng(0))
    dense = points.toarray() if sparse.issparse(points) else points
    distances, n_nearest = cdist(dense, dense, "sqeuclidean"), min(n_nearest, len(dense) - 1)
    np.fill_diagonal(distances, np.inf)
    expected = np.argsort(distances, axis=1, stable=True)[:, :n_nearest]
    assert_array_equal(nearest_others(points, n_nearest, Workers(2)), expected)


@pytest.mark.parametrize("standardises", [True, False])
def test_a_sparse_table_has_the_distances_of_its_dense_form(standardises):
    table = sparse.random_array((30, 300), density=0.2, rng=0).toarray()
    table[:, 0], table[:, 1], table[2, 5], table[3, 6] = np.arange(30) % 3, 0.1, np.nan, np.inf
    dense, stored = (as_points(x, [0], standardises) for x in (table, sparse.csr_array(table)))
    found, expected = cdist(stored.toarray(), stored.toarray()), cdist(dense, dense)
    assert_allclose(found / found.max(), expected / expected.max())


def test_a_rate_of_zero_is_the_plain_forest(device):
    model = QuasiAdaptiveForestClassifier(25, learning_rate=0, random_state=0, device=device)
    assert_allclose(model.fit(X, Y).row_probabilities_, 1 / 600)
    plain = RandomForestClassifier(25, random_state=0).fit(X, Y)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_flipped_rows_end_with_high_chances_from_their_out_of_bag_margins(device):
    y = (X[:, 0] > 0) ^ (np.arange(600) < 30)
    model = QuasiAdaptiveForestClassifier(45, random_state=0, device=device).fit(X, y)
    chances, counts = model.row_probabilities_, drawn(model, 600)
    assert chances[:30].mean() > 2 / 600
    assert chances.max() / chances.min() <= np.e**2
    assert counts[10:, :30].mean() > 2 * counts[:10, :30].mean()
    signs = np.array([np.where(tree.predict(X) == y, 1, -1) for tree in model]) * (counts == 0)
    expected = np.exp(-signs.sum(axis=0) / ((counts == 0).sum(axis=0) + 1))
    assert_allclose(chances, expected / expected.sum())
