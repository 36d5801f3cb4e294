"""Taking a value of some form apart into graph values, and making one again from those."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from tvmb.torch._aten.scalars import number_of
from tvmb.torch._builder import Builder
from tvmb.torch._script.aliasing import Cell, Define, Role
from tvmb.torch._script.forms import (
    NEVER,
    ContainerForm,
    FixedForm,
    Form,
    Known,
    ListForm,
    Maybe,
    NumberForm,
    OneOf,
    OneOfForm,
    OptionalForm,
    RunList,
    StorageForm,
    TensorForm,
    column_forms,
)
from tvmb.torch._script.state import State
from tvmb.torch._values import Carried, Size, Value, ValueList, tensor_of, unsupported


def edit_list(b: Builder, op: str, *inputs: Carried, **attributes: Any) -> ValueList:
    (edited,) = b.emit(op, *inputs, **attributes)
    assert isinstance(edited, ValueList)
    return edited


def _column_types(item: Form) -> list[object]:
    return [
        (form.dtype, form.pooled) if isinstance(form, TensorForm) else type(form)
        for form in column_forms(item)
    ]


def require_same_columns(content: RunList, item: Form) -> None:
    """`item` is wider than the form of the list's items."""
    if _column_types(content.item) != _column_types(item):
        raise unsupported("a list of run-time length whose items differ in dtype, rank or type")


class Packed:
    """`sources` has an entry for each cell that unpacking will make. NEVER fits any form."""

    def __init__(self, state: State, form: Form, value: Any) -> None:
        self._state = state
        self.values: list[Carried] = []
        self.sources: list[Sequence[Cell]] = []
        self._add(form, value)

    def cells(self) -> list[Cell]:
        return [cell for sources in self.sources for cell in sources]

    def inserted(self, columns: Iterable[ValueList], position: Size) -> tuple[ValueList, ...]:
        """The columns of a list, with this as one more item."""
        return tuple(
            edit_list(self._state.b, "list_insert", column, value, position=position)
            for column, value in zip(columns, self.values, strict=True)
        )

    def _add(self, form: Form, value: Any) -> None:
        absent = value is NEVER
        match form:
            case NumberForm(dtype):
                self.values.append(self._state.b.scalar(0 if absent else value, dtype))
            case StorageForm():
                self.values.append(value)
            case TensorForm():
                self._add_tensor(form, value)
            case OneOfForm():
                self._add_one_of(form, value)
            case FixedForm(_, keys, items):
                for key, item in zip(keys, items, strict=True):
                    self._add(item, NEVER if absent else value[key])
            case OptionalForm(inner):
                self._add_optional(inner, NEVER if value is None else value)
            case ContainerForm(inner):
                self.sources.append([] if absent else [value])
                self._add(inner, NEVER if absent else self._state.contents[value])
            case ListForm(inner):
                self._add_list(inner, [] if absent else value)

    def _add_tensor(self, form: TensorForm, tensor: Any) -> None:
        self.sources.append([] if tensor is NEVER else [tensor.cell])
        if tensor is not NEVER:
            tensor.shared = True
        if tensor is not NEVER and tensor.cell.pooled == form.pooled:
            self.values.append(self._state.raw(tensor))
            return
        # A tensor that lacks the addresses it needs here has them in the next translation.
        shape = [size or 0 for size in form.shape] if tensor is NEVER else tensor.shape
        self.values.append(self._state.b.full(shape, 0, torch.int64 if form.pooled else form.dtype))

    def _add_one_of(self, form: OneOfForm, value: Any) -> None:
        pair: tuple[Any, Any]
        if isinstance(value, OneOf):
            is_first, pair = value.is_first, (value.first, value.second)
        else:
            wanted = form.first.dtype, len(form.first.shape)
            fits = value is not NEVER and (value.dtype, value.rank) == wanted
            is_first = self._state.b.scalar(fits, torch.bool)
            pair = (value, NEVER) if fits else (NEVER, value)
        self.values.append(is_first)
        self._add_tensor(form.first, pair[0])
        self._add_tensor(form.second, pair[1])

    def _add_optional(self, inner: Form, value: Any) -> None:
        if not isinstance(value, Maybe):
            value = Maybe(self._state.b.scalar(value is not NEVER, torch.bool), value)
        self.values.append(value.present)
        self._add(inner, value.value)

    def _add_list(self, item: Form, content: list[Any] | RunList) -> None:
        if isinstance(content, RunList):
            require_same_columns(content, item)
            self.values += content.columns
            self.sources.append([content.items])
            return
        columns = tuple(
            edit_list(self._state.b, "list_empty", dtype=value.dtype)
            for value in Packed(self._state, item, NEVER).values
        )
        cells = []
        for position, value in enumerate(content):
            packed = Packed(self._state, item, value)
            columns = packed.inserted(columns, position)
            cells += packed.cells()
        self.values += columns
        self.sources.append(cells)


class Unpacked:
    def __init__(self, state: State, form: Form, values: Iterable[Carried]) -> None:
        self._state = state
        self._values = iter(values)
        self.cells: list[Cell] = []
        self.value = self._take(form)

    def copied_from(self, sources: Iterable[Sequence[Cell]]) -> Define:
        return Define(dict(zip(self.cells, sources, strict=True)))

    def _tensor(self) -> Value:
        return tensor_of(next(self._values))

    def _cell(self, role: Role, content: Any, *, pooled: bool = False, dense: bool = False) -> Cell:
        self.cells.append(self._state.cell(role, content, pooled=pooled, dense=dense))
        return self.cells[-1]

    def _take(self, form: Form) -> Any:
        match form:
            case Known(value):
                return value
            case NumberForm():
                return number_of(self._tensor())
            case StorageForm():
                return self._tensor()
            case TensorForm(dtype, _, pooled, dense):
                cell = self._cell(Role.COPY, self._tensor(), pooled=pooled, dense=dense)
                tensor = self._state.whole(cell, dtype)
                tensor.shared = True
                return tensor
            case OneOfForm(first, second):
                return OneOf(form, self._tensor(), self._take(first), self._take(second))
            case FixedForm(kind, keys, items):
                values = list(map(self._take, items))
                return kind(zip(keys, values, strict=True) if issubclass(kind, dict) else values)
            case OptionalForm(inner):
                return Maybe(self._tensor(), self._take(inner))
            case ContainerForm(inner):
                container = self._cell(Role.CONTAINER, None)
                self._state.contents[container] = self._take(inner)
                return container
            case ListForm(item):
                columns: list[Any] = [next(self._values) for _ in column_forms(item)]
                self.cells.append(self._state.summary())
                return RunList(item, tuple(columns), self.cells[-1])
        return form
