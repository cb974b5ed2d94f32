"""Each type of column, of each library, becomes the numbers that were worked out by hand."""

import datetime as dt
import json
import pickle
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuforest.io.model_file.columns import SCHEMA
from gpuforest.io.model_file.forms import Misfit, Place
from gpuforest.tables.reading import learn_table, matrix_for
from gpuforest.tables.schema import Column
from gpuforest.tables.sources import open_source

pytestmark = pytest.mark.filterwarnings("error")  # such as a library's deprecations

NAN = np.nan
TEXT, SIZES = ["pear", None, "apple", "pear"], ["small", "medium", "large"]
SIZED = ["large", None, "small", "large"]
DAYS = [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)]
NAIVE = [dt.datetime(1970, 1, 3), None, dt.datetime(1969, 12, 31)]
TOKYO = [dt.datetime(1970, 1, 1, 9, 0, 1, 500_000, ZoneInfo("Asia/Tokyo")), None]
SPANS = [dt.timedelta(milliseconds=-1250), None, dt.timedelta(days=1)]
TIMES = [dt.time(1, 0, 0, 250_000), None]
MONEY = [Decimal("0.10"), None, Decimal("-1234.57")]
UNITS = "ms", "us", "ns"


def objects(values):
    return pd.Series(values, dtype=object)


def ordered_arrow(places, levels):
    return pa.DictionaryArray.from_arrays(pa.array(places, pa.int8()), levels, ordered=True)


# The kind, the numbers, and columns that all hold the same values.
CASES = {
    "text": (
        "category",
        [1, NAN, 0, 1],
        [
            *(pd.Series(TEXT, dtype=t) for t in (object, "string[python]", "string[pyarrow]")),
            pd.Series(pd.Categorical(TEXT, ["unused", "pear", "apple"])),
            *(pl.Series(TEXT, dtype=t) for t in (pl.String, pl.Categorical)),
            *(pa.array(TEXT, t) for t in (pa.string(), pa.large_string(), pa.string_view())),
            *(pa.array(TEXT, t) for t in (pa.binary(), pa.binary_view())),
            pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:2], TEXT[2:])]),
            pa.array(TEXT).dictionary_encode(null_encoding="encode"),
        ],
    ),
    "codes": (
        "category",
        [1, NAN, 0],
        [
            pd.Series([10, None, 9], dtype="category"),
            pd.Series([10.0, None, 9.0]).astype("category"),
            pa.array([10, None, 9]).dictionary_encode(),
        ],
    ),
    "long codes": (
        "category",
        [1, NAN, 0],
        [
            pd.Categorical.from_codes([1, -1, 0], [2**60, 2**60 + 1]),
            pa.array([2**60 + 1, None, 2**60]).dictionary_encode(),
        ],
    ),
    "ordered": (
        "ordered",
        [2, NAN, 0, 2],
        [
            pd.Series(pd.Categorical(SIZED, SIZES, ordered=True)),
            pl.Series(SIZED, dtype=pl.Enum(SIZES)),
            ordered_arrow([2, None, 0, 2], SIZES),
            pa.chunked_array([ordered_arrow([1, None], SIZES[::2]), ordered_arrow([0, 2], SIZES)]),
        ],
    ),
    "intervals": ("ordered", [1, 0], [pd.cut(pd.Series([15, 5]), [2, 10, 100])]),
    "boolean": (
        "boolean",
        [1, NAN, 0],
        [
            make([True, None, False])
            for make in (objects, pl.Series, pa.array, lambda x: pd.Series(x, dtype="boolean"))
        ],
    ),
    "integer": (
        "number",
        [20240131, NAN, -3],
        [
            make([20240131, None, -3])
            for make in (objects, pd.Series, pl.Series, pa.array, lambda x: pd.array(x, "Int32"))
        ]
        + [pl.Series([20240131, None, -3], dtype=pl.Int128)],
    ),
    "decimal": (
        "number",
        [0.1, NAN, -1234.57],
        [
            *(make(MONEY) for make in (objects, pl.Series, pa.array)),
            *(pa.array(MONEY, t) for t in (pa.decimal64(9, 2), pa.decimal256(50, 20))),
        ],
    ),
    "date": (
        "datetime",
        [172800, NAN, -86400],
        [
            *(make(x) for make in (objects, pl.Series, pa.array) for x in (DAYS, NAIVE)),
            *(pd.Series(NAIVE, dtype=f"M8[{unit}]") for unit in ("s", *UNITS)),
            pd.Series(NAIVE).dt.to_period("D"),
            pa.array(DAYS, pa.date64()),
        ],
    ),
    "zoned": (
        "zoned",
        [1.5, NAN],
        [
            *(make(TOKYO) for make in (objects, pd.Series, pl.Series, pa.array)),
            pd.Series(TOKYO).dt.tz_convert("America/Lima").dt.as_unit("ns"),
            *(pa.array(TOKYO, pa.timestamp(unit, "+02:00")) for unit in UNITS),
        ],
    ),
    "duration": (
        "duration",
        [-1.25, NAN, 86400],
        [
            *(make(SPANS) for make in (objects, pd.Series, pa.array)),
            *(pl.Series(SPANS, dtype=pl.Duration(unit)) for unit in UNITS),
        ],
    ),
    "time": ("time", [3600.25, NAN], [make(TIMES) for make in (objects, pl.Series, pa.array)]),
}
NULLS = [
    *(pd.Series([None], dtype=t) for t in (object, float, "string", "category", "M8[ns]", "Int64")),
    *(pl.Series([None], dtype=t) for t in (pl.Null, pl.String, pl.Float64, pl.Boolean, pl.Date)),
    *(pa.nulls(1, t) for t in (pa.null(), pa.string(), pa.int64(), pa.decimal128(30, 2))),
]


