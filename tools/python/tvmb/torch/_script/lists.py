"""Lists. One stays a Python list of values until its length or an index depends on the run."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch

from tvmb.torch._builder import LARGEST_SIZE
from tvmb.torch._operands import axis_of, from_start
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.control import both, compute, is_run_time, repeat, require
from tvmb.torch._script.forms import ListForm, RunList, describe, list_of
from tvmb.torch._script.handlers import handles
from tvmb.torch._script.packing import Packed, Unpacked, edit_list, require_same_columns
from tvmb.torch._script.state import State, usable
from tvmb.torch._values import Size, Value, unsupported


def new_list(state: State, items: Iterable[Any] = ()) -> Cell:
    return state.container(list(items))


def _as_run_list(state: State, content: Any, *newcomers: Any) -> RunList:
    """With items of a form that covers the newcomers."""
    is_fixed = not isinstance(content, RunList)
    items = [*content, *newcomers] if is_fixed else newcomers
    forms = [describe(item, state.contents, state.depth) for item in items]
    form: ListForm = usable(list_of(forms if is_fixed else [content.item, *forms]))
    if not is_fixed:
        require_same_columns(content, form.inner)
        return RunList(form.inner, content.columns, content.items)
    packed = Packed(state, form, content)
    unpacked = Unpacked(state, form, packed.values)
    state.log.append(unpacked.copied_from(packed.sources))
    made: RunList = unpacked.value
    return made


def _length(state: State, content: Any) -> Size:
    return state.b.read(content.columns[0]) if isinstance(content, RunList) else len(content)


def _position(state: State, content: Any, index: Size) -> Size:
    count = _length(state, content)
    position = from_start(state.b, index, count)
    inside = state.b.formula("less(-1, a) * less(a, b)", position, count)
    require(state, inside, "IndexError: list index out of range")
    return position


def _bounded(state: State, index: Size, count: Size, low: int = 0) -> Size:
    """As a bound of a slice. `low` is -1 for one that runs backward."""
    index = max(index, -LARGEST_SIZE) if isinstance(index, int) else index
    return state.b.formula("min(max(select(less(a, 0), a + b, a), c), b + c)", index, count, low)


def range_length(state: State, start: Size, end: Size, step: Size) -> Size:
    require(state, step, "ValueError: the step of a range or a slice is 0")
    return state.b.formula("max(-((a - b) // c), 0)", start, end, step)


def _from_items(state: State, content: RunList, values: Iterable[Value]) -> Any:
    unpacked = Unpacked(state, content.item, values)
    state.log.append(unpacked.copied_from([content.items] for _ in unpacked.cells))
    return unpacked.value


def item_of(state: State, content: Any, index: Size) -> Any:
    """Takes a list's content, or a tuple."""
    position = _position(state, content, index)
    if isinstance(position, int) and not isinstance(content, RunList):
        return content[position]
    content = _as_run_list(state, content)
    values = [state.b.op("list_get", column, position=position) for column in content.columns]
    return _from_items(state, content, values)


def _inserted(state: State, content: Any, position: Size, item: Any) -> Any:
    if isinstance(position, int) and not isinstance(content, RunList):
        return [*content[:position], item, *content[position:]]
    content = _as_run_list(state, content, item)
    packed = Packed(state, content.item, item)
    items = state.define(state.summary(), [content.items, *packed.cells()])
    return RunList(content.item, packed.inserted(content.columns, position), items)


def _erased(state: State, content: Any, position: Size) -> Any:
    if isinstance(position, int) and not isinstance(content, RunList):
        return [*content[:position], *content[position + 1 :]]
    content = _as_run_list(state, content)
    columns = (edit_list(state.b, "list_erase", old, position=position) for old in content.columns)
    return RunList(content.item, tuple(columns), content.items)


def joined(state: State, content: RunList, dim: int, *, new_axis: bool) -> Any:
    """A list of tensors as one, which may stand for any of them."""
    (column,) = content.columns
    axis = axis_of(dim, column.rank + new_axis)
    whole = state.b.op("list_concat", column, axis=axis, new_axis=new_axis)
    return _from_items(state, content, [whole])


def as_vector(state: State, content: RunList) -> Value:
    """A list of numbers."""
    b, (column, *others) = state.b, content.columns
    if others or column.rank > 0:
        raise unsupported("a tensor made of nested lists of run-time length")
    (vector,) = b.branch(
        b.scalar(b.read(column), torch.bool),
        lambda: [b.op("list_concat", column, axis=0, new_axis=True)],
        lambda: [b.full([0], 0, column.dtype)],
    )
    assert isinstance(vector, Value)
    return vector


def collect(state: State, count: Size, item_at: Callable[[Size], Any]) -> Cell:
    made = new_list(state)
    _append_all(state, made, count, item_at)
    return made


def _append_all(state: State, items: Cell, count: Size, item_at: Callable[[Size], Any]) -> None:
    def step(index: Size) -> list[Any]:
        append(state, items, item_at(index))
        return []

    repeat(state, count, [], step)


def _fold(state: State, items: Cell, first: Any, step: Callable[[Any, Any], Any]) -> Any:
    content = state.load(items)
    (last,) = repeat(
        state,
        _length(state, content),
        [first],
        lambda index, total: [step(total, item_of(state, content, index))],
    )
    return last


