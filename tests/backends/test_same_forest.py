"""One seed, one forest: on every backend, at every thread count and batch size."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend, CupyArrayBackend
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria
from problems import SHRUNK, assert_identical, random_problem, solve

KINDS = pytest.mark.parametrize(
    ("criterion", "random_cuts"),
    [
        pytest.param(criteria.SQUARED_ERROR, False, id="squared_error"),
        pytest.param(criteria.BINARY_GINI, False, id="binary_gini"),
        pytest.param(criteria.GINI, False, id="gini"),
        pytest.param(criteria.ENTROPY, False, id="entropy"),
        pytest.param(criteria.SQUARED_ERROR, True, id="random_squared_error"),
        pytest.param(criteria.GINI, True, id="random_gini"),
    ],
)
SEEDS = st.integers(0, 2**32)
SHAPES = st.fixed_dictionaries(
    {
        "n_rows": st.sampled_from([300, 1, 2, 31, 32, 33, 130, 257, 300, 600, 1025]),
        "n_features": st.sampled_from([5, 1, 2, 9, 33, 70, 260]),
        "n_classes": st.sampled_from([3, 1, 2, 7, 40, 1100]),
        "dtype": st.sampled_from([np.float32, np.float64]),
    }
)


@KINDS
@settings(max_examples=20)
@given(seed=SEEDS, shape=SHAPES, n_threads=st.integers(0, 3), rows=st.sampled_from([1, 50, 2**16]))
def test_numba_grows_the_array_forest(criterion, random_cuts, seed, shape, n_threads, rows):
    problem = random_problem(seed, criterion, random_cuts, **shape)
    numba = NumbaBackend(n_threads)
    numba.batch_rows = numba.subtree_rows = rows
    assert_identical(solve(numba, problem), solve(ArrayBackend(), problem))


@KINDS
@settings(max_examples=20)
@given(seed=SEEDS, shape=SHAPES, tuning=st.sampled_from([SHRUNK, SHRUNK, Tuning()]))
def test_cuda_grows_the_numba_forest(cuda_runtime, criterion, random_cuts, seed, shape, tuning):
    problem = random_problem(seed, criterion, random_cuts, **shape)
    assert_identical(
        solve(CudaBackend(cuda_runtime, tuning), problem), solve(NumbaBackend(), problem)
    )


@KINDS
@settings(max_examples=4)
@given(seed=SEEDS, shape=SHAPES)
def test_array_code_keeps_to_the_standard(criterion, random_cuts, seed, shape):
    problem = random_problem(seed, criterion, random_cuts, **shape)
    threaded = ArrayBackend(2)
    threaded.batch_rows = 1
    assert_identical(solve(ArrayBackend(xp=array_api_strict), problem), solve(threaded, problem))


@KINDS
@settings(max_examples=3)
@given(seed=SEEDS, shape=SHAPES)
def test_array_code_runs_on_the_device(cuda_runtime, criterion, random_cuts, seed, shape):
    problem = random_problem(seed, criterion, random_cuts, **shape)
    assert_identical(solve(CupyArrayBackend(cuda_runtime), problem), solve(NumbaBackend(), problem))


def test_a_batch_that_does_not_fit_is_retried_smaller(cuda_runtime):
    class Cramped(CudaBackend):
        def grower(self, table, target, bag, rules):
            if bag.n_trees > 2:
                raise MemoryError
            return super().grower(table, target, bag, rules)

    problem = replace(random_problem(0, criteria.GINI, False, 100, 4, 3, np.float32), n_trees=9)
    assert_identical(solve(Cramped(cuda_runtime), problem), solve(NumbaBackend(), problem))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_cuts_are_the_same_from_decoded_values(monkeypatch, dtype):
    monkeypatch.setattr("gpuforest.backends.numba.random_cuts._CACHED_VALUES", 0)
    for seed in range(8):
        problem = random_problem(seed, criteria.SQUARED_ERROR, True, 600, 9, 0, dtype)
        assert_identical(solve(NumbaBackend(), problem), solve(ArrayBackend(), problem))


def test_huge_nodes_take_their_candidates_one_by_one(monkeypatch):
    monkeypatch.setattr("gpuforest.backends.numba.scratch._MAX_ROWS_IN_LANES", 200)
    numba = NumbaBackend()
    numba.subtree_rows = 8
    for seed in range(4):
        problem = random_problem(seed, criteria.SQUARED_ERROR, False, 1025, 9, 0, np.float32)
        assert_identical(solve(numba, problem), solve(ArrayBackend(), problem))
