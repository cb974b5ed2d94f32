"""A sum of trees in the form in which backends find its Shapley values.

Take a leaf of value v. For each distinct feature on its path, let `cover` be the share of the
training weight that passes the splits on that feature, and `passes` 1 if the row does, else 0:

    factor(t) = cover * (1 - t) + passes * t
    the leaf gives feature i:  v * (passes_i - cover_i) * integral over [0, 1] of the product of
                               the other features' factors

With d features that is a polynomial of degree d - 1, which d / 2 Gauss-Legendre points integrate
exactly. All factors lie in [0, 1] and all weights are positive, so depth costs no digits.

A *term* is what those leaves of a tree that need about as many points add to up to `TERM_WIDTH`
outputs. It has a *cell* for each amount, so a class costs time and memory only where it occurs.
Runs of terms are *parts*, which are summed apart and then in order. They depend on the
forest alone, so the threads that share them change nothing.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gpuforest.core.categories import Ranking
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import ClassLeaves, Forest

LANES = 8  # quadrature points come in groups of this many
TERM_WIDTH = 16  # at most 32, as kernels keep a bit for each


def implied_classes(forest: Forest) -> list[slice]:
    """Each output's classes. Their shares add up to 1, so the first has no terms of its own."""
    if not isinstance(forest.leaves, ClassLeaves):
        return []
    stops = accumulate(forest.class_counts or (forest.n_outputs,), initial=0)
    return [slice(*bounds) for bounds in pairwise(stops)]


def has_terms(forest: Forest) -> Array:
    """(n_outputs,) bool."""
    flags = np.ones(forest.n_outputs, dtype=np.bool_)
    flags[[classes.start for classes in implied_classes(forest)]] = False
    return flags


class Traced(NamedTuple):
    """What a backend finds of `Paths`, whose fields the first six are.

    A regressor's amounts count from the tree's `mean`. A constant changes no Shapley value, but an
    offset of 1e9 would cost them digits.
    """

    middle: Array
    share: Array
    earlier: Array
    leaf: Array
    column: Array
    amount: Array
    n_levels: Array  # (n_trees,) int32; no fewer than the nodes on its longest path
    mean: Array  # (n_trees, the forest's n_outputs) float64; over the training weight
    # Of every term that a tree might have, as (n_trees, n_blocks of outputs, n_powers). Leaves
    # whose groups are within a power of two go together, so no path is walked many times.
    n_cells: Array  # int64
    n_groups: Array  # int32

    def within(self, splits: slice, cells: slice, trees: slice) -> "Traced":
        owners = [splits] * 3 + [cells] * 3 + [trees] * 4
        return Traced._make(x[own] for x, own in zip(self, owners, strict=True))


class Paths(NamedTuple):
    """Splits and leaves are numbered within their tree, as in `core/forest.py`."""

    feature: Array  # (n_splits,) int32
    threshold: Array  # (n_splits,) float64
    missing_left: Array  # (n_splits,) bool
    children: Array  # (n_splits, 2) int32
    middle: Array  # (n_splits,) int32; the first leaf of the right child
    share: Array  # (n_splits, 2) float64; of the split's training weight, in each child
    earlier: Array  # (n_splits,) int32; 1 + the depth of the last split above on its feature, or 0

    first_split: Array  # (n_trees,) int64
    point: Array  # (n_points,) float64; t, of one rule after another by rising size
    rest: Array  # (n_points,) float64; 1 - t
    weight: Array  # (n_points,) float64

    first_term: Array  # (n_parts + 1,) int64
    tree: Array  # (n_terms,) int32; never a tree without splits
    output: Array  # (n_terms,) int32; its first
    first_group: Array  # (n_terms,) int32; of its points
    n_groups: Array  # (n_terms,) int32
    first_cell: Array  # (n_terms + 1,) int64
    leaf: Array  # (n_cells,) int32; never falls within a term
    column: Array  # (n_cells,) uint8; counted from the term's first output
    amount: Array  # (n_cells,) float64

    ranking: Ranking | None
    n_outputs: int
    n_levels: int  # the nodes on the longest path
    most_groups: int
    width: int  # of the widest term

    @property
    def n_parts(self) -> int:
        return int(self.first_term.shape[0]) - 1

    def converted(self, convert: Callable[[Array], Array]) -> "Paths":
        moved = Paths._make(convert(x) if isinstance(x, np.ndarray) else x for x in self)
        return moved._replace(ranking=self.ranking and self.ranking.converted(convert))
