"""Group rows by leaf, and count the leaves that rows share. See `core/neighbours.py`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    scatter,
    sort_with_order,
    true_places,
)
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.neighbours import LAST_ROW, LeafRows, Peers, squared_share

_CELLS_AT_ONCE = 2**21


def empty_leaf_rows(xp: Any, leaves: Array, leaf_start: Array) -> LeafRows:
    n_rows, n_trees = leaves.shape
    first_bound = leaf_start + np.arange(n_trees + 1)
    bounds = xp.zeros(int(first_bound[-1]), dtype=xp.int32)
    rows = xp.empty((n_trees, n_rows), dtype=xp.int32)
    return LeafRows(n_rows, n_trees, xp.asarray(first_bound), bounds, rows)


def group_rows(leaves: Array, leaf_start: Array) -> LeafRows:
    """`leaf_start` is the forest's, on the host."""
    xp = array_namespace(leaves)
    members = empty_leaf_rows(xp, leaves, leaf_start)
    for tree in range(members.n_trees):
        first, stop = int(leaf_start[tree]) + tree, int(leaf_start[tree + 1]) + tree + 1
        rising, order = sort_with_order(as_int(leaves[:, tree]) + 1)
        members.rows[tree, :] = xp.astype(order, xp.int32)
        bounds = xp.searchsorted(rising, xp.arange(1, stop - first + 1, dtype=xp.int64))
        members.bounds[first:stop] = xp.astype(bounds, xp.int32)
    return members


def leaf_spans(members: LeafRows, leaves: Array) -> tuple[Array, Array]:
    """Where each of the leaves starts and stops in the flat `members.rows`. NO_LEAF is empty."""
    xp = array_namespace(leaves)
    bound = members.first_bound[:-1] + as_int(xp.where(leaves < 0, 0, leaves))
    offset = xp.arange(members.n_trees, dtype=xp.int64) * members.n_rows
    start, stop = (offset + as_int(pick(members.bounds, bound + i)) for i in (0, 1))
    return start, xp.where(leaves < 0, start, stop)


def count_shared(members: LeafRows, leaves: Array) -> Array:
    """In how many trees each query meets each reference row, as (n_queries, n_rows) int32."""
    xp, (start, stop) = array_namespace(leaves), leaf_spans(members, leaves)
    counts = xp.zeros(leaves.shape[0] * members.n_rows, dtype=xp.int32)
    for tree in range(members.n_trees):
        sizes = stop[:, tree] - start[:, tree]
        queries = true_places(sizes > 0)
        if queries.shape[0]:
            met = Segments.of_sizes(pick(sizes, queries))
            rows = pick(members.rows, met.count_from(pick(start[:, tree], queries)))
            cells = met.spread(queries * members.n_rows) + as_int(rows)
            scatter(counts, cells, pick(counts, cells) + 1)
    return xp.reshape(counts, (-1, members.n_rows))


def nearest_keys(members: LeafRows, leaves: Array, k: int) -> Array:
    """Each query's k largest neighbours' keys, falling, as (n_queries, k) int64."""
    xp = array_namespace(leaves)
    earliness = LAST_ROW - xp.arange(members.n_rows, dtype=xp.int64)
    found = xp.empty((leaves.shape[0], k), dtype=xp.int64)
    for block, counts in _blocks(members, leaves):
        found[block, :] = -xp.sort(-(as_int(counts) << 32 | earliness), stable=False)[:, :k]
    return found


def sum_squares(members: LeafRows, leaves: Array, first: int, peers: Peers) -> Array:
    """Each query's sum of `squared_share` over the other rows of its group, as int64.

    The queries are the reference rows from `first` on.
    """
    xp = array_namespace(leaves)
    sums = xp.empty(leaves.shape[0], dtype=xp.int64)
    for block, counts in _blocks(members, leaves):
        own = xp.arange(first + block.start, first + block.stop, dtype=xp.int64)
        n_counted = xp.full(counts.shape, members.n_trees * (peers.counted is None), dtype=xp.int64)
        for word in range(peers.n_words):
            assert peers.counted is not None
            bits = flat(peers.counted[:, word])
            n_counted += _count_bits(pick(bits, own)[:, None] & bits)
        squares = squared_share(counts, xp.where(counts > 0, n_counted, 1), peers.one)
        is_other = own[:, None] != xp.arange(members.n_rows, dtype=xp.int64)
        is_peer = is_other & (pick(peers.group, own)[:, None] == peers.group)
        sums[block] = xp.sum(xp.where(is_peer, squares, 0), axis=1)
    return sums


def _blocks(members: LeafRows, leaves: Array) -> Iterator[tuple[slice, Array]]:
    for block in runs(leaves.shape[0], _CELLS_AT_ONCE // members.n_rows):
        yield block, count_shared(members, leaves[block, :])


def _count_bits(bits: Array) -> Array:
    for width, mask in (1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F):
        bits = (bits & mask) + (bits >> width & mask)
    return bits * 0x0101010101010101 >> 56
