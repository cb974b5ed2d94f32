"""However the Numba backend reads the rows, they reach the leaves that the array backend finds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from estimators.samples import output, table
from gpuforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

FORMS = {
    "few rows": lambda X: X[:31],
    "a short last group": lambda X: X[:257],
    "missing in one group only": lambda X: np.vstack([np.nan_to_num(X[:300]), X[:300]]),
    "Fortran order": np.asfortranarray,
    "backwards in steps": lambda X: np.repeat(X, 2, axis=1)[::-3, ::2],
    "one row repeated": lambda X: np.broadcast_to(X[0], X.shape),
}


@pytest.mark.parametrize("max_depth", [1, 3, 6, None])
@pytest.mark.parametrize(
    ("cls", "dtype"), [(RandomForestClassifier, np.float32), (RandomForestRegressor, np.float64)]
)
def test_rows_in_any_form_reach_the_same_leaves(cls, dtype, max_depth):
    X, y = table(1025)
    X = X.astype(dtype)
    X[::5, 0], X[::7, 1], X[::11, 1] = np.nan, np.inf, -np.inf
    model = cls(5, max_depth=max_depth, random_state=0, device="cpu").fit(X, y)
    for name, form in FORMS.items():
        found = output(model.set_params(backend="auto"), form(X)), model.apply(form(X))
        assert_array_equal(found[0], output(model.set_params(backend="array"), form(X)), name)
        assert_array_equal(found[1], model.apply(form(X)), name)


@pytest.mark.parametrize("n_copies", [1, 64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_told_apart_and_the_two_zeros_are_not(dtype, n_copies):
    tiny, largest = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    after_one = np.nextafter(dtype(1), dtype(2))
    values = [-np.inf, -largest, -after_one, -1, -tiny, -0.0, 0.0, tiny, 1, after_one, np.inf]
    X, y = np.array(values, dtype=dtype)[:, None], np.array([0, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9.0])
    model = DecisionTreeRegressor(device="cpu").fit(X, y)
    assert_array_equal(model.predict(np.tile(X, (n_copies, 1))), np.tile(y, n_copies))
