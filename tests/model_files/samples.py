"""A small fitted model of every kind, and all that a user can see of one."""

import datetime as dt
import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier

import gpuforest as gf
from gpuforest import variants
from gpuforest.inspection import ProximityImputer

_ROWS = np.arange(48)
# Made by arithmetic alone, so that they stay the data of the golden files.
X = np.stack([(_ROWS * step % 53) / 4 - 5 for step in (7, 11, 19, 31)], axis=1)
LABELS = (X[:, 0] > 0).astype(int) + (X[:, 1] + X[:, 2] > 3)
WORDS = np.array(["ash", "birch", "çedar"])[LABELS]
QUANTITY = X[:, 0] * 2 + X[:, 1] ** 2 / 8 + 11
WEIGHTS = (_ROWS % 5) / 2
X[::9, 2] = np.nan
FRAME = pd.DataFrame(
    {
        "few": np.array(["north", "south", "east", None])[np.where(_ROWS % 13, LABELS, 3)],
        "many": [f"shop {row * 7 % 11}" for row in _ROWS],
        "code": pd.Categorical(_ROWS % 2 * 10),
        "size": pd.Categorical.from_codes(_ROWS % 3, ["S", "M", "L"], ordered=True),
        "flag": _ROWS % 4 == 0,
        "day": np.datetime64("2024-01-31", "s") + _ROWS * 5 % 7 * 86400,
        "zoned": pd.to_datetime(_ROWS % 6, unit="s", utc=True),
        "wait": (_ROWS % 5).astype("timedelta64[s]"),
        "time": [dt.time(row % 7) for row in _ROWS],
        "near ids": 2**60 + _ROWS % 9,
        "far ids": 2**62 * (_ROWS % 2) + _ROWS % 3,
        "nothing": np.nan,
        "amount": X[:, 1],
    }
)
# The text that stands for each of these levels is part of the format.
_ODD_LEVELS = pd.DataFrame(
    {
        "days": FRAME["day"],
        "zoned": FRAME["zoned"],
        "waits": FRAME["wait"],
        "times": FRAME["time"],
        "months": pd.period_range("2024-01", periods=3, freq="M")[_ROWS % 3],
        "bins": pd.cut(X[:, 0], [-9, 0, 2.5, 9]),
        "bytes": [bytes([120 + row % 4 * 40]) for row in _ROWS],
        "flags": FRAME["flag"],
    }
).astype("category")
# Trees order a column's levels by the target only if they have many rows.
_LONG = {"X": pd.concat([FRAME] * 2), "y": np.tile(QUANTITY, 2)}


def public_estimators():
    """By name, those that the package or one of its direct modules lists in `__all__`."""
    packages = [x.name for x in pkgutil.iter_modules(gf.__path__) if x.name != "__main__"]
    modules = [gf, *(importlib.import_module(f"gpuforest.{name}") for name in packages)]
    listed = [
        getattr(module, name) for module in modules for name in vars(module).get("__all__", ())
    ]
    return {x.__name__: x for x in listed if isinstance(x, type) and issubclass(x, BaseEstimator)}


def _tree(**parameters):
    return gf.DecisionTreeRegressor(max_depth=2, backend="array", **parameters)


def _forest(cls):
    return cls(2, max_depth=2, backend="array", random_state=1)


