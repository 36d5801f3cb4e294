"""Reading the graphs that Dynamo and AOTAutograd trace."""

from collections.abc import Iterable
from typing import Any

import torch
from torch._dynamo.source import is_from_unspecialized_param_buffer_source
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef


def placeholders(graph: GraphModule) -> list[Node]:
    return list(graph.graph.find_nodes(op="placeholder"))


def results_of(graph: GraphModule) -> list[Any]:
    results: Any = graph.graph.output_node().args[0]
    return list(results)


def examples_of(nodes: Iterable[Any]) -> list[Any]:
    """The fake values of nodes that Dynamo captured, as the graph leaves them."""
    return [node.meta.get("example_value") if isinstance(node, Node) else node for node in nodes]


def storage_of(tensor: torch.Tensor) -> StorageWeakRef:
    """Equal for tensors that share their storage, fake ones too."""
    return StorageWeakRef(tensor.untyped_storage())


def argument_of(placeholder: Node) -> int | None:
    """Which of the captured graph's inputs this is. None for a tensor that the graph holds, and for
    the storage that stands for several inputs which overlap."""
    origin = placeholder.meta.get("desc")
    return origin.idx if isinstance(origin, PlainAOTInput) else None


def is_weight(captured_input: Node, example: object) -> bool:
    """A parameter, or a module's buffer."""
    source = getattr(captured_input, "_dynamo_source", None)
    of_module = source is not None and is_from_unspecialized_param_buffer_source(source)
    return isinstance(example, torch.nn.Parameter) or (of_module and torch.is_tensor(example))
