"""The Numba backend."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends import protocol
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.host_table import stored_width
from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.numba import (
    assemble,
    categories,
    combine,
    encode,
    grower,
    layout,
    leaves,
    multiway,
    nearest,
    neighbours,
    planes,
    predict,
    quantiles,
    sample,
    shap,
    trials,
)
from gpuforest.backends.numba.blocks import block_bytes
from gpuforest.backends.numba.paths import trace_paths
from gpuforest.backends.numba.random_cuts import decode, make_guides
from gpuforest.backends.numba.screen import screen
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches, Combinations, Forest, Leaves
from gpuforest.core.layout import layout_shape
from gpuforest.core.multiway import Columns, Crowd
from gpuforest.core.neighbours import LeafRows, Levels, Peers
from gpuforest.core.planes import Having, Machines, Sides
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
from gpuforest.core.shap import Paths, Traced
from gpuforest.core.sparse import SparseMatrix, is_scipy_sparse, row_bytes
from gpuforest.core.view import CELLS_PER_READ, MatrixView


class NumbaBackend(ArrayBackend):
    """See `backends/protocol.py`."""

    batch_rows = 2**18  # enough that Python's share of a batch, which holds the GIL, is small
    subtree_rows = 2**17

    def __init__(self, n_threads: int = 0) -> None:
        super().__init__(n_threads)
        self.screen, self._deriving = screen, threading.Lock()
        self._last: dict[Callable[..., Any], tuple[Any, Any]] = {}

    def code_bytes(self, n_features: int, is_wide: bool) -> int:
        return stored_width(n_features) * (4 if is_wide else 2)

    def tree_bytes(
        self, n_rows: int, n_entries: int, n_splits: int, target: Target, rules: Rules
    ) -> Room:
        if needs_array_code(target, rules):
            return super().tree_bytes(n_rows, n_entries, n_splits, target, rules)
        return grower.tree_bytes(n_rows, n_entries, n_splits, target, rules)

    def rows_per_chunk(self, forest: Forest, X: Array) -> int:
        if is_scipy_sparse(X):  # enough to repay the block that they are written into
            return max(256, 2**26 // row_bytes(X))
        if isinstance(X, MatrixView) and X.conversions:
            return max(256, CELLS_PER_READ // X.shape[1])
        # A view copies its rows, so it takes one block at a time.
        n_bytes = block_bytes(2 * forest.n_leaves // forest.n_trees)
        n_rows = (n_bytes if isinstance(X, MatrixView) else 2**24) // row_bytes(X)
        return max(256, min(2**16, n_rows))

    def encode_dense(self, X: Array, max_codes: int) -> Table:
        return encode.encode(X, max_codes, self.workers)

    def draw_counts(self, keys: Array, draws: Draws) -> Array:
        return sample.draw_counts(keys, draws)

    def list_entries(self, counts: Array) -> tuple[Array, Array]:
        return sample.list_entries(counts)

    def sum_levels(self, levels: Array, target: Target, bag: Bag, tally: Tally) -> Array:
        if target.n_targets > 1:
            return super().sum_levels(levels, target, bag, tally)
        return categories.sum_levels(levels, target, bag, tally)

    def grower(self, table: Table, target: Target, bag: Bag, rules: Rules) -> protocol.Grower:
        if needs_array_code(target, rules):
            return super().grower(table, target, bag, rules)
        rules = rules._replace(random_cuts=rules.n_random_cuts == 1)
        derived = {}
        if rules.random_cuts:
            derived["guides"] = self._derived(table.lowest, make_guides, table, self.workers)
            derived["decoded"] = self._derived(table.codes, decode, table, rules, self.workers)
        return grower.Grower(table, target, bag, rules, self.workers, self.subtree_rows, derived)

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

    def _derived(self, source: Any, derive: Callable[..., Any], *arguments: Any) -> Any:
        """What `derive` makes of the arguments, kept for as long as the source is the same."""
        with self._deriving:
            if self._last.get(derive, [None])[0] is not source:
                self._last[derive] = source, derive(*arguments)
            return self._last[derive][1]

    def assemble(
        self, table: Table, splits: Splits, tree_start: Array
    ) -> tuple[Branches, Array, Array]:
        return assemble.assemble(table, splits, tree_start)

    def group_rows(self, leaves: Array, leaf_start: Array) -> LeafRows:
        return neighbours.group_rows(leaves, leaf_start, self.workers)

    def count_shared(self, members: LeafRows, leaves: Array) -> Array:
        return neighbours.count_shared(members, leaves, self.workers)

    def nearest_keys(self, members: LeafRows, reference: Array, leaves: Array, k: int) -> Array:
        bits = self._derived(members, nearest.prepare, members)
        return nearest.nearest_keys(members, bits, reference, leaves, k, self.workers)

    def sum_squares(self, members: LeafRows, leaves: Array, first: int, peers: Peers) -> Array:
        return neighbours.sum_squares(members, leaves, first, peers, self.workers)

    def quantile_rows(self, members: LeafRows, leaves: Array, wanted: Levels) -> Array:
        return quantiles.quantile_rows(members, leaves, wanted, self.workers)

    def rater(self, columns: Columns) -> Callable[[Crowd], Array]:
        return multiway.Rater(columns, self.workers)

    def summarise_leaves(self, target: Target, bag: Bag, leaf_bounds: Array) -> Leaves:
        if target.n_targets > 1:
            return super().summarise_leaves(target, bag, leaf_bounds)
        return leaves.summarise_leaves(target, bag, leaf_bounds)

    def walker(self, forest: Forest, X: Array, numbers_leaves: bool = False) -> protocol.Walker:
        host = forest.on_host()
        if forest.combinations is not None:  # these are walked as they are
            return (
                super()
                .walker(host, X)
                ._replace(
                    find_leaves=partial(combine.find_leaves, host, workers=self.workers),
                    add_leaves=partial(combine.add_leaves, host, workers=self.workers),
                )
            )
        shape = layout_shape(forest, np.float32, numbers_leaves)
        key = shape, X.dtype != np.float32 and not shape.is_wide
        laid_out = host.cached(key, lambda: layout.lay_out(host, *key, self.workers))
        steps = predict.find_leaves, predict.add_leaves, trials.trial_leaves, trials.shuffled_losses
        return protocol.Walker._make(partial(x, laid_out, workers=self.workers) for x in steps)

    def trace_paths(self, group: Forest, factor: Array, traced: Traced) -> None:
        trace_paths(group, factor, traced)

    def prepare_paths(self, paths: Paths) -> Any:
        return shap.prepare_paths(paths)

    def add_shapley(self, prepared: Any, columns: Array, parts: slice, sums: Array) -> None:
        shap.add_shapley(prepared, columns, parts, sums, self.workers)