def frame_of(column):
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"x": column})
    return (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})


def learn(column, marks="from_dtype"):
    schema, matrix = learn_table(open_source(frame_of(column)), ["x"], marks)
    return schema, matrix[:, 0]


def convert(column, schema):
    return matrix_for(frame_of(column), schema)[:, 0]


@pytest.mark.parametrize("case", CASES)
def test_every_form_of_a_column_gives_one_schema_and_the_same_numbers(case):
    kind, expected, columns = CASES[case]
    arrows = [column for column in columns if isinstance(column, pa.Array | pa.ChunkedArray)]
    schema, _ = learn(columns[0])
    assert schema.columns[0].kind == kind
    for column in columns + list(map(pd.arrays.ArrowExtensionArray, arrows)):
        found, numbers = learn(column)
        assert found == schema
        assert_array_equal(numbers, expected)
        assert_array_equal(convert(column, schema), expected)
        assert_array_equal(convert(column[:1], schema), expected[:1])


@pytest.mark.parametrize("case", CASES)
def test_a_column_without_values_is_no_change_of_kind(case):
    schema, _ = learn(CASES[case][2][0])
    for column in NULLS:
        assert_array_equal(convert(column, schema), [NAN])


def test_a_column_that_was_empty_in_the_fit_may_hold_anything():
    for column in NULLS:
        schema, _ = learn(column)
        assert_array_equal(convert(pd.Series(["a"]), schema), [NAN])


@pytest.mark.parametrize(
    "case", ["text", "boolean", "integer", "date", "zoned", "duration", "time"]
)
def test_a_change_of_kind_names_the_column(case):
    schema, _ = learn(CASES[case][2][0])
    for other in {"text", "boolean", "decimal", "date", "zoned", "duration", "time"} - {case}:
        for column in [] if (case, other) == ("integer", "decimal") else CASES[other][2]:
            with pytest.raises(ValueError, match=r"Column 'x' held .* in fit but holds .* now"):
                convert(column, schema)


def test_types_that_stand_for_each_other():
    assert_array_equal(convert(pd.Series([0, 1]), learn(pd.Series([True]))[0]), [0, 1])
    assert_array_equal(convert(pd.Series([7], dtype="category"), learn(pd.Series([0.5]))[0]), [7])
    codes, _ = learn(CASES["codes"][2][0])
    assert_array_equal(convert(pl.Series([9.0, 9.5, 10.0]), codes), [0, NAN, 1])
    with pytest.raises(ValueError, match="holds text now, such as '9'"):
        convert(pl.Series(["9"]), codes)


