"""Random forests for large tables, on CUDA and on the CPU."""

from gpuforest.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuforest.estimators.bagging import BaggingClassifier, BaggingRegressor
from gpuforest.estimators.embedding import RandomTreesEmbedding
from gpuforest.estimators.gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from gpuforest.estimators.isolation_forest import IsolationForest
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
from gpuforest.io.scikit import to_sklearn

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomTreesEmbedding",
    "to_sklearn",
]
