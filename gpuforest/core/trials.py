"""The records that try each tree on rows of its own, and with one feature at a time shuffled."""

from typing import NamedTuple

from gpuforest.core.elementwise import Array


class Trial(NamedTuple):
    """The rows of X that each of a run of trees is to walk. A *position* indexes `rows`."""

    first_tree: int
    rows: Array  # (n_positions,) int64
    tree_start: Array  # (n_trees + 1,) int64 on the host; each tree's first position
    has_missing: bool  # False promises that X holds no NaN

    @property
    def n_trees(self) -> int:
        return len(self.tree_start) - 1


class Scoring(NamedTuple):
    """The loss of a row in a leaf: 1 if any label is wrong, or else the sum of squared errors.

    Changes of loss add up as integers, in `n_cells` cells. A classifier counts them by the row's
    label, or in one cell if it has several outputs. A regressor multiplies them by `scale`; the
    whole part goes to cell 0, and the rest, multiplied again, to cell 1.
    """

    leaf_value: Array  # (n_leaves, n_targets) float64; labels, or values within 1 of every y
    y: Array  # (n_rows, n_targets) float64
    n_targets: int
    n_cells: int
    scale: float  # a power of two; 0 for a classifier
