"""The cluster forest, and what it has in common with ForesTexter as an estimator."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest import inspection
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices
from gpuforest.plot import quality, subject
from gpuforest.variants import (
    ClusterForestClassifier,
    ForesTexterClassifier,
    ObliqueForestClassifier,
    cluster,
)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
BOTH = pytest.mark.parametrize("cls", [ClusterForestClassifier, ForesTexterClassifier])


def table(n_rows=200):
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    return X, (X[:, 0] > X[:, 1]).astype(int) + (X[:, 2] > 1)


def blobs(sizes, centres):
    return make_blobs(sizes, centers=centres, random_state=0)


@parametrize_with_checks(
    [ClusterForestClassifier(3, max_depth=4), ForesTexterClassifier(2, max_depth=4)],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{x}_data": "a bootstrap agrees only in distribution"
        for x in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(cluster) == (0, 4)


def test_one_cluster_is_an_oblique_forest_weighted_by_accuracy_out_of_bag(device):
    X, y = table()
    model = ClusterForestClassifier(5, n_clusters=1, random_state=0, device=device).fit(X, y)
    plain = ObliqueForestClassifier(5, random_state=0, device=device).fit(X, y)
    unseen = [np.setdiff1d(np.arange(200), rows) for rows in plain.estimators_samples_]
    accuracies = [tree.score(X[rows], y[rows]) for tree, rows in zip(plain, unseen, strict=True)]
    expected = np.average([tree.predict_proba(X) for tree in plain], 0, accuracies)
    assert_allclose(model.tree_accuracies_, accuracies)
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("gate", ["soft", "hard"])
def test_each_of_two_distant_blobs_is_answered_by_its_own_trees(gate, device):
    X, blob = blobs([1000, 1000], [[0, 0], [30, 30]])
    y = blob ^ (np.random.default_rng(0).random(2000) < 0.1)
    model = ClusterForestClassifier(9, n_clusters=2, gate=gate, random_state=0, device=device)
    chances = model.fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert_allclose([chances[blob[1000:] == b].mean() for b in (0, 1)], [0.1, 0.9], atol=0.04)
    assert model.tree_clusters_.tolist() == [0] * 5 + [1] * 5
    for rows, own in zip(model.estimators_samples_, model.tree_clusters_, strict=True):
        assert np.all(model.cluster_weights(X[rows]).argmax(axis=1) == own)


def test_the_gate_is_a_mixture_of_round_gaussians_and_weighs_the_clusters(device):
    X, blob = blobs([60, 120], [[0, 0], [9, 9]])
    model = ClusterForestClassifier(4, n_clusters=2, random_state=0, device=device)
    model.fit(X * [1, 1e6], X[:, 0] > X[:, 1])
    new = np.linspace([3, 3], [6, 6], 30)
    Z, new_z = ((x - X.mean(axis=0)) / X.std(axis=0) for x in (X, new))
    blob = blob ^ model.cluster_weights([[0, 0]]).argmax()
    means = np.array([Z[blob == b].mean(axis=0) for b in (0, 1)])
    distances = ((new_z[:, None] - means) ** 2).sum(axis=2)
    variance = np.mean((Z - means[blob]) ** 2)
    gates = special.softmax(np.log(np.bincount(blob)) - distances / (2 * variance), axis=1)
    new *= [1, 1e6]
    assert_allclose(model.cluster_weights(new), gates, atol=1e-9)
    says = gates[:, model.tree_clusters_] * model.tree_weights_
    expected = np.einsum("rt,trk->rk", says, [tree.predict_proba(new) for tree in model])
    assert_allclose(model.predict_proba(new), expected, atol=1e-9)
    nearest = model.set_params(gate="hard").cluster_weights(new)
    assert_array_equal(nearest, np.eye(2)[distances.argmin(axis=1)])


def test_a_small_cluster_joins_the_nearest_and_one_of_one_class_is_constant(device):
    X, blob = blobs([60, 60, 10], [[0, 0], [40, 40], [70, 70]])
    model = ClusterForestClassifier(4, random_state=0, device=device).fit(X, np.minimum(blob, 1))
    assert adjusted_rand_score(model.cluster_weights(X).argmax(axis=1), blob > 0) == 1
    assert [tree.get_n_leaves() for tree in model] == [1] * 4
    assert_array_equal(model.predict(X), blob > 0)


def test_outliers_infinities_and_rows_without_weight_do_not_move_the_clusters(device):
    X, blob = blobs([300, 300, 100], [[0, 0], [20, 20], [-90, 90]])
    odd = X.copy()
    odd[:2] = [1e300, np.nan], [-np.inf, np.inf]
    model = ClusterForestClassifier(4, n_clusters=2, oob_score=True, random_state=0, device=device)
    model.fit(odd, blob, sample_weight=blob < 2)
    assert (
        adjusted_rand_score(model.cluster_weights(X[blob < 2]).argmax(axis=1), blob[blob < 2]) == 1
    )
    assert_allclose(model.predict_proba(odd).sum(axis=1), 1, atol=1e-12)
    assert_allclose(model.oob_decision_function_[blob == 2], model.predict_proba(odd)[blob == 2])


def test_sparse_and_dense_rows_get_the_same_gate():
    X, y = table()
    X[X < 0], X[::9, 1], X[:, 5] = 0, np.nan, np.arange(200) % 4
    model = ClusterForestClassifier(3, categorical_features=[5], random_state=0).fit(X, y)
    other = clone(model).fit(sparse.csr_array(X), y)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), other.predict_proba(X), atol=1e-9)


def test_what_takes_the_trees_for_one_plain_forest_refuses():
    X, y = table()
    model = ClusterForestClassifier(3, random_state=0).fit(X, y)
    for job in inspection.oob_curve, inspection.oob_permutation_importance:
        with pytest.raises(ValueError, match="one cluster of the rows"):
            job(model, X, y)
    with pytest.raises(ValueError, match="takes no groups"):
        model.fit(X, y, groups=y)
    with pytest.raises(ValueError, match="'warm_start' parameter"):
        model.set_params(warm_start=True).fit(X, y)


def test_a_report_on_the_training_rows_gives_the_score_out_of_bag():
    X, y = table()
    model = ClusterForestClassifier(75, max_depth=4, oob_score=True, random_state=0)
    model.fit(X, y, np.arange(200) >= 20)
    text = quality.predictions(subject.subject_of(model, inspection.describe(model), X, y))
    assert "180 training rows" in text
    assert f"{model.oob_score_:.4g}" in text


@pytest.mark.parametrize("cls", [ForesTexterClassifier, ObliqueForestClassifier])
def test_tuning_refuses_trees_that_it_would_not_grow(cls):
    with pytest.raises(ValueError, match="grows plain trees"):
        inspection.tune_max_features(cls(3), *table())


@BOTH
def test_exports_and_shap_refuse(cls):
    X, y = table()
    model = cls(3, random_state=0).fit(X, y)
    for job in gf.to_onnx, gf.to_sklearn, lambda x: inspection.shap_values(x, X):
        with pytest.raises((ValueError, TypeError), match=r"weigh|scikit-learn has a class"):
            job(model)


@BOTH
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_seed_gives_one_forest(cls, form, monkeypatch):
    X, y = table()
    X[X < 0], X[::11, 1] = 0, np.nan
    X, model = form(X), cls(4, random_state=0, device="cpu")
    expected = pickle.loads(pickle.dumps(model.fit(X, y))).predict_proba(X)
    monkeypatch.setattr(devices, "_open", lambda *_: ArrayBackend(3))
    assert_array_equal(model.fit(X, y).predict_proba(X), expected)


@pytest.mark.emulator
@BOTH
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_gpu_grows_the_same_forest(cls, form, monkeypatch):
    X, y = table(80)
    X[X < -0.5], X[::11, 1] = 0, np.nan
    X, model = form(X), cls(2, max_depth=2, oob_score=True, random_state=0, device="cpu")
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(devices, "_open", lambda *_: CudaBackend(EmulatedRuntime()))
    assert_allclose(model.fit(X, y).predict_proba(X), expected)


@BOTH
def test_categories_and_gaps_are_learned(cls, device):
    rng = np.random.default_rng(0)
    level, is_gap = rng.integers(0, 12, 1200), rng.random(1200) < 0.3
    amount = np.where(is_gap, np.nan, rng.normal(size=1200))
    frame = pd.DataFrame({"shop": [f"s{x}" for x in level], "amount": amount, "same": 1.0})
    y = (level % 2 == 0) | is_gap
    model = cls(9, random_state=0, device=device).fit(frame[:900], y[:900])
    assert model.score(frame[900:], y[900:]) > 0.93


@BOTH
def test_coin_flips_score_a_half_out_of_bag(cls, device):
    X, y = table(500)[0], np.random.default_rng(1).integers(0, 2, 500)
    model = cls(21, oob_score=True, random_state=0, device=device).fit(X, y)
    assert model.score(X, y) > 0.85
    assert model.oob_score_ == pytest.approx(0.5, abs=0.07)
