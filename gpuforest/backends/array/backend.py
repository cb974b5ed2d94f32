"""The array-API backend on the host. The tuned backends replace its steps one by one."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from array_api_compat import numpy as numpy_namespace

from gpuforest.backends import host_memory
from gpuforest.backends.array import (
    assemble,
    categories,
    combine,
    encode,
    leaves,
    multiway,
    neighbours,
    planes,
    predict,
    quantiles,
    sample,
    shap,
    split,
    trials,
)
from gpuforest.backends.array.encode_sparse import encode_sparse
from gpuforest.backends.array.paths import trace_paths
from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.array.proposals import Screen
from gpuforest.backends.protocol import Backend, Grower, Walker
from gpuforest.backends.workers import Workers
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array, indexable
from gpuforest.core.forest import Branches, Combinations, Forest, Leaves, narrow, widen
from gpuforest.core.multiway import Columns, Crowd
from gpuforest.core.neighbours import LeafRows, Levels, Peers
from gpuforest.core.planes import Having, Machines, Sides
from gpuforest.core.records import Bag, Draws, Room, Rules, Splits, Table, Tally, Target
from gpuforest.core.shap import Paths, Traced
from gpuforest.core.sparse import SparseMatrix, is_scipy_sparse
from gpuforest.core.view import MatrixView

_THREADED_BLOCK_CELLS = 2**16
_OUTPUTS_PER_ENTRY = 16  # so many outputs of a row take as much memory as all else that it needs


class ArrayBackend:
    """See `backends/protocol.py`."""

    device_name = "cpu"
    batch_rows = 2**19  # enough that a level's arrays outweigh the calls that make them
    screen: Screen | None = None

    def __init__(self, n_threads: int = 0, xp: Any = numpy_namespace) -> None:
        self.xp = xp
        self.workers = Workers(n_threads)

    def to_device(self, array: Array) -> Array:
        if type(array) is np.ndarray and self.xp is numpy_namespace:
            return array
        if is_scipy_sparse(array):
            array = SparseMatrix.of(array)
        if isinstance(array, SparseMatrix):
            return array if self.xp is numpy_namespace else array.converted(self._upload)
        return self._upload(array)

    def _upload(self, array: Array) -> Array:
        return self.xp.asarray(array[:] if isinstance(array, MatrixView) else array)

    def to_host(self, array: Array) -> Array:
        return indexable(array)

    def scratch(self, leaves_arrays: bool = False) -> AbstractContextManager[None]:
        return nullcontext()

    def free_bytes(self) -> int:
        return host_memory.free_bytes()

    def on_host(self) -> Backend:
        return self

    def code_bytes(self, n_features: int, is_wide: bool) -> int:
        return 2 * n_features

    def tree_bytes(
        self, n_rows: int, n_entries: int, n_splits: int, target: Target, rules: Rules
    ) -> Room:
        per_entry = 1024 + 1024 * (target.n_targets - 1) // _OUTPUTS_PER_ENTRY
        return Room(64 * n_entries, 4 * n_rows + per_entry * n_entries)

    def has_room_to_encode(self, X: Array, max_codes: int) -> bool:
        return True

    def tree_groups(self, forest: Forest, X: Array) -> list[slice]:
        return [slice(0, forest.n_trees)]

    def trees_per_batch(self, n_rows: int, n_entries: int, target: Target, rules: Rules) -> int:
        n_entries *= 1 + target.n_targets // _OUTPUTS_PER_ENTRY
        return self.batch_rows // max(n_entries, n_rows // 16)

    def rows_per_chunk(self, forest: Forest, X: Array) -> int:
        # A walk may copy its rows, to have them in one piece.
        return 2**16 if is_scipy_sparse(X) else min(2**16, max(256, 2**22 // X.shape[1]))

    def encode(self, X: Array, max_codes: int) -> Table:
        if not is_scipy_sparse(X):
            return self.encode_dense(X, max_codes)
        # There are dozens of blocks, and most are encoded before a thread would have started.
        threadless = copy(self)
        threadless.workers = Workers(0)

        def encode_block(block: Array) -> Table:
            encoder = threadless if block.size < _THREADED_BLOCK_CELLS else self
            return encoder.encode_dense(block, max_codes)

        table = encode_sparse(X, encode_block, self.to_host)
        return Table(*map(self.to_device, table[:4]))

    def encode_dense(self, X: Array, max_codes: int) -> Table:
        is_read_in_place = isinstance(X, MatrixView) and self.xp is numpy_namespace
        return encode.encode(X if is_read_in_place else self.to_device(X), max_codes, self.workers)

    def draw_counts(self, keys: Array, draws: Draws) -> Array:
        return sample.draw_counts(self.xp, keys, draws)

    def list_entries(self, counts: Array) -> tuple[Array, Array]:
        return sample.list_entries(counts)

    def sum_levels(self, levels: Array, target: Target, bag: Bag, tally: Tally) -> Array:
        return categories.sum_levels(levels, target, bag, tally)

    def grower(self, table: Table, target: Target, bag: Bag, rules: Rules) -> Grower:
        return split.Grower(table, target, bag, rules, self.workers)

    def combine(
        self, inputs: Inputs, nodes: Segments, rows: Array, tree: Array, terms: Combinations
    ) -> Array:
        return combine.combine(inputs, nodes, rows, tree, terms)

    def count_stored(self, X: SparseMatrix, sides: Sides) -> Having:
        return planes.count_stored(X, sides)

    def count_upper(self, values: Array, sides: Sides) -> Array:
        return planes.count_upper(values, sides)

    def gather_cells(self, X: SparseMatrix, sides: Sides, feature: Array) -> SparseMatrix:
        return planes.gather_cells(X, sides, feature)

    def fit_planes(self, machines: Machines) -> Array:
        return planes.fit_planes(machines)

    def assemble(
        self, table: Table, splits: Splits, tree_start: Array
    ) -> tuple[Branches, Array, Array]:
        return assemble.assemble(table, splits, tree_start)

    def group_rows(self, leaves: Array, leaf_start: Array) -> LeafRows:
        return neighbours.group_rows(leaves, leaf_start)

    def count_shared(self, members: LeafRows, leaves: Array) -> Array:
        return neighbours.count_shared(members, leaves)

    def nearest_keys(self, members: LeafRows, reference: Array, leaves: Array, k: int) -> Array:
        return neighbours.nearest_keys(members, leaves, k)

    def sum_squares(self, members: LeafRows, leaves: Array, first: int, peers: Peers) -> Array:
        return neighbours.sum_squares(members, leaves, first, peers)

    def quantile_rows(self, members: LeafRows, leaves: Array, wanted: Levels) -> Array:
        return quantiles.quantile_rows(members, leaves, wanted)

    def rater(self, columns: Columns) -> Callable[[Crowd], Array]:
        at_once = 2**16 if self.device_name == "cpu" else 2**23
        return lambda crowd: multiway.rate_features(columns, crowd, self.workers, at_once)

    def summarise_leaves(self, target: Target, bag: Bag, leaf_bounds: Array) -> Leaves:
        return leaves.summarise_leaves(target, bag, leaf_bounds)

    def keep(self, batch: Forest) -> Forest:
        return self.evicted(batch)

    def holds(self, batch: Forest) -> bool:
        return False

    def evicted(self, batch: Forest) -> Forest:
        return batch.converted(lambda record: narrow(record._make(map(self.to_host, record))))

    def join(self, batches: list[Forest]) -> Forest:
        if len(batches) == 1:
            return batches[0]
        workers = self.workers.for_cells(sum(batch.n_leaves for batch in batches))
        return Forest.joined(batches, lambda columns: workers.map(np.concatenate, columns))

    def walker(self, forest: Forest, X: Array, numbers_leaves: bool = False) -> Walker:
        walked = self._beside(forest)
        steps = predict.find_leaves, predict.add_leaves, trials.trial_leaves, trials.shuffled_losses
        return Walker._make(partial(step, walked, workers=self.workers) for step in steps)

    def _beside(self, forest: Forest) -> Forest:
        """The forest where this backend's array code reads it."""
        host = forest.on_host()
        if self.xp is numpy_namespace:
            return host
        return host.converted(lambda record: record._make(map(self.to_device, widen(record))))

    def trace_paths(self, group: Forest, factor: Array, traced: Traced) -> None:
        trace_paths(group, factor, traced)

    def prepare_paths(self, paths: Paths) -> Any:
        return paths.converted(self.to_device)

    def add_shapley(self, prepared: Any, columns: Array, parts: slice, sums: Array) -> None:
        shap.add_shapley(prepared, columns, parts, sums, self.workers)
