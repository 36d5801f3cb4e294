"""Whatever PyTorch object `tvmb.compile` is given, on its way to a front end."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch._dynamo.exc import UserError
from torch.export import Dim, ExportedProgram
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.utils._pytree import KeyPath, keystr, tree_map_only

from tvmb._error import Error
from tvmb._module import Module
from tvmb.torch._exported import from_exported, warn
from tvmb.torch._recurrence import symbolic_lengths
from tvmb.torch._script import from_script


class _Function(torch.nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


def is_scripted(model: object) -> bool:
    return isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction | torch.ScriptMethod)


def _as_arguments(args: Any) -> tuple[Any, ...]:
    return () if args is None else tuple(args) if isinstance(args, tuple | list) else (args,)


def as_tensors(examples: Any) -> Any:
    """NumPy arrays become tensors, since a machine takes either."""
    return tree_map_only(np.ndarray, torch.tensor, examples)


def _distinct(examples: Any) -> Any:
    """An export would read one input in place of another that had the same example."""
    seen = set()

    def first_or_copy(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in seen:
            return tensor.detach().clone()
        seen.add(id(tensor))
        return tensor

    return tree_map_only(torch.Tensor, first_or_copy, examples)


def _frozen_by_examples(examples: Mapping[str, Any], dynamic_shapes: Any) -> list[str]:
    """PyTorch takes a dynamic axis whose example is 0 or 1 to be fixed. Describes each."""
    found = []

    def inspect(path: KeyPath, example: Any, shape: Any) -> None:
        if not isinstance(example, torch.Tensor) or not isinstance(shape, dict | tuple | list):
            return
        for axis, wanted in shape.items() if isinstance(shape, dict) else enumerate(shape):
            hint = getattr(wanted, "type", Dim.STATIC.type)
            if (isinstance(wanted, Dim) or hint != Dim.STATIC.type) and example.shape[axis] < 2:
                found.append(
                    f"axis {axis} of inputs{keystr(path)} was to be dynamic, but the export froze "
                    f"it at {example.shape[axis]}; give an example of 2 or more"
                )

    if isinstance(dynamic_shapes, dict):
        _tree_map_with_path(inspect, examples, dynamic_shapes)
    elif isinstance(dynamic_shapes, tuple | list) and len(dynamic_shapes) == len(examples):
        _tree_map_with_path(inspect, list(examples.values()), list(dynamic_shapes))
    return found


def export(
    model: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> ExportedProgram:
    """Takes a module or a function."""
    model = getattr(model, "_orig_mod", model)  # as it was before torch.compile
    module = model if isinstance(model, torch.nn.Module) else _Function(model)
    args, named = _as_arguments(args), dict(kwargs or {})
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):  # which knows tensors by identity
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, named)
    args, named = _distinct((args, named))
    frozen: list[str] = []
    try:
        with suppress(IndexError, UserError):  # the export explains shapes that do not fit
            frozen = _frozen_by_examples(_combine_args(module, args, named), dynamic_shapes)
        with symbolic_lengths():
            program = torch.export.export(module, args, named, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        reasons = "\n".join([*frozen, str(error)])
        raise Error(f"torch.export failed: {reasons}", "invalid_model") from error
    for message in frozen:
        warn(message)
    return program


def from_torch(
    model: Any, args: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> Module:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise TypeError("this program is already exported, so it takes no dynamic_shapes")
        return from_exported(model)
    if args is None and kwargs is None:
        raise TypeError("a PyTorch model needs example inputs, as in tvmb.compile(model, (x,))")
    args, kwargs = as_tensors((args, kwargs))
    if is_scripted(model):
        if dynamic_shapes is not None:
            raise TypeError("TorchScript takes no dynamic_shapes, since all its sizes are symbolic")
        return from_script(model, _as_arguments(args), kwargs)
    return from_exported(export(model, args, kwargs, dynamic_shapes))
