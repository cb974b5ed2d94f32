"""`tune_max_features` gives the out-of-bag errors that separate fits would."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import mean_squared_error, zero_one_loss

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices, grow
from gpuforest.inspection import tune_max_features

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 20))
Y = np.digitize(X[:, 0] + X[:, 1], [-1, 1])
GIVEN = {"sample_weight": (Y > 0) * (1 + RNG.random(200)), "groups": np.arange(200) // 3}


@pytest.mark.parametrize("given", [{}, GIVEN])
@pytest.mark.parametrize(
    ("cls", "counts"),
    [(gf.RandomForestClassifier, [1, 2, 4, 8, 16, 20]), (gf.RandomForestRegressor, [2, 5, 10, 20])],
)
def test_errors_are_those_of_separate_fits(cls, counts, given, device, monkeypatch):
    model, encoded, encode = cls(30, random_state=0, device=device), [], grow.encode
    monkeypatch.setattr(grow, "encode", lambda *x: encoded.append(1) or encode(*x))
    found = tune_max_features(model, X, Y, **given)
    assert len(encoded) == 1
    assert not hasattr(model, "n_features_in_")
    scored = clone(model).set_params(
        oob_score=zero_one_loss if is_classifier(model) else mean_squared_error
    )
    errors = [scored.set_params(max_features=n).fit(X, Y, **given).oob_score_ for n in counts]
    assert list(found.candidates) == counts
    assert found.errors == pytest.approx(errors)
    assert found.best == counts[np.argmin(np.round(errors, 12))] > 2


@pytest.mark.emulator
def test_the_kernels_give_the_same_errors(monkeypatch):
    model = gf.RandomForestClassifier(2, max_depth=2, random_state=0)
    expected = tune_max_features(model, X, Y, [0.5, "sqrt", 4])
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(EmulatedRuntime()))
    assert list(expected.candidates) == [4, 10]
    assert list(tune_max_features(model, X, Y, [4, 10]).errors) == list(expected.errors)


@pytest.mark.parametrize(
    ("model", "candidates", "message"),
    [
        (gf.RandomForestClassifier(), [2, 0], "max_features"),
        (gf.RandomForestClassifier(), [], "empty"),
        (gf.RandomForestClassifier(), "sqrt", "a list"),
        (gf.ExtraTreesClassifier(), None, "bootstrap=True"),
        (gf.AdaBoostClassifier(), None, "random forest"),
    ],
)
def test_what_cannot_be_tuned_is_refused(model, candidates, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune_max_features(model, X, Y, candidates)
