"""Histogram one candidate and score its cuts. Specification: backends/array/scan.py

`scanned` holds the amounts of the rows whose codes are given: for a dense table, all the node's.
A histogram has two int64 per bin: a mass, and a sum of weight * target or the head of a chain of
class cells. Bin -1 holds the missing values. Only occupied bins are visited, and each scan leaves
the histogram empty, so a node's cost follows its rows.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import add_pair, advance, least, lowest_bit, most
from gpuforest.backends.numba.weigh import WEIGHT_MASK
from gpuforest.core.codes import MISSING
from gpuforest.core.criteria import ENTROPY, class_score, entropy_term, mean_score
from gpuforest.core.elementwise import as_float, as_int, where

N_TABLED_TERMS = 4096
TABLED_TERMS = entropy_term(np.arange(N_TABLED_TERMS, dtype=np.int64))


@inlined
def bin_of(code: int, origin: int, shift: int, last_bin: int) -> int:
    return where(code == MISSING, -1, least(most(code - origin, 0) >> shift, last_bin))


@only_if("by_classes", False, otherwise=0)
def add_rows(
    work: Frame, codes: Any, n_rows: int, origin: int, shift: int, last_bin: int, is_plain: bool
) -> int:
    """Fill the histogram from (mass, sum) amounts. Returns the mask of bins, modulo 64.

    `is_plain` says that every code lies in the range of the bins.
    """
    bins, amounts, mask = advance(work.histogram, 2), work.scanned, 0
    for i in range(n_rows):
        code = as_int(codes[i])
        place = (code - origin) >> shift if is_plain else bin_of(code, origin, shift, last_bin)
        add_pair(advance(bins, 2 * place), advance(amounts, 2 * i))
        mask |= 1 << (place & 63)
    return mask


@only_if("random_cuts", otherwise=0)
def add_to_sides(
    work: Frame, codes: Any, n_rows: int, last_left: int, has_missing: bool, mass: int, total: int
) -> int:
    """`add_rows` for one cut: the sums stay in vector registers."""
    low, sum_low = _sums_up_to(work, codes, n_rows, last_left)
    missing, sum_missing = _sums_up_to(work, codes, n_rows * has_missing, MISSING)
    bins = advance(work.histogram, 2)
    bins[-2], bins[-1] = missing, sum_missing
    bins[0], bins[1] = low - missing, sum_low - sum_missing
    bins[2], bins[3] = mass - low, total - sum_low
    return as_int(low != missing) | as_int(low != mass) << 1


@inlined
def _sums_up_to(work: Frame, codes: Any, n_rows: int, last_code: int) -> tuple[int, int]:
    mass, total = 0, 0
    for i in range(n_rows):
        is_in = -as_int(codes[i] <= last_code)
        mass += work.scanned[2 * i] & is_in
        total += work.scanned[2 * i + 1] & is_in
    return mass, total


@only_if("by_classes", otherwise=0)
def add_class_rows(
    work: Frame, codes: Any, n_rows: int, origin: int, shift: int, last_bin: int, n_dense: int
) -> int:
    """Fill the histogram from (mass, class) amounts. Returns the mask of bins, modulo 64.

    With `n_dense` classes, `cells` holds each bin's weight of each class. With 0, the rows
    themselves are the cells: `chain` links those of one bin, counting from 1.
    """
    bins, amounts, mask = advance(work.histogram, 2), work.scanned, 0
    cells = advance(work.cells, n_dense)
    for i in range(n_rows):
        place = bin_of(as_int(codes[i]), origin, shift, last_bin)
        bins[2 * place] += amounts[2 * i]
        if n_dense:
            cells[place * n_dense + amounts[2 * i + 1]] += amounts[2 * i] & WEIGHT_MASK
        else:
            work.chain[i] = bins[2 * place + 1]
            bins[2 * place + 1] = i + 1
        mask |= 1 << (place & 63)
    return mask


@inlined
def list_bins(
    work: Frame, codes: Any, n_rows: int, origin: int, shift: int, last_bin: int, mask: int
) -> int:
    """Put the occupied bins of values, rising, into `occupied`. Returns how many."""
    occupied, n_occupied = work.occupied, 0
    if last_bin < 64:
        mask &= ~(as_int(work.histogram[2 + 2 * 63] == 0) << 63)  # bin -1 sets that bit too
        while mask:
            occupied[n_occupied] = lowest_bit(mask)
            n_occupied += 1
            mask &= mask - 1
    elif last_bin < 4 * n_rows:
        for place in range(last_bin + 1):
            occupied[n_occupied] = place
            n_occupied += work.histogram[2 + 2 * place] != 0
    else:  # exact splits: few rows among very many bins, found through two levels of bits
        fine, coarse = work.fine_bits, work.coarse_bits
        for i in range(n_rows):
            place = most(bin_of(as_int(codes[i]), origin, shift, last_bin), 0)
            fine[place >> 6] |= 1 << (place & 63)
            coarse[place >> 12] |= 1 << ((place >> 6) & 63)
        for group in range((last_bin >> 12) + 1):
            while coarse[group]:
                word = group << 6 | lowest_bit(coarse[group])
                coarse[group] &= coarse[group] - 1
                while fine[word]:
                    occupied[n_occupied] = word << 6 | lowest_bit(fine[word])
                    n_occupied += 1
                    fine[word] &= fine[word] - 1
    return n_occupied


@inlined
def is_allowed(left: int, right: int, min_rows: int, min_weight: float) -> bool:
    """May a node be cut into these two masses?"""
    lightest = least(left & WEIGHT_MASK, right & WEIGHT_MASK)
    return (least(left, right) >> 32 >= min_rows) & (as_float(lightest) >= min_weight)


@only_if("by_classes", False, otherwise=(0.0, 0))
def scan_means(
    work: Frame, n_occupied: int, missing_left: int, mass: int, total: int, min_weight: float
) -> tuple[float, int]:
    """The best score and its last left bin, with missing values on the given side."""
    bins, min_rows = advance(work.histogram, 2), work.rules.min_rows_leaf
    is_limited = (min_rows > 1) | (min_weight > 0)
    left, sum_left = bins[-2] * missing_left, bins[-1] * missing_left
    n_cuts = n_occupied - ((bins[-2] == 0) | missing_left)
    best, best_bin = -np.inf, 0
    for j in range(n_cuts):
        place = work.occupied[j]
        left += bins[2 * place]
        sum_left += bins[2 * place + 1]
        right = mass - left
        score = mean_score(left & WEIGHT_MASK, sum_left, right & WEIGHT_MASK, total - sum_left)
        if is_limited and not is_allowed(left, right, min_rows, min_weight):
            continue
        best_bin = where(score > best, place, best_bin)
        best = most(score, best)
    return best, best_bin


@only_if("by_classes", otherwise=0)
def tabled_term(work: Frame, weight: int) -> int:
    """`class_term`, with small entropy terms looked up."""
    if work.rules.criterion != ENTROPY:
        return weight * weight
    return work.tabled_terms[weight] if weight < N_TABLED_TERMS else entropy_term(weight)


@only_if("by_classes", otherwise=(0.0, 0))
def scan_classes(
    work: Frame,
    n_occupied: int,
    missing_left: int,
    mass: int,
    terms: int,
    min_weight: float,
    n_present: int,
    n_dense: int,
) -> tuple[float, int]:
    """As `scan_means`. `terms` is the sum of the node's class terms."""
    bins, cells, amounts = advance(work.histogram, 2), advance(work.cells, n_dense), work.scanned
    class_left, class_total, rules = work.class_left, work.class_total, work.rules
    for number in range(n_present):
        class_left[number] = 0
    left, terms_left, terms_right = 0, 0, terms
    n_cuts = n_occupied - ((bins[-2] == 0) | missing_left)
    best, best_bin = -np.inf, 0
    for j in range(-missing_left, n_cuts):
        place = work.occupied[j] if j >= 0 else -1
        left += bins[2 * place]
        if n_dense:
            terms_left, terms_right = 0, 0
            for number in range(n_dense):
                class_left[number] += cells[place * n_dense + number]
                terms_left += tabled_term(work, class_left[number])
                terms_right += tabled_term(work, class_total[number] - class_left[number])
        link = bins[2 * place + 1]
        while link:
            number = amounts[2 * link - 1]
            before, total = class_left[number], class_total[number]
            after = before + (amounts[2 * link - 2] & WEIGHT_MASK)
            terms_left += tabled_term(work, after) - tabled_term(work, before)
            terms_right += tabled_term(work, total - after) - tabled_term(work, total - before)
            class_left[number] = after
            link = work.chain[link - 1]
        right = mass - left
        if j >= 0 and is_allowed(left, right, rules.min_rows_leaf, min_weight):
            score = class_score(
                rules.criterion, left & WEIGHT_MASK, terms_left, right & WEIGHT_MASK, terms_right
            )
            best_bin = where(score > best, place, best_bin)
            best = most(score, best)
    return best, best_bin


@inlined
def clear(work: Frame, n_occupied: int, last_bin: int, n_dense: int) -> None:
    bins = advance(work.histogram, 2)
    bins[-2], bins[-1] = 0, 0
    for j in range(n_occupied):
        place = work.occupied[j]
        bins[2 * place], bins[2 * place + 1] = 0, 0
    for cell in range((last_bin + 2) * n_dense):
        work.cells[cell] = 0
