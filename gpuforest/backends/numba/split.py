"""Split the nodes of a level. Specification: backends/array/split.py

A node that fits the cache has its whole subtree finished at once, depth first, while its rows are
still there.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba import sparse
from gpuforest.backends.numba.candidates import (
    draw_features,
    find_ranges,
    gather,
    mark_varying,
)
from gpuforest.backends.numba.compile import inlined, kernel, only_if, pasted
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.histograms import (
    RANKED_ROWS,
    add_to_bins,
    add_to_sides,
    last_code_of,
    list_bins,
    rank_bins,
)
from gpuforest.backends.numba.lanes import highest_of, in_lanes, lane_bits, one_lane
from gpuforest.backends.numba.machine import advance, count_bits, is_raised, least, lowest_bit, most
from gpuforest.backends.numba.partition import partition
from gpuforest.backends.numba.random_cuts import draw_cuts
from gpuforest.backends.numba.scan import class_term, scan_classes, scan_means
from gpuforest.backends.numba.weigh import (
    WEIGHT_MASK,
    fix_targets,
    fix_weights,
    mark_labels,
    number_classes,
)
from gpuforest.core.codes import bin_shift
from gpuforest.core.criteria import class_gain, mean_gain, real_gain
from gpuforest.core.elementwise import as_float, as_int, where
from gpuforest.core.keys import LEFT, RIGHT, derive


@kernel
def split_nodes(work: Frame, level: Frame, next_level: Frame) -> int:
    """Append to `work.splits` and fill `next_level`. Returns the latter's number of nodes."""
    stack, rules, n_next = work.stack, work.rules, 0
    for node in range(level.n_nodes):
        start, stop, tree, depth, left_turns, key = _read_node(level, node)
        _write_node(stack, 0, start, stop, tree, depth, left_turns, key)
        n_stacked = 1
        mark_labels(work, start, stop, True)
        while n_stacked and not is_raised(work.stop):
            n_stacked -= 1
            start, stop, tree, depth, left_turns, key = _read_node(stack, n_stacked)
            cut = _split_node(work, start, stop, tree, left_turns, key)
            if cut == start or depth + 1 >= rules.max_depth:
                continue
            # The smaller child goes on top, which bounds the stack by log2(rows).
            for turn in range(2):
                is_left = (cut - start > stop - cut) == (turn == 0)
                first, last = where(is_left, start, cut), where(is_left, cut, stop)
                if last - first < rules.min_rows_split:
                    continue
                if last - first > work.subtree_rows:
                    queue, place = next_level, n_next
                    n_next += 1
                else:
                    queue, place = stack, n_stacked
                    n_stacked += 1
                child_key = derive(key, where(is_left, LEFT, RIGHT))
                turns = left_turns + is_left
                _write_node(queue, place, first, last, tree, depth + 1, turns, child_key)
        mark_labels(work, as_int(level.start[node]), as_int(level.stop[node]), False)
    return n_next


@inlined
def _read_node(level: Frame, node: int) -> tuple[int, int, int, int, int, int]:
    start, stop, tree = (
        as_int(level.start[node]),
        as_int(level.stop[node]),
        as_int(level.tree[node]),
    )
    depth, left_turns = as_int(level.depth[node]), as_int(level.left_turns[node])
    return start, stop, tree, depth, left_turns, level.key[node]


@inlined
def _write_node(
    level: Frame, node: int, start: int, stop: int, tree: int, depth: int, turns: int, key: int
) -> None:
    level.start[node], level.stop[node], level.tree[node] = start, stop, tree
    level.depth[node], level.left_turns[node], level.key[node] = depth, turns, key


@pasted
def _split_node(work: Frame, start: int, stop: int, tree: int, left_turns: int, key: int) -> int:
    """Find, record and make the node's split. Returns its cut, or `start` for a leaf."""
    rules, entries, n_rows = work.rules, advance(work.entries, start), stop - start
    weight_scale = fix_weights(work, entries, n_rows, tree)
    # `total` is the sum of weight * target, or of the class terms.
    if work.by_classes:
        n_present, mass = number_classes(work, entries, n_rows)
        target_scale, total = as_float(n_present > 1), 0
        for number in range(n_present):
            total += class_term(work, work.class_total[number])
    else:
        n_present = 0
        target_scale, mass, total = fix_targets(work, entries, n_rows)
    if target_scale == 0:
        return start

    min_weight = rules.min_weight_fraction * work.tree_weight[tree] * weight_scale
    score, feature, last_left, missing_left, drawn = _best_split(
        work, entries, n_rows, tree, key, n_present, mass, total, min_weight
    )
    if work.by_classes:
        gain = _class_gain(work, score, mass & WEIGHT_MASK, total)
    else:
        gain = mean_gain(rules.criterion, score, mass & WEIGHT_MASK)
    gain = real_gain(gain, weight_scale, target_scale)
    if score == -np.inf or gain < rules.min_gain_fraction * work.tree_weight[tree]:
        return start

    n_left, nearest_left, nearest_right = partition(
        work, entries, n_rows, last_left, missing_left > 0
    )
    splits, split = work.splits, work.n_splits[0]
    work.n_splits[0] += 1
    splits.start[split], splits.cut[split], splits.stop[split] = start, start + n_left, stop
    splits.tree[split], splits.left_turns[split], splits.feature[split] = tree, left_turns, feature
    splits.last_left_code[split], splits.first_right_code[split] = nearest_left, nearest_right
    splits.missing_left[split] = where(missing_left < 0, 2 * n_left > n_rows, missing_left)
    splits.drawn[split], splits.gain[split] = drawn, gain
    return start + n_left


