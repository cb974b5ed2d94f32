"""Count, gather and solve for the support vector machines of `core/planes.py`."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    running_total,
    sort_with_order,
    sum_reals,
    true_places,
)
from gpuforest.core import planes
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.planes import NO_FEATURE, Having, Machines, Sides
from gpuforest.core.sparse import SparseMatrix


def count_stored(X: SparseMatrix, sides: Sides) -> Having:
    """A row has a feature where it is above 0. Lists the features with a cell other than 0."""
    xp, nodes = array_namespace(sides.rows), Segments(sides.bounds)
    entry, place = _cells_of(X, sides.rows)
    is_set = pick(X.values, place) != 0
    entry, place = entry[is_set], place[is_set]
    if not entry.shape[0]:
        return Having(entry, entry, entry, entry)
    pairs, order = sort_with_order(pick(nodes.owner, entry) * X.shape[1] + pick(X.columns, place))
    entry, runs = pick(entry, order), Segments.of_equal(pairs)
    weight = xp.where(pick(X.values, pick(place, order)) > 0, pick(sides.weight, entry), 0)
    positive = runs.sum(xp.where(pick(sides.is_positive, entry), weight, 0))
    pair = as_int(pick(pairs, runs.start))
    return Having(pair // X.shape[1], pair % X.shape[1], positive, runs.sum(weight) - positive)


def count_upper(values: Array, sides: Sides) -> Array:
    """The weight on each side of the rows with an upper value: (2, n_lines, n_nodes) int64.

    `values` are (n_lines, n_entries). Upper ones lie above the lower median of the node's distinct
    rows, or at it if none lies above. NaN is lower than any.
    """
    xp, nodes = array_namespace(values), Segments(sides.bounds)
    values = xp.where(xp.isnan(values), -xp.inf, values)
    by_value = xp.argsort(values, axis=1, stable=False)
    order = xp.take_along_axis(by_value, sort_with_order(pick(nodes.owner, by_value))[1], axis=1)
    middle = xp.take(order, nodes.start + (nodes.size - 1) // 2, axis=1)
    median = xp.take_along_axis(values, middle, axis=1)
    is_highest = nodes.spread(nodes.max(values) == median)
    is_upper = xp.where(is_highest, values >= nodes.spread(median), values > nodes.spread(median))
    on_sides = sides.is_positive, ~sides.is_positive
    return xp.stack([nodes.sum(xp.where(is_upper & x, sides.weight, 0)) for x in on_sides])


def gather_cells(X: SparseMatrix, sides: Sides, feature: Array) -> SparseMatrix:
    """The entries' stored cells of their nodes' (n_nodes, n_terms) features, by term."""
    xp, nodes, n_terms = array_namespace(feature), Segments(sides.bounds), feature.shape[1]
    entry, place = _cells_of(X, sides.rows)
    first = xp.arange(nodes.n_segments) * (X.shape[1] + 1) - NO_FEATURE
    chosen, term = sort_with_order(flat(first[:, None] + feature))
    wanted = pick(first, pick(nodes.owner, entry)) + pick(X.columns, place)
    found = xp.clip(xp.searchsorted(chosen, wanted), 0, chosen.shape[0] - 1)
    kept = true_places(pick(chosen, found) == wanted)
    row_start = as_int(xp.searchsorted(entry[kept], xp.arange(nodes.n_elements + 1)))
    columns = xp.astype(pick(term, found[kept]) % n_terms, xp.int32)
    return SparseMatrix(row_start, columns, pick(X.values, place[kept]), xp.zeros(n_terms))


def _cells_of(X: SparseMatrix, rows: Array) -> tuple[Array, Array]:
    """For each stored cell of these rows, its place among the rows and in X."""
    first = pick(X.row_start, rows)
    bounds = running_total(pick(X.row_start, rows + 1) - first)
    entry = cell_rows(bounds)
    return entry, array_namespace(rows).arange(entry.shape[0]) + pick(first - bounds[:-1], entry)


def cell_rows(row_start: Array) -> Array:
    """The row of each stored cell, where rows may be empty."""
    sizes = row_start[1:] - row_start[:-1]
    if not (filled := true_places(sizes > 0)).shape[0]:
        return filled
    return Segments.of_sizes(sizes[filled]).spread(filled)


def fit_planes(machines: Machines) -> Array:
    """Each node's w and then its b, as (n_nodes, n_terms + 1) float64."""
    problem = _Problem(machines)
    xp, dot = problem.xp, problem.dot
    plane = xp.zeros((problem.nodes.n_segments, problem.n_terms + 1), dtype=xp.float64)
    slack = xp.ones(problem.nodes.n_elements, dtype=xp.float64)
    gradient = problem.gradient(plane, slack)
    direction, norm = -gradient, dot(gradient, gradient)
    enough = norm * (machines.tolerance * machines.tolerance)
    for _ in range(planes.MOST_DIRECTIONS):
        if not xp.any(is_open := norm > enough):
            break
        rise = problem.rise(direction)
        step = problem.step(plane, direction, slack, rise, is_open)
        plane, slack = plane + step[:, None] * direction, slack - problem.nodes.spread(step) * rise
        last, last_norm = gradient, norm
        gradient = problem.gradient(plane, slack)
        norm = dot(gradient, gradient)
        share = planes.carried_share(norm, dot(gradient, last), last_norm, dot(gradient, direction))
        direction = share[:, None] * direction - gradient
    return plane


