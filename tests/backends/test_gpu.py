"""What only a real GPU can show: large forests, its memory, and other libraries' arrays."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from benchmarks import workloads
from gpuforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from gpuforest.backends.cuda.runtime import Runtime
from problems import assert_identical

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def arrays_of(model):
    host = model._forest.on_host()
    return {**host.branches._asdict(), **host.leaves._asdict()}


@pytest.mark.parametrize(
    ("estimator", "workload", "parameters"),
    [
        (RandomForestClassifier, workloads.binary, {}),
        (RandomForestRegressor, workloads.regression, {}),
        (ExtraTreesClassifier, workloads.binary, {}),
        (
            RandomForestClassifier,
            workloads.multiclass,
            {"class_weight": "balanced", "min_samples_leaf": 3},
        ),
    ],
)
def test_a_million_rows_give_the_cpu_forest(estimator, workload, parameters):
    X, y = workload(1_000_000)
    X[::7, 3] = np.nan
    X[:, 5] = X[:, 5] > 0.9
    on_gpu, on_cpu = (
        estimator(4, random_state=0, device=device, **parameters).fit(X, y)
        for device in ("cuda", "cpu")
    )
    assert on_gpu.device_.startswith("cuda")
    assert_identical(arrays_of(on_gpu), arrays_of(on_cpu))
    method = "predict" if y.dtype.kind == "f" else "predict_proba"
    np.testing.assert_array_equal(getattr(on_gpu, method)(X), getattr(on_cpu, method)(X))


def test_torch_tensors_on_the_gpu_give_cupy_results(cupy):
    torch = pytest.importorskip("torch")
    X, y = workloads.binary(3000)
    expected = RandomForestClassifier(8, random_state=0, device="cpu").fit(X, y).predict_proba(X)
    X, y = torch.from_numpy(X).cuda(), torch.from_numpy(y).cuda()
    found = RandomForestClassifier(8, random_state=0).fit(X, y).predict_proba(X)
    assert isinstance(found, cupy.ndarray)
    np.testing.assert_array_equal(found.get(), expected)


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="needs the GPU to itself")
def test_scratch_is_returned_after_a_fit_and_the_rest_with_the_model(cupy):
    def used():
        free, total = cupy.cuda.runtime.memGetInfo()
        return total - free

    X, y = workloads.binary(200_000)
    RandomForestClassifier(device="cuda", oob_score=True).fit(X, y).predict(X)  # loads the kernels
    before = used()
    model = RandomForestClassifier(device="cuda", oob_score=True).fit(X, y)
    model.predict(X)
    assert 0 < used() - before < 80 * model._forest.n_leaves + 2**25
    del model
    assert used() == before


def test_too_little_memory_means_smaller_batches_and_then_a_clear_error(cupy):
    X, y = workloads.binary(100_000)
    model = RandomForestClassifier(20, random_state=0, device="cuda").fit(X, y)
    expected, pool = arrays_of(model), cupy.get_default_memory_pool()
    try:
        pool.set_limit(size=pool.used_bytes() + 120 * 2**20)
        assert_identical(arrays_of(model.fit(X, y)), expected)
        pool.set_limit(size=pool.used_bytes() + 2**20)
        with pytest.raises(MemoryError, match="Out of memory on cuda"):
            model.fit(X, y)
    finally:
        pool.set_limit(size=0)
    assert_identical(arrays_of(model), expected)


@pytest.mark.parametrize(("free_bytes", "max_samples"), [(6 * 2**20, 2000), (2**20, 500)])
def test_a_table_larger_than_the_free_memory_is_streamed(free_bytes, max_samples, monkeypatch):
    """First its codes fit, and then only those of the drawn rows."""
    X, y = workloads.binary(40_000)
    model = RandomForestClassifier(4, max_samples=max_samples, oob_score=True, random_state=0)
    on_cpu = clone(model).set_params(device="cpu").fit(X, y)
    monkeypatch.setattr(Runtime, "free_bytes", lambda self: free_bytes)
    monkeypatch.setattr(Runtime, "timeline", [])
    model.set_params(device="cuda").fit(X, y)
    n_pieces = [launch[0] for launch in Runtime.timeline].count("assign_codes")
    assert n_pieces > 1 if max_samples == 2000 else n_pieces == 0
    assert_identical(arrays_of(model), arrays_of(on_cpu))
    assert model.oob_score_ == on_cpu.oob_score_
    np.testing.assert_array_equal(model.predict_proba(X), on_cpu.predict_proba(X))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_a_pickle_predict_without_the_gpu():
    X, y = workloads.binary(20_000)
    model = RandomForestClassifier(60, random_state=0).fit(X, y)
    assert model.device_.startswith("cuda")
    expected, context = model.predict_proba(X), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(model.predict_proba(X)))
    child.start()
    np.testing.assert_array_equal(queue.get(timeout=120), expected)
    child.join()
    assert b"cupy" not in pickle.dumps(model)
