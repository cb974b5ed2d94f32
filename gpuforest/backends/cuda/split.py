"""Split the nodes of a level. Specification: backends/array/split.py

    tiny     set aside; when nothing else is open, one warp finishes each subtree
    small    one block of about a warp    } split_medium.cu: ranges, histograms, scan and
    medium   one block                    } partition fused
    large    several blocks, one kernel of split_large.cu per step

Nodes and splits stay on the device. The host reads a few counters per level.
"""

from types import SimpleNamespace
from typing import NamedTuple

from gpuforest.backends.array.weigh import has_real_weights
from gpuforest.backends.cuda.histograms import (
    Block,
    block_for,
    histogram_words,
    most_shared_bytes,
    shared_words,
)
from gpuforest.backends.cuda.launch import Kernels, Packed
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.structs import NO_RANKING, levels_struct, table_struct
from gpuforest.backends.cuda.tuning import THREADS, Tuning, n_blocks
from gpuforest.core import records
from gpuforest.core.elementwise import Array
from gpuforest.core.keys import orders_of
from gpuforest.core.records import LOOKS_PER_CANDIDATE, Bag, Level, Rules, Splits, Table, Target
from gpuforest.core.sparse import SparseMatrix

_COUNTER_STRIDE = 32
_STATE_BYTES, _CANDIDATE_BYTES, _RANGE_BYTES = 128, 32, 12  # split_large.cu asserts these
_TINY_WARPS = 4


class Counters(NamedTuple):
    """As `Counter` in growth.cuh. All but the first two start from 0 at each level."""

    n_splits: int
    n_tiny: int
    n_shortfalls: int
    n_children: int
    n_small: int
    n_medium: int
    n_large: int
    n_chunks: int


class Fused(NamedTuple):
    """`split_medium` as it is compiled and launched for one size of node."""

    kernels: Kernels
    block: Block


def _defines(table: Table, bag: Bag, rules: Rules) -> dict[str, int]:
    """Those of growth.cuh."""
    return {
        "CRITERION": rules.criterion,
        "RANDOM_CUTS": int(rules.random_cuts),
        "SPARSE": int(isinstance(table.codes, SparseMatrix)),
        "CATEGORIES": int(bag.ranking is not None),
        "WEIGHTED_FEATURES": int(bag.feature_orders is not None),
    }


