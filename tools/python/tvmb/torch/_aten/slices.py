"""Views of part of a tensor, and the `_scatter` operators, which write such a part."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._operands import along, axis_of, convert, from_start, with_an_axis
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value

aten = torch.ops.aten

# ---- Slices ----


def _bound(b: Builder, index: Size, size: Size) -> Size:
    """Where a slice's start or end falls, from 0 to `size`."""
    if isinstance(index, int) and abs(index) >= LARGEST_SIZE:
        return size if index > 0 else 0
    return b.formula("select(less(a, 0), max(a + b, 0), min(a, b))", index, size)


def _span(
    b: Builder, size: Size, start: Size | None, end: Size | None, step: Size
) -> tuple[Size, Size, Size]:
    """The first position, the count and the step of a Python slice."""
    b.check(1, "at_most", step, "the step of a slice must be positive")
    step = min(step, LARGEST_SIZE) if isinstance(step, int) else step
    first = 0 if start is None else _bound(b, start, size)
    last = size if end is None else _bound(b, end, size)
    return first, b.formula("(max(b - a, 0) + c - 1) // c", first, last, step), step


def _position(b: Builder, index: Size, size: Size) -> Size:
    named = f"index {index}" if isinstance(index, int) else "an index"
    b.check(-size, "at_most", index, f"{named} is out of range")
    b.check(index, "at_most", size - 1, f"{named} is out of range")
    return from_start(b, index, size)


@lowers(aten.slice.Tensor, aten.slice_copy.Tensor)
def slice_(
    b: Builder, x: Value, dim: int, start: Size | None, end: Size | None, step: Size
) -> Value:
    axis = axis_of(dim, x.rank)
    return x.slice(axis, *_span(b, x.shape[axis], start, end, step))


@lowers(aten.narrow, aten.narrow_copy)
def narrow(b: Builder, x: Value, dim: int, start: Size, length: Size) -> Value:
    axis = axis_of(dim, x.rank)
    return x.slice(axis, from_start(b, start, x.shape[axis]), length)


@lowers(aten.select.int, aten.select_copy.int)
def select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    axis = axis_of(dim, x.rank)
    return x.slice(axis, _position(b, index, x.shape[axis]), 1).squeeze(axis)


def _write_span(x: Value, part: Value, axis: int, first: Size, count: Size, step: Size) -> Value:
    """A scatter, so that a loop can write in place."""
    b = x.builder
    part = convert(part, x.dtype).broadcast([*x.shape[:axis], count, *x.shape[axis + 1 :]])
    if count == x.shape[axis]:
        return part
    if step == 1:
        start = b.scalar(first, torch.int64).reshape([1])
        every = range(x.rank)
        return b.op(
            "scatter", x, start, part, window_axes=every, indexed_axes=[axis], bounds="clamp"
        )
    positions = (b.iota(count) * step + first).unsqueeze(1)
    others = [other for other in range(x.rank) if other != axis]
    return b.op(
        "scatter",
        x,
        positions,
        part,
        window_axes=others,
        collapsed_axes=[axis],
        indexed_axes=[axis],
    )


@lowers(aten.slice_scatter)
def slice_scatter(
    b: Builder, x: Value, part: Value, dim: int, start: Size | None, end: Size | None, step: Size
) -> Value:
    axis = axis_of(dim, x.rank)
    return _write_span(x, part, axis, *_span(b, x.shape[axis], start, end, step))


@lowers(aten.select_scatter)
def select_scatter(b: Builder, x: Value, part: Value, dim: int, index: Size) -> Value:
    axis = axis_of(dim, x.rank)
    return _write_span(x, part.unsqueeze(axis), axis, _position(b, index, x.shape[axis]), 1, 1)


# ---- Splits ----


@lowers(aten.split_with_sizes, aten.split_with_sizes_copy, aten.split.sizes)
@lowers(aten.unsafe_split_with_sizes)
def split_with_sizes(b: Builder, x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    axis = axis_of(dim, x.rank)
    *starts, total = accumulate([0, *sizes])
    b.check(total, "equal", x.shape[axis], "the sizes of a split do not add up to the axis")
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=True)]


def _pieces(b: Builder, x: Value, dim: int, size: Size, count: int) -> list[Value]:
    """All but the last have this size."""
    last = x.shape[axis_of(dim, x.rank)] - size * (count - 1)
    return split_with_sizes(b, x, [*[size] * (count - 1), last], dim)


@lowers(aten.chunk, aten.unsafe_chunk)
def chunk(b: Builder, x: Value, chunks: int, dim: int) -> list[Value]:
    total = x.shape[axis_of(dim, x.rank)]
    size = (total + chunks - 1) // chunks
    if isinstance(total, int) and total:
        return _pieces(b, x, dim, size, int((total + size - 1) // size))
    least = size * (chunks - 1) + b.formula("min(a, 1)", total)
    b.check(least, "at_most", total, "the axis is too short for as many chunks as were compiled")
    return _pieces(b, x, dim, size, chunks)


@lowers(aten.unbind.int, aten.unbind_copy.int)
def unbind(b: Builder, x: Value, dim: int) -> list[Value]:
    return [select(b, x, dim, index) for index in range(x.shape[axis_of(dim, x.rank)])]


# ---- Diagonals and windows ----


def _diagonal_span(
    b: Builder, x: Value, offset: int, dims: tuple[int, int]
) -> tuple[list[int], tuple[Size, Size, Size]]:
    """The order that puts the two axes last, and where the diagonal lies once they are merged."""
    axes = [axis_of(dim, x.rank) for dim in dims]
    rows, columns = (x.shape[axis] for axis in axes)
    top, left = max(-offset, 0), max(offset, 0)
    count = b.formula("max(min(a, b), 0)", rows - top, columns - left)
    first = b.formula("min(a, b)", top * columns + left, rows * columns)
    others = [axis for axis in range(x.rank) if axis not in axes]
    return [*others, *axes], (first, count, columns + 1)


@lowers(aten.diagonal, aten.diagonal_copy)
def diagonal(b: Builder, x: Value, offset: int, dim1: int, dim2: int) -> Value:
    order, span = _diagonal_span(b, x, offset, (dim1, dim2))
    return x.transpose(order).flatten(x.rank - 2, x.rank).slice(x.rank - 2, *span)


@lowers(aten.diagonal_scatter)
def diagonal_scatter(b: Builder, x: Value, part: Value, offset: int, dim1: int, dim2: int) -> Value:
    order, span = _diagonal_span(b, x, offset, (dim1, dim2))
    ordered = x.transpose(order)
    written = _write_span(ordered.flatten(x.rank - 2, x.rank), part, x.rank - 2, *span)
    return written.reshape(ordered.shape).transpose(map(order.index, range(x.rank)))


@lowers(aten.unfold, aten.unfold_copy)
def unfold(b: Builder, x: Value, dim: int, size: Size, step: Size) -> Value:
    if not x.rank:
        return with_an_axis(x).slice(0, 0, size)
    axis = axis_of(dim, x.rank)
    b.check(size, "at_most", x.shape[axis], "the window is longer than the axis")
    count = (x.shape[axis] - size) // step + 1
    if size == step:
        shape = [*x.shape[:axis], count, size, *x.shape[axis + 1 :]]
        windows = x.slice(axis, 0, count * size).reshape(shape)
    else:
        windows = b.op("take", x, along(b.iota(count) * step, 0, 2) + b.iota(size), axis=axis)
    return windows.move_axis(axis + 1, x.rank)
