"""Graphs from torch.fx, given with the shape and dtype of each input."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.export import Dim, ExportedProgram

from tvmb._error import Error
from tvmb._module import Module
from tvmb.torch._exported import guards_of, translate, user_inputs, warn_of_likely_mistakes
from tvmb.torch._expressions import expression_of
from tvmb.torch._modules import export

InputSpec: TypeAlias = torch.Tensor | tuple[Sequence[int | str], object]

# The sizes that names are traced with, as a first and a step. Large ones pass through many strided
# layers, small ones fit short tables of positions, and equal ones suit names that the model ties.
_TRIAL_SIZES = ((64, 32), (4, 1), (64, 0), (256, 0), (4, 0))


class _Input(NamedTuple):
    shape: tuple[int | str, ...]
    dtype: torch.dtype

    def named_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape) if isinstance(size, str)}

    def example(self, sizes: Mapping[str, int]) -> torch.Tensor:
        """Only its type is read, so its memory is never touched."""
        return torch.empty(
            [sizes[size] if isinstance(size, str) else size for size in self.shape],
            dtype=self.dtype,
        )


def _dtype(given: Any) -> torch.dtype:
    name = given.removeprefix("torch.") if isinstance(given, str) else None
    if name is None and not isinstance(given, torch.dtype):
        name = np.dtype(given).name
    dtype = given if name is None else getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Error(f"{given!r} is no dtype")
    return dtype


def _input(spec: InputSpec) -> _Input:
    if isinstance(spec, torch.Tensor):
        return _Input(tuple(spec.shape), spec.dtype)
    if len(spec) != 2 or not isinstance(spec[0], tuple | list):
        raise Error(f"an input is a tensor or a pair of a shape and a dtype, not {spec!r}")
    shape, dtype = spec
    for size in shape:
        if not (
            size if isinstance(size, str) else isinstance(size, int | np.integer) and size >= 0
        ):
            raise Error(f"a size is a number or a name, not {size!r}")
    return _Input(tuple(x if isinstance(x, str) else int(x) for x in shape), _dtype(dtype))


def _named_sizes(program: ExportedProgram, inputs: Sequence[_Input]) -> Iterator[tuple[str, Any]]:
    for node, given in zip(user_inputs(program), inputs, strict=True):
        for axis, name in given.named_axes().items():
            yield name, expression_of(node.meta["val"].shape[axis])


def _export(graph_module: torch.nn.Module, inputs: Sequence[_Input]) -> ExportedProgram:
    names = dict.fromkeys(name for given in inputs for name in given.named_axes().values())
    failures = []
    for first, step in _TRIAL_SIZES if names else _TRIAL_SIZES[:1]:
        sizes = {name: first + step * index for index, name in enumerate(names)}
        examples = tuple(given.example(sizes) for given in inputs)
        dynamic_shapes = torch.export.ShapesCollection()
        for example, given in zip(examples, inputs, strict=True):
            dynamic_shapes[example] = dict.fromkeys(given.named_axes(), Dim.DYNAMIC)
        try:
            return export(graph_module, examples, None, dynamic_shapes)
        except Error as error:
            failures.append(error)
    raise failures[0]


def from_fx(graph_module: torch.fx.GraphModule, input_specs: Sequence[InputSpec]) -> Module:
    """Translates a graph such as `torch.fx.symbolic_trace` gives.

    Each input is an example tensor, or a shape and a dtype such as `(("batch", 10), "float32")`.
    Axes with one name have one size, which may differ from call to call.
    """
    inputs = list(map(_input, input_specs))
    program = _export(graph_module, inputs)
    guards = guards_of(program)
    guards.forget_incidental()
    warn_of_likely_mistakes(program, guards)
    names: dict[str, str] = {}
    for name, expression in _named_sizes(program, inputs):
        names.setdefault(str(expression), name)
    return translate(program, guards, names)
