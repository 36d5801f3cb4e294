"""Special functions that no kernel has. Each is a series or an iteration in float64."""

import math
from collections.abc import Callable

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import floating_dtype
from tvmb.torch._table import lowers
from tvmb.torch._values import Value

aten = torch.ops.aten

Function = Callable[[Value], Value]

# From here on 1 - erf(x) has lost five digits, and this many terms of the fraction give twelve.
_FRACTION_START = 3
_FRACTION_TERMS = 24
# Past this, Stirling's series with these Bernoulli numbers (B2, B4, ...) gives thirteen digits.
_SERIES_START = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def _special(*operators: object) -> Callable[[Function], Function]:
    def define(function: Function) -> Function:
        @lowers(*operators)
        def lower(b: Builder, x: Value) -> Value:
            return function(x.cast(torch.float64)).cast(floating_dtype(x.dtype))

        return function

    return define


# ---- Error functions ----


@_special(aten.special_erfcx)
def scaled_erfc(x: Value) -> Value:
    """exp(x²) erfc(x), by Laplace's continued fraction where the difference would cancel."""
    fraction = x
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = x + term / 2 / fraction
    near = (x * x).apply("exp") * (1 - x.apply("erf"))
    return x.builder.select(x > _FRACTION_START, 1 / math.sqrt(math.pi) / fraction, near)


@_special(aten.erfc)
def erfc(x: Value) -> Value:
    far = scaled_erfc(x) * (-(x * x)).apply("exp")
    return x.builder.select(x > _FRACTION_START, far, 1 - x.apply("erf"))


@_special(aten.erfinv)
def inverse_erf(y: Value) -> Value:
    """Winitzki's estimate, which is within 0.2%, and two steps of Halley's method."""
    b, size = y.builder, y.apply("abs")
    logarithm = (-(size * size)).apply("log1p")
    middle = logarithm / 2 + 2 / (math.pi * 0.147)
    x = ((middle * middle - logarithm / 0.147).apply("sqrt") - middle).apply("sqrt")
    for _ in range(2):
        excess = b.select(size < 0.5, x.apply("erf") - size, 1 - size - erfc(x))
        step = excess * (x * x).apply("exp") * (math.sqrt(math.pi) / 2)
        x = x - step / (x * step + 1)
    return b.select(size.apply("equal", 1), math.inf, x) * y.apply("sign")


# ---- The gamma function ----


def _in_inverse_squares(x: Value, weight: Callable[[int], float]) -> Value:
    """The sum of B(n) / (weight(n) xⁿ) over even n."""
    total, inverse = x.like(0), 1 / (x * x)
    for index, number in reversed(list(enumerate(_BERNOULLI, 1))):
        total = (total + number / weight(2 * index)) * inverse
    return total


def _angle(x: Value) -> Value:
    """Pi times x, less whole half turns, which are taken off first so that no digit is lost."""
    return (x - x.apply("round_even")) * math.pi


@_special(aten.lgamma)
def log_gamma(x: Value) -> Value:
    b = x.builder
    positive = b.select(x < 0, 1 - x, x)
    small = positive < _SERIES_START
    skipped = positive
    for shift in range(1, _SERIES_START):
        skipped = skipped * (positive + shift)
    z = b.select(small, positive + _SERIES_START, positive)
    series = z * _in_inverse_squares(z, lambda n: n * (n - 1)) + math.log(2 * math.pi) / 2
    result = (z - 0.5) * z.apply("log") - z + series - b.select(small, skipped.apply("log"), 0)
    reflected = (math.pi / _angle(x).apply("sin").apply("abs")).apply("log") - result
    return b.select(
        x.apply("abs").apply("equal", math.inf), math.inf, b.select(x < 0, reflected, result)
    )


@_special(aten.digamma)
def digamma(x: Value) -> Value:
    b = x.builder
    positive = b.select(x < 0, 1 - x, x)
    z = positive + _SERIES_START
    result = z.apply("log") - 0.5 / z - _in_inverse_squares(z, float) - 1 / positive
    for shift in range(1, _SERIES_START):
        result = result - 1 / (positive + shift)
    angle = _angle(x)
    reflected = b.select(angle.apply("equal", 0), math.nan, result - math.pi / angle.apply("tan"))
    return b.select(x < 0, reflected, result)