# ---- Reading ----


@handles(list, "aten::len")
def length(state: State, items: Cell) -> Size:
    return _length(state, state.load(items))


@handles(list, "aten::__getitem__")
def get_item(state: State, items: Cell, index: Size) -> Any:
    return item_of(state, state.load(items), index)


def unpack(state: State, items: Cell, count: int) -> list[Any]:
    fits = compute(state, operator.eq, length(state, items), count)
    require(state, fits, f"expected a list of {count} items to unpack")
    return [get_item(state, items, index) for index in range(count)]


@handles(list, "aten::list", "aten::copy")
def copy(state: State, items: Cell) -> Cell:
    return state.container(state.load(items))


@handles(list, "aten::slice")
def slice_(state: State, items: Cell, start: Size | None, end: Size | None, step: int) -> Cell:
    content = state.load(items)
    count, low = _length(state, content), -(operator.index(step) < 0)
    ends = (count - 1, -1) if low else (0, count)
    first, last = (
        default if given is None else _bounded(state, given, count, low)
        for given, default in zip((start, end), ends, strict=True)
    )
    taken = range_length(state, first, last, step)
    return collect(state, taken, lambda index: item_of(state, content, first + index * step))


@handles(list, "aten::add")
def concatenate(state: State, items: Cell, others: Cell) -> Cell:
    return extend(state, copy(state, items), others)


@handles(list, "aten::mul")
def repeated(state: State, items: Cell, times: Size) -> Cell:
    content = state.load(items)
    count = _length(state, content)
    return collect(state, count * times, lambda index: item_of(state, content, index % count))


def _equal(state: State, item: Any, other: Any) -> Any:
    if isinstance(item, str) or (is_number(item) and is_number(other)):
        return compute(state, operator.eq, item, usable(other))
    raise unsupported("comparing lists of anything but numbers and strings")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) or is_run_time(value)


@handles(list, "aten::__contains__")
def contains(state: State, items: Cell, wanted: Any) -> Any:
    def step(found: Any, item: Any) -> Any:
        return compute(state, operator.or_, found, _equal(state, wanted, item))

    return _fold(state, items, False, step)


@handles(list, "aten::eq")
def equal(state: State, items: Cell, others: Cell) -> Any:
    counts = length(state, items), length(state, others)

    def step(index: Size, same: Any) -> list[Any]:
        pair = get_item(state, items, index), get_item(state, others, index)
        return [both(state, same, _equal(state, *pair))]

    shortest = state.b.formula("min(a, b)", *counts)
    return repeat(state, shortest, [compute(state, operator.eq, *counts)], step)[0]


@handles(list, "aten::ne")
def unequal(state: State, items: Cell, others: Cell) -> Any:
    return compute(state, operator.not_, equal(state, items, others))


def _define_extreme(kind: str, function: object) -> None:
    @handles(list, kind)
    def extreme(state: State, items: Cell, *others: Cell) -> Any:
        if others:
            raise unsupported("ordering two lists")
        first = get_item(state, items, 0)
        return _fold(state, items, first, lambda *pair: compute(state, function, *pair))


_define_extreme("prim::min", torch.sym_min)
_define_extreme("prim::max", torch.sym_max)


@handles(list, "aten::sum")
def add_up(state: State, items: Cell) -> Any:
    zero = 0.0 if state.node.result_kind == "FloatType" else 0
    return _fold(state, items, zero, lambda *pair: compute(state, operator.add, *pair))


@handles(list, "aten::any", "aten::all")
def quantify(state: State, items: Cell) -> Any:
    is_all = state.node.kind == "aten::all"

    def step(so_far: Any, item: Any) -> Any:
        is_true = compute(state, operator.ne, item, 0)
        return compute(state, operator.and_ if is_all else operator.or_, so_far, is_true)

    return _fold(state, items, is_all, step)


# ---- Changing ----


@handles(list, "aten::append")
def append(state: State, items: Cell, item: Any) -> Cell:
    content = state.load(items)
    state.store(items, _inserted(state, content, _length(state, content), item))
    return items


@handles(list, "aten::insert")
def insert(state: State, items: Cell, index: Size, item: Any) -> None:
    content = state.load(items)
    position = _bounded(state, index, _length(state, content))
    state.store(items, _inserted(state, content, position, item))


@handles(list, "aten::extend", "aten::add_")
def extend(state: State, items: Cell, others: Cell) -> Cell:
    content = state.load(others)
    _append_all(state, items, _length(state, content), lambda at: item_of(state, content, at))
    return items


@handles(list, "aten::_set_item")
def set_item(state: State, items: Cell, index: Size, item: Any) -> Cell:
    content = state.load(items)
    position = _position(state, content, index)
    state.store(items, _erased(state, _inserted(state, content, position, item), position + 1))
    return items


@handles(list, "aten::pop", "aten::Delete")
def pop(state: State, items: Cell, index: Size) -> Any:
    content = state.load(items)
    item = item_of(state, content, index)
    state.store(items, _erased(state, content, _position(state, content, index)))
    return item


@handles(list, "aten::clear")
def clear(state: State, items: Cell) -> None:
    state.store(items, [])


@handles(list, "aten::reverse")
def reverse(state: State, items: Cell) -> None:
    state.store(items, state.load(slice_(state, items, None, None, -1)))
