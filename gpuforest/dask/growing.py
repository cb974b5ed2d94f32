"""Encode each block of columns where it is, and share out the trees.

A worker that has room for all codes joins them once. Otherwise each batch of trees fetches, from
every block, the codes of the rows that it drew.
"""

import math
from collections.abc import Callable

from distributed import Future

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.host_table import side_by_side
from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.codes import EXACT_BINS, MAX_CODES, padded_width
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import Table, Target
from gpuforest.dask.cluster import MEMORY_SETTING, Worker
from gpuforest.dask.matrix import ClusterMatrix
from gpuforest.dask.partitions import Block
from gpuforest.dask.worker import Device, Hardware
from gpuforest.engine import grow
from gpuforest.engine.drawn_rows import plan_for_drawn_rows, rows_of, table_beside
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import AllRows
from gpuforest.tables.matrix import view_rows

# A worker also holds the pieces that it joined its codes from, its own blocks, and the trees.
_SHARE_OF_MEMORY, _SHARE_OF_GPU = 1 / 4, 1 / 2
# Rows x trees that repay a task, on one thread and on a GPU.
_THREAD_ENTRIES, _GPU_ENTRIES = 2**19, 2**26
_JOINING_THREADS = 4  # on the client, while every worker is idle


def grow_on_cluster(
    X: ClusterMatrix,
    hardware: Hardware,
    device: Device,
    plan: Plan,
    trees: range,
    on_progress: Callable[[int], object],
) -> Forest:
    batches, grown = _Batches(X, hardware, device, plan, trees), {}
    for first, forest in X.cluster.keep_busy(batches.next_task):
        grown[first] = forest
        on_progress(forest.n_trees)
    return ArrayBackend(_JOINING_THREADS).join([grown.pop(first) for first in sorted(grown)])


class _Batches:
    """Hands out the trees, fewer and fewer at a time, so that all workers end together."""

    def __init__(
        self, X: ClusterMatrix, hardware: Hardware, device: Device, plan: Plan, trees: range
    ) -> None:
        self._cluster, self._hardware, self._device = X.cluster, hardware, device
        self._waiting, self._n_trees, self._n_entries = trees, len(trees), plan.sampler.n_entries
        self._most_gathered = _most_gathered_trees(X, device, plan)
        self._codes = _encoded_blocks(X, hardware, plan)
        self._plan = X.cluster.share(plan)
        self._tables: dict[str, Future] = {}  # by worker

    def next_task(self, worker: Worker, workers: list[Worker]) -> Future | None:
        if not self._waiting:
            return None
        size, submit = self._size(worker, workers), self._cluster.submit
        trees, self._waiting = self._waiting[:size], self._waiting[size:]
        if self._most_gathered is None:
            table, plan = self._whole_table(worker, workers), self._plan
        else:
            drawn = submit(_draw, self._plan, on=worker, trees=trees, hardware=self._hardware)
            rows, plan = (submit(_part, drawn, on=worker, place=place) for place in (0, 1))
            pieces = [submit(rows_of, codes, rows, on=holder) for codes, holder in self._codes]
            table = submit(side_by_side, pieces, on=worker)
        return submit(_grow, table, plan, on=worker, trees=trees, hardware=self._hardware)

    def _size(self, worker: Worker, workers: list[Worker]) -> int:
        def speed(one: Worker) -> int:
            return self._hardware.n_threads(one.n_threads) if self._device.name == "cpu" else 1

        n_threads, share = speed(worker), speed(worker) / sum(map(speed, workers))
        worthwhile = n_threads * (_THREAD_ENTRIES if self._device.name == "cpu" else _GPU_ENTRIES)
        least = min(worthwhile / self._n_entries, share * self._n_trees)
        size = n_threads * math.ceil(max(least, share * len(self._waiting) / 2) / n_threads)
        return min(size, self._most_gathered or size)

    def _whole_table(self, worker: Worker, workers: list[Worker]) -> Future:
        for address in self._tables.keys() - {alive.address for alive in workers}:
            del self._tables[address]
        if worker.address not in self._tables:
            blocks = [codes for codes, _ in self._codes]
            self._tables[worker.address] = self._cluster.submit(side_by_side, blocks, on=worker)
        return self._tables[worker.address]


