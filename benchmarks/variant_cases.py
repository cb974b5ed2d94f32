"""The lines of `benchmarks.variants`. A peer imports its package when it is made."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline

from benchmarks import workloads
from benchmarks.files import read_file
from benchmarks.variant_trials import BALANCED, RMSE, Quality, Speed, mean_cost
from gpuforest import RandomForestClassifier

_CENTRAL = {"split": "central_axis"}
_COSTS = [[0, 1], [9, 0]]
_MODES = "decision", "weight", "resample"
_NEWS = "news_baseball_hockey"


def _as_frame(name: str, files: dict[str, Path]) -> tuple[Any, Any]:
    """With its categories as they are, since these trees give each level a branch."""
    import pandas as pd

    table = pd.read_parquet(files[name])
    return table, pd.factorize(table.pop(table.columns[-1]), sort=True)[0]


def _subspace_bagging(n_trees: int, n_threads: int) -> Any:
    return BaggingClassifier(
        n_estimators=n_trees, bootstrap=False, max_features=0.5, n_jobs=n_threads, random_state=0
    )


def _aeon_rotation(n_trees: int, n_threads: int) -> Any:
    from aeon.classification.sklearn import RotationForestClassifier

    return RotationForestClassifier(n_estimators=n_trees, n_jobs=n_threads, random_state=0)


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


def _rare_topic(files: dict[str, Path]) -> tuple[Any, Any]:
    X, y = read_file(files[_NEWS], keeps_sparse=True)
    kept = np.flatnonzero((y == 0) | (np.cumsum(y) % 10 == 0))
    return X[kept], y[kept]


def _three_regimes(files: dict[str, Path]) -> tuple[Any, Any]:
    """Three distant clusters, each with a slanted boundary of its own."""
    rng = np.random.default_rng(0)
    cluster, spread = rng.integers(0, 3, 3000), rng.normal(size=(3000, 10))
    centres, normals = rng.normal(size=(2, 3, 10))
    y = np.sum(spread * normals[cluster], axis=1) > 0
    return spread + 3 * centres[cluster], y.astype(np.int64)


QUALITY = [
    *(
        Quality(variant, name, make=partial(_as_frame, name))
        for variant in ("ID3Classifier", "C45Classifier")
        for name in ("votes", "adult")
    ),
    Quality("RandomSubspaceClassifier", "satellite"),
    Quality("RandomSubspaceClassifier", "satellite", parameters=_CENTRAL, note="central axis"),
    Quality("ObliqueForestClassifier", "magic"),
    Quality("ObliqueForestClassifier", "magic", parameters=_CENTRAL, note="central axis"),
    Quality("ObliqueForestRegressor", "abalone", RMSE),
    Quality("RotationForestClassifier", "letter"),
    Quality("RotationForestRegressor", "abalone", RMSE),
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
    Quality("ForesTexterClassifier", _NEWS),
    Quality("ForesTexterClassifier", f"{_NEWS}, one topic at 9%", BALANCED, make=_rare_topic),
    Quality("ClusterForestClassifier", "three made-up regimes", make=_three_regimes),
    Quality("ClusterForestClassifier", "satellite"),
]

_PEER_OF_BALANCED = "imbalanced-learn", _their_balanced_forest
_PEER_OF_CLEANED = "imbalanced-learn and scikit-learn", _their_cleaning
SPEED = [
    Speed("ID3Classifier", 20),
    Speed("C45Classifier", 20),
    Speed("RandomSubspaceClassifier", 3, peer=("scikit-learn's bagging", _subspace_bagging)),
    Speed("RandomSubspaceClassifier", 20, _CENTRAL),
    Speed("ObliqueForestClassifier", 20),
    Speed("ObliqueForestClassifier", 20, _CENTRAL),
    Speed("ObliqueForestRegressor", 20, n_trees=8, make=workloads.regression),
    Speed("RotationForestClassifier", 3, peer=("aeon", _aeon_rotation), n_trees=8),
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
    Speed("ForesTexterClassifier", 20),
    Speed("ClusterForestClassifier", 20, n_trees=21),
]
