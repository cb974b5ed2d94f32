"""The finished batches of a fit, and the room that they leave for those in flight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuforest.backends.host_memory import UNASKED_BYTES
from gpuforest.backends.protocol import Backend
from gpuforest.core.forest import Forest
from gpuforest.core.records import Rules, Target


def most_splits(n_entries: int, rules: Rules) -> int:
    return min(n_entries // rules.min_rows_leaf, 1 << min(rules.max_depth, 31))


class Batches:
    """Threads wait their turn where memory does not hold a batch for each.

    Until a tree is finished, each is expected to be as large as the rules allow.
    """

    def __init__(
        self, backend: Backend, n_rows: int, n_entries: int, target: Target, rules: Rules
    ) -> None:
        self._backend, self._sizes, self._aim = backend, (n_rows, n_entries), (target, rules)
        self._n_splits = most_splits(n_entries, rules)
        self._finished: dict[int, Forest] = {}  # by first tree
        self._changed = threading.Condition()
        self._n_in_flight = self._kept_bytes = 0
        self._room: int | None = None

    @contextmanager
    def in_flight(self, n_trees: int) -> Iterator[bool]:
        """Wait for room. Gives whether the batch is sure to have the memory to itself."""
        with self._changed:
            if self._room is None and self._is_worth_asking(n_trees):
                self._room = self._backend.free_bytes() + self._kept_bytes
            while self._n_in_flight and not self._holds(self._n_in_flight + n_trees):
                self._backend.workers.check()
                self._changed.wait(0.25)
            self._n_in_flight += n_trees
            is_alone = self._backend.workers.n_threads <= 1 or self._room == 0
        try:
            yield is_alone
        finally:
            with self._changed:
                self._n_in_flight -= n_trees
                self._changed.notify_all()

    def add(self, first_tree: int, batch: Forest) -> None:
        with self._changed:
            if self._room is not None:
                n_splits = int(np.diff(batch.leaf_start).max())
                self._n_splits = max(n_splits, self._n_splits if self._finished else 0)
            self._finished[first_tree] = batch
            self._kept_bytes += batch.n_bytes
        # Joining copies the trees, and a batch takes up to half of what was free at the start.
        if self._backend.holds(batch) and self._kept_bytes > self._backend.free_bytes():
            self._move_to_host()

    def make_room(self, was_alone: bool) -> bool:
        """After a batch ran out of memory: whether another try could find more."""
        if was_alone:
            return self._move_to_host()
        with self._changed:
            self._room = 0  # one batch at a time from here on
        return True

    def joined(self) -> Forest:
        return self._backend.join([self._finished[first] for first in sorted(self._finished)])

    def _move_to_host(self) -> bool:
        held = [first for first, batch in self._finished.items() if self._backend.holds(batch)]
        for first in held:
            self._kept_bytes -= self._finished[first].n_bytes
            self._finished[first] = self._backend.evicted(self._finished[first])
        return bool(held)

    def _is_worth_asking(self, n_trees: int) -> bool:
        n_threads = self._backend.workers.n_threads
        return n_threads > 1 and n_threads * n_trees * self._tree_bytes() > UNASKED_BYTES

    def _holds(self, n_trees: int) -> bool:
        return self._room is None or n_trees * self._tree_bytes() + self._kept_bytes <= self._room

    def _tree_bytes(self) -> int:
        return self._backend.tree_bytes(*self._sizes, self._n_splits, *self._aim).most
