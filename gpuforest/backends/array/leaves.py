"""Sum up the training rows of each leaf."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, sorting_order
from gpuforest.backends.array.weigh import real_weights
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
    xp = array_namespace(leaf_bounds)
    leaves = Segments(leaf_bounds)
    rows = bag.entries & ROW_MASK
    real = real_weights(target, bag, bag.entries, Segments(xp.asarray(bag.tree_start)).owner)
    scale = leaf_scale(leaves.max(real), leaves.size)
    row_scale = leaves.spread(scale)
    weight = fixed_weight(real, row_scale)
    n_rows = xp.astype(leaves.size, xp.int32)

    if target.values is None:
        keys = leaves.owner * target.n_classes + as_int(xp.take(target.labels, rows))
        order = sorting_order(keys)
        cells = Segments.of_equal(keys[order])
        cell_keys = keys[order[cells.start]]
        leaf = cell_keys // target.n_classes
        return ClassLeaves(
            n_rows=n_rows,
            n_cells=xp.astype(Segments.of_equal(leaf).size, xp.int32),
            label=xp.astype(cell_keys % target.n_classes, xp.int32),
            weight=as_float(cells.sum(weight[order])) / scale[leaf] * target.weight_unit,
        )

    y = target.values[rows]
    lowest, highest, total = leaves.min(y), leaves.max(y), leaves.sum(weight)
    span = power_above(highest - lowest)
    fraction = (y - leaves.spread(lowest)) / leaves.spread(span)
    mean = leaf_mean(lowest, highest, leaves.sum(fixed_product(real, row_scale, fraction)), total)
    error = (y - leaves.spread(mean)) / leaves.spread(span)
    squares = as_float(leaves.sum(fixed_product(real, row_scale, error * error)))
    return MeanLeaves(
        n_rows=n_rows,
        weight=as_float(total) / scale * target.weight_unit,
        mean=mean * target.unit,
        deviation=xp.sqrt(squares / as_float(total)) * span * target.unit,
    )
