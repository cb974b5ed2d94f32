"""Sum up the levels of categorical features, and read them as ranks.

Specification: backends/array/categories.py
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.machine import add_pair, advance
from gpuforest.backends.numba.weigh import real_weight, target_frame
from gpuforest.core.categories import KEYED, NO_COLUMN, NO_LEVEL, Ranking, keyed_rank, level_of
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array, as_float, as_int, where
from gpuforest.core.fixed_point import fixed_target, fixed_weight
from gpuforest.core.records import ROW_MASK, Bag, Tally, Target


def ranking_fields(ranking: Ranking | None) -> dict[str, Any]:
    if ranking is None:
        return {"has_categories": Fixed(False)}
    has_keyed = bool(np.any(ranking.first == KEYED))
    return {
        "has_categories": Fixed(True),
        "ranking": Frame(**ranking._asdict(), has_keyed=has_keyed),
    }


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
        sums = advance(work.sums, 2 * tree * work.n_cells)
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
                add_pair(advance(sums, 2 * (work.first_cell[j] + levels[work.column[j]])), pair)


@only_if("has_categories", otherwise=np.False_)
def gather_ranks(
    work: Frame, entries: Any, start: int, stop: int, tree: int, feature: int, gathered: Any
) -> bool:
    """If the feature is categorical, put some rows' codes into `gathered` and return True."""
    ranking, column = work.ranking, as_int(work.ranking.column[feature])
    if column == NO_COLUMN:
        return False
    width, shift = ranking.n_columns, work.shift[column] & 31
    levels, order = advance(work.levels, column), tree * width + column
    if ranking.first[order] == KEYED:
        key, n_levels = ranking.key[order], as_int(ranking.n_levels[column])
        for i in range(start, stop):
            level = as_int(levels[(entries[i] & ROW_MASK) * width]) - 1
            code = (keyed_rank(key, level, n_levels) >> shift) + 1
            gathered[i] = where(level == NO_LEVEL, MISSING, code)
    else:
        ranks = advance(ranking.ranks, ranking.first[order])
        for i in range(start, stop):
            level = as_int(levels[(entries[i] & ROW_MASK) * width]) - 1
            gathered[i] = where(level == NO_LEVEL, MISSING, (ranks[level] >> shift) + 1)
    return True


@only_if("has_categories", otherwise=np.False_)
def is_ranked(frame: Frame, feature: int) -> bool:
    return bool(frame.ranking.column[feature] != NO_COLUMN)


@only_if("has_categories", otherwise=0.0)
def compared_value(nodes: Frame, tree: int, feature: int, x: float) -> float:
    """What a split compares with its threshold: x itself, or a level's rank, or NaN."""
    ranking, column = nodes.ranking, as_int(nodes.ranking.column[feature])
    # Which kind of feature comes next is unpredictable, so any other is looked up as column 0.
    is_level = column != NO_COLUMN
    rank = _rank_of(ranking, tree, where(is_level, column, 0), as_float(x), is_level)
    return where(is_level, rank, x)


@inlined
def _rank_of(ranking: Frame, tree: int, column: int, x: float, is_level: bool) -> float:
    order, n_levels = tree * ranking.n_columns + column, as_int(ranking.n_levels[column])
    level, first = level_of(x, n_levels), ranking.first[order]
    if ranking.has_keyed and is_level & (first == KEYED):
        rank = keyed_rank(ranking.key[order], level, n_levels)
    else:
        rank = as_int(ranking.ranks[where(is_level, first + level, 0)])
    return where(level == NO_LEVEL, np.nan, rank)
