"""ID3 and C4.5 against published trees, a naive C4.5, and each other's backends."""

import doctest
import inspect
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import mutual_info_score

from emulator import EmulatedRuntime
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core.multiway import OPTIONS, Columns, Crowd, Scale, term
from gpuforest.engine import devices
from gpuforest.engine.multiway import grow, rules, walk
from gpuforest.engine.multiway.prune import pessimistic_errors
from gpuforest.variants import C45Classifier, ID3Classifier, c45, id3
from variants.multiway_oracle import Oracle, problem

BOTH = pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
DAYS = "SHHF- SHHT- OHHF+ RMHF+ RCNF+ RCNT- OCNT+ SMHF- SCNF+ RMNF+ SMNT+ OMHT+ OHNF+ RMHT-".split()  # noqa: SIM905
WEATHER = pd.DataFrame(map(list, DAYS), columns=["outlook", "heat", "humidity", "windy", "play"])
PLAY = WEATHER.pop("play")


def assert_same_tree(model, other):
    for found, expected in zip(model._tree.nodes, other._tree.nodes, strict=True):
        assert_array_equal(found, expected)


@BOTH
def test_the_weather_data_gives_quinlans_tree(cls, device):
    assert cls(device=device).fit(WEATHER, PLAY).rules().splitlines() == [
        "if outlook = O then + (4 cases)",
        "if outlook = R and windy = F then + (3 cases)",
        "if outlook = R and windy = T then - (2 cases)",
        "if outlook = S and humidity = H then - (3 cases)",
        "if outlook = S and humidity = N then + (2 cases)",
    ]


def test_the_weather_data_has_the_published_gains_and_ratios():
    order = np.argsort(PLAY, kind="stable")
    X = WEATHER.apply(lambda column: pd.factorize(column)[0]).to_numpy(float)[order]
    cases = grow.Cases(X, (PLAY == "-").to_numpy(int)[order], np.ones(14), 2)
    levels = []
    grow.grow(cases, lambda draft, level: levels.append(level) or (np.array([-1]), np.zeros(1)))
    gain = rules.Gain(ArrayBackend(), cases, 0.0, np.inf, 2, 1)
    gains = gain._merits(*gain._rate(levels[0], np.array([0])))
    assert_allclose(gains[:, 0], [0.2467, 0.0292, 0.1518, 0.0481], atol=1e-4)
    for feature, expected in enumerate([0.1564, 0.0188, 0.1518, 0.0488]):
        alone = cases._replace(X=X[:, [feature]])
        ratio = rules.GainRatio(ArrayBackend(), alone, np.array([3]), 2.0)
        assert ratio._merits(*ratio._rate(levels[0], np.array([0]))) == pytest.approx(
            expected, abs=1e-4
        )


def test_pessimistic_errors_are_the_published_ones():
    found = pessimistic_errors(np.array([6.0, 16, 14, 2]), np.array([0.0, 1, 5, 1.5]), 0.25)
    assert_allclose(found, [1.2378, 2.4757, 6.7611, 2], atol=1e-4)


def test_iris_gives_the_published_tree(device):
    X, y = load_iris(return_X_y=True)
    assert C45Classifier(device=device).fit(X, y).rules().splitlines() == [
        "if x3 <= 0.6 then 0 (50 cases)",
        "if x3 > 0.6 and x3 <= 1.7 and x2 <= 4.9 then 1 (48 cases, 1 error)",
        "if x3 > 0.6 and x3 <= 1.7 and x2 > 4.9 and x3 <= 1.5 then 2 (3 cases)",
        "if x3 > 0.6 and x3 <= 1.7 and x2 > 4.9 and x3 > 1.5 then 1 (3 cases, 1 error)",
        "if x3 > 0.6 and x3 > 1.7 then 2 (46 cases, 1 error)",
    ]


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(("confidence", "raises"), [(None, False), (0.25, False), (0.25, True)])
def test_c45_is_the_naive_recursion(missing, confidence, raises, device):
    n_raised = 0
    # With 20, raising hinges on sharing the gaps out by the weights after it.
    for seed in (2, 3, 20) if raises else (0,):
        (X, y), fresh = problem(seed, 200, missing), problem(99, 60, 0.1)[0]
        oracle = Oracle(X, y, {0, 1}, confidence is not None, raises)
        model = C45Classifier(confidence=confidence, subtree_raising=raises, device=device)
        model.set_params(categorical_features=[0, 1]).fit(X, y)
        assert model.get_n_leaves() == len(oracle.root.leaves())
        assert_allclose(model.predict_proba(fresh), [oracle.shares(x) for x in fresh], atol=1e-12)
        n_raised += oracle.n_raised
    assert bool(n_raised) == raises


