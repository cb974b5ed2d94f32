"""The engine's matrix as blocks of columns on the workers, and walks of its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import numpy as np
from distributed import Future
from scipy.sparse import issparse

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.dask.cluster import Cluster, Worker
from gpuforest.dask.partitions import Block, Partitions
from gpuforest.dask.worker import Hardware
from gpuforest.engine.devices import walker_after
from gpuforest.engine.sampling import CountingSampler
from gpuforest.estimators.base import Step
from gpuforest.estimators.out_of_bag import predict_kept_out_of_bag
from gpuforest.tables import fingerprint
from gpuforest.tables.arrays import on_host
from gpuforest.tables.columns import marked_features
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.remote import RemoteMatrix
from gpuforest.tables.schema import Schema

# Floats that a task takes at once. It holds their pieces, and a sorted copy, beside them.
_SHARE_OF_MEMORY, _MOST_BYTES = 1 / 8, 2**30
# Counts of draws take a quarter of that, since a worker that outgrows its limit is restarted.
_BYTES_PER_COUNT = 16


class Placed(NamedTuple):
    features: slice
    block: Future
    worker: Worker  # where it was made, and most likely is


@dataclass(frozen=True)
class ClusterMatrix(RemoteMatrix):
    cluster: Cluster
    blocks: list[Placed]
    shape: tuple[int, int]
    is_sparse: bool
    rows: Array | None = None  # those of the blocks that it has, or None for all

    def __getitem__(self, rows: slice) -> Array:
        return _side_by_side(self.cluster.gather(self._pieces(rows)))

    def of_rows(self, rows: Array) -> "ClusterMatrix":
        rows = rows if self.rows is None else self.rows[rows]
        return replace(self, shape=(len(rows), self.shape[1]), rows=rows)

    def keyed_sum(self) -> int:
        assert self.rows is None
        submit = self.cluster.submit
        sums = [submit(_keyed_sum, x.block, first=x.features.start) for x in self.blocks]
        return int(sum(self.cluster.gather(sums)) % 2**64)

    def walk(self, hardware: Hardware, step: Step, forest: Forest) -> Array:
        """What `step` gives for all rows, on the client."""
        tasks = [(rows, step) for rows in self._chunks(self.shape[0])]
        return self._walk(hardware, forest, tasks)

    def out_of_bag(
        self,
        hardware: Hardware,
        forest: Forest,
        rows: Array | None,
        sampler: CountingSampler,
        seed: int,
    ) -> Array:
        """`predict_kept_out_of_bag`. A row meets all trees in one task, so they add up in order."""
        n_kept = self.shape[0] if rows is None else len(rows)
        windows, tasks = self._chunks(n_kept), []
        most_counts = max(1, _task_bytes(self.cluster.workers()) // _BYTES_PER_COUNT)
        starts = [window.start if rows is None else int(rows[window.start]) for window in windows]
        bounds = pairwise([0, *starts[1:], self.shape[0]])
        for window, (start, stop) in zip(windows, bounds, strict=True):
            is_full = rows is None or stop - start == window.stop - window.start
            own = None if rows is None or is_full else rows[window] - start
            tasks.append((slice(start, stop), _OutOfBag(own, window, n_kept, seed, most_counts)))
        return self._walk(hardware, forest, tasks, self.cluster.share(sampler))

    def _chunks(self, n_rows: int) -> list[slice]:
        workers = self.cluster.workers()
        row_bytes = 1 if self.is_sparse else 8 * self.shape[1]  # a sparse table is in one block
        return runs(n_rows, _task_bytes(workers) // row_bytes, len(workers))

    def _pieces(self, rows: slice) -> list[Future]:
        wanted = rows if self.rows is None else self.rows[rows]
        return [self.cluster.submit(_rows_of, x.block, rows=wanted) for x in self.blocks]

    def _walk(
        self, hardware: Hardware, forest: Forest, tasks: list[tuple[slice, Any]], *more: Future
    ) -> Array:
        cluster, waiting = self.cluster, tasks[::-1]
        trees = cluster.share(forest)

        def next_task(worker: Worker, _: list[Worker]) -> Future | None:
            if not waiting:
                return None
            rows, step = waiting.pop()
            inputs = self._pieces(rows), trees, cluster.share(step, worker), *more
            return cluster.submit(_walk_rows, *inputs, on=worker, rows=rows, hardware=hardware)

        result = None
        for rows, found in cluster.keep_busy(next_task):
            if result is None:
                result = np.empty((self.shape[0], *found.shape[1:]), found.dtype)
            result[rows] = found
        return result


def learn_partitions(
    cluster: Cluster,
    source: Partitions,
    plain: Schema,
    names: Any,
    marks: Any,
    rows: Array | None,
    glances: bool,
) -> tuple[Schema, ClusterMatrix]:
    """`learn_table`, block by block. `names` are those by which `marks` may pick columns."""
    marked, kept = marked_features(marks, plain.n_features, names), cluster.share(rows)

    def make(features: slice, worker: Worker) -> Future:
        own = [x - features.start for x in marked if features.start <= x < features.stop]
        return source.block(features, None if marks is None else own, glances, kept, worker)

    matrix = _in_blocks(cluster, source.shape, source.is_sparse, make)
    source.release()
    found = cluster.gather([cluster.submit(_columns_in, x.block) for x in matrix.blocks])
    return plain.with_columns({at: x for columns in found for at, x in columns.items()}), matrix


def send_matrix(cluster: Cluster, matrix: Array) -> ClusterMatrix:
    """From one that is in the client's memory."""

    def make(features: slice, worker: Worker) -> Future:
        part = matrix if issparse(matrix) else np.ascontiguousarray(on_host(matrix[:, features]))
        return cluster.share(Block(as_floats(part), {}), worker)

    return _in_blocks(cluster, matrix.shape, issparse(matrix), make)


