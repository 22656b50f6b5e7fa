"""Lists the members of the colocation groups that failed, and of the groups connected to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.placed_graph import Failure, PlacedGraph, PlacedNode
from devspec.graph._model.calls import closure


class AlikeMembers(NamedTuple):
    """The members of one colocation group that have the same form and the same device names.

    `first` stands for them all, so a group of millions of nodes is examined in a few steps.
    """

    first: PlacedNode
    numbers: Sequence[int]

    def nodes(self) -> Iterable[PlacedNode]:
        return (PlacedNode(self.first.graph, number) for number in self.numbers)


class LinkedGroups(NamedTuple):
    """Colocation groups that must all get the same device, and so are mended together."""

    outer: list[PlacedNode]
    """The roots of a failed group and of the groups that are linked to it."""
    inner: list[PlacedNode]
    """The roots of the groups in called functions that constrain the outer groups."""
    members: list[AlikeMembers]
    """The members of the outer groups, and then the members of the inner groups."""
    anchors: list[PlacedNode]
    """The placed nodes of the outer groups that other nodes follow, or must share a device with."""
    failures: list[Failure]


class Members:
    """An index of the colocation groups that have a part in the failures of a trial.

    Each mapping is keyed by the root node of a group.
    """

    def __init__(self, trial: Trial) -> None:
        self.inner: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """For each group, the groups in called functions that passed their constraints on to it."""
        self.linked: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """For each group, the groups that need its device: in other placed graphs, or after a failed join."""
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
        self.by_group: defaultdict[PlacedNode, list[AlikeMembers]] = defaultdict(list)
        """For each group, its members, gathered by form and device name."""
        for graph, roots in by_graph.items():
            for root_number, arrays in graph.groups.kinds(roots).items():
                self.by_group[PlacedNode(graph, root_number)] = [
                    AlikeMembers(PlacedNode(graph, numbers[0]), numbers) for numbers in arrays
                ]

    def of(self, roots: Iterable[PlacedNode]) -> list[AlikeMembers]:
        """Returns the members of the groups that have these roots."""
        return [alike for root in roots for alike in self.by_group[root]]


def name_owner(node: PlacedNode) -> PlacedNode:
    """Returns the node that `node` takes its device name from, which is usually `node` itself.

    Inlining adds nodes that borrow the device of their input.
    """
    seen = set()
    while node.flags & Flag.BORROWS and node not in seen and (source := node.inputs()[0][0]).number:
        seen.add(node)
        node = source
    return node
