"""Views of all of a tensor's elements: in another shape, dtype or order, or repeated."""

from collections.abc import Sequence

import torch

from tvmb._error import Error
from tvmb.torch._builder import DTYPES, Builder
from tvmb.torch._operands import axes_of, axis_of, broadcast_shape
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, product

aten = torch.ops.aten
prims = torch.ops.prims

# ---- Shapes ----


def _inferred(shape: Sequence[Size], count: Size) -> list[Size]:
    """With the size that makes up the count in place of -1."""
    if -1 not in shape:
        return list(shape)
    rest = product(size for size in shape if size != -1)
    if rest == 0:
        raise Error("a size of -1 beside one of 0 could be anything", "invalid_model")
    return [count // rest if size == -1 else size for size in shape]


@lowers(aten.view, aten.view_copy, aten._unsafe_view, aten.reshape, prims.reshape)
def reshape(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    return x.reshape(_inferred(shape, x.count()))


@lowers(aten.view_as, aten.reshape_as)
def reshape_as(b: Builder, x: Value, other: Value) -> Value:
    return x.reshape(other.shape)


@lowers(aten.flatten.using_ints)
def flatten(b: Builder, x: Value, first: int, last: int) -> Value:
    return x.flatten(axis_of(first, x.rank), axis_of(last, x.rank) + 1)


@lowers(aten.unflatten.int)
def unflatten(b: Builder, x: Value, dim: int, sizes: Sequence[Size]) -> Value:
    axis = axis_of(dim, x.rank)
    return x.reshape([*x.shape[:axis], *_inferred(sizes, x.shape[axis]), *x.shape[axis + 1 :]])


@lowers(aten.unsqueeze, aten.unsqueeze_copy)
def unsqueeze(b: Builder, x: Value, dim: int) -> Value:
    return x.unsqueeze(axis_of(dim, x.rank + 1))


def _is_squeezed(b: Builder, size: Size) -> bool:
    """A rank is fixed, so an axis that may be longer than 1 stays, and must then not be 1."""
    if size != 0 and b.formula("less(1, a)", size) == 0:
        return True
    is_one = b.formula("equal(a, 1)", size)
    b.check(is_one, "equal", 0, "squeeze would drop an axis that it kept when it was compiled")
    return False


@lowers(aten.squeeze, aten.squeeze.dim, aten.squeeze.dims, prims.squeeze)
@lowers(aten.squeeze_copy, aten.squeeze_copy.dim, aten.squeeze_copy.dims)
def squeeze(b: Builder, x: Value, dims: int | Sequence[int] | None = None) -> Value:
    axes = range(x.rank) if dims is None else axes_of(dims, x.rank)
    return x.squeeze(*(axis for axis in axes if _is_squeezed(b, x.shape[axis])))


# ---- Bits ----

_UNSIGNED = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}


def _bitcast(x: Value, dtype: torch.dtype) -> Value:
    logical = torch.bool in (x.dtype, dtype)
    return x.cast(dtype) if logical else x.builder.op("bitcast", x, dtype=dtype)


@lowers(aten.view.dtype, aten.view_copy.dtype)
def view_as_dtype(b: Builder, x: Value, dtype: torch.dtype) -> Value:
    """Elements are split or joined along the last axis, with the lowest bytes first."""
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new or dtype not in DTYPES:
        return _bitcast(x, dtype)
    narrow, wide = sorted((old, new))
    bits = _bitcast(x, _UNSIGNED[old]).cast(_UNSIGNED[wide])
    shifts = b.iota(wide // narrow, bits.dtype) * (8 * narrow)
    if old > new:
        bits = bits.unsqueeze(x.rank).apply("shift_right", shifts).flatten(x.rank - 1, x.rank + 1)
    else:
        parts = unflatten(b, bits, -1, [-1, wide // narrow])
        bits = parts.apply("shift_left", shifts).reduce("sum", [x.rank]).squeeze(x.rank)
    return _bitcast(bits.cast(_UNSIGNED[new]), dtype)


# ---- Orders ----


@lowers(aten.permute, aten.permute_copy, prims.transpose)
def permute(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    return x.transpose(axes_of(dims, x.rank))


@lowers(aten.transpose.int, aten.transpose_copy.int)
def transpose(b: Builder, x: Value, dim: int, other_dim: int) -> Value:
    first, second = axis_of(dim, x.rank), axis_of(other_dim, x.rank)
    return x.transpose({first: second, second: first}.get(axis, axis) for axis in range(x.rank))


@lowers(aten.t, aten.t_copy, aten.numpy_T)
def reverse_axes(b: Builder, x: Value) -> Value:
    return x.transpose(reversed(range(x.rank)))


@lowers(aten.flip, prims.rev)
def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    for axis in axes_of(dims, x.rank):
        x = x.slice(axis, b.formula("max(a - 1, 0)", x.shape[axis]), x.shape[axis], -1)
    return x


# ---- Repetition ----


@lowers(aten.expand, aten.expand_copy, aten.broadcast_to)
def expand(b: Builder, x: Value, shape: Sequence[Size], *, implicit: bool = False) -> Value:
    sizes = enumerate(shape, -len(shape))
    return x.broadcast(x.shape[axis] if size == -1 else size for axis, size in sizes)


@lowers(aten.expand_as)
def expand_as(b: Builder, x: Value, other: Value) -> Value:
    return x.broadcast(other.shape)


@lowers(aten.broadcast_tensors)
def broadcast_tensors(b: Builder, tensors: Sequence[Value]) -> list[Value]:
    shape = broadcast_shape(b, *(x.shape for x in tensors))
    return [x.broadcast(shape) for x in tensors]


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(b: Builder, x: Value, shape: Sequence[Size], axes: Sequence[int]) -> Value:
    sizes = dict(zip(axes, x.shape, strict=True))
    return x.reshape(sizes.get(axis, 1) for axis in range(len(shape))).broadcast(shape)


def _repeat_axis(x: Value, axis: int, times: Size, *, each_element: bool) -> Value:
    position = axis + each_element
    shape = [*x.shape[:position], times, *x.shape[position:]]
    return x.unsqueeze(position).broadcast(shape).flatten(axis, axis + 2)


@lowers(aten.repeat)
def repeat(b: Builder, x: Value, repeats: Sequence[Size]) -> Value:
    x = x.reshape([*[1] * (len(repeats) - x.rank), *x.shape])
    for axis, times in reversed(list(enumerate(repeats))):
        x = x if times == 1 else _repeat_axis(x, axis, times, each_element=False)
    return x


@lowers(aten.repeat_interleave.self_int)
def repeat_each(
    b: Builder, x: Value, times: Size, dim: int | None, *, output_size: Size | None
) -> Value:
    x = x.flatten(0, x.rank) if dim is None or not x.rank else x
    return _repeat_axis(x, axis_of(dim or 0, x.rank), times, each_element=True)
