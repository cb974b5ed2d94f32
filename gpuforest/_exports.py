"""A package's public names, each imported on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_demand(
    namespace: dict[str, Any], exports: dict[str, tuple[str, ...]]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__`, from a package's globals and its modules' names."""
    package = namespace["__name__"]
    module_of = {name: module for module, names in exports.items() for name in names}

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"{package}.{module_of[name]}"), name)
        return namespace[name]

    return list(module_of), find, lambda: sorted({*namespace, *module_of})
