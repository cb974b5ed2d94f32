"""Warm starts, and fits that replace an earlier one."""

import gc
import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from estimators.samples import FORESTS, ONE_OF_EACH_KIND, assert_same_trees, output, table
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor


@pytest.mark.parametrize("cls", [*FORESTS, IsolationForest])
@pytest.mark.parametrize("starts_warm", [False, True])
def test_a_warm_start_from_2_to_4_trees_equals_a_fresh_fit_of_4(cls, starts_warm, device):
    X, y = table(600)
    X[::5, 1] = np.nan
    model = cls(n_estimators=2, warm_start=starts_warm, random_state=0, device=device).fit(X, y)
    output(model, X)  # fills caches that must not outlive the two trees
    model = pickle.loads(pickle.dumps(model)) if starts_warm else model
    model.set_params(n_estimators=4, warm_start=True).fit(X.astype(np.float64), y)
    fresh = clone(model).fit(X, y)
    assert_same_trees(model, fresh)
    assert_array_equal(output(model, X), output(fresh, X))


def test_a_warm_start_without_a_seed_keeps_its_oob_score_honest(device):
    X, _ = table(1000)
    y = np.random.default_rng(1).integers(2, size=1000)
    model = RandomForestClassifier(35, warm_start=True, device=device).fit(X, y)
    assert model.set_params(n_estimators=45, oob_score=True).fit(X, y).oob_score_ < 0.6


def test_a_warm_start_with_no_more_trees_warns_and_can_add_the_oob_score(device):
    X, y = table()
    model = RandomForestRegressor(30, warm_start=True, random_state=0, device=device).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(oob_score=True).fit(X, y)
    assert model.oob_score_ == clone(model).fit(X, y).oob_score_


def changed(array, place):
    array = array.copy()
    array[place] += 1
    return array


OTHER_DATA = {
    "had 20000 rows and now has 19999": lambda X, y: (X[1:], y[1:]),
    "X has 3 features": lambda X, y: (X[:, 1:], y),
    "X holds other values": lambda X, y: (changed(X, (5000, 2)), y),
    "y holds other values": lambda X, y: (X, y[::-1]),
    r"classes were \[0 1 2\] and are \[1 2 3\]": lambda X, y: (X, y + 1),
    "sample_weight was passed to only one": lambda X, y: (X, y, y + 1),
}


@pytest.mark.parametrize("difference", OTHER_DATA)
def test_a_warm_start_on_other_data_names_the_difference(difference, device):
    X, y = table(20_000)
    model = RandomForestClassifier(1, max_depth=2, warm_start=True, device=device).fit(X, y)
    with pytest.raises(ValueError, match=difference):
        model.set_params(n_estimators=2).fit(*OTHER_DATA[difference](X, y))
    assert model.apply(X).shape == (len(X), 1)


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_other_data_is_noticed_also_if_the_first_fit_was_not_warm(cls, device):
    model = cls(n_estimators=2, device=device).fit(*table(seed=0))
    with pytest.raises(ValueError, match="X holds other values"):
        model.set_params(n_estimators=3, warm_start=True).fit(*table(seed=1))


@pytest.mark.parametrize(
    ("cls", "change", "message"),
    [
        (RandomForestRegressor, {"n_estimators": 1}, "larger or equal to the 2 trees"),
        (RandomForestRegressor, {"max_samples": 50, "oob_score": True}, "draw their rows alike"),
        (IsolationForest, {"max_samples": 50}, "from 200 rows to 50"),
    ],
)
def test_a_warm_start_refuses_changes_that_would_spoil_the_result(cls, change, message, device):
    model = cls(n_estimators=2, warm_start=True, device=device).fit(*table())
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 3} | change).fit(*table())


def test_trees_of_mixed_bootstraps_never_get_an_oob_score(device):
    model = RandomForestRegressor(2, warm_start=True, device=device).fit(*table())
    model.set_params(n_estimators=3, max_samples=50).fit(*table())
    with pytest.raises(ValueError, match="draw their rows alike"):
        model.set_params(n_estimators=4, oob_score=True).fit(*table())


def test_a_new_fit_leaves_nothing_of_the_one_before(device):
    X, y = table()
    model = RandomForestClassifier(30, oob_score=True, random_state=0, device=device)
    assert len(model.fit(pd.DataFrame(X, columns=list("abcd")), y).feature_importances_) == 4
    model.set_params(oob_score=False).fit(X[:, :2], y > 0)
    assert vars(model).keys() == vars(clone(model).fit(X[:, :2], y > 0)).keys()
    assert len(model.feature_importances_) == 2


def fit_and_drop(device, n_models):
    X, y = table(500)
    for _ in range(n_models):
        RandomForestClassifier(4, device=device).fit(X, y).predict(X)


def test_dropped_models_return_their_host_memory(device):
    fit_and_drop(device, 3)
    tracemalloc.start()
    try:
        fit_and_drop(device, 100)
        gc.collect()
        n_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert n_bytes < 200_000  # the hundred models would take ten times that


@pytest.mark.gpu
@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="needs the GPU to itself")
def test_dropped_models_return_their_device_memory():
    import cupy

    def bytes_in_use():
        free, total = cupy.cuda.runtime.memGetInfo()
        return total - free

    fit_and_drop("cuda", 3)
    before = bytes_in_use()
    fit_and_drop("cuda", 100)
    assert bytes_in_use() <= before


@pytest.mark.parametrize(
    ("name", "value"), [("device", None), ("device", "cuda0"), ("backend", "numpy"), ("n_jobs", 0)]
)
def test_a_wrong_setting_after_the_fit_is_named_by_predict(name, value):
    X, y = table()
    model = RandomForestClassifier(2).fit(X, y).set_params(**{name: value})
    with pytest.raises(ValueError, match=f"The '{name}' parameter"):
        model.predict(X)


def test_replacing_the_trees_is_refused_with_the_way_out():
    model = RandomForestClassifier(2).fit(*table())
    with pytest.raises(AttributeError, match="warm_start"):
        model.estimators_ += model.estimators_
