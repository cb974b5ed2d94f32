"""`to_onnx`: what can be exported, and the model around the graph."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from gpuforest.core.combinations import require_axis_splits
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.estimators.bagging_fit import Bagging
from gpuforest.estimators.base import TreeModel, require_two_way_splits
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.io.onnx.precision import (
    TICKS_PER_SECOND,
    check_float32,
    check_time_unit,
    is_exact_in,
)
from gpuforest.tables.schema import schema_of

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any, *, dtype: Any = "float64", time_unit: str = "us") -> "onnx.ModelProto":
    """A fitted model as an ONNX model in which every row reaches the same leaves.

    A model of numbers takes one matrix, `X`. One that was fitted on a table with text, categories
    or dates takes each column by its name, as a vector. Numbers are of `dtype`, "float64" or
    "float32"; dates and durations are int64 counts of `time_unit`, "s", "ms", "us" or "ns".

    A classifier gives `label` and `probabilities`, and a regressor `prediction`. As in `predict`,
    they are computed in float64 whatever the input is.

    Raises `ValueError` if the model holds another library's estimator, makes splits that those
    types are too coarse for, or would take 2 GiB or more. Needs the `onnx` extra.
    """
    if not _is_ours(model):
        raise TypeError(
            "to_onnx takes one of gpuforest's own estimators, but got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    if dtype not in ("float64", "float32", np.float64, np.float32, float):
        raise ValueError(f"dtype must be 'float64' or 'float32'. Got {dtype!r}.")
    if time_unit not in tuple(TICKS_PER_SECOND):
        raise ValueError(f"time_unit must be one of {list(TICKS_PER_SECOND)}. Got {time_unit!r}.")
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs the onnx package: pip install 'gpuforest[onnx]'.")
    return _exported(model, np.dtype(dtype), time_unit)


def _is_ours(model: Any) -> bool:
    """A subclass may predict in its own way."""
    return isinstance(model, TreeModel) and type(model).__module__.startswith("gpuforest.")


def _exported(model: Any, dtype: np.dtype[Any], time_unit: str) -> "onnx.ModelProto":
    import onnx

    from gpuforest.io.onnx.graph import Graph
    from gpuforest.io.onnx.inputs import Types, read_inputs, takes_matrix
    from gpuforest.io.onnx.outputs import outputs_of
    from gpuforest.io.onnx.trees import least_bytes

    schema = schema_of(model)
    forests = list(_forests(model, np.arange(len(schema.columns))))
    exported = onnx.ModelProto(producer_name="gpuforest")
    graph = Graph.of_model(exported, type(model).__name__)
    graph.check_room(sum(least_bytes(forest) for forest, _ in forests))
    for forest, features in forests:
        branches = forest.on_host().branches
        branches = branches._replace(feature=features[branches.feature])
        forest = forest.on_host().replaced(branches=branches)
        if dtype == np.float32:
            check_float32(forest, schema, takes_matrix(schema))
        check_time_unit(forest, schema, time_unit)

    X = read_inputs(graph, schema, Types(dtype, time_unit))
    for name, output in outputs_of(graph, model, X).items():
        graph.output(name, output.value, output.dtype, output.shape)
    facts = {"feature_names": schema.names, "classes": getattr(model, "classes_", None)}
    for key, fact in facts.items():
        if fact is not None:
            exported.metadata_props.add(
                key=key, value=json.dumps(fact, default=lambda x: x.tolist())
            )
    return exported


def _forests(model: Any, features: Array) -> Iterator[tuple[Forest, Array]]:
    """Each forest in the model, and the columns of the outermost X that are its features."""
    require_two_way_splits(model, "to_onnx")
    if model._forest is not None:
        require_axis_splits(model._forest, "to_onnx")
        yield model._forest, features
    members = model.estimators_ if model._forest is None else []
    if isinstance(model, GradientBoosting) and model._history.constant is None:
        members = [model.init_]
    pools = model.estimators_features_ if members and isinstance(model, Bagging) else None
    for number, member in enumerate(members):
        _check_member(model, member)
        yield from _forests(member, features if pools is None else features[pools[number]])


def _check_member(model: Any, member: Any) -> None:
    holds = f"This {type(model).__name__} holds the estimator {type(member).__name__}"
    if not _is_ours(member) or get_tags(model).estimator_type != get_tags(member).estimator_type:
        kind = "classifiers" if is_classifier(model) else "regressors"
        raise ValueError(f"{holds}, but there to_onnx can write only gpuforest's own {kind}.")
    for column in schema_of(member).special.values():
        if not (column.is_plain or (column.levels and is_exact_in(column.levels, np.float64))):
            raise ValueError(
                f"{holds} that converts the values of an array itself. Fit on a data frame instead."
            )
