"""How compiled code gets operations that are written straight in LLVM's language."""

from collections.abc import Callable
from typing import Any

from numba import types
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
