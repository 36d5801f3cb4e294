"""Declaring a function's inputs from traced values, and checking what the trace assumed of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges

from tvmb.torch._aten.scalars import number_of
from tvmb.torch._builder import LARGEST_SIZE, Builder
from tvmb.torch._expressions import evaluate, expression_of
from tvmb.torch._operands import as_tensor
from tvmb.torch._values import Dim, Operand, Value, unsupported

_NUMBERS: dict[type, torch.dtype] = {
    **dict.fromkeys((torch.SymBool, bool), torch.bool),
    **dict.fromkeys((torch.SymInt, int), torch.int64),
    **dict.fromkeys((torch.SymFloat, float), torch.float64),
}

# PyTorch traces as if no size were 0 or 1, and then runs those sizes all the same.
_ASSUMED_LEAST = 2


class Inputs:
    """The inputs of the function being built, and the meaning that they give PyTorch's symbols.

    `names` says what to call a symbol such as "s77", and those with one name are one. Others are
    named after the first axis that has them, as in "x_dim0".
    """

    def __init__(self, b: Builder, names: Mapping[str, str] | None = None) -> None:
        self.b = b
        self._names = dict(names or {})
        self._known: dict[Any, Any] = {}
        self._places: dict[Any, str] = {}
        self._derived: dict[Any, Any] = {}
        self._symbols: dict[str, Dim] = {}

    def declare(self, traced: Mapping[str, Any]) -> list[Operand]:
        """Adds an input for each name, in order. A tensor, fake or real, gives a `Value`. A number,
        symbolic or not, is an input of rank 0 (bool, int64 or float64) and gives a `Scalar`."""
        values = [self._declare(name, value) for name, value in traced.items()]
        for value, (name, number) in zip(values, traced.items(), strict=True):
            if not isinstance(value, Value) and (expression := expression_of(number)) is not None:
                self._bind_number(name, expression, value)
        self._solve_derived()
        return list(map(self._in_root_symbols, values, traced.values()))

    def adopt(self, name: str, traced: torch.Tensor, value: Value) -> None:
        """Takes the meaning of a traced tensor's symbols from a value that exists already."""
        for axis, expression in enumerate(map(expression_of, traced.shape)):
            if expression is not None and expression.is_Symbol and expression not in self._known:
                self._names.setdefault(str(expression), f"{name}_dim{axis}")
                self._places[expression] = f'"{name}", axis {axis}'
                self._known[expression] = value.shape[axis]

    def knows(self, expression: Any) -> bool:
        """Whether the inputs determine it."""
        return all(symbol in self._known for symbol in expression.free_symbols)

    def evaluate(self, expression: Any) -> Any:
        """A SymPy expression as a `Scalar`."""
        return evaluate(self.b, expression, self._known)

    def text(self, expression: Any) -> str:
        """In the user's names."""
        renamed = {
            symbol: type(symbol)(self._names.get(str(symbol), str(symbol)), **symbol.assumptions0)
            for symbol in expression.free_symbols
        }
        expression = expression.xreplace(renamed)
        return str(expression if expression.is_integer else PythonPrinter().doprint(expression))

    def check(self, condition: Any, message: str) -> None:
        """Makes a run fail unless a SymPy condition holds."""
        self.b.require(as_tensor(self.b, self.evaluate(condition), torch.bool), message)

    def check_ranges(self, ranges: Mapping[Any, "ValueRanges[Any]"]) -> None:
        """Takes a program's `range_constraints` or a ShapeEnv's `var_to_range`."""
        for expression, (low, high) in self.enforced_ranges(ranges):
            self.b.source(self._places[expression])
            size, name = self.evaluate(expression), self.text(expression)
            if low is not None:
                self.b.check(low, "at_most", size, f"{name} must be at least {low}")
            if high is not None:
                self.b.check(size, "at_most", high, f"{name} must be at most {high}")
        self.b.source(None)

    def enforced_ranges(
        self, ranges: Mapping[Any, "ValueRanges[Any]"]
    ) -> Iterator[tuple[Any, tuple[int | None, int | None]]]:
        """The bounds that count, of the symbols that the inputs give."""
        for symbol, bounds in ranges.items():
            if symbol in self._known and symbol.is_integer:
                low = int(bounds.lower) if bounds.lower > _ASSUMED_LEAST else None
                high = int(bounds.upper) if bounds.upper < LARGEST_SIZE else None
                if (low, high) != (None, None):
                    yield symbol, (low, high)

    def _declare(self, name: str, traced: Any) -> Operand:
        if isinstance(traced, torch.Tensor):
            shape = [self._size(name, axis, size) for axis, size in enumerate(traced.shape)]
            return self.b.input(name, traced.dtype, shape)
        if type(traced) not in _NUMBERS:
            raise unsupported(f'the {type(traced).__name__} input "{name}"')
        return number_of(self.b.input(name, _NUMBERS[type(traced)], []))

    def _size(self, name: str, axis: int, traced: Any) -> Any:
        expression = expression_of(traced)
        if expression is None:
            return int(traced)
        table = self._known if expression.is_Symbol else self._derived
        if expression not in table:
            if expression.is_Symbol:
                self._names.setdefault(str(expression), f"{name}_dim{axis}")
            self._places[expression] = f'input "{name}", axis {axis}'
            text = self.text(expression)
            if text not in self._symbols:
                self._symbols[text] = self.b.symbol(text)
            table[expression] = self._symbols[text]
        return table[expression]

    def _bind_number(self, name: str, expression: Any, value: Operand) -> None:
        if expression.is_Symbol and expression not in self._known:
            self._names.setdefault(str(expression), name)
            self._places[expression] = f'input "{name}"'
            self._known[expression] = value
        elif isinstance(value, Dim):
            self._require_equal(f'input "{name}"', expression, value)

    def _solve_derived(self) -> None:
        """An axis of size 2*s + 1 gives s, if nothing else does, and must agree with it."""
        ordered = sorted(self._derived.items(), key=lambda item: len(item[0].free_symbols))
        for expression, size in ordered:
            self._require_equal(self._places[expression], expression, size)
        self._derived.clear()

    def _require_equal(self, place: str, expression: Any, size: Dim) -> None:
        self.b.source(place)
        for symbol in expression.free_symbols - self._known.keys():
            slope, offset = expression.coeff(symbol), expression.subs(symbol, 0)
            linear = slope.is_Integer and slope != 0 and slope * symbol + offset == expression
            if not linear or not self.knows(offset):
                raise unsupported(f"{place}: the size {self.text(expression)}")
            root = self._known[symbol] = (size - self.evaluate(offset)) // int(slope)
            self._places[symbol] = place
            self.b.check(0, "at_most", root, f"{self.text(symbol)} cannot be negative")
        message = f"the size must be {self.text(expression)}"
        self.b.check(size, "equal", self.evaluate(expression), message)
        self.b.source(None)

    def _in_root_symbols(self, value: Operand, traced: Any) -> Operand:
        if not isinstance(value, Value):
            known: Operand = self._known.get(expression_of(traced), value)
            return known
        expressions = map(expression_of, traced.shape)
        shape = tuple(
            size if expression is None else self.evaluate(expression)
            for size, expression in zip(value.shape, expressions, strict=True)
        )
        return value if shape == value.shape else value.reshape(shape)
