"""Draw each tree's rows. Specification: backends/array/sample.py"""

import numpy as np

from gpuforest.backends.numba.compile import kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, least
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.keys import below, derive
from gpuforest.core.records import Draws

_SEARCHES = 64  # binary searches made in step, so that their loads overlap
_NO_WEIGHTS = np.empty(0, dtype=np.int64)


def draw_counts(keys: Array, draws: Draws) -> Array:
    counts = np.zeros((len(keys), draws.n_rows), dtype=np.int32)
    if draws.cumulative_weights is None:
        draws = draws._replace(cumulative_weights=_NO_WEIGHTS)
    points, rows = np.empty((2, _SEARCHES), dtype=np.int64)
    fields = {"keys": keys, "n_trees": len(keys), "counts": counts, "points": points, "rows": rows}
    _count_draws(Frame(**draws._asdict(), **fields))
    return counts


def list_entries(counts: Array) -> tuple[Array, Array]:
    n_trees, n_rows = counts.shape
    entries = np.empty(np.count_nonzero(counts) + 1, dtype=np.int64)
    tree_start = np.zeros(n_trees + 1, dtype=np.int64)
    _list_entries(
        Frame(counts=counts, n_trees=n_trees, n_rows=n_rows, entries=entries, tree_start=tree_start)
    )
    return entries[:-1], tree_start


@kernel
def _count_draws(work: Frame) -> None:
    points, rows = work.points, work.rows
    for tree in range(work.n_trees):
        key, counts = work.keys[tree], advance(work.counts, tree * work.n_rows)
        if work.total_weight == 0:
            for draw in range(work.n_draws):
                counts[below(derive(key, draw), work.n_rows)] += 1
            continue
        for first in range(0, work.n_draws, _SEARCHES):
            n_draws = least(_SEARCHES, work.n_draws - first)
            for i in range(n_draws):
                points[i], rows[i] = below(derive(key, first + i), work.total_weight), 0
            n_possible = work.n_rows
            while n_possible > 1:
                half = n_possible >> 1
                for i in range(n_draws):
                    is_past = work.cumulative_weights[rows[i] + half - 1] <= points[i]
                    rows[i] += where(is_past, half, 0)
                n_possible -= half
            for i in range(n_draws):
                counts[rows[i]] += 1


@kernel
def _list_entries(work: Frame) -> None:
    n_entries = 0
    for tree in range(work.n_trees):
        for row in range(work.n_rows):
            count = as_int(work.counts[tree * work.n_rows + row])
            work.entries[n_entries] = count << 32 | row
            n_entries += count != 0
        work.tree_start[tree + 1] = n_entries
