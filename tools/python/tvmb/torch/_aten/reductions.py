"""Reductions over axes, and running ones along an axis."""

from collections.abc import Sequence
from typing import TypeAlias

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, axes_of, axis_of, convert, widen, with_an_axis
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Value, product, tensor_of

aten = torch.ops.aten

Dims: TypeAlias = int | Sequence[int] | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """No dims at all stand for every axis."""
    return axes_of(range(x.rank) if dims is None else dims, x.rank) or list(range(x.rank))


def _kept(reduced: Value, axes: Sequence[int], keepdim: bool) -> Value:
    return reduced if keepdim else reduced.squeeze(*axes)


def _accumulated(x: Value, dtype: torch.dtype | None) -> Value:
    return convert(x, dtype or (x.dtype if x.dtype.is_floating_point else torch.int64))


# ---- Totals ----


def _define_total(kind: str, logical_kind: str, *operators: object) -> None:
    @lowers(*operators)
    def lower(
        b: Builder, x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None
    ) -> Value:
        x, axes = _accumulated(x, dtype), _axes(x, dims)
        return _kept(x.reduce(logical_kind if x.dtype == torch.bool else kind, axes), axes, keepdim)


_define_total("sum", "max", aten.sum, aten.sum.dim_IntList)
_define_total("product", "min", aten.prod, aten.prod.dim_int)
_define_total("mean", "mean", aten.mean, aten.mean.dim)


def _define_quantifier(kind: str, *operators: object) -> None:
    @lowers(*operators)
    def lower(b: Builder, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        axes = axes_of(range(x.rank) if dims is None else dims, x.rank)
        truth = _kept(x.cast(torch.bool).reduce(kind, axes), axes, keepdim)
        return truth.cast(torch.uint8) if x.dtype == torch.uint8 else truth


_define_quantifier("max", aten.any, aten.any.dim, aten.any.dims)
_define_quantifier("min", aten.all, aten.all.dim, aten.all.dims)

# ---- Extremes ----


def _define_extreme(kind: str) -> None:
    @lowers(getattr(aten, kind), getattr(aten, f"a{kind}"))
    def extreme(b: Builder, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        axes = _axes(x, dims)
        for axis in axes:
            b.check(1, "at_most", x.shape[axis], f"an empty axis has no {kind}imum")
        return _kept(x.reduce(kind, axes), axes, keepdim)

    @lowers(getattr(aten, f"arg{kind}"))
    def position(b: Builder, x: Value, dim: int | None, keepdim: bool) -> Value:
        if dim is None or not x.rank:
            found = b.op("arg_reduce", x.flatten(0, x.rank), axis=0, smallest=kind == "min")
            return found.reshape([1] * x.rank if keepdim else [])
        axis = axis_of(dim, x.rank)
        return _kept(b.op("arg_reduce", x, axis=axis, smallest=kind == "min"), [axis], keepdim)

    @lowers(getattr(aten, kind).dim)
    def both(b: Builder, x: Value, dim: int, keepdim: bool) -> tuple[Value, Value]:
        return extreme(b, x, dim, keepdim), position(b, x, dim, keepdim)


_define_extreme("max")
_define_extreme("min")

# ---- Spread ----


def _moments(
    b: Builder, x: Value, dims: Dims, correction: Scalar | None, keepdim: bool
) -> tuple[Value, Value]:
    """The variance and the mean, not yet rounded."""
    x, axes = widen(x), _axes(x, dims)
    mean = x.reduce("mean", axes)
    deviation = x - mean
    variance = (deviation * deviation).reduce("mean", axes)
    if correction != 0:
        count = b.scalar(product(x.shape[axis] for axis in axes), torch.float64)
        freedom = (count - (1 if correction is None else correction)).apply("maximum", 0)
        variance = variance * (count / freedom).cast(x.dtype)
    return _kept(variance, axes, keepdim), _kept(mean, axes, keepdim)


def _define_spread(name: str) -> None:
    alone, with_mean = getattr(aten, name), getattr(aten, f"{name}_mean")

    @lowers(with_mean.correction, with_mean.dim)
    def both(
        b: Builder, x: Value, dims: Dims, correction: Scalar | None, keepdim: bool
    ) -> tuple[Value, Value]:
        variance, mean = _moments(b, x, dims, correction, keepdim)
        spread = variance.apply("sqrt") if name == "std" else variance
        return spread.cast(x.dtype), mean.cast(x.dtype)

    @lowers(alone.correction, alone.dim)
    def spread(b: Builder, x: Value, dims: Dims, correction: Scalar | None, keepdim: bool) -> Value:
        return both(b, x, dims, correction, keepdim)[0]


_define_spread("var")
_define_spread("std")

# ---- Running reductions ----


def _cumulate(x: Value, kind: str, dim: int) -> Value:
    axis = axis_of(dim, x.rank)
    return x.builder.op("cumulate", x, kind=kind, axis=axis) if x.rank else x


@lowers(aten.cumsum)
def cumsum(b: Builder, x: Value, dim: int, *, dtype: torch.dtype | None) -> Value:
    return _cumulate(_accumulated(x, dtype), "sum", dim)


@lowers(aten.cumprod)
def cumprod(b: Builder, x: Value, dim: int, *, dtype: torch.dtype | None) -> Value:
    return _cumulate(_accumulated(x, dtype), "product", dim)


@lowers(aten.logcumsumexp)
def log_cumsum_exp(b: Builder, x: Value, dim: int) -> Value:
    """No one shift keeps every prefix in range, so each trip merges spans in pairs."""
    axis, start = axis_of(dim, x.rank), widen(with_an_axis(x))
    size = start.shape[axis]

    def double(total: Value, span: Value) -> list[Value]:
        sources = b.iota(size) - span
        earlier = b.op("take", total, sources, axis=axis, bounds="clamp")
        high, low = total.apply("maximum", earlier), total.apply("minimum", earlier)
        gap = b.select(high.apply("equal", low), 0, low - high)
        merged = high + gap.apply("exp").apply("log1p")
        complete = along(sources < 0, axis, x.rank)
        return [span * 2 < size, b.select(complete, total, merged), span * 2]

    one = b.scalar(1, torch.int64)
    return tensor_of(b.loop(one < size, [start, one], double)[0]).reshape(x.shape).cast(x.dtype)


def _define_running_extreme(kind: str) -> None:
    @lowers(getattr(aten, f"cum{kind}"))
    def lower(b: Builder, x: Value, dim: int) -> tuple[Value, Value]:
        """The last among equals wins, and so does the last NaN."""
        axis, best = axis_of(dim, x.rank), _cumulate(x, kind, dim)
        positions = along(b.iota(with_an_axis(x).shape[axis]), axis, x.rank)
        winners = b.select(x.apply("equal", best) | x.is_nan(), positions, 0)
        return best, _cumulate(winners, "max", axis).reshape(x.shape)


_define_running_extreme("max")
_define_running_extreme("min")
