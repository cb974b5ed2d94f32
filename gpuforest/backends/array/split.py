"""Split every node of a level."""

from array_api_compat import array_namespace

from gpuforest.backends.array.bounds import Bounds, child_bounds, no_bounds
from gpuforest.backends.array.candidates import (
    MISSING_BIN,
    NO_CODE,
    Looks,
    bin_codes,
    find_candidates,
    look_at,
    random_thresholds,
)
from gpuforest.backends.array.gather import Reader
from gpuforest.backends.array.primitives import Segments, pick, scatter, sorting_order, true_places
from gpuforest.backends.array.scan import Cuts, Limits, best_cuts
from gpuforest.backends.array.weigh import weigh
from gpuforest.backends.workers import Workers
from gpuforest.core import keys, records
from gpuforest.core.codes import MISSING
from gpuforest.core.criteria import real_gain
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import ROW_MASK, Bag, Level, Rules, Splits, Table, Target

_CUTS_DTYPES = Cuts("float64", "float64", "int64", "int64", "bool", "float64")


class Grower:
    """Grows one batch of trees, reordering `bag.entries` as it goes."""

    def __init__(
        self, table: Table, target: Target, bag: Bag, rules: Rules, workers: Workers
    ) -> None:
        self.table, self.target, self.bag, self.rules = table, target, bag, rules
        self.workers, self._reader = workers, Reader(table, bag.ranking)
        self.xp = array_namespace(bag.entries)
        self._found = [records.allocate(self.xp, records.SPLITS_DTYPES, 0)]
        self._bounds: Bounds | None = None  # those of an open node are at its first position
        if target.monotonic is not None:
            self._bounds = no_bounds(self.xp, bag.entries.shape[0])

    def split_level(self, level: Level) -> Level:
        """Record the level's splits, and return the children that may be split in turn."""
        # Nodes of like size are then scanned together, in the way that suits that size.
        level = records.select(level, sorting_order(as_int(level.stop - level.start)))
        cuts = self._find_cuts(level)
        is_split = true_places(cuts.score > -self.xp.inf)
        if not is_split.shape[0]:
            return records.head(level, 0)
        level, cuts = records.select(level, is_split), records.select(cuts, is_split)
        splits = self._partition(level, cuts)
        self._found.append(splits)
        if self._bounds is not None:
            self._hand_down_bounds(splits, cuts.middle)
        return open_children(level, splits.cut, self.rules)

    def splits(self) -> Splits:
        """Every split made so far."""
        return records.join(self.xp, self._found)

    def _find_cuts(self, level: Level) -> Cuts:
        """Each node's best cut, with its real gain. One that gains too little scores -inf."""
        xp, table, bag, rules = self.xp, self.table, self.bag, self.rules
        nodes = Segments.of_sizes(level.stop - level.start)
        entries = pick(bag.entries, nodes.count_from(level.start))
        amounts = weigh(self.target, bag, rules.criterion, entries, nodes, level.tree)
        tree_weight = bag.tree_weight[as_int(level.tree)]
        bounds = no_bounds(xp, level.n_nodes)
        if self._bounds is not None:
            bounds = records.select(self._bounds, as_int(level.start))
        limits = Limits(rules.min_weight_fraction * tree_weight * amounts.weight_scale, *bounds)

        best = records.allocate(xp, _CUTS_DTYPES, level.n_nodes)
        best.score[...], best.gain[...] = -xp.inf, 0.0
        for found in find_candidates(self._reader, bag, rules, level, amounts):
            self.workers.check()
            bins = bin_codes(table, rules, found.amounts.nodes, level.key[found.node], found.looks)
            cuts = best_cuts(self.target, rules, found, bins, records.select(limits, found.node))
            better = true_places(cuts.score > best.score[found.node])  # ties go to the earlier
            node = found.node[better]
            for kept, new in zip(best, cuts, strict=True):
                scatter(kept, node, new[better])

        gain = real_gain(best.gain, amounts.weight_scale, amounts.target_scale)
        is_worth_it = gain >= rules.min_gain_fraction * tree_weight
        return best._replace(score=xp.where(is_worth_it, best.score, -xp.inf), gain=gain)

    def _partition(self, level: Level, cuts: Cuts) -> Splits:
        xp = self.xp
        nodes = Segments.of_sizes(level.stop - level.start)
        positions = nodes.count_from(level.start)
        entries = pick(self.bag.entries, positions)
        looks = look_at(self._reader, nodes, entries & ROW_MASK, level.tree, cuts.feature[None, :])
        codes = looks.codes[0, :]
        bins = bin_codes(self.table, self.rules, nodes, level.key, looks)[0, :]
        goes_left = bins <= nodes.spread(xp.astype(cuts.last_left_bin, xp.int32))
        if looks.has_missing:
            goes_left &= (bins != MISSING_BIN) | nodes.spread(cuts.missing_left)

        left, right, at_left, at_right = move_rows(self.bag, level, nodes, entries, goes_left)
        n_left = left.size
        last_left, right_codes = left.max(pick(codes, at_left)), pick(codes, at_right)
        # A node that saw no missing value sends later ones to the child with more rows.
        missing_left = 2 * n_left > nodes.size
        if looks.has_missing:
            missing_left = xp.where(nodes.min(codes) == MISSING, cuts.missing_left, missing_left)
            right_codes = xp.where(right_codes == MISSING, NO_CODE, right_codes)
        first_right = right.min(right_codes)
        first_right = xp.where(first_right == NO_CODE, MISSING, first_right)
        return Splits(
            start=level.start,
            cut=level.start + xp.astype(n_left, xp.int32),
            stop=level.stop,
            tree=level.tree,
            left_turns=level.left_turns,
            feature=xp.astype(cuts.feature, xp.int32),
            last_left_code=xp.astype(last_left, xp.int32),
            first_right_code=xp.astype(first_right, xp.int32),
            missing_left=missing_left,
            drawn=self._drawn(level, looks, last_left, first_right),
            gain=xp.astype(cuts.gain, xp.float32),
        )

    def _drawn(self, level: Level, looks: Looks, last_left: Array, first_right: Array) -> Array:
        """The first of each split's random thresholds that parts its rows so, or NaN."""
        xp, table = self.xp, self.table
        chosen = xp.full(level.n_nodes, xp.nan, dtype=xp.float64)
        if not self.rules.n_random_cuts:
            return chosen
        base = table.first_code[looks.feature[0, :]] - 1
        low, high = (pick(table.lowest, base + code) for code in (last_left, first_right))
        for drawn in random_thresholds(table, self.rules, level.key, looks):
            fits = (low <= drawn[0, :]) & (drawn[0, :] < high)
            chosen = xp.where(xp.isnan(chosen) & fits, drawn[0, :], chosen)
        return chosen

    def _hand_down_bounds(self, splits: Splits, middle: Array) -> None:
        assert self._bounds is not None
        direction = pick(self.target.monotonic, as_int(splits.feature))
        start, cut = as_int(splits.start), as_int(splits.cut)
        left, right = child_bounds(records.select(self._bounds, start), direction, middle)
        for kept, of_left, of_right in zip(self._bounds, left, right, strict=True):
            scatter(kept, start, of_left)
            scatter(kept, cut, of_right)


def move_rows(
    bag: Bag, level: Level, nodes: Segments, entries: Array, goes_left: Array
) -> tuple[Segments, Segments, Array, Array]:
    """Partition the nodes' entries. Returns the two sides, and where their entries were."""
    # Stable, so each child reads its rows in memory order:
    #   rows 2 4 7 9, sides R L R L  ->  4 9 | 2 7
    n_left = nodes.sum(goes_left)
    left, right = Segments.of_sizes(n_left), Segments.of_sizes(nodes.size - n_left)
    at_left, at_right = true_places(goes_left), true_places(~goes_left)
    scatter(bag.entries, left.count_from(level.start), pick(entries, at_left))
    scatter(bag.entries, right.count_from(level.start + n_left), pick(entries, at_right))
    return left, right, at_left, at_right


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
