"""A bootstrap that draws equally many rows from every class (Chen, Liaw and Breiman, 2004)."""

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.engine.sampling import Bootstrap


class BalancedBootstrap:
    """From each class, `n_draws / n_rows` times as many rows as the smallest class has.

    `labels` number the classes from 0, without gaps. Within its class, a row's chance is in
    proportion to its weight.
    """

    def __init__(self, labels: Array, n_draws: int, weights: Array | None = None) -> None:
        sizes, by_class = np.bincount(labels), np.argsort(labels, stable=True)
        self.n_draws_each = max(1, round(int(sizes.min()) * n_draws / len(labels)))
        self._bootstraps = [
            Bootstrap(len(rows), self.n_draws_each, None if weights is None else weights[rows])
            for rows in np.split(by_class, np.cumsum(sizes[:-1]))
        ]
        self.n_entries = sum(bootstrap.n_entries for bootstrap in self._bootstraps)
        self._places = np.empty_like(by_class)
        self._places[by_class] = np.arange(len(labels))

    def counts(self, backend: Backend, tree_keys: Array) -> Array:
        """How often each tree draws each row, as (n_trees, n_rows) int32."""
        xp, draw_keys = backend.xp, keys.derive_for(tree_keys, keys.ROW_DRAWS)
        of_classes = [
            bootstrap.counts(backend, keys.derive_for(draw_keys, label))
            for label, bootstrap in enumerate(self._bootstraps)
        ]
        places = backend.to_device(self._places)
        return backend.to_device(xp.take(xp.concat(of_classes, axis=1), places, axis=1))

    def entries(self, backend: Backend, tree_keys: Array) -> tuple[Array, Array]:
        return backend.list_entries(self.counts(backend, tree_keys))
