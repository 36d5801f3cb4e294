"""Calls of a function that has a structure: nested arguments in, and a nested result out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tvmb._error import Error
from tvmb._structure import (
    Described,
    Record,
    Slot,
    Structure,
    Tree,
    children,
    leaves,
    map_leaves,
    path_name,
)


def _is_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    exports = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return exports or isinstance(value, memoryview)


def _slots(tree: Tree) -> list[Any]:
    return [leaf.name for _, leaf in leaves(tree) if isinstance(leaf, Slot)]


def _wrong(path: tuple[Any, ...], problem: str) -> Error:
    return Error(f'argument "{path_name(path)}" {problem}')


def _check_frozen(path: tuple[Any, ...], frozen: object, given: object) -> None:
    if isinstance(frozen, Described):
        same = repr(given) == frozen.text
    else:
        same = not _is_array(given) and given == frozen
    if not same:
        found = "a tensor" if _is_array(given) else repr(given)
        raise _wrong(path, f"was frozen at {frozen!r} when the model was compiled, but is {found}")


def _items_for(path: tuple[Any, ...], tree: Tree, given: object) -> dict[Any, Any]:
    """The children of what was given for a container, under the container's keys."""
    if isinstance(tree, Mapping):
        if isinstance(given, Mapping):
            return dict(given)
        if isinstance(tree, Record) and all(hasattr(given, field) for field in tree):
            return {field: getattr(given, field) for field in tree}
        raise _wrong(path, f"must be a dict with the keys {list(tree)}, not {type(given).__name__}")
    if not isinstance(given, tuple | list):
        raise _wrong(path, f"must be a tuple or list, not {type(given).__name__}")
    if len(given) != len(tree):
        raise _wrong(path, f"must have {len(tree)} items, but has {len(given)}")
    return dict(zip(children(tree) or {}, given, strict=True))


def flatten_argument(
    path: tuple[Any, ...], tree: Tree, given: object, flat: dict[Any, object]
) -> None:
    """Adds what is given for the tree's slots to `flat`, by their names."""
    if isinstance(tree, Slot):
        if tree.name in flat:
            raise Error(f'input "{tree.name}" is given twice')
        flat[tree.name] = given
    elif (expected := children(tree)) is None:
        _check_frozen(path, tree, given)
    elif given is None and (names := _slots(tree)):
        flat.update(dict.fromkeys(names))
    else:
        for key, item in _items_for(path, tree, given).items():
            if key not in expected:
                raise _wrong(path, f"has no key {key!r}; its keys are {list(expected)}")
            flatten_argument((*path, key), expected[key], item, flat)


class Calling:
    """The extension calls `flatten` on a call's arguments, and `rebuild` on its outputs."""

    def __init__(self, structure: Structure, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        arguments, result, self.state_function = structure
        # An argument that has been bound to constants is no longer one. If the outputs have been
        # chosen anew, the result's structure no longer describes them.
        self._arguments = {
            name: tree
            for name, tree in arguments.items()
            if not _slots(tree) or set(_slots(tree)) & set(inputs)
        }
        self._inputs = inputs
        self._unbound = dict.fromkeys(name for name in _slots(arguments) if name in inputs)
        self._outputs = outputs
        self._result = result
        self._nests = _slots(result) == list(outputs)

    def _are_flat(self, positional: Sequence[object]) -> bool:
        """Whether a tensor stands where the structure has none, so they must be the flat inputs."""
        trees = list(self._arguments.values())
        return any(
            _is_array(value) and not (index < len(trees) and isinstance(trees[index], Slot))
            for index, value in enumerate(positional)
        )

    def flatten(
        self, positional: Sequence[object], named: Mapping[str, object], whole: bool
    ) -> dict[str, Any]:
        """The values that a call gives, by the names of the inputs.

        A `whole` call unbinds the arguments that it leaves out, but not the state.
        """
        trees = self._arguments
        if len(positional) <= len(self._inputs) and self._are_flat(positional):
            trees = {name: Slot(name) for name in self._inputs}
        elif len(positional) > len(trees):
            raise Error(f"the arguments are {list(trees)}, but {len(positional)} were given")
        flat: dict[str, Any] = {}
        for (name, tree), value in zip(trees.items(), positional, strict=False):
            flatten_argument((name,), tree, value, flat)
        for name, value in named.items():
            flatten_argument((name,), self._arguments.get(name, Slot(name)), value, flat)
        return self._unbound | flat if whole else flat

    def rebuild(self, outputs: Any) -> Any:
        """Takes a tensor or a tuple of them."""
        if not self._nests:
            return outputs
        tensors = iter([outputs] if len(self._outputs) == 1 else outputs)
        return map_leaves(
            self._result, lambda leaf: next(tensors) if isinstance(leaf, Slot) else leaf
        )
