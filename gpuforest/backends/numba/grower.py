"""What one thread keeps while it grows a batch of trees."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest.backends.numba.encode import code_strides
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.scratch import gathered_codes, node_scratch
from gpuforest.backends.numba.sparse import sparse_frame
from gpuforest.backends.numba.split import split_nodes
from gpuforest.backends.numba.weigh import or_empty, target_frame
from gpuforest.backends.workers import Workers
from gpuforest.core import records
from gpuforest.core.categories import Ranking
from gpuforest.core.criteria import ENTROPY, GINI
from gpuforest.core.elementwise import Array
from gpuforest.core.keys import orders_of
from gpuforest.core.records import Bag, Level, Room, Rules, Splits, Table, Target
from gpuforest.core.sparse import SparseMatrix

_LOGGED_SUBTREES = 4  # the log of splits is emptied before it could hold more than this many
_STEADY_SUBTREES = 16  # room for a node of more rows than this many shrinks as the nodes do


def tree_bytes(n_rows: int, n_entries: int, n_splits: int, target: Target, rules: Rules) -> Room:
    """The peak of drawing the rows, of splitting the root, and of assembling the tree."""
    drawing = 4 * n_rows + 8 * n_entries
    per_entry = 32 + 4 * (rules.criterion in (GINI, ENTROPY))
    if target.values is None and target.row_weights is None:
        per_entry -= 8
    buffers = 2 * gathered_codes(n_entries) + 45 * min(n_entries, 2**19)
    assembling = 13 * n_entries + (110 if target.values is None else 130) * n_splits
    return Room(26 * n_entries, max(drawing, per_entry * n_entries + buffers, assembling))


class Grower:
    """See `backends/protocol.py`."""

    def __init__(
        self,
        table: Table,
        target: Target,
        bag: Bag,
        rules: Rules,
        workers: Workers,
        subtree_rows: int,
        derived: dict[str, Frame],
    ) -> None:
        self._workers, self._subtree_rows = workers, subtree_rows
        max_splits = min(len(bag.entries), bag.n_trees << min(rules.max_depth, 32))
        log_size = min(max_splits, _LOGGED_SUBTREES * subtree_rows)
        self._splits = records.allocate(np, records.SPLITS_DTYPES, log_size)
        self._is_large = log_size < max_splits or len(bag.entries) > _STEADY_SUBTREES * subtree_rows
        self._log_may_fill = log_size < max_splits
        self._earlier: list[list[Array]] = [[] for _ in self._splits]  # pieces of each column
        self._scratch_for = partial(node_scratch, table, target, bag, rules)
        self._fields = dict(
            target=target_frame(target, bag),
            rules=Frame(**rules._asdict()),
            by_classes=Fixed(rules.criterion in (GINI, ENTROPY)),
            class_criterion=Fixed(ENTROPY if rules.criterion == ENTROPY else GINI),
            random_cuts=Fixed(bool(rules.random_cuts)),
            splits=Frame(**self._splits._asdict()),
            n_splits=np.zeros(1, dtype=np.int64),
            stack=_level_frame(records.allocate(np, records.LEVEL_DTYPES, 64)),
            subtree_rows=subtree_rows,
            stop=workers.stop,
            entries=bag.entries,
            tree_weight=bag.tree_weight,
            **derived,
            **_table_fields(table, bag),
            **_category_fields(table, bag),
        )
        self._make_room(int(np.diff(bag.tree_start).max()))

    def split_level(self, level: Level) -> Level:
        if not self._is_large:
            return self._split(level)
        sizes = (level.stop - level.start).astype(np.int64)
        largest, steady = int(sizes.max()), _STEADY_SUBTREES * self._subtree_rows
        if largest > self._node_rows or self._node_rows > max(steady, 2 * largest):
            self._make_room(max(largest, steady))
        if not self._log_may_fill:
            return self._split(level)
        # A node's split may be followed by the whole subtrees of both children.
        per_run = 2 * self._subtree_rows
        run = (np.cumsum(np.minimum(sizes, per_run)) - 1) // per_run
        children = []
        for start, stop in pairwise([*np.flatnonzero(np.diff(run, prepend=-1)), level.n_nodes]):
            children.append(self._split(records.select(level, slice(start, stop))))
            self._empty_log()
        return records.join(np, children)

    def splits(self) -> Splits:
        if not self._earlier[0]:
            return records.head(self._splits, self._work.n_splits[0])
        for pieces in self._earlier:
            pieces[:] = [np.concatenate(pieces)]
        return Splits._make(pieces[0] for pieces in self._earlier)

    def _split(self, level: Level) -> Level:
        children = records.allocate(np, records.LEVEL_DTYPES, 2 * level.n_nodes)
        n_children = split_nodes(self._work, _level_frame(level), _level_frame(children))
        self._workers.check()
        return records.head(children, n_children)

    def _empty_log(self) -> None:
        for pieces, column in zip(self._earlier, self._splits, strict=True):
            pieces.append(column[: self._work.n_splits[0]].copy())
        self._work.n_splits[0] = 0

    def _make_room(self, node_rows: int) -> None:
        self._work: Any = None  # the old room goes first
        self._work = Frame(**self._fields, **self._scratch_for(node_rows))
        self._node_rows = node_rows


def _level_frame(level: Level) -> Frame:
    return Frame(**level._asdict(), n_nodes=level.n_nodes)


def _table_fields(table: Table, bag: Bag) -> dict[str, Any]:
    n_pooled = table.n_features if bag.feature_pool is None else bag.feature_pool.shape[1]
    orders, n_orders = orders_of(bag.feature_orders, n_pooled)
    is_sparse = isinstance(table.codes, SparseMatrix)
    return {
        "is_sparse": Fixed(is_sparse),
        **(
            {"sparse": sparse_frame(table.codes)}
            if is_sparse
            else {"codes": table.codes, **code_strides(table.codes)}
        ),
        "off_lowest": or_empty(table.off_lowest, np.int64),
        "two_valued": or_empty(table.two_valued, np.int64),
        "n_words": 0 if table.off_lowest is None else table.off_lowest.shape[1],
        "may_vary": np.full(-(-table.n_features // 64), -1, dtype=np.int64),
        "orders": orders,
        "n_orders": n_orders,
        "weighs_features": bag.feature_orders is not None,
        "n_pooled": n_pooled,
        "has_pool": bag.feature_pool is not None,
        "feature_pool": or_empty(bag.feature_pool, np.int32),
    }


def _category_fields(table: Table, bag: Bag) -> dict[str, Any]:
    """Of the same types with and without categories, so that one kernel serves both."""
    if bag.ranking is None or table.categories is None:
        return _NO_CATEGORIES
    return _categories(bag.ranking, *table.categories[:3])


def _categories(ranking: Ranking, levels: Array, place: Array, shift: Array) -> dict[str, Any]:
    return {
        "has_categories": ranking.n_columns > 0,
        "ranking": Frame(**ranking._asdict()),
        "levels": levels,
        "level_stride": levels.shape[1],
        "place": place,
        "shift": shift,
    }


_NO_INTS, _NO_LONGS = np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int64)
_NO_RANKING = Ranking(_NO_INTS, 0, _NO_INTS, _NO_LONGS, _NO_LONGS, _NO_INTS)
_NO_CATEGORIES = _categories(_NO_RANKING, np.empty((0, 0), dtype=np.uint16), _NO_INTS, _NO_INTS)
