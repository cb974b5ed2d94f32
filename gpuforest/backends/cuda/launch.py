"""The one launcher: checks every argument against the kernel's signature, then launches.

CuPy checks nothing: it sends a Python int as int64, and any array as a bare pointer.
"""

from __future__ import annotations

import math
import operator
import struct
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.signatures import Pointer, Scalar, Signatures, Struct, Variable
from gpuforest.backends.cuda.source import read_source

MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024

# Checks a value and returns what goes to the device: a number, an address or a struct's bytes.
# It appends the arrays whose addresses it took to the list.
Check = Callable[[Any, Runtime, list[Any]], Any]


@dataclass(frozen=True, eq=False)
class Packed:
    """A checked struct, ready to be passed to any kernel that declares the same struct."""

    layout: Struct
    device_name: str
    data: bytes
    arrays: tuple[Any, ...]  # keeps the addresses in `data` valid


class Kernels:
    """The kernels of one file in `gpuforest.kernels`, compiled with the given integer defines.

    Cheap to construct: each combination is parsed and compiled once per process and device.
    """

    def __init__(self, runtime: Runtime, file_name: str, **defines: int) -> None:
        self.runtime = runtime
        key = (runtime.name, file_name, frozenset(defines.items()))
        self._module = _modules.get(key) or _modules.setdefault(
            key, _Module(file_name, read_source(file_name, dict(sorted(defines.items()))))
        )

    def pack(self, struct_name: str, value: object) -> Packed:
        """Check a struct's fields once, for many launches."""
        layout = self._module.signatures.struct(struct_name)
        arrays: list[Any] = []
        try:
            data = self._module.struct_check(struct_name)(value, self.runtime, arrays)
        except (TypeError, ValueError) as error:
            raise _located(error, f"Struct {struct_name}") from None
        return Packed(layout, self.runtime.name, data, tuple(arrays))

    def launch(
        self, name: str, n_blocks: int, n_threads: int, *args: object, shared_bytes: int = 0
    ) -> None:
        """Queue a kernel on a 1-D grid, with `shared_bytes` of dynamic shared memory per block."""
        runtime = self.runtime
        parameters = self._module.parameters(name)
        if len(args) != len(parameters):
            names = ", ".join(parameter[0] for parameter in parameters)
            raise TypeError(f"{name} takes {len(parameters)} arguments ({names}), got {len(args)}.")
        arrays: list[Any] = []
        values = []
        for (parameter, check, to_numpy), arg in zip(parameters, args, strict=True):
            try:
                values.append(to_numpy(check(arg, runtime, arrays)))
            except (TypeError, ValueError) as error:
                raise _located(error, f"Kernel {name}, parameter {parameter}") from None
        n_blocks = _check_size(name, "n_blocks", n_blocks, 0, MAX_BLOCKS)
        n_threads = _check_size(name, "n_threads", n_threads, 1, MAX_THREADS)
        if n_blocks == 0:  # CuPy would run one block
            return
        shared_bytes = _check_size(
            name, "shared_bytes", shared_bytes, 0, runtime.limits.shared_bytes
        )
        function = self._module.function(runtime, name)
        runtime.launch(function, n_blocks, n_threads, tuple(values), shared_bytes)


_Parameter = tuple[str, Check, Callable[[Any], Any]]


class _Module:
    """One source on one device."""

    def __init__(self, label: str, source: str) -> None:
        self.signatures = Signatures(source)
        self._label = label
        self._source = source
        self._parameters = {
            name: [_prepare_parameter(variable) for variable in variables]
            for name, variables in self.signatures.kernels.items()
        }
        self._struct_checks: dict[str, Check] = {}
        self._functions: dict[str, Any] = {}
        self._compiled: Any = None
        self._lock = threading.Lock()

    def parameters(self, name: str) -> list[_Parameter]:
        if name not in self._parameters:
            known = ", ".join(self._parameters)
            raise ValueError(f"There is no kernel {name!r} in {self._label}, which has: {known}.")
        return self._parameters[name]

    def struct_check(self, name: str) -> Check:
        if name not in self._struct_checks:
            self._struct_checks[name] = _make_check(self.signatures.struct(name))
        return self._struct_checks[name]

    def function(self, runtime: Runtime, name: str) -> Any:
        # Looked up one at a time, because an #if may have left other kernels out.
        if name not in self._functions:
            with self._lock:
                if self._compiled is None:
                    self._compiled = runtime.compile(self._source)
            self._functions.setdefault(name, runtime.function(self._compiled, name))
        return self._functions[name]


_modules: dict[Hashable, _Module] = {}


def _located(error: Exception, place: str) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{place}: {error}")


def _check_size(kernel: str, name: str, value: int, low: int, high: int) -> int:
    value = operator.index(value)
    if not low <= value <= high:
        raise ValueError(f"Kernel {kernel}: {name} must be from {low} to {high}, got {value}.")
    return value


