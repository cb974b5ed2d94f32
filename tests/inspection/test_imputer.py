"""Imputation by proximities: its formulas, the user's types, and what it must not leak."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest as gf
from gpuforest.inspection import ProximityImputer

FLOWERS, SPECIES = load_iris(return_X_y=True)
IS_HIDDEN = np.random.default_rng(0).random(FLOWERS.shape) < 0.2
HOLED = np.where(IS_HIDDEN, np.nan, FLOWERS)


def imputer(n_trees=20, n_iter=2, **parameters):
    return ProximityImputer(n_trees, n_iter, random_state=0, **parameters)


@parametrize_with_checks([imputer(3, 1)])
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


def test_it_beats_the_median_on_old_and_new_rows_and_keeps_observed_cells(device):
    model = imputer(100, 5, device=device)
    old, new = slice(0, None, 2), slice(1, None, 2)
    for rows, found in [
        (old, model.fit_transform(HOLED[old], SPECIES[old])),
        (new, model.transform(HOLED[new])),
    ]:
        errors, hidden = found - FLOWERS[rows], IS_HIDDEN[rows]
        assert not errors[~hidden].any()
        of_median = (np.nanmedian(HOLED[old], axis=0) - FLOWERS[rows])[hidden]
        assert np.linalg.norm(errors[hidden]) < 0.7 * np.linalg.norm(of_median)


def test_one_round_follows_the_formulas(device):
    X = HOLED.copy()
    X[:, 3] = np.floor(X[:, 3])
    rough = np.nanquantile(X, 0.5, axis=0, method="lower")
    rough[3] = np.bincount(X[~IS_HIDDEN[:, 3], 3].astype(int)).argmax()
    start, settings = np.where(IS_HIDDEN, rough, X), {"categorical_features": [3], "device": device}
    forest = gf.RandomForestClassifier(30, random_state=0, **settings).fit(start, SPECIES)
    leaves, found = forest.apply(start), imputer(30, 1, **settings).fit_transform(X, SPECIES)
    for row, feature in np.argwhere(IS_HIDDEN):
        is_out = [row not in drawn for drawn in forest.estimators_samples_]
        known = ~IS_HIDDEN[:, feature]
        near, values = np.sum((leaves[known] == leaves[row]) & is_out, axis=1), X[known, feature]
        expected = np.average(values, weights=near)
        if feature == 3:
            expected = np.argmax([near[values == level].mean() for level in range(3)])
        assert found[row, feature] == pytest.approx(expected)


def test_fills_do_not_carry_the_own_label(device):
    """Feature 0 tells the label where it is observed; the other rows' labels are coin flips."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 4)), rng.integers(2, size=1500)
    X[:, 0] = np.where(np.arange(1500) < 500, np.nan, y + X[:, 0])
    model = imputer(40, 3, device=device)
    found = model.fit_transform(X, y)
    assert abs(roc_auc_score(y[:500], found[:500, 0]) - 0.5) < 0.08
    assert_array_equal(model.transform(X[::-7]), found[::-7])


def test_a_row_is_filled_alike_alone_in_a_batch_and_in_a_sparse_table(device):
    model = imputer(device=device).fit(HOLED[::2], SPECIES[::2])
    found = model.transform(HOLED)
    assert_array_equal(np.vstack([model.transform(row[None]) for row in HOLED[:9]]), found[:9])
    model.fit(sparse.csr_array(HOLED[::2]), SPECIES[::2])
    assert_array_equal(model.transform(sparse.csr_array(HOLED)).toarray(), found)


def test_extreme_and_absent_columns():
    X = np.c_[SPECIES, np.full((150, 4), [1.7e308, 0.1, 2, np.nan])]
    X[::7, 1:4], X[1, 3] = np.nan, np.inf
    found = imputer().fit_transform(X, SPECIES)
    assert_allclose(found[::7, 1:], [[1.7e308, 0.1, 2, np.nan]] * 22, rtol=0)
    assert found[1, 3] == np.inf


PAIRS = {
    "float": [0.5, 2.5],
    "int": [3, 70],
    "id": [2**60 + 1, 2**60 + 3],
    "flag": [True, False],
    "text": ["北", "south"],
    "decimal": [Decimal("1.25"), Decimal("2.50")],
    "date": [dt.date(2020, 1, 2), dt.date(2024, 2, 29)],
    "moment": [dt.datetime(2020, 1, 2, 3, 4, 5), dt.datetime(1960, 1, 1)],
    "zoned": [dt.datetime(2020, 1, 2, hour, tzinfo=dt.UTC) for hour in (3, 9)],
    "wait": [dt.timedelta(seconds=3), dt.timedelta(days=2)],
    "time": [dt.time(1, 2), dt.time(23, 59)],
}
SIDE = np.arange(120) % 2
TYPES = {"float": "float32", "int": "Int8", "id": "Int64", "flag": "boolean"}


def with_categories(frame):
    ordered = pd.CategoricalDtype(["south", "unused", "北"], ordered=True)
    return frame.assign(level=frame.text.astype("category"), rank=frame.text.astype(ordered))


FRAMES = {
    "pandas": lambda cells: with_categories(
        pd.DataFrame(cells | {x: pd.array(cells[x], dtype) for x, dtype in TYPES.items()})
    ).set_axis(SIDE),
    "pandas-arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda cells: pl.DataFrame(cells).with_columns(
        level=pl.col("text").cast(pl.Categorical), rank=pl.col("text").cast(pl.Enum(PAIRS["text"]))
    ),
    "arrow": lambda cells: pa.table(cells | {"level": pa.array(cells["text"]).dictionary_encode()}),
}


@pytest.mark.parametrize("library", FRAMES)
def test_a_frame_comes_back_with_its_types(library):
    whole = {name: [pair[side] for side in SIDE] for name, pair in PAIRS.items()}
    holed = {name: list(cells) for name, cells in whole.items()}
    for number, cells in enumerate(holed.values()):
        cells[2 * number + 4 : 2 * number + 6] = None, None
    # Each column is the same within a side, so every fill is exact if the trees find the sides.
    clues = {f"clue {number}": SIDE for number in range(200)}
    given, expected = (FRAMES[library](cells | clues) for cells in (holed, whole))
    model = imputer(15, max_features=None).fit(given, SIDE)
    found = model.transform(given)
    assert type(found) is type(given)
    assert given.equals(FRAMES[library](holed | clues))
    if isinstance(found, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    else:
        assert found.schema == expected.schema
        assert found.equals(expected)


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_new_level_stays_and_a_column_without_values_is_filled(build):
    model = imputer().fit(build({"x": SIDE, "word": np.array(["a", "b"])[SIDE].tolist()}), SIDE)
    for cells, expected in (["new", None], ["new", "a"]), ([None] * 2, "a"), ([np.nan] * 2, "a"):
        found = model.transform(build({"x": [0, 0], "word": cells}))
        assert np.all(np.asarray(found["word"]) == expected)


def test_the_task_follows_y():
    targets = SPECIES, SPECIES.astype(str), SPECIES / 4, np.arange(150)
    tasks = [imputer(2, 1).fit(HOLED, y).task_ for y in targets]
    assert tasks == ["classification"] * 2 + ["regression"] * 2
    assert imputer(2, 1, task="regression").fit(HOLED, SPECIES).task_ == "regression"
