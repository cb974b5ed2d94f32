"""New forests from grown ones. They are made on the host, so they suit every backend."""

from typing import Any

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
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
    host = with_leaves(
        forest, n_classes, label=labels.astype(np.int32)[forest.on_host().leaves.label]
    )
    if host.stated is None:
        return host
    value = np.zeros((len(host.stated.value), n_classes))
    value[:, labels] = host.stated.value
    return host.replaced(stated=host.stated._replace(value=value))


def some_trees(forest: Forest, trees: range | list[int]) -> Forest:
    """The trees with these numbers, of which there is at least one."""
    if not trees or not all(0 <= tree < forest.n_trees for tree in (trees[0], trees[-1])):
        raise IndexError(f"{trees} does not pick from the {forest.n_trees} trees of the forest.")
    if isinstance(trees, range) and trees.step == 1:
        return trees_between(forest, trees.start, trees.stop)
    return ArrayBackend().join([trees_between(forest, tree, tree + 1) for tree in trees])


def with_hard_votes(forest: Forest) -> Forest:
    """Each leaf of a classifier gives all its weight to its likeliest class, the first on a tie.

    With several outputs it has one vote in each.
    """
    leaves, n_targets = forest.on_host().leaves, forest.n_targets
    output = np.searchsorted(np.cumsum(forest.class_counts), leaves.label, side="right")
    votes = Segments.of_equal(Segments.of_sizes(leaves.n_cells).owner * n_targets + output)
    return with_leaves(
        forest,
        forest.n_outputs,
        n_cells=np.full(forest.n_leaves, n_targets, dtype=np.int32),
        label=leaves.label[votes.first_max(leaves.weight)],
        weight=np.add.reduceat(leaves.weight, votes.start, dtype=np.float64),
    )
