"""A sparse table gives the forest and the predictions of its dense form, on every backend."""

from dataclasses import replace
from unittest.mock import patch

import array_api_strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpuforest.backends.array import gather
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria
from gpuforest.core.sparse import SparseMatrix
from problems import SHRUNK, assert_identical, random_problem, solve

PROBLEMS = st.tuples(
    st.integers(0, 2**32),
    st.sampled_from([300, 1, 33, 130]),
    st.sampled_from([9, 1, 70]),
    st.sampled_from([0.1, 0.0, 0.02, 0.6, 1.0]),
)
KINDS = pytest.mark.parametrize(
    ("criterion", "random_cuts"), [(criteria.SQUARED_ERROR, True), (criteria.GINI, False)]
)


def dense_and_sparse(criterion, random_cuts, seed, n_rows, n_features, density):
    dense = random_problem(seed, criterion, random_cuts, n_rows, n_features, 5, np.float32)
    rng, matrices = np.random.default_rng(seed), []
    for X in dense.X, dense.X_test:
        is_stored = rng.random(X.shape) < density
        is_stored[:, 1:2] = density > 0  # one full column, with explicit zeros
        matrices.append(
            (np.where(is_stored, X, 0), csr_array((X[is_stored], is_stored.nonzero()), X.shape))
        )
    return [replace(dense, X=X, X_test=X_test) for X, X_test in zip(*matrices, strict=True)]


@KINDS
@settings(max_examples=25)
@given(PROBLEMS)
def test_on_the_cpu(criterion, random_cuts, drawn):
    dense, sparse = dense_and_sparse(criterion, random_cuts, *drawn)
    expected = solve(NumbaBackend(), dense)
    assert_identical(solve(NumbaBackend(2), sparse), expected)
    for ratio, most_copied in [(0, 2**24), (10**9, 2**24), (10**9, 0)]:  # stored, copied, searched
        sizes = {"_COPIED_PER_STORED": ratio, "_SEARCHED_PER_STORED": ratio}
        with patch.multiple(gather, _MOST_CELLS_COPIED=most_copied, **sizes):
            assert_identical(solve(ArrayBackend(), sparse), expected)


@KINDS
def test_stored_cells_keep_to_the_standard(monkeypatch, criterion, random_cuts):
    monkeypatch.setattr(gather, "_SEARCHED_PER_STORED", 0)

    class WithColumns(ArrayBackend):
        def to_device(self, array):
            moved = super().to_device(array)
            if isinstance(array, SparseMatrix) and array.transposed is not None:
                return replace(moved, transposed=super().to_device(array.transposed))
            return moved

    dense, sparse = dense_and_sparse(criterion, random_cuts, 1, 60, 9, 0.2)
    assert_identical(solve(WithColumns(xp=array_api_strict), sparse), solve(NumbaBackend(), dense))


@KINDS
@settings(max_examples=10)
@given(PROBLEMS)
def test_on_the_device(cuda_runtime, criterion, random_cuts, drawn):
    dense, sparse = dense_and_sparse(criterion, random_cuts, *drawn)
    assert_identical(solve(CudaBackend(cuda_runtime, SHRUNK), sparse), solve(NumbaBackend(), dense))
