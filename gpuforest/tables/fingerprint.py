"""Recognise the training data again, for a warm start or to tell which rows are out of bag."""

import math
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpuforest.backends.array.primitives import exact_float64
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.keys import derive
from gpuforest.engine.devices import host_workers
from gpuforest.tables.arrays import device_of, is_on_gpu, namespace_of, on_host
from gpuforest.tables.remote import RemoteMatrix

_GLANCE_CELLS = 2**13
_CACHED_CELLS, _GPU_CELLS = 2**17, 2**24  # summed at a time; with fewer, threads queue for the GIL
_CELLS_PER_THREAD, _MOST_THREADS = 2**20, 8


class Digest(NamedTuple):
    """Checksums of an array's values, whatever its type, layout, sparsity and device."""

    glance: int  # of its first, middle and last rows, which costs a fit next to nothing
    whole: int | None

    def differs_from(self, other: "Digest") -> bool:
        are_whole = self.whole is not None and other.whole is not None
        return self.glance != other.glance or (are_whole and self.whole != other.whole)


class Fingerprint(NamedTuple):
    n_rows: int
    digests: dict[str, Digest]  # by the name of the argument

    @classmethod
    def of(
        cls, is_thorough: bool, n_jobs: int | None = 1, /, **arrays: Array | None
    ) -> "Fingerprint":
        given = {name: array for name, array in arrays.items() if array is not None}
        digests = {name: _digest(array, is_thorough, n_jobs) for name, array in given.items()}
        return cls(given["X"].shape[0], digests)

    def difference_from(self, earlier: "Fingerprint") -> str | None:
        if self.n_rows != earlier.n_rows:
            return f"X had {earlier.n_rows} rows and now has {self.n_rows}"
        for name in sorted(self.digests.keys() | earlier.digests.keys()):
            if name not in self.digests or name not in earlier.digests:
                return f"{name} was passed to only one of the two fits"
            if self.digests[name].differs_from(earlier.digests[name]):
                return f"{name} holds other values"
        return None


class DueFingerprint:
    """One that is taken when it is first needed, or meanwhile by a host that has time to spare."""

    def __init__(self, take: Callable[[int | None], Fingerprint], n_jobs: int | None) -> None:
        self._take, self._n_jobs = take, n_jobs
        self._taken: Fingerprint | None = None
        self._thread: threading.Thread | None = None

    def take_meanwhile(self) -> None:
        """On one thread, which leaves the GIL free for the caller most of the time."""

        def take() -> None:
            with suppress(Exception):  # `result` tries again, and raises it to the caller
                self._taken = self._take(1)

        if self._taken is None:
            self._thread = threading.Thread(target=take, name="gpuforest", daemon=True)
            self._thread.start()

    def result(self) -> Fingerprint:
        if self._thread is not None:
            self._thread.join()
        self._taken = self._taken or self._take(self._n_jobs)
        return self._taken


def _digest(array: Array, is_thorough: bool, n_jobs: int | None) -> Digest:
    n_rows, width = array.shape[0], math.prod(array.shape[1:])
    n_glanced = min(n_rows, max(1, _GLANCE_CELLS // width))
    # Runs of rows, because a GPU hands those over without compiling a kernel.
    starts = sorted({0, (n_rows - n_glanced) // 2, n_rows - n_glanced})
    glance = _checksum(array, [slice(start, start + n_glanced) for start in starts])
    return Digest(glance, keyed_sum(array, n_jobs) if is_thorough else None)


def keyed_sum(array: Array, n_jobs: int | None, first_column: int = 0) -> int:
    """Each cell's bits, times an odd key of its row and one of its column, summed modulo 2^64.

    A change of one cell always shows. Zeros add nothing and the order of adding is free, so a
    sparse table, threads and a GPU all arrive at the same sum. So do blocks of columns.
    """
    if isinstance(array, RemoteMatrix):
        return array.keyed_sum()
    array = array if array.ndim == 2 else array.reshape(len(array), -1)
    (n_rows, width), xp, on_gpu = array.shape, namespace_of(array), is_on_gpu(array)

    def odd_keys(purpose: int, start: int, stop: int) -> Array:
        return (derive(purpose, xp.arange(start, stop, dtype=xp.int64)) | 1).view(xp.uint64)

    def sum_of(rows: slice) -> int:
        part, row_keys = array[rows], odd_keys(1, rows.start, rows.stop)
        if issparse(part):
            cells = _bits(part.data, np.empty((2, part.nnz))) * column_keys[part.indices]
            return int(cells @ np.repeat(row_keys, np.diff(part.indptr)))
        if on_gpu:
            bits = _bits(exact_float64(part), xp.empty((2, *part.shape)))
            return int(((bits * column_keys).sum(axis=1) * row_keys).sum())
        if abs(part.strides[0]) < abs(part.strides[1]) or width == 1:
            return _dense_sum(part.T, column_keys, row_keys)
        return _dense_sum(part, row_keys, column_keys)

    # A sparse size is what is stored.
    n_at_once = (_GPU_CELLS if on_gpu else _CELLS_PER_THREAD) * n_rows // max(1, array.size)
    if not on_gpu:
        n_at_once = min(n_at_once, _CACHED_CELLS)
    n_threads = 0 if on_gpu else min(_MOST_THREADS, array.size // _CELLS_PER_THREAD)
    with device_of(array):
        column_keys = odd_keys(2, first_column, first_column + width)
        return sum(host_workers(n_jobs, n_threads).map(sum_of, runs(n_rows, n_at_once))) % 2**64


def _dense_sum(lines: Array, line_keys: Array, place_keys: Array) -> int:
    """A few rows or columns at a time, as they lie in memory, through room that stays cached."""
    n_lines = min(len(lines), max(1, _CACHED_CELLS // lines.shape[1]))
    room, sums = np.empty((2, n_lines, lines.shape[1])), np.empty(len(lines), dtype=np.uint64)
    for run in runs(len(lines), n_lines):
        bits = _bits(lines[run], room[:, : run.stop - run.start])
        np.einsum("ij,j->i", bits, place_keys, out=sums[run])
    return int(sums @ line_keys)


def _bits(cells: Array, room: Array) -> Array:
    """As float64, with one zero and one NaN. `room` is float64 for twice the cells."""
    xp, values = namespace_of(cells), room[0]
    values[...] = cells
    values += 0.0
    if is_on_gpu(cells) or np.isnan(cells.max(initial=0)):
        xp.copyto(values, np.nan, where=xp.isnan(values))
    bits, high = room.view(xp.uint64)
    # Without this, whole numbers would reach only the highest bits of the sum.
    bits ^= xp.right_shift(bits, xp.uint64(32), out=high)
    return bits


def _checksum(array: Array, chunks: list[slice]) -> int:
    """Of the cells that are not zero. Places and values run apart, so chunks leave no trace."""
    of_places = of_values = 0
    for rows in chunks:
        places, values = _cells(on_host(array[rows]))
        places += rows.start * math.prod(array.shape[1:])
        values = values.astype(np.float64)
        values[np.isnan(values)] = np.nan
        of_places, of_values = zlib.crc32(places, of_places), zlib.crc32(values, of_values)
    return of_places << 32 | of_values


def _cells(chunk: Array) -> tuple[Array, Array]:
    if not issparse(chunk):
        places = np.flatnonzero(chunk != 0)
        return places, chunk.ravel()[places]
    rows = np.repeat(np.arange(chunk.shape[0]), np.diff(chunk.indptr))
    is_set = chunk.data != 0
    return (rows * chunk.shape[1] + chunk.indices)[is_set], chunk.data[is_set]
