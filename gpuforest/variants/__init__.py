"""The published variants of the random forest, composed from the engine's parts."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, from the module that it is listed under.
_EXPORTS: dict[str, tuple[str, ...]] = {
    "cluster": ("ClusterForestClassifier",),
    "hough": ("HoughForest",),
    "texter": ("ForesTexterClassifier",),
    "oblique": ("ObliqueForestClassifier", "ObliqueForestRegressor"),
    "rotation": ("RotationForestClassifier", "RotationForestRegressor"),
    "subspace": ("RandomSubspaceClassifier", "RandomSubspaceRegressor"),
    "c45": ("C45Classifier",),
    "id3": ("ID3Classifier",),
    "balanced": ("BalancedRandomForestClassifier",),
    "cleaned": ("CleanedForestClassifier",),
    "cost_sensitive": ("CostSensitiveForestClassifier",),
    "feature_cost": ("FeatureCostSelector",),
    "feature_weighted": ("FeatureWeightedForestClassifier",),
    "quasi_adaptive": ("QuasiAdaptiveForestClassifier",),
    "tree_weighted": ("TreeWeightedForestClassifier",),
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
