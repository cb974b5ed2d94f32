"""Each library's way to fit the same forest. A fit returns the function that predicts."""

import inspect
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases import MODELS
from benchmarks.datasets import is_classification
from gpuforest.cli.timing import Predictor

GPUFOREST_ONLY = ("backend", "max_bins")  # peers keep their own defaults for these


class UnsupportedError(Exception):
    """The library has no such model, or no counterpart to a parameter."""


@dataclass(frozen=True)
class Job:
    X: NDArray[np.float32]
    y: NDArray[np.number]
    weights: NDArray[np.float64] | None
    model: str
    parameters: dict[str, Any]
    n_trees: int
    n_threads: int
    device: str

    @property
    def peer_parameters(self) -> dict[str, Any]:
        return {k: v for k, v in self.parameters.items() if k not in GPUFOREST_ONLY}


def fit_gpuforest(job: Job) -> Predictor:
    return _fit_estimator(
        "gpuforest", job, n_jobs=job.n_threads, device=job.device, **job.parameters
    )


def fit_sklearn(job: Job) -> Predictor:
    module = "sklearn.tree" if MODELS[job.model].is_single_tree else "sklearn.ensemble"
    return _fit_estimator(module, job, n_jobs=job.n_threads, **job.peer_parameters)


def fit_onedal(job: Job) -> Predictor:
    import_module("sklearnex")
    logger = logging.getLogger("sklearnex")
    logger.setLevel(logging.DEBUG)
    logger.handlers = [_RefuseFallback()]
    logger.propagate = False
    return _fit_estimator("sklearnex.ensemble", job, n_jobs=job.n_threads, **job.peer_parameters)


class _RefuseFallback(logging.Handler):
    """sklearnex hands what oneDAL cannot do to scikit-learn, and says so only in its log."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "patching failed" in message or "fallback to original" in message:
            raise UnsupportedError(f"falls back to scikit-learn: {message.split(' - ')[-1]}")


def fit_cuml(job: Job) -> Predictor:
    _need_plain_table(job)
    parameters = job.peer_parameters
    if job.model == "random_forest":
        parameters.setdefault("max_depth", None)  # older releases stop at 16
        if parameters.get("max_features", "") is None:
            parameters["max_features"] = 1.0
        if "criterion" in parameters:
            parameters["split_criterion"] = parameters.pop("criterion")
    return _fit_estimator("cuml.ensemble", job, **parameters)


def _fit_estimator(module: str, job: Job, **parameters: Any) -> Predictor:
    name, method, is_single_tree = MODELS[job.model]
    arrays = (job.X,) if method else (job.X, job.y)
    if method is None:
        name += "Classifier" if is_classification(job.y) else "Regressor"
        method = "predict_proba" if is_classification(job.y) else "predict"
    estimator_class = getattr(import_module(module), name, None)
    if estimator_class is None:
        raise UnsupportedError(f"no {name}")
    if not is_single_tree:
        parameters["n_estimators"] = job.n_trees
    if module.startswith("sklearn.") and "n_jobs" not in _parameter_names(estimator_class):
        del parameters["n_jobs"]
    if isinstance(n_rising := parameters.get("monotonic_cst"), int):
        parameters["monotonic_cst"] = (np.arange(job.X.shape[1]) < n_rising).astype(np.int8)
    estimator = estimator_class(**{"random_state": 0, **parameters})
    estimator.fit(*arrays, **({} if job.weights is None else {"sample_weight": job.weights}))
    return getattr(estimator, method)


def _need_plain_table(job: Job) -> None:
    if job.y.ndim > 1 or not isinstance(job.X, np.ndarray):
        raise UnsupportedError("timed only on dense tables with one target")


def _parameter_names(estimator_class: type) -> list[str]:
    return list(inspect.signature(estimator_class).parameters)


def fit_xgboost(job: Job) -> Predictor:
    import xgboost

    parameters = xgboost_parameters(job)
    # Given host arrays, XGBoost would sketch its quantiles on the CPU.
    move = import_module("cupy").asarray if job.device == "cuda" else np.asarray
    weights = None if job.weights is None else move(job.weights)
    matrix = xgboost.QuantileDMatrix(
        move(job.X), move(job.y), weight=weights, nthread=job.n_threads
    )
    return xgboost.train(parameters, matrix, num_boost_round=1).inplace_predict


def xgboost_parameters(job: Job) -> dict[str, Any]:
    """Forest mode, after https://xgboost.readthedocs.io/en/latest/tutorials/rf.html."""
    if job.model != "random_forest":
        raise UnsupportedError(f"no {job.model} model")
    _need_plain_table(job)
    given = job.peer_parameters
    max_depth = given.pop("max_depth", None)
    max_features = given.pop("max_features", "sqrt" if is_classification(job.y) else None)
    seed = given.pop("random_state", 0)
    if given:
        raise UnsupportedError(f"no counterpart to {', '.join(given)}")

    if not is_classification(job.y):
        objective = {"objective": "reg:squarederror"}
    elif job.y.max() <= 1:
        objective = {"objective": "binary:logistic"}
    else:
        objective = {"objective": "multi:softprob", "num_class": int(job.y.max()) + 1}
    n_features = job.X.shape[1]
    return objective | {
        "num_parallel_tree": job.n_trees,
        "learning_rate": 1.0,
        "subsample": 1 - math.exp(-1),  # the share of rows in a bootstrap sample
        # The half survives XGBoost's rounding down.
        "colsample_bynode": min(
            1, (_count_candidates(max_features, n_features) + 0.5) / n_features
        ),
        "max_depth": max_depth or 0,  # 0 is no limit
        # As in XGBRFClassifier. At exactly 0, rounding noise counts as gain and pure nodes split.
        "reg_lambda": 1e-5,
        "min_child_weight": 1e-6,  # a sum of Hessians: the default 1 is four rows or more
        "tree_method": "hist",
        "device": job.device,
        "nthread": job.n_threads,
        "seed": seed,
    }


def _count_candidates(max_features: str | float | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    if isinstance(max_features, float):
        return max(1, int(max_features * n_features))
    return max_features


@dataclass(frozen=True)
class Library:
    module: str
    fit: Callable[[Job], Predictor]
    only_device: str | None = None  # None follows --device

    @property
    def is_peer(self) -> bool:
        return self.module != "gpuforest"

    @property
    def is_installed(self) -> bool:
        return find_spec(self.module.partition(".")[0]) is not None


LIBRARIES = {
    "gpuforest": Library("gpuforest", fit_gpuforest),
    "gpuforest-cpu": Library("gpuforest", fit_gpuforest, "cpu"),
    "sklearn": Library("sklearn.ensemble", fit_sklearn, "cpu"),
    "onedal": Library("sklearnex.ensemble", fit_onedal, "cpu"),
    "xgboost": Library("xgboost", fit_xgboost),
    "cuml": Library("cuml.ensemble", fit_cuml, "cuda"),
}


def default_libraries(device: str) -> list[str]:
    names = ["gpuforest", "sklearn", "onedal"] + (["xgboost", "cuml"] if device == "cuda" else [])
    return [name for name in names if LIBRARIES[name].is_installed]
