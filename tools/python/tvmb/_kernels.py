"""The kernel registry: what it holds, what it would choose from, and adding plug-ins to it."""

import importlib.util
import os
import threading
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tvmb import _core
from tvmb._error import Error
from tvmb._paths import Path, encode_path

_plugins: tuple[bytes, ...] = ()
_plugins_lock = threading.Lock()


def _find_openblas() -> None:
    """Importing the package that holds it would load it, and so start its threads."""
    package = importlib.util.find_spec("scipy_openblas32")
    if package and package.origin:
        folder = package.origin.removesuffix("__init__.py")
        _core.prefer_openblas(os.fsencode(f"{folder}lib/libscipy_openblas.so"))


_find_openblas()


def load_plugin(path: Path) -> None:
    """Adds a shared library's ops and kernels, for the models that are read or loaded from now on.

    Loading one twice does nothing.
    """
    global _plugins
    located = os.path.realpath(encode_path(path))
    with _plugins_lock:
        if located not in _plugins:
            _core.use_plugins((*_plugins, located))
            _plugins = (*_plugins, located)


def registry_key() -> object:
    """Differs whenever a model that is read now might get other kernels."""
    return _plugins, os.environ.get("TVMB_ISA")


@dataclass(frozen=True)
class Kernel:
    """An implementation of an op. `available` says whether this machine can run it."""

    op: str
    name: str
    device: str
    priority: int
    available: bool


def _attribute(name: str, given: str | float | Sequence[int]) -> "_core._Attribute":
    if isinstance(given, str):
        return name, b"", 0.0, given
    if isinstance(given, float):
        return name, b"", given, None
    return name, array("q", given if isinstance(given, Iterable) else [given]).tobytes(), 0.0, None


def kernels(
    op: str | None = None,
    /,
    *operands: object,
    device: str | None = None,
    **attributes: str | float | Sequence[int],
) -> list[Kernel]:
    """The implementations of one op, or of all, by falling priority.

    Given arrays as operands, and the op's attributes, only those that could run that call here,
    on `device` or else the CPU.
    """
    if op is not None and (operands or attributes):
        given = tuple(_attribute(*item) for item in attributes.items())
        rows = _core.candidate_kernels(op, operands, given, device or "cpu")
        return [Kernel(*row) for row in rows]
    listed = [Kernel(*row) for row in _core.all_kernels()]
    chosen = [kernel for kernel in listed if op in (None, kernel.op, kernel.op.partition("@")[0])]
    if not chosen:
        raise Error(f'there is no op "{op}"', "not_found")
    return [kernel for kernel in chosen if device in (None, kernel.device)]


@dataclass(frozen=True)
class KernelRun:
    """A kernel call that has run. `workload` is its key in tuning records.

    `flops` and `bytes` are the op's arithmetic and the size of what it reads and writes.
    """

    op: str
    source: str
    workload: str
    implementation: str
    threads: int
    knobs: dict[str, int]
    seconds: float
    flops: float
    bytes: float


def kernel_run(row: "_core._KernelRun") -> KernelRun:
    return KernelRun(*row[:5], dict(row[5]), *row[6:])
