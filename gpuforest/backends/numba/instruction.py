"""How compiled code gets operations that are written straight in LLVM's language."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Emit = Callable[..., Any]


def instruction(name: Any, signature: Callable[..., Any]) -> Callable[[Emit], Any]:
    """Let compiled code call `name`, or with None the decorated function itself.

    `signature` maps the types of the arguments to the result's type, then those to convert them
    to. The decorated function takes an IR builder and the converted arguments.
    """

    def register(emit: Emit) -> Any:
        function = name or emit

        def typer(*given: Any) -> Any:
            result, *taken = signature(*map(types.unliteral, given))
            return result(*taken)

        typed_by(function, typer)
        lower_builtin(function, types.VarArg(types.Any))(
            lambda context, builder, _, arguments: emit(builder, *arguments)
        )
        return function

    return register


def typed_by(function: Any, typer: Callable[..., Any]) -> None:
    """As Numba's `type_callable`, which is slower: it inspects the typer at every call."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return typer(*arguments)

    infer_global(function, types.Function(Template))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@cache
def has(feature: str) -> bool:
    """Whether the processor that Numba compiles for has it, by LLVM's name."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[-1].split(",")
