"""The form in which the tuned backends walk trees.

Each tree is an array of nodes: the root, then the two children of split 0, of split 1, and so on.
A node is two words, of 32 bits to compare with float32 where links fit, and else of 64 bits:

    threshold    link = (left child << 1 | missing goes right) << feature_bits | feature

A float32 threshold is rounded down, which routes every float32, and so every rank up to 2^24, as
the float64 would. In place of a threshold a leaf has a payload: its number, or its label if it
holds one class and so needs no further look-up. Each backend's `layout` tells these apart.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest

FLOAT32_LEVELS = 2**24  # a float32 holds the ranks of this many levels


class Shape(NamedTuple):
    is_wide: bool
    feature_bits: int
    numbers_leaves: bool  # every payload is a leaf's number


def layout_shape(forest: Forest, dtype: Any, numbers_leaves: bool) -> Shape:
    feature_bits = (forest.n_features - 1).bit_length()
    most_nodes = forest.cached("most nodes", lambda: int(np.diff(node_start(forest)).max()))
    fits_narrow = (
        dtype == np.float32
        and most_nodes.bit_length() + 1 + feature_bits <= 32
        and (forest.level_orders is None or forest.level_orders.n_levels.max() <= FLOAT32_LEVELS)
        and most_nodes // 2 + forest.n_outputs < 2**23 - 2  # a payload can hide in a float32 NaN
    )
    return Shape(not fits_narrow, feature_bits, numbers_leaves or forest.n_outputs == 1)


def node_start(forest: Forest) -> Array:
    """The first node of each tree, and the end of the last."""
    return forest.leaf_start + forest.split_start
