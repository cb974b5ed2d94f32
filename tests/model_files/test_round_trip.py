"""What comes back from a file is what went in."""

import datetime as dt
import enum
import pickle
import stat
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices
from gpuforest.io.model_file import read_notes
from gpuforest.tables.schema import schema_of
from model_files.samples import (
    CASES,
    LABELS,
    QUANTITY,
    X,
    arguments_of,
    assert_alike,
    can_grow,
    fitted,
    grown,
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # a busy disk makes it slow
    return tmp_path / "trees é.model"


def reloaded(model, path):
    gf.save(model, path)
    return gf.load(path)


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_is_whole(case, device, path):
    model, table = fitted(case, device=device), arguments_of(case)["X"]
    loaded, content = reloaded(model, path), path.read_bytes()
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(clone(loaded)) == repr(clone(model))
    gf.save(pickle.loads(pickle.dumps(loaded)), path)
    assert path.read_bytes() == content
    assert_alike(loaded, model, table)
    if can_grow(model):
        gf.save(grown(loaded, case), path)
        content = path.read_bytes()
        gf.save(grown(model, case), path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("case", ["frame", "frame-patches", "frame-isolation"])
def test_a_member_of_an_ensemble_can_be_saved_alone(case, path):
    model = fitted(case)
    pools = getattr(model, "estimators_features_", [slice(None)] * 3)
    for member, pool in zip(model.estimators_, pools, strict=True):
        assert_alike(reloaded(member, path), member, arguments_of(case)["X"].iloc[:, pool])


def test_a_loaded_model_refuses_a_warm_start_on_other_data(path):
    loaded = reloaded(fitted("RandomForestRegressor"), path)
    with pytest.raises(ValueError, match="y holds other values"):
        loaded.set_params(warm_start=True, n_estimators=5).fit(X, QUANTITY + 1)


DAYS = [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2025, 1, 1)]
CLASSES = {
    "text": np.array(["", "a\0b", "\U0001f332"]),
    "modern text": np.array(["a", "b", "c"], dtype=np.dtypes.StringDType()),
    "bytes": np.array([b"\xff", b"a", b"bc"]),
    "objects": np.array(["a", "b", "\ud800"], dtype=object),
    "huge objects": np.array([-1, np.int8(3), 2**70], dtype=object),
    "booleans": np.array([False, True, True]),
    "boolean objects": np.array([False, True, True], dtype=object),
    "floats": np.array([-7, 2, 40], dtype=np.float32),
    "unsigned": np.array([0, 2**63, 2**64 - 1], dtype=np.uint64),
    "days": np.array(DAYS, dtype="datetime64[D]"),
    "seconds": np.array(DAYS, dtype="datetime64[s]"),
    "dates": np.array(DAYS, dtype=object),
    "decimals": np.array([Decimal(1), Decimal("2.0"), Decimal(10**30)]),
    "durations": np.array([1, 5, 9], dtype="timedelta64[h]"),
}


@pytest.mark.parametrize("name", CLASSES)
def test_classes_and_their_weights_keep_their_types(name, path):
    y = CLASSES[name][LABELS]
    weights = {key: 1.5 + place for place, key in enumerate(CLASSES[name].tolist())}
    model = gf.DecisionTreeClassifier(class_weight=weights, backend="array").fit(X, y)
    loaded = reloaded(model, path)
    assert repr(loaded.class_weight) == repr(weights)
    assert repr(loaded.classes_) == repr(model.classes_)
    assert_array_equal(loaded.predict(X), y, strict=True)


def test_members_of_enums_come_back_as_their_values(path):
    kinds, sizes = enum.StrEnum("Kinds", "a b c"), enum.IntEnum("Sizes", "small large")
    model = gf.DecisionTreeClassifier(class_weight={kinds.a: sizes.large}, backend="array")
    loaded = reloaded(model.fit(X, np.array(list(kinds), dtype=object)[LABELS]), path)
    assert repr((loaded.class_weight, loaded.classes_.tolist())) == "({'a': 2}, ['a', 'b', 'c'])"


def test_notes_keep_their_types(path):
    notes = {
        "plain": [None, True, 2**80, 0.1, "NaN", {"estimator": 1}, {"float": "1"}],
        "odd": (float("-inf"), float("nan"), b"\0", {1}, range(3), Fraction(1, 3), Decimal("1.10")),
        "numpy": [np.float32(0.1), np.str_("a"), np.True_, np.eye(2)[::-1], np.empty((0, 3))],
        "times": {dt.datetime(2024, 1, 1, tzinfo=dt.UTC): dt.time(1, 2), (1, 2): dt.timedelta(-1)},
    }
    gf.save(fitted("median"), path, notes=notes)
    assert repr(read_notes(path)) == repr(notes)
    gf.save(fitted("median"), path)
    assert read_notes(path) == {}


def test_values_of_pandas_come_back_as_equal_ones(path):
    times = [pd.Timestamp("2024-01-01", tz="Europe/Oslo"), pd.Timestamp(1), pd.Timedelta(1)]
    signs = pd.Series([1, 0, 0, 0])
    gf.save(fitted("median", monotonic_cst=signs), path, notes={"times": times})
    assert read_notes(path)["times"] == times
    assert_array_equal(gf.load(path).monotonic_cst, signs)
    with pytest.raises(ValueError, match="both a time zone and nanoseconds"):
        gf.save(fitted("median"), path, notes={"time": pd.Timestamp(1, tz="UTC")})


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64, np.random.Philox])
def test_a_random_state_goes_on_where_it_was(bits, path):
    model = fitted("ExtraTreeRegressor", random_state=np.random.RandomState(bits(5)))
    model.random_state.normal()  # leaves a second value waiting
    loaded = reloaded(model, path)
    assert_array_equal(loaded.random_state.normal(size=9), model.random_state.normal(size=9))


