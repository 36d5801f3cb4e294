"""Fourier transforms, of which torch.fft and torch.stft are made."""

from collections.abc import Sequence

import torch

from tvmb.torch._aten.complex_numbers import lowers_complex, view_as_complex, view_as_real
from tvmb.torch._builder import Builder
from tvmb.torch._operands import along, axes_of
from tvmb.torch._table import lowers
from tvmb.torch._values import Complex, Size, Value

aten = torch.ops.aten


def _transform(pairs: Value, axis: int, normalization: int, *, inverse: bool) -> Value:
    """PyTorch divides by the length to the power normalization / 2. The op's inverse has already
    divided by the length."""
    b, last = pairs.builder, pairs.rank - 2
    pairs = b.op("fft", pairs.move_axis(axis, last), inverse=inverse).move_axis(last, axis)
    exponent = int(inverse) - normalization / 2
    length = b.scalar(pairs.shape[axis], torch.float64)
    return pairs * length.apply("power", exponent).cast(pairs.dtype) if exponent else pairs


@lowers(aten._fft_c2c)
@lowers_complex(aten._fft_c2c)
def complex_to_complex(
    b: Builder, z: Complex, dims: Sequence[int], normalization: int, forward: bool
) -> Complex:
    pairs = view_as_real(b, z)
    for axis in axes_of(dims, z.real.rank):
        pairs = _transform(pairs, axis, normalization, inverse=not forward)
    return view_as_complex(b, pairs)


@lowers(aten._fft_r2c)
def real_to_complex(
    b: Builder, x: Value, dims: Sequence[int], normalization: int, one_sided: bool
) -> Complex:
    """One side is the first half along the last of the axes."""
    *others, last = axes_of(dims, x.rank)
    pairs = view_as_real(b, Complex(x, b.full(x.shape, 0, x.dtype)))
    pairs = _transform(pairs, last, normalization, inverse=False)
    if one_sided:
        pairs = pairs.slice(last, 0, x.shape[last] // 2 + 1)
    for axis in others:
        pairs = _transform(pairs, axis, normalization, inverse=False)
    return view_as_complex(b, pairs)


@lowers(aten._fft_c2r)
@lowers_complex(aten._fft_c2r)
def complex_to_real(
    b: Builder, z: Complex, dims: Sequence[int], normalization: int, length: Size
) -> Value:
    """The missing side holds the conjugates of the given one, in reverse."""
    *others, last = axes_of(dims, z.real.rank)
    z = complex_to_complex(b, z, others, normalization, forward=False)
    frequencies = b.iota(length)
    sources = frequencies.apply("minimum", -frequencies + length)
    real, imag = (b.op("take", part, sources, axis=last) for part in (z.real, z.imag))
    imag = b.select(along(sources < frequencies, last, imag.rank), -imag, imag)
    return complex_to_complex(b, Complex(real, imag), [last], normalization, forward=False).real
