"""The values and impurities of nodes, where they do not follow from the leaves.

They are read off the rows of the finished trees. Monotonic bounds go from the roots down, and are
made from the very values that they clip, so the constraints hold to the last bit.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.bounds import Bounds, hand_down, no_bounds
from gpuforest.backends.array.candidates import codes_at_once, groups_by_size
from gpuforest.backends.array.leaves import Averages, leaf_columns
from gpuforest.backends.array.medians import weighted_medians
from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    running_total,
    scatter,
    sorting_order,
    true_places,
)
from gpuforest.backends.array.weigh import outputs_at, real_weights
from gpuforest.backends.workers import Workers
from gpuforest.core import criteria, records
from gpuforest.core.elementwise import Array, as_float, as_int, float_bits, float_from_bits
from gpuforest.core.forest import ClassLeaves, Forest, Stated
from gpuforest.core.records import ROW_MASK, Bag, Target

# A clipped share is a multiple of 2^-26, and its leaf's weight keeps 27 bits. Their product is
# then exact, so that leaves clipped to one bound predict the same share.
_SHARE_STEPS = 2.0**26
_DROPPED_WEIGHT_BITS = 26
_LEAST_MEAN = 1e-300  # stands in for that of a node of zeros


class _Nodes(NamedTuple):
    """All are (n_nodes,) int64, and count within the batch."""

    place: Array  # among the splits, then the leaves
    first_leaf: Array
    stop_leaf: Array


def with_stated_nodes(
    forest: Forest, target: Target, bag: Bag, criterion: int, leaf_bounds: Array, workers: Workers
) -> Forest:
    """A batch that was just grown on `bag`, with `Forest.stated` and leaves to match."""
    xp = array_namespace(leaf_bounds)
    if target.values is None:  # a leaf's cells say as much as its rows, and are fewer
        y, leaf_bounds = (
            as_float(forest.leaves.label)[None, :],
            running_total(forest.leaves.n_cells),
        )
        weight = forest.leaves.weight / target.weight_unit
    else:
        y = outputs_at(target, bag.entries & ROW_MASK)
        weight = real_weights(target, bag, bag.entries, Segments(xp.asarray(bag.tree_start)).owner)

    levels = list(_levels(forest, workers))
    place = xp.concat([level.place for level in levels])
    start, stop = (xp.empty_like(place) for _ in range(2))
    scatter(start, place, as_int(pick(leaf_bounds, xp.concat([x.first_leaf for x in levels]))))
    scatter(stop, place, as_int(pick(leaf_bounds, xp.concat([x.stop_leaf for x in levels]))))

    by_size, found = sorting_order(stop - start), []
    start, size = pick(start, by_size), pick(stop - start, by_size)
    for group in groups_by_size(size, codes_at_once(size) // y.shape[0]):
        workers.check()
        nodes = Segments.of_sizes(size[group])
        at = nodes.count_from(start[group])
        averages = Averages(nodes, pick(weight, at))
        found.append(_describe(criterion, averages, xp.take(y, at, axis=1), target.unit))
    rank = xp.empty_like(by_size)
    scatter(rank, by_size, xp.arange(rank.shape[0]))
    value, impurity = (
        xp.take(xp.concat(x, axis=-1), rank, axis=-1) for x in zip(*found, strict=True)
    )
    return _restated(forest, target, value, impurity, _bounds(forest, target, levels, value[0, :]))


def _levels(forest: Forest, workers: Workers) -> Iterator[_Nodes]:
    """The roots; then the left children and the right ones of each level's splits."""
    xp, n_splits = array_namespace(forest.branches.feature), forest.n_leaves - forest.n_trees
    leaf_start = xp.asarray(forest.leaf_start)
    first, stop = leaf_start[:-1], leaf_start[1:]
    place = xp.where(stop - first > 1, xp.asarray(forest.split_start[:-1]), n_splits + first)
    nodes = _Nodes(place, first, stop)
    while nodes.place.shape[0]:
        workers.check()
        yield nodes
        nodes = _children(forest, records.select(nodes, true_places(nodes.place < n_splits)))


def _bounds(forest: Forest, target: Target, levels: list[_Nodes], value: Array) -> Bounds:
    """Those of the splits, then the leaves, from their values."""
    xp, n_splits = array_namespace(value), forest.n_leaves - forest.n_trees
    bounds = no_bounds(xp, value.shape[0])
    for parents, children in pairwise(levels if target.monotonic is not None else []):
        split = parents.place[true_places(parents.place < n_splits)]
        sides = children.place[: split.shape[0]], children.place[split.shape[0] :]
        middle = (value[sides[0]] + value[sides[1]]) / 2
        if target.values is None:
            middle = xp.round(middle * _SHARE_STEPS) / _SHARE_STEPS
        direction = pick(target.monotonic, as_int(forest.branches.feature[split]))
        hand_down(bounds, split, sides, direction, middle)
    return bounds


