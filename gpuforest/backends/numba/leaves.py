"""Sum up the training rows of each leaf. Specification: backends/array/leaves.py"""

import math

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import least, most
from gpuforest.backends.numba.weigh import real_weight, target_frame
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.fixed_point import (
    fixed_product,
    fixed_weight,
    leaf_mean,
    leaf_scale,
    power_above,
)
from gpuforest.core.forest import ClassLeaves, Leaves, MeanLeaves
from gpuforest.core.records import ROW_MASK, Bag, Target


def summarise_leaves(target: Target, bag: Bag, leaf_bounds: Array) -> Leaves:
    n_rows = np.diff(leaf_bounds)
    n_leaves = len(n_rows)
    source = Frame(
        target=target_frame(target, bag),
        entries=bag.entries,
        tree_start=bag.tree_start,
        bounds=leaf_bounds,
        n_leaves=n_leaves,
    )
    if target.values is not None:
        means = MeanLeaves(n_rows, *(np.empty(n_leaves) for _ in range(3)))
        _mean_leaves(source, Frame(**means._asdict()))
        return means
    max_cells = min(len(bag.entries), n_leaves * target.n_classes) + 1
    n_cells, label = np.empty_like(n_rows), np.empty(max_cells, dtype=np.int32)
    weight, label_total = np.empty(max_cells), np.zeros(target.n_classes, dtype=np.int64)
    cells = Frame(n_cells=n_cells, label=label, weight=weight, label_total=label_total)
    n_found = _class_leaves(source, cells)
    return ClassLeaves(n_rows, n_cells, label[:n_found], weight[:n_found].copy())


@inlined
def _scale(source: Frame, start: int, stop: int, tree: int) -> float:
    heaviest = 0.0
    for position in range(start, stop):
        heaviest = most(real_weight(source.target, source.entries[position], tree), heaviest)
    return leaf_scale(heaviest, stop - start)


@kernel
def _class_leaves(source: Frame, leaves: Frame) -> int:
    target, labels, label_total = source.target, leaves.label, leaves.label_total
    tree, n_cells = 0, 0
    for leaf in range(source.n_leaves):
        start, stop, first = as_int(source.bounds[leaf]), as_int(source.bounds[leaf + 1]), n_cells
        tree += start >= source.tree_start[tree + 1]
        # Whole numbers add up exactly at any scale.
        scale = _scale(source, start, stop, tree) if target.has_real_weights else 1.0
        for position in range(start, stop):
            entry = source.entries[position]
            label = target.labels[entry & ROW_MASK]
            labels[n_cells] = label
            n_cells += label_total[label] == 0
            label_total[label] += fixed_weight(real_weight(target, entry, tree), scale)
        for cell in range(first + 1, n_cells):  # an insertion sort
            while cell > first and labels[cell - 1] > labels[cell]:
                labels[cell - 1], labels[cell] = labels[cell], labels[cell - 1]
                cell -= 1
        for cell in range(first, n_cells):
            leaves.weight[cell] = as_float(label_total[labels[cell]]) / scale * target.weight_unit
            label_total[labels[cell]] = 0
        leaves.n_cells[leaf] = n_cells - first
    return n_cells


@kernel
def _mean_leaves(source: Frame, leaves: Frame) -> None:
    target, entries, tree = source.target, source.entries, 0
    for leaf in range(source.n_leaves):
        start, stop = as_int(source.bounds[leaf]), as_int(source.bounds[leaf + 1])
        tree += start >= source.tree_start[tree + 1]
        scale, lowest, highest, total = _scale(source, start, stop, tree), np.inf, -np.inf, 0
        for position in range(start, stop):
            y = target.values[entries[position] & ROW_MASK]
            lowest, highest = least(y, lowest), most(y, highest)
            total += fixed_weight(real_weight(target, entries[position], tree), scale)
        mean, deviation = lowest, 0.0
        if lowest < highest:
            span, weighted_sum, squares = power_above(highest - lowest), 0, 0
            for position in range(start, stop):
                weight = real_weight(target, entries[position], tree)
                fraction = (target.values[entries[position] & ROW_MASK] - lowest) / span
                weighted_sum += fixed_product(weight, scale, fraction)
            mean = leaf_mean(lowest, highest, weighted_sum, total)
            for position in range(start, stop):
                weight = real_weight(target, entries[position], tree)
                error = (target.values[entries[position] & ROW_MASK] - mean) / span
                squares += fixed_product(weight, scale, error * error)
            deviation = math.sqrt(as_float(squares) / as_float(total)) * span
        leaves.weight[leaf] = as_float(total) / scale * target.weight_unit
        leaves.mean[leaf], leaves.deviation[leaf] = mean * target.unit, deviation * target.unit
