"""What each row of a node adds to its sums. Specification: backends/array/weigh.py"""

from typing import Any

import numpy as np

from gpuforest.backends.array.weigh import has_real_weights
from gpuforest.backends.numba.compile import inlined, only_if
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import in_lanes, lane_numbers
from gpuforest.backends.numba.machine import least, most
from gpuforest.core.elementwise import as_float, as_int, where
from gpuforest.core.fixed_point import (
    fixed_target,
    fixed_weight,
    rough_weight_scale,
    target_scale,
    weight_scale,
)
from gpuforest.core.records import ROW_MASK, Bag, Target

ONE_ROW = 1 << 32  # a *mass* is n_rows << 32 | weight, so one addition counts both
WEIGHT_MASK = ONE_ROW - 1
_UNMARKED = 2**63 - 1


def or_empty(array: Any, dtype: type) -> Any:
    return np.empty(0, dtype=dtype) if array is None else array


def target_frame(target: Target, bag: Bag) -> Frame:
    return Frame(
        labels=or_empty(target.labels, np.int32),
        n_classes=target.n_classes,
        values=or_empty(target.values, np.float64),
        unit=target.unit,
        weight_unit=target.weight_unit,
        has_real_weights=has_real_weights(target, bag),
        has_row_weights=target.row_weights is not None,
        row_weights=or_empty(target.row_weights, np.float64),
        has_class_weights=bag.class_weights is not None,
        class_weights=or_empty(bag.class_weights, np.float64),
    )


@inlined
def real_weight(target: Frame, entry: int, tree: int) -> float:
    row, weight = entry & ROW_MASK, as_float(entry >> 32)
    if target.has_row_weights:
        weight *= target.row_weights[row]
    if target.has_class_weights:
        weight *= target.class_weights[tree * target.n_classes + target.labels[row]]
    return weight


@only_if("by_classes", False)
def mark_labels(work: Frame, start: int, stop: int, is_marked: bool) -> None:
    """While a subtree grows, an entry's top bit is its label of two, which saves looking it up."""
    entries, labels = work.entries, work.target.labels
    for i in range(start, where(work.target.n_classes > 0, stop, start)):
        if is_marked:
            entries[i] |= as_int(labels[entries[i] & ROW_MASK]) << 63
        else:
            entries[i] &= _UNMARKED


@inlined
def fix_weights(work: Frame, entries: Any, n_rows: int, tree: int) -> float:
    """Return the scale of the weights. If they are real, put their masses into `amounts`."""
    amounts, reals = work.amounts, work.reals
    if not work.target.has_real_weights:
        return 1.0
    heaviest, rough_total = 0.0, 0
    for i in range(n_rows):
        reals[i] = real_weight(work.target, entries[i] & _UNMARKED, tree)
        heaviest = most(heaviest, reals[i])
    scale = rough_weight_scale(heaviest)
    for i in range(n_rows):
        rough_total += fixed_weight(reals[i], scale)
    scale = weight_scale(scale, rough_total)
    for i in range(n_rows):
        amounts[i if work.is_packed else 2 * i] = ONE_ROW | fixed_weight(reals[i], scale)
    return scale


@inlined
def _mass(work: Frame, entries: Any, i: int) -> int:
    if work.target.has_real_weights:
        return as_int(work.amounts[i if work.is_packed else 2 * i])
    return ONE_ROW | (entries[i] & _UNMARKED) >> 32


@inlined
def _put(work: Frame, i: int, mass: int, amount: int) -> None:
    """As one vector, which is how the two are read; or `is_packed`, without the count of rows."""
    if work.is_packed:
        work.amounts[i] = amount << 32 | mass & WEIGHT_MASK
    else:
        pairs = in_lanes(work.amounts, 2)
        pairs[i] = where(lane_numbers(pairs[i]) == 0, mass, amount)


@only_if("by_classes", False, otherwise=(0.0, 0, 0))
def fix_targets(work: Frame, entries: Any, n_rows: int) -> tuple[float, int, int]:
    """Put weight * target into `amounts[2 * i + 1]`.

    Returns the targets' scale, which is 0 for a pure node, and the node's mass and sum.
    """
    reals, target = work.reals, work.target
    mass, total = 0, 0
    if work.is_packed or target.n_classes:
        for i in range(n_rows):
            row_mass = _mass(work, entries, i)
            amount = row_mass & WEIGHT_MASK & entries[i] >> 63
            _put(work, i, row_mass, amount)
            mass += row_mass
            total += amount
        return as_float((total > 0) & (total < mass & WEIGHT_MASK)), mass, total
    lowest, highest = np.inf, -np.inf
    for i in range(n_rows):
        reals[i] = target.values[entries[i] & ROW_MASK]
        lowest, highest = least(reals[i], lowest), most(reals[i], highest)
    scale = target_scale(lowest, highest)
    for i in range(n_rows):
        row_mass = _mass(work, entries, i)
        amount = (row_mass & WEIGHT_MASK) * fixed_target(reals[i], lowest, scale)
        _put(work, i, row_mass, amount)
        mass += row_mass
        total += amount
    return scale if lowest < highest else 0.0, mass, total


@only_if("by_classes", otherwise=(0, 0))
def number_classes(work: Frame, entries: Any, n_rows: int) -> tuple[int, int]:
    """Number the classes present from 0, so that a node's cost does not grow with the others.

    Puts each row's number into `amounts[2 * i + 1]` and each class's weight into `class_total`.
    Returns how many are present, and the node's mass.
    """
    amounts, labels, label_total = work.amounts, work.target.labels, work.label_total
    n_present, mass = 0, 0
    for i in range(n_rows):  # on their own, these cache misses overlap
        _put(work, i, _mass(work, entries, i), labels[entries[i] & ROW_MASK])
    # Listing labels as they come makes each store wait for a load, so large nodes list them after.
    is_large = n_rows > 4 * work.target.n_classes
    for i in range(n_rows):
        row_mass, label = amounts[2 * i], amounts[2 * i + 1]
        if not is_large:
            work.present[n_present] = label
            n_present += label_total[label] == 0
        label_total[label] += row_mass & WEIGHT_MASK
        mass += row_mass
    for label in range(work.target.n_classes * is_large):
        work.present[n_present] = label
        n_present += label_total[label] != 0
    for number in range(n_present):
        label = work.present[number]
        work.class_total[number], work.class_number[label] = label_total[label], number
        label_total[label] = 0
    for i in range(n_rows):
        amounts[2 * i + 1] = work.class_number[amounts[2 * i + 1]]
    return n_present, mass
