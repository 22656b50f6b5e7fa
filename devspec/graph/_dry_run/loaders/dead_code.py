"""Finds the placement failures that a session never meets, because Grappler first removes their nodes.

Only the removal of unused nodes and of Identity nodes is simulated. Grappler does more, such as folding
constants, but those steps depend on tensor values and sizes. A failure that only they would remove is still
reported.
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
    """The nodes that Grappler would remove from a graph which failed to be placed.

    This follows `ModelPruner` and `DependencyOptimizer`. They remove the nodes that `results` do not need,
    and the Identity nodes whose users can take the input directly (here called bypassed). By default,
    `results` is every node that did not come from inlining.
    """

    def __init__(
        self, placer: Placer, graph: PlacedGraph, failures: list[Failure], results: list[int] | None = None
    ) -> None:
        self._placer, self._graph, self._flat, self._failures = placer, graph, graph.flat, failures
        splittable = {
            node for node in graph.flat.with_ops({"IdentityN"}) if not graph.flat.control_inputs(node)
        }
        self._is_live = graph.flat.live(results, splittable)
        self._is_unused = functools.cache(self._is_unused_call)

    def holds_every_fault(self) -> bool:
        """Returns whether removing the dead code may cure every failure, so a second try is worthwhile."""
        failures = (each for failure in self._failures for each in failure.each())
        if any(failure.kind is FailureKind.MALFORMED for failure in self._failures):
            # A malformed name stops Grappler, so each function that runs is then placed as it was saved.
            return all(self._is_never_called(failure.first) for failure in failures)
        return not any(map(self._remains, failures))

    def remove(self) -> list[int]:
        """Remove the unused nodes, and return the failed Identity nodes that Grappler would also remove.

        Those Identity nodes stay in the simulated graph, but lose their device names so that they cannot
        fail. They are returned as node numbers.
        """
        failures = (each for failure in self._failures for each in failure.each())
        at_fault = {node for failure in failures for node in (failure.first, failure.second)}
        bypassed = [node.number for node in at_fault if node.graph is self._graph and self._is_bypassed(node)]
        for number in bypassed:
            self._flat.change(number, 0, self._flat.flags(number))
        self._flat.keep(self._is_live)
        return bypassed

    def _remains(self, failure: Failure) -> bool:
        if failure.first.graph is not self._graph or failure.second.graph is not self._graph:
            return True
        if not (self._survives(failure.first) and self._survives(failure.second)):
            return False
        if failure.kind is not FailureKind.UNPLACED:
            return True
        # If the target has the job and task that the node asks for, the node may have failed only because of
        # another member of its colocation group, which may be dead code.
        return not self._placer.target.has(address(self._placer.names.request(failure.first.device) or ANY))

    def _survives(self, node: PlacedNode) -> bool:
        return bool(self._is_live[node.number]) and not self._is_bypassed(node)

    def _is_bypassed(self, node: PlacedNode) -> bool:
        """Returns whether a node is an Identity that Grappler removes, joining its input to its users.

        Grappler does so only if that adds no edge between two devices.
        """
        if node.form.name not in _IDENTITIES or node.flags & Flag.ASSIGNED or not self._is_live[node.number]:
            return False
        if self._flat.control_inputs(node.number):
            return False
        passers = set(closure([node], lambda it: filter(_only_passes_on, self._live_users(it))))
        users = {user for it in passers for user in self._live_users(it)} - passers
        # Grappler removes only some of the Identity nodes that return a loop body's results, so assume that
        # they all stay.
        if any(user.form.traits & Trait.NEXT_ITERATION for user in users):
            return False
        sources = {self._request(source) for source, _ in node.inputs() if self._is_live[source.number]}
        return sources == {node.device} or len(sources.union(map(self._request, users))) == 1

    def _request(self, node: PlacedNode) -> int:
        """Returns the id of the device name that Grappler sees on a node, or 0 if it sees no name.

        A function's arguments and results get their devices only after Grappler has run, so they give 0.
        """
        return 0 if node.flags & Flag.ASSIGNED else node.device

    @functools.cached_property
    def _users(self) -> dict[int, list[tuple[int, int, int]]]:
        return self._flat.users(self._flat.with_ops(_IDENTITIES))

    def _live_users(self, node: PlacedNode) -> list[PlacedNode]:
        return [
            PlacedNode(self._graph, user) for user, _, _ in self._users[node.number] if self._is_live[user]
        ]

    def _is_never_called(self, node: PlacedNode) -> bool:
        """Returns whether a node belongs to a stateless call or loop that never runs, as nothing uses it."""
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
