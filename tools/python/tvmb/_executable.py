"""Compiled models, and the virtual machine that runs them."""

import functools
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex, SupportsInt

from tvmb import _core
from tvmb._calling import Calling
from tvmb._error import Error, escaped
from tvmb._kernels import KernelRun, kernel_run
from tvmb._paths import Bytes, Path, encode_path, encode_source
from tvmb._pickling import Origin, content_of, header_of, origin_of
from tvmb._structure import read_assumptions, read_structure
from tvmb._timing import Timing, measure
from tvmb._tuning import TuningRecords, records_for


@dataclass(frozen=True)
class Parameter:
    """An input or output. A size that is not fixed is the text of its symbol or formula."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    mutated: bool = False
    has_default: bool = False

    def __str__(self) -> str:
        return escaped(f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]")


@dataclass(frozen=True)
class Signature:
    """What a function takes and returns.

    `assumptions` are the further conditions that a call must meet, such as "batch <= 64".
    """

    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    assumptions: tuple[str, ...] = ()

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        where = f" where {', '.join(self.assumptions)}" if self.assumptions else ""
        return f"({inputs}) -> ({outputs}){escaped(where)}"


def _parameters(rows: "list[_core._Parameter]") -> tuple[Parameter, ...]:
    return tuple(Parameter(name, dtype, tuple(shape), *rest) for name, dtype, shape, *rest in rows)


class Executable:
    """A compiled model, from `compile` or `load`. It is immutable, and threads may share it.

    It pickles as its path while the file that it was loaded from is unchanged, else as its bytes.
    """

    __slots__ = ("__weakref__", "_handle", "_origin")

    def __init__(self, handle: "_core._ExecutableHandle", origin: Origin | None = None) -> None:
        if isinstance(handle, str | bytes | os.PathLike):
            raise TypeError("an Executable comes from tvmb.load or tvmb.compile")
        self._handle = handle
        self._origin = origin

    @property
    def functions(self) -> dict[str, Signature]:
        """The signature of each function, by name."""
        metadata = self.metadata
        return {
            name: Signature(
                _parameters(inputs), _parameters(outputs), read_assumptions(metadata, name)
            )
            for name, inputs, outputs in _core.executable_functions(self._handle)
        }

    @property
    def metadata(self) -> dict[str, str]:
        """The keys and values that the source model carried."""
        return dict(_core.executable_metadata(self._handle))

    def _callings(self) -> dict[str, Calling]:
        """For the functions that have a structure."""
        metadata = self.metadata
        return {
            name: Calling(structure, [row[0] for row in inputs], [row[0] for row in outputs])
            for name, inputs, outputs in _core.executable_functions(self._handle)
            if (structure := read_structure(metadata, name))
        }

    def cpu_ops(self, device: str = "cuda") -> list[str]:
        """The ops that have no kernel for a device, which need not be present, and so would run on
        the CPU."""
        return _core.executable_cpu_ops(self._handle, device)

    def save(self, path: Path) -> None:
        """Writes a .tvmb file. A failure leaves an existing file whole."""
        _core.executable_save(self._handle, encode_path(path))

    def disassemble(self) -> str:
        """The constants and bytecode as text."""
        return _core.executable_disassemble(self._handle)

    def __bytes__(self) -> bytes:
        """What `save` would write."""
        return bytes(content_of(self._handle))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if self._origin and self._origin.is_intact():
            return load_unchanged, tuple(self._origin)
        if int(protocol) < 5:
            return load_in_place, (bytes(self),)
        return load_in_place, (pickle.PickleBuffer(content_of(self._handle)),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        functions = "; ".join(f"{name}{signature}" for name, signature in self.functions.items())
        return f"<tvmb.Executable {escaped(functions)}>"


def load(source: Path | Bytes, *, verify_weights: bool = False) -> Executable:
    """Maps a .tvmb file, or takes its bytes. `verify_weights` checksums the weights too."""
    encoded, is_path = encode_source(source)
    handle = _core.executable_load(encoded, is_path, verify_weights)
    return Executable(handle, origin_of(handle, encoded) if is_path else None)


# Pickles name the next two functions, so they keep their names and their module.


def load_unchanged(path: bytes, header: bytes) -> Executable:
    handle = _core.executable_load(path, True, False)
    if header_of(handle) != header:
        raise Error(f"{os.fsdecode(path)} has changed since it was pickled", "invalid_model")
    return Executable(handle, Origin(path, header))


def load_in_place(content: bytes | memoryview) -> Executable:
    """Bytes that are aligned to 64, such as those in shared memory, are not copied."""
    return Executable(_core.executable_load(content, False, False))


class VirtualMachine(_core.Machine):
    """Runs one executable, for one thread at a time.

    `threads` defaults to as many as the process may use. `memory_limit` bounds the bytes of tensors
    and scratch, and `timeout` the seconds of each invoke. `tuning` adds records to those that the
    executable carries.

    For a `device` such as "cuda:1", `stream` is the address of a CUDA stream to use in place of one
    of the machine's own, and 0 is the default stream. `allow_tf32` lets float32 products round
    their operands, and `graphs` lets runs of calls that repeat be replayed as CUDA graphs.
    """

    __slots__ = ("__weakref__", "_callback", "_executable", "_saved")
    _callback: Callable[..., SupportsInt | None] | None
    _executable: Executable  # which thereby stays in the cache of `compile`
    _saved: dict[str, tuple[str, tuple[object, ...], dict[str, object]]]

    def __new__(
        cls,
        executable: Executable,
        device: str = "cpu",
        threads: int | None = None,
        *,
        memory_limit: int | None = None,
        timeout: float | None = None,
        tuning: TuningRecords | Path | None = None,
        stream: int | None = None,
        allow_tf32: bool = False,
        graphs: bool = True,
    ) -> Self:
        if not isinstance(executable, Executable):
            found = type(executable).__name__
            raise TypeError(f"expected an Executable from tvmb.compile or tvmb.load, got {found}")
        for name, value in (
            ("threads", threads),
            ("memory_limit", memory_limit),
            ("stream", stream),
        ):
            if value is not None and value < 0:
                raise Error(f"{name} is {value}, but cannot be negative")
        callings = executable._callings()
        records = records_for(tuning)
        self = super().__new__(
            cls,
            executable._handle,
            device,
            threads or 0,
            memory_limit or 0,
            callings,
            records._handle if records else None,
            stream,
            allow_tf32,
            graphs,
        )
        self._executable = executable
        self._saved = {}
        for function, calling in callings.items():
            if source := calling.state_function:
                self.invoke(source)
                names = (output.name for output in executable.functions[source].outputs)
                self.set_input(function, **{name: self.get_output(source, name) for name in names})
        self.timeout = timeout
        return self

    def save_function(self, function: str, name: str, /, *inputs: object, **named: object) -> None:
        """Has `vm[name]()` call a function with these arguments, which are not copied."""
        if name in self._executable.functions:
            raise Error(f'the executable already has a function "{name}"')
        if function in self._saved:
            raise Error(f'"{function}" is a saved call, and not a function of the executable')
        _ = self[function]  # which fails if there is none
        self._saved[name] = function, inputs, named

    def _saved_call(self, name: str) -> Callable[..., Any] | None:
        """Made at each use, since a `Function` that the machine kept would keep it alive."""
        if name not in self._saved:
            return None
        function, inputs, named = self._saved[name]
        return functools.partial(self[function], *inputs, **named)

    def time_evaluator(
        self,
        function: str = "main",
        /,
        *,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., Timing]:
        """A function that times this one on the arguments that it is given, or on those bound.

        After one call that is not timed, each of `repeat` results is the mean of `number` invokes,
        or of more if those take less than `min_repeat_ms`.
        """
        if number < 1 or repeat < 1 or not 0 <= min_repeat_ms < float("inf"):
            raise Error("number and repeat must be at least 1, and min_repeat_ms at least 0")
        call = self[function]
        invoked = self._saved[function][0] if function in self._saved else function

        def run(count: int) -> None:
            for _ in range(count):
                self.invoke(invoked)
            self.synchronize()

        def evaluate(*inputs: object, **named: object) -> Timing:
            if inputs or named or invoked != function:
                call(*inputs, **named)
            else:
                self.invoke(function)
            self.synchronize()
            return measure(run, number, repeat, min_repeat_ms / 1000)

        return evaluate

    def set_callback(self, callback: Callable[..., SupportsInt | None] | None, /) -> None:
        """Has each `callback` node of the model call this, with host copies of its operands.

        What it returns is the node's result, and None is 0. An exception stops the invoke.
        """
        if callback is not None and not callable(callback):
            raise TypeError(f"expected a function or None, got {type(callback).__name__}")
        self._enable_callback(callback is not None)
        self._callback = callback

    def _call_back(self, values: list[_core.Tensor]) -> int:
        reply = self._callback(*values) if self._callback is not None else None
        return 0 if reply is None else int(reply)

    def trace(self, function: str = "main", /) -> list[KernelRun]:
        """Invokes a function on its bound inputs, and tells which kernels ran."""
        runs: list[KernelRun] = []
        _core.machine_watch(self, function, lambda row, _: runs.append(kernel_run(row)), False)
        return runs

    def watch(
        self, function: str, observer: Callable[[KernelRun, list[_core.Tensor]], object], /
    ) -> None:
        """Invokes a function on its bound inputs, and calls `observer(run, outputs)` after each
        kernel call. The outputs are copies on the host. An exception stops the invoke.
        """
        _core.machine_watch(
            self, function, lambda row, outputs: observer(kernel_run(row), outputs), True
        )

    def find_nan(self, function: str = "main", /) -> KernelRun | None:
        """Invokes a function on its bound inputs, and gives the first kernel call whose result
        holds a NaN, if any does.
        """
        import numpy as np

        found: list[KernelRun] = []

        def look(run: KernelRun, outputs: list[_core.Tensor]) -> None:
            if not found and any(np.isnan(output.numpy()).any() for output in outputs):
                found.append(run)

        self.watch(function, look)
        return found[0] if found else None

    def tune(self, function: str, path: Path, /, *, samples: int = 7) -> TuningRecords:
        """Times the candidates for each kernel call, over many invokes on the bound inputs.

        The records are added to the file, which is returned as read. This VM does not take them up.
        """
        _core.machine_tune(self, function, encode_path(path), samples)
        return TuningRecords(path)
