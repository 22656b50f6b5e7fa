"""Defines a diagnostic, which is one thing wrong with a graph, and the kinds of edit that can mend it."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from devspec.graph._dry_run.placer.placed_graph import Failure
from devspec.graph._model.places import Location
from devspec.graph._model.uses import Use
from devspec.graph._problems import ProblemKind

EXAMPLES = 3
"""The most locations that a diagnostic keeps as examples."""


class Rename(NamedTuple):
    """An edit that replaces the device name `old` with `new`, wherever `scopes` have it for one of `uses`."""

    old: str
    new: str
    uses: frozenset[Use]
    scopes: frozenset[int]
    why: str


class Move(NamedTuple):
    """An edit that changes the device name of some rows from `old` to `new`."""

    rows: tuple[int, ...]
    old: str
    new: str
    why: str


class Uncolocate(NamedTuple):
    """An edit that removes the colocations (`_class` entries) of the node `row` with the rows `named`."""

    row: int
    named: tuple[int, ...]
    why: str


class Gather(NamedTuple):
    """An edit that puts every node on the device `new`. It is the last resort of `fix`."""

    new: str


Edit = Rename | Move | Uncolocate | Gather


@dataclasses.dataclass
class Diagnostic:
    """One thing that is wrong with a graph, with the edits that mend it.

    The first five fields are copied into the public `Problem`.
    """

    kind: ProblemKind
    device: str
    count: int
    examples: list[Location]
    message: str
    key: Hashable
    """Faults that have the same key are merged into one diagnostic."""
    failures: list[Failure] = dataclasses.field(default_factory=list)
    """The placer's failures behind this diagnostic that moving nodes or removing colocations may mend."""
    uses: frozenset[Use] = frozenset()
    """The uses for which the name `device` is bad. It is empty unless the name itself is at fault."""
    scopes: frozenset[int] = frozenset()
    """The scopes in which the name `device` is bad. It is empty unless the name itself is at fault."""
    edits: list[Edit] = dataclasses.field(default_factory=list)
    rows: set[int] = dataclasses.field(default_factory=set)
    """The rows of the nodes at fault, so that no node is reported for a second cause."""
    custom_ops: list[str] = dataclasses.field(default_factory=list)
    """For unknown ops, the patterns with which a user can declare that the loader has them."""

    def summary(self) -> "Diagnostic":
        """Returns a copy without failures and edits, so that it keeps no placed graph alive."""
        return dataclasses.replace(self, failures=[], edits=[], rows=set(self.rows))

    def absorb(self, other: "Diagnostic") -> None:
        """Merge another diagnostic that has the same key into this diagnostic.

        If the message is about several nodes together, the examples stay the nodes that it names.
        """
        if self.uses or len(other.examples) == 1:
            self.examples = list(dict.fromkeys(self.examples + other.examples))[:EXAMPLES]
        self.count += other.count
        self.failures += other.failures
        self.edits += other.edits
        self.rows |= other.rows
