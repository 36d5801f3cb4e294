"""The short way to an ATen graph, for a captured graph that only computes new tensors.

AOTAutograd runs a graph twice under functionalisation, which is most of a first call. A graph that
writes nothing and returns no alias of an input needs one plain trace, in a third of the time.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Interpreter, Node, traceback
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from tvmb.torch._traced import examples_of, placeholders, results_of, storage_of


def _is_plain(value: object) -> bool:
    """Dynamo's own run has counted the writes. Nodes that change PyTorch's state give None, and
    AOTAutograd specialises the floats that an operator cannot take as tensors."""
    if isinstance(value, FakeTensor):
        return value.is_inference() or value._version == 0
    return isinstance(value, int | torch.SymInt | torch.SymBool)


def _looks_pure(captured: GraphModule) -> bool:
    calls = [node for node in captured.graph.nodes if node.op not in ("placeholder", "output")]
    if any(node.op == "get_attr" or node.meta.get("unbacked_bindings") for node in calls):
        return False
    inputs, outputs = (
        {storage_of(value) for value in examples_of(nodes) if isinstance(value, torch.Tensor)}
        for nodes in (placeholders(captured), results_of(captured))
    )
    return not inputs & outputs and all(map(_is_plain, tree_leaves(examples_of(calls))))


def _is_pure(graph: GraphModule, node: Node) -> bool:
    if node.op == "get_attr":  # a fake one is a tensor that the trace lost track of
        return type(getattr(graph, str(node.target))) is torch.Tensor
    if isinstance(node.target, OpOverload):  # the batch norm writes, though its schema denies it
        schema = node.target._schema
        return not schema.is_mutable and schema.name != "aten::native_batch_norm"
    return not isinstance(node.target, torch._ops.HigherOrderOperator)


def trace_if_pure(
    captured: GraphModule, decompositions: dict[Any, Callable[..., Any]]
) -> GraphModule | None:
    inputs = examples_of(placeholders(captured))
    modes = {value.fake_mode for value in inputs if isinstance(value, FakeTensor)}
    if len(modes) != 1 or not _looks_pure(captured):
        return None
    interpreter = Interpreter(captured)  # hands each node's module path on, for errors
    with modes.pop(), torch.no_grad(), enable_python_dispatcher(), traceback.preserve_node_meta():
        graph = make_fx(interpreter.run, decompositions, _disable_torch_fn_metadata_mode=True)(
            *inputs
        )
    for position, node in enumerate(placeholders(graph)):
        node.meta["desc"] = PlainAOTInput(position)
    return graph if all(_is_pure(graph, node) for node in graph.graph.nodes) else None
