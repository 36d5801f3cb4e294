"""An operator that has no lowering goes through PyTorch's decompositions, at symbolic sizes.

The one call is traced, and whatever the trace assumed about sizes is checked at run time.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import sympy
import torch
from torch._decomp import decomposition_table
from torch._dynamo.source import ConstantSource
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental import _config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._pytree import tree_flatten, tree_unflatten

from tvmb._error import Error
from tvmb.torch._builder import LARGEST_SIZE
from tvmb.torch._decompositions import decompositions
from tvmb.torch._graph import lower_graph, require_lowerings
from tvmb.torch._inputs import Inputs
from tvmb.torch._script.state import State
from tvmb.torch._table import is_lowered
from tvmb.torch._values import Dim, Number, Value

Arguments: TypeAlias = tuple[list[Any], dict[str, Any]]  # by position, and by name

_CONFIG: Any = _config  # its functions are added when it is imported
_ANY_SIZE = 64  # to trace at, where the examples do not tell


class NoLoweringError(Error):
    def __init__(self, message: str) -> None:
        super().__init__(message, "unsupported")


def may_decompose(operator: OpOverload) -> bool:
    if is_lowered(operator) or operator in decompositions():
        return True
    # The dispatcher does not know TorchScript's own operators, and raises if asked about one.
    return torch._C._dispatch_has_kernel(operator.name()) and operator._can_decompose()


class _Trace(Inputs):
    """With `guarded`, PyTorch may choose a way by the sizes that it is shown. Without, it must find
    one that serves all sizes."""

    def __init__(self, state: State, *, guarded: bool) -> None:
        super().__init__(state.b)
        self._hints = state.example_sizes if guarded else None
        self._shapes = ShapeEnv(duck_shape=False, specialize_zero_one=False)
        self._traced: dict[Dim, Any] = {}

    def _symbol(self, size: Any) -> Any:
        if not isinstance(size, Dim):
            return size
        if size not in self._traced:
            symbol = self._traced[size] = self._new_symbol(size)
            self._known[symbol.node.expr] = size
        return self._traced[size]

    def _new_symbol(self, size: Dim) -> Any:
        if self._hints is None:
            return self._shapes.create_unbacked_symint()
        hint, source = self._hints.get(size, _ANY_SIZE), ConstantSource(f"s{len(self._traced)}")
        symbol = self._shapes.create_symbol(hint, source, DimDynamic.DYNAMIC, positive=None)
        return self._shapes.create_symintnode(symbol, hint=hint, source=source)

    def _fake(self, operand: Value | Dim | Number) -> Any:
        if isinstance(operand, Dim):
            return self._symbol(operand)
        if isinstance(operand, Number):
            is_bool, shapes = operand.value.dtype == torch.bool, self._shapes
            return (
                shapes.create_unbacked_symbool() if is_bool else shapes.create_unbacked_symfloat()
            )
        sizes = list(map(self._symbol, operand.shape))
        for size in sizes:
            torch._check(size >= 0)
        with self._shapes.suppress_guards():  # they would concern only its strides
            return torch.empty(sizes, dtype=operand.dtype)

    def graph(self, called: Callable[..., Any], arguments: Arguments) -> GraphModule:
        leaves, nesting = tree_flatten(arguments)

        def function(*traced: Any) -> Any:
            given = iter(traced)
            filled = [next(given) if _is_operand(leaf) else leaf for leaf in leaves]
            args, kwargs = tree_unflatten(filled, nesting)
            return called(*args, **kwargs)

        with FakeTensorMode(shape_env=self._shapes, allow_non_fake_inputs=True), torch.no_grad():
            with self._shapes.ignore_fresh_unbacked_symbols():
                fakes = [self._fake(leaf) for leaf in leaves if _is_operand(leaf)]
            graph: GraphModule = make_fx(function, decompositions(), "symbolic")(*fakes)
            if any(_mutates(node.target) for node in graph.graph.nodes):
                pure = torch.func.functionalize(graph)
                graph = make_fx(pure, decompositions(), "symbolic")(*fakes)
        for size, symbol in self._traced.items():
            is_made_up = self._hints is not None and size not in self._hints
            if is_made_up and symbol.node.expr.is_number:
                raise NoLoweringError("it needs a fixed size; `shapes` can give the inputs such")
        graph.graph.eliminate_dead_code()
        return graph

    def assumptions(self) -> Iterator[Any]:
        shapes = self._shapes
        conditions = [guard.expr for guard in shapes.guards]
        conditions += [
            each.expr for some in shapes.deferred_runtime_asserts.values() for each in some
        ]
        conditions += [sympy.Eq(*pair, evaluate=False) for pair in shapes.replacements.items()]
        for symbol in self._known:
            bounds = shapes.var_to_range[symbol]
            if bounds.lower > 0:
                conditions.append(sympy.Ge(symbol, bounds.lower, evaluate=False))
            if bounds.upper < LARGEST_SIZE:
                conditions.append(sympy.Le(symbol, bounds.upper, evaluate=False))
        return filter(self.knows, dict.fromkeys(conditions))


def _mutates(target: object) -> bool:
    return isinstance(target, OpOverload) and target._schema.is_mutable


def _is_operand(leaf: object) -> bool:
    return isinstance(leaf, Value | Dim | Number)


def _first_trace(
    state: State, operator: OpOverload, arguments: Arguments
) -> tuple[_Trace, GraphModule]:
    """PyTorch's Python version of an operator often takes symbols where the usual one does not."""
    in_python = decomposition_table.get(operator, operator)
    ways: list[tuple[Any, bool]] = [(operator, False), (in_python, True), (operator, True)]
    for called, guarded in dict.fromkeys(ways):
        trace = _Trace(state, guarded=guarded)
        try:
            with _CONFIG.patch(backed_size_oblivious=True):  # or it assumes no size is 0 or 1
                graph = trace.graph(called, arguments)
            require_lowerings(graph)
        except Exception as error:  # PyTorch's tracing fails in many types
            reason = str(error).partition("\n")[0]
        else:
            return trace, graph
    raise NoLoweringError(f"its decomposition failed: {reason}")


def lower_by_decomposition(state: State, operator: OpOverload, named: dict[str, Any]) -> Any:
    if not may_decompose(operator):
        raise NoLoweringError("")
    keywords = dict(named)
    formals = (formal for formal in operator._schema.arguments if not formal.kwarg_only)
    arguments = [keywords.pop(formal.name) for formal in formals], keywords
    trace, graph = _first_trace(state, operator, arguments)
    for condition in trace.assumptions():
        trace.check(condition, "PyTorch decomposed this for sizes that are like the example's")
    results = lower_graph(state.b, graph, list(filter(_is_operand, tree_flatten(arguments)[0])))
    state.b.source(str(state.site))
    return results
