"""Branches and loops over the program's values and memory.

A region passes on its results and the cells that it changes, under a layout that covers every
path. The builder wants one path's results before it sees the next, so a region is built with the
layout known so far, and built again if that turns out too narrow.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

import torch

from tvmb._error import Error
from tvmb.torch._aten.scalars import number_of
from tvmb.torch._script.aliasing import Cell, Either, Log, Repeat
from tvmb.torch._script.forms import (
    NEVER,
    FixedForm,
    Form,
    Never,
    OneOfForm,
    describe,
    forget,
    join,
)
from tvmb.torch._script.packing import Packed, Unpacked
from tvmb.torch._script.state import RaisedError, State
from tvmb.torch._table import lower_call
from tvmb.torch._values import Carried, Dim, Number, Scalar, Size

Path: TypeAlias = Callable[[], Sequence[Any]]
Trip: TypeAlias = Callable[[Sequence[Any]], tuple[Scalar, Sequence[Any]]]


def compute(state: State, function: object, *numbers: Any) -> Any:
    """A Python function of numbers, some of which only a run may be able to tell."""
    return lower_call(state.b, function, numbers, {})


def is_run_time(value: object) -> bool:
    return isinstance(value, Dim | Number)


def both(state: State, first: Scalar, second: Scalar) -> Any:
    if not is_run_time(first):
        return second if first else False
    if not is_run_time(second):
        return first if second else False
    return compute(state, operator.and_, first, second)


def require(state: State, condition: Scalar, message: str, *, expected: bool = True) -> None:
    """The program raises an exception unless the condition is as expected."""
    if is_run_time(condition):
        found = state.b.read(state.b.scalar(condition, torch.bool))
        state.b.check(found, "equal", int(expected), message)
    elif bool(condition) != expected:
        raise RaisedError(message)


# ---- What a region passes on ----


@dataclass(frozen=True)
class _Outcome:
    values: tuple[Any, ...]
    contents: dict[Cell, Any]
    log: Log


@dataclass(frozen=True)
class _Layout:
    """Cells go by position, which stays the same when an enclosing region is built again."""

    values: Form
    cells: dict[int, Form]

    def form(self) -> Form:
        cells = FixedForm(dict, tuple(self.cells), tuple(self.cells.values()))
        return FixedForm(tuple, (0, 1), (self.values, cells))

    def forgotten(self) -> "_Layout":
        return _Layout(forget(self.values), {at: forget(form) for at, form in self.cells.items()})


_NOTHING = _Layout(NEVER, {})


class _Region:
    def __init__(self, state: State) -> None:
        self.state = state
        self._before = dict(state.contents)
        self._cells = list(state.contents)
        self._depth = state.depth

    def outcome(self, values: Sequence[Any]) -> _Outcome:
        return _Outcome(tuple(values), self.state.contents, self.state.log)

    def layout(self, least: _Layout, outcomes: Sequence[_Outcome]) -> _Layout:
        def covering(form: Form, pick: Callable[[_Outcome], Any]) -> Form:
            forms = (describe(pick(each), each.contents, self._depth) for each in outcomes)
            return reduce(join, forms, form)

        cells = {}
        for at, (cell, content) in enumerate(self._before.items()):
            if at in least.cells or any(each.contents[cell] is not content for each in outcomes):
                cells[at] = covering(least.cells.get(at, NEVER), partial(_content, cell))
        return _Layout(covering(least.values, lambda each: each.values), cells)

    def pack(self, layout: _Layout, values: Sequence[Any]) -> Packed:
        contents = {at: self.state.contents[self._cells[at]] for at in layout.cells}
        return Packed(self.state, layout.form(), (values, contents))

    def unpack(self, layout: _Layout, carried: Sequence[Carried]) -> Unpacked:
        unpacked = Unpacked(self.state, layout.form(), carried)
        unpacked.value, contents = unpacked.value
        self.state.contents.update({self._cells[at]: content for at, content in contents.items()})
        return unpacked


def _content(cell: Cell, outcome: _Outcome) -> Any:
    return outcome.contents[cell]


class _TooNarrowError(Exception):
    def __init__(self, layout: _Layout) -> None:
        self.layout = layout


class _DeadEndError(Exception):
    """A path always raises an exception."""

    def __init__(self, message: str, condition: bool) -> None:
        self.message, self.condition = message, condition


def _attempt(path: Callable[[], Any], condition: bool) -> Any:
    """Operands that can never fit are an error only for a run that comes this way."""
    try:
        return path()
    except (RaisedError, Error) as error:
        if isinstance(error, Error) and error.code != "invalid_model":
            raise
        raise _DeadEndError(str(error), condition) from None


# ---- Branches ----


def _build_branch(
    region: _Region, condition: Scalar, paths: dict[bool, Path], layout: _Layout
) -> Sequence[Any]:
    state = region.state
    outcomes: list[_Outcome] = []
    packs: list[Packed] = []

    def fill(taken: bool) -> list[Carried]:
        nonlocal layout
        with state.region():
            outcomes.append(region.outcome(_attempt(paths[taken], taken)))
            needed = region.layout(layout if taken else _NOTHING, outcomes)
            if not taken and needed.forgotten() != layout.forgotten():
                raise _TooNarrowError(needed.forgotten())
            layout = needed
            packs.append(region.pack(layout, outcomes[-1].values))
            return packs[-1].values

    test = state.b.scalar(condition, torch.bool)
    carried = state.b.branch(test, partial(fill, True), partial(fill, False))
    results = region.unpack(layout, carried)
    logs = (
        [*outcome.log, results.copied_from(pack.sources)]
        for outcome, pack in zip(outcomes, packs, strict=True)
    )
    state.log.append(Either(*logs))
    values: Sequence[Any] = results.value
    return values


def _rule_out(state: State, condition: Scalar, path: Path, dead_end: _DeadEndError) -> None:
    """The path is built for its own checks, which come before the exception that ends it."""

    def fail() -> list[Carried]:
        with state.region():
            try:
                _attempt(path, dead_end.condition)
            except _DeadEndError:
                state.b.check(0, "equal", 1, dead_end.message)
        return []

    paths = (fail, list) if dead_end.condition else (list, fail)
    state.b.branch(state.b.scalar(condition, torch.bool), *paths)


def branch(
    state: State, condition: Scalar, if_true: Path, if_false: Path, *, is_plain: bool = True
) -> Sequence[Any]:
    """A plain branch holds no other, so a path of it that raises an exception is just a check."""
    paths = {True: if_true, False: if_false}
    if is_run_time(condition):  # the builder may know better
        condition = number_of(state.b.scalar(condition, torch.bool))
    if not is_run_time(condition):
        return paths[bool(condition)]()
    # Starting from the last layout keeps nested branches from doubling the work at each level.
    site, region = state.site, _Region(state)
    layout = state.layouts.get(site, _NOTHING)
    while True:
        try:
            return _build_branch(region, condition, paths, layout)
        except _TooNarrowError as error:
            layout = state.layouts[site] = error.layout
        except _DeadEndError as error:
            dead_end = error
            break
    state.b.source(str(site))
    if is_plain:
        require(state, condition, dead_end.message, expected=not dead_end.condition)
    else:
        _rule_out(state, condition, paths[dead_end.condition], dead_end)
    return paths[not dead_end.condition]()


# ---- Loops ----


def _build_loop(
    region: _Region, condition: Scalar, start: _Outcome, trip: Trip, layout: _Layout
) -> Sequence[Any]:
    state = region.state
    first = region.pack(layout, start.values)
    log: Log = []

    def body(*carried: Carried) -> list[Carried]:
        with state.region():
            parameters = region.unpack(layout, carried)
            again, values = _attempt(partial(trip, parameters.value), True)
            needed = region.layout(layout, [start, region.outcome(values)])
            if needed != layout:
                raise _TooNarrowError(needed)
            following = region.pack(layout, values)
            turn = Repeat([*state.log, parameters.copied_from(following.sources)])
            log[:] = [parameters.copied_from(first.sources), turn]
            last[:] = [[cell] for cell in parameters.cells]
            return [state.b.scalar(again, torch.bool), *following.values]

    last: list[list[Cell]] = []
    carried = state.b.loop(state.b.scalar(condition, torch.bool), first.values, body)
    results = region.unpack(layout, carried)
    state.log += [*log, results.copied_from(last)]
    values: Sequence[Any] = results.value
    return values


def _retyped(before: _Layout, after: _Layout) -> OneOfForm | None:
    """A carried tensor to which a trip gives another dtype or rank."""
    assert isinstance(before.values, FixedForm)
    assert isinstance(after.values, FixedForm)
    for old, new in zip(before.values.items, after.values.items, strict=True):
        if isinstance(new, OneOfForm) and not isinstance(old, OneOfForm | Never):
            return new
    return None


def loop(
    state: State, condition: Scalar, initial: Sequence[Any], trip: Trip, *, may_peel: bool = True
) -> Sequence[Any]:
    """`trip(values)` gives whether another follows, and the values that it would start with.

    If the first trip settles a tensor's dtype or rank, as when a sum starts from `tensor(0)`, it
    comes before the loop, and a run must make it.
    """
    if not is_run_time(condition) and not condition:
        return initial
    site, region = state.site, _Region(state)
    start = region.outcome(initial)
    layout = region.layout(_NOTHING, [start])
    while True:
        try:
            return _build_loop(region, condition, start, trip, layout)
        except _TooNarrowError as error:
            retyped, layout = _retyped(layout, error.layout), error.layout
        except _DeadEndError as error:
            state.b.source(str(site))
            require(state, condition, error.message, expected=False)
            return initial
        if retyped and may_peel:
            state.b.source(str(site))
            require(state, condition, f"the loop must make a trip, since {retyped.reason}")
            again, values = trip(initial)
            state.site = site
            return loop(state, again, values, trip, may_peel=False)


def repeat(
    state: State, count: Size, initial: Sequence[Any], step: Callable[..., Sequence[Any]]
) -> Sequence[Any]:
    """`step(index, *values)` gives the next values. A fixed count makes no loop."""

    def trip(values: Sequence[Any]) -> tuple[Scalar, Sequence[Any]]:
        following = values[0] + 1
        return compute(state, operator.lt, following, count), [following, *step(*values)]

    if isinstance(count, int):
        return reduce(lambda values, index: step(index, *values), range(count), initial)
    return loop(state, compute(state, operator.lt, 0, count), [0, *initial], trip)[1:]
