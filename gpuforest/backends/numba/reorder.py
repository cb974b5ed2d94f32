"""Bring a vector's flagged lanes to its front, which is how lists are parted without a branch."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuforest.backends.numba.instruction import call, has, instruction
from gpuforest.backends.numba.lane_type import INT32, Lanes, shuffled
from gpuforest.backends.numba.lanes import LANES

_ORDER = ir.VectorType(ir.IntType(8), LANES)
_ORDERS = bytearray(
    lane
    for bits in range(1 << LANES)
    for lane in sorted(range(LANES), key=lambda lane: not bits >> lane & 1)
)


@instruction(None, lambda bits: (Lanes(types.int32, LANES), types.int64))
def flagged_first(builder: Any, bits: Any) -> Any:
    """The numbers of the lanes whose bits are set, then of the others: 0b0101 -> 0 2 1 3 4 5 6 7"""
    table = builder.module.globals.get("lane_orders")
    if table is None:
        table = cgutils.global_constant(builder, "lane_orders", cgutils.make_bytearray(_ORDERS))
    address = builder.gep(builder.bitcast(table, _ORDER.as_pointer()), [bits])
    return builder.zext(builder.load(address, align=1), ir.VectorType(INT32, LANES))


@instruction(None, lambda vector, order: (vector, vector, order))
def reordered(builder: Any, vector: Any, order: Any) -> Any:
    """`vector[order]`, for integers of 32 or 64 bits."""
    if has("avx512f") or not has("avx2"):  # LLVM finds the one instruction, or there is none
        return _lane_by_lane(builder, vector, order)
    if vector.type.element == INT32:
        return call(builder, "llvm.x86.avx2.permd", vector.type, vector, order)
    # A register holds only the lanes' low halves, or their high ones.
    halves = builder.bitcast(vector, ir.VectorType(INT32, 2 * LANES))
    planes = (shuffled(builder, halves, halves, range(half, 2 * LANES, 2)) for half in (0, 1))
    lows, highs = (reordered(builder, plane, order) for plane in planes)
    paired = [lane + half for lane in range(LANES) for half in (0, LANES)]
    return builder.bitcast(shuffled(builder, lows, highs, paired), vector.type)


def _lane_by_lane(builder: Any, vector: Any, order: Any) -> Any:
    result = vector
    for lane in map(INT32, range(LANES)):
        value = builder.extract_element(vector, builder.extract_element(order, lane))
        result = builder.insert_element(result, value, lane)
    return result
