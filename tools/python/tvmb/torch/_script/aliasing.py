"""Finding where passing a tensor by value would show.

A branch, a loop or a run-time list passes on a copy where PyTorch passes a reference. That is
harmless unless one of the two is written and the other is then read. A translation keeps a log of
copies, reads and writes, and this dataflow analysis of the log finds each cell that can be read
when it is out of date. The translation is then made again, with all the tensors that such a cell
may be in a pool, where they are passed by address.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from tvmb._error import Error


class Role(Enum):
    STORAGE = auto()  # the elements of a new tensor
    COPY = auto()  # a tensor, or the items of a run-time list, passed by value
    RESHAPED = auto()  # a view of its source or a copy, as the strides of that decide
    UNKNOWN = auto()  # a view of its source or a copy, and nothing here can tell which
    CONTAINER = auto()  # a list, a dict or an object


@dataclass(eq=False)
class Cell:
    """Something that a program can change in place."""

    role: Role
    site: object  # the node, input or attribute that made it
    depth: int  # of the region that made it
    pooled: bool = False
    dense: bool = False  # PyTorch is known to lay it out in row-major order
    persistent: bool = False  # it is part of the module, and would outlive the call


@dataclass(frozen=True)
class Define:
    """All at once, each cell becomes a copy of one of its sources, or new if it has none."""

    sources: Mapping[Cell, Sequence[Cell]]


@dataclass(frozen=True)
class Read:
    cell: Cell


@dataclass(frozen=True)
class Write:
    cell: Cell
    site: object


@dataclass(frozen=True)
class Either:
    first: "Log"
    second: "Log"


@dataclass(frozen=True)
class Repeat:
    """Any number of times, or none."""

    body: "Log"


Log: TypeAlias = list[Define | Read | Write | Either | Repeat]


@dataclass
class _Facts:
    """What may be so at one point of a run."""

    aliases: dict[Cell, frozenset[Cell]] = field(default_factory=dict)
    stale: frozenset[Cell] = frozenset()

    def copy(self) -> "_Facts":
        return _Facts(dict(self.aliases), self.stale)

    def include(self, other: "_Facts") -> None:
        self.stale |= other.stale
        for cell, aliases in other.aliases.items():
            self.aliases[cell] = self.of(cell) | aliases

    def of(self, cell: Cell) -> frozenset[Cell]:
        return self.aliases.get(cell, frozenset())

    def define(self, sources: Mapping[Cell, Sequence[Cell]]) -> None:
        defined = frozenset(sources)
        same = {cell: frozenset(of).union(*map(self.of, of)) for cell, of in sources.items()}
        stale = {cell for cell, of in sources.items() if not self.stale.isdisjoint(of)}
        self.stale = self.stale - defined | stale
        for cell in defined:
            for alias in self.aliases.pop(cell, frozenset()) - defined:
                self.aliases[alias] -= {cell}
        for cell in (cell for cell in defined if same[cell]):
            twins = {other for other in defined if not same[cell].isdisjoint(sources[other])}
            self.aliases[cell] = (same[cell] - defined | twins) - {cell}
            for alias in same[cell] - defined:
                self.aliases[alias] = self.of(alias) | {cell}


class Analysis:
    def __init__(self, log: Log) -> None:
        self.written: dict[Cell, object] = {}  # each cell that may be, with a site that does it
        self._misread: set[Cell] = set()
        self._neighbours: defaultdict[Cell, set[Cell]] = defaultdict(set)
        self._follow(log, _Facts())

    def _follow(self, log: Log, facts: _Facts) -> None:
        for event in log:
            match event:
                case Define(sources):
                    facts.define(sources)
                    self._connect(sources)
                case Read(cell) if cell in facts.stale:
                    self._misread.add(cell)
                case Write(cell, site):
                    facts.stale |= facts.of(cell)
                    self.written.update(dict.fromkeys([cell, *facts.of(cell)], site))
                case Either(first, second):
                    other = facts.copy()
                    self._follow(first, facts)
                    self._follow(second, other)
                    facts.include(other)
                case Repeat(body):
                    self._repeat(body, facts)

    def _repeat(self, body: Log, facts: _Facts) -> None:
        before = None
        while facts != before:
            before, after = facts.copy(), facts.copy()
            self._follow(body, after)
            facts.include(after)

    def _connect(self, sources: Mapping[Cell, Sequence[Cell]]) -> None:
        for cell, of in sources.items():
            for source in of:
                self._neighbours[cell].add(source)
                self._neighbours[source].add(cell)

    def _family(self, first: Cell) -> set[Cell]:
        """The cells that copies connect it with."""
        family, pending = {first}, [first]
        while pending:
            found = self._neighbours.get(pending.pop(), set()) - family
            family |= found
            pending += found
        return family

    def _undecided(self, family: Iterable[Cell], what: str) -> Error:
        writes = [self.written[cell] for cell in family if cell in self.written]
        site = min(map(str, writes), default="an in-place operator")
        return Error(f"{site}: cannot tell what else this changes, as {what}", "unsupported")

    def _require_poolable(self, family: set[Cell]) -> None:
        """Addresses stand in for strides only where those are known."""
        known = all(cell.dense for cell in family if cell.role == Role.STORAGE)
        for cell in family:
            if cell.role == Role.UNKNOWN or (cell.role == Role.RESHAPED and not known):
                what = f"{cell.site} may give a view or a copy; clone() settles it"
                raise self._undecided(family, what)

    def sites_to_pool(self) -> set[object]:
        """Those that make the tensors which must go by address. Refuses where that is no remedy."""
        for cell, site in self.written.items():
            if cell.persistent:
                problem = f"this changes {cell.site}, but a compiled model keeps no state"
                raise Error(f"{site}: {problem}; pass it in as an argument", "unsupported")
        for cell in self._misread:
            if cell.role == Role.CONTAINER:
                what = "a branch, a loop or a list lets two names be the same list, dict or object"
                raise self._undecided([cell], what)
        sites: set[object] = set()
        pending = self._misread | {cell for cell in self._neighbours if cell.pooled}
        while pending:
            family = self._family(pending.pop())
            pending -= family
            self._require_poolable(family)
            sites |= {cell.site for cell in family if cell.role == Role.STORAGE}
        return sites
