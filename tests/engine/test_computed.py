"""Splits on combinations of features."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from emulator import EmulatedRuntime
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.proposals import Objective, Proposal, Search, Splitter
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria, keys
from gpuforest.core.records import Rules
from gpuforest.engine import predict, sampling, target
from gpuforest.engine.computed import grow_computed
from gpuforest.engine.grow import Plan
from problems import random_problem, with_categorical_columns


def random_pairs(nodes, lines):
    xp = nodes.amounts.nodes.xp
    line = keys.derive(
        nodes.level.key, keys.FIRST_CUT + xp.arange(lines.start, lines.stop)[:, None]
    )
    term = keys.derive(line[..., None], xp.arange(2))
    feature = nodes.pooled(keys.below(term, nodes.n_pooled))
    return Proposal(feature, keys.uniform(keys.derive_for(term, 0)) - 0.5)


def fixed(feature, coefficient, threshold=None):
    def propose(nodes, lines):
        shape = 1, nodes.level.n_nodes
        terms = (np.broadcast_to(x, (*shape, len(x))) for x in (feature, coefficient))
        return Proposal(*terms, None if threshold is None else np.full(shape, threshold))

    return propose


PAIRS = Splitter((Search(random_pairs, 3),), 2)


def grown(backend, X, plan, splitter, n_trees=1):
    with backend.scratch():
        return grow_computed(backend, X, plan, splitter, None, range(n_trees)).on_host()


def hard_problem(seed):
    criterion = [criteria.SQUARED_ERROR, criteria.GINI, criteria.ENTROPY][seed % 3]
    problem = random_problem(seed, criterion, seed % 4 == 3, 120, 5, 3, ["f4", "f8"][seed % 2])
    problem = with_categorical_columns(problem, seed, 700) if seed % 5 == 0 else problem
    limits = [{}, {}, {"max_leaf_nodes": 7}, {"ccp_alpha": 1e-3}][seed // 2 % 4]
    sampler = sampling.AllRows(len(problem.X))
    return problem.X, replace(problem.plan, sampler=sampler, **limits)


def assert_same_trees(found, expected):
    for record in "branches", "leaves", "combinations":
        for a, b in zip(getattr(found, record), getattr(expected, record), strict=True):
            np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("seed", range(16))
def test_training_rows_are_predicted_in_the_leaves_that_they_grew(seed):
    X, plan = hard_problem(seed)
    forest = grown(ArrayBackend(), X, plan, PAIRS, 3)
    assert_same_trees(grown(NumbaBackend(2), X, plan, PAIRS, 3), forest)
    forest = pickle.loads(pickle.dumps(forest))
    for backend in ArrayBackend(), NumbaBackend():
        leaves = predict.find_leaves(backend, forest, X) + forest.leaf_start[:-1]
        np.testing.assert_array_equal(np.bincount(leaves.ravel()), forest.leaves.n_rows)
    means = (predict.mean_prediction(x, forest, X) for x in (ArrayBackend(), NumbaBackend()))
    np.testing.assert_array_equal(*means)


def test_a_gpu_and_a_sparse_table_give_the_same_trees():
    X, plan = hard_problem(1)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.5, 0, X)
    expected = grown(ArrayBackend(), X, plan, PAIRS, 2)
    leaves = predict.find_leaves(ArrayBackend(), expected, X)
    gpu, csr = CudaBackend(EmulatedRuntime()), sparse.csr_matrix(X)
    for backend, table in (gpu, X), (gpu, csr), (ArrayBackend(), csr), (NumbaBackend(), csr):
        assert_same_trees(grown(backend, table, plan, PAIRS, 2), expected)
        np.testing.assert_array_equal(predict.find_leaves(backend, expected, table), leaves)


def test_a_search_keeps_its_own_threshold_and_leaves_other_nodes_to_the_next():
    X = np.array([[0.0, 1], [1, 2], [3, 1], [5, 4]])
    rules = Rules(criteria.GINI, 1, 256)
    plan = Plan(target.class_target([0, 0, 1, 2], 3), rules, sampling.AllRows(4), 0)
    searches = Search(fixed([0, 1], [1.0, -1.0], 0.25)), Search(fixed([1], [1.0]))
    forest = grown(ArrayBackend(), X, plan, Splitter(searches, 2))
    assert forest.branches.threshold.tolist() == [0.25, 2.5]
    assert forest.combinations.coefficient.tolist() == [[1, -1], [1, 0]]


def test_an_objective_scores_only_its_own_rows_where_it_applies():
    X, labels = np.arange(6.0)[:, None], np.array([0, 1, 1, 1, 1, 1])
    rules = Rules(criteria.GINI, 1, 256)
    plan = Plan(target.class_target(labels, 2), rules, sampling.AllRows(6), 0)
    offsets = target.real_target(np.array([[99.0, 9], [1, 2], [1, 2], [1, 2], [5, 2], [5, 2]]))
    objective = Objective(offsets, criteria.SQUARED_ERROR, labels == 1)
    at_root = Search(fixed([0], [1.0]), 1, lambda nodes: nodes.level.depth == 0, objective)
    forest = grown(ArrayBackend(), X, plan, Splitter((at_root, Search(fixed([0], [1.0]))), 1))
    assert forest.branches.threshold.tolist() == [3.5, 0.5]
