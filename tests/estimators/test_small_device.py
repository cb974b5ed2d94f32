"""On an emulated GPU whose memory runs out, fits and predictions are those of the CPU."""

import gc
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from emulator import EmulatedRuntime
from emulator.cuda import Capacity
from estimators.samples import assert_same_trees, output
from gpuforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.core.forest import Forest
from gpuforest.engine import devices, grow
from gpuforest.tables import matrix

pytestmark = [
    pytest.mark.emulator,
    pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores"),
]


@pytest.fixture
def gpu_of(monkeypatch):
    def plug_in(n_bytes):
        gc.collect()
        runtime = EmulatedRuntime()
        monkeypatch.setattr(Capacity, "current", Capacity(n_bytes))
        monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(runtime))
        return runtime

    return plug_in


def table(n_rows, n_features, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (n_rows, n_features))
    return X.astype(dtype), (X[:, 0] % 3 + X[:, -1] // 6 + rng.integers(0, 2, n_rows)) % 2


def on_cpu(cls, n_trees, **parameters):
    parameters = {"max_bins": 16, "max_features": 3, "oob_score": True} | parameters
    return cls(n_trees, bootstrap=True, random_state=0, backend="array", **parameters)


def assert_as_on_cpu(expected, X, y, plug_in, n_bytes, weights=None):
    expected.fit(X, y, weights)
    answers = output(expected, X), expected.apply(X[:50])
    runtime = plug_in(n_bytes)
    runtime.timeline = []
    model = clone(expected).fit(X, y, weights)
    assert model.device_ == "emulator"
    assert_same_trees(model, expected)
    assert model.oob_score_ == expected.oob_score_
    name = "oob_prediction_" if hasattr(model, "oob_prediction_") else "oob_decision_function_"
    assert_array_equal(getattr(model, name), getattr(expected, name))
    assert_array_equal(output(model, X), answers[0])
    assert_array_equal(model.apply(X[:50]), answers[1])
    return model, [launch[0] for launch in runtime.timeline]


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), ("i4", "C")])
def test_a_table_larger_than_the_device_is_encoded_in_pieces(dtype, order, gpu_of, monkeypatch):
    monkeypatch.setattr(matrix, "COPIED_CELLS", 0)
    X, y = table(500, 64, dtype)
    expected = on_cpu(RandomForestClassifier, 2, max_depth=3)
    weights = np.arange(500) % 9 if dtype == "i4" else None
    _, launches = assert_as_on_cpu(
        expected, np.asarray(X, order=order), y, gpu_of, 120_000, weights
    )
    assert launches.count("assign_codes") > 1


def test_a_table_that_fits_is_encoded_at_once_and_its_trees_stay(gpu_of, monkeypatch):
    monkeypatch.setattr(matrix, "COPIED_CELLS", 0)
    expected = on_cpu(RandomForestClassifier, 2, max_depth=3)
    model, launches = assert_as_on_cpu(expected, *table(200, 8, "i2"), gpu_of, 10**7)
    assert launches.count("assign_codes") == launches.count("read_columns") == 1
    assert not model._forest.is_on_host


@pytest.mark.parametrize("case", ["classes", "categories", "sparse", "exact"])
def test_batches_upload_only_their_rows_where_the_codes_do_not_fit(case, gpu_of):
    X, y = table(2500, 30, np.float32)
    expected = {
        "classes": on_cpu(ExtraTreesClassifier, 4, class_weight="balanced_subsample"),
        "categories": on_cpu(RandomForestRegressor, 4, categorical_features=[0, 5]),
        "sparse": on_cpu(RandomForestClassifier, 2),
        "exact": on_cpu(RandomForestClassifier, 2, max_bins=None),
    }[case].set_params(max_samples=40)
    X = sparse.csr_array(X) if case == "sparse" else X
    y = y + np.arange(len(y)) ** 3 / 1e9 if case == "categories" else y
    _, launches = assert_as_on_cpu(expected, X, y, gpu_of, 130_000)
    assert "assign_codes" not in launches


@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_a_forest_larger_than_the_device_is_grown_and_walked(cls, gpu_of):
    X, _ = table(120, 4, np.float32)
    y = np.random.default_rng(1).integers(0, 2 if cls is RandomForestClassifier else 999, 120)
    model, _ = assert_as_on_cpu(on_cpu(cls, 30, min_samples_leaf=2), X, y, gpu_of, 30_000)
    assert model._forest.is_on_host
    assert model._forest.n_wide_bytes > 30_000
    gc.collect()
    assert Capacity.current.used < 3_000


def test_trees_that_cannot_be_joined_on_the_device_go_to_the_host(gpu_of, monkeypatch):
    def refuse(self, batches: list[Forest]):
        raise MemoryError

    monkeypatch.setattr(CudaBackend, "_join_on_device", refuse)
    model, _ = assert_as_on_cpu(on_cpu(RandomForestClassifier, 2), *table(60, 4), gpu_of, 10**7)
    assert model._forest.is_on_host


def test_a_refusal_comes_at_once_and_its_advice_works(gpu_of, monkeypatch):
    X, y = table(4000, 30, np.float32)
    model = on_cpu(RandomForestClassifier, 1, oob_score=False)
    gpu_of(200_000)
    message = r"4,000 rows of 30 features needs at least [\d.]+ kB, 256 kB of it.* 200 kB is free"
    with monkeypatch.context() as patch:
        patch.delattr(grow, "encode")
        with pytest.raises(MemoryError, match=message + ".*device='cpu'") as refusal:
            model.fit(X, y)
    assert Capacity.current.peak == 0
    max_samples = int(re.search(r"max_samples=(\d+) or less", str(refusal.value))[1])
    assert model.set_params(max_samples=max_samples).fit(X, y).device_ == "emulator"
