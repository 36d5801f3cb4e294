"""ONNX's standard backend interface, for `onnx.backend.test` and tools written against it.

>>> import tvmb.onnx_backend as backend
>>> outputs = backend.prepare(onnx.load("model.onnx")).run([x])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import tvmb

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A compiled model, with a virtual machine of its own."""

    def __init__(self, executable: tvmb.Executable, device: str, threads: int | None) -> None:
        self._main = tvmb.VirtualMachine(executable, device, threads)["main"]
        names = [output.name for output in executable.functions["main"].outputs]
        self._outputs: Any = base.namedtupledict("Outputs", names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict by name, or one array. Returns NumPy arrays,
        in a tuple that can also be indexed by name."""
        if isinstance(inputs, Mapping):
            results = self._main(**inputs)
        elif isinstance(inputs, list | tuple):
            results = self._main(*inputs)
        else:
            results = self._main(inputs)
        tensors = results if isinstance(results, tuple) else (results,)
        outputs: tuple[Any, ...] = self._outputs(*(tensor.numpy() for tensor in tensors))
        return outputs


class Backend(base.Backend):
    """`prepare` and `run_model` also take `opt_level` and `threads`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX's names are "CPU", "CUDA" and "CUDA:1"."""
        if device.upper().partition(":")[0] == "CUDA":
            return any(kernel.available for kernel in tvmb.kernels(device="cuda"))
        return device.upper() in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            tvmb.from_onnx(model)
        except tvmb.Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise tvmb.Error(f'there is no device "{device}"', "not_found")
        executable = tvmb.compile(tvmb.from_onnx(model), opt_level=kwargs.get("opt_level", 2))
        return BackendRep(executable, device.lower().replace("cpu:0", "cpu"), kwargs.get("threads"))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the newest, on a list or a dict of inputs."""
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(names) != len(inputs):
                raise tvmb.Error(f"the node has {len(names)} inputs, but {len(inputs)} are given")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, array) for name, array in arrays.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


def _describe(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
