"""Small tables, and ways to look at what was fitted to them."""

import numpy as np
from sklearn.base import is_classifier

from gpuforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)

CLASSIFIERS = [RandomForestClassifier, ExtraTreesClassifier]
REGRESSORS = [RandomForestRegressor, ExtraTreesRegressor]
FORESTS = CLASSIFIERS + REGRESSORS
TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]
ENSEMBLES = [*FORESTS, IsolationForest, RandomTreesEmbedding]
ONE_OF_EACH_KIND = [RandomForestClassifier, RandomForestRegressor, IsolationForest]


def table(n_rows=200, n_features=4, seed=0):
    """Float32 features, and three noisy classes that also serve as a quantity."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    return X, np.digitize(X[:, 0] + X[:, 1] / 2 + rng.normal(size=n_rows) / 3, [-0.5, 0.5])


def column(values):
    return np.asarray(values)[:, None]


def one_tree(cls, device, **parameters):
    """A single tree on every row, which looks at every feature."""
    defaults = {"bootstrap": False, "max_features": None, "random_state": 0}
    return cls(1, device=device, **defaults | parameters)


def small(cls, device, **parameters):
    """A seeded tree, or an ensemble of a few."""
    size = {} if cls in TREES else {"n_estimators": 4}
    return cls(device=device, **{"random_state": 0} | size | parameters)


def output(model, X):
    """The finest prediction that the model makes."""
    if isinstance(model, IsolationForest):
        return model.score_samples(X)
    if isinstance(model, RandomTreesEmbedding):
        return model.apply(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def forest_of(model):
    return model._forest.on_host()


def root_splits(model):
    """The feature and threshold of each tree's root."""
    forest = forest_of(model)
    roots = forest.split_start[:-1]
    return forest.branches.feature[roots], forest.branches.threshold[roots]


def rows_per_tree(model):
    """The distinct training rows of each tree."""
    forest = forest_of(model)
    return np.add.reduceat(forest.leaves.n_rows.astype(int), forest.leaf_start[:-1])


def draws_per_tree(regressor):
    forest = forest_of(regressor)
    return np.add.reduceat(forest.leaves.weight.astype(float), forest.leaf_start[:-1])


def assert_same_trees(model, other):
    first, second = forest_of(model), forest_of(other)
    np.testing.assert_array_equal(first.leaf_start, second.leaf_start)
    for ours, theirs in zip(
        (*first.branches, *first.leaves), (*second.branches, *second.leaves), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
