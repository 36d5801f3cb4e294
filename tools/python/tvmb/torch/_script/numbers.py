"""Operators on Python's numbers and other constants, and from tensors to numbers."""

import math
import operator
from typing import Any

import torch

from tvmb.torch._aten.functions import logarithm
from tvmb.torch._aten.scalars import number_of
from tvmb.torch._operands import scalar_dtype
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.control import both, compute, is_run_time, require
from tvmb.torch._script.handlers import handles
from tvmb.torch._script.lists import collect, is_number, new_list, range_length
from tvmb.torch._script.program import NUMBER_DTYPES
from tvmb.torch._script.state import RaisedError, State, Tensor, usable
from tvmb.torch._values import Number, Scalar, Value, unsupported

_CONVERSIONS = ("Bool", "Int", "Float", "IntImplicit", "FloatImplicit", "ScalarImplicit")

# By the operator's name. The others that a float may meet are in _REAL.
_PYTHON: dict[str, Any] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "floordiv")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(operator, name) for name in ("__and__", "__or__", "__xor__", "__not__")},
    **{name: getattr(operator, name) for name in ("__lshift__", "__rshift__")},
    "div": operator.truediv,
    "remainder": operator.mod,
    "pow": math.pow,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "floor": math.floor,
    "ceil": math.ceil,
}
_REAL = {
    **{name: name for name in ("sqrt", "exp", "expm1", "log", "log1p", "erf", "atan2")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "fabs": "abs",
    "fmod": "remainder",
    "round": "round_even",
}


def _as_declared(state: State, number: Scalar) -> Scalar:
    dtype = NUMBER_DTYPES.get(state.node.result_kind, scalar_dtype(number))
    return number if dtype == scalar_dtype(number) else number_of(state.b.scalar(number, dtype))


def _number_in(state: State, x: Value) -> Scalar:
    """A constant becomes a Python number, as far as the builder can tell one."""
    state.b.check(x.count(), "equal", 1, "only a tensor of one element converts to a number")
    return number_of(x.cast(NUMBER_DTYPES.get(state.node.result_kind, x.dtype)))


@handles(Tensor, "aten::item", "aten::is_nonzero", *(f"aten::{name}" for name in _CONVERSIONS))
def to_number(state: State, tensor: Tensor) -> Scalar:
    return _number_in(state, state.read(tensor))


@handles(Tensor, "prim::tolist")
def to_list(state: State, tensor: Tensor, rank: int, kind: int) -> Any:
    """`kind` is 0, 1 or 2, for int, float or bool."""

    def nested(x: Value) -> Any:
        if not x.rank:
            return number_of(x)
        return collect(state, x.shape[0], lambda index: nested(x.row(index)))

    require(state, rank == tensor.rank, "tolist is annotated with another rank than the tensor's")
    return nested(state.read(tensor).cast((torch.int64, torch.float64, torch.bool)[kind]))


def _real_function(state: State, name: str, numbers: list[Scalar]) -> Scalar:
    x, *others = (state.b.scalar(number, torch.float64) for number in numbers)
    match name, others:
        case "log", [base]:
            return Number(x.apply("log") / base.apply("log"))
        case "log10", []:
            return Number(logarithm(x, 10))
        case "isnan", []:
            return Number(x.is_nan())
        case "isinf" | "isfinite", []:
            return Number(x.apply("abs").apply("equal" if name == "isinf" else "less", math.inf))
    if name not in _REAL or (name == "round" and others):
        raise unsupported("this operator, on a number that only a run can tell,")
    return Number(x.apply(_REAL[name], *others))


def _on_numbers(state: State, name: str, numbers: list[Any]) -> Any:
    match name:
        case "__range_length":
            return range_length(state, *numbers)
        case "__derive_index":
            return numbers[1] + numbers[0] * numbers[2]
        case "__and__" if state.node.result_kind == "BoolType":
            return both(state, *numbers)
        case "divmod":
            return tuple(_on_numbers(state, part, numbers) for part in ("floordiv", "remainder"))
        case "floordiv" | "remainder" if all(scalar_dtype(n) == torch.int64 for n in numbers):
            require(state, numbers[1], "ZeroDivisionError: integer division or modulo by zero")
    if name in _CONVERSIONS:
        return _as_declared(state, numbers[0])
    if name in _PYTHON:
        return _as_declared(state, compute(state, _PYTHON[name], *numbers))
    return _real_function(state, name, numbers)


def _constant(state: State, value: Any) -> Any:
    if isinstance(value, Cell):
        value = state.load(value)
    if isinstance(value, list | tuple):
        return type(value)(_constant(state, item) for item in value)
    if value is None or isinstance(usable(value), int | float | str | torch.device):
        return value
    raise unsupported("this operator, on values that only a run can tell,")


def _on_constants(state: State, operands: list[Any]) -> Any:
    """PyTorch itself gives the answer."""
    called = state.node.operator
    if called is None or called._schema.is_mutable:
        raise unsupported("this operator")
    formals = called._schema.arguments
    constants = dict(zip((f.name for f in formals), _constant(state, operands), strict=True))
    keywords = {formal.name: constants.pop(formal.name) for formal in formals if formal.kwarg_only}
    try:
        result = called(*constants.values(), **keywords)
    except (RuntimeError, ValueError, IndexError) as error:
        raise RaisedError(str(error)) from None
    return new_list(state, result) if isinstance(result, list) else result


def apply_to_plain_values(state: State, operands: list[Any]) -> Any:
    """An operator that neither takes nor gives a tensor."""
    if any(map(is_run_time, operands)) and all(map(is_number, operands)):
        return _on_numbers(state, state.node.kind.partition("::")[2], operands)
    return _on_constants(state, operands)
