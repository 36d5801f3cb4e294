"""Joining tensors end to end, and surrounding one with a number."""

from collections.abc import Sequence
from functools import reduce

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import axes_of, axis_of
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value

aten = torch.ops.aten


@lowers(aten.cat, torch.ops.prims.cat)
def cat(b: Builder, tensors: Sequence[Value], dim: int) -> Value:
    """An empty vector may stand among tensors of any rank, and counts only for the dtype."""
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors))
    higher = any(x.rank > 1 for x in tensors)
    parts = []
    for x in tensors:
        if x.rank == 1 and (higher or x.shape == (0,)):
            b.check(x.shape[0], "equal", 0, "tensors of different ranks cannot be joined")
        else:
            parts.append(x.cast(dtype))
    if not parts:
        return tensors[0].cast(dtype)
    return b.op("concat", *parts, axis=axis_of(dim, parts[0].rank))


@lowers(aten.stack)
def stack(b: Builder, tensors: Sequence[Value], dim: int) -> Value:
    axis = axis_of(dim, tensors[0].rank + 1)
    return cat(b, [x.unsqueeze(axis) for x in tensors], axis)


@lowers(aten.roll)
def roll(b: Builder, x: Value, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    if not dims:
        return roll(b, x.flatten(0, x.rank), shifts, [0]).reshape(x.shape)
    for shift, axis in zip(shifts, axes_of(dims, x.rank), strict=False):
        size = x.shape[axis]
        moved = b.formula("a % max(b, 1)", shift, size)
        parts = x.slice(axis, size - moved, moved), x.slice(axis, 0, size - moved)
        x = b.op("concat", *parts, axis=axis)
    return x


@lowers(aten.constant_pad_nd)
def constant_pad(b: Builder, x: Value, amounts: Sequence[Size], number: Scalar) -> Value:
    """The amounts come in pairs, from the last axis backward."""
    every = [*amounts, *[0] * (2 * x.rank - len(amounts))][::-1]
    return b.op("extend", x, x.like(number), low=every[1::2], high=every[::2])
