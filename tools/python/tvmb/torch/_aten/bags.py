"""Embedding bags: runs of rows from a table, each reduced to one."""

import math
from typing import Any

import torch

from tvmb.torch._aten.gathering import embedding
from tvmb.torch._builder import Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value

aten = torch.ops.aten

_SUM, _MEAN, _MAX = range(3)


def _combine(bags: Value, count: Size, rows: Value, combine: str, initial: float) -> Value:
    """A row whose bag is out of range is left out."""
    b = bags.builder
    totals = b.full([count, *rows.shape[1:]], initial, rows.dtype)
    return b.op("put_nd", totals, bags.unsqueeze(1), rows, combine=combine, bounds="skip")


def _bag_of_each(offsets: Value, length: Size) -> Value:
    b = offsets.builder
    openings = _combine(offsets, length, b.full(offsets.shape, 1, offsets.dtype), "add", 0)
    return b.op("cumulate", openings, kind="sum", axis=0) - 1


def _check_offsets(offsets: Value, length: Size) -> None:
    b = offsets.builder
    bounds = b.op("concat", offsets, b.full([1], length, offsets.dtype), axis=0)
    backward = bounds.slice(0, 1, offsets.count()) < offsets
    misplaced = backward | (b.iota(offsets.count()) < 1) & (offsets.apply("not_equal", 0))
    b.require(~misplaced, "the offsets must rise from 0, and end within the indices")


@lowers(aten._embedding_bag, aten._embedding_bag_forward_only)
@lowers(aten.embedding_bag.default)
def embedding_bag(
    b: Builder, table: Value, indices: Value, offsets: Value, *options: Any
) -> list[Value]:
    """Also gives each index's bag, each bag's size, and the rows that hold the maxima."""
    _, mode, _, weights, ends_with_length, *padding = options
    dtype = torch.promote_types(indices.dtype, offsets.dtype)
    indices, offsets, length = indices.cast(dtype), offsets.cast(dtype), indices.count()
    _check_offsets(offsets, length)
    count = offsets.count() - int(ends_with_length)
    owners = bags = _bag_of_each(offsets, length)
    if padding and padding[0] != -1:
        bags = b.select(indices.apply("equal", padding[0]), -1, bags)
    sizes = _combine(bags, count, b.full([length], 1, dtype), "add", 0)
    filled = sizes.unsqueeze(1) > 0
    rows = widen(embedding(b, table, indices))
    if mode == _MAX:
        maxima = b.select(filled, _combine(bags, count, rows, "maximum", -math.inf), 0)
        found = rows.apply("equal", b.op("take", maxima, bags, axis=0, bounds="skip"))
        places = b.select(found, b.iota(length, dtype).unsqueeze(1), length)
        first = _combine(bags, count, places, "minimum", torch.iinfo(dtype).max)
        chosen = b.op("take", indices, first, axis=0, bounds="skip")
        return [maxima.cast(table.dtype), owners, sizes, chosen]
    if weights is not None:
        rows = rows * widen(weights).unsqueeze(1)
    totals = _combine(bags, count, rows, "add", 0)
    if mode == _MEAN:
        totals = totals / b.select(filled, sizes.unsqueeze(1), 1).cast(totals.dtype)
    return [totals.cast(table.dtype), owners, sizes, sizes]


@lowers(aten.embedding_bag.padding_idx)
def padded_embedding_bag(b: Builder, table: Value, *arguments: Any) -> list[Value]:
    """This form counts a negative padding index from the end."""
    *others, padding = arguments
    return embedding_bag(b, table, *others, -1 if padding is None else padding % table.shape[0])
