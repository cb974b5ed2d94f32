"""The few array operations that the standard lacks, for NumPy and CuPy."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from gpuforest.core.elementwise import (
    Array,
    as_float,
    as_int,
    float_bits,
    float_from_bits,
    indexable,
    reinterpret,
)

_SIGN_BIT = -(2**63)
_ELEMENTS_PER_SLICE = 300  # indexing so many takes as long as copying one slice

# `reduceat` takes 10 to 20 ns to start on a segment. Short segments of one size are sooner reduced
# in strides: the first element of each with the second, then with the third, and so on.
WIDEST_IN_STRIDES, _LEAST_IN_STRIDES = 8, 64


@cache
def keep_freed_memory() -> None:
    """Keep glibc from handing temporaries back to the system, to fault them in again at once.

    Once it has freed a large block it recycles any that is smaller, and holds on to twice as much.
    See M_MMAP_THRESHOLD in mallopt(3). The block is never touched.
    """
    np.empty(2**25 - 2**16, dtype=np.uint8)


def scatter(target: Array, index: Array, values: Any) -> None:
    """`target[index] = values`, for distinct indices."""
    indexable(target)[indexable(index)] = indexable(values) if hasattr(values, "shape") else values


def scatter_add(n_cells: int, index: Array, values: Array) -> Array:
    """The int64 sums of the `values` with each `index`; both are 1-D."""
    xp = array_namespace(index)
    sums = xp.zeros(n_cells, dtype=xp.int64)
    unsigned = (indexable(x).view(np.uint64) for x in (sums, values))  # as atomics need
    _ufuncs(index).add.at(next(unsigned), indexable(index), next(unsigned))
    return sums


def sum_reals(n_cells: int, index: Array, values: Array) -> Array:
    """Like `scatter_add` for finite float64. A sum depends on nothing but its own values.

    The host adds them in order. A GPU has no order, so it adds in each cell's own fixed point.
    """
    if is_on_host(index):
        sums = np.bincount(indexable(index), indexable(values), n_cells)
        return _like(index, sums.astype(np.float64, copy=False))
    xp = array_namespace(index)
    largest = xp.zeros(n_cells, dtype=xp.float64)
    _ufuncs(index).maximum.at(largest.view(np.uint64), index, xp.abs(values).view(np.uint64))
    count = as_float(scatter_add(n_cells, index, xp.ones_like(index)))
    unit = xp.maximum(largest * count, 2.0**-900) * 2.0**-62
    return as_float(scatter_add(n_cells, index, as_int(values / pick(unit, index)))) * unit


def pick(x: Array, index: Array) -> Array:
    """The elements of the flattened `x` at an index of any shape."""
    return _like(index, indexable(x).take(indexable(index)))


def flat(x: Array) -> Array:
    return _like(x, indexable(x).reshape(-1))


def is_on_host(x: Array) -> bool:
    return type(indexable(x)) is np.ndarray


def _ufuncs(x: Array) -> Any:
    return array_namespace(x) if is_cupy_array(x) else np


def _like(x: Array, result: Array) -> Array:
    """A NumPy or CuPy result, in the namespace of `x`."""
    return result if hasattr(x, "view") else array_namespace(x).asarray(result)


def exact_float64(x: Array) -> Array:
    """Convert to float64, keeping the float32 subnormals that CuPy would flush to zero."""
    xp = array_namespace(x)
    if not is_cupy_array(x) or x.dtype != xp.float32:
        return xp.astype(x, xp.float64, copy=False)
    bits = reinterpret(x, np.int32)
    subnormal = as_float(bits & 0x7FFFFF) * xp.where(bits < 0, -(2.0**-149), 2.0**-149)
    return xp.where((bits & 0x7F800000) == 0, subnormal, as_float(x))


def sort_with_order(keys: Array) -> tuple[Array, Array]:
    """Non-negative integer keys sorted along the last axis, and their stable order."""
    xp, n = array_namespace(keys), int(keys.shape[-1])
    n_bits = n.bit_length()
    n_packed_bits = n_bits + int(xp.max(keys)).bit_length() if n else 64
    if n_packed_bits > 63:
        order = as_int(xp.argsort(keys, stable=True))
        return xp.take_along_axis(keys, order, axis=-1), order
    # Sorting values is several times faster than sorting indices.
    dtype = xp.int32 if n_packed_bits < 32 and is_on_host(keys) else xp.int64
    packed = xp.astype(keys, dtype, copy=False) << n_bits
    packed |= xp.arange(n, dtype=dtype)
    indexable(packed).sort()
    return packed >> n_bits, xp.astype(packed & ((1 << n_bits) - 1), xp.int64, copy=False)


def sorting_order(keys: Array) -> Array:
    return sort_with_order(keys)[1]


def running_total(x: Array) -> Array:
    """The int64 sums of x[:0], x[:1], ... x[:n]. Differences stay right if they wrap."""
    xp = array_namespace(x)
    if not is_on_host(x):
        return xp.cumulative_sum(xp.astype(x, xp.int64, copy=False), include_initial=True)
    total = np.empty(x.shape[0] + 1, dtype=np.int64)
    total[0] = 0
    np.add.accumulate(indexable(x).astype(np.int64, copy=False), out=total[1:])
    return _like(x, total)


def true_places(mask: Array) -> Array:
    xp = array_namespace(mask)
    return xp.astype(xp.nonzero(mask)[0], xp.int64, copy=False)


def _in_order(bits: Array) -> Array:
    """From the bits of float64 to int64 that order as they do, and back."""
    return bits ^ ((bits >> 63) & ~_SIGN_BIT)


class Segments:
    """Non-empty runs that cover the last axis of an array, and reductions over them.

    bounds 0 2 5  ->  owner 0 0 1 1 1
    """

    def __init__(self, bounds: Array) -> None:
        self.xp = array_namespace(bounds)
        self.bounds = bounds = as_int(bounds)
        self.start, self.stop = bounds[:-1], bounds[1:]
        self.size = self.stop - self.start
        self.n_segments, self.n_elements = int(self.start.shape[0]), int(bounds[-1])
        self._is_on_host, self._owner = is_on_host(bounds), None

    @classmethod
    def of_sizes(cls, sizes: Array) -> "Segments":
        return cls(running_total(sizes))

    @classmethod
    def of_equal(cls, keys: Array) -> "Segments":
        """The runs of equal keys in a non-empty array."""
        xp = array_namespace(keys)
        end = xp.ones(1, dtype=xp.bool)
        return cls(true_places(xp.concat([end, keys[1:] != keys[:-1], end])))

    @property
    def owner(self) -> Array:
        if self._owner is None:
            opens = self.xp.zeros(self.n_elements, dtype=self.xp.int64)
            scatter(opens, self.start[1:] if self.n_segments else self.start, 1)
            self._owner = self.xp.cumulative_sum(opens)
        return self._owner

    def spread(self, per_segment: Array) -> Array:
        if self._is_on_host:
            return _like(self.size, indexable(per_segment).repeat(indexable(self.size), axis=-1))
        return self.xp.take(per_segment, self.owner, axis=-1)

    def count_from(self, first: Array) -> Array:
        """first[s], first[s] + 1, ... along each segment s."""
        counted = self.spread(as_int(first) - self.start)
        counted += self.xp.arange(self.n_elements)
        return counted

    def read(self, x: Array, first: Array) -> Array:
        """For each segment s, as many elements of the flattened `x` from first[s] on."""
        if not self._is_long():
            return pick(x, self.count_from(first))
        cells, start = indexable(x).reshape(-1), indexable(first)
        runs = map(slice, start.tolist(), (start + indexable(self.size)).tolist())
        return _like(x, np.concatenate([cells[run] for run in runs]))

    def _is_long(self) -> bool:
        return self._is_on_host and self.n_elements > _ELEMENTS_PER_SLICE * self.n_segments

    def on_lines(self, line: Array, *matrices: Array) -> list[Array]:
        """Of (n_lines, n_elements) matrices, each segment's part of the line given for it."""
        if matrices[0].shape[0] == 1 and line.ndim == 1:
            return [matrix[0, :] for matrix in matrices]
        first = line * self.n_elements + self.start
        if line.ndim == 1 and self._is_long():
            return [self.read(matrix, first) for matrix in matrices]
        cell = self.count_from(first)
        return [pick(matrix, cell) for matrix in matrices]

    def sum(self, x: Array, dtype: Any = None) -> Array:
        """For integers and booleans, as int64 or a `dtype` that holds each sum."""
        xp, dtype = self.xp, self.xp.int64 if dtype is None else dtype
        if self._is_on_host:
            return self._reduce(np.add, xp.astype(x, dtype, copy=False))
        return xp.astype(xp.take(self.running_sum(x), self.stop - 1, axis=-1), dtype, copy=False)

    def running_sum(self, x: Array) -> Array:
        """Each segment's integer sum up to and including each element."""
        total = running_total(flat(x))
        before, after = (self.xp.reshape(part, x.shape) for part in (total[:-1], total[1:]))
        after -= self.spread(self.xp.take(before, self.start, axis=-1))
        return after

    def max(self, x: Array) -> Array:
        """For float64 other than NaN, and for integers."""
        if self._is_on_host:
            return self._reduce(np.maximum, x)
        # CuPy's reduceat only adds, and its maximum.at rounds float64 to float32.
        xp, is_real = self.xp, x.dtype == self.xp.float64
        keys = (_in_order(float_bits(x)) if is_real else as_int(x)) ^ _SIGN_BIT
        most = xp.take(keys, self.start, axis=-1)
        first_cell = xp.arange(0, most.size, self.n_segments)[:, None]
        into, values = (flat(each).view(np.uint64) for each in (most, keys))
        _ufuncs(x).maximum.at(into, flat(first_cell + self.owner), values)
        most = most ^ _SIGN_BIT
        return float_from_bits(_in_order(most)) if is_real else xp.astype(most, x.dtype)

    def min(self, x: Array) -> Array:
        """For float64 other than NaN, and for signed integers."""
        return self._reduce(np.minimum, x) if self._is_on_host else -self.max(-x)

    def first_max(self, x: Array) -> Array:
        """The index of each segment's first maximum, in one dimension."""
        places = true_places(x == self.spread(self.max(x)))
        return places[self.xp.searchsorted(places, self.start)]

    def _reduce(self, ufunc: np.ufunc, x: Array) -> Array:
        cells, width = indexable(x), self._width
        if not width:
            return _like(x, ufunc.reduceat(cells, indexable(self.start), -1, cells.dtype))
        runs = cells.reshape(-1, width)
        result = ufunc(runs[:, 0], runs[:, 1]) if width > 1 else runs.copy()
        for column in range(2, width):
            ufunc(result, runs[:, column], out=result)
        return _like(x, result.reshape(*x.shape[:-1], -1))

    @cached_property
    def _width(self) -> int:
        """The size of all segments, if they are short and many; or else 0."""
        width = self.n_elements // max(1, self.n_segments)
        is_short = width <= WIDEST_IN_STRIDES and self.n_segments >= _LEAST_IN_STRIDES
        return width if is_short and (indexable(self.size) == width).all() else 0
