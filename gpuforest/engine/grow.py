"""The level loop, and the batches of trees that it runs on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuforest.backends.array.split import open_nodes
from gpuforest.backends.array.stated import with_stated_nodes
from gpuforest.backends.array.weigh import has_real_weights
from gpuforest.backends.protocol import Backend, Grower, MakeGrower
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.categories import as_ranking
from gpuforest.core.codes import EXACT_BINS, MAX_CODES, MAX_EXACT_CODES
from gpuforest.core.criteria import SQUARED_ERROR
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest, LevelOrders
from gpuforest.core.records import Bag, Level, Rules, Splits, Table, Target, states_nodes
from gpuforest.engine.batches import Batches
from gpuforest.engine.best_first import BestFirst, some_splits
from gpuforest.engine.categories import order_levels, with_categories
from gpuforest.engine.feature_orders import FeatureWeights, draw_orders
from gpuforest.engine.prune import surviving_splits
from gpuforest.engine.sampling import RowSampler, feature_pools
from gpuforest.engine.target import unit_weights


@dataclass(frozen=True)
class Plan:
    """All that decides a tree, given the table and the tree's number. Arrays are on the host."""

    target: Target
    rules: Rules
    sampler: RowSampler
    seed: int
    class_weights: Array | None = None  # (n_classes,) in (0, 2); see Target.weight_unit
    balance_each_tree: bool = False  # give the classes of each tree's own rows equal weight
    n_pooled_features: int | None = None  # each tree uses only this many, drawn once
    pools_with_replacement: bool = False
    max_leaf_nodes: int | None = None  # at least 2; the splits of highest gain are made first
    ccp_alpha: float = 0.0  # the price of a leaf, in the caller's units of impurity
    feature_weights: FeatureWeights | None = None  # nodes draw their candidates by these


def max_codes_of(plan: Plan) -> int:
    return MAX_EXACT_CODES if plan.rules.max_bins == EXACT_BINS else MAX_CODES


def encode(backend: Backend, X: Array, plan: Plan) -> Table:
    """Encode a finite or NaN float32 or float64 matrix, once for all trees."""
    max_codes = max_codes_of(plan)
    return with_categories(backend, backend.encode(X, max_codes), X, plan.target, max_codes)


def grow_forest(
    backend: Backend,
    table: Table,
    plan: Plan,
    trees: range,
    on_progress: Callable[[int], object] = lambda n_trees: None,
    grow: Callable[[Backend, Table, Plan, Array], Forest] | None = None,
) -> Forest:
    """Grow the trees with these numbers. Call it within `backend.scratch()`.

    `grow` takes the place of `grow_batch`.
    """
    target = plan.target._replace(n_levels=None)  # the table has them
    plan = replace(plan, target=target_beside(backend, target))
    size = backend.trees_per_batch(table.n_rows, plan.sampler.n_entries, plan.target, plan.rules)
    grow_some = partial(grow or grow_batch, backend, table, plan)
    return grow_in_batches(backend, table.n_rows, plan, trees, size, grow_some, on_progress)


