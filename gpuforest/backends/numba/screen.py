"""Find each node's best of very many candidates with random cuts, without storing their values.

A shortcut of `ComputedGrower`, which then scores only that one. See `Search.is_screened`.
"""

import numpy as np

from gpuforest.backends.array.bin_values import RANDOM_CUTS
from gpuforest.backends.array.proposals import Nodes
from gpuforest.backends.array.scores import entropy_terms
from gpuforest.backends.numba.combine import raw, source_of
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.screen_bins import ends, screen_bins
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import between
from gpuforest.core.combinations import scaled
from gpuforest.core.criteria import ENTROPY, entropy_term, mean_score
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Combinations
from gpuforest.core.keys import derive, derive_for, uniform
from gpuforest.core.records import Rules

_KEPT_VALUES = 2**21  # of a node's columns, each gathered once while there is room
_LOW = 2**32 - 1


def screen(
    group: Nodes, terms: Combinations, lines: slice, rules: Rules, workers: Workers
) -> Array:
    """For each node, the place among `lines` of its first best candidate."""
    if not rules.n_random_cuts:
        return screen_bins(group, terms, rules, workers)
    amounts, n_features = group.amounts, group.inputs.X.shape[1]
    sums, largest = amounts.weight * amounts.value, int(amounts.nodes.size.max())
    if by_classes := rules.criterion == ENTROPY:  # both classes in one sum
        sums = sums << 32 | amounts.weight
    n_kept = max(min(_KEPT_VALUES, largest * n_features), largest)
    job = Frame(
        bounds=np.ascontiguousarray(amounts.nodes.bounds, np.int64),
        rows=np.ascontiguousarray(amounts.rows, np.int64),
        weight=np.ascontiguousarray(amounts.weight, np.int64),
        first_sum=np.ascontiguousarray(sums[0]),
        second_sum=np.ascontiguousarray(sums[-1]),
        tree=np.ascontiguousarray(group.level.tree, np.int32),
        key=derive_for(group.level.key, RANDOM_CUTS),
        feature=np.ascontiguousarray(terms.feature.transpose(1, 0, 2), np.int32),
        coefficient=np.ascontiguousarray(terms.coefficient.transpose(1, 0, 2), np.float32),
        entropy=entropy_terms(),
        n_tabled=len(entropy_terms()),
        kept=np.empty(n_kept),
        n_kept=n_kept,
        held=np.empty(n_features, np.int64),
        values=np.empty(largest),
        best=np.zeros(amounts.nodes.n_segments, np.int64),
        n_nodes=amounts.nodes.n_segments,
        n_features=n_features,
        n_terms=terms.n_terms,
        first_line=lines.start,
        n_lines=lines.stop - lines.start,
        n_cuts=rules.n_random_cuts,
        by_classes=int(by_classes),
        stop=workers.stop,
    )
    _screen(job, source_of(group.inputs))
    workers.check()
    return job.best


@kernel
def _screen(job: Frame, source: Frame) -> None:
    for node in range(job.n_nodes):
        start, n = job.bounds[node], job.bounds[node + 1] - job.bounds[node]
        n_slots, best = min(job.n_kept // n, job.n_features), -np.inf
        for slot in range(n_slots):
            job.held[slot] = -1
        for row in range(n):
            job.values[row] = 0.0
        whole = _left_sums(job, start, n, np.inf)
        for line in range(job.n_lines):
            if job.stop[0]:
                return
            _compute(job, source, node, line, n_slots)
            lowest, highest = ends(job.values, n)
            key = derive(job.key[node], job.first_line + line)
            for cut in range(job.n_cuts if lowest < highest else 0):
                threshold = between(lowest, highest, uniform(derive(key, cut)))
                score = _score(job, _left_sums(job, start, n, threshold), whole)
                if score > best:
                    best, job.best[node] = score, line


@inlined
def _compute(job: Frame, source: Frame, node: int, line: int, n_slots: int) -> None:
    start, n = job.bounds[node], job.bounds[node + 1] - job.bounds[node]
    first = (node * job.n_lines + line) * job.n_terms
    for term in range(first, first + job.n_terms):
        feature, coefficient = job.feature[term], np.float64(job.coefficient[term])
        slot = feature if feature < n_slots else feature % n_slots
        at = slot * n
        if job.held[slot] != feature:
            job.held[slot], centre, factor = feature, source.centre[feature], source.factor[feature]
            for row in range(n):
                x = raw(source, job.tree[node], job.rows[start + row], feature)
                job.kept[at + row] = scaled(x, centre, factor)
        for row in range(n):
            before = job.values[row] if term > first else 0.0
            job.values[row] = before + coefficient * job.kept[at + row]


@inlined
def _left_sums(job: Frame, start: int, n: int, threshold: float) -> tuple[int, int, int]:
    """The weight up to the threshold, and its sums of the two outputs or of class 1."""
    weight = first = second = 0
    if job.by_classes:
        for row in range(n):
            first += job.first_sum[start + row] & -np.int64(job.values[row] <= threshold)
        return first & _LOW, first >> 32, 0
    for row in range(n):
        mask = -np.int64(job.values[row] <= threshold)
        weight += job.weight[start + row] & mask
        first += job.first_sum[start + row] & mask
        second += job.second_sum[start + row] & mask
    return weight, first, second


@inlined
def _score(job: Frame, left: tuple[int, int, int], whole: tuple[int, int, int]) -> float:
    right = whole[0] - left[0], whole[1] - left[1], whole[2] - left[2]
    if job.by_classes:
        return np.float64(_order(job, left[0], left[1]) + _order(job, right[0], right[1]))
    first = mean_score(left[0], left[1], right[0], right[1])
    return first + mean_score(left[0], left[2], right[0], right[2])


@inlined
def _order(job: Frame, weight: int, ones: int) -> int:
    """Minus weight * entropy."""
    if weight < job.n_tabled:
        return job.entropy[ones] + job.entropy[weight - ones] - job.entropy[weight]
    return entropy_term(ones) + entropy_term(weight - ones) - entropy_term(weight)
