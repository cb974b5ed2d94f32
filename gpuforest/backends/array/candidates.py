"""Choose each node's candidate features, and bin their codes.

Nodes are taken a group at a time, and their codes form a matrix: a line for each *look* that the
nodes take at a feature, and a column for each of their rows.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.gather import Reader, code_base, values_of
from gpuforest.backends.array.primitives import (
    WIDEST_IN_STRIDES,
    Segments,
    is_on_host,
    pick,
    scatter,
    sorting_order,
)
from gpuforest.backends.array.stored import Cells
from gpuforest.backends.array.weigh import Amounts
from gpuforest.backends.workers import runs
from gpuforest.core import keys, records
from gpuforest.core.codes import MISSING, bin_shift
from gpuforest.core.criteria import ABSOLUTE_ERROR, ENTROPY, GINI
from gpuforest.core.elementwise import Array, as_int, indexable
from gpuforest.core.records import LOOKS_PER_CANDIDATE, Bag, Level, Rules

NO_CODE = 2**31 - 1  # no code is above it, and it has every bit of each

# A CPU wants a group's arrays in its cache, and a GPU wants few launches.
HOST_CODES_AT_ONCE, DEVICE_CODES_AT_ONCE = 2**17, 2**22


class Looks(NamedTuple):
    """Some features of each of some nodes.

    For random cuts in small nodes, each code may be replaced by its value, and MISSING by NaN.
    """

    feature: Array  # (n_looks, n_nodes) int64
    lowest: Array  # (n_looks, n_nodes) int32; the lowest code present, MISSING aside
    highest: Array  # (n_looks, n_nodes) int32
    varies: Array  # (n_looks, n_nodes) bool
    codes: Array  # (n_looks, n_entries) int32
    has_missing: bool
    are_values: bool
    layout: Segments | Cells  # of `codes`

    def is_missing(self) -> Array:
        return self.codes != self.codes if self.are_values else self.codes == MISSING


class Candidates(NamedTuple):
    """Looks of a group of nodes, in each node's order."""

    node: Array  # (n_nodes,) int64; within the group
    amounts: Amounts
    looks: Looks
    taken: Array  # (n_looks, n_nodes) bool; the look is one of the node's candidates


def by_size(level: Level) -> Level:
    """Nodes of like size are then scanned together, in the way that suits that size."""
    return records.select(level, sorting_order(as_int(level.stop - level.start)))


def codes_at_once(beside: Array) -> int:
    return HOST_CODES_AT_ONCE if is_on_host(beside) else DEVICE_CODES_AT_ONCE


def codes_per_scan(reader: Reader, rules: Rules) -> int:
    """Medians keep many arrays for each code. Random cuts keep few, and take so little time for
    each that the calls themselves would weigh on smaller groups; but stored cells are sorted
    whatever the cuts."""
    if not is_on_host(reader.table.first_code):
        return DEVICE_CODES_AT_ONCE
    if rules.criterion == ABSOLUTE_ERROR:
        return HOST_CODES_AT_ONCE // 2
    if reader.reads_cells or not rules.n_random_cuts:
        return HOST_CODES_AT_ONCE * 2
    return HOST_CODES_AT_ONCE * (8 if rules.criterion in (GINI, ENTROPY) else 16)


