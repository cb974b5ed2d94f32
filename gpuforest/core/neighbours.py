"""Rows that share leaves: the records behind proximities and quantiles.

*Leaves* are (n_rows, n_trees) int32, as `find_leaves` gives them, with NO_LEAF where a tree does
not count for a row. *Reference* rows are grouped by leaf, and *queries* look their leaves up there.
"""

from typing import NamedTuple

from gpuforest.core.elementwise import Array, as_float, as_int, formula

NO_LEAF = -1
# A neighbour's key is `shared trees << 32 | LAST_ROW - row`: the larger, the nearer or earlier.
LAST_ROW = 2**31 - 1


class LeafRows(NamedTuple):
    """The reference rows of each leaf, rising.

    Leaf l of tree t has `rows[t, bounds[b]:bounds[b + 1]]`, where b is `first_bound[t] + l`.
    """

    n_rows: int
    n_trees: int
    first_bound: Array  # (n_trees + 1,) int64
    bounds: Array  # (n_leaves + n_trees,) int32
    rows: Array  # (n_trees, n_rows) int32; those with NO_LEAF come first


class Peers(NamedTuple):
    """Whose squared proximities add up for a row, and in which unit."""

    group: Array  # (n_rows,) int32; only rows of one group count for each other
    counted: Array | None  # (n_rows, n_words) int64; a bit for each tree that counts. None for all
    n_words: int
    one: float  # stands for a proximity of 1


class Levels(NamedTuple):
    """The quantiles wanted of reference rows that are numbered by rising target."""

    levels: Array  # (n_levels,) float64 in [0, 1], rising
    n_levels: int
    # (n_trees * n_rows + 1,) int64; the running weight along `LeafRows.rows`. None if all are 1
    running: Array | None
    one: float  # what each leaf weighs; all trees together stay below 2^52
    slack: int  # covers the rounding, so that a share of exactly the level reaches it


@formula
def squared_share(n_shared: Array, n_counted: Array, one: Array) -> Array:
    """A squared proximity in fixed point, where sums do not depend on their order."""
    share = as_float(n_shared) / as_float(n_counted)
    return as_int(share * share * one)
