"""Exact path-dependent Shapley values of a sum of trees. See `core/shap.py`."""

from collections.abc import Hashable

import numpy as np

from gpuforest.backends.array.primitives import exact_float64
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.elementwise import Array
from gpuforest.core.shap import implied_classes
from gpuforest.core.sparse import is_on_host, is_scipy_sparse
from gpuforest.engine.shap_paths import SumOfTrees, trace_paths

_CPU_VALUES, _GPU_VALUES = 2**22, 2**25  # of a chunk of rows, in all parts
_CPU_ROWS = 2**10  # of a chunk, so that its columns stay in the cache
_ROWS_PER_THREAD = 64  # with fewer, threads share out the trees, and each takes all rows


def shapley_values(
    backend: Backend, host: Backend, trees: SumOfTrees, X: Array, name: Hashable
) -> tuple[Array, Array]:
    """The (n_rows, n_features, n_outputs) values, where X is, and the host (n_outputs,) base.

    The CPU backend `host` traces the paths. They are kept with the forest, under a `name` that
    tells its sums apart.
    """
    forest, workers, xp, on_host = trees.forest, backend.workers, backend.xp, is_on_host(X)
    paths, base = forest.cached(("paths", name, type(host)), lambda: trace_paths(host, trees))
    n_rows, n_features = X.shape
    shape = paths.n_parts, paths.n_outputs, n_features
    if backend.device_name == "cpu":
        longest = min(_CPU_ROWS, _CPU_VALUES // int(np.prod(shape)))
    else:
        longest = _GPU_VALUES // int(np.prod(shape))
    shares_trees = n_rows < _ROWS_PER_THREAD * workers.n_threads and paths.n_parts > 1
    of_rows, of_parts = (Workers(), workers) if shares_trees else (workers, Workers())
    shares = runs(paths.n_parts, paths.n_parts, 4 * of_parts.n_threads)

    def fill(rows: slice) -> None:
        chunk = X[rows, :].toarray() if is_scipy_sparse(X) else X[rows, :]
        columns = xp.empty(chunk.shape[::-1], dtype=xp.float64)
        columns[...] = exact_float64(backend.to_device(chunk)).T
        sums = xp.zeros((*shape, columns.shape[1]), dtype=xp.float64)
        of_parts.map(lambda parts: backend.add_shapley(prepared, columns, parts, sums), shares)
        total = sums[0, ...]
        for part in range(1, paths.n_parts):
            total += sums[part, ...]
        for classes in implied_classes(forest):
            for label in range(classes.start + 1, classes.stop):
                total[classes.start, ...] -= total[label, ...]
        found = backend.to_host(total) if on_host else total
        values[rows, ...] = result_xp.permute_dims(found, (2, 1, 0))

    with backend.scratch(leaves_arrays=not on_host):
        key = "paths", name, type(backend), backend.device_name
        prepared = forest.cached(key, lambda: backend.prepare_paths(paths))
        result_xp = np if on_host else xp
        values = result_xp.empty((n_rows, n_features, paths.n_outputs), dtype=result_xp.float64)
        of_rows.map(fill, runs(n_rows, longest, of_rows.n_threads))
    return values, base.copy()
