"""Estimators by name, and their parameters from text. No text is ever run as code."""

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gpuforest.cli.messages import quoted, suggestion
from gpuforest.cli.target import CLASSIFICATION, REGRESSION

_PACKAGES = ("gpuforest", "gpuforest.variants")
DETECTOR = "HoughForest"
NOT_FOR_TABLES = f"A {DETECTOR} reads images, and the command line only tables. Use it from Python."
_WORDS = {"true": True, "false": False, "none": None, "null": None}

Family = dict[str | None, type]  # by task; None for an estimator that takes no target


def public_estimators() -> dict[str, type]:
    packages = [import_module(name) for name in _PACKAGES if find_spec(name)]
    exports = {name: getattr(package, name) for package in packages for name in package.__all__}
    return {
        name: export
        for name, export in exports.items()
        if isinstance(export, type) and issubclass(export, BaseEstimator) and name != DETECTOR
    }


def find_family(name: str) -> Family:
    """ExtraTrees or extra-trees gives both classes; ExtraTreesRegressor gives that one."""
    estimators = public_estimators()
    stems = {full: re.sub("(Classifier|Regressor)$", "", full) for full in estimators}
    key = re.sub("[-_ ]", "", name).lower()
    if key == DETECTOR.lower():
        raise ValueError(NOT_FOR_TABLES)
    found = [
        estimators[full] for full, stem in stems.items() if key in (full.lower(), stem.lower())
    ]
    if not found:
        choices = sorted(set(stems.values()))
        raise ValueError(
            f"There is no estimator {quoted(name)}.{suggestion(name, [*choices, *estimators])} "
            f"Choose from {', '.join(choices)}."
        )
    check_answers(found[0])
    return {_task_of(estimator): estimator for estimator in found}


def has_answers(estimator: type) -> bool:
    return hasattr(estimator, "predict") or hasattr(estimator, "apply")


def check_answers(estimator: type) -> None:
    if not has_answers(estimator):
        raise ValueError(
            f"{estimator.__name__} prepares a table for another model and predicts nothing "
            "itself. Use it from Python."
        )


def parse_parameters(settings: Sequence[str], shortcuts: Mapping[str, Any]) -> dict[str, Any]:
    """From NAME=VALUE texts, and from the options that stand for a parameter."""
    parameters = {name: value for name, value in shortcuts.items() if value is not None}
    for setting in settings:
        name, equals, text = map(str.strip, setting.partition("="))
        if not (name and equals):
            raise ValueError(f"Write --param {quoted(setting)} as NAME=VALUE.")
        if name in parameters:
            raise ValueError(f"The parameter {name} is set twice.")
        parameters[name] = _parse_value(text)
    return parameters


def check_names(estimators: Sequence[type], parameters: Mapping[str, Any]) -> None:
    known = {name for estimator in estimators for name in inspect.signature(estimator).parameters}
    for name in parameters:
        if name.partition("__")[0] not in known:
            raise ValueError(
                f"{' or '.join(e.__name__ for e in estimators)} has no parameter {quoted(name)}."
                f"{suggestion(name, known)} It has {', '.join(sorted(known))}."
            )


def build(estimator: type, parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> Any:
    """Of the `defaults`, it gets those that it has and that the user left open."""
    check_names([estimator], parameters)
    known = inspect.signature(estimator).parameters
    given = {name: value for name, value in defaults.items() if name in known} | dict(parameters)
    nested = {name: given.pop(name) for name in list(given) if "__" in name}
    for name in nested:
        if given.get(owner := name.partition("__")[0]) is None:
            raise ValueError(f"{name} needs {owner} too, as in {owner}=DecisionTreeClassifier().")
    return estimator(**given).set_params(**nested)


def _task_of(estimator: type) -> str | None:
    if issubclass(estimator, ClassifierMixin):
        return CLASSIFICATION
    return REGRESSION if issubclass(estimator, RegressorMixin) else None


def _parse_value(text: str) -> Any:
    """A Python literal, or a call such as DecisionTreeRegressor(max_depth=3); else the text."""
    try:
        return _value_of(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        return text


def _value_of(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.Call(ast.Name(name), [], keywords) if name in public_estimators():
            return public_estimators()[name](**{str(k.arg): _value_of(k.value) for k in keywords})
    return ast.literal_eval(node)
