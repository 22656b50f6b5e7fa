"""One thing that is wrong with a graph, and the edits that mend it."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from devspec.graph._model.places import Location
from devspec.graph._model.uses import Use

EXAMPLES = 3


class Rename(NamedTuple):
    """Gives a new name to the places that have `old` for one of `uses`."""

    old: str
    new: str
    uses: frozenset[Use]
    why: str


class Move(NamedTuple):
    """Gives a new name to some rows, which all have `old`."""

    rows: tuple[int, ...]
    old: str
    new: str
    why: str


class Untie(NamedTuple):
    """Takes the row `named` out of the `_class` of `row`."""

    row: int
    named: int
    why: str


Edit = Rename | Move | Untie


@dataclasses.dataclass
class Diagnostic:
    """The first five fields become those of a `Problem`."""

    kind: str
    device: str
    count: int
    examples: list[Location]
    message: str
    likeness: Hashable
    """Faults that have the same are one diagnostic."""
    rows: list[int] = dataclasses.field(default_factory=list)
    """A member of each group that an edit might mend."""
    uses: frozenset[Use] = frozenset()
    """If the fault lies in the name `device` itself: the uses for which it will not do."""
    edits: list[Edit] = dataclasses.field(default_factory=list)

    def absorb(self, other: "Diagnostic") -> None:
        """Count a fault of the same likeness. The examples of a tie stay those that the message names."""
        if self.uses or len(other.examples) == 1:
            self.examples = list(dict.fromkeys(self.examples + other.examples))[:EXAMPLES]
        self.count += other.count
        self.rows += other.rows
