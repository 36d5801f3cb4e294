"""Python's arithmetic on numbers that only a run can tell: sizes, and what `item` gives.

Each is done on tensors of rank 0. The builder folds those made of sizes back into formulas.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch

from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._operands import as_tensor, axis_of, scalar_dtype
from tvmb.torch._table import lower_call, lowers
from tvmb.torch._values import Dim, Number, Scalar, Size, Value, unsupported

aten = torch.ops.aten


def number_of(x: Value) -> Scalar:
    """The Python number in a tensor of one element."""
    x = x.reshape([])
    if x.dtype.is_floating_point:
        return Number(x.cast(torch.float64))
    element = x.builder.read(x)
    if x.dtype != torch.bool:
        return element
    return Number(x) if isinstance(element, Dim) else bool(element)


def _arithmetic(
    python: Callable[..., Any], compute: Callable[..., Value], least: torch.dtype = torch.int64
) -> None:
    """Lowers a function that works in the widest of its operands' types and `least`."""

    @lowers(python)
    def lower(b: Builder, *numbers: Scalar) -> Scalar:
        if not any(isinstance(number, Dim | Number) for number in numbers):
            result: Scalar = python(*numbers)
            return result
        dtype = reduce(torch.promote_types, map(scalar_dtype, numbers), least)
        return number_of(compute(*(b.scalar(number, dtype) for number in numbers)))


def _applying(function: str) -> Callable[..., Value]:
    return lambda x, *others: x.apply(function, *others)


def _rounding(function: str) -> Callable[..., Value]:
    return lambda x: x.apply(function).cast(torch.int64) if x.dtype.is_floating_point else x


def _define_arithmetic() -> None:
    for python in (operator.add, operator.sub, operator.mul, operator.neg):
        _arithmetic(python, python)
    for python in (operator.lt, operator.le, operator.gt, operator.ge):
        _arithmetic(python, python)
    named: dict[Any, str] = {
        operator.floordiv: "floor_divide",
        operator.mod: "modulo",
        operator.pow: "power",
        operator.abs: "abs",
        operator.eq: "equal",
        operator.ne: "not_equal",
        operator.lshift: "shift_left",
        operator.rshift: "shift_right",
        torch.sym_min: "minimum",
        torch.sym_max: "maximum",
    }
    for function, name in named.items():
        _arithmetic(function, _applying(name))
    for name in ("and", "or", "xor"):
        _arithmetic(getattr(operator, f"__{name}__"), _applying(name), torch.bool)
    for name in ("sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"):
        _arithmetic(getattr(math, name), _applying(name), torch.float64)
        _arithmetic(getattr(torch, f"_sym_{name}"), _applying(name), torch.float64)

    _arithmetic(operator.pos, lambda x: x)
    _arithmetic(operator.truediv, operator.truediv, torch.float64)
    _arithmetic(math.pow, _applying("power"), torch.float64)
    _arithmetic(math.floor, _rounding("floor"))
    _arithmetic(math.ceil, _rounding("ceil"))
    _arithmetic(round, _rounding("round_even"))
    _arithmetic(torch.sym_float, lambda x: x, torch.float64)
    for truncating in (math.trunc, torch.sym_int):
        _arithmetic(truncating, lambda x: x.cast(torch.int64))
    for negating in (operator.not_, torch.sym_not):
        _arithmetic(negating, lambda x: ~x.cast(torch.bool), torch.bool)
    _arithmetic(
        torch.sym_ite, lambda test, x, y: x.builder.select(test.cast(torch.bool), x, y), torch.bool
    )


_define_arithmetic()


@lowers(torch.sym_sum)
def sym_sum(b: Builder, *numbers: Any) -> Any:
    terms = numbers[0] if len(numbers) == 1 and isinstance(numbers[0], Sequence) else numbers
    return reduce(lambda total, term: lower_call(b, operator.add, (total, term), {}), terms, 0)


@lowers(operator.getitem)
def getitem(b: Builder, results: Sequence[Any], index: int) -> Any:
    if index >= len(results):
        raise unsupported(f"result {index} of this operator")
    return results[index]


@lowers(aten._local_scalar_dense, aten.item)
def item(b: Builder, x: Value) -> Scalar:
    return number_of(x)


@lowers(aten.sym_size.int, aten.size.int)
def size(b: Builder, x: Value, dim: int) -> Size:
    return x.shape[axis_of(dim, x.rank)]


@lowers(aten.sym_numel, aten.numel)
def numel(b: Builder, x: Value) -> Size:
    return x.count()


@lowers(aten._assert_scalar, aten._assert_async.msg)
def assert_true(b: Builder, condition: Value | Scalar, message: str) -> None:
    b.require(as_tensor(b, condition, torch.bool), message)


@lowers(aten.sym_constrain_range, aten.sym_constrain_range_for_size)
def constrain_range(b: Builder, size: Size, *, min: int | None, max: int | None) -> None:
    if min is not None and min >= -LARGEST_SIZE:
        b.check(min, "at_most", size, "an integer is below the range that was declared for it")
    if max is not None and max <= LARGEST_SIZE:
        b.check(size, "at_most", max, "an integer is above the range that was declared for it")


@lowers(aten._assert_tensor_metadata)
def assert_metadata(b: Builder, x: Value, *expected: object) -> None:
    """The signature already fixes every dtype, and no size here is more than a traced one."""
