"""Move a node's rows to its children. Specification: backends/array/partition.py"""

from typing import Any

from gpuforest.backends.numba.compile import inlined
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.instruction import has
from gpuforest.backends.numba.lanes import LANES, highest_of, lane_bits, load, store
from gpuforest.backends.numba.machine import advance, count_bits, least, most
from gpuforest.backends.numba.reorder import flagged_first, reordered
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import as_int, where

_WRAP, _LEAST, _ALL = 2**32 - 1, -(2**31), 2**LANES - 1
_CAN_REORDER = has("avx2")  # elsewhere a row at a time is as quick


@inlined
def partition(
    work: Frame, entries: Any, n_rows: int, last_left: int, missing_left: bool
) -> tuple[int, int, int]:
    """Send `chosen` codes up to `last_left` left, keeping the order of rows on each side.

    Returns the number of left rows, and the nearest codes present on the left and on the right.
    """
    # Counted from just past the cut and wrapping round, the right codes come first, then MISSING,
    # then the left ones. So the nearest codes are the extremes.
    first_left = _WRAP - last_left + (not missing_left)
    spare, n_left, n_in_lanes = work.spare, 0, where(_CAN_REORDER, n_rows & -LANES, 0)
    lowest, highest = _WRAP, 0
    if n_in_lanes:  # whose 32 bits are signed, so they count from `_LEAST`
        lows = highs = load(work.chosen, 0) - (last_left + 1 - _LEAST)
        for i in range(0, n_in_lanes, LANES):
            some = load(advance(entries, i), 0)
            past = load(advance(work.chosen, i), 0) - (last_left + 1 - _LEAST)
            right = lane_bits(past <= first_left - 1 + _LEAST)
            store(advance(spare, i - n_left), 0, reordered(some, flagged_first(right)))
            store(advance(entries, n_left), 0, reordered(some, flagged_first(right ^ _ALL)))
            n_left += LANES - count_bits(right)
            lows, highs = least(past, lows), most(past, highs)
        lowest, highest = ~as_int(highest_of(lows ^ -1)) - _LEAST, highest_of(highs) - _LEAST
    for i in range(n_in_lanes, n_rows):
        # Each row is written to both sides, and only one side moves on: there is no branch.
        entry, beyond = entries[i], (as_int(work.chosen[i]) - (last_left + 1)) & _WRAP
        entries[n_left], spare[i - n_left] = entry, entry
        n_left += beyond >= first_left
        lowest, highest = least(beyond, lowest), most(beyond, highest)
    for i in range(n_rows - n_left):
        entries[n_left + i] = spare[i]

    nearest_right = where(lowest + last_left >= _WRAP, MISSING, lowest + last_left + 1)
    return n_left, (highest + last_left + 1) & _WRAP, nearest_right
