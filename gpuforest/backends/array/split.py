"""Split every node of a level.

Nodes are weighed, searched and partitioned a group at a time, which bounds the memory they take.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.bounds import Bounds, hand_down, no_bounds
from gpuforest.backends.array.candidates import (
    NO_CODE,
    Candidates,
    Looks,
    bin_codes,
    by_size,
    codes_per_scan,
    find_candidates,
    groups,
)
from gpuforest.backends.array.gather import Reader
from gpuforest.backends.array.partition import entries_of, move_rows, splits_at
from gpuforest.backends.array.primitives import (
    WIDEST_IN_STRIDES,
    Segments,
    keep_freed_memory,
    pick,
    scatter,
    true_places,
)
from gpuforest.backends.array.random_cuts import count_below, draw_thresholds, first_between
from gpuforest.backends.array.scan import MISSING_BIN, Cuts, Limits, Lines, best_cuts
from gpuforest.backends.array.stored import Cells, stored_cost
from gpuforest.backends.array.weigh import Amounts, weigh
from gpuforest.backends.workers import Workers
from gpuforest.core import keys, records
from gpuforest.core.codes import MISSING
from gpuforest.core.criteria import real_gain
from gpuforest.core.elementwise import Array, as_int, indexable
from gpuforest.core.records import Bag, Level, Rules, Splits, Table, Target

_CUTS_DTYPES = Cuts("float64", "float64", "int64", "int64", "bool", "float64")
_LEAST_LOOKS_TO_WAIT = 2**16  # at a batch's roots; below, the added calls cost more than they save
_LOOKS_PER_MOVE = 3  # weighing and moving a row take about as much as so many looks at it


class Best(NamedTuple):
    """The best cut of each of some nodes, and the look that it belongs to."""

    cuts: Cuts
    feature: Array  # (n_nodes,) int64
    thresholds: list[Array]  # (n_nodes,) float64 for each random cut
    goes_left: Array  # (n_entries,) bool
    codes: Array | None  # (n_entries,) int32, if they were needed and at hand
    has_missing: bool  # False only if no node misses a value of its feature


class Grower:
    """Grows one batch of trees, reordering `bag.entries` as it goes."""

    def __init__(
        self, table: Table, target: Target, bag: Bag, rules: Rules, workers: Workers
    ) -> None:
        self.table, self.target, self.bag, self.rules = table, target, bag, rules
        self._reader = Reader(table, bag, stored_cost(target, rules.criterion))
        self.workers = workers
        self.xp = array_namespace(bag.entries)
        keep_freed_memory()
        self._found = [records.allocate(self.xp, records.SPLITS_DTYPES, 0)]
        self._tiny: dict[int, list[Level]] = {}  # by their number of rows
        # A lone random cut is its split's threshold, unless it may fall inside a shared code.
        self._needs_codes = rules.n_random_cuts != 1 or self._reader.shares_codes
        self._bounds: Bounds | None = None  # those of an open node are at its first position
        if target.monotonic is not None:
            self._bounds = no_bounds(self.xp, bag.entries.shape[0])

    def split_level(self, level: Level) -> Level:
        """Record the level's splits, and return the children that may be split in turn."""
        children = self._split_nodes(self._without_tiny(level), self.rules)
        while not children.n_nodes and self._tiny:
            size = max(self._tiny)
            # Every feature parts two rows alike, so without a constraint the first one wins.
            is_free = size == 2 and self._bounds is None
            rules = self.rules._replace(max_features=1) if is_free else self.rules
            children = self._split_nodes(records.join(self.xp, self._tiny.pop(size)), rules)
        return children

    def _without_tiny(self, level: Level) -> Level:
        """The other nodes, by size. Tiny ones wait for all others of their size, which `Segments`
        then reduces in strides."""
        xp, level, rules = self.xp, by_size(level), self.rules
        n_looks = self.bag.entries.shape[0] * rules.max_features
        pays = rules.n_random_cuts and n_looks >= _LEAST_LOOKS_TO_WAIT
        most_rows = WIDEST_IN_STRIDES if pays and xp.any(level.depth + 1 < rules.max_depth) else 2
        sizes = xp.arange(2, most_rows + 2, dtype=xp.int32)
        first = indexable(xp.searchsorted(level.stop - level.start, sizes)).tolist()
        for size, (start, stop) in enumerate(pairwise(first), 2):
            if start < stop:
                self._tiny.setdefault(size, []).append(records.select(level, slice(start, stop)))
        return records.select(level, xp.arange(first[-1], level.n_nodes))

    def splits(self) -> Splits:
        """Every split made, once no node is open."""
        return records.join(self.xp, self._found)

    def _split_nodes(self, level: Level, rules: Rules) -> Level:
        if not level.n_nodes:
            return level
        size = as_int(level.stop - level.start)
        work = self._reader.cells_per_look(size) * rules.max_features + size * _LOOKS_PER_MOVE
        at_once = codes_per_scan(self._reader, rules)
        parts = (records.select(level, group) for group in groups(work, at_once))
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
        splits = records.select(self._partition(level, amounts, entries, best, gain), split)
        self._found.append(splits)
        if self._bounds is not None:
            start, cut = as_int(splits.start), as_int(splits.cut)
            direction = pick(self.target.monotonic, as_int(splits.feature))
            hand_down(self._bounds, start, (start, cut), direction, best.cuts.middle[split])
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
            bins, thresholds = self._binned(level.key[found.node], looks)
            cells = looks.layout if isinstance(looks.layout, Cells) else None
            lines = Lines(bins, found.taken, looks.has_missing, looks.feature, cells)
            own_limits = records.select(limits, found.node)
            cuts = best_cuts(self.target, rules, found.amounts, lines, own_limits)
            if best is None and found.node.shape[0] == level.n_nodes:
                best = _best_of(found, bins, thresholds, cuts, self._needs_codes)
                continue
            best = best or _no_best(amounts.nodes, rules.n_random_cuts)
            better = true_places(cuts.score > best.cuts.score[found.node])  # ties go to the earlier
            if better.shape[0]:
                new = _best_of(found, bins, thresholds, cuts, with_codes=False)
                best = _merged(best, amounts.nodes, new, found, better)
        return best

    def _binned(self, key: Array, looks: Looks) -> tuple[Array, list[Array]]:
        """The bin of each row in each look, and the looks' random thresholds."""
        thresholds = []
        if self.rules.n_random_cuts:
            thresholds = draw_thresholds(self.table, self.rules.n_random_cuts, key, looks)
            bins = count_below(self.table, looks, thresholds)
        else:
            bins = bin_codes(self.rules, looks)
        if looks.has_missing:
            bins = self.xp.where(looks.is_missing(), MISSING_BIN, bins)
        return bins, thresholds

    def _partition(
        self, level: Level, amounts: Amounts, entries: Array, best: Best, gain: Array
    ) -> Splits:
        xp, nodes, codes = self.xp, amounts.nodes, best.codes
        cut = move_rows(self.bag, level, nodes, entries, best.goes_left)
        splits = partial(splits_at, level, cut, best.feature, gain, best.cuts.missing_left)
        saw_missing = xp.zeros(cut.shape, dtype=xp.bool)
        if not self._needs_codes and not best.has_missing:
            return splits(saw_missing, best.thresholds[0])

        if codes is None:
            codes = self._reader.codes(nodes, amounts.rows, level.tree, best.feature[None, :])[0, :]
        is_left = xp.astype(best.goes_left, xp.int32)
        right_codes = codes | is_left * NO_CODE
        if best.has_missing:
            saw_missing = nodes.min(codes) == MISSING
            right_codes |= xp.astype(codes == MISSING, xp.int32) * NO_CODE
        last_left, first_right = nodes.max(codes * is_left), nodes.min(right_codes)
        first_right = xp.where(first_right == NO_CODE, MISSING, first_right)
        drawn = first_between(self.table, best.feature, best.thresholds, last_left, first_right)
        found = splits(saw_missing, drawn)
        return found._replace(last_left_code=last_left, first_right_code=first_right)


