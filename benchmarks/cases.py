"""What to time, written as WORKLOAD[:ROWS][,model=MODEL][,PARAMETER=VALUE]..."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Model(NamedTuple):
    """A kind of estimator, by the names that scikit-learn gives it."""

    name: str  # a supervised one's class adds Classifier or Regressor
    unsupervised_method: str | None = None
    is_single_tree: bool = False


MODELS = {
    "random_forest": Model("RandomForest"),
    "extra_trees": Model("ExtraTrees"),
    "isolation": Model("IsolationForest", "score_samples"),
    "embedding": Model("RandomTreesEmbedding", "transform"),
    "bagging": Model("Bagging"),
    "adaboost": Model("AdaBoost"),
    "gradient_boosting": Model("GradientBoosting"),
    "decision_tree": Model("DecisionTree", is_single_tree=True),
    "extra_tree": Model("ExtraTree", is_single_tree=True),
}
SPARSE_FILES = "*.npz"  # in a suite, each such file in --data

WITH_TARGETS = (
    "binary:1000000",
    "covertype",
    "covertype,max_features=None",
    "regression:1000000",
    "binary:20000",
    "binary:1000000,model=extra_trees",
)
LARGEST = ("binary:10000000", "binary:10000000,model=isolation")
SUITES = {
    "cpu": ("binary:1000000", "multiclass:200000", "regression:200000", "covertype"),
    "gpu": (*WITH_TARGETS, *reversed(LARGEST)),
    "shapes": (
        "wide:20000",
        "many_classes:100000",
        "one_hot:200000",
        "weighted:200000",
        "missing:200000",
        "binary:1000000,max_depth=6",
    ),
    "ensembles": (
        *(
            f"{workload}:200000,model={model}"
            for model in ("extra_trees", "bagging", "adaboost", "gradient_boosting")
            for workload in ("binary", "regression")
        ),
        "binary:200000,model=isolation",
        "binary:200000,model=embedding",
    ),
    "trees": tuple(
        f"{workload}:200000,model={model}"
        for model in ("decision_tree", "extra_tree")
        for workload in ("binary", "regression")
    ),
    "options": (
        "counts:200000,criterion=poisson",
        "regression:200000,criterion=absolute_error",
        "regression:200000,monotonic_cst=2",
        "multi_output:200000",
    ),
    "sparse": ("sparse:200000,max_depth=32", "sparse:200000", SPARSE_FILES),
}
SUITES["family"] = (*SUITES["ensembles"], *SUITES["trees"], *SUITES["options"], *SUITES["sparse"])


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


def parse_cases(
    words: list[str], max_rows: int | None = None, sparse_files: Sequence[str] = ()
) -> list[Case]:
    """The cases that a list of cases and suite names stands for."""
    cases = [
        parse_case(case)
        for word in words
        for text in SUITES.get(word, (word,))
        for case in (sparse_files if text == SPARSE_FILES else (text,))
    ]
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
