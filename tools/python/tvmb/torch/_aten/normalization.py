"""Layer, RMS, group, batch and instance norms, softmax, and dropout."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from tvmb._error import Error
from tvmb.torch._aten.random import draw
from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, axes_of, axis_of, widen, with_an_axis, working_dtype
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, unsupported

aten = torch.ops.aten


def training_refused(what: str) -> Error:
    return unsupported(f"{what} in training mode (call the model's eval() first)")


class _Moments(NamedTuple):
    """The reduced axes stay, with size 1."""

    mean: Value
    variance: Value

    @classmethod
    def of(cls, x: Value, axes: Iterable[int]) -> "_Moments":
        """In two passes, which a large mean cannot upset."""
        x, axes = widen(x), list(axes)
        mean = x.reduce("mean", axes)
        centred = x - mean
        return cls(mean, (centred * centred).reduce("mean", axes))

    def inverse_deviation(self, epsilon: float) -> Value:
        return (self.variance + epsilon).apply("rsqrt")

    def saved(self, epsilon: float, shape: Sequence[Size], dtype: torch.dtype) -> list[Value]:
        """What PyTorch's native forms keep for the backward pass."""
        both = self.mean, self.inverse_deviation(epsilon)
        return [statistic.reshape(shape).cast(dtype) for statistic in both]


# ---- Over the last axes ----


def _normalize(
    x: Value,
    shape: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    *,
    rms: bool = False,
) -> Value:
    b, first = x.builder, x.rank - len(shape)
    if first < 0:
        raise Error(f"{len(shape)} axes of rank {x.rank} cannot be normalized", "invalid_model")
    for size, expected in zip(x.shape[first:], shape, strict=True):
        b.check(size, "equal", expected, "the input does not end in the normalized shape")
    rows = widen(x).flatten(first, x.rank)
    scale, shift = (
        b.full(rows.shape[-1:], neutral, rows.dtype)
        if vector is None
        else vector.cast(rows.dtype).reshape(rows.shape[-1:])
        for vector, neutral in ((weight, 1), (bias, 0))
    )
    y = b.op("norm", rows, scale, shift, epsilon=float(epsilon), rms=rms)
    return y.reshape(x.shape).cast(x.dtype)


@lowers(aten.layer_norm)
def layer_norm(
    b: Builder,
    x: Value,
    shape: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    *tuning: bool,
) -> Value:
    return _normalize(x, shape, weight, bias, epsilon)


@lowers(aten.native_layer_norm)
def native_layer_norm(
    b: Builder,
    x: Value,
    shape: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value]:
    y = _normalize(x, shape, weight, bias, epsilon)
    rows = _Moments.of(x, range(x.rank - len(shape), x.rank))
    return [y, *rows.saved(epsilon, rows.mean.shape, x.dtype)]


@lowers(aten.rms_norm)
def rms_norm(
    b: Builder, x: Value, shape: Sequence[Size], weight: Value | None, epsilon: float | None
) -> Value:
    if epsilon is None:
        epsilon = torch.finfo(working_dtype(x.dtype)).eps
    return _normalize(x, shape, weight, None, epsilon, rms=True)


# ---- By channel ----


def _by_channel(vector: Value, x: Value) -> Value:
    x.builder.check(vector.count(), "equal", x.shape[1], "a norm has another number of channels")
    return along(vector.cast(working_dtype(x.dtype)), 1, x.rank)


def _standardize(
    x: Value, moments: _Moments, weight: Value | None, bias: Value | None, epsilon: float
) -> Value:
    factor = moments.inverse_deviation(epsilon)
    if weight is not None:
        factor = factor * _by_channel(weight, x)
    y = (widen(x) - moments.mean) * factor
    return (y if bias is None else y + _by_channel(bias, x)).cast(x.dtype)


