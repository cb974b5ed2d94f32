"""What to time, written as WORKLOAD[:ROWS][,model=MODEL][,PARAMETER=VALUE]..."""

import ast
from dataclasses import dataclass, field, replace
from typing import Any

MODELS = ("random_forest", "extra_trees", "isolation")

SUITES = {
    "cpu": ("binary:1000000", "multiclass:200000", "regression:200000", "covertype"),
    "gpu": (
        "binary:1000000",
        "covertype",
        "covertype,max_features=None",
        "regression:1000000",
        "binary:20000",
        "binary:1000000,model=extra_trees",
        "binary:10000000,model=isolation",
        "binary:10000000",
    ),
    "shapes": (
        "wide:20000",
        "many_classes:100000",
        "one_hot:200000",
        "weighted:200000",
        "missing:200000",
        "binary:1000000,max_depth=6",
    ),
}


@dataclass(frozen=True)
class Case:
    workload: str  # a generator's name or a data file's
    n_rows: int | None = None  # to train on; None takes 80% of a file
    model: str = "random_forest"
    parameters: dict[str, Any] = field(default_factory=dict)  # in scikit-learn's terms

    def __str__(self) -> str:
        parts = [self.workload if self.n_rows is None else f"{self.workload}:{self.n_rows}"]
        if self.model != "random_forest":
            parts.append(f"model={self.model}")
        parts += [f"{name}={value}" for name, value in self.parameters.items()]
        return ",".join(parts)


def parse_cases(words: list[str], max_rows: int | None = None) -> list[Case]:
    """The cases that a list of cases and suite names stands for."""
    cases = [parse_case(text) for word in words for text in SUITES.get(word, (word,))]
    if max_rows is None:
        return cases
    return [replace(case, n_rows=min(case.n_rows or max_rows, max_rows)) for case in cases]


def parse_case(text: str) -> Case:
    head, *settings = text.split(",")
    workload, colon, rows = head.partition(":")
    if colon and not (rows.isdigit() and int(rows) > 0):
        raise ValueError(f"The rows in {text!r} must be a positive integer, not {rows!r}.")
    parameters = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ValueError(f"Write {setting!r} in {text!r} as PARAMETER=VALUE.")
        parameters[name] = _parse_value(value)
    model = parameters.pop("model", "random_forest")
    if model not in MODELS:
        raise ValueError(f"The model in {text!r} must be one of {', '.join(MODELS)}.")
    if owned := parameters.keys() & {"n_estimators", "n_jobs", "device"}:
        raise ValueError(f"Set {owned.pop()} with --trees, --threads or --device.")
    return Case(workload, int(rows) if colon else None, model, parameters)


def _parse_value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