def _no_best(nodes: Segments, n_random_cuts: int) -> Best:
    xp, n_nodes = nodes.xp, nodes.n_segments
    cuts = Cuts(*(xp.zeros(n_nodes, dtype=getattr(xp, dtype)) for dtype in _CUTS_DTYPES))
    cuts.score[...] = -xp.inf
    thresholds = [xp.zeros(n_nodes, dtype=xp.float64) for _ in range(n_random_cuts)]
    goes_left = xp.ones(nodes.n_elements, dtype=xp.bool)
    return Best(cuts, xp.zeros(n_nodes, dtype=xp.int64), thresholds, goes_left, None, False)


def _best_of(
    found: Candidates, bins: Array, thresholds: list[Array], cuts: Cuts, with_codes: bool
) -> Best:
    nodes, looks, codes = found.amounts.nodes, found.looks, None
    if with_codes and not looks.are_values:
        bins, codes = looks.layout.on_lines(cuts.line, bins, looks.codes)
    else:
        (bins,) = looks.layout.on_lines(cuts.line, bins)
    goes_left = bins <= nodes.spread(nodes.xp.astype(cuts.last_left_bin, bins.dtype))
    if looks.has_missing:
        goes_left &= (bins != MISSING_BIN) | nodes.spread(cuts.missing_left)
    cell = cuts.line * nodes.n_segments + nodes.xp.arange(nodes.n_segments)
    feature, *thresholds = (pick(x, cell) for x in (looks.feature, *thresholds))
    return Best(cuts, feature, thresholds, goes_left, codes, looks.has_missing)


def _merged(best: Best, nodes: Segments, new: Best, found: Candidates, better: Array) -> Best:
    """Put the `better` nodes of `new` into the arrays of `best`."""
    node, own = found.node[better], found.amounts.nodes
    columns = ((*x.cuts, x.feature, *x.thresholds) for x in (best, new))
    for kept, column in zip(*columns, strict=True):
        scatter(kept, node, column[better])
    won = Segments.of_sizes(own.size[better])
    goes_left = won.read(new.goes_left, own.start[better])
    scatter(best.goes_left, won.count_from(nodes.start[node]), goes_left)
    return best._replace(codes=None, has_missing=best.has_missing or new.has_missing)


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
