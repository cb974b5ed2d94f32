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
from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.lanes import load, spread, store, total
from gpuforest.backends.numba.machine import advance, is_raised, least, lowest_bit
from gpuforest.backends.workers import Workers
from gpuforest.core.elementwise import Array, as_int, where
from gpuforest.core.shap import LANES, Paths

_BLOCK_ROWS = 32
_STACK_VECTORS = 2**19  # very deep trees take fewer rows at a time
# A row's states: it failed an earlier split on the edge's feature, fails this one, or passes all.
_FAILED, _FAILS, _PASSES = range(3)
# An edge's vectors: the product's step in each state, the change of slope in each, and the inverse
# factor and the slope of a row that passes.
_STEP, _GIVES, _INVERSE, _SLOPE, _EDGE_VECTORS = 0, 3, 6, 7, 8
_PAST_ALL = 2**40  # leaves


def prepare_paths(paths: Paths) -> Frame:
    fields = paths._asdict()
    del fields["ranking"]
    return Frame(**fields, **ranking_fields(paths.ranking), failing_slope=-1.0 / paths.rest)


def add_shapley(paths: Frame, columns: Array, parts: slice, sums: Array, workers: Workers) -> None:
    n_levels, n_vectors = paths.n_levels, paths.n_levels * paths.most_groups
    block_rows = max(
        1, min(_BLOCK_ROWS, columns.shape[1], _STACK_VECTORS // n_vectors // paths.width)
    )
    work = Frame(
        columns=columns,
        n_features=columns.shape[0],
        n_rows=columns.shape[1],
        is_one_row=Fixed(columns.shape[1] == 1),
        block_rows=block_rows,
        first_part=parts.start,
        stop_part=parts.stop,
        sums=sums,
        stop=workers.stop,
        # The stack. Level 0 is the root, and every other the edge into a node.
        split=np.empty(n_levels, dtype=np.int64),
        stop_leaf=np.empty(n_levels, dtype=np.int64),
        present=np.empty(n_levels, dtype=np.int64),  # a bit for each column in `below`
        cover=np.empty(n_levels),
        state=np.empty(n_levels * block_rows, dtype=np.int64),
        edge=_vectors(n_vectors * _EDGE_VECTORS),
        product=_vectors(n_vectors * block_rows),
        below=_vectors(n_vectors * block_rows * paths.width),
        zeros=_vectors(paths.most_groups * block_rows),
    )
    _add_parts(paths, work)
    workers.check()


def _vectors(n: int) -> Array:
    """n vectors of zeros, none of which straddles two cache lines."""
    room = np.zeros((n + 1) * LANES)
    return room[-room.ctypes.data // 8 % LANES :]


@kernel
def _add_parts(paths: Frame, work: Frame) -> None:
    for part in range(work.first_part, work.stop_part):
        for first_row in range(0, work.n_rows, work.block_rows):
            n_rows = 1 if work.is_one_row else least(work.block_rows, work.n_rows - first_row)
            for term in range(paths.first_term[part], paths.first_term[part + 1]):
                output = part * paths.n_outputs + paths.output[term]
                sums = advance(work.sums, output * work.n_features * work.n_rows + first_row)
                _add_term(paths, work, term, advance(work.columns, first_row), n_rows, sums)
                if is_raised(work.stop):
                    return


@pasted
def _add_term(paths: Frame, work: Frame, term: int, columns: Any, n_rows: int, sums: Any) -> None:
    tree, level = as_int(paths.tree[term]), as_int(0)
    cell, stop_cell = paths.first_cell[term], paths.first_cell[term + 1]
    first_split, n_groups = paths.first_split[tree], as_int(paths.n_groups[tree])
    _start_at_root(paths, work, tree, n_rows)
    leaf = as_int(paths.leaf[cell])
    while cell < stop_cell and not is_raised(work.stop):
        child = work.split[level] - first_split
        while child >= 0:
            split = first_split + child
            side = as_int(leaf >= paths.middle[split])
            child = as_int(paths.children[2 * split + side])
            level += 1
            work.split[level], work.present[level] = first_split + child, 0
            work.stop_leaf[level] = where(side, work.stop_leaf[level - 1], paths.middle[split])
            _set_states(paths, work, tree, level, side, columns, n_rows)
            _go_down(paths, work, tree, level, side, n_rows)

        while leaf < work.stop_leaf[level]:
            column, amount = as_int(paths.column[cell]), spread(paths.amount[cell])
            work.present[level] |= 1 << column
            product = advance(work.product, level * n_groups * n_rows * LANES)
            below = _below(paths, work, level, column, n_groups * n_rows)
            for i in range(n_groups * n_rows):
                store(below, i, load(product, i) * amount)
            cell += 1
            leaf = as_int(paths.leaf[cell]) if cell < stop_cell else _PAST_ALL

        # Up to the node that holds the next leaf too, and after the last one to the root.
        while leaf >= work.stop_leaf[level] and level > 0:
            _go_up(paths, work, tree, level, n_rows, sums)
            level -= 1


@inlined
def _below(paths: Frame, work: Frame, level: int, column: int, n_vectors: int) -> Any:
    return advance(work.below, (level * paths.width + column) * n_vectors * LANES)


@pasted
def _start_at_root(paths: Frame, work: Frame, tree: int, n_rows: int) -> None:
    work.split[0], work.stop_leaf[0], work.cover[0] = paths.first_split[tree], _PAST_ALL, 1.0
    work.present[0] = 0
    for row in range(n_rows):
        work.state[row] = _PASSES
    for group in range(paths.n_groups[tree]):
        store(work.edge, group * _EDGE_VECTORS + _INVERSE, spread(1.0))
        store(work.edge, group * _EDGE_VECTORS + _SLOPE, spread(0.0))
        weight = load(paths.weight, paths.first_group[tree] + group)
        for row in range(n_rows):
            store(work.product, group * n_rows + row, weight)


@pasted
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


@pasted
def _go_down(paths: Frame, work: Frame, tree: int, level: int, side: int, n_rows: int) -> None:
    """Work out the edge into `level`, and the product there."""
    split, n_groups = work.split[level - 1], as_int(paths.n_groups[tree])
    earlier, share = as_int(paths.earlier[split]), paths.share[2 * split + side]
    cover = work.cover[level] = work.cover[earlier] * share
    state, product = advance(work.state, level * n_rows), work.product
    for group in range(n_groups):
        points, here = paths.first_group[tree] + group, level * n_groups + group
        edge = advance(work.edge, here * _EDGE_VECTORS * LANES)
        before = advance(work.edge, (earlier * n_groups + group) * _EDGE_VECTORS * LANES)
        undo, slope_before = load(before, _INVERSE), load(before, _SLOPE)
        failing = spread(cover) * load(paths.rest, points)
        passing = failing + load(paths.point, points)
        inverse = spread(1.0) / passing
        slope = spread(1.0 - cover) * inverse
        store(edge, _INVERSE, inverse)
        store(edge, _SLOPE, slope)
        store(edge, _STEP + _FAILED, spread(share))
        store(edge, _STEP + _FAILS, failing * undo)
        store(edge, _STEP + _PASSES, passing * undo)
        store(edge, _GIVES + _FAILS, load(paths.failing_slope, points) - slope_before)
        store(edge, _GIVES + _PASSES, slope - slope_before)
        first, above = here * n_rows, (here - n_groups) * n_rows
        for row in range(n_rows):
            store(product, first + row, load(product, above + row) * load(edge, _STEP + state[row]))


@pasted
def _go_up(paths: Frame, work: Frame, tree: int, level: int, n_rows: int, sums: Any) -> None:
    """Credit the feature of the edge into `level`, and hand what is below it to the parent."""
    feature, n_groups = as_int(paths.feature[work.split[level - 1]]), as_int(paths.n_groups[tree])
    state, present = advance(work.state, level * n_rows), work.present[level]
    in_parent = work.present[level - 1]
    work.present[level - 1] = in_parent | present
    while present:
        column = lowest_bit(present)
        present &= present - 1
        of_feature = advance(sums, (column * work.n_features + feature) * work.n_rows)
        below = _below(paths, work, level, column, n_groups * n_rows)
        parent = _below(paths, work, level - 1, column, n_groups * n_rows)
        so_far = parent if in_parent >> column & 1 else work.zeros
        for group in range(n_groups):
            gives = advance(
                work.edge, ((level * n_groups + group) * _EDGE_VECTORS + _GIVES) * LANES
            )
            for row in range(n_rows):
                i = group * n_rows + row
                found = load(below, i)
                store(parent, i, load(so_far, i) + found)
                of_feature[row] += total(found * load(gives, state[row]))
