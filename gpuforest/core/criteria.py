"""How good a cut is, from the integer sums on its two sides.

A *score* ranks the cuts of one node; a *gain* is the fall in weight * impurity, in the units of
those integers. Each is computed in one fixed order from + - * / alone, so devices agree to the bit.

Two-class Gini is twice the variance of a 0/1 target, so it shares squared error's formulas. Other
class criteria are a sum of one integer `class_term` per class, which can be kept up row by row.
"""

import math

from gpuforest.core.elementwise import (
    Array,
    as_float,
    as_int,
    float_bits,
    float_from_bits,
    formula,
    where,
)

# POISSON needs targets that are not negative. With several outputs, impurity is their mean, and
# BINARY_GINI needs every one of them to have at most two classes.
SQUARED_ERROR, BINARY_GINI, GINI, ENTROPY, POISSON, ABSOLUTE_ERROR = range(6)

ENTROPY_SCALE = 2.0**26  # n log2(n) < 2^36 for a weight below 2^31


def in_fit_units(impurity: float, criterion: int, unit: float) -> float:
    """An impurity of y, as an impurity of `Target.values`, which is what gains are measured in."""
    return impurity / unit / unit if criterion == SQUARED_ERROR else impurity / unit


@formula
def mean_score(weight_left: Array, sum_left: Array, weight_right: Array, sum_right: Array) -> Array:
    """For SQUARED_ERROR and BINARY_GINI. Sums are of weight * target."""
    left, right = as_float(weight_left), as_float(weight_right)
    difference = as_float(sum_left) * right - as_float(sum_right) * left
    return difference * difference / (left * right)


@formula
def mean_gain(criterion: int, score: Array, weight: Array) -> Array:
    return score / as_float(weight) * (2.0 if criterion == BINARY_GINI else 1.0)


@formula
def log2(x: Array) -> Array:
    """For a normal float64, and finite at 0. Libraries' logarithms differ in their last bits."""
    exponent = (float_bits(x * 1.4142135623730951) >> 52) - 1023
    mantissa = float_from_bits(float_bits(x) - (exponent << 52))  # within a factor sqrt(2) of 1
    z = (mantissa - 1.0) / (mantissa + 1.0)
    q = z * z
    series = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    series = 1.0 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * series)))  # atanh(z) / z
    return as_float(exponent) + 2.8853900817779268 * z * series


@formula
def entropy_term(weight: Array) -> Array:
    """weight * log2(weight) in fixed point."""
    x = as_float(weight)
    return as_int(x * log2(x) * ENTROPY_SCALE)


@formula
def poisson_loss(ratio: Array) -> Array:
    """Half the Poisson deviance of `ratio` from 1. It is flat there, so rounding does no harm."""
    return ratio * log2(ratio) * 0.6931471805599453 - (ratio - 1.0)


@formula
def poisson_score(
    weight_left: Array, mean_left: Array, weight_right: Array, mean_right: Array, mean: Array
) -> Array:
    """The gain itself, as the deviance of the sides' means. Neither may predict 0."""
    left = as_float(weight_left) * poisson_loss(mean_left / mean)
    right = as_float(weight_right) * poisson_loss(mean_right / mean)
    return where((mean_left > 0) & (mean_right > 0), (left + right) * mean, -math.inf)


@formula
def class_term(criterion: int, weight: Array) -> Array:
    if criterion == ENTROPY:
        return entropy_term(weight)
    return weight * weight


@formula
def class_score(
    criterion: int, weight_left: Array, terms_left: Array, weight_right: Array, terms_right: Array
) -> Array:
    """For GINI and ENTROPY. Terms are sums of `class_term` over the classes of one side."""
    if criterion == ENTROPY:
        return as_float(
            (terms_left - entropy_term(weight_left)) + (terms_right - entropy_term(weight_right))
        )
    left, right = as_float(weight_left), as_float(weight_right)
    return (as_float(terms_left) * right + as_float(terms_right) * left) / (left * right)


@formula
def class_gain(criterion: int, score: Array, weight: Array, terms: Array) -> Array:
    if criterion == ENTROPY:
        return (score - as_float(terms - entropy_term(weight))) / ENTROPY_SCALE
    return score - as_float(terms) / as_float(weight)


@formula
def real_gain(gain: Array, weight_scale: Array, target_scale: Array) -> Array:
    """Undo the node's fixed point. What float32 would hold as a subnormal becomes 0."""
    real = gain / weight_scale / target_scale / target_scale
    return where(real > 1.2e-38, real, 0.0)
