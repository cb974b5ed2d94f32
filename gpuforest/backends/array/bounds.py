"""The bounds on predictions that monotonic constraints hand down a tree."""

from typing import Any, NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import scatter
from gpuforest.core import records
from gpuforest.core.elementwise import Array


class Bounds(NamedTuple):
    lower: Array  # (n_nodes,) float64
    upper: Array  # (n_nodes,) float64

    def clip(self, x: Array) -> Array:
        xp = array_namespace(x)
        return xp.where(x < self.lower, self.lower, xp.where(x > self.upper, self.upper, x))


def no_bounds(xp: Any, n_nodes: int) -> Bounds:
    return Bounds(*(xp.full(n_nodes, bound, dtype=xp.float64) for bound in (-xp.inf, xp.inf)))


def hand_down(
    bounds: Bounds, parent: Array, children: tuple[Array, Array], direction: Array, middle: Array
) -> None:
    """Set those of the left and right children: a constrained split parts its own at `middle`."""
    xp, own = array_namespace(middle), records.select(bounds, parent)
    middle, rises, falls = own.clip(middle), direction > 0, direction < 0
    for child, is_upper, is_lower in zip(children, (falls, rises), (rises, falls), strict=True):
        scatter(bounds.lower, child, xp.where(is_upper, middle, own.lower))
        scatter(bounds.upper, child, xp.where(is_lower, middle, own.upper))
