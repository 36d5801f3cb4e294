"""Tuples, dicts with constant keys, objects, optionals and strings."""

import operator
from typing import Any

import torch

from tvmb.torch._operands import scalar_dtype
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.control import compute
from tvmb.torch._script.forms import Attributes, Maybe, Message
from tvmb.torch._script.handlers import handles
from tvmb.torch._script.lists import is_number, item_of, new_list
from tvmb.torch._script.program import NUMBER_DTYPES
from tvmb.torch._script.state import RaisedError, RetryError, State, Tensor, usable
from tvmb.torch._values import Number, Size, unsupported

# ---- Tuples ----


@handles(tuple, "prim::TupleIndex")
def tuple_index(state: State, items: tuple[Any, ...], index: Size) -> Any:
    return item_of(state, items, index)


@handles(tuple, "prim::TupleSlice")
def tuple_slice(state: State, items: tuple[Any, ...]) -> tuple[Any, ...]:
    return items[state.node.raw.i("beg") : state.node.raw.i("end")]


# ---- Dicts ----


def key_of(key: Any) -> Any:
    if not isinstance(usable(key), str | int | float):
        raise unsupported("a dict key that is not a constant")
    return key


@handles(dict, "aten::len")
def length(state: State, mapping: Cell) -> int:
    return len(state.load(mapping))


@handles(dict, "aten::__contains__")
def contains(state: State, mapping: Cell, key: Any) -> bool:
    return key_of(key) in state.load(mapping)


@handles(dict, "aten::__getitem__")
def get_item(state: State, mapping: Cell, key: Any) -> Any:
    if not contains(state, mapping, key):
        raise RaisedError(f"KeyError: {key}")
    return state.load(mapping)[key]


@handles(dict, "aten::get")
def get(state: State, mapping: Cell, key: Any, default: Any = None) -> Any:
    return state.load(mapping).get(key_of(key), default)


@handles(dict, "aten::keys", "aten::values", "aten::items")
def listed(state: State, mapping: Cell) -> Cell:
    return new_list(state, getattr(state.load(mapping), state.node.kind.removeprefix("aten::"))())


@handles(dict, "aten::copy", "aten::dict")
def copy(state: State, mapping: Cell) -> Cell:
    return state.container(state.load(mapping))


@handles(list, "aten::dict")
@handles(type(None), "aten::dict")
def from_pairs(state: State, pairs: Cell | None = None) -> Cell:
    content = state.load(pairs) if pairs else []
    if not isinstance(content, list):
        raise unsupported("a dict key that is not a constant")
    return state.container({key_of(key): value for key, value in content})


@handles(dict, "aten::_set_item")
def set_item(state: State, mapping: Cell, key: Any, value: Any) -> None:
    state.store(mapping, {**state.load(mapping), key_of(key): value})


@handles(dict, "aten::setdefault")
def set_default(state: State, mapping: Cell, key: Any, default: Any) -> Any:
    if not contains(state, mapping, key):
        set_item(state, mapping, key, default)
    return get_item(state, mapping, key)


@handles(dict, "aten::update")
def update(state: State, mapping: Cell, other: Cell) -> None:
    state.store(mapping, {**state.load(mapping), **state.load(other)})


@handles(dict, "aten::pop", "aten::Delete")
def pop(state: State, mapping: Cell, key: Any, *default: Any) -> Any:
    value = get(state, mapping, key, *default) if default else get_item(state, mapping, key)
    state.store(
        mapping, {other: kept for other, kept in state.load(mapping).items() if other != key}
    )
    return value


@handles(dict, "aten::clear")
def clear(state: State, mapping: Cell) -> None:
    state.store(mapping, {})


# ---- Objects ----


@handles(object, "prim::CreateObject")
def create_object(state: State) -> Cell:
    return state.container(Attributes())


@handles(Attributes, "prim::GetAttr")
def get_attribute(state: State, owner: Cell) -> Any:
    return state.load(owner)[state.node.raw.s("name")]


def _restates(state: State, old: Any, new: Any) -> bool:
    """Whether it is the same constant or tensor, or a list of the same."""
    if isinstance(old, Cell) and isinstance(new, Cell):
        old, new = state.load(old), state.load(new)
    if isinstance(old, list | tuple) and type(old) is type(new) and len(old) == len(new):
        return all(_restates(state, *pair) for pair in zip(old, new, strict=True))
    return old is new or (isinstance(old, int | str) and type(old) is type(new) and old == new)


