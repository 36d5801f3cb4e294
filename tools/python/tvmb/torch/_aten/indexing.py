"""Reading and writing at the positions that tensors give, as in `x[i, :, j]` and `x[mask]`."""

from collections.abc import Sequence
from typing import TypeAlias

import torch

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._operands import broadcast_shape, convert
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, unsupported

aten = torch.ops.aten

Indices: TypeAlias = Sequence[Value | None]

# ---- Positions of true elements ----


def _true_positions(mask: Value) -> Value:
    return mask.builder.op("true_positions", mask.cast(torch.bool).flatten(0, mask.rank))


def _true_coordinates(mask: Value) -> list[Value]:
    """A vector for each axis."""
    rest = _true_positions(mask)
    coordinates = []
    for size in reversed(mask.shape[1:]):
        coordinates.append(rest.apply("remainder", size))
        rest = rest / size
    return [rest, *reversed(coordinates)]


def _side_by_side(b: Builder, entries: Sequence[Value]) -> Value:
    """Broadcasts them, and stacks them along a new last axis."""
    shape = broadcast_shape(b, *(entry.shape for entry in entries))
    columns = (entry.broadcast(shape).unsqueeze(len(shape)) for entry in entries)
    return b.op("concat", *columns, axis=len(shape))


@lowers(aten.nonzero)
def nonzero(b: Builder, x: Value) -> Value:
    return _side_by_side(b, _true_coordinates(x)).slice(1, 0, x.rank)


@lowers(aten.nonzero_static)
def nonzero_static(b: Builder, x: Value, *, size: Size, fill_value: int) -> Value:
    found = nonzero(b, x)
    return b.op(
        "extend", found, found.like(fill_value), low=[0, 0], high=[size - found.shape[0], 0]
    )


@lowers(aten.masked_select)
def masked_select(b: Builder, x: Value, mask: Value) -> Value:
    shape = broadcast_shape(b, x.shape, mask.shape)
    elements = x.broadcast(shape).flatten(0, len(shape))
    return b.op("take", elements, _true_positions(mask.broadcast(shape)))


@lowers(aten.masked_scatter)
def masked_scatter(b: Builder, x: Value, mask: Value, source: Value) -> Value:
    shape = broadcast_shape(b, x.shape, mask.shape)
    positions = _true_positions(mask.broadcast(shape))
    b.check(positions.shape[0], "at_most", source.count(), "the source has too few elements")
    values = source.flatten(0, source.rank).slice(0, 0, positions.shape[0])
    elements = x.broadcast(shape).flatten(0, len(shape))
    return b.op("put_along", elements, positions, values).reshape(shape)


# ---- Advanced indexing ----


def _is_mask(index: Value) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _require_fit(x: Value, mask: Value, first: int) -> None:
    if not mask.rank:
        raise unsupported("indexing by a mask of rank 0")
    if first + mask.rank > x.rank:
        raise Error(f"too many indices for a tensor of rank {x.rank}", "invalid_model")
    for size, indexed in zip(mask.shape, x.shape[first:], strict=False):
        x.builder.check(
            size, "equal", indexed, "the mask's shape is not that of the axes it indexes"
        )


class _Selection:
    """What a list of indices selects, in the terms of `gather` and `scatter`."""

    def __init__(self, x: Value, indices: Indices) -> None:
        entries: list[Value | None] = []
        for index in indices:
            if index is None or not _is_mask(index):
                entries.append(index)
                continue
            _require_fit(x, index, len(entries))
            entries += _true_coordinates(index)
        self.axes = [axis for axis, entry in enumerate(entries) if entry is not None]
        self.others = [axis for axis in range(x.rank) if axis not in self.axes]
        given = [entry.cast(torch.int64) for entry in entries if entry is not None]
        self.vectors = _side_by_side(x.builder, given)
        # The axes of the indices replace those they index if these are adjacent, or else lead.
        adjacent = self.axes[-1] - self.axes[0] + 1 == len(self.axes)
        first = self.axes[0] if adjacent else 0
        self.sizes = [x.shape[axis] for axis in self.others]
        self.shape: list[Size] = [
            *self.sizes[:first],
            *self.vectors.shape[:-1],
            *self.sizes[first:],
        ]
        after = range(first + self.vectors.rank - 1, len(self.shape))
        self.window_axes = [*range(first), *after]

    def numbers(self) -> dict[str, list[int]]:
        """The attributes that `gather` and `scatter` share."""
        return {
            "window_axes": self.window_axes,
            "collapsed_axes": self.axes,
            "indexed_axes": self.axes,
        }

    def index_axes_first(self, selected: Value) -> Value:
        index_axes = [axis for axis in range(selected.rank) if axis not in self.window_axes]
        return selected.transpose([*index_axes, *self.window_axes])


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(b: Builder, x: Value, indices: Indices) -> Value:
    selection = _Selection(x, indices)
    return b.op("gather", x, selection.vectors, window_sizes=selection.sizes, **selection.numbers())


def _fill_by_mask(b: Builder, x: Value, indices: Indices, values: Value) -> Value | None:
    """One mask and one value need no positions, whose count only a run could tell."""
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    (axis, mask), *others = given
    if others or not _is_mask(mask) or values.count() != 1:
        return None
    _require_fit(x, mask, axis)
    mask = mask.cast(torch.bool).reshape([*mask.shape, *[1] * (x.rank - axis - mask.rank)])
    return b.select(mask, values.reshape([]), x)


@lowers(aten.index_put, aten._unsafe_index_put)
def index_put(b: Builder, x: Value, indices: Indices, values: Value, accumulate: bool) -> Value:
    values = convert(values, x.dtype)
    if not accumulate and (filled := _fill_by_mask(b, x, indices, values)) is not None:
        return filled
    selection = _Selection(x, indices)
    values = values.squeeze(*range(values.rank - len(selection.shape))).broadcast(selection.shape)
    if not accumulate:
        return b.op("scatter", x, selection.vectors, values, **selection.numbers())
    order = [*selection.axes, *selection.others]
    operands = x.transpose(order), selection.vectors, selection.index_axes_first(values)
    added = b.op("put_nd", *operands, combine="maximum" if x.dtype == torch.bool else "add")
    return added.transpose(map(order.index, range(x.rank)))
