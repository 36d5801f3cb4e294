"""The SymPy expressions that PyTorch keeps for symbolic numbers, as numbers in the graph."""

import math
import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch

from tvmb.torch._builder import Builder
from tvmb.torch._table import lower_call
from tvmb.torch._values import unsupported

# By the name of a SymPy class. Those of two operands take any number.
_UNARY: dict[str, Any] = {
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    "TruncToInt": math.trunc,
    "RoundToInt": round,
    "ToFloat": torch.sym_float,
    "Abs": operator.abs,
    "Not": operator.not_,
    "Identity": operator.pos,
    "OpaqueUnaryFn_sqrt": math.sqrt,
}
_BINARY: dict[str, Any] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), operator.pow),
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "And": operator.and_,
    "Or": operator.or_,
}


def expression_of(traced: object) -> Any:
    """The SymPy expression of a symbolic number; None if it is fixed."""
    if not isinstance(traced, torch.SymInt | torch.SymFloat | torch.SymBool):
        return None
    return traced.node.expr if traced.node.expr.free_symbols else None


def evaluate(b: Builder, expression: Any, known: Mapping[Any, Any]) -> Any:
    """The `Scalar` that it comes to, given those of its symbols."""
    if expression in known:
        return known[expression]
    if not expression.free_symbols:
        if expression.is_Boolean:
            return bool(expression)
        return int(expression) if expression.is_integer else float(expression)
    kind = type(expression).__name__
    if kind not in _UNARY and kind not in _BINARY:
        raise unsupported(f"the size {expression}")
    operands = [evaluate(b, operand, known) for operand in expression.args]
    if kind in _UNARY:
        return lower_call(b, _UNARY[kind], operands, {})
    return reduce(lambda *pair: lower_call(b, _BINARY[kind], pair, {}), operands)
