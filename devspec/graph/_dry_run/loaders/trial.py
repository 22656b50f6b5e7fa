"""One attempt to load and run a graph on a target: the flat graphs that it places, and what fails in them."""

import functools
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from devspec._runtime import ParsedName
from devspec.graph._dry_run.placer import joins
from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.constraints import ConstraintTable, FailureKind
from devspec.graph._dry_run.placer.flat import Flag, FlatGraph
from devspec.graph._dry_run.placer.groups import Tie
from devspec.graph._dry_run.placer.inlining import Inliner
from devspec.graph._dry_run.placer.inspection import join_through_call
from devspec.graph._dry_run.placer.names import ANY, Names
from devspec.graph._dry_run.placer.placed_graph import Failure, PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.entries import EntryPoint
from devspec.graph._dry_run.program.functions import Function
from devspec.graph._dry_run.program.nesting import Recursion, finish
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting


class Route(NamedTuple):
    """Who runs an entry."""

    entry: EntryPoint
    by_python: bool
    soft: bool


class Body(NamedTuple):
    """A function as a flat graph that can still grow, with the nodes of its arguments and results."""

    inliner: Inliner
    arguments: list[int]
    results: list[int]


class Trial:
    """The names in `ignored` ask for nothing."""

    def __init__(self, structure: Structure, setting: Setting, ignored: Container[str] = ()) -> None:
        self.structure, self.setting, self.target = structure, setting, setting.target
        self.names = Names(structure.table.device_names(), self.target, bool(structure.names.meshes), ignored)
        self.graphs: list[PlacedGraph] = []
        self.failures: list[Failure] = []
        self.top_level: PlacedGraph | None = None
        """A session's first placement, unless TensorFlow refuses that."""
        self.loads = True
        self.signatures: dict[str, PlacedGraph | None] = {}
        """None for one that TensorFlow refuses."""
        self.bodies: dict[PlacedNode, PlacedGraph] = {}
        """For each call that is placed apart from its function."""
        self.origins: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """For an argument or a compiled call, the nodes whose device it must have."""
        self.objects: dict[PlacedNode, int] = {}
        """For each argument that is one of Python's variables or resources, the row of that object."""
        self.refused_objects: list[int] = []
        """The rows of resources whose saved device Python cannot use."""
        self.unreadable_names: list[str] = []
        """Those that Python's importer refuses, in any of `imported_scopes`."""
        self.imported_scopes: set[int] = set()
        self.nameless_scopes: set[int] = set()
        """The functions that run without regard to the names in them."""
        self.unfollowed: set[int] = set()
        """The rows of calls whose functions were not checked."""
        self.folded: set[str] = set()
        """The ops that XLA would refuse, and that are taken to be folded into constants."""
        self.broken_entries: list[EntryPoint] = []
        """Those that name a node or a function which the graph lacks."""
        self._constraint_table: dict[tuple[bool, bool], ConstraintTable] = {}
        self._inspected: dict[tuple[int, bool, ConstraintTable], PlacedGraph | None] = {}

    def constraint_table(self, soft: bool, is_settled: bool = False) -> ConstraintTable:
        key = soft, is_settled
        if key not in self._constraint_table:
            self._constraint_table[key] = ConstraintTable(
                self.target, soft, self.names, self.structure.forms, is_settled
            )
        return self._constraint_table[key]

    def inliner(self, by_python: bool) -> Inliner:
        return Inliner(self.structure, self.names, by_python)

    def body(self, function: Function, by_python: bool, only_device: int = 0) -> Body:
        inliner = self.inliner(by_python)
        inliner.add_scope(function.scope, only_device)
        arguments, results = (
            list(map(inliner.node_of, rows)) for rows in (function.arguments, function.results)
        )
        sides = ("_Arg", arguments, function.argument_types), ("_Retval", results, function.result_types)
        for op, nodes, dtypes in sides:
            for node, dtype in zip(nodes, dtypes, strict=False):
                if node:
                    form = self.structure.made_form(op, dtype)
                    inliner.flat.change(node, inliner.flat.device(node), Flag.MADE, form)
        return Body(inliner, arguments, results)

    def assign(self, flat: FlatGraph, node: int, position: int) -> None:
        if node and position >= 0:
            flat.change(node, self.names.of_position(position), flat.flags(node) | Flag.ASSIGNED)

    def place(
        self,
        flat: FlatGraph,
        constraint_table: ConstraintTable,
        route: Route,
        caller: PlacedNode | None = None,
        preferred: int = -1,
        task: ParsedName = ANY,
    ) -> tuple[PlacedGraph, list[Failure]]:
        """The placer itself. Neither the run nor its failures count until they are given to `keep`."""
        graph = PlacedGraph(flat, constraint_table, route.entry, caller)
        graph.task = task
        failures = finish(self._group(graph, route))
        graph.assignment = Assignment(graph.groups, constraint_table.chooser(preferred, task))
        if unplaced := graph.assignment.unplaced:
            first = PlacedNode(graph, unplaced[0])
            failures.append(Failure(FailureKind.UNPLACED, first, first, alike=unplaced[1:]))
        return graph, failures

    def keep(self, graph: PlacedGraph, failures: list[Failure]) -> PlacedGraph:
        self.graphs.append(graph)
        self.failures += failures
        graph.has_failed |= bool(failures) or not self.structure.order.cycles.keys().isdisjoint(
            graph.flat.scopes
        )
        return graph

    def fail(self, failure_kind: FailureKind, first: PlacedNode, second: PlacedNode | None = None) -> None:
        self.failures.append(Failure(failure_kind, first, second or first))
        first.graph.has_failed = True

    def _group(self, graph: PlacedGraph, route: Route) -> Recursion[list[Failure]]:
        flat, groups, failures = graph.flat, graph.groups, []
        joins.join_edges(groups)
        calls = [call for call in flat.calls if flat.form(call).traits & Trait.INSPECTED]
        users = flat.users(calls)
        # TensorFlow takes these calls in the order of their addresses in memory, which this comes closest to.
        for call in sorted(calls, reverse=True):
            for function in self.structure.functions.call(flat.row(call)).functions:
                inner = yield self._inspect(function, PlacedNode(graph, call), route)
                if inner is None:
                    failures.append(
                        Failure(
                            FailureKind.RECURSION, PlacedNode(graph, call), PlacedNode(graph, call), Tie.CALL
                        )
                    )
                else:
                    failures += join_through_call(graph, call, users[call], inner)
                    graph.has_failed |= inner.has_failed
        joins.join_colocations(groups, graph.constraint_table.soft)
        graph.held_on_host = joins.keep_on_host(groups, self.structure.is_host_type)
        return [
            Failure(
                FailureKind(failure_kind),
                PlacedNode(graph, first),
                PlacedNode(graph, second),
                tie,
                flat.row(named),
            )
            for failure_kind, tie, first, second, named in groups.failures
        ] + failures

    def _inspect(self, function: Function, call: PlacedNode, route: Route) -> Recursion[PlacedGraph | None]:
        """The groups of a function on its own. None if it is being inspected already."""
        constraint_table = call.graph.constraint_table
        key = function.scope, route.by_python, constraint_table
        if key not in self._inspected:
            self._inspected[key] = None
            inliner, arguments, results = self.body(function, route.by_python)
            inliner.expand(frozenset())
            graph = PlacedGraph(inliner.flat, constraint_table, route.entry, call)
            graph.arguments, graph.results = arguments, results
            failures = yield self._group(graph, route)
            # Another task looks for its kernel only once the function runs, which is a placement of its own.
            failures = [it for it in failures if it.kind is not FailureKind.NO_KERNEL_ON_ITS_TASK]
            self._inspected[key] = self.keep(graph, failures)
        return self._inspected[key]

    @functools.cached_property
    def single_failures(self) -> list[Failure]:
        """For a trial that has ended."""
        return [each for failure in self.failures for each in failure.each()]

    def scopes(self) -> set[int]:
        """Those that have been placed."""
        return {scope for graph in self.graphs for scope in graph.flat.scopes}

    def reached_scopes(self) -> set[int]:
        """Those that run, placed or not."""
        calls = self.structure.calls
        unfollowed = (scope for row in self.unfollowed for _, scope in calls.callees.get(row, ()))
        return self.scopes() | self.nameless_scopes | set(calls.reached_from(unfollowed))
