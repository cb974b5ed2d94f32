"""Categorical features give one forest on every backend."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from backends.test_options import problem_with
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria
from gpuforest.core.codes import DEFAULT_BINS, MAX_CODES, SMALL_NODE_BINS
from gpuforest.engine import predict
from grown import grown, plan_for
from problems import SHRUNK, assert_identical, random_problem, solve, with_categorical_columns

KINDS = pytest.mark.parametrize(
    ("criterion", "random_cuts"), [(criteria.SQUARED_ERROR, False), (criteria.GINI, True)]
)


def problems(criterion, random_cuts, seeds, most_levels=MAX_CODES):
    for seed in seeds:
        shape = [300, 33, 600, 1][seed % 4], [5, 33, 1][seed % 3]
        problem = random_problem(seed, criterion, random_cuts, *shape, 3, np.float32)
        yield with_categorical_columns(problem, seed, most_levels)


def trees_of(n_trees, X, y, n_levels, backend, **rules):
    bins = {"max_bins": DEFAULT_BINS, "small_node_bins": SMALL_NODE_BINS}
    plan = plan_for(X, y, criteria.SQUARED_ERROR, **bins, **rules)
    aim = plan.target._replace(n_levels=np.array(n_levels, dtype=np.int32))
    return grown(X, replace(plan, target=aim), n_trees, backend)


@KINDS
def test_on_numba(criterion, random_cuts):
    for number, problem in enumerate(problems(criterion, random_cuts, range(16))):
        numba = NumbaBackend(2)
        numba.batch_rows = numba.subtree_rows = [1, 50, 2**16][number % 3]
        assert_identical(solve(numba, problem), solve(ArrayBackend(), problem))


@KINDS
def test_on_cuda(cuda_runtime, criterion, random_cuts):
    for number, problem in enumerate(problems(criterion, random_cuts, range(8), 70_000)):
        cuda = CudaBackend(cuda_runtime, SHRUNK if number % 3 else Tuning())
        assert_identical(solve(cuda, problem), solve(ArrayBackend(), problem))


@pytest.mark.parametrize("criterion", [criteria.SQUARED_ERROR, criteria.ENTROPY])
def test_several_outputs_keep_to_the_standard_and_run_on_the_device(cuda_runtime, criterion):
    problem = with_categorical_columns(problem_with(1, criterion, 3, False, 0, n_rows=200), 1)
    expected = solve(ArrayBackend(), problem)
    assert expected["ranks"].size
    for backend in ArrayBackend(xp=array_api_strict), CudaBackend(cuda_runtime, SHRUNK):
        assert_identical(solve(backend, problem), expected)


def test_a_sparse_table_gives_the_forest_of_its_dense_form():
    for dense in problems(criteria.SQUARED_ERROR, False, range(6)):
        dense.X[::2], dense.X_test[::3] = 0, 0
        sparse = replace(dense, X=csr_array(dense.X), X_test=csr_array(dense.X_test))
        assert_identical(solve(NumbaBackend(), sparse), solve(ArrayBackend(), dense))


def test_more_levels_than_codes_are_still_ordered_one_by_one():
    n_levels = MAX_CODES + 500
    X = (np.arange(20 * n_levels, dtype=np.float32) % n_levels)[:, None]
    # A node bins its range of ranks, so the step is put where a bin ends.
    of_level = (np.random.default_rng(0).permutation(n_levels) >= 2**15).astype(float)
    backend = NumbaBackend()
    forest = trees_of(1, X, np.tile(of_level, 20), [n_levels], backend)
    assert forest.n_leaves == 2
    assert_array_equal(predict.mean_prediction(backend, forest, X[:n_levels])[:, 0], of_level)


def test_a_value_that_is_no_level_counts_as_missing(cuda_runtime):
    X = np.random.default_rng(0).integers(0, [5, 200], (300, 2)).astype(np.float32)
    forest = trees_of(2, X, np.sin(X).sum(axis=1), [5, 200], ArrayBackend())
    strays = np.array([np.nan, -1, 200, 3e9, np.inf, -np.inf], dtype=np.float32)
    for backend in ArrayBackend(), NumbaBackend(), CudaBackend(cuda_runtime):
        leaves = predict.find_leaves(backend, forest, np.stack([strays, strays], axis=1))
        assert_array_equal(leaves, np.tile(leaves[0], (len(strays), 1)))


def test_small_trees_are_swept_to_the_same_leaves():
    X = np.random.default_rng(0).integers(0, [5, 200, 9], (1025, 3)).astype(np.float32)
    y = np.sin(X).sum(axis=1)
    X[::5, 0], X[::7, 1] = np.nan, np.nan
    forest = trees_of(40, X, y, [5, 200, 0], ArrayBackend(), max_depth=3, max_features=1)
    expected = predict.find_leaves(ArrayBackend(), forest, X)
    assert_array_equal(predict.find_leaves(NumbaBackend(), forest, X), expected)
