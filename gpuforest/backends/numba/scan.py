"""Score the cuts of a node's histograms, and clear them. Specification: backends/array/scan.py

Each lane has a candidate of its own. A bin that is empty in a lane repeats that lane's last score,
which then loses the tie.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import in_lanes, of_pairs, pick
from gpuforest.backends.numba.machine import advance, least, most, shift_down
from gpuforest.backends.numba.weigh import WEIGHT_MASK
from gpuforest.core.criteria import ENTROPY, class_score, entropy_term, mean_score
from gpuforest.core.elementwise import as_float, as_int, where

N_TABLED_TERMS = 4096
TABLED_TERMS = entropy_term(np.arange(N_TABLED_TERMS, dtype=np.int64))


@inlined
def _is_allowed(left: Any, right: Any, min_rows: int, min_weight: float) -> Any:
    """May a node be cut into these two masses?"""
    lightest = least(left & WEIGHT_MASK, right & WEIGHT_MASK)
    return (least(left, right) >> 32 >= min_rows) & (as_float(lightest) >= min_weight)


@only_if("by_classes", False, otherwise=(0.0, 0))
def scan_means(
    work: Frame,
    n_occupied: int,
    missing_left: int,
    keep: int,
    mass: int,
    total: int,
    min_weight: float,
) -> tuple[Any, Any]:
    """Each lane's best score and its last left bin, with missing values on the given side.

    `keep` is -1 where another scan follows, and else 0.
    """
    min_rows, weight = work.rules.min_rows_leaf, mass & WEIGHT_MASK
    is_limited = not work.is_packed and (min_rows > 1) | (min_weight > 0)
    left, sum_left = _take_bin(work, as_int(-1), keep)
    left, sum_left = left & -missing_left, sum_left & -missing_left
    best, best_bin = as_float(left * 0) - np.inf, left * 0
    for j in range(n_occupied):
        place = work.occupied[j]
        more, sum_more = _take_bin(work, place, keep)
        left, sum_left = left + more, sum_left + sum_more
        # Without AVX-512 converting is slow, so what floats hold exactly is subtracted as floats.
        # An empty side gives NaN, which is never the best.
        weight_left = as_float(left & WEIGHT_MASK)
        if work.is_packed:
            ones = as_float(shift_down(left, 32))
            score = mean_score(weight_left, ones, weight - weight_left, total - ones)
        else:
            score = mean_score(weight_left, sum_left, weight - weight_left, total - sum_left)
        if is_limited:
            score = where(_is_allowed(left, mass - left, min_rows, min_weight), score, -np.inf)
        best, best_bin = most(score, best), where(score > best, place, best_bin)
    return best, best_bin


@inlined
def _take_bin(work: Frame, place: int, keep: int) -> tuple[Any, Any]:
    """A bin's masses and sums. If they are packed, both are in either."""
    bins = in_lanes(work.histogram, work.n_scanned)
    if work.is_packed:
        packed = bins[place + 1]
        bins[place + 1] = packed & keep
        return packed, packed
    early, late = bins[2 * place + 2], bins[2 * place + 3]
    bins[2 * place + 2], bins[2 * place + 3] = early & keep, late & keep
    return of_pairs(early, late, 0), of_pairs(early, late, 1)


@only_if("by_classes", otherwise=0)
def class_term(work: Frame, weight: int) -> int:
    """That of `core`, with small entropy terms looked up."""
    if work.class_criterion != ENTROPY:
        return weight * weight
    return work.tabled_terms[weight] if weight < N_TABLED_TERMS else entropy_term(weight)


@inlined
def _class_terms(work: Frame, masses: Any, class_weight: int) -> Any:
    """`class_term` in lanes, of parts of a class."""
    weights = masses & WEIGHT_MASK
    if work.class_criterion != ENTROPY:
        return weights * weights
    if class_weight < N_TABLED_TERMS:
        return pick(work.tabled_terms, weights)
    return entropy_term(weights)


@only_if("by_classes", otherwise=(0.0, 0))
def scan_classes(
    work: Frame,
    n_occupied: int,
    missing_left: int,
    keep: int,
    mass: int,
    terms: int,
    min_weight: float,
    n_present: int,
    n_dense: int,
) -> tuple[Any, Any]:
    """As `scan_means`. `terms` is the sum of the node's class terms."""
    cells = advance(in_lanes(work.cells, work.n_scanned), n_dense)
    class_left, rules = in_lanes(work.class_left, work.n_scanned), work.rules
    for number in range(n_present):
        class_left[number] = 0
    left = terms_left = best_bin = class_left[0]
    terms_right, best = left + terms, as_float(left) - np.inf
    for j in range(-missing_left, n_occupied):
        place = work.occupied[j] if j >= 0 else -1
        if work.n_scanned > 1 or n_dense:
            left = terms_left = terms_right = left * 0
            for number in range(n_dense):
                cell, weight = cells[place * n_dense + number], work.class_total[number]
                cells[place * n_dense + number] = cell & keep
                so_far = class_left[number] = class_left[number] + cell
                left += so_far
                terms_left += _class_terms(work, so_far, weight)
                terms_right += _class_terms(work, weight - so_far, weight)
        more, more_left, more_right = _take_chain(work, place, keep, n_dense)
        left, terms_left, terms_right = (
            left + more,
            terms_left + more_left,
            terms_right + more_right,
        )
        right = mass - left
        score = class_score(
            work.class_criterion, left & WEIGHT_MASK, terms_left, right & WEIGHT_MASK, terms_right
        )
        is_better = _is_allowed(left, right, rules.min_rows_leaf, min_weight) & (score > best)
        is_better &= j >= 0
        best, best_bin = where(is_better, score, best), where(is_better, place, best_bin)
    return best, best_bin


@only_if("n_scanned", 1, otherwise=(0, 0, 0))
def _take_chain(work: Frame, place: int, keep: int, n_dense: int) -> tuple[int, int, int]:
    """Move a bin's chained rows left. Returns their mass, and the change in each side's terms."""
    pair, amounts = advance(work.histogram, 2 + 2 * place), work.scanned
    mass, link, terms_left, terms_right = where(n_dense > 0, 0, pair[0]), pair[1], 0, 0
    pair[0], pair[1] = pair[0] & keep, link & keep
    while link:
        number = amounts[2 * link - 1]
        before, total = work.class_left[number], work.class_total[number]
        after = work.class_left[number] = before + (amounts[2 * link - 2] & WEIGHT_MASK)
        terms_left += class_term(work, after) - class_term(work, before)
        terms_right += class_term(work, total - after) - class_term(work, total - before)
        link = work.chain[link - 1]
    return mass, terms_left, terms_right
