"""ForesTexter: its scores, draws and solver, and the estimator."""

import doctest
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import LinearSVC

from emulator import EmulatedRuntime
from gpuforest import RandomForestClassifier
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.primitives import sum_reals
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import keys
from gpuforest.core.planes import NO_FEATURE, Having, Sides
from gpuforest.core.sparse import SparseMatrix
from gpuforest.variants import ForesTexterClassifier, texter
from gpuforest.variants.texter_splits import draw_features, standardised, term_scores

BACKENDS = pytest.mark.parametrize(
    "backend", [ArrayBackend(), NumbaBackend()], ids=["array", "numba"]
)


def sides_of(is_positive, bounds=None):
    n = len(is_positive)
    return Sides(np.array(bounds or [0, n]), np.arange(n), np.ones(n, np.int64), is_positive)


def documents(n_rows, n_words, seed=0):
    """One in ten is on a topic, and only then favours its 100 words."""
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.1
    is_topical = rng.random((n_rows, 30)) < np.where(y, 0.4, 0.0)[:, None]
    words = rng.integers(0, np.where(is_topical, 100, n_words))
    return sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 30, words.ravel()))), y


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(texter) == (0, 6)


@BACKENDS
def test_a_word_scores_the_signed_root_of_its_chi_square(backend):
    row = np.arange(100)
    has = (row >= 2) & (row < 12)  # A, B, C, D = 8, 2, 2, 88
    X, sides = sparse.csr_array(np.c_[3.0 * has, 0 * has, ~has, row + 1]), sides_of(row < 10)
    having = backend.count_stored(SparseMatrix.of(X), sides)
    assert having.feature.tolist() == [0, 2, 3]
    assert_allclose(term_scores(having, sides)[0], [7.778, -7.778, 0], atol=5e-4)


@BACKENDS
def test_a_dense_row_has_a_feature_above_the_median_of_its_node(backend):
    rng, bounds = np.random.default_rng(0), np.cumsum([0, 1, 2, 31, 32, 33, 1025])
    values = np.r_[rng.normal(size=(1, 1124)), rng.random((2, 1124)) < [[0.2], [0.8]]]
    sides = sides_of(rng.random(1124) < 0.4, bounds.tolist())
    counts = backend.count_upper(values, sides)
    for line, node in np.ndindex(3, 6):
        own = slice(*bounds[node : node + 2])
        x, is_positive = values[line, own], sides.is_positive[own]
        has = (x > np.quantile(x, 0.5, method="lower")) | (x == x.max())
        assert counts[:, line, node].tolist() == [sum(has & is_positive), sum(has & ~is_positive)]


def drawn(positive, negative, n_terms, n_nodes=3000):
    """By many nodes of ten rows a side, in which each feature has these counts."""
    node, feature = np.divmod(np.arange(n_nodes * len(positive)), len(positive))
    having = Having(node, feature, np.tile(positive, n_nodes), np.tile(negative, n_nodes))
    sides = sides_of(np.arange(20 * n_nodes) % 2 == 0, list(range(0, 20 * n_nodes + 1, 20)))
    return draw_features(having, sides, keys.tree_keys(0, 0, n_nodes), n_terms)


def test_every_subspace_has_both_signs_each_drawn_by_its_weight():
    features = np.sort(drawn([8, 6, 4, 5], [2, 4, 5, 5], 2))  # z = 2.68, 0.89, -0.45, 0
    assert np.all(features[:, 1] == 2)
    assert np.mean(features[:, 0] == 0) == pytest.approx(0.75, abs=0.03)


def test_a_shortfall_is_filled_from_the_other_sign_and_then_from_the_rest():
    counts = [8, 6, 7, 4, 5, 0], [2, 4, 3, 5, 5, 0]
    for n_terms in 4, 5:
        assert np.all(np.sort(drawn(*counts, n_terms, 50)) == np.arange(n_terms))
    assert np.all(drawn(*counts, 7, 50)[:, -1] == NO_FEATURE)


