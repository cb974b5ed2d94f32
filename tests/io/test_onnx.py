"""`to_onnx` of models of numbers: onnxruntime must say what the model says."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import gpuforest as gf
from exported import assert_same_answers, run
from gpuforest import to_onnx
from gpuforest.io.onnx import graph, trees
from grown import noisy_table

X, VALUES = noisy_table(200)
LABELS = np.array(["a", "b", "c"])[noisy_table(200, n_classes=3)[1]]
_draws = np.random.default_rng(0).random(X.shape)
ROUGH = np.select([_draws < [0.2, 0.1, 0, 0], _draws > 0.97], [np.nan, X * np.inf], X)
FEW = {"n_estimators": 4, "random_state": 0}
MODELS = [
    gf.DecisionTreeClassifier(max_depth=4, class_weight="balanced", random_state=0),
    gf.DecisionTreeRegressor(criterion="absolute_error", max_depth=4, random_state=0),
    gf.ExtraTreeClassifier(random_state=0),
    gf.ExtraTreeRegressor(random_state=0),
    gf.RandomForestClassifier(**FEW),
    gf.RandomForestClassifier(**FEW, min_samples_split=5),
    gf.RandomForestClassifier(**FEW, max_depth=3, voting="hard"),
    gf.RandomForestRegressor(**FEW, monotonic_cst=[0, 0, 1, 0]),
    gf.ExtraTreesClassifier(**FEW, max_depth=3),
    gf.ExtraTreesRegressor(**FEW),
    gf.IsolationForest(**FEW, contamination=0.13, max_features=2),
    gf.RandomTreesEmbedding(**FEW),
    gf.BaggingClassifier(**FEW, max_features=3, bootstrap_features=True),
    gf.BaggingRegressor(gf.ExtraTreeRegressor(), **FEW),
    gf.AdaBoostClassifier(**FEW),
    gf.AdaBoostRegressor(n_estimators=12, random_state=0),
    gf.GradientBoostingClassifier(**FEW, subsample=0.5),
    gf.GradientBoostingRegressor(**FEW, loss="huber", init="zero"),
]


def name_of(model):
    return type(model).__name__


def fitted(model, X=X):
    return clone(model).fit(X, LABELS if is_classifier(model) else VALUES)


def rows_at_thresholds(model, dtype):
    """Training rows with one value at a threshold, next to one, infinite or missing."""
    branches = model._forest.on_host().branches
    with np.errstate(over="ignore"):
        cuts = branches.threshold.astype(dtype)
        near = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)]
    values = np.concatenate([*near, np.repeat([np.inf, -np.inf, np.nan], 4)])
    features = np.concatenate([*[branches.feature] * 3, np.tile(np.arange(4), 3)])
    rows = np.resize(ROUGH, (7 * len(values), 4)).astype(dtype)
    rows[np.arange(len(rows)), np.repeat(features, 7)] = np.repeat(values, 7)
    return rows


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_answers_are_alike_at_every_threshold(model, dtype, device):
    model = fitted(clone(model).set_params(device=device), ROUGH.astype(dtype))
    assert_same_answers(model, to_onnx(model, dtype=dtype), rows_at_thresholds(model, dtype))


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_groups_of_trees_and_blocks_of_rows_change_nothing(model, monkeypatch):
    monkeypatch.setattr(trees, "_LEAVES_OF_A_GROUP", 12)
    monkeypatch.setattr(graph, "_FEW_CELLS", 0)
    monkeypatch.setattr(graph, "_CELLS_AT_ONCE", 300)
    model, rows = fitted(model, ROUGH), ROUGH.astype(np.float64)
    exported = to_onnx(model)
    assert_same_answers(model, exported, rows)
    assert_same_answers(model, exported, rows[:1])
    assert {len(value) for value in run(exported, rows[:0]).values()} == {0}


@pytest.mark.parametrize("model", [x for x in MODELS if "AdaBoostC" not in name_of(x)], ids=name_of)
def test_trees_of_one_leaf(model):
    model = fitted(model, np.zeros_like(X))
    assert model._forest.n_leaves == model._forest.n_trees
    assert_same_answers(model, to_onnx(model), ROUGH.astype(np.float64))


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_trees_of_one_leaf_among_stumps_that_predict_one_class(voting):
    rows, y = np.arange(6.0)[:, None], [0, 0, 1, 0, 2, 2]
    model = gf.RandomForestClassifier(40, max_depth=1, max_samples=4, voting=voting, random_state=0)
    assert_same_answers(model.fit(rows, y), to_onnx(model), rows)


@pytest.mark.parametrize(
    "model",
    [
        gf.RandomForestClassifier(**FEW),
        gf.RandomForestClassifier(**FEW, max_depth=3),
        gf.RandomForestClassifier(**FEW, max_depth=3, voting="hard"),
        gf.AdaBoostClassifier(**FEW),
        gf.GradientBoostingClassifier(**FEW),
        gf.GradientBoostingClassifier(**FEW, loss="exponential"),
    ],
    ids=name_of,
)
def test_two_classes(model):
    model = clone(model).fit(X, VALUES > 1)
    assert_same_answers(model, to_onnx(model), rows_at_thresholds(model, np.float64))


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.AdaBoostClassifier])
def test_one_class(kind):
    model = kind(**FEW).fit(X, ["only"] * len(X))
    assert_same_answers(model, to_onnx(model, dtype=np.float32), X)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([-7, 2, 40], dtype=np.int8),
        np.array([0, 2**63, 2**64 - 1], dtype=np.uint64),
        np.array([-1, 3, 2**60], dtype=object),
        np.array([False, True, True]),
        np.array([1.0, 2.0, 5.0], dtype=np.float32),
        np.array(["", "naïve", "猫"], dtype=object),
    ],
    ids=lambda x: str(x.dtype),
)
def test_labels_keep_their_values_and_type(classes):
    y = classes[np.arange(len(X)) % 3]
    exported = to_onnx(gf.DecisionTreeClassifier().fit(X, y), dtype="float32")
    label = run(exported, X)["label"]
    assert label.tolist() == y.tolist()
    assert label.dtype == y.dtype or y.dtype == object
    assert json.loads(exported.metadata_props[0].value) == sorted(set(y.tolist()))


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("max_depth", [3, None])
def test_several_outputs_keep_their_classes(voting, max_depth):
    y = np.stack([LABELS, np.where(X[:, 3] > 0, "y", "n")], axis=1)
    model = gf.RandomForestClassifier(**FEW, max_depth=max_depth, voting=voting).fit(X, y)
    assert_same_answers(model, to_onnx(model, dtype="float32"), X)


@pytest.mark.parametrize("kind", [gf.ExtraTreesRegressor, gf.BaggingRegressor])
def test_several_quantities(kind):
    model = kind(**FEW).fit(X, np.stack([VALUES, X[:, 3], X[:, 0] > 0], axis=1))
    assert_same_answers(model, to_onnx(model, dtype="float32"), X)


@pytest.mark.parametrize("n_alike", [0, 400])
def test_many_classes_take_no_room_in_leaves_that_lack_them(n_alike):
    rows = np.random.default_rng(0).normal(size=(1500, 4))
    rows[:n_alike] = 0  # one leaf of each tree holds hundreds of classes
    model = gf.ExtraTreesClassifier(**FEW, min_samples_leaf=2).fit(rows, np.arange(1500) % 500)
    exported = to_onnx(model)
    assert_same_answers(model, exported, rows)
    assert exported.ByteSize() < 300 * model._forest.n_leaves  # against 4,000 for full rows


SMALL = {"n_estimators": 3, "max_depth": 2, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gf.BaggingClassifier(gf.RandomForestClassifier(**SMALL), **FEW, max_features=2), LABELS),
        (gf.BaggingRegressor(gf.GradientBoostingRegressor(**SMALL), **FEW), VALUES),
        (gf.BaggingRegressor(gf.ExtraTreesRegressor(**SMALL), **FEW), X[:, :2]),
        (gf.AdaBoostClassifier(gf.RandomForestClassifier(**SMALL), **FEW), LABELS),
        (gf.AdaBoostRegressor(gf.RandomForestRegressor(**SMALL), **FEW), VALUES),
        (gf.GradientBoostingRegressor(**FEW, init=gf.RandomForestRegressor(**SMALL)), VALUES),
        (gf.GradientBoostingClassifier(**FEW, init=gf.ExtraTreeClassifier(random_state=0)), LABELS),
        (gf.GradientBoostingClassifier(**FEW, init=MODELS[0], loss="exponential"), VALUES > 1),
    ],
    ids=name_of,
)
def test_our_estimators_inside_one_another(model, y):
    model = clone(model).fit(ROUGH, y)
    assert_same_answers(model, to_onnx(model, dtype="float32"), ROUGH[::-1] + X)


def test_stages_keep_the_rates_that_they_were_fitted_with():
    model = gf.GradientBoostingClassifier(**FEW, warm_start=True).fit(X, LABELS)
    model.set_params(n_estimators=7, learning_rate=0.5).fit(X, LABELS)
    assert_same_answers(model, to_onnx(model.set_params(learning_rate=9.0), dtype="float32"), X)


def test_float64_keeps_close_values_and_small_steps_apart():
    rows, y = np.array([[20240131.0], [20240132.0]]), np.array([1e8, 1e8 + 1e-3])
    exported = to_onnx(gf.DecisionTreeRegressor().fit(rows, y))
    assert_array_equal(run(exported, rows)["prediction"], y)


def test_a_tree_of_depth_1500():
    rows = np.arange(1501.0)[:, None]
    model = gf.DecisionTreeClassifier().fit(rows, np.arange(1501) % 2)
    assert model.get_depth() == 1500
    assert_same_answers(model, to_onnx(model), rows)


def test_the_standards_own_evaluator_agrees():
    model, rows = fitted(MODELS[5], ROUGH), ROUGH[:30].astype(np.float64)
    _, shares = ReferenceEvaluator(to_onnx(model)).run(None, {"X": rows})
    assert_allclose(shares, model.predict_proba(rows), atol=1e-12)


def test_a_frame_of_numbers_is_one_matrix_with_its_names_noted():
    table = pd.DataFrame(X, columns=list("pqrs"))
    model = fitted(gf.RandomForestRegressor(**FEW), table)
    exported = to_onnx(model, dtype="float32")
    assert_same_answers(model, exported, table, X)
    assert json.loads(exported.metadata_props[0].value) == list("pqrs")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (20240131.0 + np.arange(2), "whole numbers above"),
        (1.7e9 + np.arange(60), "no float32 between"),
        (1e-60 * np.arange(2), "out of the range"),
    ],
)
def test_a_split_that_float32_cannot_make_is_refused_by_name(values, reason):
    table = pd.DataFrame({"other": 0.0, "when": values})
    model = gf.DecisionTreeClassifier().fit(table, np.arange(len(values)) % 2)
    with pytest.raises(ValueError, match=f"'when' is split .*{reason}.*dtype='float64'"):
        to_onnx(model, dtype="float32")


def test_a_forest_past_the_formats_limit_is_refused_without_being_read():
    model = fitted(gf.RandomForestRegressor(**FEW))
    huge = model._forest.replaced(leaf_start=np.arange(5) * 10**8)
    model._fitted = model._fitted._replace(forest=huge)
    with pytest.raises(ValueError, match="less than 2 GiB"):
        to_onnx(model, dtype="float32")


@pytest.mark.parametrize("model", MODELS[4:], ids=name_of)
def test_no_export_exceeds_the_limit(model, monkeypatch):
    model = fitted(model)
    monkeypatch.setattr(graph, "_MOST_BYTES", to_onnx(model).ByteSize() - 1)
    with pytest.raises(ValueError, match="less than 2 GiB"):
        to_onnx(model)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (gf.BaggingRegressor(Ridge(), **FEW), "the estimator Ridge"),
        (gf.AdaBoostRegressor(Ridge(), **FEW), "the estimator Ridge"),
        (gf.GradientBoostingRegressor(**FEW, init=Ridge()), "the estimator Ridge"),
        (gf.BaggingRegressor(gf.BaggingRegressor(Ridge(), 2), 2), "the estimator Ridge"),
    ],
)
def test_other_libraries_estimators_are_refused_by_name(model, reason):
    with pytest.raises(ValueError, match=reason):
        to_onnx(fitted(model))


def test_classes_without_a_type_in_onnx_are_refused():
    model = gf.DecisionTreeClassifier().fit([[0], [1]], np.array([0, 1], dtype="M8[D]"))
    with pytest.raises(ValueError, match="no type for classes such as .*1970-01-02"):
        to_onnx(model)


def test_only_our_own_fitted_models_and_known_types_are_taken():
    class Subclass(gf.RandomForestRegressor):
        pass

    with pytest.raises(NotFittedError):
        to_onnx(gf.RandomForestRegressor())
    for other in ensemble.RandomForestRegressor(), Subclass(), None:
        with pytest.raises(TypeError, match=name_of(other)):
            to_onnx(other)
    for name, value in ("dtype", "float16"), ("dtype", None), ("time_unit", "D"):
        with pytest.raises(ValueError, match=f"{name} must be"):
            to_onnx(fitted(MODELS[0]), **{name: value})


def test_the_same_model_gives_the_same_file(tmp_path):
    onnx.save(to_onnx(fitted(MODELS[4])), tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx") == to_onnx(fitted(MODELS[4]))


def test_without_onnx_the_package_loads_and_the_export_names_the_extra():
    script = "import sys; sys.modules['onnx'] = None; import gpuforest as gf; "
    script += "gf.to_onnx(gf.DecisionTreeRegressor())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert done.stderr.splitlines()[-1].endswith(b"pip install 'gpuforest[onnx]'.")
