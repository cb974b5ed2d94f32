"""A short vector of numbers as a type of compiled code. LLVM fits it to the processor's registers.

Python's operators work on it lane by lane, so the formulas of `core` do too. A number stands for
itself in every lane. Lanes of integers compute in 32 bits unless one side's have 64.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model

from gpuforest.backends.numba.instruction import has, typed_by

INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        is_number = isinstance(other, types.Number | types.Boolean)
        return Conversion.safe if is_number or getattr(other, "count", 0) == self.count else None

    def unify(self, context: Any, other: Any) -> Any:
        return common(self, other) if self.can_convert_from(context, other) else None


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def alike(element: Any, *given: Any) -> Any:
    """The type `element`, in lanes if one of the given types is."""
    counts = [kind.count for kind in given if isinstance(kind, Lanes)]
    return Lanes(element, counts[0]) if counts else element


def common(a: Any, b: Any) -> Any:
    """The type in which two numbers or lanes are combined."""
    elements = [getattr(kind, "element", kind) for kind in (a, b)]
    if any(isinstance(element, types.Float) for element in elements):
        return alike(types.float64, a, b)
    in_lanes = [kind.element for kind in (a, b) if isinstance(kind, Lanes)]
    if in_lanes and all(isinstance(element, types.Boolean) for element in elements):
        return alike(types.boolean, a, b)
    is_short = in_lanes and not {types.int64, types.uint64} & set(in_lanes)
    return alike(types.int32 if is_short else types.int64, a, b)


def is_real(value: Any) -> bool:
    return bool(getattr(value.type, "element", value.type) == ir.DoubleType())


def shaped(element: Any, value: Any) -> Any:
    """An IR type with as many lanes as the value has."""
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


def compare(builder: Any, relation: str, a: Any, b: Any) -> Any:
    if not is_real(a):
        return builder.icmp_signed(relation, a, b)
    return (builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered)(relation, a, b)


def shuffled(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    """These lanes of `a`, followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _spread(context: Any, builder: Any, given: Any, wanted: Lanes, value: Any) -> Any:
    empty = context.get_value_type(wanted)(ir.Undefined)
    number = context.cast(builder, value, given, wanted.element)
    first = builder.insert_element(empty, number, INT32(0))
    return shuffled(builder, first, empty, [0] * wanted.count)


for _number in types.Number, types.Boolean, types.IntegerLiteral, types.BooleanLiteral:
    lower_cast(_number, Lanes)(_spread)


@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, given: Lanes, wanted: Lanes, value: Any) -> Any:
    to, is_signed = context.get_value_type(wanted), getattr(given.element, "signed", False)
    if isinstance(given.element, types.Float):
        if not isinstance(wanted.element, types.Float):
            return builder.fptosi(value, to)
        return (builder.fpext if wanted.element == types.float64 else builder.fptrunc)(value, to)
    if isinstance(wanted.element, types.Float):
        is_long = given.element == types.int64 and given.count > 1
        if is_long and has("avx") and not has("avx512dq"):
            return _halves_to_real(builder, value, to)
        return (builder.sitofp if is_signed else builder.uitofp)(value, to)
    if to.element.width <= value.type.element.width:
        return builder.trunc(value, to)
    return (builder.sext if is_signed else builder.zext)(value, to)


def _halves_to_real(builder: Any, value: Any, to: Any) -> Any:
    """Where no instruction converts int64: each half becomes the mantissa of a power of two."""
    words = value.type
    low = builder.or_(builder.and_(value, words(2**32 - 1)), words((1023 + 52) << 52))
    high = builder.xor(builder.lshr(value, words(32)), words((1023 + 84) << 52 | 2**31))
    high = builder.fsub(builder.bitcast(high, to), to(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, to))


def _define(name: str, emit: Any, result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        if not isinstance(a, Lanes) and not isinstance(b, Lanes):
            return None
        kind = common(a, b)
        return (kind if result is None else alike(result, kind))(kind, kind)

    for function in filter(None, (getattr(operator, f"__{i}{name}__", None) for i in ("", "i"))):
        typed_by(function, typer)
        lower_builtin(function, Lanes, Lanes)(
            lambda context, builder, _, arguments: emit(builder, *arguments)
        )


def _arithmetic(whole: str, real: str) -> Any:
    return lambda builder, a, b: getattr(builder, real if is_real(a) else whole)(a, b)


def _comparison(relation: str) -> Any:
    return lambda builder, a, b: compare(builder, relation, a, b)


for _name in "add", "sub", "mul":
    _define(_name, _arithmetic(_name, f"f{_name}"))
_define("truediv", ir.IRBuilder.fdiv)
_BITWISE = {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}
for _name, _method in _BITWISE.items():
    _define(_name, getattr(ir.IRBuilder, _method))
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _relation in _RELATIONS.items():
    _define(_name, _comparison(_relation), types.boolean)
