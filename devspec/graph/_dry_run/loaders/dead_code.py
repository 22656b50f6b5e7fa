"""Finds the faults that vanish when Grappler optimizes a function of a session, before it is placed.

Grappler does more than is known here. It also folds constants, for one. A fault that only such a step would
remove is kept, because the step depends on values and sizes.
"""

import functools

from devspec.graph._dry_run.placer.constraints import FailureKind
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.placer.placed_graph import Failure, PlacedGraph, PlacedNode
from devspec.graph._dry_run.placer.placer import Placer
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.setting import address
from devspec.graph._model.calls import closure
from devspec.graph._wire.walk import Role

_IDENTITIES = ("Identity", "IdentityN")
_DROPPED_IF_UNUSED = ("PartitionedCall", "StatelessWhile")


class DeadCode:
    """The nodes of a failed graph that Grappler's `ModelPruner` and `DependencyOptimizer` remove.

    They are the nodes that `results` do not need, and the Identity nodes that can be bypassed. By default,
    `results` is every node that did not come from inlining.
    """

    def __init__(
        self, placer: Placer, graph: PlacedGraph, failures: list[Failure], results: list[int] | None = None
    ) -> None:
        self._placer, self._graph, self._flat, self._failures = placer, graph, graph.flat, failures
        splittable = {node for node in self._having("IdentityN") if not graph.flat.has_control_input(node)}
        self._is_live = graph.flat.live(results, splittable)
        self._is_unused = functools.cache(self._is_unused_call)

    def holds_every_fault(self) -> bool:
        """Whether no failure is sure to remain once the dead code is gone."""
        failures = (each for failure in self._failures for each in failure.each())
        if any(failure.kind is FailureKind.MALFORMED for failure in self._failures):
            # A malformed name stops Grappler, so each function that runs is then placed as it was saved.
            return all(self._is_never_called(failure.first) for failure in failures)
        return not any(map(self._remains, failures))

    def remove(self) -> list[int]:
        """Take the dead code out of the graph. Returns the bypassed nodes, which only lose their devices."""
        failures = (each for failure in self._failures for each in failure.each())
        at_fault = {node for failure in failures for node in (failure.first, failure.second)}
        bypassed = [node.number for node in at_fault if node.graph is self._graph and self._is_bypassed(node)]
        for number in bypassed:
            self._flat.change(number, 0, self._flat.flags(number))
        self._flat.keep(self._is_live)
        return bypassed

    def _having(self, *ops: str) -> list[int]:
        return self._flat.having({form for form in self._flat.forms if form.name in ops})

    def _remains(self, failure: Failure) -> bool:
        if failure.first.graph is not self._graph or failure.second.graph is not self._graph:
            return True
        if not (self._survives(failure.first) and self._survives(failure.second)):
            return False
        if failure.kind is not FailureKind.UNPLACED:
            return True
        # A node whose own task is there may be unplaced only because its group has a dead member.
        return not self._placer.target.has(address(self._placer.names.request(failure.first.device) or ANY))

    def _survives(self, node: PlacedNode) -> bool:
        return bool(self._is_live[node.number]) and not self._is_bypassed(node)

    def _is_bypassed(self, node: PlacedNode) -> bool:
        """Whether a node is an Identity that can go without a new edge between two devices."""
        if node.form.name not in _IDENTITIES or node.flags & Flag.ASSIGNED or not self._is_live[node.number]:
            return False
        if self._flat.has_control_input(node.number):
            return False
        passers = set(closure([node], lambda it: filter(_only_passes_on, self._live_users(it))))
        users = {user for it in passers for user in self._live_users(it)} - passers
        # Grappler bypasses only some of the results of a loop's body, so none is counted on.
        if any(user.form.traits & Trait.NEXT_ITERATION for user in users):
            return False
        sources = {self._request(source) for source, _ in node.inputs() if self._is_live[source.number]}
        return sources == {node.device} or len(sources.union(map(self._request, users))) == 1

    def _request(self, node: PlacedNode) -> int:
        """Returns the device name that Grappler sees. Arguments and results get their devices later."""
        return 0 if node.flags & Flag.ASSIGNED else node.device

    @functools.cached_property
    def _users(self) -> dict[int, list[tuple[int, int, int]]]:
        return self._flat.users(self._having(*_IDENTITIES))

    def _live_users(self, node: PlacedNode) -> list[PlacedNode]:
        return [
            PlacedNode(self._graph, user) for user, _, _ in self._users[node.number] if self._is_live[user]
        ]

    def _is_never_called(self, node: PlacedNode) -> bool:
        """Whether a node is part of a stateless call or loop whose results its own function does not use."""
        if node.graph is not self._graph:
            return False
        if node.flags & Flag.MADE or node.flags & Flag.EXPANDED:
            is_loop = self._flat.table.op(node.row) == "StatelessWhile"
            if is_loop and not self._is_live[node.number] and self._is_unused(node.row):
                return True
        while call := node.call():
            if not self._is_live[call.number] and self._is_unused(call.row):
                return True
            node = call
        return False

    def _is_unused_call(self, row: int) -> bool:
        table = self._flat.table
        if table.op(row) not in _DROPPED_IF_UNUSED or table.users([row]):
            return False
        results = table.members(table.scope(row), Role.RESULT)
        return all(source != row for result in results for source, _ in table.inputs(result))


def _only_passes_on(node: PlacedNode) -> bool:
    """Whether a node is an Identity that inlining adds for an argument or a result."""
    return node.form.name == "Identity" and bool(node.flags & Flag.MADE)
