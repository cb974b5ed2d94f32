"""Forms: how a value becomes JSON and arrays, and how it is read back from a file of any content.

A form names no module and no class in the file. It builds only the type that it was written for.
"""

import dataclasses
import reprlib
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gpuforest.core.elementwise import Array

_DEEPEST = 64


class Misfit(Exception):  # noqa: N818 (it never reaches users)
    """A value does not fit its form. The message starts with its place."""


@dataclasses.dataclass(slots=True)  # quicker to make than a named tuple
class Place:
    """Where a value stands in the document, and the arrays that go with the document."""

    arrays: dict[str, Array]
    path: tuple[str | int, ...] = ()

    def __truediv__(self, step: str | int) -> "Place":
        if len(self.path) > _DEEPEST:
            Place(self.arrays, self.path[:4]).fail("is nested too deeply")
        return Place(self.arrays, (*self.path, step))

    def __str__(self) -> str:
        return ".".join(map(str, self.path)) or "the document"

    def fail(self, problem: str) -> NoReturn:
        raise Misfit(f"{self} {problem}")

    def require(self, holds: Any, problem: str) -> None:
        if not holds:
            self.fail(problem)

    def expect(self, data: Any, kind: type) -> Any:
        if type(data) is not kind:
            self.fail(f"must be of type {kind.__name__}, but is {reprlib.repr(data)}")
        return data

    def put(self, array: Array) -> str:
        """Keep an array of numbers under the name of this place."""
        self.arrays[str(self)] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        return str(self)

    def take(self, name: Any) -> Array:
        """Each array is handed out once, so what is built is no larger than the file allows."""
        self.require(self.expect(name, str) in self.arrays, "names an array that is not there")
        return self.arrays.pop(name)


class Form(NamedTuple):
    write: Callable[[Any, Place], Any]  # from the value to what JSON holds
    read: Callable[[Any, Place], Any]  # and back; anything wrong raises `Misfit`


class Field(NamedTuple):
    """A part of an object. Its name in the file is the key that it is listed under."""

    attribute: str
    form: Form
    may_be_absent: bool = False


def where(form: Form, holds: Callable[[Any], Any], problem: str) -> Form:
    """The values of `form` for which a condition holds."""

    def read(data: Any, at: Place) -> Any:
        value = form.read(data, at)
        at.require(holds(value), problem)
        return value

    return Form(form.write, read)


def converted(form: Form, to_stored: Callable[[Any], Any], back: Callable[[Any], Any]) -> Form:
    """Values that are stored as others. `back` may raise a ValueError, which gives the reason."""

    def read(data: Any, at: Place) -> Any:
        stored = form.read(data, at)
        try:
            return back(stored)
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            at.fail(f"is not valid ({error!s:.300})")

    return Form(lambda value, at: form.write(to_stored(value), at), read)


def integer(lowest: int = 0, highest: int = 2**31 - 1) -> Form:
    def write(value: Any, at: Place) -> int:
        at.require(isinstance(value, Integral), "must be a whole number")
        return int(value)

    whole = Form(write, lambda data, at: at.expect(data, int))
    return where(whole, lambda x: lowest <= x <= highest, f"must be from {lowest} to {highest}")


def optional(form: Form) -> Form:
    return Form(
        lambda value, at: None if value is None else form.write(value, at),
        lambda data, at: None if data is None else form.read(data, at),
    )


def list_of(form: Form, build: Callable[[Any], Any] = list) -> Form:
    return Form(
        lambda values, at: [form.write(x, at / i) for i, x in enumerate(values)],
        lambda data, at: build(form.read(x, at / i) for i, x in enumerate(at.expect(data, list))),
    )


def dict_of(form: Form) -> Form:
    """With names for keys."""
    return Form(
        lambda values, at: {name: form.write(x, at / name) for name, x in values.items()},
        lambda data, at: {n: form.read(x, at / n) for n, x in at.expect(data, dict).items()},
    )


def named(values: Mapping[str, Any]) -> Form:
    """One of a few constants, stored as the first of its names."""
    return converted(TEXT, lambda x: next(n for n in values if values[n] == x), values.__getitem__)


def array(dtypes: str, *n_axes: int) -> Form:
    """An array of one of the types in a list such as "int8 int16"; by default with one axis."""
    allowed = [np.dtype(name) for name in dtypes.split()]

    def write(value: Any, at: Place) -> str:
        at.require(isinstance(value, np.ndarray), "must be an array")
        return at.put(value)

    return where(
        Form(write, lambda name, at: at.take(name)),
        lambda x: x.dtype in allowed and x.ndim in (n_axes or (1,)),
        f"must be an array of {' or '.join(dtypes.split())} with {list(n_axes or (1,))} axes",
    )


def record(build: Callable[..., Any], /, **parts: Form | Field) -> Form:
    """A named tuple, a dataclass or a dict. A bare form is for the attribute of its own name.

    Writing fails for an attribute that is not listed, so that none is lost unnoticed.
    """
    fields = {name: x if isinstance(x, Field) else Field(name, x) for name, x in parts.items()}
    return Form(
        lambda value, at: write_fields(fields, _attributes(value), at),
        lambda data, at: build(**read_fields(fields, data, at)),
    )


def choice(**options: tuple[Any, Form]) -> Form:
    """One of several forms, as {name: data}. Each comes after the type that it is for."""

    def write(value: Any, at: Place) -> Any:
        name = next((name for name, (kind, _) in options.items() if isinstance(value, kind)), None)
        if name is None:
            at.fail(f"is {reprlib.repr(value)}, which a model file cannot hold")
        return {name: options[name][1].write(value, at)}

    def read(data: Any, at: Place) -> Any:
        at.require(len(at.expect(data, dict)) == 1, "must have one key")
        ((name, content),) = data.items()
        at.require(name in options, f"is of the unknown kind {name!r:.60}")
        return options[name][1].read(content, at)

    return Form(write, read)


def write_fields(fields: Mapping[str, Field], values: Mapping[str, Any], at: Place) -> Any:
    if unknown := values.keys() - {field.attribute for field in fields.values()}:
        at.fail(f"has the attribute {min(unknown)!r}, for which the format has no place")
    return {
        name: form.write(values[attribute], at / name)
        for name, (attribute, form, _) in fields.items()
        if attribute in values
    }


def read_fields(fields: Mapping[str, Field], data: Any, at: Place) -> dict[str, Any]:
    if unknown := at.expect(data, dict).keys() - fields.keys():
        at.fail(f"has the unknown key {min(unknown)!r:.60}")
    values = {}
    for name, (attribute, form, may_be_absent) in fields.items():
        if name in data:
            values[attribute] = form.read(data[name], at / name)
        elif not may_be_absent:
            at.fail(f"lacks {name!r}")
    return values


def _attributes(value: Any) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return value if isinstance(value, dict) else vars(value)


TEXT = Form(lambda value, at: str(value), lambda data, at: at.expect(data, str))
FLAG = Form(lambda value, at: bool(value), lambda data, at: at.expect(data, bool))
COUNT = integer(1)
FLOATS = array("float64")
