"""Limits on leaves and cost-complexity pruning give one forest on every backend."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend, CupyArrayBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria
from problems import SHRUNK, assert_identical, random_problem, solve

SEEDS = pytest.mark.parametrize("seed", range(12))


def pruned_problem(seed):
    criterion = (criteria.SQUARED_ERROR, criteria.GINI)[seed % 2]
    problem = random_problem(seed, criterion, False, 300, 9, 3, np.float32)
    max_leaves, alpha = [(5, 0.0), (None, 0.003), (40, 0.0), (20, 0.002)][seed // 2 % 4]
    alpha *= problem.plan.target.unit**2 / (1 if seed % 2 else 20)
    return replace(problem, plan=replace(problem.plan, max_leaf_nodes=max_leaves, ccp_alpha=alpha))


@SEEDS
def test_numba_prunes_as_the_array_code_does(seed):
    problem, one_by_one = pruned_problem(seed), NumbaBackend(2)
    one_by_one.batch_rows = 1
    assert_identical(solve(one_by_one, problem), solve(ArrayBackend(xp=array_api_strict), problem))


@SEEDS
def test_cuda_prunes_as_numba_does(cuda_runtime, seed):
    problem = pruned_problem(seed)
    cuda = CudaBackend(cuda_runtime, SHRUNK) if seed < 10 else CupyArrayBackend(cuda_runtime)
    assert_identical(solve(cuda, problem), solve(NumbaBackend(), problem))
