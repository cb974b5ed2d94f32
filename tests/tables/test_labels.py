"""Every way of labelling classes agrees with sorting them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from gpuforest import AdaBoostClassifier
from gpuforest.tables.labels import read_labels


def assert_labelled_as_by_sorting(y, values):
    classes, labels = read_labels(y, len(values))
    expected_classes, expected_labels = np.unique(values, return_inverse=True)
    assert_array_equal(classes, expected_classes, strict=True)
    assert_array_equal(labels, expected_labels.astype(np.int32), strict=True)


@settings(max_examples=100)
@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.boolean_dtypes(),
        arrays.array_shapes(max_dims=1, max_side=12),
    )
)
def test_integers_of_any_type_and_range(y):
    before = y.copy()
    assert_labelled_as_by_sorting(y, before)
    assert_array_equal(y, before)


@pytest.mark.parametrize(
    "values",
    [
        np.array([127, -128, 0], dtype=np.int8),
        np.array([3.0, -1.0, 3.0], dtype=np.float16),
        np.array([1e300, 0.0, -1e300]),
        np.array(["nan", "b", "nan"]),
        np.array(["c", "a", "c"], dtype=object),
        np.array([10**30, 1, 1], dtype=object),
        np.array(["2024-02-01", "2024-01-31"], dtype="datetime64[D]"),
    ],
    ids=lambda values: str(values.dtype),
)
def test_other_kinds_of_class(values):
    assert_labelled_as_by_sorting(values, values)


@pytest.mark.parametrize("wrap", [pd.Series, pd.Categorical, pa.array])
@pytest.mark.parametrize(
    "values",
    [np.array(["c", "a", "c"], dtype=object), np.array([5, 2, 5]), np.array([True, False])],
)
def test_classes_held_by_other_libraries(wrap, values):
    assert_labelled_as_by_sorting(wrap(values), values)


DAYS = [dt.date(2024, 1, day) for day in (3, 1, 3, 2)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "y",
    [
        DAYS,
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Asia/Tokyo"),
        [dt.time(day.day) for day in DAYS],
        [dt.timedelta(day.day) for day in DAYS],
        [Decimal(day.day) for day in DAYS],
    ],
    ids=["dates", "arrow dates", "zoned", "times", "durations", "decimals"],
)
def test_dates_and_decimals_are_classes_that_come_back_and_are_scored(y):
    X = [[0], [1], [0], [2]]
    model = AdaBoostClassifier(n_estimators=4, backend="array").fit(X, y)
    assert repr(model.predict(X).tolist()) == repr(list(y))
    assert model.score([[0]] * 4, y) == list(model.staged_score([[0]] * 4, y))[-1] == 0.5


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, "1"], "mixes numbers and text.*int, str"),
        (["a", np.nan], "nan in row 1.*Drop"),
        (pd.to_datetime([0, None], utc=True), "NaT in row 1.*Drop"),
        ([DAYS[0], dt.datetime(2024, 1, 1)], "no common order.*date, datetime"),
        (pd.cut([1, 5], 2), "Interval.*Convert y to text"),
    ],
)
def test_what_is_no_class_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, 2)


def test_a_list_of_text_and_integers_is_text_as_in_scikit_learn():
    classes, labels = read_labels(["foo", 1, 1, "foo", 20], 5)
    assert classes.tolist() == ["1", "20", "foo"]
    assert labels.tolist() == [2, 0, 0, 2, 1]
