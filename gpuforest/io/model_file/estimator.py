"""The form of an estimator: the name of its kind, its parameters, and what a fit left in it."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from gpuforest.estimators.parameters import (
    Parameter,
    ParameterError,
    check_parameter,
    parameters_of,
)
from gpuforest.io.model_file.forms import (
    TEXT,
    Field,
    Form,
    Place,
    dict_of,
    read_fields,
    record,
    write_fields,
)
from gpuforest.io.model_file.values import VALUE, instance_of
from gpuforest.tables.columns import column_attributes

Check = Callable[[Any, Place], None]

# What scikit-learn's `set_output` and `set_fit_request` leave in an estimator.
_OUTPUT, _REQUESTS = "_sklearn_output_config", "_metadata_request"
_NAMES = "feature_names_in_"
_AS_IT_IS = Form(lambda value, at: value, lambda data, at: data)
_ESTIMATOR = record(
    dict,
    kind=TEXT,
    parameters=_AS_IT_IS,
    state=_AS_IT_IS,
    output=Field("output", TEXT, may_be_absent=True),
    requests=Field(
        "requests", dict_of(dict_of(instance_of(bool, str, type(None)))), may_be_absent=True
    ),
)
_ROUTED_METHODS = ("fit", "predict", "predict_proba", "transform", "score")


class Kind(NamedTuple):
    """An estimator class, its fitted attributes by their names in a file, and what they must meet.

    A check gets the whole loaded estimator, and calls `at.require`. It covers all that the forms
    of single attributes cannot: sizes that must agree, and indices that must stay in range.
    """

    cls: type
    state: Mapping[str, Field]
    checks: tuple[Check, ...]
    # Parameters that some files are older than, each with the value that does what they did.
    added_parameters: Mapping[str, Any]


def estimator_form(kinds: Mapping[str, Kind]) -> Form:
    """Any estimator of these kinds, fitted or not. `kinds` may still be filled afterwards."""

    def write_parameter(value: Any, at: Place) -> Any:
        is_estimator = hasattr(value, "fit") and not isinstance(value, type)
        return {"estimator": write(value, at)} if is_estimator else VALUE.write(value, at)

    def read_parameter(data: Any, at: Place) -> Any:
        is_estimator = type(data) is dict and data.keys() == {"estimator"}
        return read(data["estimator"], at) if is_estimator else VALUE.read(data, at)

    def read_parameters(cls: type, data: Any, at: Place) -> dict[str, Any]:
        if unknown := at.expect(data, dict).keys() - _defaults(cls).keys():
            at.fail(f"has the unknown key {min(unknown)!r:.60}")
        nested = (name for name, value in data.items() if type(value) in (dict, list))
        return data | {name: read_parameter(data[name], at / name) for name in nested}

    def write(model: Any, at: Place) -> Any:
        name = next((name for name, kind in kinds.items() if kind.cls is type(model)), None)
        if name is None:
            at.fail(
                f"is {type(model).__module__}.{type(model).__qualname__}, but a model file holds "
                "only gpuforest's own estimators. Use pickle for this model"
            )
        state, names = dict(vars(model)), _defaults(type(model))
        parameters = {x: write_parameter(state.pop(x), at / "parameters" / x) for x in names}
        stored: dict[str, Any] = {"kind": name, "parameters": parameters}
        state.pop("_parent_callback_ctx", None)  # scikit-learn lends this for the length of a fit
        stored |= _settings(state.pop(_OUTPUT, {}), state.pop(_REQUESTS, None))
        if shows_own_names(state):
            state[_NAMES] = True  # the schema has them, and they may be most of a file
        stored["state"] = write_fields(kinds[name].state, state, at / "state") or None
        return _ESTIMATOR.write(stored, at)

    def read(data: Any, at: Place) -> Any:
        stored = _ESTIMATOR.read(data, at)
        at.require(stored["kind"] in kinds, f"is of the unknown kind {stored['kind']!r:.60}")
        cls, state, checks, added = kinds[stored["kind"]]
        model = cls(**{**added, **read_parameters(cls, stored["parameters"], at / "parameters")})
        _set_up(model, stored, at)
        if stored["state"] is not None:
            vars(model).update(read_fields(state, stored["state"], at / "state"))
            if vars(model).get(_NAMES) is True:
                vars(model)[_NAMES] = column_attributes(model._schema).get(_NAMES)
            for check in checks:
                check(model, at / "state")
        return model

    return Form(write, read)


def shows_own_names(state: Mapping[str, Any]) -> bool:
    """Whether these attributes have a `feature_names_in_` that agrees with their schema."""
    names = state.get(_NAMES)
    if not isinstance(names, np.ndarray) or names.ndim != 1:
        return False
    with suppress(ValueError):  # an array among them cannot be compared with text
        return tuple(names.tolist()) == state["_schema"].names
    return False


def _read_defaults(cls: type) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(cls)}


_defaults: Callable[[type], dict[str, Any]] = cache(_read_defaults)
_parameters_of: Callable[[type], dict[str, Parameter]] = cache(parameters_of)


def _check_parameters(model: Any) -> None:
    """But for the defaults, which are most of them, since checking is much of a small load."""
    parameters = _parameters_of(type(model))
    for name, default in _defaults(type(model)).items():
        given = getattr(model, name)
        if name in parameters and (type(given) is not type(default) or given != default):
            check_parameter(model, name, parameters[name])


def _settings(output: dict[str, str], requests: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {"output": output["transform"]} if "transform" in output else {}
    if requests is not None:
        asked = {method: dict(getattr(requests, method).requests) for method in _ROUTED_METHODS}
        settings["requests"] = {method: names for method, names in asked.items() if names}
    return settings


def _set_up(model: Any, stored: dict[str, Any], at: Place) -> None:
    try:
        _check_parameters(model)
    except ParameterError as error:
        at.fail(f"has a wrong parameter: {str(error).rstrip('.'):.300}")
    try:
        if "output" in stored:
            model.set_output(transform=stored["output"])
        for method, names in stored.get("requests", {}).items():
            at.require(method in _ROUTED_METHODS, f"routes metadata to {method!r:.60}")
            with config_context(enable_metadata_routing=True):
                getattr(model, f"set_{method}_request")(**names)
    except (AttributeError, TypeError, ValueError) as error:
        at.fail(f"has a setting that it does not take ({error!s:.300})")
