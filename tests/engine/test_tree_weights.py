import numpy as np
from numpy.testing import assert_allclose

from gpuforest import RandomForestClassifier
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.engine.tree_weights import tree_shares, weighted_prediction, weighted_shares


def test_a_tree_without_rows_gets_the_mean_and_all_zeros_get_equal_shares():
    assert_allclose(tree_shares(np.array([0.9, np.nan, 0.3])), [0.5, 1 / 3, 1 / 6])
    assert_allclose(tree_shares(np.array([0.0, np.nan, 0.0])), 1 / 3)
    assert_allclose(tree_shares(np.array([0.2, 0.1]), exponent=5000), [1, 0])


def test_the_weighted_prediction_is_the_weighted_mean_of_the_trees():
    rng = np.random.default_rng(0)
    X, y, shares = rng.random((80, 3)), rng.integers(0, 3, 80), np.array([0.5, 0, 0.2, 0.3])
    model = RandomForestClassifier(4, max_depth=4, backend="array", random_state=0).fit(X, y)
    found = weighted_prediction(ArrayBackend(), weighted_shares(model._forest, shares), X)
    of_trees = [tree.predict_proba(X) for tree in model.estimators_]
    assert_allclose(found, np.average(of_trees, axis=0, weights=shares), atol=1e-14)
