"""What a forest says about rows. Results are where X is: on the host or on its device."""

from collections.abc import Callable

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.sparse import is_on_host, row_bytes
from gpuforest.core.subset import trees_between
from gpuforest.core.view import MatrixView
from gpuforest.engine.sampling import CountingSampler

_COUNTS_AT_ONCE = 2**25
_FLAGS_AT_ONCE = 2**30


def mean_prediction(backend: Backend, forest: Forest, X: Array) -> Array:
    """The trees' mean class shares or leaf means, as (n_rows, n_outputs) float64."""
    if len(groups := backend.tree_groups(forest, X)) > 1:
        sums = _result(backend, X, forest.n_outputs, "float64")
        for trees in groups:
            _add_trees(backend, _part(forest, trees), X, sums)
        with backend.scratch(leaves_arrays=True):
            sums /= float(forest.n_trees)
        return sums
    walker = backend.walker(forest, X)

    def predict(chunk: Array) -> Array:
        sums = backend.xp.zeros((chunk.shape[0], forest.n_outputs), dtype=backend.xp.float64)
        walker.add_leaves(chunk, slice(0, forest.n_trees), None, sums)
        sums /= float(forest.n_trees)
        return sums

    return in_chunks(backend, forest, X, predict, forest.n_outputs, "float64")


def find_leaves(backend: Backend, forest: Forest, X: Array) -> Array:
    """The number, within its tree, of the leaf that each row reaches: (n_rows, n_trees) int32."""
    if len(groups := backend.tree_groups(forest, X)) == 1:
        return _find_leaves(backend, forest, X)
    leaves = _result(backend, X, forest.n_trees, "int32")
    for trees in groups:
        with backend.scratch(leaves_arrays=not is_on_host(X)):
            leaves[:, trees] = _find_leaves(backend, _part(forest, trees), X)
    return leaves


def _find_leaves(backend: Backend, forest: Forest, X: Array) -> Array:
    step = backend.walker(forest, X, numbers_leaves=True).find_leaves
    return in_chunks(backend, forest, X, step, forest.n_trees, "int32")


def out_of_bag_prediction(
    backend: Backend,
    forest: Forest,
    X: Array,
    bootstrap: CountingSampler,
    seed: int,
    most_counts: int | None = None,
) -> Array:
    """Like `mean_prediction` of the training rows, each from only the trees that did not draw it.

    The result is on the host, with NaN for a row that every tree drew. `most_counts` lowers how
    many counts of draws are held at a time.
    """
    has_room = len(backend.tree_groups(forest, X)) == 1 and _has_room_for_rows(backend, forest, X)
    if has_room:
        n_counts = min(_COUNTS_AT_ONCE, most_counts or _COUNTS_AT_ONCE)
        sums, n_trees_out = _out_of_bag_sums(backend, forest, X, bootstrap, seed, n_counts)
    else:
        sums, n_trees_out = _streamed_out_of_bag_sums(backend, forest, X, bootstrap, seed)
    sums[n_trees_out == 0] = np.nan
    sums /= np.maximum(n_trees_out, 1, out=n_trees_out)[:, None]
    return sums


