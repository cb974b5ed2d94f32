"""Whether a tree survives a library that rounds its input to float32.

Thresholds stay float64, so every float32 goes where it went. But a tree that was grown on float64
may part values that the rounding merges. The data are gone by now, so this goes by the thresholds.
"""

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.topology import child_places, root_places, split_levels, subtree_sums

_LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
_NEXT_TO_INFINITY = 2.0**960  # thresholds from here up come from infinities, which float32 has


def impossible_split(forest: Forest) -> tuple[int, str] | None:
    """The feature of a split that float32 cannot make, and the reason; None if there is none."""
    branches = forest.on_host().branches
    threshold, size = branches.threshold, np.abs(branches.threshold)
    is_huge = (size > _LARGEST) & (size < _NEXT_TO_INFINITY)
    for split in np.flatnonzero(is_huge | ((size > 0) & (size < _SMALLEST / 2)))[:1]:
        reason = f"at {float(threshold[split])!r}, which is out of the range of float32"
        return int(branches.feature[split]), reason
    for upper, lower in repeated_cuts(forest, *_float32_cuts(forest))[:1]:
        low, high = sorted(threshold[[upper, lower]].tolist())
        return int(branches.feature[upper]), f"at {low!r} and at {high!r}, with no float32 between"
    return None


def features_of_large_integers(forest: Forest) -> Array:
    """The features that are split halfway between two whole numbers which float32 would round."""
    branches = forest.on_host().branches
    size = np.abs(branches.threshold)
    large = np.flatnonzero((size > 2**24) & (size < 2**52))
    return np.unique(branches.feature[large[size[large] % 1 == 0.5]])


def _float32_cuts(forest: Forest) -> tuple[Array, Array]:
    """The splits in range, and numbers that are equal where they part all float32 alike."""
    branches = forest.on_host().branches
    finite = np.flatnonzero(np.abs(branches.threshold) <= _LARGEST)
    threshold = branches.threshold[finite]
    below = threshold.astype(np.float32)
    below[below > threshold] = np.nextafter(below[below > threshold], np.float32(-np.inf))
    return finite, branches.feature[finite].astype(np.int64) << 32 | (below + 0).view(np.uint32)


def repeated_cuts(forest: Forest, splits: Array, cut: Array) -> Array:
    """Among rising `splits`, pairs of one and another below it with one `cut`: (n_pairs, 2)."""
    order = np.argsort(cut, stable=True)
    is_repeat = np.diff(cut[order]) == 0
    pairs = splits[np.stack([order[:-1][is_repeat], order[1:][is_repeat]], axis=1)]

    # In preorder, the splits below one come straight after it.
    children = child_places(forest)
    is_split = np.arange(len(children) + forest.n_leaves) < len(children)
    levels = split_levels(children, root_places(forest))
    n_splits = subtree_sums(children, levels, is_split.astype(np.int64))
    return pairs[pairs[:, 1] < pairs[:, 0] + n_splits[pairs[:, 0]]]
