"""Quantiles and intervals, against Meinshausen's formula and the quantile-forest package."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices

LEVELS = [0, 0.0503, 0.3331, 0.5007, 0.9501, 1]


def noisy(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4)).astype(np.float32)
    return X, 5 * X[:, 0] + (0.2 + 2 * X[:, 1]) * rng.normal(size=n_rows)


X, Y = noisy(200)
NEW = noisy(30, 1)[0]


def forest(n_trees=10, **parameters):
    return gf.RandomForestQuantileRegressor(n_trees, random_state=0, **parameters)


@parametrize_with_checks(
    [forest(30)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{x}_data": "weights are chances in a bootstrap"
        for x in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("min_samples_leaf", [1, 60])
@pytest.mark.parametrize("weights", [np.ones(200), np.arange(200) % 4 / 3])
def test_quantiles_weigh_all_training_rows_of_each_leaf(min_samples_leaf, weights, device):
    model = forest(min_samples_leaf=min_samples_leaf, device=device).fit(X, Y, weights)
    shares = (model.apply(NEW)[:, None] == model.apply(X)) * weights[:, None]
    shares = np.mean(shares / shares.sum(axis=1, keepdims=True), axis=2)
    expected = [
        np.quantile(Y[x > 0], LEVELS, weights=x[x > 0], method="inverted_cdf") for x in shares
    ]
    assert_array_equal(model.predict(NEW, LEVELS), expected)
    assert_array_equal(model.predict(NEW), model.predict(NEW, [0.9, 0.5])[:, 1])
    assert np.diff(model.predict(NEW, np.linspace(0, 1, 101))).min() >= 0


def test_one_tree_gives_the_quantiles_of_quantile_forest(device):
    peer = pytest.importorskip("quantile_forest")
    # Leaves of 21 rows have rows at the levels 0, 0.05, ..., where no interpolation comes in.
    rows = np.repeat(np.arange(8.0), 21)[:, None]
    y, levels = Y[:168] + 9 * rows[:, 0], [0, 0.05, 0.25, 0.5, 0.95, 1]
    theirs = peer.RandomForestQuantileRegressor(1, bootstrap=False, max_samples_leaf=None)
    ours = forest(1, bootstrap=False, device=device).fit(rows, y)
    np.testing.assert_allclose(
        ours.predict(rows, levels), theirs.fit(rows, y).predict(rows, levels)
    )


def test_the_trees_and_the_mean_are_those_of_a_random_forest(device):
    plain = gf.RandomForestRegressor(10, random_state=0, device=device).fit(X, Y)
    assert_array_equal(forest(device=device).fit(X, Y).predict(NEW, "mean"), plain.predict(NEW))


@pytest.mark.parametrize("min_samples_leaf", [1, 50])
def test_intervals_cover_what_they_state(min_samples_leaf, device):
    model = forest(60, min_samples_leaf=min_samples_leaf, device=device).fit(*noisy(4000))
    new, y = noisy(4000, 1)
    for coverage in 0.5, 0.9:
        lower, upper = model.predict_interval(new, coverage).T
        assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(coverage, abs=0.03)
    widths = upper - lower
    assert widths[new[:, 1] > 0.8].mean() > 1.5 * widths[new[:, 1] < 0.2].mean()


def test_warm_starts_pickles_and_rows_without_weight_change_nothing(device):
    expected = forest(device=device).fit(X[50:], Y[50:]).predict_interval(NEW)
    model = forest(4, warm_start=True, device=device).fit(X, Y, np.arange(200) >= 50)
    model.predict_interval(NEW)
    model.set_params(n_estimators=10).fit(X, Y, np.arange(200) >= 50)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(NEW), expected)


def test_each_output_has_its_own_quantiles(device):
    model = forest(device=device).fit(X, np.c_[Y, -Y])
    found = model.predict(NEW, [0.2003, 0.7997])
    assert_array_equal(found[:, 0], -found[:, 1, ::-1])
    assert model.predict(NEW).shape == (30, 2)
    assert model.predict_interval(NEW).shape == (30, 2, 2)


@pytest.mark.emulator
def test_the_cuda_kernels_give_the_same_intervals(monkeypatch):
    model, runtime = forest(3, max_depth=3), EmulatedRuntime()
    expected = clone(model).fit(X[:40], Y[:40]).predict_interval(NEW, 0.8)
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(runtime))
    assert_array_equal(model.fit(X[:40], Y[:40]).predict_interval(NEW, 0.8), expected)


def test_bad_arguments_are_named():
    model = forest().fit(X, Y)
    for call, message in [
        (lambda: model.predict(X, [5, 95]), "from 0 to 1"),
        (lambda: model.predict(X, np.nan), "from 0 to 1"),
        (lambda: model.predict(X, "median"), "from 0 to 1"),
        (lambda: model.predict_interval(X, 90), "between 0 and 1"),
        (lambda: model.predict_interval(X, 0.999), "vouch for at most 0.99"),
        (lambda: forest(bootstrap=False).fit(X, Y).predict_interval(X), "needs bootstrap=True"),
        (lambda: forest(monotonic_cst=[1, 0, 0, 0]).fit(X, Y), "monotonic_cst"),
        (lambda: gf.to_onnx(model), "training rows"),
        (lambda: gf.to_sklearn(model), "has a class for"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_with_groups_intervals_cover_new_groups(device):
    """Each row comes five times, and would find its own target among its twins'."""
    (rows, y), groups = noisy(1500), np.repeat(np.arange(1500), 5)
    model = forest(60, device=device).fit(rows[groups], y[groups], groups=groups)
    new, y = noisy(3000, 1)
    lower, upper = model.predict_interval(new).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.03)


def test_a_capped_target_keeps_the_stated_coverage(device):
    (rows, y), (new, new_y) = noisy(4000), noisy(4000, 1)
    model = forest(30, max_depth=2, device=device).fit(rows, np.minimum(y, 4))
    lower, upper = model.predict_interval(new, 0.8).T
    capped = np.minimum(new_y, 4)
    assert np.mean((lower <= capped) & (capped <= upper)) == pytest.approx(0.8, abs=0.025)
