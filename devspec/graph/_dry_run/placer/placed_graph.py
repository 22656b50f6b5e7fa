"""One flat graph on its way through the placer, and the ways in which it can fail."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.constraints import Clash, Demand, Rules
from devspec.graph._dry_run.placer.flat import Flat
from devspec.graph._dry_run.placer.groups import Groups, Tie
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.program.entries import Entry
from devspec.graph._dry_run.program.forms import Form


class DryRun:
    """`caller` is the call whose function this is, if that was not inlined."""

    assignment: Assignment
    """A function that is only inspected has groups, but no assignment."""

    def __init__(self, flat: Flat, rules: Rules, entry: Entry, caller: "Node | None" = None) -> None:
        self.flat, self.rules, self.entry, self.caller = flat, rules, entry, caller
        self.groups = Groups(flat, rules)
        self.has_failed = False
        """Itself, or in a function that it calls."""
        self.task = ANY
        """The one task whose devices it sees, if it does not see all."""
        self.passages: list[Passage] = []
        self.held_on_host: list[int] = []
        self.arguments: list[int] = []
        self.results: list[int] = []

    def is_placed(self) -> bool:
        return hasattr(self, "assignment")

    def release(self) -> None:
        """Free the flat graph, which must not wait for the last `Node` of this run to go."""
        vars(self).clear()


class Node(NamedTuple):
    run: DryRun
    number: int

    @property
    def row(self) -> int:
        return self.run.flat.row(self.number)

    @property
    def form(self) -> Form:
        return self.run.flat.form(self.number)

    @property
    def flags(self) -> int:
        return self.run.flat.flags(self.number)

    @property
    def device(self) -> int:
        """The number of the name that it asks for."""
        return self.run.flat.device(self.number)

    @property
    def position(self) -> int:
        return self.run.assignment.position(self.number) if self.run.is_placed() else -1

    @property
    def root(self) -> "Node":
        return Node(self.run, self.run.groups.root(self.number))

    @property
    def demand(self) -> Demand:
        return self.run.rules.demands[self.run.groups.demand(self.number)]

    def call(self) -> "Node | None":
        """The call that it was inlined from."""
        number = self.run.flat.call(self.number)
        return Node(self.run, number) if number else None

    def inputs(self) -> list[tuple["Node", int]]:
        return [(Node(self.run, source), port) for source, port in self.run.flat.inputs(self.number)]

    def path(self) -> str:
        """Its name as seen from the entry."""
        names, node = [], self
        while True:
            names.append(node.run.flat.path(node.number))
            if node.run.caller is None:
                return "/".join(reversed(names))
            node = node.run.caller


class Passage(NamedTuple):
    """The group of `outer` has taken on the demand of the group of `inner`, in the function of `call`."""

    outer: int
    inner: Node
    call: int


class Failure(NamedTuple):
    """Two nodes that could not be together, or one node twice. `named` is the row of their class."""

    clash: Clash
    first: Node
    second: Node
    tie: int = Tie.NO_TIE
    named: int = 0
    alike: Sequence[int] = ()
    """More nodes of the same run that fail on their own in this way. A missing device can leave millions."""

    def each(self) -> Iterator["Failure"]:
        yield self._replace(alike=())
        for node in (Node(self.first.run, number) for number in self.alike):
            yield Failure(self.clash, node, node)
