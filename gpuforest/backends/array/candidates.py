"""Choose each node's candidate features, and bin their codes."""

from collections.abc import Iterator
from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.gather import codes_at
from gpuforest.backends.array.primitives import Segments, scatter, true_places
from gpuforest.backends.array.scan import MISSING_BIN
from gpuforest.core import keys
from gpuforest.core.codes import MISSING, between, bin_shift
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import LOOKS_PER_CANDIDATE, Bag, Level, Rules, Table

NO_CODE = 2**32  # above every code
_CODES_AT_ONCE = 2**20


class Candidates(NamedTuple):
    """(node, feature) pairs in which the feature varies, by node and then in the node's order."""

    node: Array  # (n_candidates,) int64
    feature: Array  # (n_candidates,) int64
    lowest: Array  # (n_candidates,) int64; the lowest code present, MISSING aside
    highest: Array  # (n_candidates,) int64
    segments: Segments  # the rows of each
    entry: Array  # (n_entries,) int64; index into the level's rows
    codes: Array  # (n_entries,) int64


def find_candidates(
    table: Table, bag: Bag, rules: Rules, level: Level, nodes: Segments, rows: Array, wanted: Array
) -> Iterator[Candidates]:
    """Walk the feature order of the `wanted` nodes, a few features at a time.

    A node takes the first `max_features` that vary in it. It looks at no more than
    LOOKS_PER_CANDIDATE times that many, but always on until one varies.
    """
    xp = array_namespace(rows)
    n_pooled = table.n_features if bag.feature_pool is None else bag.feature_pool.shape[1]
    max_looks = LOOKS_PER_CANDIDATE * rules.max_features
    n_found = xp.zeros(level.n_nodes, dtype=xp.int64)
    looking, n_looked = true_places(wanted), 0
    while looking.shape[0] and n_looked < n_pooled:
        affordable = max(1, _CODES_AT_ONCE // int(xp.sum(nodes.size[looking])))
        n_looks = min(affordable, max(rules.max_features, n_looked), n_pooled - n_looked)
        looks = xp.arange(n_looked, n_looked + n_looks, dtype=xp.int64)[None, :]
        node = xp.reshape(xp.broadcast_to(looking[:, None], (looking.shape[0], n_looks)), (-1,))
        feature = xp.reshape(_features(bag, level, looking, looks, n_pooled), (-1,))

        looked = Segments.of_sizes(nodes.size[node])
        entry = looked.count_from(nodes.start[node])
        codes = as_int(codes_at(table, rows[entry], looked.spread(feature)))
        lowest, highest = looked.min(xp.where(codes == MISSING, NO_CODE, codes)), looked.max(codes)
        varies = xp.reshape(looked.min(codes) != highest, (-1, n_looks))

        n_before = n_found[looking][:, None] + xp.cumulative_sum(as_int(varies), axis=1)
        n_before -= as_int(varies)
        taken = varies & (n_before < rules.max_features) & ((looks < max_looks) | (n_before == 0))
        found = n_found[looking] + xp.count_nonzero(taken, axis=1)
        scatter(n_found, looking, found)
        n_looked += n_looks
        looking = looking[(found < rules.max_features) if n_looked < max_looks else (found == 0)]

        taken = xp.reshape(taken, (-1,))
        if xp.all(taken):
            yield Candidates(node, feature, lowest, highest, looked, entry, codes)
        elif xp.any(taken):
            kept = looked.spread(taken)
            pairs = (x[taken] for x in (node, feature, lowest, highest))
            yield Candidates(
                *pairs, Segments.of_sizes(looked.size[taken]), entry[kept], codes[kept]
            )


def _features(bag: Bag, level: Level, node: Array, looks: Array, n_pooled: int) -> Array:
    xp = array_namespace(node)
    orders = keys.feature_orders(n_pooled)
    key = level.key[node][:, None]
    cell = keys.order_cell(key, looks, len(orders), n_pooled)
    feature = keys.rotate_feature(key, as_int(xp.asarray(orders.ravel())[cell]), n_pooled)
    if bag.feature_pool is None:
        return feature
    return as_int(bag.feature_pool[as_int(level.tree[node])[:, None], feature])


def bin_codes(table: Table, rules: Rules, level: Level, found: Candidates) -> tuple[Array, Array]:
    """The bin of each code, and each candidate's random threshold or NaN."""
    xp = array_namespace(found.codes)
    spread = found.segments.spread
    if rules.random_cuts:
        base = table.first_code[found.feature] - 1
        fraction = keys.uniform(keys.derive(level.key[found.node], keys.FIRST_CUT + found.feature))
        low, high = table.highest[base + found.lowest], table.lowest[base + found.highest]
        drawn = between(low, high, fraction)
        values = table.lowest[spread(base) + xp.where(found.codes == MISSING, 1, found.codes)]
        bins = as_int(values > spread(drawn))
    else:
        is_small = found.segments.size <= rules.small_node_rows
        n_bins = xp.where(is_small, xp.full_like(found.node, rules.small_node_bins), rules.max_bins)
        shift = bin_shift(found.highest - found.lowest, n_bins)
        drawn = xp.full(shift.shape, xp.nan, dtype=xp.float64)
        bins = (found.codes - spread(found.lowest)) >> spread(shift)
    return xp.where(found.codes == MISSING, MISSING_BIN, bins + 1), drawn
