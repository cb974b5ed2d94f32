"""Splits on a weighted sum of a few features.

A *term* is a feature with a coefficient. The value of a combination is

    coefficient[0] * scaled(x[feature[0]]) + coefficient[1] * scaled(x[feature[1]]) + ...

added in that order in float64, both while growing and while predicting. For a category, x is its
rank in the tree. The value is missing where its first term is, so that a split can learn from a
gap; in any later term a missing x counts as the feature's centre.
"""

from typing import NamedTuple

from gpuforest.core.categories import Ranking
from gpuforest.core.elementwise import Array, formula, where
from gpuforest.core.forest import Forest

FARTHEST = 2.0**200  # of a scaled value, so that no sum with float32 coefficients overflows


class Inputs(NamedTuple):
    """What combinations are computed from, on the device."""

    X: Array  # (n_rows, n_features) float32 or float64, or a `SparseMatrix`
    centre: Array  # (n_features,) float64; see `Scaling`
    factor: Array
    ranking: Ranking | None = None


@formula
def scaled(x: Array, centre: Array, factor: Array) -> Array:
    """NaN stays NaN, and all else becomes finite."""
    z = (x - centre) * factor
    return where(z > FARTHEST, FARTHEST, where(z < -FARTHEST, -FARTHEST, z))


@formula
def plus_term(total: Array, coefficient: Array, z: Array) -> Array:
    return total + coefficient * where(z == z, z, 0.0)


def require_axis_splits(forest: Forest, job: str, error: type[Exception] = ValueError) -> None:
    if forest.combinations is not None:
        raise error(
            f"{job} needs splits on one feature each, but these trees split on weighted sums of "
            "several."
        )


def split_features(forest: Forest) -> Array:
    """On the host, a feature for each time that a split reads it."""
    host = forest.on_host()
    if (terms := host.combinations) is None:
        return host.branches.feature
    is_read = terms.coefficient != 0
    is_read[:, 0] = True
    return terms.feature[is_read]
