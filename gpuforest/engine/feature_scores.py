"""How much each feature says about the class, in each tree's own rows. All is on the host.

A block of features becomes a sparse matrix with a line for each *cell*, such as (feature, bin,
class), and a column for each row. One product with the rows' weights then sums up many trees.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse, special, stats

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table
from gpuforest.core.sparse import SparseMatrix

N_BINS = 10  # and one more for missing values
_EVEN_SHARE = 0.01
_LEAST_WEIGHT, _MOST_WEIGHT = 0.001, 999.0
_VALUES_AT_ONCE, _SUMS_AT_ONCE = 2**18, 2**18


class Rows(NamedTuple):
    """The rows of some trees."""

    labels: Array  # (n_rows,) int32
    weights: Array  # (n_rows, n_trees); 0 where the tree lacks the row
    totals: Array  # (n_classes, n_trees) float64

    @classmethod
    def of(cls, labels: Array, n_classes: int, weights: Array) -> "Rows":
        ones, starts = np.ones(len(labels), dtype=weights.dtype), np.arange(len(labels) + 1)
        by_class = sparse.csc_array((ones, labels, starts), (n_classes, len(labels)))
        return cls(labels, weights, (by_class @ weights).astype(np.float64))


class _Block(NamedTuple):
    """Some features. Each has a *slot* for MISSING, and after it one for each of its codes."""

    row_start: Array  # (n_rows + 1,) of the stored cells
    slot: Array  # (n_stored,)
    slots: Segments  # of each feature
    implicit: Array  # (n_features,) the slot of the cells that are not stored
    value: Array  # (n_slots,) float64; NaN for MISSING
    is_categorical: Array  # (n_features,)


def chi_squares(table: Table, is_categorical: Array, rows: Rows, workers: Workers) -> Array:
    """Pearson's statistic of each feature's bins against the class, as (n_trees, n_features)."""
    return _by_blocks(table, is_categorical, rows, workers, lambda x: _chi_square(x, rows)[0])


def p_values(table: Table, is_categorical: Array, rows: Rows, workers: Workers) -> Array:
    """Of an F-test of each feature's class means, or for a category of a chi-square test."""
    rows = rows._replace(weights=rows.weights.astype(np.float64))  # or each product would

    def test(block: _Block) -> Array:
        found = _f_test(block, rows)
        if block.is_categorical.any():
            statistic, freedom = (x[block.is_categorical] for x in _chi_square(block, rows))
            found[block.is_categorical] = special.chdtrc(np.maximum(freedom, 1), statistic)
        return found

    return _by_blocks(table, is_categorical, rows, workers, test)


def chi_square_weights(statistics: Array) -> Array:
    """In proportion to their roots, with a little of the even weights so that none is 0."""
    roots = np.sqrt(statistics)
    roots[~roots.any(axis=1)] = 1.0
    shares = roots / roots.sum(axis=1, keepdims=True)
    return (1 - _EVEN_SHARE) * shares + _EVEN_SHARE / roots.shape[1]


def enriched_weights(chances: Array) -> Array:
    """1 / q - 1, from the Benjamini-Hochberg q of each tree's p-values; adding up to 1."""
    q_values = np.maximum(stats.false_discovery_control(chances, axis=1), _LEAST_WEIGHT)
    weights = np.clip(1 / q_values - 1, _LEAST_WEIGHT, _MOST_WEIGHT).reshape(chances.shape)
    return weights / weights.sum(axis=1, keepdims=True)


