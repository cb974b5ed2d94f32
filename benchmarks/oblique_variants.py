"""The lines of `benchmarks.variants` for subspace, oblique and rotation forests."""

from typing import Any

from sklearn.ensemble import BaggingClassifier

from benchmarks import workloads
from benchmarks.variant_trials import RMSE, Quality, Speed

_CENTRAL = {"split": "central_axis"}


def _subspace_bagging(n_trees: int, n_threads: int) -> Any:
    return BaggingClassifier(
        n_estimators=n_trees, bootstrap=False, max_features=0.5, n_jobs=n_threads, random_state=0
    )


def _aeon_rotation(n_trees: int, n_threads: int) -> Any:
    from aeon.classification.sklearn import RotationForestClassifier

    return RotationForestClassifier(n_estimators=n_trees, n_jobs=n_threads, random_state=0)


QUALITY = [
    Quality("RandomSubspaceClassifier", "satellite"),
    Quality("RandomSubspaceClassifier", "satellite", parameters=_CENTRAL, note="central axis"),
    Quality("ObliqueForestClassifier", "magic"),
    Quality("ObliqueForestClassifier", "magic", parameters=_CENTRAL, note="central axis"),
    Quality("ObliqueForestRegressor", "abalone", RMSE),
    Quality("RotationForestClassifier", "letter"),
    Quality("RotationForestRegressor", "abalone", RMSE),
]
SPEED = [
    Speed("RandomSubspaceClassifier", 3, peer=("scikit-learn's bagging", _subspace_bagging)),
    Speed("RandomSubspaceClassifier", 20, _CENTRAL),
    Speed("ObliqueForestClassifier", 20),
    Speed("ObliqueForestClassifier", 20, _CENTRAL),
    Speed("ObliqueForestRegressor", 20, n_trees=8, make=workloads.regression),
    Speed("RotationForestClassifier", 3, peer=("aeon", _aeon_rotation), n_trees=8),
]
