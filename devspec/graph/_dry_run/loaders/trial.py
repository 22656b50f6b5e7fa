"""The result of loading one graph on a target, and of running all that it offers."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence, Set

from devspec.graph._dry_run.placer.names import Names
from devspec.graph._dry_run.placer.placed_graph import Failure, PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting, Target
from devspec.graph._wire.walk import Role


@dataclasses.dataclass(frozen=True)
class Trial:
    """The result of loading one graph on a target: each flat graph that was placed, and each failure."""

    structure: Structure
    setting: Setting
    names: Names
    graphs: Sequence[PlacedGraph]
    failures: Sequence[Failure]

    loads: bool
    """Whether the loader gets as far as letting a signature be called."""
    top_level: PlacedGraph | None
    """A session's placement of the whole top level. It is None for Python, and if TensorFlow refuses it."""
    signatures: Mapping[str, PlacedGraph | None]
    """The placed graph of each signature, or None for one that TensorFlow refuses."""

    bodies: Mapping[PlacedNode, PlacedGraph]
    """The placed graph of the function of each call that is not inlined."""
    origins: Mapping[PlacedNode, Sequence[PlacedNode]]
    """For each function argument and each XLA-compiled call, the nodes whose device it must share."""
    nameless_scopes: Set[int]
    """The functions whose device names TensorFlow ignores, since they are compiled or run on one device."""
    unfollowed: Set[int]
    """The rows of the calls whose functions were not checked."""
    folded: Set[str]
    """The ops that XLA would refuse, but that TensorFlow is taken to turn into constants first."""

    objects: Mapping[PlacedNode, int]
    """For each function argument that Python binds to a saved variable or resource, that object's row."""
    refused_objects: Sequence[int]
    """The rows of the resources whose saved device Python cannot use."""
    imported_scopes: Set[int]
    """The functions, and maybe the top level, that Python imports, even if they never run.

    It is empty if only a session loads the model.
    """
    unreadable_names: Sequence[str]
    """The device names in `imported_scopes` that Python's grammar refuses."""

    @property
    def target(self) -> Target:
        return self.setting.target

    @functools.cached_property
    def single_failures(self) -> list[Failure]:
        """The failures, one for each node. An item of `failures` may cover many nodes."""
        return [each for failure in self.failures for each in failure.each()]

    def idle_rows(self) -> list[int]:
        """Returns the rows of the dead nodes: their function runs, but TensorFlow removes them first."""
        table = self.structure.table
        runs = bytearray(len(table))
        for graph in self.graphs:
            is_run = bytearray(graph.flat.live(graph.results or None))
            for node in graph.bypassed:
                is_run[node] = False
            graph.flat.mark_rows(bytes(is_run), runs)
        scopes = self.scopes() - self.nameless_scopes
        return [row for scope in scopes for row in table.members(scope, Role.NODE) if not runs[row]]

    def scopes(self) -> set[int]:
        """Returns the functions whose nodes were placed, and the top level if it was."""
        return {scope for graph in self.graphs for scope in graph.flat.scopes}

    def reached_scopes(self) -> set[int]:
        """Returns `scopes()`, and also the functions that run without being placed, such as XLA's."""
        calls = self.structure.calls
        unfollowed = (scope for row in self.unfollowed for _, scope in calls.callees.get(row, ()))
        return self.scopes().union(self.nameless_scopes, calls.reached_from(unfollowed))
