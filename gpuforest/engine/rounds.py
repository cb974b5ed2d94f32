"""Grow trees one at a time on a table that is encoded once, as boosting does.

What is known of each row stays on the device between the rounds. Sums by leaf are made in fixed
point, and running sums in integers, because a GPU adds floats to those in no fixed order.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.primitives import Segments, running_total, scatter
from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.fixed_point import fixed_weight
from gpuforest.core.forest import Forest, narrow
from gpuforest.core.records import ROW_MASK, Bag, Target
from gpuforest.engine.grow import Plan, encode, grow_bag, start_batch
from gpuforest.engine.predict import find_leaves
from gpuforest.engine.sampling import RowSampler

_BRIEF_CELLS = 2**21  # a tree on no more is grown before anyone could miss Ctrl-C


class Rows:
    """A matrix that many trees walk, put once where the backend reads it fastest."""

    def __init__(self, backend: Backend, X: Array) -> None:
        self.backend, self.n_rows = backend, int(X.shape[0])
        if isinstance(X, np.ndarray) and backend.device_name == "cpu":
            X = np.ascontiguousarray(X)
        self.X = X if issparse(X) else backend.to_device(X)

    def leaves(self, tree: Forest) -> Array:
        """The leaf of each row in a forest of one tree, as (n_rows,) int64 on the device."""
        return as_int(self.backend.to_device(find_leaves(self.backend, tree, self.X))[:, 0])

    def look_up(self, per_leaf: Array, leaves: Array) -> Array:
        """Each row's entry in a host array."""
        return self.backend.xp.take(self.backend.to_device(per_leaf), leaves)


class ListedRows:
    """A sampler of single trees, from (1, n_rows) int32 counts that are on the device."""

    def __init__(self, backend: Backend, counts: Array) -> None:
        self.counts = counts
        self._entries, self._tree_start = backend.list_entries(counts)
        self.n_entries = int(self._tree_start[-1])

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        return backend.xp.asarray(self._entries, copy=True), self._tree_start  # a tree sorts them


class Grown(NamedTuple):
    """A round's tree, and where the training rows are in it."""

    tree: Forest  # on the host, in full types until `joined`
    entries: Array  # `Bag.entries`, leaf after leaf
    leaves: Array  # (n_rows,) int64; also of the rows that it did not draw


class Rounds(Rows):
    """Training rows. Use it within `backend.scratch()`."""

    def __init__(self, backend: Backend, X: Array, plan: Plan) -> None:
        super().__init__(backend, X)
        self.plan, self._table = plan, encode(backend, self.X, plan)
        self.every_row = ListedRows(
            backend, backend.xp.ones((1, self.n_rows), dtype=backend.xp.int32)
        )

    def map(self, task: Callable[[int], Any], numbers: range) -> list[Any]:
        """Tasks that grow a tree each. A lone one takes a thread only to let Ctrl-C through."""
        is_brief = len(numbers) == 1 and self.n_rows * self._table.n_features <= _BRIEF_CELLS
        return [task(numbers[0])] if is_brief else self.backend.workers.map(task, numbers)

    def grow(self, number: int, target: Target, sampler: RowSampler) -> Grown:
        """The plan's tree of this number, but for other rows and another target on the device."""
        backend, rules = self.backend, self.plan.rules
        rescaling = self.plan.target.unit / target.unit
        rules = rules._replace(min_gain_fraction=rules.min_gain_fraction * rescaling * rescaling)
        plan = replace(self.plan, target=target, rules=rules, sampler=sampler)
        tree_keys = keys.tree_keys(plan.seed, number, number + 1)
        bag, orders = start_batch(backend, self._table, plan, tree_keys)
        tree, _ = grow_bag(backend, self._table, plan, bag, tree_keys, backend.grower)
        tree = tree.converted(lambda record: record._make(map(backend.to_host, record)))
        if orders is not None:
            tree = tree.replaced(level_orders=orders)
        if bag.entries.shape[0] < self.n_rows:
            return Grown(tree, bag.entries, self.leaves(tree))
        # Growing has sorted every row into its leaf, so none needs to walk.
        by_leaf = Segments.of_sizes(backend.to_device(tree.leaves.n_rows))
        leaves = backend.xp.empty(self.n_rows, dtype=backend.xp.int64)
        numbers = backend.xp.arange(by_leaf.n_segments, dtype=backend.xp.int64)
        scatter(leaves, bag.entries & ROW_MASK, by_leaf.spread(numbers))
        return Grown(tree, bag.entries, leaves)


def joined(trees: list[Forest]) -> Forest:
    """The trees of rounds as one forest."""
    return ArrayBackend().join(trees).converted(narrow)


class Groups:
    """Rows by their leaf, or all as one group. See `losses.Groups`."""

    def __init__(
        self, backend: Backend, group: Array, sizes: Array, entries: Array, weights: Array | None
    ) -> None:
        """Of the (n_rows,) int64 `group`, only the rows of `entries` count.

        These lie group after group, and `sizes` counts them on the host.
        """
        self._backend, self._group, self._entries, self._weights = backend, group, entries, weights
        self._bounds = running_total(np.asarray(sizes))

    def means(self, values: Array) -> Array:
        backend = self._backend
        bag = Bag(self._entries, self._bounds[[0, -1]], backend.to_device(np.zeros(1)))
        target = Target(values=backend.to_device(values + 0.0), row_weights=self._weights)
        bounds = backend.to_device(self._bounds.astype(np.int32))
        summary: Any = backend.summarise_leaves(target, bag, bounds)
        return backend.to_host(summary.mean)

    def quantiles(self, values: Array, level: float) -> Array:
        """The least value of each group with that share of its weight at or below it."""
        backend, xp = self._backend, self._backend.xp
        rows = self._entries & ROW_MASK
        rising = xp.take(rows, xp.argsort(xp.take(values, rows), stable=False))
        rows, bounds = self._by_group(rising), self._bounds
        if self._weights is None:
            places = backend.to_device(bounds[:-1] + _share_of(np.diff(bounds), level) - 1)
        else:
            scale = 2.0 ** (61 - rows.shape[0].bit_length())
            units = fixed_weight(xp.take(self._weights, rows), scale)
            totals = xp.cumulative_sum(units, include_initial=True)
            before = backend.to_host(xp.take(totals, backend.to_device(bounds)))
            wanted = before[:-1] + _share_of(np.diff(before), level)
            places = xp.searchsorted(totals, backend.to_device(wanted)) - 1
        return backend.to_host(xp.take(values, xp.take(rows, places)))

    def spread(self, per_group: Array) -> Array:
        return self._backend.xp.take(self._backend.to_device(per_group), self._group)

    def _by_group(self, rows: Array) -> Array:
        """The rows of one group after another, in the order given."""
        xp = self._backend.xp
        packed = (xp.take(self._group, rows) << 32) | xp.arange(rows.shape[0], dtype=xp.int64)
        return xp.take(rows, xp.sort(packed, stable=False) & ROW_MASK)


def _share_of(totals: Array, level: float) -> Array:
    return np.clip(np.ceil(totals * level).astype(np.int64), 1, totals)
