"""JAX's lowered and exported functions, as modules that are called the way the function is.

The `main` that JAX writes takes constants of its own, tokens, and then the leaves of the arguments
that the function uses. It is given back the unused ones, and a name for each.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tvmb._calling import flatten_argument
from tvmb._error import Error
from tvmb._jax_text import TOKEN, Header, Port, read_header, restate
from tvmb._module import Module, _Format, _read
from tvmb._stablehlo import name_at
from tvmb._structure import (
    Record,
    Slot,
    Tree,
    leaves,
    name_inputs,
    name_outputs,
    structure_metadata,
    with_children,
)


@dataclass(frozen=True)
class _Program:
    text: str
    constants: Sequence[object]
    arguments: tuple[Sequence[Any], Mapping[str, Any]]  # with shapes and dtypes as their leaves
    kept: Sequence[int]  # the leaves that `main` takes
    leaf_names: Sequence[str] | None  # as in "params['w']"
    out_tree: Any


def _of_lowered(lowered: Any) -> _Program:
    """JAX has no public way to tell which arguments it has dropped, or constants it has hoisted."""
    lowering = lowered._lowering
    constants = getattr(lowering, "const_args", ())
    first = len(constants)
    names = lowering.compile_args["all_args_info"].debug_info.arg_names
    return _Program(
        lowered.as_text(debug_info=True),
        constants,
        lowered.args_info,
        sorted(index - first for index in lowering.compile_args["kept_var_idx"] if index >= first),
        names and names[first:],
        lowered.out_tree,
    )


def _of_exported(exported: Any) -> _Program:
    platforms = exported.platforms
    platform_index = platforms.index("cpu") if "cpu" in platforms else 0
    return _Program(
        exported.mlir_module(),
        [platform_index] if len(platforms) > 1 else [],
        exported.in_tree.unflatten(exported.in_avals),
        exported.module_kept_var_idx,
        None,
        exported.out_tree,
    )


# ---- Trees ----


def _as_tree(node: Any) -> Tree:
    """Any pytree, in the containers that a calling structure has."""
    if node is None or jax.tree_util.all_leaves([node]):
        return node
    found, _ = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
    keys = [key for (key,), _ in found]
    items = [_as_tree(child) for _, child in found]
    if isinstance(node, tuple | list) and len(node) == len(items):
        return with_children(node, dict(enumerate(items)))
    if all(isinstance(key, jax.tree_util.DictKey) for key in keys) and isinstance(node, Mapping):
        return {key.key: item for key, item in zip(keys, items, strict=True)}
    if all(isinstance(key, jax.tree_util.GetAttrKey) for key in keys):
        return Record({key.name: item for key, item in zip(keys, items, strict=True)})
    return tuple(items)


def _slots_like(treedef: Any) -> Tree:
    return _as_tree(treedef.unflatten([Slot()] * treedef.num_leaves))


def _leaf_names(program: _Program, main: Header) -> Mapping[int, str]:
    if program.leaf_names:
        return dict(enumerate(program.leaf_names))
    named = read_header(program.text, "_wrapped_jax_export_main") or main
    ports = named.arguments[len(named.arguments) - len(program.kept) :]
    return {index: port.name for index, port in zip(program.kept, ports, strict=True)}


def _argument_trees(program: _Program, main: Header) -> dict[str, Tree]:
    """A parameter's name is what the name of one of its leaves has before the leaf's path."""
    positional, keywords = program.arguments
    leaf_names = _leaf_names(program, main)
    names = {}
    for index, (path, _) in enumerate(jax.tree_util.tree_leaves_with_path(tuple(positional))):
        name = leaf_names.get(index, "").removesuffix(jax.tree_util.keystr(path[1:]))
        if re.fullmatch(r"\w+(\[\d+\])?", name):
            names[path[0].idx] = name.replace("[", "_").rstrip("]")

    trees = {}
    for position, argument in enumerate(positional):
        name = names.get(position, f"arg{position}")
        while name in trees or name in keywords:
            name += "_"
        trees[name] = argument
    trees.update(sorted(keywords.items()))
    return {name: _slots_like(jax.tree.structure(tree)) for name, tree in trees.items()}


# ---- The signature ----


def _unused_type(leaf: Any) -> str:
    """Only a function of fixed shapes has arguments dropped."""
    if jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(leaf.shape, leaf.dtype))
    name = np.dtype(leaf.dtype).name
    element = "i1" if name == "bool" else name.replace("int", "i").replace("float", "f")
    return f"tensor<{''.join(f'{size}x' for size in leaf.shape)}{element}>"


def _restated(program: _Program, main: Header, inputs: list[str], outputs: list[str]) -> Header:
    """Tokens stay, but callers do not see them. The constants are named by their values."""
    ports = [port for port in main.arguments if port.type != TOKEN]
    results = [port for port in main.results if port.type != TOKEN]
    first = len(program.constants)
    if len(ports) != first + len(program.kept) or len(results) != len(outputs):
        raise Error(
            "a function that changes a jax.Ref of its caller is not supported", "unsupported"
        )

    used = dict(zip(program.kept, ports[first:], strict=True))
    arguments = [port for port in main.arguments if port.type == TOKEN]
    arguments += [replace(port, name=port.value) for port in ports[:first]]
    for index, (name, leaf) in enumerate(
        zip(inputs, jax.tree.leaves(program.arguments), strict=True)
    ):
        port = used.get(index) or Port(_unused_type(leaf), value=f"%unused{index}")
        arguments.append(replace(port, name=name))
    names = iter(outputs)
    named = [
        port if port.type == TOKEN else replace(port, name=next(names)) for port in main.results
    ]
    return Header(arguments, named)


def _by_input(options: Mapping[Any, Any], arguments: Mapping[str, Tree]) -> dict[str, Any]:
    """Options for whole arguments, by name or position, as options for their inputs."""
    inputs = {leaf.name for _, leaf in leaves(arguments) if isinstance(leaf, Slot)}
    flat: dict[str, Any] = {}
    for key, value in options.items():
        name = key if isinstance(key, str) else name_at(list(arguments), key)
        if name not in arguments and name not in inputs:
            raise Error(
                f'there is no argument "{name}"; the arguments are {list(arguments)}', "not_found"
            )
        flatten_argument((name,), arguments.get(name, Slot(name)), _as_tree(value), flat)
    return flat


def from_jax(source: Any, shapes: Mapping[Any, Any], bind: Mapping[Any, object]) -> Module:
    is_exported = isinstance(source, jax.export.Exported)
    program = _of_exported(source) if is_exported else _of_lowered(source)
    main = read_header(program.text, "main")
    if main is None:
        raise Error("JAX's module has no function named main", "unsupported")
    arguments, inputs = name_inputs(_argument_trees(program, main))
    result, outputs = name_outputs(_slots_like(program.out_tree))
    header = _restated(program, main, inputs, outputs)

    values = _by_input(bind, arguments)
    hoisted = [port.name for port in header.arguments if port.type != TOKEN]
    values.update(zip(hoisted, program.constants, strict=False))
    left = {
        name: tree
        for position, (name, tree) in enumerate(arguments.items())
        if not {name, position} & bind.keys()
        or any(isinstance(leaf, Slot) and leaf.name not in values for _, leaf in leaves(tree))
    }
    text = restate(program.text, header, structure_metadata("main", left, result))
    return _read(text.encode(), _Format.STABLEHLO, _by_input(shapes, arguments), values)
