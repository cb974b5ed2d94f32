"""Random forests for large tables, on CUDA and on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuforest.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from gpuforest.estimators.bagging import BaggingClassifier, BaggingRegressor
    from gpuforest.estimators.embedding import RandomTreesEmbedding
    from gpuforest.estimators.gradient_boosting import (
        GradientBoostingClassifier,
        GradientBoostingRegressor,
    )
    from gpuforest.estimators.isolation_forest import IsolationForest
    from gpuforest.estimators.quantile_forest import RandomForestQuantileRegressor
    from gpuforest.estimators.random_forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from gpuforest.estimators.tree import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
    )
    from gpuforest.io.model_file import load, save
    from gpuforest.io.onnx.export import to_onnx
    from gpuforest.io.scikit import to_sklearn

# Each name is imported on first use: scikit-learn takes a second, which `gpuforest --help` saves.
_EXPORTS = {
    "estimators.adaboost": ("AdaBoostClassifier", "AdaBoostRegressor"),
    "estimators.bagging": ("BaggingClassifier", "BaggingRegressor"),
    "estimators.embedding": ("RandomTreesEmbedding",),
    "estimators.gradient_boosting": ("GradientBoostingClassifier", "GradientBoostingRegressor"),
    "estimators.isolation_forest": ("IsolationForest",),
    "estimators.quantile_forest": ("RandomForestQuantileRegressor",),
    "estimators.random_forest": (
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ),
    "estimators.tree": (
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
        "ExtraTreeClassifier",
        "ExtraTreeRegressor",
    ),
    "io.model_file": ("load", "save"),
    "io.onnx.export": ("to_onnx",),
    "io.scikit": ("to_sklearn",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
