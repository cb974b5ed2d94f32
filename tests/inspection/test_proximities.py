"""Proximities, nearest rows and outlier scores, against comparisons of `apply`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge

import gpuforest as gf
from estimators.samples import table
from gpuforest.inspection import nearest_rows, outlier_scores, proximity

X, Y = table(90)


def forest(device="cpu", n_trees=20, **parameters):
    return gf.RandomForestClassifier(n_trees, random_state=0, device=device, **parameters)


def leaves_of(model, X):
    if hasattr(model, "apply"):
        return model.apply(X).reshape(X.shape[0], -1)
    pools = getattr(model, "estimators_features_", [slice(None)] * len(model))
    return np.stack([tree.apply(X[:, f]) for tree, f in zip(model, pools, strict=True)], axis=1)


def naive(model, X, oob=False):
    leaves = leaves_of(model, X)
    counts = np.ones(leaves.shape, dtype=bool)
    for tree, rows in enumerate(model.estimators_samples_ if oob else ()):
        counts[rows, tree] = False
    both = counts[:, None] & counts
    found = np.sum(both & (leaves[:, None] == leaves), axis=2) / np.maximum(both.sum(axis=2), 1)
    np.fill_diagonal(found, 1)
    return found


@pytest.mark.parametrize(
    "model",
    [
        gf.RandomForestRegressor(7),
        gf.DecisionTreeClassifier(),
        gf.BaggingClassifier(max_features=2),
        gf.AdaBoostClassifier(n_estimators=5),
        gf.GradientBoostingClassifier(n_estimators=3),
        gf.IsolationForest(5),
        gf.RandomTreesEmbedding(5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_proximity_is_the_share_of_equal_leaves(model, device):
    found = proximity(model.set_params(device=device, random_state=0).fit(X, Y), X)
    assert_array_equal(found, naive(model, X))
    assert np.linalg.eigvalsh(found).min() > -1e-10


@pytest.mark.parametrize("cls", [gf.RandomForestClassifier, gf.BaggingClassifier])
def test_out_of_bag_proximity_counts_the_trees_that_drew_neither_row(cls, device):
    model = cls(n_estimators=3, warm_start=True, random_state=0, device=device)
    for n_trees in 3, 6:
        model.set_params(n_estimators=n_trees).fit(X, Y, np.arange(90) % 3)
    expected = naive(model, X, oob=True)
    assert_array_equal(proximity(model, X, oob=True), expected)
    assert_array_equal(proximity(model, X, oob=True, rows=[5, -1]), expected[[5, -1]])


def test_blocks_and_references_are_parts_of_the_matrix(device):
    frame = pd.DataFrame({"x": X[:, 0], "word": np.array(["a", "b", None])[Y]})
    model = forest(device).fit(frame, Y)
    whole = naive(model, frame)
    for rows in slice(10, 20), Y == 1, []:
        assert_array_equal(proximity(model, frame, rows=rows), whole[rows])
    assert_array_equal(proximity(model, frame[:5], reference=frame[30:]), whole[:5, 30:])


@pytest.mark.parametrize("max_depth", [1, None])
def test_nearest_rows_are_the_largest_proximities_but_the_own(max_depth, device):
    tied = sparse.csr_array(X.round())
    model = forest(device, max_depth=max_depth).fit(tied, Y)
    whole = naive(model, tied)
    for reference, values in (None, whole - 2 * np.eye(90)), (tied[40:], whole[:, 40:]):
        rows, found = nearest_rows(model, tied, 4, reference=reference)
        assert_array_equal(rows, np.argsort(-values, axis=1, kind="stable")[:, :4])
        assert_array_equal(found, np.take_along_axis(values, rows, axis=1))


def test_nearest_rows_of_a_tied_table_take_no_more_memory_than_its_leaves():
    tied = np.tile(X[:5], (10_000, 1))
    model = forest(max_depth=2).fit(X, Y)
    nearest_rows(model, X, 2)
    tracemalloc.start()
    _, found = nearest_rows(model, tied, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.min() == 1
    assert peak < 40 * len(tied) * 20


@pytest.mark.parametrize("oob", [False, True])
def test_outlier_scores_follow_the_formula(oob, device):
    model = forest(device).fit(X, Y)
    raw = 90 / np.sum(naive(model, X, oob) ** 2 * (Y[:, None] == Y), axis=1)
    found = outlier_scores(model, X, Y, oob=oob)
    for label in range(3):
        excess = raw[label == Y] - np.median(raw[label == Y])
        expected = excess / (1.4826 * np.median(np.abs(excess)))
        assert_allclose(found[label == Y], expected, atol=1e-9)


def test_a_class_without_spread_uses_its_mean_deviation_or_scores_zero():
    rows, y = np.array([[0.0], [0], [0], [9], [5], [5]]), [0, 0, 0, 0, 1, 1]
    tree = gf.DecisionTreeClassifier().fit(rows, y)
    assert_allclose(outlier_scores(tree, rows, y), [0, 0, 0, 4, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_a_mislabelled_flower_is_the_top_outlier(seed, device):
    flowers, y = load_iris(return_X_y=True)
    y[0] = 2
    model = forest(device, 200).set_params(random_state=seed).fit(flowers, y)
    scores = outlier_scores(model, flowers, y)
    assert scores.argmax() == 0
    assert scores[0] > 10


def test_a_matrix_that_cannot_fit_is_refused_with_the_way_out():
    with pytest.raises(MemoryError, match=r"32,000.0 GB.*rows=slice.*nearest_rows"):
        proximity(forest().fit(X, Y), np.broadcast_to(X[0], (2_000_000, 4)))


def test_bad_arguments_are_named():
    model = forest().fit(X, Y)
    for call, message in [
        (lambda: proximity(model, X[::-1], oob=True), "needs the training data"),
        (lambda: outlier_scores(model, X, Y[::-1]), "y holds other values"),
        (lambda: outlier_scores(model, X), "needs y"),
        (lambda: proximity(model, X, Y), "positional"),
        (lambda: proximity(model, X, rows=[90]), "rows must be"),
        (lambda: proximity(forest(bootstrap=False).fit(X, Y), X, oob=True), "none is out of bag"),
        (lambda: proximity(gf.IsolationForest(2).fit(X), X, oob=True), "needs a random forest"),
        (lambda: proximity(gf.BaggingRegressor(Ridge()).fit(X, Y), X), "other members"),
        (lambda: nearest_rows(model, X, 90), "from 1 to the 89 rows"),
        (lambda: nearest_rows(forest(), X), "not fitted"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
