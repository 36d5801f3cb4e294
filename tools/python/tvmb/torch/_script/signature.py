"""The compiled function's inputs and outputs."""

import re
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tvmb._error import Error
from tvmb._module import Shapes
from tvmb._structure import (
    Slot,
    Tree,
    children,
    leaves,
    map_leaves,
    name_inputs,
    name_outputs,
    structure_metadata,
)
from tvmb.torch._aten.scalars import number_of
from tvmb.torch._operands import as_tensor, scalar_dtype
from tvmb.torch._script.aliasing import Analysis, Cell
from tvmb.torch._script.forms import Attributes, Maybe, Message, NumberForm, OneOf, RunList
from tvmb.torch._script.lists import as_vector, is_number
from tvmb.torch._script.state import ComplexTensor, RetryError, State, Tensor, usable
from tvmb.torch._table import DTYPE_NUMBERS
from tvmb.torch._values import Size, Value, unsupported

_CONVERSIONS: dict[str, tuple[Any, Any]] = {
    "TensorType": (torch.Tensor, lambda tensor: tensor),
    "BoolType": (bool, bool),
    "IntType": (int, int),
    "FloatType": (int | float, float),
}


def _inner_types(declared: Any, count: int) -> list[Any]:
    """Of the items of a tuple, list or dict."""
    inner = declared.containedTypes()
    return inner if declared.kind() == "TupleType" else inner[-1:] * count or [declared] * count


def _fields(declared: Any) -> list[str]:
    """A named tuple's type tells them only in its text."""
    text = declared.str().removeprefix("NamedTuple(")
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return re.findall(r"(\w+) : ", text)


def _as_declared(declared: Any, items: Sequence[Any]) -> Any:
    if declared.kind() == "ListType":
        return list(items)
    fields = _fields(declared)
    return namedtuple("Fields", fields, rename=True)(*items) if fields else tuple(items)


def _without_none(declared: Any) -> Any:
    return declared.getElementType() if declared.kind() == "OptionalType" else declared


def _conformed(name: str, declared: Any, example: Any) -> Any:
    """As TorchScript converts an argument, an int to a float for one."""
    if example is None and declared.kind() != "TensorType":
        return None
    declared = _without_none(declared)
    kind, items = declared.kind(), children(example)
    if kind == "IntType" and isinstance(example, torch.dtype):
        return example
    if kind in _CONVERSIONS and isinstance(example, _CONVERSIONS[kind][0]):
        return _CONVERSIONS[kind][1](example)
    if items is None and kind not in (*_CONVERSIONS, "ListType", "TupleType", "DictType"):
        return example
    if items is not None and kind not in _CONVERSIONS:
        inner = _inner_types(declared, len(items))
        if len(inner) == len(items) and isinstance(example, Mapping) == (kind == "DictType"):
            pairs = zip(inner, items.values(), strict=True)
            values = [_conformed(name, *pair) for pair in pairs]
            return (
                dict(zip(items, values, strict=True))
                if kind == "DictType"
                else _as_declared(declared, values)
            )
    found = type(example).__name__
    raise Error(f'argument "{name}": the example has a {found} for {declared.annotation_str}')


