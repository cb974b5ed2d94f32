"""Group rows by leaf, and count the leaves that rows share.

Specification: backends/array/neighbours.py
"""

from typing import Any

import numpy as np

from gpuforest.backends.array.neighbours import empty_leaf_rows
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, count_bits, is_raised, prefetch
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.elementwise import Array
from gpuforest.core.neighbours import LeafRows, Peers, squared_share

NOTHING = np.empty(0, dtype=np.int64)
_TREES_AT_ONCE = 16  # a cache line of a row's leaves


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


def sum_squares(
    members: LeafRows, leaves: Array, first: int, peers: Peers, workers: Workers
) -> Array:
    sums = np.zeros(len(leaves), dtype=np.int64)
    fields = peers._asdict() | {"counted": NOTHING if peers.counted is None else peers.counted}
    fields |= {"first": first, "sums": sums} | tally(members)
    _sum_squares(query_frame(members, leaves, workers, **fields))
    return sums


def tally(members: LeafRows) -> dict[str, Array]:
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
def meet(work: Frame, span: int, n_met: int) -> int:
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
            n_met = meet(work, span, n_met)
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