def _has_room_for_rows(backend: Backend, forest: Forest, X: Array) -> bool:
    """Whether X, and the sums and counts of all its rows, fit beside the laid-out forest."""
    if backend.device_name == "cpu":
        return True
    backend.walker(forest, X)
    n_copies = is_on_host(X) + (isinstance(X, np.ndarray) and np.isfortran(X))
    n_counts = min(forest.n_trees, max(1, _COUNTS_AT_ONCE // X.shape[0]))
    per_row = n_copies * row_bytes(X) + 8 * forest.n_outputs + 16 + 9 * n_counts
    return bool(X.shape[0] * per_row <= backend.free_bytes())


def _out_of_bag_sums(
    backend: Backend, forest: Forest, X: Array, bootstrap: CountingSampler, seed: int, n_counts: int
) -> tuple[Array, Array]:
    """For each row, on the host: what the trees that left it out add up to, and their number."""
    xp, n_rows = backend.xp, X.shape[0]
    walker = backend.walker(forest, X)
    with backend.scratch():
        chunks = runs(n_rows, backend.rows_per_chunk(forest, X), backend.workers.n_threads)
        if not (isinstance(X, MatrixView) and backend.device_name == "cpu"):
            X = backend.to_device(X)
        sums = xp.zeros((n_rows, forest.n_outputs), dtype=xp.float64)
        n_trees_out = xp.zeros(n_rows, dtype=xp.int64)

        def add_trees(trees: slice) -> None:
            tree_keys = keys.tree_keys(seed, trees.start, trees.stop)
            n_threads = max(1, backend.workers.n_threads)
            shares = [tree_keys[share] for share in runs(len(tree_keys), len(tree_keys), n_threads)]
            counts = backend.workers.map(lambda share: bootstrap.counts(backend, share), shares)

            def add_chunk(rows: slice) -> None:
                chunk_counts = xp.concat([share[:, rows] for share in counts])
                walker.add_leaves(X[rows, :], trees, chunk_counts, sums[rows, :])
                n_trees_out[rows] += xp.count_nonzero(chunk_counts == 0, axis=0)

            backend.workers.map(add_chunk, chunks)

        for trees in runs(forest.n_trees, n_counts // n_rows):
            add_trees(trees)
        return backend.to_host(sums), backend.to_host(n_trees_out)


def _streamed_out_of_bag_sums(
    backend: Backend, forest: Forest, X: Array, bootstrap: CountingSampler, seed: int
) -> tuple[Array, Array]:
    """The same, where the device holds only some trees and some rows at a time."""
    host, n_rows = backend.on_host(), X.shape[0]
    sums, n_trees_out = np.zeros((n_rows, forest.n_outputs)), np.zeros(n_rows, dtype=np.int64)

    def add_group(part: Forest, tree_keys: Array) -> None:
        for trees in runs(part.n_trees, min(_FLAGS_AT_ONCE, host.free_bytes() // 2) // n_rows):
            is_drawn = np.empty((trees.stop - trees.start, n_rows), dtype=bool)
            for flags, key in zip(is_drawn, tree_keys[trees, None], strict=True):
                flags[:] = host.to_host(bootstrap.counts(host, key))[0]
                n_trees_out[:] += ~flags
            _add_trees(backend, part, X, sums, trees, is_drawn)

    for group in backend.tree_groups(forest, X):
        add_group(_part(forest, group), keys.tree_keys(seed, group.start, group.stop))
    return sums, n_trees_out


def _add_trees(
    backend: Backend,
    forest: Forest,
    X: Array,
    sums: Array,
    trees: slice | None = None,
    is_drawn: Array | None = None,
) -> None:
    """Go on with sums that may be on the host, so that trees are still added one by one."""
    walker, trees = backend.walker(forest, X), trees or slice(0, forest.n_trees)

    def add_chunk(rows: slice) -> None:
        chunk, totals, counts = backend.to_device(X[rows, :]), backend.to_device(sums[rows]), None
        if is_drawn is not None:
            counts = backend.to_device(is_drawn[:, rows].astype(np.int32))
        walker.add_leaves(chunk, trees, counts, totals)
        if is_on_host(sums):
            sums[rows] = backend.to_host(totals)

    with backend.scratch():
        backend.workers.map(add_chunk, runs(X.shape[0], backend.rows_per_chunk(forest, X)))


def _part(forest: Forest, trees: slice) -> Forest:
    """Some of the trees. Their device copy goes when they do."""
    is_all = trees.stop - trees.start == forest.n_trees
    return forest if is_all else trees_between(forest, trees.start, trees.stop)


def _result(backend: Backend, X: Array, n_columns: int, dtype: str) -> Array:
    xp = np if is_on_host(X) else backend.xp
    with backend.scratch(leaves_arrays=True):
        return xp.zeros((X.shape[0], n_columns), dtype=getattr(xp, dtype))


def in_chunks(
    backend: Backend,
    forest: Forest,
    X: Array,
    step: Callable[[Array], Array],
    n_columns: int,
    dtype: str,
) -> Array:
    on_host = is_on_host(X)
    chunks = runs(X.shape[0], backend.rows_per_chunk(forest, X), backend.workers.n_threads)

    def run(rows: slice) -> Array:
        found = step(backend.to_device(X[rows, :]))
        return backend.to_host(found) if on_host else found

    def fill(rows: slice) -> None:
        result[rows, :] = run(rows)

    with backend.scratch(leaves_arrays=not on_host):
        if len(chunks) == 1 and not backend.workers.n_threads:
            return run(chunks[0])
        xp = np if on_host else backend.xp
        result = xp.empty((X.shape[0], n_columns), dtype=getattr(xp, dtype))
        backend.workers.map(fill, chunks)
        return result
