"""Cost-complexity pruning, against published alphas, scikit-learn and the cost itself."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeRegressor

from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import ENTROPY, GINI, SQUARED_ERROR
from gpuforest.core.nodes import tree_nodes
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.prune import pruning_path
from grown import grown, noisy_table, plan_for

WEIGHTS = np.random.default_rng(1).lognormal(3, 1, 300)


def leaf_impurity(nodes):
    weight, is_leaf = nodes.weighted_n_node_samples, nodes.feature < 0
    return weight[is_leaf] @ nodes.impurity[is_leaf] / weight[0]


def least_cost(nodes, alpha, node=0):
    weight = nodes.weighted_n_node_samples
    as_leaf = weight[node] / weight[0] * nodes.impurity[node] + alpha
    if nodes.feature[node] < 0:
        return as_leaf
    children = nodes.children_left[node], nodes.children_right[node]
    return min(as_leaf, sum(least_cost(nodes, alpha, child) for child in children))


def test_iris_has_the_known_alphas():
    X, y = load_iris(return_X_y=True)
    alphas, impurities = pruning_path(grown(X, plan_for(X, y, GINI)), GINI)
    expected = [0, 0.00652, 0.00889, 0.01306, 0.02966, 0.25980, 0.33333]
    np.testing.assert_allclose(alphas, expected, atol=5e-6)
    np.testing.assert_allclose(impurities[[0, -1]], [0, 2 / 3])


@pytest.mark.parametrize("scale", [1, 1e-3, 1e30])
def test_the_path_and_the_pruned_tree_are_scikit_learns(scale):
    X, y = noisy_table()
    y = y * scale
    plan = plan_for(X, y, SQUARED_ERROR, WEIGHTS, min_rows_leaf=3, min_rows_split=6)
    theirs = DecisionTreeRegressor(min_samples_leaf=3, ccp_alpha=0.3 * scale**2)
    expected = theirs.cost_complexity_pruning_path(X, y, WEIGHTS)
    alphas, impurities = pruning_path(grown(X, plan), SQUARED_ERROR)
    np.testing.assert_allclose(alphas, expected.ccp_alphas, rtol=1e-5)
    np.testing.assert_allclose(impurities, expected.impurities, rtol=1e-6)
    found = mean_prediction(NumbaBackend(), grown(X, replace(plan, ccp_alpha=theirs.ccp_alpha)), X)
    np.testing.assert_allclose(found[:, 0], theirs.fit(X, y, WEIGHTS).predict(X))


@pytest.mark.parametrize("weights", [None, WEIGHTS**4])
@pytest.mark.parametrize(("criterion", "n_classes"), [(SQUARED_ERROR, 0), (GINI, 3), (ENTROPY, 3)])
def test_an_alpha_from_the_path_gives_that_steps_tree(criterion, n_classes, weights):
    X, y = noisy_table(n_classes=n_classes)
    plan = plan_for(X, y, criterion, weights, max_depth=7)
    alphas, impurities = pruning_path(grown(X, plan), criterion)
    assert np.all(np.diff(alphas) >= 0)
    n_leaves = []
    for alpha, impurity in dict(zip(alphas, impurities, strict=True)).items():
        forest = grown(X, replace(plan, ccp_alpha=alpha))
        found = leaf_impurity(tree_nodes(forest, 0, criterion))
        assert found == pytest.approx(impurity, rel=1e-6)
        n_leaves.append(forest.n_leaves)
    assert np.all(np.diff(n_leaves) < 0)
    assert n_leaves[-1] == 1


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.05, 1e308])
def test_every_tree_of_a_forest_is_cut_to_its_least_cost(alpha):
    X, y = noisy_table(n_classes=3)
    plan = replace(plan_for(X, y, GINI, bootstrap=True, max_features=1), balance_each_tree=True)
    full, pruned = grown(X, plan, 4), grown(X, replace(plan, ccp_alpha=alpha), 4)
    for tree, n_leaves in enumerate(np.diff(pruned.leaf_start)):
        cost = leaf_impurity(tree_nodes(pruned, tree, GINI)) + alpha * n_leaves
        with np.errstate(over="ignore"):
            assert cost == pytest.approx(least_cost(tree_nodes(full, tree, GINI), alpha))


def test_a_single_leaf_has_a_path_of_one_step():
    X, y = np.zeros((4, 1)), np.array([0.0, 0.0, 2.0, 2.0])
    alphas, impurities = pruning_path(grown(X, plan_for(X, y, SQUARED_ERROR)), SQUARED_ERROR)
    assert (alphas.tolist(), impurities.tolist()) == ([0.0], [1.0])
