"""Turn X into codes. Specification: backends/array/encode.py"""

import numpy as np

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.prefix import nonzero_places
from gpuforest.backends.cuda.runtime import Runtime, concatenate
from gpuforest.backends.cuda.tuning import THREADS, Tuning, n_blocks
from gpuforest.backends.workers import runs
from gpuforest.core.codes import TOP_GRADE, least_grade, padded_width
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table

_SORTING_BYTES = 64  # per cell: its key, and the copies and row numbers that a sort makes


def encode_kernels(runtime: Runtime, X: Array) -> Kernels:
    return Kernels(runtime, "encode.cu", DOUBLE_INPUT=int(X.dtype == np.float64))


def encode(runtime: Runtime, tuning: Tuning, X: Array, max_codes: int) -> Table:
    """For a C-ordered device matrix, and at most 65,535 codes."""
    n_rows, n_features = X.shape
    kernels = encode_kernels(runtime, X)
    n_cells = min(tuning.sorted_cells, runtime.free_bytes() // _SORTING_BYTES)
    blocks = runs(n_features, n_cells // n_rows)
    found = [_code_ranges(kernels, _sorted_keys(kernels, tuning, X, b), max_codes) for b in blocks]
    n_codes, lows, highs = zip(*found, strict=True)
    first_code = runtime.to_device(np.cumsum(np.concatenate([[0], *n_codes])))
    lowest, highest = concatenate(runtime, lows), concatenate(runtime, highs)

    width = padded_width(n_features)
    codes = runtime.xp.empty((n_rows, width), dtype="uint16")
    arguments = X, n_rows, n_features, first_code, lowest, width, codes
    kernels.launch("assign_codes", n_blocks(codes.size), THREADS, *arguments)
    return Table(codes, first_code, lowest, highest)


def _sorted_keys(kernels: Kernels, tuning: Tuning, X: Array, columns: slice) -> Array:
    n_rows, n_columns = X.shape[0], columns.stop - columns.start
    keys = kernels.runtime.xp.empty((n_columns, n_rows), dtype="int64")
    grid = n_blocks(n_rows) * n_blocks(n_columns, 8)
    kernels.launch("read_columns", grid, THREADS, X, *X.shape, columns.start, n_columns, keys)
    # CuPy sorts one integer array by radix, and the rows of a matrix by a slower merge.
    for part in keys if n_rows > tuning.long_column_rows else [keys]:
        part.sort()
    return keys


def _code_ranges(kernels: Kernels, keys: Array, max_codes: int) -> tuple[Array, Array, Array]:
    """Each column's number of codes on the host, and the codes' lowest and highest values."""
    runtime, xp = kernels.runtime, kernels.runtime.xp
    n_columns, n_rows = keys.shape
    n_present = xp.empty(n_columns, dtype="int64")
    kernels.launch(
        "count_present", n_blocks(n_columns), THREADS, keys, n_rows, n_columns, n_present
    )

    n_of_grade = xp.zeros((n_columns, TOP_GRADE + 1), dtype="int32")
    per_column = n_blocks(n_rows, 16 * THREADS)
    arguments = keys, n_rows, n_present, per_column, n_of_grade
    kernels.launch("count_grades", n_columns * per_column, THREADS, *arguments)
    least, n_codes = least_grade(runtime.to_host(n_of_grade).astype(np.int64), max_codes)

    opens = xp.empty(keys.size, dtype="int32")
    marking = keys, n_rows, n_columns, n_present, runtime.to_device(least), opens
    kernels.launch("mark_codes", n_blocks(keys.size), THREADS, *marking)
    places = nonzero_places(runtime, opens)
    lowest, highest = (xp.empty(places.size, dtype="float64") for _ in range(2))
    reading = keys, n_rows, n_present, places, places.size, lowest, highest
    kernels.launch("read_codes", n_blocks(places.size), THREADS, *reading)
    return n_codes, lowest, highest
