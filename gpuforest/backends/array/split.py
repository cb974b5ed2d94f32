"""Split every node of a level.

Nodes are weighed, searched and partitioned a group at a time, while its rows are in the cache.
"""

from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.bounds import Bounds, child_bounds, no_bounds
from gpuforest.backends.array.candidates import (
    NO_CODE,
    Candidates,
    bin_codes,
    by_size,
    code_base,
    codes_per_scan,
    find_candidates,
    groups,
    random_thresholds,
)
from gpuforest.backends.array.gather import Reader
from gpuforest.backends.array.partition import entries_of, move_rows, splits_at
from gpuforest.backends.array.primitives import (
    Segments,
    keep_freed_memory,
    pick,
    scatter,
    true_places,
)
from gpuforest.backends.array.scan import MISSING_BIN, Cuts, Limits, Lines, best_cuts
from gpuforest.backends.array.weigh import Amounts, weigh
from gpuforest.backends.workers import Workers
from gpuforest.core import keys, records
from gpuforest.core.codes import MISSING
from gpuforest.core.criteria import real_gain
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import Bag, Level, Rules, Splits, Table, Target

_CUTS_DTYPES = Cuts("float64", "float64", "int64", "int64", "bool", "float64")
_LOOKS_PER_MOVE = 3  # weighing and moving a row take about as much as so many looks at it


class Best(NamedTuple):
    """The best cut of each of some nodes, and the look that it belongs to."""

    cuts: Cuts
    feature: Array  # (n_nodes,) int64
    lowest: Array  # (n_nodes,) int32; see `Looks`
    highest: Array  # (n_nodes,) int32
    codes: Array  # (n_entries,) int32
    goes_left: Array  # (n_entries,) bool


class Grower:
    """Grows one batch of trees, reordering `bag.entries` as it goes."""

    def __init__(
        self, table: Table, target: Target, bag: Bag, rules: Rules, workers: Workers
    ) -> None:
        self.table, self.target, self.bag, self.rules = table, target, bag, rules
        self.workers, self._reader = workers, Reader(table, bag.ranking)
        self.xp = array_namespace(bag.entries)
        keep_freed_memory()
        self._found = [records.allocate(self.xp, records.SPLITS_DTYPES, 0)]
        self._pairs: list[Level] = []  # nodes of two rows, which wait until the end
        self._bounds: Bounds | None = None  # those of an open node are at its first position
        if target.monotonic is not None:
            self._bounds = no_bounds(self.xp, bag.entries.shape[0])

    def split_level(self, level: Level) -> Level:
        """Record the level's splits, and return the children that may be split in turn."""
        level = by_size(level)
        # Every feature parts two rows alike, so unless a constraint forbids it the first one wins.
        if self._bounds is None:
            n_pairs = int(self.xp.count_nonzero(level.stop - level.start == 2))
            self._pairs.append(records.select(level, self.xp.arange(n_pairs)))
            level = records.select(level, self.xp.arange(n_pairs, level.n_nodes))
        children = self._split_nodes(level, self.rules)
        if self._pairs and not children.n_nodes:
            pairs, self._pairs = records.join(self.xp, self._pairs), []
            self._split_nodes(pairs, self.rules._replace(max_features=1))
        return children

    def splits(self) -> Splits:
        """Every split made, once no node is open."""
        return records.join(self.xp, self._found)

    def _split_nodes(self, level: Level, rules: Rules) -> Level:
        if not level.n_nodes:
            return level
        n_rows = codes_per_scan(rules, level.key) // (rules.max_features + _LOOKS_PER_MOVE)
        parts = (records.select(level, x) for x in groups(as_int(level.stop - level.start), n_rows))
        return records.join(self.xp, [self._split_group(part, rules) for part in parts])

    def _split_group(self, level: Level, rules: Rules) -> Level:
        xp, bag = self.xp, self.bag
        nodes, entries = entries_of(bag, level)
        amounts = weigh(self.target, bag, rules.criterion, entries, nodes, level.tree)
        n_pure = int(xp.count_nonzero(amounts.is_pure))  # a few cost less than weighing again
        if n_pure * (rules.max_features + _LOOKS_PER_MOVE) > level.n_nodes:
            level = records.select(level, true_places(~amounts.is_pure))
            return self._split_group(level, rules) if level.n_nodes else level

        tree_weight = pick(bag.tree_weight, as_int(level.tree))
        if (best := self._search(level, rules, amounts, tree_weight)) is None:
            return records.head(level, 0)
        gain = real_gain(best.cuts.gain, amounts.weight_scale, amounts.target_scale)
        is_split = (best.cuts.score > -xp.inf) & (gain >= rules.min_gain_fraction * tree_weight)
        split = slice(None)
        if not xp.all(is_split):  # the rows of a leaf stay where they are
            split = true_places(is_split)
            best = best._replace(goes_left=best.goes_left | nodes.spread(~is_split))
        splits = records.select(self._partition(level, nodes, entries, best, gain), split)
        self._found.append(splits)
        if self._bounds is not None:
            self._hand_down_bounds(splits, best.cuts.middle[split])
        return open_children(records.select(level, split), splits.cut, rules)

    def _search(
        self, level: Level, rules: Rules, amounts: Amounts, tree_weight: Array
    ) -> Best | None:
        """None if no feature varies in any node."""
        best, bounds = None, no_bounds(self.xp, level.n_nodes)
        if self._bounds is not None:
            bounds = records.select(self._bounds, as_int(level.start))
        limits = Limits(rules.min_weight_fraction * tree_weight * amounts.weight_scale, *bounds)
        for found in find_candidates(self._reader, self.bag, rules, level, amounts):
            self.workers.check()
            looks = found.looks
            bins = bin_codes(self.table, rules, found.amounts.nodes, level.key[found.node], looks)
            lines = Lines(bins, found.taken, looks.has_missing, looks.feature)
            own_limits = records.select(limits, found.node)
            cuts = best_cuts(self.target, rules, found.amounts, lines, own_limits)
            if best is None and found.node.shape[0] == level.n_nodes:
                best = _best_of(found, bins, cuts)
                continue
            best = best or _no_best(amounts.nodes)
            better = true_places(cuts.score > best.cuts.score[found.node])  # ties go to the earlier
            if better.shape[0]:
                _keep(best, amounts.nodes, _best_of(found, bins, cuts), found, better)
        return best

    def _partition(
        self, level: Level, nodes: Segments, entries: Array, best: Best, gain: Array
    ) -> Splits:
        xp, codes, is_left = self.xp, best.codes, self.xp.astype(best.goes_left, self.xp.int32)
        cut = move_rows(self.bag, level, nodes, entries, is_left)
        right_codes, saw_missing = codes | is_left * NO_CODE, xp.zeros(cut.shape, dtype=xp.bool)
        if xp.any(is_missing := codes == MISSING):
            saw_missing = nodes.min(codes) == MISSING
            right_codes |= xp.astype(is_missing, xp.int32) * NO_CODE
        last_left, first_right = nodes.max(codes * is_left), nodes.min(right_codes)
        first_right = xp.where(first_right == NO_CODE, MISSING, first_right)
        drawn = self._drawn(level, best, last_left, first_right)
        missing_left = best.cuts.missing_left
        splits = splits_at(level, cut, best.feature, gain, missing_left, saw_missing, drawn)
        return splits._replace(last_left_code=last_left, first_right_code=first_right)

    def _drawn(self, level: Level, best: Best, last_left: Array, first_right: Array) -> Array:
        """The first of each split's random thresholds that parts its rows so, or NaN."""
        xp, table = self.xp, self.table
        chosen = xp.full(level.n_nodes, xp.nan, dtype=xp.float64)
        if not self.rules.n_random_cuts:
            return chosen
        base = code_base(table, best.feature)
        low, high = (pick(table.lowest, base + code) for code in (last_left, first_right))
        look = best.feature, best.lowest, best.highest
        for drawn in random_thresholds(table, self.rules, level.key, *look):
            chosen = xp.where(xp.isnan(chosen) & (low <= drawn) & (drawn < high), drawn, chosen)
        return chosen

    def _hand_down_bounds(self, splits: Splits, middle: Array) -> None:
        assert self._bounds is not None
        direction = pick(self.target.monotonic, as_int(splits.feature))
        start, cut = as_int(splits.start), as_int(splits.cut)
        left, right = child_bounds(records.select(self._bounds, start), direction, middle)
        for kept, of_left, of_right in zip(self._bounds, left, right, strict=True):
            scatter(kept, start, of_left)
            scatter(kept, cut, of_right)


