"""Choose a node's candidate features and read their codes.

Specification: backends/array/candidates.py
"""

from typing import Any

from gpuforest.backends.numba.categories import gather_ranks
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import (
    in_lanes,
    lane_bits,
    lane_numbers,
    pick,
)
from gpuforest.backends.numba.machine import advance, halves, least, most, prefetch, short
from gpuforest.backends.numba.pick_near import pick_near
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import as_int, where
from gpuforest.core.keys import (
    TIER_LINES,
    order_cell,
    rotate_feature,
    rotate_in_tier,
    weighted_cell,
)
from gpuforest.core.records import LOOKS_PER_CANDIDATE, ROW_MASK

_GATHERED_ROWS = 64  # their codes stay in the first-level cache from one feature to the next
_NEAR_AHEAD = 32  # short rows are fetched whole, this many ahead
_NO_CODE = 2**31 - 1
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
    work: Frame, key: int, tree: int, n_looked: int, n_found: int, n_wanted: int
) -> tuple[int, int]:
    """Put the node's next features that may vary into the lanes of `features`.

    Returns how many, and the new number of looks.
    """
    n_pooled, n_drawn = work.n_pooled, 0
    max_looks = LOOKS_PER_CANDIDATE * work.rules.max_features
    n_most = least(work.n_lanes, n_wanted - n_found)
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


@inlined
def drawn_features(work: Frame, n_drawn: int) -> Any:
    """As lanes. Spare ones repeat the first, and so read nothing new."""
    features = in_lanes(work.features, work.n_lanes)[0]
    return as_int(where(lane_numbers(features) < n_drawn, features, work.features[0]))


@only_if("is_sparse", False)
def gather(work: Frame, entries: Any, n_rows: int, tree: int, n_drawn: int) -> None:
    """Copy the codes of `features` into `gathered`: a vector for each row, a lane for each.

    Spare lanes hold MISSING, and so never give a cut.
    """
    gathered, features = in_lanes(work.gathered, work.n_lanes), drawn_features(work, n_drawn)
    is_used = lane_numbers(features) < n_drawn
    # A wide row's bits take far less of the cache than its codes.
    from_bits = (
        work.n_words > 0
        and not work.is_near
        and lane_bits(_bits_of(work.two_valued, features) == 0) == 0
    )
    for first in range(0, n_rows, _GATHERED_ROWS):
        stop = least(first + _GATHERED_ROWS, n_rows)
        if from_bits:
            for i in range(first, stop):
                bits = advance(work.off_lowest, (entries[i] & ROW_MASK) * work.n_words)
                gathered[i] = where(is_used, _bits_of(bits, features) + 1, MISSING)
        else:
            _gather_codes(work, entries, n_rows, first, stop, features, n_drawn)
        for lane in range(where(work.has_categories, n_drawn, 0)):
            feature = as_int(work.features[lane])
            gather_ranks(work, entries, first, stop, tree, feature, advance(work.gathered, lane))


@inlined
def _gather_codes(
    work: Frame, entries: Any, n_rows: int, first: int, stop: int, features: Any, n_drawn: int
) -> None:
    """Those of the rows from `first` to `stop`, while later rows are fetched."""
    gathered, width = in_lanes(work.gathered, work.n_lanes), work.row_stride
    offsets, is_used = features * work.feature_stride, lane_numbers(features) < n_drawn
    if n_rows > _CACHED_ROWS and not work.is_near:
        for lane in range(where(width > 32, n_drawn, 1)):
            codes = advance(work.codes, work.features[lane] * work.feature_stride)
            for i in range(stop, least(stop + _GATHERED_ROWS, n_rows)):
                prefetch(codes, (entries[i] & ROW_MASK) * width)
    for i in range(first, stop):
        if n_rows > _CACHED_ROWS and work.is_near:
            ahead = (entries[least(i + _NEAR_AHEAD, n_rows - 1)] & ROW_MASK) * width
            prefetch(work.codes, ahead)
            prefetch(work.codes, ahead + width - 1)
        row = advance(work.codes, (entries[i] & ROW_MASK) * width)
        picked = pick_near(row, offsets, width) if work.is_near else pick(row, offsets)
        gathered[i] = where(is_used, picked, MISSING)


@inlined
def _bits_of(words: Any, features: Any) -> Any:
    return pick(halves(words), features >> 5) >> short(features & 31) & 1


@inlined
def find_ranges(work: Frame, n_codes: int, n_drawn: int) -> tuple[int, int]:
    """Put each lane's lowest code, MISSING aside, and its highest into `found`.

    Returns, as bits, the lanes that vary and those that have missing values.
    """
    gathered = in_lanes(work.gathered, work.n_lanes)
    highest = lane_numbers(gathered[0]) * 0
    lowest, used = highest + _NO_CODE, (1 << n_drawn) - 1
    for i in range(n_codes):
        lowest, highest = least(lowest, gathered[i]), most(highest, gathered[i])
    varying, missing = lane_bits(lowest != highest) & used, lane_bits(lowest == MISSING) & used
    if missing:
        lowest = highest
        for i in range(n_codes):
            lowest = where(gathered[i] == MISSING, lowest, least(lowest, gathered[i]))
    in_lanes(work.found.lowest, work.n_lanes)[0] = lowest
    in_lanes(work.found.highest, work.n_lanes)[0] = highest
    return varying, missing
