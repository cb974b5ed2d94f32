"""Input past a limit, or past the memory of the host, is refused before it is read."""

import threading

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from emulator import EmulatedRuntime
from estimators.samples import assert_same_trees, table
from gpuforest import (
    AdaBoostClassifier,
    BaggingClassifier,
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)
from gpuforest.backends import host_memory
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.engine import batches, devices, grow
from gpuforest.tables.fingerprint import Fingerprint


def zeros(*shape):
    """It takes no memory."""
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    "cls",
    [RandomForestClassifier, BaggingClassifier, AdaBoostClassifier, GradientBoostingRegressor],
)
def test_too_many_rows(cls):
    with pytest.raises(ValueError, match="2,147,483,648 rows.* at most 2,147,483,647"):
        cls().fit(zeros(2**31, 1), zeros(2**31))


def test_too_many_nodes_in_a_tree():
    with pytest.raises(ValueError, match="536,870,912 distinct rows.* 536,870,911.*max_samples"):
        RandomForestClassifier(bootstrap=False).fit(zeros(2**29, 1), zeros(2**29))


@pytest.mark.parametrize("cls", [RandomForestClassifier, IsolationForest])
@pytest.mark.parametrize("make", [zeros, lambda *shape: sparse.coo_array(shape)])
def test_too_many_features(cls, make):
    with pytest.raises(ValueError, match="1,073,741,825 features.* at most 1,073,741,824"):
        cls().fit(make(2, 2**30 + 1), [0, 1])


@pytest.mark.emulator
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_for_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(EmulatedRuntime()))
    monkeypatch.delattr(grow, "encode")
    with pytest.raises(ValueError, match="524,288 classes and max_bins=4096"):
        RandomForestClassifier(max_bins=4096).fit(zeros(2**19, 1), np.arange(2**19))


def test_a_table_whose_codes_outgrow_the_host(monkeypatch):
    monkeypatch.setattr(Fingerprint, "of", pytest.fail)
    with pytest.raises(MemoryError, match=r"needs at least 200 TB.* is free.*fewer rows or feat"):
        RandomForestClassifier(device="cpu").fit(zeros(10**6, 10**8), np.arange(10**6) % 2)


def test_a_tree_that_outgrows_the_host_names_max_samples(monkeypatch):
    monkeypatch.setattr(host_memory, "free_bytes", lambda with_swap=False: 30_000_000)
    with pytest.raises(MemoryError, match=r"8 MB of it.* 30 MB is free.*max_samples"):
        RandomForestClassifier(device="cpu").fit(zeros(4 * 10**6, 1), np.arange(4 * 10**6) % 2)


@pytest.mark.parametrize("is_told", [True, False])
def test_threads_take_turns_where_memory_holds_one_batch(is_told, monkeypatch):
    X, y = table(2000)
    expected = RandomForestClassifier(40, random_state=0, n_jobs=4, device="cpu").fit(X, y)
    grow_batch, memory, n_failures = grow.grow_batch, threading.Lock(), []

    def grow_alone(*arguments):
        if not memory.acquire(blocking=False):
            n_failures.append(1)
            raise MemoryError
        try:
            return grow_batch(*arguments)
        finally:
            memory.release()

    monkeypatch.setattr(grow, "grow_batch", grow_alone)
    if is_told:
        monkeypatch.setattr(batches, "UNASKED_BYTES", 0)
        monkeypatch.setattr(host_memory, "free_bytes", lambda: 1000)
    assert_same_trees(clone(expected).fit(X, y), expected)
    assert not (is_told and n_failures)


@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 300}, {"max_depth": 3}])
def test_a_large_tree_logs_its_splits_in_pieces(parameters, monkeypatch):
    X, y = table(3000)
    expected = RandomForestClassifier(3, random_state=0, device="cpu", **parameters)
    monkeypatch.setattr(NumbaBackend, "subtree_rows", 8)
    assert_same_trees(clone(expected).fit(X, y), expected.set_params(backend="array").fit(X, y))


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ),
    ],
)
def test_a_container_limits_the_free_memory(membership, folder, names, tmp_path):
    limit, use, prefix = names
    (tmp_path / "cgroup").write_text(f"7:cpu:/other\n{membership}\n")
    group = tmp_path / folder
    (group / "job").mkdir(parents=True)
    (group / "job" / limit).write_text("max\n")
    (group / limit).write_text("1000\n")
    (group / use).write_text("900\n")
    (group / "memory.stat").write_text(f"{prefix}active_file 200\n{prefix}inactive_file 50\nx 1\n")
    assert list(host_memory.room_in_groups(tmp_path / "cgroup", tmp_path)) == [350]
