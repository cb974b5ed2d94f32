"""Rate features for a multiway tree. `core/multiway.py` defines the result."""

import numpy as np
from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, scatter, sort_with_order
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array
from gpuforest.core.multiway import N_PLANES, Columns, Crowd, Scale, least_side, term

_NO_CUT = -(2**63)


def rate_features(columns: Columns, crowd: Crowd, workers: Workers, at_once: int) -> Array:
    """`at_once` is how many entries x features to sort together."""
    xp, nodes = array_namespace(crowd.rows), Segments(crowd.bounds)
    rating = xp.zeros((N_PLANES, len(columns.has_levels), nodes.n_segments), dtype=xp.int64)
    owner, n_cells = nodes.owner, int(crowd.cells[-1]) + 1

    def rate(features: Array) -> None:
        rate_pairs = _rate_levels if columns.has_levels[features[0]] else _rate_cuts
        features = xp.asarray(features.tolist())
        codes = columns.codes[features[:, None], crowd.rows]
        slot, entry = xp.nonzero(codes != MISSING)
        if not slot.shape[0]:
            return
        # From here on, each pair of a feature and a node is treated as a node of its own.
        pair = slot * nodes.n_segments + owner[entry]
        pairs, cells = Segments.of_equal(pair), slot * n_cells + crowd.cells[entry]
        codes = xp.astype(codes[slot, entry], xp.int64)
        planes = rate_pairs(pairs, cells, codes, crowd.weights[entry], columns.scale)
        pair = pair[pairs.start]
        rating[:, features[pair // nodes.n_segments], pair % nodes.n_segments] = xp.stack(planes)

    kinds = np.flatnonzero(columns.has_levels), np.flatnonzero(~columns.has_levels)
    width = at_once // nodes.n_elements
    workers.map(rate, [kind[run] for kind in kinds for run in runs(len(kind), width)])
    return rating


def _rate_levels(
    nodes: Segments, cells: Array, codes: Array, weights: Array, scale: Scale
) -> list[Array]:
    xp, known = nodes.xp, nodes.sum(weights)
    keys, order = _sorted_within(nodes, codes)
    branches = Segments.of_equal(keys)
    # The sort is stable, so a branch's classes stay together.
    parts = Segments.of_equal(branches.owner * (int(cells[-1]) + 1) + cells[order])
    sizes, least = branches.sum(weights[order]), least_side(known, scale.case, scale.least, 0.0)
    by_node = Segments.of_equal(nodes.owner[branches.start])
    spread = by_node.sum(_term(sizes, scale))
    after = spread - _sum_of_terms(nodes, parts, weights[order], scale)
    before = _term(known, scale) - _sum_of_terms(nodes, Segments.of_equal(cells), weights, scale)
    n_options = by_node.sum(sizes >= by_node.spread(least))
    return [
        known,
        before - after,
        spread,
        n_options,
        by_node.min(branches.size),
        xp.zeros_like(known),
    ]


def _rate_cuts(
    nodes: Segments, cells: Array, codes: Array, weights: Array, scale: Scale
) -> list[Array]:
    xp, known = nodes.xp, nodes.sum(weights)
    order = _sorted_within(nodes, codes)[1]
    changes = _changes_of_terms(Segments.of_equal(cells), codes, weights, scale)
    codes, left = codes[order], nodes.running_sum(weights[order])
    right, following = nodes.spread(known) - left, xp.roll(codes, -1)
    least = nodes.spread(least_side(known, scale.case, scale.least, scale.side_share))
    is_cut = (codes != following) & (left >= least) & (right >= least)
    spread = _term(left, scale) + _term(right, scale)
    scores = xp.where(is_cut, nodes.running_sum(changes[order]) - spread, _NO_CUT)
    best = nodes.first_max(scores)
    gain = _term(known, scale) + scores[best]
    return [known, gain, spread[best], nodes.sum(is_cut), codes[best], following[best]]


def _changes_of_terms(classes: Segments, codes: Array, weights: Array, scale: Scale) -> Array:
    """What each entry adds to its class's terms on both sides, as a rising threshold passes it."""
    order = _sorted_within(classes, codes)[1]
    left, whole = classes.running_sum(weights[order]), classes.sum(weights)
    after = _term(left, scale) + _term(classes.spread(whole) - left, scale)
    before = classes.xp.roll(after, 1)
    scatter(before, classes.start, _term(whole, scale))
    changes = classes.xp.zeros_like(after)
    scatter(changes, order, after - before)
    return changes


def _sorted_within(segments: Segments, codes: Array) -> tuple[Array, Array]:
    return sort_with_order(segments.owner * (int(segments.xp.max(codes)) + 1) + codes)


def _sum_of_terms(nodes: Segments, parts: Segments, weights: Array, scale: Scale) -> Array:
    return Segments.of_equal(nodes.owner[parts.start]).sum(_term(parts.sum(weights), scale))


def _term(weight: Array, scale: Scale) -> Array:
    return term(weight, scale.case, scale.term_scale)
