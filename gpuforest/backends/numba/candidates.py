"""Choose a node's candidate features and read their codes.

Specification: backends/array/candidates.py
"""

from typing import Any

from gpuforest.backends.numba.categories import gather_ranks
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.guide import stretch_of
from gpuforest.backends.numba.machine import advance, code_bounds, least, most, prefetch
from gpuforest.core.codes import MISSING, between
from gpuforest.core.elementwise import as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.keys import (
    FIRST_CUT,
    TIER_LINES,
    derive,
    order_cell,
    rotate_feature,
    rotate_in_tier,
    uniform,
    weighted_cell,
)
from gpuforest.core.records import LOOKS_PER_CANDIDATE, ROW_MASK

_GATHERED_ROWS = 64  # their codes stay in the first-level cache from one feature to the next
_FEW_ROWS = 24
_CACHED_ROWS = 2048  # the rows of a node this small are still cached from its parent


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
        if work.weighs_features:
            orders = advance(work.orders, tree * (TIER_LINES + work.n_orders) * n_pooled)
            place = as_int(orders[weighted_cell(key, n_looked, work.n_orders, n_pooled)])
            first, size = as_int(orders[place]), as_int(orders[n_pooled + place])
            feature = rotate_in_tier(key, place, first, size)
        else:
            cell = order_cell(key, n_looked, work.n_orders, n_pooled)
            feature = rotate_feature(key, as_int(work.orders[cell]), n_pooled)
        if work.has_pool:
            feature = as_int(work.feature_pool[tree * n_pooled + feature])
        work.features[n_drawn] = feature
        n_drawn += (work.may_vary[feature >> 6] >> (feature & 63)) & 1
        n_looked += 1
    return n_drawn, n_looked


@only_if("is_sparse", False)
def gather(work: Frame, entries: Any, n_rows: int, tree: int, n_features: int) -> None:
    """Copy the node's codes of `features` into `gathered`, one feature after the other."""
    width, is_spread = work.row_stride, work.row_stride > 32
    for first in range(0, n_rows, _GATHERED_ROWS):
        stop = least(first + _GATHERED_ROWS, n_rows)
        n_ahead = where(n_rows > _CACHED_ROWS, least(_GATHERED_ROWS, n_rows - stop), 0)
        for slot in range(n_features):
            codes = advance(work.codes, work.features[slot] * work.feature_stride)
            gathered = advance(work.gathered, slot * n_rows)
            if slot == 0 or is_spread:
                for i in range(stop, stop + n_ahead):
                    prefetch(codes, (entries[i] & ROW_MASK) * width)
            if gather_ranks(work, entries, first, stop, tree, work.features[slot], gathered):
                continue
            for i in range(first, stop):
                gathered[i] = codes[(entries[i] & ROW_MASK) * width]


@inlined
def keep_varying(work: Frame, n_codes: int, n_drawn: int) -> int:
    """List the gathered features that vary, with their ranges, in `found`. Returns how many."""
    found, n_varying = work.found, 0
    for slot in range(n_drawn):
        lowest = code_bounds(work.bounds, advance(work.gathered, slot * n_codes), n_codes)
        found.slot[n_varying], found.feature[n_varying] = slot, work.features[slot]
        found.lowest[n_varying], found.highest[n_varying] = lowest, work.bounds[1]
        found.has_missing[n_varying] = work.bounds[0] == MISSING
        n_varying += work.bounds[0] != work.bounds[1]
    return n_varying


@only_if("random_cuts")
def draw_cuts(work: Frame, key: int, n_codes: int, n_varying: int) -> None:
    """Give each of `found` a random threshold, and a `cut`: the codes up to it are not above that.

    Each of the loops starts loads that only a later one needs, so their cache misses overlap.
    """
    found, guides = work.found, work.guides
    for j in range(n_varying):
        feature = found.feature[j]
        values = advance(work.lowest, work.first_code[feature] - 1)
        fraction = uniform(derive(key, FIRST_CUT + feature))
        found.drawn[j] = between(values[found.lowest[j]], values[found.highest[j]], fraction)
    if n_codes <= _FEW_ROWS:  # their own values are still cached from the parent
        for j in range(n_varying):
            values = advance(work.lowest, work.first_code[found.feature[j]] - 1)
            codes, drawn = advance(work.gathered, found.slot[j] * n_codes), found.drawn[j]
            last_left = found.lowest[j]
            for i in range(n_codes):
                code = most(codes[i], MISSING + 1)
                last_left = most(last_left, where(values[code] <= drawn, code, 0))
            found.cut[j] = last_left
        return
    for j in range(n_varying):
        feature = found.feature[j]
        first, stop = work.first_code[feature], work.first_code[feature + 1]
        origin, scale = guides.origin[feature], guides.scale[feature]
        found.cut[j] = first + 2 * feature + stretch_of(found.drawn[j], origin, scale, stop - first)
        prefetch(guides.counts, found.cut[j])
    for j in range(n_varying):
        prefetch(work.lowest, work.first_code[found.feature[j]] + guides.counts[found.cut[j]])
    for j in range(n_varying):
        values = advance(work.lowest, work.first_code[found.feature[j]] - 1)
        last_left, last = as_int(guides.counts[found.cut[j]]), guides.counts[found.cut[j] + 1]
        # Three steps cover most stretches, and a loop of one length is well predicted.
        step = 1 << bit_length((last - last_left) >> 1 | 2)
        while step:
            tried = least(last_left + step, last)
            last_left = where(values[most(tried, 1)] <= found.drawn[j], tried, last_left)
            step >>= 1
        found.cut[j] = last_left
