"""Write docs/api.md from the docstrings. With --check, fail if that would change it."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from gpuforest.estimators.parameters import parameters_of

PAGE = Path(__file__).resolve().parents[1] / "api.md"
MODULES = ("", ".inspection", ".plot", ".variants", ".dask")
INTRODUCTION = """# API reference

Made from the docstrings by `python docs/scripts/reference.py`. Estimators also have scikit-learn's
`get_params`, `set_params` and `score`. Their [parameters](#parameters) are described at the end.
"""


def signature(name: str, function: Any) -> str:
    """Names and defaults, without the types."""
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(thing: Any) -> str:
    """The docstring without its parameters, and with examples as code."""
    text = (inspect.getdoc(thing) or "").partition("\nParameters\n---")[0].strip()
    text = re.sub(r"^(\w[\w ]*)\n-{3,}$", r"\1:\n", text, flags=re.MULTILINE)
    return re.sub(r"^>>> .*(\n.+)*", r"```text\n\g<0>\n```", text, flags=re.MULTILINE)


def methods(cls: type) -> Iterator[str]:
    for name, member in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and member.__module__.startswith("gpuforest"):
            summary = " ".join(prose(member).partition("\n\n")[0].split())
            yield f"- `{signature(name, member)}` {summary}".rstrip()


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    yield f"`{signature(name, thing)}`"
    yield prose(thing)
    if inspect.isclass(thing) and (listed := "\n".join(methods(thing))):
        yield listed


def parameter_table(estimators: list[type]) -> str:
    """A row for each meaning of a name. A rarer meaning says which estimators have it."""
    users: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for cls in estimators:
        for name, (values, meaning) in parameters_of(cls).items():
            users[name][str(values), meaning].append(cls.__name__)
    rows = ["| Parameter | Values | Meaning |", "|---|---|---|"]
    for name, meanings in sorted(users.items()):
        ranked = sorted(meanings.items(), key=lambda item: -len(item[1]))
        for (values, meaning), classes in ranked:
            is_usual = classes is ranked[0][1] and (len(ranked) == 1 or len(classes) > 4)
            where = "" if is_usual else f" in {', '.join(classes)}"
            cells = (cell.replace("|", r"\|") for cell in (f"`{name}`{where}", values, meaning))
            rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def page() -> str:
    parts, estimators = [INTRODUCTION.strip()], []
    for suffix in MODULES:
        module = import_module(f"gpuforest{suffix}")
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__):
            parts += entry(name, thing := getattr(module, name))
            if hasattr(thing, "get_params"):
                estimators.append(thing)
    return "\n\n".join([*parts, "## Parameters", parameter_table(estimators)]) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date: run python docs/scripts/reference.py")