def _group_moments(x: Value, groups: int) -> _Moments:
    """As [N, groups, 1...]. Reductions leave an image channels-last, which the norm op cannot."""
    batch, channels, *image = x.shape
    x.builder.check(channels % groups, "equal", 0, "the groups do not divide the channels")
    return _Moments.of(x.reshape([batch, groups, channels // groups, *image]), range(2, x.rank + 1))


@lowers(aten.group_norm)
def group_norm(
    b: Builder,
    x: Value,
    groups: int,
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    *tuning: bool,
) -> Value:
    shape = [x.shape[0], groups, x.shape[1] // groups, *[1] * (x.rank - 2)]
    spread = (statistic.broadcast(shape).flatten(1, 3) for statistic in _group_moments(x, groups))
    return _standardize(x, _Moments(*spread), weight, bias, epsilon)


@lowers(aten.native_group_norm)
def native_group_norm(
    b: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    epsilon: float,
) -> list[Value]:
    y = group_norm(b, x, groups, weight, bias, epsilon)
    return [y, *_group_moments(x, groups).saved(epsilon, [x.shape[0], groups], x.dtype)]


def _channel_moments(
    x: Value, mean: Value | None, variance: Value | None, measures: bool, axes: Iterable[int]
) -> _Moments:
    """The input's own over these axes if the norm measures them, or else the running ones."""
    if measures and mean is None and variance is None:
        return _Moments.of(x, axes)
    if measures:
        raise training_refused("a norm that updates its running statistics")
    if mean is None or variance is None:
        raise Error("a norm in evaluation mode needs running statistics", "invalid_model")
    return _Moments(_by_channel(mean, x), _by_channel(variance, x))


@lowers(aten.native_batch_norm, aten._native_batch_norm_legit.default)
def native_batch_norm(
    b: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    moments = _channel_moments(x, mean, variance, training, [0, *range(2, x.rank)])
    y = _standardize(x, moments, weight, bias, epsilon)
    if training:
        return [y, *moments.saved(epsilon, x.shape[1:2], x.dtype)]
    return [y, *[b.full([0], 0, x.dtype)] * 2]


@lowers(aten.batch_norm)
def batch_norm(b: Builder, *arguments: Any) -> Value:
    return native_batch_norm(b, *arguments[:-1])[0]


@lowers(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_statistics(b: Builder, *arguments: Any) -> list[Value]:
    x, weight, bias, training, momentum, epsilon = arguments
    return native_batch_norm(b, x, weight, bias, None, None, training, momentum, epsilon)


@lowers(aten._native_batch_norm_legit_no_training)
def batch_norm_in_evaluation(b: Builder, *arguments: Any) -> list[Value]:
    x, weight, bias, mean, variance, momentum, epsilon = arguments
    return native_batch_norm(b, x, weight, bias, mean, variance, False, momentum, epsilon)


@lowers(aten.instance_norm)
def instance_norm(b: Builder, x: Value, *arguments: Any) -> Value:
    weight, bias, mean, variance, measures, _, epsilon, _ = arguments
    moments = _channel_moments(x, mean, variance, measures, range(2, x.rank))
    return _standardize(x, moments, weight, bias, epsilon)


# ---- Softmax ----


def _softmax(x: Value, dim: int, dtype: torch.dtype | None, *, logarithm: bool = False) -> Value:
    x = x.cast(dtype or x.dtype)
    rows = with_an_axis(widen(x))
    axis, last = axis_of(dim, x.rank), rows.rank - 1
    y = x.builder.op("softmax", rows.move_axis(axis, last), logarithm=logarithm)
    return y.move_axis(last, axis).reshape(x.shape).cast(x.dtype)


@lowers(aten.softmax.int, aten.special_softmax)
def softmax(b: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    return _softmax(x, dim, dtype)


@lowers(aten.log_softmax.int, aten.special_log_softmax)
def log_softmax(b: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    return _softmax(x, dim, dtype, logarithm=True)


@lowers(aten._softmax)
def native_softmax(b: Builder, x: Value, dim: int, half_to_float: bool) -> Value:
    return softmax(b, x, dim, torch.float32 if half_to_float else None)


@lowers(aten._log_softmax)
def native_log_softmax(b: Builder, x: Value, dim: int, half_to_float: bool) -> Value:
    return log_softmax(b, x, dim, torch.float32 if half_to_float else None)


@lowers(aten._safe_softmax)
def safe_softmax(b: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    """A row that is all -inf gives zeros."""
    highest = x.reduce("max", axes_of([dim], x.rank))
    return b.select(highest.apply("equal", -math.inf), 0, softmax(b, x, dim, dtype))


# ---- Dropout ----


@lowers(aten.native_dropout)
def native_dropout(b: Builder, x: Value, probability: float, training: bool | None) -> list[Value]:
    if training is False or probability == 0:
        return [x, b.full(x.shape, True, torch.bool)]
    kept = draw(b, x.shape, torch.float32) >= probability
    factor = kept.cast(working_dtype(x.dtype)) * (1 / (1 - probability) if probability < 1 else 0)
    return [(widen(x) * factor).cast(x.dtype), kept]


@lowers(aten.dropout)
def dropout(b: Builder, x: Value, probability: float, training: bool) -> Value:
    return native_dropout(b, x, probability, bool(training))[0]


@lowers(aten.feature_dropout, aten.alpha_dropout, aten.feature_alpha_dropout)
def other_dropout(b: Builder, x: Value, probability: float, training: bool) -> Value:
    if training and probability != 0:
        raise training_refused("this kind of dropout")
    return x