def _most_gathered_trees(X: ClusterMatrix, device: Device, plan: Plan) -> int | None:
    """How many trees' rows fit on every worker, or None if all rows do."""
    if X.is_sparse:  # its one block is larger than its codes
        return None
    room = _SHARE_OF_MEMORY * min(worker.n_bytes for worker in X.cluster.workers())
    if device.free_bytes is not None:
        room = min(room, _SHARE_OF_GPU * device.free_bytes)
    n_rows, n_entries, row_bytes = X.shape[0], plan.sampler.n_entries, _row_bytes(X, plan)
    if n_rows * row_bytes <= room:
        return None
    if n_entries * row_bytes > room:
        raise MemoryError(
            f"Each tree takes {n_entries:,} rows, whose codes need {n_entries * row_bytes:,} "
            f"bytes, but the smallest worker can spare {int(room):,}. Pass max_samples="
            f"{max(1, int(room // row_bytes))} or less (with bootstrap=True, but for an isolation "
            f"forest), or use workers with more memory. The Dask setting {MEMORY_SETTING!r} "
            "overrides their memory_limit."
        )
    return int(room // (n_entries * row_bytes))


def _row_bytes(X: ClusterMatrix, plan: Plan) -> int:
    is_wide = plan.rules.max_bins == EXACT_BINS and X.shape[0] > MAX_CODES
    n_levels = plan.target.n_levels
    level_bytes = 0
    if n_levels is not None:
        level_bytes = int((n_levels > 2).sum()) * (4 if n_levels.max() > MAX_CODES else 2)
    return padded_width(X.shape[1]) * (4 if is_wide else 2) + level_bytes


def _encoded_blocks(
    X: ClusterMatrix, hardware: Hardware, plan: Plan
) -> list[tuple[Future, Worker]]:
    """The table of each block, and its worker."""
    rows, n_levels, encoded = X.cluster.share(X.rows), plan.target.n_levels, []
    for features, block, worker in X.blocks:
        own_levels = None if n_levels is None else n_levels[features]
        target = Target(n_levels=own_levels, is_noise=plan.target.is_noise)
        brief = Plan(target, plan.rules, AllRows(0), plan.seed)  # encoding reads nothing by row
        codes = X.cluster.submit(_encode, block, rows, on=worker, plan=brief, hardware=hardware)
        encoded.append((codes, worker))
    return encoded


def _encode(block: Block, rows: Array | None, plan: Plan, hardware: Hardware) -> Table:
    """The codes wait for the trees on the host."""
    X = view_rows(block.matrix, rows)
    with hardware.turn() as backend, backend.scratch():
        if backend.device_name == "cpu":
            return grow.encode(backend, X, plan)
        if hardware.is_sparse or not backend.has_room_to_encode(X, grow.max_codes_of(plan)):
            return grow.encode(backend.on_host(), X, plan)
        return _on_host(backend, grow.encode(backend, X, plan))


def _on_host(backend: Backend, table: Table) -> Table:
    codes, first_code, lowest, highest = map(backend.to_host, table[:4])
    if (categories := table.categories) is not None:
        place, shift = map(backend.to_host, (categories.place, categories.shift))
        levels = codes if categories.levels is table.codes else backend.to_host(categories.levels)
        categories = categories._replace(levels=levels, place=place, shift=shift)
    return Table(codes, first_code, lowest, highest, categories=categories)


def _draw(plan: Plan, trees: range, hardware: Hardware) -> tuple[Array, Plan]:
    tree_keys = keys.tree_keys(plan.seed, trees.start, trees.stop)
    return plan_for_drawn_rows(hardware._replace(device="cpu").open(), plan, tree_keys)


def _part(drawn: tuple[Array, Plan], place: int) -> Array | Plan:
    return drawn[place]


def _grow(table: Table, plan: Plan, trees: range, hardware: Hardware) -> tuple[int, Forest]:
    with hardware.turn() as backend, backend.scratch():
        forest = grow.grow_forest(backend, table_beside(backend, table), plan, trees)
        return trees.start, forest.on_host()
