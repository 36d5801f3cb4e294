"""Tensors made from sizes and numbers, and copies of tensors in another dtype."""

from collections.abc import Sequence
from typing import Any

import torch

from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._operands import as_tensor, convert, result_dtype
from tvmb.torch._table import lowers
from tvmb.torch._values import Dim, Operand, Scalar, Size, Value

aten = torch.ops.aten

# ---- Copies ----


@lowers(aten.clone, aten.contiguous, aten.alias, aten.alias_copy, aten.detach, aten.detach_copy)
@lowers(aten.lift_fresh, aten.lift_fresh_copy, aten.resolve_conj, aten.resolve_neg)
def same(b: Builder, x: Value) -> Value:
    return x


@lowers(aten._to_copy, aten.to.dtype_layout)
def to_copy(b: Builder, x: Value, *, dtype: torch.dtype | None, copy: bool = False) -> Value:
    return convert(x, dtype)


@lowers(aten.to.dtype, torch.ops.prims.convert_element_type)
def to_dtype(b: Builder, x: Value, dtype: torch.dtype, *placement: object) -> Value:
    return convert(x, dtype)


@lowers(aten.to.device)
def to_device(
    b: Builder, x: Value, device: object, dtype: torch.dtype, *placement: object
) -> Value:
    return convert(x, dtype)


@lowers(aten.to.other, aten.type_as)
def to_dtype_of(b: Builder, x: Value, other: Value, *placement: object) -> Value:
    return convert(x, other.dtype)


@lowers(aten.copy, aten.fill.Scalar, aten.fill.Tensor)
def copy(b: Builder, x: Value, source: Operand, non_blocking: bool = False) -> Value:
    return convert(as_tensor(b, source), x.dtype).broadcast(x.shape)


@lowers(aten.zero)
def zero(b: Builder, x: Value) -> Value:
    return copy(b, x, 0)


# ---- Tensors of one number ----


@lowers(aten.full)
def full(b: Builder, shape: Sequence[Size], number: Scalar, *, dtype: torch.dtype | None) -> Value:
    return b.full(shape, number, dtype or result_dtype(number))


@lowers(aten.full_like)
def full_like(b: Builder, x: Value, number: Scalar, *, dtype: torch.dtype | None) -> Value:
    return b.full(x.shape, number, dtype or x.dtype)


@lowers(aten.new_full)
def new_full(
    b: Builder, x: Value, shape: Sequence[Size], number: Scalar, *, dtype: torch.dtype | None
) -> Value:
    return b.full(shape, number, dtype or x.dtype)


@lowers(aten.scalar_tensor)
def scalar_tensor(b: Builder, number: Scalar, *, dtype: torch.dtype | None) -> Value:
    return b.scalar(number, dtype or torch.get_default_dtype())


def _define_filled(number: float, sized: list[Any], like: list[Any], new: list[Any]) -> None:
    @lowers(*sized)
    def lower(b: Builder, shape: Sequence[Size], *layout: object, dtype: Any) -> Value:
        return full(b, shape, number, dtype=dtype)

    @lowers(*like)
    def lower_like(b: Builder, x: Value, *, dtype: Any) -> Value:
        return full_like(b, x, number, dtype=dtype)

    @lowers(*new)
    def lower_new(
        b: Builder, x: Value, shape: Sequence[Size], *layout: object, dtype: Any
    ) -> Value:
        return new_full(b, x, shape, number, dtype=dtype)


_define_filled(1.0, [aten.ones], [aten.ones_like], [aten.new_ones])
# What PyTorch leaves uninitialised is zero here.
_define_filled(
    0.0,
    [aten.zeros, aten.empty.memory_format, aten.empty_strided, aten.empty_permuted],
    [aten.zeros_like, aten.empty_like],
    [aten.new_zeros, aten.new_empty, aten.new_empty_strided],
)


@lowers(aten._shape_as_tensor)
def shape_as_tensor(b: Builder, x: Value) -> Value:
    return b.op("dims", dtype=torch.int64, elements=x.shape)


# ---- Ranges ----


def _range_length(b: Builder, start: Scalar, end: Scalar, step: Scalar) -> Size:
    if isinstance(start, int | Dim) and isinstance(end, int | Dim) and isinstance(step, int | Dim):
        b.check(1, "at_most", b.formula("max(a, -a)", step), "the step of a range is 0")
        if isinstance(step, int) and step > 0:
            return (end - start + step - 1) // step
        return -((start - end) // step)
    first, last, stride = (b.scalar(number, torch.float64) for number in (start, end, step))
    return b.read(((last - first) / stride).apply("ceil").cast(torch.int64), 0, LARGEST_SIZE)


@lowers(aten.arange.start, aten.arange.start_step)
def arange(
    b: Builder, start: Scalar, end: Scalar, step: Scalar = 1, *, dtype: torch.dtype | None
) -> Value:
    dtype = dtype or result_dtype(start, end, step)
    count = _range_length(b, start, end, step)
    b.check(0, "at_most", count, "the step of a range leads away from its end")
    if (start, step) == (0, 1):
        return b.iota(count, dtype)
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    return (b.iota(count, wide) * step + start).cast(dtype)


@lowers(aten.arange)
def arange_from_zero(b: Builder, end: Scalar, *, dtype: torch.dtype | None) -> Value:
    return arange(b, 0, end, dtype=dtype)


@lowers(torch.ops.prims.iota)
def iota(
    b: Builder, count: Size, *, start: Size, step: Size, dtype: torch.dtype, requires_grad: bool
) -> Value:
    return (b.iota(count) * step + start).cast(dtype)


@lowers(aten.eye, aten.eye.m)
def eye(b: Builder, rows: Size, columns: Size | None = None, *, dtype: torch.dtype | None) -> Value:
    ones = b.iota(rows).unsqueeze(1).apply("equal", b.iota(rows if columns is None else columns))
    return ones.cast(dtype or torch.get_default_dtype())
