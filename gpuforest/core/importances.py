"""Which features a forest's splits gain from."""

from itertools import pairwise

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest


def impurity_importances(forest: Forest) -> Array:
    """Each feature's share of a tree's gain, averaged over the trees that gain anything."""
    branches, total = forest.on_host().branches, np.zeros(forest.n_features)
    for start, stop in pairwise(forest.split_start):
        gain = np.bincount(branches.feature[start:stop], branches.gain[start:stop], len(total))
        if gain.any():
            total += gain / gain.sum()
    return total / total.sum() if total.any() else total
