"""Split every node of a level."""

from array_api_compat import array_namespace

from gpuforest.backends.array.candidates import NO_CODE, bin_codes, find_candidates
from gpuforest.backends.array.gather import codes_at
from gpuforest.backends.array.primitives import Segments, scatter, true_places
from gpuforest.backends.array.scan import MISSING_BIN, best_cuts
from gpuforest.backends.array.weigh import weigh
from gpuforest.backends.workers import Workers
from gpuforest.core import keys, records
from gpuforest.core.codes import MISSING
from gpuforest.core.criteria import real_gain
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import ROW_MASK, Bag, Level, Rules, Splits, Table, Target


class Grower:
    """Grows one batch of trees, reordering `bag.entries` as it goes."""

    def __init__(
        self, table: Table, target: Target, bag: Bag, rules: Rules, workers: Workers
    ) -> None:
        self.table, self.target, self.bag, self.rules = table, target, bag, rules
        self.workers = workers
        self.xp = array_namespace(bag.entries)
        self._found = [records.allocate(self.xp, records.SPLITS_DTYPES, 0)]

    def split_level(self, level: Level) -> Level:
        """Record the level's splits, and return the children that may be split in turn."""
        is_split, feature, drawn, gain, goes_left = self._find_splits(level)
        if not self.xp.any(is_split):
            return records.head(level, 0)
        level = records.select(level, is_split)
        splits = self._partition(
            level, feature[is_split], goes_left, drawn[is_split], gain[is_split]
        )
        self._found.append(splits)
        return self._children(level, splits.cut)

    def splits(self) -> Splits:
        """Every split made so far."""
        return records.join(self.xp, self._found)

    def _find_splits(self, level: Level) -> tuple[Array, ...]:
        """Per node: is it split, on what, at which drawn threshold, to what gain. Then, per row
        of the nodes that are split: does it go left."""
        xp, bag, rules = self.xp, self.bag, self.rules
        nodes = Segments.of_sizes(level.stop - level.start)
        entries = bag.entries[nodes.count_from(level.start)]
        amounts = weigh(self.target, bag, entries, nodes, level.tree)
        tree_weight = bag.tree_weight[as_int(level.tree)]
        min_weight = rules.min_weight_fraction * tree_weight * amounts.weight_scale

        score = xp.full(level.n_nodes, -xp.inf, dtype=xp.float64)
        gain, drawn = xp.zeros_like(score), xp.zeros_like(score)
        feature = xp.zeros(level.n_nodes, dtype=xp.int64)
        goes_left = xp.zeros(entries.shape[0], dtype=xp.bool)
        impure = ~amounts.is_pure
        for found in find_candidates(self.table, bag, rules, level, nodes, amounts.rows, impure):
            self.workers.check()
            bins, thresholds = bin_codes(self.table, rules, level, found)
            weight, value = amounts.weight[found.entry], amounts.value[found.entry]
            cuts = best_cuts(rules, found.segments, bins, weight, value, min_weight[found.node])

            # Ties go to the earlier candidate.
            best = Segments.of_equal(found.node).first_max(cuts.score)
            best = best[cuts.score[best] > score[found.node[best]]]
            for kept, new in [
                (score, cuts.score),
                (gain, cuts.gain),
                (feature, found.feature),
                (drawn, thresholds),
            ]:
                scatter(kept, found.node[best], new[best])
            winners = Segments.of_sizes(found.segments.size[best])
            won = winners.count_from(found.segments.start[best])
            left = xp.where(
                bins[won] == MISSING_BIN,
                winners.spread(cuts.missing_left[best]),
                bins[won] <= winners.spread(cuts.last_left_bin[best]),
            )
            scatter(goes_left, found.entry[won], left)

        gain = real_gain(gain, amounts.weight_scale, amounts.target_scale)
        is_split = (score > -xp.inf) & (gain >= rules.min_gain_fraction * tree_weight)
        return is_split, feature, drawn, gain, goes_left[nodes.spread(is_split)]

    def _partition(
        self, level: Level, feature: Array, goes_left: Array, drawn: Array, gain: Array
    ) -> Splits:
        xp = self.xp
        nodes = Segments.of_sizes(level.stop - level.start)
        positions = nodes.count_from(level.start)
        entries = self.bag.entries[positions]

        # Stable, so each child reads its rows in memory order:
        #   rows 2 4 7 9, sides R L R L  ->  4 9 | 2 7
        n_left_so_far = nodes.running_sum(goes_left)
        n_left = n_left_so_far[nodes.stop - 1]
        left_place = nodes.spread(as_int(level.start)) + n_left_so_far - 1
        right_place = positions + nodes.spread(n_left) - n_left_so_far
        scatter(self.bag.entries, xp.where(goes_left, left_place, right_place), entries)

        codes = as_int(codes_at(self.table, entries & ROW_MASK, nodes.spread(feature)))
        is_missing = codes == MISSING
        last_left = nodes.max(xp.where(goes_left, codes, MISSING))
        first_right = nodes.min(xp.where(goes_left | is_missing, NO_CODE, codes))
        # A node that saw no missing value sends later ones to the child with more rows.
        missing_left = xp.where(
            nodes.sum(is_missing) > 0,
            nodes.sum(is_missing & goes_left) > 0,
            2 * n_left > nodes.size,
        )
        return Splits(
            start=level.start,
            cut=level.start + xp.astype(n_left, xp.int32),
            stop=level.stop,
            tree=level.tree,
            left_turns=level.left_turns,
            feature=xp.astype(feature, xp.int32),
            last_left_code=xp.astype(last_left, xp.int32),
            first_right_code=xp.astype(xp.where(first_right == NO_CODE, 0, first_right), xp.int32),
            missing_left=missing_left,
            drawn=drawn,
            gain=xp.astype(gain, xp.float32),
        )

    def _children(self, level: Level, cut: Array) -> Level:
        below = level._replace(depth=level.depth + 1)
        left = below._replace(
            stop=cut, left_turns=level.left_turns + 1, key=keys.derive_for(level.key, keys.LEFT)
        )
        right = below._replace(start=cut, key=keys.derive_for(level.key, keys.RIGHT))
        return open_nodes(records.join(self.xp, [left, right]), self.rules)


def open_nodes(level: Level, rules: Rules) -> Level:
    """The nodes that the size and depth limits allow to be split."""
    is_open = (level.stop - level.start >= rules.min_rows_split) & (level.depth < rules.max_depth)
    return records.select(level, true_places(is_open))
