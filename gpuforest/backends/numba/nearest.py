"""Find the rows that share most leaves with each query. Specification: backends/array/neighbours.py

The rows of small leaves are counted one by one. In large leaves, bits count the trees in which the
query meets each *group* of rows. No row shares more than its group does, so only the rows of the
best few groups are compared with the query. Where those are too many, bits count single rows.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.large_leaves import (
    count_groups,
    empty_planes,
    group_count,
    groups_reaching,
    leaf_bits,
)
from gpuforest.backends.numba.machine import advance, count_bits, is_raised, lowest_bit
from gpuforest.backends.numba.neighbours import find_spans, meet, query_frame, tally
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.neighbours import LAST_ROW, LeafRows

_GROUP_SHIFT = 3
_WORDS_PER_MEETING = 4  # so many words are added in the time that one row is counted
_ROWS_PER_COMPARISON = 32  # and so many rows are counted as bits in the time that one is compared
_SPARSEST = 16  # a leaf of more than one row in so many has a row in most groups


def prepare(members: LeafRows) -> dict[str, Any]:
    """What threads share."""
    return {"coarse": leaf_bits(members, _GROUP_SHIFT), "fine": leaf_bits(members, 0)}


def nearest_keys(
    members: LeafRows,
    prepared: dict[str, Any],
    reference: Array,
    leaves: Array,
    k: int,
    workers: Workers,
) -> Array:
    found, n_words = np.empty((len(leaves), k), dtype=np.int64), prepared["fine"].n_words
    fields = {"reference": np.ascontiguousarray(reference), "found": found, "k": k}
    fields |= prepared | empty_planes(members, n_words) | tally(members)
    _nearest_keys(query_frame(members, leaves, workers, **fields))
    found.sort()
    return found[:, ::-1]


@kernel
def _nearest_keys(work: Frame) -> None:
    for query in range(work.n_queries):
        if is_raised(work.stop):
            return
        heap, n_spans, n_met = advance(work.found, query * work.k), find_spans(work, query), 0
        for span in range(n_spans):
            n_met += work.size[span]
        if _WORDS_PER_MEETING * n_met <= (n_spans + 16) * work.coarse.n_words:
            _search_rows(work, heap, n_spans)
            continue
        bits = work.coarse if _SPARSEST * n_met < n_spans * work.n_rows else work.fine
        while not _search_groups(work, bits, query, n_spans):
            bits = work.fine


@pasted
def _search_rows(work: Frame, heap: Any, n_spans: int) -> None:
    n_met = 0
    for span in range(n_spans):
        n_met = meet(work, span, n_met)
    _start_heap(work, heap)
    for row in range(work.k if n_met < work.k else 0):
        if work.counts[row] == 0:
            _offer(heap, work.k, LAST_ROW - row)
    for i in range(n_met):
        row = work.met[i]
        _offer(heap, work.k, as_int(work.counts[row]) << 32 | LAST_ROW - row)
        work.counts[row] = 0


@pasted
def _search_groups(work: Frame, bits: Frame, query: int, n_spans: int) -> bool:
    """The best groups first, which set a floor for the rest. False if too many reach it."""
    heap, most = advance(work.found, query * work.k), work.n_rows // _ROWS_PER_COMPARISON
    count_groups(work, bits, n_spans)
    _start_heap(work, heap)
    floor, above = 0, work.n_trees + 1
    for power in range(work.n_planes - 1, -1, -1):
        if _choose(work, bits, floor | 1 << power, above) >= work.k:
            floor |= 1 << power
    while floor < above:
        if _choose(work, bits, floor, above) << bits.shift > most and bits.shift:
            return False
        for word in range(bits.n_words):
            chosen = work.chosen[word]
            while chosen:
                _offer_group(work, bits, query, word << 6 | lowest_bit(chosen))
                chosen &= chosen - 1
        floor, above = max(0, heap[0] >> 32), floor
    return True


@inlined
def _choose(work: Frame, bits: Frame, floor: int, above: int) -> int:
    """Set `chosen` to the groups whose count is from `floor` to below `above`; return how many."""
    groups_reaching(work, bits, floor, work.chosen)
    if above <= work.n_trees:
        groups_reaching(work, bits, above, work.passed)
        for word in range(bits.n_words):
            work.chosen[word] &= ~work.passed[word]
    n_chosen = 0
    for word in range(bits.n_words):
        n_chosen += count_bits(work.chosen[word])
    return n_chosen


@pasted
def _offer_group(work: Frame, bits: Frame, query: int, group: int) -> None:
    heap, count = advance(work.found, query * work.k), group_count(work, group)
    if count >= heap[0] >> 32:
        for row in range(group << bits.shift, min((group + 1) << bits.shift, work.n_rows)):
            n_shared = _n_shared(work, query, row) if bits.shift else count
            _offer(heap, work.k, n_shared << 32 | LAST_ROW - row)


@inlined
def _n_shared(work: Frame, query: int, row: int) -> int:
    own = advance(work.leaves, query * work.n_trees)
    other, n_shared = advance(work.reference, row * work.n_trees), np.int32(0)
    for tree in range(work.n_trees):
        n_shared = np.int32(n_shared + (own[tree] == other[tree]))
    return as_int(n_shared)


@inlined
def _start_heap(work: Frame, heap: Any) -> None:
    for i in range(work.k):
        heap[i] = -1


@inlined
def _offer(heap: Any, k: int, key: int) -> None:
    """Keep the k largest keys, in a heap whose root is the least of them."""
    if key <= heap[0]:
        return
    place = 0
    while 2 * place + 1 < k:
        child = 2 * place + 1
        child += child + 1 < k and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key
