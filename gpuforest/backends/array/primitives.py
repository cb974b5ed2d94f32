"""The few array operations that the standard lacks, for NumPy and CuPy."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from gpuforest.core.elementwise import Array, as_float, as_int, indexable, reinterpret


def scatter(target: Array, index: Array, values: Any) -> None:
    """`target[index] = values`, for distinct indices."""
    indexable(target)[indexable(index)] = indexable(values) if hasattr(values, "shape") else values


def exact_float64(x: Array) -> Array:
    """Convert to float64, keeping the float32 subnormals that CuPy would flush to zero."""
    xp = array_namespace(x)
    if not is_cupy_array(x) or x.dtype != xp.float32:
        return xp.astype(x, xp.float64, copy=False)
    bits = reinterpret(x, np.int32)
    subnormal = as_float(bits & 0x7FFFFF) * xp.where(bits < 0, -(2.0**-149), 2.0**-149)
    return xp.where((bits & 0x7F800000) == 0, subnormal, as_float(x))


def sorting_order(keys: Array) -> Array:
    """The stable order of non-negative int64 keys."""
    xp = array_namespace(keys)
    n_bits = int(keys.shape[0]).bit_length()
    if keys.shape[0] == 0 or int(xp.max(keys)) >> (63 - n_bits):
        return as_int(xp.argsort(keys, stable=True))
    # Sorting values is several times faster than sorting indices.
    packed = (keys << n_bits) | xp.arange(keys.shape[0], dtype=xp.int64)
    return xp.sort(packed, stable=False) & ((1 << n_bits) - 1)


def running_total(x: Array) -> Array:
    """The int64 sums of x[:0], x[:1], ... x[:n]. Differences stay right if they wrap."""
    xp = array_namespace(x)
    return xp.cumulative_sum(xp.astype(x, xp.int64, copy=False), include_initial=True)


def true_places(mask: Array) -> Array:
    return as_int(array_namespace(mask).nonzero(mask)[0])


class Segments:
    """Non-empty runs that cover an array, and reductions over them.

    bounds 0 2 5  ->  owner 0 0 1 1 1
    """

    def __init__(self, bounds: Array) -> None:
        self.xp = xp = array_namespace(bounds)
        self.bounds = bounds = as_int(bounds)
        self.start, self.stop = bounds[:-1], bounds[1:]
        self.size = self.stop - self.start
        opens = xp.zeros(int(bounds[-1]), dtype=xp.int64)
        scatter(opens, self.start[1:] if self.start.shape[0] else self.start, 1)
        self.owner = xp.cumulative_sum(opens)

    @classmethod
    def of_sizes(cls, sizes: Array) -> "Segments":
        return cls(running_total(sizes))

    @classmethod
    def of_equal(cls, keys: Array) -> "Segments":
        """The runs of equal keys in a non-empty array."""
        xp = array_namespace(keys)
        end = xp.ones(1, dtype=xp.bool)
        return cls(true_places(xp.concat([end, keys[1:] != keys[:-1], end])))

    def spread(self, per_segment: Array) -> Array:
        return self.xp.take(per_segment, self.owner)

    def count_from(self, first: Array) -> Array:
        """first[s], first[s] + 1, ... along each segment s."""
        return self.xp.arange(self.owner.shape[0]) + self.spread(as_int(first) - self.start)

    def sum(self, x: Array) -> Array:
        total = running_total(x)
        return total[self.stop] - total[self.start]

    def running_sum(self, x: Array) -> Array:
        """Each segment's integer sum up to and including each element."""
        total = running_total(x)
        return total[1:] - self.spread(total[self.start])

    def max(self, x: Array) -> Array:
        """For float64, and for integers below 2^53."""
        if is_cupy_array(x):  # its reduceat only adds
            most = self.xp.astype(x[self.start], self.xp.float64)
            self.xp.maximum.at(most, self.owner, as_float(x))
            return self.xp.astype(most, x.dtype)
        return self.xp.asarray(np.maximum.reduceat(indexable(x), indexable(self.start)))

    def min(self, x: Array) -> Array:
        return -self.max(-x)

    def first_max(self, x: Array) -> Array:
        """The index of each segment's first maximum."""
        places = true_places(x == self.spread(self.max(x)))
        return places[self.xp.searchsorted(places, self.start)]
