"""Which features a forest's splits gain from."""

from itertools import pairwise

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest


def impurity_importances(forest: Forest) -> Array:
    """Each feature's share of a tree's gain, averaged over the trees that gain anything."""
    host, total = forest.on_host(), np.zeros(forest.n_features)
    for start, stop in pairwise(forest.split_start):
        gain = np.bincount(*_gains(host, slice(start, stop)), len(total))
        if gain.any():
            total += gain / gain.sum()
    return total / total.sum() if total.any() else total


def _gains(forest: Forest, splits: slice) -> tuple[Array, Array]:
    """Features and their gains. A combination shares its gain by the size of its coefficients."""
    gain = forest.branches.gain[splits]
    if forest.combinations is None:
        return forest.branches.feature[splits], gain
    size = np.abs(forest.combinations.coefficient[splits], dtype=np.float64)
    size *= (gain / np.maximum(size.sum(axis=1), np.finfo(np.float32).tiny))[:, None]
    return forest.combinations.feature[splits].ravel(), size.ravel()
