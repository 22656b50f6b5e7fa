"""One flat graph on its way through the placer, and the ways in which it can fail."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.constraints import ConstraintTable, FailureKind, GroupConstraints
from devspec.graph._dry_run.placer.flat import FlatGraph
from devspec.graph._dry_run.placer.groups import ColocationGroups, Tie
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.program.entries import EntryPoint
from devspec.graph._dry_run.program.forms import Form


class PlacedGraph:
    """`caller` is the call whose function this is, if that was not inlined."""

    assignment: Assignment
    """A function that is only inspected has groups, but no assignment."""

    def __init__(
        self,
        flat: FlatGraph,
        constraint_table: ConstraintTable,
        entry: EntryPoint,
        caller: "PlacedNode | None" = None,
    ) -> None:
        self.flat, self.constraint_table, self.entry, self.caller = flat, constraint_table, entry, caller
        self.groups = ColocationGroups(flat, constraint_table)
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


class PlacedNode(NamedTuple):
    graph: PlacedGraph
    number: int

    @property
    def row(self) -> int:
        return self.graph.flat.row(self.number)

    @property
    def form(self) -> Form:
        return self.graph.flat.form(self.number)

    @property
    def flags(self) -> int:
        return self.graph.flat.flags(self.number)

    @property
    def device(self) -> int:
        """The number of the name that it asks for."""
        return self.graph.flat.device(self.number)

    @property
    def position(self) -> int:
        return self.graph.assignment.position(self.number) if self.graph.is_placed() else -1

    @property
    def root(self) -> "PlacedNode":
        return PlacedNode(self.graph, self.graph.groups.root(self.number))

    @property
    def constraints(self) -> GroupConstraints:
        return self.graph.constraint_table.by_number[self.graph.groups.constraints(self.number)]

    def call(self) -> "PlacedNode | None":
        """The call that it was inlined from."""
        number = self.graph.flat.call(self.number)
        return PlacedNode(self.graph, number) if number else None

    def inputs(self) -> list[tuple["PlacedNode", int]]:
        return [
            (PlacedNode(self.graph, source), port) for source, port in self.graph.flat.inputs(self.number)
        ]

    def path(self) -> str:
        """Its name as seen from the entry."""
        names, node = [], self
        while True:
            names.append(node.graph.flat.path(node.number))
            if node.graph.caller is None:
                return "/".join(reversed(names))
            node = node.graph.caller


class Passage(NamedTuple):
    """The group of `outer` has taken on the demand of the group of `inner`, in the function of `call`."""

    outer: int
    inner: PlacedNode
    call: int


class Failure(NamedTuple):
    """Two nodes that could not be together, or one node twice. `named` is the row of their class."""

    kind: FailureKind
    first: PlacedNode
    second: PlacedNode
    tie: int = Tie.NO_TIE
    named: int = 0
    alike: Sequence[int] = ()
    """More nodes of the same run that fail on their own in this way. A missing device can leave millions."""

    def each(self) -> Iterator["Failure"]:
        yield self._replace(alike=())
        for node in (PlacedNode(self.first.graph, number) for number in self.alike):
            yield Failure(self.kind, node, node)
