"""Where `device="auto"` sends a job, on a machine that is made to seem to have one GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.histograms import histogram_words
from gpuforest.core.criteria import GINI
from gpuforest.core.records import Rules
from gpuforest.engine import devices

X = np.zeros((20_000, 3), dtype=np.float32)


@pytest.fixture
def gpu_of(monkeypatch):
    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDevice=lambda: 0)))
    monkeypatch.setattr(devices, "_count_gpus", lambda: 1)
    monkeypatch.setattr(devices, "_cupy", lambda: cupy)
    monkeypatch.setattr(devices, "_open", lambda gpu, *_: gpu)
    return lambda device, *job: devices.fit_backend(device, "auto", None, *job)


def test_auto_takes_the_gpu_only_for_large_jobs_that_have_kernels(gpu_of):
    assert gpu_of("auto", X, 100) == 0
    assert gpu_of("auto", X[:100], 100) is None
    assert gpu_of("auto", csr_array(X), 100) is None
    assert gpu_of("auto", X, 100, True) is None


def test_a_named_device_is_used_whatever_the_job(gpu_of):
    assert gpu_of("cuda", X[:1], 1, True) == 0
    assert gpu_of("cpu", X, 100) is None
    with pytest.raises(ValueError, match="numbered 0 to 0"):
        gpu_of("cuda:1", X, 100)


def test_a_child_forked_after_cuda_started_has_no_gpu(monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInitializationError: initialization error")

    runtime = SimpleNamespace(getDeviceCount=lambda: 1, getDevice=fail)
    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))
    monkeypatch.setattr(devices, "_cupy", lambda: cupy)
    assert "initialization error" in devices._count_gpus_in.__wrapped__(0)


def test_a_small_job_gets_few_of_many_threads():
    def n_threads(n_rows):
        table = np.broadcast_to(np.float32(0), (n_rows, 28))
        return devices.fit_backend("cpu", "array", 16, table, 100).workers.n_threads

    assert [n_threads(n_rows) for n_rows in (10, 200, 1000, 100_000)] == [0, 2, 5, 16]


def test_the_zeros_of_a_sparse_table_are_no_work():
    def n_threads(n_rows):
        return devices.fit_backend(
            "cpu", "array", 16, eye_array(n_rows).tocsr(), 2
        ).workers.n_threads

    assert [n_threads(n_rows) for n_rows in (1000, 1_000_000)] == [0, 16]


def test_small_blocks_of_a_sparse_table_are_encoded_without_threads(monkeypatch):
    table, backend = csr_array(np.tri(40)), ArrayBackend(2)
    monkeypatch.setattr(backend.workers, "map", pytest.fail)
    found = backend.encode(table, 256)
    assert found.lowest.tolist() == [1] + [0, 1] * 39


def test_a_histogram_too_large_for_the_kernels_is_refused():
    with pytest.raises(ValueError, match="600,000 classes"):
        histogram_words(Rules(GINI, 1, 4096), 600_000, 10**6)
