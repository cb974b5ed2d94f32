"""Proximities between rows, from their leaves alone. Leaves and results are on the host."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.neighbours import LAST_ROW, NO_LEAF, Peers

_CELLS_AT_ONCE = 2**22
_GPU_CELLS_AT_ONCE = 2**26
_ORDERING_TREES = 6


def drawn_cells(samples: Sequence[Array], n_rows: int) -> Array:
    """From the rows that each tree drew, to (n_rows, n_trees) bool."""
    is_drawn = np.zeros((len(samples), n_rows), dtype=bool)
    for of_tree, rows in zip(is_drawn, samples, strict=True):
        of_tree[rows] = True
    return np.ascontiguousarray(is_drawn.T)


def proximities(backend: Backend, forest: Forest, reference: Array, leaves: Array) -> Array:
    """Of the trees that count for both rows, the share in which they meet: (n_queries, n_rows)."""
    found = np.empty((len(leaves), len(reference)))
    with backend.scratch():
        members = backend.group_rows(backend.to_device(reference), forest.leaf_start)
        # Sums of ones are exact in float32, in any order.
        counted = (reference != NO_LEAF).T.astype(np.float32) if reference.min() < 0 else None

        def fill(rows: slice) -> None:
            counts = backend.count_shared(members, backend.to_device(leaves[rows]))
            n_counted = forest.n_trees
            if counted is not None:
                n_counted = np.maximum((leaves[rows] != NO_LEAF).astype(np.float32) @ counted, 1)
            np.divide(backend.to_host(counts), n_counted, out=found[rows], dtype=np.float64)

        for_blocks(backend, fill, len(leaves), len(reference))
    return found


def nearest(
    backend: Backend, forest: Forest, reference: Array, leaves: Array, k: int
) -> tuple[Array, Array]:
    """The k reference rows that share most leaves with each query, and how many they share.

    Both are (n_queries, k) int64. Of rows that share equally many, the earlier comes first.
    """
    rows, found = _without_surplus_twins(reference, k), np.empty((len(leaves), k), dtype=np.int64)
    with backend.scratch():
        reference = backend.to_device(reference if len(rows) == len(reference) else reference[rows])
        members = backend.group_rows(reference, forest.leaf_start)

        # Queries that follow each other then read some of the same leaves, which are in the cache.
        order = np.lexsort(leaves[:, :_ORDERING_TREES].T)

        def fill(block: slice) -> None:
            own = order[block]
            queries = backend.to_device(leaves[own])
            found[own] = backend.to_host(backend.nearest_keys(members, reference, queries, k))

        for_blocks(backend, fill, len(leaves), forest.n_trees + k)
    return rows[LAST_ROW - (found & LAST_ROW)], found >> 32


def squared_proximities(backend: Backend, forest: Forest, leaves: Array, group: Array) -> Array:
    """Each row's sum of squared proximities to the rows of its group, itself among them."""
    n_rows, one = len(leaves), 2.0 ** (62 - len(leaves).bit_length())
    found = np.empty(n_rows, dtype=np.int64)
    with backend.scratch():
        peers = Peers(backend.to_device(group.astype(np.int32)), None, 0, one)
        if leaves.min() < 0:
            bits = np.packbits(leaves != NO_LEAF, axis=1)
            words = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.int64)
            peers = peers._replace(counted=backend.to_device(words), n_words=words.shape[1])
        leaves = backend.to_device(leaves)
        members = backend.group_rows(leaves, forest.leaf_start)

        def fill(rows: slice) -> None:
            sums = backend.sum_squares(members, leaves[rows, :], rows.start, peers)
            found[rows] = backend.to_host(sums)

        for_blocks(backend, fill, n_rows, forest.n_trees)
    return 1 + found / one


def for_blocks(backend: Backend, task: Callable[[slice], None], n_rows: int, width: int) -> None:
    """Share out rows that take `width` cells each."""
    n_cells = _CELLS_AT_ONCE if backend.device_name == "cpu" else _GPU_CELLS_AT_ONCE
    backend.workers.map(task, runs(n_rows, n_cells // width, backend.workers.n_threads))


def row_keys(cells: Array) -> Array:
    """An int64 hash of each row of whole numbers."""
    factors = keys.derive(np.zeros(1, dtype=np.int64), np.arange(cells.shape[1])) | 1
    blocks = runs(len(cells), _CELLS_AT_ONCE // cells.shape[1])
    return np.concatenate([cells[rows].astype(np.int64) @ factors for rows in blocks])


def _without_surplus_twins(leaves: Array, k: int) -> Array:
    """Of rows that reach all the same leaves, only the first k can be among anyone's k nearest."""
    hashes = row_keys(leaves)
    order, places = np.argsort(hashes, kind="stable"), np.arange(len(leaves))
    repeats = 1 + np.flatnonzero(np.diff(hashes[order]) == 0)
    is_twin = np.zeros(len(leaves), dtype=bool)
    for block in runs(len(repeats), _CELLS_AT_ONCE // leaves.shape[1]) if len(repeats) else ():
        later = repeats[block]
        is_twin[later] = np.all(leaves[order[later]] == leaves[order[later - 1]], axis=1)
    first_twin = np.maximum.accumulate(np.where(is_twin, 0, places))
    return np.sort(order[places - first_twin < k])
