"""PyTorch's pytree specifications as the trees of `tvmb._structure`."""

from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Iterable, Iterator
from typing import Any

from torch.export import ExportedProgram
from torch.utils._pytree import TreeSpec

from tvmb._structure import Record, Tree


def _are_names(context: Any, count: int) -> bool:
    return (
        isinstance(context, list | tuple)
        and len(context) == count
        and all(isinstance(name, str) for name in context)
    )


def _container(spec: TreeSpec, items: list[Tree]) -> Tree:
    kind, context = spec.type, spec.context
    if kind in (tuple, list):
        return kind(items)
    if kind in (dict, OrderedDict, defaultdict):
        return dict(zip(context[1] if kind is defaultdict else context, items, strict=True))
    if kind is namedtuple:
        return context(*items)
    if issubclass(kind, tuple) and _are_names(getattr(kind, "__match_args__", None), len(items)):
        return namedtuple(kind.__name__, kind.__match_args__, rename=True)(*items)
    # A model output of transformers lists its fields. A dataclass lists those with values, and then
    # those that are None.
    if _are_names(context, len(items)):
        return Record(zip(context, items, strict=True))
    if isinstance(context, list) and len(context) == 2 and _are_names(context[0], len(items)):
        return Record(zip(context[0], items, strict=True), **dict.fromkeys(context[1]))
    return tuple(items)


def _fill(spec: TreeSpec, leaves: Iterator[Any]) -> Tree:
    if spec.is_leaf():
        return next(leaves)
    return _container(spec, [_fill(child, leaves) for child in spec.children()])


def tree_of(spec: TreeSpec, leaves: Iterable[Any]) -> Tree:
    """An object of a class with no known fields becomes a tuple."""
    return _fill(spec, iter(leaves))


def arguments_of(program: ExportedProgram, leaves: Iterable[Any]) -> dict[str, Tree]:
    """A tree for each parameter that the export was given."""
    signature = program.module_call_graph[0].signature
    assert signature is not None
    positional, keywords = tree_of(signature.in_spec, leaves)
    names = signature.forward_arg_names or [f"input_{i}" for i in range(len(positional))]
    return {**dict(zip(names, positional, strict=False)), **keywords}
