"""Shapley values in one pass down and up each term. Specification: backends/array/shap.py

The `product` of the factors goes down a path, and the sum of value * product over the leaves
`below` comes back up. An edge then gives its feature

    below * (slope of the edge - slope of the feature's edge before it),
    slope = (passes - cover) / factor

so that for each leaf just the last edge of a feature counts. A vector holds `LANES` quadrature
points. What an edge does depends only on a row's *state*, so it is worked out once for a block of
rows, and each row looks it up.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.categories import compared_value, is_ranked, ranking_fields
from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import load, spread, store, total
from gpuforest.backends.numba.machine import advance, is_raised, least
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.shap import LANES, Paths

_BLOCK_ROWS = 32
_STACK_VECTORS = 2**19  # very deep trees take fewer rows at a time
# A row's states: it failed an earlier split on the edge's feature, fails this one, or passes all.
_FAILED, _FAILS, _PASSES = range(3)
# An edge's vectors: what the product is multiplied by in each state, and then these.
_INVERSE, _SLOPE, _EDGE_VECTORS = 3, 4, 5


def prepare_paths(paths: Paths) -> Frame:
    fields = paths._asdict()
    del fields["ranking"]
    return Frame(**fields, **ranking_fields(paths.ranking), failing_slope=-1.0 / paths.rest)


def add_shapley(paths: Frame, columns: Array, parts: slice, sums: Array, workers: Workers) -> None:
    n_levels, n_vectors = paths.n_levels, paths.n_levels * paths.most_groups
    block_rows = max(1, min(_BLOCK_ROWS, columns.shape[1], _STACK_VECTORS // n_vectors))
    work = Frame(
        columns=columns,
        n_features=columns.shape[0],
        n_rows=columns.shape[1],
        block_rows=block_rows,
        first_part=parts.start,
        stop_part=parts.stop,
        sums=sums,
        stop=workers.stop,
        # The stack. Level 0 is the root, and every other the edge into a node.
        split=np.empty(n_levels, dtype=np.int64),
        stop_leaf=np.empty(n_levels, dtype=np.int64),
        cover=np.empty(n_levels),
        state=np.empty(n_levels * block_rows, dtype=np.int64),
        edge=_vectors(n_vectors * _EDGE_VECTORS),
        product=_vectors(n_vectors * block_rows),
        below=_vectors(n_vectors * block_rows),
        gives=_vectors(3),
    )
    _add_parts(paths, work)
    workers.check()


def _vectors(n: int) -> Array:
    """Room for n vectors, none of which straddles two cache lines."""
    room = np.empty((n + 1) * LANES)
    return room[-room.ctypes.data // 8 % LANES :]


@kernel
def _add_parts(paths: Frame, work: Frame) -> None:
    for part in range(work.first_part, work.stop_part):
        for first_row in range(0, work.n_rows, work.block_rows):
            n_rows = least(work.block_rows, work.n_rows - first_row)
            for term in range(paths.first_term[part], paths.first_term[part + 1]):
                output = part * paths.n_outputs + paths.output[term]
                sums = advance(work.sums, output * work.n_features * work.n_rows + first_row)
                _add_term(paths, work, term, advance(work.columns, first_row), n_rows, sums)
                if is_raised(work.stop):
                    return


@inlined
def _add_term(paths: Frame, work: Frame, term: int, columns: Any, n_rows: int, sums: Any) -> None:
    tree, level, stop_cell = as_int(paths.tree[term]), as_int(0), paths.first_cell[term + 1]
    _start_at_root(paths, work, tree, n_rows)
    for cell in range(paths.first_cell[term], stop_cell):
        leaf, child = as_int(paths.leaf[cell]), work.split[level] - paths.first_split[tree]
        while child >= 0:
            split = paths.first_split[tree] + child
            side = as_int(leaf >= paths.middle[split])
            child = as_int(paths.children[2 * split + side])
            level += 1
            work.split[level] = paths.first_split[tree] + child
            work.stop_leaf[level] = where(side, work.stop_leaf[level - 1], paths.middle[split])
            _set_states(paths, work, tree, level, side, columns, n_rows)
            _go_down(paths, work, tree, level, side, n_rows, child >= 0)

        # Up to the node that holds the next leaf too, and after the last one to the root.
        next_leaf = as_int(paths.leaf[cell + 1]) if cell + 1 < stop_cell else 1 << 40
        _go_up(paths, work, tree, level, n_rows, sums, True, paths.amount[cell])
        level -= 1
        while next_leaf >= work.stop_leaf[level] and level > 0:
            _go_up(paths, work, tree, level, n_rows, sums, False, 0.0)
            level -= 1
        if is_raised(work.stop):
            return


@inlined
def _start_at_root(paths: Frame, work: Frame, tree: int, n_rows: int) -> None:
    work.split[0], work.stop_leaf[0], work.cover[0] = paths.first_split[tree], 1 << 40, 1.0
    for row in range(n_rows):
        work.state[row] = _PASSES
    for group in range(paths.n_groups[tree]):
        store(work.edge, group * _EDGE_VECTORS + _INVERSE, spread(1.0))
        store(work.edge, group * _EDGE_VECTORS + _SLOPE, spread(0.0))
        weight = load(paths.weight, paths.first_group[tree] + group)
        for row in range(n_rows):
            store(work.product, group * n_rows + row, weight)
            store(work.below, group * n_rows + row, spread(0.0))


@inlined
def _set_states(
    paths: Frame, work: Frame, tree: int, level: int, side: int, columns: Any, n_rows: int
) -> None:
    split = work.split[level - 1]
    feature, threshold = as_int(paths.feature[split]), paths.threshold[split]
    column, missing_right = advance(columns, feature * work.n_rows), paths.missing_left[split] == 0
    state = advance(work.state, level * n_rows)
    earlier = advance(work.state, paths.earlier[split] * n_rows)
    needs_ranks = paths.has_categories and is_ranked(paths, feature)
    for row in range(n_rows):
        x = compared_value(paths, tree, feature, column[row]) if needs_ranks else column[row]
        goes_right = as_int((x > threshold) | ((x != x) & missing_right))
        state[row] = where(earlier[row] == _PASSES, _PASSES - (goes_right ^ side), _FAILED)


@inlined
def _go_down(
    paths: Frame, work: Frame, tree: int, level: int, side: int, n_rows: int, is_split: bool
) -> None:
    """Work out the edge into `level`, and for a split the product there."""
    split, n_groups = work.split[level - 1], as_int(paths.n_groups[tree])
    earlier, share = as_int(paths.earlier[split]), paths.share[2 * split + side]
    cover = work.cover[level] = work.cover[earlier] * share
    state = advance(work.state, level * n_rows)
    for group in range(n_groups):
        points, here = paths.first_group[tree] + group, level * n_groups + group
        edge = advance(work.edge, here * _EDGE_VECTORS * LANES)
        failing = spread(cover) * load(paths.rest, points)
        passing = failing + load(paths.point, points)
        inverse = spread(1.0) / passing
        undo = load(work.edge, (earlier * n_groups + group) * _EDGE_VECTORS + _INVERSE)
        store(edge, _FAILED, spread(share))
        store(edge, _FAILS, failing * undo)
        store(edge, _PASSES, passing * undo)
        store(edge, _INVERSE, inverse)
        store(edge, _SLOPE, spread(1.0 - cover) * inverse)
        if is_split:
            first, above = here * n_rows, (here - n_groups) * n_rows
            product, below = work.product, work.below
            for row in range(n_rows):
                store(product, first + row, load(product, above + row) * load(edge, state[row]))
                store(below, first + row, spread(0.0))


@inlined
def _go_up(
    paths: Frame,
    work: Frame,
    tree: int,
    level: int,
    n_rows: int,
    sums: Any,
    is_leaf: bool,
    amount: float,
) -> None:
    """Credit the feature of the edge into `level`, and hand what is below it to the parent."""
    split, n_groups = work.split[level - 1], as_int(paths.n_groups[tree])
    earlier, state = as_int(paths.earlier[split]), advance(work.state, level * n_rows)
    of_feature = advance(sums, paths.feature[split] * work.n_rows)
    product, below, gives = work.product, work.below, work.gives
    for group in range(n_groups):
        here = level * n_groups + group
        edge = advance(work.edge, here * _EDGE_VECTORS * LANES)
        before = load(work.edge, (earlier * n_groups + group) * _EDGE_VECTORS + _SLOPE)
        store(gives, _FAILED, spread(0.0))
        store(gives, _FAILS, load(paths.failing_slope, paths.first_group[tree] + group) - before)
        store(gives, _PASSES, load(edge, _SLOPE) - before)
        first, above = here * n_rows, (here - n_groups) * n_rows
        for row in range(n_rows):
            if is_leaf:
                found = load(product, above + row) * load(edge, state[row]) * spread(amount)
            else:
                found = load(below, first + row)
            store(below, above + row, load(below, above + row) + found)
            of_feature[row] += total(found * load(gives, state[row]))
