"""The lines of `benchmarks.variants` for the variants that resample or reweight."""

from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

from benchmarks import workloads
from benchmarks.variant_trials import BALANCED, Quality, Speed, mean_cost
from gpuforest import RandomForestClassifier

_COSTS = [[0, 1], [9, 0]]
_MODES = "decision", "weight", "resample"


def _imbalanced(n_rows: int) -> tuple[Any, Any]:
    """The rows of `binary`, with about one positive in ten."""
    X, y = workloads.binary(2 * n_rows)
    rows = np.flatnonzero((y == 0) | (np.arange(len(y)) % 9 == 0))[:n_rows]
    return X[rows], y[rows]


def _wide(files: object) -> tuple[Any, Any]:
    """Like a gene expression study: 10 of 2,000 features shift with the class."""
    X, y = np.random.default_rng(0).normal(size=(200, 2000)), np.arange(200) % 2
    X[:, :10] += 0.8 * y[:, None]
    return X, y


def _mostly_noise(files: object) -> tuple[Any, Any]:
    return make_classification(1500, 200, n_informative=5, n_redundant=0, random_state=0)


def _their_balanced_forest(n_trees: int, n_threads: int) -> Any:
    from imblearn.ensemble import BalancedRandomForestClassifier

    return BalancedRandomForestClassifier(n_trees, n_jobs=n_threads, random_state=0)


def _their_cleaning(n_trees: int, n_threads: int) -> Any:
    from imblearn.pipeline import make_pipeline
    from imblearn.under_sampling import NeighbourhoodCleaningRule
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(n_trees, n_jobs=n_threads, random_state=0)
    return make_pipeline(NeighbourhoodCleaningRule(n_jobs=n_threads), forest)


def _before_a_forest(selector: Any) -> Any:
    shared = {x: getattr(selector, x) for x in ("n_estimators", "random_state", "n_jobs", "device")}
    return make_pipeline(selector, RandomForestClassifier(**shared))


QUALITY = [
    Quality("BalancedRandomForestClassifier", "oil_spill", BALANCED),
    Quality("CleanedForestClassifier", "oil_spill", BALANCED),
    *(
        Quality(
            "CostSensitiveForestClassifier",
            "oil_spill",
            mean_cost(_COSTS),
            {"cost_matrix": _COSTS, "mode": mode},
            mode,
        )
        for mode in _MODES
    ),
    Quality("TreeWeightedForestClassifier", "5 useful features of 200", make=_mostly_noise),
    *(
        Quality(
            "FeatureWeightedForestClassifier",
            "10 useful features of 2,000",
            parameters={"feature_weights": scores},
            note=scores,
            make=_wide,
        )
        for scores in ("chi2", "f_test")
    ),
    Quality("FeatureCostSelector", "ionosphere", wrap=_before_a_forest),
    Quality("QuasiAdaptiveForestClassifier", "satellite"),
]

_PEER_OF_BALANCED = "imbalanced-learn", _their_balanced_forest
_PEER_OF_CLEANED = "imbalanced-learn and scikit-learn", _their_cleaning
SPEED = [
    Speed("BalancedRandomForestClassifier", 3, peer=_PEER_OF_BALANCED, make=_imbalanced),
    Speed("BalancedRandomForestClassifier", 1.5),
    *(Speed("CostSensitiveForestClassifier", 1.5, {"mode": x}, make=_imbalanced) for x in _MODES),
    Speed("TreeWeightedForestClassifier", 1.5),
    *(
        Speed("FeatureWeightedForestClassifier", 1.5, {"feature_weights": x}, n_trees=100)
        for x in ("chi2", "f_test")
    ),
    Speed("QuasiAdaptiveForestClassifier", 1.5),
    Speed("CleanedForestClassifier", 20, n_trees=100, make=_imbalanced),  # with its search
    Speed("CleanedForestClassifier", 1, peer=_PEER_OF_CLEANED, n_trees=10, make=_imbalanced),
]
