"""A use of every public estimator, variant and inspection function, to time or to compare."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, is_regressor

import gpuforest
from benchmarks import workloads
from gpuforest import inspection, variants

Steps = Iterator[tuple[str, Callable[[], Any]]]  # each is called before the next is asked for
PREDICTING = ("predict_proba", "score_samples", "predict", "transform")
MOST_PAIRED_ROWS = 2000  # where the work or the result grows with rows x rows, or rows x leaves
ROUNDING = 1e-9  # CuPy rounds exp, log and sums of floats in its own way


@dataclass(frozen=True)
class Setting:
    """A table, and where its models run. `place` moves an array to where the input is to be."""

    X: np.ndarray
    labels: np.ndarray
    parameters: dict[str, Any]  # for each estimator that has them
    place: Callable[[np.ndarray], Any] = np.asarray

    @classmethod
    def of(cls, n_rows: int, **parameters: Any) -> "Setting":
        return cls(*workloads.binary(n_rows), {"random_state": 0} | parameters)

    @property
    def quantity(self) -> np.ndarray:
        return np.abs(self.X[:, 0] + 3.0 * self.labels, dtype=np.float64)

    def make(self, cls: type, **own: Any) -> Any:
        known = cls().get_params()
        return cls(**{name: x for name, x in self.parameters.items() if name in known} | own)


def fit_and_predict(
    cls: type, setting: Setting, X: Any = None, y: Any = None, weights: Any = None, **own: Any
) -> Steps:
    model, place = setting.make(cls, **own), setting.place
    X = setting.X if X is None else X
    X = X if scipy.sparse.issparse(X) else place(X)
    if y is None:
        y = setting.quantity if is_regressor(model) else setting.labels
    y, extra = place(y), {} if weights is None else {"sample_weight": place(weights)}
    yield "fit", lambda: getattr(model.fit(X, y, **extra), "oob_score_", None)
    method = next(name for name in PREDICTING if hasattr(model, name))
    yield method, lambda: getattr(model, method)(X)


def _with_gaps(setting: Setting) -> np.ndarray:
    return np.where(np.abs(setting.X[::-1]) < 0.2, np.nan, setting.X)


def _levels(setting: Setting) -> np.ndarray:
    """Two columns of few levels, and one of many."""
    return np.c_[np.abs(setting.X[:, :3] * [1, 1, 300]).round(), setting.X[:, 3:]].astype("f4")


def _words(setting: Setting) -> Any:
    return scipy.sparse.csr_array(np.maximum(setting.X - 1, 0))


def _hough(setting: Setting) -> Steps:
    model = setting.make(variants.HoughForest, n_tests=50)
    patches = np.c_[setting.X, setting.X[:, :8] / 2].reshape(-1, 6, 6)
    arrays = [setting.place(x) for x in (patches, setting.labels, setting.X[:, :2])]
    yield "fit_patches", lambda: model.fit_patches(*arrays) and None
    side = max(8, int(len(setting.X) ** 0.5))
    image = setting.place(np.resize(setting.X, (side, side)))
    yield "vote_map", lambda: model.vote_map(image)


def _inspect(function: Callable[[Any, Any, Any], Any], setting: Setting) -> Steps:
    X, y = setting.place(setting.X), setting.place(setting.labels)
    model = setting.make(gpuforest.RandomForestClassifier).fit(X, y)
    yield "call", lambda: function(model, X, y)


def _dask(setting: Setting) -> Steps:
    cluster, arrays = import_module("gpuforest.dask"), import_module("dask.array")
    model = setting.make(gpuforest.RandomForestClassifier, oob_score=True)
    X = arrays.from_array(setting.X, chunks=(len(setting.X) // 3 + 1, -1)).map_blocks(setting.place)
    with import_module("distributed").Client(processes=False, dashboard_address=None):
        yield "fit", lambda: cluster.fit(model, X, setting.labels).oob_score_
        yield "predict_proba", lambda: cluster.predict_proba(model, X).compute()


_FEW = slice(MOST_PAIRED_ROWS)
_FUNCTIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "describe": lambda model, X, y: str(inspection.describe(model)).splitlines()[:6],
    "interaction_strength": lambda model, X, y: inspection.interaction_strength(model, X, [0, 1]),
    "nearest_rows": lambda model, X, y: inspection.nearest_rows(model, X, 3),
    "oob_curve": inspection.oob_curve,
    "oob_permutation_importance": partial(inspection.oob_permutation_importance, random_state=0),
    "outlier_scores": inspection.outlier_scores,
    "proximity": lambda model, X, y: inspection.proximity(model, X[_FEW]),
    "shap_values": lambda model, X, y: inspection.shap_values(model, X[: len(X) // 200 + 5]),
    "strength_correlation": inspection.strength_correlation,
    "tune_max_features": lambda model, X, y: inspection.tune_max_features(model, X, y, [2, 9]),
    "apply": lambda model, X, y: model.apply(X),
    "decision_path": lambda model, X, y: model.decision_path(X[_FEW]),
    "pickle": lambda model, X, y: pickle.loads(pickle.dumps(model)).predict(X),
}
_CLASSIFIER = partial(fit_and_predict, gpuforest.RandomForestClassifier)
_REGRESSOR = partial(fit_and_predict, gpuforest.RandomForestRegressor)
# Estimators that need an input of their own, and then options that take paths of their own.
_SPECIAL: dict[str, Callable[[Setting], Steps]] = {
    "HoughForest": _hough,
    "ForesTexterClassifier": lambda s: fit_and_predict(
        variants.ForesTexterClassifier, s, _words(s)
    ),
    "ProximityImputer": lambda s: fit_and_predict(
        inspection.ProximityImputer, s, _with_gaps(s), n_iter=2
    ),
    "categories": lambda s: _CLASSIFIER(s, _levels(s), categorical_features=[0, 1, 2]),
    "missing values and weights": lambda s: _CLASSIFIER(s, _with_gaps(s), weights=s.quantity),
    "oob_score": lambda s: _CLASSIFIER(s, oob_score=True),
    "sparse": lambda s: _CLASSIFIER(s, _words(s)),
    "max_leaf_nodes": lambda s: _CLASSIFIER(s, max_leaf_nodes=max(4, len(s.X) // 500)),
    "ccp_alpha": lambda s: _CLASSIFIER(s, ccp_alpha=1 / len(s.X)),
    "several outputs": lambda s: _REGRESSOR(s, y=np.c_[s.quantity, s.labels], max_features=5),
    "poisson": lambda s: _REGRESSOR(s, criterion="poisson", max_features=5),
    "absolute_error": lambda s: _REGRESSOR(s, criterion="absolute_error", max_features=5),
    "monotonic_cst": lambda s: _REGRESSOR(s, monotonic_cst=[1] + [0] * 27, max_features=5),
    "dask": _dask,
}


def _estimators() -> dict[str, Callable[[Setting], Steps]]:
    modules = gpuforest, variants, inspection
    members = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {
        name: partial(fit_and_predict, cls)
        for name, cls in members.items()
        if isinstance(cls, type) and issubclass(cls, BaseEstimator)
    }


USES = _estimators() | {name: partial(_inspect, f) for name, f in _FUNCTIONS.items()} | _SPECIAL


def host_arrays(result: Any) -> list[np.ndarray]:
    """All that a step returned, wherever it lies."""
    if isinstance(result, Mapping):
        result = list(result.values())
    elif isinstance(result, BaseEstimator):
        result = result.oob_score_
    elif hasattr(result, "__dataclass_fields__"):
        result = list(vars(result).values())
    if isinstance(result, list | tuple):
        return [array for part in result for array in host_arrays(part)]
    if scipy.sparse.issparse(result):
        return [result.indptr, result.indices, result.data]
    return [result.get() if hasattr(result, "__cuda_array_interface__") else np.asarray(result)]


def answers(use: str, setting: Setting) -> list[np.ndarray]:
    return [array for _, step in USES[use](setting) for array in host_arrays(step())]


def difference(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest, relative to its array's largest value. It is infinite for all but floats."""
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in expected]:
        return np.inf
    largest = 0.0
    for array, answer in zip(found, expected, strict=True):
        differs = (array != answer) & ((array == array) | (answer == answer))
        if not differs.any():
            continue
        if answer.dtype.kind != "f" or not np.isfinite([array[differs], answer[differs]]).all():
            return np.inf
        scale = np.abs(answer[np.isfinite(answer)]).max() + np.finfo(answer.dtype).tiny
        largest = max(largest, float(np.abs(array[differs] - answer[differs]).max() / scale))
    return largest
