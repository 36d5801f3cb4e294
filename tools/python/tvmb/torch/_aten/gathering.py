"""Gathering and scattering along one axis."""

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, as_tensor, axis_of, widen, with_an_axis
from tvmb.torch._table import lowers
from tvmb.torch._values import Operand, Value, unsupported

aten = torch.ops.aten

_COMBINERS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "multiply",
    "multiply": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}
_LOGICAL_COMBINERS = {"add": "maximum", "multiply": "minimum"}


def natural(indices: Value) -> Value:
    """These operators refuse a negative index, which the kernels would count from the end."""
    b = indices.builder
    least = b.read(indices.reduce("min", range(indices.rank)))
    b.check(0, "at_most", least, "an index is negative")
    return indices


@lowers(aten.embedding)
def embedding(b: Builder, table: Value, indices: Value, *for_gradients: object) -> Value:
    return b.op("take", table, natural(indices))


@lowers(aten.index_select)
def index_select(b: Builder, x: Value, dim: int, indices: Value) -> Value:
    indices = natural(with_an_axis(indices))
    taken = b.op("take", with_an_axis(x), indices, axis=axis_of(dim, x.rank))
    return taken if x.rank else taken.reshape([])


@lowers(aten.take)
def take(b: Builder, x: Value, indices: Value) -> Value:
    return b.op("take", x.flatten(0, x.rank), indices)


@lowers(aten.put)
def put(b: Builder, x: Value, indices: Value, source: Value, accumulate: bool) -> Value:
    elements, indices, source = (each.flatten(0, each.rank) for each in (x, indices, source))
    return _put(elements, 0, indices, source, "add" if accumulate else "store").reshape(x.shape)


@lowers(aten.gather)
def gather(b: Builder, x: Value, dim: int, indices: Value, *, sparse_grad: bool) -> Value:
    if indices.count() == 0:
        return b.full(indices.shape, 0, x.dtype)
    operands = with_an_axis(x), natural(with_an_axis(indices))
    return b.op("take_along", *operands, axis=axis_of(dim, x.rank)).reshape(indices.shape)


def _put(x: Value, dim: int, indices: Value, source: Operand, combine: str = "store") -> Value:
    """The source may be larger than the indices, which say how much of it is used."""
    b = x.builder
    if indices.count() == 0:
        return x
    indices = with_an_axis(indices)
    values = as_tensor(b, source, x.dtype)
    for axis in range(values.rank):
        values = values.slice(axis, 0, indices.shape[axis])
    if x.dtype == torch.bool:
        combine = _LOGICAL_COMBINERS.get(combine, combine)
    operands = with_an_axis(x), indices, values.broadcast(indices.shape)
    return b.op("put_along", *operands, axis=axis_of(dim, x.rank), combine=combine).reshape(x.shape)


def _combiner(reduction: str) -> str:
    if reduction not in _COMBINERS:
        raise unsupported(f"the reduction {reduction!r}")
    return _COMBINERS[reduction]


def _neutral(combine: str, dtype: torch.dtype) -> float:
    if combine in ("add", "multiply"):
        return int(combine == "multiply")
    if dtype == torch.bool:
        return combine == "minimum"
    if dtype.is_floating_point:
        return torch.inf if combine == "minimum" else -torch.inf
    return torch.iinfo(dtype).max if combine == "minimum" else torch.iinfo(dtype).min


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(
    b: Builder, x: Value, dim: int, indices: Value, source: Operand, *, reduce: str | None = None
) -> Value:
    return _put(x, dim, natural(indices), source, _combiner(reduce) if reduce else "store")


@lowers(aten.scatter_add)
def scatter_add(b: Builder, x: Value, dim: int, indices: Value, source: Value) -> Value:
    return scatter_reduce(b, x, dim, indices, source, "sum", include_self=True)


@lowers(aten.scatter_reduce.two)
def scatter_reduce(
    b: Builder, x: Value, dim: int, indices: Value, source: Value, kind: str, *, include_self: bool
) -> Value:
    combine, indices, start = _combiner(kind), natural(indices), widen(x)
    if not include_self:
        start = _put(start, dim, indices, _neutral(combine, x.dtype))
    total = _put(start, dim, indices, source, combine)
    if kind == "mean":
        counts = _put(b.full(x.shape, include_self, torch.int64), dim, indices, 1, "add")
        function = "divide" if x.dtype.is_floating_point else "floor_divide"
        total = total.apply(function, counts.apply("maximum", 1).cast(total.dtype))
    return total.cast(x.dtype)


@lowers(aten.index_reduce)
def index_reduce(
    b: Builder, x: Value, dim: int, indices: Value, source: Value, kind: str, *, include_self: bool
) -> Value:
    source = with_an_axis(source)
    spread = along(with_an_axis(indices), axis_of(dim, x.rank), x.rank).broadcast(source.shape)
    return scatter_reduce(b, x, dim, spread, source, kind, include_self=include_self)
