"""Each parameter does what scikit-learn's does. Exact trees are compared with its own."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from estimators.samples import (
    ENSEMBLES,
    FORESTS,
    TREES,
    assert_same_trees,
    column,
    draws_per_tree,
    forest_of,
    one_tree,
    output,
    small,
    table,
)
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.estimators.parameters import parameters_of

ALL = [*ENSEMBLES, *TREES]


@pytest.mark.parametrize("cls", ALL)
def test_every_parameter_is_checked_and_documented(cls):
    for name in inspect.signature(cls).parameters:
        assert name in parameters_of(cls)
        assert f"\n{name} : " in cls.__doc__


LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 40},
    {"min_samples_leaf": 0.07},
    {"min_samples_split": 150},
    {"min_samples_split": 0.3},
    {"min_samples_split": 1.0},
    {"min_weight_fraction_leaf": 0.08},
    {"min_impurity_decrease": 0.02},
    {"ccp_alpha": 0.02},
]
WEIGHTS = {
    "unweighted": None,
    "counts": np.arange(600) % 4 + 1,
    "real": np.random.default_rng(0).uniform(100, 900, size=600),
}


@pytest.mark.parametrize("limit", LIMITS, ids=str)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("criterion", ["gini", "log_loss", "squared_error"])
def test_an_exact_tree_is_scikit_learns_down_to_its_node_ids(limit, weights, criterion, device):
    X, y = table(600, seed=3)  # no two features tie for a split
    cls, oracle = RandomForestClassifier, DecisionTreeClassifier
    if criterion == "squared_error":
        cls, oracle, y = RandomForestRegressor, DecisionTreeRegressor, 1.7 * y + X[:, 2]
    ours = one_tree(cls, device, max_bins=None, criterion=criterion, **limit)
    theirs = oracle(criterion=criterion, random_state=0, **limit)
    ours.fit(X, y, WEIGHTS[weights])
    theirs.fit(X, y, WEIGHTS[weights])
    assert_array_equal(ours.apply(X)[:, 0], theirs.apply(X), strict=True)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("cls", FORESTS)
def test_a_forest_is_about_as_accurate_as_scikit_learns(cls, device):
    (X, y), unseen = table(1000, 8), table(3000, 8, seed=1)
    ours = cls(30, random_state=0, device=device).fit(X, y)
    theirs = getattr(ensemble, cls.__name__)(30, random_state=0).fit(X, y)
    assert ours.score(*unseen) > theirs.score(*unseen) - 0.02
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.05)


def test_apply_numbers_the_nodes_of_every_tree_depth_first(device):
    X, y = table()
    model = RandomForestClassifier(60, max_samples=4, random_state=0, device=device).fit(X, y)
    forest = forest_of(model)
    assert 1 in np.diff(forest.leaf_start)  # a tree that is only a leaf

    def size(splits, node):
        return 1 if node < 0 else 1 + sum(size(splits, c) for c in splits.children[node])

    for tree, found in enumerate(model.apply(X).T):
        span = slice(*forest.split_start[tree : tree + 2])
        splits = forest.branches._make(x[span] for x in forest.branches)
        for x, leaf_id in zip(X[:30], found, strict=False):
            node, node_id = 0 if len(splits.feature) else -1, 0
            while node >= 0:
                left, right = splits.children[node]
                goes_left = x[splits.feature[node]] <= splits.threshold[node]
                node_id += 1 if goes_left else 1 + size(splits, left)
                node = left if goes_left else right
            assert leaf_id == node_id


@pytest.mark.parametrize(
    ("n_features", "given", "count"),
    [(3, 0.1, 1), (23, 7 / 23, 7), (23, "sqrt", 4), (35, "log2", 5), (5, None, 5), (5, 99, 5)],
)
def test_max_features_means_a_count(n_features, given, count, device):
    X, y = table(100, n_features)
    model = RandomForestClassifier(3, max_features=given, random_state=0, device=device)
    assert_same_trees(model.fit(X, y), clone(model).set_params(max_features=count).fit(X, y))


@pytest.mark.parametrize(
    ("n_rows", "given", "count"),
    [(23, 7 / 23, 7), (100, 0.29, 29), (23, 0.5, 11), (23, 2.0, 46), (23, 50, 50), (23, None, 23)],
)
def test_max_samples_is_the_number_of_draws(n_rows, given, count, device):
    model = RandomForestRegressor(3, max_samples=given, device=device).fit(*table(n_rows))
    assert_array_equal(draws_per_tree(model), count)


def test_max_samples_that_rounds_to_nothing_draws_one_row_with_a_warning(device):
    with pytest.warns(UserWarning, match="single row"):
        model = RandomForestRegressor(3, max_samples=0.001, device=device).fit(*table(100))
    assert_array_equal(draws_per_tree(model), 1)


@pytest.mark.parametrize(("max_bins", "threshold"), [(2, 511.5), (4096, 600.5), (None, 600.5)])
def test_max_bins_sets_where_a_node_can_cut(max_bins, threshold, device):
    x = np.arange(1024)
    model = one_tree(RandomForestClassifier, device, max_bins=max_bins).fit(column(x), x > 600)
    assert forest_of(model).branches.threshold[0] == threshold
    assert_array_equal(model.predict(column(x)), x > 600)


@pytest.mark.parametrize("name", ["min_samples_leaf", "min_samples_split", "max_depth"])
def test_a_limit_beyond_int64_acts_like_any_other_large_one(name, device):
    X, y = table()
    huge, large = (one_tree(RandomForestRegressor, device, **{name: n}) for n in (10**30, 1000))
    assert_same_trees(huge.fit(X, y), large.fit(X, y))


def test_numpy_scalars_serve_as_parameters(device):
    plain = {"n_estimators": 3, "max_depth": 4, "max_features": 0.5, "max_bins": 16, "n_jobs": 2}
    plain |= {"random_state": 1, "bootstrap": True, "min_samples_leaf": 2, "max_samples": 100}
    narrow = {int: np.int8, float: np.float32, bool: np.bool_}
    scalars = {name: narrow[type(value)](value) for name, value in plain.items()}
    X, y = table(5000)
    models = (RandomForestClassifier(device=device, **p).fit(X, y) for p in (plain, scalars))
    assert_same_trees(*models)


@pytest.mark.parametrize("cls", ALL)
def test_one_seed_gives_one_forest_on_every_backend_and_thread_count(cls, device):
    X, y = table(1000, 30)
    X[::7, 0] = np.nan
    model = small(cls, device).fit(X, y)
    assert model.device_.startswith(device)
    for other in ({"backend": "array"}, {"device": "cpu", "n_jobs": 1}, {"n_jobs": 3}):
        twin = clone(model).set_params(**other).fit(X, y)
        assert_same_trees(model, twin)
        assert_array_equal(output(model, X), output(twin, X))


def test_random_state_may_be_an_int_a_generator_or_none(device):
    X, y = table()

    def predicted(state):
        return RandomForestRegressor(2, random_state=state, device=device).fit(X, y).predict(X)

    shared = np.random.RandomState(0)
    assert_array_equal(predicted(shared), predicted(np.random.RandomState(0)))
    for first, second in [(0, 1), (0, 2**63 - 1), (None, None), (shared, shared)]:
        assert not np.array_equal(predicted(first), predicted(second))


@pytest.mark.parametrize("verbose", [0, 1])
def test_only_verbose_shows_a_progress_bar(verbose, device, capsys):
    RandomForestClassifier(7, verbose=verbose, device=device).fit(*table())
    shown = capsys.readouterr()
    assert "7/7" in shown.err if verbose else shown == ("", "")
