"""SHAP values against their definition, the shap package, and the predictions they add up to."""

import itertools
import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest.backends.cuda.backend import CudaBackend, CupyArrayBackend
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.backends.workers import StoppedError
from gpuforest.engine import devices, shap_paths
from gpuforest.engine.isolation import typical_path_length
from gpuforest.inspection import shap_values

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 5)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + 0.3 * RANDOM.normal(size=200)
LABELS = np.digitize(Y, [-0.7, 0.0, 0.7])
HOLES = np.where(RANDOM.random(X.shape) < 0.15, np.float32("nan"), X)
WEIGHTS = RANDOM.integers(0, 4, 200) * 0.37
BACKENDS = pytest.mark.parametrize("backend", ["auto", "array"])


def by_definition(tree, x):
    """Shapley values from all subsets of the features, and the value of the empty one."""

    def expected(known, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node].ravel()
        if (feature := tree.feature[node]) in known:
            is_low = x[feature] <= tree.threshold[node]
            goes_left = tree.missing_go_to_left[node] if np.isnan(x[feature]) else is_low
            return expected(known, left if goes_left else right)
        weight = tree.weighted_n_node_samples
        return sum(weight[c] * expected(known, c) for c in (left, right)) / weight[node]

    n = len(x)
    worth = {s: expected(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)}
    values = np.zeros((n, len(worth[()])))
    for subset, feature in itertools.product(worth, range(n)):
        if feature not in subset:
            gain = worth[tuple(sorted((*subset, feature)))] - worth[subset]
            values[feature] += gain / (n * math.comb(n - 1, len(subset)))
    return values, worth[()]


def frame_and_target(n_rows=300):
    random = np.random.default_rng(1)
    town, code = random.integers(0, 6, n_rows), random.integers(0, 90, n_rows)
    frame = pd.DataFrame(
        {
            "town": pd.Categorical(np.array([*"abcde", None])[town]),
            "code": pd.Categorical(code),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 99, n_rows), "D"),
            "size": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
        }
    )
    return frame, town % 2 * frame["size"].fillna(2).to_numpy() + code % 3


def chain(depth):
    """Each split peels off one row, on a feature of its own."""
    table = np.eye(depth + 1)[:, :depth]
    return table, np.random.default_rng(2).normal(size=depth + 1)


@BACKENDS
@pytest.mark.parametrize(
    ("cls", "y", "parameters"),
    [
        (gf.DecisionTreeRegressor, Y, {}),
        (gf.DecisionTreeRegressor, Y, {"criterion": "absolute_error"}),
        (gf.ExtraTreeRegressor, np.c_[Y, X[:, 3]], {}),
        (gf.DecisionTreeClassifier, LABELS, {"class_weight": {0: 3, 1: 1, 2: 0.5, 3: 1}}),
        (gf.DecisionTreeClassifier, np.c_[Y > 0, X[:, 3] > 0], {}),
    ],
)
def test_they_are_the_shapley_values_of_all_subsets(cls, y, parameters, backend, device):
    model = cls(max_depth=7, random_state=0, backend=backend, device=device, **parameters)
    values, base = shap_values(model.fit(HOLES, y, WEIGHTS), HOLES[:4])
    for found, x in zip(values, HOLES, strict=False):
        expected, expected_base = by_definition(model.tree_, x)
        assert_allclose(found.reshape(expected.shape), expected, atol=1e-13)
        assert_allclose(base, expected_base, atol=1e-13)


@pytest.mark.parametrize(
    ("cls", "table", "y"),
    [
        (gf.RandomForestRegressor, HOLES, Y),
        (gf.RandomForestClassifier, HOLES, LABELS),
        (gf.RandomForestClassifier, X, (5 * Y).round()),  # more classes than a term holds
        (gf.ExtraTreesClassifier, X, Y > 0),
        (gf.RandomForestRegressor, X, np.c_[Y, X[:, 3]]),
        (gf.GradientBoostingRegressor, X, Y),
        (gf.GradientBoostingClassifier, X, Y > 0),
        (gf.IsolationForest, X, None),
    ],
)
def test_they_are_those_of_the_shap_package(cls, table, y, device):
    shap = pytest.importorskip("shap")
    model = cls(n_estimators=5, random_state=0, device=device).fit(table, y)
    explainer = shap.TreeExplainer(gf.to_sklearn(model))
    values, base = shap_values(model, table[:40])
    assert_allclose(values, explainer.shap_values(table[:40]), atol=1e-9)
    assert_allclose(base, explainer.expected_value, atol=1e-9)


