"""Shapley values, leaf by leaf, just as `core/shap.py` states them."""

from array_api_compat import array_namespace

from gpuforest.backends.array.categories import put_ranks
from gpuforest.backends.array.primitives import true_places
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.elementwise import Array, as_float, as_int
from gpuforest.core.shap import LANES, Paths

_NUMBERS_AT_ONCE = 2**20
_CELLS_AT_ONCE = 2**10
_ROWS_AT_ONCE = 64


def add_shapley(paths: Paths, columns: Array, parts: slice, sums: Array, workers: Workers) -> None:
    """Add to `sums` (n_parts, n_outputs, n_features, n_rows) the values of some parts.

    `columns` is X transposed, as float64.
    """
    xp, n_features = array_namespace(columns), columns.shape[0]
    per_cell = _ROWS_AT_ONCE * max(paths.n_levels, LANES * paths.most_groups)
    for part in range(parts.start, parts.stop):
        first, stop = (int(paths.first_cell[paths.first_term[part + end]]) for end in (0, 1))
        of_part = xp.reshape(sums[part, ...], (paths.n_outputs * n_features, -1), copy=False)
        for run in runs(stop - first, min(_CELLS_AT_ONCE, _NUMBERS_AT_ONCE // per_cell)):
            cells = xp.arange(first + run.start, first + run.stop)
            for rows in runs(columns.shape[1], _ROWS_AT_ONCE):
                _add_cells(paths, cells, columns[:, rows], of_part[:, rows], workers)


def _add_cells(paths: Paths, cells: Array, columns: Array, sums: Array, workers: Workers) -> None:
    xp = array_namespace(columns)
    term = xp.searchsorted(paths.first_cell, cells, side="right") - 1
    feature, cover, passes = _players(paths, paths.tree[term], paths.leaf[cells], columns)
    # The last points are those of the tree that needs the most.
    t, rest, weight = (
        x[-LANES * paths.most_groups :] for x in (paths.point, paths.rest, paths.weight)
    )

    output = as_int(paths.output[term]) + as_int(paths.column[cells])
    product = paths.amount[cells][:, None, None] * weight
    for level in range(1, cover.shape[0]):
        product = product * (cover[level, :, None, None] * rest + passes[level, :, :, None] * t)
    # Where a row fails, (passes - cover) / factor is -1 / (1 - t), whatever the cover.
    if_failing = -xp.sum(product / rest, axis=2)
    for level in range(1, cover.shape[0]):
        workers.check()
        own = cover[level, :, None]
        if_passing = xp.sum(product * ((1.0 - own) / (own * rest + t))[:, None, :], axis=2)
        place = output * columns.shape[0] + feature[level, :]
        places = xp.unique_values(place)
        # A product with ones, since a GPU would scatter floats in no fixed order.
        gives = xp.where(passes[level, ...], if_passing, if_failing)
        sums[places, :] += as_float(places[:, None] == place) @ gives


def _players(paths: Paths, tree: Array, leaf: Array, columns: Array) -> tuple[Array, Array, Array]:
    """The feature and cover (n_levels, n_leaves) and passes (n_levels, n_leaves, n_rows).

    A feature stands at the level of its last split. All other places have a cover of 1 and pass,
    which makes their factor 1 and their value 0.
    """
    xp, n_leaves, n_rows = array_namespace(columns), leaf.shape[0], columns.shape[1]
    feature = xp.zeros((paths.n_levels, n_leaves), dtype=xp.int64)
    cover = xp.ones((paths.n_levels, n_leaves), dtype=xp.float64)
    passes = xp.ones((paths.n_levels, n_leaves, n_rows), dtype=xp.bool)
    going, split, level = xp.arange(n_leaves), paths.first_split[tree], 1
    while going.shape[0]:
        is_right = leaf[going] >= paths.middle[split]
        earlier, side = paths.earlier[split], as_int(is_right)
        feature[level, going] = paths.feature[split]
        cover[level, going] = cover[earlier, going] * paths.share[split, side]
        goes_left = _goes_left(paths, as_int(tree[going]), split, columns)
        passes[level, going, :] = passes[earlier, going, :] & (goes_left != is_right[:, None])
        cover[earlier, going], passes[earlier, going, :] = 1.0, True
        child = paths.children[split, side]
        deeper = true_places(child >= 0)
        going, level = going[deeper], level + 1
        split = paths.first_split[tree[going]] + child[deeper]
    return feature[:level, ...], cover[:level, ...], passes[:level, ...]


def _goes_left(paths: Paths, tree: Array, split: Array, columns: Array) -> Array:
    """(n_splits, n_rows) bool."""
    xp, feature, n_rows = array_namespace(columns), as_int(paths.feature[split]), columns.shape[1]
    x = xp.reshape(columns[feature, :], (-1,))
    if paths.ranking is not None:
        put_ranks(x, paths.ranking, xp.repeat(tree, n_rows), xp.repeat(feature, n_rows))
    x = xp.reshape(x, (-1, n_rows))
    is_low = x <= paths.threshold[split][:, None]
    return xp.where(xp.isnan(x), paths.missing_left[split][:, None], is_low)