@BACKENDS
def test_nodes_solved_together_each_reach_their_own_minimum(backend):
    rng, bounds = np.random.default_rng(0), [0, 5, 38, 338]
    X = rng.normal(2, 1, (338, 4)) * [1, 1e3, 1e-3, 1] * (rng.random((338, 4)) < 0.7)
    y = X[:, 0] - X[:, 1] / 1e3 + rng.normal(size=338) > 1
    y[:2] = True, False
    nodes = list(map(slice, bounds[:-1], bounds[1:]))
    cost = np.concatenate([0.5 / np.where(y[x], y[x].mean(), 1 - y[x].mean()) for x in nodes])
    cells = SparseMatrix.of(sparse.csr_array(X))
    planes = backend.fit_planes(standardised(sides_of(y, bounds), cells, cost, 1e-9))

    def loss(plane, Z, own):
        slack = 1 - (2 * y[own] - 1) * (Z @ plane[:-1] + plane[-1])
        return plane[:-1] @ plane[:-1] / 2 + cost[own] @ np.maximum(slack, 0) ** 2

    for plane, own in zip(planes, nodes, strict=True):
        Z = (X[own] - X[own].mean(axis=0)) / X[own].std(axis=0)
        assert_allclose(plane, optimize.minimize(loss, np.zeros(5), (Z, own)).x, atol=1e-4)
    # It also penalises b, which a large scale makes negligible.
    peer = LinearSVC(class_weight="balanced", intercept_scaling=100, tol=1e-9).fit(Z, y[own])
    assert_allclose(planes[-1], np.r_[peer.coef_[0], peer.intercept_], atol=1e-4)


@pytest.mark.emulator
def test_a_gpu_sums_reals_of_any_scale_in_any_order():
    backend, rng = CudaBackend(EmulatedRuntime()), np.random.default_rng(0)
    index = rng.integers(0, 5, 1025)
    values = rng.normal(size=1025) * 1e40 ** (index - 2.0)
    sums = [
        backend.to_host(sum_reals(6, *(backend.to_device(x[order]) for x in (index, values))))
        for order in (np.arange(1025), rng.permutation(1025))
    ]
    assert_array_equal(*sums)
    assert_allclose(sums[0], np.bincount(index, values, 6), rtol=1e-11)


def test_one_split_finds_a_diagonal_whatever_the_units(device):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y, X = X[:, 0] > X[:, 1], X * [1e-9, 1e6] + [1.0, 0.0]
    stump = {"n_estimators": 1, "max_depth": 1, "random_state": 0, "device": device}
    ours, plain = (
        cls(**stump).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for cls in (ForesTexterClassifier, RandomForestClassifier)
    )
    assert ours > 0.97
    assert plain < 0.8


def test_where_no_plane_parts_the_rows_a_feature_does(device):
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (8, 1)), [0, 1, 1, 0] * 8
    model = ForesTexterClassifier(1, bootstrap=False, device=device).fit(X, y)
    assert (model.score(X, y), model[0].get_n_leaves()) == (1, 4)


def test_empty_and_equal_documents_end_in_a_leaf(device):
    y = np.arange(12) % 2
    for X in sparse.csr_array((12, 9)), sparse.csr_array(np.ones((12, 9))):
        model = ForesTexterClassifier(2, bootstrap=False, device=device).fit(X, y)
        assert_array_equal(model.predict_proba(X), 0.5)


def test_a_rare_topic_is_found_better_than_by_the_plain_forest(device):
    X, y = documents(2000, 2000)
    ours, plain = (
        balanced_accuracy_score(y[1000:], model.fit(X[:1000], y[:1000]).predict(X[1000:]))
        for model in (
            cls(20, random_state=0, device=device)
            for cls in (ForesTexterClassifier, RandomForestClassifier)
        )
    )
    assert ours > plain + 0.15


def test_text_is_never_made_dense():
    X, y = documents(1500, 50_000)
    model = ForesTexterClassifier(1, random_state=0, device="cpu")
    model.fit(X[:50], y[:50]).predict(X[:50])  # compiles
    tracemalloc.start()
    try:
        assert model.fit(X, y).score(X, y) > 0.9
        assert tracemalloc.get_traced_memory()[1] < X.shape[0] * X.shape[1] // 4
    finally:
        tracemalloc.stop()
