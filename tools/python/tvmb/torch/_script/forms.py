"""Forms: the types under which values pass through branches, loops and run-time lists.

`describe` gives the form of one value, and `join` the narrowest that covers two. What every path
agrees on stays `Known`, and costs nothing at run time.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import torch

from tvmb.torch._operands import scalar_dtype
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.state import ComplexTensor, Tensor, Unusable
from tvmb.torch._values import Dim, Number, Value, ValueList

# ---- Values, beside Python's own and those of `state` ----


@dataclass(frozen=True)
class Never:
    """No value: what a variable holds on a path that cannot use it. It is its own form."""


NEVER = Never()


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional that only a run can tell from None."""

    present: Value
    value: Any


@dataclass(frozen=True, eq=False)
class OneOf:
    """One of two tensors that differ in dtype or rank. An operator on it is built for each."""

    form: "OneOfForm"
    is_first: Value
    first: Tensor
    second: Tensor


@dataclass(frozen=True, eq=False)
class RunList:
    """The content of a list whose length only a run can tell: a column for each graph value in an
    item. `items` stands for all the cells in it."""

    item: "Form"
    columns: tuple[ValueList, ...]
    items: Cell


@dataclass(frozen=True, eq=False)
class Message:
    """A string with parts that only a run can tell. It serves only to raise an exception."""

    text: str

    def __str__(self) -> str:
        return self.text


class Attributes(dict[str, Any]):
    """The content of an object."""


# ---- Forms ----


@dataclass(frozen=True, eq=False)
class Known:
    """A constant, or a tensor or container from outside the region. `opened` is its form where
    another path has something else."""

    value: Any
    opened: "Form"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Known):
            return False
        if isinstance(self.value, Tensor | Cell | Message):
            return self.value is other.value
        return repr(self.value) == repr(other.value)  # tells 1 from True and 0.0 from -0.0


@dataclass(frozen=True)
class NumberForm:
    dtype: torch.dtype


@dataclass(frozen=True)
class TensorForm:
    dtype: torch.dtype
    shape: tuple[int | None, ...]
    pooled: bool
    dense: bool

    @property
    def kind(self) -> str:
        return f"{self.dtype} of rank {len(self.shape)}"


@dataclass(frozen=True)
class OneOfForm:
    first: TensorForm
    second: TensorForm

    @property
    def reason(self) -> str:
        """Why it cannot stand where one tensor must."""
        return f"a tensor is {self.first.kind} on one path, and {self.second.kind} on another"


@dataclass(frozen=True)
class StorageForm:
    """The content of a tensor's cell, or a pool."""


@dataclass(frozen=True)
class FixedForm:
    """A tuple, or the content of a list, dict or object, with the same keys on every path."""

    kind: type
    keys: tuple[Any, ...]
    items: tuple["Form", ...]


@dataclass(frozen=True)
class OptionalForm:
    inner: "Form"


@dataclass(frozen=True)
class ListForm:
    """The content of a run-time list. `inner` is an item's form."""

    inner: "Form"


@dataclass(frozen=True)
class ContainerForm:
    """A list, dict or object that is passed by value. `inner` is its content's form."""

    inner: "Form"


_Wrapper: TypeAlias = OptionalForm | ListForm | ContainerForm
_Tensors: TypeAlias = TensorForm | OneOfForm
Form: TypeAlias = (
    Never | Unusable | Known | NumberForm | StorageForm | FixedForm | _Tensors | _Wrapper
)

_KINDS = Unusable("a value is of one type on one path, and of another on another")
_KEYS = Unusable("a dict has other keys, or has them in another order, on another path")
_NOT_DATA = Unusable("only a run can tell which string, device or module this is")
_NESTED = Unusable("a list of run-time length holds other such lists")


def describe(value: Any, contents: Mapping[Cell, Any], depth: int) -> Form:
    """The form of a value or a cell's content, as it leaves a region that lies within `depth`."""
    match value:
        case Never() | Unusable():
            return value
        case Dim() | Number():
            return NumberForm(scalar_dtype(value))
        case bool() | int() | float():
            return Known(value, NumberForm(scalar_dtype(value)))
        case ComplexTensor():
            return Unusable("a complex tensor cannot pass through a branch, a loop or its list")
        case Value():
            return StorageForm()
        case Maybe():
            return OptionalForm(describe(value.value, contents, depth))
        case OneOf():
            return value.form
        case RunList():
            return ListForm(value.item)
        case tuple() | list() | dict():
            items = value if isinstance(value, dict) else dict(enumerate(value))
            forms = (describe(item, contents, depth) for item in items.values())
            return FixedForm(type(value), tuple(items), tuple(forms))
        case Tensor():
            shape = tuple(size if isinstance(size, int) else None for size in value.shape)
            opened: Form = TensorForm(value.dtype, shape, value.cell.pooled, value.dense)
        case Cell() if value.persistent and isinstance(contents[value], Attributes):
            opened = _NOT_DATA
        case Cell():
            opened = ContainerForm(describe(contents[value], contents, depth))
        case _:
            return Known(value, _NOT_DATA)
    return Known(value, opened) if value.depth <= depth else opened


