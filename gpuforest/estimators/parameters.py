"""What each parameter means and which values it takes, once for all estimators."""

import inspect
import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuforest.engine.devices import parse_device

Estimator = TypeVar("Estimator", bound=type[Any])


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong value or type. scikit-learn's error, too, is of both kinds."""


@dataclass(frozen=True)
class Values:
    """A set of values, and its name in messages. Join sets with `|`."""

    names: tuple[str, ...]
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Values") -> "Values":
        return Values(self.names + other.names, lambda x: self.accepts(x) or other.accepts(x))

    def __str__(self) -> str:
        *others, last = self.names
        return f"{', '.join(others)} or {last}" if others else last


class Parameter(NamedTuple):
    values: Values
    meaning: str


def one_of(*choices: str | None) -> Values:
    names = tuple(map(repr, choices))
    return Values(names, lambda x: isinstance(x, str | None) and x in choices)


def integers(lowest: int, highest: float = math.inf) -> Values:
    name = f"an int from {lowest} " + ("up" if highest == math.inf else f"to {highest}")
    return Values((name,), lambda x: _is_number(x, Integral) and lowest <= x <= highest)


def numbers(interval: str) -> Values:
    """The ints and floats in an interval such as "(0, 1]"."""
    lowest, highest = map(float, interval[1:-1].split(","))

    def accepts(x: Any) -> bool:
        return (
            _is_number(x, Real)
            and (lowest <= x if interval[0] == "[" else lowest < x)
            and (x <= highest if interval[-1] == "]" else x < highest)
        )

    return Values((f"a float in {interval}",), accepts)


def instances(name: str, *types: type) -> Values:
    return Values((name,), lambda x: isinstance(x, types))


def _is_number(x: object, kind: type) -> bool:
    return isinstance(x, kind) and not isinstance(x, bool)


def _is_fraction(x: Any) -> bool:
    return isinstance(x, Real) and not isinstance(x, Integral) and 0 < float(x) <= 1


def _is_list_of_dicts(x: object) -> bool:
    return isinstance(x, list | tuple) and all(isinstance(item, Mapping | None) for item in x)


def _is_array_like(x: object) -> bool:
    return hasattr(x, "__len__") and not isinstance(x, str | Mapping)


def _is_device(x: object) -> bool:
    try:
        parse_device(x)
    except ValueError:
        return False
    return True


NONE = one_of(None)
BOOLEANS = instances("a bool", bool, np.bool_)
ARRAYS = Values(("an array",), _is_array_like)
CLASS_WEIGHTS = instances("a dict", Mapping) | Values(("a list of dicts",), _is_list_of_dicts)

