"""A linear support vector machine in each node of a level.

With z the node's standardised columns, each node minimises

    |w|^2 / 2 + the sum of cost * max(slack, 0)^2,    where slack = 1 - sign * (w . z + b)

by conjugate gradients (Polak and Ribiere), with Newton's method along each direction. A step reads
only the stored cells, since the columns are never centred in memory. Every sum runs in order.
"""

from typing import NamedTuple

from gpuforest.core.elementwise import Array, formula, where
from gpuforest.core.sparse import SparseMatrix

MOST_DIRECTIONS, MOST_STEPS = 200, 8
NO_FEATURE = -1


class Sides(NamedTuple):
    """The rows of some nodes, node after node, each on the positive side or the negative."""

    bounds: Array  # (n_nodes + 1,) int64
    rows: Array  # (n_entries,) int64
    weight: Array  # (n_entries,) int64
    is_positive: Array  # (n_entries,) bool


class Having(NamedTuple):
    """The weight of the rows that have a feature, by rising node and feature. All are int64."""

    node: Array
    feature: Array
    positive: Array
    negative: Array


class Machines(NamedTuple):
    """The problems of some nodes. All real numbers are float64."""

    bounds: Array  # (n_nodes + 1,) int64
    cells: SparseMatrix  # (n_entries, n_terms); the columns of a row may be in any order
    sign: Array  # (n_entries,) 1 or -1
    cost: Array  # (n_entries,)
    mean: Array  # (n_nodes, n_terms); z = (cell - mean) * factor
    factor: Array
    tolerance: float  # a node stops at this share of its first gradient's length


@formula
def pull(slack: Array, cost: Array) -> Array:
    """The derivative of a row's loss by its slack."""
    return 2.0 * cost * where(slack > 0, slack, 0.0)


@formula
def stiffness(slack: Array, cost: Array) -> Array:
    """The second derivative."""
    return where(slack > 0, 2.0 * cost, 0.0)


@formula
def carried_share(norm: Array, overlap: Array, last_norm: Array, last_slope: Array) -> Array:
    """How much of the last direction the next keeps: none if it would lead uphill.

    `norm` is the gradient's squared length. `overlap` is its product with the last gradient, and
    `last_slope` that with the last direction.
    """
    share = (norm - overlap) / (last_norm + 2.0**-1000)
    return where((share > 0) & (share * last_slope < 0.5 * norm), share, 0.0)


@formula
def is_level(slope: Array, first_slope: Array) -> Array:
    return slope * slope <= 0.01 * first_slope * first_slope


@formula
def next_step(step: Array, slope: Array, curvature: Array, low: Array, high: Array) -> Array:
    """Newton's, unless it leaves the range that is known to hold the minimum."""
    newton = step - slope / (curvature + 2.0**-500)
    return where((low <= newton) & (newton < high), newton, 0.5 * (low + high))