class _Problem:
    def __init__(self, machines: Machines) -> None:
        self.machines, self.nodes = machines, Segments(machines.bounds)
        self.xp, self.n_terms = self.nodes.xp, machines.mean.shape[1]
        self._entry = cell_rows(machines.cells.row_start)
        self._term = pick(self.nodes.owner, self._entry) * self.n_terms + machines.cells.columns

    def dot(self, a: Array, b: Array) -> Array:
        n_nodes, width = a.shape
        return sum_reals(n_nodes, self.xp.arange(n_nodes * width) // width, flat(a * b))

    def _total(self, of_entries: Array) -> Array:
        return sum_reals(self.nodes.n_segments, self.nodes.owner, of_entries)

    def gradient(self, plane: Array, slack: Array) -> Array:
        _, cells, sign, cost, mean, factor, _ = self.machines
        force = -sign * planes.pull(slack, cost)
        total = self._total(force)[:, None]
        sums = sum_reals(mean.size, self._term, pick(force, self._entry) * cells.values)
        of_terms = plane[:, :-1] + factor * (self.xp.reshape(sums, mean.shape) - mean * total)
        return self.xp.concat([of_terms, total], axis=1)

    def rise(self, direction: Array) -> Array:
        """How fast each entry's margin grows along its node's direction."""
        _, cells, sign, _, mean, factor, _ = self.machines
        raw = direction[:, :-1] * factor
        sums = sum_reals(self.nodes.n_elements, self._entry, pick(raw, self._term) * cells.values)
        return sign * (sums + self.nodes.spread(direction[:, -1] - self.dot(raw, mean)))

    def step(
        self, plane: Array, direction: Array, slack: Array, rise: Array, is_open: Array
    ) -> Array:
        xp, cost, along = self.xp, self.machines.cost, direction[:, :-1]
        overlap, length = self.dot(plane[:, :-1], along), self.dot(along, along)
        step, low, high = xp.zeros_like(length), xp.zeros_like(length), xp.full_like(length, xp.inf)
        for turn in range(planes.MOST_STEPS):
            left = slack - self.nodes.spread(step) * rise
            slope = overlap + step * length - self._total(planes.pull(left, cost) * rise)
            if turn == 0:
                first_slope = slope
            if not xp.any(is_open := is_open & ~planes.is_level(slope, first_slope)):
                break
            curvature = length + self._total(planes.stiffness(left, cost) * rise * rise)
            low, high = xp.where(slope < 0, step, low), xp.where(slope < 0, high, step)
            step = xp.where(is_open, planes.next_step(step, slope, curvature, low, high), step)
        return step