PARAMETERS = {
    "n_estimators": Parameter(integers(1), "The number of trees."),
    "splitter": Parameter(
        one_of("best", "random"),
        "Whether each candidate feature offers its best cut or a random one.",
    ),
    "max_depth": Parameter(integers(1) | NONE, "The most splits between a root and a leaf."),
    "min_samples_split": Parameter(
        integers(2) | Values(("a float in (0, 1]",), _is_fraction),
        "The fewest distinct rows in a node that is split. A float is a share of the rows.",
    ),
    "min_samples_leaf": Parameter(
        integers(1) | numbers("(0, 1)"),
        "The fewest distinct rows in a leaf. A float is a share of the rows.",
    ),
    "min_weight_fraction_leaf": Parameter(
        numbers("[0, 0.5]"), "The least share of its tree's weight in a leaf."
    ),
    "max_features": Parameter(
        integers(1) | numbers("(0, 1]") | one_of("sqrt", "log2", None),
        "How many features, of those that vary in it, a node chooses from. A float is a share of "
        "the features, and None is all of them.",
    ),
    "min_impurity_decrease": Parameter(
        numbers("[0, inf)"),
        "The least fall in impurity, times the node's share of its tree's weight, worth a split.",
    ),
    "max_leaf_nodes": Parameter(
        integers(2) | NONE, "The most leaves in a tree. The splits that gain most are made first."
    ),
    "ccp_alpha": Parameter(
        numbers("[0, inf)"),
        "The price of a leaf in cost-complexity pruning. A subtree that lowers the tree's impurity "
        "by no more than this per extra leaf is cut off; 0 prunes nothing.",
    ),
    "monotonic_cst": Parameter(
        Values(("an array of -1, 0 and 1",), _is_array_like) | NONE,
        "For each feature, 1 if raising it may never lower the prediction, -1 if it may never "
        "raise it, and 0 otherwise. For one output: a quantity, or the second of two classes.",
    ),
    "categorical_features": Parameter(
        one_of("from_dtype", None) | Values(("names, indices or a mask",), _is_array_like),
        "The columns whose values are levels in no order. Text and category columns of a frame "
        "always are; list others here, such as integer codes. None makes no column categorical, "
        "and takes the levels of text in sorted order.",
    ),
    "n_split_candidates": Parameter(
        integers(1, 4096) | NONE,
        "How many thresholds a node draws for each candidate feature, evenly over its own range, "
        "to take the best. None tries all cuts, or one random cut in extra trees.",
    ),
    "voting": Parameter(
        one_of("soft", "hard"),
        "Whether predictions average the class shares of the leaves, or give each tree one vote.",
    ),
    "sparse_output": Parameter(BOOLEANS, "Whether `transform` returns a CSR matrix."),
    "max_bins": Parameter(
        integers(2, 4096) | NONE,
        "Into how many bins a node divides its own range of a feature. None tries every cut.",
    ),
    "bootstrap": Parameter(
        BOOLEANS,
        "Whether each tree draws its rows with replacement, in proportion to `sample_weight`. "
        "Otherwise it takes every row, and the weights enter the criterion.",
    ),
    "max_samples": Parameter(
        integers(1) | numbers("(0, inf)") | NONE,
        "The draws of a bootstrap. A float is a share of the rows whose weight is not zero, and "
        "None is as many as those rows.",
    ),
    "oob_score": Parameter(
        BOOLEANS | Values(("a callable",), callable),
        "Whether to predict and score each training row with the trees that did not draw it. A "
        "callable `metric(y_true, y_pred)` replaces accuracy or R^2; it gets classes as their "
        "places in `classes_`.",
    ),
    "class_weight": Parameter(
        CLASS_WEIGHTS | one_of("balanced", "balanced_subsample", None),
        "The weight of each class in the criterion and the leaves. 'balanced' gives the classes "
        "equal totals, and 'balanced_subsample' does so within each tree's own rows. With "
        "several outputs, list a dict for each; a row weighs the product.",
    ),
    "warm_start": Parameter(
        BOOLEANS,
        "Whether `fit` keeps the fitted trees and their seed, and adds trees up to `n_estimators`. "
        "The data must be the same.",
    ),
    "random_state": Parameter(
        integers(0, 2**63 - 1) | instances("a RandomState", np.random.RandomState) | NONE,
        "The seed. One seed gives one forest, on every device and with any number of threads.",
    ),
    "device": Parameter(
        Values(("'auto'", "'cpu'", "'cuda'", "'cuda:N'"), _is_device),
        "Where to compute. 'auto' takes a GPU if there is one and the job is large enough. A "
        "fitted model also predicts where there is no GPU.",
    ),
    "backend": Parameter(
        one_of("auto", "array"), "'array' runs plain array code in place of the tuned kernels."
    ),
    "n_jobs": Parameter(
        Values(("an int other than 0",), lambda x: _is_number(x, Integral) and x != 0) | NONE,
        "The CPU threads. None and -1 use every core that the process may use, -2 all but one.",
    ),
    "verbose": Parameter(integers(0) | BOOLEANS, "Whether `fit` shows a progress bar."),
}


def check_parameters(model: Any) -> None:
    for name, parameter in parameters_of(type(model)).items():
        check_parameter(model, name, parameter)


def check_parameter(model: Any, name: str, parameter: Parameter) -> None:
    value = getattr(model, name)
    if not parameter.values.accepts(value):
        raise ParameterError(
            f"The {name!r} parameter of {type(model).__name__} must be {parameter.values}. "
            f"Got {value!r} instead."
        )


def parameters_of(cls: Any) -> dict[str, Parameter]:
    """The parameters of an estimator class: as its `_own_parameters` has them, or as above."""
    known = PARAMETERS | cls._own_parameters
    return {x.name: known[x.name] for x in fields(cls) if x.name in known}


def documented(cls: Estimator) -> Estimator:
    """Add the section on parameters to the docstring of an estimator class."""
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for name, (values, meaning) in parameters_of(cls).items():
        lines.append(f"{name} : {values}, default={getattr(cls, name)!r}")
        lines.append(textwrap.indent(textwrap.fill(meaning, 84), "    "))
    cls.__doc__ = "\n".join(lines)
    return cls
