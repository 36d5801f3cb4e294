"""An ONNX model beside ONNX Runtime, for `tvmb.compare`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tvmb._compile import compile
from tvmb._differences import Elements, Pair
from tvmb._error import Error
from tvmb._executable import Executable, VirtualMachine
from tvmb._module import from_onnx


def _load(model: Any) -> onnx.ModelProto:
    """A copy of the model, which may be changed."""
    if isinstance(model, str | os.PathLike):
        return onnx.load(model, "protobuf")
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else bytes(model)
    return onnx.load_from_string(content)


def _names_read(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (output.name for output in graph.output)
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


def _elements(value: Any) -> Elements:
    array = np.asarray(value)
    return Elements(array.dtype.name, array)


class OnnxSubject:
    reference = "ONNX Runtime"

    def __init__(
        self, model: Any, positional: Sequence[Any], named: Mapping[str, Any], opt_level: int
    ) -> None:
        self._model = model
        self._opt_level = opt_level
        executable = compile(from_onnx(model), opt_level=opt_level)
        self._inputs = positional, named
        self._ours = self._run_ours(executable)
        declared = executable.functions["main"].inputs
        given = {**{x.name: value for x, value in zip(declared, positional, strict=False)}, **named}
        self._feed = {x.name: np.asarray(given[x.name], x.dtype) for x in declared}

    def _run_ours(self, executable: Executable) -> dict[str, Elements]:
        vm = VirtualMachine(executable)
        positional, named = self._inputs
        vm["main"](*positional, **named)
        names = (output.name for output in executable.functions["main"].outputs)
        return {name: _elements(vm.get_output("main", name)) for name in names}

    def _run_theirs(self, names: Sequence[str]) -> dict[str, Elements]:
        """Those of the values that are tensors of numbers."""
        model = _load(self._model)
        declared = {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in names if x not in declared)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            values = session.run(list(names), self._feed)
        except Exception as error:
            raise Error(f"ONNX Runtime cannot run the model: {error}", "unsupported") from error
        return {
            name: _elements(value)
            for name, value in zip(names, values, strict=True)
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        }

    def outputs(self) -> Iterator[Pair]:
        theirs = self._run_theirs(list(self._ours))
        for name, ours in self._ours.items():
            yield Pair(name, f'output "{name}"', ours, theirs[name])

    def nodes(self) -> Iterator[Pair]:
        graph = _load(self._model).graph
        read = set(_names_read(graph)) - {""}
        makers = {name: node for node in graph.node for name in node.output if name in read}
        theirs = self._run_theirs(list(makers))
        module = from_onnx(self._model, outputs=list(theirs))
        for name, ours in self._run_ours(compile(module, opt_level=self._opt_level)).items():
            node = makers[name]
            called = f'"{node.name}"' if node.name else f'for "{name}"'
            yield Pair(node.name or name, f"node {called} ({node.op_type})", ours, theirs[name])
