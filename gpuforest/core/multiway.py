"""How ID3 and C4.5 rate every feature in every node of a level.

Weights are integers here, and so are the *terms* w log2(w) that entropies are made of: a set's
weight times its entropy is the term of its weight less the terms of its classes.
"""

from typing import NamedTuple

from gpuforest.core.criteria import log2
from gpuforest.core.elementwise import Array, as_float, as_int, formula, where

# The planes of a rating, which is (N_PLANES, n_features, n_nodes) int64. Where OPTIONS is 0, or
# for levels 1, the others mean nothing.
KNOWN = 0  # the weight of the rows that have a value
GAIN = 1  # the fall in weight * entropy among them, in terms
SPREAD = 2  # the sum of the terms of the branches' weights
OPTIONS = 3  # admissible thresholds; for levels, branches of at least `Scale.least`
BELOW = 4  # the code under the best threshold; for levels, the rows of the smallest branch
ABOVE = 5  # the code over it
N_PLANES = 6


class Scale(NamedTuple):
    shift: int  # one case weighs 1 << shift
    case: float  # the same as a float
    term_scale: float  # a power of two
    least: float  # cases in a branch
    side_share: float  # of its node's known cases that each side of a threshold needs, up to 25


class Columns(NamedTuple):
    codes: Array  # (n_features, n_rows) int32; MISSING, or from 1 up
    n_codes: Array  # (n_features,) int64 on the host; the highest code
    has_levels: Array  # (n_features,) bool on the host; a branch per code, and not a threshold
    whole_terms: Array  # int64; the terms of 0, 1, 2, ... cases, as a shortcut
    scale: Scale


class Crowd(NamedTuple):
    """Nodes as runs of entries. A *cell* is a run of one class in a node."""

    bounds: Array  # (n_nodes + 1,) int64
    rows: Array  # (n_entries,) int64
    weights: Array  # (n_entries,) int64, positive
    cells: Array  # (n_entries,) int64; rising, and without gaps inside a node


@formula
def term(weight: Array, case: float, term_scale: float) -> Array:
    cases = as_float(weight) * (1.0 / case)
    return as_int(cases * log2(cases) * term_scale)


@formula
def least_side(known: Array, case: float, least: float, side_share: float) -> Array:
    """The weight that a branch needs. Three thirds of a row count as one."""
    cases = as_float(known) / case * side_share
    cases = where(cases > 25.0, 25.0, cases)
    return as_int((where(cases > least, cases, least) - 1e-6) * case)
