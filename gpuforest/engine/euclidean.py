"""Each row's nearest other rows by Euclidean distance: exact, on the host, in linear memory.

A float32 matrix product bounds every distance from below, a cache-sized tile at a time, and only
the least bound of each *group* of rows is kept. The few groups that can hold a neighbour are then
measured in float64. So the result depends on neither the BLAS nor the number of threads.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.workers import Workers, runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array

Search = Callable[[slice], Array]  # from some rows to the places of their nearest references

MOST_TREE_FEATURES = 6  # up to here a k-d tree is quicker, and not quadratic in time
_GROUP_ROWS, _TILE_GROUPS, _QUERY_ROWS = 16, 64, 192
_CELLS_AT_ONCE = 2**18
_FAR = 1e30


def nearest_others(points: Array, n_nearest: int, workers: Workers) -> Array:
    """(n_rows, n_nearest) int64, nearest first, for fewer than `n_rows` neighbours.

    `points` is a finite float64 array or CSR array of moderate scale. Ties go to the lower row,
    except in a k-d tree, which breaks them in a fixed way of its own.
    """
    n_rows, n_found = points.shape[0], n_nearest + 1  # a row may find itself
    references = _first_copies(points, n_found)
    if sparse.issparse(points):
        search = _sparse_search(points, points[references], n_found)
        blocks = runs(n_rows, 8 * _CELLS_AT_ONCE // len(references))
    else:
        make = _tree_search if points.shape[1] <= MOST_TREE_FEATURES else _tiled_search
        search, blocks = make(points, points[references], n_found), runs(n_rows, _QUERY_ROWS)
    with threadpool_limits(1, "blas"):
        found = references[np.concatenate(workers.map(search, blocks))]
    is_own = found == np.arange(n_rows)[:, None]
    is_own[:, -1] |= ~is_own.any(axis=1)
    return found[~is_own].reshape(n_rows, n_nearest)


def _first_copies(points: Array, n_copies: int) -> Array:
    """The rows without each one's later repeats, which lose every tie but would slow a search."""
    if sparse.issparse(points):
        sums = np.cumsum(keys.derive(points.data.view(np.int64), points.indices.astype(np.int64)))
        digests = np.diff(np.append(0, sums)[points.indptr])
    else:
        columns = np.arange(points.shape[1])
        blocks = (points[rows] for rows in runs(len(points), _CELLS_AT_ONCE // len(columns)))
        digests = np.concatenate([keys.derive(x.view(np.int64), columns).sum(1) for x in blocks])
    order = np.argsort(digests, stable=True)
    copies = Segments.of_equal(digests[order])
    return np.sort(order[copies.count_from(0 * copies.start) < n_copies])


def _tree_search(points: Array, references: Array, n_found: int) -> Search:
    tree = KDTree(references)
    return lambda rows: tree.query(points[rows], range(1, n_found + 1))[1]


def _sparse_search(points: Array, references: Array, n_found: int) -> Search:
    lengths, by_feature = references.power(2).sum(axis=1), (-2 * references).T.tocsr()

    def search(rows: slice) -> Array:
        distances = (points[rows] @ by_feature).toarray() + lengths  # less the query's own length
        reach = np.partition(distances, n_found - 1, axis=1)[:, n_found - 1, None]
        query, reference = np.nonzero(distances <= reach)
        return _closest(query, reference, distances[query, reference], n_found)

    return search


def _tiled_search(points: Array, references: Array, n_found: int) -> Search:
    n_features, centre = points.shape[1], np.median(references[:1024], axis=0)
    slack = min((n_features + 8) * 2.0**-22, 0.125)  # float32 errs by this share of two lengths
    tiles, groups = _tiles(references, centre, slack)

    def search(rows: slice) -> Array:
        queries = points[rows]
        lengths = np.square(queries - centre).sum(axis=1)
        factors = np.vstack([(queries - centre).T, np.ones(len(queries))], dtype=np.float32)
        least = _least_of_groups(tiles, factors)
        # With d the true distance and b its bound, b <= d <= b + 2 slack (3 length + 2 d).
        own = (1 - slack) * lengths
        reach = (_upper_rank(least, n_found) + own + 6 * slack * lengths + 1e-30) / (1 - 4 * slack)
        highest = np.nextafter((reach - own).astype(np.float32), np.float32(np.inf))
        group, query = np.divmod(np.flatnonzero(least <= highest), len(queries))

        distances = np.empty((len(group), _GROUP_ROWS))
        for some in runs(len(group), _CELLS_AT_ONCE // (4 * _GROUP_ROWS * n_features)):
            gaps = groups[group[some]]
            gaps -= queries[query[some], None, :]
            distances[some] = np.einsum("ijk,ijk->ij", gaps, gaps)
        pair, member = np.nonzero(distances <= reach[query, None])
        reference = group[pair] * _GROUP_ROWS + member
        return _closest(query[pair], reference, distances[pair, member], n_found)

    return search


def _tiles(references: Array, centre: Array, slack: float) -> tuple[Array, Array]:
    """Rows [-2 x, |x|^2] in float32 tiles that interleave their groups, and the groups as given."""
    n_rows, n_features = references.shape
    n_padded = n_rows + -n_rows % (_GROUP_ROWS * _TILE_GROUPS)
    groups = np.full((n_padded, n_features), np.inf)
    groups[:n_rows] = references
    rows, centred = np.zeros((n_padded, n_features + 1), dtype=np.float32), references - centre
    rows[:n_rows, -1], rows[n_rows:, -1] = (1 - slack) * np.square(centred).sum(axis=1), _FAR
    rows[:n_rows, :-1] = -2 * centred
    tiles = rows.reshape(-1, _TILE_GROUPS, _GROUP_ROWS, n_features + 1).swapaxes(1, 2)
    return (
        tiles.reshape(len(tiles), -1, n_features + 1),
        groups.reshape(-1, _GROUP_ROWS, n_features),
    )


def _least_of_groups(tiles: Array, factors: Array) -> Array:
    """(n_tiles, _TILE_GROUPS, n_queries) float32."""
    least = np.empty((len(tiles), _TILE_GROUPS, factors.shape[1]), dtype=np.float32)
    bounds = np.empty((tiles.shape[1], factors.shape[1]), dtype=np.float32)
    for tile, into in zip(tiles, least.reshape(len(tiles), -1), strict=True):
        np.matmul(tile, factors, out=bounds)
        np.minimum.reduce(bounds.reshape(_GROUP_ROWS, -1), axis=0, out=into)
    return least


def _upper_rank(least: Array, n_found: int) -> Array:
    """For each query, a bound that `n_found` references do not exceed."""
    sets = least.min(axis=0) if 2 * n_found <= _TILE_GROUPS else least.reshape(-1, least.shape[2])
    if n_found > len(sets):
        return np.full(sets.shape[1], _FAR)
    return np.partition(sets, n_found - 1, axis=0)[n_found - 1].astype(np.float64)


def _closest(query: Array, reference: Array, distance: Array, n_found: int) -> Array:
    """Of pairs in which each query's references rise, its `n_found` nearest."""
    order = np.lexsort((distance, query))
    return reference[order[Segments.of_equal(query[order]).start[:, None] + np.arange(n_found)]]
