"""Trees of a limited number of leaves, as if the open node of highest gain were always split next.

A node's split does not depend on when it is made, so whole levels are split and the order is
worked out afterwards. A split's *priority* is the least gain on its path from the root, its own
included: every split of a higher priority is made before it. Only those that share the last
priority to get a turn need a queue.

            5                  priorities 5, 2, 3, 2, 2
          /   \\                order      5, 3, 2, 9, 4
         2     3
        / \\
       4   9

Splits that are found later can only push a known one further back. So one that has fallen out of
the best is forgotten at once, and nothing is grown below it.
"""

import heapq
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.split import open_children
from gpuforest.backends.protocol import Backend, MakeGrower
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Bag, Level, Rules, Splits, Table, Target, join, select


class Ranked(NamedTuple):
    """Splits on the host. All are (n_splits,)."""

    number: Array  # int64; its place among all that the backend has made
    tree: Array
    start: Array
    cut: Array
    stop: Array
    gain: Array  # float32
    priority: Array  # float32


class BestFirst:
    """A `Grower` that keeps the backend's to `max_leaves` a tree. Its levels are on the host."""

    def __init__(
        self,
        backend: Backend,
        make_grower: MakeGrower,
        table: Table,
        target: Target,
        bag: Bag,
        rules: Rules,
        max_leaves: int,
    ) -> None:
        self._backend, self._max_splits = backend, max_leaves - 1
        self._rules = rules._replace(max_depth=min(rules.max_depth, self._max_splits))
        self._grower = make_grower(table, target, bag, self._rules)
        self._n_made = 0
        self._best = Ranked(*(np.empty(0, x) for x in ["int64"] + ["int32"] * 4 + ["float32"] * 2))
        self._path_gain = np.float32(np.inf)  # the priority of each open node's parent

    def split_level(self, level: Level) -> Level:
        number, start, cut, gain = self._split_once(level)
        by_start = np.argsort(level.start)
        node = by_start[np.searchsorted(level.start[by_start], start)]
        priority = np.minimum(gain, np.broadcast_to(self._path_gain, level.n_nodes)[node])
        made = Ranked(number, level.tree[node], start, cut, level.stop[node], gain, priority)

        known = join(np, [self._best, made])
        is_best = _are_best(known, self._max_splits)
        self._best = select(known, is_best)
        goes_on = is_best[len(is_best) - len(number) :]
        parents, made = select(level, node[goes_on]), select(made, goes_on)

        children = open_children(parents, made.cut, self._rules)
        by_start = np.argsort(made.start)
        parent = by_start[np.searchsorted(made.start[by_start], children.start, side="right") - 1]
        self._path_gain = made.priority[parent]
        return children

    def splits(self) -> Splits:
        return some_splits(self._backend, self._grower.splits(), self._best.number)

    def _split_once(self, level: Level) -> tuple[Array, ...]:
        """The number, start, cut and gain of the splits of these nodes, but of none below them."""
        # Told that it is on the last level, no backend goes on to finish a subtree.
        last = level._replace(depth=np.full_like(level.depth, self._rules.max_depth - 1))
        pending = Level(*map(self._backend.to_device, last))
        while pending.n_nodes:  # a backend may hand back nodes that need another look
            pending = self._grower.split_level(pending)
        splits, first = self._grower.splits(), self._n_made
        self._n_made = splits.cut.shape[0]
        found = (self._backend.to_host(x)[first:] for x in (splits.start, splits.cut, splits.gain))
        return np.arange(first, self._n_made), *found


def some_splits(backend: Backend, splits: Splits, which: Array) -> Splits:
    """Picked on the host, where it takes no kernels. A split that is left out becomes a leaf."""
    return Splits(*(backend.to_device(backend.to_host(column)[which]) for column in splits))


def _are_best(splits: Ranked, max_splits: int) -> Array:
    """Whether each split is among the first `max_splits` that its tree would make."""
    n_known = np.bincount(splits.tree)
    full = np.flatnonzero(n_known > max_splits)
    if not len(full):
        return np.ones(len(splits.tree), dtype=bool)
    # Floats that are not negative are ordered as their bits are.
    rank = (splits.tree.astype(np.int64) << 32) + (2**31 - 1 - splits.priority.view(np.int32))
    last_rank = np.full(len(n_known), np.iinfo(np.int64).max)
    last_rank[full] = np.sort(rank)[np.cumsum(n_known)[full] - n_known[full] + max_splits - 1]
    is_best = rank <= last_rank[splits.tree]

    n_too_many = np.bincount(splits.tree[is_best]) - max_splits
    tied = np.flatnonzero((rank == last_rank[splits.tree]) & (n_too_many[splits.tree] > 0))
    if len(tied):
        tied = tied[np.argsort(splits.tree[tied])]
        for group in np.split(tied, np.flatnonzero(np.diff(splits.tree[tied])) + 1):
            n_turns = len(group) - n_too_many[splits.tree[group[0]]]
            is_best[group] = False
            is_best[_first_turns(select(splits, group), group, n_turns)] = True
    return is_best


def _first_turns(splits: Ranked, names: Array, n_turns: int) -> list[int]:
    """The names of the splits that a queue makes first.

    Among equal gains, the node of more rows goes first, and then the one further left.
    """
    columns = (x.tolist() for x in (splits.gain, splits.start, splits.cut, splits.stop, names))
    waiting = {
        (start, stop): (-gain, start - stop, start, cut, stop, name)
        for gain, start, cut, stop, name in zip(*columns, strict=True)
    }
    children = {run for *_, a, cut, z, _ in waiting.values() for run in [(a, cut), (cut, z)]}
    queue = sorted(split for run, split in waiting.items() if run not in children)
    made = []
    for _ in range(n_turns):
        *_, start, cut, stop, name = heapq.heappop(queue)
        made.append(name)
        for run in (start, cut), (cut, stop):
            if run in waiting:
                heapq.heappush(queue, waiting[run])
    return made
