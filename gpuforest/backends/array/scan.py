"""Score every cut of many (node, feature) candidates at once.

The histogram is sparse: each candidate's rows are sorted by bin, and running sums give both sides
of the cut after each occupied bin.
"""

from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, scatter, sorting_order
from gpuforest.core import criteria
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Rules

MISSING_BIN = 0  # values fill the bins from 1 up


class Cuts(NamedTuple):
    """The best cut of each candidate. All are (n_candidates,)."""

    score: Array  # float64; -inf where no cut is allowed
    gain: Array  # float64, in the node's fixed point
    last_left_bin: Array  # int64
    missing_left: Array  # bool


def best_cuts(
    rules: Rules, candidates: Segments, bins: Array, weight: Array, value: Array, min_weight: Array
) -> Cuts:
    """Ties go to sending missing values right, then to the lower bin."""
    xp = array_namespace(bins)
    is_missing = bins == MISSING_BIN
    if not xp.any(is_missing):
        return _scan(rules, candidates, bins, weight, value, min_weight, missing_left=False)
    missing_last = xp.where(is_missing, xp.max(bins) + 1, bins)
    right = _scan(rules, candidates, missing_last, weight, value, min_weight, missing_left=False)
    left = _scan(rules, candidates, bins, weight, value, min_weight, missing_left=True)
    left_wins = left.score > right.score
    return Cuts(*(xp.where(left_wins, a, b) for a, b in zip(left, right, strict=True)))


def _scan(
    rules: Rules,
    candidates: Segments,
    bins: Array,
    weight: Array,
    value: Array,
    min_weight: Array,
    missing_left: bool,
) -> Cuts:
    xp = array_namespace(bins)
    keys = candidates.owner * (int(xp.max(bins)) + 1) + bins
    order = sorting_order(keys)
    bins, weight, value = bins[order], weight[order], value[order]

    # One cut after the last row of each occupied bin.
    last = Segments.of_equal(keys[order]).stop - 1
    owner = candidates.owner[last]
    total_weight = candidates.sum(weight)
    weight_left = candidates.running_sum(weight)[last]
    weight_right = total_weight[owner] - weight_left
    n_rows_left = last + 1 - candidates.start[owner]
    allowed = (
        (bins[last] != MISSING_BIN)
        & (xp.minimum(n_rows_left, candidates.size[owner] - n_rows_left) >= rules.min_rows_leaf)
        & (xp.astype(xp.minimum(weight_left, weight_right), xp.float64) >= min_weight[owner])
    )
    weight_right = xp.where(allowed, weight_right, 1)

    by_means = rules.criterion in (criteria.SQUARED_ERROR, criteria.BINARY_GINI)
    if by_means:
        sum_left = candidates.running_sum(weight * value)[last]
        sum_right = candidates.sum(weight * value)[owner] - sum_left
        score = criteria.mean_score(weight_left, sum_left, weight_right, sum_right)
    else:
        left, right = _class_terms(rules.criterion, candidates, weight, value)
        terms = left[candidates.stop - 1]
        score = criteria.class_score(
            rules.criterion, weight_left, left[last], weight_right, terms[owner] - right[last]
        )

    score = xp.where(allowed, score, -xp.inf)
    best = Segments.of_equal(owner).first_max(score)
    if by_means:
        gain = criteria.mean_gain(rules.criterion, score[best], total_weight)
    else:
        gain = criteria.class_gain(rules.criterion, score[best], total_weight, terms)
    return Cuts(score[best], gain, bins[last[best]], xp.full(best.shape, missing_left))


def _class_terms(
    criterion: int, candidates: Segments, weight: Array, label: Array
) -> tuple[Array, Array]:
    """After each row has moved left: the left side's terms, and what the right side's have lost.

    Moving a row changes the term of its own class only, so the cost is that of the rows, however
    many classes there are.
    """
    xp = array_namespace(weight)
    keys = candidates.owner * (int(xp.max(label)) + 1) + label
    order = sorting_order(keys)
    classes, weight = Segments.of_equal(keys[order]), weight[order]
    left = classes.running_sum(weight)
    right = classes.spread(classes.sum(weight)) - left

    def running_change(larger: Array, smaller: Array) -> Array:
        change = xp.empty_like(weight)
        terms = criteria.class_term(criterion, larger) - criteria.class_term(criterion, smaller)
        scatter(change, order, terms)
        return candidates.running_sum(change)

    return running_change(left, left - weight), running_change(right + weight, right)
