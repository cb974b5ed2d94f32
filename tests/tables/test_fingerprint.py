"""A fingerprint follows the values of the data, and nothing else."""

import numpy as np
import pytest
from scipy import sparse

from gpuforest.tables.fingerprint import Fingerprint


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
