"""The StableHLO front end: text, MLIR modules, and JAX's lowered and exported functions."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tvmb import _core
from tvmb._error import Error
from tvmb._module import Module, _Format, _read

_Shapes: TypeAlias = Mapping[Any, str | Sequence[int | str | None]]


def _is_text(source: object) -> bool:
    if not isinstance(source, str) or "{" not in source:
        return False
    return ("\n" in source or "func" in source) and not os.path.exists(source)  # noqa: PTH110


def _is_mlir(source: object) -> bool:
    """A module or operation of MLIR's Python bindings, whichever package ships them."""
    return hasattr(getattr(source, "operation", None), "get_asm")


def _is_from_jax(source: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(source, jax.stages.Lowered | jax.export.Exported)


def is_stablehlo(source: object) -> bool:
    """Whether it is a program in memory. Files and bytes are told by their content."""
    return _is_text(source) or _is_mlir(source) or _is_from_jax(source)


def refuse_unlowered(source: object) -> None:
    """For JAX's other objects, such as a jitted function."""
    if type(source).__module__.partition(".")[0] in ("jax", "jaxlib") and not is_stablehlo(source):
        raise TypeError(
            "expected the result of jax.jit(f).lower(...) or of jax.export.export(...)(...), "
            f"got {type(source).__name__}"
        )


def _entries(name: str, value: object) -> Iterator[tuple[str, object]]:
    """The leaves of nested dicts, under the names that JAX gives them."""
    if not isinstance(value, Mapping):
        yield name, value
        return
    for key, item in value.items():
        yield from _entries(f"{name}[{key!r}]", item)


def _by_name(options: Mapping[Any, Any], inputs: Sequence[str]) -> dict[str, Any]:
    named = {}
    for key, value in options.items():
        name = key if isinstance(key, str) else name_at(inputs, key)
        # JAX leaves out the leaves that the function does not use.
        used = {leaf: item for leaf, item in _entries(name, value) if leaf in inputs}
        if isinstance(value, Mapping) and not used:
            raise Error(
                f'no input is named as a part of "{name}": bind a pytree with the Lowered or '
                "Exported itself, or print its text with debug_info=True",
                "not_found",
            )
        named.update(used or {name: value})
    return named


def name_at(names: Sequence[str], position: int) -> str:
    if not 0 <= position < len(names):
        raise Error(
            f"there is no argument {position}; the arguments are {list(names)}", "not_found"
        )
    return names[position]


def _from_text(source: Any, shapes: _Shapes, bind: Mapping[Any, object]) -> Module:
    options = [*shapes.items(), *bind.items()]
    if any(not isinstance(key, str) or isinstance(value, Mapping) for key, value in options):
        named_shapes = {key: shape for key, shape in shapes.items() if isinstance(key, str)}
        inputs = _core.module_inputs(_read(source, _Format.STABLEHLO, named_shapes)._handle, "main")
        shapes, bind = _by_name(shapes, inputs), _by_name(bind, inputs)
    return _read(source, _Format.STABLEHLO, shapes, bind)


def from_stablehlo(
    source: Any, *, shapes: _Shapes | None = None, bind: Mapping[Any, object] | None = None
) -> Module:
    """Reads StableHLO: text, a path, an MLIR module, or a JAX `Lowered` or `Exported`.

    `shapes` replaces the sizes that inputs leave open. `bind` makes arguments constant, and takes
    whole pytrees, as in `{"params": variables}`. Both go by name or position.
    """
    if _is_from_jax(source):
        from tvmb._jax import from_jax

        return from_jax(source, shapes or {}, bind or {})
    if _is_mlir(source):
        source = source.operation.get_asm(enable_debug_info=True).encode()
    elif _is_text(source):
        source = source.encode()
    elif not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(
            "expected StableHLO text, a path, an MLIR module, or the result of "
            f"jax.jit(f).lower(...) or jax.export, got {type(source).__name__}"
        )
    return _from_text(source, shapes or {}, bind or {})
