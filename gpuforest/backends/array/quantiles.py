"""Quantiles of the rows that share a query's leaves (Meinshausen, 2006)."""

from array_api_compat import array_namespace

from gpuforest.backends.array.neighbours import leaf_spans
from gpuforest.backends.array.primitives import pick
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.neighbours import LeafRows, Levels


def quantile_rows(members: LeafRows, leaves: Array, wanted: Levels) -> Array:
    """The first reference row by which each level's share is in, as (n_queries, n_levels) int32.

    Each leaf weighs `wanted.one`, which its rows divide. A query needs a leaf that has rows.
    """
    xp, (start, stop) = array_namespace(leaves), leaf_spans(members, leaves)

    def weight_up_to(place: Array) -> Array:
        if wanted.running is None:
            return as_float(place - start)
        return as_float(pick(wanted.running, place) - pick(wanted.running, start))

    scale = wanted.one / xp.where(start < stop, weight_up_to(stop), 1.0)

    def mass_up_to(place: Array) -> Array:
        return xp.sum(as_int(weight_up_to(place) * scale), axis=1)

    total, n_halvings = as_float(mass_up_to(stop)), int(xp.max(stop - start)).bit_length()
    found = xp.empty((leaves.shape[0], wanted.n_levels), dtype=xp.int32)
    for level in range(wanted.n_levels):
        goal = as_int(total * wanted.levels[level]) - wanted.slack
        goal, row = xp.where(goal < 1, 1, goal), xp.zeros(leaves.shape[0], dtype=xp.int64)
        for bit in reversed(range(members.n_rows.bit_length())):
            trial = row + (1 << bit)
            places = _first_from(members.rows, start, stop, trial[:, None], n_halvings)
            row = xp.where(mass_up_to(places) < goal, trial, row)
        found[:, level] = xp.astype(row, xp.int32)
    return found


def _first_from(rows: Array, start: Array, stop: Array, row: Array, n_halvings: int) -> Array:
    """The first place of each span that holds `row` or a later one; its stop if none does."""
    xp, place = array_namespace(rows), start
    for bit in reversed(range(n_halvings)):
        trial = place + (1 << bit)
        is_inside = trial <= stop
        is_before = is_inside & (pick(rows, xp.where(is_inside, trial - 1, 0)) < row)
        place = xp.where(is_before, trial, place)
    return place
