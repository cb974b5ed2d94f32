"""ForesTexter's split: features from both sides of the class, and a linear SVM on them."""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.array.planes import cell_rows
from gpuforest.backends.array.primitives import (
    Segments,
    exact_float64,
    flat,
    pick,
    scatter,
    sorting_order,
    sum_reals,
    true_places,
)
from gpuforest.backends.array.proposals import Nodes, Proposal, Search, Splitter
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.combinations import scaled
from gpuforest.core.criteria import log2
from gpuforest.core.elementwise import Array, as_float, as_int, float_bits
from gpuforest.core.planes import NO_FEATURE, Having, Machines, Sides
from gpuforest.core.sparse import SparseMatrix

_CLASS, _FEATURES = keys.FIRST_CUT, keys.FIRST_CUT + 1
_VALUES_AT_ONCE = 2**19
_TOLERANCE = 0.01
# Features that point to neither side fill a shortfall, the ones that part the rows first.
_PARTING_WEIGHT, _IDLE_WEIGHT = 2.0**-40, 2.0**-100
_ROUNDING = 2.0**-36  # a deviation below this share of the mean is noise of the sums


@dataclass(frozen=True)
class TexterSplits:
    backend: Backend
    n_terms: int
    penalty: float  # the SVM's C

    def splitter(self) -> Splitter:
        n_reads = min(self.n_terms, 8)  # sparse rows have few cells, whatever the terms
        searches = Search(self._planes, n_reads=n_reads), Search(self._axes, self.n_terms)
        return Splitter(searches, self.n_terms)

    def drawn(self, nodes: Nodes, sides: Sides) -> Array:
        """Each node's features: (n_nodes, n_terms) int64, with NO_FEATURE where it lacks some."""
        return draw_features(self._having(nodes, sides), sides, nodes.level.key, self.n_terms)

    def _axes(self, nodes: Nodes, lines: slice) -> Proposal:
        xp = self.backend.xp
        feature = xp.maximum(self.drawn(nodes, sides_of(nodes))[:, lines], 0).T[..., None]
        return Proposal(feature, xp.ones(feature.shape, dtype=xp.float32))

    def _planes(self, nodes: Nodes, lines: slice) -> Proposal:
        xp, sides = self.backend.xp, sides_of(nodes)
        feature = self.drawn(nodes, sides)
        cost = self.penalty * _balanced(sides, nodes.amounts.weight_scale)
        machines = standardised(sides, self._cells(nodes, sides, feature), cost, _TOLERANCE)
        plane = self.backend.fit_planes(machines)

        raw, n_nodes = plane[:, :-1] * machines.factor, feature.shape[0]
        largest = xp.max(xp.abs(raw), axis=1)
        unit = xp.where(largest > 0, largest, 1.0)
        # The threshold follows the rounded coefficients, or rounding would move a distant plane.
        coefficient = xp.astype(raw / unit[:, None], xp.float32)
        node = xp.arange(feature.size) // self.n_terms
        centre = sum_reals(n_nodes, node, flat(exact_float64(coefficient) * machines.mean))
        # The heaviest term goes first, so that only a gap in it makes the sum missing.
        heaviest = as_int(xp.argmax(xp.abs(plane[:, :-1]), axis=1))[:, None]
        order = (heaviest + xp.arange(self.n_terms)) % self.n_terms
        terms = (xp.take_along_axis(x, order, axis=1) for x in (feature, coefficient))
        feature, coefficient = (x[None, ...] for x in terms)
        return Proposal(
            xp.maximum(feature, 0), coefficient, (centre - plane[:, -1] / unit)[None, :]
        )

    def _having(self, nodes: Nodes, sides: Sides) -> Having:
        if _is_text(nodes):
            return self.backend.count_stored(nodes.inputs.X, sides)
        xp, n_nodes, n_features = self.backend.xp, nodes.level.n_nodes, nodes.n_pooled
        parts = []
        for some in runs(n_features, _VALUES_AT_ONCE // sides.rows.shape[0]):
            feature = xp.arange(some.start, some.stop)[:, None] + xp.zeros(n_nodes, dtype=xp.int64)
            parts.append(self.backend.count_upper(nodes.read(feature), sides))
        counts, pair = xp.concat(parts, axis=1), xp.arange(n_nodes * n_features)
        positive, negative = (flat(counts[side, ...].T) for side in range(2))
        return Having(pair // n_features, pair % n_features, positive, negative)

    def _cells(self, nodes: Nodes, sides: Sides, feature: Array) -> SparseMatrix:
        """The scaled values of the nodes' features, with a gap at the centre."""
        xp, of_nodes, n_terms = self.backend.xp, nodes.amounts.nodes, self.n_terms
        if _is_text(nodes):  # whose centres are 0
            cells = self.backend.gather_cells(nodes.inputs.X, sides, feature)
            row_start, columns = cells.row_start, cells.columns
            read = pick(feature, pick(of_nodes.owner, cell_rows(row_start)) * n_terms + columns)
            with np.errstate(over="ignore"):
                values = scaled(exact_float64(cells.values), 0.0, pick(nodes.inputs.factor, read))
        else:
            values = flat(nodes.read(feature.T).T)
            row_start = xp.arange(of_nodes.n_elements + 1) * n_terms
            columns = xp.tile(xp.arange(n_terms, dtype=xp.int32), (of_nodes.n_elements,))
        values[xp.isnan(values)] = 0.0
        return SparseMatrix(row_start, columns, values, xp.zeros(n_terms))


def _is_text(nodes: Nodes) -> bool:
    return isinstance(nodes.inputs.X, SparseMatrix) and nodes.inputs.ranking is None


def sides_of(nodes: Nodes) -> Sides:
    """One of each node's classes against the rest. The lighter of the two is positive."""
    amounts, of_nodes = nodes.amounts, nodes.amounts.nodes
    label = amounts.value[0, :]
    rank = keys.derive(of_nodes.spread(keys.derive_for(nodes.level.key, _CLASS)), label)
    is_chosen = rank == of_nodes.spread(of_nodes.max(rank))
    is_heavier = 2 * of_nodes.sum(amounts.weight * is_chosen) > of_nodes.sum(amounts.weight)
    is_positive = is_chosen ^ of_nodes.spread(is_heavier)
    return Sides(of_nodes.bounds, amounts.rows, amounts.weight, is_positive)


def _totals(sides: Sides) -> tuple[Array, Array]:
    """The float64 weight of each node's positive rows, and of its negative ones."""
    nodes = Segments(sides.bounds)
    positive = nodes.sum(sides.weight * sides.is_positive)
    return as_float(positive), as_float(nodes.sum(sides.weight) - positive)


def _balanced(sides: Sides, weight_scale: Array) -> Array:
    """Row weights that add up to half the node's size on each side."""
    nodes, (positive, negative) = Segments(sides.bounds), _totals(sides)
    xp = nodes.xp
    half = xp.maximum((positive + negative) / weight_scale, as_float(nodes.size)) / 2
    shares = (nodes.spread(half / x) for x in (positive, negative))
    return as_float(sides.weight) * xp.where(sides.is_positive, *shares)


def term_scores(having: Having, sides: Sides) -> tuple[Array, Array]:
    """The signed root of each chi-square, and whether the feature parts the node's rows."""
    xp = Segments(sides.bounds).xp
    positive, negative = (pick(x, having.node) for x in _totals(sides))
    a, b, total = as_float(having.positive), as_float(having.negative), positive + negative
    product = (a + b) * (total - a - b) * positive * negative
    parts = product > 0
    return (a * negative - b * positive) * xp.sqrt(total / xp.where(parts, product, xp.inf)), parts


def draw_features(having: Having, sides: Sides, key: Array, n_terms: int) -> Array:
    """Half of each sign, in proportion to the scores; then the next in line of any sign."""
    xp = Segments(sides.bounds).xp
    drawn = xp.full((key.shape[0], n_terms), NO_FEATURE, dtype=xp.int64)
    if not having.node.shape[0]:
        return drawn
    score, parts = term_scores(having, sides)
    weight = xp.abs(score) + xp.where(parts, _PARTING_WEIGHT, _IDLE_WEIGHT)
    luck = keys.uniform(
        keys.derive(pick(keys.derive_for(key, _FEATURES), having.node), having.feature)
    )
    wait = xp.abs(log2(1.0 - luck)) / weight
    # The leading bits of a float order as it does, and leave room to sort all nodes at once.
    order = sorting_order(having.node << 24 | float_bits(wait) >> 39)
    score, lines = pick(score, order), Segments.of_equal(having.node)
    is_taken = xp.zeros(score.shape, dtype=xp.bool)
    for is_member, quota in (score > 0, (n_terms + 1) // 2), (score < 0, n_terms // 2):
        is_taken |= is_member & (lines.running_sum(is_member) <= quota)
    is_taken |= lines.running_sum(~is_taken) <= lines.spread(n_terms - lines.sum(is_taken))
    taken = true_places(is_taken)
    node = pick(having.node, taken)
    place = Segments.of_equal(node)
    cell = place.count_from(pick(node, place.start) * n_terms)
    scatter(flat(drawn), cell, pick(having.feature, pick(order, taken)))
    return drawn


def standardised(sides: Sides, cells: SparseMatrix, cost: Array, tolerance: float) -> Machines:
    """The problems, with each column's weighted mean and deviation in its node."""
    nodes, entry = Segments(sides.bounds), cell_rows(cells.row_start)
    xp, shape = nodes.xp, (nodes.n_segments, cells.shape[1])
    term = pick(nodes.owner, entry) * shape[1] + cells.columns
    weight, total = pick(as_float(sides.weight), entry), as_float(nodes.sum(sides.weight))[:, None]

    def sums(of_cells: Array) -> Array:
        return xp.reshape(sum_reals(shape[0] * shape[1], term, of_cells), shape)

    mean = sums(weight * cells.values) / total
    squares = sums(weight * xp.square(cells.values - pick(mean, term)))
    if entry.shape[0] < nodes.n_elements * shape[1]:
        squares += xp.maximum(total - sums(weight), 0.0) * mean * mean
    deviation = xp.sqrt(squares / total)
    factor = 1.0 / xp.where(deviation > _ROUNDING * xp.abs(mean) + 2.0**-400, deviation, xp.inf)
    sign = xp.where(sides.is_positive, 1.0, -1.0)
    return Machines(sides.bounds, cells, sign, cost, mean, factor, tolerance)
