"""`max_leaf_nodes`, against a queue run on the full tree and against scikit-learn."""

import heapq
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import BINARY_GINI, GINI, SQUARED_ERROR
from gpuforest.core.nodes import tree_nodes
from gpuforest.engine.edit import some_trees
from gpuforest.engine.predict import mean_prediction
from grown import grown, noisy_table, plan_for


def queued_splits(forest, n_splits):
    """The first splits of a one-tree forest that a queue makes, in preorder."""
    nodes = tree_nodes(forest, 0, GINI)
    split_of = {node: split for split, node in enumerate(np.flatnonzero(nodes.feature >= 0))}
    queue, made, opened = [], [], [0]
    while len(made) < n_splits:
        for node in filter(split_of.__contains__, opened):
            gain = forest.branches.gain[split_of[node]]
            heapq.heappush(queue, (-gain, -nodes.n_node_samples[node], node))
        if not queue:
            break
        node = heapq.heappop(queue)[-1]
        made.append(split_of[node])
        opened = nodes.children_left[node], nodes.children_right[node]
    return sorted(made)


def parity():
    """No split gains anything until the last."""
    X = (np.arange(128)[:, None] >> np.arange(7) & 1).astype(np.float32)
    return X, X.sum(axis=1).astype(int) % 2


def coin_flips():
    """Many gains tie, and many exceed their parents'."""
    return noisy_table()[0], np.random.default_rng(0).integers(0, 2, 300)


@pytest.mark.parametrize("max_leaves", [2, 3, 8, 31, 60, 100, 299, 10**12])
@pytest.mark.parametrize(("table", "bootstrap"), [(parity, 0), (parity, 1), (coin_flips, 1)])
def test_the_splits_are_those_that_a_queue_would_make(table, bootstrap, max_leaves):
    X, y = table()
    plan = plan_for(X, y, BINARY_GINI, bootstrap=bootstrap, max_features=2)
    full, limited = grown(X, plan, 5), grown(X, replace(plan, max_leaf_nodes=max_leaves), 5)
    for tree in range(5):
        whole, part = (some_trees(x, range(tree, tree + 1)) for x in (full, limited))
        expected = queued_splits(whole, max_leaves - 1)
        for name in "feature", "threshold", "gain":
            found = getattr(part.branches, name)
            np.testing.assert_array_equal(found, getattr(whole.branches, name)[expected])


@pytest.mark.parametrize(("max_leaves", "max_depth"), [(2, 99), (9, 99), (40, 99), (12, 4)])
def test_a_regression_tree_is_scikit_learns(max_leaves, max_depth):
    X, y = noisy_table(1000)
    weights = np.random.default_rng(0).uniform(1, 9, 1000)
    plan = plan_for(X, y, SQUARED_ERROR, weights, max_depth=max_depth)
    forest = grown(X, replace(plan, max_leaf_nodes=max_leaves))
    theirs = DecisionTreeRegressor(max_leaf_nodes=max_leaves, max_depth=max_depth)
    expected = theirs.fit(X, y, weights).predict(X)
    np.testing.assert_allclose(mean_prediction(NumbaBackend(), forest, X)[:, 0], expected)


def test_few_leaves_take_few_splits():
    class Watched(NumbaBackend):
        def grower(self, *arguments):
            self.last_grower = super().grower(*arguments)
            return self.last_grower

    (X, y), backend = noisy_table(5000), Watched()
    plan = replace(plan_for(X, y, SQUARED_ERROR), max_leaf_nodes=31)
    assert grown(X, plan, backend=backend).n_leaves == 31
    assert len(backend.last_grower.splits().cut) < 4 * 31
