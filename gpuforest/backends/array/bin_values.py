"""Bin real values that have no codes, each node in its own range."""

from typing import NamedTuple

from gpuforest.backends.array.primitives import Segments, flat, pick
from gpuforest.backends.array.scan import MISSING_BIN
from gpuforest.core import keys
from gpuforest.core.codes import EXACT_BINS, between
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.records import Rules

RANDOM_CUTS = -2  # the number of their key under a node's, which no splitter uses
ROWS_PER_BIN = 8  # finer bins cost time, and gain next to nothing along a rough direction
N_PROBES = 8  # values that show where the bulk of a node lies
REACH = 3  # how far bins go beyond the middle of the probes, in widths of that middle
NARROWEST = 2.0**-1000  # a range by which the number of bins can still be divided
BIN_MARGIN = 2.0**-20  # keeps the highest value in the last bin


class Binned(NamedTuple):
    bins: Array  # (n_lines, n_entries) int32; they never fall as values rise
    varies: Array  # (n_lines, n_nodes) bool; there is a cut to score
    has_missing: bool
    cuts: Array | None  # (n_cuts, n_lines, n_nodes) float64, rising; the top of each bin if fixed


def bin_values(
    rules: Rules, nodes: Segments, key: Array, line: Array, values: Array, threshold: Array | None
) -> Binned:
    """`line` numbers the candidates, as (n_lines, 1 or n_nodes). `threshold` is a `Proposal`'s."""
    xp, is_missing = nodes.xp, nodes.xp.isnan(values)
    if has_missing := bool(xp.any(is_missing)):
        highest = nodes.max(xp.where(is_missing, -xp.inf, values))
        is_seen = highest > -xp.inf
        highest = xp.where(is_seen, highest, 0.0)
        values = xp.where(is_missing, nodes.spread(highest), values)
        lowest = nodes.min(values)
        varies = (lowest < highest) | (is_seen & (nodes.sum(is_missing) > 0))
    else:
        lowest, highest = nodes.min(values), nodes.max(values)
        varies = lowest < highest

    cuts = None
    if threshold is not None:
        cuts, varies = threshold[None, ...], (lowest <= threshold) & (threshold < highest)
    elif rules.n_random_cuts:
        line_key = keys.derive(keys.derive_for(key, RANDOM_CUTS), line)
        cut_key = keys.derive(line_key, xp.arange(rules.n_random_cuts)[:, None, None])
        cuts = xp.sort(between(lowest, highest, keys.uniform(cut_key)), axis=0, stable=False)

    if cuts is not None:
        bins = xp.zeros(values.shape, dtype=xp.int32)
        for cut in range(cuts.shape[0]):
            bins += xp.astype(values > nodes.spread(cuts[cut, ...]), xp.int32)
    elif rules.max_bins == EXACT_BINS:
        ranks = xp.searchsorted(xp.sort(flat(values), stable=False), values)
        bins = xp.astype(ranks, xp.int32)
    else:
        bins = _even_bins(rules, nodes, values, is_missing, lowest, highest)
    if has_missing:
        bins = xp.where(is_missing, MISSING_BIN, bins)
    return Binned(bins, varies, has_missing, cuts)


def _even_bins(
    rules: Rules, nodes: Segments, values: Array, is_missing: Array, lowest: Array, highest: Array
) -> Array:
    """Outliers go into the end bins, or they would crowd all other values into one."""
    xp, top = nodes.xp, highest
    if is_probed := int(xp.max(nodes.size)) > N_PROBES:
        lowest, highest = _bulk(nodes, values, is_missing, lowest, highest)
    n_bins = as_float(xp.clip(nodes.size // ROWS_PER_BIN, rules.small_node_bins, rules.max_bins))
    if is_probed and xp.any(highest < top):
        values = xp.minimum(values, nodes.spread(highest))
    places = values - nodes.spread(lowest)
    if is_probed:
        places.clip(0, None, out=places)
    places *= nodes.spread((n_bins - BIN_MARGIN) / xp.maximum(highest - lowest, NARROWEST))
    return xp.astype(places, xp.int32)


def _bulk(
    nodes: Segments, values: Array, is_missing: Array, lowest: Array, highest: Array
) -> tuple[Array, Array]:
    """The part of each range that is not far from most values."""
    xp = nodes.xp
    entry = nodes.start[:, None] + nodes.size[:, None] * xp.arange(N_PROBES) // N_PROBES
    probes, is_gap = (xp.take(x, entry, axis=1) for x in (values, is_missing))
    probes = xp.sort(probes, axis=-1, stable=False)  # gaps hold the highest value
    n_seen = N_PROBES - xp.sum(as_int(is_gap), axis=-1)
    first = xp.reshape(xp.arange(n_seen.size), n_seen.shape) * N_PROBES
    low, high = probes[..., 1], pick(probes, first + xp.maximum(n_seen - 2, 0))
    reach = xp.where((low < high) & (nodes.size > N_PROBES), REACH * (high - low), xp.inf)
    return xp.maximum(lowest, low - reach), xp.minimum(highest, high + reach)
