"""Counting equal or near elements, and spelling counts out again."""

import torch

from tvmb.torch._aten.gathering import natural
from tvmb.torch._aten.sorting import count_below, sort
from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value, unsupported

aten = torch.ops.aten


def _totals(b: Builder, count: Size, bins: Value, weights: Value) -> Value:
    zeros = b.full([count], 0, weights.dtype)
    return b.op("put_along", zeros, bins, weights.broadcast(bins.shape), combine="add")


@lowers(aten.bincount)
def bincount(b: Builder, x: Value, weights: Value | None, least: Size) -> Value:
    bins = natural(x.cast(torch.int64))
    count = b.read((bins.reduce("max", [0]) + 1).apply("maximum", least), 0, LARGEST_SIZE)
    if weights is None:
        return _totals(b, count, bins, b.scalar(1, torch.int64))
    dtype = torch.float32 if weights.dtype == torch.float32 else torch.float64
    return _totals(b, count, bins, weights.cast(dtype))


@lowers(aten.histc)
def histogram(b: Builder, x: Value, count: int, low: Scalar, high: Scalar) -> Value:
    """Equal limits stand for the range of the elements, or for 1 either side of a lone value."""
    elements = x.flatten(0, x.rank)
    first, last = elements.like(low), elements.like(high)
    given = first < last
    first = b.select(given, first, elements.reduce("min", [0]))
    last = b.select(given, last, elements.reduce("max", [0]))
    margin = first.apply("equal", last).cast(first.dtype)
    first, last = first - margin, last + margin
    bins = ((elements - first) * count / (last - first)).cast(torch.int64)
    inside = (elements >= first) & (elements <= last)
    bins = bins.apply("maximum", 0).apply("minimum", count - 1)
    return _totals(b, count, bins, inside.cast(torch.int64)).cast(x.dtype)


@lowers(aten.repeat_interleave.Tensor)
def repeated_positions(b: Builder, repeats: Value, *, output_size: Size | None) -> Value:
    counts = natural(repeats.cast(torch.int64))
    total = b.read(counts.reduce("sum", [0]), 0, LARGEST_SIZE)
    if output_size is not None:
        b.check(total, "equal", output_size, "the repeats do not add up to the output's size")
        total = output_size
    ends = b.op("cumulate", counts, kind="sum")
    return count_below(ends, b.iota(total), or_equal=True).cast(repeats.dtype)


def _runs(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """The value of each run of equal elements, the run of each element, and each run's length."""
    previous = b.op("take", x, b.iota(x.shape[0]) - 1, bounds="clamp")
    starts = x.apply("not_equal", previous) | b.iota(x.shape[0]).apply("equal", 0)
    values = b.op("take", x, b.op("true_positions", starts))
    run = b.op("cumulate", starts.cast(torch.int64), kind="sum") - 1
    return values, run, _totals(b, values.shape[0], run, run.like(1))


def _if_wanted(x: Value, wanted: bool) -> Value:
    return x if wanted else x.builder.full([0], 0, x.dtype)


@lowers(aten.unique_consecutive)
def unique_consecutive(
    b: Builder, x: Value, inverse: bool, counts: bool, dim: int | None
) -> tuple[Value, Value, Value]:
    if dim is not None:
        raise unsupported("unique_consecutive along a dimension")
    values, run, lengths = _runs(b, x.flatten(0, x.rank))
    return values, _if_wanted(run.reshape(x.shape), inverse), _if_wanted(lengths, counts)


@lowers(aten._unique2)
def unique(
    b: Builder, x: Value, ascending: bool, inverse: bool, counts: bool
) -> tuple[Value, Value, Value]:
    ordered, origins = sort(b, x.flatten(0, x.rank), 0)
    values, run, lengths = _runs(b, ordered)
    positions = b.op("put_along", run, origins, run).reshape(x.shape)
    return values, _if_wanted(positions, inverse), _if_wanted(lengths, counts)
