"""What a forest says about rows. Results are where X is: on the host or on its device."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.sparse import is_on_host
from gpuforest.engine.sampling import CountingSampler

_COUNTS_AT_ONCE = 2**25


def mean_prediction(backend: Backend, forest: Forest, X: Array) -> Array:
    """The trees' mean class shares or leaf means, as (n_rows, n_outputs) float64."""
    prepared = backend.prepare(forest, X)

    def predict(chunk: Array) -> Array:
        sums = backend.xp.zeros((chunk.shape[0], forest.n_outputs), dtype=backend.xp.float64)
        backend.add_leaves(prepared, chunk, slice(0, forest.n_trees), None, sums)
        sums /= float(forest.n_trees)
        return sums

    return in_chunks(backend, forest, X, predict, forest.n_outputs, "float64")


def find_leaves(backend: Backend, forest: Forest, X: Array) -> Array:
    """The number, within its tree, of the leaf that each row reaches: (n_rows, n_trees) int32."""
    step = partial(backend.find_leaves, backend.prepare(forest, X, numbers_leaves=True))
    return in_chunks(backend, forest, X, step, forest.n_trees, "int32")


def out_of_bag_prediction(
    backend: Backend, forest: Forest, X: Array, bootstrap: CountingSampler, seed: int
) -> Array:
    """Like `mean_prediction` of the training rows, each from only the trees that did not draw it.

    The result is on the host, with NaN for a row that every tree drew.
    """
    xp, n_rows = backend.xp, X.shape[0]
    prepared = backend.prepare(forest, X)
    with backend.scratch():
        chunks = runs(n_rows, backend.rows_per_chunk(forest, X), backend.workers.n_threads)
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
                backend.add_leaves(prepared, X[rows, :], trees, chunk_counts, sums[rows, :])
                n_trees_out[rows] += xp.count_nonzero(chunk_counts == 0, axis=0)

            backend.workers.map(add_chunk, chunks)

        for trees in runs(forest.n_trees, _COUNTS_AT_ONCE // n_rows):
            add_trees(trees)
        divisor = backend.to_host(n_trees_out)[:, None]
        return backend.to_host(sums) / np.where(divisor, divisor, np.nan)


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
