"""The forms of values whose type is the user's choice: parameters, classes, levels and notes."""

import datetime as dt
import math
import re
import reprlib
from collections.abc import Mapping, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.io.model_file.forms import (
    TEXT,
    Form,
    Place,
    choice,
    converted,
    integer,
    list_of,
    record,
    where,
)
from gpuforest.tables.arrays import as_host_array

_AS_THEY_ARE = {type(None), bool, int, str}
# The type that holds the bits of each kind of array. Text has one more axis, for its characters.
_BITS = {"b": "u1", "M": "i8", "m": "i8", "U": "u4", "S": "u1"}
_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|[US]|[Mm]8(\[([1-9][0-9]{0,5})?[A-Za-z]{1,2}\])?")
_TOO_FINE = "has both a time zone and nanoseconds, which a model file cannot hold. Drop either"
_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


def instance_of(*types: type) -> Form:
    names = " or ".join(kind.__name__ for kind in types)
    return where(VALUE, lambda x: isinstance(x, types), f"must be of type {names}")


def _write(value: Any, at: Place) -> Any:
    if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
        return value
    if callable(value):
        name = getattr(value, "__name__", None) or reprlib.repr(value)
        at.fail(f"is the callable {name}, but a model file holds no code. Replace it first")
    return _TAGGED.write(value, at)


def _read(data: Any, at: Place) -> Any:
    if type(data) is list:
        return _LIST.read(data, at)
    return _TAGGED.read(data, at) if type(data) is dict else data


def _write_value(value: Any, at: Place) -> Any:
    if isinstance(value, list):
        return _LIST.write(value, at)
    if hasattr(value, "__cuda_array_interface__") or hasattr(value, "to_numpy"):
        is_time = isinstance(value, dt.date | dt.timedelta)
        if not is_time:
            value = as_host_array(value, str(at))
        elif getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
            at.require(getattr(value, "tzinfo", None) is None, _TOO_FINE)
            value = value.to_numpy()  # pandas' times are finer than Python's
    elif isinstance(value, int | str) and not isinstance(value, bool | np.generic):
        value = int(value) if isinstance(value, int) else str.__str__(value)  # it may be an enum's
    return _write(value, at)


def _write_bits(value: Array, at: Place) -> Any:
    kind, value = value.dtype.kind, np.asarray(value, value.dtype.newbyteorder("="), order="C")
    name = kind if kind in "US" else value.dtype.str[1:]
    at.require(_DTYPE.fullmatch(name), f"is of type {value.dtype}, which a model file cannot hold")
    bits = (value[..., None] if kind in "US" else value).view(_BITS.get(kind, name))
    return {"dtype": name, "bits": at.put(bits)}


def _array_of(stored: dict[str, Any]) -> Array:
    name, bits = stored["dtype"], stored["bits"]
    if not _DTYPE.fullmatch(name) or bits.dtype != _BITS.get(name[0], name):
        raise ValueError(f"{bits.dtype} cannot stand for {name!r}")
    if not bits.size and math.prod(n or 1 for n in bits.shape) > 2**16:  # no room, but long to list
        raise ValueError(f"an empty array of shape {bits.shape}")
    if name == "U" and bits.max(initial=0) > 0x10FFFF:
        raise ValueError("not Unicode")
    if name in ("U", "S"):
        return bits.view(f"{name}{bits.shape[-1]}")[..., 0]
    return bits.astype(bool) if name == "b1" else bits.view(name)


def _objects_of(stored: dict[str, Any]) -> Array:
    values = stored["values"]
    return np.fromiter(values, dtype=object, count=len(values)).reshape(stored["shape"])


def _random_state_of(state: dict[str, Any]) -> np.random.RandomState:
    # NumPy reads at these places without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the generator's position is outside its state")
    random_state = np.random.RandomState(_GENERATORS[state["bit_generator"]](0))
    random_state.set_state(state)
    return random_state


def _as_numbers(cls: type, *names: str) -> tuple[type, Form]:
    numbers = list_of(instance_of(int))
    return cls, converted(numbers, lambda x: [getattr(x, n) for n in names], lambda x: cls(*x))


def _as_iso_text(cls: Any) -> tuple[type, Form]:
    return cls, converted(TEXT, cls.isoformat, cls.fromisoformat)


VALUE = Form(_write_value, _read)
_ITEMS = list_of(VALUE)
_LIST = Form(  # long lists of text are common, and need no look at each item
    lambda x, at: list(x) if _AS_THEY_ARE.issuperset(map(type, x)) else _ITEMS.write(x, at),
    lambda x, at: (
        x if _AS_THEY_ARE.issuperset(map(type, at.expect(x, list))) else _ITEMS.read(x, at)
    ),
)
_STORED_BITS = record(dict, dtype=TEXT, bits=Form(_write_bits, lambda name, at: at.take(name)))
_NUMBERS = Form(_write_bits, converted(_STORED_BITS, dict, _array_of).read)
_OBJECTS = converted(
    record(dict, shape=list_of(integer()), values=_LIST),
    lambda x: {"shape": x.shape, "values": x.ravel().tolist()},
    _objects_of,
)
_STRINGS = converted(_OBJECTS, np.asarray, lambda x: x.astype(np.dtypes.StringDType()))
_ARRAYS = {"O": ("objects", _OBJECTS), "T": ("strings", _STRINGS)}
_GENERATOR_STATE = where(
    instance_of(dict), lambda x: isinstance(x.get("state"), dict), "lacks its state"
)
_BY_TYPE = choice(
    array=(np.ndarray, _NUMBERS),
    objects=((), _OBJECTS),
    strings=((), _STRINGS),
    scalar=(np.generic, converted(_NUMBERS, np.asarray, lambda x: x.reshape(())[()])),
    float=(float, converted(TEXT, float, float)),
    bytes=(bytes, converted(TEXT, bytes.hex, bytes.fromhex)),
    tuple=(tuple, converted(_LIST, list, tuple)),
    dict=(Mapping, converted(list_of(_LIST), lambda x: x.items(), dict)),
    set=(Set, converted(_LIST, lambda x: sorted(x, key=repr), set)),
    range=_as_numbers(range, "start", "stop", "step"),
    fraction=_as_numbers(Fraction, "numerator", "denominator"),
    decimal=(Decimal, converted(TEXT, str, Decimal)),
    datetime=_as_iso_text(dt.datetime),
    date=_as_iso_text(dt.date),
    time=_as_iso_text(dt.time),
    timedelta=_as_numbers(dt.timedelta, "days", "seconds", "microseconds"),
    random_state=(
        np.random.RandomState,
        converted(_GENERATOR_STATE, lambda x: x.get_state(legacy=False), _random_state_of),
    ),
)


def _write_tagged(value: Any, at: Place) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAYS:
        name, form = _ARRAYS[value.dtype.kind]
        return {name: form.write(value, at)}
    return _BY_TYPE.write(value, at)


_TAGGED = Form(_write_tagged, _BY_TYPE.read)
