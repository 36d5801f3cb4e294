"""The memory of the program being translated, which gives PyTorch's in-place meaning.

A tensor is a cell and a chain of views. The cell holds a graph value, which each write replaces.
A pooled cell holds addresses instead: positions in a pool, one long vector for each dtype, so that
every copy of them sees a write. `aliasing` says which tensors need that. A list, a dict or an
object is a cell too, whose content is replaced and never changed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from tvmb._error import Error
from tvmb.torch._builder import DTYPES, Builder
from tvmb.torch._script.aliasing import Cell, Define, Log, Read, Role, Write
from tvmb.torch._script.program import Node
from tvmb.torch._values import Complex, Size, Value


class RaisedError(Exception):
    """The program raises an exception wherever it comes this way."""


class RetryError(Exception):
    """What has been built must be built again, with something that has just been learnt."""


@dataclass
class Lessons:
    """What earlier translations of the same program found out."""

    pooled: set[object] = field(default_factory=set)  # sites whose tensors go by address
    assigned: set[str] = field(default_factory=set)  # attributes that the program sets
    expanded: dict[object, Error] = field(default_factory=dict)  # loops, and why they cannot stay
    sizes: dict[str, int] = field(default_factory=dict)  # symbols that weights fix


@dataclass(frozen=True)
class Unusable:
    """Stands for a value that a graph cannot hold. Only using it is an error."""

    reason: str = field(compare=False)


def usable(value: Any) -> Any:
    if isinstance(value, Unusable):
        raise Error(value.reason, "unsupported")
    return value


@dataclass(frozen=True)
class View:
    """`scatter(whole, part)` gives the whole, with the part in place of `apply(whole)`."""

    apply: Callable[[Value], Value]
    scatter: Callable[[Value, Value], Value]
    keeps_dense: bool


@dataclass(eq=False)
class Tensor:
    """One object for each of PyTorch's, so an in-place operator gives back the one that it got."""

    cell: Cell
    views: tuple[View, ...]
    dtype: torch.dtype
    depth: int  # of the region that made it
    first_content: Value  # of the cell, when this was made
    first_value: Value  # what the views made of that
    shared: bool = False  # other objects stand for the same one of PyTorch's

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.first_value.shape

    @property
    def rank(self) -> int:
        return self.first_value.rank

    @property
    def dense(self) -> bool:
        return self.cell.dense and all(view.keeps_dense for view in self.views)


@dataclass(frozen=True, eq=False)
class ComplexTensor:
    """It is never written. Its cell tells `aliasing` which real tensors it may be a view of."""

    cell: Cell
    value: Complex
    dense = False

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.value.real.shape

    @property
    def rank(self) -> int:
        return self.value.real.rank


def put_flat(vector: Value, positions: Value, values: Value) -> Value:
    indices, updates = positions.reshape([positions.count(), 1]), values.flatten(0, values.rank)
    return vector.builder.op("put_nd", vector, indices, updates)


class State:
    def __init__(self, b: Builder, lessons: Lessons) -> None:
        self.b = b
        self.lessons = lessons
        self.contents: dict[Cell, Any] = {}
        self.log: Log = []
        self.depth = 0
        self.site: object = None
        self.example_sizes: dict[Size, int] = {}  # of the inputs' symbols
        self.layouts: dict[object, Any] = {}  # what each branch passed on when it was last built
        self._pools = {dtype: Cell(Role.COPY, None, 0) for dtype in DTYPES if lessons.pooled}
        for dtype, pool in self._pools.items():
            self.contents[pool] = b.full([0], 0, dtype)

    @property
    def node(self) -> Node:
        assert isinstance(self.site, Node)
        return self.site

    @contextmanager
    def region(self) -> Iterator[None]:
        """What happens within is forgotten afterwards."""
        outer = self.contents, self.log, self.depth, self.site
        self.contents, self.log, self.depth = dict(self.contents), [], self.depth + 1
        try:
            yield
        finally:
            self.contents, self.log, self.depth, self.site = outer

    def cell(self, role: Role, content: Any, *, pooled: bool = False, dense: bool = False) -> Cell:
        """The caller logs what it is a copy of."""
        cell = Cell(role, self.site, self.depth, pooled, dense)
        self.contents[cell] = content
        return cell

    def summary(self) -> Cell:
        """Stands for the items of a run-time list, and has no content."""
        return Cell(Role.COPY, self.site, self.depth)

    def define(self, cell: Cell, sources: Sequence[Cell] = ()) -> Cell:
        self.log.append(Define({cell: sources}))
        return cell

    # ---- Lists, dicts and objects ----

    def container(self, content: Any) -> Cell:
        return self.define(self.cell(Role.CONTAINER, content))

    def load(self, container: Cell) -> Any:
        self.log.append(Read(container))
        return usable(self.contents[container])

    def store(self, container: Cell, content: Any) -> None:
        self.log.append(Write(container, self.site))
        self.contents[container] = content

    # ---- Tensors ----

    def add_to_pool(self, value: Value) -> Value:
        """Gives the addresses."""
        pool: Value = self.contents[self._pools[value.dtype]]
        longer = self.b.op("concat", pool, value.flatten(0, value.rank), axis=0)
        self.contents[self._pools[value.dtype]] = longer
        return (self.b.iota(value.count()) + pool.shape[0]).reshape(value.shape)

    def whole(self, cell: Cell, dtype: torch.dtype) -> Tensor:
        return Tensor(cell, (), dtype, self.depth, self.contents[cell], self.contents[cell])

    def allocate(self, value: Value, *, dense: bool) -> Tensor:
        pooled = self.site in self.lessons.pooled
        content = self.add_to_pool(value) if pooled else value
        cell = self.cell(Role.STORAGE, content, pooled=pooled, dense=dense)
        return self.whole(self.define(cell), value.dtype)

    def view(self, tensor: Tensor, view: View) -> Tensor:
        content, value = self.contents[tensor.cell], view.apply(self.raw(tensor))
        return Tensor(tensor.cell, (*tensor.views, view), tensor.dtype, self.depth, content, value)

    def raw(self, tensor: Tensor) -> Value:
        """Its elements, or their addresses."""
        if self.contents[tensor.cell] is tensor.first_content:
            return tensor.first_value
        return self._wholes(tensor.cell, tensor.views)[-1]

    def _wholes(self, cell: Cell, views: Sequence[View]) -> list[Value]:
        """The content, and then what each view makes of the one before."""
        wholes: list[Value] = [self.contents[cell]]
        for view in views:
            wholes.append(view.apply(wholes[-1]))
        return wholes

    def read(self, tensor: Tensor) -> Value:
        self.log.append(Read(tensor.cell))
        if not tensor.cell.pooled:
            return self.raw(tensor)
        return self.b.op("take", self.contents[self._pools[tensor.dtype]], self.raw(tensor))

    def write(self, tensor: Tensor, value: Value) -> None:
        """The value has the tensor's dtype and shape."""
        self.log.append(Write(tensor.cell, self.site))
        if tensor.cell.pooled:
            pool = self._pools[tensor.dtype]
            self.contents[pool] = put_flat(self.contents[pool], self.raw(tensor), value)
            return
        wholes = self._wholes(tensor.cell, tensor.views[:-1])
        for view, whole in zip(reversed(tensor.views), reversed(wholes), strict=False):
            value = view.scatter(whole, value)
        self.contents[tensor.cell] = value