def match_arguments(
    formals: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any], bind: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The examples of the arguments that stay, and the values of those that become constants."""
    names = [formal.name for formal in formals]
    if len(args) > len(names):
        raise Error(f"the arguments are {names}, but there are {len(args)} example inputs")
    given = dict(zip(names, args, strict=False))
    for name in (*kwargs, *bind):
        if name not in names:
            raise Error(f'there is no argument "{name}"; the arguments are {names}')
    given |= kwargs
    examples, constants = {}, {}
    for formal in formals:
        if formal.name in given and formal.name not in bind:
            examples[formal.name] = _conformed(formal.name, formal.type, given[formal.name])
        elif formal.name in bind or formal.has_default_value():
            value = bind.get(formal.name, formal.default_value)
            constants[formal.name] = _conformed(formal.name, formal.type, value)
        else:
            raise Error(f'the example inputs lack the argument "{formal.name}"')
    return examples, constants


def _is_input(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor | int | float)


class Signature:
    """Declares an input for each tensor and number among the examples."""

    def __init__(self, state: State, examples: Mapping[str, Any], shapes: Shapes) -> None:
        self._state = state
        self._shapes = shapes
        self._symbols: dict[str, Size] = {}
        self._tensors: dict[str, Tensor] = {}
        slots = map_leaves(dict(examples), lambda leaf: Slot() if _is_input(leaf) else leaf)
        self._arguments, names = name_inputs(slots)
        self._names = iter(names)
        self.values = {name: self._argument(name, example) for name, example in examples.items()}
        for name in shapes.keys() - self._tensors.keys():
            raise Error(f'there is no tensor input "{name}"; those are {list(self._tensors)}')

    def _argument(self, name: str, example: Any) -> Any:
        state, items = self._state, children(example)
        if items is None:
            return (
                self._input(next(self._names), example)
                if _is_input(example)
                else _constant_of(name, example)
            )
        values = [self._argument(name, item) for item in items.values()]
        if isinstance(example, tuple):
            return tuple(values)
        state.site = f'the argument "{name}"'
        container = state.container(
            dict(zip(items, values, strict=True)) if isinstance(example, dict) else values
        )
        container.persistent = True
        return container

    def _input(self, name: str, example: Any) -> Any:
        state = self._state
        if not isinstance(example, torch.Tensor):
            return number_of(state.b.input(name, scalar_dtype(example), []))
        shape = list(map(self._size, self._declared_shape(name, example), example.shape))
        state.site = f'the input "{name}"'
        tensor = state.allocate(state.b.input(name, example.dtype, shape), dense=True)
        tensor.shared = True
        self._tensors[name] = tensor
        return tensor

    def _declared_shape(self, name: str, example: torch.Tensor) -> Sequence[int | str]:
        shape = self._shapes.get(name, [None] * example.dim())
        if isinstance(shape, str):
            shape = [size.strip() for size in shape.split(",")] if shape else []
        if len(shape) != example.dim():
            raise Error(
                f'input "{name}" has rank {example.dim()}, but its shape has {len(shape)} sizes'
            )
        return [f"{name}_dim{axis}" if size is None else size for axis, size in enumerate(shape)]

    def _size(self, declared: int | str, example: int) -> Size:
        state = self._state
        if not isinstance(declared, str | int | np.integer):
            raise Error(f"a size is a number or a name, not {declared!r}")
        if not isinstance(declared, str) or declared.isdigit():
            return int(declared)
        if declared in state.lessons.sizes:
            return state.lessons.sizes[declared]
        if declared not in self._symbols:
            self._symbols[declared] = state.b.symbol(declared)
            state.example_sizes[self._symbols[declared]] = example
        return self._symbols[declared]

    def on_equal(self, size: Size, wanted: Size) -> None:
        """A size of 1 stays symbolic, since the check that wants it has the better message."""
        state = self._state
        if state.depth == 0 and wanted != 1 and state.example_sizes.get(size) == wanted:
            name = next(name for name, symbol in self._symbols.items() if symbol == size)
            state.lessons.sizes[name] = state.example_sizes[size]
            raise RetryError

    def _result(self, value: Any, declared: Any) -> Tree:
        state, declared = self._state, _without_none(declared)
        if isinstance(value, Maybe):
            message = "the result is None, but a compiled function always gives the same outputs"
            state.b.require(value.present, message)
            value = value.value
        value = state.load(value) if isinstance(value, Cell) else usable(value)
        match value:
            case Tensor():
                return state.read(value)
            case OneOf(form):
                raise Error(f"in the result, {form.reason}", "unsupported")
            case RunList(NumberForm()):
                return as_vector(state, value)
            case RunList():
                raise unsupported(
                    "returning a list of run-time length, in place of its torch.stack,"
                )
            case ComplexTensor() | Message() | Attributes():
                raise unsupported("returning a complex tensor, an object or a run-time string")
            case tuple() | list() | dict():
                items = children(value) or {}
                trees = list(map(self._result, items.values(), _inner_types(declared, len(items))))
                return (
                    dict(zip(items, trees, strict=True))
                    if isinstance(value, dict)
                    else _as_declared(declared, trees)
                )
        return as_tensor(state.b, value) if is_number(value) else value

    def finish(self, result: Any, declared: Any) -> bool:
        """Adds the outputs. False means that the translation must be made again."""
        state = self._state
        state.b.source(None)
        tree = self._result(result, declared)
        last = {name: state.read(tensor) for name, tensor in self._tensors.items()}
        analysis = Analysis(state.log)
        if sites := analysis.sites_to_pool() - state.lessons.pooled:
            state.lessons.pooled |= sites
            return False
        slots, names = name_outputs(
            map_leaves(tree, lambda leaf: Slot() if isinstance(leaf, Value) else leaf)
        )
        values = [leaf for _, leaf in leaves(tree) if isinstance(leaf, Value)]
        for name, value in zip(names, values, strict=True):
            state.b.output(name, value)
        for name, tensor in self._tensors.items():
            if tensor.cell in analysis.written:
                state.b.output(name, last[name], updates_input=True)
        for key, text in structure_metadata("main", self._arguments, slots).items():
            state.b.metadata(key, text)
        return True


def _constant_of(name: str, value: Any) -> Any:
    """An argument that is no tensor, number or container, as TorchScript holds it."""
    if isinstance(value, torch.dtype) and value in DTYPE_NUMBERS:
        return DTYPE_NUMBERS[value]
    if value is not None and not isinstance(value, str | torch.device):
        raise unsupported(f'argument "{name}": a {type(value).__name__}')
    return value
