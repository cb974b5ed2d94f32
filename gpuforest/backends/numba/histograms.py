"""Sum up a node's rows by bin, one candidate to a lane. Specification: backends/array/histograms.py

`scanned` holds the amounts of the rows whose codes are given: for a dense table, all the node's.
Bin -1 holds the missing values. Each scan leaves the sums at zero, and visits few bins that are
empty in every lane, so a node's cost follows its rows.

    histogram[bin][lane][2]     a mass, and a sum of weight * target or the head of a chain
    histogram[bin][lane]        if `is_packed`: the weight of label 1 << 32 | the weight
    cells[bin][class][lane]     a mass
"""

from typing import Any

from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import (
    add_at,
    in_lanes,
    lane_numbers,
    one_lane,
    pair_places,
    pairs_of,
    union_of,
)
from gpuforest.backends.numba.machine import advance, lowest_bit, most
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import as_int, where

RANKED_ROWS = 28  # `rank_bins` compares every pair of rows
_PAST_BINS = 2**30


@inlined
def _codes_of(work: Frame, codes: Any, i: int) -> Any:
    """A row's codes of the candidates that are scanned together."""
    return in_lanes(advance(codes, i * work.n_lanes), work.n_scanned)[0]


@only_if("ranks_bins")
def rank_bins(work: Frame, codes: Any, n_rows: int, origin: Any, shift: Any) -> None:
    """Put into `ranks` codes that order a few rows as their bins do, from 1 to at most n_rows.

    Each lane has its rows in other bins, so together they occupy far more bins than ranks:
        bins 0 41 41 63, 0 7 35 20  ->  ranks 1 2 2 4, 1 2 4 3
    """
    bins, ranks = in_lanes(work.row_bins, work.n_scanned), in_lanes(work.ranks, work.n_scanned)
    for i in range(n_rows):
        code = _codes_of(work, codes, i)
        bins[i] = where(code == MISSING, _PAST_BINS, (code - origin) >> shift)
    for i in range(n_rows):
        rank = origin * 0 + 1
        for j in range(n_rows):
            rank += bins[j] < bins[i]
        ranks[i] = where(bins[i] == _PAST_BINS, MISSING, rank)


@only_if("ranks_bins", otherwise=0)
def last_code_of(work: Frame, codes: Any, n_rows: int, lane: int, last_rank: int) -> int:
    """A lane's highest code among the rows up to this rank."""
    found = 0
    for cell in range(lane, n_rows * work.n_lanes, work.n_lanes):
        found = most(found, where(work.ranks[cell] <= last_rank, codes[cell], 0))
    return found


@only_if("random_cuts", False, otherwise=0)
def add_to_bins(
    work: Frame,
    codes: Any,
    n_used: int,
    n_rows: int,
    origin: Any,
    shift: Any,
    last_bin: int,
    n_dense: int,
) -> int:
    """Returns the mask of bins that may be occupied, if there are at most 64.

    With `n_dense` classes, `cells` is filled. With 0, which needs single lanes, the rows themselves
    are the cells: `chain` links those of one bin, counting from 1.
    """
    width, lane, amounts = work.n_scanned, lane_numbers(origin), work.scanned
    bins, mask = work.histogram, as_int(lane) * 0
    # Where the rows outnumber the bins, too few are empty in every lane to repay the mask.
    has_gaps = last_bin < 64 and (width == 1 or n_rows < last_bin)
    for i in range(n_rows):
        place = most((_codes_of(work, codes, i) - origin) >> shift, -1)
        if has_gaps:
            mask |= 1 << as_int(place & 63)
        place += 1
        if work.is_packed:
            add_at(bins, place * width + lane, amounts[i], n_used)
            continue
        if not work.by_classes:
            pairs = place * width + pair_places(lane)
            add_at(in_lanes(bins, 2), pairs, in_lanes(amounts, 2)[i], n_used)
            continue
        if width == 1:
            bins[2 * one_lane(place, 0)] += amounts[2 * i]
        if width > 1 or n_dense:
            of_class = advance(work.cells, amounts[2 * i + 1] * width)
            add_at(of_class, place * (n_dense * width) + lane, amounts[2 * i], n_used)
        else:
            work.chain[i] = bins[2 * one_lane(place, 0) + 1]
            bins[2 * one_lane(place, 0) + 1] = i + 1
    return where(has_gaps, union_of(mask), -1)


@inlined
def add_to_sides(
    work: Frame, codes: Any, n_rows: int, cut: Any, has_missing: bool, n_dense: int
) -> int:
    """As `add_to_bins` for two bins, of which the first ends at the cut: sums stay in registers.

    The second is needed only where values are missing.
    """
    bins, amounts = in_lanes(work.histogram, work.n_scanned), work.scanned
    for place in range(-has_missing, 1 + has_missing):
        lowest = where(place < 0, MISSING, where(place == 0, MISSING, cut) + 1)
        highest = where(place < 0, MISSING, where(place == 0, cut, 2**31 - 1))
        cells = advance(in_lanes(work.cells, work.n_scanned), (place + 1) * n_dense)
        mass = total = as_int(cut) * 0
        for i in range(n_rows):
            code = as_int(_codes_of(work, codes, i))
            is_in = code <= highest
            if has_missing:
                is_in &= code >= lowest
            if work.by_classes:
                cells[amounts[2 * i + 1]] += where(is_in, amounts[2 * i], 0)
            elif work.is_packed:
                mass += where(is_in, amounts[i], 0)
            else:
                mass += where(is_in, amounts[2 * i], 0)
                total += where(is_in, amounts[2 * i + 1], 0)
        if work.is_packed:
            bins[place + 1] = mass
        else:
            bins[2 * place + 2] = pairs_of(mass, total, 0)
            bins[2 * place + 3] = pairs_of(mass, total, 1)
    return 1 + 2 * has_missing


@inlined
def list_bins(
    work: Frame, codes: Any, n_rows: int, origin: Any, shift: Any, last_bin: int, mask: int
) -> int:
    """Put the bins of values that may be occupied, rising, into `occupied`. Returns how many."""
    occupied, n_occupied = work.occupied, 0
    if last_bin < 64:
        mask &= (2 << last_bin) - 1
        while mask:
            occupied[n_occupied] = lowest_bit(mask)
            n_occupied += 1
            mask &= mask - 1
    elif work.n_scanned > 1 or last_bin < 4 * n_rows:
        for place in range(last_bin + 1):
            occupied[n_occupied] = place
            n_occupied += work.n_scanned > 1 or work.histogram[2 + 2 * place] != 0
    else:
        n_occupied = _list_rare_bins(work, codes, n_rows, origin, shift, last_bin)
    return n_occupied


@only_if("n_scanned", 1, otherwise=0)
def _list_rare_bins(
    work: Frame, codes: Any, n_rows: int, origin: Any, shift: Any, last_bin: int
) -> int:
    """Exact splits have few rows among very many bins, which two levels of bits find."""
    fine, coarse, n_occupied = work.fine_bits, work.coarse_bits, 0
    for i in range(n_rows):
        place = as_int(one_lane(most(_codes_of(work, codes, i) - origin, 0) >> shift, 0))
        fine[place >> 6] |= 1 << (place & 63)
        coarse[place >> 12] |= 1 << ((place >> 6) & 63)
    for group in range((last_bin >> 12) + 1):
        while coarse[group]:
            word = group << 6 | lowest_bit(coarse[group])
            coarse[group] &= coarse[group] - 1
            while fine[word]:
                work.occupied[n_occupied] = word << 6 | lowest_bit(fine[word])
                n_occupied += 1
                fine[word] &= fine[word] - 1
    return n_occupied
