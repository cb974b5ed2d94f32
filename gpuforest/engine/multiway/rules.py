"""Which split a node takes: by information gain in ID3, and by gain ratio in C4.5."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core.codes import MAX_EXACT_CODES, between
from gpuforest.core.elementwise import Array
from gpuforest.core.multiway import (
    ABOVE,
    BELOW,
    GAIN,
    KNOWN,
    OPTIONS,
    SPREAD,
    Columns,
    Crowd,
    Scale,
    term,
)
from gpuforest.engine.multiway.grow import Cases, Level
from gpuforest.engine.multiway.tree import LEAF, Draft

_RATED_AT_ONCE = 2**19  # nodes x features
_MOST_WHOLE_TERMS = 2**20
_NO_GAIN = 1e-12  # in bits; rounding leaves less


class Rule(ABC):
    """A `Choose` that has the backend rate every feature."""

    def __init__(self, backend: Backend, cases: Cases, has_levels: Array, least: float) -> None:
        self.backend, self.cases, self.has_levels = backend, cases, has_levels
        total = float(cases.weights.sum())
        shift = 51 - math.frexp(total)[1]
        least = min(least, total)
        self.scale = Scale(shift, 2.0**shift, 2.0 ** (shift + 4), least, 0.1 / cases.n_classes)
        table, xp = backend.encode(cases.X, MAX_EXACT_CODES), backend.xp
        self.values, self.first_code = map(backend.to_host, (table.lowest, table.first_code))
        codes = xp.empty(cases.X.shape[::-1], dtype=xp.int32)
        codes[...] = table.codes[:, : len(has_levels)].T
        whole_terms = self._term(np.arange(min(int(total) + 1, _MOST_WHOLE_TERMS)) << shift)
        n_codes = np.diff(self.first_code)
        self.rate = backend.rater(Columns(codes, n_codes, has_levels, whole_terms, self.scale))

    def __call__(self, draft: Draft, level: Level) -> tuple[Array, Array]:
        features, thresholds = np.full(len(level.nodes), LEAF), np.full(len(level.nodes), np.nan)
        is_open = (draft.n_cells[level.nodes] > 1) & self._may_split(draft, level)
        open_nodes = np.flatnonzero(is_open)
        for batch in runs(len(open_nodes), _RATED_AT_ONCE // len(self.has_levels)):
            own = open_nodes[batch]
            rating, totals = self._rate(level, own)
            merits = self._merits(rating, totals)
            best, places = merits.argmax(axis=0), np.arange(len(own))
            features[own] = np.where(merits[best, places] > 0, best, LEAF)
            cuts = np.flatnonzero((features[own] != LEAF) & ~self.has_levels[best])
            thresholds[own[cuts]] = self._thresholds(best[cuts], rating[:, best[cuts], cuts])
        return features, thresholds

    @abstractmethod
    def _may_split(self, draft: Draft, level: Level) -> Array: ...

    @abstractmethod
    def _merits(self, rating: Array, totals: Array) -> Array:
        """By feature and node; 0 where the split is not allowed."""

    def _rate(self, level: Level, places: Array) -> tuple[Array, Array]:
        """And the nodes' weights, in the same fixed point."""
        nodes = Segments.of_sizes(level.runs.size[places])
        entries = level.entries.at(nodes.count_from(level.runs.start[places]))
        weights = np.ceil(entries.weights * self.scale.case).astype(np.int64)
        classes = entries.nodes * self.cases.n_classes + self.cases.labels[entries.rows]
        cells = Segments.of_equal(classes)
        crowd = nodes.bounds, entries.rows, weights, cells.spread(np.arange(cells.n_segments))
        rating = self.rate(Crowd(*map(self.backend.to_device, crowd)))
        return self.backend.to_host(rating), nodes.sum(weights)

    def _thresholds(self, features: Array, rating: Array) -> Array:
        """The largest value of the whole training set that is not over the midpoint."""
        low, high = (self.first_code[features] + rating[side] - 1 for side in (BELOW, ABOVE))
        midpoints = between(self.values[low], self.values[high], 0.5)
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            fits = self.values[middle] <= midpoints
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        return self.values[low]

    def _term(self, weights: Array) -> Array:
        return term(weights, self.scale.case, self.scale.term_scale)

    def _bits(self, terms: Array, totals: Array) -> Array:
        """Per case. What rounding could have made is 0."""
        bits = terms * (self.scale.case / self.scale.term_scale / totals)
        return np.where((bits > _NO_GAIN) & (terms > 256), bits, 0.0)


class Gain(Rule):
    """ID3. Every feature has levels, and none is missing."""

    def __init__(self, backend: Backend, cases: Cases, min_gain: float, *limits: float) -> None:
        super().__init__(backend, cases, np.ones(cases.X.shape[1], dtype=bool), 0.0)
        self.min_gain = min_gain
        self.max_depth, self.min_rows_split, self.min_rows_leaf = limits

    def _may_split(self, draft: Draft, level: Level) -> Array:
        return (level.runs.size >= self.min_rows_split) & (level.depth < self.max_depth)

    def _merits(self, rating: Array, totals: Array) -> Array:
        gains = self._bits(rating[GAIN], totals)
        is_valid = (rating[OPTIONS] > 1) & (rating[BELOW] >= self.min_rows_leaf)
        return np.where(is_valid & (gains > self.min_gain), gains, 0.0)


class GainRatio(Rule):
    """C4.5, release 8. `n_levels` is 0 for a feature that takes thresholds."""

    def __init__(self, backend: Backend, cases: Cases, n_levels: Array, min_cases: float) -> None:
        super().__init__(backend, cases, n_levels > 0, min_cases)
        # An id column has the most gain of all, and would lift the mean out of the others' reach.
        is_like_an_id = n_levels >= 0.3 * cases.weights.sum()
        self.is_in_mean = (~is_like_an_id | is_like_an_id.all())[:, None]

    def _may_split(self, draft: Draft, level: Level) -> Array:
        return draft.weight[level.nodes] >= 2 * self.scale.least - 1e-6

    def _merits(self, rating: Array, totals: Array) -> Array:
        has_levels, n_options = self.has_levels[:, None], rating[OPTIONS]
        price = np.log2(np.maximum(n_options, 1)) * (self.scale.case / totals)
        gains = self._bits(rating[GAIN], totals) - np.where(has_levels, 0.0, price)
        is_valid = np.where(has_levels, n_options > 1, (n_options > 0) & (gains > _NO_GAIN))
        counts = is_valid & self.is_in_mean
        n_counted = counts.sum(axis=0)
        means = np.sum(gains, axis=0, where=counts) / np.maximum(n_counted, 1)
        features, nodes = np.nonzero(is_valid & (gains >= means - 0.001) & (n_counted > 0))
        own, totals, ratios = rating[:, features, nodes], totals[nodes], np.zeros_like(gains)
        terms = self._term(totals) - own[SPREAD] - self._term(totals - own[KNOWN])
        split_info = np.maximum(self._bits(terms, totals), _NO_GAIN)
        ratios[features, nodes] = gains[features, nodes] / split_info
        return ratios
