"""Tuning records, and the blocks within which they apply."""

import hashlib
from contextvars import ContextVar
from typing import Self

from tvmb import _core
from tvmb._paths import Path, encode_path


def _digest_of(path: Path) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").digest()


class TuningRecords:
    """The records of files that `tvmb tune` or `VirtualMachine.tune` wrote.

    The files are read at once, and again when a block is entered within another.

    Within `with TuningRecords(path):` they apply to each executable that is compiled, each VM that
    is made, and each call through torch.compile. Blocks nest, and the cheapest record wins.
    """

    __slots__ = ("_digests", "_handle", "_paths")

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._handle = _core.tuning_load(tuple(map(encode_path, paths)))
        self._digests = tuple(map(_digest_of, paths))  # for the cache of executables

    def __enter__(self) -> Self:
        outer = active_records()
        merged = TuningRecords(*outer._paths, *self._paths) if outer else self
        _blocks.set((*_blocks.get(), merged))
        return self

    def __exit__(self, *exception: object) -> None:
        _blocks.set(_blocks.get()[:-1])


_blocks: ContextVar[tuple[TuningRecords, ...]] = ContextVar("tvmb.tuning", default=())


def active_records() -> TuningRecords | None:
    blocks = _blocks.get()
    return blocks[-1] if blocks else None


def records_for(tuning: TuningRecords | Path | None) -> TuningRecords | None:
    """What a `tuning` argument stands for."""
    if tuning is None:
        return active_records()
    return tuning if isinstance(tuning, TuningRecords) else TuningRecords(tuning)
