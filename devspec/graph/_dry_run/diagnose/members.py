"""The members of the groups that have failed, and of those that limit them in called functions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph, PlacedNode
from devspec.graph._model.calls import closure


class AlikeMembers(NamedTuple):
    """Members of one group that have the same form and names."""

    first: PlacedNode
    numbers: Sequence[int]

    def nodes(self) -> Iterable[PlacedNode]:
        return (PlacedNode(self.first.graph, number) for number in self.numbers)


class Members:
    """Groups are known by their roots."""

    def __init__(self, trial: Trial) -> None:
        self.inner: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """The groups in called functions that have passed their demand on to this one."""
        self.linked: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """The groups that would have to share this one's device: in other runs, or where a join failed."""
        for graph in trial.graphs:
            for passage in graph.passages:
                self.inner[PlacedNode(graph, passage.outer).root].append(passage.inner.root)
        pairs = [(node, origin) for node, origins in trial.origins.items() for origin in origins]
        pairs += [
            (it.first, it.second)
            for it in trial.single_failures
            if it.second.graph.is_placed() or it.first.graph is it.second.graph
        ]
        for first, second in pairs:
            self.linked[first.root].append(second.root)
            self.linked[second.root].append(first.root)
        failed = (node.root for failure in trial.single_failures for node in (failure.first, failure.second))
        by_graph: defaultdict[PlacedGraph, list[int]] = defaultdict(list)
        for root in closure(failed, lambda root: self.linked[root] + self.inner[root]):
            by_graph[root.graph].append(root.number)
        self.kinds: defaultdict[PlacedNode, list[AlikeMembers]] = defaultdict(list)
        for graph, roots in by_graph.items():
            for root_number, arrays in graph.groups.kinds(roots).items():
                self.kinds[PlacedNode(graph, root_number)] = [
                    AlikeMembers(PlacedNode(graph, numbers[0]), numbers) for numbers in arrays
                ]


def name_owner(node: PlacedNode) -> PlacedNode:
    """The node whose name this one has. Inlining makes nodes that borrow the device of their input."""
    seen = set()
    while node.flags & Flag.BORROWS and node not in seen and (source := node.inputs()[0][0]).number:
        seen.add(node)
        node = source
    return node
