"""The options that only the array code grows give one forest on every backend."""

from dataclasses import replace

import array_api_strict
import numpy as np
import pytest
from scipy.sparse import csr_array

from gpuforest.backends.array import candidates, gather, scan, split, stored
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import (
    ABSOLUTE_ERROR,
    BINARY_GINI,
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
)
from gpuforest.core.records import needs_array_code
from gpuforest.engine import target
from gpuforest.estimators.training import classification
from problems import SHRUNK, assert_identical, random_problem, solve

OPTIONS = pytest.mark.parametrize(
    ("criterion", "n_targets", "is_monotonic", "n_cuts"),
    [
        pytest.param(SQUARED_ERROR, 3, False, 0, id="outputs_squared_error"),
        pytest.param(BINARY_GINI, 2, False, 1, id="outputs_binary_gini"),
        pytest.param(ENTROPY, 3, False, 0, id="outputs_entropy"),
        pytest.param(GINI, 1, False, 3, id="three_cuts"),
        pytest.param(POISSON, 2, False, 0, id="outputs_poisson"),
        pytest.param(ABSOLUTE_ERROR, 2, False, 0, id="outputs_absolute_error"),
        pytest.param(ABSOLUTE_ERROR, 1, True, 2, id="monotonic_absolute_error"),
        pytest.param(SQUARED_ERROR, 1, True, 0, id="monotonic_squared_error"),
        pytest.param(ENTROPY, 1, True, 0, id="monotonic_entropy"),
    ],
)


def problem_with(seed, criterion, n_targets, is_monotonic, n_cuts, n_rows=90):
    rng = np.random.default_rng(seed)
    base = SQUARED_ERROR if criterion in (POISSON, ABSOLUTE_ERROR) else criterion
    problem = random_problem(seed, base, False, n_rows, 5, 2 if is_monotonic else 4, np.float32)
    plan, aim = problem.plan, problem.plan.target
    y = np.stack([np.roll(aim.y, shift) for shift in range(n_targets)], axis=1)
    if aim.n_classes:
        counts = [aim.n_classes, 2, 1][:n_targets]
        labels = y % counts if n_targets > 1 else y[:, 0]
        classes = [np.arange(count) for count in counts]
        several = classification(classes, labels, None, None).target
        if plan.class_weights is not None:
            plan = replace(plan, class_weights=rng.random(several.n_classes) + 0.01)
    else:
        several = target.real_target(y)
    several = several._replace(
        row_weights=aim.row_weights,
        weight_unit=aim.weight_unit,
        monotonic=np.array([1, -1, 0, 0, 1], dtype=np.int8) if is_monotonic else None,
    )
    rules = plan.rules._replace(criterion=criterion, n_split_candidates=n_cuts)
    return replace(problem, plan=replace(plan, target=several, rules=rules))


@OPTIONS
def test_batches_groups_and_histograms_leave_the_forest_alone(
    monkeypatch, criterion, n_targets, is_monotonic, n_cuts
):
    for seed in range(4):
        problem = problem_with(seed, criterion, n_targets, is_monotonic, n_cuts)
        expected = solve(ArrayBackend(), problem)
        with monkeypatch.context() as patch:
            patch.setattr(candidates, "HOST_CODES_AT_ONCE", 100)
            patch.setattr(scan, "_CELLS_PER_ROW", [0, 1000][seed % 2])
            patch.setattr(scan, "_FEW_BINS", [0, 64][seed // 2])
            patch.setattr(split, "_LEAST_LOOKS_TO_WAIT", 0)
            numba = NumbaBackend(2)
            numba.batch_rows = 1
            assert_identical(solve(numba, problem), expected)


@OPTIONS
def test_stored_cells_give_the_dense_forest(
    monkeypatch, criterion, n_targets, is_monotonic, n_cuts
):
    monkeypatch.setattr(gather, "_COPIED_PER_STORED", 0)
    for seed, (density, per_search) in enumerate([(0.1, 10**6), (0.3, 0), (0.6, 2), (1.0, 8)]):
        monkeypatch.setattr(stored, "CELLS_PER_SEARCH", per_search)
        dense = problem_with(seed, criterion, n_targets, is_monotonic, n_cuts)
        is_stored = np.random.default_rng(seed).random(dense.X.shape) < density
        dense = replace(dense, X=np.where(is_stored, dense.X, 0))
        sparse = replace(dense, X=csr_array(dense.X), X_test=csr_array(dense.X_test))
        assert_identical(solve(ArrayBackend(), sparse), solve(ArrayBackend(), dense))


@OPTIONS
def test_options_keep_to_the_standard(criterion, n_targets, is_monotonic, n_cuts):
    problem = problem_with(4 + criterion, criterion, n_targets, is_monotonic, n_cuts, n_rows=40)
    strict = ArrayBackend(xp=array_api_strict)
    assert_identical(solve(strict, problem), solve(ArrayBackend(), problem))


@OPTIONS
def test_cuda_falls_back_to_the_array_code(
    cuda_runtime, criterion, n_targets, is_monotonic, n_cuts
):
    for seed in range(10, 12):
        problem = problem_with(seed, criterion, n_targets, is_monotonic, n_cuts)
        found = solve(CudaBackend(cuda_runtime, SHRUNK), problem)
        assert_identical(found, solve(ArrayBackend(), problem))


@pytest.mark.parametrize("backend", [ArrayBackend, NumbaBackend])
def test_one_split_candidate_is_a_random_cut_and_stays_tuned(backend):
    one = problem_with(0, GINI, 1, False, 1)
    rules = one.plan.rules._replace(n_split_candidates=0, random_cuts=True)
    assert not needs_array_code(one.plan.target, one.plan.rules)
    random = replace(one, plan=replace(one.plan, rules=rules))
    assert_identical(solve(backend(), one), solve(NumbaBackend(), random))
