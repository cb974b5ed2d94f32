"""Single machine instructions that Numba has no name for. LLVM emits them for any processor.

Those on numbers also work on lanes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuforest.backends.numba.instruction import call, instruction
from gpuforest.backends.numba.lane_type import INT32, alike, common, compare, shaped
from gpuforest.core import elementwise, fixed_point

_INT64, _FLOAT64 = ir.IntType(64), ir.DoubleType()


def _choice(condition: Any, a: Any, b: Any) -> tuple[Any, ...]:
    kind = a if a == b and a == types.int32 else common(a, b)
    kind = alike(getattr(kind, "element", kind), kind, condition)
    return kind, alike(types.bool_, condition), kind, kind


@instruction(elementwise.where, _choice)
def _where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    choice = builder.select(condition, if_true, if_false)
    # Otherwise LLVM may turn it back into a branch, which the data makes unpredictable.
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@instruction(elementwise.as_int, lambda x: (alike(types.int64, x),) * 2)
def _as_int(builder: Any, x: Any) -> Any:
    return x


@instruction(elementwise.as_float, lambda x: (alike(types.float64, x),) * 2)
def _as_float(builder: Any, x: Any) -> Any:
    return x


@instruction(elementwise.float_bits, lambda x: (alike(types.int64, x), alike(types.float64, x)))
def _float_bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, shaped(_INT64, x))


@instruction(
    elementwise.float_from_bits, lambda bits: (alike(types.float64, bits), alike(types.int64, bits))
)
def _float_from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, shaped(_FLOAT64, bits))


@instruction(fixed_point.bit_length, lambda n: (common(n, n),) * 2)
def _bit_length(builder: Any, n: Any) -> Any:
    width = getattr(n.type, "element", n.type).width
    lanes = f"v{n.type.count}" if isinstance(n.type, ir.VectorType) else ""
    n_zeros = call(builder, f"llvm.ctlz.{lanes}i{width}", n.type, n, cgutils.false_bit)
    return builder.sub(n.type(width), n_zeros)


@instruction(None, lambda bits: (types.int64, types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The number of the lowest set bit."""
    return builder.cttz(bits, cgutils.true_bit)


@instruction(None, lambda bits: (types.int64, types.int64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@instruction(None, lambda bits, n: (bits, bits, bits))
def shift_down(builder: Any, bits: Any, n: Any) -> Any:
    """`>>` that fills in zeros."""
    return builder.lshr(bits, n)


@instruction(None, lambda a, b: (common(a, b),) * 3)
def least(builder: Any, a: Any, b: Any) -> Any:
    """`min`, without the loop that Numba compiles for it."""
    return builder.select(compare(builder, "<", a, b), a, b)


@instruction(None, lambda a, b: (common(a, b),) * 3)
def most(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, ">", a, b), a, b)


@instruction(None, lambda pointer, n: (pointer, pointer, types.int64))
def advance(builder: Any, pointer: Any, n: Any) -> Any:
    """A pointer `n` elements further on."""
    return builder.gep(pointer, [n])


@instruction(None, lambda words: (types.CPointer(types.int32), words))
def halves(builder: Any, words: Any) -> Any:
    """An array of int64 as twice as many int32."""
    return builder.bitcast(words, INT32.as_pointer())


@instruction(None, lambda n: (alike(types.int32, n),) * 2)
def short(builder: Any, n: Any) -> Any:
    """As int32, which in lanes is twice as quick."""
    return n


@instruction(None, lambda pointer, i: (types.bool_, pointer, types.int64))
def prefetch(builder: Any, pointer: Any, i: Any) -> Any:
    """Start to load `pointer[i]` into the cache. Any address is safe."""
    address = builder.bitcast(builder.gep(pointer, [i]), cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))
    return cgutils.true_bit


@instruction(None, lambda flag: (types.bool_, flag))
def is_raised(builder: Any, flag: Any) -> Any:
    """Read an int64 that another thread may set."""
    value = builder.load_atomic(flag, "monotonic", 8, typ=_INT64)
    return builder.icmp_signed("!=", value, _INT64(0))
