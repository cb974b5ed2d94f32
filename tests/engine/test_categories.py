"""Each tree orders the levels of a categorical feature, and routes rows by that order."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core import criteria
from gpuforest.core.categories import keyed_rank, level_ranks
from gpuforest.core.keys import tree_keys
from gpuforest.core.nodes import tree_nodes
from gpuforest.core.topology import leaf_node_ids
from gpuforest.engine import edit, grow, predict, target
from gpuforest.engine.bagging import drawn_rows, within_pool
from gpuforest.engine.isolation import Subsampling, plan_isolation, with_score_exponents
from gpuforest.engine.rounds import Rounds
from grown import grown, path_of, plan_for

BACKEND = ArrayBackend()
N_LEVELS = np.array([12, 0, 2, 300, 5], dtype=np.int32)  # stored, a number, as is, keyed, stored


def levels_table(n_rows=400):
    """Level 11 of the first feature has no rows."""
    rng = np.random.default_rng(0)
    X = np.floor(rng.random((n_rows, 5)) * [11, 1000, 2, 300, 5])
    y = rng.normal(size=12)[X[:, 0].astype(int)] + X[:, 1] / 1000 + rng.normal(size=n_rows)
    X[::9, 0] = X[::7, 3] = np.nan
    return X, y


def with_levels(plan, n_levels=N_LEVELS, **changes):
    n_levels = np.array(n_levels, dtype=np.int32)
    return replace(plan, target=plan.target._replace(n_levels=n_levels, **changes))


def fitted(X, y, n_trees=3, n_levels=N_LEVELS, criterion=criteria.SQUARED_ERROR, **options):
    plan = with_levels(plan_for(X, y, criterion, **options), n_levels)
    return grown(X, plan, n_trees, BACKEND), plan


def smoothed_means(levels, y, weights, n_levels):
    prior, extra = np.average(y, weights=weights), 10 * weights.mean()
    sums = [(weights[levels == i] @ y[levels == i], weights[levels == i].sum()) for i in n_levels]
    return np.array([(total + extra * prior) / (weight + extra) for total, weight in sums])


def orders_by(forest, plan, tree, X, y, weights=None):
    """Whether the tree's order of the first feature is that of its rows' smoothed means of y."""
    rows = drawn_rows(plan.sampler, plan.seed, tree)
    weights = np.ones(len(X)) if weights is None else weights
    means = smoothed_means(X[rows, 0], y[rows], weights[rows], range(12))
    ranks = level_ranks(forest, tree, 0)
    assert_array_equal(np.sort(ranks), np.arange(12))
    return bool(np.all(np.diff(means[np.argsort(ranks)]) > -1e-6))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("criterion", [criteria.SQUARED_ERROR, criteria.BINARY_GINI])
def test_levels_rise_by_the_smoothed_mean_of_the_trees_own_rows(criterion, is_weighted):
    X, y = levels_table()
    y = y + 1e9 if criterion == criteria.SQUARED_ERROR else (y > 0).astype(int)
    weights = np.random.default_rng(1).lognormal(9, 1, len(X)) if is_weighted else None
    forest, plan = fitted(X, y, 4, criterion=criterion, weights=weights, bootstrap=True)
    assert all(orders_by(forest, plan, tree, X, y - y.min(), weights) for tree in range(4))


@pytest.mark.parametrize("has_classes", [True, False])
def test_each_tree_orders_by_one_of_the_classes_or_outputs(has_classes):
    X, _ = levels_table()
    aims = np.random.default_rng(1).random((len(X), 3))
    y, criterion = aims, criteria.SQUARED_ERROR
    if has_classes:
        y, criterion, aims = aims.argmax(axis=1), criteria.GINI, np.eye(3)[aims.argmax(axis=1)]
    forest, plan = fitted(X, y, 16, criterion=criterion, max_depth=1)
    fits = np.array([[orders_by(forest, plan, tree, X, x) for x in aims.T] for tree in range(16)])
    assert_array_equal(fits.sum(axis=1), 1)
    assert fits.any(axis=0).all()


def test_a_boosting_round_orders_by_its_own_target():
    X, y = levels_table()
    plan = with_levels(plan_for(X, y, criteria.SQUARED_ERROR, max_depth=2))
    residuals = np.random.default_rng(1).normal(size=len(X))
    tree = Rounds(BACKEND, X, plan).grow(0, target.real_target(residuals), plan.sampler).tree
    assert orders_by(tree, plan, 0, X, residuals)


def test_one_split_parts_interleaved_levels():
    X = (np.arange(400.0) % 10)[:, None]
    y = np.isin(X[:, 0], [0, 3, 4, 8]).astype(float)
    forest, _ = fitted(X, y, 1, [10])
    assert forest.n_leaves == 2
    assert_array_equal(predict.mean_prediction(BACKEND, forest, X)[:, 0], y)


@pytest.mark.parametrize("options", [{}, {"random_cuts": True}, {"max_bins": 4}])
@pytest.mark.parametrize("max_leaf_nodes", [None, 20])
def test_rows_are_routed_by_their_ranks_as_in_training(options, max_leaf_nodes):
    X, y = levels_table()
    plan = with_levels(plan_for(X, y, criteria.SQUARED_ERROR, min_rows_leaf=3, **options))
    plan = replace(plan, rules=plan.rules._replace(small_node_bins=plan.rules.max_bins))
    forest = grown(X, replace(plan, max_leaf_nodes=max_leaf_nodes), 1, BACKEND)
    leaves = predict.find_leaves(BACKEND, forest, X)[:, 0]
    assert_array_equal(np.bincount(leaves), forest.leaves.n_rows)
    assert_allclose(np.bincount(leaves, y), forest.leaves.mean * forest.leaves.n_rows, atol=1e-9)

    ranked, nodes = X.copy(), tree_nodes(forest, 0, criteria.SQUARED_ERROR)
    for feature in np.flatnonzero(N_LEVELS):
        known = ~np.isnan(X[:, feature])
        ranked[known, feature] = level_ranks(forest, 0, feature)[X[known, feature].astype(int)]
    assert_array_equal(leaf_node_ids(forest)[leaves], [path_of(nodes, row)[-1] for row in ranked])


@pytest.mark.parametrize(("n_present", "is_stored"), [(240, True), (239, False)])
def test_an_order_by_the_target_takes_twenty_rows_a_level(n_present, is_stored):
    X = np.where(np.arange(400) < n_present, np.arange(400.0) % 12, np.nan)[:, None]
    y = levels_table()[1]
    ranks = [level_ranks(fitted(X, x, 1, [12], max_depth=1)[0], 0, 0) for x in (y, -y)]
    assert_array_equal(ranks[1], 11 - ranks[0] if is_stored else ranks[0])


@pytest.mark.parametrize("n_levels", [3, 4, 5, 100, 2**16, 2**16 + 1])
def test_keyed_ranks_never_tie(n_levels):
    ranks = keyed_rank(tree_keys(0, 0, 8)[:, None], np.arange(n_levels), np.array([n_levels]))
    assert np.all(np.diff(np.sort(ranks)) > 0)
    assert 0 <= ranks.min() <= ranks.max() < 2 * n_levels


@pytest.mark.parametrize("n_levels", [3, 6, 20, 300])
def test_keyed_orders_favour_no_level_and_keep_no_neighbours(n_levels):
    ranks = keyed_rank(tree_keys(0, 0, 4000)[:, None], np.arange(n_levels), np.array([n_levels]))
    ranks = ranks.argsort(axis=1).argsort(axis=1)
    assert_allclose((ranks[:, :1] < ranks[:, 1:]).mean(axis=0), 0.5, atol=0.04)
    assert_allclose(abs(np.diff(ranks)).mean(axis=0), (n_levels + 1) / 3, rtol=0.1)


def test_a_million_ids_take_no_room_in_the_forest():
    X, y = levels_table()
    X[:, 3] = np.arange(len(X)) * 2500
    forest, _ = fitted(X, y, 5, [12, 0, 2, 10**6, 5], max_depth=2)
    assert len(pickle.dumps(forest)) < 4000
    assert np.count_nonzero(np.bincount(level_ranks(forest, 4, 3))) == 10**6


def test_ids_neither_leak_out_of_bag_nor_swamp_a_real_feature():
    rng = np.random.default_rng(0)
    X = np.stack([np.arange(1500), rng.integers(0, 8, 1500)], axis=1).astype(np.float32)
    for y, accuracy in (rng.integers(0, 2, 1500), 0.5), (X[:, 1].astype(int) % 2, 1.0):
        options = {"criterion": criteria.BINARY_GINI, "bootstrap": True, "max_depth": 8}
        forest, plan = fitted(X, y, 15, [1500, 8], **options)
        shares = predict.out_of_bag_prediction(BACKEND, forest, X, plan.sampler, plan.seed)
        assert np.mean(shares.argmax(axis=1) == y) == pytest.approx(accuracy, abs=0.04)


def test_isolation_finds_a_rare_level_among_the_numbers_of_common_ones():
    X = np.random.default_rng(0).choice([0.0, 1, 2, 4, 5, 6], (600, 1))
    X[:2] = 3
    subsampling = Subsampling(600, 600, None, False, None)
    rows, plan = plan_isolation(subsampling, 0, range(60), np.array([7], dtype=np.int32))
    forest = with_score_exponents(grown(X[rows], plan, 60, BACKEND), 600)
    assert not forest.level_orders.ranks.size
    assert predict.mean_prediction(BACKEND, forest, np.arange(7.0)[:, None]).argmax() == 3


def test_orders_stay_with_their_trees():
    X, y = levels_table()
    forest, plan = fitted(X, y, 5, bootstrap=True, max_depth=5)
    leaves = predict.find_leaves(BACKEND, forest, X)
    later = grow.grow_forest(BACKEND, grow.encode(BACKEND, X, plan), plan, range(2, 5))
    for trees, same in [
        (range(5), pickle.loads(pickle.dumps(forest))),
        (range(5), edit.extended(edit.some_trees(forest, range(2)), later)),
        (range(4, -1, -2), edit.some_trees(forest, range(4, -1, -2))),
    ]:
        assert_array_equal(predict.find_leaves(BACKEND, same, X), leaves[:, trees])


def test_trees_of_few_and_of_many_rows_join():
    X, y = levels_table()
    parts = [fitted(X[:n_rows], y[:n_rows], 2, max_depth=4)[0] for n_rows in (150, 400)]
    expected = np.hstack([predict.find_leaves(BACKEND, part, X) for part in parts])
    assert_array_equal(predict.find_leaves(BACKEND, edit.extended(*parts), X), expected)


def test_a_tree_keeps_its_orders_in_a_table_of_its_own_features():
    X, y = levels_table()
    pool = np.array([1, 3, 3, 4])
    X[:, [0, 2]] = 0
    tree = edit.some_trees(fitted(X, y, max_depth=6)[0], range(2, 3))
    found = predict.find_leaves(BACKEND, within_pool(tree, pool), X[:, pool])
    assert_array_equal(found, predict.find_leaves(BACKEND, tree, X))


def test_what_makes_no_sense_is_refused():
    X, y = levels_table()
    forest, plan = fitted(X, y, 1, max_depth=1)
    with pytest.raises(ValueError, match="Feature 1 is not categorical"):
        level_ranks(forest, 0, 1)
    with pytest.raises(ValueError, match="same categories"):
        edit.extended(forest, fitted(X, y, 1, N_LEVELS + 1, max_depth=1)[0])
    with pytest.raises(ValueError, match="Feature 2 is an unordered category"):
        grown(X, with_levels(plan, monotonic=np.array([0, 1, -1, 0, 0], dtype=np.int8)))
