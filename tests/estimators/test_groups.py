"""With `groups`, a bootstrap draws whole groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_validate

import gpuforest as gf
from emulator import EmulatedRuntime
from estimators.samples import assert_same_trees
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices
from gpuforest.inspection import oob_curve, oob_permutation_importance, strength_correlation

RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.arange(240) % 40)
X, Y, WEIGHTS = RNG.normal(size=(240, 3)), RNG.normal(size=240), RNG.integers(4, size=240) / 2


def forest(n_trees=4, **parameters):
    return gf.RandomForestRegressor(n_trees, random_state=0, **parameters)


def counts_of(model):
    return np.array([np.bincount(rows, minlength=240) for rows in model.estimators_samples_])


def test_copies_of_a_row_do_not_vouch_for_each_other(device):
    rng, groups = np.random.default_rng(1), np.arange(2000) % 400
    X, y = rng.normal(size=(400, 3))[groups], rng.integers(2, size=400)[groups]
    model = gf.RandomForestClassifier(40, oob_score=True, random_state=0, device=device)
    assert model.fit(X, y).oob_score_ > 0.95
    assert model.fit(X, y, groups=groups).oob_score_ == pytest.approx(0.5, abs=0.07)
    assert oob_curve(model, X, y)[-1] == pytest.approx(1 - model.oob_score_)
    assert abs(strength_correlation(model, X, y).strength) < 0.1
    assert np.abs(oob_permutation_importance(model, X, y).importances_mean).max() < 0.04


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 40), (0.25, 10), (60, 10), (1, 1)])
def test_trees_grow_on_whole_groups(max_samples, n_draws, device):
    model = forest(max_samples=max_samples, device=device).fit(X, Y, groups=GROUPS)
    for tree, counts in zip(model, counts_of(model), strict=True):
        assert len({*zip(GROUPS, counts, strict=True)}) == 40
        assert counts.sum() == 6 * n_draws
        assert tree.tree_.value[0, 0, 0] == pytest.approx(np.average(Y, weights=counts))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_groups_of_one_row_change_nothing(weights, device):
    grouped = forest(device=device).fit(X, Y, weights, groups=-np.arange(240))
    assert_same_trees(grouped, forest(device=device).fit(X, Y, weights))


def test_a_row_counts_in_proportion_to_its_weight(device):
    weights = WEIGHTS * (1 + 3 * (GROUPS < 10))
    model = forest(600, max_depth=1, device=device).fit(X, Y + weights, weights, groups=GROUPS)
    roots = [(x.tree_.value[0, 0, 0], x.tree_.weighted_n_node_samples[0]) for x in model]
    means, totals = np.transpose(roots)
    assert np.average(means, weights=totals) == pytest.approx(
        np.average(Y + weights, weights=weights), abs=0.05
    )
    kept = weights > 0
    without = forest(device=device).fit(X[kept], Y[kept], weights[kept], groups=GROUPS[kept])
    assert_same_trees(forest(device=device).fit(X, Y, weights, groups=GROUPS), without)


@pytest.mark.parametrize(
    "labels",
    [
        [(g // 2, "ab"[g % 2]) for g in GROUPS],
        [str(g // 2) if g % 2 else int(g // 2) for g in GROUPS],
        GROUPS / 7,
        GROUPS.astype(str),
        GROUPS.astype("datetime64[D]"),
        pd.Series(GROUPS.astype(str), dtype="category"),
        pd.Series(GROUPS + 2**60, dtype="Int64"),
        pd.MultiIndex.from_arrays([GROUPS // 2, GROUPS % 2]),
        pl.Series(GROUPS.astype(str)),
        pl.Series(GROUPS + 2**60),
    ],
)
def test_only_the_equality_of_labels_matters(labels):
    assert_same_trees(forest().fit(X, Y, groups=labels), forest().fit(X, Y, groups=GROUPS))


def test_a_loaded_forest_goes_on_with_its_groups(tmp_path, device):
    gf.save(forest(2, device=device).fit(X, Y, WEIGHTS, groups=GROUPS), tmp_path / "model")
    model = gf.load(tmp_path / "model").set_params(n_estimators=4, warm_start=True)
    for other in None, GROUPS // 2:
        with pytest.raises(ValueError, match="groups"):
            model.fit(X, Y, WEIGHTS, groups=other)
    model.fit(X, Y, WEIGHTS, groups=GROUPS)
    fresh = forest(device=device).fit(X, Y, WEIGHTS, groups=GROUPS)
    assert_same_trees(model, fresh)
    assert_array_equal(counts_of(model), counts_of(fresh))
    assert_array_equal(oob_curve(model, X, Y), oob_curve(fresh, X, Y))


def test_routed_groups_reach_the_forest_only_on_request():
    def first_fit(model):
        options = {"params": {"groups": GROUPS}, "return_estimator": True, "return_indices": True}
        found = cross_validate(model, X, Y, cv=GroupKFold(2), **options)
        return found["estimator"][0], found["indices"]["train"][0]

    with config_context(enable_metadata_routing=True):
        plain, rows = first_fit(forest())
        grouped, _ = first_fit(forest().set_fit_request(groups=True))
    assert_same_trees(plain, forest().fit(X[rows], Y[rows]))
    assert_same_trees(grouped, forest().fit(X[rows], Y[rows], groups=GROUPS[rows]))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (GROUPS[1:], "each of the 240 rows"),
        ([[1]] * 240, "hashable"),
        ([1, 2, None] * 80, "no label in row 2"),
        (np.tile([1, np.nan], 120), "no label in row 1"),
        (np.zeros(240), "one group"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        forest().fit(X, Y, groups=groups)


def test_groups_need_a_bootstrap_that_a_tree_can_hold():
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest(bootstrap=False).fit(X, Y, groups=GROUPS)
    groups = np.maximum(np.arange(240), 200)
    with pytest.raises(ValueError, match="Lower max_samples"):
        forest(max_samples=10**9).fit(X, Y, 1 + 1e6 * (groups == 200), groups=groups)


@pytest.mark.emulator
def test_the_kernels_draw_the_same_groups(monkeypatch):
    def fit():
        return forest(20, max_depth=2, oob_score=True).fit(X, Y, WEIGHTS, groups=GROUPS)

    expected = fit()
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(EmulatedRuntime()))
    assert_allclose(fit().oob_prediction_, expected.oob_prediction_, rtol=0)
