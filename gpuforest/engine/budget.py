"""Fit a forest in the memory that is free, or say at once what it would take."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpuforest.backends import host_memory
from gpuforest.backends.protocol import Backend
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import Room, Table
from gpuforest.core.sparse import is_scipy_sparse
from gpuforest.engine import grow
from gpuforest.engine.batches import most_splits
from gpuforest.engine.devices import readable_by
from gpuforest.engine.drawn_rows import grow_on_drawn_rows, rows_of, table_beside, values_beside


class NoRoomError(MemoryError):
    """A fit was refused before it began."""


class _Needs(NamedTuple):
    """The bytes that a backend needs to grow one tree at a time."""

    whole: Room  # with the codes of all rows
    drawn: Room  # with those of the tree's rows only
    codes: int  # of all rows
    per_row: int  # its codes and its target


def grow_in_free_memory(
    backend: Backend, X: Array, plan: grow.Plan, trees: range, on_progress: Callable[[int], object]
) -> Forest:
    """Encode X and grow the trees. Call it within `backend.scratch()`."""
    if check_room(backend, X, plan):
        return grow.grow_forest(backend, _encoded(backend, X, plan), plan, trees, on_progress)
    host = backend.on_host()
    table = values_beside(backend, grow.encode(host, readable_by(host, X), plan))
    n_entries = plan.sampler.n_entries
    tree_bytes = _needs(backend, X, plan).per_row * n_entries + _tree_bytes(backend, 0, plan).most
    batch_size = min(
        backend.free_bytes() // 2 // tree_bytes,
        backend.trees_per_batch(n_entries, n_entries, plan.target, plan.rules),
    )
    grow_batch = partial(grow_on_drawn_rows, backend, host, partial(rows_of, table), plan)
    return grow.grow_in_batches(
        backend, table.n_rows, plan, trees, batch_size, grow_batch, on_progress
    )


def check_room(backend: Backend, X: Array, plan: grow.Plan) -> bool:
    """Whether the codes of all rows go to the backend, or else only those that each batch draws.

    A fit is refused only if it cannot succeed, even with trees of the fewest nodes.
    """
    needs = _needs(backend, X, plan)
    if backend.device_name == "cpu":
        _check_host(X, needs.whole.least, needs.codes)
        return True
    free = backend.free_bytes()
    if needs.whole.most <= free or (needs.whole.least <= free < needs.drawn.most):
        return True
    if needs.drawn.least > free:
        raise NoRoomError(_why_not_on_device(backend, X, plan, needs, free))
    _check_host(X, needs.codes, needs.codes)
    return False


def _encoded(backend: Backend, X: Array, plan: grow.Plan) -> Table:
    if backend.has_room_to_encode(X, grow.max_codes_of(plan)):
        return grow.encode(backend, X, plan)
    host = backend.on_host()
    return table_beside(backend, grow.encode(host, readable_by(host, X), plan))


def _needs(backend: Backend, X: Array, plan: grow.Plan) -> _Needs:
    (n_rows, n_features), max_codes = X.shape, grow.max_codes_of(plan)
    n_codes = n_features * min(n_rows, max_codes)
    if is_scipy_sparse(X):
        code_bytes, n_codes = 8 + -(-6 * X.nnz // n_rows), min(n_codes, X.nnz + n_features)
    else:
        code_bytes = backend.code_bytes(n_features, min(n_rows, max_codes) > MAX_CODES)
    per_row = code_bytes
    if backend.device_name != "cpu":  # the host has the target already
        by_row = plan.target.y, plan.target.row_weights
        per_row += sum(x.size * x.dtype.itemsize // n_rows for x in by_row if x is not None)

    def with_rows(n_held: int) -> Room:
        tree, table = _tree_bytes(backend, n_held, plan), n_held * per_row
        return Room(table + tree.least, table + tree.most + 16 * n_codes)

    whole, drawn = with_rows(n_rows), with_rows(min(n_rows, plan.sampler.n_entries))
    return _Needs(whole, drawn, n_rows * code_bytes, per_row)


def _tree_bytes(backend: Backend, n_rows: int, plan: grow.Plan) -> Room:
    n_entries, rules = plan.sampler.n_entries, plan.rules
    return backend.tree_bytes(n_rows, n_entries, most_splits(n_entries, rules), plan.target, rules)


def _check_host(X: Array, needed: int, for_codes: int) -> None:
    if needed <= host_memory.UNASKED_BYTES:
        return
    if needed > (free := host_memory.free_bytes(with_swap=True)):
        fewer = "Pass fewer rows or features, or spread the table with gpuforest.dask"
        advice = fewer if for_codes >= free else "Lower max_samples, with bootstrap=True"
        raise NoRoomError(f"{_shortfall('cpu', X, needed, for_codes, free)} {advice}.")


def _why_not_on_device(
    backend: Backend, X: Array, plan: grow.Plan, needs: _Needs, free: int
) -> str:
    n_entries, advice = plan.sampler.n_entries, "Pass fewer features"
    tree_bytes = _tree_bytes(backend, n_entries, plan).most + n_entries * needs.per_row
    value_bytes = min(needs.drawn.most - tree_bytes, free // 2)  # known only after encoding
    n_affordable = (free - value_bytes) * n_entries // tree_bytes
    if n_affordable > 0:
        advice = (
            f"Pass bootstrap=True and max_samples={n_affordable} or less, so that each batch of "
            "trees uploads only its own rows"
        )
    problem = _shortfall(backend.device_name, X, needs.whole.least, needs.codes, free)
    return f"{problem} {advice}, or pass device='cpu'."


def _shortfall(where: str, X: Array, needed: int, for_codes: int, free: int) -> str:
    return (
        f"Out of memory on {where}: fitting {X.shape[0]:,} rows of {X.shape[1]:,} features needs "
        f"at least {_size(needed)}, {_size(for_codes)} of it for the encoded table, but "
        f"{_size(free)} is free."
    )


def _size(n_bytes: int) -> str:
    power = min(4, (len(str(n_bytes)) - 1) // 3)
    return f"{n_bytes / 1000**power:.4g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
