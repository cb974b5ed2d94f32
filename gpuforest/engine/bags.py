"""Which rows the trees of a fitted forest drew, whatever their samplers."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.records import ROW_MASK
from gpuforest.engine.sampling import AllRows, RowSampler


class Bags(NamedTuple):
    """What it takes to draw every tree's rows again."""

    seed: int
    n_rows: int
    samplers: list[tuple[range, RowSampler]]  # the trees of each, in order
    first_tree: int = 0  # its number in `samplers`, for a forest that is a part of a larger one

    @property
    def are_full(self) -> bool:
        """Whether no tree had a chance to leave a row out."""
        return all(isinstance(sampler, AllRows) for _, sampler in self.samplers)

    def counts(self, backend: Backend, trees: slice) -> Array:
        """How often these trees drew each row, as (n_trees, n_rows) int32 on the device."""
        parts, trees = [], slice(trees.start + self.first_tree, trees.stop + self.first_tree)
        for own, sampler in self.samplers:
            first, stop = max(own.start, trees.start), min(own.stop, trees.stop)
            if first < stop:
                parts.append(self._counts(backend, sampler, keys.tree_keys(self.seed, first, stop)))
        return parts[0] if len(parts) == 1 else backend.xp.concat(parts)

    def _counts(self, backend: Backend, sampler: RowSampler, tree_keys: Array) -> Array:
        if hasattr(sampler, "counts"):
            return sampler.counts(backend, tree_keys)
        entries, tree_start = sampler.entries(backend, tree_keys)
        entries, tree = (
            backend.to_host(entries),
            np.arange(len(tree_keys)).repeat(np.diff(tree_start)),
        )
        counts = np.zeros((len(tree_keys), self.n_rows), dtype=np.int32)
        counts[tree, entries & ROW_MASK] = entries >> 32
        return backend.to_device(counts)