def path_length(model, X):
    return -np.log2(-model.score_samples(X)) * typical_path_length(np.array(model.max_samples_))


SUMS = {
    "hard votes": (
        gf.RandomForestClassifier,
        {"voting": "hard", "max_depth": 3},
        3,
        "predict_proba",
    ),
    "one class": (gf.RandomForestClassifier, {}, 1, "predict_proba"),
    "extra trees": (gf.ExtraTreesRegressor, {}, 0, "predict"),
    "bagged classes": (gf.BaggingClassifier, {"max_features": 2}, 3, "predict_proba"),
    "bagged quantity": (gf.BaggingRegressor, {"max_samples": 0.5}, 0, "predict"),
    "adaboost of 1": (gf.AdaBoostClassifier, {}, 1, "decision_function"),
    "adaboost of 2": (gf.AdaBoostClassifier, {}, 2, "decision_function"),
    "adaboost of 3": (gf.AdaBoostClassifier, {}, 3, "decision_function"),
    "boosted 2": (gf.GradientBoostingClassifier, {"loss": "exponential"}, 2, "decision_function"),
    "boosted 3": (gf.GradientBoostingClassifier, {"subsample": 0.6}, 3, "decision_function"),
    "boosted quantity": (gf.GradientBoostingRegressor, {"init": "zero"}, 0, "predict"),
    "isolation": (gf.IsolationForest, {"max_features": 3}, 0, path_length),
}


@pytest.mark.parametrize("case", SUMS)
def test_they_add_up_on_a_table_of_categories_dates_and_holes(case, device):
    cls, parameters, n_classes, method = SUMS[case]
    frame, y = frame_and_target()
    y = np.digitize(y, [0.9, 1.9][: n_classes - 1]) if n_classes else y
    model = cls(n_estimators=4, random_state=0, device=device, **parameters).fit(frame, y)
    rows = frame[:40].assign(town=["unseen", *frame["town"][1:40]])
    expected = getattr(model, method)(rows) if isinstance(method, str) else method(model, rows)
    values, base = shap_values(model, rows)
    assert values.shape == (40, 4, *expected.shape[1:])
    assert np.shape(base) == expected.shape[1:]
    assert_allclose(base + values.sum(axis=1), expected, atol=1e-12)
    assert_allclose(values, shap_values(model.set_params(backend="array"), rows)[0], atol=1e-12)


@pytest.mark.parametrize(("backend", "depth"), [("auto", 17), ("auto", 200), ("array", 110)])
def test_a_deep_path_of_distinct_features_is_integrated_exactly(backend, depth, device):
    # Each split peels off one row, and only the last leaf is worth anything.
    table, y = np.eye(depth + 1)[:, :depth], np.arange(depth + 1) == depth
    model = gf.DecisionTreeRegressor(backend=backend, device=device).fit(table, y * 1.0)
    assert model.get_depth() == depth
    values, base = shap_values(model, table[-2:])
    assert_allclose(base + values.sum(axis=1), y[-2:], atol=1e-12)

    # The integral of a polynomial, by exact fractions of its coefficients.
    product = [Fraction(1)]
    for n_rows in range(depth, 1, -1):  # all splits but the root's
        cover = Fraction(n_rows - 1, n_rows)
        pairs = zip([*product, 0], [0, *product], strict=True)
        product = [a * cover + b * (1 - cover) for a, b in pairs]
    integral = sum(a / (power + 1) for power, a in enumerate(product))
    assert values[1, model.tree_.feature[0]] == pytest.approx(
        float(integral / (depth + 1)), rel=1e-10
    )