class Grower:
    """See `backends/protocol.py`."""

    def __init__(
        self, runtime: Runtime, tuning: Tuning, table: Table, target: Target, bag: Bag, rules: Rules
    ) -> None:
        self._runtime, self._tuning, self._rules = runtime, tuning, rules
        defines = _defines(table, bag, rules)

        def fused(is_small: bool) -> Fused:
            block = block_for(tuning, runtime.limits, rules, target.n_classes, is_small)
            own = {"SPILLS": int(block.n_spill > 0), "MIN_BLOCKS": tuning.medium_blocks}
            return Fused(Kernels(runtime, "split_medium.cu", **defines, **own), block)

        self._tiny = Kernels(runtime, "split_tiny.cu", **defines, MIN_BLOCKS=tuning.tiny_blocks)
        self._small, self._medium = fused(is_small=True), fused(is_small=False)
        self._large = Kernels(runtime, "split_large.cu", **defines)
        self._has_real_weights = has_real_weights(target, bag)
        n_positions = bag.entries.shape[0]
        n_pooled = table.n_features if bag.feature_pool is None else bag.feature_pool.shape[1]
        # Large nodes look at no more features than they want, until one of them falls short.
        self._n_looks = min(rules.max_features, n_pooled)
        self._max_looks = min(LOOKS_PER_CANDIDATE * rules.max_features, n_pooled)
        self._words_each = histogram_words(rules, target.n_classes, 2**31)
        node_bytes = 4 * self._words_each * rules.max_features
        self._medium_rows = min(
            max(tuning.medium_rows, n_positions * node_bytes // tuning.large_histogram_bytes),
            2**31 - 1,
        )
        self._allocate(table, target, bag, n_pooled)

    def _allocate(self, table: Table, target: Target, bag: Bag, n_pooled: int) -> None:
        """What lasts for all levels, and the struct that hands it to each kernel."""
        runtime, rules, xp = self._runtime, self._rules, self._runtime.xp
        n_positions = bag.entries.shape[0]
        max_splits = min(n_positions, bag.n_trees << min(rules.max_depth, 32))
        self._splits = records.allocate(xp, records.SPLITS_DTYPES, max_splits)
        self._counters = xp.zeros(len(Counters._fields) * _COUNTER_STRIDE, dtype="int32")
        orders, n_orders = orders_of(bag.feature_orders, n_pooled)
        growth = SimpleNamespace(
            table=table_struct(table),
            target=target,
            bag=bag,
            rules=rules,
            orders=runtime.to_device(orders),
            n_orders=n_orders,
            n_pooled=n_pooled,
            staged=xp.empty((n_positions, 4), dtype="uint32"),
            splits=self._splits,
            tiny=records.allocate(xp, records.LEVEL_DTYPES, min(n_positions // 2, max_splits)),
            tiny_rows=self._tuning.tiny_rows,
            counters=self._counters,
            levels=levels_struct(table.categories and table.categories.levels),
            place=table.categories and table.categories.place,
            shift=table.categories and table.categories.shift,
            ranking=bag.ranking or NO_RANKING,
        )
        self._growth = self._medium.kernels.pack("Growth", growth)

    def split_level(self, level: Level) -> Level:
        xp, tuning, n_nodes = self._runtime.xp, self._tuning, level.n_nodes
        kernels = self._medium.kernels
        children = records.allocate(xp, records.LEVEL_DTYPES, 2 * n_nodes)
        nodes, outlet = (kernels.pack("Level", x) for x in (level, children))
        queues = xp.empty((3, n_nodes), dtype="int32")
        first_chunk = xp.empty(n_nodes, dtype="int32")
        self._counters[2 * _COUNTER_STRIDE :].fill(0)
        sizes = tuning.small_rows, self._medium_rows, tuning.chunk_rows
        arguments = self._growth, nodes, n_nodes, *sizes, queues, first_chunk
        kernels.launch("queue_nodes", n_blocks(n_nodes), THREADS, *arguments)

        queued = self._read_counters()
        if queued.n_large:
            retries = self._split_large(nodes, queues[2], first_chunk, queued, outlet)
        self._split_fused(self._medium, nodes, queues[1, : queued.n_medium], outlet)
        self._split_fused(self._small, nodes, queues[0, : queued.n_small], outlet)

        done = self._read_counters()
        if done.n_shortfalls:
            return self._retry(level, retries[: done.n_shortfalls], children, outlet)
        return records.head(children, done.n_children)

    def splits(self) -> Splits:
        n_tiny = self._read_counters().n_tiny
        grid = n_blocks(n_tiny, _TINY_WARPS)
        self._tiny.launch("split_tiny", grid, 32 * _TINY_WARPS, self._growth, n_tiny)
        self._counters[_COUNTER_STRIDE:].fill(0)
        return records.head(self._splits, self._read_counters().n_splits)

    def _read_counters(self) -> Counters:
        return Counters(*self._runtime.to_host(self._counters)[::_COUNTER_STRIDE].tolist())

    def _split_fused(
        self, fused: Fused, nodes: Level | Packed, queue: Array, outlet: Packed
    ) -> None:
        (kernels, block), grid, spill = fused, queue.size, None
        if grid == 0:
            return
        if block.n_spill:
            affordable = max(1, self._tuning.large_histogram_bytes // (4 * block.n_spill))
            grid = min(grid, affordable, 8 * self._runtime.limits.n_multiprocessors)
            spill = self._runtime.xp.empty(grid * block.n_spill, dtype="uint32")
        room = block.n_shared, spill, block.n_spill
        arguments = self._growth, nodes, queue, queue.size, *room, outlet
        kernels.launch(
            "split_medium", grid, block.n_threads, *arguments, shared_bytes=block.shared_bytes
        )

    def _split_large(
        self, nodes: Packed, queue: Array, first_chunk: Array, queued: Counters, outlet: Packed
    ) -> Array:
        """Returns the list that the kernels fill with nodes that need more looks."""
        xp, tuning, kernels, growth = self._runtime.xp, self._tuning, self._large, self._growth
        n_nodes, n_chunks, n_threads = queued.n_large, queued.n_chunks, tuning.large_threads
        n_candidates = n_nodes * self._rules.max_features
        fields = SimpleNamespace(
            level=nodes,
            queue=queue,
            first_chunk=first_chunk,
            chunk_rows=tuning.chunk_rows,
            chunk_owner=xp.empty(n_chunks, dtype="int32"),
            states=xp.empty(n_nodes * _STATE_BYTES, dtype="uint8"),
            n_looks=self._n_looks,
            ranges=xp.empty(n_nodes * self._n_looks * _RANGE_BYTES, dtype="uint8"),
            candidates=xp.empty(n_candidates * _CANDIDATE_BYTES, dtype="uint8"),
            histograms=xp.zeros(n_candidates * self._words_each, dtype="uint32"),
        )
        large, retries = kernels.pack("Large", fields), xp.empty(n_nodes, dtype="int32")
        room = min(tuning.large_shared_bytes, most_shared_bytes(tuning, self._runtime.limits))
        n_shared = shared_words(self._rules, self._words_each, room)

        kernels.launch("open_large", n_nodes, 64, large)
        kernels.launch("measure_large", n_chunks, n_threads, growth, large)
        if self._has_real_weights:
            kernels.launch("total_large", n_chunks, n_threads, growth, large)
        kernels.launch("choose_large", n_nodes, 32, growth, large, retries)
        arguments, n_bytes = (growth, large, n_shared), 4 * n_shared
        kernels.launch("histogram_large", n_chunks, n_threads, *arguments, shared_bytes=n_bytes)
        kernels.launch("scan_large", n_nodes, n_threads, growth, large)
        kernels.launch("partition_large", n_chunks, n_threads, growth, large)
        kernels.launch("close_large", n_nodes, 32, growth, large, outlet)
        return retries

    def _retry(self, level: Level, retries: Array, children: Level, outlet: Packed) -> Level:
        """Deal with the large nodes that found too few varying features, and finish the level."""
        if self._n_looks == self._max_looks:  # `split_medium` looks on for as long as it takes
            self._split_fused(self._medium, level, retries, outlet)
        else:
            self._n_looks = self._max_looks
            arguments = self._growth, level, retries, retries.size, outlet
            self._large.launch("reopen_large", n_blocks(retries.size), THREADS, *arguments)
        return records.head(children, self._read_counters().n_children)
