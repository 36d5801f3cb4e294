"""Writes ONNX graphs tersely, for the benchmark and the tests.

A value is its name. `g.Add(x, 1.0)` adds a node and returns its output. An operand that is not a
name becomes an initializer: float32 for Python floats, int64 for ints, and an array as it is.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Shape = Sequence[int | str | None]


def value_info(name: str, dtype: DTypeLike, shape: Shape | None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


class Graph:
    """A model's main graph or, given its parent, a branch or the body of a loop."""

    def __init__(self, parent: Self | None = None) -> None:
        self.root: Self = parent.root if parent else self
        self.numbers: Iterator[int] = parent.numbers if parent else itertools.count()
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def fresh_name(self, stem: str) -> str:
        return f"{stem.lower()}_{next(self.numbers)}"

    def input(self, name: str, shape: Shape | None, dtype: DTypeLike = "float32") -> str:
        self.inputs.append(value_info(name, dtype, shape))
        return name

    def output(self, value: str, dtype: DTypeLike = "float32", name: str | None = None) -> None:
        if name:
            self.add(helper.make_node("Identity", [value], [name]))
        self.outputs.append(value_info(name or value, dtype, None))

    def initializer(self, array: NDArray[Any]) -> str:
        name = self.fresh_name("constant")
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        return self.root.initializer(array)

    def add(self, node: onnx.NodeProto) -> None:
        self.nodes.append(node)

    def op(self, kind: str, *operands: Any, results: int = 1, **attributes: Any) -> Any:
        """Returns a name, or a list of them if `results` is not 1. An operand of "" is absent."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        outputs = [self.fresh_name(kind) for _ in range(results)]
        self.add(helper.make_node(kind, inputs, outputs, name=outputs[0], **attributes))
        return outputs[0] if results == 1 else outputs

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if not kind[0].isupper():
            raise AttributeError(kind)
        return partial(self.op, kind)

    def proto(self) -> onnx.GraphProto:
        name = self.fresh_name("graph")
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)

    def model(self, opset: int = 18) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", opset)]
        return helper.make_model(self.proto(), opset_imports=opsets, ir_version=9)

    def loop_body(self) -> tuple[Self, str]:
        """A body that never stops the loop early, and its trip number. Add what it carries."""
        body = type(self)(self)
        trip = body.input(self.fresh_name("trip"), [], "int64")
        body.output(body.Identity(body.input(self.fresh_name("again"), [], "bool")), "bool")
        return body, trip

    def choose(self, condition: str, *branches: Callable[[Self], str]) -> Any:
        """An If with one float32 result, which each of the two functions builds in its branch."""
        protos = []
        for build in branches:
            branch = type(self)(self)
            branch.output(build(branch))
            protos.append(branch.proto())
        return self.If(condition, then_branch=protos[0], else_branch=protos[1])
