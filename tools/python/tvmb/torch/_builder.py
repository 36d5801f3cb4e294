"""The C builder in Python's terms, with PyTorch's dtypes. docs/json.md lists its ops.

Nothing here promotes a dtype or counts an axis from the end: that is PyTorch's meaning, which the
lowerings add.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias, get_args

import torch

from tvmb import _core
from tvmb._module import Module
from tvmb.torch._values import (
    Carried,
    Dim,
    Number,
    Operand,
    Scalar,
    Size,
    Value,
    ValueList,
    tensor_of,
    unsupported,
)

# In the order of tvmb_dtype, which starts at 1.
DTYPES = (
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)
LOWEST_LITERAL = -(2**62)  # a lower tvmb_dim stands for a formula
LARGEST_SIZE = 2**48

Attribute: TypeAlias = str | float | torch.dtype | Size | Sequence[Size]
Relation: TypeAlias = Literal["equal", "at_most", "broadcasts"]  # in the order of their codes


def _dtype_code(dtype: torch.dtype) -> int:
    if dtype not in DTYPES:
        raise unsupported(str(dtype))
    return DTYPES.index(dtype) + 1


def _dim_handle(size: Size) -> int:
    if isinstance(size, Dim):
        return size.handle
    if not LOWEST_LITERAL <= size < 2**63:
        raise unsupported(f"the size or index {size}")
    return size


def _dim_handles(sizes: Iterable[Size]) -> bytes:
    return array("q", map(_dim_handle, sizes)).tobytes()


def _value_handles(values: Iterable[Carried]) -> bytes:
    return array("q", [value.handle for value in values]).tobytes()


def _attribute(name: str, given: Attribute) -> "_core._Attribute":
    if isinstance(given, str):
        return name, b"", 0.0, given
    if isinstance(given, float):
        return name, b"", given, None
    if isinstance(given, torch.dtype):
        given = _dtype_code(given)
    return name, _dim_handles([given] if isinstance(given, int | Dim) else given), 0.0, None


class Builder:
    """Makes one module. A value or a Dim may be used only within the region that made it."""

    def __init__(self) -> None:
        self._handle = _core.builder_create()

    def _size(self, handle: int) -> Size:
        return handle if handle >= LOWEST_LITERAL else Dim(self, handle)

    def _carried(self, described: "_core._Value") -> Carried:
        handle, dtype, rank, shape = described
        if shape is None:
            return ValueList(handle, DTYPES[dtype - 1], rank)
        return Value(self, handle, DTYPES[dtype - 1], tuple(map(self._size, shape)))

    # ---- Functions ----

    def begin_function(self, name: str) -> None:
        _core.builder_function(self._handle, name)

    def symbol(self, name: str) -> Dim:
        return Dim(self, _core.builder_symbol(self._handle, name))

    def input(self, name: str, dtype: torch.dtype, shape: Iterable[Size]) -> Value:
        made = _core.builder_input(self._handle, name, _dtype_code(dtype), _dim_handles(shape))
        return tensor_of(self._carried(made))

    def output(self, name: str, value: Value, *, updates_input: bool = False) -> None:
        _core.builder_output(self._handle, name, value.handle, updates_input)

    def metadata(self, key: str, value: str) -> None:
        _core.builder_metadata(self._handle, key, value)

    def finish(self) -> Module:
        return Module(_core.builder_finish(self._handle))

    # ---- Nodes ----

    def source(self, source: str | None) -> None:
        """Names the nodes that follow, in errors."""
        _core.builder_source(self._handle, source)

    def emit(self, op: str, *inputs: Carried, **attributes: Attribute) -> list[Carried]:
        given = tuple(_attribute(*item) for item in attributes.items())
        made = _core.builder_op(self._handle, op, _value_handles(inputs), given)
        return [self._carried(described) for described in made]

    def op(self, op: str, *inputs: Carried, **attributes: Attribute) -> Value:
        """An op that gives one tensor."""
        return tensor_of(self.emit(op, *inputs, **attributes)[0])

    def constant(self, tensor: torch.Tensor) -> Value:
        _dtype_code(tensor.dtype)
        if tensor.layout != torch.strided:
            raise unsupported(f"the layout {tensor.layout}")
        elements = tensor.detach().cpu().resolve_neg()
        return tensor_of(self._carried(_core.builder_constant(self._handle, elements)))

    def scalar(self, number: Scalar, dtype: torch.dtype) -> Value:
        """A tensor of rank 0, converted as by a cast."""
        if isinstance(number, Number):
            return number.value.cast(dtype)
        if isinstance(number, Dim):
            return self.op("dims", dtype=torch.int64, elements=[number]).reshape([]).cast(dtype)
        if not isinstance(number, bool | int | float):
            raise unsupported(f"a {type(number).__name__} in place of a number")
        return tensor_of(self._carried(_core.builder_constant(self._handle, number))).cast(dtype)

    def full(self, shape: Iterable[Size], number: Scalar, dtype: torch.dtype) -> Value:
        return self.scalar(number, dtype).broadcast(shape)

    def iota(self, count: Size, dtype: torch.dtype = torch.int64) -> Value:
        return self.op("iota", dtype=dtype, count=count)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """One of the two must be a tensor."""
        model = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(model, Value)
        return self.op("select", condition, model.like(if_true), model.like(if_false))

    # ---- Dimensions ----

    def formula(self, text: str, *operands: Size) -> Size:
        """The operands are a, b, c and so on, as in "select(less(a, 0), a + b, a)"."""
        return self._size(_core.builder_formula(self._handle, text, _dim_handles(operands)))

    def read(self, value: Carried, low: int = -(2**63), high: int = 2**63 - 1) -> Size:
        """The element of an integer or bool tensor, checked to lie in range; or a list's length."""
        return self._size(_core.builder_read(self._handle, value.handle, low, high))

    def check(self, left: Size, relation: Relation, right: Size, message: str) -> None:
        code = get_args(Relation).index(relation)
        _core.builder_check(self._handle, code, _dim_handle(left), _dim_handle(right), message)

    def require(self, condition: Value, message: str) -> None:
        """Makes a run fail unless every element is true."""
        self.check(self.read(condition.reduce("min", range(condition.rank))), "equal", 1, message)

    # ---- Branches and loops ----

    def _region(self, fill: Callable[..., Iterable[Carried]]) -> "_core._Region":
        return lambda parameters: _value_handles(fill(*map(self._carried, parameters)))

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], Iterable[Carried]],
        if_false: Callable[[], Iterable[Carried]],
    ) -> list[Carried]:
        """If the condition is known, only its branch is built."""
        branches = self._region(if_true), self._region(if_false)
        return list(map(self._carried, _core.builder_if(self._handle, condition.handle, *branches)))

    def loop(
        self, condition: Value, initial: Iterable[Carried], body: Callable[..., Iterable[Carried]]
    ) -> list[Carried]:
        """`body(*carried)` gives whether to go on, the next values, and any tensors to stack.

        It is called again for each size that a trip turns out to change.
        """
        made = _core.builder_while(
            self._handle, condition.handle, _value_handles(initial), self._region(body)
        )
        return list(map(self._carried, made))

    def repeat(
        self, count: Size, initial: Sequence[Value], body: Callable[..., Iterable[Value]]
    ) -> list[Value]:
        """As `loop`, for `body(trip, *carried)`, which gives no condition."""

        def trip(counter: Value, *carried: Value) -> list[Value]:
            following = counter + 1
            return [following < count, following, *body(self.read(counter), *carried)]

        zero = self.scalar(0, torch.int64)
        results = list(map(tensor_of, self.loop(zero < count, [zero, *initial], trip)[1:]))
        trips = self.formula("max(a, 0)", count)
        stacks = [stack.reshape([trips, *stack.shape[1:]]) for stack in results[len(initial) :]]
        return [*results[: len(initial)], *stacks]
