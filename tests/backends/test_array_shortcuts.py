"""The array backend's quicker ways through 0/1 columns and large nodes leave the forest alone."""

import numpy as np
import pytest

from gpuforest import ExtraTreesRegressor, RandomForestClassifier
from gpuforest.backends.array import candidates, gather


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesRegressor])
@pytest.mark.parametrize("cells_copied", [0, 2**24])
@pytest.mark.parametrize("n_values", [2, 255, 256])  # in one column; a byte holds 255 and MISSING
def test_rare_ones_give_the_compiled_forest(monkeypatch, cls, cells_copied, n_values):
    monkeypatch.setattr(gather, "_MOST_CELLS_COPIED", cells_copied)
    monkeypatch.setattr(candidates, "HOST_CODES_AT_ONCE", 2000)
    rng = np.random.default_rng(0)
    X = (rng.random((600, 60)) < 0.05).astype(np.float32)
    X[:, 0] = np.arange(600) % n_values
    X[:9, 1] = np.nan
    y = (X[:, 2:20].sum(axis=1) + rng.normal(size=600) > 1).astype(int)
    array, compiled = (
        cls(2, max_features=8, random_state=0, device="cpu", backend=backend).fit(X, y)
        for backend in ("array", "auto")
    )
    np.testing.assert_array_equal(array.apply(X), compiled.apply(X))
    np.testing.assert_array_equal(array.feature_importances_, compiled.feature_importances_)