def test_sparse_rows_in_deep_trees_have_the_values_of_dense_ones(device):
    random = np.random.default_rng(3)
    table = sparse.random_array((900, 400), density=0.01, rng=random, format="csr").ceil()
    model = gf.RandomForestClassifier(2, random_state=0, device=device)
    model.fit(table, random.integers(0, 3, 900))
    assert max(tree.get_depth() for tree in model.estimators_) > 100
    values, base = shap_values(model, table[:20].tocsc())
    assert_allclose(base + values.sum(axis=1), model.predict_proba(table[:20]), atol=1e-12)
    assert_array_equal(values, shap_values(model, table[:20].toarray())[0])


def test_an_offset_of_y_costs_no_digits_and_an_unused_feature_gets_nothing(device):
    table = np.c_[X[:, :2], np.ones(200)]
    step = (X[:, 0] > 0) * (X[:, 1] > 0) * 1.0
    plain, offset = (
        shap_values(gf.DecisionTreeRegressor(device=device, random_state=0).fit(table, y), table)[0]
        for y in (step, step + 1e12)
    )
    assert_allclose(offset, plain, atol=1e-14)
    assert not offset[:, 2].any()


@BACKENDS
def test_trees_without_splits_give_zeros(backend):
    model = gf.RandomForestRegressor(3, backend=backend).fit(X, np.full(200, 2.5))
    values, base = shap_values(model, X[:2])
    assert_array_equal(values, np.zeros((2, 5)))
    assert base == pytest.approx(2.5)


def test_a_row_has_the_same_values_alone_on_any_threads_and_after_a_pickle(monkeypatch):
    monkeypatch.setattr(shap_paths, "_PART_CELLS", 100)
    model = gf.RandomForestRegressor(9, random_state=0, device="cpu").fit(X, Y)
    expected = shap_values(model, X)[0]
    for n_threads in 0, 1, 3:
        monkeypatch.setattr(devices, "_open", lambda *_, n=n_threads: NumbaBackend(n))
        assert_array_equal(shap_values(pickle.loads(pickle.dumps(model)), X)[0], expected)
        assert_array_equal(shap_values(model, np.asfortranarray(X, float)[7:8])[0], expected[7:8])


def test_a_quantile_forest_is_explained_by_its_mean(device):
    model = gf.RandomForestQuantileRegressor(4, random_state=0, device=device).fit(HOLES, Y)
    values, base = shap_values(model, HOLES)
    assert_allclose(base + values.sum(axis=1), model.predict(HOLES, "mean"), atol=1e-13)


@pytest.mark.parametrize("y", [Y, (5 * Y).round().astype(str), np.c_[Y > 0, LABELS]])
def test_trees_traced_in_groups_and_among_single_leaves_agree_on_both_backends(y, monkeypatch):
    monkeypatch.setattr("gpuforest.core.subset._CACHED_LEAVES", 8)
    cls = gf.RandomForestRegressor if y is Y else gf.RandomForestClassifier
    model = cls(12, max_samples=16, min_samples_split=16, random_state=0, device="cpu").fit(X, y)
    model.set_params(warm_start=True, n_estimators=16, min_samples_split=2).fit(X, y)
    assert {tree.get_n_leaves() > 1 for tree in model.estimators_} == {False, True}
    values, base = shap_values(model, X[:9])
    expected = getattr(model, "predict_proba", model.predict)(X[:9])
    expected = np.hstack(expected) if y.ndim > 1 else expected
    assert_allclose(base + values.sum(axis=1), expected, atol=1e-13)
    assert_allclose(values, shap_values(model.set_params(backend="array"), X[:9])[0], atol=1e-13)