def _in_blocks(
    cluster: Cluster,
    shape: tuple[int, int],
    is_sparse: bool,
    make: Callable[[slice, Worker], Future],
) -> ClusterMatrix:
    workers, (n_rows, n_features) = cluster.workers(), shape
    blocks = runs(n_features, _task_bytes(workers) // (8 * n_rows), len(workers))
    turns = zip([slice(0, n_features)] if is_sparse else blocks, cycle(workers))
    placed = [Placed(features, make(features, worker), worker) for features, worker in turns]
    return ClusterMatrix(cluster, placed, shape, is_sparse)


def _task_bytes(workers: list[Worker]) -> int:
    return int(min(_MOST_BYTES, *(_SHARE_OF_MEMORY * worker.n_bytes for worker in workers)))


class _OutOfBag(NamedTuple):
    """The step that predicts a run of rows out of bag."""

    rows: Array | None  # of the run, those that have weight
    window: slice  # their places among all that have
    n_kept: int
    seed: int
    most_counts: int

    def __call__(self, backend: Backend, forest: Forest, X: Array, whole: CountingSampler) -> Array:
        sampler: Any = _Window(whole, self.window, self.n_kept, self.most_counts)
        return predict_kept_out_of_bag(
            backend, forest, X, self.rows, sampler, self.seed, self.most_counts
        )


class _Window(NamedTuple):
    """A sampler's counts of some of its rows."""

    whole: CountingSampler
    rows: slice
    n_rows: int  # of the whole
    most_counts: int

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        xp = backend.xp
        counts = xp.empty((len(tree_keys), self.rows.stop - self.rows.start), dtype=xp.int32)
        n_at_once = self.most_counts // max(1, backend.workers.n_threads)  # each thread draws
        for trees in runs(len(tree_keys), n_at_once // self.n_rows):
            counts[trees, :] = self.whole.counts(backend, tree_keys[trees])[:, self.rows]
        return counts


def _columns_in(block: Block) -> Any:
    return block.columns


def _keyed_sum(block: Block, first: int) -> int:
    return fingerprint.keyed_sum(block.matrix, 1, first)


def _rows_of(block: Block, rows: slice | Array) -> Array:
    return block.matrix[rows].copy()


def _side_by_side(pieces: list[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.hstack(pieces)


def _walk_rows(
    pieces: list[Array], forest: Forest, step: Any, *more: Any, rows: slice, hardware: Hardware
) -> tuple[slice, Array]:
    with hardware.turn() as backend:
        X = _side_by_side(pieces)
        return rows, step(walker_after(backend, X, forest), forest, X, *more)
