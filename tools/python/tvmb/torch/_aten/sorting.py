"""Sorting, what is read off sorted elements, and searching among them."""

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, axis_of, promote, with_an_axis
from tvmb.torch._table import lowers
from tvmb.torch._values import Operand, Size, Value, tensor_of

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


# ---- Order statistics ----


def _pick(ordered: list[Value], places: Value, axis: int, keepdim: bool) -> list[Value]:
    chosen = [places.builder.op("take_along", each, places, axis=axis) for each in ordered]
    return [each if keepdim else each.squeeze(axis) for each in chosen]


@lowers(aten.kthvalue)
def kth_smallest(b: Builder, x: Value, k: Size, dim: int, keepdim: bool) -> list[Value]:
    axis, smallest = axis_of(dim, x.rank), top_k(b, x, k, dim, False, True)
    if not x.rank:
        return smallest
    chosen = [each.slice(axis, k - 1, 1) for each in smallest]
    return [each if keepdim else each.squeeze(axis) for each in chosen]


@lowers(aten.mode)
def mode(b: Builder, x: Value, dim: int, keepdim: bool) -> list[Value]:
    """The smallest of the commonest values, and where it stands last."""
    axis, ordered = axis_of(dim, x.rank), sort(b, x, dim)
    if not x.rank:
        return ordered
    steps = b.iota(x.shape[axis])
    previous = b.op("take", ordered[0], steps - 1, axis=axis, bounds="clamp")
    places = along(steps, axis, x.rank)
    starts = b.select(ordered[0].apply("equal", previous), 0, places)
    run_lengths = places - b.op("cumulate", starts, kind="max", axis=axis)
    return _pick(ordered, b.op("arg_reduce", run_lengths, axis=axis), axis, keepdim)


def _define_median(name: str) -> None:
    @lowers(getattr(aten, name).dim)
    def along_axis(b: Builder, x: Value, dim: int, keepdim: bool) -> list[Value]:
        """The lower of two middle elements. A NaN wins the median; NaNs are sorted last."""
        axis, ordered = axis_of(dim, x.rank), sort(b, x, dim)
        if not x.rank:
            return ordered
        numbers = (~x.is_nan()).cast(torch.int64).reduce("sum", [axis])
        middle = (numbers - 1) / 2
        if name == "median":
            middle = b.select(numbers < x.shape[axis], numbers, middle)
        return _pick(ordered, middle, axis, keepdim)

    @lowers(getattr(aten, name))
    def overall(b: Builder, x: Value) -> Value:
        """NaN, for no elements."""
        missing = b.formula("equal(a, 0)", x.count())
        padded = b.op("pad", x.flatten(0, x.rank), x.like(torch.nan), low=[0], high=[missing])
        return along_axis(b, padded, 0, False)[0]


_define_median("median")
_define_median("nanmedian")

# ---- Searching ----


def count_below(ordered: Value, values: Value, *, or_equal: bool) -> Value:
    """How many elements of each ascending row lie below each value of the same row."""
    b, axis = ordered.builder, ordered.rank - 1

    def halve(count: Value, unknown: Value) -> list[Value]:
        """The answer is `count`, or up to `unknown` more."""
        further = count + (unknown + 1) / 2
        probe = b.op("take_along", ordered, further - 1, axis=axis)
        beyond = probe > values if or_equal else probe >= values
        return [unknown > 1, b.select(beyond, count, further), unknown / 2]

    size = b.scalar(ordered.shape[axis], torch.int64)
    return tensor_of(b.loop(size > 0, [b.full(values.shape, 0, torch.int64), size], halve)[0])


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def search_sorted(
    b: Builder,
    ordered: Value,
    values: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    ordered, values = promote(b, ordered, values)
    if sorter is not None:
        ordered = b.op("take_along", ordered, sorter, axis=ordered.rank - 1)
    rows = values.flatten(ordered.rank - 1, values.rank)
    positions = count_below(ordered, rows, or_equal=right or side == "right")
    return positions.reshape(values.shape).cast(torch.int32 if out_int32 else torch.int64)


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(b: Builder, x: Operand, boundaries: Value, *, out_int32: bool, right: bool) -> Value:
    return search_sorted(b, boundaries, x, out_int32=out_int32, right=right)
