"""Floats as unsigned integers of the same size and order, which a processor compares sooner.

-inf < ... < -0 < 0 < ... < inf < `nodes.above_all` < the payloads of leaves
"""

from typing import Any

from llvmlite import ir
from numba import types

from gpuforest.backends.numba.instruction import instruction

ABOVE_ALL = {4: 0xFF800001, 8: (0xFFF << 52 | 1) - 2**64}  # by size; as int64 bits
_FLOATS = {32: types.float32, 64: types.float64}


@instruction(None, lambda like, x: (like.dtype, like, _FLOATS[like.dtype.bitwidth]))
def ordinal(builder: Any, like: Any, x: Any) -> Any:
    """That of x, rounded to the nearest float of the size that `like` points to."""
    word = like.type.pointee
    bits = builder.bitcast(x, word)
    sign = builder.ashr(bits, word(word.width - 1))
    return builder.xor(bits, builder.or_(sign, word(-(2 ** (word.width - 1)))))


@instruction(None, lambda like, x: (types.float64, like, _FLOATS[like.dtype.bitwidth]))
def rounded(builder: Any, like: Any, x: Any) -> Any:
    """The float whose `ordinal` x gets."""
    return builder.fpext(x, ir.DoubleType())


@instruction(None, lambda a, b: (types.bool_, *[a if isinstance(a, types.Integer) else b] * 2))
def exceeds(builder: Any, a: Any, b: Any) -> Any:
    return builder.icmp_unsigned(">", a, b)


@instruction(None, lambda pointer: (types.bool_, pointer))
def holds_ordinals(builder: Any, pointer: Any) -> Any:
    """Or else floats. It is known when compiling."""
    return ir.IntType(1)(isinstance(pointer.type.pointee, ir.IntType))
