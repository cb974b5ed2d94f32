"""Some of a forest's trees as a forest of their own."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpuforest.core.categories import orders_between
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches, ClassLeaves, Combinations, Forest, Stated

_CACHED_LEAVES = 2**16


def trees_between(forest: Forest, start: int, stop: int) -> Forest:
    """The trees from `start` up to `stop`, as views of the host arrays."""
    host = forest.on_host()
    if (start, stop) == (0, host.n_trees):
        return host
    leaf_start = host.leaf_start[start : stop + 1]
    own = slice(leaf_start[0], leaf_start[-1])
    splits = slice(own.start - start, own.stop - stop)
    leaves = host.leaves._make(column[own] for column in host.leaves)
    if isinstance(leaves, ClassLeaves):
        cells = slice(*first_cells(host)[[start, stop]])
        leaves = leaves._replace(label=host.leaves.label[cells], weight=host.leaves.weight[cells])
    if (stated := host.stated) is not None:
        stated = Stated(stated.value[splits], stated.impurity[splits], stated.leaf_impurity[own])
    terms = host.combinations
    return host.replaced(
        combinations=None if terms is None else Combinations(*(x[splits] for x in terms)),
        branches=Branches(*(column[splits] for column in host.branches)),
        leaves=leaves,
        stated=stated,
        level_orders=orders_between(host, start, stop),
        leaf_start=leaf_start - own.start,
        gain_exponent=host.gain_exponent[start:stop],
    )


def in_groups(forest: Forest) -> Iterator[Forest]:
    """All trees, a few at a time, so that what is derived from each group stays in the cache."""
    group = forest.leaf_start[:-1] // _CACHED_LEAVES
    bounds = [*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), forest.n_trees]
    return (trees_between(forest, start, stop) for start, stop in pairwise(bounds))


def first_cells(forest: Forest) -> Array:
    """The first cell of each tree of a classifier, and the end of the last."""

    def derive() -> Array:
        n_cells = forest.on_host().leaves.n_cells
        return np.cumsum([0, *np.add.reduceat(n_cells, forest.leaf_start[:-1], dtype=np.int64)])

    return forest.cached("first cells", derive)
