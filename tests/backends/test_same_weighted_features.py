"""Nodes that draw their candidates by weight grow one forest on every backend."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria, keys
from gpuforest.engine.feature_orders import FeatureWeights
from problems import SHRUNK, assert_identical, random_problem, solve

WIDTHS = pytest.mark.parametrize("n_features", [1, 3, 9, 70, 260])


def weighted_problem(n_features):
    problem = random_problem(n_features, criteria.GINI, False, 300, n_features, 3, np.float32)
    features = np.delete(np.arange(n_features, dtype=np.int32), np.s_[1::7])

    def of_trees(tree_keys):
        return 2.0 ** keys.below(keys.derive(tree_keys[:, None], features.astype(np.int64)), 6)

    weights = FeatureWeights(features, of_trees)
    plan = replace(problem.plan, n_pooled_features=None, feature_weights=weights)
    return replace(problem, plan=plan, n_trees=3)


@WIDTHS
def test_numba_grows_the_array_forest(n_features):
    problem, numba = weighted_problem(n_features), NumbaBackend(2)
    numba.batch_rows = 1
    assert_identical(solve(numba, problem), solve(ArrayBackend(xp=array_api_strict), problem))


@WIDTHS
def test_cuda_grows_the_array_forest(cuda_runtime, n_features):
    problem = weighted_problem(n_features)
    found = solve(CudaBackend(cuda_runtime, SHRUNK), problem)
    assert_identical(found, solve(ArrayBackend(), problem))
