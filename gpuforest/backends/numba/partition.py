"""Move a node's rows to its children. Specification: backends/array/split.py"""

from typing import Any

from gpuforest.backends.numba.compile import inlined
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import least, most
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import as_int, where

_WRAP = 0xFFFFFFFF


@inlined
def partition(
    work: Frame, entries: Any, codes: Any, n_rows: int, last_left: int, missing_left: bool
) -> tuple[int, int, int]:
    """Send codes up to `last_left` left, keeping the order of rows on each side.

    Returns the number of left rows, and the nearest codes present on the left and on the right.
    """
    # MISSING is the lowest code. Where it goes right, subtracting 1 wraps it round to the highest.
    drop = as_int(not missing_left)
    spare, n_left = work.spare, 0
    # Counted from just past the cut, and wrapping round, the nearest codes are the extremes.
    nearest_right, nearest_left = _WRAP, 0
    for i in range(n_rows):
        # Each row is written to both sides, and only one side moves on: there is no branch.
        entry, code = entries[i], as_int(codes[i])
        entries[n_left], spare[i - n_left] = entry, entry
        n_left += (code - drop) & _WRAP <= last_left - drop
        past = (code - last_left - 1) & _WRAP
        nearest_right, nearest_left = least(past, nearest_right), most(past, nearest_left)
    for i in range(n_rows - n_left):
        entries[n_left + i] = spare[i]

    nearest_right += last_left + 1
    nearest_right = where(nearest_right > _WRAP, MISSING, nearest_right)
    return n_left, (nearest_left + last_left + 1) & _WRAP, nearest_right
