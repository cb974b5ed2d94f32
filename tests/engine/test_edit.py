"""Forests made from grown ones."""

import numpy as np
import pytest

from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import GINI
from gpuforest.engine.edit import some_trees, with_hard_votes
from gpuforest.engine.predict import find_leaves, mean_prediction
from grown import grown, noisy_table, plan_for

X, Y = noisy_table(n_classes=4)


@pytest.fixture(scope="module")
def forest():
    return grown(X, plan_for(X, Y, GINI, bootstrap=True, min_rows_split=8), n_trees=5)


def each_trees_shares(forest):
    trees = (some_trees(forest, range(tree, tree + 1)) for tree in range(forest.n_trees))
    return np.array([mean_prediction(NumbaBackend(), tree, X) for tree in trees])


@pytest.mark.parametrize("trees", [range(5), range(1, 3), range(4, 5), range(4, -1, -2)])
def test_some_trees_reach_the_leaves_that_they_did(forest, trees):
    found = find_leaves(NumbaBackend(), some_trees(forest, trees), X)
    np.testing.assert_array_equal(found, find_leaves(NumbaBackend(), forest, X)[:, trees])


@pytest.mark.parametrize("trees", [range(0), range(3, 6), range(-1, 2)])
def test_trees_that_are_not_there_are_refused(forest, trees):
    with pytest.raises(IndexError, match="5 trees"):
        some_trees(forest, trees)


def test_single_trees_average_to_the_forest(forest):
    expected = mean_prediction(NumbaBackend(), forest, X)
    np.testing.assert_allclose(each_trees_shares(forest).mean(axis=0), expected)


def test_each_tree_votes_for_its_first_likeliest_class(forest):
    shares = each_trees_shares(forest)
    assert np.any(np.sum(shares == shares.max(axis=2, keepdims=True), axis=2) > 1)
    votes = np.eye(4)[shares.argmax(axis=2)].mean(axis=0)
    np.testing.assert_allclose(mean_prediction(NumbaBackend(), with_hard_votes(forest), X), votes)
