"""The `Outline` of one tree of a `Forest`. Only the nodes that are shown cost anything."""

from collections.abc import Mapping
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest.core.categories import level_ranks
from gpuforest.core.combinations import require_axis_splits
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest
from gpuforest.core.subset import trees_between
from gpuforest.engine.isolation import typical_path_length
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.estimators.isolation_forest import IsolationForest
from gpuforest.inspection import conditions
from gpuforest.inspection.conditions import Sides, class_names, feature_name, level_name
from gpuforest.inspection.outline import Branch, Node, Outline, Request
from gpuforest.tables.schema import BOOLEAN, CATEGORY, ORDERED, Schema, schema_of


class Reach(NamedTuple):
    """The values of a feature that the splits above a node let through."""

    above: float = -np.inf
    up_to: float = np.inf
    has_missing: bool = True


class Spot(NamedTuple):
    split: int  # or ~leaf
    leaves: range
    reach: Mapping[int, Reach]  # by feature


def outline_of(model: Any, request: Request) -> Outline:
    """One tree of a fitted model. Boosting counts its trees as `estimators_.ravel()` does."""
    check_is_fitted(model)
    if hasattr(model, "_outline"):
        return model._outline(request)
    name, forest, index = type(model).__name__, getattr(model, "_forest", None), request.tree
    if forest is None:
        advice = " Pass one of its estimators_." if hasattr(model, "_clones") else ""
        raise ValueError(f"This {name} holds none of gpuforest's trees itself.{advice}")
    require_axis_splits(forest, "Showing a tree")
    n_trees = forest.n_trees
    if not isinstance(index, Integral) or not -n_trees <= index < n_trees:
        raise ValueError(f"index must name one of the trees 0 to {n_trees - 1}. Got {index!r}.")
    place = index = int(index) % n_trees
    title = name if n_trees == 1 else f"{name}, tree {index} of {n_trees:,}"
    classes, quantity, factor = class_names(model), "value", 1.0
    if isinstance(model, GradientBoosting):
        stage, output = divmod(index, model.n_trees_per_iteration_)
        place, quantity = output * model.n_estimators_ + stage, "adds"
        factor = model._history.stages[stage, 0]
        if classes:
            title += f", score of {classes[0][output if model.n_trees_per_iteration_ > 1 else -1]}"
        classes = []
    elif isinstance(model, IsolationForest):
        quantity, factor = "path length", -float(typical_path_length(np.array(model.max_samples_)))
    tree = trees_between(forest, place, place + 1)
    has_values = hasattr(model, "predict")  # the leaves of a transformer only gather rows
    reader = _Reader(tree, schema_of(model), request, factor if has_values else None)
    root = Spot(0 if tree.n_leaves > 1 else ~0, range(tree.n_leaves), {})
    return Outline(title, root, reader.node, classes, quantity)


class _Reader:
    def __init__(
        self, tree: Forest, schema: Schema, request: Request, factor: float | None
    ) -> None:
        self.tree, self.schema, self.request, self.factor = tree, schema, request, factor
        self.ranks = cache(partial(level_ranks, tree, 0))
        self.sorted_values = cache(request.sorted_values)
        if isinstance(tree.leaves, ClassLeaves):
            self.first_cell = np.r_[0, np.cumsum(tree.leaves.n_cells, dtype=np.int64)]

    def node(self, spot: Spot) -> Node:
        leaves = slice(spot.leaves.start, spot.leaves.stop)
        n_rows = int(self.tree.leaves.n_rows[leaves].sum(dtype=np.int64))
        value = np.empty(0) if self.factor is None else self._value(spot, leaves) * self.factor
        return Node(n_rows, value, len(spot.leaves), partial(self._branches, spot))

    def _value(self, spot: Spot, own: slice) -> Array:
        tree, leaves = self.tree, self.tree.leaves
        if tree.stated is not None and spot.split >= 0:
            return tree.stated.value[spot.split]
        if isinstance(leaves, ClassLeaves):
            cells = slice(self.first_cell[own.start], self.first_cell[own.stop])
            totals = np.bincount(leaves.label[cells], leaves.weight[cells], tree.n_outputs)
            return totals / (totals.sum() / tree.n_targets)
        weights = leaves.weight[own].astype(np.float64)
        return weights / weights.sum() @ leaves.mean[own].reshape(len(weights), -1)

    def _branches(self, spot: Spot) -> list[Branch]:
        if spot.split < 0:
            return []
        feature, threshold, missing_left, children, _ = (
            column[spot.split].tolist() for column in self.tree.branches
        )
        # In preorder, the splits between a split and its right child are those of its left one.
        n_left = children[1] - spot.split if children[1] >= 0 else len(spot.leaves) - 1
        reach, name = spot.reach.get(feature, Reach()), feature_name(self.schema, feature)
        reaches = (
            Reach(reach.above, threshold, reach.has_missing and missing_left),
            Reach(threshold, reach.up_to, reach.has_missing and not missing_left),
        )
        sides = self._sides(feature, threshold, reach)
        leaves = spot.leaves[:n_left], spot.leaves[n_left:]
        return [
            Branch(
                f"{name} {side}{' or missing' * own.has_missing}" if side else f"{name} is missing",
                Spot(child, below, {**spot.reach, feature: own}),
            )
            for side, own, child, below in zip(sides, reaches, children, leaves, strict=True)
        ]

    def _sides(self, feature: int, threshold: float, reach: Reach) -> Sides:
        column, request = self.schema.columns[feature], self.request
        if column.kind == BOOLEAN and threshold < 1:
            return "is False", "is True"
        if not column.levels:
            return conditions.threshold_sides(column, threshold, self.sorted_values(feature))
        ranks = self.ranks(feature) if column.kind == CATEGORY else np.arange(len(column.levels))
        left = np.flatnonzero((reach.above < ranks) & (ranks <= threshold))
        right = np.flatnonzero((threshold < ranks) & (ranks <= reach.up_to))
        is_named = request.longest_list is None or len(ranks) <= request.longest_list
        most = request.max_levels if is_named else 0
        if column.kind == ORDERED and most and len(right) and max(len(left), len(right)) > most:
            last = level_name(column.levels[left[-1]])
            return f"<= {last}", f"> {last}"
        return conditions.level_sides(column.levels, left, right, most)
