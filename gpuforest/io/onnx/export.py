"""`to_onnx`: what can be exported, and the model around the graph."""

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.estimators.base import TreeModel
from gpuforest.io.onnx.precision import TICKS_PER_SECOND, check_float32, check_time_unit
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
    from gpuforest.io.onnx.trees import check_size

    schema = schema_of(model)
    _check_members(model)
    exported = onnx.ModelProto(producer_name="gpuforest")
    graph = Graph.of_model(exported, type(model).__name__)
    check_size(graph, model._forest)
    forest = model._forest.on_host()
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


def _check_members(model: Any) -> None:
    if model._forest is None:
        raise ValueError(
            f"The members of this {type(model).__name__} are {type(model.estimator_).__name__} "
            "models, each fitted on its own, but to_onnx writes only the trees that gpuforest "
            "grows together. Pass one of gpuforest's single trees as `estimator`."
        )
    if hasattr(model, "init_") and model._history.constant is None:
        raise ValueError(
            f"This {type(model).__name__} starts from a {type(model.init_).__name__}, but to_onnx "
            "writes only a constant start. Fit with init=None or init='zero'."
        )
