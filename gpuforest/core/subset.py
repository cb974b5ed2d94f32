"""Some of a forest's trees as a forest of their own."""

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches, ClassLeaves, Forest


def trees_between(forest: Forest, start: int, stop: int) -> Forest:
    """The trees from `start` up to `stop`, as views of the host arrays."""
    host = forest.on_host()
    if (start, stop) == (0, host.n_trees):
        return host
    leaf_start = host.leaf_start[start : stop + 1]
    own = slice(leaf_start[0], leaf_start[-1])
    branches = Branches(*(x[own.start - start : own.stop - stop] for x in host.branches))
    leaves = host.leaves._make(column[own] for column in host.leaves)
    if isinstance(leaves, ClassLeaves):
        cells = slice(*first_cells(host)[[start, stop]])
        leaves = leaves._replace(label=host.leaves.label[cells], weight=host.leaves.weight[cells])
    sizes = leaf_start - own.start, host.n_features, host.n_outputs
    return Forest(branches, leaves, *sizes, host.gain_exponent[start:stop])


def first_cells(forest: Forest) -> Array:
    """The first cell of each tree of a classifier, and the end of the last."""

    def derive() -> Array:
        n_cells = forest.on_host().leaves.n_cells
        return np.cumsum([0, *np.add.reduceat(n_cells, forest.leaf_start[:-1], dtype=np.int64)])

    return forest.cached("first cells", derive)
