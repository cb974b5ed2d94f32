"""Floats as unsigned integers of the same size and order, which a processor compares sooner.

-inf < ... < -0 < 0 < ... < inf < `nodes.above_all` < the payloads of leaves
"""

from typing import Any

from llvmlite import ir
from numba import types

from gpuforest.backends.numba.instruction import instruction
from gpuforest.backends.numba.lane_type import alike, shaped

ABOVE_ALL = {4: 0xFF800001, 8: (0xFFF << 52 | 1) - 2**64}  # by size; as int64 bits
_FLOATS = {32: types.float32, 64: types.float64}


@instruction(
    None, lambda like, x: (alike(like.dtype, x), like, alike(_FLOATS[like.dtype.bitwidth], x))
)
def ordinal(builder: Any, like: Any, x: Any) -> Any:
    """That of x, rounded to the nearest float of the size that `like` points to."""
    word, top = shaped(like.type.pointee, x), like.type.pointee.width - 1
    bits = builder.bitcast(x, word)
    return builder.xor(bits, builder.or_(builder.ashr(bits, word(top)), word(-(2**top))))


@instruction(None, lambda like, x: (types.float64, like, _FLOATS[like.dtype.bitwidth]))
def rounded(builder: Any, like: Any, x: Any) -> Any:
    """The float whose `ordinal` x gets."""
    return builder.fpext(x, ir.DoubleType())


@instruction(None, lambda a, b: (alike(types.bool_, a), a, a))
def exceeds(builder: Any, a: Any, b: Any) -> Any:
    """For ordinals, or lanes of them, in the size of the first."""
    return builder.icmp_unsigned(">", a, b)


@instruction(None, lambda a, b: (alike(types.bool_, a), a, a))
def ties(builder: Any, a: Any, b: Any) -> Any:
    """As `exceeds`, for equal ones."""
    return builder.icmp_unsigned("==", a, b)
