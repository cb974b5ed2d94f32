"""Sum up the levels of categorical features, and read them as ranks.

Specification: backends/array/categories.py
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.lanes import in_lanes
from gpuforest.backends.numba.machine import advance
from gpuforest.backends.numba.weigh import real_weight, target_frame
from gpuforest.core.categories import KEYED, NO_COLUMN, NO_LEVEL, Ranking, keyed_rank, level_of
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array, as_float, as_int, where
from gpuforest.core.fixed_point import fixed_target, fixed_weight
from gpuforest.core.records import ROW_MASK, Bag, Tally, Target


def ranking_fields(ranking: Ranking | None) -> dict[str, Any]:
    if ranking is None:
        return {"has_categories": Fixed(False)}
    feature = np.flatnonzero(ranking.column != NO_COLUMN)
    is_read = np.zeros(ranking.key.shape, dtype=np.bool_)  # see `mark_read`
    frame = Frame(**ranking._asdict(), feature=feature, is_read=is_read)
    return {"has_categories": Fixed(True), "ranking": frame}


def sum_levels(levels: Array, target: Target, bag: Bag, tally: Tally) -> Array:
    sums = np.zeros((bag.n_trees, tally.n_cells, 2), dtype=np.int64)
    work = Frame(
        **tally._asdict(),
        target=target_frame(target, bag),
        entries=bag.entries,
        n_trees=bag.n_trees,
        levels=levels,
        width=levels.shape[1],
        pair=np.empty(2, dtype=np.int64),
        sums=sums,
    )
    _sum_levels(work)
    return sums


@kernel
def _sum_levels(work: Frame) -> None:
    target, pair = work.target, work.pair
    for tree in range(work.n_trees):
        sums = advance(in_lanes(work.sums, 2), tree * work.n_cells)
        for position in range(work.tree_start[tree], work.tree_start[tree + 1]):
            entry = work.entries[position]
            row, weight = entry & ROW_MASK, entry >> 32
            if target.has_real_weights:
                weight = fixed_weight(real_weight(target, entry, tree), work.weight_scale[tree])
            if target.n_classes:
                value = as_int(target.labels[row] == work.chosen[tree])
            else:
                value = fixed_target(target.values[row], work.lowest[tree], work.target_scale[tree])
            pair[0], pair[1] = weight, weight * value
            levels = advance(work.levels, row * work.width)
            for j in range(work.n_columns):
                sums[work.first_cell[j] + levels[work.place[j]]] += in_lanes(pair, 2)[0]


@inlined
def gather_ranks(
    work: Frame, entries: Any, start: int, stop: int, tree: int, feature: int, lane: Any
) -> bool:
    """If the feature is categorical, put some rows' codes into a lane and return True."""
    ranking = work.ranking
    column = as_int(ranking.column[feature]) if work.has_categories else NO_COLUMN
    if column == NO_COLUMN:
        return False
    levels, width = advance(work.levels, work.place[column]), work.level_stride
    order, shift = tree * ranking.n_columns + column, work.shift[column] & 31
    if ranking.first[order] == KEYED:
        key, n_levels = ranking.key[order], as_int(ranking.n_levels[column])
        for i in range(start, stop):
            level = as_int(levels[(entries[i] & ROW_MASK) * width]) - 1
            code = (keyed_rank(key, level, n_levels) >> shift) + 1
            lane[i * work.n_lanes] = where(level == NO_LEVEL, MISSING, code)
    else:
        ranks = advance(ranking.ranks, ranking.first[order])
        for i in range(start, stop):
            level = as_int(levels[(entries[i] & ROW_MASK) * width]) - 1
            lane[i * work.n_lanes] = (ranks[level] >> shift) + 1
    return True


@only_if("has_categories", otherwise=np.False_)
def is_ranked(frame: Frame, feature: int) -> bool:
    return bool(frame.ranking.column[feature] != NO_COLUMN)


@only_if("has_categories")
def mark_read(nodes: Frame, tree: int, feature: int) -> None:
    """Note that a tree splits on a feature, so that `write_ranks` does not skip it."""
    ranking, column = nodes.ranking, nodes.ranking.column[feature]
    if column != NO_COLUMN:
        ranking.is_read[tree * ranking.n_columns + column] = True


@only_if("has_categories", otherwise=0.0)
def compared_value(nodes: Frame, tree: int, feature: int, x: float) -> float:
    """What a split compares with its threshold: x itself, or a level's rank, or NaN."""
    ranking, column = nodes.ranking, nodes.ranking.column[feature]
    if column == NO_COLUMN:
        return as_float(x)
    order, n_levels = tree * ranking.n_columns + column, as_int(ranking.n_levels[column])
    return rank_of(ranking.ranks, ranking.first[order], ranking.key[order], n_levels, x)


@inlined
def rank_of(ranks: Any, first: int, key: int, n_levels: int, x: float) -> float:
    level = level_of(x, n_levels)
    rank = keyed_rank(key, level, n_levels) if first == KEYED else as_int(ranks[first + level])
    return where(level == NO_LEVEL, np.nan, rank)
