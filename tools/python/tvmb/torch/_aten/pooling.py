"""Maximum and average pools, over windows of a fixed size and adaptive ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tvmb._error import Error
from tvmb.torch._aten.windows import (
    Window,
    channels_first,
    channels_last,
    flat_positions,
    per_axis,
)
from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, product

aten = torch.ops.aten


def _pool(
    x: Value, kind: str, window: Window, *, ceil_mode: bool = False, count_padding: bool = False
) -> Value:
    """To round the size up is to pad by one less than the stride, except that no window may start
    after the image."""
    room = [window.reach(axis) - amount for axis, amount in enumerate(window.padding)]
    if any(left + 1 < amount for left, amount in zip(room, window.padding, strict=True)):
        raise Error("the padding is more than half of the window", "invalid_model")
    overhang = [min(stride - 1, left) for stride, left in zip(window.strides, room, strict=True)]
    y = x.builder.op(
        "pool",
        channels_last(x, window.rank),
        kind=kind,
        window=window.size,
        strides=window.strides,
        dilations=window.dilations,
        pad_low=window.padding,
        pad_high=window.padding,
        overhang=overhang if ceil_mode else [],
        count_padding=count_padding,
    )
    return channels_first(y, x)


def _find_maxima(x: Value, maxima: Value, positions: Value, rank: int) -> Value:
    """The position in its plane of each window's first maximum, or of its last NaN."""
    b, first_axis = x.builder, x.rank - rank
    planes = x.flatten(first_axis, x.rank).flatten(0, first_axis)
    taps = b.op("take", planes, positions, axis=1, bounds="skip")
    found = taps.apply("equal", maxima.reshape([*taps.shape[:2], 1]))
    first = b.select(found, positions, planes.shape[1]).reduce("min", [2])
    last_nan = b.select(taps.is_nan(), positions, -1).reduce("max", [2])
    return b.select(last_nan < 0, first, last_nan).reshape(maxima.shape)


def max_pool(rank: int, b: Builder, x: Value, *arguments: Any) -> Value:
    *window, ceil_mode = arguments
    return _pool(x, "max", Window.of(rank, *window), ceil_mode=ceil_mode)


def max_pool_with_indices(rank: int, b: Builder, x: Value, *arguments: Any) -> list[Value]:
    maxima = max_pool(rank, b, x, *arguments)
    window = Window.of(rank, *arguments[:-1])
    positions = window.positions(b, maxima.shape[-rank:], x.shape[-rank:])
    return [maxima, _find_maxima(x, maxima, positions, rank)]


def avg_pool(
    rank: int,
    b: Builder,
    x: Value,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Value:
    window = Window.of(rank, kernel_size, stride, padding)
    if divisor is not None:
        return (_pool(widen(x), "sum", window, ceil_mode=ceil_mode) / divisor).cast(x.dtype)
    return _pool(x, "mean", window, ceil_mode=ceil_mode, count_padding=count_include_pad)


def max_unpool(
    b: Builder, x: Value, indices: Value, image: Sequence[Size], *window: Sequence[int]
) -> Value:
    first_axis = x.rank - len(image)
    planes = x.shape[:first_axis]
    unpooled = b.op(
        "put_along",
        b.full([*planes, product(image)], 0, x.dtype),
        indices.flatten(first_axis, x.rank),
        x.flatten(first_axis, x.rank),
        axis=first_axis,
    )
    return unpooled.reshape([*planes, *image])


# ---- Adaptive ----


def _bins(b: Builder, size: Size, count: Size) -> tuple[Value, Value]:
    """The coordinates [count, taps] in each bin, with `size` for none; and how many each has."""
    starts = b.iota(count) * size / count
    ends = ((b.iota(count) + 1) * size + (count - 1)) / count
    longest = b.formula("(a + b - 1) // max(b, 1) + 1", size, count)
    coordinates = starts.unsqueeze(1) + b.iota(longest)
    return b.select(coordinates < ends.unsqueeze(1), coordinates, size), ends - starts


def _pool_axis(x: Value, kind: str, axis: int, count: Size) -> Value:
    b = x.builder
    coordinates, lengths = _bins(b, x.shape[axis], count)
    if kind == "max":
        repeated = b.select(coordinates < x.shape[axis], coordinates, coordinates.slice(1, 0, 1))
        return b.op("take", x, repeated, axis=axis).reduce("max", [axis + 1]).squeeze(axis + 1)
    taps = b.op("take", x, coordinates, axis=axis, bounds="skip")
    totals = taps.reduce("sum", [axis + 1]).squeeze(axis + 1)
    return totals / along(lengths.cast(x.dtype), axis, x.rank)


def _adaptive_pool(x: Value, kind: str, counts: Sequence[Size]) -> Value:
    rank = len(counts)
    image = x.shape[-rank:]
    axes = range(x.rank - rank, x.rank)
    if all(count in (1, size) for size, count in zip(image, counts, strict=True)):
        return x.reduce(kind, [axis for axis in axes if x.shape[axis] != counts[axis - x.rank]])
    tile = [
        size // count
        for size, count in zip(image, counts, strict=True)
        if isinstance(size, int) and isinstance(count, int) and count and size % count == 0
    ]
    if len(tile) == rank:
        return _pool(x, kind, Window.of(rank, tile, tile, 0))
    y = widen(x)
    for axis, count in zip(axes, counts, strict=True):
        y = y if y.shape[axis] == count else _pool_axis(y, kind, axis, count)
    return y.cast(x.dtype)


def adaptive_avg_pool(rank: int, b: Builder, x: Value, output_size: Sequence[Size]) -> Value:
    return _adaptive_pool(x, "mean", per_axis(output_size, rank))


def adaptive_max_pool(rank: int, b: Builder, x: Value, output_size: Sequence[Size]) -> list[Value]:
    counts, image = per_axis(output_size, rank), x.shape[-rank:]
    maxima = _adaptive_pool(x, "max", counts)
    coordinates = [_bins(b, size, count)[0] for size, count in zip(image, counts, strict=True)]
    return [maxima, _find_maxima(x, maxima, flat_positions(coordinates, image), rank)]


def _define_pools() -> None:
    for rank in (1, 2, 3):
        for name, lowering in (
            (f"max_pool{rank}d", max_pool),
            (f"max_pool{rank}d_with_indices", max_pool_with_indices),
            (f"avg_pool{rank}d", avg_pool),
            (f"adaptive_avg_pool{rank}d", adaptive_avg_pool),
            (f"adaptive_max_pool{rank}d", adaptive_max_pool),
        ):
            lowers(getattr(aten, name))(partial(lowering, rank))
    lowers(aten._adaptive_avg_pool2d)(partial(adaptive_avg_pool, 2))
    lowers(aten._adaptive_avg_pool3d)(partial(adaptive_avg_pool, 3))
    lowers(aten.max_unpool2d, aten.max_unpool3d)(max_unpool)


_define_pools()
