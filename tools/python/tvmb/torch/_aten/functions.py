"""Elementwise functions of one tensor: signs, rounding, real functions and activations."""

import math
from collections.abc import Callable
from typing import Any

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import floating_dtype, widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Value, unsupported

aten = torch.ops.aten

# ---- Functions that keep integers ----


@lowers(aten.neg)
def negate(b: Builder, x: Value) -> Value:
    return -x


@lowers(aten.abs)
def absolute(b: Builder, x: Value) -> Value:
    return x.apply("abs")


@lowers(aten.bitwise_not)
def invert(b: Builder, x: Value) -> Value:
    return ~x


@lowers(aten.sign, aten.sgn)
def sign(b: Builder, x: Value) -> Value:
    """PyTorch's sign of NaN is 0."""
    return x if x.dtype == torch.bool else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _define_rounding(operator: object, function: str) -> None:
    @lowers(operator)
    def lower(b: Builder, x: Value) -> Value:
        return x.apply(function) if x.dtype.is_floating_point else x


_define_rounding(aten.floor, "floor")
_define_rounding(aten.ceil, "ceil")
_define_rounding(aten.round, "round_even")


@lowers(aten.round.decimals)
def round_to_decimals(b: Builder, x: Value, *, decimals: int) -> Value:
    if not x.dtype.is_floating_point:
        return x
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return ((widen(x) / scale).apply("round_even") * scale).cast(x.dtype)
    return ((widen(x) * scale).apply("round_even") / scale).cast(x.dtype)


@lowers(aten.relu)
def relu(b: Builder, x: Value) -> Value:
    return x.apply("maximum", 0)


@lowers(aten.hardtanh)
def hardtanh(b: Builder, x: Value, low: Scalar, high: Scalar) -> Value:
    return x.apply("maximum", low).apply("minimum", high)


@lowers(aten.relu6)
def relu6(b: Builder, x: Value) -> Value:
    return hardtanh(b, x, 0, 6)


@lowers(aten.threshold)
def threshold(b: Builder, x: Value, limit: Scalar, value: Scalar) -> Value:
    return b.select(widen(x) <= limit, value, x)


# ---- Real functions ----

Formula = Callable[..., Value]


def real_function(*operators: object) -> Callable[[Formula], Formula]:
    """Lowers the operators to a formula that gets float32 or float64, and is rounded once."""

    def define(formula: Formula) -> Formula:
        @lowers(*operators)
        def lower(b: Builder, x: Value, *arguments: Any, **keywords: Any) -> Value:
            dtype = floating_dtype(x.dtype)
            return formula(widen(x.cast(dtype)), *arguments, **keywords).cast(dtype)

        return formula

    return define


def logarithm(x: Value, base: int) -> Value:
    """Exact at each power of the base, and on the right side of it nearby, since programs round
    the result to count bits or digits. A quotient of two logarithms is neither."""
    b, y = x.builder, x.apply("log") / math.log(base)
    whole = y.apply("round_even")
    power = x.like(base).apply("power", whole)
    y = b.select(x >= power, y.apply("maximum", whole), y)
    return b.select(x <= power, y.apply("minimum", whole), y)


def _define_native(function: str) -> None:
    @lowers(getattr(aten, function))
    def lower(b: Builder, x: Value) -> Value:
        return x.cast(floating_dtype(x.dtype)).apply(function)


for _function in (
    *("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "erf", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    _define_native(_function)

real_function(aten.reciprocal)(lambda x: 1 / x)
real_function(aten.log2)(lambda x: logarithm(x, 2))
real_function(aten.log10)(lambda x: logarithm(x, 10))
real_function(aten.exp2)(lambda x: x.like(2).apply("power", x))


@lowers(aten.gelu)
def gelu(b: Builder, x: Value, *, approximate: str) -> Value:
    if approximate not in ("none", "tanh"):
        raise unsupported(f"the approximation {approximate!r}")
    return x.apply("gelu_tanh" if approximate == "tanh" else "gelu")


@real_function(aten.silu)
def silu(x: Value) -> Value:
    return x * x.apply("sigmoid")


@real_function(aten.hardsigmoid)
def hardsigmoid(x: Value) -> Value:
    return relu6(x.builder, x + 3) * (1 / 6)


@real_function(aten.hardswish)
def hardswish(x: Value) -> Value:
    return x * hardsigmoid(x)


@real_function(aten.leaky_relu)
def leaky_relu(x: Value, slope: Scalar) -> Value:
    return x.builder.select(x > 0, x, x * slope)


@real_function(aten.elu)
def elu(x: Value, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Value:
    negative = (x * input_scale).apply("expm1") * (x.like(alpha) * scale)
    return x.builder.select(x > 0, x * scale, negative)


@real_function(aten.softplus)
def softplus(x: Value, beta: Scalar, limit: Scalar) -> Value:
    scaled = x * beta
    return x.builder.select(scaled > limit, x, scaled.apply("exp").apply("log1p") / beta)


@real_function(aten.mish)
def mish(x: Value) -> Value:
    return x * x.apply("exp").apply("log1p").apply("tanh")
