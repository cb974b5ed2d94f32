"""Grow a batch of trees on a table of only the rows that it drew.

The small table keeps the value tables of the whole one, and the order of its rows. Nothing else in
a tree depends on a row's number, so the trees are those that the whole table gives.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import ROW_MASK, Table, Target
from gpuforest.core.sparse import SparseMatrix
from gpuforest.engine.grow import Plan, grow_batch, target_beside
from gpuforest.engine.sampling import Bootstrap, ChosenRows, RowSampler

Fetch = Callable[[Array], Table]  # from rising row numbers to a host table of those rows


def grow_on_drawn_rows(
    backend: Backend, host: Backend, fetch: Fetch, plan: Plan, tree_keys: Array
) -> Forest:
    """What `grow_batch` gives on the whole table. Call it within `backend.scratch()`.

    The plan is that of the whole table, on the host. `host` is a CPU backend, which draws the rows.
    """
    rows, plan = plan_for_drawn_rows(host, plan, tree_keys)
    table = table_beside(backend, fetch(rows))
    plan = replace(plan, target=target_beside(backend, plan.target._replace(n_levels=None)))
    return grow_batch(backend, table, plan, tree_keys)


def plan_for_drawn_rows(host: Backend, plan: Plan, tree_keys: Array) -> tuple[Array, Plan]:
    """The rows that these trees need, rising, and the plan for a table of only those."""
    drawn = [_drawn_by(host, plan.sampler, key) for key in tree_keys[:, None]]
    rows = _distinct(np.concatenate([_extreme_rows(plan.target), *(own for own, _ in drawn)]))
    chosen = {
        key: (np.searchsorted(rows, own), counts)
        for key, (own, counts) in zip(tree_keys.tolist(), drawn, strict=True)
    }
    by_row = {name: getattr(plan.target, name) for name in ("labels", "values", "row_weights")}
    target = plan.target._replace(**{name: x[rows] for name, x in by_row.items() if x is not None})
    sampler = ChosenRows(plan.sampler.n_entries, chosen.__getitem__)
    return rows, replace(plan, target=target, sampler=sampler)


def rows_of(table: Table, rows: Array) -> Table:
    """These rows of a host table."""
    codes, categories = _taken(table.codes, rows), table.categories
    if categories is not None:
        levels = codes if categories.levels is table.codes else categories.levels[rows]
        categories = categories._replace(levels=levels)
    off_lowest = None if table.off_lowest is None else table.off_lowest[rows]
    return table._replace(codes=codes, off_lowest=off_lowest, categories=categories)


def table_beside(backend: Backend, table: Table) -> Table:
    """A host table, where the backend reads it. Arrays that were one stay one."""
    if backend.device_name == "cpu":
        return table
    codes = backend.to_device(table.codes)
    if (categories := table.categories) is not None:
        levels = codes if categories.levels is table.codes else backend.to_device(categories.levels)
        place, shift = map(backend.to_device, (categories.place, categories.shift))
        categories = categories._replace(levels=levels, place=place, shift=shift)
    return values_beside(backend, table._replace(codes=codes, categories=categories))


def values_beside(backend: Backend, table: Table) -> Table:
    """The table with its value tables on a GPU, where all batches can share them."""
    first_code, lowest = backend.to_device(table.first_code), backend.to_device(table.lowest)
    highest = lowest if table.highest is table.lowest else backend.to_device(table.highest)
    return Table(table.codes, first_code, lowest, highest, categories=table.categories)


def _drawn_by(host: Backend, sampler: RowSampler, tree_key: Array) -> tuple[Array, Array]:
    """One tree's rows, rising, and their counts."""
    if type(sampler) is Bootstrap and 8 * sampler.draws.n_draws < sampler.draws.n_rows:
        return np.unique(sampler.rows(tree_key), return_counts=True)  # no pass over all rows
    entries = host.to_host(sampler.entries(host, tree_key)[0])
    return entries & ROW_MASK, entries >> 32


def _extreme_rows(target: Target) -> Array:
    """Levels are ordered in a fixed point that spans all of y, so its two ends come along."""
    if target.values is None or target.n_levels is None:
        return np.empty(0, dtype=np.int64)
    values = target.values.reshape(len(target.values), -1)
    return np.concatenate([values.argmin(axis=0), values.argmax(axis=0)])


def _distinct(rows: Array) -> Array:
    rows.sort()
    return rows[np.concatenate([[True], rows[1:] != rows[:-1]])]


def _taken(codes: Array, rows: Array) -> Array:
    if not isinstance(codes, SparseMatrix):
        return np.ascontiguousarray(codes[rows])
    from scipy.sparse import csr_array

    taken = csr_array((codes.values, codes.columns, codes.row_start), shape=codes.shape)[rows]
    by_column = SparseMatrix.of(taken.tocsc(), np.empty(0, dtype=codes.dtype))
    return replace(SparseMatrix.of(taken, codes.implicit), transposed=by_column)
