"""Real targets and weights as integers, so that the order of a sum cannot change it.

Scales are powers of two, relative to the node's own range. The bit budget:

    while splitting   a node's weights add up to less than 2^31, and its targets lie in [0, 2^30],
                      so sums of weight * target and of squared weights fit int64.
                      Whole-number weights (bootstrap counts) are taken as they are.
    in a leaf         each sum is scaled on its own to less than 2^62.

A positive weight never rounds to 0. Rounding up adds at most 2 a row to a total scaled to 2^30,
which is where the limit on a tree's rows comes from.
"""

from gpuforest.core.elementwise import (
    Array,
    as_float,
    as_int,
    float_bits,
    float_from_bits,
    formula,
    where,
)

MAX_TREE_ROWS = 2**29 - 1
MAX_TREE_WEIGHT = 2**31 - 1


@formula
def power_above(x: Array) -> Array:
    """The least power of two above `x` >= 0, and at least 2^-900 so that scales stay finite."""
    exponent = float_bits(x) >> 52
    return float_from_bits(where(exponent < 123, 123, exponent + 1) << 52)


@formula
def bit_length(n: Array) -> Array:
    """As `int.bit_length`, for 0 <= n < 2^53."""
    return where(n > 0, (float_bits(as_float(n)) >> 52) - 1022, 0)


@formula
def target_scale(lowest: Array, highest: Array) -> Array:
    return 2.0**30 / power_above(highest - lowest)


@formula
def fixed_target(target: Array, lowest: Array, scale: Array) -> Array:
    return as_int((target - lowest) * scale + 0.5)


@formula
def rough_weight_scale(heaviest: Array) -> Array:
    """A first scale, under which the weights can be added to find `weight_scale`."""
    return 2.0**31 / power_above(heaviest)


@formula
def weight_scale(rough_scale: Array, rough_total: Array) -> Array:
    return rough_scale * (2.0**30 / power_above(as_float(rough_total)))


@formula
def fixed_weight(weight: Array, scale: Array) -> Array:
    rounded = as_int(weight * scale + 0.5)
    return where(rounded > 0, rounded, 1)


@formula
def leaf_scale(heaviest: Array, n_rows: Array) -> Array:
    return 2.0**62 / power_above(as_float(n_rows)) / power_above(heaviest)


@formula
def fixed_product(weight: Array, scale: Array, fraction: Array) -> Array:
    """A row's part in a leaf's weighted sum of `fraction`, which lies in [0, 1]."""
    return as_int(weight * scale * fraction + 0.5)


@formula
def leaf_mean(lowest: Array, highest: Array, weighted_sum: Array, weight: Array) -> Array:
    """The mean of a leaf's targets, from their fractions of `power_above` its range."""
    mean = lowest + as_float(weighted_sum) / as_float(weight) * power_above(highest - lowest)
    return where(mean < highest, mean, highest)
