"""What each row of a node adds to the sums that score its cuts."""

from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments
from gpuforest.core import fixed_point
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.records import ROW_MASK, Bag, Target


class Amounts(NamedTuple):
    """The rows of some nodes, node after node, in each node's own fixed point."""

    rows: Array  # (n_entries,) int64
    weight: Array  # (n_entries,) int64
    value: Array  # (n_entries,) int64; a label, or a fixed-point target
    weight_scale: Array  # (n_nodes,) float64
    target_scale: Array  # (n_nodes,) float64
    is_pure: Array  # (n_nodes,) bool


def has_real_weights(target: Target, bag: Bag) -> bool:
    return target.row_weights is not None or bag.class_weights is not None


def real_weights(target: Target, bag: Bag, entries: Array, tree: Array) -> Array:
    """The float64 weight of each entry."""
    rows, weights = entries & ROW_MASK, as_float(entries >> 32)
    if target.row_weights is not None:
        weights = weights * target.row_weights[rows]
    if bag.class_weights is not None and target.labels is not None:
        weights = weights * bag.class_weights[as_int(tree), as_int(target.labels[rows])]
    return weights


def weigh(target: Target, bag: Bag, entries: Array, nodes: Segments, tree: Array) -> Amounts:
    xp = array_namespace(entries)
    rows = entries & ROW_MASK
    weight_scale = target_scale = xp.ones(tree.shape[0], dtype=xp.float64)

    if target.values is not None:
        y = target.values[rows]
        lowest, highest = nodes.min(y), nodes.max(y)
        target_scale = fixed_point.target_scale(lowest, highest)
        value = fixed_point.fixed_target(y, nodes.spread(lowest), nodes.spread(target_scale))
    else:
        value = as_int(xp.take(target.labels, rows))
        lowest, highest = nodes.min(value), nodes.max(value)

    weight = entries >> 32
    if has_real_weights(target, bag):
        real = real_weights(target, bag, entries, nodes.spread(tree))
        rough_scale = fixed_point.rough_weight_scale(nodes.max(real))
        rough_total = nodes.sum(fixed_point.fixed_weight(real, nodes.spread(rough_scale)))
        weight_scale = fixed_point.weight_scale(rough_scale, rough_total)
        weight = fixed_point.fixed_weight(real, nodes.spread(weight_scale))
    return Amounts(rows, weight, value, weight_scale, target_scale, lowest == highest)
