"""Count the leaves that rows share. Specification: backends/array/neighbours.py"""

from types import SimpleNamespace
from typing import Any

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS
from gpuforest.core.elementwise import Array
from gpuforest.core.neighbours import LeafRows, Peers

_SCRATCH_BYTES = 2**30


def count_shared(runtime: Runtime, members: LeafRows, leaves: Array) -> Array:
    counts = runtime.xp.zeros((len(leaves), members.n_rows), dtype="int32")
    arguments = members, runtime.to_device(leaves), counts
    Kernels(runtime, "neighbours.cu").launch("count_shared", len(leaves), THREADS, *arguments)
    return counts


def nearest_keys(runtime: Runtime, members: LeafRows, leaves: Array, k: int) -> Array:
    found = runtime.xp.empty((len(leaves), k), dtype="int64")
    _launch_meeting(runtime, "nearest_keys", members, leaves, k, found)
    return found


def sum_squares(
    runtime: Runtime, members: LeafRows, leaves: Array, first: int, peers: Peers
) -> Array:
    sums = runtime.xp.empty(len(leaves), dtype="int64")
    _launch_meeting(runtime, "sum_squares", members, leaves, first, peers, sums)
    return sums


def _launch_meeting(
    runtime: Runtime, name: str, members: LeafRows, leaves: Array, *others: Any
) -> None:
    """On as many blocks as keep the device busy and have room for a count of every row."""
    affordable = min(_SCRATCH_BYTES, runtime.free_bytes() // 2) // (8 * members.n_rows)
    grid = max(1, min(len(leaves), 4 * runtime.limits.n_multiprocessors, affordable))
    xp, shape = runtime.xp, (grid, members.n_rows)
    scratch = SimpleNamespace(
        counts=xp.zeros(shape, dtype="int32"), met=xp.empty(shape, dtype="int32")
    )
    arguments = members, runtime.to_device(leaves), len(leaves), scratch, *others
    Kernels(runtime, "neighbours.cu").launch(name, grid, THREADS, *arguments)
