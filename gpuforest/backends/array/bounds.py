"""The bounds on predictions that monotonic constraints hand down a tree."""

from typing import Any, NamedTuple

from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array


class Bounds(NamedTuple):
    lower: Array  # (n_nodes,) float64
    upper: Array  # (n_nodes,) float64

    def clip(self, x: Array) -> Array:
        xp = array_namespace(x)
        return xp.where(x < self.lower, self.lower, xp.where(x > self.upper, self.upper, x))


def no_bounds(xp: Any, n_nodes: int) -> Bounds:
    return Bounds(*(xp.full(n_nodes, bound, dtype=xp.float64) for bound in (-xp.inf, xp.inf)))


def child_bounds(bounds: Bounds, direction: Array, middle: Array) -> tuple[Bounds, Bounds]:
    """Those of the left and right children: a constrained split parts its own at `middle`."""
    xp, (lower, upper), middle = array_namespace(middle), bounds, bounds.clip(middle)
    rises, falls = direction > 0, direction < 0
    return (
        Bounds(xp.where(falls, middle, lower), xp.where(rises, middle, upper)),
        Bounds(xp.where(rises, middle, lower), xp.where(falls, middle, upper)),
    )
