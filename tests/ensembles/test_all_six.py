"""What bagging, AdaBoost and gradient boosting have in common."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from emulator import EmulatedRuntime
from estimators.samples import output, table
from gpuforest import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from gpuforest.backends.cuda.backend import CudaBackend

CLASSIFIERS = [AdaBoostClassifier, BaggingClassifier, GradientBoostingClassifier]
SIX = [*CLASSIFIERS, AdaBoostRegressor, BaggingRegressor, GradientBoostingRegressor]
X, Y = table(150)


def small(cls, **parameters):
    return cls(n_estimators=3, random_state=0, **parameters)


def expected_failures(model):
    if not isinstance(model, AdaBoostRegressor | BaggingClassifier | BaggingRegressor):
        return {}
    # scikit-learn expects the same of its own.
    reason = "a weighted draw equals a draw from repeated rows only in distribution"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@parametrize_with_checks(
    [small(cls) for cls in SIX if "Gradient" not in cls.__name__]
    + [small(cls, learning_rate=0.5) for cls in SIX if "Gradient" in cls.__name__],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("cls", SIX)
def test_scikit_learns_parameters_and_members_are_there(cls, device):
    theirs = getattr(ensemble, cls.__name__)
    ours = inspect.signature(cls).parameters
    for name, parameter in inspect.signature(theirs).parameters.items():
        if parameter.default != "deprecated":
            assert ours[name].default == parameter.default
    options = {name: x for name, x in [("subsample", 0.5), ("oob_score", True)] if name in ours}
    model = cls(n_estimators=25, device=device, **options).fit(X, Y)
    reference = theirs(n_estimators=25, **options).fit(X, Y)
    public = {name for name in dir(reference) if name[0] != "_" and hasattr(reference, name)}
    assert {name for name in public if not hasattr(model, name)} <= {
        "alpha",  # which the classifier has but does not take
        "criterion",
        "estimator_params",
    }
    check_dataframe_column_names_consistency(cls.__name__, small(cls, device=device))


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_scikit_learns_tools_take_a_classifier(cls, device):
    model = small(cls, device=device)
    grid = {f"{cls.__name__.lower()}__n_estimators": [1, 3]}
    assert (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, Y).best_score_ > 0.5
    )
    assert CalibratedClassifierCV(model, cv=2).fit(X, Y).score(X, Y) > 0.6
    model.fit(X, Y)
    assert permutation_importance(model, X, Y, n_repeats=1).importances_mean.argmax() == 0
    dependence = partial_dependence(model, X, [0], grid_resolution=2).average
    assert dependence[2, 0] < dependence[2, 1]


@pytest.mark.parametrize("cls", SIX)
def test_sparse_rows_and_rows_of_zero_weight_change_nothing(cls, device):
    dense = np.where(abs(X) < 0.5, 0, X)
    dense[::7, 1] = np.nan
    expected = output(small(cls, device=device).fit(dense, Y), dense)
    sparse = scipy.sparse.csc_array(dense)
    assert_array_equal(output(small(cls, device=device).fit(sparse, Y), sparse), expected)
    padded = np.r_[X[:20] + 1, dense], np.r_[Y[:20], Y], np.arange(170) >= 20
    assert_allclose(output(small(cls, device=device).fit(*padded), dense), expected)


@pytest.mark.parametrize("cls", SIX)
def test_missing_values_can_carry_the_label(cls, device):
    x, y = np.where(Y > 0, np.nan, 1.0)[:, None], (Y > 0).astype(int)
    rate = {"learning_rate": 1} if "Boost" in cls.__name__ else {}
    assert_allclose(small(cls, device=device, **rate).fit(x, y).predict(x), y, atol=1e-12)


MODELS = [
    small(BaggingClassifier, max_samples=0.6, bootstrap=False, bootstrap_features=True),
    small(BaggingClassifier, estimator=DecisionTreeClassifier(max_depth=3, splitter="random")),
    small(BaggingRegressor, max_features=2),
    small(AdaBoostClassifier),
    small(AdaBoostRegressor),
    small(GradientBoostingClassifier, subsample=0.5, n_iter_no_change=2),
    small(GradientBoostingRegressor, loss="huber", max_leaf_nodes=4),
]


def fit_and_predict(model, **parameters):
    weights = None if "Bagging" in repr(model) else np.arange(len(Y)) % 5 / 3
    return output(clone(model).set_params(**parameters).fit(X, Y, weights), X)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_cpu_backends_agree_at_any_thread_count(model, monkeypatch):
    expected = fit_and_predict(model, device="cpu", n_jobs=1)
    monkeypatch.setattr("gpuforest.engine.devices._THREADED_FIT_CELLS", 1)
    monkeypatch.setattr("gpuforest.engine.devices._THREADED_PREDICT_SIZE", 1)
    for backend in ("auto", "array"):
        assert_array_equal(
            fit_and_predict(model, device="cpu", backend=backend, n_jobs=3), expected
        )


@pytest.mark.emulator
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_kernels_agree_with_the_cpu(model, monkeypatch):
    expected = fit_and_predict(model, device="cpu")
    monkeypatch.setattr("gpuforest.engine.devices._open", lambda *_: CudaBackend(EmulatedRuntime()))
    rounding = 0 if "Bagging" in repr(model) else 1e-12  # of boosting's `exp` and sums
    assert_allclose(fit_and_predict(model, device="cpu"), expected, rtol=rounding)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["auto", "array"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_gpu_repeats_itself_and_keeps_its_arrays(model, backend):
    import cupy

    X, y = table(30_000)
    model = clone(model).set_params(device="cuda", backend=backend)
    expected = output(model.fit(X, y), X)
    on_gpu = cupy.asarray(X)
    assert_array_equal(output(model.fit(on_gpu, cupy.asarray(y)), X), expected)
    # Probabilities take their `exp` where X is, and CuPy's differs from NumPy's in the last bit.
    np.testing.assert_allclose(output(model, on_gpu).get(), expected, rtol=1e-15)
    if hasattr(model, "staged_predict"):
        assert_array_equal(list(model.staged_predict(on_gpu))[-1].get(), model.predict(X))
    on_cpu = output(model.set_params(device="cpu").fit(X, y), X)
    assert abs(on_cpu - expected).mean() <= (0 if "Bagging" in repr(model) else 0.05)
