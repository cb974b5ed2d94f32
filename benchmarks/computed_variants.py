"""The lines of `benchmarks.variants` for ForesTexter and the cluster forest."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.files import read_file
from benchmarks.variant_trials import BALANCED, Quality, Speed

_NEWS = "news_baseball_hockey"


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
    Quality("ForesTexterClassifier", _NEWS),
    Quality("ForesTexterClassifier", f"{_NEWS}, one topic at 9%", BALANCED, make=_rare_topic),
    Quality("ClusterForestClassifier", "three made-up regimes", make=_three_regimes),
    Quality("ClusterForestClassifier", "satellite"),
]
SPEED = [Speed("ForesTexterClassifier", 20), Speed("ClusterForestClassifier", 20, n_trees=21)]
