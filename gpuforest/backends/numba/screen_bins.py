"""The screen of candidates whose values are binned evenly. Specification: `array/bin_values.py`"""

from typing import Any

import numpy as np

from gpuforest.backends.array.bin_values import BIN_MARGIN, N_PROBES, NARROWEST, REACH, ROWS_PER_BIN
from gpuforest.backends.array.proposals import Nodes
from gpuforest.backends.array.scores import entropy_terms
from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.machine import advance, lowest_bit
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.criteria import ENTROPY, GINI, class_score, class_term, mean_score
from gpuforest.core.elementwise import Array, as_float, as_int, float_bits, float_from_bits, where
from gpuforest.core.forest import Combinations
from gpuforest.core.records import Rules

_VALUES_AT_ONCE = 2**21
_MAGNITUDE = 2**63 - 1
# A bin's words. For classes, the last is its latest entry, and `earlier` leads on to the others.
_N_ROWS, _WEIGHT, _SUM, _BIN_WORDS = range(4)


def screen_bins(group: Nodes, terms: Combinations, rules: Rules, workers: Workers) -> Array:
    """For each node, the place of its first best candidate."""
    amounts, nodes = group.amounts, group.amounts.nodes
    largest, by_classes = int(nodes.size.max()), rules.criterion in (GINI, ENTROPY)
    n_classes = int(amounts.value.max()) + 1 if by_classes else 0
    job = Frame(
        bounds=np.ascontiguousarray(nodes.bounds, np.int64),
        weight=np.ascontiguousarray(amounts.weight, np.int64),
        value=np.ascontiguousarray(amounts.value[0], np.int64),
        best=np.zeros(nodes.n_segments, np.int64),
        score=np.full(nodes.n_segments, -np.inf),
        bin=np.empty(largest, np.int32),
        earlier=np.empty(largest, np.int32),
        bins=np.zeros((rules.max_bins + 1, _BIN_WORDS), np.int64),  # the last is for gaps
        occupied=np.zeros(rules.max_bins // 64 + 1, np.int64),
        total=np.zeros(n_classes, np.int64),
        left=np.empty(n_classes, np.int64),
        present=np.empty(n_classes + 1, np.int64),
        entropy=entropy_terms(),
        n_tabled=len(entropy_terms()) * (rules.criterion == ENTROPY),
        n_nodes=nodes.n_segments,
        criterion=rules.criterion,
        fewest_bins=rules.small_node_bins,
        max_bins=rules.max_bins,
        min_rows_leaf=rules.min_rows_leaf,
        by_classes=Fixed(by_classes),
    )
    for run in runs(len(terms.feature), _VALUES_AT_ONCE // nodes.n_elements):
        values = group.values(Combinations(*(x[run] for x in terms)))
        _screen(job, Frame(values=values, start=run.start, stop=run.stop))
        workers.check()
    return job.best


@kernel
def _screen(job: Frame, lines: Frame) -> None:
    for node in range(job.n_nodes):
        start, n = job.bounds[node], job.bounds[node + 1] - job.bounds[node]
        whole = _sum_node(job, start, n)
        for line in range(lines.start, lines.stop):
            values = advance(lines.values, (line - lines.start) * job.bounds[job.n_nodes] + start)
            if not _bin_values(job, values, n):
                continue
            _fill_bins(job, start, n)
            has_gaps, score = job.bins[job.max_bins * _BIN_WORDS + _N_ROWS] > 0, -np.inf
            for gaps_left in range(1 + has_gaps):
                score = max(score, _best_score(job, start, whole, gaps_left))
            if score > job.score[node]:
                job.score[node], job.best[node] = score, line
            _clear_bins(job)
        for place in range(whole[3]):
            job.total[job.present[place]] = 0


@pasted
def _sum_node(job: Frame, start: int, n: int) -> tuple[int, int, int, int]:
    """Its rows, weight, sum of values or of class terms, and the number of classes `present`."""
    weight = total = n_present = 0
    for entry in range(start, start + n):
        weight += job.weight[entry]
        if job.by_classes:
            job.present[n_present] = label = job.value[entry]
            n_present += job.total[label] == 0
            job.total[label] += job.weight[entry]
        else:
            total += job.weight[entry] * job.value[entry]
    for place in range(n_present):
        total += _term(job, job.total[job.present[place]])
    return n, weight, total, n_present


@inlined
def ends(values: Any, n: int) -> tuple[float, float]:
    """By integers that order as the values do, since only their loop runs on vectors.

    If any value is NaN, so is an end.
    """
    lowest, highest = _MAGNITUDE, -_MAGNITUDE
    for row in range(n):
        rank = _in_order(float_bits(values[row]))
        lowest, highest = min(lowest, rank), max(highest, rank)
    return float_from_bits(_in_order(lowest)), float_from_bits(_in_order(highest))


@inlined
def _in_order(bits: int) -> int:
    return bits ^ (bits >> 63) & _MAGNITUDE


@pasted
def _bin_values(job: Frame, values: Any, n: int) -> bool:
    """False if they do not vary."""
    lowest, highest = ends(values, n)
    if lowest == highest:
        return False
    if not lowest < highest:
        lowest, highest = np.inf, -np.inf
        for row in range(n):
            x = values[row]
            lowest, highest = where(x < lowest, x, lowest), where(x > highest, x, highest)
        if lowest > highest:
            return False
    if n > N_PROBES:
        lowest, highest = _bulk(values, n, lowest, highest)
    n_bins = min(max(n // ROWS_PER_BIN, job.fewest_bins), job.max_bins)
    factor = (as_float(n_bins) - BIN_MARGIN) / max(highest - lowest, NARROWEST)
    for row in range(n):
        x = values[row]
        place = where(x < highest, x, highest) - lowest
        job.bin[row] = where(x == x, as_int(where(place > 0, place, 0.0) * factor), job.max_bins)
    return True


@pasted
def _bulk(values: Any, n: int, lowest: float, highest: float) -> tuple[float, float]:
    least = low = highest
    most = high = -np.inf
    for probe in range(N_PROBES):
        x = values[n * probe // N_PROBES]
        if x == x:
            least, low = min(least, x), min(low, max(least, x))
            most, high = max(most, x), max(high, min(most, x))
    reach = REACH * (high - low) if low < high else np.inf
    return max(lowest, low - reach), min(highest, high + reach)


@pasted
def _fill_bins(job: Frame, start: int, n: int) -> None:
    for row in range(n):
        number, weight = as_int(job.bin[row]), job.weight[start + row]
        own = advance(job.bins, number * _BIN_WORDS)
        job.occupied[number >> 6] |= 1 << (number & 63)
        own[_N_ROWS] += 1
        own[_WEIGHT] += weight
        if job.by_classes:
            job.earlier[row], own[_SUM] = own[_SUM], row
        else:
            own[_SUM] += weight * job.value[start + row]


@pasted
def _clear_bins(job: Frame) -> None:
    for word in range((job.max_bins >> 6) + 1):
        bits, job.occupied[word] = job.occupied[word], 0
        while bits:
            own = advance(job.bins, (word << 6 | lowest_bit(bits)) * _BIN_WORDS)
            own[_N_ROWS] = own[_WEIGHT] = own[_SUM] = 0
            bits &= bits - 1


@inlined
def _best_score(job: Frame, start: int, whole: tuple[int, int, int, int], gaps_left: int) -> float:
    for place in range(whole[3]):
        job.left[job.present[place]] = 0
    sides, best = (0, 0, 0, whole[2]), -np.inf
    if gaps_left:
        sides = _move_left(job, start, job.max_bins, sides)
    for word in range((job.max_bins >> 6) + 1):
        bits = job.occupied[word]
        while bits:
            number, bits = word << 6 | lowest_bit(bits), bits & (bits - 1)
            if number == job.max_bins:
                break
            sides = _move_left(job, start, number, sides)
            n_left, weight, left, right = sides
            if min(n_left, whole[0] - n_left) >= job.min_rows_leaf:
                best = max(best, _score(job, weight, left, whole[1] - weight, right))
    return best


@inlined
def _move_left(
    job: Frame, start: int, number: int, sides: tuple[int, int, int, int]
) -> tuple[int, int, int, int]:
    """`sides` are the rows, weight and sum on the left, and the sum on the right."""
    own, (n_left, weight, left, right) = advance(job.bins, number * _BIN_WORDS), sides
    if job.by_classes:
        row = own[_SUM]
        for _ in range(own[_N_ROWS]):
            label = job.value[start + row]
            before, total = job.left[label], job.total[label]
            job.left[label] = after = before + job.weight[start + row]
            left += _term(job, after) - _term(job, before)
            right += _term(job, total - after) - _term(job, total - before)
            row = as_int(job.earlier[row])
    else:
        left, right = left + own[_SUM], right - own[_SUM]
    return n_left + own[_N_ROWS], weight + own[_WEIGHT], left, right


@inlined
def _term(job: Frame, weight: int) -> int:
    return job.entropy[weight] if weight < job.n_tabled else class_term(job.criterion, weight)


@inlined
def _score(job: Frame, weight_left: int, left: int, weight_right: int, right: int) -> float:
    if not job.by_classes:
        return mean_score(weight_left, left, weight_right, right)
    if job.criterion == ENTROPY:
        return as_float((left - _term(job, weight_left)) + (right - _term(job, weight_right)))
    return class_score(GINI, weight_left, left, weight_right, right)
