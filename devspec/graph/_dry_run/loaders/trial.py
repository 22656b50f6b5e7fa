"""One attempt to load and run a graph on a target: the flat graphs that it places, and what fails in them."""

import functools
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from devspec._runtime import ParsedName
from devspec.graph._dry_run.placer import joins
from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.constraints import Clash, Rules
from devspec.graph._dry_run.placer.flat import Flag, Flat
from devspec.graph._dry_run.placer.groups import Tie
from devspec.graph._dry_run.placer.inlining import Inliner
from devspec.graph._dry_run.placer.inspection import join_through_call
from devspec.graph._dry_run.placer.names import ANY, Names
from devspec.graph._dry_run.placer.placed_graph import DryRun, Failure, Node
from devspec.graph._dry_run.program.entries import Entry
from devspec.graph._dry_run.program.functions import Function
from devspec.graph._dry_run.program.nesting import Nested, finish
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting


class Route(NamedTuple):
    """Who runs an entry."""

    entry: Entry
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
        self.runs: list[DryRun] = []
        self.failures: list[Failure] = []
        self.top_level: DryRun | None = None
        """A session's first placement, unless TensorFlow refuses that."""
        self.loads = True
        self.signatures: dict[str, DryRun | None] = {}
        """None for one that TensorFlow refuses."""
        self.bodies: dict[Node, DryRun] = {}
        """For each call that is placed apart from its function."""
        self.origins: defaultdict[Node, list[Node]] = defaultdict(list)
        """For an argument or a compiled call, the nodes whose device it must have."""
        self.objects: dict[Node, int] = {}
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
        self.broken_entries: list[Entry] = []
        """Those that name a node or a function which the graph lacks."""
        self._rules: dict[tuple[bool, bool], Rules] = {}
        self._inspected: dict[tuple[int, bool, Rules], DryRun | None] = {}

    def rules(self, soft: bool, is_settled: bool = False) -> Rules:
        key = soft, is_settled
        if key not in self._rules:
            self._rules[key] = Rules(self.target, soft, self.names, self.structure.forms, is_settled)
        return self._rules[key]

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

    def assign(self, flat: Flat, node: int, position: int) -> None:
        if node and position >= 0:
            flat.change(node, self.names.of_position(position), flat.flags(node) | Flag.ASSIGNED)

    def place(
        self,
        flat: Flat,
        rules: Rules,
        route: Route,
        caller: Node | None = None,
        preferred: int = -1,
        task: ParsedName = ANY,
    ) -> tuple[DryRun, list[Failure]]:
        """The placer itself. Neither the run nor its failures count until they are given to `keep`."""
        run = DryRun(flat, rules, route.entry, caller)
        run.task = task
        failures = finish(self._group(run, route))
        run.assignment = Assignment(run.groups, rules.chooser(preferred, task))
        if unplaced := run.assignment.unplaced:
            first = Node(run, unplaced[0])
            failures.append(Failure(Clash.UNPLACED, first, first, alike=unplaced[1:]))
        return run, failures

    def keep(self, run: DryRun, failures: list[Failure]) -> DryRun:
        self.runs.append(run)
        self.failures += failures
        run.has_failed |= bool(failures) or not self.structure.order.cycles.keys().isdisjoint(run.flat.scopes)
        return run

    def fail(self, clash: Clash, first: Node, second: Node | None = None) -> None:
        self.failures.append(Failure(clash, first, second or first))
        first.run.has_failed = True

    def _group(self, run: DryRun, route: Route) -> Nested[list[Failure]]:
        flat, groups, failures = run.flat, run.groups, []
        joins.join_edges(groups)
        calls = [call for call in flat.calls if flat.form(call).traits & Trait.INSPECTED]
        users = flat.users(calls)
        # TensorFlow takes these calls in the order of their addresses in memory, which this comes closest to.
        for call in sorted(calls, reverse=True):
            for function in self.structure.functions.call(flat.row(call)).functions:
                inner = yield self._inspect(function, Node(run, call), route)
                if inner is None:
                    failures.append(Failure(Clash.RECURSION, Node(run, call), Node(run, call), Tie.CALL))
                else:
                    failures += join_through_call(run, call, users[call], inner)
                    run.has_failed |= inner.has_failed
        joins.join_classes(groups, run.rules.soft)
        run.held_on_host = joins.keep_on_host(groups, self.structure.is_host_type)
        return [
            Failure(Clash(clash), Node(run, first), Node(run, second), tie, flat.row(named))
            for clash, tie, first, second, named in groups.failures
        ] + failures

    def _inspect(self, function: Function, call: Node, route: Route) -> Nested[DryRun | None]:
        """The groups of a function on its own. None if it is being inspected already."""
        rules = call.run.rules
        key = function.scope, route.by_python, rules
        if key not in self._inspected:
            self._inspected[key] = None
            inliner, arguments, results = self.body(function, route.by_python)
            inliner.expand(frozenset())
            run = DryRun(inliner.flat, rules, route.entry, call)
            run.arguments, run.results = arguments, results
            failures = yield self._group(run, route)
            # Another task looks for its kernel only once the function runs, which is a placement of its own.
            failures = [it for it in failures if it.clash is not Clash.NO_KERNEL_ON_ITS_TASK]
            self._inspected[key] = self.keep(run, failures)
        return self._inspected[key]

    @functools.cached_property
    def single_failures(self) -> list[Failure]:
        """For a trial that has ended."""
        return [each for failure in self.failures for each in failure.each()]

    def scopes(self) -> set[int]:
        """Those that have been placed."""
        return {scope for run in self.runs for scope in run.flat.scopes}

    def reached_scopes(self) -> set[int]:
        """Those that run, placed or not."""
        calls = self.structure.calls
        unfollowed = (scope for row in self.unfollowed for _, scope in calls.callees.get(row, ()))
        return self.scopes() | self.nameless_scopes | set(calls.reached_from(unfollowed))
