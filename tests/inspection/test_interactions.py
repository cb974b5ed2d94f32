"""Friedman's H against worked cases and a naive loop over `predict`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuforest as gf
from gpuforest.inspection import interaction_strength, interactions

CORNERS = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)).round(1) * (RANDOM.random((300, 4)) < 0.8)
Y = X[:, 0] + 3 * X[:, 1] * X[:, 3]
X[::9, 1] = np.nan


def naive(predict, table, first, second):
    """H² and the root mean square, between two sets of columns."""

    def dependence(columns):
        means = []
        for row in table:
            changed = table.copy()
            changed[:, columns] = row[columns]
            means.append(predict(changed).mean(axis=0))
        return means - np.mean(means, axis=0)

    joint = dependence(first + second)
    excess = np.mean((joint - dependence(first) - dependence(second)) ** 2, axis=0)
    return excess / np.mean(joint**2, axis=0), np.sqrt(excess)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e200), (0, 1e-200)])
@pytest.mark.parametrize(("added", "multiplied", "share"), [(1, 0, 0), (0, 1, 1), (1, 1, 1 / 3)])
def test_a_sum_a_product_and_both_on_four_corners(added, multiplied, share, offset, scale, device):
    y = offset + scale * (added * CORNERS.sum(axis=1) + multiplied * CORNERS.prod(axis=1))
    found = interaction_strength(gf.DecisionTreeRegressor(device=device).fit(CORNERS, y), CORNERS)
    assert_array_equal(found.pairs, [[0, 1]])
    assert_allclose([*found.pairwise, *found.overall], share)
    assert_allclose([*found.pairwise_rms, *found.overall_rms], multiplied * scale)


@pytest.mark.parametrize(
    ("cls", "y", "method"),
    [
        (gf.RandomForestRegressor, Y, "predict"),
        (gf.ExtraTreesClassifier, np.digitize(Y, [-1, 1]), "predict_proba"),
        (gf.AdaBoostRegressor, Y, "predict"),
        (gf.GradientBoostingClassifier, Y > 0, "decision_function"),
    ],
)
def test_it_is_that_of_a_naive_loop_for_dense_and_sparse_rows(cls, y, method, device, monkeypatch):
    monkeypatch.setattr(interactions, "_BYTES_AT_ONCE", 5000)
    model, table = cls(n_estimators=5, random_state=0, device=device).fit(X, y), X[:25]
    predict = getattr(model, method)
    overall, pairwise = naive(predict, table, [3], [0, 1, 2]), naive(predict, table, [3], [1])
    for given in table, sparse.csc_array(table):
        found = interaction_strength(model, given, [3, 1])
        assert_allclose((found.overall[0], found.overall_rms[0]), overall, atol=1e-12)
        assert_allclose((found.pairwise[0], found.pairwise_rms[0]), pairwise, atol=1e-12)


def test_a_wide_table_of_which_each_tree_reads_little_has_the_same_strengths(device):
    wide = np.c_[np.random.default_rng(2).normal(size=(300, 90)), X]
    model = gf.RandomForestRegressor(
        6, max_depth=3, max_features=0.4, random_state=0, device=device
    )
    predict, table = model.fit(wide, Y).predict, wide[:20]
    overall, pairwise = naive(predict, table, [93], [*range(93)]), naive(predict, table, [93], [90])
    assert overall[0] > 0.001
    for given in table, sparse.csr_array(table):
        found = interaction_strength(model, given, [93, 90])
        assert_allclose((found.overall[0], found.overall_rms[0]), overall, atol=1e-12)
        assert_allclose((found.pairwise[0], found.pairwise_rms[0]), pairwise, atol=1e-12)


@pytest.mark.parametrize("cls", [gf.AdaBoostClassifier, gf.GradientBoostingClassifier])
def test_stumps_and_constants_have_no_interaction(cls):
    stumps = cls(n_estimators=20, **({"max_depth": 1} if hasattr(cls(), "max_depth") else {}))
    for model in stumps.fit(X, Y > 0), gf.DecisionTreeRegressor().fit(X, np.zeros(300)):
        found = interaction_strength(model, X, max_rows=30)
        assert not np.any([*found.overall, *found.pairwise, *found.pairwise_rms])


def test_the_pair_that_acts_together_comes_first_by_name_and_repeats_from_a_seed(device):
    kind = np.random.default_rng(1).choice(list("abc"), 300)
    frame = pd.DataFrame({"a": X[:, 0], "kind": pd.Categorical(kind), "c": X[:, 2], "d": X[:, 3]})
    model = gf.RandomForestRegressor(10, random_state=0, device=device)
    model.fit(frame, X[:, 0] + 4 * (kind == "b") * X[:, 3])
    found, again, other = (
        interaction_strength(model, frame, n_paired=3, max_rows=60, random_state=seed)
        for seed in (0, 0, 1)
    )
    assert found.pair_names.shape == (3, 2)
    assert found.pair_names[0].tolist() == ["kind", "d"]
    assert found.pairwise_rms[0] > 3 * found.pairwise_rms[1]
    assert_array_equal(found.overall, again.overall)
    assert (found.overall != other.overall).all()
    one = interaction_strength(model, frame, ["d"], max_rows=60)
    assert (one.overall[0], one.pairwise.shape) == (found.overall[3], (0,))


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({"features": [4]}, ValueError, "from 0 to 3"),
        ({"features": ["a"]}, ValueError, "holds 'a'"),
        ({"features": [1, 1]}, ValueError, "each once"),
        ({"features": 2}, TypeError, "a list"),
        ({"max_rows": 1}, ValueError, "max_rows"),
        ({"n_paired": 1.5}, TypeError, "n_paired"),
    ],
)
def test_bad_options_are_named(options, error, reason):
    with pytest.raises(error, match=reason):
        interaction_strength(gf.DecisionTreeRegressor(max_depth=2).fit(X, Y), X, **options)
