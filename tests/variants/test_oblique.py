"""Random subspace, oblique and rotation forests."""

import doctest
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest import inspection
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices
from gpuforest.plot import export_text
from gpuforest.variants import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    RandomSubspaceClassifier,
    RandomSubspaceRegressor,
    RotationForestClassifier,
    RotationForestRegressor,
    oblique,
    rotation,
    subspace,
)

SUMMING = [
    RandomSubspaceClassifier(3, split="central_axis"),
    ObliqueForestClassifier(3),
    ObliqueForestRegressor(3, split="central_axis", max_features=2),
    RotationForestClassifier(3),
    RotationForestRegressor(3),
]


def table(n_rows=200, n_features=6):
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    return X, (X[:, 0] > X[:, 1]).astype(int) + (X[:, 2] > 1)


def seeded(model, **parameters):
    return clone(model).set_params(random_state=0, **parameters)


@parametrize_with_checks(
    [
        RandomSubspaceClassifier(2, max_features=1.0, split="central_axis", max_depth=3),
        RandomSubspaceRegressor(3),
        ObliqueForestClassifier(3, max_depth=3),
        ObliqueForestRegressor(3, max_depth=3),
        RotationForestClassifier(2),
        RotationForestRegressor(2),
    ]
)
def test_estimator_checks(estimator, check, device):
    if "weight_equivalence" in repr(check) and not hasattr(type(estimator), "estimators_features_"):
        pytest.xfail("weighted rows equal repeated rows only in distribution")
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("module", [oblique, rotation, subspace])
def test_the_examples_in_the_docstrings_run(module):
    assert doctest.testmod(module) == (0, pytest.approx(10, abs=3))


@pytest.mark.parametrize("split", ["axis", "central_axis"])
def test_each_tree_of_a_subspace_has_all_rows_and_half_the_features(split, device):
    X, y = table(n_features=20)
    model = RandomSubspaceClassifier(6, split=split, random_state=0, device=device).fit(X, y)
    assert len({tuple(pool) for pool in model.estimators_features_}) == 6
    for tree, pool in zip(model.estimators_, model.estimators_features_, strict=True):
        assert len(set(pool)) == 10
        assert set(np.flatnonzero(tree.feature_importances_)) <= set(pool)
        assert tree.score(X, y) == 1


def test_the_central_axis_joins_the_two_most_distant_class_means(device):
    X, y = load_iris(return_X_y=True)
    model = RandomSubspaceClassifier(1, max_features=None, split="central_axis", device=device)
    forest = model.fit(X, y)._forest.on_host()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    axis = (Z[y == 2].mean(axis=0) - Z[y == 0].mean(axis=0))[forest.combinations.feature[0]]
    assert_allclose(forest.combinations.coefficient[0], axis / axis[0], rtol=1e-5)


def test_random_sums_have_distinct_features_and_coefficients_within_one(device):
    X, _ = table(600)
    noise = np.random.default_rng(1).random(600)
    model = ObliqueForestRegressor(4, max_features=1, n_combined=3, random_state=0, device=device)
    feature, coefficient = model.fit(X, noise)._forest.on_host().combinations
    assert np.all(np.diff(np.sort(feature, axis=1), axis=1) > 0)
    for term in feature.T:
        assert_allclose(np.bincount(term) / len(term), 1 / 6, atol=0.04)
    assert_allclose(np.quantile(coefficient, [0, 0.25, 0.5, 1]), [-1, -0.5, 0, 1], atol=0.06)


@pytest.mark.parametrize("split", ["random", "central_axis"])
def test_one_split_finds_a_diagonal_whatever_the_units_and_outliers(split, device):
    X = table(1500)[0][:, :2]
    y, X = X[:, 0] > X[:, 1], X * [1e-9, 1e6] + [1.0, 0.0]
    X[0] = 1e15, -1e20
    model = ObliqueForestClassifier(5, max_depth=1, max_features=40, split=split, device=device)
    assert seeded(model).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_rotations_are_orthogonal_in_groups_of_three_and_differ_between_trees(device):
    X, _ = table(400)
    model = RotationForestRegressor(2, random_state=0, device=device)
    matrices = []
    for tree in model.fit(X, np.random.default_rng(1).random(400)):
        feature, coefficient = tree._forest.combinations
        columns = np.zeros((len(feature), 6))
        np.put_along_axis(columns, feature.astype(int), coefficient, axis=1)
        matrices.append(np.unique(columns, axis=0))
        assert np.count_nonzero(matrices[-1], axis=1).max() == 3
        assert_allclose(matrices[-1] @ matrices[-1].T, np.eye(6), atol=1e-6)
    assert not np.allclose(*matrices)


