"""Find the best cut of each node of a group, among those of its candidates."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.candidates import MISSING_BIN, Candidates
from gpuforest.backends.array.histograms import (
    DenseHistogram,
    Histogram,
    RareBinHistogram,
    SortedHistogram,
    TwoBinHistogram,
)
from gpuforest.backends.array.primitives import Segments, pick, true_places
from gpuforest.backends.array.scores import Scores, Sides, score_cuts
from gpuforest.core import criteria
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.records import Rules, Target

_CELLS_PER_ROW = 1.5  # up to here a dense histogram is the quicker
_CLASSES_PER_CELL = 3  # so many classes cost about as much as the rest of a cell
_ROWS_PER_MASKED_SUM = 12
_ROWS_PER_RARE_ROW = 6


class Limits(NamedTuple):
    """What each node asks of its children. All are (n_nodes,) float64."""

    min_weight: Array  # in the node's fixed point
    lower: Array  # bounds on their predictions, where the feature is monotonic
    upper: Array


class Cuts(NamedTuple):
    """The best cut of each node. All are (n_nodes,)."""

    score: Array  # float64; -inf where no cut is allowed
    gain: Array  # float64, in the node's fixed point
    feature: Array  # int64
    last_left_bin: Array  # int64
    missing_left: Array  # bool
    middle: Array  # float64; between the two sides' predictions, where the feature is monotonic


def best_cuts(target: Target, rules: Rules, found: Candidates, bins: Array, limits: Limits) -> Cuts:
    """Ties go to the earlier candidate, then to sending missing values right, then to the lower
    bin."""
    xp = found.amounts.nodes.xp
    n_bins = int(xp.max(bins)) + 1
    if not found.looks.has_missing:
        return _scan(target, rules, found, bins, n_bins, limits, missing_left=False)[0]
    missing_last = xp.where(bins == MISSING_BIN, n_bins, bins)
    right, right_look = _scan(target, rules, found, missing_last, n_bins + 1, limits, False)
    left, left_look = _scan(target, rules, found, bins + 1, n_bins + 1, limits, True)
    left_wins = xp.where(
        left.score == right.score, left_look < right_look, left.score > right.score
    )
    return Cuts(*(xp.where(left_wins, a, b) for a, b in zip(left, right, strict=True)))


def _scan(
    target: Target,
    rules: Rules,
    found: Candidates,
    bins: Array,
    n_bins: int,
    limits: Limits,
    missing_left: bool,
) -> tuple[Cuts, Array]:
    """The best cuts with missing values, if any, in the first or last bin; and their looks."""
    xp = found.amounts.nodes.xp
    n_classes = target.class_counts or (target.n_classes,) * target.n_targets
    histogram = _histogram(rules, found.amounts.nodes, bins, n_bins, max(n_classes))
    sides = _sides(rules, found, histogram, limits, missing_left)

    with np.errstate(all="ignore"):  # cuts with an empty side are scored too
        first = score_cuts(rules.criterion, sides, 0, n_classes[0])
        score, gains, allowed, middle = first.score, [first.gain], sides.allowed, None
        for output in range(1, target.n_targets):
            more = score_cuts(rules.criterion, sides, output, n_classes[output])
            score = score + more.score
            gains.append(more.gain)
        if target.monotonic is not None:
            is_monotonic, middle = _check_order(target, found, histogram.cuts, first, limits)
            allowed = allowed & is_monotonic
        score = xp.where(allowed, score, -xp.inf)

    look, column = _first_best(histogram.cuts, score)
    cut = look * histogram.cuts.n_elements + column
    best = pick(score, cut)
    # A gain is a multiple of the score, less a part that only depends on the node.
    gain = gains[0](best)
    for other in gains[1:]:
        gain = gain + other(xp.zeros_like(best))
    last_left_bin = as_int(pick(histogram.bin, cut if histogram.bin.shape[0] > 1 else column))
    cuts = Cuts(
        score=best,
        gain=gain / target.n_targets,
        feature=pick(found.looks.feature, look * best.shape[0] + xp.arange(best.shape[0])),
        last_left_bin=last_left_bin - int(missing_left),
        missing_left=xp.full(best.shape, missing_left),
        middle=xp.zeros_like(best) if middle is None else pick(middle, cut),
    )
    return cuts, look


def _histogram(
    rules: Rules, nodes: Segments, bins: Array, n_bins: int, n_classes: int
) -> Histogram:
    n_cells = float(nodes.n_segments * n_bins)
    if rules.criterion in (criteria.GINI, criteria.ENTROPY):
        n_cells *= max(1, n_classes / _CLASSES_PER_CELL)
    if rules.criterion == criteria.ABSOLUTE_ERROR or n_cells > _CELLS_PER_ROW * nodes.n_elements:
        return SortedHistogram(nodes, bins, n_bins)
    if n_bins == 2 and _ROWS_PER_RARE_ROW * int(nodes.xp.count_nonzero(bins)) <= bins.size:
        return RareBinHistogram(nodes, bins)
    if n_bins == 2 and nodes.n_elements >= _ROWS_PER_MASKED_SUM * nodes.n_segments:
        return TwoBinHistogram(nodes, bins)
    return DenseHistogram(nodes, bins, n_bins)


def _sides(
    rules: Rules, found: Candidates, histogram: Histogram, limits: Limits, missing_left: bool
) -> Sides:
    amounts, cuts = found.amounts, histogram.cuts
    xp, weight_left = cuts.xp, histogram.left_sums(amounts.weight)
    node_weight = weight_left[0, :][cuts.stop - 1]
    weight_right = cuts.spread(node_weight) - weight_left

    allowed = (weight_right > 0) & cuts.spread(found.taken)
    if histogram.is_cut is not None:
        allowed &= histogram.is_cut
    if missing_left:
        allowed &= histogram.bin > 0
    if rules.min_rows_leaf > 1:
        n_left = histogram.left_sums(xp.ones_like(amounts.weight))
        n_right = cuts.spread(amounts.nodes.size) - n_left
        allowed &= xp.minimum(n_left, n_right) >= rules.min_rows_leaf
    if rules.min_weight_fraction:
        allowed &= as_float(xp.minimum(weight_left, weight_right)) >= cuts.spread(limits.min_weight)
    return Sides(amounts, histogram, node_weight, weight_left, weight_right, allowed)


def _check_order(
    target: Target, found: Candidates, cuts: Segments, scores: Scores, limits: Limits
) -> tuple[Array, Array]:
    """Which cuts keep to the monotonic constraints, and the mean of each one's predictions."""
    xp, amounts = cuts.xp, found.amounts
    direction = cuts.spread(as_float(pick(target.monotonic, found.looks.feature)))
    origin, scale = cuts.spread(amounts.origin[0, :]), cuts.spread(amounts.target_scale)
    left, right = (origin + side / scale for side in scores.predictions())
    is_within = (xp.minimum(left, right) >= cuts.spread(limits.lower)) & (
        xp.maximum(left, right) <= cuts.spread(limits.upper)
    )
    return (direction == 0) | (is_within & ((left - right) * direction <= 0)), (left + right) / 2


def _first_best(cuts: Segments, score: Array) -> tuple[Array, Array]:
    """The look and the column of each node's highest score: the earliest look, then column."""
    xp, n_columns = cuts.xp, cuts.n_elements
    column_best = xp.max(score, axis=0)
    is_top = column_best == cuts.spread(cuts.max(column_best))
    column = true_places(is_top)
    look = as_int(xp.argmax(xp.take(score, column, axis=1), axis=0))
    cut = Segments.of_sizes(cuts.sum(is_top)).min(look * n_columns + column)
    return cut // n_columns, cut % n_columns
