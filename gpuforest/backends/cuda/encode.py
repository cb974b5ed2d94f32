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
from gpuforest.core.sparse import is_on_host, row_bytes

_SORTING_BYTES = 64  # per cell: its key, and the copies and row numbers that a sort makes
_COLUMN_BYTES = 24  # the same for a single column, which is sorted without row numbers


def has_room_for_all(runtime: Runtime, X: Array, max_codes: int) -> bool:
    """Whether all of X can be on the device while it is sorted, and then beside its codes."""
    n_rows, n_features = X.shape
    n_bytes = n_rows * row_bytes(X) if is_on_host(X) else 0
    is_transposed = isinstance(X, np.ndarray) and np.isfortran(X)
    table_bytes = 2 * n_rows * padded_width(n_features) + 32 * n_features * min(n_rows, max_codes)
    beside = max(n_bytes * is_transposed, table_bytes, _COLUMN_BYTES * n_rows)
    return bool(n_bytes + beside <= runtime.free_bytes())


def has_room_for_a_column(runtime: Runtime, X: Array) -> bool:
    return bool(X.shape[0] * (_COLUMN_BYTES + X.dtype.itemsize) <= runtime.free_bytes())


def encode(runtime: Runtime, tuning: Tuning, X: Array, max_codes: int) -> Table:
    """For a C-ordered device matrix, and at most 65,535 codes."""
    n_rows, n_features = X.shape
    kernels = _kernels_for(runtime, X)
    n_cells = min(tuning.sorted_cells, runtime.free_bytes() // _SORTING_BYTES)
    blocks = runs(n_features, n_cells // n_rows)
    found = [_code_ranges(kernels, _sorted_keys(kernels, tuning, X, b), max_codes) for b in blocks]
    table = _empty_table(runtime, found, X.shape)
    _assign_codes(kernels, X, table, table.codes)
    return table


def encode_in_pieces(runtime: Runtime, tuning: Tuning, X: Array, max_codes: int) -> Table:
    """The same for a host matrix. It is uploaded by columns to be sorted, and then by rows."""
    n_rows, n_features = X.shape
    kernels = _kernels_for(runtime, X)

    def piece(rows: slice, columns: slice) -> Array:
        return runtime.to_device(np.ascontiguousarray(X[rows, columns]))

    def code_ranges(columns: slice) -> tuple[Array, ...]:
        own = slice(0, columns.stop - columns.start)
        keys = _sorted_keys(kernels, tuning, piece(slice(None), columns), own)
        n_codes, lowest, highest = _code_ranges(kernels, keys, max_codes)
        return n_codes, runtime.to_host(lowest), runtime.to_host(highest)

    n_cells = min(tuning.streamed_bytes // X.dtype.itemsize, runtime.free_bytes() // _SORTING_BYTES)
    found = zip(*map(code_ranges, runs(n_features, n_cells // n_rows)), strict=True)
    n_codes, lowest, highest = map(np.concatenate, found)
    values = n_codes, runtime.to_device(lowest), runtime.to_device(highest)
    table = _empty_table(runtime, [values], X.shape)
    n_bytes = min(tuning.streamed_bytes, runtime.free_bytes() // 2)
    for rows in runs(n_rows, n_bytes // row_bytes(X)):
        _assign_codes(kernels, piece(rows, slice(None)), table, table.codes[rows])
    return table


def _kernels_for(runtime: Runtime, X: Array) -> Kernels:
    return Kernels(runtime, "encode.cu", DOUBLE_INPUT=int(X.dtype == np.float64))


def _empty_table(
    runtime: Runtime, found: list[tuple[Array, Array, Array]], shape: tuple[int, int]
) -> Table:
    """From the `_code_ranges` of all columns. The codes are yet to be assigned."""
    n_codes, lows, highs = zip(*found, strict=True)
    first_code = runtime.to_device(np.cumsum(np.concatenate([[0], *n_codes])))
    lowest, highest = concatenate(runtime, lows), concatenate(runtime, highs)
    codes = runtime.xp.empty((shape[0], padded_width(shape[1])), dtype="uint16")
    return Table(codes, first_code, lowest, highest)


def _assign_codes(kernels: Kernels, X: Array, table: Table, codes: Array) -> None:
    arguments = X, *X.shape, table.first_code, table.lowest, codes.shape[1], codes
    kernels.launch("assign_codes", n_blocks(codes.size), THREADS, *arguments)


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
