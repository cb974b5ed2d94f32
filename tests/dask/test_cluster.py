"""On a real cluster, fits and predictions are those of one machine, bit for bit.

Most tests take the array backend, so that no worker has to compile anything.
"""

import os
import time
from contextlib import contextmanager, suppress

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from distributed import Status
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpuforest
import gpuforest.dask
from estimators.samples import assert_same_trees, output, table
from gpuforest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuforest.dask import partitions
from gpuforest.dask.cluster import Cluster
from gpuforest.inspection import oob_curve

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

X, Y = table(300, 5)
X, Y = X[np.argsort(Y)], np.sort(Y)  # so that a partition has one class
X[::7, 1] = np.nan
CHUNKS = (0, 90, 1, 0, 150, 59)
WEIGHTS = np.where(np.arange(300) < 160, 0, np.arange(300) % 4 / 2)


def forest(cls, device="cpu", **parameters):
    defaults = {"n_estimators": 5, "random_state": 0, "backend": "array", "device": device}
    return cls(**defaults | ({} if cls is IsolationForest else {"max_depth": 5}) | parameters)


def array_of(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def mixed_frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "x": X[:, 0],
            "town": np.where(np.arange(300) >= 280, "last", rng.choice(["b", "a", "c"], 300)),
            "kind": [f"k{i // 60}" for i in range(300)],
            "size": pd.Categorical(rng.choice(["S", "L"], 300), ["S", "M", "L"], ordered=True),
            "when": pd.Timestamp("2024-01-01").as_unit("ns") + pd.to_timedelta(Y + np.arange(300)),
            "id": 2**60 + rng.permutation(300),
            "flag": X[:, 2] > 0,
            "late": np.where(np.arange(300) > 250, X[:, 3], np.nan),
            "none": np.nan,
            "zip": rng.integers(0, 100, 300),
        }
    )
    frame.loc[::11, "town"] = None
    return frame


def frame_of(frame, chunks=CHUNKS):
    bounds = np.cumsum([0, *chunks])
    return dd.from_map(lambda i: frame.iloc[bounds[i] : bounds[i + 1]], range(len(chunks)))


def small_workers(n_bytes):
    return dask.config.set({"gpuforest.worker-memory": n_bytes})


def assert_same_fit(found, expected):
    assert type(found) is type(expected)
    assert vars(found).keys() == vars(expected).keys()
    assert_same_trees(found, expected)
    np.testing.assert_equal(found._forest.level_orders, expected._forest.level_orders)
    assert found._schema == expected._schema
    assert found._fitted[1:] == expected._fitted[1:]
    for name in {"feature_importances_", *vars(expected)} - {"estimator_"}:
        if name.endswith("_") and hasattr(expected, name):
            np.testing.assert_equal(getattr(found, name), getattr(expected, name))


def check(model, lazy, X, y=None, **vectors):
    expected = clone(model).fit(X, y, **vectors)
    spread = {name: array_of(x, 100) for name, x in vectors.items()}
    assert gpuforest.dask.fit(model, lazy, y if y is None else array_of(y, 77), **spread) is model
    assert_same_fit(model, expected)
    return model


@pytest.mark.parametrize(
    ("cls", "parameters", "weights"),
    [
        (RandomForestClassifier, {"oob_score": True, "class_weight": "balanced"}, WEIGHTS),
        (RandomForestRegressor, {"oob_score": True, "max_bins": None}, None),
        (ExtraTreesClassifier, {"ccp_alpha": 0.01, "categorical_features": None}, None),
        (ExtraTreesRegressor, {"max_leaf_nodes": 9, "n_jobs": 2}, WEIGHTS),
        (IsolationForest, {"contamination": 0.1, "max_samples": 40, "max_features": 3}, WEIGHTS),
    ],
)
def test_sorted_and_empty_partitions_change_nothing(client, device, cls, parameters, weights):
    vectors = {} if weights is None else {"sample_weight": weights}
    check(forest(cls, device, **parameters), array_of(X), X, Y, **vectors)


def test_chunks_may_be_of_unknown_size_or_split_the_columns(client):
    lazy, is_kept = da.from_array(X, chunks=(70, 2)), X[:, 0] > -0.5
    model = forest(RandomForestClassifier, voting="hard", oob_score=True)
    lazy, y = lazy[da.from_array(is_kept, 70)], da.from_array(Y, 70)[da.from_array(is_kept, 70)]
    assert np.isnan(lazy.shape[0])
    gpuforest.dask.fit(model, lazy, y, client)
    assert_same_fit(model, clone(model).fit(X[is_kept], Y[is_kept]))
    shares = gpuforest.dask.predict_proba(model, lazy)
    assert_array_equal(client.compute(shares).result(), model.predict_proba(X[is_kept]))


