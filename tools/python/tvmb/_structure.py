"""A function's calling structure: how its flat tensors nest as Python arguments and results.

A front end describes each side with a tree. That is a nest of tuples, named tuples, lists, dicts
and `Record`s, in which a `Slot` stands for a tensor and any other leaf is a constant:

    arguments, input_names = name_inputs({"x": Slot(), "batch": {"ids": Slot()}, "scale": 2.0})
    result, output_names = name_outputs({"logits": Slot(), "loss": None})
    for key, value in structure_metadata("main", arguments, result).items(): ...

It gives its inputs and outputs those names, which come in the order of the trees. docs/format.md
describes the metadata, and `_calling` uses it.
"""

import json
import math
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tvmb._error import Error

Tree: TypeAlias = Any

_KEY = "tvmb.structure."
_ASSUMPTIONS_KEY = "tvmb.assumptions."
_VERSION = 1

# Gives the first value of each input that a stateful function keeps from call to call.
STATE_FUNCTION = "initial_state"


@dataclass(frozen=True)
class Slot:
    """Where a tensor stands. One with no name is named after its path."""

    name: str | None = None


@dataclass(frozen=True)
class Described:
    """A constant that JSON cannot hold, known by its `repr`."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Record(dict[str, Any]):
    """An object of a class with named fields: a dict whose values are also attributes, and can be
    had by position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __missing__(self, key: object) -> Any:
        if not isinstance(key, int | slice):
            raise KeyError(key)
        return tuple(self.values())[key]


class Structure(NamedTuple):
    arguments: dict[str, Tree]
    result: Tree
    state_function: str | None


# ---- Trees ----


def children(tree: Tree) -> dict[Any, Tree] | None:
    """By key, field or position. A leaf gives None."""
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    return None


def with_children(tree: Tree, items: Mapping[Any, Tree]) -> Tree:
    if isinstance(tree, Mapping):
        return Record(items) if isinstance(tree, Record) else dict(items)
    if hasattr(tree, "_fields"):
        return tree._make(items.values())
    return list(items.values()) if isinstance(tree, list) else tuple(items.values())


def leaves(tree: Tree, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each with its path."""
    items = children(tree)
    if items is None:
        yield path, tree
    for key, child in (items or {}).items():
        yield from leaves(child, (*path, key))


def map_leaves(tree: Tree, change: Callable[[Any], Any]) -> Tree:
    items = children(tree)
    if items is None:
        return change(tree)
    return with_children(tree, {key: map_leaves(child, change) for key, child in items.items()})


def path_name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


# ---- Names ----


def _name_slots(tree: Tree, name_of: Callable[[tuple[Any, ...]], str]) -> tuple[Tree, list[str]]:
    names: dict[str, None] = {}
    for path, leaf in leaves(tree):
        if isinstance(leaf, Slot):
            name = leaf.name or name_of(path)
            while name in names:
                name += "_"
            names[name] = None
    slots = map(Slot, names)
    named = map_leaves(tree, lambda leaf: next(slots) if isinstance(leaf, Slot) else leaf)
    return named, list(names)


def name_inputs(arguments: Mapping[str, Tree]) -> tuple[dict[str, Tree], list[str]]:
    """Takes a tree for each parameter, in the order of their positions."""
    return _name_slots(arguments, path_name)


def _output_name(path: tuple[Any, ...]) -> str:
    first, *rest = path or (0,)
    return path_name((first if isinstance(first, str) and first else f"output_{first}", *rest))


def name_outputs(result: Tree) -> tuple[Tree, list[str]]:
    return _name_slots(result, _output_name)


# ---- The metadata ----


def _is_json(constant: object) -> bool:
    if isinstance(constant, float):
        return math.isfinite(constant)
    return constant is None or isinstance(constant, bool | int | str)


def _encode(tree: Tree) -> Any:
    items = children(tree)
    if items is None:
        if isinstance(tree, Slot):
            return tree.name
        return {"constant": tree} if _is_json(tree) else {"repr": repr(tree)}
    if not isinstance(tree, Mapping) and not hasattr(tree, "_fields"):
        return {"list" if isinstance(tree, list) else "tuple": list(map(_encode, tree))}
    kind = (
        "record" if isinstance(tree, Record) else "dict" if isinstance(tree, Mapping) else "named"
    )
    for key in items:
        if not _is_json(key):
            raise Error(f"the dict key {key!r} is not supported", "unsupported")
    return {kind: [[key, _encode(child)] for key, child in items.items()]}


def _decode(node: Any) -> Tree:
    if isinstance(node, str):
        return Slot(node)
    ((kind, content),) = node.items()
    if kind == "constant":
        return content
    if kind == "repr":
        return Described(content)
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(map(_decode, content))
    items = {key: _decode(child) for key, child in content}
    if kind == "named":
        return namedtuple("Fields", items, rename=True)(*items.values())
    return {"dict": dict, "record": Record}[kind](items)


def _is_flat(arguments: Mapping[str, Tree], result: Tree) -> bool:
    results = result if type(result) is tuple and len(result) != 1 else [result]
    return all(tree == Slot(name) for name, tree in arguments.items()) and all(
        isinstance(tree, Slot) for tree in results
    )


def structure_metadata(
    function: str, arguments: Mapping[str, Tree], result: Tree, *, stateful: bool = False
) -> dict[str, str]:
    """From trees whose slots have names. A function that is flat anyway needs none."""
    if _is_flat(arguments, result) and not stateful:
        return {}
    structure = {
        "version": _VERSION,
        "arguments": _encode(dict(arguments))["dict"],
        "result": _encode(result),
    }
    if stateful:
        structure["state"] = STATE_FUNCTION
    return {_KEY + function: json.dumps(structure, separators=(",", ":"))}


def read_structure(metadata: Mapping[str, str], function: str) -> Structure | None:
    """None if there is no structure, or it is of a later version."""
    key = _KEY + function
    if key not in metadata:
        return None
    try:
        structure = json.loads(metadata[key])
        if structure["version"] > _VERSION:
            return None
        arguments = _decode({"dict": structure["arguments"]})
        return Structure(arguments, _decode(structure["result"]), structure.get("state"))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Error(f'the metadata "{key}" is malformed: {error!r}', "invalid_model") from None


def assumptions_metadata(function: str, assumptions: Sequence[str]) -> dict[str, str]:
    """Tells people, a line for each, what a function's types do not say about its arguments."""
    return {_ASSUMPTIONS_KEY + function: "\n".join(assumptions)} if assumptions else {}


def read_assumptions(metadata: Mapping[str, str], function: str) -> tuple[str, ...]:
    return tuple(metadata.get(_ASSUMPTIONS_KEY + function, "").splitlines())
