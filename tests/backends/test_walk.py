"""However the Numba backend reads the rows, they reach the leaves that the array backend finds."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from estimators.samples import output, table
from gpuforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.core.layout import layout_shape

FORMS = {
    "one row": lambda X: X[:1],
    "few rows, in Fortran order": lambda X: np.asfortranarray(X[:10]),
    "part of a vector": lambda X: X[:11],
    "part of a group": lambda X: X[:31],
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


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_features", [4, 700])
def test_rows_out_of_bag_reach_their_leaves_in_trees_of_unlike_size(n_features, convert):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((523, n_features)) < 0.3, rng.normal(size=(523, n_features)), 0)
    X[::9, 1] = np.nan
    y = np.where(np.arange(523) == 7, 1.0, 0.0) + (X[:, 0] > 0)  # stumps, if row 7 is not drawn
    tuned, plain = (
        RandomForestRegressor(30, oob_score=True, random_state=0, device="cpu", backend=backend)
        for backend in ("auto", "array")
    )
    found, expected = (model.fit(convert(X), y).oob_prediction_ for model in (tuned, plain))
    assert_array_equal(found, expected)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("max_depth", [3, None])
def test_values_that_round_alike_reach_their_own_leaves(monkeypatch, max_depth, convert, is_wide):
    if is_wide:  # as for a tree of millions of nodes
        monkeypatch.setattr(
            "gpuforest.backends.numba.backend.layout_shape",
            lambda *given: layout_shape(*given)._replace(is_wide=True),
        )
    n_values = 8 if max_depth else 300
    y = np.random.default_rng(0).permutation(600) % n_values * 1.0
    for X in 1e12 + y, (y - 3) * 1e-60, (y - 3) * 1e60:
        X = np.column_stack([np.zeros(600), X])
        model = DecisionTreeRegressor(max_depth=max_depth, device="cpu").fit(X, y)
        assert_array_equal(model.predict(convert(X)), y)
        assert_array_equal(model.predict(convert(X[:7])), y[:7])
