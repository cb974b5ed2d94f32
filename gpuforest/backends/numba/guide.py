"""Find a value's code in a step or two, instead of a binary search's chain of cache misses.

A feature's *guide* cuts the range of its values, without their tails, into as many even stretches
as it has codes, and counts the codes below each.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined
from gpuforest.backends.numba.lanes import pick
from gpuforest.backends.numba.machine import least, most
from gpuforest.core.elementwise import as_float, as_int, where


@inlined
def fill_guide(counts: Any, lowest: Any, n_codes: int) -> tuple[float, float]:
    """Fill `counts[n_codes + 2]`. Returns the origin and scale for `stretch_of`."""
    origin, scale = 0.0, 0.0
    if n_codes:
        origin = lowest[n_codes >> 12]
        scale = n_codes / (lowest[n_codes - 1 - (n_codes >> 12)] - origin)
    if not 0 < scale < np.inf:
        origin, scale = 0.0, 0.0
    for stretch in range(n_codes + 2):
        counts[stretch] = 0
    for code in range(n_codes):
        counts[as_int(stretch_of(lowest[code], origin, scale, n_codes)) + 1] += 1
    for stretch in range(n_codes + 1):
        counts[stretch + 1] += counts[stretch]
    return origin, scale


@inlined
def stretch_of(value: Any, origin: Any, scale: Any, n_codes: Any) -> Any:
    """A float, to be rounded down. It never falls as the value rises, and NaN gives 0."""
    return least(most((value - origin) * scale, 0.0), as_float(n_codes))


@inlined
def search_step(lowest: Any, base: Any, x: Any, known: Any, last: Any, step: int) -> Any:
    """In lanes: go `step` codes on from `known`, but not past `last`, if that code is not above x.

    Code k's value is `lowest[base + k]`. Halving steps find the last code that is not above x.
    """
    tried = known + least(last - known, step)
    return where(pick(lowest, base + most(tried, 1)) <= x, tried, known)