def _children(forest: Forest, splits: _Nodes) -> _Nodes:
    xp, n_splits = array_namespace(splits.place), forest.n_leaves - forest.n_trees
    (place, first, stop), children = splits, forest.branches.children
    left, right = (as_int(pick(children, 2 * place + side)) for side in (0, 1))
    # In preorder the left child follows its parent, and the right one follows that parent by as
    # many as the left child has leaves.
    cut = xp.where(right < 0, stop - 1, first + xp.where(left < 0, 1, right - left + 1))
    left = _Nodes(xp.where(left < 0, n_splits + first, place + 1), first, cut)
    right = _Nodes(xp.where(right < 0, n_splits + cut, place + cut - first), cut, stop)
    return records.join(xp, [left, right])


def _describe(criterion: int, averages: Averages, y: Array, unit: float) -> tuple[Array, Array]:
    """The values (n_targets, n_nodes) in the fit's units, and the impurities in the caller's."""
    nodes, xp, n_targets = averages.nodes, averages.nodes.xp, y.shape[0]
    if criterion == criteria.ABSOLUTE_ERROR:
        medians = [weighted_medians(nodes, y[k, :], averages.weight) for k in range(n_targets)]
        value = xp.stack(medians)
        impurity = averages.mean(xp.abs(y - nodes.spread(value)))[0]
    else:
        value, span = averages.mean(y)
        if criterion == criteria.POISSON:
            mean = nodes.spread(xp.maximum(value, _LEAST_MEAN))
            impurity = averages.mean(criteria.poisson_loss(y / mean))[0] * value
        elif criterion == criteria.SQUARED_ERROR:
            impurity = averages.deviation(y, value, span)
            impurity = impurity * impurity
        elif criterion == criteria.ENTROPY:
            impurity = 0.0 - value * criteria.log2(value) - (1 - value) * criteria.log2(1 - value)
        else:
            impurity = 2 * value * (1 - value)
    total = sum((impurity[k, :] for k in range(1, n_targets)), impurity[0, :]) / n_targets
    with np.errstate(over="ignore"):  # the variance of huge targets is infinite
        return value, total * unit * (unit if criterion == criteria.SQUARED_ERROR else 1.0)


def _restated(
    forest: Forest, target: Target, value: Array, impurity: Array, bounds: Bounds
) -> Forest:
    """From columns that hold the splits, then the leaves."""
    xp, n_splits = array_namespace(value), forest.n_leaves - forest.n_trees
    value = bounds.clip(value) * target.unit
    split_value = value[:, :n_splits]
    if target.values is not None:
        leaves = forest.leaves._replace(mean=leaf_columns(value[:, n_splits:]))
    elif forest.n_outputs == 2:
        leaves = _clip_shares(forest.leaves, Bounds(*(x[n_splits:] for x in bounds)))
        split_value = xp.concat([1 - split_value, split_value])
    else:
        leaves, split_value = forest.leaves, 1 - split_value
    split_value = xp.reshape(leaf_columns(split_value), (n_splits, forest.n_outputs))
    stated = Stated(split_value, impurity[:n_splits], impurity[n_splits:])
    return forest.replaced(leaves=leaves, stated=stated)


def _clip_shares(leaves: ClassLeaves, bounds: Bounds) -> ClassLeaves:
    xp, cells = array_namespace(leaves.weight), Segments.of_sizes(leaves.n_cells)
    first, last = cells.start, cells.stop - 1
    of_0 = xp.where(leaves.label[first] == 0, leaves.weight[first], 0.0)
    of_1 = xp.where(leaves.label[last] == 1, leaves.weight[last], 0.0)
    total = of_0 + of_1
    share = bounds.clip(of_1 / total)
    is_clipped = share != of_1 / total
    bits = float_bits(total) + (1 << (_DROPPED_WEIGHT_BITS - 1))
    total = float_from_bits(bits >> _DROPPED_WEIGHT_BITS << _DROPPED_WEIGHT_BITS)
    of_0 = xp.where(is_clipped, total * (1 - share), of_0)
    of_1 = xp.where(is_clipped, total * share, of_1)
    weight = flat(xp.stack([of_0, of_1], axis=1))
    cell = true_places(weight > 0)
    n_cells = xp.astype(as_int(of_0 > 0) + as_int(of_1 > 0), xp.int32)
    return ClassLeaves(leaves.n_rows, n_cells, xp.astype(cell & 1, xp.int32), weight[cell])
