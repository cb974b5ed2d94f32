"""New forests from grown ones. They are made on the host, so they suit every backend."""

from typing import Any

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.array.predict import class_shares
from gpuforest.backends.array.primitives import Segments
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, narrow
from gpuforest.core.subset import trees_between


def extended(forest: Forest, more: Forest) -> Forest:
    return ArrayBackend().join([forest.on_host(), more.on_host()])


def with_leaves(forest: Forest, n_outputs: int, **columns: Any) -> Forest:
    """The same splits, with some columns of the leaves replaced by host arrays."""
    host = forest.on_host()
    leaves = narrow(host.leaves._replace(**columns))
    return host.replaced(leaves=leaves, n_outputs=n_outputs)


def relabelled(forest: Forest, labels: Array, n_classes: int) -> Forest:
    """A classifier of `n_classes`, from one that knows only these rising labels among them."""
    label = labels.astype(np.int32)[forest.on_host().leaves.label]
    return with_leaves(forest, n_classes, label=label)


def some_trees(forest: Forest, trees: range) -> Forest:
    """The trees with these numbers, of which there is at least one."""
    if not trees or not all(0 <= tree < forest.n_trees for tree in (trees[0], trees[-1])):
        raise IndexError(f"{trees} does not pick from the {forest.n_trees} trees of the forest.")
    if trees.step == 1:
        return trees_between(forest, trees.start, trees.stop)
    return ArrayBackend().join([trees_between(forest, tree, tree + 1) for tree in trees])


def with_hard_votes(forest: Forest) -> Forest:
    """Each leaf of a classifier gives all its weight to its likeliest class, the first on a tie."""
    leaves = forest.on_host().leaves
    cell_start, share = class_shares(leaves)
    label = leaves.label[Segments(cell_start).first_max(share)]
    weight = np.add.reduceat(leaves.weight, cell_start[:-1], dtype=np.float64)
    n_cells = np.ones(forest.n_leaves, dtype=np.int8)
    return with_leaves(forest, forest.n_outputs, n_cells=n_cells, label=label, weight=weight)
