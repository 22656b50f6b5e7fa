"""One thing that is wrong with a graph, and the edits that mend it."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from devspec.graph._dry_run.placer.placed_graph import Failure
from devspec.graph._model.places import Location
from devspec.graph._model.uses import Use
from devspec.graph._problems import ProblemKind

EXAMPLES = 3


class Rename(NamedTuple):
    """Gives a new name to the places that have `old` for one of `uses`, in `scopes`."""

    old: str
    new: str
    uses: frozenset[Use]
    scopes: frozenset[int]
    why: str


class Move(NamedTuple):
    """Gives a new name to some rows, which all have `old`."""

    rows: tuple[int, ...]
    old: str
    new: str
    why: str


class Uncolocate(NamedTuple):
    """Takes the rows `named` out of the `_class` of `row`."""

    row: int
    named: tuple[int, ...]
    why: str


class Gather(NamedTuple):
    """Puts every node on the device `new`."""

    new: str


Edit = Rename | Move | Uncolocate | Gather


@dataclasses.dataclass
class Diagnostic:
    """The first five fields become those of a `Problem`."""

    kind: ProblemKind
    device: str
    count: int
    examples: list[Location]
    message: str
    key: Hashable
    """Faults that have the same are one diagnostic."""
    failures: list[Failure] = dataclasses.field(default_factory=list)
    """Those that an edit of groups might mend."""
    uses: frozenset[Use] = frozenset()
    """If the fault lies in the name `device` itself: the uses for which it will not do."""
    scopes: frozenset[int] = frozenset()
    """And the scopes in which it will not."""
    edits: list[Edit] = dataclasses.field(default_factory=list)

    def summary(self) -> "Diagnostic":
        """Returns a copy without failures and edits, which holds on to nothing of its graph."""
        return dataclasses.replace(self, failures=[], edits=[])

    def absorb(self, other: "Diagnostic") -> None:
        """Count a fault of the same likeness. The examples of a tie stay those that the message names."""
        if self.uses or len(other.examples) == 1:
            self.examples = list(dict.fromkeys(self.examples + other.examples))[:EXAMPLES]
        self.count += other.count
        self.failures += other.failures
        self.edits += other.edits
