"""Higher-order operators: branches and loops whose bodies are graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tvmb.torch._aten.scalars import number_of
from tvmb.torch._builder import Builder
from tvmb.torch._graph import lower_graph
from tvmb.torch._operands import as_tensor
from tvmb.torch._table import lowers
from tvmb.torch._traced import results_of
from tvmb.torch._values import Carried, Operand, Size, Value, tensor_of, unsupported

higher_order = torch.ops.higher_order


def _tensors(b: Builder, operands: Sequence[Operand | None]) -> list[Value]:
    """Regions pass only tensors, so a number goes as one of rank 0, and a None is left out."""
    return [as_tensor(b, operand) for operand in operands if operand is not None]


def _restore(tensors: Sequence[Carried], models: Sequence[Any]) -> list[Operand | None]:
    """Undoes `_tensors`. Each model is a tensor, a number or None, lowered or traced."""
    remaining = map(tensor_of, tensors)

    def restore(model: Any) -> Operand | None:
        if model is None:
            return None
        tensor = next(remaining)
        return tensor if isinstance(model, Value | torch.Tensor) else number_of(tensor)

    return list(map(restore, models))


def _traced_results(graph: GraphModule) -> list[Any]:
    return [node.meta["val"] if isinstance(node, Node) else node for node in results_of(graph)]


def _truth(b: Builder, condition: Operand) -> Value:
    return as_tensor(b, condition, torch.bool).reshape([])


def _refuse_mutation(mutated_arg_indices: str) -> None:
    if mutated_arg_indices:
        raise unsupported("a loop whose body writes to its operands")


def _region(b: Builder, graph: GraphModule, operands: Sequence[Any]) -> Callable[[], list[Value]]:
    return lambda: _tensors(b, lower_graph(b, graph, operands))


@lowers(higher_order.cond)
def cond(
    b: Builder, test: Operand, if_true: GraphModule, if_false: GraphModule, operands: Sequence[Any]
) -> list[Operand | None]:
    branches = _region(b, if_true, operands), _region(b, if_false, operands)
    return _restore(b.branch(_truth(b, test), *branches), _traced_results(if_true))


@lowers(higher_order.while_loop)
def while_loop(
    b: Builder,
    test: GraphModule,
    body: GraphModule,
    initial: Sequence[Operand],
    fixed: Sequence[Any],
    *,
    mutated_arg_indices: str = "",
) -> list[Operand | None]:
    _refuse_mutation(mutated_arg_indices)

    def goes_on(carried: Sequence[Any]) -> Value:
        result = lower_graph(b, test, [*carried, *fixed])
        return _truth(b, result[0] if isinstance(result, Sequence) else result)

    def trip(*carried: Carried) -> list[Value]:
        following = lower_graph(b, body, [*_restore(carried, initial), *fixed])
        return [goes_on(following), *_tensors(b, following)]

    return _restore(b.loop(goes_on(initial), _tensors(b, initial), trip), initial)


@lowers(higher_order.scan)
def scan(
    b: Builder,
    body: GraphModule,
    initial: Sequence[Value],
    scanned: Sequence[Value],
    fixed: Sequence[Any],
    *,
    mutated_arg_indices: str = "",
) -> list[Operand | None]:
    """The body gives the next carried values, and then tensors to stack."""
    _refuse_mutation(mutated_arg_indices)

    def trip(index: Size, *carried: Value) -> list[Value]:
        return _region(b, body, [*carried, *(x.row(index) for x in scanned), *fixed])()

    return _restore(b.repeat(scanned[0].shape[0], initial, trip), _traced_results(body))


@lowers(higher_order.map_impl)
def map_rows(
    b: Builder, body: GraphModule, mapped: Sequence[Value], fixed: Sequence[Any], **options: str
) -> list[Operand | None]:
    return scan(b, body, [], mapped, fixed, **options)


@lowers(higher_order.invoke_subgraph)
def invoke_subgraph(b: Builder, graph: GraphModule, identifier: str | None, *operands: Any) -> Any:
    return lower_graph(b, graph, operands)


@lowers(higher_order.associative_scan)
def associative_scan(
    b: Builder, combine: GraphModule, scanned: Sequence[Value], fixed: Sequence[Any]
) -> list[Value]:
    def trip(index: Size, *totals: Value) -> list[Value]:
        rows = [x.row(index) for x in scanned]
        first = b.scalar(index, torch.int64) < 1
        totalled = b.branch(first, lambda: rows, _region(b, combine, [*totals, *rows, *fixed]))
        return list(map(tensor_of, totalled)) * 2

    unused = [b.full(x.shape[1:], 0, x.dtype) for x in scanned]
    return b.repeat(scanned[0].shape[0], unused, trip)[len(scanned) :]
