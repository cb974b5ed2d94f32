"""A bundle of arrays and numbers that compiled code receives as one pointer.

Inside compiled code `frame.rows` is a plain pointer, so `frame.rows[i]` is one load: no reference
count, no test for a negative index, and no bounds check either. Handing Numba the arrays
themselves takes several times as long to compile, and makes a new signature of every read-only
array.
"""

import hashlib
import struct
from array import array
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from gpuforest.backends.addresses import address_of


class Fixed(NamedTuple):
    """A flag or count that is known when compiling: each value gets code of its own."""

    value: bool | int


class Frame:
    """Fields are NumPy arrays, ints, floats, `Fixed` and frames. It keeps its arrays alive."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        kinds, words = zip(*map(_describe, fields.values()), strict=True)
        layout, self._numba_type_ = _layout(tuple(fields), kinds)
        self._words = array("q", layout.pack(*words))
        self._address = self._words.buffer_info()[0]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def _describe(value: Any) -> tuple[Any, int | float]:
    if type(value) is int:
        return int, value
    if isinstance(value, np.ndarray):
        return value.dtype.char, address_of(value)
    if isinstance(value, Fixed):
        return (type(value.value), value), 0  # or True and 1 would share a cached layout
    if isinstance(value, Frame):
        return value._numba_type_, value._address
    return (float, value) if isinstance(value, float) else (int, value)


@cache
def _layout(names: tuple[str, ...], kinds: tuple[Any, ...]) -> tuple[struct.Struct, "FrameType"]:
    def numba_type(kind: Any) -> Any:
        if isinstance(kind, str):
            return types.CPointer(from_dtype(np.dtype("B" if kind == "?" else kind)))
        if isinstance(kind, tuple):
            return kind[1]
        return {float: types.float64, int: types.int64}.get(kind, kind)

    codes = "".join("d" if kind is float else "q" if kind is int else "Q" for kind in kinds)
    return struct.Struct(codes), FrameType(dict(zip(names, map(numba_type, kinds), strict=True)))


class FrameType(types.Type):
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__("Frame" + hashlib.sha256(repr(fields).encode()).hexdigest()[:16])


register_model(FrameType)(models.OpaqueModel)


@infer_getattr
class _FrameAttributes(AttributeTemplate):
    key = FrameType

    def generic_resolve(self, frame_type: FrameType, name: str) -> Any:
        field = frame_type.fields.get(name)
        if not isinstance(field, Fixed):
            return field
        return types.boolean if isinstance(field.value, bool) else types.literal(field.value)


@lower_getattr_generic(FrameType)
def _load_field(context: Any, builder: Any, frame_type: FrameType, frame: Any, name: str) -> Any:
    if isinstance(fixed := frame_type.fields[name], Fixed):
        return ir.IntType(1 if isinstance(fixed.value, bool) else 64)(fixed.value)
    offset = ir.Constant(ir.IntType(64), 8 * list(frame_type.fields).index(name))
    field_type = context.get_value_type(frame_type.fields[name])
    field = builder.load(builder.bitcast(builder.gep(frame, [offset]), field_type.as_pointer()))
    # Fields never change, so their loads may be lifted out of loops that store.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@unbox(FrameType)
def _unbox_frame(frame_type: FrameType, frame: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(frame, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)
