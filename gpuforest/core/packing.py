"""Shorter forms of a forest's host arrays, for pickles and model files.

The shape of the trees travels as the number of leaves on each side of each split. Unlike
`Branches.children`, these are nearly all small, and can be checked without walking the trees:

            split 0
           /       \\              n_left  = [2, 1]
       split 1    leaf 2          n_right = [1, 1]
       /     \\
    leaf 0  leaf 1
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array

_ESCAPE = 255
_CACHED_SPLITS = 2**14
_NOT_TREES = "the leaves of the splits do not add up to trees"


class Packed(NamedTuple):
    """An array whose values are mostly whole numbers below 255."""

    small: Array  # uint8, in the array's shape; 255 stands for the next of `large`
    large: Array  # (n_large,) in the array's type


def pack(column: Array) -> Array | Packed:
    """The column as it is, unless packing saves a third of it."""
    if column.itemsize == 1:
        return column
    with np.errstate(invalid="ignore"):
        small = column.astype(np.uint8)
    is_large = (small != column) | (small == _ESCAPE)
    if column.size + np.count_nonzero(is_large) * column.itemsize > column.nbytes * 2 / 3:
        return column
    small[is_large] = _ESCAPE
    return Packed(small, column[is_large])


def unpack(column: Array | Packed) -> Array:
    if not isinstance(column, Packed):
        return column
    places = np.flatnonzero(column.small == _ESCAPE)
    if column.large.shape != places.shape:
        raise ValueError(f"{len(places)} large values are due, not {column.large.size}")
    whole = column.small.astype(column.large.dtype, order="C")
    whole.reshape(-1)[places] = column.large
    return whole


def leaves_by_side(children: Array, leaf_start: Array) -> tuple[Array, Array]:
    """The leaves below each split, on its left and on its right."""
    n_left, n_right = np.empty((2, len(children)), dtype=_type_for(leaf_start))
    for splits, roots, sizes in _groups(leaf_start):
        left, right = children[splits].T.astype(np.int64)
        place, root = np.arange(len(left)), roots.repeat(sizes)
        # A split's first leaf belongs to the next split, itself included, with a leaf on its left.
        first = ~left[np.minimum.accumulate(np.where(left < 0, place, len(place))[::-1])[::-1]]
        end = np.where(right < 0, place, root + right)
        while not np.array_equal(further := end[end], end):  # down the right side, ever faster
            end = further
        n_left[splits] = np.where(right < 0, ~right - first, root + right - place)
        n_right[splits] = ~right[end] + 1 - first - n_left[splits]
    return n_left, n_right


def children_from(n_left: Array, n_right: Array, leaf_start: Array) -> Array:
    """The reverse of `leaves_by_side`. Counts that are not those of trees raise a ValueError."""
    n_leaves = np.diff(leaf_start)
    tops = (leaf_start[:-1] - np.arange(len(n_leaves)))[n_leaves > 1]
    totals = n_left[tops].astype(np.int64) + n_right[tops]
    least = min(n_left.min(initial=1), n_right.min(initial=1))
    if least < 1 or not np.array_equal(totals, n_leaves[n_leaves > 1]):
        raise ValueError(_NOT_TREES)
    children = np.empty((len(n_left), 2), dtype=_type_for(leaf_start))
    dtype = np.result_type(n_left, n_right, children)
    for splits, roots, sizes in _groups(leaf_start):
        left, right = (side[splits].astype(dtype, copy=False) for side in (n_left, n_right))
        _fill_children(children[splits], left, right, roots.astype(dtype).repeat(sizes))
    return children


def _fill_children(children: Array, left: Array, right: Array, root: Array) -> None:
    """In the narrow type of the counts, which is quicker. Sums may wrap, but the results fit."""
    after_left = np.arange(len(left))
    place = after_left.astype(left.dtype) - root
    after_left += left
    # Preorder puts a left child next, and a right child after the splits of the left side. If each
    # has the leaves that its parent says, then from the root down every split is in its place.
    total, has_left, has_right = left + right, left > 1, right > 1
    is_wrong = (total.take(after_left, mode="clip") != right) & has_right
    is_wrong[:-1] |= (total[1:] != left[:-1]) & has_left[:-1]
    if is_wrong.any():
        raise ValueError(_NOT_TREES)
    # Each leaf before a split ends the left side of one split before it.
    first = np.bincount(after_left)[: len(left)]
    first = first.cumsum(out=first).astype(left.dtype) - root
    # Multiplying chooses between split and ~leaf with no branch, and so faster than `where`.
    children[:, 0] = has_left * (place + first + 2) + ~first
    first += left
    children[:, 1] = has_right * (place + left + first + 1) + ~first


def _type_for(leaf_start: Array) -> np.dtype:
    return np.min_scalar_type(-int(np.diff(leaf_start).max()))


def _groups(leaf_start: Array) -> Iterator[tuple[slice, Array, Array]]:
    """The splits of a few trees at a time, and where each tree's start and how many it has."""
    split_start = leaf_start - np.arange(len(leaf_start))
    sizes, group = np.diff(split_start), split_start // _CACHED_SPLITS
    for first, stop in pairwise([0, *np.flatnonzero(group[1:-1] > group[:-2]) + 1, len(sizes)]):
        if (splits := slice(split_start[first], split_start[stop])).start < splits.stop:
            yield splits, split_start[first:stop] - splits.start, sizes[first:stop]
