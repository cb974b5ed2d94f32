"""The Numba backend's sweep of small trees reaches the leaves that the array backend walks to."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from estimators.samples import output, table
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.backends.numba import predict


@pytest.mark.parametrize(
    ("cls", "dtype"), [(RandomForestClassifier, np.float32), (RandomForestRegressor, np.float64)]
)
def test_small_trees_are_swept_to_the_same_leaves(cls, dtype, monkeypatch):
    X, y = table(1025)
    X = X.astype(dtype)
    X[::5, 0], X[::7, 1], X[::11, 1] = np.nan, np.inf, -np.inf
    model = cls(40, max_depth=3, random_state=0, device="cpu", backend="array").fit(X, y)
    expected = output(model, X), model.apply(X)
    monkeypatch.delattr(predict, "_walk_trees")
    model.set_params(backend="auto")
    assert_array_equal(output(model, X), expected[0])
    assert_array_equal(model.apply(X), expected[1])
