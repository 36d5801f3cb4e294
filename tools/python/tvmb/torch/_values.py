"""What a graph under construction is made of: tensors, lists, and numbers known only to a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, cast

import torch

from tvmb._error import Error

if TYPE_CHECKING:
    from tvmb.torch._builder import Builder


def unsupported(what: str) -> Error:
    return Error(f"{what} is not supported", "unsupported")


@dataclass(frozen=True)
class Dim:
    """An integer that only a run can tell. `==` proves that two are equal; `!=` proves nothing."""

    builder: "Builder"
    handle: int

    def _with(self, other: "Size", formula: str) -> "Size":
        """A tensor's own operator takes over from this one."""
        if isinstance(other, Value):
            return cast("Size", NotImplemented)
        return self.builder.formula(formula, self, other)

    def __add__(self, other: "Size") -> "Size":
        return self._with(other, "a + b")

    def __mul__(self, other: "Size") -> "Size":
        return self._with(other, "a * b")

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: "Size") -> "Size":
        return self._with(other, "a - b")

    def __rsub__(self, other: "Size") -> "Size":
        return self._with(other, "b - a")

    def __floordiv__(self, other: "Size") -> "Size":
        return self._with(other, "a // b")

    def __rfloordiv__(self, other: "Size") -> "Size":
        return self._with(other, "b // a")

    def __mod__(self, other: "Size") -> "Size":
        return self._with(other, "a % b")

    def __rmod__(self, other: "Size") -> "Size":
        return self._with(other, "b % a")

    def __neg__(self) -> "Size":
        return 0 - self

    def __bool__(self) -> bool:
        raise unsupported("a choice by an integer that only a run can tell")

    def __index__(self) -> int:
        raise unsupported("an integer that only a run can tell, where a fixed one must stand,")


Size: TypeAlias = int | Dim


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph. Its operators broadcast, and give a plain number its dtype."""

    builder: "Builder"
    handle: int
    dtype: torch.dtype
    shape: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def count(self) -> Size:
        return product(self.shape)

    def apply(self, function: str, *others: "Operand") -> "Value":
        """An elementwise function of this and any further operands."""
        return self.builder.op(function, self, *map(self.like, others))

    def like(self, other: "Operand") -> "Value":
        """A tensor as it is, and a number in this dtype."""
        return other if isinstance(other, Value) else self.builder.scalar(other, self.dtype)

    def is_nan(self) -> "Value":
        return self.apply("not_equal", self)

    def cast(self, dtype: torch.dtype) -> "Value":
        return self if dtype == self.dtype else self.builder.op("cast", self, dtype=dtype)

    def reshape(self, shape: Iterable[Size]) -> "Value":
        return self.builder.op("reshape", self, shape=tuple(shape))

    def broadcast(self, shape: Iterable[Size]) -> "Value":
        return self.builder.op("broadcast", self, shape=tuple(shape))

    def transpose(self, order: Iterable[int]) -> "Value":
        return self.builder.op("transpose", self, order=tuple(order))

    def move_axis(self, source: int, destination: int) -> "Value":
        order = [axis for axis in range(self.rank) if axis != source]
        return self.transpose([*order[:destination], source, *order[destination:]])

    def unsqueeze(self, axis: int) -> "Value":
        return self.reshape([*self.shape[:axis], 1, *self.shape[axis:]])

    def squeeze(self, *axes: int) -> "Value":
        return self.reshape(size for axis, size in enumerate(self.shape) if axis not in axes)

    def flatten(self, first: int, end: int) -> "Value":
        """Merges the axes from `first` up to but excluding `end`."""
        return self.reshape(
            [*self.shape[:first], product(self.shape[first:end]), *self.shape[end:]]
        )

    def slice(self, axis: int, start: Size, size: Size, step: Size = 1) -> "Value":
        """Every element must exist."""
        starts: list[Size] = [0] * self.rank
        steps: list[Size] = [1] * self.rank
        sizes = list(self.shape)
        starts[axis], sizes[axis], steps[axis] = start, size, step
        return self.builder.op("slice", self, starts=starts, sizes=sizes, steps=steps)

    def row(self, index: Size) -> "Value":
        """What lies at this index of the first axis."""
        return self.slice(0, index, 1).squeeze(0)

    def reduce(self, kind: str, axes: Iterable[int]) -> "Value":
        """The axes stay, with size 1."""
        ordered = sorted(axes)
        return self.builder.op("reduce", self, kind=kind, axes=ordered) if ordered else self

    def __add__(self, other: "Operand") -> "Value":
        return self.apply("add", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.apply("multiply", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply("subtract", other)

    def __rsub__(self, other: "Operand") -> "Value":
        return self.like(other) - self

    def __truediv__(self, other: "Operand") -> "Value":
        return self.apply("divide", other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        return self.apply("negate")

    def __lt__(self, other: "Operand") -> "Value":
        return self.apply("less", other)

    def __le__(self, other: "Operand") -> "Value":
        return self.apply("less_equal", other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.like(other) < self

    def __ge__(self, other: "Operand") -> "Value":
        return self.like(other) <= self

    def __and__(self, other: "Operand") -> "Value":
        return self.apply("and", other)

    def __or__(self, other: "Operand") -> "Value":
        return self.apply("or", other)

    def __invert__(self) -> "Value":
        return self.apply("not")

    def __bool__(self) -> bool:
        raise unsupported("a choice by a tensor's value")


@dataclass(frozen=True, eq=False)
class Number:
    """A Python float or bool that only a run can tell, as a float64 or bool tensor of rank 0."""

    value: Value

    def __bool__(self) -> bool:
        raise unsupported("a choice by a number that only a run can tell")


@dataclass(frozen=True, eq=False)
class Complex:
    """A complex tensor between two operators, as two real ones of the same shape."""

    real: Value
    imag: Value


@dataclass(frozen=True, eq=False)
class ValueList:
    """A list of tensors that a run builds. `rank` is -1 while it has never held one."""

    handle: int
    dtype: torch.dtype
    rank: int


Scalar: TypeAlias = bool | int | float | Dim | Number
Operand: TypeAlias = Value | Scalar
Carried: TypeAlias = Value | ValueList


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def tensor_of(value: Carried) -> Value:
    if not isinstance(value, Value):
        raise Error("a list stands where a tensor should", "invalid_model")
    return value
