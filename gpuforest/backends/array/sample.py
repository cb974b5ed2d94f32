"""Draw each tree's rows."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, scatter, true_places
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.keys import below, derive
from gpuforest.core.records import Draws


def draw_counts(xp: Any, keys: Array, draws: Draws) -> Array:
    """How often each tree draws each row, as (n_trees, n_rows) int32. `keys` is on the host."""
    n_trees = len(keys)
    draw_keys = derive(xp.asarray(keys)[:, None], xp.arange(draws.n_draws, dtype=xp.int64)[None, :])
    if draws.cumulative_weights is None:
        rows = below(draw_keys, draws.n_rows)
    else:
        points = below(draw_keys, draws.total_weight)
        rows = as_int(xp.searchsorted(draws.cumulative_weights, points, side="right"))
    cells = rows + xp.arange(n_trees, dtype=xp.int64)[:, None] * draws.n_rows
    cells = xp.sort(xp.reshape(cells, (-1,)), stable=False)
    repeats = Segments.of_equal(cells)
    counts = xp.zeros(n_trees * draws.n_rows, dtype=xp.int32)
    scatter(counts, cells[repeats.start], repeats.size)
    return xp.reshape(counts, (n_trees, draws.n_rows))


def list_entries(counts: Array) -> tuple[Array, Array]:
    """`Bag.entries` and `Bag.tree_start` for the rows that have a count."""
    xp = array_namespace(counts)
    n_trees, n_rows = counts.shape
    flat = xp.reshape(counts, (-1,))
    cells = true_places(flat != 0)
    sizes = [int(xp.count_nonzero(counts[tree, :])) for tree in range(n_trees)]
    return (as_int(flat[cells]) << 32) | (cells % n_rows), np.cumsum([0, *sizes], dtype=np.int64)
