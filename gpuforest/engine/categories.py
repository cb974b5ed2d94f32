"""Turn categories into an order, per tree. `core/categories.py` describes the result.

A tree orders a feature's levels by the mean target of its own rows, so out-of-bag rows stay unseen.
Means of a few rows each would only let trees learn those rows by heart, at the cost of the real
features: a feature of such levels, like an id, gets a random order.
"""

import numpy as np

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.categories import level_of, n_keyed_ranks, ordered_features
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.elementwise import Array, indexable
from gpuforest.core.fixed_point import target_scale, weight_scale
from gpuforest.core.forest import LevelOrders
from gpuforest.core.records import Bag, Categories, Table, Tally, Target
from gpuforest.core.sparse import is_on_host, is_scipy_sparse

MIN_ROWS_PER_LEVEL = 20  # on average, for an order by the target
SMOOTHING_ROWS = 10  # each level's mean counts this many more rows, of the tree's own mean

_HOST_CELLS_AT_ONCE, _DEVICE_CELLS_AT_ONCE = 2**18, 2**24


def with_categories(
    backend: Backend, table: Table, X: Array, target: Target, max_codes: int
) -> Table:
    """The table of X, with the levels of its categorical features and their ranks as values.

    It takes over the codes of the table given.
    """
    if target.n_levels is None:
        return table
    n_levels = np.array(target.n_levels, dtype=np.int32)
    if target.monotonic is not None and len(both := np.flatnonzero(n_levels * target.monotonic)):
        raise ValueError(
            f"Feature {both[0]} is an unordered category, so it cannot have a monotonic constraint."
        )
    features = ordered_features(n_levels)
    sizes = n_levels[features].astype(np.int64)
    levels, place = _levels_of(backend, table, X, features, sizes)
    is_stored = (table.n_rows >= MIN_ROWS_PER_LEVEL * sizes) & (not target.is_noise)
    if is_stored.any():
        is_stored &= _n_present(backend, levels, place) >= MIN_ROWS_PER_LEVEL * sizes
    n_ranks = np.where(is_stored, sizes, n_keyed_ranks(sizes))
    shift = np.frexp((n_ranks - 1) // max_codes)[1].astype(np.int64)  # the least that fits
    on_device = (backend.to_device(x.astype(np.int32)) for x in (place, shift))
    categories = Categories._make([levels, *on_device, n_levels, is_stored])
    table = _with_ranks_as_values(backend, table, features, n_ranks, shift)
    return table._replace(categories=categories)


def _levels_of(
    backend: Backend, table: Table, X: Array, features: Array, n_levels: Array
) -> tuple[Array, Array]:
    """`Categories.levels`, which may be the table's codes with some changed, and a host `place`."""
    xp, codes, is_wide = backend.xp, table.codes, n_levels.max(initial=0) > MAX_CODES
    if is_wide or is_scipy_sparse(X) or not indexable(codes).flags.c_contiguous:
        levels = xp.empty((table.n_rows, len(features)), dtype=xp.uint32 if is_wide else xp.uint16)
        place = unread = np.arange(len(features))
    else:  # where every level occurs, its code is 1 + level already
        levels, place = codes, features
        unread = np.flatnonzero(np.diff(backend.to_host(table.first_code))[features] != n_levels)
    if not len(unread):
        return levels, place

    source = features[unread] if is_on_host(X) else backend.to_device(features[unread])
    into, bounds = (backend.to_device(x[unread]) for x in (place, n_levels.astype(np.float64)))

    def read(rows: slice) -> None:
        block = X[rows, source]
        block = backend.to_device(block.toarray() if is_scipy_sparse(X) else block)
        found = xp.astype(level_of(block, bounds) + 1, levels.dtype)
        indexable(levels)[rows, indexable(into)] = indexable(found)

    backend.workers.map(read, _blocks(backend, table.n_rows, len(unread)))
    return levels, place


def _n_present(backend: Backend, levels: Array, place: Array) -> Array:
    """How many rows have a level in each column, on the host."""
    xp, places = backend.xp, backend.to_device(place)
    blocks = (xp.take(levels[rows, :], places, axis=1) for rows in _blocks(backend, *levels.shape))
    return backend.to_host(sum(xp.count_nonzero(block, axis=0) for block in blocks))


def _blocks(backend: Backend, n_rows: int, n_columns: int) -> list[slice]:
    at_once = _HOST_CELLS_AT_ONCE
    if backend.device_name != "cpu":
        at_once = min(_DEVICE_CELLS_AT_ONCE, backend.free_bytes() // 64)
    return runs(n_rows, at_once // max(1, n_columns))


def _with_ranks_as_values(
    backend: Backend, table: Table, features: Array, n_ranks: Array, shift: Array
) -> Table:
    """Give these features the codes `1 + (rank >> shift)`, which are the same in every tree."""
    old_first = backend.to_host(table.first_code)
    n_codes = old_first[1:] - old_first[:-1]
    differs = (n_codes[features] != n_ranks) | (shift > 0)  # or its levels are just its ranks
    if not differs.any():
        return table
    features, shift = features[differs], shift[differs]
    codes = Segments.of_sizes(-(-n_ranks[differs] >> shift))
    step = codes.spread(2.0**shift)
    lowest_rank = codes.count_from(0 * shift) * step

    def spliced(values: Array, ranks: Array) -> Array:
        ranks, parts, done = backend.to_device(ranks), [], 0
        for feature, start, stop in np.stack([features, codes.start, codes.stop], 1).tolist():
            parts += [values[done : int(old_first[feature])], ranks[start:stop]]
            done = int(old_first[feature + 1])
        return backend.xp.concat([*parts, values[done : values.shape[0]]])

    n_codes[features] = codes.size
    lowest = highest = spliced(table.lowest, lowest_rank)
    if table.highest is not table.lowest or shift.any():
        highest = spliced(table.highest, lowest_rank + (step - 1))
    first_code = backend.to_device(np.concatenate([[0], np.cumsum(n_codes)]))
    return table._replace(first_code=first_code, lowest=lowest, highest=highest)


def order_levels(
    backend: Backend,
    categories: Categories,
    target: Target,
    bag: Bag,
    tree_keys: Array,
    tree_weight: Array | None,
) -> LevelOrders:
    """The orders of a batch. The host `tree_weight` is None where rows weigh their counts."""
    features = ordered_features(categories.n_levels)
    order_keys = keys.derive(keys.derive_for(tree_keys, keys.LEVEL_ORDERS)[:, None], features)
    is_stored = categories.is_stored[None, :].repeat(bag.n_trees, axis=0)
    columns = np.flatnonzero(categories.is_stored)
    if not len(columns):
        return LevelOrders(categories.n_levels, order_keys, is_stored, np.empty(0, dtype=np.int8))

    n_levels = categories.n_levels[features[columns]]
    first_cell = np.concatenate([[0], np.cumsum(n_levels + 1, dtype=np.int64)])
    scale, n_draws = np.ones(bag.n_trees), None
    if tree_weight is not None:
        scale = weight_scale(scale, tree_weight)
        trees = Segments(backend.to_device(bag.tree_start))
        n_draws = backend.to_host(trees.sum(bag.entries >> 32))[:, None]
    place = backend.to_host(categories.place)[columns]
    arrays = place, first_cell, bag.tree_start, scale, *_aims(backend, target, tree_keys)
    tally = Tally(len(columns), int(first_cell[-1]), *map(backend.to_device, arrays))
    sums = backend.to_host(backend.sum_levels(categories.levels, target, bag, tally))
    ranks = _ranks_by_mean(sums, first_cell, n_draws)
    return LevelOrders(categories.n_levels, order_keys, is_stored, ranks.ravel())


def _aims(backend: Backend, target: Target, tree_keys: Array) -> tuple[Array, Array, Array]:
    """`Tally.chosen`, `lowest` and `target_scale`, on the host."""
    n_trees, xp = len(tree_keys), backend.xp
    if target.n_outputs == (2 if target.values is None else 1):  # there is nothing to choose
        chosen = np.full(n_trees, target.n_outputs - 1, dtype=np.int32)
    else:
        aim_keys = keys.derive_for(tree_keys, keys.LEVEL_AIM)
        chosen = keys.below(aim_keys, target.n_outputs).astype(np.int32)
    if target.values is None:
        return chosen, np.zeros(n_trees), np.ones(n_trees)
    values = xp.reshape(target.values, (-1, target.n_targets))
    lowest, highest = (backend.to_host(end(values, axis=0))[chosen] for end in (xp.min, xp.max))
    return chosen, lowest, target_scale(lowest, highest)


def _ranks_by_mean(sums: Array, first_cell: Array, n_draws: Array | None) -> Array:
    """From the sums of a `Tally`, the (n_trees, n_stored) ranks. Ties go to the lower level."""
    weight, total, first = sums[:, :, 0], sums[:, :, 1], first_cell[:-1]
    # Every column's cells hold all of a tree's rows.
    tree_weight, tree_total = (x[:, : first_cell[1]].sum(1, keepdims=True) for x in (weight, total))
    row_weight = 1.0 if n_draws is None else tree_weight / n_draws
    excess = (total - weight * (tree_total / tree_weight)) / (weight + SMOOTHING_ROWS * row_weight)
    excess[:, first] = -np.inf  # the missing rows' cells keep their places

    n_cells, trees = first_cell[1:] - first, np.arange(len(sums))[:, None]
    column = np.arange(len(first), dtype=np.min_scalar_type(len(first))).repeat(n_cells)
    rising = np.lexsort((excess, column[None, :].repeat(len(sums), axis=0)))
    rank = np.arange(first_cell[-1]) - (first + 1).repeat(n_cells)
    ranks = np.empty(rising.shape, dtype=np.min_scalar_type(1 - int(n_cells.max())))
    ranks[trees, rising] = rank
    return ranks[:, rank >= 0]
