"""A PyTorch model beside eager PyTorch, for `tvmb.compare`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import Interpreter, Node
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.dlpack import from_dlpack

from tvmb._compile import compile
from tvmb._core import Tensor
from tvmb._differences import Elements, Pair
from tvmb._executable import Executable, VirtualMachine
from tvmb._structure import leaves
from tvmb.torch._builder import DTYPES
from tvmb.torch._exported import from_exported
from tvmb.torch._expose import tensor_nodes
from tvmb.torch._graph import source_of
from tvmb.torch._modules import as_tensors, export, is_scripted


def _elements(value: Any) -> Elements:
    if isinstance(value, bool | int | float):
        array = np.asarray(value)
        return Elements(array.dtype.name, array)
    tensor = from_dlpack(value) if isinstance(value, Tensor) else value
    wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return Elements(str(tensor.dtype).removeprefix("torch."), wide.numpy(force=True))


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@contextmanager
def _unchanged(model: Any) -> Iterator[None]:
    """Undoes what a run writes to the model's buffers."""
    buffers = list(model.buffers()) if hasattr(model, "buffers") else []
    before = [buffer.clone() for buffer in buffers]
    with torch.no_grad():
        try:
            yield
        finally:
            for buffer, content in zip(buffers, before, strict=True):
                buffer.copy_(content)


class _Recorder(Interpreter):
    """Keeps each tensor as its node made it."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__(program.graph_module)
        self.values: dict[Node, torch.Tensor] = {}

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n.op == "call_function" and isinstance(value, torch.Tensor) and value.dtype in DTYPES:
            if "empty" in str(n.target):  # tvmb has no uninitialised elements
                value.zero_()
            self.values[n] = value.clone()
        return value


class TorchSubject:
    reference = "PyTorch"

    def __init__(
        self,
        model: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        dynamic_shapes: object,
        opt_level: int,
    ) -> None:
        self._inputs = as_tensors((tuple(args), dict(kwargs)))
        self._opt_level = opt_level
        self._eager = model.module() if isinstance(model, ExportedProgram) else model
        self._source = model
        if not isinstance(model, ExportedProgram) and not is_scripted(model):
            examples, named = self._fresh_inputs()
            self._source = export(model, examples, named, dynamic_shapes)

    def _fresh_inputs(self) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x.detach().clone(), self._inputs)

    def _run_ours(self, executable: Executable, inputs: Any) -> list[Any]:
        result = VirtualMachine(executable)["main"](*inputs[0], **inputs[1])
        return [leaf for _, leaf in leaves(result) if isinstance(leaf, Tensor)]

    def outputs(self) -> Iterator[Pair]:
        our_inputs, their_inputs = self._fresh_inputs(), self._fresh_inputs()
        executable = compile(self._source, *self._fresh_inputs(), opt_level=self._opt_level)
        ours = self._run_ours(executable, our_inputs)
        with _unchanged(self._eager):
            result = tree_leaves(self._eager(*their_inputs[0], **their_inputs[1]))
            theirs = [x for x in result if x is not None and not isinstance(x, str)]
            theirs = tree_map_only(torch.Tensor, torch.clone, theirs)
        for output, *pair in zip(executable.functions["main"].outputs, ours, theirs, strict=True):
            yield Pair(output.name, f'output "{output.name}"', *map(_elements, pair))
        for index, written in enumerate(
            zip(*map(_tensors, (our_inputs, their_inputs)), strict=True)
        ):
            yield Pair(
                f"input {index}", f"the new value of input {index}", *map(_elements, written)
            )

    def nodes(self) -> Iterator[Pair]:
        """TorchScript has none that can be exposed."""
        program = self._source
        if not isinstance(program, ExportedProgram):
            return
        recorder = _Recorder(program)
        with _unchanged(program):
            flat = program._graph_module_flat_inputs(*self._fresh_inputs())
            recorder.run(*flat, enable_io_processing=False)
        nodes = [node for node in tensor_nodes(program.graph) if node in recorder.values]
        module = from_exported(program, outputs=[node.name for node in nodes])
        ours = self._run_ours(compile(module, opt_level=self._opt_level), self._fresh_inputs())
        for node, value in zip(nodes, ours, strict=False):
            theirs = _elements(recorder.values[node])
            yield Pair(node.name, source_of(node), _elements(value), theirs)