def _no_best(nodes: Segments) -> Best:
    xp, n_nodes = nodes.xp, nodes.n_segments
    cuts = Cuts(*(xp.zeros(n_nodes, dtype=getattr(xp, dtype)) for dtype in _CUTS_DTYPES))
    cuts.score[...] = -xp.inf
    look = [xp.zeros(n_nodes, dtype=dtype) for dtype in (xp.int64, xp.int32, xp.int32)]
    rows = [xp.ones(nodes.n_elements, dtype=dtype) for dtype in (xp.int32, xp.bool)]
    return Best._make([cuts, *look, *rows])


def _best_of(found: Candidates, bins: Array, cuts: Cuts) -> Best:
    nodes, looks = found.amounts.nodes, found.looks
    codes, bins = nodes.on_lines(cuts.line, looks.codes, bins)
    goes_left = bins <= nodes.spread(nodes.xp.astype(cuts.last_left_bin, bins.dtype))
    if looks.has_missing:
        goes_left &= (bins != MISSING_BIN) | nodes.spread(cuts.missing_left)
    cell = cuts.line * nodes.n_segments + nodes.xp.arange(nodes.n_segments)
    feature, lowest, highest = (pick(x, cell) for x in looks[:3])
    return Best(cuts, feature, lowest, highest, codes, goes_left)


def _keep(best: Best, nodes: Segments, new: Best, found: Candidates, better: Array) -> None:
    """Put the `better` nodes of `new` into `best`."""
    node, own = found.node[better], found.amounts.nodes
    for kept, column in zip((*best.cuts, *best[1:4]), (*new.cuts, *new[1:4]), strict=True):
        scatter(kept, node, column[better])
    won = Segments.of_sizes(own.size[better])
    into, entry = won.count_from(nodes.start[node]), won.count_from(own.start[better])
    scatter(best.codes, into, pick(new.codes, entry))
    scatter(best.goes_left, into, pick(new.goes_left, entry))


def open_children(level: Level, cut: Array, rules: Rules) -> Level:
    """The children that may be split in turn, of nodes that were split at these positions."""
    below = level._replace(depth=level.depth + 1)
    left = below._replace(
        stop=cut, left_turns=level.left_turns + 1, key=keys.derive_for(level.key, keys.LEFT)
    )
    right = below._replace(start=cut, key=keys.derive_for(level.key, keys.RIGHT))
    return open_nodes(records.join(array_namespace(cut), [left, right]), rules)


def open_nodes(level: Level, rules: Rules) -> Level:
    """The nodes that the size and depth limits allow to be split."""
    is_open = (level.stop - level.start >= rules.min_rows_split) & (level.depth < rules.max_depth)
    return records.select(level, true_places(is_open))