@handles(Attributes, "prim::SetAttr")
def set_attribute(state: State, owner: Cell, value: Any) -> None:
    """A module's attribute may serve as a variable, once its first value is known to be barred."""
    name = state.node.raw.s("name")
    content = Attributes({**state.load(owner), name: value})
    if not owner.persistent:
        state.store(owner, content)
    elif (path := f"{owner.site}.{name}") in state.lessons.assigned:
        state.contents[owner] = content
    elif _restates(state, state.load(owner)[name], value):
        if isinstance(value, Cell):
            value.site, value.persistent = path, True
    else:
        state.lessons.assigned.add(path)
        raise RetryError


# ---- Optionals and types ----


@handles(object, "aten::__is__")
def is_same(state: State, first: Any, second: Any) -> Any:
    if first is None or second is None:
        other = second if first is None else first
        return Number(~other.present) if isinstance(other, Maybe) else other is None
    if is_number(first) and is_number(second) and state.node.raw.inputsAt(0).type().str() == "bool":
        return compute(state, operator.eq, first, second)
    are_tensors = isinstance(first, Tensor) and isinstance(second, Tensor)
    if are_tensors and (first is second or not (first.shared and second.shared)):
        return first is second
    raise unsupported('"is" between these values')


@handles(object, "aten::__isnot__")
def is_other(state: State, first: Any, second: Any) -> Any:
    return compute(state, operator.not_, is_same(state, first, second))


@handles(object, "prim::unchecked_cast", "prim::unchecked_unwrap_optional")
def cast(state: State, value: Any) -> Any:
    """The program has tested the value, so a cast that cannot hold is on a path that never runs."""
    if state.node.result_kind in ("OptionalType", "NoneType", "UnionType", "AnyType"):
        return value
    if value is None:
        raise RaisedError("a value is None")
    return value.value if isinstance(value, Maybe) else value


@handles(object, "aten::_unwrap_optional")
def unwrap(state: State, value: Any) -> Any:
    if isinstance(value, Maybe):
        state.b.require(value.present, "a value is None")
    return cast(state, value)


_TYPES: dict[str, Any] = {"TensorType": Tensor, "NoneType": type(None), "StringType": str | Message}


@handles(object, "prim::isinstance")
def is_instance(state: State, value: Any) -> Any:
    def matches(found: Any) -> bool:
        kinds = {wanted.kind() for wanted in state.node.raw.tys("types")}
        if is_number(found):
            return any(NUMBER_DTYPES.get(kind) == scalar_dtype(found) for kind in kinds)
        if isinstance(found, Cell | tuple | torch.device) and kinds - {*NUMBER_DTYPES, *_TYPES}:
            raise unsupported("isinstance of a container whose type is not declared")
        return any(isinstance(found, _TYPES[kind]) for kind in kinds if kind in _TYPES)

    if isinstance(value, Maybe):
        return compute(
            state, torch.sym_ite, Number(value.present), matches(value.value), matches(None)
        )
    return matches(value)


# ---- Strings ----


@handles(object, "aten::format")
def format_(state: State, text: str | Message, *values: Any) -> str | Message:
    is_exact = all(type(value) in (str, int) for value in (text, *values))
    first, *rests = str(text).split("{}")
    shown = [
        str(value) if isinstance(value, str | int | float | Message) else "?" for value in values
    ]
    made = first + "".join(value + rest for value, rest in zip(shown, rests, strict=False))
    return made if is_exact else Message(made)


@handles(object, "aten::str")
def to_string(state: State, value: Any) -> str | Message:
    return format_(state, "{}", value)


@handles(str, "aten::add")
@handles(Message, "aten::add")
def concatenate(state: State, first: str | Message, second: str | Message) -> str | Message:
    return format_(state, "{}{}", first, second)


@handles(object, "prim::RaiseException")
def raise_exception(state: State, message: Any, kind: str | None = None) -> None:
    raise RaisedError(f"{kind.rpartition('.')[2]}: {message}" if kind else str(message))
