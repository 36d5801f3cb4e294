"""Sorting, and what is read off sorted elements."""

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import axis_of, with_an_axis
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, tensor_of

aten = torch.ops.aten


@lowers(aten.topk)
def top_k(b: Builder, x: Value, k: Size, dim: int, largest: bool, ordered: bool) -> list[Value]:
    axis = axis_of(dim, x.rank)
    if not x.rank:
        return [x, b.scalar(0, torch.int64)]
    return list(map(tensor_of, b.emit("top_k", x, axis=axis, k=k, smallest=not largest)))


@lowers(aten.sort, aten.sort.stable)
def sort(
    b: Builder, x: Value, dim: int, descending: bool = False, *, stable: bool | None = None
) -> list[Value]:
    return top_k(b, x, with_an_axis(x).shape[axis_of(dim, x.rank)], dim, descending, True)