@pytest.mark.parametrize("n_copies", [1, 300])
def test_levels_count_by_value_and_an_unseen_one_is_missing(n_copies):
    schema, _ = learn(CASES["ordered"][2][0])
    values, levels = ["large", "huge", "medium"] * n_copies, ["medium", "large", "huge"]
    for column in (
        pd.Categorical(values, levels, ordered=True),
        pl.Series(values, dtype=pl.Enum(levels)),
        pa.array(values),
    ):
        assert_array_equal(convert(column, schema), [2, NAN, 1] * n_copies)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (objects([1.5, "?"]), "mixes kinds of value, such as .*'\\?'"),
        (objects([NAIVE[0], TOKYO[0]]), "mixes kinds of value"),
        (objects([dt.date.max, pd.Timestamp(1)]), "holds 9999-12-31, which is out of the range"),
        (objects([[1], [2]]), "holds a value that is no number"),
        (pl.Series([[1], [2]]), "has the type List"),
        (pa.array([{"a": 1}]), "has the type struct"),
        (pd.Series([1j]), "has the type complex"),
        (pa.array([Decimal("0.1" + "0" * 20 + d) for d in "12"]), "holds numbers that differ only"),
        (objects([10**400]), "holds an integer beyond"),
        (objects([10**30, 10**30 + 1]), "holds numbers that differ only"),
        (pa.chunked_array([ordered_arrow([0], x) for x in (SIZES, SIZES[::-1])]), "has chunks"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(column, message):
    with pytest.raises(ValueError, match=f"Column 'x' {message}"):
        learn(column)


def around(*centres):
    near = st.builds(int.__add__, st.sampled_from(centres), st.integers(-600, 600))
    return st.lists(near, min_size=2, max_size=12, unique=True).map(sorted)


@settings(max_examples=25)
@given(around(-(2**62), -(2**53), 0, 2**53, 1_700_000_000 * 10**9, 2**63 - 601))
def test_64_bit_values_stay_apart_and_in_order(values):
    gapped, between = [*values, None], sorted({*values, *(value - 1 for value in values)})
    for make in (
        lambda x: pd.array(x, "Int64"),
        objects,
        pl.Series,
        lambda x: pa.array(x, pa.decimal128(20, 0)),
        lambda x: pa.array(x, pa.timestamp("ns")),
        lambda x: pl.Series(x).cast(pl.Duration("ns")),
    ):
        schema, numbers = learn(make(gapped))
        assert np.all(np.diff(numbers[:-1]) > 0)
        assert np.isnan(numbers[-1])
        at = Place({})
        schema = SCHEMA.read(json.loads(json.dumps(SCHEMA.write(schema, at), allow_nan=False)), at)
        assert_array_equal(convert(make(values), schema), numbers[:-1])
        assert_array_equal(convert(make(values[-1:]), schema), numbers[-2:-1])
        assert np.all(np.diff(convert(make(between), schema)) >= 0)


def test_close_large_integers_keep_their_distances():
    schema, numbers = learn(pd.Series([2**63 + 1, 2**63 + 2, 2**63 + 10], dtype="uint64"))
    assert_array_equal(np.diff(numbers), [1, 8])
    assert_array_equal(convert(pd.Series([2.0**63, np.inf]), schema) - numbers[0], [-1, np.inf])


@pytest.mark.parametrize("n_rows", [1, 20_000])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize(
    "wide", [np.int32(2**24 + 1), np.uint32(2**24 + 1), np.int64(2**40 + 1), np.float64(0.1)]
)
def test_float32_widens_for_a_column_that_needs_it(make, wide, n_rows):
    columns = {"a": np.full(n_rows, np.float32(0.1)), "b": np.full(n_rows, wide)}
    schema, matrix = learn_table(open_source(make(columns)))
    for found in matrix, matrix_for(make(columns), schema):
        assert found[-1].tolist() == [float(np.float32(0.1)), wide]
    narrow = make({"a": columns["a"], "b": np.ones(n_rows, bool), "c": ["text"] * n_rows})
    assert learn_table(open_source(narrow))[1].dtype == np.float32


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("ids", [[5, 6, 7], [2**60, 2**60 + 1, 2**60 + 2]])
def test_many_numbers_beside_other_columns_keep_their_places(make, ids):
    reals = {f"x{j}": np.float32([j, NAN, -j]) for j in range(20)}
    first = {"text": ["b", "a", "b"], "day": np.array([0, 1, 2], "M8[D]").astype("M8[ms]")}
    last = {"flag": [True, False, True], "code": [9, 7, 8], "none": [NAN] * 3, "id": ids}
    X = make(first | reals | last)
    schema, matrix = learn_table(open_source(X), None, ["code"])
    kinds = [column.kind for column in schema.details.values()][:5]
    assert kinds == ["category", "datetime", "boolean", "category", "empty"]
    expected = [[1, 0, 1], [0, 86400, 172800], *reals.values(), [1, 0, 1], [2, 0, 1], [NAN] * 3]
    for found in matrix, matrix_for(X, schema):
        assert_array_equal(found.T[:-1], expected)
        assert np.diff(found[:, -1]).tolist() == [1, 1]
    with pytest.raises(ValueError, match="'x3' held numbers in fit but holds text"):
        matrix_for(make(first | reals | {"x3": ["a"] * 3} | last), schema)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_integers_with_gaps_stay_exact_without_a_float_beside_them(make):
    X = make({"a": pa.array([2**24 + 1, None], pa.int32()), "b": pa.array([None, 1], pa.int8())})
    assert_array_equal(learn_table(open_source(X))[1], [[2**24 + 1, NAN], [NAN, 1]])


def test_a_pickled_schema_leaves_its_caches_behind():
    schema, _ = learn(pd.Series(TEXT))
    before = pickle.dumps(schema)
    convert(pd.Series(TEXT), schema)
    assert pickle.dumps(schema) == before
    assert pickle.loads(before).columns == (Column("x", "category", ("apple", "pear")),)


@pytest.mark.parametrize(
    ("kinds", "names", "feature", "levels"),
    [
        ([0], None, 1, []),
        ([0], None, -1, []),
        ([2], None, 0, "ab"),
        ([99], None, 0, []),
        ([0, 0, 0], None, 0, []),
        ([0], ["a"], 0, []),
        ([0], ["a", 1], 0, []),
        ([0], None, 0, ["a"]),
        ([2], None, 0, ["a", "a"]),
        ([2], None, 0, [None]),
        ([2, 2], None, 0, ["a"]),
    ],
)
def test_a_malformed_schema_is_refused(kinds, names, feature, levels):
    details = [{"feature": feature, "levels": levels, "origin": 0, "nudges": []}]
    stored = {"n_features": 2, "names": names, "kinds": "kinds", "details": details}
    with pytest.raises(Misfit, match="is not valid"):
        SCHEMA.read(stored, Place({"kinds": np.array(kinds, dtype=np.uint8)}))
