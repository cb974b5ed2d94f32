"""Writes an ONNX graph in place, since `onnx.helper` copies a node at each level that holds it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuforest.core.elementwise import Array

Value = str  # the name of a tensor in the graph

ML_DOMAIN = "ai.onnx.ml"
_OPSETS = {"": 21, ML_DOMAIN: 5}  # the first with TreeEnsemble, which computes in float64
_IR_VERSION = 10
_MOST_BYTES = 2**31 - 2**20  # protobuf's limit, less room for what is not counted
_BYTES_OF_A_NODE = 200
_CELLS_AT_ONCE = 2**24
_FEW_CELLS = 64
_OWN = "gpuforest/"  # the start of the name of each inner value
_INTS_TAG = onnx.AttributeProto.INTS_FIELD_NUMBER << 3 | 2  # 2: a length and packed values follow


@dataclass
class _Counts:
    n_values: int = 0
    n_bytes: int = 0


class Graph:
    """A graph, or the body of a loop in one."""

    def __init__(self, proto: onnx.GraphProto, counts: _Counts | None = None) -> None:
        self._proto, self._counts = proto, counts or _Counts()
        self._inputs: set[str] = set()
        self._written: dict[Hashable, Value] = {}

    @staticmethod
    def of_model(model: onnx.ModelProto, name: str) -> "Graph":
        model.ir_version, model.graph.name = _IR_VERSION, name
        model.opset_import.extend(helper.make_opsetid(*x) for x in _OPSETS.items())
        return Graph(model.graph)

    def input(self, name: str, dtype: Any, shape: Sequence[int], about: str = "") -> Value:
        """An input of any number of rows, each of this shape."""
        if not name or name.startswith(_OWN) or name in self._inputs:
            raise ValueError(
                f"An input cannot be named {name!r}. Rename that column, and fit again."
            )
        self._inputs.add(name)
        self._count(_BYTES_OF_A_NODE + len(name.encode()))
        self._proto.input.append(_declaration(name, dtype, ["rows", *shape], about))
        return name

    def output(self, name: str, value: Value, dtype: Any, shape: Sequence[int]) -> None:
        """An output. Its name gains underscores until no input has it."""
        while name in self._inputs:
            name += "_"
        self._proto.node.append(helper.make_node("Identity", [value], [name]))
        self._proto.output.append(_declaration(name, dtype, ["rows", *shape]))

    def constant(self, values: Any) -> Value:
        name = self._new_name()
        tensor = numpy_helper.from_array(np.asarray(values), name)
        self._count(_size_of(np.asarray(values)))
        self._proto.initializer.append(tensor)
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """The result of an operator. An input that is not a name becomes a constant."""
        return self.node(kind, inputs, attributes).output[0]

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def once(self, write: Callable[..., Value], *arguments: Hashable) -> Value:
        """What `write` adds to the graph, which later calls with these arguments share."""
        if (write, arguments) not in self._written:
            self._written[write, arguments] = write(self, *arguments)
        return self._written[write, arguments]

    def node(
        self,
        kind: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any],
        n_outputs: int = 1,
        domain: str = "",
    ) -> onnx.NodeProto:
        """An attribute that is an array of int64 or booleans is a list, unless named `*_tensor`."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [self._new_name() for _ in range(n_outputs)]
        node = self._proto.node.add(op_type=kind, input=names, output=outputs, domain=domain)
        self._count(_BYTES_OF_A_NODE + sum(map(len, names)))
        for name, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(helper.make_attribute(name, value))
            elif value.dtype in (np.int64, np.bool_) and not name.endswith("_tensor"):
                self._add_integers(node.attribute.add(name=name), value)
            else:
                self._count(_size_of(value))
                attribute = node.attribute.add(name=name, type=onnx.AttributeProto.TENSOR)
                attribute.t.CopyFrom(numpy_helper.from_array(value))
        return node

    def in_blocks(self, X: Value, n_cells: int, step: Callable[["Graph", Value], Value]) -> Value:
        """The float64 result of `step`, which may hold `n_cells` numbers for each row of X.

        A loop gives it a block of rows at a time, so that those numbers take bounded memory.
        """
        if n_cells <= _FEW_CELLS:
            return step(self, X)
        size = max(1, _CELLS_AT_ONCE // n_cells)
        last_row = self.op("Sub", self.op("Squeeze", self.op("Shape", X, end=1)), 1)
        n_blocks = self.op("Add", self.op("Div", self.op("Max", last_row, 0), size), 1)
        no_blocks = self.op("SequenceEmpty", dtype=onnx.TensorProto.DOUBLE)
        loop = self.node("Loop", [n_blocks, True, no_blocks], {})
        proto = loop.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        body = Graph(proto, self._counts)
        proto.name, number, goes_on, blocks = (self._new_name() for _ in range(4))
        proto.input.extend(
            [_declaration(number, np.int64, []), _declaration(goes_on, bool, []), _blocks(blocks)]
        )
        start = body.op("Mul", number, [size])
        result = step(body, body.op("Slice", X, start, body.op("Add", start, size), [0]))
        proto.output.append(_declaration(body.op("Identity", goes_on), bool, []))
        proto.output.append(_blocks(body.op("SequenceInsert", blocks, result)))
        return self.op("ConcatFromSequence", loop.output[0], axis=0)

    def check_room(self, n_bytes: int) -> None:
        """Refuse the model if this much more would not fit."""
        if (total := self._counts.n_bytes + n_bytes) > _MOST_BYTES:
            raise ValueError(
                f"As ONNX, this model takes at least {total / 2**30:.1f} GiB, but the format holds "
                "less than 2 GiB. Fit fewer or smaller trees (n_estimators, min_samples_leaf, "
                "max_leaf_nodes), or deploy it with gpuforest.save."
            )

    def _count(self, n_bytes: int) -> None:
        self.check_room(n_bytes)
        self._counts.n_bytes += n_bytes

    def _new_name(self) -> Value:
        self._counts.n_values += 1
        return f"{_OWN}{self._counts.n_values}"

    def _add_integers(self, attribute: onnx.AttributeProto, values: Array) -> None:
        # Parsing the wire format is several times as fast as passing Python's integers.
        packed = _varints(values)
        self._count(len(packed) + len(values))  # it is written with a tag before each value
        attribute.type = onnx.AttributeProto.INTS
        attribute.MergeFromString(_varints(np.array([_INTS_TAG, len(packed)])) + packed)


def _varints(values: Array) -> bytes:
    """Non-negative integers in protobuf's groups of 7 bits, all as long as the largest."""
    n_groups = max(1, -(-int(values.max(initial=0)).bit_length() // 7))
    groups = np.empty((len(values), n_groups), dtype=np.uint8)
    for group in range(n_groups - 1):
        groups[:, group] = (values >> 7 * group).astype(np.uint8) | 0x80
    groups[:, -1] = values if n_groups == 1 else values >> 7 * (n_groups - 1)
    return groups.tobytes()


def _size_of(values: Array) -> int:
    if values.dtype.kind in "OU":
        return _BYTES_OF_A_NODE + sum(len(text.encode()) + 6 for text in values.flat)
    return _BYTES_OF_A_NODE + values.nbytes


def _declaration(name: str, dtype: Any, shape: list[Any], about: str = "") -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape, about)


def _blocks(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_sequence_value_info(name, onnx.TensorProto.DOUBLE, None)
