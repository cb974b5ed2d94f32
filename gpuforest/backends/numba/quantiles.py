"""Quantiles of the rows that share a query's leaves. Specification: backends/array/quantiles.py"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, is_raised, least, lowest_bit, most
from gpuforest.backends.numba.neighbours import NOTHING, find_spans, query_frame
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_float, as_int, where
from gpuforest.core.neighbours import LeafRows, Levels

_OF_SPANS = "low", "high", "cut", "width", "before", "open", "searching"
_ROWS_PER_SEARCH = 24  # adding up this many rows takes as long as one level's search of one leaf


def quantile_rows(members: LeafRows, leaves: Array, wanted: Levels, workers: Workers) -> Array:
    found = np.empty((len(leaves), wanted.n_levels), dtype=np.int32)
    is_weighted, n_words = wanted.running is not None, -(-members.n_rows // 64)
    fields = wanted._asdict() | {"running": wanted.running if is_weighted else NOTHING}
    fields |= {"is_weighted": int(is_weighted), "found": found, "scale": np.empty(members.n_trees)}
    fields |= {name: np.empty(members.n_trees, np.int64) for name in _OF_SPANS} | {
        "n_words": n_words
    }
    fields |= {"mass": np.zeros(members.n_rows, np.int64), "is_met": np.zeros(n_words, np.int64)}
    _quantile_rows(query_frame(members, leaves, workers, **fields))
    return found


@inlined
def _weight(work: Frame, span: int, n_rows: int) -> float:
    if work.is_weighted:
        return as_float(work.running[work.start[span] + n_rows] - work.running[work.start[span]])
    return as_float(n_rows)


@inlined
def _mass(work: Frame, span: int, n_rows: int) -> int:
    """Of the first rows of a leaf."""
    return as_int(_weight(work, span, n_rows) * work.scale[span])


@inlined
def _goal(work: Frame, total: int, level: int) -> int:
    return most(1, as_int(as_float(total) * work.levels[level]) - work.slack)


@kernel
def _quantile_rows(work: Frame) -> None:
    for query in range(work.n_queries):
        if is_raised(work.stop):
            return
        n_spans, total, n_rows = find_spans(work, query), 0, 0
        for span in range(n_spans):
            work.scale[span] = work.one / _weight(work, span, work.size[span])
            total, n_rows = total + _mass(work, span, work.size[span]), n_rows + work.size[span]
        found = advance(work.found, query * work.n_levels)
        if n_rows + work.n_words // 4 < _ROWS_PER_SEARCH * n_spans * work.n_levels:
            _add_up(work, n_spans, total, found)
        else:
            for level in range(work.n_levels):
                found[level] = _search(work, n_spans, _goal(work, total, level))


@inlined
def _add_up(work: Frame, n_spans: int, total: int, found: Any) -> None:
    """Give every row its mass, and read the rows in order off a bit for each."""
    for span in range(n_spans):
        rows, before = advance(work.rows, work.start[span]), 0
        for i in range(work.size[span]):
            row, after = rows[i], _mass(work, span, i + 1)
            work.mass[row] += after - before
            work.is_met[row >> 6] |= 1 << (row & 63)
            before = after
    level, mass, goal = 0, 0, _goal(work, total, 0)
    for word in range(work.n_words):
        bits = work.is_met[word]
        while bits:
            row = word << 6 | lowest_bit(bits)
            mass, bits = mass + work.mass[row], bits & (bits - 1)
            work.mass[row] = work.is_met[word] = 0
            while mass >= goal:
                found[level], level = row, level + 1
                goal = _goal(work, total, level) if level < work.n_levels else total + 1


@inlined
def _search(work: Frame, n_spans: int, goal: int) -> int:
    """Halve the range of rows, and with it the part of each leaf that is still in question."""
    first, stop = work.n_rows, 0
    for span in range(n_spans):
        low, high = work.start[span], work.start[span] + work.size[span]
        work.low[span], work.high[span], work.open[span] = low, high, span
        first, stop = least(first, work.rows[low]), most(stop, work.rows[high - 1] + 1)
    n_open, settled = n_spans, 0
    while stop - first > 1:
        middle, mass = (first + stop) >> 1, settled
        _cut_leaves(work, n_open, middle)
        for i in range(n_open):
            span = work.open[i]
            work.before[span] = _mass(work, span, work.cut[span] - work.start[span])
            mass += work.before[span]
        first, stop = (middle, stop) if mass < goal else (first, middle)
        moved, n_tried, n_open = work.low if mass < goal else work.high, n_open, 0
        for i in range(n_tried):
            span = work.open[i]
            moved[span], work.open[n_open] = work.cut[span], span
            is_open = work.low[span] < work.high[span]
            n_open, settled = n_open + is_open, settled + where(is_open, 0, work.before[span])
    return first


@inlined
def _cut_leaves(work: Frame, n_open: int, middle: int) -> None:
    """Find `middle` in each open leaf. The searches go in step, so that their loads overlap."""
    n_searching = 0
    for i in range(n_open):
        span = work.open[i]
        low, high = work.low[span], work.high[span]
        is_below = work.rows[high - 1] < middle
        work.cut[span], work.width[span] = where(is_below, high, low), high - low
        work.searching[n_searching] = span
        n_searching += (work.rows[low] < middle) & (not is_below)
    while n_searching:
        n_tried, n_searching = n_searching, 0
        for i in range(n_tried):
            span = work.searching[i]
            cut, width = work.cut[span], work.width[span]
            for _ in range(2):
                half = width >> 1
                cut, width = where(work.rows[cut + half] < middle, cut + half, cut), width - half
            work.cut[span], work.width[span] = cut + (width == 1), width
            work.searching[n_searching] = span
            n_searching += width > 1
