"""Turn X into codes. Specification: backends/array/encode.py

A thread takes a few columns at a time, transposed, so that each column's tables are made and used
while they are in the cache.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from gpuforest.backends import host_memory
from gpuforest.backends.array.host_table import empty_codes, stored_width, with_constant_bits
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.guide import fill_guide, search_step, stretch_of
from gpuforest.backends.numba.lanes import LANES, highest_of, load, overwrite, pick, store
from gpuforest.backends.numba.machine import advance, least, most
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MAX_CODES, MISSING, TOP_GRADE, grade, least_grade
from gpuforest.core.elementwise import Array, as_float, as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.records import Table
from gpuforest.core.view import CELLS_PER_READ, MatrixView

_CELLS_AT_ONCE = 2**23
_CACHED_CELLS = 2**15
_COST_OF_A_CELL = 16  # in copies of it
_SEARCHES = 64  # binary searches made in step, so that their loads overlap


def encode(X: Array, max_codes: int, workers: Workers) -> Table:
    n_rows, n_features = X.shape
    workers = workers.for_cells(_COST_OF_A_CELL * n_rows * n_features)
    dtype = np.uint16 if min(max_codes, n_rows) <= MAX_CODES else np.uint32
    n_columns, most_threads = _columns_in_flight(X, np.dtype(dtype).itemsize, workers.n_threads)
    codes = empty_codes(n_rows, n_features, dtype)

    def encode_block(block: slice) -> tuple[Array, ...]:
        return _encode_columns(X, block, codes[:, block], max_codes)

    blocks = runs(n_features, n_columns, workers.n_threads)
    found = zip(*workers.map(encode_block, blocks, most_threads), strict=True)
    counts, lows, highs, ties, gaps = map(list, found)
    del found
    n_codes, is_tied, has_missing = map(np.concatenate, (counts, ties, gaps))
    if all(high is low for high, low in zip(highs, lows, strict=True)):
        highs.clear()
    lowest = _drain(lows, workers)
    first_code = np.concatenate([[0], np.cumsum(n_codes)])
    table = Table(codes, first_code, lowest, _drain(highs, workers) if highs else lowest)
    # Where many rows share a column's lowest value, it is constant in many nodes.
    if 8 * np.count_nonzero(is_tied) <= n_features:
        return table
    return with_constant_bits(table, (n_codes == 2) & ~has_missing, workers)


def _columns_in_flight(X: Array, code_size: int, n_threads: int) -> tuple[int, int | None]:
    """How many columns a thread takes at a time, and how many threads there is room for."""
    n_rows, n_features = X.shape
    # A cache line of columns at a time: more if they are short, fewer if they are very long.
    n_columns = max(8 * _CACHED_CELLS // n_rows, min(16, _CELLS_AT_ONCE // n_rows), 2)
    column_bytes = n_rows * (2 * X.dtype.itemsize + 1)
    if min(n_features, n_columns * max(1, n_threads)) * column_bytes <= host_memory.UNASKED_BYTES:
        return n_columns, None
    free = host_memory.free_bytes() - n_rows * stored_width(n_features) * code_size
    n_fitting = max(1, free * 7 // 8 // column_bytes)  # the rest is for the value tables
    n_columns = min(n_columns, max(1, n_fitting // max(1, n_threads)))
    return n_columns, n_fitting // n_columns


def code_strides(codes: Array) -> dict[str, int]:
    row_stride, feature_stride = (stride // codes.itemsize for stride in codes.strides)
    return {"row_stride": row_stride, "feature_stride": feature_stride}


def _drain(parts: list[Array], workers: Workers) -> Array:
    """Concatenate, freeing each part once it is copied: a wide table's values outweigh X."""
    bounds = list(accumulate(map(len, parts), initial=0))
    joined = np.empty(bounds[-1])

    def move(i: int) -> None:
        joined[bounds[i] : bounds[i + 1]], parts[i] = parts[i], None

    workers.for_cells(len(joined)).map(move, range(len(parts)))
    return joined


