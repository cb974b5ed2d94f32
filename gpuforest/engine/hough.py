"""The votes of a Hough forest's leaves. Positions and offsets are (row, column), in pixels."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.predict import leaf_cells
from gpuforest.backends.array.primitives import Segments, flat, pick, scatter_add, true_places
from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Forest, Scaling
from gpuforest.core.windows import Windows
from gpuforest.engine.predict import find_leaves

_UNIT = 2.0**-36  # of a vote. Sums are integers, so a map is the same on every device
_WALKS_AT_ONCE, _VOTES_AT_ONCE = 2**18, 2**21


class Ballots(NamedTuple):
    """The distinct offsets of each leaf's object patches, leaf after leaf."""

    n_offsets: Array  # (n_leaves,) int32
    offset: Array  # (n_offsets, 2) int32; the patch's centre less the object's
    n_patches: Array  # (n_offsets,) int32


def collect_ballots(backend: Backend, forest: Forest, objects: Array, offsets: Array) -> Ballots:
    """From the host rows and int32 offsets of the object patches."""
    distinct, kind = np.unique(offsets, axis=0, return_inverse=True)
    leaves = find_leaves(backend, forest, objects) + forest.leaf_start[:-1]
    pairs, counts = np.unique(leaves * len(distinct) + kind.reshape(-1, 1), return_counts=True)
    n_offsets = np.bincount(pairs // len(distinct), minlength=forest.n_leaves)
    parts = n_offsets, distinct[pairs % len(distinct)], counts
    return Ballots(*(x.astype(np.int32) for x in parts))


def object_shares(forest: Forest) -> Array:
    """Each leaf's share of class 1, on the host."""
    start, label, share = leaf_cells(forest.on_host())
    return np.add.reduceat(share * label, start[:-1])


class _Box:
    """Adds up votes on a device, in a map with room for those that fall outside the image."""

    def __init__(
        self, backend: Backend, forest: Forest, ballots: Ballots, shape: tuple[int, int]
    ) -> None:
        # An offset longer than the image misses it, however long it is.
        offset = np.clip(as_int(ballots.offset), np.negative(shape), shape)
        self.backend, self.shape, self.margin = backend, shape, np.abs(offset).max(axis=0).tolist()
        self.height, self.width = (n + 2 * x for n, x in zip(shape, self.margin, strict=True))
        leaf = np.repeat(np.arange(forest.n_leaves), ballots.n_offsets)
        share = object_shares(forest)[leaf] / np.bincount(leaf, ballots.n_patches)[leaf]
        amount = as_int(np.rint(share * ballots.n_patches / (forest.n_trees * _UNIT)))
        first = np.cumsum(ballots.n_offsets, dtype=np.int64) - ballots.n_offsets
        step = (self.margin - offset) @ [self.width, 1]
        arrays = forest.leaf_start[:-1], as_int(ballots.n_offsets), first, step, amount
        self._roots, self._sizes, self._first, self._step, self._amount = map(
            backend.to_device, arrays
        )

    def add(self, sums: Array, leaves: Array, row: Array, column: Array) -> None:
        """The votes of the patches centred at these pixels, from their (n, n_trees) leaves."""
        xp, leaf = self.backend.xp, flat(leaves + self._roots)
        voters = true_places(pick(self._sizes, leaf) > 0)
        if not voters.shape[0]:
            return
        leaf, origin = (
            pick(leaf, voters),
            pick(row * self.width + column, voters // leaves.shape[1]),
        )
        sizes = pick(self._sizes, leaf)
        ends = xp.cumulative_sum(sizes)
        marks = xp.arange(0, int(ends[-1]) + _VOTES_AT_ONCE, _VOTES_AT_ONCE)
        cuts = np.unique(self.backend.to_host(xp.searchsorted(ends, marks, side="right"))).tolist()
        for some in map(slice, cuts[:-1], cuts[1:]):
            self.backend.workers.check()
            votes = Segments.of_sizes(sizes[some])
            vote = votes.count_from(pick(self._first, leaf[some]))
            cell = votes.spread(origin[some]) + pick(self._step, vote)
            sums += scatter_add(sums.shape[0], cell, pick(self._amount, vote))

    def empty(self) -> Array:
        return self.backend.xp.zeros(self.height * self.width, dtype=self.backend.xp.int64)

    def result(self, sums: Array) -> Array:
        (top, left), (height, width) = self.margin, self.shape
        whole = self.backend.to_host(sums).reshape(self.height, self.width)
        return whole[top : top + height, left : left + width] * _UNIT


def votes_of_patches(
    backend: Backend,
    forest: Forest,
    ballots: Ballots,
    X: Array,
    positions: Array,
    shape: tuple[int, int],
) -> Array:
    """The host map of the rows of a host X, centred at int64 positions within the shape."""
    leaves = find_leaves(backend, forest, X)
    with backend.scratch():
        box = _Box(backend, forest, ballots, shape)
        sums = box.empty()
        box.add(sums, *map(backend.to_device, (leaves, *np.ascontiguousarray(positions.T))))
        return box.result(sums)


def votes_of_image(
    backend: Backend, forest: Forest, ballots: Ballots, image: Array, patch_shape: tuple[int, ...]
) -> Array:
    """The host map of every patch that fits into a (height, width, n_channels) host image."""
    xp, (height, width, n_channels) = backend.xp, image.shape
    n_lines, n_across = height - patch_shape[0] + 1, width - patch_shape[1] + 1
    if min(n_lines, n_across) < 1:
        return np.zeros((height, width))
    reader = _reading_in_place(forest, patch_shape, width)
    walker = backend.walker(reader, image)
    with backend.scratch():
        box = _Box(backend, forest, ballots, (height, width))
        pixels = backend.to_device(np.ascontiguousarray(image).reshape(-1))

        def vote(share: slice) -> Array:
            sums = box.empty()
            for lines in runs(share.stop - share.start, _WALKS_AT_ONCE // (width * forest.n_trees)):
                top, n_taken = share.start + lines.start, lines.stop - lines.start
                # Patches that wrap around the right edge are walked too, and then dropped.
                shape = (n_taken - 1) * width + n_across, reader.n_features
                patches = Windows(pixels[top * width * n_channels :], n_channels, shape)
                fits = true_places(xp.arange(shape[0]) % width < n_across)
                leaves = xp.take(walker.find_leaves(patches), fits, axis=0)
                row, column = top + fits // width, fits % width
                box.add(sums, leaves, row + patch_shape[0] // 2, column + patch_shape[1] // 2)
            return sums

        first, *others = backend.workers.map(
            vote, runs(n_lines, n_lines, backend.workers.n_threads)
        )
        return box.result(sum(others, first))


def _reading_in_place(forest: Forest, patch_shape: tuple[int, ...], width: int) -> Forest:
    """The trees, with each feature numbered by its distance from a patch's corner in the image."""
    host, (height, across, n_channels) = forest.on_host(), patch_shape
    assert host.combinations is not None
    line, within = np.divmod(as_int(host.combinations.feature), across * n_channels)
    n_features = ((height - 1) * width + across) * n_channels
    feature = (line * width * n_channels + within).astype(np.int32)
    return host.replaced(
        combinations=host.combinations._replace(feature=feature),
        scaling=Scaling(np.zeros(n_features), np.ones(n_features)),
        n_features=n_features,
    )
