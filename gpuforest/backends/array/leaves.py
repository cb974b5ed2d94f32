"""Sum up the training rows of each leaf."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, flat, pick, sort_with_order
from gpuforest.backends.array.weigh import outputs_at, real_weights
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


class Averages:
    """Weighted means over the rows of each of some nodes, in the fixed point of a leaf."""

    def __init__(self, nodes: Segments, real_weight: Array) -> None:
        self.nodes, self.scale = nodes, leaf_scale(nodes.max(real_weight), nodes.size)
        self._real_weight, self._row_scale = real_weight, nodes.spread(self.scale)
        self.weight = fixed_weight(real_weight, self._row_scale)
        self.total = nodes.sum(self.weight)

    def mean(self, y: Array) -> tuple[Array, Array]:
        """The mean of `y` along its last axis, and a power of two above its range."""
        nodes = self.nodes
        lowest, highest = nodes.min(y), nodes.max(y)
        span = power_above(highest - lowest)
        fraction = (y - nodes.spread(lowest)) / nodes.spread(span)
        return leaf_mean(lowest, highest, self._sum(fraction), self.total), span

    def deviation(self, y: Array, mean: Array, span: Array) -> Array:
        error = (y - self.nodes.spread(mean)) / self.nodes.spread(span)
        return self.nodes.xp.sqrt(as_float(self._sum(error * error)) / as_float(self.total)) * span

    def _sum(self, fraction: Array) -> Array:
        return self.nodes.sum(fixed_product(self._real_weight, self._row_scale, fraction))


def summarise_leaves(target: Target, bag: Bag, leaf_bounds: Array) -> Leaves:
    xp = array_namespace(leaf_bounds)
    leaves, tree = Segments(leaf_bounds), Segments(xp.asarray(bag.tree_start)).owner
    averages = Averages(leaves, real_weights(target, bag, bag.entries, tree))
    y, n_rows = outputs_at(target, bag.entries & ROW_MASK), xp.astype(leaves.size, xp.int32)

    if target.values is None:
        keys, weight = flat(leaves.owner * target.n_classes + as_int(y)), averages.weight
        if target.n_targets > 1 or xp.any(keys[1:] < keys[:-1]):  # pure leaves are in order
            keys, order = sort_with_order(keys)
            weight = pick(xp.tile(weight, (target.n_targets,)), order)
        cells = Segments.of_equal(keys)
        cell_keys, weight = as_int(keys[cells.start]), cells.sum(weight)
        leaf = cell_keys // target.n_classes
        return ClassLeaves(
            n_rows=n_rows,
            n_cells=xp.astype(Segments.of_equal(leaf).size, xp.int32),
            label=xp.astype(cell_keys - leaf * target.n_classes, xp.int32),
            weight=as_float(weight) / averages.scale[leaf] * target.weight_unit,
        )

    mean, span = averages.mean(y)
    return MeanLeaves(
        n_rows=n_rows,
        weight=as_float(averages.total) / averages.scale * target.weight_unit,
        mean=leaf_columns(mean * target.unit),
        deviation=leaf_columns(averages.deviation(y, mean, span) * target.unit),
    )


def leaf_columns(x: Array) -> Array:
    """From (n_targets, n_leaves) to the contiguous shape that `MeanLeaves` has."""
    xp = array_namespace(x)
    by_leaf = flat(xp.permute_dims(x, (1, 0)))
    return by_leaf if x.shape[0] == 1 else xp.reshape(by_leaf, x.shape[::-1])
