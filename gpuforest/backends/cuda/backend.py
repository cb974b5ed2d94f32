"""The two backends of a GPU: the array backend on CuPy, and the kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest.backends import protocol
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.predict import has_cells, leaf_cells
from gpuforest.backends.array.walk import ranking_beside
from gpuforest.backends.cuda import (
    assemble,
    categories,
    encode,
    layout,
    leaves,
    neighbours,
    predict,
    quantiles,
    sample,
    shap,
    split,
    trials,
)
from gpuforest.backends.cuda.histograms import histogram_words
from gpuforest.backends.cuda.runtime import Runtime, concatenate
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.backends.workers import runs
from gpuforest.core.codes import EXACT_BINS, MAX_CODES, padded_width
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches, Forest, Leaves, widen
from gpuforest.core.layout import layout_shape
from gpuforest.core.neighbours import LeafRows, Levels, Peers
from gpuforest.core.records import (
    Bag,
    Draws,
    Room,
    Rules,
    Splits,
    Table,
    Tally,
    Target,
    needs_array_code,
)
from gpuforest.core.shap import Paths
from gpuforest.core.sparse import is_on_host, is_scipy_sparse, row_bytes
from gpuforest.core.view import MatrixView


class CupyArrayBackend(ArrayBackend):
    """See `backends/protocol.py`."""

    tuning = Tuning()

    def __init__(
        self,
        runtime: Runtime,
        tuning: Tuning | None = None,
        open_host: Callable[[], protocol.Backend] = ArrayBackend,
    ) -> None:
        super().__init__(0, runtime.xp)
        self.runtime, self.tuning = runtime, tuning or self.tuning
        self.device_name, self._open_host = runtime.name, open_host

    def _upload(self, array: Array) -> Array:
        is_scattered = isinstance(array, np.ndarray) and array.ndim == 2 and not array.flags.forc
        is_large = is_scattered and array.nbytes > self.tuning.streamed_bytes
        if not (is_large or isinstance(array, MatrixView)):
            return self.runtime.to_device(array)
        return self._upload_by_rows(array)

    def _upload_by_rows(self, matrix: Array) -> Array:
        """Without a whole copy on the host."""
        uploaded = self.xp.empty(matrix.shape, dtype=matrix.dtype)
        n_bytes = min(self.tuning.streamed_bytes, self.free_bytes() // 2)
        for rows in runs(matrix.shape[0], n_bytes // max(1, row_bytes(matrix))):
            self.xp.copyto(
                uploaded[rows], self.runtime.to_device(np.ascontiguousarray(matrix[rows]))
            )
        return uploaded

    def to_host(self, array: Array) -> Array:
        return self.runtime.to_host(array)

    def scratch(self, leaves_arrays: bool = False) -> AbstractContextManager[None]:
        return self.runtime.job(is_private=not leaves_arrays)

    def free_bytes(self) -> int:
        return self.runtime.free_bytes()

    def on_host(self) -> protocol.Backend:
        return self._open_host()

    def has_room_to_encode(self, X: Array, max_codes: int) -> bool:
        return is_scipy_sparse(X) or encode.has_room_for_all(self.runtime, X, max_codes)

    def tree_groups(self, forest: Forest, X: Array) -> list[slice]:
        if self.holds(forest) or forest.is_cached(self.device_name):
            return [slice(0, forest.n_trees)]
        n_bytes, free = layout.prepared_bytes(forest, X), self.free_bytes()
        if n_bytes <= free * 7 // 8:
            return [slice(0, forest.n_trees)]
        # A group ends within one tree of its share, and the rows need room too.
        group = forest.leaf_start[:-1] // max(1, forest.n_leaves * (free // 3) // n_bytes)
        bounds = [*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), forest.n_trees]
        return [slice(*ends) for ends in pairwise(bounds)]

    def trees_per_batch(self, n_rows: int, n_entries: int, target: Target, rules: Rules) -> int:
        is_tuned = self._is_tuned(target, rules)
        tree_bytes = self.tree_bytes(n_rows, n_entries, n_entries, target, rules).most
        affordable = self.runtime.free_bytes() // 2 // tree_bytes
        n_positions = self.tuning.batch_positions // (1 if is_tuned else 8)
        return min(affordable, n_positions // max(n_entries, n_rows // 8))

    def rows_per_chunk(self, forest: Forest, X: Array) -> int:
        if not is_on_host(X):
            return int(X.shape[0])
        n_bytes = row_bytes(X) + 8 * forest.n_outputs + 4 * forest.n_trees
        return max(1, min(self.tuning.streamed_bytes, self.runtime.free_bytes() // 2) // n_bytes)

    def keep(self, batch: Forest) -> Forest:
        return batch

    def holds(self, batch: Forest) -> bool:
        return self.runtime.holds(batch.branches.feature)

    def join(self, batches: list[Forest]) -> Forest:
        if all(map(self.holds, batches)):
            with suppress(MemoryError):
                return self._join_on_device(batches)
        return super().join([self.evicted(x) if self.holds(x) else x for x in batches])

    def _join_on_device(self, batches: list[Forest]) -> Forest:
        with self.runtime.lasting():
            forest = Forest.joined(
                batches, lambda columns: [concatenate(self.runtime, x, copy=True) for x in columns]
            )
        self.runtime.synchronize()  # other threads may read it on other streams
        return forest.converted(lambda record: record, self.runtime.to_host)

    def _beside(self, forest: Forest) -> Forest:
        resident = self._resident(forest)
        with self.runtime.lasting():  # or the model would hold on to a job's scratch
            ranking_beside(resident)
            if has_cells(resident):
                resident.cached("cells", lambda: leaf_cells(resident))
        return resident

    def prepare_paths(self, paths: Paths) -> Any:
        with self.runtime.lasting():
            uploaded = paths.converted(self.to_device)
        self.runtime.synchronize()  # other threads may read it on other streams
        return uploaded

    def _resident(self, forest: Forest) -> Forest:
        """The forest on this device."""
        if self.holds(forest):
            return forest

        def upload() -> Forest:
            with self.runtime.lasting():
                return forest.on_host().converted(lambda x: x._make(map(self.to_device, widen(x))))

        return forest.cached(self.device_name, upload)

    def _is_tuned(self, target: Target, rules: Rules) -> bool:
        return False


class CudaBackend(CupyArrayBackend):
    """See `backends/protocol.py`. Exact splits and rare options are left to the array code."""

    def code_bytes(self, n_features: int, is_wide: bool) -> int:
        return 2 * (n_features if is_wide else padded_width(n_features))

    def tree_bytes(
        self, n_rows: int, n_entries: int, n_splits: int, target: Target, rules: Rules
    ) -> Room:
        if not self._is_tuned(target, rules):
            return super().tree_bytes(n_rows, n_entries, n_splits, target, rules)
        histogram_words(rules, target.n_classes, n_entries)  # refuses too many classes
        return Room(24 * n_entries + 59 * n_splits, 4 * n_rows + 128 * n_entries)

    def has_room_to_encode(self, X: Array, max_codes: int) -> bool:
        if min(max_codes, X.shape[0]) > MAX_CODES or is_scipy_sparse(X):
            return super().has_room_to_encode(X, max_codes)
        return encode.has_room_for_a_column(self.runtime, X)

    def encode_dense(self, X: Array, max_codes: int) -> Table:
        if max_codes > MAX_CODES and X.shape[0] > MAX_CODES:
            return super().encode_dense(X, max_codes)
        if is_on_host(X) and not encode.has_room_for_all(self.runtime, X, max_codes):
            return encode.encode_in_pieces(self.runtime, self.tuning, X, max_codes)
        return encode.encode(self.runtime, self.tuning, self.to_device(X), max_codes)

    def draw_counts(self, keys: Array, draws: Draws) -> Array:
        return sample.draw_counts(self.runtime, keys, draws)

    def list_entries(self, counts: Array) -> tuple[Array, Array]:
        return sample.list_entries(self.runtime, counts)

    def sum_levels(self, levels: Array, target: Target, bag: Bag, tally: Tally) -> Array:
        if target.n_targets > 1:
            return super().sum_levels(levels, target, bag, tally)
        return categories.sum_levels(self.runtime, self.tuning, levels, target, bag, tally)

    def grower(self, table: Table, target: Target, bag: Bag, rules: Rules) -> protocol.Grower:
        if not self._is_tuned(target, rules):
            return super().grower(table, target, bag, rules)
        rules = rules._replace(random_cuts=rules.n_random_cuts == 1)
        return split.Grower(self.runtime, self.tuning, table, target, bag, rules)

    def assemble(
        self, table: Table, splits: Splits, tree_start: Array
    ) -> tuple[Branches, Array, Array]:
        return assemble.assemble(self.runtime, table, splits, tree_start)

    def count_shared(self, members: LeafRows, leaves: Array) -> Array:
        return neighbours.count_shared(self.runtime, members, leaves)

    def nearest_keys(self, members: LeafRows, reference: Array, leaves: Array, k: int) -> Array:
        return neighbours.nearest_keys(self.runtime, members, leaves, k)

    def sum_squares(self, members: LeafRows, leaves: Array, first: int, peers: Peers) -> Array:
        return neighbours.sum_squares(self.runtime, members, leaves, first, peers)

    def quantile_rows(self, members: LeafRows, leaves: Array, wanted: Levels) -> Array:
        return quantiles.quantile_rows(self.runtime, members, leaves, wanted)

    def summarise_leaves(self, target: Target, bag: Bag, leaf_bounds: Array) -> Leaves:
        if target.n_targets > 1:
            return super().summarise_leaves(target, bag, leaf_bounds)
        return leaves.summarise_leaves(self.runtime, self.tuning, target, bag, leaf_bounds)

    def walker(self, forest: Forest, X: Array, numbers_leaves: bool = False) -> protocol.Walker:
        if forest.combinations is not None:  # these are walked as they are
            return super().walker(forest, X)
        resident, shape = self._resident(forest), layout_shape(forest, X.dtype, numbers_leaves)

        def lay_out() -> layout.Layout:
            with self.runtime.lasting():
                return layout.lay_out(self.runtime, resident, shape)

        laid_out = resident.cached(shape, lay_out)
        return protocol.Walker(
            partial(predict.find_leaves, self.runtime, self.tuning, laid_out),
            partial(predict.walk, self.runtime, self.tuning, laid_out),
            partial(trials.trial_leaves, self.runtime, laid_out),
            partial(trials.shuffled_losses, self.runtime, laid_out),
        )

    def add_shapley(self, prepared: Any, columns: Array, parts: slice, sums: Array) -> None:
        shap.add_shapley(self.runtime, self.tuning, prepared, columns, parts, sums)

    def _is_tuned(self, target: Target, rules: Rules) -> bool:
        return rules.max_bins != EXACT_BINS and not needs_array_code(target, rules)
