"""Walking a TorchScript graph: what is known is folded, and the rest is built."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmb._error import Error
from tvmb.torch._script import containers, lists
from tvmb.torch._script import queries as queries  # fills its part of the table of handlers
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.attributes import Importer
from tvmb.torch._script.control import Trip, both, branch, compute, is_run_time, loop
from tvmb.torch._script.decompose import NoLoweringError
from tvmb.torch._script.forms import NEVER, Maybe, OneOf, RunList
from tvmb.torch._script.handlers import HANDLERS, handler_for
from tvmb.torch._script.numbers import apply_to_plain_values
from tvmb.torch._script.operators import apply_to_tensors, is_supported
from tvmb.torch._script.program import Block, Node
from tvmb.torch._script.state import RaisedError, State, Tensor, Unusable, usable
from tvmb.torch._values import Number, Scalar

_UNBOUNDED = 2**63 - 1  # the trip count of a while loop
_MOST_ITEMS = 12  # as many as a shape can have
_MOST_EXPANDED_TRIPS = 1024
_MOST_EXPANDED_BRANCHES = 24


class _PlacedError(Error):
    """It names its node already."""


class FinalError(_PlacedError):
    """Expanding a loop would be no remedy."""


def _use(value: Any) -> Any:
    if value is NEVER:
        raise RaisedError("a variable has no value")
    return usable(value)


def _is_structure(loop: Node, count: Any) -> bool:
    """A short loop over a fixed list, whose items each have their own sizes, or one that only works
    on lists, as those that check or make shapes do."""
    if not isinstance(count, int) or count > _MOST_ITEMS:
        return False
    nodes = list(loop.blocks[0].walk())
    uses_lists = any(node.kind in ("aten::append", "aten::__getitem__") for node in nodes)
    return loop.is_over_lists or (uses_lists and not any(node.gives_tensors for node in nodes))


class Interpreter:
    """`suspects` has the loops that may be to blame for a failure, and could be expanded:
    those being built, and those that left something that not every operator can take."""

    def __init__(self, state: State, program: Block) -> None:
        self.state = state
        self.suspects: list[Node] = []
        self._program = program
        self._values: dict[int, Any] = {}
        self._entered: set[Block] = set()
        uses = (node for node in program.walk() if node.kind in ("prim::GetAttr", "prim::SetAttr"))
        self.importer = Importer(state, {node.raw.s("name") for node in uses})

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self._entered.add(block)
        self._values.update(zip(block.parameters, arguments, strict=True))
        for node in block.nodes:
            self._values.update(zip(node.outputs, self._results(node), strict=False))
        return [self._values[value] for value in block.results]

    def _results(self, node: Node) -> Sequence[Any]:
        operands = [self._values[value] for value in node.inputs]
        self.state.site = node
        try:
            return self._structure(node, operands)
        except _PlacedError:
            raise
        except NoLoweringError as error:
            raise FinalError(self._name_unsupported(node, error), "unsupported") from None
        except Error as error:
            problem = str(error).removeprefix(f"{node}: ")
            raise _PlacedError(f"{node}: {problem}", error.code) from None

    def _structure(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        """These pass their operands on unused, or have several results."""
        state = self.state
        match node.kind:
            case "prim::Constant":
                return [self.importer.constant(node.raw.output().toIValue())]
            case "prim::Uninitialized":
                return [NEVER]
            case "prim::TupleConstruct":
                return [tuple(operands)]
            case "prim::ListConstruct":
                return [lists.new_list(state, operands)]
            case "prim::DictConstruct":
                keys = map(containers.key_of, operands[::2])
                return [state.container(dict(zip(keys, operands[1::2], strict=True)))]
            case "prim::TupleUnpack":
                return tuple(_use(operands[0]))
        state.b.source(str(node))
        match node.kind:
            case "prim::ListUnpack":
                return lists.unpack(state, _use(operands[0]), len(node.outputs))
            case "prim::If":
                paths = (partial(self.run, block) for block in node.blocks)
                is_plain = not any(inner.blocks for block in node.blocks for inner in block.nodes)
                return branch(state, _use(operands[0]), *paths, is_plain=is_plain)
            case "prim::Loop":
                return self._loop(node, _use(operands[0]), _use(operands[1]), operands[2:])
        return self._operator(node, list(map(_use, operands)))

    def _items(self, operand: Any) -> list[Any]:
        """Those of a fixed list."""
        content = self.state.load(operand) if isinstance(operand, Cell) else None
        return content if isinstance(content, list) else []

    def _for_each(
        self, node: Node, operands: list[Any], choice: Maybe | OneOf, *, in_lists: bool
    ) -> Sequence[Any]:
        """Builds the operator for each thing that an operand may be."""

        def replaced(operand: Any, value: Any) -> Any:
            items = self._items(operand) if in_lists else []
            if any(item is choice for item in items):
                return lists.new_list(self.state, (replaced(item, value) for item in items))
            return _use(value) if operand is choice else operand

        def given(value: Any) -> Sequence[Any]:
            return self._operator(node, [replaced(operand, value) for operand in operands])

        if isinstance(choice, Maybe):
            test, first, second = choice.present, choice.value, None
        else:
            test, first, second = choice.is_first, choice.first, choice.second
        return branch(self.state, Number(test), partial(given, first), partial(given, second))

    def _operator(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        state = self.state
        handler = handler_for(state, node.kind, operands)
        listed = [] if handler else [item for operand in operands for item in self._items(operand)]
        for operand in (*operands, *listed):
            if isinstance(operand, OneOf) or (isinstance(operand, Maybe) and not handler):
                return self._for_each(node, operands, operand, in_lists=not handler)
        if handler:
            result = handler(state, *operands)
        elif node.gives_tensors or any(isinstance(operand, Tensor) for operand in operands):
            result = apply_to_tensors(state, operands)
        else:
            result = apply_to_plain_values(state, operands)
        return result if len(node.outputs) > 1 else [result]

    # ---- Loops ----

    def _trip(self, body: Block, count: Any) -> Trip:
        """Its first value is the counter."""
        counts = count != _UNBOUNDED or body.uses(body.parameters[0])

        def trip(values: Sequence[Any]) -> tuple[Scalar, Sequence[Any]]:
            again, *results = self.run(body, values)
            following = values[0] + int(counts)
            more = count == _UNBOUNDED or compute(self.state, operator.lt, following, count)
            return both(self.state, more, _use(again)), [following, *results]

        return trip

    def _loop(self, node: Node, count: Any, condition: Scalar, initial: list[Any]) -> Sequence[Any]:
        state, (body,) = self.state, node.blocks
        condition = both(state, condition, compute(state, operator.lt, 0, count))
        trip = self._trip(body, count)
        if node in state.lessons.expanded or _is_structure(node, count):
            return self._expand(node, condition, [0, *initial], trip, 0)[1:]
        if is_run_time(condition):
            return loop(state, condition, [0, *initial], trip)[1:]
        self.suspects.append(node)
        before = dict(state.contents)
        results = loop(state, condition, [0, *initial], trip)[1:]
        changed = (
            content for cell, content in state.contents.items() if content is not before.get(cell)
        )
        if not any(isinstance(left, RunList | OneOf | Unusable) for left in (*results, *changed)):
            self.suspects = [suspect for suspect in self.suspects if suspect is not node]
        return results

    def _expand(
        self, node: Node, condition: Scalar, values: Sequence[Any], trip: Trip, branches: int
    ) -> Sequence[Any]:
        """Builds one trip after another, each with its own types."""
        for _ in range(_MOST_EXPANDED_TRIPS):
            if is_run_time(condition):
                break
            if not condition:
                return values
            condition, values = trip(values)
        if not is_run_time(condition) or branches == _MOST_EXPANDED_BRANCHES:
            raise FinalError(str(self.state.lessons.expanded[node]), "unsupported")
        self.state.site = f"{node}, after {branches} branches"
        more = partial(self._expand, node, True, values, trip, branches + 1)
        return branch(self.state, condition, more, lambda: values)

    # ---- Operators that cannot be taken ----

    def _live_nodes(self, block: Block) -> list[Node]:
        """Leaves out the branches that have been folded away."""
        nodes = list(block.nodes)
        for node in block.nodes:
            entered = [inner for inner in node.blocks if inner in self._entered]
            is_folded = entered and node.inputs and not is_run_time(self._values[node.inputs[0]])
            for inner in entered if is_folded else node.blocks:
                nodes += self._live_nodes(inner)
        return nodes

    def _name_unsupported(self, first: Node, error: Error) -> str:
        """The others are found by their names alone."""
        named = {first.kind: f"{first}, as {error}" if str(error) else str(first)}
        for node in self._live_nodes(self._program):
            if node.kind in ("prim::PythonOp", "prim::CallMethod") or (
                node.kind not in HANDLERS
                and not node.kind.startswith("prim::")
                and node.gives_tensors
                and node.operator is not None
                and not is_supported(node.operator)
            ):
                named.setdefault(node.kind, str(node))
        return f"unsupported operators: {'; '.join(named.values())}"