@only_if("by_classes", otherwise=0.0)
def _class_gain(work: Frame, score: float, weight: int, terms: int) -> float:
    return class_gain(work.class_criterion, score, weight, terms)


@pasted
def _best_split(
    work: Frame,
    entries: Any,
    n_rows: int,
    tree: int,
    key: int,
    n_present: int,
    mass: int,
    total: int,
    min_weight: float,
) -> tuple[float, int, int, int, float]:
    """The score, feature, last left code, side of missing values (1 for left, -1 where there are
    none) and drawn threshold of the best split. Its codes are left in `chosen`."""
    rules = work.rules
    mark_varying(work, entries, n_rows)
    sparse.enter_node(work, entries, n_rows)
    n_bins = where(n_rows <= rules.small_node_rows, rules.small_node_bins, rules.max_bins)
    n_bins = least(n_bins, work.most_bins)  # which fits a lane
    # Every feature that varies parts two rows equally well, and ties go to the first.
    n_wanted = where(n_rows == 2, 1, rules.max_features)
    best, feature, last_left, missing_left, drawn = -np.inf, as_int(0), as_int(0), 0, 0.0
    n_looked, n_found = as_int(0), as_int(0)  # a literal 0 would compile callees twice

    while n_found < n_wanted and n_looked < work.n_pooled and not is_raised(work.stop):
        n_drawn, n_looked = draw_features(work, key, tree, n_looked, n_found, n_wanted)
        if n_drawn == 0 and n_found:  # out of looks
            break
        if n_drawn == 0:
            continue
        gather(work, entries, n_rows, tree, n_drawn)
        n_codes = n_rows
        if work.is_sparse:
            n_codes = sparse.gather_stored(work, entries, n_rows, tree, n_present, mass, total)
        varying, missing = find_ranges(work, n_codes, n_drawn)
        n_found += count_bits(varying)
        if varying:
            draw_cuts(work, entries, key, n_codes, n_drawn)
        winner, together = -1, (1 << work.n_scanned) - 1
        for first in range(0, n_drawn, work.n_scanned):
            if varying >> first & together:
                has_missing = missing >> first & together != 0
                score, lane, code, side = _best_cut(
                    work, first, n_drawn - first, n_codes, n_bins, has_missing, n_present, mass,
                    total, min_weight,
                )  # fmt: skip
                if score > best:
                    best, winner, last_left = score, first + lane, code
                    feature, drawn = as_int(work.features[winner]), work.found.drawn[winner]
                    missing_left = where(missing >> winner & 1 != 0, side, -1)
        for i in range(where(work.is_sparse | (winner < 0), 0, n_rows)):
            work.chosen[i] = work.gathered[i * work.n_lanes + winner]

    if best > -np.inf:
        sparse.gather_chosen(work, entries, n_rows, tree, feature)
    return best, feature, last_left, missing_left, drawn


@pasted
def _best_cut(
    work: Frame,
    first: int,
    n_used: int,
    n_rows: int,
    n_bins: int,
    has_missing: bool,
    n_present: int,
    mass: int,
    total: int,
    min_weight: float,
) -> tuple[float, int, int, int]:
    """The score, lane, last left code and side of missing values of the best cut of the
    candidates that are scanned together, from `first` on."""
    found, width = work.found, work.n_scanned
    origin = in_lanes(advance(found.lowest, first), width)[0]
    highest = in_lanes(advance(found.highest, first), width)[0]
    shift = bin_shift(highest - origin, n_bins)
    last_bins = (highest - origin) >> shift
    if work.random_cuts:  # two bins, of which the first ends at the cut
        origin = in_lanes(advance(found.cut, first), width)[0]
        shift, last_bins = shift * 0, shift * 0 + 1
    codes = binned = advance(work.gathered, first)
    is_ranked = work.ranks_bins and n_rows <= RANKED_ROWS and n_rows <= highest_of(last_bins)
    if is_ranked:
        rank_bins(work, codes, n_rows, origin, shift)
        binned, origin, shift = work.ranks, origin * 0 + 1, shift * 0
        last_bins = shift + (n_rows - 1)
    last_bin, n_dense = as_int(highest_of(last_bins)), n_present
    if width == 1 and not work.random_cuts:
        n_dense = where((last_bin + 2) * n_present <= least(2 * n_rows, work.max_cells), n_dense, 0)

    if work.random_cuts or (width > 1 and last_bin <= 1):
        cut = origin + ((1 << shift) - 1)
        mask = add_to_sides(work, binned, n_rows, cut, has_missing, n_dense)
    else:
        mask = add_to_bins(work, binned, n_used, n_rows, origin, shift, last_bin, n_dense)
    n_occupied = list_bins(work, binned, n_rows, origin, shift, last_bin, mask)

    best, best_bin, best_side = as_float(shift) - np.inf, as_int(shift), shift
    for side in range(1 + has_missing):
        keep = side - has_missing  # the last scan clears the sums
        if work.by_classes:
            score, last_left_bin = scan_classes(
                work, n_occupied, side, keep, mass, total, min_weight, n_present, n_dense
            )
        else:
            score, last_left_bin = scan_means(work, n_occupied, side, keep, mass, total, min_weight)
        best_bin = where(score > best, last_left_bin, best_bin)
        best, best_side = most(score, best), where(score > best, side, best_side)

    top = highest_of(best)
    lane = lowest_bit(lane_bits(best == top))
    last_left = where(best_bin == last_bins, highest, origin + ((best_bin + 1) << shift) - 1)
    code = as_int(one_lane(last_left, lane))
    if is_ranked:
        code = last_code_of(work, codes, n_rows, lane, one_lane(best_bin, lane) + 1)
    return top, lane, code, as_int(one_lane(best_side, lane))