def _prepare_parameter(variable: Variable) -> _Parameter:
    """CuPy passes a NumPy scalar, or a structured array of one element, by value."""
    kind = variable.type
    check = _make_check(kind)
    if isinstance(kind, Struct):
        dtype = np.dtype([("bytes", np.uint8, (kind.size,))])
        return variable.name, check, lambda data: np.frombuffer(data, dtype)
    return variable.name, check, np.uint64 if isinstance(kind, Pointer) else kind.dtype.type


@cache
def _make_check(kind: Scalar | Pointer | Struct) -> Check:
    if isinstance(kind, Struct):
        return _make_struct_check(kind)
    if isinstance(kind, Pointer):
        return _make_pointer_check(kind)
    if kind.dtype.kind == "f":
        return _make_float_check(kind.dtype)
    return _make_integer_check(kind.dtype)


def _make_integer_check(dtype: np.dtype) -> Check:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def check(value: Any, runtime: Runtime, arrays: list[Any]) -> int:
        if type(value) is not int:
            if not isinstance(value, (int, np.integer, np.bool_)):
                raise TypeError(f"expected an integer for {dtype}, got {type(value).__name__}.")
            value = int(value)
        if not low <= value <= high:
            raise ValueError(f"{value} is outside the range of {dtype}, {low} to {high}.")
        return value

    return check


def _make_float_check(dtype: np.dtype) -> Check:
    largest = float(np.finfo(dtype).max)

    def check(value: Any, runtime: Runtime, arrays: list[Any]) -> float:
        if not isinstance(value, (float, int, np.floating, np.integer)):
            raise TypeError(f"expected a number for {dtype}, got {type(value).__name__}.")
        number = value if isinstance(value, int) else float(value)
        if largest < abs(number) < math.inf:
            raise ValueError(f"{value} is outside the range of {dtype}.")
        return float(number)

    return check


def _make_pointer_check(pointer: Pointer) -> Check:
    dtypes = [] if pointer.target is None else [pointer.target.dtype]
    if np.dtype(np.uint8) in dtypes:
        dtypes.append(np.dtype(np.bool_))

    def check(array: Any, runtime: Runtime, arrays: list[Any]) -> int:
        if array is None:
            return 0
        address = runtime.address(array)
        if dtypes and array.dtype not in dtypes:
            raise TypeError(f"expected an array of {dtypes[0]}, got one of {array.dtype}.")
        if not array.flags.c_contiguous:
            raise ValueError(
                f"expected a C-contiguous array, got shape {array.shape} with strides "
                f"{array.strides}. Copy it with runtime.to_device."
            )
        arrays.append(array)
        return address

    return check


def _make_struct_check(layout: Struct) -> Check:
    fields = [(field.name, _make_check(field.type)) for field in layout.fields]
    pack = struct.Struct(_struct_format(layout)).pack
    # Each source has its own equal copy of the layout; comparing them at every launch is slow.
    equal_layouts = {id(layout): layout}

    def unwrap(packed: Packed, runtime: Runtime) -> bytes:
        if id(packed.layout) not in equal_layouts:
            if packed.layout != layout:
                raise TypeError(
                    f"expected struct {layout.name}, got a packed {packed.layout.name} "
                    "that is declared differently."
                )
            equal_layouts[id(packed.layout)] = packed.layout
        if packed.device_name != runtime.name:
            raise ValueError(f"packed for {packed.device_name}, but used on {runtime.name}.")
        return packed.data

    def check(value: Any, runtime: Runtime, arrays: list[Any]) -> bytes:
        if type(value) is Packed:
            arrays.append(value)
            return unwrap(value, runtime)
        values = []
        for name, check_field in fields:
            try:
                field = getattr(value, name)
            except AttributeError:
                raise TypeError(
                    f"{type(value).__name__} has no attribute {name!r}, "
                    f"which struct {layout.name} needs."
                ) from None
            try:
                values.append(check_field(field, runtime, arrays))
            except (TypeError, ValueError) as error:
                raise _located(error, f"field {name}") from None
        return pack(*values)

    return check


def _struct_format(layout: Struct) -> str:
    """For example `struct { i32 n; double x; }` gives "<i4xd0x"."""
    parts = ["<"]
    stops = (*layout.offsets[1:], layout.size)
    for field, start, stop in zip(layout.fields, layout.offsets, stops, strict=True):
        kind = field.type
        if isinstance(kind, Scalar):
            parts.append(_FORMAT_CODES[kind.dtype.kind, kind.size])
        else:
            parts.append("Q" if isinstance(kind, Pointer) else f"{kind.size}s")
        parts.append(f"{stop - start - kind.size}x")
    return "".join(parts)


_FORMAT_CODES = {
    ("b", 1): "?",
    ("u", 1): "B",
    ("u", 2): "H",
    ("u", 4): "I",
    ("u", 8): "Q",
    ("i", 4): "i",
    ("i", 8): "q",
    ("f", 4): "f",
    ("f", 8): "d",
}
