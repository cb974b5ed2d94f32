"""Split every node of a level on a combination of features that a `Splitter` proposes."""

from typing import NamedTuple

from array_api_compat import array_namespace

from gpuforest.backends.array.bin_values import bin_values
from gpuforest.backends.array.bounds import no_bounds
from gpuforest.backends.array.candidates import by_size, codes_at_once, groups
from gpuforest.backends.array.partition import entries_of, move_rows, splits_at
from gpuforest.backends.array.primitives import (
    Segments,
    keep_freed_memory,
    pick,
    scatter,
    true_places,
)
from gpuforest.backends.array.proposals import Combine, Nodes, Objective, Screen, Search, Splitter
from gpuforest.backends.array.scan import MISSING_BIN, Limits, Lines, best_cuts
from gpuforest.backends.array.split import open_children
from gpuforest.backends.array.weigh import weigh
from gpuforest.backends.workers import Workers, runs
from gpuforest.core import records
from gpuforest.core.codes import between
from gpuforest.core.combinations import Inputs
from gpuforest.core.criteria import real_gain
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Combinations
from gpuforest.core.records import ROW_MASK, Bag, Level, Rules, Splits, Target


class Best(NamedTuple):
    """The best split so far of each node of a level."""

    score: Array  # (n_nodes,) float64; -inf for none
    gain: Array  # (n_nodes,) float64
    threshold: Array  # (n_nodes,) float64; NaN where it is to lie midway beyond `edge`
    edge: Array  # (n_nodes,) float64; the highest value on the left
    missing_left: Array  # (n_nodes,) bool
    feature: Array  # (n_nodes, n_terms) int32
    coefficient: Array  # (n_nodes, n_terms) float32