def groups(size: Array, at_once: int) -> list[slice]:
    """Runs of sizes that add up to about `at_once`, or of a larger one and little else."""
    return _runs_of_equal(array_namespace(size).cumulative_sum(size) // max(1, at_once))


def groups_by_size(size: Array, at_once: int) -> list[slice]:
    """Like `groups` for rising sizes, but each tiny size has runs of its own."""
    xp = array_namespace(size)
    kind = xp.minimum(size, WIDEST_IN_STRIDES + 1)
    return _runs_of_equal(xp.cumulative_sum(size) // max(1, at_once) + kind)


def _runs_of_equal(key: Array) -> list[slice]:
    return [slice(*run) for run in pairwise(indexable(Segments.of_equal(key).bounds).tolist())]


def _look_at_codes(nodes: Segments | Cells, feature: Array, codes: Array) -> Looks:
    xp, lowest, highest = nodes.xp, nodes.min(codes), nodes.max(codes)
    varies, has_missing = lowest != highest, bool(xp.any(lowest == MISSING))
    if has_missing:
        lowest = xp.minimum(nodes.min(xp.where(codes == MISSING, NO_CODE, codes)), highest)
    return Looks(feature, lowest, highest, varies, codes, has_missing, False, nodes)


def _look_at_values(nodes: Segments | Cells, feature: Array, values: Array) -> Looks:
    xp, is_missing = nodes.xp, nodes.xp.isnan(values)
    if has_missing := bool(xp.any(is_missing)):
        lowest = nodes.min(xp.where(is_missing, xp.inf, values))
        highest = nodes.max(xp.where(is_missing, -xp.inf, values))
        varies = (lowest < highest) | ((lowest == highest) & (nodes.sum(is_missing) > 0))
    else:
        lowest, highest = nodes.min(values), nodes.max(values)
        varies = lowest < highest
    return Looks(feature, lowest, highest, varies, values, has_missing, True, nodes)


def _look_at(reader: Reader, rules: Rules, group: Amounts, tree: Array, feature: Array) -> Looks:
    nodes, table = group.nodes, reader.table
    if reader.reads_cells:
        cells, codes = reader.cells(nodes, group.rows, tree, feature)
        if rules.n_random_cuts and table.lowest.shape[0]:
            values = values_of(table, cells.spread(code_base(table, feature)), codes)
            return _look_at_values(cells, feature, values)
        return _look_at_codes(cells, feature, codes)
    if reader.prefers_values(nodes, rules.n_random_cuts):
        return _look_at_values(nodes, feature, reader.values(nodes, group.rows, tree, feature))
    return _look_at_codes(nodes, feature, reader.codes(nodes, group.rows, tree, feature))


def find_candidates(
    reader: Reader, bag: Bag, rules: Rules, level: Level, amounts: Amounts
) -> Iterator[Candidates]:
    """Walk the feature order of a group's impure nodes, a few features at a time.

    A node takes the first `max_features` that vary in it. It looks at no more than
    LOOKS_PER_CANDIDATE times that many, but always on until one varies.
    """
    xp = amounts.nodes.xp
    n_pooled = reader.table.n_features if bag.feature_pool is None else bag.feature_pool.shape[1]
    max_looks = LOOKS_PER_CANDIDATE * rules.max_features
    n_found = as_int(amounts.is_pure) * rules.max_features
    at_once = 2 * codes_per_scan(reader, rules)

    def in_runs(
        node: Array, size: Array, first_look: int, n_looks: int
    ) -> Iterator[tuple[range, Array]]:
        """As many looks as are read at once, and their features."""
        for run in runs(n_looks, at_once // int(xp.sum(reader.cells_per_look(size)))):
            some = range(first_look + run.start, first_look + run.stop)
            feature = _features(
                bag, level, node, xp.arange(some.start, some.stop)[:, None], n_pooled
            )
            if not reader.reads_cells:
                yield some, feature
                continue
            # These columns may be far longer than the average, above all if drawn by weight.
            n_cells = xp.sum(reader.cells_per_look(size, feature), axis=1)
            yield from ((some[part], feature[part, :]) for part in groups(n_cells, 2 * at_once))

    def search(node: Array, first_look: int, n_looks: int) -> Iterator[Candidates]:
        group, tree = amounts.of_nodes(node) if first_look else amounts, level.tree[node]
        for run, feature in in_runs(node, group.nodes.size, first_look, n_looks):
            looks = _look_at(reader, rules, group, tree, feature)
            taken = looks.varies & (n_found[node] < rules.max_features)
            if run.stop > rules.max_features:  # or no node can have too many yet
                look = xp.arange(run.start, run.stop)[:, None]
                n_varied = n_found[node] + xp.cumulative_sum(as_int(taken), axis=0)
                quota = xp.full_like(look, rules.max_features)
                taken &= n_varied <= xp.where(look < max_looks, quota, 1)
            n_taken = xp.sum(as_int(taken), axis=0)
            scatter(n_found, node, n_found[node] + n_taken)
            if most_taken := int(xp.max(n_taken)):
                yield _without_idle_looks(Candidates(node, group, looks, taken), most_taken)

    looking, n_looked = xp.arange(level.n_nodes), 0
    while looking.shape[0] and n_looked < n_pooled:
        size, n_looks = amounts.nodes.size[looking], max(rules.max_features, n_looked)
        if 0 < n_looked < max_looks and is_on_host(size) and not reader.reads_cells:
            n_looks = _fewer_looks(n_looks, size, rules.max_features - n_found[looking])
        n_looks = min(n_looks, n_pooled - n_looked)
        yield from search(looking, n_looked, n_looks)
        n_looked += n_looks
        looking = looking[n_found[looking] < (rules.max_features if n_looked < max_looks else 1)]


def _fewer_looks(n_looks: int, size: Array, n_wanted: Array) -> int:
    """Twice the candidates that the average row's node still wants, if that saves many codes.

    Large nodes lack only a few, and would otherwise read as much again as they have.
    """
    xp = array_namespace(size)
    n_rows = int(xp.sum(size))
    fewer = max(2 * int(xp.sum(size * n_wanted)) // n_rows, n_looks // 4)
    return fewer if (n_looks - fewer) * n_rows > HOST_CODES_AT_ONCE else n_looks


def _features(bag: Bag, level: Level, node: Array, look: Array, n_pooled: int) -> Array:
    xp = array_namespace(node)
    key, tree = level.key[node], as_int(level.tree[node])
    if bag.feature_orders is None:
        orders = keys.feature_orders(n_pooled)
        cell = keys.order_cell(key, look, len(orders), n_pooled)
        feature = keys.rotate_feature(key, as_int(pick(xp.asarray(orders), cell)), n_pooled)
    else:
        feature = _weighted_place(bag.feature_orders, key, tree, look)
    if bag.feature_pool is None:
        return feature
    return as_int(pick(bag.feature_pool, tree * n_pooled + feature))


def _weighted_place(orders: Array, key: Array, tree: Array, look: Array) -> Array:
    _, n_lines, n_pooled = orders.shape
    own = tree * (n_lines * n_pooled)
    cell = keys.weighted_cell(key, look, n_lines - keys.TIER_LINES, n_pooled)
    place = as_int(pick(orders, own + cell))
    first, size = (as_int(pick(orders, own + line * n_pooled + place)) for line in (0, 1))
    return keys.rotate_in_tier(key, place, first, size)


def _without_idle_looks(found: Candidates, n_kept: int) -> Candidates:
    """Where no node takes nearly all its looks, keep the `n_kept` first, candidates foremost."""
    looks, nodes = found.looks, found.amounts.nodes
    if isinstance(looks.layout, Cells) or 4 * n_kept > 3 * found.taken.shape[0]:
        return found
    xp = nodes.xp
    is_idle = as_int(xp.permute_dims(~found.taken, (1, 0)))
    look = xp.permute_dims(xp.argsort(is_idle, axis=1, stable=True)[:, :n_kept], (1, 0))
    cell = look * nodes.n_segments + xp.arange(nodes.n_segments)
    (codes,) = nodes.on_lines(look, looks.codes)
    kept = Looks._make([*(pick(x, cell) for x in looks[:4]), codes, *looks[5:]])
    return found._replace(looks=kept, taken=pick(found.taken, cell))


def bin_codes(rules: Rules, looks: Looks) -> Array:
    """The bin of each code other than MISSING, in its node's own range."""
    xp, nodes = looks.layout.xp, looks.layout
    bins, span = looks.codes - nodes.spread(looks.lowest), looks.highest - looks.lowest
    if int(xp.max(span)) >= min(rules.small_node_bins, rules.max_bins):
        few = xp.full_like(nodes.size, rules.small_node_bins)
        n_bins = xp.where(nodes.size <= rules.small_node_rows, few, rules.max_bins)
        bins >>= nodes.spread(xp.astype(bin_shift(as_int(span), n_bins), xp.int32))
    return bins