def _encode_columns(X: Array, block: slice, codes: Array, max_codes: int) -> tuple[Array, ...]:
    """Fill `codes`. Returns each column's number of codes; their lowest and highest values;
    whether it is tied at its lowest; and whether it has NaN."""
    n_rows, n_features = codes.shape
    room = np.empty(n_features * n_rows + LANES, dtype=X.dtype)  # the last vector may pass the end
    unsorted = room[:-LANES].reshape(n_features, n_rows)
    is_converted = isinstance(X, MatrixView) and X.conversions
    n_cells = CELLS_PER_READ if is_converted else _CACHED_CELLS  # it transposes faster in the cache
    for rows in runs(n_rows, n_cells // n_features):
        unsorted[:, rows] = X[rows, block].T
    columns = np.sort(unsorted, axis=1)  # NaN last
    is_tied, has_missing = columns[:, 0] == columns[:, n_rows // 3], np.isnan(columns[:, -1])

    grades = np.empty(columns.shape, dtype=np.uint8)
    n_of_grade = np.zeros((n_features, TOP_GRADE + 1), dtype=np.int64)
    shape = {"columns": columns, "grades": grades, "n_features": n_features, "n_rows": n_rows}
    _grade_values(Frame(**shape, max_codes=max_codes, n_of_grade=n_of_grade))
    least_grades, n_codes = least_grade(n_of_grade, max_codes)
    lowest, highest = np.empty(n_codes.sum() + 1), np.empty(n_codes.sum() + 1)
    work = Frame(
        **shape,
        least_grades=least_grades,
        lowest=lowest,
        highest=highest,
        unsorted=unsorted,
        column_codes=columns.view(codes.dtype),  # over sorted values that have been read
        codes=codes,
        **code_strides(codes),
        guide=np.empty(n_codes.max() + 2, dtype=np.int32),
        bounds=np.zeros(2 * _SEARCHES, dtype=np.int32),
    )
    _assign_codes(work)
    lowest = lowest[:-1]
    highest = highest[1:] if least_grades.max() > 1 else lowest
    return n_codes, lowest, highest, is_tied, has_missing


@kernel
def _grade_values(work: Frame) -> None:
    """Grade the first of each run of equal values; the others, and NaN, get 0."""
    for feature in range(work.n_features):
        column = advance(work.columns, feature * work.n_rows)
        grades = advance(work.grades, feature * work.n_rows)
        n_present = work.n_rows
        while n_present > 0 and column[n_present - 1] != column[n_present - 1]:
            n_present -= 1
            grades[n_present] = 0
        n_of_grade, n_values = advance(work.n_of_grade, feature * (TOP_GRADE + 1)), n_present > 0
        grades[0] = where(n_values, TOP_GRADE, 0)
        for i in range(1, n_present):
            grades[i] = where(column[i] != column[i - 1], TOP_GRADE, 0)
            n_values += column[i] != column[i - 1]
        if n_values <= work.max_codes:  # then each has its own code
            n_of_grade[TOP_GRADE] = n_values
            continue
        lowest, highest = column[0], column[n_present - 1]
        for i in range(1, n_present):  # a loop of its own runs in vector instructions
            value, previous = as_float(column[i]) + 0.0, as_float(column[i - 1]) + 0.0
            at_an_end = (previous == lowest) | (value == highest)
            grades[i] = where(value != previous, grade(value, previous, at_an_end), 0)
        for i in range(n_present):
            n_of_grade[grades[i]] += 1


@kernel
def _assign_codes(work: Frame) -> None:
    """Code k, counted over all columns, gets `lowest[k]` and `highest[k + 1]`."""
    n_codes, n_rows, grades, highest = as_int(0), work.n_rows, work.grades, work.highest
    for feature in range(work.n_features):
        first_code, least_kept = n_codes, work.least_grades[feature]
        for i in range(feature * n_rows, (feature + 1) * n_rows):
            value = as_float(work.columns[i]) + 0.0
            if value != value:
                break
            work.lowest[n_codes] = value
            n_codes += grades[i] >= least_kept
            highest[n_codes] = value
        values = advance(work.unsorted, feature * n_rows)
        codes = advance(work.column_codes, feature * n_rows)
        _search(work, advance(work.lowest, first_code), n_codes - first_code, values, codes)
    for first in range(0, n_rows, _SEARCHES):
        for feature in range(work.n_features):
            for row in range(first, least(first + _SEARCHES, n_rows)):
                cell = row * work.row_stride + feature * work.feature_stride
                work.codes[cell] = work.column_codes[feature * n_rows + row]


@inlined
def _search(work: Frame, lowest: Any, n_codes: int, values: Any, codes: Any) -> None:
    """Binary searches, each started from the stretch of codes that a guide gives for its value."""
    guide, low, high = work.guide, work.bounds, advance(work.bounds, _SEARCHES)
    origin, scale = fill_guide(guide, lowest, n_codes)
    for first in range(0, work.n_rows, _SEARCHES):
        block, n_rows = advance(values, first), least(_SEARCHES, work.n_rows - first)
        n_vectors, widest = (n_rows + LANES - 1) // LANES, load(low, 0) * 0
        for i in range(n_vectors):
            store(low, i, stretch_of(as_float(load(block, i)), origin, scale, n_codes))
        for i in range(n_vectors):
            below, up_to = pick(guide, load(low, i)), pick(advance(guide, 1), load(low, i))
            store(low, i, below)
            store(high, i, up_to)
            widest = most(widest, up_to - below)
        step = 1 << bit_length(highest_of(widest)) >> 1
        while step:
            for i in range(n_vectors):
                x, known = load(block, i), load(low, i)
                overwrite(low, i, search_step(lowest, -1, x, known, load(high, i), step))
            step >>= 1
        for i in range(n_rows):
            codes[first + i] = where(block[i] == block[i], low[i], MISSING)
