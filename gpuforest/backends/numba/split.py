"""Split the nodes of a level. Specification: backends/array/split.py

A node that fits the cache has its whole subtree finished at once, depth first, while its rows are
still there.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba import scan, sparse
from gpuforest.backends.numba.candidates import (
    draw_cuts,
    draw_features,
    gather,
    keep_varying,
    mark_varying,
)
from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, is_raised, least
from gpuforest.backends.numba.partition import partition
from gpuforest.backends.numba.weigh import WEIGHT_MASK, fix_targets, fix_weights, number_classes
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
            total += scan.tabled_term(work, work.class_total[number])
    else:
        n_present = 0
        target_scale, mass, total = fix_targets(work, entries, n_rows)
    if target_scale == 0:
        return start

    min_weight = rules.min_weight_fraction * work.tree_weight[tree] * weight_scale
    score, feature, last_left, missing_left, drawn, slot = _best_split(
        work, entries, n_rows, tree, key, n_present, mass, total, min_weight
    )
    if work.by_classes:
        gain = class_gain(rules.criterion, score, mass & WEIGHT_MASK, total)
    else:
        gain = mean_gain(rules.criterion, score, mass & WEIGHT_MASK)
    gain = real_gain(gain, weight_scale, target_scale)
    if score == -np.inf or gain < rules.min_gain_fraction * work.tree_weight[tree]:
        return start

    codes = advance(work.gathered, slot * n_rows)
    n_left, nearest_left, nearest_right = partition(
        work, entries, codes, n_rows, last_left, missing_left > 0
    )
    splits, split = work.splits, work.n_splits[0]
    work.n_splits[0] += 1
    splits.start[split], splits.cut[split], splits.stop[split] = start, start + n_left, stop
    splits.tree[split], splits.left_turns[split], splits.feature[split] = tree, left_turns, feature
    splits.last_left_code[split], splits.first_right_code[split] = nearest_left, nearest_right
    splits.missing_left[split] = where(missing_left < 0, 2 * n_left > n_rows, missing_left)
    splits.drawn[split], splits.gain[split] = drawn, gain
    return start + n_left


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
) -> tuple[float, int, int, int, float, int]:
    """The score, feature, last left code, side of missing values (1 for left, -1 where there are
    none) and drawn threshold of the best split, and the slot of `gathered` that has its codes."""
    rules, found = work.rules, work.found
    mark_varying(work, entries, n_rows)
    sparse.enter_node(work, entries, n_rows)
    n_bins = where(n_rows <= rules.small_node_rows, rules.small_node_bins, rules.max_bins)
    # Every feature that varies parts two rows equally well, and ties go to the first.
    n_wanted = where(n_rows == 2, 1, rules.max_features)
    n_slots = least(work.n_gathered // n_rows, work.max_slots)
    best, best_feature, last_left, missing_left, best_drawn, best_slot = -np.inf, 0, 0, 0, 0.0, 0
    n_looked, n_found = as_int(0), as_int(0)  # a literal 0 would compile callees twice

    while n_found < n_wanted and n_looked < work.n_pooled and not is_raised(work.stop):
        n_before = n_looked
        n_drawn, n_looked = draw_features(work, key, tree, n_looked, n_found, n_wanted, n_slots)
        if n_looked == n_before:
            break
        gather(work, entries, n_rows, tree, n_drawn)
        best_slot = where(best_slot < n_drawn, -1, best_slot)
        n_codes = n_rows
        if work.is_sparse and n_drawn:
            n_codes = sparse.gather_stored(work, entries, n_rows, tree, n_present, mass, total)
        n_varying = keep_varying(work, n_codes, n_drawn)
        n_found += n_varying
        draw_cuts(work, key, n_codes, n_varying)
        for j in range(n_varying):
            slot, origin, highest = found.slot[j], found.lowest[j], found.highest[j]
            codes, has_missing = advance(work.gathered, slot * n_codes), found.has_missing[j] != 0
            shift = bin_shift(highest - origin, n_bins)
            last_bin = (highest - origin) >> shift
            if work.random_cuts:
                origin, shift, last_bin = found.cut[j], 0, 1
            score, last_left_bin, side = _best_cut(
                work, codes, n_codes, origin, shift, last_bin, has_missing, n_present, mass, total,
                min_weight,
            )  # fmt: skip
            if score > best:
                best, best_feature, best_drawn, best_slot = (
                    score,
                    found.feature[j],
                    found.drawn[j],
                    slot,
                )
                last_left = origin + ((last_left_bin + 1) << shift) - 1
                last_left = where(last_left_bin == last_bin, highest, last_left)
                missing_left = where(has_missing, side, -1)

    if (best_slot < 0 or work.is_sparse) and best > -np.inf:  # its codes are no longer there
        work.features[0], best_slot = best_feature, 0
        gather(work, entries, n_rows, tree, as_int(1))
        sparse.gather_all(work, entries, n_rows, tree, best_feature)
    return best, best_feature, last_left, missing_left, best_drawn, best_slot


@pasted
def _best_cut(
    work: Frame,
    codes: Any,
    n_rows: int,
    origin: int,
    shift: int,
    last_bin: int,
    has_missing: bool,
    n_present: int,
    mass: int,
    total: int,
    min_weight: float,
) -> tuple[float, int, int]:
    """The score, last left bin and side of missing values of one candidate's best cut."""
    n_cells = (last_bin + 2) * n_present
    n_dense = where(work.by_classes & (n_cells <= least(2 * n_rows, work.max_cells)), n_present, 0)
    if work.by_classes:
        mask = scan.add_class_rows(work, codes, n_rows, origin, shift, last_bin, n_dense)
    elif work.random_cuts:
        mask = scan.add_to_sides(work, codes, n_rows, origin, has_missing, mass, total)
    else:
        mask = scan.add_rows(work, codes, n_rows, origin, shift, last_bin, not has_missing)
    n_occupied = scan.list_bins(work, codes, n_rows, origin, shift, last_bin, mask)

    best, best_bin, best_side = -np.inf, 0, 0
    for side in range(1 + has_missing):
        if work.by_classes:
            score, last_left_bin = scan.scan_classes(
                work, n_occupied, side, mass, total, min_weight, n_present, n_dense
            )
        else:
            score, last_left_bin = scan.scan_means(work, n_occupied, side, mass, total, min_weight)
        if score > best:
            best, best_bin, best_side = score, last_left_bin, side
    scan.clear(work, n_occupied, last_bin, n_dense)
    return best, best_bin, best_side
