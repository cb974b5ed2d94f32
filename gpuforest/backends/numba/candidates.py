"""Choose a node's candidate features and read their codes.

Specification: backends/array/candidates.py
"""

from typing import Any

from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, least, most, prefetch
from gpuforest.core.codes import MISSING, between
from gpuforest.core.elementwise import as_int, where
from gpuforest.core.keys import FIRST_CUT, derive, order_cell, rotate_feature, uniform
from gpuforest.core.records import LOOKS_PER_CANDIDATE, ROW_MASK

_GATHERED_ROWS = 64  # their codes stay in the first-level cache from one feature to the next
_CACHED_ROWS = 2048  # the rows of a node this small are still cached from its parent
_SEARCHED_ROWS = 24


@only_if("is_sparse", False)
def mark_varying(work: Frame, entries: Any, n_rows: int) -> None:
    """Clear the bits in `may_vary` of features that `Table.off_lowest` shows to be constant."""
    for word in range(work.n_words):
        some, every = 0, -1
        for i in range(n_rows):
            bits = work.off_lowest[(entries[i] & ROW_MASK) * work.n_words + word]
            some |= bits
            every &= bits
        work.may_vary[word] = some & ~(every & work.two_valued[word])


@inlined
def draw_features(
    work: Frame, key: int, tree: int, n_looked: int, n_found: int, n_wanted: int, n_most: int
) -> tuple[int, int]:
    """Put the node's next features that may vary, up to `n_most`, into `features`.

    Returns how many, and the new number of looks.
    """
    n_pooled, n_drawn = work.n_pooled, 0
    max_looks = LOOKS_PER_CANDIDATE * work.rules.max_features
    n_most = least(n_most, n_wanted - n_found)
    if n_looked >= max_looks:  # on until one varies
        n_most, max_looks = as_int(n_found == 0), n_pooled
    while n_drawn < n_most and n_looked < least(max_looks, n_pooled):
        cell = order_cell(key, n_looked, work.n_orders, n_pooled)
        feature = rotate_feature(key, as_int(work.orders[cell]), n_pooled)
        if work.has_pool:
            feature = as_int(work.feature_pool[tree * n_pooled + feature])
        work.features[n_drawn] = feature
        n_drawn += (work.may_vary[feature >> 6] >> (feature & 63)) & 1
        n_looked += 1
    return n_drawn, n_looked


@only_if("is_sparse", False)
def gather(work: Frame, entries: Any, n_rows: int, n_features: int) -> None:
    """Copy the node's codes of `features` into `gathered`, one feature after the other."""
    width = work.width
    for first in range(0, n_rows, _GATHERED_ROWS):
        stop = least(first + _GATHERED_ROWS, n_rows)
        n_ahead = where(n_rows > _CACHED_ROWS, least(_GATHERED_ROWS, n_rows - stop), 0)
        for slot in range(n_features):
            codes = advance(work.codes, work.features[slot])
            gathered = advance(work.gathered, slot * n_rows)
            if slot == 0 or width > 32:
                for i in range(stop, stop + n_ahead):
                    prefetch(codes, (entries[i] & ROW_MASK) * width)
            for i in range(first, stop):
                gathered[i] = codes[(entries[i] & ROW_MASK) * width]


@only_if("random_cuts", otherwise=(0.0, 0))
def draw_cut(
    work: Frame, key: int, feature: int, codes: Any, n_rows: int, lowest: int, highest: int
) -> tuple[float, int]:
    """A random threshold, and a code such that the node's codes up to it are not above that."""
    base = work.first_code[feature] - 1
    values = advance(work.lowest, base)
    fraction = uniform(derive(key, FIRST_CUT + feature))
    drawn, last_left = between(work.highest[base + lowest], values[highest], fraction), lowest
    if n_rows <= _SEARCHED_ROWS:  # a few independent loads beat a chain of them
        for i in range(n_rows):
            code = most(codes[i], MISSING + 1)
            last_left = most(last_left, where(values[code] <= drawn, code, lowest))
        return drawn, last_left
    n_possible = highest - lowest
    while n_possible > 1:
        half = n_possible >> 1
        last_left += where(values[last_left + half] <= drawn, half, 0)
        n_possible -= half
    return drawn, last_left
