"""Sum up the levels of categorical features, and read them as ranks."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    scatter,
    scatter_add,
    true_places,
)
from gpuforest.backends.array.weigh import has_real_weights, outputs_at, real_weights
from gpuforest.core.categories import KEYED, NO_COLUMN, NO_LEVEL, Ranking, keyed_rank, level_of
from gpuforest.core.codes import MISSING
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.fixed_point import fixed_target, fixed_weight
from gpuforest.core.records import ROW_MASK, Bag, Categories, Tally, Target


def sum_levels(levels: Array, target: Target, bag: Bag, tally: Tally) -> Array:
    """Each tree's weight and weight * target in each cell, as (n_trees, n_cells, 2) int64."""
    xp, trees, rows = array_namespace(levels), Segments(tally.tree_start), bag.entries & ROW_MASK
    weight, chosen = bag.entries >> 32, trees.spread(as_int(tally.chosen))
    if has_real_weights(target, bag):
        real = real_weights(target, bag, bag.entries, trees.owner)
        weight = fixed_weight(real, trees.spread(tally.weight_scale))
    if target.values is None:
        value = as_int(xp.any(as_int(outputs_at(target, rows)) == chosen, axis=0))
    else:
        y = pick(target.values, rows * target.n_targets + chosen)
        value = fixed_target(y, trees.spread(tally.lowest), trees.spread(tally.target_scale))

    amounts, first_level, parts = (weight, weight * value), rows * levels.shape[1], []
    for j in range(tally.n_columns):
        n_cells = int(tally.first_cell[j + 1] - tally.first_cell[j])
        cell = trees.owner * n_cells + as_int(pick(levels, first_level + int(tally.place[j])))
        sums = [scatter_add(bag.n_trees * n_cells, cell, amount) for amount in amounts]
        parts.append(xp.reshape(xp.stack(sums, axis=1), (bag.n_trees, n_cells, 2)))
    return xp.concat(parts, axis=1)


def with_rank_codes(
    codes: Array,
    categories: Categories,
    ranking: Ranking,
    nodes: Segments,
    rows: Array,
    tree: Array,
    feature: Array,
) -> Array:
    """Replace the (n_looks, n_entries) int32 codes of categorical features by their ranks' codes.

    `tree` is (n_nodes,) and `feature` is (n_looks, n_nodes).
    """
    xp, column = nodes.xp, flat(as_int(pick(ranking.column, feature)))
    looks = true_places(column != NO_COLUMN)
    if not looks.shape[0]:
        return codes
    column, node = column[looks], looks % nodes.n_segments
    runs = Segments.of_sizes(nodes.size[node])
    entry = runs.count_from(nodes.start[node])
    cell = pick(rows, entry) * categories.levels.shape[1] + runs.spread(categories.place[column])
    level = as_int(pick(categories.levels, cell)) - 1
    rank = _ranks(ranking, runs.spread(as_int(tree)[node] * ranking.n_columns + column), level)
    code = xp.where(level == NO_LEVEL, MISSING, (rank >> runs.spread(categories.shift[column])) + 1)
    place = entry + runs.spread(looks // nodes.n_segments * nodes.n_elements)
    changed = flat(codes)
    scatter(changed, place, xp.astype(code, xp.int32))
    return xp.reshape(changed, codes.shape)


def put_ranks(x: Array, ranking: Ranking, tree: Array, feature: Array) -> None:
    """Replace the levels among some float64 values by their ranks, or NaN. All are 1-D."""
    xp, column = array_namespace(x), as_int(pick(ranking.column, feature))
    places = true_places(column != NO_COLUMN)
    level = level_of(x[places], as_float(ranking.n_levels[column[places]]))
    rank = _ranks(ranking, tree[places] * ranking.n_columns + column[places], level)
    scatter(x, places, xp.where(level == NO_LEVEL, xp.nan, as_float(rank)))


def _ranks(ranking: Ranking, order: Array, level: Array) -> Array:
    """The int64 rank of each level in the order at this place of the flat `Ranking.first`."""
    xp, first = array_namespace(level), pick(ranking.first, order)
    is_keyed = first == KEYED
    rank = as_int(pick(ranking.ranks, xp.where(is_keyed, 0, first + level)))
    keyed = true_places(is_keyed)
    if keyed.shape[0]:
        order = order[keyed]
        n_levels = as_int(ranking.n_levels[order % ranking.n_columns])
        scatter(rank, keyed, keyed_rank(pick(ranking.key, order), level[keyed], n_levels))
    return rank