def test_each_node_of_id3_takes_the_most_mutual_information():
    X, y = problem(0, 400)
    X = np.floor(X / 2)
    tree, waiting = ID3Classifier(n_bins=9).fit(X, y)._tree, [(0, np.arange(400))]
    while waiting:
        node, rows = waiting.pop()
        feature = tree.feature[node]
        if len(rows) < 12:
            continue
        gains = [mutual_info_score(column.astype(int), y[rows]) for column in X[rows].T]
        assert max(gains) == pytest.approx(gains[feature] if feature >= 0 else 0, abs=1e-9)
        for place, value in enumerate(np.unique(X[rows, feature]) if feature >= 0 else ()):
            waiting.append((tree.first_child[node] + place, rows[X[rows, feature] == value]))


def test_id3_keeps_to_its_limits():
    X, y = problem(1, 400)
    assert ID3Classifier(max_depth=2).fit(X, y).get_depth() == 2
    assert ID3Classifier(min_samples_leaf=9).fit(X, y)._tree.weight.min() >= 9
    tree = ID3Classifier(min_samples_split=0.1).fit(X, y)._tree
    assert tree.weight[tree.feature >= 0].min() >= 40
    assert (
        ID3Classifier(min_gain=0.25).fit(WEATHER, PLAY).rules() == "always + (14 cases, 5 errors)\n"
    )
    assert ID3Classifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).get_n_leaves() == 1


def test_id3_bins_by_weight_and_keeps_rare_values_and_gaps_apart():
    x = np.arange(100.0)
    X = np.c_[x, x == 7, np.minimum(x, 9), np.where(x % 2, np.nan, 1)]
    model = ID3Classifier(n_bins=4).fit(X, x % 2)
    assert [own.tolist() for own in model.bin_edges_] == [[24.5, 49.5, 74.5], [0.5], [8.5], []]
    assert (
        model.rules()
        == "if x3 is missing then 1.0 (50 cases)\nif x3 is not missing then 0.0 (50 cases)\n"
    )
    weighted = ID3Classifier(n_bins=2).fit(X, x % 2, np.where(x < 50, 5, 1))
    assert weighted.bin_edges_[0].tolist() == [29.5]


def test_an_unseen_level_gets_the_parents_shares_in_id3_and_a_blend_in_c45():
    day = pd.DataFrame([["fog", "H", "H", "T"]], columns=WEATHER.columns)
    assert_allclose(ID3Classifier().fit(WEATHER, PLAY).predict_proba(day), [[9 / 14, 5 / 14]])
    assert_allclose(C45Classifier().fit(WEATHER, PLAY).predict_proba(day), [[4 / 14, 10 / 14]])


@BOTH
@pytest.mark.parametrize(
    "where", ["array", "threads", pytest.param("gpu", marks=pytest.mark.emulator)]
)
@pytest.mark.parametrize("weights", [[0.3, 1, 4], [1]])
def test_every_backend_grows_the_same_tree(cls, where, weights, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = problem(3, 5_000 if where == "threads" else 400, 0.05 if len(weights) > 1 else 0)
    X[::7, 4], y = np.nan, y % 2 if where == "array" else y
    X[:, 2] += rng.random(len(X))
    X, weights = np.c_[X, np.full(len(X), np.nan), np.ones(len(X))], rng.choice(weights, len(X))
    expected = cls(categorical_features=[0, 1], device="cpu", n_jobs=1).fit(X, y, weights)
    if where == "gpu":
        monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(EmulatedRuntime()))
    monkeypatch.setattr(rules, "_RATED_AT_ONCE", 700)
    model = cls(
        categorical_features=[0, 1], backend="array" if where == "array" else "auto", n_jobs=3
    )
    assert_same_tree(model.fit(X, y, weights), expected)
    assert (model.device_ != "cpu") == (where == "gpu")


