"""Comparisons, logic, and choosing elements by them."""

from collections.abc import Callable

import torch

from tvmb.torch._aten.scalars import number_of
from tvmb.torch._builder import Builder
from tvmb.torch._operands import as_tensor, floating_dtype, promote, result_dtype
from tvmb.torch._table import lowers
from tvmb.torch._values import Operand, Scalar, Size, Value

aten = torch.ops.aten


def _define_comparison(name: str, compare: Callable[[Value, Value], Value]) -> None:
    @lowers(getattr(aten, name).Tensor, getattr(aten, name).Scalar)
    def lower(b: Builder, x: Operand, y: Operand) -> Value:
        return compare(*promote(b, x, y))


_define_comparison("eq", lambda x, y: x.apply("equal", y))
_define_comparison("ne", lambda x, y: x.apply("not_equal", y))
_define_comparison("lt", lambda x, y: x < y)
_define_comparison("le", lambda x, y: x <= y)
_define_comparison("gt", lambda x, y: x > y)
_define_comparison("ge", lambda x, y: x >= y)


def _define_logical(function: str) -> None:
    @lowers(getattr(aten, f"logical_{function}"))
    def lower(b: Builder, *operands: Value) -> Value:
        return b.op(function, *(x.cast(torch.bool) for x in operands))


for _function in ("and", "or", "xor", "not"):
    _define_logical(_function)


@lowers(aten.isnan)
def is_nan(b: Builder, x: Value) -> Value:
    return x.is_nan()


@lowers(aten.isinf)
def is_infinite(b: Builder, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return b.full(x.shape, False, torch.bool)
    return x.apply("abs").apply("equal", torch.inf)


@lowers(aten.equal)
def all_equal(b: Builder, x: Value, y: Value) -> Scalar:
    """Compares what the two shapes have in common, since only a run may tell that they differ."""
    if x.rank != y.rank:
        return False
    same = b.scalar(True, torch.bool)
    x, y = promote(b, x, y)
    for axis, sizes in enumerate(zip(x.shape, y.shape, strict=True)):
        same &= b.scalar(b.formula("equal(a, b)", *sizes), torch.bool)
        x, y = (each.slice(axis, 0, b.formula("min(a, b)", *sizes)) for each in (x, y))
    return number_of(same & x.apply("equal", y).reduce("min", range(x.rank)))


@lowers(aten.allclose)
def all_close(
    b: Builder, x: Value, y: Value, rtol: Scalar, atol: Scalar, equal_nan: bool
) -> Scalar:
    first, second = (each.cast(floating_dtype(each.dtype)) for each in (x, y))
    error = (first - second).apply("abs")
    near = (error <= (second * rtol).apply("abs") + atol) & (error < torch.inf)
    close = x.apply("equal", y) | near | (x.is_nan() & y.is_nan() & equal_nan)
    return number_of(close.reduce("min", range(close.rank)))


@lowers(aten.where.self, aten.where.ScalarSelf, aten.where.ScalarOther, aten.where.Scalar)
def where(b: Builder, condition: Value, if_true: Operand, if_false: Operand) -> Value:
    return b.select(condition.cast(torch.bool), *promote(b, if_true, if_false))


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    return b.select(mask, as_tensor(b, value, x.dtype), x)


@lowers(aten.clamp, aten.clamp.Tensor, aten.clamp_min, aten.clamp_min.Tensor)
def clamp(b: Builder, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    x = x.cast(result_dtype(x, *(bound for bound in (low, high) if bound is not None)))
    for function, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            x = x.apply(function, as_tensor(b, bound, x.dtype))
    return x


@lowers(aten.clamp_max, aten.clamp_max.Tensor)
def clamp_max(b: Builder, x: Value, high: Operand) -> Value:
    return clamp(b, x, None, high)


def _above_diagonal(b: Builder, x: Value) -> Value:
    """How far each element of the last two axes lies above the main diagonal."""
    return b.iota(x.shape[-1]) - b.iota(x.shape[-2]).unsqueeze(1)


@lowers(aten.tril)
def lower_triangle(b: Builder, x: Value, diagonal: Size) -> Value:
    return b.select(_above_diagonal(b, x) <= diagonal, x, 0)


@lowers(aten.triu)
def upper_triangle(b: Builder, x: Value, diagonal: Size) -> Value:
    return b.select(_above_diagonal(b, x) >= diagonal, x, 0)
