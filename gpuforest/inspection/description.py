"""`describe`: what a fitted model is, from the model alone."""

import reprlib
from collections import Counter
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector, is_regressor

from gpuforest.core.combinations import split_features
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.importances import impurity_importances
from gpuforest.core.topology import leaf_depths
from gpuforest.inspection.conditions import class_names, feature_name
from gpuforest.inspection.wording import aligned, counted, number, printable, shortened
from gpuforest.tables import schema as kinds
from gpuforest.tables.schema import Schema, schema_of

CLASSIFICATION, REGRESSION, ANOMALIES = "classification", "regression", "anomaly detection"

_MOST_FEATURES = 20
_MOST_CLASSES = 10
_KIND_NAMES = {
    kinds.ORDERED: "ordered category",
    kinds.DATETIME: "date",
    kinds.ZONED: "date with time zone",
    kinds.TIME: "time of day",
}


class Span(NamedTuple):
    """Over the trees."""

    least: int
    mean: float
    most: int

    def __str__(self) -> str:
        if self.least == self.most:
            return f"{self.most:,}"
        return f"{self.mean:,.1f} on average, from {self.least:,} to {self.most:,}"


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """What does not apply to the model is None."""

    estimator: str
    task: str
    parameters: dict[str, Any]  # those that differ from their defaults
    device: str | None  # of the fit
    schema: Schema
    classes: list[list[str]]  # of each output
    members: dict[str, int]  # by class name, where they are not the model's own trees
    oob_score: float | None
    oob_metric: str | None
    importances: Array | None  # (n_features,) shares of the fall in impurity
    n_trees: int | None = None
    n_leaves: Span | None = None
    depth: Span | None = None
    n_bytes: int | None = None  # of the trees in memory
    n_splits: Array | None = None  # (n_features,)

    @property
    def n_features(self) -> int:
        return self.schema.n_features

    def facts(self) -> list[tuple[str, str]]:
        """Each a label and its text."""
        members = ", ".join(f"{n:,} of {name}" for name, n in self.members.items())
        parameters = ", ".join(f"{name}={_brief(x)}" for name, x in self.parameters.items())
        facts = {
            "Task": self.task,
            "Classes": "; ".join(map(_class_list, self.classes[:_MOST_CLASSES])),
            "Features": f"{self.n_features:,}",
            "Members": members,
            "Trees": self.n_trees and f"{self.n_trees:,}",
            "Leaves per tree": self.n_leaves,
            "Depth": self.depth,
            "Size of the trees": self.n_bytes and _size(self.n_bytes),
            f"Out-of-bag {self.oob_metric}": self.oob_metric and f"{self.oob_score:.4f}",
            "Fitted on": self.device,
            "Parameters": parameters or "the defaults",
        }
        return [(label, str(text)) for label, text in facts.items() if text]

    def top_features(self, most: int) -> list[int]:
        """By importance, or else by their number of splits."""
        measure = self.n_splits if self.importances is None else self.importances
        if measure is None:
            return list(range(min(most, self.n_features)))
        return np.argsort(-measure, kind="stable")[:most].tolist()

    def feature_table(self, most: int) -> list[list[str]]:
        """A heading, and a row for each of `top_features`."""
        features = self.top_features(most)
        columns = {
            "feature": [feature_name(self.schema, f) for f in features],
            "kind": [kind_name(self.schema.columns[f]) for f in features],
        }
        if self.n_splits is not None:
            columns["splits"] = [f"{n:,}" for n in self.n_splits[features]]
        if self.importances is not None:
            columns["importance"] = [f"{share:.4f}" for share in self.importances[features]]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def __repr__(self) -> str:
        table = [[shortened(name, 40), *rest] for name, *rest in self.feature_table(_MOST_FEATURES)]
        lines = [*aligned(self.facts(), 2), "", *aligned(table, 2)]
        if self.n_features > _MOST_FEATURES:
            lines.append(f"and {self.n_features - _MOST_FEATURES:,} more")
        return "\n".join([self.estimator, *(f"  {line}".rstrip() for line in lines)])


def describe(model: Any) -> Description:
    """A summary of a fitted model: its task, trees, score and features. Print it, or read it."""
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"describe takes a fitted estimator. Got {type(model).__name__}.")
    schema, task, forest = schema_of(model), _task(model), getattr(model, "_forest", None)
    score, metric = getattr(model, "oob_score_", None), None
    if score is not None:
        usual = "accuracy" if task == CLASSIFICATION else "R²"
        metric = "score" if callable(getattr(model, "oob_score", None)) else usual
    members = getattr(model, "estimators_", ()) if forest is None else ()
    is_supervised = task in (CLASSIFICATION, REGRESSION)
    return Description(
        estimator=type(model).__name__,
        task=task,
        parameters=_chosen_parameters(model),
        device=getattr(model, "device_", None),
        schema=schema,
        classes=class_names(model),
        members=dict(Counter(type(member).__name__ for member in members)),
        oob_score=score,
        oob_metric=metric,
        importances=_importances(model) if is_supervised else None,
        **(getattr(model, "_tree_facts", {}) if forest is None else _of_trees(forest.on_host())),
    )


def _importances(model: Any) -> Array | None:
    """`feature_importances_`. Bagging has no such attribute, but its trees have their gains."""
    importances, forest = (
        getattr(model, "feature_importances_", None),
        getattr(model, "_forest", None),
    )
    return impurity_importances(forest) if importances is None and forest else importances


def _task(model: Any) -> str:
    if is_classifier(model):
        return CLASSIFICATION
    if is_regressor(model):
        return REGRESSION
    return ANOMALIES if is_outlier_detector(model) else "transformation"


def _of_trees(forest: Forest) -> dict[str, Any]:
    depths = np.maximum.reduceat(leaf_depths(forest), forest.leaf_start[:-1])
    orders = forest.level_orders or ()
    arrays = *forest.branches, *forest.leaves, *(forest.stated or ()), *orders
    arrays += forest.combinations or ()
    return {
        "n_trees": forest.n_trees,
        "n_leaves": _span(np.diff(forest.leaf_start)),
        "depth": _span(depths),
        "n_bytes": sum(array.nbytes for array in arrays),
        "n_splits": np.bincount(split_features(forest), minlength=forest.n_features),
    }


def _span(counts: Array) -> Span:
    return Span(int(counts.min()), float(counts.mean()), int(counts.max()))


def _chosen_parameters(model: Any) -> dict[str, Any]:
    defaults = {name: p.default for name, p in signature(type(model)).parameters.items()}
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if repr(value) != repr(defaults.get(name))  # arrays have no plain ==, and 1 is not 1.0
    }


def _brief(value: Any) -> str:
    if isinstance(value, BaseEstimator):
        return printable(" ".join(repr(value).split()))
    return printable(getattr(value, "__name__", None) or reprlib.repr(value))


def kind_name(column: kinds.Column) -> str:
    kind = _KIND_NAMES.get(column.kind, column.kind)
    return f"{kind}, {counted(len(column.levels), 'level')}" if column.levels else kind


def _class_list(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_CLASSES:,} more" if len(names) > _MOST_CLASSES else ""
    return ", ".join(names[:_MOST_CLASSES]) + more


def _size(n_bytes: int) -> str:
    power = min(3, (len(str(n_bytes)) - 1) // 3)
    return f"{number(n_bytes / 1000**power, 3)} {('bytes', 'kB', 'MB', 'GB')[power]}"
