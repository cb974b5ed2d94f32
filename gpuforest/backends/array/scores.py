"""Score every cut of a histogram under each criterion of `core/criteria.py`.

A cut's score is the sum of its outputs' scores, and its gain is the mean of their gains.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.histograms import Histogram, SortedHistogram, Term
from gpuforest.backends.array.medians import Ranked, Runs, absolute_errors, upper_medians
from gpuforest.backends.array.packed import PackedSums
from gpuforest.backends.array.primitives import flat, is_on_host, pick, scatter, true_places
from gpuforest.backends.array.weigh import Amounts
from gpuforest.core import criteria
from gpuforest.core.elementwise import Array, as_float, indexable
from gpuforest.core.records import Target

_TABLED_TERMS = 2**16


class Sides(NamedTuple):
    """The two sides of the cuts of a group of nodes. Arrays are laid out as its cuts."""

    amounts: Amounts
    histogram: Histogram
    sums: PackedSums  # of the `summed_columns`
    node_weight: Array  # (n_nodes,) int64
    weight_left: Array  # int64
    weight_right: Array  # int64
    allowed: Array  # bool; scores elsewhere mean nothing


class Scores(NamedTuple):
    """What one output makes of the cuts."""

    score: Array  # float64; -inf where the criterion forbids the cut
    gain: Callable[[Array], Array]  # from one score for each node, in the nodes' fixed point
    predictions: Callable[[], tuple[Array, Array]]  # each side's mean or median `Amounts.value`


def summed_columns(target: Target, criterion: int, amounts: Amounts) -> list[Array]:
    """Each row's weight, and where means are needed, its weight * value in each output."""
    has_means = criterion in (criteria.SQUARED_ERROR, criteria.BINARY_GINI, criteria.POISSON)
    has_means |= target.monotonic is not None and criterion != criteria.ABSOLUTE_ERROR
    outputs = range(target.n_targets if has_means else 0)
    return [amounts.weight, *(amounts.weight * amounts.value[output, :] for output in outputs)]


def score_cuts(criterion: int, sides: Sides, output: int, n_classes: int) -> Scores:
    if criterion == criteria.ABSOLUTE_ERROR:
        return _by_medians(sides, output)
    if criterion == criteria.POISSON:
        return _by_deviance(sides, output)
    if criterion in (criteria.GINI, criteria.ENTROPY):
        return _by_classes(criterion, sides, output, n_classes)
    left, right = sums = _sums(sides, output)
    return Scores(
        criteria.mean_score(sides.weight_left, left, sides.weight_right, right),
        lambda score: criteria.mean_gain(criterion, score, sides.node_weight),
        lambda: _means(sides, *sums),
    )


def _sums(sides: Sides, output: int) -> tuple[Array, Array]:
    """Of weight * value, on the left and on the right."""
    return sides.sums.sides(1 + output)


def _means(sides: Sides, sum_left: Array, sum_right: Array) -> tuple[Array, Array]:
    left, right = as_float(sides.weight_left), as_float(sides.weight_right)
    return as_float(sum_left) / left, as_float(sum_right) / right


def _by_classes(criterion: int, sides: Sides, output: int, n_classes: int) -> Scores:
    amounts, histogram = sides.amounts, sides.histogram
    term = _class_term(criterion, sides.node_weight)
    label = amounts.value[output, :]
    left, right, terms = histogram.class_terms(term, label, n_classes, amounts.weight)
    if criterion == criteria.ENTROPY:  # `class_score`, with the terms that may be tabled
        score = as_float((left - term(sides.weight_left)) + (right - term(sides.weight_right)))
    else:
        score = criteria.class_score(criterion, sides.weight_left, left, sides.weight_right, right)
    return Scores(
        score,
        lambda score: criteria.class_gain(criterion, score, sides.node_weight, terms),
        lambda: _means(sides, *_sums(sides, output)),
    )


def _class_term(criterion: int, node_weight: Array) -> Term:
    may_look_up = criterion == criteria.ENTROPY and is_on_host(node_weight)
    if may_look_up and indexable(node_weight).max() < _TABLED_TERMS:
        return partial(pick, entropy_terms())
    return partial(criteria.class_term, criterion)


@cache
def entropy_terms() -> Array:
    return criteria.entropy_term(np.arange(_TABLED_TERMS, dtype=np.int64))


def _by_deviance(sides: Sides, output: int) -> Scores:
    amounts, spread = sides.amounts, sides.histogram.spread
    left, right = means = _means(sides, *_sums(sides, output))
    total = sides.sums.whole[1 + output]
    origin = amounts.origin[output, :] * amounts.target_scale
    origin, mean = spread(origin), spread(origin + as_float(total) / as_float(sides.node_weight))
    score = criteria.poisson_score(
        sides.weight_left, origin + left, sides.weight_right, origin + right, mean
    )
    return Scores(score, lambda score: score * amounts.target_scale, lambda: means)


def _by_medians(sides: Sides, output: int) -> Scores:
    amounts, histogram, nodes = sides.amounts, sides.histogram, sides.amounts.nodes
    assert isinstance(histogram, SortedHistogram)
    assert amounts.rank is not None
    xp, order = nodes.xp, flat(histogram.order)
    rows = Ranked(
        tag=pick((amounts.rank[output, :] << 32) | amounts.weight, order),
        product=pick(amounts.weight * amounts.value[output, :], order),
    )

    # The left side of each allowed cut, its right side, and each whole node.
    cut = true_places(flat(sides.allowed))
    column, n_cuts = cut % nodes.n_elements, int(cut.shape[0])
    node, line = pick(nodes.owner, column), cut - column
    weights = pick(sides.weight_left, cut), pick(sides.weight_right, cut), sides.node_weight
    runs = Runs(
        start=xp.concat([line + pick(nodes.start, node), cut + 1, nodes.start]),
        stop=xp.concat([cut + 1, line + pick(nodes.stop, node), nodes.stop]),
        weight=xp.concat(weights),
    )
    left, right, whole = slice(0, n_cuts), slice(n_cuts, 2 * n_cuts), slice(2 * n_cuts, None)
    error, lower = absolute_errors(rows, runs)

    def at_cuts(x: Array) -> Array:
        matrix = xp.zeros(order.shape[0], dtype=xp.float64)
        scatter(matrix, cut, as_float(x))
        return xp.reshape(matrix, sides.allowed.shape)

    def medians() -> tuple[Array, Array]:
        twice = lower + upper_medians(rows, runs)
        return at_cuts(twice[left]) / 2, at_cuts(twice[right]) / 2

    score = at_cuts(pick(error[whole], node) - error[left] - error[right])
    return Scores(score, lambda score: score * amounts.target_scale, medians)
