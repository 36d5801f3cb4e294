"""The table of TorchScript's own operators: those that are not functions from tensors to tensors.

One name may serve several types, as `aten::len` does, so a row also names the type of the first
operand, or of its content if that is a container. A handler takes the state and then the operands.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.forms import RunList
from tvmb.torch._script.state import State, usable

Function = TypeVar("Function", bound=Callable[..., Any])

HANDLERS: dict[str, list[tuple[type, Callable[..., Any]]]] = {}


def handles(first: type, *kinds: str) -> Callable[[Function], Function]:
    def register(handler: Function) -> Function:
        for kind in kinds:
            HANDLERS.setdefault(kind, []).append((first, handler))
        return handler

    return register


def handler_for(state: State, kind: str, operands: list[Any]) -> Callable[..., Any] | None:
    first = operands[0] if operands else None
    if isinstance(first, Cell):
        content = usable(state.contents[first])
        first = [] if isinstance(content, RunList) else content
    rows = HANDLERS.get(kind, [])
    return next((handler for wanted, handler in rows if isinstance(first, wanted)), None)
