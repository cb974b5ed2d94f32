"""The published variants of the random forest, composed from the engine's parts."""

from gpuforest._exports import on_demand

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
__all__, __getattr__, __dir__ = on_demand(globals(), _EXPORTS)
