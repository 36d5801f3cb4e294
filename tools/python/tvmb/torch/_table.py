"""The one table of lowerings, which every way in from PyTorch shares.

A lowering takes the builder and then the operator's arguments, with tensors as `Value` and
symbolic numbers as `Dim` or `Number`. It never mutates: the graphs that reach it are functional.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch._ops import OpOverload, OpOverloadPacket

from tvmb.torch._builder import Builder
from tvmb.torch._values import Complex, unsupported

Lowering: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Lowering)

# By an overload's name, as in "aten.add.Tensor", or by a Python function or higher-order operator.
# Names need no import of the library that defines the operator.
LOWERINGS: dict[object, Lowering] = {}
# Those of them that also take complex operands or dtypes have a row here for such calls.
COMPLEX_LOWERINGS: dict[object, Lowering] = {}

# These say where and how a result is stored, which is for the VM to choose.
_PLACEMENT = frozenset(("layout", "device", "pin_memory", "memory_format", "non_blocking"))

# A schema's defaults, and TorchScript, give a dtype by its number in c10::ScalarType.
NUMBERED_DTYPES = {
    **dict(enumerate((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))),
    **{5: torch.float16, 6: torch.float32, 7: torch.float64, 11: torch.bool, 15: torch.bfloat16},
    **{27: torch.uint16, 28: torch.uint32, 29: torch.uint64},
}
DTYPE_NUMBERS = {dtype: number for number, dtype in NUMBERED_DTYPES.items()}


def _key(target: object) -> object:
    return str(target) if isinstance(target, OpOverload) else target


def lowers(
    *targets: object, table: dict[object, Lowering] = LOWERINGS
) -> Callable[[Function], Function]:
    """Gives a function its rows. An operator with one overload may be named without it."""

    def register(lowering: Function) -> Function:
        for target in targets:
            key = _key(target.default if isinstance(target, OpOverloadPacket) else target)
            assert key not in table, f"{key} is lowered twice"
            table[key] = lowering
        return lowering

    return register


def is_lowered(target: object) -> bool:
    return _key(target) in LOWERINGS


def _is_complex(argument: object) -> bool:
    if isinstance(argument, list | tuple):
        return any(map(_is_complex, argument))
    if isinstance(argument, torch.dtype):
        return argument.is_complex
    return isinstance(argument, Complex | complex)


def _by_schema(
    operator: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    positional, keywords = [], {}
    for index, formal in enumerate(operator._schema.arguments):
        given = args[index] if index < len(args) else kwargs.get(formal.name, formal.default_value)
        if isinstance(given, int) and "ScalarType" in str(formal.real_type):
            if given not in NUMBERED_DTYPES:
                raise unsupported(f"the dtype numbered {given}")
            given = NUMBERED_DTYPES[given]
        if not formal.kwarg_only:
            positional.append(given)
        elif formal.name not in _PLACEMENT:
            keywords[formal.name] = given
    return positional, keywords


def lower_call(b: Builder, target: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """An operator's lowering gets every argument of the schema, with defaults filled in. Those
    before the schema's `*` come by position, and the others by name."""
    table = LOWERINGS
    if isinstance(target, OpOverload):
        args, kwargs = _by_schema(target, args, kwargs)
        table = COMPLEX_LOWERINGS if _is_complex([*args, *kwargs.values()]) else LOWERINGS
    if _key(target) not in table:
        raise unsupported(str(target) if table is LOWERINGS else f"{target} of complex numbers")
    return table[_key(target)](b, *args, **kwargs)