def test_a_rotation_of_all_rows_has_their_principal_axes(device):
    X = table(300, 3)[0] @ np.array([[3.0, 1, 0], [0, 1, 1], [1, 0, 0.5]])
    Z = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    first = np.linalg.svd(Z - Z.mean(axis=0))[2][0]
    model = RotationForestRegressor(1, rotation_samples=1.0, max_depth=1, device=device)
    feature, coefficient = model.fit(X, Z @ first)._forest.on_host().combinations
    assert abs(coefficient[0] @ first[feature[0]]) == pytest.approx(1, abs=1e-6)


def test_rotation_learns_the_balance_scale(device):
    X = np.array(list(itertools.product(range(1, 6), repeat=4)), dtype=float)
    y = np.sign(X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3])
    model = RotationForestClassifier(10, random_state=0, device=device)
    assert cross_val_score(model, X, y, cv=KFold(10, shuffle=True, random_state=0)).mean() >= 0.87


@pytest.mark.parametrize("model", SUMMING, ids=repr)
def test_one_seed_gives_one_forest(model):
    X, y = table()
    X[X < -1], X[::11, 1] = 0, np.nan
    fitted = seeded(model, n_jobs=1).fit(X, y)
    expected = fitted.apply(X)
    grown = seeded(model, n_estimators=2, warm_start=True).fit(X, y).set_params(n_estimators=3)
    for other in seeded(model, backend="array"), grown:
        assert_array_equal(other.fit(X, y).apply(X), expected)
    assert_array_equal(seeded(model).fit(sparse.csc_matrix(X), y).apply(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).apply(sparse.csr_matrix(X)), expected)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {"min_samples_leaf": 9}),
        (2, {"criterion": "entropy", "class_weight": {0: 0.3, 1: 1.7}}),
        (9, {"criterion": "entropy"}),
        (9, {"max_bins": 8}),
        (0, {"max_features": 5}),
    ],
)
def test_screening_the_sums_changes_no_split(n_classes, parameters, monkeypatch):
    rng, X = np.random.default_rng(1), table(700)[0] ** 5
    y = X[:, 0].clip(-2, 2) + rng.normal(size=700)
    X[X < 0], X[rng.random(X.shape) < [0, 0, 0, 0.1, 0.6, 1]] = 0, np.nan
    kind = ObliqueForestClassifier if n_classes else ObliqueForestRegressor
    y = y.argsort().argsort() * n_classes // 700 if n_classes else y
    model = kind(2, max_depth=9, random_state=0, device="cpu", **parameters)
    expected = clone(model).set_params(backend="array").fit(X, y).apply(X)
    monkeypatch.setattr("gpuforest.backends.numba.screen_bins._VALUES_AT_ONCE", 2000)
    assert_array_equal(model.fit(X, y).apply(X), expected)


@pytest.mark.emulator
@pytest.mark.parametrize("model", SUMMING[:4], ids=repr)
def test_a_gpu_grows_the_same_forest(model, monkeypatch):
    X, y = table(60)
    X[::11, 1] = np.nan
    model = seeded(model, n_estimators=2, max_depth=3, categorical_features=[5])
    X[:, 5] = np.arange(60) % 3
    expected = clone(model).fit(X, y).apply(X)
    monkeypatch.setattr(devices, "_open", lambda *_: CudaBackend(EmulatedRuntime()))
    assert_array_equal(model.fit(X, y).apply(X), expected)


