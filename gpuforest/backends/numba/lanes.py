"""Vectors of `LANES` float64 for compiled code. LLVM fits them to the processor's registers."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from gpuforest.core.shap import LANES

_VECTOR, _INT32 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _LanesType("Lanes")


def _address(builder: Any, pointer: Any, number: Any) -> Any:
    first = builder.mul(number, number.type(LANES))
    return builder.bitcast(builder.gep(pointer, [first]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(list(lanes)))


@intrinsic
def load(typing: Any, pointer: Any, number: Any) -> Any:
    """The vector of this number in an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(builder, *arguments), align=8)

    return _LANES(pointer, types.int64), emit


@intrinsic
def store(typing: Any, pointer: Any, number: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(builder, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.int64, _LANES), emit


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """A number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _INT32(0))
        return _shuffled(builder, first, [0] * LANES)

    return _LANES(types.float64), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, half onto half, which is the order of a warp's shuffles too."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while n := sums.type.count // 2:
            halves = (_shuffled(builder, sums, range(first, first + n)) for first in (0, n))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _INT32(0))

    return types.float64(_LANES), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _LANES(_LANES, _LANES), emit

    @overload(operation, strict=False, jit_options={"forceinline": True, "_nrt": False})
    def choose(*given: Any) -> Any:
        return (lambda a, b: apply(a, b)) if given == (_LANES, _LANES) else None  # noqa: PLW0108


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
