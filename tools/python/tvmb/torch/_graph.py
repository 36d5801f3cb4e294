"""Lowering a functional FX graph of ATen operators, node by node."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._expressions import evaluate, expression_of
from tvmb.torch._table import is_lowered, lower_call
from tvmb.torch._traced import placeholders
from tvmb.torch._values import Dim, Size, Value

# These ask how PyTorch stores a tensor, which only the trace can say.
LAYOUT_QUERIES = (
    torch.ops.aten.sym_stride.int,
    torch.ops.aten.sym_storage_offset.default,
    torch.ops.aten.sym_is_contiguous.default,
)


def _calls(graph: GraphModule) -> Iterator[Node]:
    for module in graph.modules():
        if isinstance(module, GraphModule):
            yield from (node for node in module.graph.nodes if node.op.startswith("call_"))


def _name_of(target: object) -> str:
    return str(target) if hasattr(target, "_schema") else getattr(target, "__name__", str(target))


def require_lowerings(graph: GraphModule) -> None:
    """Names at once every operator that has none, in nested graphs too."""
    missing: dict[str, str] = {}
    for node in _calls(graph):
        if not is_lowered(node.target) and node.target not in LAYOUT_QUERIES:
            has_effect = node.target is torch.ops.higher_order.with_effects
            missing.setdefault(_name_of(node.args[1] if has_effect else node.target), node.name)
    if missing:
        listed = ", ".join(f'{name} (node "{node}")' for name, node in missing.items())
        raise Error(f"unsupported operators: {listed}", "unsupported")


def source_of(node: Node) -> str:
    """As in `node "linear_1" (aten.linear.default in encoder.fc)`."""
    path = [path for path, _ in node.meta.get("nn_module_stack", {}).values()][-1:]
    where = f" in {path[0]}" if any(path) else ""
    return f'node "{node.name}" ({_name_of(node.target)}{where})'


class _Walk:
    def __init__(self, b: Builder, graph: GraphModule) -> None:
        self.b = b
        self.graph = graph
        self.values: dict[Node, Any] = {}
        self.symbols: dict[object, Size] = {}

    def evaluate(self, arguments: Any) -> Any:
        return map_arg(arguments, self.values.__getitem__)

    def attribute(self, node: Node) -> Any:
        found = attrgetter(str(node.target))(self.graph)
        return self.b.constant(found) if isinstance(found, torch.Tensor) else found

    def traced_number(self, traced: Any) -> Any:
        expression = expression_of(traced)
        if expression is None:
            return bool(traced) if isinstance(traced, bool | torch.SymBool) else int(traced)
        return evaluate(self.b, expression, self.symbols)

    def call(self, node: Node) -> Any:
        source = source_of(node)
        self.b.source(source)
        try:
            if node.target in LAYOUT_QUERIES:
                return self.traced_number(node.meta["val"])
            return lower_call(self.b, node.target, *self.evaluate((node.args, node.kwargs)))
        except Error as error:
            if str(error).startswith('node "'):
                raise
            raise Error(f"{source}: {error}", error.code) from None

    def simplest(self, size: Size, traced: object) -> Size:
        """Where PyTorch has proved a formula to be a symbol or fixed, takes that and checks it."""
        expression = traced.node.expr if isinstance(traced, torch.SymInt) else traced
        if isinstance(expression, Integral):
            known: Size = int(expression)
        elif getattr(expression, "is_Symbol", False):
            known = self.symbols.setdefault(expression, size)
        else:
            return size
        if isinstance(size, Dim) and size != known:
            self.b.check(size, "equal", known, "a size is not what the traced graph assumes")
            return known
        return size

    def reconcile(self, node: Node, value: Any) -> Any:
        traced = node.meta.get("val")
        if not isinstance(value, Value) or not isinstance(traced, torch.Tensor):
            return self.simplest(value, traced) if isinstance(value, Dim) else value
        if (value.dtype, value.rank) != (traced.dtype, traced.dim()):
            raise Error(
                f"{source_of(node)} is {traced.dtype} of rank {traced.dim()}, "
                f"but was lowered to {value.dtype} of rank {value.rank}",
                "internal",
            )
        shape = tuple(map(self.simplest, value.shape, traced.shape))
        return value if shape == value.shape else value.reshape(shape)


def lower_graph(b: Builder, graph: GraphModule, inputs: Sequence[Any]) -> Any:
    """Builds the graph on one input for each placeholder, and returns what it does."""
    walk = _Walk(b, graph)
    given = dict(zip(placeholders(graph), inputs, strict=True))
    for node in graph.graph.nodes:
        if node.op == "placeholder":
            walk.values[node] = walk.reconcile(node, given[node])
        elif node.op == "get_attr":
            walk.values[node] = walk.attribute(node)
        elif node.op != "output":
            walk.values[node] = walk.reconcile(node, walk.call(node))
    return walk.evaluate(graph.graph.output_node().args[0])
