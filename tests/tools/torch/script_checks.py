"""Comparing compiled TorchScript with PyTorch, in results and in what happens to the inputs."""

import copy
import re

import numpy as np
import torch
from torch.utils._pytree import tree_map

import tvmb
from tvmb.torch import from_script


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_same(found, expected, tolerance=1e-5):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()), tolerance)
    elif isinstance(expected, tuple | list):
        assert isinstance(found, list if isinstance(expected, list) else tuple)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif expected is None or isinstance(expected, str):
        assert found == expected
    else:
        found, expected = (
            x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x))
            for x in (found, expected)
        )
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


class Compiled:
    """`model` is scripted here unless it has been, and is the reference as it stands."""

    def __init__(self, model, *example, **options):
        self.model = model
        is_script = isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        self.module = from_script(
            model if is_script else torch.jit.script(model), example, **options
        )
        self.executable = tvmb.compile(self.module)
        self.run = tvmb.VirtualMachine(self.executable, threads=1)["main"]

    def agrees(self, *arguments, tolerance=1e-5):
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            expected = self.model(*theirs)
        assert_same(self.run(*ours), expected, tolerance)
        tree_map(lambda *pair: assert_same(*pair, tolerance), ours, theirs)

    def _jumps(self):
        pattern = r"^ *(\d+) +(?:jump|count_up).*@(\d+)$"
        found = re.findall(pattern, self.executable.disassemble(), re.MULTILINE)
        return [int(target) - int(offset) for offset, target in found]

    @property
    def loops(self):
        """The jumps backward."""
        return sum(distance <= 0 for distance in self._jumps())

    @property
    def branches(self):
        """Each has a jump over its second path, which is the only kind with no condition."""
        return len(re.findall(r"^ *\d+ +jump +@", self.executable.disassemble(), re.MULTILINE))

    @property
    def mutated(self):
        return [each.name for each in self.executable.functions["main"].inputs if each.mutated]


def check(model, *calls, **options):
    """Compiles once, for the first call. Each is a tuple of arguments, or one tensor."""
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    compiled = Compiled(model, *calls[0], **options)
    for call in calls:
        compiled.agrees(*call)
    return compiled
