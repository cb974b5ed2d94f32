"""ID3 and C4.5 in a model file."""

from typing import Any

import numpy as np

from gpuforest.backends.array.primitives import Segments, running_total
from gpuforest.engine.multiway.tree import LEAF, Nodes, Tree
from gpuforest.io.model_file import checks
from gpuforest.io.model_file.forms import (
    FLOATS,
    Field,
    Place,
    array,
    converted,
    list_of,
    optional,
    record,
)
from gpuforest.io.model_file.kinds import CLASSES, part, register
from gpuforest.tables.schema import ORDERED
from gpuforest.variants.c45 import C45Classifier, branching_levels
from gpuforest.variants.id3 import ID3Classifier
from gpuforest.variants.multiway import n_levels_of

_WHOLE = array("int32")
_NODES = record(
    Nodes,
    feature=_WHOLE,
    threshold=FLOATS,
    n_children=_WHOLE,
    level=_WHOLE,
    n_cells=_WHOLE,
    cell_label=_WHOLE,
    cell_weight=FLOATS,
)


def _tree_of(nodes: Nodes) -> Tree:
    feature, threshold, n_children, level, n_cells, labels, weights = nodes
    n_nodes, is_leaf = len(feature), feature == LEAF
    _require(n_nodes and {len(x) for x in nodes[:5]} == {n_nodes}, "miscounts its nodes")
    _require(feature.min() >= LEAF and level.min() >= 0, "has a negative feature or level")
    is_shaped = np.where(np.isnan(threshold), n_children > 1, n_children == 2)
    _require(np.where(is_leaf, n_children == 0, is_shaped).all(), "miscounts its branches")
    n_before = running_total(n_children)
    is_tree = n_before[-1] == n_nodes - 1 and np.all(n_before[:-1] >= np.arange(n_nodes))
    _require(is_tree, "has a node without a parent")
    _require(n_cells.min() > 0 and n_cells.sum() == len(labels) == len(weights), "miscounts cells")
    places = Segments.of_sizes(n_cells).owner << 32 | labels
    _require(labels.min() >= 0 and np.all(np.diff(places) > 0), "has labels out of order")
    _require(weights.min() > 0 and weights.max() < 1e100, "has impossible weights")
    tree = Tree(nodes)
    _require(np.all(np.diff(tree.key) > 0), "has branches out of order")
    return tree


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(f"it {problem}")


def _check_tree(model: Any, n_levels: list[int], at: Place) -> None:
    """`n_levels` is 0 for a feature that takes thresholds."""
    tree = model._tree
    at.require(model._forest is None, "has a forest beside its tree")
    at.require(tree.feature.max() < model.n_features_in_, "lacks a feature")
    at.require(tree.nodes.cell_label.max() < model.n_classes_, "miscounts its classes")
    inner = tree.feature != LEAF
    counts = np.array(n_levels)[tree.feature[inner]]
    at.require(np.array_equal(counts > 0, np.isnan(tree.threshold[inner])), "mistakes a column")
    limits = np.where(counts > 0, counts, 2).repeat(tree.n_children[inner])
    at.require(np.all(tree.nodes.level[1:] < limits), "has a branch for a level that is not there")


def _check_c45(model: Any, at: Place) -> None:
    _check_tree(model, branching_levels(model._schema), at)
    for feature, column in model._schema.details.items():
        if column.kind == ORDERED:
            cuts = model._tree.threshold[model._tree.feature == feature]
            at.require(np.all((cuts >= 0) & (cuts < len(column.levels))), "lacks a level")


def _check_id3(model: Any, at: Place) -> None:
    columns, edges = model._schema.columns, model.bin_edges_
    at.require(len(edges) == len(columns), "miscounts its features")
    n_levels = []
    for column, own in zip(columns, edges, strict=True):
        at.require((own is None) == bool(n_levels_of(column)), "mistakes a column")
        are_rising = own is None or (np.all(own[:-1] < own[1:]) and np.all(own < np.inf))
        at.require(are_rising, "has bins out of order")
        n_levels.append(1 + (n_levels_of(column) if own is None else len(own) + 1))
    _check_tree(model, n_levels, at)


_TREE = Field("_tree", converted(_NODES, lambda tree: tree.nodes, _tree_of))
_PARTS = part(checks.labels, **CLASSES[0], tree=_TREE)
_BINS = part(_check_id3, bin_edges=Field("bin_edges_", list_of(optional(FLOATS))))
register("C45Classifier", C45Classifier, _PARTS, part(_check_c45))
register("ID3Classifier", ID3Classifier, _PARTS, _BINS)
