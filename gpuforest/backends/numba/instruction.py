"""How compiled code gets operations that are written straight in LLVM's language."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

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

        n_arguments = signature.__code__.co_argcount
        typers = {
            1: lambda a: typer(a),  # noqa: PLW0108 (Numba reads the parameters)
            2: lambda a, b: typer(a, b),  # noqa: PLW0108
            3: lambda a, b, c: typer(a, b, c),  # noqa: PLW0108
            4: lambda a, b, c, d: typer(a, b, c, d),  # noqa: PLW0108
        }
        type_callable(function)(lambda context: typers[n_arguments])
        lower_builtin(function, types.VarArg(types.Any))(
            lambda context, builder, _, arguments: emit(builder, *arguments)
        )
        return function

    return register


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def has(context: Any, feature: str) -> bool:
    """Whether the processor that Numba compiles for has it, by LLVM's name."""
    return f"+{feature}" in context.codegen().magic_tuple()[-1].split(",")
