"""Out-of-bag curves, margins and importances, against loops over the trees as estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Ridge

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.core import keys
from gpuforest.engine import devices, diagnostics
from gpuforest.engine.bags import Bags
from gpuforest.engine.sampling import ChosenRows
from gpuforest.estimators.training import kept
from gpuforest.inspection import (
    oob_curve,
    oob_permutation_importance,
    strength_correlation,
    tune_max_features,
)
from gpuforest.inspection.training import training_data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(260, 5)).astype(np.float32)
VALUES = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * RNG.normal(size=260)
LABELS = np.digitize(VALUES, [-0.5, 0.5])
HOLED = np.where(RNG.random(X.shape) < 0.15, np.nan, X)
LEVELS = np.c_[HOLED[:, :3], np.digitize(X[:, 0], [-1, 0, 1]) * 3 % 4, RNG.integers(40, size=260)]
WIDE = RNG.normal(size=(260, 130)) * (RNG.random((260, 130)) < 0.4)
WEIGHTS = RNG.integers(3, size=260) / 2
Classifier, Regressor = gf.RandomForestClassifier, gf.RandomForestRegressor
CASES = {
    "classes": (Classifier(), HOLED, LABELS, None),
    "mixed leaves": (Classifier(min_samples_leaf=9, class_weight="balanced"), X, LABELS, WEIGHTS),
    "hard votes": (Classifier(max_depth=3, voting="hard"), X, LABELS // 2, None),
    "two labels": (Classifier(max_depth=4), X, np.c_[LABELS // 2, X[:, 3] > 0], None),
    "values": (Regressor(max_samples=0.4), X, VALUES + 1e6, WEIGHTS),
    "two values": (Regressor(max_depth=4), X, np.c_[VALUES, X[:, 3]], None),
    "categories": (Regressor(categorical_features=[3, 4]), LEVELS, VALUES, None),
    "sparse": (gf.ExtraTreesRegressor(bootstrap=True), sparse.csr_array(WIDE), VALUES, None),
    "pasting": (gf.BaggingClassifier(bootstrap=False, max_samples=0.5), X, LABELS, None),
    "lone leaves": (Regressor(), X, np.full(260, 3.0), None),
}


def fitted(case, **parameters):
    model, X, y, weights = CASES[case]
    model = clone(model).set_params(n_estimators=3, random_state=1, **parameters)
    return model.fit(X, y, weights), X, y


def members(model, case):
    """Each tree, and the rows of positive weight that it did not draw."""
    weights = CASES[case][3]
    kept = np.arange(260) if weights is None else np.flatnonzero(weights)
    pairs = zip(model.estimators_, model.estimators_samples_, strict=True)
    return kept, [(tree, np.setdiff1d(kept, drawn)) for tree, drawn in pairs]


def losses(tree, X, y):
    predicted, y = tree.predict(X).reshape(len(y), -1), y.reshape(len(y), -1)
    if is_classifier(tree):
        return (predicted != y).any(axis=1) * 1.0
    return ((predicted - y) ** 2).mean(axis=1)


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("case", [x for x in CASES if x != "pasting"])
def test_the_curve_has_the_error_of_each_shorter_forest(case, device):
    model, X, y = fitted(case, device=device)

    def error(y, predicted):
        wrong = (y - predicted).reshape(len(y), -1)
        return wrong.any(axis=1).mean() if is_classifier(model) else np.mean(wrong**2)

    shorter = [clone(model).set_params(n_estimators=n, oob_score=error) for n in (1, 2, 3)]
    expected = [forest.fit(X, y, CASES[case][3]).oob_score_ for forest in shorter]
    assert_allclose(oob_curve(model, X, y), expected, rtol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_importances_are_the_losses_of_each_tree_on_shuffled_columns(case, device):
    model, X, y = fitted(case, device=device)
    found = oob_permutation_importance(model, X, y, random_state=7)
    X, (kept, trees) = X.toarray() if sparse.issparse(X) else X, members(model, case)
    shuffle_keys = keys.derive_for(keys.tree_keys(7, 0, 3), keys.SHUFFLE)
    order = kept[np.argsort(keys.derive(shuffle_keys[:1], np.arange(len(kept))))]
    expected, of_classes = np.zeros((X.shape[1], 3)), np.zeros((X.shape[1], 3, 3))
    for t, ((tree, rows), luck) in enumerate(zip(trees, keys.uniform(shuffle_keys), strict=True)):
        rows = order[np.isin(order, rows)]
        before = losses(tree, X[rows], y[rows])
        for feature in range(X.shape[1]):
            shuffled = X[rows]
            shuffled[:, feature] = np.roll(shuffled[:, feature], -1 - int(luck * (len(rows) - 1)))
            rise = losses(tree, shuffled, y[rows]) - before
            expected[feature, t] = rise.mean()
            if y is LABELS:
                of_classes[feature, :, t] = [rise[y[rows] == label].mean() for label in range(3)]
    assert_allclose(found.importances, expected, atol=1e-13)
    assert_allclose(found.importances_mean, expected.mean(axis=1), atol=1e-13)
    assert_allclose(found.importances_std, expected.std(axis=1), atol=1e-13)
    assert_allclose(found.standard_errors, expected.std(axis=1) / 3**0.5, atol=1e-13)
    if y is LABELS:
        assert_allclose(found.class_importances, of_classes.mean(axis=2), atol=1e-13)
        assert_allclose(found.class_standard_errors, of_classes.std(axis=2) / 3**0.5, atol=1e-13)


@pytest.mark.parametrize("backend", ["array", pytest.param("cuda", marks=pytest.mark.emulator)])
@pytest.mark.parametrize("case", ["classes", "two labels", "two values", "categories", "sparse"])
def test_every_backend_gives_the_same_bits(case, backend, monkeypatch):
    model, X, y = fitted(case, device="cpu")
    expected = oob_permutation_importance(model, X, y).importances, oob_curve(model, X, y)
    other = ArrayBackend(2) if backend == "array" else CudaBackend(EmulatedRuntime())
    monkeypatch.setattr(devices, "_open", lambda *arguments: other)
    assert_array_equal(oob_permutation_importance(model, X, y).importances, expected[0])
    assert_array_equal(oob_curve(model, X, y), expected[1])


def test_noise_scores_about_zero_and_a_constant_exactly_zero(device):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"signal": rng.integers(2, size=1000), "noise": rng.random(1000), "one": 1})
    X["id"] = pd.Categorical(np.arange(1000))
    y = np.where(X.signal ^ (rng.random(1000) < 0.2), "yes", "no")
    model = Classifier(random_state=0, device=device).fit(X, y)
    found = oob_permutation_importance(model, X, y)
    assert list(found.feature_names) == list(X.columns)
    assert list(found.classes) == ["no", "yes"]
    assert found.importances_mean[0] > 0.1
    assert np.abs(found.importances_mean[[1, 3]]).max() < 0.01
    assert found.importances_mean[2] == found.standard_errors[2] == found.z_scores[2] == 0
    single = oob_permutation_importance(model.set_params(n_jobs=1), X, y)
    assert_array_equal(single.class_importances, found.class_importances)


def test_identical_trees_have_a_correlation_of_one():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), np.array([0, 0, 0, 0, 1, 1, 1, 1, 1, 0])
    forest = Classifier(4, bootstrap=False, backend="array").fit(X, y)._forest
    none = np.empty(0, dtype=np.int64)
    bags = Bags(0, 10, [(range(4), ChosenRows(1, lambda key: (none, none)))])
    found = diagnostics.margin_correlation(ArrayBackend(), forest, X, y, bags)
    assert found == pytest.approx((0.6, 1.0))
    votes = diagnostics.count_votes(ArrayBackend(), forest, X, bags)
    assert_array_equal(votes, 4 * np.c_[1 - X, X])


@pytest.mark.parametrize(("n", "strength", "correlation"), [(1, 0.80, 0.26), (5, 0.85, 0.35)])
def test_breast_cancer_has_its_known_strength_and_correlation(n, strength, correlation, device):
    X, y = load_breast_cancer(return_X_y=True)
    model = Classifier(200, max_features=n, random_state=0, device=device).fit(X, y)
    found = strength_correlation(model, X, y)
    assert (found.strength, found.correlation) == pytest.approx((strength, correlation), abs=0.025)
    assert found.bound == pytest.approx(found.correlation * (found.strength**-2 - 1))
    assert oob_curve(model, X, y)[-1] < found.bound


def test_margins_are_against_the_likeliest_wrong_class(device):
    model, X, y = fitted("classes", device=device)
    votes, trees = np.zeros((260, 3)), members(model, "classes")[1]
    for tree, rows in trees:
        votes[rows, tree.predict(X[rows]).astype(int)] += 1
    rival = np.where(np.eye(3)[y], -1, votes).argmax(axis=1)
    margins = [(v[a] - v[b]) / v.sum() for v, a, b in zip(votes, y, rival, strict=True) if v.any()]
    raw = [(t.predict(X[r]) == y[r]) * 1 - (t.predict(X[r]) == rival[r]) for t, r in trees]
    found = strength_correlation(model, X, y)
    assert found.strength == pytest.approx(np.mean(margins))
    assert found.correlation == pytest.approx(
        np.var(margins) / np.mean([x.std() for x in raw]) ** 2
    )


def test_a_regressor_has_the_correlation_of_its_residuals(device):
    model, X, y = fitted("values", device=device)
    errors = [losses(tree, X[rows], y[rows]).mean() for tree, rows in members(model, "values")[1]]
    found = strength_correlation(model, X, y)
    assert found.strength == pytest.approx(np.sqrt(errors).mean())
    assert found.correlation == pytest.approx(oob_curve(model, X, y)[-1] / found.strength**2)
    assert found.bound == pytest.approx(found.correlation * np.mean(errors))


def test_trees_that_are_always_wrong_or_right_have_the_extreme_bounds():
    X = np.arange(60.0)[:, None]
    wrong = strength_correlation(Classifier(20, random_state=0).fit(X, X[:, 0] % 2), X, X[:, 0] % 2)
    assert wrong.strength < 0
    assert wrong.bound == np.inf
    X = X // 30
    right = strength_correlation(Classifier(5, random_state=0).fit(X, X[:, 0]), X, X[:, 0])
    assert (right.strength, right.bound) == (1, 0)
    assert np.isnan(right.correlation)


def test_a_tree_that_drew_every_row_is_left_out():
    X, y = np.arange(3.0)[:, None], np.arange(3.0)
    model = Regressor(30, random_state=0).fit(X, y)
    is_full = [len(set(rows)) == 3 for rows in model.estimators_samples_]
    found = oob_permutation_importance(model, X, y)
    assert any(is_full)
    assert_array_equal(np.isnan(found.importances[0]), is_full)
    assert found.importances_mean[0] == pytest.approx(np.nanmean(found.importances))


def test_a_loaded_warm_start_knows_the_rows_of_each_fit(tmp_path, device):
    model = Regressor(2, warm_start=True, random_state=0, device=device).fit(X, VALUES, WEIGHTS)
    model.set_params(n_estimators=3, max_samples=20).fit(X, VALUES, WEIGHTS)
    gf.save(model, tmp_path / "model")
    data = training_data(gf.load(tmp_path / "model"), X.astype(np.float64), list(VALUES))
    for tree, (_, rows) in enumerate(members(model, "values")[1]):
        is_out = data.bags.counts(ArrayBackend(), slice(tree, tree + 1))[0] == 0
        assert_array_equal(kept(np.arange(len(data.y)), data.rows)[is_out], rows)


@pytest.mark.parametrize("function", [oob_curve, strength_correlation, oob_permutation_importance])
def test_other_data_and_other_models_are_refused(function):
    model = Classifier(2).fit(X, LABELS)
    for other, y, message in [
        (X[1:], LABELS[1:], "X had 260 rows and now has 259"),
        (X[::-1], LABELS[::-1], "X holds other values"),
        (X, LABELS[::-1], "y holds other values"),
        (X, LABELS + 1, "the classes were"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(model, other, y)
    for model, error, message in [
        (gf.ExtraTreesRegressor(2), ValueError, "bootstrap=True"),
        (gf.GradientBoostingRegressor(n_estimators=2), TypeError, "independent trees"),
        (gf.BaggingRegressor(Ridge(), 2), TypeError, "other members"),
        (Ridge(), TypeError, "gpuforest's estimators"),
    ]:
        with pytest.raises(error, match=message):
            function(model.fit(X, VALUES), X, VALUES)


@pytest.mark.parametrize("name", ["X", "y"])
def test_a_default_fit_notices_any_changed_cell_or_swapped_rows(name):
    rng = np.random.default_rng(2)
    data = {"X": rng.integers(9, size=(60_000, 40)).astype(np.float32), "y": rng.random(60_000)}
    model = Regressor(1, max_depth=1).fit(**data)
    training_data(model.set_params(n_jobs=1), sparse.csc_array(data["X"]), data["y"])
    changed, swapped = data[name].copy(), data[name].copy()
    changed.reshape(60_000, -1)[15_000, -1] += 1
    swapped[[15_000, 15_001]] = swapped[[15_001, 15_000]]
    for other in changed, swapped:
        with pytest.raises(ValueError, match=f"{name} holds other values"):
            training_data(model, **data | {name: other})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**510, 2.0**1000])
def test_the_scale_of_y_changes_only_what_is_in_its_units(scale):
    def measures(y):
        model = Regressor(40, oob_score=True, random_state=0).fit(X, y)
        found = oob_permutation_importance(model, X, y)
        tuning = tune_max_features(model, X, y, [1, 4])
        free = [*found.z_scores, model.oob_score_, model.score(X, y), tuning.best]
        squared = oob_curve(model, X, y), found.importances_mean, found.importances_std
        return free, np.r_[*squared, tuning.errors]

    (free, squared), (scaled_free, scaled) = measures(VALUES), measures(VALUES * scale)
    assert scaled_free == free
    with np.errstate(over="ignore"):
        assert_array_equal(scaled, squared * scale * scale)
