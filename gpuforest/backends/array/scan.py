"""Find the best cut of each node of a group, among those of its candidates."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.histograms import (
    DenseHistogram,
    FewBinHistogram,
    Histogram,
    SortedHistogram,
)
from gpuforest.backends.array.packed import PackedSums
from gpuforest.backends.array.primitives import Segments, pick
from gpuforest.backends.array.scores import Scores, Sides, score_cuts, summed_columns
from gpuforest.backends.array.stored import Cells, StoredHistogram
from gpuforest.backends.array.weigh import Amounts
from gpuforest.core import criteria
from gpuforest.core.elementwise import Array, as_float
from gpuforest.core.records import Rules, Target

MISSING_BIN = -1  # values fill the bins from 0 up

_CELLS_PER_ROW = 1.5  # up to here a dense histogram is the quicker
_CLASSES_PER_CELL = 3  # so many classes cost about as much as the rest of a cell
_FEW_BINS = 12


class Lines(NamedTuple):
    """The binned candidates of a group of nodes. Each node has one on every line."""

    bins: Array  # (n_lines, n_entries) int8 or int32
    taken: Array  # (n_lines, n_nodes) bool; only these are scored
    has_missing: bool
    feature: Array | None = None  # (n_lines, n_nodes) int64; for monotonic constraints
    cells: Cells | None = None  # where `bins` are those of a sparse table's cells


class Limits(NamedTuple):
    """What each node asks of its children. All are (n_nodes,) float64."""

    min_weight: Array  # in the node's fixed point
    lower: Array  # bounds on their predictions, where the feature is monotonic
    upper: Array


class Cuts(NamedTuple):
    """The best cut of each node. All are (n_nodes,)."""

    score: Array  # float64; -inf where no cut is allowed
    gain: Array  # float64, in the node's fixed point
    line: Array  # int64
    last_left_bin: Array  # int64
    missing_left: Array  # bool
    middle: Array  # float64; between the two sides' predictions, where the feature is monotonic


def best_cuts(target: Target, rules: Rules, amounts: Amounts, lines: Lines, limits: Limits) -> Cuts:
    """Ties go to the earlier line, then to sending missing values right, then to the lower bin."""
    xp, bins = amounts.nodes.xp, lines.bins
    n_bins = max(1, int(xp.max(bins)) + 1)

    def scan(bins: Array, n_bins: int, missing_left: bool) -> Cuts:
        histogram = _histogram(
            target, rules, amounts.nodes, lines._replace(bins=bins), max(2, n_bins)
        )
        sides = _sides(target, rules, amounts, histogram, lines.taken, limits, missing_left)
        with np.errstate(all="ignore"):  # cuts with an empty side are scored too
            return _scan(target, rules, sides, lines, limits, missing_left)

    if not lines.has_missing:
        return scan(bins, n_bins, missing_left=False)
    right = scan(xp.where(bins == MISSING_BIN, n_bins, bins), n_bins + 1, missing_left=False)
    left = scan(bins + 1, n_bins + 1, missing_left=True)
    is_tie = left.score == right.score
    left_wins = xp.where(is_tie, left.line < right.line, left.score > right.score)
    return Cuts(*(xp.where(left_wins, a, b) for a, b in zip(left, right, strict=True)))


def _scan(
    target: Target, rules: Rules, sides: Sides, lines: Lines, limits: Limits, missing_left: bool
) -> Cuts:
    """The best cuts with missing values, if any, in the first or last bin."""
    xp, n_classes = sides.amounts.nodes.xp, _n_classes(target)
    first = score_cuts(rules.criterion, sides, 0, n_classes[0])
    score, gains, allowed, middle = first.score, [first.gain], sides.allowed, None
    for output in range(1, target.n_targets):
        more = score_cuts(rules.criterion, sides, output, n_classes[output])
        score = score + more.score
        gains.append(more.gain)
    if target.monotonic is not None:
        direction = pick(target.monotonic, lines.feature)
        is_monotonic, middle = _check_order(direction, sides, first, limits)
        allowed = allowed & is_monotonic
    score = xp.where(allowed, score, -xp.inf)

    winners = sides.histogram.winners(score)
    best = pick(score, winners.place)
    # A gain is a multiple of the score, less a part that only depends on the node.
    gain = gains[0](best)
    for other in gains[1:]:
        gain = gain + other(xp.zeros_like(best))
    return Cuts(
        score=best,
        gain=gain / target.n_targets,
        line=winners.line,
        last_left_bin=winners.last_left_bin - int(missing_left),
        missing_left=xp.full(best.shape, missing_left),
        middle=xp.zeros_like(best) if middle is None else pick(middle, winners.place),
    )


def _n_classes(target: Target) -> tuple[int, ...]:
    return target.class_counts or (target.n_classes,) * target.n_targets


def _histogram(
    target: Target, rules: Rules, nodes: Segments, lines: Lines, n_bins: int
) -> Histogram:
    if lines.cells is not None:
        return StoredHistogram(lines.cells, lines.bins, n_bins, lines.taken)
    bins, is_few = lines.bins, n_bins <= _FEW_BINS
    n_cells = float(nodes.n_segments * (n_bins - is_few))
    if rules.criterion in (criteria.GINI, criteria.ENTROPY):
        n_cells *= max(1, max(_n_classes(target)) / _CLASSES_PER_CELL)
    if rules.criterion == criteria.ABSOLUTE_ERROR or n_cells > _CELLS_PER_ROW * nodes.n_elements:
        return SortedHistogram(nodes, bins, n_bins)
    return (FewBinHistogram if is_few else DenseHistogram)(nodes, bins, n_bins)


def _sides(
    target: Target,
    rules: Rules,
    amounts: Amounts,
    histogram: Histogram,
    taken: Array,
    limits: Limits,
    missing_left: bool,
) -> Sides:
    xp, spread = amounts.nodes.xp, histogram.spread
    columns = summed_columns(target, rules.criterion, amounts)
    if rules.min_rows_leaf > 1:
        columns.append(xp.ones_like(amounts.weight))
    sums = PackedSums(histogram, amounts.nodes, columns)
    weight_left, weight_right = sums.sides(0)

    allowed = (weight_right > 0) & spread(taken)
    if histogram.is_cut is not None:
        allowed &= histogram.is_cut
    if missing_left:
        allowed &= histogram.bin > 0
    if rules.min_rows_leaf > 1:
        allowed &= xp.minimum(*sums.sides(len(columns) - 1)) >= rules.min_rows_leaf
    if rules.min_weight_fraction:
        allowed &= as_float(xp.minimum(weight_left, weight_right)) >= spread(limits.min_weight)
    return Sides(amounts, histogram, sums, sums.whole[0], weight_left, weight_right, allowed)


def _check_order(
    direction: Array, sides: Sides, scores: Scores, limits: Limits
) -> tuple[Array, Array]:
    """Which cuts keep to the monotonic constraints, and the mean of each one's predictions."""
    xp, amounts, spread = sides.amounts.nodes.xp, sides.amounts, sides.histogram.spread
    direction = spread(as_float(direction))
    origin, scale = spread(amounts.origin[0, :]), spread(amounts.target_scale)
    left, right = (origin + side / scale for side in scores.predictions())
    is_within = (xp.minimum(left, right) >= spread(limits.lower)) & (
        xp.maximum(left, right) <= spread(limits.upper)
    )
    return (direction == 0) | (is_within & ((left - right) * direction <= 0)), (left + right) / 2
