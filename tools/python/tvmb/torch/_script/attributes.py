"""Bringing a module's attributes and a graph's constants into the program's memory."""

from collections.abc import Set
from enum import Enum
from typing import Any

import torch

from tvmb._error import Error
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.forms import Attributes
from tvmb.torch._script.state import State, Tensor, Unusable
from tvmb.torch._table import DTYPE_NUMBERS

_ABSENT = object()


def _attribute(owner: Any, name: str) -> Any:
    if issubclass(type(owner), torch._C.ScriptObject):
        return owner.getattr(name) if owner.hasattr(name) else _ABSENT
    return getattr(owner, "__dict__", {}).get(name, _ABSENT)


def _is_python_number(tensor: torch.Tensor) -> bool:
    """A trace holds one as a tensor with a mark, which shows only in how it promotes."""
    if tensor.dim() or tensor.dtype not in (torch.int64, torch.float64):
        return False
    return torch.result_type(tensor, torch.zeros((), dtype=torch.int8)) != tensor.dtype


class Importer:
    """Weights are brought in before any branch or loop, which may be built several times.

    `names` has those of the attributes that the graph asks for.
    """

    def __init__(self, state: State, names: Set[str]) -> None:
        self._state = state
        self._names = sorted(names)
        self._seen: dict[int, tuple[Any, Any]] = {}  # by id; holding each keeps its id its own

    def constant(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and _is_python_number(value):
            return value.item()
        if isinstance(value, list):
            return self._state.container([self.constant(item) for item in value])
        return self.attribute(value, "a constant")

    def attribute(self, value: Any, path: str) -> Any:
        """Tied weights and shared submodules come in once."""
        if self._state.depth:
            return self._import(value, path)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._import(value, path)
        return self._seen[id(value)][1]

    def _import(self, value: Any, path: str) -> Any:
        match value:
            case None | bool() | int() | float() | str() | torch.device() if not isinstance(
                value, Enum
            ):
                return value
            case complex() | Enum():
                return Unusable(
                    f"{path} is of the type {type(value).__name__}, which is not supported"
                )
            case torch.dtype():
                return DTYPE_NUMBERS.get(value, Unusable(f"{path}: {value} is not supported"))
            case torch.Tensor():
                return self._tensor(value, path)
            case tuple():
                return tuple(self.attribute(item, f"{path}[{at}]") for at, item in enumerate(value))
            case list():
                return self._persistent(list(self.attribute(tuple(value), path)), path)
            case dict():
                items = {
                    key: self.attribute(item, f"{path}[{key!r}]") for key, item in value.items()
                }
                return self._persistent(items, path)
        return self._persistent(self._attributes(value, path), path)

    def _attributes(self, owner: Any, path: str) -> Attributes:
        attributes = Attributes()
        for name in self._names:
            inner = f"{path}.{name}"
            if inner in self._state.lessons.assigned:
                attributes[name] = Unusable(
                    f"{inner} carries a value from one call to the next, but a compiled model "
                    "keeps no state; pass it in as an argument, or if only the first call sets "
                    "it, call the module once before compiling"
                )
            elif (value := _attribute(owner, name)) is not _ABSENT:
                attributes[name] = self.attribute(value, inner)
        return attributes

    def _persistent(self, content: Any, path: str) -> Cell:
        cell = self._state.container(content)
        cell.site, cell.persistent = path, True
        return cell

    def _tensor(self, tensor: torch.Tensor, path: str) -> Tensor | Unusable:
        state = self._state
        outer, state.site = state.site, path
        try:
            made = state.allocate(state.b.constant(tensor), dense=tensor.is_contiguous())
        except Error as error:
            return Unusable(f"{path}: {error}")
        finally:
            state.site = outer
        made.shared = made.cell.persistent = True
        return made
