"""The optimiser's passes, and a caller's choices among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

from tvmb import _core
from tvmb._error import Error

_WEIGHTS = (None, "f16", "bf16", "int8", "int4")  # as tvmb_weights numbers them


@dataclass(frozen=True)
class Pass:
    """`level` is the lowest `opt_level` at which it runs."""

    name: str
    level: int
    description: str


def passes() -> list[Pass]:
    """Every pass, in the order in which each first runs."""
    return [Pass(*row) for row in _core.passes()]


@dataclass(frozen=True)
class Product:
    """A matrix product, whose right operand is `depth` by `width`. None is a size not fixed."""

    source: str
    depth: int | None
    width: int | None


class PassOptions(TypedDict, total=False):
    """The keywords that `compile` and `Module.optimize` share."""

    weights: Literal["f16", "bf16", "int8", "int4"] | None
    passes: str | Pass | Iterable[str | Pass] | None
    disabled_passes: str | Pass | Iterable[str | Pass] | None
    after_pass: Callable[[str, str], object] | None
    may_combine: Callable[[list[Product]], bool] | None


def _names(given: str | Pass | Iterable[str | Pass]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str | Pass) else given
    return tuple(one.name if isinstance(one, Pass) else one for one in listed)


def _asking(predicate: Callable[[list[Product]], bool]) -> "_core._Predicate":
    def fixed(size: int) -> int | None:
        return None if size < 0 else size

    return lambda rows: predicate([Product(name, *map(fixed, sizes)) for name, *sizes in rows])


def encode_options(options: PassOptions) -> "_core._PassOptions":
    for name in options.keys() - PassOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    chosen, predicate = options.get("passes"), options.get("may_combine")
    if (weights := options.get("weights")) not in _WEIGHTS:
        raise Error(f'weights is {weights!r}, but must be "f16", "bf16", "int8" or "int4"')
    return (
        _WEIGHTS.index(weights),
        None if chosen is None else _names(chosen),
        _names(options.get("disabled_passes") or ()),
        options.get("after_pass"),
        None if predicate is None else _asking(predicate),
    )
