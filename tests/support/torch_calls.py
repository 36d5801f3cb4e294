"""Lowers one call of a PyTorch operator at symbolic sizes, with no tracing, which takes
milliseconds. The compiled call is then compared with the operator itself at several sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils import _pytree as pytree

import tvmb
from tvmb.torch import _aten  # noqa: F401 (fills the table)
from tvmb.torch._builder import Builder
from tvmb.torch._operands import as_tensor
from tvmb.torch._table import lower_call

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float64: 1e-10}


@dataclass(frozen=True)
class Input:
    shape: tuple
    dtype: torch.dtype
    fill: Callable

    def sample(self, sizes):
        return self.fill([sizes.get(size, size) for size in self.shape]).to(self.dtype)


def tensor(*shape, dtype=torch.float32, fill=torch.randn):
    """An input, whose sizes are numbers or the names of symbols. A real tensor is a constant."""
    return Input(shape, dtype, fill)


@dataclass(frozen=True)
class Symbol:
    """An integer argument that is a size of some input."""

    name: str


def compile_call(operator, *args, **kwargs):
    leaves, structure = pytree.tree_flatten((args, kwargs))
    b = Builder()
    b.begin_function("main")
    names = {size for leaf in leaves if isinstance(leaf, Input) for size in leaf.shape}
    symbols = {name: b.symbol(name) for name in sorted(filter(lambda n: type(n) is str, names))}
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, Input):
            shape = [symbols.get(size, size) for size in leaf.shape]
            leaves[index] = b.input(f"input_{index}", leaf.dtype, shape)
        elif isinstance(leaf, Symbol):
            leaves[index] = symbols[leaf.name]
    leaves = [b.constant(leaf) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    results = lower_call(b, operator, *pytree.tree_unflatten(leaves, structure))
    for index, result in enumerate(pytree.tree_leaves(results)):
        if result is not None:
            b.output(f"output_{index}", as_tensor(b, result))
    return tvmb.compile(b.finish())


def run_call(executable, *inputs):
    outputs = tvmb.VirtualMachine(executable)["main"](*inputs)
    return [torch.from_dlpack(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]


def call_eagerly(operator, args, kwargs, sizes):
    """New inputs of these sizes, and the operator's results for them."""
    leaves, structure = pytree.tree_flatten((args, kwargs))
    inputs = {i: leaf.sample(sizes) for i, leaf in enumerate(leaves) if isinstance(leaf, Input)}
    leaves = [sizes[leaf.name] if isinstance(leaf, Symbol) else leaf for leaf in leaves]
    given = pytree.tree_unflatten([inputs.get(*item) for item in enumerate(leaves)], structure)
    return list(inputs.values()), pytree.tree_leaves(operator(*given[0], **given[1]))


def assert_call_matches(operator, *args, at=({},), results=None, **kwargs):
    """`at` lists the values of the symbols for each run. `results` is how many to compare."""
    operator = getattr(operator, "default", operator)
    executable = compile_call(operator, *args, **kwargs)
    torch.manual_seed(0)
    for sizes in at:
        inputs, expected = call_eagerly(operator, args, kwargs, sizes)
        expected = [y for y in expected if y is not None][:results]
        for actual, wanted in zip(run_call(executable, *inputs)[:results], expected, strict=True):
            tolerance = TOLERANCES.get(wanted.dtype, 1e-5) if wanted.is_floating_point() else 0
            torch.testing.assert_close(
                actual, wanted, rtol=tolerance, atol=tolerance, equal_nan=True
            )
    return executable


def small_integers(shape):
    return torch.randint(-4, 5, shape)


def each(**values):
    """`each(n=[1, 2], m=[3, 4])` is two runs, the first with n = 1 and m = 3."""
    return [dict(zip(values, run, strict=True)) for run in zip(*values.values(), strict=True)]
