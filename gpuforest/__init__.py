"""Random forests for large tables, on CUDA and on the CPU."""

from typing import TYPE_CHECKING

from gpuforest._exports import on_demand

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
__all__, __getattr__, __dir__ = on_demand(globals(), _EXPORTS)
