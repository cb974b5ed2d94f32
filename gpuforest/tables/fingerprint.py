"""Recognise the training data again, so that a warm start does not mix two data sets."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import on_host

_GLANCE_CELLS = 2**13
_CELLS_AT_ONCE = 2**20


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
    def of(cls, is_thorough: bool, **arrays: Array | None) -> "Fingerprint":
        given = {name: array for name, array in arrays.items() if array is not None}
        digests = {name: _digest(array, is_thorough) for name, array in given.items()}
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


def _digest(array: Array, is_thorough: bool) -> Digest:
    n_rows, width = array.shape[0], math.prod(array.shape[1:])
    n_glanced = min(n_rows, max(1, _GLANCE_CELLS // width))
    # Runs of rows, because a GPU hands those over without compiling a kernel.
    starts = sorted({0, (n_rows - n_glanced) // 2, n_rows - n_glanced})
    glance = _checksum(array, [slice(start, start + n_glanced) for start in starts])
    n_at_once = _CELLS_AT_ONCE * n_rows // max(1, array.size)  # a sparse size is what is stored
    whole = _checksum(array, runs(n_rows, n_at_once)) if is_thorough else None
    return Digest(glance, whole)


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