@pytest.mark.parametrize("cls", [RandomForestClassifier, IsolationForest])
def test_a_frame_has_the_schema_of_all_its_partitions(client, cls, tmp_path):
    frame = mixed_frame()
    lazy = frame_of(frame).astype({"kind": "category"})
    assert not lazy["kind"].cat.known
    model = forest(cls, categorical_features=["zip"])
    check(model, lazy, frame, np.array(["low", "mid", "top"])[Y])
    assert model._schema.columns[1].levels == ("a", "b", "c", "last")
    gpuforest.save(model, tmp_path / "model")
    assert_array_equal(output(gpuforest.load(tmp_path / "model"), frame), output(model, frame))

    predicted = client.compute(gpuforest.dask.predict(model, lazy)).result()
    assert_array_equal(predicted, model.predict(frame))
    assert_array_equal(predicted.index, frame.index)


@pytest.mark.parametrize("cls", [RandomForestRegressor, IsolationForest])
def test_trees_gather_their_rows_where_the_codes_exceed_a_worker(client, cls):
    frame = mixed_frame()[["x", "town", "kind", "when"]]
    scoring = {"contamination": 0.2} if cls is IsolationForest else {"oob_score": True}
    model = forest(cls, max_samples=60, **scoring)
    with small_workers(4 * 12 * 130), counting(client) as tables:
        check(model, frame_of(frame, (100, 200)), frame, X[:, 4] + Y)
    assert len(tables) == 3
    assert max(tables) <= 130


def test_small_workers_count_the_draws_of_few_trees_at_a_time(client):
    def start():
        from gpuforest.engine.sampling import Bootstrap

        def counted(self, backend, tree_keys):
            Bootstrap.sizes.append(len(tree_keys))
            return Bootstrap.plain(self, backend, tree_keys)

        Bootstrap.sizes, Bootstrap.plain, Bootstrap.counts = [], Bootstrap.counts, counted

    def stop():
        from gpuforest.engine.sampling import Bootstrap

        Bootstrap.counts = Bootstrap.plain
        return Bootstrap.sizes

    model = forest(RandomForestClassifier, max_samples=30, oob_score=True)
    client.run(start)
    try:
        with small_workers(16_000):
            check(model, X, X, Y)
    finally:
        sizes = client.run(stop)
    assert {n_trees for own in sizes.values() for n_trees in own} == {1}


def test_trees_that_exceed_a_worker_are_refused_with_the_way_out(client):
    model = forest(ExtraTreesClassifier)
    with small_workers(8000), pytest.raises(MemoryError, match="4,800 bytes.*max_samples=125 "):
        gpuforest.dask.fit(model, X, Y)
    assert not hasattr(model, "n_features_in_")


@contextmanager
def counting(client):
    """Yields a list that ends with the rows of each table that a worker grew trees on."""

    def start():
        from gpuforest.engine import grow

        def counted(backend, table, *others, plain=grow.grow_forest):
            grow.counts.append(table.n_rows)
            return plain(backend, table, *others)

        grow.counts, grow.plain, grow.grow_forest = [], grow.grow_forest, counted

    def stop():
        from gpuforest.engine import grow

        grow.grow_forest = grow.plain
        return grow.counts

    client.run(start)
    counts = []
    try:
        yield counts
    finally:
        counts += [n for own in client.run(stop).values() for n in own]


def test_columns_of_more_values_than_codes(client):
    rng = np.random.default_rng(2)
    wide = np.c_[np.sort(rng.normal(size=70_000)), rng.permutation(70_000)]
    model = forest(RandomForestRegressor, n_estimators=2, max_samples=300, categorical_features=[1])
    expected = clone(model).fit(wide, wide[:, 0])
    gpuforest.dask.fit(model, array_of(wide, 30_000), wide[:, 0])
    assert_same_fit(model, expected)


def test_an_isolation_forest_finds_the_long_integers_that_one_machine_finds(client):
    long = np.random.default_rng(3).integers(0, 100, (40_000, 2)) + np.array([0, 2**60])
    long[[1, 3], 0] = 2**60, 2**60 + 1
    check(forest(IsolationForest, n_estimators=2), array_of(long, 15_001), long)


