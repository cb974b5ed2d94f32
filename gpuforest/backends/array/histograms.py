"""Sums over the left side of every cut of a group of nodes.

There are two ways to the same sums. Where nodes have more rows than bins, rows are added into the
bins, and there is a cut after each bin. Elsewhere rows are sorted by bin, and there is a cut after
each row. Either way the cuts form a matrix, with a line for each look.
"""

from collections.abc import Callable

from gpuforest.backends.array.primitives import (
    Segments,
    flat,
    pick,
    scatter,
    scatter_add,
    sort_with_order,
    true_places,
)
from gpuforest.core.elementwise import Array, as_int

Term = Callable[[Array], Array]


class DenseHistogram:
    """The cut after an empty bin repeats the one before, and so never wins."""

    def __init__(self, nodes: Segments, bins: Array, n_bins: int) -> None:
        xp, self._nodes, self._bins = nodes.xp, nodes, bins
        self.cuts = Segments(xp.arange(nodes.n_segments + 1) * n_bins)  # of each node
        self.bin = (xp.arange(self.cuts.n_elements) % n_bins)[None, :]  # the last on the left
        self.is_cut = None
        self._shape, self._known_cell = (bins.shape[0], self.cuts.n_elements), None

    @property
    def _cell(self) -> Array:
        if self._known_cell is None:
            line = self.cuts.xp.arange(self._shape[0])[:, None] * self.cuts.n_elements
            self._known_cell = self._nodes.spread(line + self.cuts.start) + self._bins
        return self._known_cell

    def left_sums(self, x: Array) -> Array:
        """From an int64 for each row."""
        return self._sums(self._cell, x, 1)[0, ...]

    def class_terms(
        self, term: Term, label: Array, n_classes: int, weight: Array
    ) -> tuple[Array, Array]:
        """The sum over the classes of `term(their weight)`, on the left and on the right."""
        xp, cuts = self.cuts.xp, self.cuts
        left = self._sums(self._cell + label * (self._shape[0] * self._shape[1]), weight, n_classes)
        right = cuts.spread(xp.take(left[:, :1, :], cuts.stop - 1, axis=-1)) - left
        return xp.sum(term(left), axis=0), xp.sum(term(right), axis=0)

    def _sums(self, cell: Array, x: Array, n_layers: int) -> Array:
        xp, (n_looks, n_cuts) = self.cuts.xp, self._shape
        sums = scatter_add(n_layers * n_looks * n_cuts, flat(cell), xp.tile(x, (n_looks,)))
        return self.cuts.running_sum(xp.reshape(sums, (n_layers, n_looks, n_cuts)))


class TwoBinHistogram(DenseHistogram):
    """For one random cut of large nodes, where a masked sum is quicker than a scatter."""

    def __init__(self, nodes: Segments, bins: Array) -> None:
        super().__init__(nodes, bins, 2)
        self._in_first_bin = as_int(bins - 1)  # all ones or none

    def left_sums(self, x: Array) -> Array:
        xp, first = self.cuts.xp, self._nodes.sum(self._in_first_bin & x)
        both = xp.broadcast_to(self._nodes.sum(x), first.shape)
        return xp.reshape(xp.stack([first, both], axis=-1), self._shape)


class RareBinHistogram(DenseHistogram):
    """For two bins, where only the few rows of the second are read, as for one-hot columns."""

    def __init__(self, nodes: Segments, bins: Array) -> None:
        super().__init__(nodes, bins, 2)
        place = true_places(flat(bins != 0))
        look = place // nodes.n_elements
        self._entry = place - look * nodes.n_elements
        self._rare_cell = look * nodes.n_segments + pick(nodes.owner, self._entry)

    def left_sums(self, x: Array) -> Array:
        xp, shape = self.cuts.xp, (self._shape[0], self._nodes.n_segments)
        second = scatter_add(shape[0] * shape[1], self._rare_cell, pick(x, self._entry))
        both = xp.broadcast_to(self._nodes.sum(x), shape)
        return xp.reshape(xp.stack([both - xp.reshape(second, shape), both], axis=-1), self._shape)


class SortedHistogram:
    """Only the cuts after the last row of a bin are real. See `DenseHistogram` for the methods."""

    def __init__(self, nodes: Segments, bins: Array, n_bins: int) -> None:
        xp, first_key = nodes.xp, nodes.owner * n_bins
        self.cuts = nodes
        keys, self.order = sort_with_order(first_key + as_int(bins))
        self.bin = keys - xp.astype(first_key, keys.dtype)
        self.is_cut = xp.zeros(bins.shape, dtype=xp.bool)
        self.is_cut[:, :-1] = keys[:, :-1] != keys[:, 1:]

    def left_sums(self, x: Array) -> Array:
        return self.cuts.running_sum(pick(x, self.order))

    def class_terms(
        self, term: Term, label: Array, n_classes: int, weight: Array
    ) -> tuple[Array, Array]:
        # Moving a row to the left changes the term of its own class only, so the cost is that of
        # the rows, however many classes there are.
        xp, nodes = self.cuts.xp, self.cuts
        keys, place = sort_with_order(pick(nodes.owner * n_classes + label, self.order))
        place += xp.arange(place.shape[0])[:, None] * nodes.n_elements
        classes, weight = Segments.of_equal(keys[0, :]), pick(weight, pick(self.order, place))
        left = classes.running_sum(weight)
        right = classes.spread(left[0, :][classes.stop - 1]) - left

        def running_change(larger: Array, smaller: Array) -> Array:
            change = xp.empty(place.shape[0] * nodes.n_elements, dtype=xp.int64)
            scatter(change, place, term(larger) - term(smaller))
            return nodes.running_sum(xp.reshape(change, place.shape))

        gained, lost = running_change(left, left - weight), running_change(right + weight, right)
        return gained, nodes.spread(gained[0, :][nodes.stop - 1]) - lost


Histogram = DenseHistogram | SortedHistogram
