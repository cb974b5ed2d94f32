"""Single machine instructions that Numba has no name for. LLVM emits them for any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from gpuforest.core import elementwise, fixed_point

_INT32, _INT64, _FLOAT64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()
Emit = Callable[..., Any]


def _instruction(name: Any, signature: Callable[..., Any]) -> Callable[[Emit], Any]:
    """Let compiled code call `name`. `signature` maps argument types to (result, *arguments)."""

    def register(emit: Emit) -> Any:
        function = name or emit

        def typer(*given: Any) -> Any:
            result, *taken = signature(*map(types.unliteral, given))
            return result(*taken)

        n_arguments = signature.__code__.co_argcount
        typers = {
            1: lambda a: typer(a),  # noqa: PLW0108 (Numba reads the parameters)
            2: lambda a, b: typer(a, b),  # noqa: PLW0108
            3: lambda a, b, c: typer(a, b, c),  # noqa: PLW0108
        }
        type_callable(function)(lambda context: typers[n_arguments])
        lower_builtin(function, types.VarArg(types.Any))(
            lambda context, builder, _, arguments: emit(builder, *arguments)
        )
        return function

    return register


def _common(a: Any, b: Any) -> Any:
    is_real = isinstance(a, types.Float) or isinstance(b, types.Float)
    return types.float64 if is_real else types.int64


@_instruction(elementwise.where, lambda c, a, b: (_common(a, b), types.bool_, *[_common(a, b)] * 2))
def _where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    choice = builder.select(condition, if_true, if_false)
    # Otherwise LLVM may turn it back into a branch, which the data makes unpredictable.
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@_instruction(elementwise.as_int, lambda x: (types.int64, _common(x, x)))
def _as_int(builder: Any, x: Any) -> Any:
    return builder.fptosi(x, _INT64) if x.type == _FLOAT64 else x


@_instruction(elementwise.as_float, lambda x: (types.float64, types.float64))
def _as_float(builder: Any, x: Any) -> Any:
    return x


@_instruction(elementwise.float_bits, lambda x: (types.int64, types.float64))
def _float_bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, _INT64)


@_instruction(elementwise.float_from_bits, lambda bits: (types.float64, types.int64))
def _float_from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, _FLOAT64)


@_instruction(fixed_point.bit_length, lambda n: (types.int64, types.int64))
def _bit_length(builder: Any, n: Any) -> Any:
    return builder.sub(_INT64(64), builder.ctlz(n, cgutils.false_bit))


@_instruction(None, lambda bits: (types.int64, types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The number of the lowest set bit."""
    return builder.cttz(bits, cgutils.true_bit)


@_instruction(None, lambda bits: (types.int64, types.int64))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_instruction(None, lambda a, b: (_common(a, b),) * 3)
def least(builder: Any, a: Any, b: Any) -> Any:
    """`min`, without the loop that Numba compiles for it."""
    compare = builder.fcmp_ordered if a.type == _FLOAT64 else builder.icmp_signed
    return builder.select(compare("<", a, b), a, b)


@_instruction(None, lambda a, b: (_common(a, b),) * 3)
def most(builder: Any, a: Any, b: Any) -> Any:
    compare = builder.fcmp_ordered if a.type == _FLOAT64 else builder.icmp_signed
    return builder.select(compare(">", a, b), a, b)


@_instruction(None, lambda pointer, n: (pointer, pointer, types.int64))
def advance(builder: Any, pointer: Any, n: Any) -> Any:
    """A pointer `n` elements further on."""
    return builder.gep(pointer, [n])


@_instruction(None, lambda pointer, i: (types.bool_, pointer, types.int64))
def prefetch(builder: Any, pointer: Any, i: Any) -> Any:
    """Start to load `pointer[i]` into the cache. Any address is safe."""
    address = builder.bitcast(builder.gep(pointer, [i]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])
    return cgutils.true_bit


@_instruction(None, lambda total, pair: (types.bool_, total, pair))
def add_pair(builder: Any, total: Any, pair: Any) -> Any:
    """Add the two int64 at `pair` to the two at `total`, as one vector."""
    vector = ir.VectorType(_INT64, 2).as_pointer()
    total, pair = builder.bitcast(total, vector), builder.bitcast(pair, vector)
    builder.store(builder.add(builder.load(total, align=8), builder.load(pair, align=8)), total, 8)
    return cgutils.true_bit


@_instruction(None, lambda flag: (types.bool_, flag))
def is_raised(builder: Any, flag: Any) -> Any:
    """Read an int64 that another thread may set."""
    value = builder.load_atomic(flag, "monotonic", 8, typ=_INT64)
    return builder.icmp_signed("!=", value, _INT64(0))


@_instruction(None, lambda pointer, codes, n: (types.int64, pointer, codes, types.int64))
def code_bounds(builder: Any, bounds: Any, codes: Any, n: Any) -> Any:
    """Set bounds[0:2] to the lowest and highest of n codes; return the lowest but for zeros.

    It reads whole vectors, up to 64 bytes past the last code, and masks off the excess. Most
    nodes fit in one vector, so there is no loop whose length the processor would have to guess.
    """
    code = codes.type.pointee
    n_lanes = 512 // code.width
    vector = ir.VectorType(code, n_lanes)
    zeros, ones = vector([0] * n_lanes), vector([-1] * n_lanes)

    def keep(operator: str, slot: Any, new: Any) -> None:
        old = builder.load(slot)
        builder.store(builder.select(builder.icmp_unsigned(operator, new, old), new, old), slot)

    def reduce(operation: str, slot: Any) -> Any:
        name = f"llvm.vector.reduce.{operation}.v{n_lanes}i{code.width}"
        signature = ir.FunctionType(code, [vector])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.zext(builder.call(function, [builder.load(slot)]), _INT64)

    lowest, highest, below_present = (
        cgutils.alloca_once_value(builder, start) for start in (ones, zeros, ones)
    )
    with cgutils.for_range_slice(builder, _INT64(0), n, _INT64(n_lanes), _INT64) as (first, _):
        n_left = builder.sub(n, first)
        n_left = builder.select(builder.icmp_signed("<", n_left, _INT64(64)), n_left, _INT64(64))
        limit = builder.insert_element(zeros, builder.trunc(n_left, code), _INT32(0))
        limit = builder.shuffle_vector(limit, zeros, ir.VectorType(_INT32, n_lanes)([0] * n_lanes))
        is_code = builder.icmp_unsigned("<", vector(list(range(n_lanes))), limit)
        address = builder.bitcast(builder.gep(codes, [first]), vector.as_pointer())
        loaded = builder.load(address, align=2)
        keep("<", lowest, builder.select(is_code, loaded, ones))
        keep(">", highest, builder.select(is_code, loaded, zeros))
        keep("<", below_present, builder.select(is_code, builder.add(loaded, ones), ones))
    builder.store(reduce("umin", lowest), bounds)
    builder.store(reduce("umax", highest), builder.gep(bounds, [_INT64(1)]))
    return builder.add(reduce("umin", below_present), _INT64(1))
