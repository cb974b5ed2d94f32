"""The array backend's quicker ways through columns and nodes leave the forest alone."""

import tracemalloc

import array_api_strict
import numpy as np
import pytest
from scipy.sparse import csr_array

from gpuforest import ExtraTreesRegressor, RandomForestClassifier
from gpuforest.backends.array import candidates, gather, primitives, split, stored
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.criteria import BINARY_GINI, GINI, SQUARED_ERROR
from gpuforest.core.sparse import SparseMatrix
from problems import assert_identical, random_problem, solve


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesRegressor])
@pytest.mark.parametrize("cells_copied", [0, 2**24])
@pytest.mark.parametrize("n_values", [2, 255, 256])  # in one column; a byte holds 255 and MISSING
def test_rare_ones_give_the_compiled_forest(monkeypatch, cls, cells_copied, n_values):
    monkeypatch.setattr(gather, "_MOST_CELLS_COPIED", cells_copied)
    monkeypatch.setattr(candidates, "HOST_CODES_AT_ONCE", 2000)
    rng = np.random.default_rng(0)
    X = (rng.random((600, 60)) < 0.05).astype(np.float32)
    X[:, 0] = np.arange(600) % n_values
    X[:9, 1] = np.nan
    y = (X[:, 2:20].sum(axis=1) + rng.normal(size=600) > 1).astype(int)
    array, compiled = (
        cls(2, max_features=8, random_state=0, device="cpu", backend=backend).fit(X, y)
        for backend in ("array", "auto")
    )
    np.testing.assert_array_equal(array.apply(X), compiled.apply(X))
    np.testing.assert_array_equal(array.feature_importances_, compiled.feature_importances_)


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, BINARY_GINI, GINI])
@pytest.mark.parametrize(
    ("cells_decoded", "rows_per_search"),
    [(0, 0), (0, 10**6), (2**22, 10**6)],
    ids=["codes", "looked up", "decoded"],
)
def test_random_cuts_are_the_compiled_ones_by_code_and_by_value(
    monkeypatch, criterion, cells_decoded, rows_per_search
):
    monkeypatch.setattr(gather, "_MOST_CELLS_DECODED", cells_decoded)
    monkeypatch.setattr(gather, "_LOOKUPS_PER_SEARCH", rows_per_search)
    monkeypatch.setattr(gather, "_DECODED_PER_SEARCH", rows_per_search)
    for seed in range(8):
        problem = random_problem(
            seed, criterion, True, 200, 6, 5, [np.float32, np.float64][seed % 2]
        )
        assert_identical(solve(ArrayBackend(), problem), solve(NumbaBackend(), problem))


@pytest.mark.parametrize("criterion", [SQUARED_ERROR, GINI])
def test_tiny_nodes_that_wait_for_their_size_give_the_compiled_forest(monkeypatch, criterion):
    monkeypatch.setattr(split, "_LEAST_LOOKS_TO_WAIT", 0)
    monkeypatch.setattr(primitives, "_LEAST_IN_STRIDES", 1)
    monkeypatch.setattr(primitives, "_ELEMENTS_PER_SLICE", 20)
    for seed in range(6):
        problem = random_problem(seed, criterion, True, 130, 6, 5, np.float32)
        backend = ArrayBackend() if seed else ArrayBackend(xp=array_api_strict)
        assert_identical(solve(backend, problem), solve(NumbaBackend(), problem))


@pytest.mark.parametrize("density", [0, 0.02, 1])
def test_screened_reads_find_every_stored_cell(density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 30)) * (rng.random((40, 30)) < density)
    rows, features = np.divmod(np.arange(X.size), 30)
    read = stored.screened(SparseMatrix.of(csr_array(X)))
    np.testing.assert_array_equal(read((rows, features)), X.ravel())


def test_long_columns_among_empty_ones_are_read_a_few_at_a_time(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = np.zeros((300, 1000), dtype=np.float32), rng.random(300)
    X[:, :20] = rng.random((300, 20))
    n_cells = []

    def counted(*args):
        cells, codes = stored.read_cells(*args)
        n_cells.append(len(codes))
        return cells, codes

    model = ExtraTreesRegressor(1, max_depth=1, random_state=0, backend="array", device="cpu")
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(gather, "read_cells", counted)
    monkeypatch.setattr(candidates, "HOST_CODES_AT_ONCE", 40)
    np.testing.assert_array_equal(model.fit(csr_array(X), y).predict(X), expected)
    assert max(n_cells) < 2 * 300


def test_many_outputs_do_not_multiply_a_batchs_memory(monkeypatch):
    monkeypatch.setattr(ArrayBackend, "batch_rows", 2**12)
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 2)), rng.random((500, 128))
    model = ExtraTreesRegressor(8, max_depth=1, backend="array", device="cpu", n_jobs=1)
    primitives.keep_freed_memory()
    tracemalloc.start()
    try:
        model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 16 * y.nbytes
    finally:
        tracemalloc.stop()
