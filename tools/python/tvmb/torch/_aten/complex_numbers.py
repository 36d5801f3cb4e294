"""Complex tensors within a graph, such as a spectrum or a rotary embedding.

No dtype of ours is complex, so none can be a function's input, constant or output. torch.compile
passes them in and out as pairs.
"""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from tvmb.torch._aten import joining
from tvmb.torch._builder import Builder
from tvmb.torch._operands import broadcast_shape, convert, promote
from tvmb.torch._table import COMPLEX_LOWERINGS, LOWERINGS, lowers
from tvmb.torch._values import Complex, Operand, Scalar, Size, Value, unsupported

aten = torch.ops.aten
lowers_complex = partial(lowers, table=COMPLEX_LOWERINGS)

ComplexOperand: TypeAlias = Complex | complex | Operand


def _pair(real: Value, imag: Value) -> Complex:
    shape = broadcast_shape(real.builder, real.shape, imag.shape)
    return Complex(real.broadcast(shape), imag.broadcast(shape))


@lowers(aten.complex)
def from_parts(b: Builder, real: Value, imag: Value) -> Complex:
    return _pair(real, imag)


@lowers(aten.polar)
def polar(b: Builder, length: Value, angle: Value) -> Complex:
    return Complex(length * angle.apply("cos"), length * angle.apply("sin"))


@lowers(aten.view_as_complex, aten.view_as_complex_copy)
def view_as_complex(b: Builder, x: Value) -> Complex:
    b.check(x.shape[-1], "equal", 2, "a complex number needs two parts")
    return Complex(*(x.slice(x.rank - 1, part, 1).squeeze(x.rank - 1) for part in (0, 1)))


@lowers(aten.view_as_real, aten.view_as_real_copy)
@lowers_complex(aten.view_as_real, aten.view_as_real_copy)
def view_as_real(b: Builder, z: Complex) -> Value:
    rank = z.real.rank
    return b.op("concat", z.real.unsqueeze(rank), z.imag.unsqueeze(rank), axis=rank)


@lowers_complex(aten._to_copy, torch.ops.prims.convert_element_type)
def to_dtype(b: Builder, z: Complex | Value, dtype: torch.dtype | None) -> Complex | Value:
    if not isinstance(z, Complex):
        z = Complex(z, b.full(z.shape, 0, z.dtype))
    if dtype is None:
        return z
    if dtype == torch.bool:
        return z.real.cast(dtype) | z.imag.cast(dtype)
    real, imag = (convert(part, dtype.to_real()) for part in (z.real, z.imag))
    return Complex(real, imag) if dtype.is_complex else real


@lowers(aten._conj, aten._conj_physical)
@lowers_complex(aten._conj, aten._conj_physical)
def conjugate(b: Builder, z: Complex | Value) -> Complex | Value:
    return Complex(z.real, -z.imag) if isinstance(z, Complex) else z


@lowers(aten._neg_view)
def negated_view(b: Builder, x: Value) -> Value:
    """PyTorch takes the imaginary part of a conjugate this way."""
    return -x


@lowers_complex(aten.abs)
def magnitude(b: Builder, z: Complex) -> Value:
    """In float64, where the square of a float32 neither overflows nor vanishes."""
    real, imag = z.real.cast(torch.float64), z.imag.cast(torch.float64)
    return (real * real + imag * imag).apply("sqrt").cast(z.real.dtype)


@lowers_complex(aten.exp)
def exp(b: Builder, z: Complex) -> Complex:
    return polar(b, z.real.apply("exp"), z.imag)


def _parts(b: Builder, *operands: ComplexOperand) -> list[Value]:
    """The real and the imaginary part of each, promoted."""
    parts: list[Operand] = []
    for z in operands:
        parts += [z.real, z.imag] if isinstance(z, Complex | complex) else [z, 0.0]
    return promote(b, *parts)


@lowers_complex(aten.mul.Tensor, aten.mul.Scalar)
def multiply(b: Builder, z: ComplexOperand, w: ComplexOperand) -> Complex:
    x, y, u, v = _parts(b, z, w)
    return Complex(x * u - y * v, x * v + y * u)


@lowers_complex(aten.div.Tensor, aten.div.Scalar)
def divide(b: Builder, z: ComplexOperand, w: ComplexOperand) -> Complex:
    parts = _parts(b, z, w)
    x, y, u, v = (part.cast(torch.float64) for part in parts)
    square = u * u + v * v
    return Complex(
        *((part / square).cast(parts[0].dtype) for part in (x * u + y * v, y * u - x * v))
    )


@lowers_complex(aten.add.Tensor)
def add(b: Builder, z: ComplexOperand, w: ComplexOperand, *, alpha: Scalar) -> Complex:
    x, y, u, v = _parts(b, z, w if alpha == 1 else multiply(b, w, alpha))
    return _pair(x + u, y + v)


@lowers_complex(aten.sub.Tensor)
def subtract(b: Builder, z: ComplexOperand, w: ComplexOperand, *, alpha: Scalar) -> Complex:
    x, y, u, v = _parts(b, z, w if alpha == 1 else multiply(b, w, alpha))
    return _pair(x - u, y - v)


def _of_real_part(name: str, b: Builder, z: Complex, *args: Any, **kwargs: Any) -> Any:
    """For an operator that reads only the shape."""
    return LOWERINGS[name](b, z.real, *args, **kwargs)


def _part_by_part(name: str, b: Builder, first: Any, *args: Any, **kwargs: Any) -> Any:
    """For an operator that only moves or adds up the elements of its first operand."""
    if kwargs.get("dtype") or not all(isinstance(z, Complex) for z in pytree.tree_leaves(first)):
        raise unsupported(f"{name} with a conversion to or from complex numbers")
    real, imag = (
        LOWERINGS[name](b, pytree.tree_map(attrgetter(part), first), *args, **kwargs)
        for part in ("real", "imag")
    )
    return pytree.tree_map(Complex, real, imag)


@lowers_complex(aten.constant_pad_nd)
def constant_pad(b: Builder, z: Complex, amounts: Sequence[Size], number: complex) -> Complex:
    real, imag = ((z.real, number.real), (z.imag, number.imag))
    return Complex(*(joining.constant_pad(b, part, amounts, fill) for part, fill in (real, imag)))


def _define_by_parts() -> None:
    moving = """
        _unsafe_view.default alias.default cat.default chunk.default clone.default
        contiguous.default detach.default expand.default flatten.using_ints flip.default
        index.Tensor index_select.default mean.dim narrow.default neg.default permute.default
        reshape.default roll.default select.int slice.Tensor split_with_sizes.default
        squeeze.dim squeeze.dims stack.default sum.dim_IntList t.default transpose.int
        unbind.int unsqueeze.default view.default
    """
    for name in moving.split():
        lowers_complex(f"aten.{name}")(partial(_part_by_part, f"aten.{name}"))
    for name in ("_assert_tensor_metadata.default", "sym_size.int", "sym_numel.default"):
        lowers_complex(f"aten.{name}")(partial(_of_real_part, f"aten.{name}"))


_define_by_parts()