@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_compiled_ratings_are_those_of_the_array_code(n_classes):
    rng = np.random.default_rng(n_classes)
    n_codes, has_levels = np.array([3, 900, 2, 5, 70, 4000]), np.arange(6) % 2 == 0
    codes = rng.integers(0, n_codes[:, None] + 1, (6, 1200), dtype=np.int32)
    scale = Scale(30, 2.0**30, 2.0**34, 2.0, 0.1 / n_classes)
    columns = Columns(codes, n_codes, has_levels, term(np.arange(1201) << 30, *scale[1:3]), scale)
    bounds = np.cumsum([0, 2, 5, 24, 25, 33, 1025])
    nodes = np.arange(6).repeat(np.diff(bounds))
    cells = np.unique(np.sort(nodes * 99 + np.arange(len(nodes)) % n_classes), return_inverse=True)[
        1
    ]
    for weights in np.full(len(nodes), 1 << 30), rng.integers(1, 1 << 32, len(nodes)):
        crowd = Crowd(bounds, rng.permutation(1200)[: len(nodes)], weights, cells)
        expected, found = (x.rater(columns)(crowd) for x in (ArrayBackend(), NumbaBackend()))
        is_valid = expected[OPTIONS] > has_levels[:, None]
        assert_array_equal(found[OPTIONS] > has_levels[:, None], is_valid)
        assert_array_equal(found[:, is_valid], expected[:, is_valid])


@BOTH
def test_weights_are_cases_at_any_scale(cls):
    (X, y), counts = problem(4), np.arange(150) % 4
    assert_same_tree(cls().fit(X, y, counts), cls().fit(X.repeat(counts, 0), y.repeat(counts)))
    assert_same_tree(cls().fit(X, y, np.full(150, 1e-300)), cls().fit(X, y))
    assert cls().fit(X, y, np.full(150, 1e300)).score(X, y) > 0.9
    without = cls().fit(X, y, y != 1)
    assert_array_equal(without.predict(X), cls().fit(X[y != 1], y[y != 1]).predict(X))


@BOTH
@pytest.mark.parametrize(
    "pair", [(20240131, 20240132), (-np.inf, 0), (1e-300, 2e-300), (5, np.inf)]
)
def test_any_two_values_separate(cls, pair):
    X, y = np.array(pair * 4, dtype=float)[:, None], [0, 1] * 4
    assert_array_equal(cls().fit(X, y).predict(X), y)


def test_a_chain_may_be_deeper_than_python_recurses():
    X, y, limit = np.eye(120).repeat(2, axis=0), np.arange(240) // 2, sys.getrecursionlimit()
    models = ID3Classifier(), C45Classifier(categorical_features=range(120))
    for model in models:
        model.fit(X[:6], y[:6]).predict(X)  # compiling recurses
        sys.setrecursionlimit(len(inspect.stack(0)) + 80)
        try:
            model.fit(X, y)
            found = model.get_depth(), model.rules().count("\n"), model.score(X, y)
        finally:
            sys.setrecursionlimit(limit)
        assert found == (119, 120, 1)


def test_c45_passes_over_an_id_column():
    X, y = problem(5, 600)
    with_ids = C45Classifier(categorical_features=[5]).fit(np.c_[X, np.arange(600)], y)
    assert_same_tree(with_ids, C45Classifier().fit(X, y))


def test_missing_values_of_a_column_of_many_levels_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(grow, "SPARE_ENTRIES", 0)
    monkeypatch.setattr(walk, "PREDICTED_ENTRIES", 20_000)
    shop = np.arange(6_000) // 4
    X, y = np.where(np.arange(6_000) < 4_000, shop, np.nan)[:, None], shop % 2
    model = C45Classifier(categorical_features=[0], confidence=None, backend="array")
    tracemalloc.start()
    shares = model.fit(X, y).predict_proba(X[3_000:5_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # the 2,000 x 1,000 parts alone would take 48 MB
    assert model._tree.weight[1:].sum() == pytest.approx(6_000)
    assert np.mean(shares[:1_000].argmax(axis=1) == y[3_000:4_000]) > 0.95
    assert_allclose(shares[1_000:], 0.5)


@pytest.mark.parametrize("module", [c45, id3])
def test_the_examples_run(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
