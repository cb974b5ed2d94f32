"""Bin real values that have no codes, each node in its own range."""

from typing import NamedTuple

from gpuforest.backends.array.candidates import MISSING_BIN
from gpuforest.backends.array.primitives import Segments, flat
from gpuforest.core import keys
from gpuforest.core.codes import EXACT_BINS, between
from gpuforest.core.elementwise import Array, as_float
from gpuforest.core.records import Rules

_RANDOM_CUTS = -2  # the number of their key under a node's, which no splitter uses
_NARROWEST = 2.0**-1000  # a range by which the number of bins can still be divided


class Binned(NamedTuple):
    bins: Array  # (n_lines, n_entries) int32; they never fall as values rise
    varies: Array  # (n_lines, n_nodes) bool; there is a cut to score
    has_missing: bool
    cuts: Array | None  # (n_cuts, n_lines, n_nodes) float64, rising; the top of each bin if fixed


def bin_values(
    rules: Rules, nodes: Segments, key: Array, lines: slice, values: Array, threshold: Array | None
) -> Binned:
    """`lines` are the numbers of the candidates, and `threshold` is that of a `Proposal`."""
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
        line = xp.arange(lines.start, lines.stop)[:, None]
        line_key = keys.derive(keys.derive_for(key, _RANDOM_CUTS), line)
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
        few = xp.full_like(nodes.size, rules.small_node_bins)
        n_bins = as_float(xp.where(nodes.size <= rules.small_node_rows, few, rules.max_bins))
        places = values - nodes.spread(lowest)
        places *= nodes.spread((n_bins - 2.0**-20) / xp.maximum(highest - lowest, _NARROWEST))
        bins = xp.astype(places, xp.int32)
    if has_missing:
        bins = xp.where(is_missing, MISSING_BIN, bins)
    return Binned(bins, varies, has_missing, cuts)
