"""What torch.export assumed about the sizes of a program's inputs, and what the user called them.

A program keeps its guards as Python text, such as `L['x'].size()[0] % 2 == 0`, which is all that a
.pt2 file has of them. The text is parsed, and never run.
"""

import ast
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.exported_program import _get_shape_env
from torch.utils._sympy import functions

from tvmb._structure import Tree, leaves, path_name
from tvmb.torch._values import unsupported

# By the class of a syntax node, or by the name of a function.
_MEANINGS: dict[object, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.Pow: operator.pow,
    ast.Div: functions.FloatTrueDiv,
    ast.FloorDiv: functions.FloorDiv,
    ast.Mod: functions.PythonMod,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.And: sympy.And,
    ast.Or: sympy.Or,
    ast.Not: sympy.Not,
    "abs": sympy.Abs,
    "round": functions.RoundToInt,
    "math.floor": functions.FloorToInt,
    "math.ceil": functions.CeilToInt,
    "math.trunc": functions.TruncToInt,
    **dict.fromkeys(("max", "torch.sym_max"), functions.Max),
    **dict.fromkeys(("min", "torch.sym_min"), functions.Min),
    **dict.fromkeys(("float", "torch.sym_float"), functions.ToFloat),
    **dict.fromkeys(("math.sqrt", "torch._sym_sqrt"), functions.OpaqueUnaryFn_sqrt),
}


def _path(node: ast.expr) -> tuple[Any, ...] | None:
    """`L['x'].size()[1]` is ("x", "size", 1)."""
    match node:
        case ast.Name("L"):
            return ()
        case ast.Call(ast.Attribute(_, "size") as method, []):
            return _path(method)
        case ast.Subscript(base, ast.Constant(key)) | ast.Attribute(base, key):
            start = _path(base)
            return None if start is None else (*start, key)
    return None


def _sympy_of(traced: Any) -> Any:
    return traced.node.expr if isinstance(traced, torch.SymInt) else sympy.sympify(traced)


def _is_incidental(guard: Any) -> bool:
    """Whether a guard only rules out a shortcut, such as those for sizes of 0 and 1."""
    if isinstance(guard, sympy.Ne):
        return True
    if not isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt) or not guard.lts.is_Integer:
        return False
    return bool(guard.lts + isinstance(guard, sympy.Gt | sympy.Lt) <= 2)


class Guards:
    """`arguments` has the traced value of each user input."""

    def __init__(self, program: ExportedProgram, arguments: Mapping[str, Tree]) -> None:
        self._texts: Sequence[str] = program._guards_code
        self._environment = _get_shape_env(program.graph_module)
        self._traced = dict(leaves(arguments))

    def symbol_names(self) -> dict[str, str]:
        """The name of each `Dim`, by PyTorch's name for its symbol. A .pt2 file has lost them."""
        names: dict[str, str] = {}
        environment = self._environment
        for symbol, sources in environment.var_to_sources.items() if environment else ():
            for source in sources:
                name = environment.source_name_to_debug_name.get(source.name)
                if name := getattr(source, "source_name", name):  # the root of a derived Dim
                    names.setdefault(str(environment.replace(symbol)), name)
        return names

    def conditions(self) -> list[Any]:
        """In SymPy's terms. Ask after decomposing the program, which may add some."""
        found = list(map(self._parse, self._texts))
        if self._environment:
            recorded = (guard.expr for guard in self._environment.guards)
            found += [guard for guard in recorded if not _is_incidental(guard)]
            found = list(map(self._environment.replace, found))
        return [condition for condition in found if condition.free_symbols]

    def forget_incidental(self) -> None:
        """For a model that cannot have branched on a size, so that only PyTorch did."""
        self._texts = [text for text in self._texts if not _is_incidental(self._parse(text))]

    def frozen_axes(self) -> Iterator[tuple[str, int, int]]:
        """The input, axis and size of each that was to be dynamic, but that the model fixed."""
        for text in self._texts:
            match ast.parse(text, mode="eval").body:
                case ast.Compare(left, [ast.Eq()], [ast.Constant(int(size))]):
                    path = _path(left)
                    if path and path[-2:-1] == ("size",):
                        yield path_name(self._input(path[:-2])), path[-1], size

    def _parse(self, text: str) -> Any:
        if ".stride()" in text or ".storage_offset()" in text:  # these are the VM's own affair
            return sympy.true
        return self._expression(ast.parse(text, mode="eval").body)

    def _input(self, path: tuple[Any, ...]) -> tuple[Any, ...]:
        """Guards go through `*args` and `**kwargs`, or through all inputs as one list."""
        if path in self._traced:
            return path
        if path[0] == "flat_args":
            return list(self._traced)[int(path[1])]
        for known in (path[1:], ("_".join(map(str, path[:2])), *path[2:])):
            if known in self._traced:
                return known
        raise unsupported(f'a guard on "{path_name(path)}", which is no input,')

    def _expression(self, node: ast.expr) -> Any:
        if path := _path(node):
            if path[-2:-1] == ("size",):
                return _sympy_of(self._traced[self._input(path[:-2])].shape[path[-1]])
            return _sympy_of(self._traced[self._input(path)])
        meaning: object = None
        match node:
            case ast.Constant(bool() | int() | float() as number):
                return sympy.sympify(number)
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                meaning, operands = type(kind), [left, right]
            case ast.UnaryOp(unary, operand):
                meaning, operands = type(unary), [operand]
            case ast.BoolOp(junction, operands):
                meaning = type(junction)
            case ast.Call(function, operands):
                meaning = ast.unparse(function)
        if meaning not in _MEANINGS:
            raise unsupported(f"the guard {ast.unparse(node)}")
        return _MEANINGS[meaning](*map(self._expression, operands))
