"""What a fitted model tells besides its predictions."""

from importlib import import_module
from typing import Any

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
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
