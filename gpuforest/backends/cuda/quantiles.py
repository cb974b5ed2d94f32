"""Quantiles of the rows that share a query's leaves. Specification: backends/array/quantiles.py"""

from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.tuning import THREADS, n_blocks
from gpuforest.core.elementwise import Array
from gpuforest.core.neighbours import LeafRows, Levels


def quantile_rows(runtime: Runtime, members: LeafRows, leaves: Array, wanted: Levels) -> Array:
    found = runtime.xp.empty((len(leaves), wanted.n_levels), dtype="int32")
    grid = n_blocks(found.size, THREADS // 32)
    arguments = members, runtime.to_device(leaves), len(leaves), wanted, found
    Kernels(runtime, "quantiles.cu").launch("quantile_rows", grid, THREADS, *arguments)
    return found
