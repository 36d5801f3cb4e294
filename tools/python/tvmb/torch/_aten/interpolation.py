"""Resizing an image. Each axis is resampled in turn, with weights that depend only on the sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch

from tvmb.torch._aten.windows import per_axis
from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value, unsupported

aten = torch.ops.aten

Filter: TypeAlias = Callable[[Value], Value]  # a weight, from a distance that is not negative


def triangle(distance: Value) -> Value:
    return (1 - distance).apply("maximum", 0)


def cubic(distance: Value, slope: float = -0.75) -> Value:
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope
    return distance.builder.select(
        distance <= 1, near, distance.builder.select(distance < 2, far, 0)
    )


def _lanczos(distance: Value) -> Value:
    b, angle = distance.builder, distance * math.pi
    weight = 3 * angle.apply("sin") * (angle / 3).apply("sin") / (angle * angle)
    return b.select(distance > 0, b.select(distance < 3, weight, 0), 1)


def neighbours(positions: Value, weigh: Filter, taps: int) -> tuple[Value, Value]:
    """For [..., 1], the whole coordinates [..., taps] round each position, and their weights."""
    below = positions.apply("floor")
    offsets = positions.builder.iota(taps, positions.dtype) - (taps // 2 - 1)
    return below + offsets, weigh((positions - below - offsets).apply("abs"))


@dataclass(frozen=True)
class _Axis:
    """One axis of a resize. Positions are computed in PyTorch's order and precision, since whole
    pixels are taken from them."""

    b: Builder
    size: Size
    count: Size
    scale: Scalar | None
    align_corners: bool
    dtype: torch.dtype

    def number(self, size: Size) -> Value:
        return self.b.scalar(size, self.dtype)

    def step(self) -> Value:
        if self.align_corners:
            gaps = self.number(self.count - 1)
            return self.b.select(gaps > 0, self.number(self.size - 1) / gaps, 0)
        if self.scale is None:
            return self.number(self.size) / self.number(self.count)
        return (1 / self.b.scalar(self.scale, torch.float64)).cast(self.dtype)

    def outputs(self) -> Value:
        return self.b.iota(self.count, self.dtype).unsqueeze(1)

    def centres(self) -> Value:
        """As [count, 1], measured from the outer edge of the first pixel."""
        return self.step() * (self.outputs() + 0.5)

    def positions(self) -> Value:
        """The same, from its middle."""
        return self.step() * self.outputs() if self.align_corners else self.centres() - 0.5

    def grows_by(self, factor: int) -> Value:
        """Where a size comes out as a whole multiple, some modes ignore the scale."""
        return self.b.scalar(self.count, torch.int64).apply("equal", self.size * factor)


Taps: TypeAlias = tuple[Value, Value]  # the first coordinate [count, 1] and weights [count, taps]


def _nearest(axis: _Axis, *, exact: bool = False, shortcuts: bool = False) -> Taps:
    positions = axis.centres() if exact else axis.step() * axis.outputs()
    for factor in (1, 2) if shortcuts and axis.scale is not None else ():
        positions = axis.b.select(axis.grows_by(factor), axis.outputs() / factor, positions)
    return positions.apply("minimum", axis.size - 1), axis.b.full([axis.count, 1], 1, axis.dtype)


def _linear(axis: _Axis) -> Taps:
    positions = axis.b.select(axis.grows_by(1), axis.outputs(), axis.positions())
    coordinates, weights = neighbours(positions.apply("maximum", 0), triangle, 2)
    return coordinates.slice(1, 0, 1), weights


def _cubic(axis: _Axis) -> Taps:
    coordinates, weights = neighbours(axis.positions(), cubic, 4)
    return coordinates.slice(1, 0, 1), weights


def _antialiased(weigh: Filter, radius: int, axis: _Axis) -> Taps:
    """The filter widens as the image shrinks, and what falls outside the image is left out."""
    b, unchanged = axis.b, axis.grows_by(1)
    stretch = b.select(unchanged, 1, axis.step().apply("maximum", 1))
    centres = b.select(unchanged, axis.outputs() + 0.5, axis.centres())
    taps = 2 * b.read((stretch * radius).apply("ceil").cast(torch.int64), 0, LARGEST_SIZE) + 1
    first = (centres - stretch * radius + 0.5).apply("floor").apply("maximum", 0)
    coordinates = first + b.iota(taps, axis.dtype)
    weights = weigh(((coordinates - centres + 0.5) / stretch).apply("abs"))
    weights = b.select(coordinates < axis.size, weights, 0)
    return first, weights / weights.reduce("sum", [1])


def _scaled_size(b: Builder, size: Size, scale: Scalar) -> Size:
    """Rounds the product down. A short fraction gives a formula, which later sizes can cancel."""
    if isinstance(scale, int | float):
        numerator, denominator = float(scale).as_integer_ratio()
        if denominator <= 1024:
            return size * numerator // denominator
    return b.read((b.scalar(size, torch.float64) * scale).cast(torch.int64), 0, LARGEST_SIZE)


@dataclass(frozen=True)
class _Mode:
    rank: int
    taps: Callable[[_Axis], Taps]
    blends: bool = True  # and so takes `align_corners`

    def resize(self, b: Builder, x: Value, counts: Sequence[Size], *options: Any) -> Value:
        align_corners, *scales = options if self.blends else (False, *options)
        if self.blends and not x.dtype.is_floating_point:
            raise unsupported(f"interpolating {x.dtype}")
        y = widen(x)
        dtype = y.dtype if y.dtype.is_floating_point else torch.float32
        for index, count in reversed(list(enumerate(per_axis(counts, self.rank)))):
            size, scale = x.shape[2 + index], scales[index]
            if size == count and scale in (None, 1):
                continue
            b.check(1, "at_most", b.formula("min(a, b)", size, count), "an image has no pixels")
            first, weights = self.taps(_Axis(b, size, count, scale, align_corners, dtype))
            starts = first.cast(torch.int64).reshape([count])
            if y.dtype.is_floating_point:
                y = b.op("resample", y, starts, weights, axis=2 + index)
            else:
                y = b.op("take", y, starts, axis=2 + index)
        return y.cast(x.dtype)

    def resize_by(
        self, b: Builder, x: Value, counts: Sequence[Size] | None, *options: Any
    ) -> Value:
        """Takes either the sizes or, last, a list of scales."""
        *alignment, scales = options
        if counts is None:
            counts = [_scaled_size(b, *pair) for pair in zip(x.shape[2:], scales, strict=True)]
        return self.resize(b, x, counts, *alignment, *(scales or [None] * self.rank))


def _define_modes() -> None:
    modes = {
        "upsample_linear1d": _Mode(1, _linear),
        "upsample_bilinear2d": _Mode(2, _linear),
        "upsample_trilinear3d": _Mode(3, _linear),
        "upsample_bicubic2d": _Mode(2, _cubic),
        "_upsample_bilinear2d_aa": _Mode(2, partial(_antialiased, triangle, 1)),
        "_upsample_bicubic2d_aa": _Mode(2, partial(_antialiased, partial(cubic, slope=-0.5), 2)),
        "_upsample_lanczos2d_aa": _Mode(2, partial(_antialiased, _lanczos, 3)),
    }
    for rank in (1, 2, 3):
        plain, exact = partial(_nearest, shortcuts=rank == 2), partial(_nearest, exact=True)
        modes[f"upsample_nearest{rank}d"] = _Mode(rank, plain, blends=False)
        modes[f"_upsample_nearest_exact{rank}d"] = _Mode(rank, exact, blends=False)
    for name, mode in modes.items():
        lowers(f"aten.{name}.default")(mode.resize)
        lowers(f"aten.{name}.vec")(mode.resize_by)


_define_modes()
