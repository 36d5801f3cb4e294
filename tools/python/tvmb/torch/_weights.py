"""Keeping a model's weights compiled into its executable, for as long as they stay the same.

A graph is lowered once, with its weights as inputs. Binding them lets the compiler pack and fold
them, but costs a compilation and a copy. So weights that keep changing are left as inputs.
"""

import ctypes
import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch._C import _to_dlpack

from tvmb._compile import compile
from tvmb._module import Module
from tvmb._tuning import TuningRecords
from tvmb.torch._machines import Machines, picker
from tvmb.torch._overlaps import extent_of

# Binding takes about as long as a hundred calls of a small encoder.
SETTLED_CALLS = 256  # weights that last for this many calls are worth binding
EXCLUDING_BINDINGS = 3  # from this many in quick succession, what changed is left as inputs
MOST_BINDINGS = 6  # and from this many, every weight is
MOST_MODELS = 64  # for one graph, which may serve each layer of a large model
MOST_FLEETING_MODELS = 4  # once this many have died unsettled, a new one must settle first
SAMPLE_BYTES = 64  # one cache line of each weight

_UNTUNED = TuningRecords()  # a block's records go to its VMs, so that they end with it
_address_of = Tensor.data_ptr
_version_of = attrgetter("_version")


def _sample_of(tensor: Tensor) -> Any:
    """A live view of some bytes in the middle, which does not keep them alive."""
    extent = extent_of(tensor)
    count = min(SAMPLE_BYTES, len(extent))
    return (ctypes.c_char * count).from_address(extent.start + (len(extent) - count) // 2)


class _Snapshot:
    """Enough about some of a call's arguments to tell that a later call has the same.

    Batch norms and fused optimisers write without counting a version. They change every element,
    so a sample shows it.
    """

    def __init__(self, args: Sequence[Any], positions: Collection[int]) -> None:
        self.positions = sorted(positions)
        self._pick = picker(self.positions)
        tensors = self._pick(args)
        self._addresses = list(map(_address_of, tensors))
        self._versions = list(map(_version_of, tensors))
        # An address names a tensor only while its storage lives.
        self._freed: list[object] = []
        self._storages = [weakref.ref(x.untyped_storage(), self._freed.append) for x in tensors]
        self._samples = list(map(_sample_of, tensors))
        self._sampled = list(map(bytes, self._samples))
        self._joined = b"".join(self._sampled)

    def matches(self, args: Sequence[Any]) -> bool:
        tensors = self._pick(args)
        try:
            return (
                list(map(_address_of, tensors)) == self._addresses
                and list(map(_version_of, tensors)) == self._versions
                and not self._freed
                and b"".join(self._samples) == self._joined
            )
        except RuntimeError:  # an inference tensor has taken a weight's place
            return False

    def changed(self, args: Sequence[Any]) -> set[int]:
        """After a write that counted no version, that may be any of them."""
        changed = set()
        for index, tensor in enumerate(self._pick(args)):
            if (
                tensor.is_inference()
                or tensor.untyped_storage() is not self._storages[index]()
                or tensor.data_ptr() != self._addresses[index]
                or tensor._version != self._versions[index]
            ):
                changed.add(self.positions[index])
            elif bytes(self._samples[index]) != self._sampled[index]:
                return set(self.positions)
        return changed


@dataclass
class _Model:
    """One set of weights, and what runs it."""

    anchor: "weakref.ref[Tensor]"
    machines: Machines
    bound: _Snapshot
    restless: _Snapshot  # the weights that are left as inputs until they settle
    bindings: int  # in quick succession
    calls: int = 0


class BoundFunction:
    """Runs a module's function on a graph's arguments, binding those at `weights`.

    Dynamo uses one graph for every instance of a class. An instance is known by its anchor, the
    largest weight, and is forgotten when that dies.
    """

    def __init__(
        self,
        module: Module,
        names: Mapping[int, str],
        weights: Sequence[int],
        opt_level: int,
        device: torch.device,
    ) -> None:
        """`names` has the position of each input, in order. `weights` begins with the anchor."""
        self._module = module
        self._names = names
        self._weights = weights
        self._opt_level = opt_level
        self._device = device
        self._lock = threading.RLock()
        self._models: dict[int, _Model] = {}
        self._fleeting = 0
        _functions.add(self)

    def __call__(self, *args: Any) -> list[Tensor]:
        return self.machines_for(args).run(args)

    def machines_for(self, args: Sequence[Any]) -> Machines:
        """Only the weights among the arguments are looked at."""
        if not self._weights:
            return self._unbound
        model = self._models.get(id(args[self._weights[0]]))
        if model is None or not model.bound.matches(args):
            return self._renew(args)
        model.calls += 1
        if model.restless.positions and model.calls >= SETTLED_CALLS:
            return self._review(model, args)
        return model.machines

    def forget(self) -> None:
        with self._lock:
            self._models.clear()
            self._fleeting = 0

    @cached_property
    def _unbound(self) -> Machines:
        return self._machines(self._module, list(self._names))

    def _renew(self, args: Sequence[Any]) -> Machines:
        with self._lock:
            model = self._models.get(id(args[self._weights[0]]))
            if model is None:
                if len(self._models) >= MOST_MODELS:
                    return self._unbound
                wary = self._fleeting >= MOST_FLEETING_MODELS
                return self._bind(args, self._weights if wary else (), 1)
            if model.bound.matches(args):  # another thread was first
                return model.machines
            bindings = model.bindings + 1 if model.calls < SETTLED_CALLS else 1
            restless = set(model.restless.positions)
            if bindings >= EXCLUDING_BINDINGS:
                restless |= model.bound.changed(args)
            return self._bind(
                args, restless if bindings < MOST_BINDINGS else self._weights, bindings
            )

    def _review(self, model: _Model, args: Sequence[Any]) -> Machines:
        """Binds the restless weights that have settled. One more change excludes them again."""
        with self._lock:
            restless = model.restless.changed(args)
            if len(restless) < len(model.restless.positions):
                return self._bind(args, restless, EXCLUDING_BINDINGS - 1)
            model.restless, model.calls = _Snapshot(args, _versioned(args, restless)), 0
            return model.machines

    def _bind(self, args: Sequence[Any], restless: Collection[int], bindings: int) -> Machines:
        versioned = _versioned(args, self._weights)
        bound = _Snapshot(args, versioned.difference(restless))
        machines = self._compile(args, bound.positions) if bound.positions else self._unbound
        anchor = args[self._weights[0]]
        self._models[id(anchor)] = _Model(
            weakref.ref(anchor, _mourner(self, id(anchor))),
            machines,
            bound,
            _Snapshot(args, versioned.intersection(restless)),
            bindings,
        )
        return machines

    def _compile(self, args: Sequence[Any], bound: Collection[int]) -> Machines:
        constants = {self._names[position]: _to_dlpack(args[position]) for position in bound}
        inputs = [at for at, name in self._names.items() if name not in constants]
        return self._machines(self._module.bind(**constants), inputs)

    def _machines(self, module: Module, inputs: Sequence[int]) -> Machines:
        # PyTorch hands back tensors of its own, which cannot be appended to.
        executable = compile(
            module, opt_level=self._opt_level, tuning=_UNTUNED, disabled_passes=["grow-caches"]
        )
        return Machines(executable, inputs, self._device)

    def drop(self, key: int) -> None:
        model = self._models.pop(key, None)
        if model is not None:
            self._fleeting = self._fleeting + 1 if model.calls < SETTLED_CALLS else 0


def _versioned(args: Sequence[Any], positions: Collection[int]) -> set[int]:
    """A tensor made in inference mode has no version, so nothing would show a write to it."""
    return {position for position in positions if not args[position].is_inference()}


def _mourner(function: BoundFunction, key: int) -> Any:
    """The callback for an anchor's death. It makes no cycle, which would delay freeing weights."""
    drop = weakref.WeakMethod(function.drop)
    return lambda _: (method := drop()) and method(key)


_functions: "weakref.WeakSet[BoundFunction]" = weakref.WeakSet()


def refresh() -> None:
    """Makes every model under torch.compile read its weights again at its next call.

    Call this after a write that PyTorch does not count, as through `.data` or a NumPy array.
    """
    for function in list(_functions):
        function.forget()