def test_the_compiled_backend_on_a_table_in_memory(client, device):
    ties = np.c_[X, np.eye(12, dtype=np.float32)[np.arange(300) % 12]]
    model = forest(RandomForestClassifier, device, backend="auto", max_depth=None)
    check(model, ties, ties, Y)


@pytest.mark.parametrize("kind", ["sparse", "sparse chunks", "polars"])
def test_other_kinds_of_table(client, kind):
    given = sparse.csr_array(np.nan_to_num(X).round())
    if kind == "polars":
        given = pl.from_pandas(mixed_frame()[["x", "town", "flag"]])
    lazy = array_of(given.toarray()).map_blocks(sparse.csr_array) if "chunks" in kind else given
    model = check(forest(RandomForestRegressor, n_estimators=2, oob_score=True), lazy, given, Y)
    predicted = gpuforest.dask.predict(model, lazy)
    assert_array_equal(client.compute(predicted).result(), model.predict(given))


def test_a_warm_start_with_groups_continues_a_fit_of_one_machine(client):
    groups = np.arange(300) % 40
    model = forest(RandomForestClassifier, n_estimators=2, warm_start=True, oob_score=True)
    model.fit(X, Y, groups=groups).set_params(n_estimators=5)
    changed = X.copy()
    changed[200, 4] += 1
    with pytest.raises(ValueError, match="X holds other values"):
        gpuforest.dask.fit(model, array_of(changed), Y, groups=groups)
    gpuforest.dask.fit(model, array_of(X), Y, groups=groups)
    expected = clone(model).fit(X, Y, groups=groups)
    assert_same_fit(model, expected)
    np.testing.assert_equal(oob_curve(model, X, Y), oob_curve(expected, X, Y))


def test_predictions_are_lazy_and_keep_the_model_of_their_call(client):
    frame, y = mixed_frame()[["x", "town"]].set_axis(np.arange(300) * 2), np.c_[Y, Y > 1] + 5
    model = forest(RandomForestClassifier).fit(frame, y)
    shares, classes = model.predict_proba(frame), model.predict(frame)
    lazy_shares = gpuforest.dask.predict_proba(model, frame_of(frame))
    lazy_classes = gpuforest.dask.predict(model, frame)
    model.fit(frame, y[::-1])
    found = client.gather(client.compute(lazy_shares))
    assert_array_equal(client.compute(lazy_classes).result(), classes, strict=True)
    for ours, theirs, columns in zip(found, shares, ([5, 6, 7], [5, 6]), strict=True):
        assert_frame_equal(ours, pd.DataFrame(theirs, frame.index, columns))

    def unreadable(part):
        raise OSError

    never = array_of(X).map_blocks(unreadable, meta=X[:0])
    assert gpuforest.dask.predict(forest(RandomForestRegressor).fit(X, Y), never).shape == (300,)


def test_a_model_reaches_each_worker_once(client):
    model = forest(IsolationForest).fit(X)
    lazy = array_of(X, 15)
    methods = gpuforest.dask.score_samples, gpuforest.dask.decision_function
    scores, decisions = client.gather(client.compute([method(model, lazy) for method in methods]))
    assert_array_equal(scores, model.score_samples(X), strict=True)
    assert_array_equal(decisions, model.decision_function(X), strict=True)
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    (key,) = {key for key in methods[0](model, lazy).dask if "gpuforest-model" in str(key)}
    assert sum(key in transfer["keys"] for log in logs.values() for transfer in log) <= 1


def test_predictions_need_no_cluster():
    model = forest(ExtraTreesClassifier).fit(X, np.array(["a", "bb", "c"])[Y])
    lazy = gpuforest.dask.predict(model, array_of(X))
    assert_array_equal(lazy.compute(scheduler="sync"), model.predict(X), strict=True)
    with pytest.raises(ValueError, match="no Dask cluster"):
        gpuforest.dask.fit(model, X, Y)
    with pytest.raises(ValueError, match="X has 2 features, but"):
        gpuforest.dask.predict(model, array_of(X[:, :2]))
    with pytest.raises(NotFittedError):
        gpuforest.dask.predict(clone(model), X)
    with pytest.raises(TypeError, match="has no predict_proba"):
        gpuforest.dask.predict_proba(forest(RandomForestRegressor).fit(X, Y), X)


