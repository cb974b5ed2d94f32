"""Compute combinations of features. `core/combinations.py` defines them."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.categories import put_ranks
from gpuforest.backends.array.primitives import Segments, exact_float64, flat, pick
from gpuforest.core.combinations import Inputs, plus_term, scaled
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Combinations


def combine(
    inputs: Inputs, nodes: Segments, rows: Array, tree: Array, terms: Combinations
) -> Array:
    """From (n_entries,) int64 rows, (n_nodes,) trees and (n_lines, n_nodes, n_terms) terms, the
    float64 (n_lines, n_entries) values."""
    xp, shape = nodes.xp, (terms.feature.shape[0], nodes.n_elements)
    rows, tree = (flat(xp.broadcast_to(x, shape)) for x in (rows, nodes.spread(as_int(tree))))

    def term(index: int) -> tuple[Array, Array]:
        feature, coefficient = (flat(nodes.spread(x[..., index])) for x in terms)
        return feature, coefficient

    return xp.reshape(add_terms(inputs, rows, tree, term, terms.n_terms), shape)


def add_terms(
    inputs: Inputs,
    rows: Array,
    tree: Array,
    term: Callable[[int], tuple[Array, Array]],
    n_terms: int,
) -> Array:
    """One value for each row. `term(i)` gives their features and coefficients; all are 1-D."""
    total = array_namespace(rows).zeros(0)
    for index in range(n_terms):
        feature, coefficient = term(index)
        feature, coefficient = as_int(feature), exact_float64(coefficient)
        x = exact_float64(inputs.X[rows, feature])
        if inputs.ranking is not None:
            put_ranks(x, inputs.ranking, tree, feature)
        with np.errstate(over="ignore"):
            z = scaled(x, pick(inputs.centre, feature), pick(inputs.factor, feature))
        total = plus_term(total, coefficient, z) if index else coefficient * z
    return total
