"""Tables become float matrices with every value intact, and are not copied without need."""

from types import SimpleNamespace

import array_api_strict
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest.tables.matrix import as_floats
from gpuforest.tables.reading import learn_table, matrix_for
from gpuforest.tables.sources import open_source

VALUES = np.array([[1, 0], [0, 1], [1, 1]])


def as_matrix(X):
    return as_floats(learn_table(open_source(X))[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "wrap",
    [np.asarray, np.transpose, np.flip, lambda X: pd.DataFrame(X, copy=False), np.ma.asarray],
)
def test_floats_are_not_copied(dtype, wrap):
    X = VALUES.astype(dtype)
    matrix = as_matrix(wrap(X))
    assert type(matrix) is np.ndarray
    assert np.shares_memory(matrix, X)


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [(["?", "i1", "u1", "i2", "u2", "f2", ">f4"], "f4"), (["i4", "u4", "i8", ">f8", "O"], "f8")],
)
def test_other_numbers_become_the_narrowest_float_that_holds_them(dtypes, expected):
    for dtype in dtypes:
        assert_array_equal(as_matrix(VALUES.astype(dtype)), VALUES.astype(expected), strict=True)


def test_a_frame_of_mixed_and_nullable_columns_keeps_values_and_gaps():
    frame = pd.DataFrame(
        {
            "count": pd.array([20240131, None], dtype="Int32"),
            "flag": pd.array([None, True], dtype="boolean"),
            "arrow": pd.array([0.1, None], dtype="float64[pyarrow]"),
            "objects": pd.Series([pd.NA, 3], dtype=object),
            "plain": np.array([1, 2], dtype=np.float32),
        }
    )
    expected = [[20240131, np.nan, 0.1, np.nan, 1], [np.nan, 1, np.nan, 3, 2]]
    assert_array_equal(as_matrix(frame), expected)
    assert as_matrix(frame[["flag", "plain"]]).dtype == np.float32


@pytest.mark.parametrize(
    "X",
    [
        [[1, None], [3, 4]],
        np.ma.masked_equal([[1, 2], [3, 4]], 2),
        pa.table({"a": [1, 3], "b": [None, 4]}),
    ],
    ids=["list", "masked", "arrow"],
)
def test_gaps_become_nan(X):
    assert_array_equal(as_matrix(X), [[1, np.nan], [3, 4]])


def test_a_field_of_packed_records_is_aligned():
    records = np.zeros((3, 2), dtype=[("flag", "u1"), ("x", "f8")])
    records["x"] = VALUES
    assert as_matrix(records["x"]).flags.aligned
    assert_array_equal(as_matrix(records["x"]), VALUES)


def test_dlpack_shares_memory():
    X = VALUES.astype(np.float32)
    only_dlpack = SimpleNamespace(__dlpack__=X.__dlpack__, __dlpack_device__=X.__dlpack_device__)
    assert np.shares_memory(as_matrix(only_dlpack), X)
    assert np.shares_memory(as_matrix(array_api_strict.asarray(X)), X)


def test_a_tensor_that_wants_gradients_is_detached():
    class Tensor:
        requires_grad = True

        def __dlpack__(self, **options):
            raise BufferError("Can't export tensors that require gradient")

        def detach(self):
            return VALUES

    assert_array_equal(as_matrix(Tensor()), VALUES)


LONG = np.array([[2**60 + 1, 7], [2**60 + 2, 0], [2**60 + 5, -7]])


@pytest.mark.parametrize(
    "X",
    [
        LONG,
        LONG - [2**61, 0],
        LONG.astype(object),
        LONG.tolist(),
        [[int(a), float(b)] for a, b in LONG],
        sparse.csr_array(LONG),
        pd.DataFrame(LONG).astype(pd.SparseDtype(np.int64, 0)),
    ],
    ids=["int64", "negative", "objects", "lists", "lists with floats", "sparse", "sparse frame"],
)
def test_integers_that_float64_would_merge_keep_their_distances(X):
    schema, matrix = learn_table(open_source(X))
    for found in as_floats(matrix), matrix_for(X, schema):
        found = found.toarray() if sparse.issparse(found) else found
        assert_array_equal(found - [found[0, 0], 0], [[0, 7], [1, 0], [4, -7]])


@pytest.mark.gpu
def test_integers_that_float64_would_merge_stay_apart_on_a_gpu():
    X = pytest.importorskip("cupy").asarray(LONG)
    assert_array_equal(as_matrix(X).get(), as_matrix(LONG))


def test_numbers_and_gaps_in_lists_with_text_do_not_become_text():
    schema, matrix = learn_table(open_source([["a", 1], [np.nan, 2.5]]), None, [0, 1])
    assert [column.levels for column in schema.columns] == [("a",), (1, 2.5)]
    assert_array_equal(matrix, [[0, 0], [np.nan, 1]])
    assert_array_equal(matrix_for([["a", 1.0]], schema), [[0, 0]])


def test_the_values_of_a_nullable_frame_keep_what_is_missing():
    frame = pd.DataFrame({"a": [1, None], "b": [2, 3]}, dtype="Int64")
    assert_array_equal(as_matrix(frame.to_numpy()), [[1, 2], [np.nan, 3]])
