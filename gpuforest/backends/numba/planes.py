"""Count, gather and solve for support vector machines. Specification: `array/planes.py`."""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance, least, lowest_bit, most
from gpuforest.core.elementwise import Array, where
from gpuforest.core.planes import (
    MOST_DIRECTIONS,
    MOST_STEPS,
    NO_FEATURE,
    Having,
    Machines,
    Sides,
    carried_share,
    is_level,
    next_step,
    pull,
    stiffness,
)
from gpuforest.core.sparse import SparseMatrix


def count_stored(X: SparseMatrix, sides: Sides) -> Having:
    n_features, n_cells = X.shape[1], np.add.reduceat(_lengths(X, sides), sides.bounds[:-1])
    found = Having(*np.empty((4, np.minimum(n_cells, n_features).sum()), dtype=np.int64))
    scratch = {"sums": np.zeros(2 * n_features, np.int64), "n_words": -(-n_features // 64)}
    job = _frame(sides, **found._asdict(), **scratch, seen=np.zeros(n_features // 64 + 1, np.int64))
    n_found = _count_stored(job, _matrix(X))
    return Having(*(x[:n_found] for x in found))


def count_upper(values: Array, sides: Sides) -> Array:
    counts = np.empty((2, len(values), len(sides.bounds) - 1), dtype=np.int64)
    spare = np.empty(3 * np.diff(sides.bounds).max())
    values = np.ascontiguousarray(values)
    _count_upper(_frame(sides, values=values, n_lines=len(values), counts=counts, spare=spare))
    return counts


def gather_cells(X: SparseMatrix, sides: Sides, feature: Array) -> SparseMatrix:
    n_terms, row_start = feature.shape[1], np.zeros(len(sides.rows) + 1, dtype=np.int64)
    room = np.minimum(_lengths(X, sides), n_terms).sum() + 1
    columns, values = np.empty(room, np.int32), np.empty(room, X.dtype)
    cells = SparseMatrix(row_start, columns, values, np.zeros(n_terms))
    term = np.full(X.shape[1], NO_FEATURE, dtype=np.int32)
    job = _frame(sides, feature=np.ascontiguousarray(feature, np.int64), n_terms=n_terms, term=term)
    _gather(job, _matrix(X), _matrix(cells))
    return SparseMatrix(
        row_start, columns[: row_start[-1]], values[: row_start[-1]], cells.implicit
    )


def fit_planes(machines: Machines) -> Array:
    (n_nodes, n_terms), most_rows = machines.mean.shape, np.diff(machines.bounds).max()
    arrays = {
        name: np.ascontiguousarray(getattr(machines, name))
        for name in ("bounds", "sign", "cost", "mean", "factor")
    }
    arrays |= {name: np.empty(most_rows) for name in ("slack", "rise")}
    arrays |= {name: np.zeros(n_terms + 1) for name in ("gradient", "last", "direction", "raw")}
    planes = np.zeros((n_nodes, n_terms + 1))
    numbers = {"n_nodes": n_nodes, "n_terms": n_terms, "tolerance": float(machines.tolerance)}
    _fit(Frame(**arrays, **numbers, planes=planes), _matrix(machines.cells))
    return planes


def _lengths(X: SparseMatrix, sides: Sides) -> Array:
    return X.row_start[sides.rows + 1] - X.row_start[sides.rows]


def _frame(sides: Sides, **others: Any) -> Frame:
    arrays = {name: np.ascontiguousarray(x) for name, x in sides._asdict().items()}
    return Frame(**arrays, n_nodes=len(sides.bounds) - 1, **others)


def _matrix(X: SparseMatrix) -> Frame:
    return Frame(row_start=X.row_start, columns=X.columns, values=np.ascontiguousarray(X.values))


@kernel
def _count_stored(job: Frame, X: Frame) -> int:
    n_found = 0
    for node in range(job.n_nodes):
        for entry in range(job.bounds[node], job.bounds[node + 1]):
            row, side, weight = job.rows[entry], job.is_positive[entry], job.weight[entry]
            for cell in range(X.row_start[row], X.row_start[row + 1]):
                feature, x = np.int64(X.columns[cell]), X.values[cell]
                job.seen[feature >> 6] |= np.int64(x != 0) << (feature & 63)
                job.sums[2 * feature + side] += weight * np.int64(x > 0)
        for word in range(job.n_words):
            bits, job.seen[word] = job.seen[word], 0
            while bits:
                feature = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                job.node[n_found], job.feature[n_found] = node, feature
                job.negative[n_found], job.sums[2 * feature] = job.sums[2 * feature], 0
                job.positive[n_found], job.sums[2 * feature + 1] = job.sums[2 * feature + 1], 0
                n_found += 1
    return n_found


@inlined
def _select(values: Any, n: int, rank: int) -> float:
    """Quickselect without branches on the data. `values` has room for 3 n, and is overwritten."""
    source, lower, higher = values, advance(values, n), advance(values, 2 * n)
    while n > 1:
        a, b, c = source[n >> 2], source[n >> 1], source[(3 * n) >> 2]
        pivot, n_lower, n_higher = most(least(a, b), least(most(a, b), c)), 0, 0
        for i in range(n):
            lower[n_lower] = higher[n_higher] = x = source[i]
            n_lower += x < pivot
            n_higher += x > pivot
        if rank < n_lower:
            source, lower, n = lower, source, n_lower
        elif rank >= n - n_higher:
            source, higher, rank, n = higher, source, rank - (n - n_higher), n_higher
        else:
            return pivot
    return source[0]


@kernel
def _count_upper(job: Frame) -> None:
    for line in range(job.n_lines):
        values = advance(job.values, line * job.bounds[job.n_nodes])
        for node in range(job.n_nodes):
            start, stop, highest = job.bounds[node], job.bounds[node + 1], -np.inf
            for entry in range(start, stop):
                x = values[entry]
                job.spare[entry - start] = x = where(x == x, x, -np.inf)
                highest = most(highest, x)
            median = _select(job.spare, stop - start, (stop - start - 1) >> 1)
            tie, total, positive = median if median == highest else np.nan, 0, 0
            for entry in range(start, stop):
                x = values[entry]
                weight = job.weight[entry] * np.int64((x > median) | (x == tie) | (tie == -np.inf))
                total += weight
                positive += weight * np.int64(job.is_positive[entry])
            job.counts[line * job.n_nodes + node] = positive
            job.counts[(job.n_lines + line) * job.n_nodes + node] = total - positive


@kernel
def _gather(job: Frame, X: Frame, cells: Frame) -> None:
    n_found = 0
    for node in range(job.n_nodes):
        feature = advance(job.feature, node * job.n_terms)
        for term in range(job.n_terms):
            if feature[term] != NO_FEATURE:
                job.term[feature[term]] = term
        for entry in range(job.bounds[node], job.bounds[node + 1]):
            for cell in range(X.row_start[job.rows[entry]], X.row_start[job.rows[entry] + 1]):
                cells.columns[n_found] = found = job.term[X.columns[cell]]
                cells.values[n_found] = X.values[cell]
                n_found += found != NO_FEATURE
            cells.row_start[entry + 1] = n_found
        for term in range(job.n_terms):
            if feature[term] != NO_FEATURE:
                job.term[feature[term]] = NO_FEATURE


@inlined
def _dot(a: Any, b: Any, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inlined
def _find_gradient(job: Frame, cells: Frame, node: int) -> None:
    start, n_terms, total = job.bounds[node], job.n_terms, 0.0
    for term in range(n_terms + 1):
        job.last[term], job.gradient[term] = job.gradient[term], 0.0
    for entry in range(start, job.bounds[node + 1]):
        force = -job.sign[entry] * pull(job.slack[entry - start], job.cost[entry])
        total += force
        for cell in range(cells.row_start[entry], cells.row_start[entry + 1]):
            job.gradient[cells.columns[cell]] += force * cells.values[cell]
    for term in range(n_terms):
        place = node * n_terms + term
        centred = job.gradient[term] - job.mean[place] * total
        job.gradient[term] = job.planes[place + node] + job.factor[place] * centred
    job.gradient[n_terms] = total


@inlined
def _find_rise(job: Frame, cells: Frame, node: int) -> None:
    start, n_terms = job.bounds[node], job.n_terms
    for term in range(n_terms):
        job.raw[term] = job.direction[term] * job.factor[node * n_terms + term]
    offset = job.direction[n_terms] - _dot(job.raw, advance(job.mean, node * n_terms), n_terms)
    for entry in range(start, job.bounds[node + 1]):
        total = 0.0
        for cell in range(cells.row_start[entry], cells.row_start[entry + 1]):
            total += job.raw[cells.columns[cell]] * cells.values[cell]
        job.rise[entry - start] = job.sign[entry] * (total + offset)


@inlined
def _step(job: Frame, plane: Any, cost: Any, n_rows: int) -> float:
    overlap = _dot(plane, job.direction, job.n_terms)
    length = _dot(job.direction, job.direction, job.n_terms)
    step, low, high, first_slope = 0.0, 0.0, np.inf, 0.0
    for turn in range(MOST_STEPS):
        pulled, bent = 0.0, 0.0
        for i in range(n_rows):
            rise = job.rise[i]
            left = job.slack[i] - step * rise
            pulled += pull(left, cost[i]) * rise
            bent += stiffness(left, cost[i]) * rise * rise
        slope = overlap + step * length - pulled
        if turn == 0:
            first_slope = slope
        if is_level(slope, first_slope):
            break
        low, high = where(slope < 0, step, low), where(slope < 0, high, step)
        step = next_step(step, slope, length + bent, low, high)
    return step


@kernel
def _fit(job: Frame, cells: Frame) -> None:
    width = job.n_terms + 1
    for node in range(job.n_nodes):
        plane, n_rows = advance(job.planes, node * width), job.bounds[node + 1] - job.bounds[node]
        for i in range(n_rows):
            job.slack[i] = 1.0
        norm, enough = 0.0, 0.0
        for turn in range(MOST_DIRECTIONS):
            _find_gradient(job, cells, node)
            last_norm, norm, share = norm, _dot(job.gradient, job.gradient, width), 0.0
            if turn == 0:
                enough = norm * (job.tolerance * job.tolerance)
            else:
                overlap = _dot(job.gradient, job.last, width)
                slope = _dot(job.gradient, job.direction, width)
                share = carried_share(norm, overlap, last_norm, slope)
            if not norm > enough:
                break
            for term in range(width):
                job.direction[term] = share * job.direction[term] - job.gradient[term]
            _find_rise(job, cells, node)
            step = _step(job, plane, advance(job.cost, job.bounds[node]), n_rows)
            for term in range(width):
                plane[term] += step * job.direction[term]
            for i in range(n_rows):
                job.slack[i] -= step * job.rise[i]
