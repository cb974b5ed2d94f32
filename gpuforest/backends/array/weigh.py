"""What each row of a node adds to the sums that score its cuts."""

from itertools import accumulate
from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.medians import ranks_in_nodes
from gpuforest.backends.array.primitives import Segments, pick
from gpuforest.core import fixed_point
from gpuforest.core.criteria import ABSOLUTE_ERROR, POISSON
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.records import ROW_MASK, Bag, Target

_LIGHTEST, _HEAVIEST = 2.0**-400, 2.0**400  # of a product of many outputs' class weights


class Amounts(NamedTuple):
    """The rows of some nodes, node after node, in each node's own fixed point."""

    nodes: Segments
    rows: Array  # (n_entries,) int64
    weight: Array  # (n_entries,) int64
    value: Array  # (n_targets, n_entries) int64; a label within its output, or a fixed-point target
    rank: Array | None  # (n_targets, n_entries) int64; of the value in its node, for medians
    weight_scale: Array  # (n_nodes,) float64
    target_scale: Array  # (n_nodes,) float64
    origin: Array  # (n_targets, n_nodes) float64; the target that a value of 0 stands for
    is_pure: Array  # (n_nodes,) bool

    def of_nodes(self, node: Array) -> "Amounts":
        xp, nodes = self.nodes.xp, Segments.of_sizes(self.nodes.size[node])
        entry = nodes.count_from(self.nodes.start[node])
        by_entry = (None if x is None else xp.take(x, entry, axis=-1) for x in self[1:5])
        return Amounts._make([nodes, *by_entry, *(xp.take(x, node, axis=-1) for x in self[5:])])


def outputs_at(target: Target, rows: Array) -> Array:
    """The labels or values of some rows, as (n_targets, n_rows)."""
    xp, n_targets = array_namespace(rows), target.n_targets
    if n_targets == 1:
        return pick(target.y, rows)[None, :]
    return pick(target.y, rows * n_targets + xp.arange(n_targets)[:, None])


def has_real_weights(target: Target, bag: Bag) -> bool:
    return target.row_weights is not None or bag.class_weights is not None


def real_weights(target: Target, bag: Bag, entries: Array, tree: Array) -> Array:
    """The float64 weight of each entry."""
    xp, rows, weights = array_namespace(entries), entries & ROW_MASK, as_float(entries >> 32)
    if target.row_weights is not None:
        weights = weights * target.row_weights[rows]
    if bag.class_weights is not None and target.labels is not None:
        cells = as_int(tree) * target.n_classes + as_int(outputs_at(target, rows))
        weights = weights * pick(bag.class_weights, cells[0, :])
        for output in range(1, target.n_targets):
            weights = weights * pick(bag.class_weights, cells[output, :])
            weights = xp.minimum(xp.maximum(weights, _LIGHTEST), _HEAVIEST)
    return weights


def weigh(
    target: Target, bag: Bag, criterion: int, entries: Array, nodes: Segments, tree: Array
) -> Amounts:
    xp, rows = array_namespace(entries), entries & ROW_MASK
    weight_scale = target_scale = xp.ones(tree.shape[0], dtype=xp.float64)
    y = outputs_at(target, rows)
    lowest, highest = nodes.min(y), nodes.max(y)

    if target.values is not None:
        # Outputs share the scale of the widest, so that their scores can be added.
        target_scale = xp.min(fixed_point.target_scale(lowest, highest), axis=0)
        origin, row_origin = lowest, nodes.spread(lowest)
        value = fixed_point.fixed_target(y, row_origin, nodes.spread(target_scale))
        if criterion == POISSON:  # which tells a tiny mean from none
            value = xp.maximum(value, as_int(y > row_origin))
    else:
        origin, value = xp.zeros(lowest.shape, dtype=xp.float64), as_int(y)
        if target.class_counts:
            value -= xp.asarray([0, *accumulate(target.class_counts[:-1])])[:, None]

    weight = entries >> 32
    if has_real_weights(target, bag):
        real = real_weights(target, bag, entries, nodes.spread(tree))
        rough_scale = fixed_point.rough_weight_scale(nodes.max(real))
        rough_total = nodes.sum(fixed_point.fixed_weight(real, nodes.spread(rough_scale)))
        weight_scale = fixed_point.weight_scale(rough_scale, rough_total)
        weight = fixed_point.fixed_weight(real, nodes.spread(weight_scale))
    rank = ranks_in_nodes(nodes, value) if criterion == ABSOLUTE_ERROR else None
    is_pure = xp.all(lowest == highest, axis=0)
    return Amounts(nodes, rows, weight, value, rank, weight_scale, target_scale, origin, is_pure)
