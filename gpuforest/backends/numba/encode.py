"""Turn X into codes. Specification: backends/array/encode.py"""

import numpy as np

from gpuforest.backends.numba.compile import kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, least
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MAX_CODES, MISSING, TOP_GRADE, grade, least_grade, padded_width
from gpuforest.core.elementwise import Array, as_float, where
from gpuforest.core.records import Table

_CELLS_AT_ONCE = 2**21
_SEARCHES = 64  # binary searches made in step, so that their loads overlap


def encode(X: Array, max_codes: int, workers: Workers) -> Table:
    n_rows, n_features = X.shape
    blocks = runs(n_features, max(4, _CELLS_AT_ONCE // n_rows), workers.n_threads)
    found = workers.map(lambda block: _code_ranges(X[:, block], max_codes), blocks)
    n_codes, lowest, highest, is_tied, has_missing = map(np.concatenate, zip(*found, strict=True))

    dtype = np.uint16 if n_codes.max() <= MAX_CODES else np.uint32
    codes = aligned_empty((n_rows, padded_width(n_features)), dtype)
    first_code = np.concatenate([[0], np.cumsum(n_codes)])
    # Where many rows share a column's lowest value, it is constant in many nodes.
    n_words = -(-n_features // 64) if 8 * np.count_nonzero(is_tied) > n_features else 0
    off_lowest = np.zeros((n_rows, n_words), dtype=np.int64)

    def assign(rows: slice) -> None:
        work = Frame(
            **strided(X[rows]),
            codes=codes[rows],
            width=codes.shape[1],
            first_code=first_code,
            lowest=lowest,
            values=np.empty(_SEARCHES),
            ranks=np.empty(_SEARCHES, dtype=np.int64),
            off_lowest=off_lowest[rows],
            n_words=n_words,
        )
        _assign_codes(work)

    workers.map(assign, runs(n_rows, max(256, _CELLS_AT_ONCE // n_features), workers.n_threads))
    if not n_words:
        return Table(codes, first_code, lowest, highest)
    two_valued = np.pad((n_codes == 2) & ~has_missing, (0, 64 * n_words - n_features))
    two_valued_bits = np.packbits(two_valued, bitorder="little").view("<i8")
    return Table(codes, first_code, lowest, highest, off_lowest, two_valued_bits)


def aligned_empty(shape: tuple[int, int], dtype: type) -> Array:
    """An array that starts on a cache line."""
    n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + 63, dtype=np.uint8)
    first = -raw.ctypes.data % 64
    return raw[first : first + n_bytes].view(dtype).reshape(shape)


def strided(X: Array) -> dict[str, Array]:
    """The fields through which a kernel reads a matrix of any layout."""
    if not X.flags.aligned:
        X = X.copy()
    row_stride, feature_stride = (stride // X.itemsize for stride in X.strides)
    return {
        "X": X,
        "n_rows": X.shape[0],
        "n_features": X.shape[1],
        "row_stride": row_stride,
        "feature_stride": feature_stride,
    }


def _code_ranges(X: Array, max_codes: int) -> tuple[Array, ...]:
    """Each column's number of codes; their lowest and highest values; is it tied; has it NaN."""
    n_rows, n_features = X.shape
    columns = np.empty((n_features, n_rows), dtype=X.dtype)
    for rows in runs(n_rows, 2**16 // n_features):  # transposing is quicker within the cache
        columns[:, rows] = X[rows].T
    columns.sort(axis=1)  # NaN last
    is_tied = columns[:, 0] == columns[:, n_rows // 3]

    grades = np.empty(columns.shape, dtype=np.uint8)
    n_of_grade = np.zeros((n_features, TOP_GRADE + 1), dtype=np.int64)
    shape = {"columns": columns, "grades": grades, "n_features": n_features, "n_rows": n_rows}
    _grade_values(Frame(**shape, n_of_grade=n_of_grade))
    least_grades, n_codes = least_grade(n_of_grade, max_codes)
    lowest, highest = np.empty((2, n_codes.sum() + 1))
    _list_codes(Frame(**shape, least_grades=least_grades, lowest=lowest, highest=highest))
    return n_codes, lowest[:-1], highest[1:], is_tied, np.isnan(columns[:, -1])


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
        for i in range(n_present):
            value, previous = as_float(column[i]) + 0.0, as_float(column[i - (i > 0)]) + 0.0
            grades[i] = 0
            if value != previous or i == 0:
                at_an_end = (previous == column[0]) | (value == column[n_present - 1])
                grades[i] = grade(value, previous, at_an_end)
                work.n_of_grade[feature * (TOP_GRADE + 1) + grades[i]] += 1


@kernel
def _list_codes(work: Frame) -> None:
    """Code k, counted over all columns, gets `lowest[k]` and `highest[k + 1]`."""
    n_codes = 0
    for feature in range(work.n_features):
        for i in range(feature * work.n_rows, (feature + 1) * work.n_rows):
            value = as_float(work.columns[i]) + 0.0
            if value != value:
                break
            work.lowest[n_codes] = value
            n_codes += work.grades[i] >= work.least_grades[feature]
            work.highest[n_codes] = value


@kernel
def _assign_codes(work: Frame) -> None:
    values, ranks = work.values, work.ranks
    for feature in range(work.n_features):
        lowest = advance(work.lowest, work.first_code[feature])
        column = advance(work.X, feature * work.feature_stride)
        for first in range(0, work.n_rows, _SEARCHES):
            n_rows = least(_SEARCHES, work.n_rows - first)
            for i in range(n_rows):
                values[i], ranks[i] = column[(first + i) * work.row_stride], 0
            n_possible = work.first_code[feature + 1] - work.first_code[feature]
            while n_possible > 1:
                half = n_possible >> 1
                for i in range(n_rows):
                    ranks[i] += where(lowest[ranks[i] + half] <= values[i], half, 0)
                n_possible -= half
            for i in range(n_rows):
                code = where(values[i] == values[i], ranks[i] + 1, MISSING)
                work.codes[(first + i) * work.width + feature] = code
                if work.n_words:
                    word = (first + i) * work.n_words + (feature >> 6)
                    work.off_lowest[word] |= where(code != 1, 1, 0) << (feature & 63)
