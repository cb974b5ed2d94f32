"""Draw a threshold between a node's values, and find the last code that is not above it.

Specification: backends/array/random_cuts.py

Values lie in tables of their own, where each look-up may miss the cache. A large node makes three
in a row, through a guide. Small nodes are too many for that, so they read their rows' values from
a copy of the table that is decoded, and stay in the cache as their codes do.
"""

from typing import Any

import numpy as np

from gpuforest.backends import host_memory
from gpuforest.backends.numba.candidates import drawn_features
from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.guide import fill_guide, search_step, stretch_of
from gpuforest.backends.numba.lanes import highest_of, in_lanes, pick
from gpuforest.backends.numba.machine import advance, least, most
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MISSING, between
from gpuforest.core.elementwise import as_float, as_int, where
from gpuforest.core.fixed_point import bit_length
from gpuforest.core.keys import FIRST_CUT, derive, uniform
from gpuforest.core.records import ROW_MASK, Rules, Table

FEW_ROWS = 64
_FEW_LOOKUPS = 8  # without the decoded copy, only nodes this small read each row's value
_CACHED_VALUES = 2**16


def make_guides(table: Table, workers: Workers) -> Frame:
    """Feature f's guide starts at `counts[first_code[f] + 2 * f]`."""
    guides = Frame(
        first_code=table.first_code,
        lowest=table.lowest,
        n_features=table.n_features,
        counts=np.empty(len(table.lowest) + 2 * table.n_features, dtype=np.int32),
        origin=np.empty(table.n_features),
        scale=np.empty(table.n_features),
    )
    workers = workers.for_cells(len(table.lowest))
    shares = runs(table.n_features, table.n_features, workers.n_threads)
    workers.map(lambda share: _fill_guides(guides, share.start, share.stop), shares)
    return guides


def decode(table: Table, rules: Rules, workers: Workers) -> Frame:
    """The value of each cell's code, in `size` bytes: 4 where that is exact, and 0 for no copy."""
    n_rows = table.n_rows if _repays_decoding(table, rules) else 0
    lowest = table.lowest if n_rows else table.lowest[:_CACHED_VALUES]
    with np.errstate(over="ignore"):
        singles = lowest.astype(np.float32)
    lowest = singles if np.array_equal(singles, lowest) else lowest
    by_size = {4: np.empty(0, dtype=np.float32), 8: np.empty(0)}
    values = by_size[lowest.itemsize] = np.empty((n_rows, table.n_features), dtype=lowest.dtype)
    if isinstance(table.codes, np.ndarray):  # also for no rows: a small fit compiles for a large
        work = Frame(codes=table.codes, first_code=table.first_code, lowest=lowest, values=values)
        workers, widths = workers.for_cells(values.size), (table.n_features, table.codes.shape[1])
        shares = runs(n_rows, n_rows, workers.n_threads) or [slice(0, 0)]
        workers.map(lambda rows: _decode(work, rows.start, rows.stop, *widths), shares)
    return Frame(size=lowest.itemsize if n_rows else 0, singles=by_size[4], doubles=by_size[8])


def _repays_decoding(table: Table, rules: Rules) -> bool:
    is_by_row = isinstance(table.codes, np.ndarray) and table.codes.flags.c_contiguous
    fewest_rows = max(table.n_rows >> min(rules.max_depth, 63), rules.min_rows_split)
    n_bytes = 8 * table.n_rows * table.n_features
    return (
        is_by_row
        and table.categories is None
        and _CACHED_VALUES < len(table.lowest) <= table.n_rows * table.n_features
        and fewest_rows <= FEW_ROWS
        and (n_bytes <= host_memory.UNASKED_BYTES or 8 * n_bytes <= host_memory.free_bytes())
    )


@kernel
def _decode(work: Frame, start: int, stop: int, n_features: int, width: int) -> None:
    for row in range(start, stop):
        for feature in range(n_features):
            code = work.codes[row * width + feature]
            value = work.lowest[where(code == MISSING, 0, work.first_code[feature] + code - 1)]
            work.values[row * n_features + feature] = where(code == MISSING, np.nan, value)


@kernel
def _fill_guides(guides: Frame, first_feature: int, stop_feature: int) -> None:
    for feature in range(first_feature, stop_feature):
        first, stop = guides.first_code[feature], guides.first_code[feature + 1]
        guide, lowest = advance(guides.counts, first + 2 * feature), advance(guides.lowest, first)
        guides.origin[feature], guides.scale[feature] = fill_guide(guide, lowest, stop - first)


@only_if("random_cuts")
def draw_cuts(work: Frame, entries: Any, key: int, n_codes: int, n_drawn: int) -> None:
    """Give each lane of `found` its `drawn` threshold and its `cut`."""
    found, guides, decoded, n = work.found, work.guides, work.decoded, work.n_lanes
    feature = drawn_features(work, n_drawn)
    lowest, highest = in_lanes(found.lowest, n)[0], in_lanes(found.highest, n)[0]
    fraction, first = uniform(derive(key, FIRST_CUT + feature)), pick(guides.first_code, feature)
    base = where(highest == MISSING, 0, first) - 1  # such a feature may have no values at all
    if n_codes <= where(decoded.size > 0, FEW_ROWS, _FEW_LOOKUPS):
        codes, values = in_lanes(work.gathered, n), in_lanes(found.values, n)
        low, high = fraction + np.inf, fraction - np.inf
        for i in range(n_codes):
            if decoded.size == 4:
                value = as_float(pick(_row(guides, decoded.singles, entries[i]), feature))
            elif decoded.size == 8:
                value = pick(_row(guides, decoded.doubles, entries[i]), feature)
            else:
                value = where(codes[i] == MISSING, np.nan, _value(guides, base, codes[i] + 0))
            values[i], low, high = value, least(value, low), most(value, high)
        drawn, cut = between(low, high, fraction), lowest
        for i in range(n_codes):
            cut = where(values[i] <= drawn, most(cut, codes[i]), cut)
    else:
        drawn = between(_value(guides, base, lowest), _value(guides, base, highest), fraction)
        origin, scale = pick(guides.origin, feature), pick(guides.scale, feature)
        n_values = pick(guides.first_code, feature + 1) - first
        stretch = first + 2 * feature + as_int(stretch_of(drawn, origin, scale, n_values))
        cut, last = pick(guides.counts, stretch), pick(guides.counts, stretch + 1)
        # Three steps cover most stretches, and a loop of one length is well predicted.
        step = 1 << bit_length(highest_of(last - cut) >> 1 | 2)
        while step:
            cut = search_step(guides.lowest, base, drawn, cut, last, step)
            step >>= 1
    in_lanes(found.drawn, n)[0], in_lanes(found.cut, n)[0] = drawn, cut


@inlined
def _row(guides: Frame, values: Any, entry: int) -> Any:
    return advance(values, (entry & ROW_MASK) * guides.n_features)


@inlined
def _value(guides: Frame, base: Any, code: Any) -> Any:
    return pick(guides.lowest, base + most(code, MISSING + 1))
