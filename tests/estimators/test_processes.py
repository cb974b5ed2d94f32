"""Threads, forks, other machines, Ctrl-C, and installs that lack something."""

import multiprocessing
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuforest
from estimators.samples import ONE_OF_EACH_KIND, assert_same_trees, output, table
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.engine import devices

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_threads_share_a_model_that_has_not_predicted_yet(cls, device):
    X, y = table(3000)
    model = cls(n_estimators=20, random_state=0, device=device).fit(X, y)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(output, [model] * 12, [X, X.astype(np.float64)] * 6))
    assert_array_equal(found, [output(clone(model).fit(X, y), X)] * 12)


def test_threads_fit_at_once(device):
    X, y = table(3000, 10)
    models = [RandomForestClassifier(5, random_state=seed, device=device) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for model in list(pool.map(lambda model: model.fit(X, y), models)):
            assert_same_trees(model, clone(model).fit(X, y))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_and_fits_as_its_parent(device):
    X, y = table(3000, 10)
    model = RandomForestRegressor(80, max_depth=4, random_state=0, device=device).fit(X, y)
    expected = model.predict(X)

    def in_child():
        assert_array_equal(model.predict(X), expected)
        refitted = clone(model).set_params(device="auto").fit(X, y)
        assert refitted.device_ == "cpu"
        assert_array_equal(refitted.predict(X), expected)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_a_model_meant_for_a_gpu_predicts_where_there_is_none(cls, device, monkeypatch):
    X, y = table()
    model = cls(n_estimators=3, device=device).fit(X, y)
    expected, pickled = output(model, X), pickle.dumps(model.set_params(device="cuda"))
    assert b"cupy" not in pickled
    monkeypatch.setattr(devices, "_count_gpus", lambda: "CUDA sees no device.")
    assert_array_equal(output(pickle.loads(pickled), X), expected)


def test_predicting_adds_nothing_to_a_pickle(device):
    X, y = table()
    model = RandomForestClassifier(3, device=device).fit(X, y)
    before = pickle.dumps(model)
    _ = model.predict(X), model.apply(X), model.feature_importances_
    assert pickle.dumps(model) == before


WITHOUT_NUMBA = """
import sys
import numpy as np
import gpuforest

assert not {"numba", "cupy"} & sys.modules.keys()
sys.modules["numba"] = None  # importing it now fails
X = np.arange(100.0)[:, None]
for name in filter(lambda name: name[0].isupper(), gpuforest.__all__):
    model = getattr(gpuforest, name)(backend="array", device="cpu")
    if hasattr(model, "n_estimators"):
        model.n_estimators = 3
    answer = getattr(model.fit(X, X[:, 0] > 50), "predict", None) or model.transform
    assert answer(X).shape[0] == 100
"""


def test_importing_loads_no_compiler_and_the_array_backend_needs_none():
    run_python(WITHOUT_NUMBA)


GRID_SEARCH = """
import sys
import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV
import gpuforest

X = np.random.default_rng(0).normal(size=(300, 3))
model = gpuforest.RandomForestRegressor(5, random_state=0, device="cpu")

def scores(n_jobs):
    search = GridSearchCV(model, {"max_depth": [1, 4]}, cv=2, n_jobs=n_jobs, error_score="raise")
    return search.fit(X, X.sum(axis=1)).cv_results_["mean_test_score"].tolist()

with joblib.parallel_config(sys.argv[1]):
    assert scores(2) == scores(1)
print(gpuforest.__file__)
"""


def test_a_grid_search_in_worker_processes_scores_as_a_serial_one():
    run_python(GRID_SEARCH, "loky")


@posix_only
def test_a_cold_parallel_grid_search_runs_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "gpuforest"
    source = Path(gpuforest.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder is wanted stops even root, whom permissions do not.
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    nowhere = str(package / "__pycache__" / "cache")
    environment = os.environ | {"XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": nowhere}
    assert str(package) in run_python(GRID_SEARCH, "threading", cwd=tmp_path, env=environment)


LONG_FIT = """
import signal
import sys
import numpy as np
from gpuforest import RandomForestRegressor

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
X = np.random.default_rng(0).normal(size=(300_000, 10)).astype(np.float32)
y = X.sum(axis=1)
model = RandomForestRegressor(2, min_samples_leaf=200, device=sys.argv[1]).fit(X[:999], y[:999])
expected = model.predict(X[:9])
try:
    print("fitting", flush=True)
    model.set_params(n_estimators=100_000).fit(X, y)
except KeyboardInterrupt:
    print("stopped", flush=True)
assert np.array_equal(model.predict(X[:9]), expected)
"""


@posix_only
def test_ctrl_c_stops_a_long_fit_and_spares_the_earlier_trees(device):
    command = [sys.executable, "-c", LONG_FIT, device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            # The whole fit would take hours; the wait is long only for a busy machine's sake.
            assert select.select([child.stdout], [], [], 30)[0], "still fitting"
            assert child.stdout.readline() == "stopped\n"
            assert child.wait(60) == 0
        finally:
            child.kill()
