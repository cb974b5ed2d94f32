"""Frames of text, categories and dates go into every estimator, and into its members."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier as TheirTree

import gpuforest as gf
from estimators.samples import ENSEMBLES, TREES, assert_same_trees, output, small
from gpuforest.tables.schema import schema_of

pytestmark = pytest.mark.filterwarnings("error")

COMMITTEES = [
    getattr(gf, kind + task)
    for kind in ("Bagging", "AdaBoost", "GradientBoosting")
    for task in ("Classifier", "Regressor")
]
COLOURS, SIZES = np.array(["blue", "green", "grey", "pink", "red"]), ["small", "medium", "large"]

rng = np.random.default_rng(0)
COLOUR, SIZE, DAY, FLAG = (rng.integers(n, size=300) for n in (5, 3, 400, 2))
REAL = np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300))
Y = (COLOUR % 2 + SIZE / 2 + DAY / 400 + rng.normal(size=300) / 4 > 1.4).astype(int)
FRAME = pd.DataFrame(
    {
        "colour": COLOURS[COLOUR],
        "size": pd.Categorical.from_codes(SIZE, SIZES, ordered=True),
        "day": DAY.astype("M8[D]").astype("M8[ms]"),
        "flag": FLAG > 0,
        "real": REAL,
    }
)
MATRIX = np.column_stack([COLOUR, SIZE, DAY * 86400, FLAG, REAL])
ARROW = pa.Table.from_pandas(FRAME)
POLARS = pl.DataFrame({name: FRAME[name].tolist() for name in FRAME}).cast(
    {"colour": pl.Categorical, "size": pl.Enum(SIZES), "day": pl.Date}
)


@pytest.mark.parametrize("cls", [*TREES, *ENSEMBLES, *COMMITTEES])
def test_a_frame_of_any_library_gives_the_model_of_its_numbers(cls, device):
    oracle = small(cls, device, categorical_features=[0]).fit(MATRIX, Y)
    assert_array_equal(oracle._forest.level_orders.n_levels, [5, 0, 0, 0, 0])
    expected = output(oracle, MATRIX)
    for X, other in (FRAME, POLARS), (POLARS, ARROW), (ARROW, FRAME):
        model = pickle.loads(pickle.dumps(small(cls, device).fit(X, Y)))
        assert_same_trees(model, oracle)
        assert model.feature_names_in_.tolist() == list(FRAME)
        assert_array_equal(output(model, other), expected)
        assert_array_equal(output(model, other[7:8]), expected[7:8])
    with pytest.raises(ValueError, match="Column 'day' held dates .* but holds text now"):
        output(model, FRAME.astype({"day": str}))
    with pytest.raises(ValueError, match="same order"):
        output(model, ARROW.select([1, 0, 2, 3, 4]))


def test_a_stump_parts_levels_that_are_not_neighbours(device):
    stump = gf.DecisionTreeClassifier(max_depth=1, device=device)
    assert stump.fit(FRAME, COLOUR % 2).score(FRAME, COLOUR % 2) == 1
    assert stump.fit(FRAME, SIZE % 2).score(FRAME, SIZE % 2) < 0.8
    stump.set_params(categorical_features=["size"])
    assert stump.fit(FRAME, SIZE % 2).score(FRAME, SIZE % 2) == 1
    stump.set_params(categorical_features=None)
    assert stump.fit(FRAME, COLOUR % 2).score(FRAME, COLOUR % 2) < 0.9


@pytest.mark.parametrize(
    "values", [2**60 + np.arange(60), np.r_[0, 2**60 + np.arange(59)], np.arange(60) + 17 * 10**17]
)
@pytest.mark.parametrize("dtype", ["i8", "M8[ns]"])
def test_neighbouring_ids_and_nanoseconds_separate(values, dtype, device):
    X, y = pd.DataFrame({"id": values.astype(dtype)}), np.arange(60) % 2
    model = gf.DecisionTreeClassifier(device=device).fit(X, y)
    assert_array_equal(model.predict(pl.from_pandas(X)), y)


def test_the_members_of_a_forest_take_the_frame():
    model = gf.RandomForestClassifier(3, random_state=0).fit(FRAME, Y)
    shares = [member.predict_proba(POLARS) for member in model]
    assert_allclose(np.mean(shares, axis=0), model.predict_proba(FRAME))
    assert_array_equal(model[1].tree_.apply(ARROW), model.apply(FRAME)[:, 1])
    with pytest.raises(ValueError, match="same order"):
        model[0].predict(FRAME.iloc[:, ::-1])


@pytest.mark.parametrize("cls", [gf.BaggingRegressor, gf.IsolationForest])
def test_members_with_their_own_features_take_those_columns(cls):
    model = cls(n_estimators=6, max_features=3, categorical_features=["size"], random_state=0)
    pairs = zip(model.fit(FRAME, Y).estimators_, model.estimators_features_, strict=True)
    mean = np.mean([member.predict(FRAME.iloc[:, pool]) for member, pool in pairs], axis=0)
    assert_allclose(-(2**mean) if cls is gf.IsolationForest else mean, output(model, FRAME))
    refitted = clone(model[0]).fit(FRAME.iloc[:, model.estimators_features_[0]], Y)
    assert schema_of(refitted) == schema_of(model[0])


@pytest.mark.parametrize("cls", COMMITTEES[2:])
def test_stages_take_the_frame(cls):
    model = small(cls, "cpu").fit(FRAME, Y)
    assert_allclose(list(model.staged_predict(ARROW))[-1], model.predict(FRAME))
    assert len(np.ravel(model.estimators_)[0].predict(POLARS)) == len(Y)


@pytest.mark.parametrize("cls", [gf.BaggingClassifier, gf.AdaBoostClassifier])
@pytest.mark.parametrize(
    ("base", "marks"),
    [(TheirTree(max_depth=2), "from_dtype"), (gf.RandomForestClassifier(2, max_depth=2), [0])],
)
def test_other_estimators_get_the_numbers(cls, base, marks):
    oracle = small(cls, "cpu", estimator=base, categorical_features=marks).fit(MATRIX, Y)
    model = small(cls, "cpu", estimator=base).fit(FRAME, Y)
    assert_array_equal(model.predict_proba(POLARS), oracle.predict_proba(MATRIX))
    assert marks == "from_dtype" or schema_of(model[0]).categorical == [0]


def test_a_pipeline_that_encodes_text_gets_the_text():
    base = make_pipeline(make_column_transformer((OneHotEncoder(), [0])), LogisticRegression())
    X, model = FRAME[["colour", "real"]], small(gf.BaggingClassifier, "cpu", estimator=base)
    assert model.fit(X, COLOUR % 2).score(X, COLOUR % 2) == 1
    assert model[0][0].transformers_[0][1].categories_[0].tolist() == COLOURS.tolist()
    with pytest.raises(ValueError, match="categorical_features cannot apply"):
        model.set_params(categorical_features=[0]).fit(X, Y)


def test_the_marks_of_a_base_tree_count():
    base = gf.DecisionTreeClassifier(max_depth=1, categorical_features=[1])
    assert schema_of(gf.AdaBoostClassifier(base).fit(MATRIX, Y)).categorical == [1]


@pytest.mark.parametrize(
    "cls", [gf.RandomForestRegressor, gf.BaggingRegressor, gf.GradientBoostingRegressor]
)
def test_a_warm_start_takes_the_same_table_in_any_form_and_no_other(cls, device):
    model = small(cls, device, n_estimators=2, warm_start=True).fit(FRAME, Y)
    renamed = FRAME.replace({"colour": {"red": "ruby"}})  # which leaves the numbers as they are
    with pytest.raises(ValueError, match="column 'colour' has another kind or other levels"):
        model.set_params(n_estimators=4).fit(renamed, Y)
    assert_same_trees(model.fit(POLARS, Y), small(cls, device).fit(FRAME, Y))


@pytest.mark.parametrize(
    "cls", [gf.RandomForestClassifier, gf.IsolationForest, gf.AdaBoostClassifier]
)
def test_levels_of_rows_without_weight_are_absent(cls, device):
    is_kept = COLOUR != 1
    model = small(cls, device).fit(FRAME, Y, sample_weight=is_kept)
    oracle = small(cls, device).fit(FRAME[is_kept], Y[is_kept])
    assert schema_of(model) == schema_of(oracle)
    assert_array_equal(output(model, FRAME), output(oracle, FRAME))


@pytest.mark.parametrize("marks", [[0], np.array([0]), [True, False, False], np.arange(3) < 1])
@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_integer_codes_are_levels_by_value(marks, wrap, device):
    codes = np.column_stack([np.array([-5, 0, 3, 70, 10**9])[COLOUR], SIZE, FLAG])
    X, words = wrap(codes), FRAME[["colour", "size", "flag"]]
    model = small(gf.RandomForestClassifier, device, categorical_features=marks).fit(X, Y)
    oracle = small(gf.RandomForestClassifier, device).fit(words, Y)
    assert_array_equal(model.predict_proba(X), oracle.predict_proba(words))
    unseen = model.predict_proba(wrap(np.array([[1, 2, 0], [np.nan, 2, 0]])))
    assert_array_equal(unseen[0], unseen[1])
    assert_array_equal(X.toarray() if sparse.issparse(X) else X, codes)


@pytest.mark.gpu
def test_codes_on_a_gpu_are_levels_by_value():
    cupy = pytest.importorskip("cupy")
    codes = MATRIX * [7, 1, 1, 1, 1]
    X = cupy.asarray(codes)
    model = small(gf.RandomForestClassifier, "cuda", categorical_features=[0]).fit(X, Y)
    oracle = small(gf.RandomForestClassifier, "cpu").fit(FRAME, Y)
    assert_array_equal(model.predict_proba(X).get(), oracle.predict_proba(FRAME))
    assert_array_equal(X.get(), codes)


def test_the_values_of_a_frame_are_read_by_its_schema():
    model = small(gf.RandomForestRegressor, "cpu").fit(FRAME, Y)
    with pytest.warns(UserWarning, match="valid feature names"):
        assert_array_equal(model.predict(FRAME.to_numpy()), model.predict(FRAME))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"categorical_features": ["color"]}, "names 'color', which is not a column"),
        ({"categorical_features": [5]}, "index 5, but X has the features 0 to 4"),
        ({"categorical_features": [True]}, "mask of 1 values, but X has 5"),
        ({"categorical_features": ["size", 0]}, "only names, only indices or only booleans"),
        ({"categorical_features": ["day"]}, "Column 'day' holds dates"),
        ({"categorical_features": "colour"}, "must be 'from_dtype', None or names"),
        ({"monotonic_cst": [1, 0, 0, 0, 0]}, "Column 'colour' is categorical"),
    ],
)
def test_parameters_that_do_not_suit_the_table(parameters, message):
    with pytest.raises(ValueError, match=message):
        gf.RandomForestRegressor(**parameters).fit(FRAME, Y)


def test_an_ordered_category_may_be_monotonic():
    model = gf.DecisionTreeRegressor(monotonic_cst=[1]).fit(FRAME[["size"]], SIZE % 2)
    assert np.all(np.diff(model.predict(pd.DataFrame({"size": SIZES}))) >= 0)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        gf.IsolationForest().fit(POLARS.lazy())


VECTORS = [
    pd.Series,
    pl.Series,
    pa.array,
    lambda x: pd.Series(x, dtype="category"),
    lambda x: pa.chunked_array([x[:9], x[9:]]).dictionary_encode(),
    *(lambda x, make=make: make({"y": x}) for make in (pd.DataFrame, pl.DataFrame, pa.table)),
]


@pytest.mark.parametrize("wrap", VECTORS)
@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [2**60, 2**60 + 1]])
def test_y_and_weights_of_any_library(wrap, classes):
    y, weights = np.array(classes)[Y], SIZE / 2
    oracle = gf.DecisionTreeClassifier(max_depth=3, random_state=0).fit(FRAME, y, weights)
    given = FRAME, wrap(y.tolist()), wrap(weights.tolist())
    model = clone(oracle).fit(*given)
    assert model.predict(FRAME).tolist() == oracle.predict(FRAME).tolist()
    assert list(map(type, model.classes_.tolist())) == list(map(type, classes))
    assert model.score(*given) == oracle.score(FRAME, y, weights)
    assert model.score(*given[:2]) == accuracy_score(y, oracle.predict(FRAME)) < 1
    with pytest.raises(ValueError, match="row 7"):
        model.fit(FRAME, wrap([*y[:7].tolist(), None, *y[8:].tolist()]))