def grow_in_batches(
    backend: Backend,
    n_rows: int,
    plan: Plan,
    trees: range,
    batch_size: int,
    grow: Callable[[Array], Forest],
    on_progress: Callable[[int], object],
) -> Forest:
    """`grow` takes the keys of a batch. One that runs out of memory gets more, or is halved."""
    tree_keys, n_entries = (
        keys.tree_keys(plan.seed, trees.start, trees.stop),
        plan.sampler.n_entries,
    )
    batches = Batches(backend, n_rows, n_entries, plan.target, plan.rules)

    # Not recursive: a closure that names itself would keep the table until a garbage collection.
    def grow_as_fits(batch: slice) -> None:
        waiting = [range(batch.start, batch.stop)]
        while waiting:
            some = waiting.pop()
            with batches.in_flight(len(some)) as is_alone:
                try:
                    batches.add(some.start, backend.keep(grow(tree_keys[some.start : some.stop])))
                except MemoryError:
                    if not batches.make_room(is_alone) and len(some) == 1:
                        raise
                    waiting += filter(None, [some[len(some) // 2 :], some[: len(some) // 2]])
                    continue
            on_progress(len(some))

    if plan.feature_weights is not None:
        batch_size = min(batch_size, plan.feature_weights.trees_per_batch(n_entries))
    backend.workers.map(grow_as_fits, runs(len(trees), batch_size, backend.workers.n_threads))
    return batches.joined()


def target_beside(backend: Backend, target: Target) -> Target:
    return Target._make(backend.to_device(x) if hasattr(x, "shape") else x for x in target)


def grow_batch(backend: Backend, table: Table, plan: Plan, tree_keys: Array) -> Forest:
    bag, orders = start_batch(backend, table, plan, tree_keys)
    forest, _ = grow_bag(backend, table, plan, bag, tree_keys, backend.grower)
    return forest if orders is None else forest.replaced(level_orders=orders)


def start_batch(
    backend: Backend, table: Table, plan: Plan, tree_keys: Array
) -> tuple[Bag, LevelOrders | None]:
    """The rows of these trees, and how they order categories."""
    bag = _fill_bag(backend, table, plan, tree_keys)
    orders = _order_levels(backend, table, plan.target, bag, tree_keys)
    if orders is not None and orders.key.size:
        bag = bag._replace(ranking=as_ranking(orders).converted(backend.to_device))
    return bag, orders


def grow_bag(
    backend: Backend, table: Table, plan: Plan, bag: Bag, tree_keys: Array, make_grower: MakeGrower
) -> tuple[Forest, Splits]:
    """The trees, and those of the grower's splits that they keep."""
    grower, level = _start(backend, table, plan, bag, tree_keys, make_grower)
    while level.n_nodes:
        backend.workers.check()
        level = grower.split_level(level)

    splits = grower.splits()
    del grower
    if plan.ccp_alpha:
        splits = _pruned(
            backend, splits, _finish(backend, table, plan, bag, splits), plan.ccp_alpha
        )
    return _finish(backend, table, plan, bag, splits), splits


def _order_levels(
    backend: Backend, table: Table, target: Target, bag: Bag, tree_keys: Array
) -> LevelOrders | None:
    if table.categories is None:
        return None
    needs_weight = has_real_weights(target, bag) and table.categories.is_stored.any()
    tree_weight = _tree_weights(backend, target, bag) if needs_weight else None
    return order_levels(backend, table.categories, target, bag, tree_keys, tree_weight)


def _start(
    backend: Backend, table: Table, plan: Plan, bag: Bag, tree_keys: Array, make_grower: MakeGrower
) -> tuple[Grower, Level]:
    """The grower of a batch, and the roots where that grower wants them."""
    rules, roots = plan.rules, _roots(bag, plan.rules, tree_keys)
    most_rows = int(np.diff(bag.tree_start).max())
    most_leaves = min(most_rows // rules.min_rows_leaf, 1 << min(rules.max_depth, 31))
    if plan.max_leaf_nodes is not None and plan.max_leaf_nodes < most_leaves:
        parts = table, plan.target, bag, rules
        return BestFirst(backend, make_grower, *parts, plan.max_leaf_nodes), roots
    return make_grower(table, plan.target, bag, rules), Level(*map(backend.to_device, roots))


def _pruned(backend: Backend, splits: Splits, unpruned: Forest, alpha: float) -> Splits:
    host = unpruned.converted(lambda record: record._make(map(backend.to_host, record)))
    start, left_turns = backend.to_host(splits.start), backend.to_host(splits.left_turns)
    preorder = np.argsort(start.astype(np.int64) << 32 | left_turns)
    return some_splits(backend, splits, preorder[surviving_splits(host, alpha)])


def _finish(backend: Backend, table: Table, plan: Plan, bag: Bag, splits: Splits) -> Forest:
    branches, leaf_bounds, leaf_start = backend.assemble(table, splits, bag.tree_start)
    leaves = backend.summarise_leaves(plan.target, bag, leaf_bounds)
    leaf_start = backend.to_host(leaf_start).astype(np.int64)
    sizes = leaf_start, table.n_features, plan.target.n_outputs
    exponent = np.full(bag.n_trees, _gain_exponent(plan), dtype=np.int32)
    forest = Forest(branches, leaves, *sizes, exponent, plan.target.class_counts)
    if not states_nodes(plan.target, plan.rules):
        return forest
    criterion = plan.rules.criterion
    return with_stated_nodes(forest, plan.target, bag, criterion, leaf_bounds, backend.workers)


def _gain_exponent(plan: Plan) -> int:
    """The unit of a gain as a power of two, which may lie beyond the range of float64."""
    of_weight, of_y = (math.frexp(x)[1] - 1 for x in (plan.target.weight_unit, plan.target.unit))
    return of_weight + (2 if plan.rules.criterion == SQUARED_ERROR else 1) * of_y


def _roots(bag: Bag, rules: Rules, tree_keys: Array) -> Level:
    bounds, zeros = bag.tree_start.astype(np.int32), np.zeros(bag.n_trees, dtype=np.int32)
    trees, root_keys = np.arange(bag.n_trees, dtype=np.int32), keys.derive_for(tree_keys, keys.ROOT)
    roots = Level(bounds[:-1], bounds[1:], trees, depth=zeros, left_turns=zeros, key=root_keys)
    return open_nodes(roots, rules)


def _fill_bag(backend: Backend, table: Table, plan: Plan, tree_keys: Array) -> Bag:
    n_trees = len(tree_keys)
    entries, tree_start = plan.sampler.entries(backend, tree_keys)
    bag = Bag(entries, tree_start, tree_weight=backend.to_device(np.zeros(n_trees)))

    if plan.balance_each_tree:
        totals = _class_totals(backend, plan.target, bag)
        outputs = np.split(totals, np.cumsum(plan.target.class_counts[:-1], dtype=int), axis=1)
        balanced = np.hstack([_balancing_weights(output) for output in outputs])
        bag = bag._replace(class_weights=backend.to_device(unit_weights(balanced, 1.0)))
    elif plan.class_weights is not None:
        class_weights = np.tile(plan.class_weights, (n_trees, 1))
        bag = bag._replace(class_weights=backend.to_device(class_weights))

    if plan.rules.min_weight_fraction or plan.rules.min_gain_fraction:
        bag = bag._replace(tree_weight=backend.to_device(_tree_weights(backend, plan.target, bag)))

    if plan.n_pooled_features is not None:
        sizes = table.n_features, plan.n_pooled_features
        pools = feature_pools(tree_keys, *sizes, plan.pools_with_replacement)
        bag = bag._replace(feature_pool=backend.to_device(pools))
    elif plan.feature_weights is not None:
        drawn = draw_orders(plan.feature_weights, tree_keys, plan.sampler.n_entries)
        pools, orders = map(backend.to_device, drawn)
        bag = bag._replace(feature_pool=pools, feature_orders=orders)
    return bag


def _balancing_weights(totals: Array) -> Array:
    n_present = np.count_nonzero(totals, axis=1, keepdims=True)
    return totals.sum(axis=1, keepdims=True) / n_present / np.where(totals, totals, np.inf)


def _tree_weights(backend: Backend, target: Target, bag: Bag) -> Array:
    n_copies = len(target.class_counts) or 1  # each output's classes hold all the weight
    return _class_totals(backend, target, bag).sum(axis=1) / n_copies


def _class_totals(backend: Backend, target: Target, bag: Bag) -> Array:
    """The weight of each tree's rows on the host: (n_trees, n_classes), or (n_trees, 1)."""
    bounds = backend.to_device(bag.tree_start.astype(np.int32))
    roots = backend.summarise_leaves(target._replace(weight_unit=1.0), bag, bounds)
    weight = backend.to_host(roots.weight)
    if not isinstance(roots, ClassLeaves):
        return weight[:, None]
    totals = np.zeros((bag.n_trees, target.n_classes))
    tree = np.repeat(np.arange(bag.n_trees), backend.to_host(roots.n_cells))
    totals[tree, backend.to_host(roots.label)] = weight
    return totals
