"""Running an executable on PyTorch's tensors, from any thread."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from torch import Tensor, get_num_threads
from torch._C import _from_dlpack, _to_dlpack

from tvmb._core import Function
from tvmb._executable import Executable, VirtualMachine
from tvmb._tuning import active_records


def picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """As `itemgetter`, but it gives a sequence for any number of positions."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class Machines:
    """A VM for each call that is under way. `positions` says which arguments are the inputs."""

    def __init__(self, executable: Executable, positions: Sequence[int]) -> None:
        self.executable = executable
        self._pick = picker(positions)
        self._nothing = (None,) * len(positions)
        self._idle: list[tuple[object, VirtualMachine, Function]] = []

    def _take(self) -> tuple[object, VirtualMachine, Function]:
        settings = get_num_threads(), active_records()
        try:
            while (machine := self._idle.pop())[0] != settings:
                pass
        except IndexError:
            vm = VirtualMachine(self.executable, threads=settings[0])
            return settings, vm, vm["main"]
        return machine

    def run(self, args: Sequence[Any]) -> list[Tensor]:
        # Capsules cross several times faster than tensors, whose protocol is written in Python.
        inputs = [_to_dlpack(x) if isinstance(x, Tensor) else x for x in self._pick(args)]
        _, vm, main = machine = self._take()
        try:
            results = main(*inputs)
        finally:
            vm.set_input("main", *self._nothing)  # or it would keep the caller's tensors alive
            self._idle.append(machine)
        if type(results) is not tuple:
            return [_from_dlpack(results.__dlpack__())]
        return [_from_dlpack(result.__dlpack__()) for result in results]
