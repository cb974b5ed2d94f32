"""Parses the parameters of kernels, and the structs that they take by value, from their source."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

SCALAR_DTYPES: dict[str, np.dtype] = {
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
    "i32": np.dtype(np.int32),
    "int": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "bool": np.dtype(np.bool_),
}

KERNEL = re.compile(
    r'extern\s+"C"\s+__global__\s+void\s+'
    r"(?:__launch_bounds__\s*\((?P<bounds>[^{};]*?)\)\s*)?"
    r"(?P<name>\w+)\s*\((?P<parameters>[^(){};]*)\)\s*\{"
)
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_QUALIFIER = re.compile(r"\b(?:const|volatile|struct|__restrict__|__grid_constant__)\b")
_DECLARATION = re.compile(r"(?P<type>\w[\w\s:<>]*?)(?P<stars>[\s*]+)(?P<name>\w+)")


@dataclass(frozen=True)
class Scalar:
    """A number passed by value."""

    dtype: np.dtype

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def alignment(self) -> int:
        return self.dtype.itemsize


@dataclass(frozen=True)
class Pointer:
    """The address of a device array."""

    target: Scalar | None  # None accepts any dtype
    size: int = 8
    alignment: int = 8


@dataclass(frozen=True)
class Struct:
    """A plain struct passed by value, laid out as C does."""

    name: str
    fields: tuple[Variable, ...]
    offsets: tuple[int, ...]
    size: int
    alignment: int


@dataclass(frozen=True)
class Variable:
    """A parameter of a kernel or a field of a struct."""

    name: str
    type: Scalar | Pointer | Struct


def strip_comments(source: str) -> str:
    """Blank out the comments, keeping every line where it is."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[1] or " " + "\n" * found[0].count("\n"), source
    )


class Signatures:
    """The kernels of one source, with their parameters in `kernels[name]`."""

    def __init__(self, source: str) -> None:
        self._code = strip_comments(source)
        self._structs: dict[str, Struct] = {}
        self.kernels: dict[str, tuple[Variable, ...]] = {}
        for kernel in KERNEL.finditer(self._code):
            name = kernel["name"]
            parameters = self._parse_variables(kernel["parameters"].split(","), name)
            if self.kernels.setdefault(name, parameters) != parameters:
                raise ValueError(f"Kernel {name} has two different signatures. Rename one.")

    def struct(self, name: str) -> Struct:
        """Return the layout of a plain struct of this source."""
        if name not in self._structs:
            bodies = re.findall(rf"\bstruct\s+{re.escape(name)}\s*\{{([^}}]*)\}}", self._code)
            if len(bodies) != 1:
                raise ValueError(
                    f"Found {len(bodies)} definitions of struct {name}. A type passed by value "
                    f"is a plain struct, defined once, or one of: {', '.join(SCALAR_DTYPES)}."
                )
            self._structs[name] = _lay_out(name, self._parse_variables(bodies[0].split(";"), name))
        return self._structs[name]

    def _parse_variables(self, declarations: list[str], owner: str) -> tuple[Variable, ...]:
        texts = [_QUALIFIER.sub(" ", declaration).strip() for declaration in declarations]
        return tuple(
            self._parse_variable(text, owner) for text in texts if text not in ("", "void")
        )

    def _parse_variable(self, text: str, owner: str) -> Variable:
        found = _DECLARATION.fullmatch(text)
        if found is None:
            raise ValueError(
                f"Cannot read {text!r} in {owner}. Declare one named scalar, pointer or plain "
                "struct at a time, with no arrays, defaults or member functions."
            )
        dtype = SCALAR_DTYPES.get(found["type"])
        scalar = None if dtype is None else Scalar(dtype)
        n_stars = found["stars"].count("*")
        if n_stars:
            return Variable(found["name"], Pointer(scalar if n_stars == 1 else None))
        return Variable(found["name"], scalar or self.struct(found["type"]))


def _lay_out(name: str, fields: tuple[Variable, ...]) -> Struct:
    if not fields:
        raise ValueError(f"Struct {name} has no fields. Leave it out of the kernel's parameters.")
    offsets = []
    size = 0
    for field in fields:
        offsets.append(_round_up(size, field.type.alignment))
        size = offsets[-1] + field.type.size
    alignment = max(field.type.alignment for field in fields)
    return Struct(name, fields, tuple(offsets), _round_up(size, alignment), alignment)


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