def _by_blocks(
    table: Table,
    is_categorical: Array,
    rows: Rows,
    workers: Workers,
    score: Callable[[_Block], Array],
) -> Array:
    codes = table.codes
    n_each = codes.values.size // table.n_features if type(codes) is SparseMatrix else table.n_rows
    n_bins = min(N_BINS, int(table.first_code[-1]) // table.n_features + 1)
    width = min(_VALUES_AT_ONCE // (n_each + 1), _SUMS_AT_ONCE // (n_bins * rows.totals.size))

    def of_block(features: slice) -> Array:
        return score(_read_block(table, features, is_categorical[features]))

    return np.concatenate(workers.map(of_block, runs(table.n_features, width))).T.copy()


def _read_block(table: Table, features: slice, is_categorical: Array) -> _Block:
    first_code = table.first_code[features.start : features.stop + 1]
    slots, codes = Segments.of_sizes(np.diff(first_code) + 1), table.codes
    values = table.lowest[first_code[0] : first_code[-1]]
    value = np.insert(values, first_code[:-1] - first_code[0], np.nan)
    if isinstance(codes, SparseMatrix):
        assert codes.transposed is not None
        own = codes.transposed[features, :]
        slot = own.values + slots.start.repeat(np.diff(own.row_start))
        by_row = sparse.csr_array((slot, own.columns, own.row_start), own.shape).tocsc()
        row_start, slot = by_row.indptr, by_row.data
        implicit = slots.start + codes.implicit[features]
    else:
        slot, implicit = (codes[:, features] + slots.start).ravel(), slots.start
        row_start = np.arange(table.n_rows + 1) * slots.n_segments
    return _Block(row_start, slot, slots, implicit, value, is_categorical)


def _sums(block: _Block, rows: Rows, line: Array, n_lines: int, amount: Array | None) -> Array:
    """(n_lines, n_classes, n_trees) float64. Each slot has a line, and an amount or else 1."""
    n_classes, n_trees = rows.totals.shape
    cell = (line * n_classes).astype(np.int32)[block.slot]
    cell += rows.labels.repeat(np.diff(block.row_start))
    amounts = np.ones(len(cell), rows.weights.dtype) if amount is None else amount[block.slot]
    shape = n_lines * n_classes, len(rows.labels)
    sums = sparse.csc_array((amounts, cell, block.row_start), shape) @ rows.weights
    return sums.astype(np.float64, copy=False).reshape(n_lines, n_classes, n_trees)


def _bins(block: _Block) -> Array:
    """Each slot's bin. No label is read, so all rows may set them.

    Numbers go by the middle of their ranks, which parts any two values of a two-valued feature.
    The commonest levels of a category have a bin each, and the rest share one.
    """
    slots, n_rows = block.slots, len(block.row_start) - 1
    counts = np.bincount(block.slot, minlength=slots.n_elements)
    counts[block.implicit] += n_rows - slots.sum(counts)
    has_missing = counts[slots.start + MISSING] > 0
    counts[slots.start + MISSING] = 0
    below = np.cumsum(counts) - counts
    middle = 2 * (below - slots.spread(below[slots.start])) + counts
    bins = N_BINS * middle // slots.spread(np.maximum(2 * slots.sum(counts), 1))
    if block.is_categorical.any():
        rank = np.empty_like(bins)
        rank[np.lexsort((-counts, slots.owner))] = slots.count_from(0 * slots.start)
        bins = np.where(slots.spread(block.is_categorical), rank, bins)
    bins = np.minimum(bins, N_BINS - 1)
    # A slot without rows needs no bin of its own.
    bins[slots.start + MISSING] = np.where(has_missing, N_BINS, bins[slots.stop - 1])
    return bins


def _chi_square(block: _Block, rows: Rows) -> tuple[Array, Array]:
    """The statistic and its degrees of freedom, each (n_features, n_trees).

    Only the bins that occur get a line, which for a word of a text are two or three.
    """
    n_features, bins = block.slots.n_segments, block.slots.owner * (N_BINS + 1) + _bins(block)
    occurs = np.zeros((n_features, N_BINS + 1), dtype=bool)
    occurs.ravel()[bins] = True
    line, lines = np.cumsum(occurs)[bins] - 1, Segments.of_sizes(occurs.sum(axis=1))
    by_feature = sparse.csr_array(
        (np.ones(lines.n_elements), np.arange(lines.n_elements), lines.bounds)
    )
    observed = _sums(block, rows, line, lines.n_elements, None)
    if len(block.slot) < n_features * len(rows.labels):
        stored = (by_feature @ observed.reshape(len(observed), -1)).reshape(-1, *rows.totals.shape)
        observed[line[block.implicit]] += np.maximum(rows.totals - stored, 0)
    in_bins = observed.sum(axis=1)
    # The sum of (O - E)^2 / E is N (the sum of O^2 / (its bin's total * its class's total) - 1).
    terms = np.einsum("bct,bct,ct->bt", observed, observed, _inverse(rows.totals))
    excess = by_feature @ (terms * _inverse(in_bins)) - 1
    statistic = np.where(excess > 1e-14, excess, 0.0) * rows.totals.sum(axis=0)
    n_bins, n_classes = by_feature @ (in_bins > 0), np.count_nonzero(rows.totals, axis=0)
    return statistic, (n_bins - 1) * (n_classes - 1)


def _f_test(block: _Block, rows: Rows) -> Array:
    """(n_features, n_trees) p-values, from the rows that have a value."""
    n_features, feature, x = block.slots.n_segments, block.slots.owner, _scaled_values(block)
    sums, squares = (_sums(block, rows, feature, n_features, amount) for amount in (x, x * x))
    counts, is_missing = rows.totals[None], np.isnan(block.value)
    if is_missing[block.slot].any():
        missing = _sums(block, rows, feature, n_features, is_missing.astype(rows.weights.dtype))
        counts = np.maximum(counts - missing, 0)
    n_rows, n_classes, total = counts.sum(axis=1), np.count_nonzero(counts, axis=1), sums.sum(1)
    explained, squares = (sums * sums * _inverse(counts)).sum(axis=1), squares.sum(axis=1)
    between = explained - total * total * _inverse(n_rows)
    within = np.maximum(squares - explained, 0)
    has_test = (between > 1e-13 * squares) & (n_classes > 1) & (n_rows > n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedoms = (n_rows - n_classes) / 2, (n_classes - 1) / 2
        return np.where(has_test, special.betainc(*freedoms, within / (within + between)), 1.0)


def _scaled_values(block: _Block) -> Array:
    """Within [-1, 1], less any offset. Zeros stay 0, so the cells not stored add nothing."""
    slots, finite = block.slots, np.where(np.isinf(block.value), np.nan, block.value)
    lowest, highest = (np.nan_to_num(f.reduceat(finite, slots.start)) for f in (np.fmin, np.fmax))
    origin = np.clip(0.0, lowest, highest)
    reach = np.maximum(highest - origin, origin - lowest)
    x = np.clip(block.value, slots.spread(lowest), slots.spread(highest)) - slots.spread(origin)
    return np.nan_to_num(x / slots.spread(np.where(reach, reach, 1.0)))


def _inverse(x: Array) -> Array:
    return 1 / np.where(x > 0, x, np.inf)
