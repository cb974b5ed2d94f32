"""The graph's inputs, and the operators that do to them what `tables` does to a user's table."""

import re
from typing import Any, NamedTuple

import numpy as np

from gpuforest.io.onnx.graph import ML_DOMAIN, Graph, Value
from gpuforest.io.onnx.precision import TICKS_PER_SECOND, is_exact_in
from gpuforest.tables import schema as kinds
from gpuforest.tables.levels import TEXT_OF_MISSING
from gpuforest.tables.schema import Column, Schema

_NO_VALUE = np.iinfo(np.int64).min  # as NumPy's NaT
_WORD = 2**32
_SURROGATE = re.compile("[\ud800-\udfff]")
_COUNTED_FROM = {
    kinds.DATETIME: " since 1970-01-01 00:00",
    kinds.ZONED: " since 1970-01-01 00:00 UTC",
    kinds.DURATION: "",
    kinds.TIME: " since midnight",
}


class Types(NamedTuple):
    """What the user chose."""

    dtype: np.dtype[Any]
    time_unit: str


def takes_matrix(schema: Schema) -> bool:
    """Whether the graph has one input. If not, it has one for each column."""
    return schema.is_plain or (
        schema.names is None
        and all(
            column.is_plain or (column.levels and is_exact_in(column.levels, np.float64))
            for column in schema.special.values()
        )
    )


def read_inputs(graph: Graph, schema: Schema, types: Types) -> Value:
    """The engine's matrix, as float64."""
    if takes_matrix(schema):
        about = "One row of features each; NaN is a missing value."
        X = graph.input("X", types.dtype, [len(schema.columns)], about)
        return with_level_numbers(graph, schema, graph.cast(X, np.float64))
    columns = {
        feature: graph.op("Unsqueeze", _read_column(graph, schema, feature, types), [1])
        for feature, column in enumerate(schema.columns)
        if column.kind != kinds.EMPTY
    }
    any_column = next(iter(columns.values()))  # stands in for those that no tree reads
    parts = (columns.get(feature, any_column) for feature in range(len(schema.columns)))
    return graph.op("Concat", *parts, axis=1)


def with_level_numbers(graph: Graph, schema: Schema, X: Value) -> Value:
    """A float64 matrix with the levels in it replaced by their places."""
    features = [feature for feature, column in schema.special.items() if column.levels]
    if not features:
        return X
    places = [
        _places(graph, graph.op("Gather", X, [f], axis=1), schema.columns[f].levels, np.float64)
        for f in features
    ]
    order = np.arange(len(schema.columns))
    order[features] = len(order) + np.arange(len(features))
    return graph.op("Gather", graph.op("Concat", X, *places, axis=1), order, axis=1)


def _read_column(graph: Graph, schema: Schema, feature: int, types: Types) -> Value:
    column, label = schema.columns[feature], schema.label(feature)
    name = f"x{feature}" if column.name is None else column.name
    if column.nudges or column.origin >= 2**63 - 2**53:
        raise ValueError(
            f"{label} holds values that take more digits than float64 has, in a way that the "
            "graph cannot follow. Round them, or drop the column, and fit again."
        )
    if column.levels:
        return _read_levels(graph, schema, feature, name)
    if column.is_plain:
        what = "0 or 1" if column.kind == kinds.BOOLEAN else "A number"
        numbers = graph.input(name, types.dtype, [], f"{what}; NaN is a missing value.")
        return graph.cast(numbers, np.float64)
    what = "A whole number"
    if column.kind in kinds.CLOCK_KINDS:
        what = f"The time in {types.time_unit}{_COUNTED_FROM[column.kind]}"
    ticks = graph.input(name, np.int64, [], f"{what}; {_NO_VALUE} is a missing value.")
    return _counted(graph, ticks, column, TICKS_PER_SECOND[types.time_unit])


def _read_levels(graph: Graph, schema: Schema, feature: int, name: str) -> Value:
    column = schema.columns[feature]
    dtype = _type_of_levels(column, schema.label(feature))
    about = "A category; any value that the fit did not see is a missing one."
    places = _places(graph, graph.input(name, dtype, [], about), column.levels, dtype)
    if TEXT_OF_MISSING.isdisjoint(column.levels):
        return places
    # onnxruntime's Python binding passes None as "None", which would count as that level.
    flag = f"{name}_is_missing"
    while flag in (schema.names or ()):
        flag += "_"
    about = f"Whether {name} is missing. Its text cannot tell, since a level is spelled like that."
    return graph.op("Where", graph.input(flag, np.bool_, [], about), np.nan, places)


def _type_of_levels(column: Column, label: str) -> Any:
    types = set(map(type, column.levels))
    if types == {str}:
        if _SURROGATE.search("".join(map(str, column.levels))):
            raise ValueError(
                f"{label} has levels that are not UTF-8, as text in ONNX must be. Convert them to "
                "text, and fit again."
            )
        return object
    if is_exact_in(column.levels, np.float64):
        return np.float64
    if types == {int} and all(_NO_VALUE < int(level) < 2**63 for level in column.levels):
        return np.int64
    raise ValueError(
        f"{label} has levels such as {column.levels[0]!r} and {column.levels[-1]!r}, which no one "
        "type of ONNX holds. Convert them all to text, and fit again."
    )


def _places(graph: Graph, values: Value, levels: tuple[Any, ...], dtype: Any) -> Value:
    attributes = {
        "keys_tensor": np.array(levels, dtype=dtype),
        "values_tensor": np.arange(len(levels), dtype=np.float64),
        "default_tensor": np.array([np.nan]),
    }
    return graph.node("LabelEncoder", [values], attributes, domain=ML_DOMAIN).output[0]


def _counted(graph: Graph, ticks: Value, column: Column, per_second: int) -> Value:
    """Integers as floats, in the steps of `tables/precision.py` and so with its roundings."""
    is_clock = column.kind in kinds.CLOCK_KINDS
    rest = graph.op("Mod", ticks, per_second if is_clock else _WORD)
    whole, fine = graph.op("Sub", ticks, rest), graph.cast(rest, np.float64)
    if is_clock:
        whole, fine = graph.op("Div", whole, per_second), graph.op("Div", fine, float(per_second))
    coarse = graph.op("Sub", graph.cast(whole, np.float64), float(column.origin))
    is_missing = graph.op("Equal", ticks, _NO_VALUE)
    return graph.op("Where", is_missing, np.nan, graph.op("Add", coarse, fine))
