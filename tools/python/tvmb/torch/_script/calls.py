"""Calling a functional ATen operator on the program's values, through the table of lowerings."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from tvmb.torch._operands import as_tensor
from tvmb.torch._script.aliasing import Cell, Read
from tvmb.torch._script.control import is_run_time
from tvmb.torch._script.decompose import lower_by_decomposition
from tvmb.torch._script.forms import Maybe, OneOf, RunList
from tvmb.torch._script.lists import is_number
from tvmb.torch._script.state import ComplexTensor, State, Tensor, usable
from tvmb.torch._table import NUMBERED_DTYPES, is_lowered, lower_call
from tvmb.torch._values import unsupported

# By the integers that TorchScript holds them as.
_ENUMERATIONS: dict[str, Mapping[int, object]] = {
    "ScalarType": NUMBERED_DTYPES,
    "MemoryFormat": {
        0: torch.contiguous_format,
        1: torch.preserve_format,
        2: torch.channels_last,
        3: torch.channels_last_3d,
    },
    "Layout": {0: torch.strided},
}


def _enumerated(kind: str, code: Any) -> object:
    if is_run_time(code):
        raise unsupported(f"a {kind} that only a run can tell")
    if code not in _ENUMERATIONS[kind]:
        raise unsupported(f"the {kind} numbered {code}")
    return _ENUMERATIONS[kind][code]


def plain(state: State, value: Any) -> Any:
    """With lists as Python's."""
    if isinstance(value, Cell):
        value = state.load(value)
    if isinstance(usable(value), RunList | Maybe | OneOf):
        raise unsupported("a list whose length or items only a run can tell, as an operand here,")
    if isinstance(value, list | tuple):
        return [plain(state, item) for item in value]
    return value


def _argument(formal: Any, value: Any) -> Any:
    kind = str(formal.real_type).removeprefix("Optional[").removesuffix("]")
    if formal.name == "dtype":  # TorchScript's own overloads declare it as an int
        kind = "ScalarType"
    if kind in _ENUMERATIONS and value is not None:
        return _enumerated(kind, value)
    return value


def arguments_of(state: State, operator: OpOverload, operands: Sequence[Any]) -> dict[str, Any]:
    """By name, with tensors as they are."""
    formals = operator._schema.arguments
    arguments = {
        formal.name: _argument(formal, plain(state, operand))
        for formal, operand in zip(formals, operands, strict=True)
    }
    # A trace holds a Python number that met a tensor as a tensor, which may come first.
    if formals and str(formals[0].type) == "Tensor" and is_number(operands[0]):
        arguments[formals[0].name] = as_tensor(state.b, operands[0])
    return arguments


def tensors_among(arguments: dict[str, Any]) -> list[Tensor | ComplexTensor]:
    flat = (item for value in arguments.values() for item in _items(value))
    return [item for item in flat if isinstance(item, Tensor | ComplexTensor)]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read(state: State, value: Any) -> Any:
    if isinstance(value, ComplexTensor):
        state.log.append(Read(value.cell))
        return value.value
    if isinstance(value, list):
        return [_read(state, item) for item in value]
    return state.read(value) if isinstance(value, Tensor) else value


def read_all(state: State, arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: _read(state, value) for name, value in arguments.items()}


def call(state: State, operator: OpOverload, arguments: dict[str, Any]) -> Any:
    """Takes graph values and numbers by name, and gives such."""
    try:
        if is_lowered(operator):
            return lower_call(state.b, operator, (), arguments)
        return lower_by_decomposition(state, operator, arguments)
    except TypeError:
        if not any(is_run_time(item) for value in arguments.values() for item in _items(value)):
            raise
        raise unsupported(
            "a number that only a run can tell, where a fixed one must stand,"
        ) from None
