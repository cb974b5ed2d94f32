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
# A node's words. `_PRESENT` has a bit for each column of the term that occurs below it.
_CHILD, _STOP_LEAF, _FEATURE, _PRESENT, _NODE_WORDS = range(5)
_PAST_ALL = 2**40  # leaves


def prepare_paths(paths: Paths) -> Frame:
    fields = paths._asdict()
    del fields["ranking"]
    return Frame(**fields, **ranking_fields(paths.ranking), failing_slope=-1.0 / paths.rest)


def add_shapley(paths: Frame, columns: Array, parts: slice, sums: Array, workers: Workers) -> None:
    n_levels = paths.n_levels
    block_rows = min(_BLOCK_ROWS, columns.shape[1], _STACK_VECTORS // (n_levels * paths.width) + 1)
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
        nodes=np.empty(n_levels * _NODE_WORDS, dtype=np.int64),
        cover=np.empty(n_levels),
        state=np.empty(n_levels * block_rows, dtype=np.int64),
        edges=_vectors(n_levels * _EDGE_VECTORS),
        product=_vectors(n_levels * block_rows),
        below=_vectors((n_levels * paths.width + 1) * block_rows),  # the last stay zeros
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
            for term in range(paths.first_term[part], paths.first_term[part + 1]):
                output = part * paths.n_outputs + paths.output[term]
                sums = advance(work.sums, output * work.n_features * work.n_rows + first_row)
                for group in range(paths.n_groups[term]):
                    _add_term(paths, work, term, paths.first_group[term] + group, first_row, sums)
                if is_raised(work.stop):
                    return


@pasted
def _add_term(paths: Frame, work: Frame, term: int, group: int, first_row: int, sums: Any) -> None:
    """For one group of points and one block of rows."""
    n_rows = 1 if work.is_one_row else least(work.block_rows, work.n_rows - first_row)
    tree, level, columns = as_int(paths.tree[term]), as_int(0), advance(work.columns, first_row)
    cell, stop_cell = paths.first_cell[term], paths.first_cell[term + 1]
    points = load(paths.point, group), load(paths.rest, group), load(paths.failing_slope, group)
    _start_at_root(work, load(paths.weight, group), n_rows)
    leaf, node, first_split = as_int(paths.leaf[cell]), work.nodes, paths.first_split[tree]
    while cell < stop_cell and not is_raised(work.stop):
        child, stop_leaf = node[_CHILD], node[_STOP_LEAF]
        while child >= 0:
            split = first_split + child
            side = as_int(leaf >= paths.middle[split])
            child = as_int(paths.children[2 * split + side])
            stop_leaf = where(side, stop_leaf, paths.middle[split])
            level, node = level + 1, advance(node, _NODE_WORDS)
            node[_CHILD], node[_STOP_LEAF] = child, stop_leaf
            node[_FEATURE], node[_PRESENT] = paths.feature[split], 0
            _set_states(paths, work, tree, split, side, level, columns, n_rows)
            _go_down(
                work, level, paths.earlier[split], paths.share[2 * split + side], points, n_rows
            )

        while leaf < stop_leaf:
            column, amount = as_int(paths.column[cell]), spread(paths.amount[cell])
            node[_PRESENT] |= 1 << column
            first = (level * paths.width + column) * n_rows
            for row in range(n_rows):
                store(work.below, first + row, load(work.product, level * n_rows + row) * amount)
            cell += 1
            leaf = as_int(paths.leaf[cell]) if cell < stop_cell else _PAST_ALL

        # Up to the node that holds the next leaf too, and after the last one to the root.
        while leaf >= node[_STOP_LEAF] and level > 0:
            _go_up(paths, work, node, level, n_rows, sums)
            level, node = level - 1, advance(node, -_NODE_WORDS)


@inlined
def _start_at_root(work: Frame, weight: Any, n_rows: int) -> None:
    work.nodes[_CHILD], work.nodes[_STOP_LEAF], work.nodes[_PRESENT] = 0, _PAST_ALL, 0
    work.cover[0] = 1.0
    store(work.edges, _INVERSE, spread(1.0))
    store(work.edges, _SLOPE, spread(0.0))
    for row in range(n_rows):
        work.state[row] = _PASSES
        store(work.product, row, weight)


@inlined
def _set_states(
    paths: Frame,
    work: Frame,
    tree: int,
    split: int,
    side: int,
    level: int,
    columns: Any,
    n_rows: int,
) -> None:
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
def _go_down(work: Frame, level: int, earlier: int, share: float, points: Any, n_rows: int) -> None:
    """Work out the edge into `level`, and the product there."""
    t, rest, failing_slope = points
    cover = work.cover[level] = work.cover[earlier] * share
    undo = load(work.edges, earlier * _EDGE_VECTORS + _INVERSE)
    slope_before = load(work.edges, earlier * _EDGE_VECTORS + _SLOPE)
    failing = spread(cover) * rest
    inverse = spread(1.0) / (failing + t)
    slope = spread(1.0 - cover) * inverse
    edge = advance(work.edges, level * _EDGE_VECTORS * LANES)
    store(edge, _INVERSE, inverse)
    store(edge, _SLOPE, slope)
    store(edge, _STEP + _FAILED, spread(share))
    store(edge, _STEP + _FAILS, failing * undo)
    store(edge, _STEP + _PASSES, (failing + t) * undo)
    store(edge, _GIVES + _FAILS, failing_slope - slope_before)
    store(edge, _GIVES + _PASSES, slope - slope_before)
    for here in range(level * n_rows, (level + 1) * n_rows):
        step = load(edge, _STEP + work.state[here])
        store(work.product, here, load(work.product, here - n_rows) * step)


@inlined
def _go_up(paths: Frame, work: Frame, node: Any, level: int, n_rows: int, sums: Any) -> None:
    """Credit the feature of the edge into `level`, and hand what is below it to the parent."""
    present, in_parent = node[_PRESENT], node[_PRESENT - _NODE_WORDS]
    node[_PRESENT - _NODE_WORDS] = in_parent | present
    state = advance(work.state, level * n_rows)
    gives = advance(work.edges, (level * _EDGE_VECTORS + _GIVES) * LANES)
    while present:
        column = lowest_bit(present)
        present &= present - 1
        of_feature = advance(sums, (column * work.n_features + node[_FEATURE]) * work.n_rows)
        first = (level * paths.width + column) * n_rows
        parent, zeros = first - paths.width * n_rows, paths.n_levels * paths.width * work.block_rows
        so_far = where(in_parent >> column & 1, parent, zeros)
        for row in range(n_rows):
            found = load(work.below, first + row)
            store(work.below, parent + row, load(work.below, so_far + row) + found)
            of_feature[row] += total(found * load(gives, state[row]))
