"""Trees on rotated features: each is grown by the tuned steps on a table of its own.

A rotated feature is a combination, so the fitted trees are walked like any others of those.
"""

from collections.abc import Callable
from threading import Semaphore
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.array.weigh import outputs_at, real_weights
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Combinations, Forest, Scaling
from gpuforest.core.records import ROW_MASK, Bag, Table, Target
from gpuforest.engine import grow
from gpuforest.engine.computed import prepare_inputs

_ORDER, _CLASSES, _ROWS = range(3)  # what a rotation's key is used for
_CELLS_AT_ONCE = 2**20
_ROTATED_AT_ONCE = 2**27  # float64 cells, of all threads together
_FARTHEST = 2.0  # no finite value or rank is scaled beyond it


class Rotating(NamedTuple):
    features: Array  # (n_rotated,) int64 on the host; those that are not constant
    group_size: int  # at most their number
    row_share: float  # the chance of each row of a group's classes to shape its axes

    @property
    def n_columns(self) -> int:
        return -(-len(self.features) // self.group_size) * self.group_size


def grow_rotated(
    backend: Backend,
    X: Array,
    plan: grow.Plan,
    rotating: Rotating,
    scaling: Scaling,
    trees: range,
    on_progress: Callable[[int], object] = lambda n_trees: None,
) -> Forest:
    """Like `computed.grow_computed`. The plan's `max_features` counts rotated features."""
    table, inputs, scaling = prepare_inputs(backend, X, plan, scaling)
    room = Semaphore(max(1, _ROTATED_AT_ONCE // (table.n_rows * rotating.n_columns)))

    def grow_batch(backend: Backend, table: Table, plan: grow.Plan, tree_keys: Array) -> Forest:
        parts = backend, table, inputs, plan, rotating, room
        grown = [_grow_tree(*parts, key[None]) for key in tree_keys]
        forest = Forest.joined(grown, lambda columns: [backend.xp.concat(x) for x in columns])
        return forest.replaced(scaling=scaling)

    return grow.grow_forest(backend, table, plan, trees, on_progress, grow_batch)


def _grow_tree(
    backend: Backend,
    table: Table,
    inputs: Inputs,
    plan: grow.Plan,
    rotating: Rotating,
    room: Semaphore,
    key: Array,
) -> Forest:
    xp, (bag, orders) = backend.xp, grow.start_batch(backend, table, plan, key)
    inputs = inputs._replace(ranking=bag.ranking)
    axes = principal_axes(backend, inputs, plan.target, bag, rotating, key)
    rows = xp.arange(table.n_rows)
    with room:  # only the codes outlast it
        backend.workers.check()
        rotated = grow.encode(backend, _values(backend, inputs, rows, axes).T, plan)
    tree, _ = grow.grow_bag(backend, rotated, plan, bag._replace(ranking=None), key, backend.grower)
    column = as_int(tree.branches.feature)
    terms = Combinations(*(xp.take(backend.to_device(x), column, axis=0) for x in axes))
    return tree.replaced(
        branches=tree.branches._replace(feature=terms.feature[:, 0].copy()),
        n_features=table.n_features,
        combinations=terms,
        level_orders=orders,
    )


def principal_axes(
    backend: Backend, inputs: Inputs, target: Target, bag: Bag, rotating: Rotating, tree_key: Array
) -> Combinations:
    """A tree's rotated features on the host, group after group, by falling variance."""
    key, size = keys.derive_for(tree_key, keys.FEATURE_POOL), rotating.group_size
    order = keys.shuffles(keys.derive_for(key, _ORDER), len(rotating.features))[0]
    # A short last group is filled up with the first features of that order.
    groups = np.resize(rotating.features[order], rotating.n_columns).reshape(-1, size)
    covariances = [
        _covariances(backend, inputs, target, bag, rotating, key, groups[some])
        for some in runs(len(groups), _CELLS_AT_ONCE // (size * bag.entries.shape[0]))
    ]
    # Those of a matrix of zeros, as fewer than two rows give, are the identity.
    axes = np.linalg.eigh(-np.concatenate(covariances))[1].transpose(0, 2, 1).reshape(-1, size)
    # The heaviest term is positive and first, so that only a gap in it makes the sum missing.
    terms = np.argsort(-np.abs(axes.astype(np.float32)), axis=1, stable=True)
    axes = np.take_along_axis(axes, terms, axis=1)
    feature = np.take_along_axis(groups.repeat(size, axis=0), terms, axis=1)
    return Combinations(feature.astype(np.int32), (axes * np.sign(axes[:, :1])).astype(np.float32))


def _covariances(
    backend: Backend,
    inputs: Inputs,
    target: Target,
    bag: Bag,
    rotating: Rotating,
    key: Array,
    groups: Array,
) -> Array:
    """Of each group's own sample of the tree's rows: (n_groups, size, size) on the host."""
    backend.workers.check()
    xp, rows, (n_groups, size) = backend.xp, bag.entries & ROW_MASK, groups.shape
    group_keys = keys.derive(keys.derive_for(key, _ROWS), groups[:, :1])
    is_drawn = keys.uniform(keys.derive(backend.to_device(group_keys), rows)) < rotating.row_share
    if target.values is None:
        is_kept = backend.to_device(_some_classes(key, groups[:, :1], target))
        is_drawn &= xp.take(is_kept, as_int(outputs_at(target, rows)[0, :]), axis=1)
    weight = is_drawn * real_weights(target, bag, bag.entries, xp.zeros_like(rows))
    total = xp.sum(weight, axis=1, keepdims=True)
    weight /= xp.where(total > 0, total, 1.0)

    single = Combinations(groups.reshape(-1, 1), np.ones((groups.size, 1), dtype=np.float32))
    values = xp.reshape(_values(backend, inputs, rows, single), (n_groups, size, -1))
    values[~(xp.abs(values) <= _FARTHEST)] = 0.0  # gaps and infinities count as the centre
    values -= xp.sum(values * weight[:, None, :], axis=2, keepdims=True)
    # Not a matrix product, whose last digits may depend on the number of threads.
    return backend.to_host(xp.einsum("gir,gjr->gij", values * weight[:, None, :], values))


def _some_classes(key: Array, names: Array, target: Target) -> Array:
    """Each class of the first output with a chance of one half, and at least one."""
    n_classes = (target.class_counts or (target.n_classes,))[0]
    group_keys = keys.derive(keys.derive_for(key, _CLASSES), names)
    chance = keys.uniform(keys.derive(group_keys, np.arange(n_classes)))
    return (chance < 0.5) | (chance == chance.min(axis=1, keepdims=True))


def _values(backend: Backend, inputs: Inputs, rows: Array, columns: Combinations) -> Array:
    """From host (n_columns, size) terms, their (n_columns, n_rows) values."""
    xp, terms = backend.xp, Combinations(*(backend.to_device(x[:, None, :]) for x in columns))
    everything = Segments(xp.asarray([0, rows.shape[0]]))
    return backend.combine(inputs, everything, rows, xp.zeros(1, dtype=xp.int32), terms)
