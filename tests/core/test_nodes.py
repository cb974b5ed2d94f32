"""Node arrays and decision paths, against the rows that reach each node."""

import numpy as np
import pytest
from scipy.stats import entropy

from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import BINARY_GINI, ENTROPY, GINI, SQUARED_ERROR
from gpuforest.core.layout import node_start
from gpuforest.core.nodes import decision_paths, tree_nodes
from gpuforest.core.topology import leaf_depths, leaf_node_ids
from gpuforest.engine.edit import extended, with_leaves
from gpuforest.engine.predict import find_leaves
from grown import grown, noisy_table, path_of, plan_for, rows_of_nodes

WEIGHTS = np.random.default_rng(1).lognormal(3, 1, 300)


@pytest.mark.parametrize(("criterion", "n_classes"), [(BINARY_GINI, 2), (GINI, 5), (ENTROPY, 3)])
def test_class_nodes_describe_their_rows(criterion, n_classes):
    X, y = noisy_table(n_classes=n_classes)
    X[::7, 0] = np.nan
    forest = grown(X, plan_for(X, y, criterion, WEIGHTS, max_depth=6, max_features=2), n_trees=3)
    nodes = tree_nodes(forest, 1, criterion)
    for node, rows in enumerate(rows_of_nodes(nodes, X)):
        shares = np.bincount(y[rows], WEIGHTS[rows], n_classes) / WEIGHTS[rows].sum()
        impurity = entropy(shares, base=2) if criterion == ENTROPY else 1 - shares @ shares
        assert nodes.n_node_samples[node] == len(rows)
        assert nodes.weighted_n_node_samples[node] == pytest.approx(WEIGHTS[rows].sum())
        assert nodes.value[node, 0] == pytest.approx(shares)
        assert nodes.impurity[node] == pytest.approx(impurity)
    assert nodes.max_depth == 6


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-100), (0, 1e100)])
def test_regression_nodes_describe_their_rows_at_any_offset_and_scale(offset, scale):
    X, y = noisy_table()
    y = offset + y * scale
    forest = grown(X, plan_for(X, y, SQUARED_ERROR, WEIGHTS, max_depth=5))
    nodes = tree_nodes(forest, 0, SQUARED_ERROR)
    for node, rows in enumerate(rows_of_nodes(nodes, X)):
        mean = np.average(y[rows] - offset, weights=WEIGHTS[rows])
        variance = np.average((y[rows] - offset - mean) ** 2, weights=WEIGHTS[rows])
        assert nodes.value[node, 0, 0] == pytest.approx(offset + mean, rel=0, abs=1e-6 * scale)
        assert nodes.impurity[node] == pytest.approx(variance, rel=2e-6, abs=1e-20 * scale**2)


def test_impurities_outlast_new_leaf_values():
    X, y = noisy_table()
    forest = grown(X, plan_for(X, y, SQUARED_ERROR, max_depth=4))
    edited = with_leaves(forest, 1, mean=np.arange(forest.n_leaves) / 3)
    before, after = (tree_nodes(x, 0, SQUARED_ERROR).impurity for x in (forest, edited))
    np.testing.assert_allclose(after, before, rtol=1e-6)


def test_a_tree_deeper_than_the_recursion_limit_has_nodes():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    nodes = tree_nodes(grown(X, plan_for(X, y, BINARY_GINI)), 0, BINARY_GINI)
    assert (nodes.max_depth, nodes.n_node_samples[0], nodes.impurity[0]) == (1499, 1500, 0.5)


def test_paths_ids_and_depths_follow_the_nodes_also_among_single_leaves():
    X, y = noisy_table()
    lone = grown(X, plan_for(X, y * 0, SQUARED_ERROR))
    full = grown(X, plan_for(X, y, SQUARED_ERROR, bootstrap=True), n_trees=2)
    forest = extended(extended(extended(lone, full), extended(lone, lone)), extended(full, lone))
    leaves = find_leaves(NumbaBackend(), forest, X[:40])
    found, starts = decision_paths(forest, leaves), node_start(forest)
    expected = np.zeros((40, starts[-1]), dtype=int)
    for tree in range(forest.n_trees):
        nodes = tree_nodes(forest, tree, SQUARED_ERROR)
        is_split = nodes.children_left >= 0
        assert np.array_equal(nodes.children_left[is_split], np.flatnonzero(is_split) + 1)
        for row, leaf in enumerate(leaves[:, tree] + forest.leaf_start[tree]):
            path = path_of(nodes, X[row])
            expected[row, starts[tree] + path] = 1
            assert leaf_node_ids(forest)[leaf] == path[-1]
            assert leaf_depths(forest)[leaf] == len(path) - 1
    np.testing.assert_array_equal(found.toarray(), expected)
    assert found.has_canonical_format
