"""Operators that give a view of their operand, and the way back through each."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload

from tvmb.torch._operands import axes_of, axis_of
from tvmb.torch._script.aliasing import Role
from tvmb.torch._script.calls import call, read_all
from tvmb.torch._script.lists import collect, new_list
from tvmb.torch._script.state import ComplexTensor, State, Tensor, View, put_flat
from tvmb.torch._table import lower_call
from tvmb.torch._values import Size, Value, unsupported

aten = torch.ops.aten

# Takes the state, the operator, its first operand and its other arguments.
Viewer: TypeAlias = Callable[[State, OpOverload, Tensor, dict[str, Any]], Any]
VIEWERS: dict[str, Viewer] = {}


def _views(*names: str) -> Callable[[Viewer], Viewer]:
    def register(viewer: Viewer) -> Viewer:
        VIEWERS.update(dict.fromkeys(names, viewer))
        return viewer

    return register


def _applying(state: State, operator: OpOverload, others: dict[str, Any]) -> Callable[[Value], Any]:
    first, others = operator._schema.arguments[0].name, read_all(state, others)
    return lambda x: call(state, operator, {first: x, **others})


def _reshaping(shape: tuple[Size, ...]) -> View:
    return View(lambda x: x.reshape(shape), lambda whole, part: part.reshape(whole.shape), True)


def _any_view(apply: Callable[[Value], Value]) -> View:
    """The view of the elements' own positions tells where each of its elements lies."""

    def scatter(whole: Value, part: Value) -> Value:
        positions = apply(whole.builder.iota(whole.count()).reshape(whole.shape))
        return put_flat(whole.flatten(0, whole.rank), positions, part).reshape(whole.shape)

    return View(apply, scatter, keeps_dense=False)