@pytest.mark.parametrize("model", SUMMING[1:4], ids=repr)
def test_categories_and_gaps_are_learned(model, device):
    rng = np.random.default_rng(0)
    level, is_gap = rng.integers(0, 12, 1200), rng.random(1200) < 0.3
    amount = np.where(is_gap, np.nan, rng.normal(size=1200))
    frame = pd.DataFrame({"shop": [f"s{x}" for x in level], "amount": amount, "same": 1.0})
    y = ((level % 2 == 0) | is_gap).astype(int)
    model = seeded(model, n_estimators=8, device=device).fit(frame[:900], y[:900])
    assert model.score(frame[900:], y[900:]) > 0.93


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("model", [x for x in SUMMING if is_classifier(x)], ids=repr)
def test_coin_flips_score_a_half_out_of_bag(model, device):
    X, y = table(500)[0], np.random.default_rng(1).integers(0, 2, 500)
    model = seeded(model, n_estimators=12, bootstrap=True, oob_score=True, device=device).fit(X, y)
    assert model.score(X, y) > 0.95
    assert model.oob_score_ == pytest.approx(0.5, abs=0.07)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_inspection_sees_every_term_of_a_sum(device):
    X, y = table(400)
    model = ObliqueForestClassifier(15, oob_score=True, random_state=0, device=device).fit(X, y)
    importances = inspection.oob_permutation_importance(model, X, y).importances_mean
    for found in importances, model.feature_importances_:
        assert set(np.argsort(found)[3:]) == {0, 1, 2}


@pytest.mark.parametrize("model", [SUMMING[1], SUMMING[3]], ids=repr)
def test_what_needs_splits_on_one_feature_refuses(model):
    X, y = table()
    model = seeded(model).fit(X, y)
    jobs = gf.to_onnx, lambda x: inspection.shap_values(x, X), export_text
    for job, each in itertools.product(jobs, (model, model[0])):
        with pytest.raises(ValueError, match="weighted sums"):
            job(each)
    with pytest.raises(ValueError, match="weighted sums"):
        gf.to_sklearn(model[0])
    with pytest.raises(TypeError, match="scikit-learn has a class"):
        gf.to_sklearn(model)
    with pytest.raises(AttributeError, match="weighted sums"):
        _ = model[0].tree_
    with pytest.raises(ValueError, match="monotonic_cst needs"):
        clone(model).set_params(monotonic_cst=[1] * 6).fit(X, y > 0)


def test_a_subspace_of_plain_splits_is_explained_like_any_forest():
    X, y = table()
    model = RandomSubspaceRegressor(3, max_depth=3, backend="array").fit(X, y)
    values, base = inspection.shap_values(model, X)
    assert_allclose(base + values.sum(axis=1), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("model", [SUMMING[0], SUMMING[3]], ids=repr)
def test_a_large_sparse_table_is_refused_before_it_is_filled_in(model):
    with pytest.raises(ValueError, match=r"would fill in 200,000 rows of .* GiB"):
        clone(model).fit(sparse.eye_array(200_000, format="csr"), np.arange(200_000) % 2)


@pytest.mark.parametrize("feature", [0, 350, 699])
def test_a_node_that_no_sum_splits_finds_the_one_feature_that_varies(feature):
    X, y = np.zeros((10, 700)), np.arange(10) % 2
    X[:, feature] = y
    model = ObliqueForestClassifier(12, bootstrap=False, random_state=0).fit(sparse.csr_array(X), y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)


def test_memory_limits_change_no_tree(monkeypatch):
    X, y = table(600, 30)
    models = seeded(SUMMING[0], max_depth=2), seeded(SUMMING[3], n_estimators=6, n_jobs=2)
    expected = [model.fit(X, y).apply(X) for model in models]
    monkeypatch.setattr("gpuforest.variants.directions._CELLS_AT_ONCE", 1)
    monkeypatch.setattr("gpuforest.engine.rotation._ROTATED_AT_ONCE", 1)
    for model, leaves in zip(models, expected, strict=True):
        assert_array_equal(model.fit(X, y).apply(X), leaves)


def test_a_warm_start_cannot_change_the_kind_of_split():
    X, y = table()
    model = RandomSubspaceClassifier(2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(n_estimators=3, split="central_axis").fit(X, y)
    assert len(model) == 2


def test_a_file_cannot_hold_terms_outside_the_table(tmp_path):
    model = ObliqueForestClassifier(2, random_state=0).fit(*table())
    model._forest.combinations.feature[-1, -1] = 6
    with pytest.raises(ValueError, match="lack a feature"):
        gf.save(model, tmp_path / "model")
