"""A fingerprint follows the values of the data, and nothing else."""

import threading

import numpy as np
import pytest
from scipy import sparse

from gpuforest.tables.fingerprint import DueFingerprint, Fingerprint


def difference(first, second, is_thorough):
    return Fingerprint.of(True, X=second).difference_from(Fingerprint.of(is_thorough, X=first))


@pytest.mark.parametrize("is_thorough", [False, True])
def test_type_layout_and_the_signs_of_zero_and_nan_do_not_matter(is_thorough):
    X = np.array([[0.0, np.nan], [1.5, 2]])
    same = np.array([[-0.0, -np.nan], [1.5, 2]], dtype=np.float32, order="F")
    assert difference(X, same, is_thorough) is None
    assert difference(X, sparse.csr_array(same), is_thorough) is None


@pytest.mark.parametrize(
    ("row", "is_thorough"), [(0, False), (50_000, False), (-1, False), (20_000, True)]
)
def test_one_changed_cell_is_noticed(row, is_thorough):
    X, other = np.zeros((2, 100_000, 3))
    other[row, 1] = 1e-300
    assert difference(X, other, is_thorough) == "X holds other values"
    assert difference(*map(sparse.csr_array, (X, other)), is_thorough) == "X holds other values"


def test_a_value_that_moves_is_noticed():
    assert difference(np.eye(2), np.eye(2)[::-1], False) == "X holds other values"


@pytest.mark.parametrize("shape", [(70_000, 2), (3, 40_000), (70_000, 1)])
def test_rows_columns_and_stored_cells_have_one_sum_across_chunks(shape):
    X = np.random.default_rng(0).choice(np.float32([0, -0.0, 1, 0.3, np.nan, -np.nan]), shape)
    for same in np.asfortranarray(X, float), sparse.csr_array(X), X.repeat(2, axis=1)[:, ::2]:
        assert difference(X, same, True) is None


@pytest.mark.parametrize("fails_meanwhile", [False, True])
def test_a_fingerprint_is_taken_meanwhile_or_else_by_the_caller(fails_meanwhile):
    on_caller, may_end, expected = [], threading.Event(), Fingerprint.of(True, X=np.eye(2))

    def take(n_jobs):
        on_caller.append(threading.current_thread() is threading.main_thread())
        may_end.wait()
        if fails_meanwhile and not on_caller[-1]:
            raise MemoryError
        return expected

    due = DueFingerprint(take, None)
    due.take_meanwhile()
    may_end.set()
    assert due.result() == due.result() == expected
    assert on_caller == [False] + [True] * fails_meanwhile