# What the defaults leave out: a name, and its class, parameters and arguments of `fit`.
_TWO_LABELS, _TWO_QUANTITIES = np.c_[LABELS, X[:, 3] > 0], np.c_[QUANTITY, X[:, 3]]
_VARIED = {
    "balanced-weights": (
        variants.BalancedRandomForestClassifier,
        {"max_samples": 1.5},
        {"sample_weight": WEIGHTS},
    ),
    "given-costs": (
        variants.CostSensitiveForestClassifier,
        {"cost_matrix": [[0, 1, 2], [5, 0, 1], [3, 3, 0]], "mode": "resample", "oob_score": True},
        {},
    ),
    "given-weights": (
        variants.FeatureWeightedForestClassifier,
        {"feature_weights": [4, 0, 1, 2.5]},
        {},
    ),
    "rounds": (variants.QuasiAdaptiveForestClassifier, {"trees_per_round": 2}, {}),
    "budget": (
        variants.FeatureCostSelector,
        {"feature_costs": [1, 2, 3, 9], "budget": 4},
        {"y": WORDS},
    ),
    "FeatureCostSelector": (variants.FeatureCostSelector, {}, {"y": WORDS}),
    "weighted": (
        gf.RandomForestClassifier,
        {"oob_score": True, "class_weight": {"ash": 0.3, "birch": 2}, "warm_start": True},
        {"sample_weight": WEIGHTS},
    ),
    "groups": (gf.RandomForestRegressor, {}, {"groups": np.arange(len(X)) % 7}),
    "two-labels": (gf.RandomForestClassifier, {"voting": "hard"}, {"y": _TWO_LABELS}),
    "two-labels-tree": (gf.DecisionTreeClassifier, {"criterion": "entropy"}, {"y": _TWO_LABELS}),
    "two-quantities": (gf.RandomForestRegressor, {"oob_score": True}, {"y": _TWO_QUANTITIES}),
    "monotonic": (gf.RandomForestClassifier, {"monotonic_cst": [1, 0, 0, -1]}, {"y": LABELS > 0}),
    "median": (gf.DecisionTreeRegressor, {"criterion": "absolute_error"}, {}),
    "poisson": (gf.DecisionTreeRegressor, {"criterion": "poisson"}, {}),
    "lone-leaves": (gf.RandomForestRegressor, {}, {"y": np.ones(len(X))}),
    "pooled-isolation": (gf.IsolationForest, {"max_features": 2, "contamination": 0.1}, {}),
    "patches": (
        gf.BaggingRegressor,
        {"estimator": _tree(), "max_features": 3, "bootstrap_features": True, "oob_score": True},
        {"sample_weight": WEIGHTS},
    ),
    "bagged-forests": (gf.BaggingClassifier, {"estimator": _forest(gf.ExtraTreesClassifier)}, {}),
    "boosted-forests": (gf.AdaBoostRegressor, {"estimator": _forest(gf.RandomForestRegressor)}, {}),
    "binomial": (gf.GradientBoostingClassifier, {"subsample": 0.5}, {"y": LABELS > 0}),
    "exponential": (gf.GradientBoostingClassifier, {"loss": "exponential"}, {"y": LABELS > 0}),
    "huber": (gf.GradientBoostingRegressor, {"loss": "huber", "init": "zero"}, {}),
    "quantile": (gf.GradientBoostingRegressor, {"loss": "quantile"}, {}),
    "frame": (gf.RandomForestRegressor, {"max_features": 3, "max_depth": 4}, _LONG),
    "frame-patches": (gf.BaggingRegressor, {"estimator": _tree(), "max_features": 8}, _LONG),
    "frame-isolation": (gf.IsolationForest, {"max_features": 6, "max_samples": 8}, {"X": FRAME}),
    "odd-levels": (gf.ExtraTreeRegressor, {"max_depth": 9, "max_features": 1}, {"X": _ODD_LEVELS}),
    "marked": (gf.ExtraTreeClassifier, {"categorical_features": [0]}, {"X": np.floor(X / 3)}),
    "weighted-quantiles": (gf.RandomForestQuantileRegressor, {}, {"sample_weight": WEIGHTS}),
    "sparse-imputer": (ProximityImputer, {"n_iter": 2}, {"X": sparse.csr_array(X)}),
    "central-axes": (variants.RandomSubspaceClassifier, {"split": "central_axis"}, {}),
    "frame-sums": (variants.ObliqueForestRegressor, {"n_combined": 4}, _LONG),
    "frame-c45": (variants.C45Classifier, {"confidence": None, "min_cases": 1}, {"X": FRAME}),
    "frame-id3": (variants.ID3Classifier, {}, {"X": FRAME, "y": _ROWS % 7 % 3}),
    "text": (variants.ForesTexterClassifier, {"C": 0.5}, {"X": sparse.csr_array(X.clip(0))}),
    "frame-clusters": (
        variants.ClusterForestClassifier,
        {"min_cluster_size": 5, "gate": "hard", "oob_score": True},
        {"X": FRAME, "sample_weight": WEIGHTS},
    ),
    "tree-start": (gf.GradientBoostingRegressor, {"init": _tree()}, {}),
}
CASES = {name: (cls, {}, {}) for name, cls in public_estimators().items()} | _VARIED


def arguments_of(case):
    cls, _, arguments = CASES[case]
    return {"X": X, "y": WORDS if is_classifier(cls()) else QUANTITY} | arguments


def fit(model, case):
    if isinstance(model, variants.HoughForest):
        return model.fit_patches(X, LABELS > 0, X[:, :2])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        return model.fit(**arguments_of(case))


def fitted(case, **parameters):
    cls, own, _ = CASES[case]
    # The array backend needs no compiling, and grows the same trees as the others.
    small = {"n_estimators": 3, "max_depth": 3, "random_state": 0, "backend": "array"}
    taken = {name: x for name, x in small.items() if name in cls().get_params()}
    return fit(cls(**taken | own | parameters), case)


def can_grow(model):
    return hasattr(model, "warm_start") and not isinstance(model, variants.ClusterForestClassifier)


def grown(model, case):
    """With one more member, by a warm start."""
    if isinstance(model, gf.BaggingClassifier | gf.BaggingRegressor):
        model.set_params(oob_score=False)
    return fit(model.set_params(warm_start=True, n_estimators=4), case)


def seen(model, X):
    """Each public attribute, and the result of each method that takes only X, as flat arrays."""
    names = [name for name in dir(type(model)) + list(vars(model)) if not name.startswith("_")]
    found = {"parameters": model.get_params(deep=False)}
    for name in sorted(set(names)):
        value = getattr(model, name, None)
        if name.endswith("_") and value is not None:
            found[name] = value
        elif callable(value) and not name.startswith("fit") and _needs(value) == ["X"]:
            found[name] = value(model.transform(X) if name == "inverse_transform" else X)
    return dict(_flat("", found))


def _needs(method):
    parameters = inspect.signature(method).parameters.values()
    return [x.name for x in parameters if x.default is x.empty and x.kind != x.VAR_KEYWORD]


def _flat(name, value):
    if isinstance(value, BaseEstimator):
        shown = {x: getattr(value, x) for x in vars(value) if x.endswith("_") and x[0] != "_"}
        if shown and hasattr(value, "tree_"):
            shown["tree_"] = value.tree_
        value = shown | {"class": type(value).__name__} | value.get_params(deep=False)
    elif hasattr(value, "children_left"):
        value = {x: array for x, array in vars(value).items() if not x.startswith("_")}
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple | Iterator):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(f"{name}/{key}", item)
    elif sparse.issparse(value):
        yield name, value.toarray()
    else:
        yield name, np.asarray(value if isinstance(value, np.ndarray | float) else repr(value))


def assert_alike(model, other, X):
    found, expected = seen(model, X), seen(other, X)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        is_same = np.array_equal(found[name], value, equal_nan=value.dtype.kind == "f")
        assert is_same and found[name].dtype == value.dtype, name  # noqa: PT018
