"""Takes the scopes of a graph through the placer's steps."""

import functools
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from devspec._runtime import ParsedName, parse_or_none
from devspec.graph._placer import constraints
from devspec.graph._placer.assignment import Assignment
from devspec.graph._placer.demands import ANY, Clash, Rules
from devspec.graph._placer.groups import Groups, Tie
from devspec.graph._placer.inspection import Passage, join_through_call
from devspec.graph._placer.messages import is_host_type
from devspec.graph._placer.structure import Structure
from devspec.graph._placer.target import Setting, Target, address


class Failure(NamedTuple):
    """Two rows that could not be joined, or one row twice."""

    clash: Clash
    tie: int
    first: int
    second: int


class DryRun:
    """The names in `ignored` ask for nothing."""

    forgets_names = False

    def __init__(
        self, structure: Structure, target: Target, soft: bool, ignored: Container[str] = ()
    ) -> None:
        self.structure, self.ignored = structure, ignored
        self.request = functools.cache(self._request)
        self.rules = Rules(target, soft, structure.table.device_names(), self.request, self.forgets_names)
        self.groups = Groups(structure.table, self.rules)
        self.assignment = Assignment(self.groups, structure.order)
        self.passages: list[Passage] = []
        self.held_on_host: list[int] = []
        self._grouped: set[int] = set()
        self._is_host_type = functools.cache(functools.partial(is_host_type, structure.table.reader))

    def _request(self, name: str) -> ParsedName | None:
        """What a node's name asks of the target's real devices. None if it is malformed."""
        wanted = ANY if name in self.ignored else parse_or_none(name)
        return address(wanted) if wanted and self.structure.is_virtual(wanted) else wanted

    def again(self, ignored: Container[str]) -> "DryRun":
        """Of every scope that is placed, with the names that the table has now."""
        run = DryRun(self.structure, self.rules.target, self.rules.soft, ignored)
        return run.place(self.structure.placed_scopes)

    def place(self, scopes: Iterable[int]) -> "DryRun":
        """Place each scope on its own."""
        for scope in scopes:
            self.group(scope)
            self.assignment.assign(scope)
        return self

    def group(self, scope: int) -> None:
        """Make the groups of a scope, and before them those of the functions whose resources it takes."""
        pending = {} if scope in self._grouped else {scope: self._calls(scope)}
        while pending:
            caller = next(reversed(pending))
            for call, callee in pending[caller]:
                if callee in pending:
                    self.groups.failures.append((Clash.RECURSION, Tie.CALL, call, call))
                elif callee not in self._grouped:
                    pending[callee] = self._calls(callee)
                    break
            else:
                self._constrain(caller)
                del pending[caller]

    def _calls(self, scope: int) -> Iterator[tuple[int, int]]:
        return iter(self.structure.inspected_calls(scope).items())

    def _constrain(self, scope: int) -> None:
        self.structure.sort(scope)
        order, calls = self.structure.order, self.structure.inspected_calls(scope)
        if row := self.structure.cycles.get(scope):
            self.groups.failures.append((Clash.CYCLE, Tie.NO_TIE, row, row))
        constraints.start_groups(self.groups, order, scope)
        constraints.join_edges(self.groups, order, scope)
        # TensorFlow takes these calls in the order of their addresses in memory, which this comes closest to.
        for call in sorted(calls, key=order.position, reverse=True):
            if calls[call] in self._grouped:
                self.passages += join_through_call(self.structure, self.groups, call, calls[call])
        self.join_classes(scope)
        self.held_on_host += constraints.keep_on_host(self.groups, order, scope, self._is_host_type)
        self._grouped.add(scope)

    def join_classes(self, scope: int) -> None:
        constraints.join_classes(self.groups, self.structure.order, scope, self.rules.soft)

    def failures(self) -> list[Failure]:
        unplaced = [Failure(Clash.UNPLACED, Tie.NO_TIE, row, row) for row in self.assignment.unplaced]
        return [*map(Failure._make, self.groups.failures), *unplaced]


def first_run(structure: Structure, setting: Setting) -> DryRun:
    return DryRun(structure, setting.target, setting.soft).place(structure.placed_scopes)
