"""Models as graphs, and the front ends in C that read them."""

import enum
import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, TypeAlias, Unpack, runtime_checkable
from weakref import WeakValueDictionary

from tvmb import _core
from tvmb._core import Tensor
from tvmb._error import Error
from tvmb._executable import Executable
from tvmb._kernels import registry_key
from tvmb._passes import PassOptions, encode_options
from tvmb._paths import Bytes, Path, encode_path, encode_source
from tvmb._tuning import TuningRecords

Shapes: TypeAlias = Mapping[str, str | Sequence[int | str | None]]


class _Format(enum.IntEnum):
    """tvmb_format"""

    DETECT = 0
    JSON = 1
    ONNX = 2
    STABLEHLO = 3


@runtime_checkable
class ModelProto(Protocol):
    """An onnx.ModelProto, recognised without importing onnx."""

    @property
    def opset_import(self) -> object: ...
    def SerializeToString(self) -> bytes: ...  # noqa: N802


# Held weakly, so that the cache never keeps a model's weights alive.
_executables: WeakValueDictionary[object, Executable] = WeakValueDictionary()


class Module:
    """A model as a graph, from a front end such as `from_onnx`. Its methods never change it.

    `str` gives the readable form. `==` and `hash` go by structure, whatever values are called.
    """

    __slots__ = ("_handle", "_lock", "_registry")

    def __init__(self, handle: "_core._ModuleHandle", parent: "Module | None" = None) -> None:
        self._handle = handle
        self._lock = threading.RLock()
        self._registry: object = parent._registry if parent else registry_key()

    def save(self, path: Path) -> None:
        """Writes the JSON form. Large weights go to a .safetensors file beside it."""
        with self._lock:
            _core.module_save(self._handle, encode_path(path))

    def bind(self, function: str = "main", /, **constants: object) -> "Module":
        """A module in which the named inputs are constants. The values are copied."""
        with self._lock:
            return Module(_core.module_bind(self._handle, function, tuple(constants.items())), self)

    def optimize(self, opt_level: int = 2, **options: Unpack[PassOptions]) -> "Module":
        """The module that `compile` would generate code from, given the same options."""
        with self._lock:
            handle = _core.module_optimize(self._handle, opt_level, *encode_options(options), None)
        return Module(handle, self)

    def _compile(
        self, opt_level: int, options: PassOptions, records: TuningRecords | None
    ) -> Executable:
        """Callbacks expect to be called, so a compilation that has any goes past the cache."""
        weights, passes, disabled, *callbacks = encoded = encode_options(options)
        with self._lock:
            key = (
                _core.module_hash(self._handle, True),
                self._registry,
                opt_level,
                weights,
                passes,
                frozenset(disabled),
                records._digests if records else (),
            )
            cache = _executables if callbacks == [None, None] else WeakValueDictionary()
            if (executable := cache.get(key)) is None:
                tuning = records._handle if records else None
                handle = _core.module_compile(self._handle, opt_level, *encoded, tuning)
                executable = cache[key] = Executable(handle)
        return executable

    def __hash__(self) -> int:
        with self._lock:
            return _core.module_hash(self._handle, False)

    def __str__(self) -> str:
        with self._lock:
            return _core.module_print(self._handle)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Module):
            return NotImplemented
        if other is self:
            return True
        first, second = sorted((self, other), key=id)
        with first._lock, second._lock:
            return _core.module_equal(self._handle, other._handle)


def combine(modules: Mapping[str, Module]) -> Module:
    """One module, in which each of these has its `main` under its own name."""
    if not modules:
        raise Error("there is no model to compile")
    first, *others = parts = list(modules.values())
    if any(other._registry != first._registry for other in others):
        raise Error("these models were read with different plug-ins; load all of those first")
    with ExitStack() as locks:
        for part in sorted(parts, key=id):
            locks.enter_context(part._lock)
        handles = tuple(part._handle for part in parts)
        return Module(_core.module_combine(tuple(modules), handles), first)


def _shape_override(name: str, shape: str | Sequence[int | str | None]) -> "_core._Override":
    return name, shape if isinstance(shape, str) else ",".join(map(str, shape)), None, None


def _value_override(name: str, value: object) -> "_core._Override":
    """Python numbers go as text, which the front end reads in the input's dtype."""
    if isinstance(value, bool | int | float | list | tuple):
        return name, None, re.sub(r"-?Infinity|NaN", _quote_special, json.dumps(value)), None
    return name, None, None, Tensor(value)


def _quote_special(number: re.Match[str]) -> str:
    return f'"{float(number[0])}"'


def output_names(outputs: Sequence[str] | None) -> tuple[str, ...]:
    """A front end's `outputs`, of which there may be none, or one as a bare string."""
    return (outputs,) if isinstance(outputs, str) else tuple(outputs or ())


def _read(
    model: Path | Bytes | ModelProto,
    format: _Format,
    shapes: Shapes | None = None,
    bind: Mapping[str, object] | None = None,
    directory: Path | None = None,
    outputs: Sequence[str] | None = None,
) -> Module:
    if isinstance(model, ModelProto):
        model = model.SerializeToString()
    if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"expected a path, bytes or an onnx.ModelProto, got {type(model).__name__}")
    overrides = [_shape_override(*item) for item in (shapes or {}).items()]
    overrides += [_value_override(*item) for item in (bind or {}).items()]
    folder = encode_path(directory or "")
    return Module(
        _core.module_read(
            *encode_source(model), format, folder, tuple(overrides), output_names(outputs)
        )
    )


def from_onnx(
    model: Path | Bytes | ModelProto,
    *,
    shapes: Shapes | None = None,
    bind: Mapping[str, object] | None = None,
    directory: Path | None = None,
    outputs: Sequence[str] | None = None,
) -> Module:
    """Reads an ONNX model.

    `shapes` replaces the sizes that inputs declare, as in `{"x": ["batch", 3, 224, 224]}`. `bind`
    makes inputs constant. `directory` holds the external data, if that is not beside the model.
    `outputs` names values or nodes, whose results are returned in place of the model's own.
    """
    return _read(model, _Format.ONNX, shapes, bind, directory, outputs)


def from_json(
    graph: Path | Bytes | Mapping[str, Any],
    *,
    shapes: Shapes | None = None,
    bind: Mapping[str, object] | None = None,
    directory: Path | None = None,
    outputs: Sequence[str] | None = None,
) -> Module:
    """Reads a graph in the JSON form: a path, its text or a dict. Options are as for ONNX."""
    if isinstance(graph, Mapping):
        graph = json.dumps(graph)
    if isinstance(graph, str) and graph.removeprefix("\ufeff").lstrip().startswith("{"):
        graph = graph.encode()
    return _read(graph, _Format.JSON, shapes, bind, directory, outputs)


def read_any(model: Path | Bytes | ModelProto) -> Module:
    """Tells the format from the content."""
    return _read(model, _Format.DETECT)