def any_view(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    apply = _applying(state, operator, others)
    made = apply(state.raw(tensor))
    if isinstance(made, Value):
        return state.view(tensor, _any_view(apply))

    def piece(index: int) -> Tensor:
        return state.view(tensor, _any_view(lambda x: apply(x)[index]))

    return new_list(state, map(piece, range(len(made))))


# ---- All the elements ----


@_views("alias", "detach", "data", "lift_fresh")
def alias(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    return state.view(tensor, _reshaping(tensor.shape))


@_views("cpu", "resolve_conj", "resolve_neg", "conj", "real", "positive")
def itself(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    return tensor


@_views("view", "view_as", "unsqueeze", "unflatten", "_unsafe_view")
def view(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    if "dtype" in others:
        made = _applying(state, operator, others)(state.read(tensor))
        return uncertain(state, made, [tensor])
    return state.view(
        tensor, _reshaping(_applying(state, operator, others)(state.raw(tensor)).shape)
    )


@_views("squeeze")
def squeeze(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    """A rank is fixed, so whether an axis goes is settled now and checked by each run. It goes if
    it is 1 in the example, or is named and has no example."""
    named = "dim" in others
    x = state.raw(tensor)
    shape = list(x.shape)
    for axis in axes_of(others["dim"], x.rank) if named else range(x.rank):
        if state.b.formula("equal(a, 1)", shape[axis]) == 0:
            continue
        if state.example_sizes.get(shape[axis], int(named)) == 1:
            message = "squeeze would keep an axis that it dropped when it was compiled"
            state.b.check(shape[axis], "equal", 1, message)
            shape[axis] = 1
    return state.view(
        tensor, _reshaping(_applying(state, operator, others)(x.reshape(shape)).shape)
    )


@_views("t", "transpose", "permute", "movedim", "moveaxis", "swapaxes", "swapdims")
@_views("numpy_T", "mT", "mH", "matrix_H", "adjoint")
def permute(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    """PyTorch tells the order, on a tensor whose sizes are the numbers of its axes."""
    try:
        order = list(operator(torch.empty(list(range(tensor.rank)), device="meta"), **others).shape)
    except (RuntimeError, IndexError):
        return any_view(state, operator, tensor, others)
    back = [order.index(axis) for axis in range(tensor.rank)]
    made = View(
        lambda x: x.transpose(order),
        lambda _, part: part.transpose(back),
        keeps_dense=order == sorted(order),
    )
    return state.view(tensor, made)


# ---- Views or copies ----


def uncertain(state: State, value: Value, sources: Sequence[Tensor | ComplexTensor]) -> Tensor:
    """A result that may be a view of one of the sources."""
    cell = state.cell(Role.UNKNOWN, value)
    return state.whole(state.define(cell, [source.cell for source in sources]), value.dtype)


def _steps(addresses: Value, axis: int) -> tuple[Value, Value]:
    """The least and the greatest step from one address to the next along an axis."""
    b, size = addresses.builder, addresses.shape[axis]
    second, count = b.formula("min(a, 1)", size), b.formula("max(a - 1, 0)", size)
    steps = addresses.slice(axis, second, count) - addresses.slice(axis, 0, count)
    every = range(addresses.rank)
    return steps.reduce("min", every).reshape([]), steps.reduce("max", every).reshape([])


def _has_strides(addresses: Value) -> Value:
    regular = addresses.builder.scalar(True, torch.bool)
    for axis in range(addresses.rank):
        least, greatest = _steps(addresses, axis)
        regular = regular & (greatest <= least)
    return regular


def _is_dense(addresses: Value) -> Value:
    least, greatest = _steps(addresses.flatten(0, addresses.rank), 0)
    return (least >= 1) & (greatest <= 1)


def _view_if_possible(state: State, tensor: Tensor, shape: tuple[Size, ...], dense: bool) -> Tensor:
    """PyTorch copies unless strides, dense ones if need be, can give the shape."""
    if tensor.dense or (shape == tensor.shape and not dense):
        return state.view(tensor, _reshaping(shape))
    content = state.read(tensor).reshape(shape)
    if tensor.cell.pooled:
        addresses = state.raw(tensor).reshape(shape)
        is_view = _is_dense(addresses) if dense else _has_strides(addresses)
        content = state.b.select(is_view, addresses, state.add_to_pool(content))
    cell = state.cell(Role.RESHAPED, content, pooled=tensor.cell.pooled, dense=dense)
    return state.whole(state.define(cell, [tensor.cell]), tensor.dtype)


@_views("reshape", "reshape_as", "flatten")
def reshape(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    shape = _applying(state, operator, others)(state.raw(tensor)).shape
    return _view_if_possible(state, tensor, shape, dense=False)


@_views("ravel")
def ravel(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    return _view_if_possible(state, tensor, (tensor.first_value.count(),), dense=True)


@_views("contiguous")
def contiguous(
    state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]
) -> Tensor:
    if others["memory_format"] != torch.contiguous_format:
        return uncertain(state, state.read(tensor), [tensor])
    return tensor if tensor.dense else _view_if_possible(state, tensor, tensor.shape, dense=True)


@_views("to", "type_as")
def to(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    dtype = others["other"].dtype if "other" in others else others.get("dtype") or tensor.dtype
    keeps_format = others.get("memory_format") in (None, torch.preserve_format)
    if dtype != tensor.dtype or others.get("copy"):
        value = lower_call(state.b, aten._to_copy.default, [state.read(tensor)], {"dtype": dtype})
        return state.allocate(value, dense=tensor.dense and keeps_format)
    return tensor if keeps_format else uncertain(state, state.read(tensor), [tensor])


@_views("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    if not others["train"] or others["p"] == 0:
        return tensor
    return state.allocate(_applying(state, operator, others)(state.read(tensor)), dense=False)


@_views("as_strided")
def as_strided(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    if tensor.views or not tensor.dense or tensor.cell.role != Role.STORAGE:
        raise unsupported("as_strided of a tensor whose strides the compiler does not know")
    return any_view(state, operator, tensor, others)


# ---- Parts along an axis ----


def _part(
    state: State, tensor: Tensor, operators: tuple[OpOverload, OpOverload], *where: Any
) -> Tensor:
    """`where` is the axis, and then an index or the start, end and step of a slice."""
    take, put = operators
    b, is_run = state.b, axis_of(where[0], tensor.rank) == 0 and where[3:] in ((), (1,))
    made = View(
        lambda x: lower_call(b, take, [x, *where], {}),
        lambda whole, part: lower_call(b, put, [whole, part, *where], {}),
        keeps_dense=is_run,
    )
    return state.view(tensor, made)


def _select_along(state: State, tensor: Tensor, dim: int, index: Size) -> Tensor:
    return _part(state, tensor, (aten.select.int, aten.select_scatter.default), dim, index)


def _slice_along(state: State, tensor: Tensor, *where: Any) -> Tensor:
    return _part(state, tensor, (aten.slice.Tensor, aten.slice_scatter.default), *where)


@_views("select")
def select(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    return _select_along(state, tensor, others["dim"], others["index"])


@_views("slice")
def slice_(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Tensor:
    return _slice_along(state, tensor, *others.values())


@_views("unbind")
def unbind(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    dim = others["dim"]
    count = _piece_count(state, tensor.shape[axis_of(dim, tensor.rank)])
    return collect(state, count, lambda index: _select_along(state, tensor, dim, index))


def _piece_count(state: State, count: Size) -> Size:
    """Pieces that are unpacked at once need no run-time list."""
    expected = state.node.unpacked_count
    if expected is None:
        return count
    state.b.check(count, "equal", expected, f"expected {expected} pieces to unpack")
    return expected


def _split(state: State, tensor: Tensor, dim: int, size: Size, count: Size) -> Any:
    def piece(index: Size) -> Tensor:
        return _slice_along(state, tensor, dim, index * size, (index + 1) * size, 1)

    return collect(state, _piece_count(state, count), piece)


@_views("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def split(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    b, (sizes, dim) = state.b, others.values()
    total = tensor.shape[axis_of(dim, tensor.rank)]
    if not isinstance(sizes, list):
        b.check(b.formula("min(a, 1)", total), "at_most", sizes, "a split's size must be positive")
        return _split(
            state, tensor, dim, sizes, b.formula("max(-(-a // max(b, 1)), 1)", total, sizes)
        )
    ends = list(accumulate([0, *sizes]))
    b.check(ends[-1], "equal", total, "the sizes of a split do not add up to the axis")
    return new_list(state, (_slice_along(state, tensor, dim, *pair, 1) for pair in pairwise(ends)))


@_views("chunk", "unsafe_chunk")
def chunk(state: State, operator: OpOverload, tensor: Tensor, others: dict[str, Any]) -> Any:
    b, (chunks, dim) = state.b, others.values()
    b.check(1, "at_most", chunks, "the number of chunks must be positive")
    total = tensor.shape[axis_of(dim, tensor.rank)]
    size = (total + chunks - 1) // chunks
    count = b.formula("select(a, -(-a // max(b, 1)), c)", total, size, chunks)
    return _split(state, tensor, dim, size, count)
