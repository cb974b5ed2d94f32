"""How Python functions become machine code, and where that is cached."""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from gpuforest import core
from gpuforest.backends.numba import machine  # noqa: F401 (gives the formulas' operations meaning)
from gpuforest.core import (  # noqa: F401 (FORMULAS)
    categories,
    codes,
    combinations,
    criteria,
    fixed_point,
    keys,
    multiway,
    neighbours,
    planes,
)
from gpuforest.core.elementwise import FORMULAS, Function

# No fastmath: results must match the other backends to the bit. No `parallel`: it aborts after a
# fork. Nothing allocates, so nothing needs reference counts.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}

# Numba's cache notices edits to a kernel's own file only. Naming cache files after all the
# sources makes it notice the rest.
_SOURCES = sorted([*Path(__file__).parent.glob("*.py"), *Path(core.__file__).parent.glob("*.py")])
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _PartCompiler(Compiler):
    """Leaves a function unoptimised until it is part of a kernel, which saves a sixth of the wait.

    It replaces a private method of Numba's. Should that be renamed, only the saving is lost.
    """

    def define_pipelines(self) -> Any:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        library._optimize_final_module = lambda: None
        self.state.library = library
        return super().define_pipelines()


_PART_OPTIONS = {**_OPTIONS, "forceinline": True, "pipeline_class": _PartCompiler}


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It runs without the GIL."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled.compile = _without_collecting()(compiled.compile)
    return cast(Function, compiled)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes so many objects that the garbage collector would take a sixth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def inlined(function: Function) -> Function:
    """A function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, **_PART_OPTIONS)(function)


def pasted(function: Function) -> Function:
    """Like `inlined`, for a large function that has one caller, and need not be compiled alone."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def only_if(flag: str, value: int = True, otherwise: Any = None) -> Callable[[Function], Function]:
    """Like `inlined`, for a function that is reached only if its frame's `Fixed` flag is as given.

    For other frames it is not compiled at all. `otherwise` is a value of the type that it returns.
    """

    def register(function: Function) -> Function:
        def choose(*types: Any) -> Any:
            return function if types[0].fields[flag].value == value else lambda *_: otherwise

        overload(function, strict=False, jit_options=_PART_OPTIONS)(choose)
        return function

    return register


for _formula in FORMULAS:
    if _formula is not fixed_point.bit_length:  # a machine instruction
        register_jitable(**_PART_OPTIONS)(_formula)
