"""Write docs/api.md from the docstrings. With --check, fail if that would change it.

Either way it fails if a parameter or an argument is explained nowhere.
"""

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
# None stands for all that the module exports.
MODULES = {
    "gpuforest": None,
    "gpuforest.inspection": None,
    "gpuforest.plot": None,
    "gpuforest.variants": None,
    "gpuforest.dask": None,
    "gpuforest.io.model_file": ("read_notes", "ModelFileError"),
    "gpuforest.tables.schema": ("schema_of",),
    "gpuforest.tables.reading": ("matrix_for",),
}
# These come first and in full. An estimator with all the parameters of one shows only the rest.
MODELS = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
)
USUAL_METHODS = re.compile(
    r"_.*|[gs]et_params|set_\w+_request|get_metadata_routing|score|predict_log_proba"
)
ARGUMENTS = {
    "model": "One of gpuforest's estimators, fitted unless the function fits it.",
    "X": "A table of rows by features: a NumPy or CuPy array, a SciPy sparse matrix, or a "
    "[pandas, Polars or Arrow table](tables.md).",
    "y": "The class or quantity of each row; a column each for several outputs.",
    "sample_weight": "A weight for each row, 0 or more. A row of weight 0 acts as absent.",
    "groups": "A label for each row. Each bootstrap then draws "
    "[whole groups](inspection.md#rows-that-belong-together).",
    "check_input": "False skips the check of the columns' names.",
    "params": "Metadata that is routed to the members; in `fit` it is named `fit_params`.",
    "input_features": "The names of the columns of X, which must be those of the fit.",
    "ax": "The matplotlib axes to draw in. None makes a new figure. The axes are returned.",
    "client": "A Dask client. None is the current one.",
    "path": "A file's name or `Path`.",
}
INTRODUCTION = """# API reference

Made from the docstrings by `python docs/scripts/reference.py`; `help()` shows the same, with
examples. Estimators also have `get_params` and `set_params`, and where they apply `score` and
`predict_log_proba`, as in scikit-learn. Two tables at the end explain the
[arguments that many functions share](#arguments) and [the estimators' parameters](#parameters)."""


def defaults(function: Any) -> dict[str, Any]:
    given = inspect.signature(function).parameters
    return {name: x.default for name, x in given.items() if name != "self"}


def signature(name: str, function: Any) -> str:
    """Names and defaults, without the types."""
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(thing: Any) -> str:
    """The docstring without its examples and its parameters."""
    text = inspect.getdoc(thing) or ""
    return re.split(r"^(?:>>> |(?:Examples?|Parameters)\n---)", text, flags=re.MULTILINE)[0].strip()


def unexplained(function: Any) -> list[str]:
    """The arguments that neither the docstring nor the table of arguments has."""
    if hasattr(function, "get_params"):
        return [name for name in defaults(function) if name not in parameters_of(function)]
    text = prose(function)
    if "See `export_text`" in text:
        text += prose(import_module("gpuforest.plot").export_text)
    known = {*ARGUMENTS, "fit_params", *re.findall(r"\w+", text)}
    return [name for name in defaults(function) if name not in known]


def methods(cls: type) -> dict[str, Any]:
    found = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in found if not USUAL_METHODS.fullmatch(name)}


def method_lines(cls: type) -> list[str]:
    return [
        f"- `{signature(name, method)}` {' '.join(prose(method).split())}"
        if method.__module__.startswith("gpuforest")
        else f"- `{name}` As in scikit-learn."
        for name, method in methods(cls).items()
    ]


def model_for(cls: type) -> type | None:
    """The one of MODELS whose every parameter and method this class has too."""
    for model in (getattr(import_module("gpuforest"), name) for name in MODELS):
        if model is cls:
            break
        if {*defaults(model), *methods(model)} <= {*defaults(cls), *methods(cls)}:
            return model
    return None


def estimator_entry(cls: type) -> Iterator[str]:
    model, lines = model_for(cls), method_lines(cls)
    if model is None:
        yield f"`{signature(cls.__name__, cls)}`"
    else:
        own = [f"`{k}={v!r}`" for k, v in defaults(cls).items() if defaults(model).get(k, ...) != v]
        lines = [line for line in lines if line not in method_lines(model)]
        shared = f"The parameters and methods of [`{model.__name__}`](#{model.__name__.lower()})"
        yield f"{shared}, with {', '.join(own)}." if own else f"{shared}."
    yield prose(cls)
    if lines:
        yield "\n".join(lines)


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if hasattr(thing, "get_params"):
        yield from estimator_entry(thing)
        return
    if inspect.isfunction(thing):
        yield f"`{signature(name, thing)}`"
    yield prose(thing)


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


def argument_table() -> str:
    rows = [f"| `{name}` | {meaning} |" for name, meaning in ARGUMENTS.items()]
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def public() -> dict[str, dict[str, Any]]:
    """Each module's public things by name: MODELS, the other classes, and then the functions."""
    found = {}
    for title, chosen in MODULES.items():
        module = import_module(title)
        names = sorted(chosen or module.__all__)
        names.sort(key=lambda name: MODELS.index(name) if name in MODELS else len(MODELS))
        found[title] = {name: getattr(module, name) for name in names}
    return found


def gaps(things: list[Any]) -> set[str]:
    functions = [x for x in things if inspect.isfunction(x) or hasattr(x, "get_params")]
    functions += [m for x in functions if inspect.isclass(x) for m in methods(x).values()]
    ours = [x for x in functions if x.__module__.startswith("gpuforest")]
    return {f"{x.__module__}.{x.__qualname__}: {name}" for x in ours for name in unexplained(x)}


def page() -> str:
    modules = public()
    things = [thing for members in modules.values() for thing in members.values()]
    if missing := gaps(things):
        sys.exit("No docstring explains these:\n" + "\n".join(sorted(missing)))
    links = ", ".join(f"[`{title}`](#{title.replace('.', '')})" for title in modules)
    parts = [INTRODUCTION, f"Modules: {links}."]
    for title, members in modules.items():
        parts.append(f"## {title}")
        for name, thing in members.items():
            parts += entry(name, thing)
    parts += ["## Arguments", argument_table()]
    parts += ["## Parameters", parameter_table([x for x in things if hasattr(x, "get_params")])]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date: run python docs/scripts/reference.py")