def test_a_warm_start_and_a_change_of_voting_are_followed():
    model = gf.RandomForestClassifier(2, max_depth=3, warm_start=True, random_state=0)
    for change in {}, {"n_estimators": 4}, {"voting": "hard"}:
        model.set_params(**change)
        values, base = shap_values(model if "voting" in change else model.fit(X, LABELS), X)
        assert_allclose(base + values.sum(axis=1), model.predict_proba(X), atol=1e-13)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_memory_does_not_grow_as_nodes_times_classes():
    random = np.random.default_rng(4)
    table = random.normal(size=(3000, 3))
    model = gf.RandomForestClassifier(3, random_state=0, device="cpu")
    shap_values(model.fit(X, LABELS), X[:1])  # compiles
    model.fit(table, random.integers(0, 1000, 3000))
    tracemalloc.start()
    values, base = shap_values(model, table[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model._forest.n_leaves * model.n_classes_ * 8 / 10
    assert_allclose(base + values.sum(axis=1), model.predict_proba(table[:2]), atol=1e-13)


def test_even_one_row_of_a_large_forest_runs_where_ctrl_c_can_stop_it(monkeypatch):
    model = gf.RandomForestRegressor(2, random_state=0, device="cpu").fit(X, Y)
    monkeypatch.setattr(devices, "_THREADED_PREDICT_SIZE", 20)
    add_shapley, seen = NumbaBackend.add_shapley, []

    def interrupted(backend, prepared, columns, parts, sums):
        backend.workers.stop[0] = 1
        seen.append((backend.workers.n_threads, sums))
        add_shapley(backend, prepared, columns, parts, sums)

    whole = shap_values(model, X[:1])[0]
    monkeypatch.setattr(NumbaBackend, "add_shapley", interrupted)
    with pytest.raises(StoppedError):
        shap_values(model, X[:1])
    [(n_threads, sums)] = seen
    assert n_threads > 0
    assert abs(sums).sum() < abs(whole).sum() / 10


@pytest.mark.emulator
@pytest.mark.parametrize("case", ["classes", "deep"])
def test_the_kernel_gives_the_bits_of_the_cpu(case, monkeypatch):
    monkeypatch.setattr(shap_paths, "_PART_CELLS", 20)
    if case == "deep":
        table, y = chain(20)
        model = gf.RandomForestRegressor(2, bootstrap=False, random_state=0)
    else:
        table, y = frame_and_target()
        model, y = gf.RandomForestClassifier(3, max_depth=5, random_state=0), (5 * y).round()
    expected, base = shap_values(model.set_params(device="cpu").fit(table, y), table[:9])
    runtime = EmulatedRuntime()
    for cls, tolerance in (CudaBackend, 0), (CupyArrayBackend, 1e-13):
        backend = cls(runtime, Tuning(shap_stack_bytes=2**16))
        opened = iter([backend, NumbaBackend()])  # the CPU traces the paths
        monkeypatch.setattr(devices, "_open", lambda *_, opened=opened: next(opened))
        values, found_base = shap_values(model, table[:9])
        assert_allclose(values, expected, rtol=0, atol=tolerance)
        assert_array_equal(found_base, base)


@pytest.mark.gpu
def test_cupy_in_gives_cupy_out():
    import cupy

    model = gf.RandomForestClassifier(3, random_state=0, device="cpu").fit(X, LABELS)
    expected = shap_values(model, X)[0]
    values, base = shap_values(model.set_params(device="auto"), cupy.asarray(X))
    assert isinstance(base, cupy.ndarray)
    assert_array_equal(values.get(), expected)


@pytest.mark.parametrize(
    ("model", "error", "reason"),
    [
        (LinearRegression(), TypeError, "one of gpuforest's estimators"),
        (gf.AdaBoostRegressor(n_estimators=2), TypeError, "weighted median"),
        (gf.RandomTreesEmbedding(2), TypeError, "makes none"),
        (gf.BaggingRegressor(LinearRegression(), 2), ValueError, "holds LinearRegression"),
        (
            gf.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()),
            ValueError,
            "init=",
        ),
    ],
)
def test_what_is_no_sum_of_trees_is_refused_with_the_reason(model, error, reason):
    with pytest.raises(error, match=reason):
        shap_values(model.fit(X, Y), X)


def test_it_needs_a_fit_and_the_fitted_columns():
    with pytest.raises(NotFittedError):
        shap_values(gf.BaggingRegressor(), X)
    with pytest.raises(ValueError, match="5 features"):
        shap_values(gf.DecisionTreeRegressor().fit(X, Y), X[:, :3])