def test_settings_of_scikit_learn_are_kept(path):
    model = fitted("RandomTreesEmbedding", sparse_output=False).set_output(transform="pandas")
    with sklearn.config_context(enable_metadata_routing=True):
        loaded = reloaded(model.set_fit_request(sample_weight="w"), path)
        assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "w"}
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))


def test_values_that_only_float64_tells_apart_stay_apart(path):
    table = np.array([[20240131.0], [20240132.0], [np.inf], [np.nan]])
    loaded = reloaded(gf.DecisionTreeClassifier(backend="array").fit(table, range(4)), path)
    assert_array_equal(loaded.predict(table), range(4))


class Subclass(gf.DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    ("case", "parameters", "message"),
    [
        ("RandomForestRegressor", {"oob_score": lambda y, x: 0.0}, "oob_score is the callable"),
        ("BaggingRegressor", {"estimator": DummyRegressor()}, "estimator is sklearn.*Dummy"),
        ("AdaBoostRegressor", {"estimator": Subclass(backend="array")}, "estimator is .*Subcl"),
        ("GradientBoostingRegressor", {"init": DummyRegressor()}, "init is sklearn.*Dummy"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_code_is_refused_by_the_name_of_its_parameter(case, parameters, message, path):
    with pytest.raises(ValueError, match=message):
        gf.save(fitted(case, **parameters), path)
    assert not list(path.parent.iterdir())


def test_what_would_be_lost_or_would_not_load_is_refused(path):
    model = fitted("median")
    with pytest.raises(TypeError, match="Ridge"):
        gf.save(Ridge(), path)
    with pytest.raises(NotFittedError):
        gf.save(clone(model), path)
    with pytest.raises(ValueError, match="notes.* cannot hold"):
        gf.save(model, path, notes={"a": object()})
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        gf.save(model.set_params(max_depth=0), path)
    model.set_params(max_depth=1).owner = "me"
    with pytest.raises(ValueError, match="attribute 'owner'"):
        gf.save(model, path)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(error, path, monkeypatch):
    def fail(descriptor):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(type(error)):
        gf.save(fitted("median"), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_permissions_and_links_are_as_after_an_ordinary_write(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("link")
    ordinary.touch()
    gf.save(fitted("median"), path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    gf.save(fitted("poisson"), str(link))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert gf.load(path).criterion == "poisson"


def test_a_wrong_path_is_named(path):
    with pytest.raises(FileNotFoundError, match="trees é"):
        gf.load(path)
    with pytest.raises(FileNotFoundError, match="trees é"):
        gf.save(fitted("median"), path / "inside")
    with pytest.raises(OSError, match="is a folder"):
        gf.save(fitted("median"), path.parent)


def test_any_reader_of_safetensors_sees_the_arrays(path):
    model = fitted("DecisionTreeRegressor")
    gf.save(model, path)
    thresholds = safetensors.numpy.load_file(path)["model.state.fit.forest.splits.threshold"]
    assert_array_equal(thresholds, model.tree_.threshold[model.tree_.feature >= 0])


@pytest.mark.emulator
def test_a_model_from_a_gpu_loads_without_cupy_numba_or_pickle(path, monkeypatch):
    runtime = EmulatedRuntime()
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(runtime))
    model = fitted("RandomForestRegressor")
    assert model.device_ != "cpu"
    expected = model.predict(np.eye(4)).tolist()
    gf.save(model.set_params(device="cuda"), path)
    script = """if True:
        import sys
        sys.path.insert(0, sys.argv[2])
        import gpuforest, numpy
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit("unpickled"))
        print(gpuforest.load(sys.argv[1]).predict(numpy.eye(4)).tolist())
    """
    for name in "cupy", "numba":
        path.with_name(f"{name}.py").write_text("raise ImportError('not installed')")
    command = [sys.executable, "-c", script, path, path.parent]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == f"{expected}\n", done.stderr


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "repeated rows"])
def test_a_file_and_a_pickle_take_a_quarter_of_scikit_learns_pickle(task, path):
    rng = np.random.default_rng(0)
    table = rng.integers(5, size=(3000, 4)) if task == "repeated rows" else rng.random((1000, 4))
    y = table.sum(axis=1) + rng.random(len(table))
    y = {"binary": y > 2.5, "multiclass": y.astype(int)}.get(task, y)
    name = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
    ours = getattr(gf, name)(20, random_state=0, backend="array").fit(table, y)
    theirs = getattr(ensemble, name)(20, random_state=0).fit(table, y)
    gf.save(ours, path)
    assert max(path.stat().st_size, len(pickle.dumps(ours))) <= len(pickle.dumps(theirs)) / 4


def test_a_column_takes_room_only_for_what_sets_it_apart(path):
    def size(table):
        model = gf.DecisionTreeRegressor(backend="array").fit(table, [0, 0])
        assert schema_of(reloaded(model, path)) == schema_of(model)
        return path.stat().st_size

    least = size(np.eye(2))
    assert size(sparse.eye_array(2, 50_000, format="csr")) < least + 50
    flags = pd.DataFrame(np.eye(2, 1000, dtype=bool), columns=[f"{n:07}" for n in range(1000)])
    assert size(flags) < least + 1000 * len('"0000000",k') + 100