WORDS = np.where(np.arange(5) == 4, "word", X.astype(object))
REFUSALS = {
    "takes gpuforest's RandomF": (gpuforest.AdaBoostClassifier(), X, {"y": Y}),
    "each worker uses its own": (RandomForestClassifier(device="cuda:1"), X, {"y": Y}),
    "takes no groups": (IsolationForest(), X, {"groups": Y}),
    "X has 300 rows but y has 299": (RandomForestClassifier(), array_of(X), {"y": Y[1:]}),
    "X is empty": (IsolationForest(), array_of(X)[:0], {}),
    "Expected a 2D array": (IsolationForest(), array_of(Y), {}),
    "Column 4 of X must hold numbers": (IsolationForest(), array_of(WORDS), {}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_and_leaves_the_model_as_it_was(client, message):
    model, given, vectors = REFUSALS[message]
    before = dict(vars(model))
    with pytest.raises((TypeError, ValueError), match=message):
        gpuforest.dask.fit(model, given, **vectors)
    assert vars(model) == before


def test_x_and_y_come_from_one_computation_of_their_source(client):
    def shuffled(_):
        x = np.random.default_rng().permutation(100)  # the outcome does not depend on the order
        return pd.DataFrame({"x": x, "y": x >= 50})

    frame = dd.from_map(shuffled, range(3), meta=shuffled(0))
    model = forest(RandomForestClassifier, bootstrap=False, n_estimators=2)
    gpuforest.dask.fit(model, frame[["x"]], frame["y"])
    assert_array_equal(model._forest.on_host().branches.threshold, [49.5, 49.5])


def test_a_partition_that_comes_back_changed_is_refused():
    outline = partitions._outline(X)
    assert_array_equal(partitions._columns_of(X.copy(), slice(1, 3), outline), X[:, 1:3])
    with pytest.raises(ValueError, match="held other rows when it was computed again"):
        partitions._columns_of(X[::-1], slice(1, 3), outline)


@pytest.mark.emulator
@pytest.mark.parametrize("n_bytes", [10**9, 4 * 6 * 130])
def test_workers_with_emulated_gpus(client, n_bytes):
    def start():
        from emulator import EmulatedRuntime
        from gpuforest.backends.cuda.backend import CudaBackend
        from gpuforest.engine import devices

        def emulated(device, *others, plain=devices.fit_backend):
            return CudaBackend(EmulatedRuntime()) if device == "cuda" else plain(device, *others)

        devices.plain, devices.fit_backend = devices.fit_backend, emulated

    def stop():
        from gpuforest.engine import devices

        devices.fit_backend = devices.plain

    frame = mixed_frame()[["x", "town"]]
    model = forest(RandomForestClassifier, n_estimators=2, max_samples=60, oob_score=True)
    expected = clone(model).fit(frame, Y)
    client.run(start)
    try:
        with small_workers(n_bytes):
            gpuforest.dask.fit(model.set_params(device="cuda"), frame, Y)
    finally:
        client.run(stop)
    assert model.device_ != "cpu"
    assert_same_trees(model, expected)
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)


def test_the_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [x for pid in pids for x in psutil.Process(pid).net_connections()]
    assert {x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_task_that_found_no_worker_does_not_wait_for_its_own(client):
    def set_status(status, dask_worker):
        dask_worker.status = status

    def wait_until(is_so):
        while not client.run_on_scheduler(is_so):
            time.sleep(0.01)

    with Cluster(client) as cluster:
        own, other = cluster.workers()
        client.run(set_status, Status.paused)
        try:
            wait_until(lambda dask_scheduler: not dask_scheduler.running)
            task = cluster.submit(os.getpid, on=own)
            wait_until(lambda dask_scheduler: bool(dask_scheduler.unrunnable))
            client.run(set_status, Status.running, workers=[other.address])
            assert task.result() == client.run(os.getpid)[other.address]
        finally:
            client.run(set_status, Status.running)


def test_a_worker_killed_while_it_grows_trees_changes_nothing(client, tmp_path):
    death = tmp_path / "death"

    def start():
        from gpuforest.engine import grow

        def fatal(*arguments):  # to the first worker that grows, whichever Dask picks
            with suppress(FileExistsError):
                death.touch(exist_ok=False)
                psutil.Process().kill()
            return grow.plain(*arguments)

        grow.plain, grow.grow_forest = grow.grow_forest, fatal

    def stop():
        from gpuforest.engine import grow

        grow.grow_forest = getattr(grow, "plain", grow.grow_forest)

    client.run(start)
    try:
        check(forest(RandomForestClassifier, oob_score=True), X, X, Y)
    finally:
        client.wait_for_workers(2)
        client.run(stop)
    assert death.exists()
