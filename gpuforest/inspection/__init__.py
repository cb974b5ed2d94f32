"""What a fitted model tells besides its predictions."""

from gpuforest._exports import on_demand

# Each name is imported on first use, from the module that it is listed under.
_EXPORTS: dict[str, tuple[str, ...]] = {
    "description": ("describe",),
    "interactions": ("InteractionStrength", "interaction_strength"),
    "imputer": ("ProximityImputer",),
    "proximities": ("nearest_rows", "outlier_scores", "proximity"),
    "shap": ("shap_values",),
    "out_of_bag": ("oob_curve", "oob_permutation_importance", "strength_correlation"),
    "tuning": ("tune_max_features",),
}
__all__, __getattr__, __dir__ = on_demand(globals(), _EXPORTS)
