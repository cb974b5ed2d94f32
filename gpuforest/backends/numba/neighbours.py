"""Group rows by leaf, and count the leaves that rows share.

Specification: backends/array/neighbours.py
"""

from typing import Any

import numpy as np

from gpuforest.backends.array.neighbours import empty_leaf_rows
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.large_leaves import (
    count_large,
    empty_planes,
    large_count,
    rows_reaching,
)
from gpuforest.backends.numba.machine import advance, count_bits, is_raised, lowest_bit, prefetch
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.neighbours import LAST_ROW, LeafRows, Peers, squared_share

NOTHING = np.empty(0, dtype=np.int64)
_TREES_AT_ONCE = 16  # a cache line of a row's leaves
_FIRST_BUDGET = 32  # rows per tree that a search counts before it tries to stop early


def group_rows(leaves: Array, leaf_start: Array, workers: Workers) -> LeafRows:
    members, leaves = empty_leaf_rows(np, leaves, leaf_start), np.ascontiguousarray(leaves)

    def group(trees: slice) -> None:
        columns = np.empty((trees.stop - trees.start, members.n_rows), dtype=np.int32)
        fields = {"leaves": leaves, "columns": columns, "first": trees.start, "stop": trees.stop}
        _group_rows(Frame(**members._asdict(), **fields))

    workers.map(group, runs(members.n_trees, _TREES_AT_ONCE, workers.n_threads))
    return members


def query_frame(members: LeafRows, leaves: Array, workers: Workers, **fields: Any) -> Frame:
    """What every query needs, with room for the spans of one query's leaves."""
    start, size = np.empty((2, members.n_trees), dtype=np.int64)
    queries = {"leaves": np.ascontiguousarray(leaves), "n_queries": len(leaves)}
    return Frame(
        **members._asdict(), **queries, start=start, size=size, stop=workers.stop, **fields
    )


def count_shared(members: LeafRows, leaves: Array, workers: Workers) -> Array:
    counts = np.zeros((len(leaves), members.n_rows), dtype=np.int32)
    _count_shared(query_frame(members, leaves, workers, counts=counts))
    return counts


def nearest_keys(
    members: LeafRows,
    bits: dict[str, Any],
    reference: Array,
    leaves: Array,
    k: int,
    workers: Workers,
) -> Array:
    """`bits` are the `leaf_bits` of the members."""
    found = np.empty((len(leaves), k), dtype=np.int64)
    fields = {"reference": np.ascontiguousarray(reference), "found": found, "k": k}
    fields |= bits | empty_planes(members, bits["n_words"])
    _nearest_keys(query_frame(members, leaves, workers, **fields, **_tally(members)))
    found.sort()
    return found[:, ::-1]


def sum_squares(
    members: LeafRows, leaves: Array, first: int, peers: Peers, workers: Workers
) -> Array:
    sums = np.zeros(len(leaves), dtype=np.int64)
    fields = peers._asdict() | {"counted": NOTHING if peers.counted is None else peers.counted}
    fields |= {"first": first, "sums": sums} | _tally(members)
    _sum_squares(query_frame(members, leaves, workers, **fields))
    return sums


def _tally(members: LeafRows) -> dict[str, Array]:
    """A count for each reference row, and a list of those met, so that clearing costs no more."""
    counts, met = np.zeros((2, members.n_rows + 1), dtype=np.int32)
    return {"counts": counts, "met": met}


@kernel
def _group_rows(work: Frame) -> None:
    n_rows = work.n_rows
    for row in range(n_rows):
        for tree in range(work.first, work.stop):
            leaf = work.leaves[row * work.n_trees + tree]
            work.columns[(tree - work.first) * n_rows + row] = leaf
    for tree in range(work.first, work.stop):
        leaves = advance(work.columns, (tree - work.first) * n_rows)
        ends, rows = advance(work.bounds, work.first_bound[tree]), advance(work.rows, tree * n_rows)
        for row in range(n_rows):
            ends[leaves[row] + 1] += 1
        n_before = 0
        for bound in range(work.first_bound[tree + 1] - work.first_bound[tree]):
            ends[bound], n_before = n_before, n_before + ends[bound]
        for row in range(n_rows):
            rows[ends[leaves[row] + 1]] = row
            ends[leaves[row] + 1] += 1


@inlined
def find_spans(work: Frame, query: int) -> int:
    """List the query's leaves that have rows in `start` and `size`; return how many."""
    leaves, n_spans = advance(work.leaves, query * work.n_trees), 0
    for tree in range(work.n_trees):
        if leaves[tree] >= 0:
            bounds = advance(work.bounds, work.first_bound[tree] + leaves[tree])
            work.start[n_spans] = tree * work.n_rows + bounds[0]
            work.size[n_spans] = bounds[1] - bounds[0]
            prefetch(work.rows, work.start[n_spans])
            n_spans += bounds[1] > bounds[0]
    return n_spans