class ComputedGrower:
    """A `Grower`. Its splits have their threshold in `drawn`, and their terms in `terms_of`."""

    def __init__(
        self,
        inputs: Inputs,
        splitter: Splitter,
        combine: Combine,
        target: Target,
        bag: Bag,
        rules: Rules,
        workers: Workers,
        screen: Screen | None,
    ) -> None:
        self.inputs, self.splitter = inputs._replace(ranking=bag.ranking), splitter
        self.target, self.bag, self.rules, self.workers = target, bag, rules, workers
        self.xp, self._combine, self._screen = array_namespace(bag.entries), combine, screen
        self._found = [records.allocate(self.xp, records.SPLITS_DTYPES, 0)]
        keep_freed_memory()
        self._terms = [Combinations(*self._no_splits(0)[-2:])]
        # By position, the values of each node's best; None if some search sees only some rows.
        self._values: Array | None = None
        if all(x.objective is None or x.objective.counted is None for x in splitter.searches):
            self._values = self.xp.empty(bag.entries.shape[0], dtype=self.xp.float64)

    def split_level(self, level: Level) -> Level:
        xp, level = self.xp, by_size(level)
        best = self._no_splits(level.n_nodes)
        for search in self.splitter.searches:
            self._search(search, level, true_places(best.score == -xp.inf), best)
        least_gain = self.rules.min_gain_fraction * self.bag.tree_weight[as_int(level.tree)]
        is_split = true_places((best.score > -xp.inf) & (best.gain >= least_gain))
        if not is_split.shape[0]:
            return records.head(level, 0)
        level, best = records.select(level, is_split), _take(best, is_split)
        self._found.append(self._partition(level, best))
        self._terms.append(Combinations(best.feature, best.coefficient))
        return open_children(level, self._found[-1].cut, self.rules)

    def splits(self) -> Splits:
        return records.join(self.xp, self._found)

    def terms_of(self, splits: Splits) -> Combinations:
        """Those of some of the splits made, in the order of `Branches`."""
        xp, cut = self.xp, self.xp.concat([found.cut for found in self._found])
        made_at = xp.empty(self.bag.entries.shape[0], dtype=xp.int64)
        scatter(made_at, cut, xp.arange(cut.shape[0]))
        preorder = xp.argsort(as_int(splits.start) << 32 | as_int(splits.left_turns))
        made = pick(made_at, pick(splits.cut, preorder))
        return _take(records.join(xp, self._terms), made)

    def _no_splits(self, n: int) -> Best:
        xp, shape = self.xp, (n, self.splitter.n_terms)
        reals = (xp.full(n, x, dtype=xp.float64) for x in (-xp.inf, 0.0, xp.nan, 0.0))
        terms = xp.zeros(shape, dtype=xp.int32), xp.zeros(shape, dtype=xp.float32)
        return Best._make([*reals, xp.zeros(n, dtype=xp.bool), *terms])

    def _search(self, search: Search, level: Level, node: Array, best: Best) -> None:
        """Put into `best` what one search finds for these nodes of the level."""
        own = Objective(self.target, self.rules.criterion)
        if search.applies is not None and node.shape[0]:
            node = node[search.applies(self._weighed(own, level, node))]
        if not node.shape[0]:
            return
        objective = search.objective or own
        nodes = self._weighed(objective, level, node)
        if not (impure := true_places(~nodes.amounts.is_pure)).shape[0]:
            return
        at_once, n_lines = codes_at_once(node), max(search.n_candidates, search.n_reads)
        screen = self._screen if search.is_screened else None
        # A screen holds each candidate once for a node, and not for each of its rows.
        sizes = self.xp.ones_like(impure) if screen else nodes.amounts.nodes.size[impure]
        for some in (impure[group] for group in groups(sizes, 2 * at_once // n_lines)):
            amounts = nodes.amounts.of_nodes(some)
            group = nodes._replace(level=records.select(nodes.level, some), amounts=amounts)
            n_held = amounts.nodes.n_segments if screen else amounts.nodes.n_elements
            for run in runs(search.n_candidates, 4 * at_once // n_held):
                self.workers.check()
                if (found := self._best_of(search, objective, group, run, screen)) is not None:
                    self._keep_values(group, found[1], _keep_better(best, node[some], found[0]))

    def _keep_values(self, group: Nodes, values: Array, node: Array) -> None:
        if self._values is not None and node.shape[0]:
            nodes, won = group.amounts.nodes, Segments.of_sizes(group.amounts.nodes.size[node])
            values = won.read(values, nodes.start[node])
            scatter(self._values, won.count_from(group.level.start[node]), values)

    def _weighed(self, objective: Objective, level: Level, node: Array) -> Nodes:
        level = records.select(level, node)
        nodes, entries = entries_of(self.bag, level)
        if objective.counted is not None:
            is_counted = pick(objective.counted, entries & ROW_MASK)
            # A node's first row stands in where it has none: alone, it is pure.
            scatter(is_counted, nodes.start[nodes.sum(is_counted) == 0], True)
            entries, nodes = entries[is_counted], Segments.of_sizes(nodes.sum(is_counted))
        amounts = weigh(objective.target, self.bag, objective.criterion, entries, nodes, level.tree)
        return Nodes(level, amounts, self.inputs, self.bag.feature_pool, self._combine)

    def _best_of(
        self, search: Search, objective: Objective, group: Nodes, run: slice, screen: Screen | None
    ) -> tuple[Best, Array] | None:
        """Each node's best of a run of candidates, and its values."""
        xp, amounts = self.xp, group.amounts
        rules = self.rules._replace(criterion=objective.criterion)
        nodes, proposal = amounts.nodes, search.propose(group, run)
        terms = Combinations(
            xp.astype(proposal.feature, xp.int32), xp.astype(proposal.coefficient, xp.float32)
        )
        numbers = xp.arange(run.start, run.stop)[:, None]
        if screen:
            place = screen(group, terms, run, rules, self.workers)[None, :]
            terms = Combinations(*(xp.take_along_axis(x, place[..., None], axis=0) for x in terms))
            numbers = run.start + place
        values = group.values(terms)
        binned = bin_values(rules, nodes, group.level.key, numbers, values, proposal.threshold)
        if not xp.any(binned.varies):
            return None
        tree_weight = self.bag.tree_weight[as_int(group.level.tree)]
        least_weight = rules.min_weight_fraction * tree_weight * amounts.weight_scale
        lines = Lines(binned.bins, binned.varies, binned.has_missing)
        limits = Limits(least_weight, *no_bounds(xp, nodes.n_segments))
        cuts = best_cuts(objective.target, rules, amounts, lines, limits)

        bins, values = nodes.on_lines(cuts.line, binned.bins, values)
        won = cuts.line * nodes.n_segments + xp.arange(nodes.n_segments)
        is_left = (bins != MISSING_BIN) & (bins <= nodes.spread(cuts.last_left_bin))
        edge = nodes.max(xp.where(is_left, values, -xp.inf))
        threshold = xp.full(nodes.n_segments, xp.nan, dtype=xp.float64)
        if binned.cuts is not None:
            cut = xp.clip(cuts.last_left_bin, 0, binned.cuts.shape[0] - 1)
            drawn = pick(binned.cuts, cut * binned.varies.size + won)
            threshold = xp.where(drawn >= edge, drawn, threshold)
        gain = real_gain(cuts.gain, amounts.weight_scale, amounts.target_scale)
        kept = (xp.take(xp.reshape(x, (-1, terms.n_terms)), won, axis=0) for x in terms)
        return Best(cuts.score, gain, threshold, edge, cuts.missing_left, *kept), values

    def _partition(self, level: Level, best: Best) -> Splits:
        """By the very values and thresholds that a prediction will compare."""
        xp, (nodes, entries) = self.xp, entries_of(self.bag, level)
        if self._values is None:
            terms = Combinations(best.feature[None, ...], best.coefficient[None, ...])
            values = self._combine(self.inputs, nodes, entries & ROW_MASK, level.tree, terms)[0, :]
        else:
            values = nodes.read(self._values, level.start)
        beyond = nodes.min(xp.where(values > nodes.spread(best.edge), values, xp.inf))
        midway = xp.where(beyond < xp.inf, between(best.edge, beyond, 0.5), xp.inf)
        threshold = xp.where(xp.isnan(best.threshold), midway, best.threshold)
        is_missing = xp.isnan(values)
        goes_left = values <= nodes.spread(threshold)
        goes_left |= is_missing & nodes.spread(best.missing_left)
        cut = move_rows(self.bag, level, nodes, entries, goes_left)
        feature, saw_missing = best.feature[:, 0], nodes.sum(is_missing) > 0
        return splits_at(level, cut, feature, best.gain, best.missing_left, saw_missing, threshold)


def _take(record: records.Record, which: Array) -> records.Record:
    return type(record)(*(array_namespace(x).take(x, which, axis=0) for x in record))


def _keep_better(best: Best, node: Array, found: Best) -> Array:
    """Returns the places in `found` that were kept. Ties go to the earlier candidate."""
    xp, better = array_namespace(node), true_places(found.score > best.score[node])
    found = _take(found, better)
    if n_unused := best.feature.shape[1] - found.feature.shape[1]:
        first = xp.tile(found.feature[:, :1], (1, n_unused))
        zeros = xp.zeros(first.shape, dtype=xp.float32)
        found = found._replace(
            feature=xp.concat([found.feature, first], axis=1),
            coefficient=xp.concat([found.coefficient, zeros], axis=1),
        )
    for kept, new in zip(best, found, strict=True):
        scatter(kept, node[better], new)
    return better
