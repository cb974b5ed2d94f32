"""Put splits, found in any order, into the numbering of `core/forest.py`.

Leaves are the runs between cuts, so a position's rank among the cuts and roots is a leaf number.
The splits before a node in preorder are one for each leaf to its left and one for each left turn
above it.
"""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import scatter, true_places
from gpuforest.core.codes import threshold_of
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Branches
from gpuforest.core.records import Splits, Table


def assemble(table: Table, splits: Splits, tree_start: Array) -> tuple[Branches, Array, Array]:
    """The branches, the first position of each leaf, and the first leaf of each tree.

    The last two end with one more element, for where the last leaf or tree stops.
    """
    xp, threshold = array_namespace(splits.start), _thresholds(table, splits)
    order, children, leaf_bounds, leaf_start = _numbered(splits, tree_start)
    found = Branches(splits.feature, threshold, splits.missing_left, children, splits.gain)
    branches = Branches(*(xp.take(column, order, axis=0) for column in found))
    return branches, leaf_bounds, leaf_start


def _numbered(splits: Splits, tree_start: Array) -> tuple[Array, Array, Array, Array]:
    """The splits in preorder, each one's children, and the last two results of `assemble`."""
    xp = array_namespace(splits.start)
    roots = xp.asarray(tree_start)
    opens_leaf = xp.zeros(int(tree_start[-1]) + 1, dtype=xp.bool)
    scatter(opens_leaf, roots, True)
    scatter(opens_leaf, splits.cut, True)
    leaf_bounds = true_places(opens_leaf)
    leaf_at = xp.empty(opens_leaf.shape, dtype=xp.int32)
    scatter(leaf_at, leaf_bounds, xp.arange(leaf_bounds.shape[0], dtype=xp.int32))

    leaf_start = xp.take(leaf_at, roots)
    first_leaf = xp.take(leaf_start, splits.tree)
    start, cut, stop = (xp.take(leaf_at, at) - first_leaf for at in splits[:3])
    leaf_bounds, opens_leaf, leaf_at = xp.astype(leaf_bounds, xp.int32), None, None  # frees them
    number = start + splits.left_turns
    left = xp.where(cut - start > 1, number + 1, ~start)
    right = xp.where(stop - cut > 1, number + (cut - start), ~cut)

    order = xp.empty(number.shape, dtype=xp.int64)
    scatter(order, first_leaf - splits.tree + number, xp.arange(number.shape[0]))
    return order, xp.stack([left, right], axis=1), leaf_bounds, leaf_start


def _thresholds(table: Table, splits: Splits) -> Array:
    xp = array_namespace(splits.start)
    base = xp.take(table.first_code, splits.feature) - 1
    low = xp.take(table.highest, base + as_int(splits.last_left_code))
    high = xp.take(table.lowest, base + as_int(xp.maximum(splits.first_right_code, 1)))
    return threshold_of(low, high, splits.drawn, splits.first_right_code)
