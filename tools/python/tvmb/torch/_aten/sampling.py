"""Reading an image at positions that a tensor gives: grid_sampler, and torchvision's boxes."""

import math

import torch

from tvmb._error import Error
from tvmb.torch._aten.interpolation import cubic, neighbours, triangle
from tvmb.torch._aten.windows import channels_first, channels_last
from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value, unsupported

aten = torch.ops.aten

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _brought_inside(positions: Value, size: Size, padding: int, align_corners: bool) -> Value:
    if padding == _ZEROS:
        return positions
    if padding == _REFLECTION:
        mirror = 0 if align_corners else -0.5
        period = positions.like(2 * (size - 1 if align_corners else size)).apply("maximum", 1)
        phase = (positions - mirror).apply("abs").apply("remainder", period)
        positions = phase.apply("minimum", period - phase) + mirror
    return positions.apply("maximum", 0).apply("minimum", size - 1)


def _taps(
    grid: Value, size: Size, mode: int, padding: int, align_corners: bool
) -> tuple[Value, Value]:
    """As `neighbours`, for positions that run from -1 to 1 across the image."""
    if align_corners:
        positions = (grid + 1) * (grid.like(size - 1) / 2)
    else:
        positions = (grid + 1) * (grid.like(size) / 2) - 0.5
    if mode == _CUBIC:
        coordinates, weights = neighbours(positions, cubic, 4)
        return _brought_inside(coordinates, size, padding, align_corners), weights
    positions = _brought_inside(positions, size, padding, align_corners)
    if mode == _LINEAR:
        return neighbours(positions, triangle, 2)
    return positions.apply("round_even"), grid.builder.full(grid.shape, 1, grid.dtype)


@lowers(aten.grid_sampler, aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sampler(
    b: Builder, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    """A point of the grid lists the last axis first."""
    rank = x.rank - 2
    if mode not in range(3) or padding not in range(3) or grid.rank != x.rank:
        raise Error("the grid or its modes do not suit the image", "invalid_model")
    b.check(grid.shape[-1], "equal", rank, "a point needs a coordinate for each spatial axis")
    points = widen(grid).flatten(1, rank + 1)
    coordinates, weights = [], b.scalar(1, points.dtype)
    for axis, size in enumerate(x.shape[2:]):
        whole, shares = _taps(
            points.slice(2, rank - 1 - axis, 1), size, mode, padding, align_corners
        )
        shape = [*whole.shape[:2], *[1] * axis, whole.shape[2], *[1] * (rank - axis)]
        coordinates.append(whole.cast(torch.int64).reshape(shape))
        weights = weights * shares.reshape(shape)
    indices = b.op("concat", *(c.broadcast(weights.shape) for c in coordinates), axis=rank + 2)
    pixels = b.op("take_nd", widen(channels_last(x, rank)), indices, batch_rank=1, bounds="skip")
    y = (pixels * weights).reduce("sum", range(2, rank + 2)).cast(x.dtype)
    return channels_first(y.reshape([*grid.shape[:-1], x.shape[1]]), x)


@lowers("torchvision.roi_align.default")
def roi_align(
    b: Builder,
    x: Value,
    regions: Value,
    scale: Scalar,
    height: int,
    width: int,
    samples: int,
    aligned: bool,
) -> Value:
    """A region is an image's number and x, y, x, y. The op takes y, x, y, x."""
    b.check(regions.shape[1], "equal", 5, "a region needs 5 numbers")
    near, far = (widen(regions).slice(1, start, 2, -1) * scale for start in (2, 4))
    corners = (near - 0.5, far - 0.5) if aligned else (near, far.apply("maximum", near + 1))
    y = b.op(
        "region_pool",
        widen(channels_last(x, 2)),
        b.op("concat", *corners, axis=1),
        regions.slice(1, 0, 1).squeeze(1).cast(torch.int64),
        kind="sample_mean",
        size=[height, width],
        samples=max(samples, 0),
    )
    return channels_first(y.cast(x.dtype), x)


def _rounded_down(number: Value) -> Value:
    """The float32 that a float32 exceeds just when it exceeds this float64, if that is positive."""
    b, nearest = number.builder, number.cast(torch.float32)
    below = b.op("bitcast", b.op("bitcast", nearest, dtype=torch.int32) - 1, dtype=torch.float32)
    return b.select(nearest.cast(torch.float64) > number, below, nearest)


@lowers("torchvision.nms.default")
def nms(b: Builder, boxes: Value, scores: Value, overlap: Scalar) -> Value:
    """A score of NaN is the best."""
    if torch.float64 in (boxes.dtype, scores.dtype):
        raise unsupported("nms in float64")
    scores = b.select(scores.is_nan(), math.inf, widen(scores))
    kept = b.op(
        "suppress",
        widen(boxes).unsqueeze(0),
        scores.reshape([1, 1, scores.count()]),
        _rounded_down(b.scalar(overlap, torch.float64)),
        limit=scores.count(),
    ).flatten(0, 3)
    count = b.read((kept >= 0).cast(torch.int64).reduce("sum", [0]), 0, LARGEST_SIZE)
    return kept.slice(0, 0, count)
