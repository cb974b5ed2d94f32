"""Quantile regression forests (Meinshausen, 2006), and intervals calibrated out of bag.

Each of a query's leaves has an equal say, which its training rows divide by their weights. A
quantile is the least target by which that share of the say is in.
Leaves and results are on the host.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.primitives import flat, pick, running_total
from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.neighbours import NO_LEAF, LeafRows, Levels
from gpuforest.engine.neighbours import for_blocks, row_keys
from gpuforest.engine.target import unit_of

_FOLDS = 4
_FOLD_ROWS = 2**14
_MISSES = 1000  # calibrating on this many rows outside the intervals fixes their share to 3% of it


class Sample(NamedTuple):
    """The training rows that have weight."""

    leaves: Array  # (n_rows, n_trees) in the narrowest signed type
    y: Array  # (n_rows, n_targets) float64
    weights: Array | None  # (n_rows,) float64, positive


class Distribution(NamedTuple):
    """One target of a sample by leaf, with its rows numbered by rising value."""

    values: Array  # (n_rows,) float64 on the host
    members: LeafRows
    running: Array | None  # `Levels.running`


def distribution(backend: Backend, forest: Forest, sample: Sample, target: int) -> Distribution:
    """Call it within a job's `scratch`."""
    order = np.argsort(sample.y[:, target], kind="stable")
    leaves = backend.to_device(sample.leaves[order].astype(np.int32, copy=False))
    members, running = backend.group_rows(leaves, forest.leaf_start), None
    if sample.weights is not None:
        # Scaled by powers of two, so that whole-number weights keep their ratios exactly.
        weights = sample.weights[order] / unit_of(sample.weights)
        units = np.ceil(np.ldexp(weights, 52 - math.ceil(weights.sum()).bit_length()))
        units = backend.to_device(np.maximum(units, 1).astype(np.int64))
        running = running_total(pick(units, flat(members.rows)))
    backend.to_host(members.bounds[:1])  # waits for the device, as other threads may read these
    return Distribution(sample.y[order, target], members, running)


def quantiles(backend: Backend, known: Distribution, leaves: Array, levels: Array) -> Array:
    """(n_queries, n_levels) float64, for levels in any order. Call it within `scratch`."""
    rising, places = np.unique(levels, return_inverse=True)
    n_trees, found = leaves.shape[1], np.empty((len(leaves), len(levels)))
    one = 2.0 ** (52 - n_trees.bit_length())
    wanted = Levels(backend.to_device(rising), len(rising), known.running, one, 4 * n_trees)

    # Rows that are close in one tree are in the others too, and find their leaves in the cache.
    order = np.argsort(leaves[:, 0], kind="stable") if leaves.min() >= 0 else np.arange(len(leaves))

    def fill(block: slice) -> None:
        queries = order[block]
        rows = backend.quantile_rows(known.members, backend.to_device(leaves[queries]), wanted)
        found[queries] = known.values[backend.to_host(rows)[:, places]]

    for_blocks(backend, fill, len(leaves), n_trees + len(levels))
    return found


def interval_levels(coverage: float) -> Array:
    return np.array([(1 - coverage) / 2, (1 + coverage) / 2])


def widened(bounds: Array, margin: float, y: Array) -> Array:
    """Intervals from the quantiles at `interval_levels`. `y` has the extremes of the target."""
    (lower, upper), (highest_lower, lowest_upper) = bounds.T, _narrowest(bounds, y)
    moved = np.minimum(lower - margin, highest_lower), np.maximum(upper + margin, lowest_upper)
    return np.stack(moved, axis=1)


def _narrowest(bounds: Array, y: Array) -> tuple[Array, Array]:
    """Bounds move in to their middle at most, and not at all from an extreme of the target.

    Rows pile up there, at a cap or at zero, and the least move would lose them all at once.
    """
    lower, upper = bounds.T
    middle = lower / 2 + upper / 2
    return np.where(lower == y.min(), lower, middle), np.where(upper == y.max(), upper, middle)


def calibrated_margin(
    backend: Backend, forest: Forest, sample: Sample, is_drawn: Array, target: int, coverage: float
) -> float:
    """By how much intervals must be `widened` to cover that share of the rows, out of bag.

    The score is that of conformalised quantile regression (Romano, Patterson and Candes, 2019).
    A row is judged by the trees that did not draw it, and must not find its own target in their
    leaves: so rows take turns, in folds that are taken out of those leaves. Rows that all the same
    trees drew, as those of one group are, have one fold.
    """
    n_folds = max(_FOLDS, math.ceil(len(is_drawn) / _FOLD_ROWS))
    fold = keys.below(keys.derive_for(row_keys(is_drawn), 0), n_folds)
    fold[is_drawn.all(axis=1)] = n_folds
    misses: list[Array] = [np.empty((2, 0))]
    judged = [np.empty(0, dtype=np.int64)]
    for number in np.unique(fold[fold < n_folds]):
        if sum(map(len, judged)) * min(1 - coverage, 0.1) >= _MISSES:
            break
        rows, others = np.flatnonzero(fold == number), sample.leaves.copy()
        rows = rows[np.argsort(others[rows, 0], kind="stable")]  # see `quantiles`
        own = np.where(is_drawn[rows], NO_LEAF, others[rows]).astype(np.int32)
        others[rows] = np.where(is_drawn[rows], others[rows], NO_LEAF)
        half = np.where(np.cumsum(own != NO_LEAF, axis=1) % 2, own, np.int32(NO_LEAF))
        with backend.scratch():
            known = distribution(backend, forest, sample._replace(leaves=others), target)
            y = sample.y[rows, target]
            misses.append([_misses(backend, known, x, y, coverage) for x in (own, half)])
        judged.append(rows)
    rows = np.concatenate(judged)
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    margin, of_half = (_conformal_quantile(x, weights, coverage) for x in np.hstack(misses))
    # Fewer trees need a larger margin, by a term in 1 / trees. Follow it out to the whole forest.
    is_finite = math.isfinite(margin) and math.isfinite(of_half)
    return margin - max(0, of_half - margin) * float(is_drawn[rows].mean()) if is_finite else margin


def _misses(
    backend: Backend, known: Distribution, leaves: Array, y: Array, coverage: float
) -> Array:
    """The least margin at which each row's interval holds its y."""
    bounds = quantiles(backend, known, leaves, interval_levels(coverage))
    highest_lower, lowest_upper = _narrowest(bounds, known.values)
    below = np.where(y < highest_lower, bounds[:, 0] - y, -np.inf)
    return np.maximum(below, np.where(y > lowest_upper, y - bounds[:, 1], -np.inf))


def _conformal_quantile(misses: Array, weights: Array, coverage: float) -> float:
    """A new row counts as one more, of the mean weight, that may miss by any amount."""
    n_rows, order = len(misses), np.argsort(misses, kind="stable")
    if coverage > n_rows / (n_rows + 1):
        raise ValueError(
            f"coverage={coverage} cannot be calibrated on the {n_rows:,} training rows that are "
            f"out of bag, which vouch for at most {n_rows / (n_rows + 1):.6g}. Ask for less, or "
            "fit on more rows."
        )
    running = np.cumsum(weights[order] / weights.max())
    place = np.searchsorted(running, coverage * (n_rows + 1) / n_rows * running[-1] * (1 - 1e-12))
    return float(misses[order[place]])
