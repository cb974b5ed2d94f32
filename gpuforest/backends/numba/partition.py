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
    for i in range(n_rows):
        # Each row is written to both sides, and only one side moves on: there is no branch.
        entry = entries[i]
        entries[n_left], spare[i - n_left] = entry, entry
        n_left += (codes[i] - drop) & _WRAP <= last_left - drop
    for i in range(n_rows - n_left):
        entries[n_left + i] = spare[i]

    nearest_left, nearest_right = MISSING, _WRAP
    for i in range(n_rows):
        code = as_int(codes[i])
        nearest_left = most(nearest_left, where(code <= last_left, code, MISSING))
        nearest_right = least(nearest_right, where(code > last_left, code, _WRAP))
    return n_left, nearest_left, where(nearest_right == _WRAP, MISSING, nearest_right)