@inlined
def _meet(work: Frame, span: int, n_met: int) -> int:
    rows = advance(work.rows, work.start[span])
    for i in range(work.size[span]):
        row = rows[i]
        count = work.counts[row]
        work.counts[row], work.met[n_met] = count + 1, row
        n_met += count == 0
    return n_met


@kernel
def _count_shared(work: Frame) -> None:
    for query in range(work.n_queries):
        counts = advance(work.counts, query * work.n_rows)
        for span in range(find_spans(work, query)):
            rows = advance(work.rows, work.start[span])
            for i in range(work.size[span]):
                counts[rows[i]] += 1


@kernel
def _sum_squares(work: Frame) -> None:
    for query in range(work.n_queries):
        if is_raised(work.stop):
            return
        own, n_met, total = work.first + query, 0, 0
        for span in range(find_spans(work, query)):
            n_met = _meet(work, span, n_met)
        for i in range(n_met):
            row = work.met[i]
            if row != own and work.group[row] == work.group[own]:
                n_counted = 0 if work.n_words else work.n_trees
                for word in range(work.n_words):
                    bits = advance(work.counted, word)
                    n_counted += count_bits(bits[own * work.n_words] & bits[row * work.n_words])
                total += squared_share(work.counts[row], n_counted, work.one)
            work.counts[row] = 0
        work.sums[query] = total


@kernel
def _nearest_keys(work: Frame) -> None:
    """Count the query's leaves, the smallest first, and stop once the rest cannot matter.

    Where leaves are large, the nearest rows share nearly all of them, and so are in the smallest
    few. Each round counts larger leaves than the last, and the largest are counted as bits.
    """
    for query in range(work.n_queries):
        if is_raised(work.stop):
            return
        heap, n_left, n_met = advance(work.found, query * work.k), find_spans(work, query), 0
        largest, n_counted, n_tried = _FIRST_BUDGET, 0, 0
        while True:
            n_spans, n_left, n_rows_left = n_left, 0, 0
            for span in range(n_spans):
                if work.size[span] <= largest:
                    n_met, n_counted = _meet(work, span, n_met), n_counted + work.size[span]
                else:
                    work.start[n_left], work.size[n_left] = work.start[span], work.size[span]
                    n_left, n_rows_left = n_left + 1, n_rows_left + work.size[span]
            if n_left == 0:
                _keep_most_counted(work, heap, n_met)
                break
            if n_met >= work.k and n_counted > 2 * n_tried and n_rows_left > 4 * n_counted:
                n_tried = n_counted
                if _finish_early(work, query, n_met, n_left, n_rows_left):
                    break
            if largest == work.n_words:
                _finish_by_bits(work, heap, n_met, n_left)
                break
            largest = min(largest + (largest >> 1), work.n_words)
        for i in range(n_met):
            work.counts[work.met[i]] = 0


@inlined
def _keep_most_counted(work: Frame, heap: Any, n_met: int) -> None:
    _start_heap(work, heap)
    for i in range(n_met):
        _offer(heap, work.k, as_int(work.counts[work.met[i]]) << 32 | LAST_ROW - work.met[i])
    if n_met < work.k:
        for row in range(work.k):
            if work.counts[row] == 0:
                _offer(heap, work.k, LAST_ROW - row)


@inlined
def _finish_early(work: Frame, query: int, n_met: int, n_left: int, n_rows_left: int) -> bool:
    """Compare whole rows of leaves, if few enough rows can still be among the nearest."""
    heap, floor = advance(work.found, query * work.k), work.n_trees
    _keep_most_counted(work, heap, n_met)
    for i in range(work.k):
        floor = min(floor, _n_shared(work, query, LAST_ROW - (heap[i] & LAST_ROW)))
    if floor <= n_left:  # a row that is not yet met may reach it
        return False
    n_rivals = 0
    for i in range(n_met):
        n_rivals += work.counts[work.met[i]] + n_left >= floor
    if n_rivals * (8 + work.n_trees // 4) > min(n_rows_left, n_left * work.n_words):
        return False
    _start_heap(work, heap)
    for i in range(n_met):
        row = work.met[i]
        if work.counts[row] + n_left >= floor:
            _offer(heap, work.k, _n_shared(work, query, row) << 32 | LAST_ROW - row)
            floor = max(floor, heap[0] >> 32)
    return True


@inlined
def _finish_by_bits(work: Frame, heap: Any, n_met: int, n_left: int) -> None:
    count_large(work, n_left)
    _start_heap(work, heap)
    for i in range(n_met):
        row = work.met[i]
        _offer(heap, work.k, (work.counts[row] + large_count(work, row)) << 32 | LAST_ROW - row)
    for word in range((work.n_rows + 63) >> 6):
        bits = rows_reaching(work, word, max(0, heap[0] >> 32))
        while bits:
            row, bits = word << 6 | lowest_bit(bits), bits & (bits - 1)
            if row < work.n_rows and work.counts[row] == 0:
                _offer(heap, work.k, large_count(work, row) << 32 | LAST_ROW - row)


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
