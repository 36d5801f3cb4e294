"""A TorchScript graph as plain Python objects, which are quicker to walk and have identities."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any

import torch
from torch._ops import OpOverload

NUMBER_DTYPES = {"BoolType": torch.bool, "IntType": torch.int64, "FloatType": torch.float64}

# The first is how a script cites its source, and the second how a trace does.
_LOCATION = re.compile(r'File "(.+?)", line (\d+)|^(\S+)\((\d+)\): ', re.MULTILINE)


@cache
def _operator_of(schema: str) -> OpOverload | None:
    name = re.match(r"(\w+)::(\w+)(?:\.(\w+))?\(", schema)
    if not name:
        return None
    # A "hacked twin" is the same operator, for a list of indices that holds no None.
    overload = (name[3] or "").removesuffix("hacked_twin").removesuffix("_") or "default"
    packet = getattr(getattr(torch.ops, name[1]), name[2], None)
    return getattr(packet, overload, None)


def _holds_tensors(declared: Any) -> bool:
    return declared.kind() == "TensorType" or any(map(_holds_tensors, declared.containedTypes()))


def _is_list_length(value: Any) -> bool:
    """`zip` and `enumerate` take the least of several."""
    maker = value.node()
    if maker.kind() in ("prim::min", "prim::ListConstruct"):
        return any(map(_is_list_length, maker.inputs()))
    return bool(maker.kind() == "aten::len" and maker.inputsAt(0).type().kind() == "ListType")


class Node:
    """Its inputs and outputs are the numbers of values. `raw` lives only as long as its graph."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.kind: str = raw.kind()
        self.inputs: list[int] = [value.unique() for value in raw.inputs()]
        self.outputs: list[int] = [value.unique() for value in raw.outputs()]
        self.blocks = [read_block(block) for block in raw.blocks()]

    @cached_property
    def operator(self) -> OpOverload | None:
        return _operator_of(self.raw.schema())

    @cached_property
    def result_kind(self) -> str:
        """Of the first output's type, as in "FloatType"."""
        return str(self.raw.outputsAt(0).type().kind()) if self.outputs else ""

    @cached_property
    def gives_tensors(self) -> bool:
        return any(_holds_tensors(value.type()) for value in self.raw.outputs())

    @cached_property
    def unpacked_count(self) -> int | None:
        """How long the list that this gives must be, if it is unpacked at once."""
        uses = self.raw.outputsAt(0).uses()
        unpacked = len(uses) == 1 and uses[0].user.kind() == "prim::ListUnpack"
        return int(uses[0].user.outputsSize()) if unpacked else None

    @cached_property
    def is_over_lists(self) -> bool:
        """Of a loop."""
        return _is_list_length(self.raw.inputsAt(0))

    @cached_property
    def line(self) -> str:
        found = _LOCATION.search(self.raw.sourceRange())
        return f"{PurePath(found[1] or found[3]).name}:{found[2] or found[4]}" if found else ""

    def __str__(self) -> str:
        return f"{self.kind} ({self.line})" if self.line else self.kind


@dataclass(eq=False)
class Block:
    parameters: list[int]
    nodes: list[Node]
    results: list[int]

    def walk(self) -> Iterator[Node]:
        """Nested nodes too."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def uses(self, value: int) -> bool:
        return value in self.results or any(
            value in node.inputs or any(block.uses(value) for block in node.blocks)
            for node in self.nodes
        )


def read_block(raw: Any) -> Block:
    """Takes a block or a whole graph."""
    return Block(
        [value.unique() for value in raw.inputs()],
        [Node(node) for node in raw.nodes()],
        [value.unique() for value in raw.outputs()],
    )