def parts(form: Form) -> Iterator[Form]:
    """Itself, and the forms within it."""
    yield form
    if isinstance(form, FixedForm):
        for item in form.items:
            yield from parts(item)
    elif isinstance(form, _Wrapper):
        yield from parts(form.inner)


def column_forms(item: Form) -> list[Form]:
    """The parts of a list's item that are one graph value each."""
    return [
        part for part in parts(item) if isinstance(part, NumberForm | TensorForm | OptionalForm)
    ]


def forget(form: Form) -> Form:
    """Leaves only what a run passes, so nothing that belongs to one translation."""
    if isinstance(form, FixedForm):
        return replace(form, items=tuple(map(forget, form.items)))
    if isinstance(form, _Wrapper):
        return replace(form, inner=forget(form.inner))
    return NEVER if isinstance(form, Known) else form


# ---- Joining ----


def _as_item(form: Form) -> Form:
    """Widens it to cover what later insertions will most likely bring."""
    match form:
        case Known(_, opened) if not isinstance(opened, Unusable):
            return _as_item(opened)
        case TensorForm():
            return replace(form, shape=(None,) * len(form.shape))
        case OneOfForm():
            return Unusable(form.reason)
        case FixedForm():
            return replace(form, items=tuple(map(_as_item, form.items)))
        case OptionalForm() | ContainerForm():
            return replace(form, inner=_as_item(form.inner))
    return _NESTED if isinstance(form, ListForm) else form


def list_of(items: Iterable[Form]) -> ListForm | Unusable:
    """Its columns tell its length, so it must have one."""
    item = _as_item(reduce(join, [NEVER, *items]))
    if column_forms(item):
        return ListForm(item)
    reason = item.reason if isinstance(item, Unusable) else "they hold no tensors or numbers"
    return Unusable(f"a run cannot add to or choose among the items of this list: {reason}")


def _list_items(form: Form) -> tuple[Form, ...] | None:
    if isinstance(form, ListForm):
        return (form.inner,)
    return form.items if isinstance(form, FixedForm) and form.kind is list else None


def _join_alike(first: TensorForm, second: TensorForm) -> TensorForm:
    shape = tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True))
    pooled, dense = first.pooled or second.pooled, first.dense and second.dense
    return TensorForm(first.dtype, shape, pooled, dense)


def _join_tensors(*forms: _Tensors) -> Form:
    by_kind: dict[str, TensorForm] = {}
    for form in forms:
        for each in (form.first, form.second) if isinstance(form, OneOfForm) else (form,):
            by_kind[each.kind] = _join_alike(by_kind.get(each.kind, each), each)
    first, *others = (by_kind[kind] for kind in sorted(by_kind))
    if not others:
        return first
    either = OneOfForm(first, others[0])
    return either if len(others) == 1 else Unusable(either.reason)


def _when_present(form: Form) -> Form:
    if isinstance(form, Known) and form.value is None:
        return NEVER
    return form.inner if isinstance(form, OptionalForm) else form


def _join_opened(first: Form, second: Form) -> Form:
    match first, second:
        case (Unusable() as problem, _) | (_, Unusable() as problem):
            return problem
        case TensorForm() | OneOfForm(), TensorForm() | OneOfForm():
            return _join_tensors(first, second)
        case ContainerForm(), ContainerForm():
            return ContainerForm(join(first.inner, second.inner))
        case FixedForm(), FixedForm() if (first.kind, first.keys) == (second.kind, second.keys):
            return replace(first, items=tuple(map(join, first.items, second.items)))
        case FixedForm(), FixedForm() if first.kind is dict:
            return _KEYS
    items, others = _list_items(first), _list_items(second)
    if items is not None and others is not None:
        return list_of([*items, *others])
    return first if first == second else _KINDS


def join(first: Form, second: Form) -> Form:
    if isinstance(first, Never) or isinstance(second, Never):
        return second if isinstance(first, Never) else first
    if isinstance(first, Known) and isinstance(second, Known) and first == second:
        return Known(first.value, join(first.opened, second.opened))
    if _when_present(first) is not first or _when_present(second) is not second:
        return OptionalForm(join(_when_present(first), _when_present(second)))
    opened = (form.opened if isinstance(form, Known) else form for form in (first, second))
    return _join_opened(*opened)
