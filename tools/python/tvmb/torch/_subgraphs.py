"""The graphs that Dynamo captures during one call, as the functions of one module."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch._dynamo import pgo
from torch._dynamo.exc import RestartAnalysis
from torch.fx import GraphModule, Node
from torch.utils._pytree import keystr, tree_leaves_with_path

from tvmb._error import Error
from tvmb._module import Module
from tvmb.torch._backend import as_error
from tvmb.torch._builder import Builder
from tvmb.torch._decompositions import basic_decompositions
from tvmb.torch._functional import Functional, Runner, lower_function, trace
from tvmb.torch._graph import require_lowerings
from tvmb.torch._operands import as_tensor
from tvmb.torch._traced import argument_of, is_weight, placeholders, results_of
from tvmb.torch._values import unsupported


def _dotted(path: str) -> str:
    """`L['self']._modules['fc']._parameters['weight']` becomes `fc.weight`."""
    parts = re.findall(r"\w+", re.sub(r"^[LG]\[('self'\])?", "", path))
    return ".".join(part for part in parts if part not in ("_modules", "_parameters", "_buffers"))


def _named_arguments(function: Any, args: Any, kwargs: Any) -> Iterator[tuple[str, Any]]:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
        arguments = signature.bind(*args, **kwargs).arguments
    except ValueError:  # a built-in function has no signature
        arguments = {"args": args, **kwargs}
    for path, value in tree_leaves_with_path(dict(arguments)):
        yield _dotted(keystr(path)), value


def _named_weights(function: Any) -> Iterator[tuple[str, Any]]:
    """In the order of `state_dict`, with the buffers that it leaves out."""
    model = getattr(function, "__self__", function)
    for prefix, module in model.named_modules() if isinstance(model, torch.nn.Module) else ():
        yield from module.named_parameters(prefix, recurse=False)
        yield from module.named_buffers(prefix, recurse=False)


def _in_natural_order(captured: GraphModule) -> list[int]:
    """The positions of the outputs. At a graph break Dynamo gives them as its stack holds them."""
    results = results_of(captured)
    if not captured.compile_subgraph_reason.graph_break:  # type: ignore[union-attr]
        return list(range(len(results)))
    return sorted(range(len(results)), key=results.__getitem__)


class _Collector:
    """A backend that adds a function for each graph, and runs the graph eagerly."""

    def __init__(self, function: Any, args: Any, kwargs: Any) -> None:
        self.b = Builder()
        self.count = 0
        self.failure: Error | None = None
        self.known: dict[int, tuple[int, str]] = {}  # a place in the order and a name, by identity
        named = [*_named_arguments(function, args, kwargs), *_named_weights(function)]
        for place, (name, value) in enumerate(named):
            self.known.setdefault(id(value), (place, name))

    def __call__(self, captured: GraphModule, examples: Sequence[Any]) -> Runner:
        try:
            if self.failure is None:
                trace(
                    captured,
                    examples,
                    basic_decompositions(),
                    partial(self._add, captured, examples),
                )
        except RestartAnalysis:
            raise
        except Exception as failure:
            self.failure = as_error(failure)
        return captured

    def _names(
        self, captured: GraphModule, examples: Sequence[Any], graph: GraphModule
    ) -> dict[Node, str]:
        captured_inputs, ranked = placeholders(captured), []
        for node in placeholders(graph):
            if (origin := argument_of(node)) is None:
                raise unsupported("capturing a write to inputs that overlap, or a static address,")
            source = _dotted(captured_inputs[origin]._dynamo_source.name)  # type: ignore[attr-defined]
            place, name = self.known.get(id(examples[origin]), (len(self.known) + origin, source))
            ranked.append((is_weight(captured_inputs[origin], examples[origin]), place, name, node))
        names: dict[Node, str] = {}
        for *_, name, node in sorted(ranked):
            names[node] = f"{name}_{len(names)}" if name in names.values() else name
        return names

    def _add(
        self, captured: GraphModule, examples: Sequence[Any], functional: Functional
    ) -> Runner:
        b, graph, written = self.b, functional.graph, functional.written
        require_lowerings(graph)
        names = self._names(captured, examples, graph)
        _, results = lower_function(b, f"subgraph_{self.count}", graph, names)
        for node, update in zip(written, results, strict=False):
            b.output(names[node], update, updates_input=True)
        for index, position in enumerate(_in_natural_order(captured)):
            b.output(f"output_{index}", as_tensor(b, results[len(written) + position]))
        self.count += 1
        return graph


def capture_subgraphs(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Module:
    """Calls the function once, and gives a module with each graph that torch.compile captures.

    They are `subgraph_0`, `subgraph_1` and so on, for these sizes and Python values. Each takes the
    call's tensors that it uses, then other tensors, then weights.
    """
    collector = _Collector(function, args, kwargs)
    isolated: Any = {"isolate_recompiles": True}  # which the stubs of torch.compile lack
    compiled = torch.compile(function, backend=collector, dynamic=False, **isolated)
    # Dynamo would otherwise remember these sizes, and take the user's next ones to be dynamic.
    with patch.object(pgo, "_CODE_STATE", defaultdict(pgo.CodeState)):
        compiled(*args, **kwargs)
    if collector.failure:
        raise collector.failure
    if not collector.count:
        raise Error("torch.compile captured no graph in this call")
    return collector.b.finish()
