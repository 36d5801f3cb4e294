"""Elementwise arithmetic on two or three operands, any of which may be a Python number."""

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._operands import (
    as_tensor,
    floating_dtype,
    promote,
    result_dtype,
    widen,
    working_dtype,
)
from tvmb.torch._table import lowers
from tvmb.torch._values import Operand, Scalar, Value, unsupported

aten = torch.ops.aten


def _plus(x: Value, y: Value) -> Value:
    return x | y if x.dtype == torch.bool else x + y


def _times(x: Value, y: Value) -> Value:
    return x & y if x.dtype == torch.bool else x * y


def _factors(b: Builder, x: Operand, y: Operand, dtype: torch.dtype) -> tuple[Value, Value]:
    """A lone number that multiplies or divides 16-bit floats is not rounded to them first."""
    left = as_tensor(b, x, dtype)
    if isinstance(y, Value) and (y.rank or y.dtype == dtype):
        return left, y.cast(dtype)
    return widen(left), as_tensor(b, y, working_dtype(dtype))


@lowers(aten.add.Tensor, aten.add.Scalar)
def add(b: Builder, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    x, y = promote(b, x, y)
    if alpha == 1:
        return _plus(x, y)
    return _plus(widen(x), _times(widen(y), widen(y.like(alpha)))).cast(x.dtype)


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def subtract(b: Builder, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    x, y = promote(b, x, y)
    return x - y if alpha == 1 else (widen(x) - widen(y) * widen(y.like(alpha))).cast(x.dtype)


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def subtract_from(b: Builder, x: Operand, y: Operand, alpha: Scalar = 1) -> Value:
    return subtract(b, y, x, alpha)


@lowers(aten.mul.Tensor, aten.mul.Scalar)
def multiply(b: Builder, x: Operand, y: Operand) -> Value:
    dtype = result_dtype(x, y)
    return _times(*_factors(b, x, y, dtype)).cast(dtype)


@lowers(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
@lowers(aten.true_divide.Tensor, aten.true_divide.Scalar)
def divide(b: Builder, x: Operand, y: Operand, *, rounding_mode: str | None = None) -> Value:
    dtype = result_dtype(x, y) if rounding_mode else floating_dtype(result_dtype(x, y))
    x, y = _factors(b, x, y, dtype)
    if rounding_mode == "floor":
        return x.apply("floor_divide", y).cast(dtype)
    if rounding_mode not in (None, "trunc"):
        raise unsupported(f"the rounding mode {rounding_mode!r}")
    return (truncate(b, x / y) if rounding_mode else x / y).cast(dtype)


@lowers(aten.floor_divide, aten.floor_divide.Scalar)
def floor_divide(b: Builder, x: Operand, y: Operand) -> Value:
    return divide(b, x, y, rounding_mode="floor")


@lowers(aten.trunc)
def truncate(b: Builder, x: Value) -> Value:
    return b.select(x < 0, x.apply("ceil"), x.apply("floor")) if x.dtype.is_floating_point else x


@lowers(aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar)
def power(b: Builder, x: Operand, exponent: Operand) -> Value:
    base, times = promote(b, x, exponent)
    if base.dtype == torch.bool:
        return base | ~times
    # PyTorch takes roots here, which differ from powers at -0 and -inf.
    if exponent in (0.5, -0.5):
        return base.apply("sqrt" if exponent == 0.5 else "rsqrt")
    return base.apply("power", times)


@lowers(aten.square)
def square(b: Builder, x: Value) -> Value:
    return power(b, x, 2)


@lowers(aten.atan2)
def atan2(b: Builder, y: Value, x: Value) -> Value:
    dtype = floating_dtype(result_dtype(y, x))
    return y.cast(dtype).apply("atan2", x.cast(dtype))


@lowers(aten.hypot)
def hypot(b: Builder, x: Value, y: Value) -> Value:
    """Scales by the larger, so that no square overflows."""
    x, y = promote(b, x, y)
    first, second = widen(x).apply("abs"), widen(y).apply("abs")
    large, small = first.apply("maximum", second), first.apply("minimum", second)
    ratio = small / large
    length = b.select(large.apply("equal", 0), 0, large * (ratio * ratio + 1).apply("sqrt"))
    infinite = first.apply("equal", torch.inf) | second.apply("equal", torch.inf)
    return b.select(infinite, torch.inf, length).cast(x.dtype)


@lowers(aten.signbit)
def sign_bit(b: Builder, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x < 0
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}[x.dtype.itemsize]
    return b.op("bitcast", x, dtype=bits) < 0


@lowers(aten.copysign.Tensor, aten.copysign.Scalar)
def copy_sign(b: Builder, x: Value, sign: Operand) -> Value:
    dtype = floating_dtype(result_dtype(x, sign))
    magnitude = x.cast(dtype).apply("abs")
    return b.select(sign_bit(b, as_tensor(b, sign, dtype)), -magnitude, magnitude)


def _define_binary(function: str, *operators: object) -> None:
    @lowers(*operators)
    def lower(b: Builder, x: Operand, y: Operand) -> Value:
        x, y = promote(b, x, y)
        return x.apply(function, y)


_define_binary("remainder", aten.fmod.Tensor, aten.fmod.Scalar)
_define_binary("modulo", aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor)
_define_binary("maximum", aten.maximum, aten.max.other)
_define_binary("minimum", aten.minimum, aten.min.other)


def _define_ignoring_nan(operator: object, function: str) -> None:
    @lowers(operator)
    def lower(b: Builder, x: Value, y: Value) -> Value:
        x, y = promote(b, x, y)
        return b.select(x.is_nan(), y, b.select(y.is_nan(), x, x.apply(function, y)))


_define_ignoring_nan(aten.fmax, "maximum")
_define_ignoring_nan(aten.fmin, "minimum")


def _define_bitwise() -> None:
    for function, name, method in (
        ("and", "bitwise_and", "__and__"),
        ("or", "bitwise_or", "__or__"),
        ("xor", "bitwise_xor", "__xor__"),
        ("shift_left", "bitwise_left_shift", "__lshift__"),
        ("shift_right", "bitwise_right_shift", "__rshift__"),
    ):
        for packet in (getattr(aten, name), getattr(aten, method)):
            kinds = {"Tensor", "Scalar", "Tensor_Scalar", "Scalar_Tensor"} & {*packet.overloads()}
            _define_binary(function, *(getattr(packet, kind) for kind in kinds))


_define_bitwise()
