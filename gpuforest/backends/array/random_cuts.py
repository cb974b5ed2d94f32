"""Draw thresholds between a node's values, and bin its rows by them."""

from array_api_compat import array_namespace

from gpuforest.backends.array.candidates import Looks
from gpuforest.backends.array.gather import code_base
from gpuforest.backends.array.primitives import pick
from gpuforest.core import keys
from gpuforest.core.codes import between
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.records import Table


def draw_thresholds(table: Table, n_cuts: int, key: Array, looks: Looks) -> list[Array]:
    """For each cut, the (n_looks, n_nodes) float64 thresholds."""
    if looks.are_values:
        low, high = as_float(looks.lowest), as_float(looks.highest)
    else:
        base = code_base(table, looks.feature)
        low, high = (pick(table.lowest, base + code) for code in (looks.lowest, looks.highest))
    first_key = keys.derive(key, keys.FIRST_CUT + looks.feature)
    cut_keys = [first_key, *(keys.derive_for(first_key, draw) for draw in range(1, n_cuts))]
    return [between(low, high, keys.uniform(cut_key)) for cut_key in cut_keys]


def count_below(table: Table, looks: Looks, thresholds: list[Array]) -> Array:
    """The bin of each row, which is the number of thresholds below its value."""
    xp, nodes = looks.layout.xp, looks.layout
    first, *others = (x if looks.are_values else _code_at(table, looks, x) for x in thresholds)
    dtype = xp.int8 if len(thresholds) < 100 else xp.int32
    bins = xp.astype(looks.codes > nodes.spread(first), dtype)
    for threshold in others:
        bins += xp.astype(looks.codes > nodes.spread(threshold), dtype)
    return bins


def _code_at(table: Table, looks: Looks, threshold: Array) -> Array:
    """The highest code of each look's range whose lowest value is not above the threshold."""
    xp, base = array_namespace(threshold), code_base(table, looks.feature)
    place, last = base + looks.lowest, base + looks.highest
    for bit in reversed(range(int(xp.max(last - place)).bit_length())):
        probe = xp.minimum(place + (1 << bit), last)
        place += (probe - place) * as_int(pick(table.lowest, probe) <= threshold)
    return xp.astype(place - base, xp.int32)


def first_between(
    table: Table, feature: Array, thresholds: list[Array], last_left: Array, first_right: Array
) -> Array:
    """The first of each node's thresholds that parts these two codes, or NaN."""
    xp = array_namespace(feature)
    chosen = xp.full(feature.shape, xp.nan, dtype=xp.float64)
    if not thresholds:
        return chosen
    base = code_base(table, feature)
    low, high = (pick(table.lowest, base + code) for code in (last_left, first_right))
    for drawn in reversed(thresholds):
        chosen = xp.where((low <= drawn) & (drawn < high), drawn, chosen)
    return chosen
