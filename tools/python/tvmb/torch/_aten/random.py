"""Random tensors. They have PyTorch's distributions, but not its numbers.

The sequence follows from the seed that `torch.manual_seed` last set before compiling.
"""

from collections.abc import Sequence
from typing import Any

import torch

from tvmb.torch._aten.sorting import top_k
from tvmb.torch._builder import Builder
from tvmb.torch._operands import as_tensor, broadcast_shape, widen, working_dtype
from tvmb.torch._table import lowers
from tvmb.torch._values import Operand, Scalar, Size, Value, unsupported

aten = torch.ops.aten

BAD_WEIGHTS = "the weights of a multinomial must be at least 0, and not all 0"


def draw(
    b: Builder,
    shape: Sequence[Size],
    dtype: torch.dtype,
    generator: object = None,
    *,
    normal: bool = False,
) -> Value:
    """Uniform in [0, 1), or standard normal."""
    if generator is not None:
        raise unsupported("a random generator other than the default one")
    return b.op(
        "random", dtype=dtype, shape=shape, seed=torch.initial_seed() % 2**63, normal=normal
    )


def _define_standard(name: str) -> None:
    sized, like = getattr(aten, name), getattr(aten, f"{name}_like")

    @lowers(sized, sized.generator)
    def lower(b: Builder, shape: Sequence[Size], *, dtype: Any, generator: object = None) -> Value:
        return draw(b, shape, dtype or torch.get_default_dtype(), generator, normal=name == "randn")

    @lowers(like)
    def lower_like(b: Builder, x: Value, *, dtype: torch.dtype | None) -> Value:
        return lower(b, x.shape, dtype=dtype or x.dtype)


_define_standard("rand")
_define_standard("randn")


@lowers(aten.uniform)
def uniform(b: Builder, x: Value, low: Scalar, high: Scalar, *, generator: object) -> Value:
    fraction = widen(draw(b, x.shape, x.dtype, generator))
    return (fraction * (fraction.like(high) - low) + low).cast(x.dtype)


@lowers(aten.normal_functional)
def normal_like(b: Builder, x: Value, mean: Operand, std: Operand, *, generator: object) -> Value:
    wide = working_dtype(x.dtype)
    standard = draw(b, x.shape, wide, generator, normal=True)
    return (standard * as_tensor(b, std, wide) + as_tensor(b, mean, wide)).cast(x.dtype)


@lowers(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def normal(b: Builder, mean: Operand, std: Operand, *, generator: object) -> Value:
    tensors = [operand for operand in (mean, std) if isinstance(operand, Value)]
    model = tensors[0].broadcast(broadcast_shape(b, *(tensor.shape for tensor in tensors)))
    return normal_like(b, model, mean, std, generator=generator)


@lowers(aten.normal.float_float)
def normal_of_shape(
    b: Builder, mean: Scalar, std: Scalar, shape: Sequence[Size], *, generator: object, dtype: Any
) -> Value:
    model = b.full(shape, 0, dtype or torch.get_default_dtype())
    return normal_like(b, model, mean, std, generator=generator)


@lowers(aten.exponential)
def exponential(b: Builder, x: Value, rate: Scalar, *, generator: object) -> Value:
    return (-(-draw(b, x.shape, torch.float64, generator)).apply("log1p") / rate).cast(x.dtype)


@lowers(aten.bernoulli, aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli(b: Builder, x: Value, chance: Operand | None = None, *, generator: object) -> Value:
    limit = as_tensor(b, x if chance is None else chance, torch.float64)
    return (draw(b, x.shape, torch.float64, generator) < limit).cast(x.dtype)


@lowers(aten.randint.low)
def integers(b: Builder, low: Size, high: Size, shape: Sequence[Size], *, dtype: Any) -> Value:
    """Two draws of 32 bits, since a float64 cannot choose among all integers."""
    upper, lower = ((draw(b, shape, torch.float64) * 2**32).cast(torch.uint64) for _ in range(2))
    first, end = upper.like(low), upper.like(high)
    chosen = (upper.apply("shift_left", 32) | lower).apply("remainder", end - first) + first
    return chosen.cast(torch.int64).cast(dtype or torch.int64)


@lowers(aten.randint)
def naturals(b: Builder, high: Size, shape: Sequence[Size], *, dtype: Any) -> Value:
    return integers(b, 0, high, shape, dtype=dtype)


@lowers(aten.randint_like.low_dtype)
def integers_like(b: Builder, x: Value, low: Size, high: Size, *, dtype: Any) -> Value:
    return integers(b, low, high, x.shape, dtype=dtype or x.dtype)


@lowers(aten.randint_like)
def naturals_like(b: Builder, x: Value, high: Size, *, dtype: Any) -> Value:
    return integers_like(b, x, 0, high, dtype=dtype)


@lowers(aten.randperm)
def permutation(b: Builder, count: Size, *, dtype: torch.dtype | None) -> Value:
    _, order = top_k(b, draw(b, [count], torch.float64), count, 0, True, True)
    return order.cast(dtype or torch.int64)


@lowers(aten.multinomial)
def multinomial(
    b: Builder, weights: Value, count: Size, replacement: bool, *, generator: object
) -> Value:
    """A race: each category waits an exponential time at the rate of its weight."""
    rates, last = weights.cast(torch.float64), weights.rank - 1
    valid = (rates >= 0).reduce("min", [last]) & (rates.reduce("sum", [last]) > 0)
    b.require(valid, BAD_WEIGHTS)
    if replacement:
        rates = rates.unsqueeze(last).broadcast([*rates.shape[:last], count, rates.shape[last]])
    speeds = rates / exponential(b, rates, 1, generator=generator)
    _, winners = top_k(b, speeds, 1 if replacement else count, -1, True, True)
    return winners.reshape([*weights.shape[:last], count])
