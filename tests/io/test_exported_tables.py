"""Models of tables with text, categories and dates, in ONNX and in scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.tree import export_text

import gpuforest as gf
from exported import assert_same_answers, run
from gpuforest import to_onnx, to_sklearn
from gpuforest.io.onnx import trees

FEW = {"n_estimators": 4, "random_state": 0}
TIMES = ["day", "moment", "wait"]


def table_of(n_rows, seed, n_more_levels=0):
    rng = np.random.default_rng(seed)

    def drawn(levels):
        return rng.integers(levels + n_more_levels, size=n_rows)

    table = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).astype(np.float32),
            "town": np.char.add("tö", drawn(7).astype(str)),
            "id": np.char.add("id", drawn(300).astype(str)),
            "side": np.char.add("s", drawn(2).astype(str)),
            "code": pd.Categorical(drawn(5) * 1000 - 2000),
            "grade": pd.Categorical.from_codes(drawn(3) % 3, ["low", "mid", "high"], ordered=True),
            "flag": pd.array(drawn(2) == 0, dtype="boolean"),
            "day": (drawn(40) - 20).astype("M8[D]").astype("M8[s]"),
            "moment": pd.to_datetime(1.7e15 + drawn(50), unit="us", utc=True).as_unit("us"),
            "wait": drawn(2000).astype("m8[ms]"),
        }
    )
    y = sum(np.sin(5.0 * pd.factorize(table[name], sort=True)[0]) for name in table)
    return table.mask(rng.random(table.shape) < 0.1).assign(nothing=None), y


TABLE, VALUES = table_of(400, 0)
LABELS = np.array(["a", "b", "c"])[np.digitize(VALUES, [-1, 1])]
NEW = pd.concat([TABLE, table_of(400, 1, n_more_levels=2)[0]], ignore_index=True)
NEW["code"] = NEW["code"].astype("category")


def name_of(model):
    return type(model).__name__


def fitted(model, table=TABLE):
    return clone(model).fit(table, LABELS if is_classifier(model) else VALUES)


def inputs_of(table, exported, time_unit="us"):
    """The columns in the types that the graph declares, as the manual makes them."""
    inputs = {}
    for declared in exported.graph.input:
        column, element = table[declared.name], declared.type.tensor_type
        dtype = {1: np.float32, 7: np.int64, 8: object, 11: np.float64}[element.elem_type]
        if column.dtype.kind in "mM":
            inputs[declared.name] = column.to_numpy(f"{column.dtype.kind}8[{time_unit}]").view(
                dtype
            )
        else:
            inputs[declared.name] = column.to_numpy(dtype)
    return inputs


@pytest.mark.parametrize(
    "model",
    [
        gf.DecisionTreeClassifier(random_state=0),
        gf.RandomForestClassifier(**FEW),
        gf.RandomForestClassifier(**FEW, max_depth=4, voting="hard"),
        gf.RandomForestClassifier(**FEW, min_samples_leaf=9),
        gf.RandomForestRegressor(**FEW, categorical_features=None),
        gf.ExtraTreesRegressor(**FEW),
        gf.BaggingRegressor(**FEW, max_features=0.5),
        gf.BaggingRegressor(gf.RandomForestRegressor(2), **FEW, max_features=0.5),
        gf.AdaBoostClassifier(gf.DecisionTreeClassifier(max_depth=3), **FEW),
        gf.AdaBoostRegressor(**FEW),
        gf.GradientBoostingClassifier(**FEW),
        gf.IsolationForest(**FEW, max_features=0.5),
        gf.RandomTreesEmbedding(**FEW),
    ],
    ids=name_of,
)
def test_onnx_takes_raw_columns_with_missing_values_and_unseen_levels(model, device, monkeypatch):
    monkeypatch.setattr(trees, "_LEAVES_OF_A_GROUP", 300)
    model = fitted(clone(model).set_params(device=device))
    for dtype, time_unit in ("float64", "us"), ("float32", "ns"):
        exported = to_onnx(model, dtype=dtype, time_unit=time_unit)
        assert [x.name for x in exported.graph.input] == list(TABLE)[:-1]
        assert_same_answers(model, exported, NEW, inputs_of(NEW, exported, time_unit))


def test_onnx_takes_an_array_with_marked_columns_as_one_matrix():
    X = np.stack([TABLE["size"], TABLE["code"].to_numpy(float), np.arange(400) % 3 / 2], axis=1)
    model = fitted(gf.RandomForestRegressor(**FEW, categorical_features=[1, 2]), X)
    rows = np.concatenate([X, X + 0.5, -X, [[np.inf, 1e30, -1]]]).astype(np.float32)
    assert_same_answers(model, to_onnx(model), rows.astype(np.float64))
    assert_same_answers(model, to_onnx(model, dtype="float32"), rows)
    with pytest.raises(ValueError, match="Column 1 has levels that float32 rounds"):
        to_onnx(fitted(model, X + np.array([0, 2**25 + 1, 0])), dtype="float32")


def test_onnx_names_the_columns_of_an_array_of_text_by_number():
    X = TABLE[["size", "town"]].to_numpy(object)
    model = fitted(gf.RandomForestRegressor(**FEW, categorical_features=[1]), X)
    assert_same_answers(model, to_onnx(model), X, {"x0": X[:, 0].astype(float), "x1": X[:, 1]})


@pytest.mark.parametrize(
    "column",
    [
        2**60 + np.arange(20),
        pd.Categorical(2**60 + np.arange(20)),
        (1_700_000_000 * 10**9 + np.arange(20)).astype("M8[ns]"),
        (np.arange(20) - 10).astype("m8[ns]"),
    ],
    ids=["integers", "levels", "dates", "durations"],
)
def test_onnx_parts_neighbours_of_64_bits(column):
    table, y = pd.DataFrame({"label": column}), np.arange(20) % 2
    model = gf.DecisionTreeClassifier().fit(table, y)
    exported = to_onnx(model, time_unit="ns")
    assert_array_equal(run(exported, inputs_of(table, exported, "ns"))["label_"], y)
    if table["label"].dtype.kind in "mM":
        with pytest.raises(ValueError, match="'label' held times less than one us apart"):
            to_onnx(model)


def test_onnx_refuses_a_column_without_a_name():
    with pytest.raises(ValueError, match="cannot be named ''"):
        to_onnx(gf.DecisionTreeRegressor().fit(pd.DataFrame({"": ["a", "b"]}), [0, 1]))


def test_onnx_grows_with_the_levels_and_not_with_levels_times_splits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": rng.integers(5000, size=10_000).astype(str)})
    model = gf.RandomForestRegressor(2, random_state=0).fit(table, rng.normal(size=10_000))
    exported = to_onnx(model)
    assert_same_answers(model, exported, table, inputs_of(table, exported))
    assert exported.ByteSize() < 60 * model._forest.n_leaves + 40 * 5000


@pytest.mark.parametrize("convert", [to_onnx, to_sklearn])
@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (pd.Categorical([1, "a", 2, "b"]), "text"),
        (np.array([0, 2**62, 2**62 + 1, 2**62 + 2]), "more digits"),
    ],
)
def test_columns_that_cannot_be_read_elsewhere_are_refused_by_name(convert, column, reason):
    model = gf.DecisionTreeClassifier().fit(pd.DataFrame({"odd": column}), [0, 1, 0, 1])
    with pytest.raises(ValueError, match=f"Column 'odd' .*{reason}"):
        convert(model)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "dropped"),
    [
        (gf.DecisionTreeRegressor(random_state=0), []),
        (gf.ExtraTreeRegressor(random_state=0), []),
        (gf.RandomForestRegressor(**FEW), ["town", "id", "code"]),
        (gf.RandomForestRegressor(**FEW, categorical_features=None), []),
        (gf.BaggingRegressor(gf.RandomForestRegressor(2), **FEW, categorical_features=None), []),
    ],
    ids=name_of,
)
def test_scikit_learns_pipeline_takes_the_raw_table(model, dropped):
    model, new = (
        fitted(model, TABLE.drop(columns=TIMES + dropped)),
        NEW.drop(columns=TIMES + dropped),
    )
    expected, content = model.predict(new), pickle.dumps(to_sklearn(model))
    assert b"gpuforest" not in content
    theirs = pickle.loads(content)
    assert_array_equal(model.predict(new), expected)
    for table in (
        new,
        new[new.columns[::-1]],
        pl.from_pandas(new.astype({"code": float}, errors="ignore") if "code" in new else new),
    ):
        assert_allclose(theirs.predict(table), expected, atol=1e-12)


def test_a_level_that_is_spelled_like_a_missing_value_stays_apart_in_scikit_learn():
    table = pd.DataFrame({"kind": pd.Series(["None", None, "nan", "a"], dtype=object)})
    model = gf.DecisionTreeRegressor().fit(table, [0, 1, 2, 3])
    assert_array_equal(to_sklearn(model).predict(table), [0, 1, 2, 3])


def test_a_forests_categorical_splits_go_to_scikit_learn_one_tree_at_a_time():
    table = TABLE[["size", "town"]]
    model = fitted(gf.RandomForestRegressor(**FEW), table)
    for ensemble in model, fitted(gf.BaggingRegressor(model, 2), table):
        with pytest.raises(ValueError, match=r"own order of the levels of \['town'\]"):
            to_sklearn(ensemble)
    pipelines = [to_sklearn(member) for member in model.estimators_]
    assert_allclose(np.mean([x.predict(table) for x in pipelines], axis=0), model.predict(table))
    names = pipelines[0][0].get_feature_names_out()
    assert "town <=" in export_text(pipelines[0][-1], feature_names=names)


def test_dates_do_not_go_to_scikit_learn():
    with pytest.raises(ValueError, match="Column 'day' holds dates"):
        to_sklearn(fitted(gf.DecisionTreeRegressor(max_depth=1)))


def test_a_level_that_is_spelled_like_a_missing_value_stays_apart_in_onnx():
    kinds = pd.Series(["None", None, "nan", "a"], dtype=object)
    table = pd.DataFrame({"kind": kinds, "kind_is_missing": 0.0})
    exported = to_onnx(gf.DecisionTreeRegressor().fit(table, [0, 1, 2, 3]))
    inputs = {name: table[name].to_numpy() for name in table}
    with pytest.raises(ValueError, match="kind_is_missing_"):
        run(exported, inputs)
    inputs["kind_is_missing_"] = kinds.isna().to_numpy()
    assert_array_equal(run(exported, inputs)["prediction"], [0, 1, 2, 3])


def test_levels_that_are_not_utf8_do_not_go_to_onnx():
    model = gf.DecisionTreeRegressor().fit(pd.DataFrame({"kind": [b"\xff", b"a"]}), [0, 1])
    with pytest.raises(ValueError, match="Column 'kind' has levels that are not UTF-8"):
        to_onnx(model)
