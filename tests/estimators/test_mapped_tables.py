"""Tables that are read piece by piece give the model of their float copy, without that copy."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone

import gpuforest
from estimators.samples import assert_same_trees, output
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor, variants
from gpuforest.tables import matrix

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

ESTIMATORS = [
    cls
    for module in (gpuforest, variants)
    for cls in (getattr(module, name) for name in module.__all__)
    if isinstance(cls, type) and issubclass(cls, BaseEstimator) and hasattr(cls, "_takes_views")
]


def mapped(folder, values, dtype, order="C"):
    np.save(folder / "X.npy", np.asarray(values, dtype=dtype, order=order))
    return np.load(folder / "X.npy", mmap_mode="r")


def problem(n_rows, n_features=5):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (n_rows, n_features), dtype=np.int8) * 3
    y = (values[:, 0] % 2 + values[:, 1] // 12 + (rng.random(n_rows) < 0.2)) % 2
    return values, y, (rng.random(n_rows) < 0.8).astype(float)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", ">f4", "f8", np.longdouble])
def test_any_type_and_order_gives_the_forest_of_the_float_copy(
    dtype, order, device, tmp_path, monkeypatch
):
    values, y, weights = problem(300)
    X = mapped(tmp_path, values, dtype, order)
    marks = {"categorical_features": [0, 3]} if order == "F" else {}
    expected = RandomForestClassifier(5, oob_score=True, random_state=0, device=device, **marks)
    copy = np.array(X, dtype=np.float64) if X.dtype != bool else np.array(X)
    shares = expected.fit(copy, y, weights).predict_proba(copy)

    monkeypatch.setattr(matrix, "COPIED_CELLS", 0)
    model = clone(expected).fit(X, y, weights)
    assert_same_trees(model, expected)
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)
    assert_array_equal(model.predict_proba(X), shares)


def test_long_integers_stay_apart(device, monkeypatch):
    monkeypatch.setattr(matrix, "COPIED_CELLS", 0)
    X, y = 2**60 + np.arange(40)[:, None], np.arange(40.0)
    model = RandomForestRegressor(1, bootstrap=False, device=device).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("cls", [*ESTIMATORS, IsolationForest], ids=lambda cls: cls.__name__)
def test_every_kind_of_forest_reads_in_pieces_what_it_reads_whole(cls, monkeypatch):
    X, y, weights = problem(80)
    wanted = {"n_estimators": 3, "max_depth": 3, "contamination": 0.1, "categorical_features": [2]}
    whole = cls(random_state=0, backend="array", device="cpu")
    whole.set_params(**{name: x for name, x in wanted.items() if name in whole.get_params()})
    answer = output if hasattr(cls, "predict") else cls.apply
    expected = answer(whole.fit(X, y, weights), X)
    monkeypatch.setattr(matrix, "COPIED_CELLS", 0)
    assert_array_equal(answer(clone(whole).fit(X, y, weights), X), expected)


@pytest.mark.parametrize(
    ("dtype", "order", "marks"), [("i1", "C", None), ("f4", "F", None), ("i4", "C", [0])]
)
def test_no_copy_of_the_table_is_made(dtype, order, marks, tmp_path, monkeypatch):
    monkeypatch.setattr("gpuforest.backends.numba.backend.CELLS_PER_READ", 2**16)
    values, y, weights = problem(20_000, 256)
    X = mapped(tmp_path, values, dtype, order)
    model = RandomForestClassifier(2, max_depth=3, oob_score=True, n_jobs=1, device="cpu")
    model.set_params(categorical_features=marks).fit(X[:500], y[:500]).predict(X[:500])  # compiles
    tracemalloc.start()
    try:
        model.fit(X, y, weights)
        fitting = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        model.predict(X)
        predicting = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fitting < 3 * X.size  # the codes take 2 bytes a cell, and a float32 copy would take 4
    assert predicting < X.size
