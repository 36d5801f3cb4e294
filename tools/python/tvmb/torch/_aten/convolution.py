"""Convolutions, plain and transposed, and the unfolding of an image into columns and back."""

from collections.abc import Sequence

import torch

from tvmb._error import Error
from tvmb.torch._aten.windows import Window, channels_first, channels_last, per_axis
from tvmb.torch._builder import Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, product

aten = torch.ops.aten


def _reaches(weight: Value, dilations: Sequence[int]) -> list[Size]:
    return [(taps - 1) * step for taps, step in zip(weight.shape[2:], dilations, strict=True)]


def _finish(y: Value, bias: Value | None, x: Value) -> Value:
    return channels_first((y if bias is None else y + widen(bias)).cast(x.dtype), x)


@lowers(aten.conv1d.default, aten.conv2d.default, aten.conv3d.default)
@lowers(aten.conv1d.padding, aten.conv2d.padding, aten.conv3d.padding)
def conv(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[Size] | str,
    dilation: Sequence[int],
    groups: int,
) -> Value:
    rank = weight.rank - 2
    dilations = per_axis(dilation, rank)
    if not isinstance(padding, str):
        totals = [2 * amount for amount in per_axis(padding, rank)]
    elif padding in ("same", "valid"):
        totals = _reaches(weight, dilations) if padding == "same" else [0] * rank
    else:
        raise Error(f'the padding "{padding}" is neither "same" nor "valid"', "invalid_model")
    y = b.op(
        "conv",
        widen(channels_last(x, rank)),
        widen(weight).transpose([*range(2, weight.rank), 1, 0]),
        strides=per_axis(stride, rank),
        dilations=dilations,
        pad_low=[total // 2 for total in totals],
        pad_high=[total - total // 2 for total in totals],
        groups=groups,
    )
    return _finish(y, bias, x)


def _mirrored(weight: Value, groups: int) -> Value:
    """From [C, O / groups, window...] to [window..., C / groups, O], with the window reversed."""
    channels, outputs, *window = weight.shape
    grouped = weight.reshape([groups, channels // groups, outputs, *window])
    rank = len(window)
    mirrored = grouped.transpose([*range(3, 3 + rank), 1, 0, 2]).flatten(rank + 1, rank + 3)
    for axis, taps in enumerate(window):
        mirrored = mirrored.slice(axis, taps - 1, taps, -1)
    return mirrored


@lowers(aten.conv_transpose1d, aten.conv_transpose2d.input, aten.conv_transpose3d.input)
def conv_transpose(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[Size],
    output_padding: Sequence[Size],
    groups: int,
    dilation: Sequence[int],
) -> Value:
    """A convolution of the image spread out. Negative padding is cropped from the result."""
    rank = weight.rank - 2
    dilations = per_axis(dilation, rank)
    reaches = _reaches(weight, dilations)
    low = [reach - cut for reach, cut in zip(reaches, per_axis(padding, rank), strict=True)]
    high = [amount + more for amount, more in zip(low, per_axis(output_padding, rank), strict=True)]
    y = b.op(
        "conv",
        widen(channels_last(x, rank)),
        _mirrored(widen(weight), groups),
        strides=[1] * rank,
        dilations=dilations,
        pad_low=[b.formula("max(a, 0)", amount) for amount in low],
        pad_high=[b.formula("max(a, 0)", amount) for amount in high],
        input_dilations=per_axis(stride, rank),
        groups=groups,
    )
    low, high = ([b.formula("min(a, 0)", size) for size in (0, *end, 0)] for end in (low, high))
    return _finish(b.op("extend", y, low=low, high=high), bias, x)


@lowers(aten.convolution, aten._convolution.default, aten._convolution.deprecated)
def convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[Size],
    groups: int,
    *tuning: bool,
) -> Value:
    if transposed:
        return conv_transpose(b, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(b, x, weight, bias, stride, padding, dilation, groups)


@lowers(aten.im2col)
def im2col(
    b: Builder,
    x: Value,
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Value:
    window, image = Window.of(2, kernel_size, stride, padding, dilation), x.shape[-2:]
    positions = window.positions(b, window.places(image), image).transpose([1, 0])
    pixels = x.rank - 2
    columns = b.op("take", x.flatten(pixels, x.rank), positions, axis=pixels, bounds="skip")
    return columns.flatten(pixels - 1, pixels + 1)


@lowers(aten.col2im)
def col2im(
    b: Builder,
    columns: Value,
    image: Sequence[Size],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Value:
    window, image = Window.of(2, kernel_size, stride, padding, dilation), per_axis(image, 2)
    positions = window.positions(b, window.places(image), image).transpose([1, 0])
    *batch, rows, blocks = columns.shape
    b.check(blocks, "equal", positions.shape[1], "the input needs a column for each block")
    planes = [*batch, rows // positions.shape[0]]
    pixels = columns.reshape([product(planes), positions.count()]).transpose([1, 0])
    total = b.op(
        "put_nd",
        b.full([product(image), product(planes)], 0, columns.dtype),
        positions.reshape([positions.count(), 1]),
        pixels,
        combine="maximum" if columns.dtype == torch.bool else "add",
        bounds="skip",
    )
    return total.transpose([1, 0]).reshape([*planes, *image])
