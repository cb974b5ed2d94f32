"""Weighted medians of many runs of one array at once.

The search is a wavelet matrix's, built as it is descended.
For each bit of the ranks, from the highest, the rows with a 0 move in order to the front. A run
then falls into two runs, and goes on in the one that holds its median:

    ranks   2 [0 3 1] 2   ->   [0 1] | 2 [3] 2

So all cuts of a node of n rows take O(n log n).
"""

from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import (
    Segments,
    pick,
    running_total,
    scatter,
    sort_with_order,
    true_places,
)
from gpuforest.core.elementwise import Array, as_int

_LOW_HALF = 0xFFFFFFFF


class Runs(NamedTuple):
    """Runs of a `Ranked` array, each within one node. All are (n_runs,) int64."""

    start: Array
    stop: Array
    weight: Array


class Ranked(NamedTuple):
    """Rows in a node's fixed point. Both are (n_rows,) int64."""

    tag: Array  # rank << 32 | weight
    product: Array  # weight * value


def ranks_in_nodes(nodes: Segments, value: Array) -> Array:
    """How many distinct values of its node lie below each of (n_targets, n_entries)."""
    xp = nodes.xp
    keys, order = sort_with_order((nodes.owner << 31) | value)
    rises = xp.zeros(value.shape, dtype=xp.int64)
    rises[:, 1:] = as_int(keys[:, 1:] != keys[:, :-1])
    n_rises = xp.cumulative_sum(rises, axis=1)
    n_rises -= nodes.spread(xp.take(n_rises, nodes.start, axis=1))
    rank = xp.empty(value.shape[0] * nodes.n_elements, dtype=xp.int64)
    scatter(rank, order + xp.arange(value.shape[0])[:, None] * nodes.n_elements, n_rises)
    return xp.reshape(rank, value.shape)


def absolute_errors(rows: Ranked, runs: Runs) -> tuple[Array, Array]:
    """Each run's least sum of weight * |value - m|, and the lowest m that gives it."""
    total = running_total(rows.product)
    half = (runs.weight + 1) >> 1
    median, weight_short, sum_below = _descend(rows, runs, half)
    weight_below = half - weight_short
    error = pick(total, runs.stop) - pick(total, runs.start) - 2 * sum_below
    return error - (runs.weight - 2 * weight_below) * median, median


def upper_medians(rows: Ranked, runs: Runs) -> Array:
    """The highest m that gives each run its least error."""
    return _descend(rows, runs, (runs.weight >> 1) + 1)[0]


def _descend(rows: Ranked, runs: Runs, wanted: Array) -> tuple[Array, Array, Array]:
    """The least value at which a run's weight reaches `wanted`; how far the lower values fall
    short of that; and the sum of their products."""
    xp = array_namespace(wanted)
    (tag, product), start, stop = rows, runs.start, runs.stop
    sum_below = xp.zeros_like(wanted)
    for bit in reversed(range(32, int(xp.max(tag)).bit_length())):
        is_low = ((tag >> bit) & 1) - 1  # all ones or none, as masks do not branch
        # The weight of the low rows so far in the upper half, and their number in the lower.
        tallies, sums = running_total((tag << 32 | 1) & is_low), running_total(product & is_low)
        low = true_places(is_low != 0)
        order, n_low = xp.concat([low, true_places(is_low == 0)]), int(low.shape[0])
        tag, product = pick(tag, order), pick(product, order)

        before, through = pick(tallies, start), pick(tallies, stop)
        low_weight = (through - before) >> 32
        goes_high = (low_weight - wanted) >> 63
        wanted = wanted - (low_weight & goes_high)
        sum_below += (pick(sums, stop) - pick(sums, start)) & goes_high
        start, stop = (
            n_before + ((end - (n_before << 1) + n_low) & goes_high)
            for end, n_before in [(start, before & _LOW_HALF), (stop, through & _LOW_HALF)]
        )
    return pick(product, start) // (pick(tag, start) & _LOW_HALF), wanted, sum_below


def weighted_medians(nodes: Segments, y: Array, weight: Array) -> Array:
    """The median of each node's float64 `y` under int64 weights.

    Where the lower values weigh exactly half, it lies midway between two.
    """
    xp = nodes.xp
    by_value = xp.argsort(y, stable=False)
    order = pick(by_value, sort_with_order(pick(nodes.owner, by_value))[1])
    so_far = nodes.running_sum(pick(weight, order))
    rest = nodes.spread(so_far[nodes.stop - 1]) - so_far
    lower, upper = (nodes.start + nodes.sum(x) for x in (so_far < rest, so_far <= rest))
    return (pick(y, pick(order, lower)) + pick(y, pick(order, upper))) / 2
