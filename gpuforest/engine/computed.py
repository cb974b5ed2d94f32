"""Forests whose splits read combinations of features. `core/combinations.py` defines those."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuforest.backends.array.computed import ComputedGrower
from gpuforest.backends.array.proposals import Search, Splitter
from gpuforest.backends.protocol import Backend
from gpuforest.core.categories import n_keyed_ranks, ordered_features
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, Scaling
from gpuforest.core.records import Bag, Rules, Table, Target
from gpuforest.core.sparse import SparseMatrix, is_scipy_sparse
from gpuforest.engine import grow
from gpuforest.engine.categories import with_categories


def grow_computed(
    backend: Backend,
    X: Array,
    plan: grow.Plan,
    splitter: Splitter,
    scaling: Scaling | None,
    trees: range,
    on_progress: Callable[[int], object] = lambda n_trees: None,
) -> Forest:
    """Like `grow.grow_forest`, from the matrix itself. The objectives' arrays are on the host.

    Without a `scaling`, features are read as they are. Of the plan's rules, `max_features` is left
    to the splitter, and there may be no monotonic constraint.
    """
    table, inputs, scaling = prepare_inputs(backend, X, plan, scaling)
    splitter = splitter._replace(searches=tuple(_beside(backend, x) for x in splitter.searches))

    def grow_batch(backend: Backend, table: Table, plan: grow.Plan, tree_keys: Array) -> Forest:
        growers = []

        def make_grower(table: Table, target: Target, bag: Bag, rules: Rules) -> ComputedGrower:
            parts = inputs, splitter, backend.combine, target, bag, rules, backend.workers
            growers.append(ComputedGrower(*parts, backend.screen))
            return growers[0]

        bag, orders = grow.start_batch(backend, table, plan, tree_keys)
        forest, splits = grow.grow_bag(backend, table, plan, bag, tree_keys, make_grower)
        terms = growers[0].terms_of(splits)
        return forest.replaced(level_orders=orders, combinations=terms, scaling=scaling)

    plan = replace(plan, rules=plan.rules._replace(is_computed=True))
    return grow.grow_forest(backend, table, plan, trees, on_progress, grow_batch)


def prepare_inputs(
    backend: Backend, X: Array, plan: grow.Plan, scaling: Scaling | None
) -> tuple[Table, Inputs, Scaling]:
    """A table that only knows the categories, X on the device, and the scaling with the ranks'."""
    n_rows, n_features = X.shape
    centre, factor = scaling or (np.zeros(n_features), np.ones(n_features))
    categories = None
    if plan.target.n_levels is not None:
        coded = backend.encode(X, MAX_CODES)
        categories = with_categories(backend, coded, X, plan.target, MAX_CODES).categories
    if categories is not None:
        features = ordered_features(categories.n_levels)
        n_levels = categories.n_levels[features].astype(np.int64)
        n_ranks = np.where(categories.is_stored, n_levels, n_keyed_ranks(n_levels))
        centre, factor = centre.copy(), factor.copy()
        centre[features], factor[features] = (n_ranks - 1) / 2, 12**0.5 / n_ranks  # unit variance
    # With one code below all values, assembling keeps every threshold as the grower states it.
    arrays = np.empty((n_rows, 0), np.uint16), np.zeros(n_features + 1, np.int64), [-np.inf]
    codes, first_code, lowest = (backend.to_device(np.asarray(x)) for x in arrays)
    table = Table(codes, first_code, lowest, lowest, categories=categories)
    inputs = Inputs(*map(backend.to_device, (X, centre, factor)))
    if is_scipy_sparse(X) and backend.device_name == "cpu":
        inputs = inputs._replace(X=replace(inputs.X, transposed=SparseMatrix.of(X.tocsc().T)))
    return table, inputs, Scaling(centre, factor)


def _beside(backend: Backend, search: Search) -> Search:
    if (objective := search.objective) is None:
        return search
    counted = None if objective.counted is None else backend.to_device(objective.counted)
    target = grow.target_beside(backend, objective.target)
    return search._replace(objective=objective._replace(target=target, counted=counted))
