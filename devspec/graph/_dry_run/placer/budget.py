"""The limit on the size of all the flat graphs of one model together.

A small file can describe a huge program: a function that calls the next one twice doubles it at each level.
"""

from collections.abc import Iterable

from devspec.graph._dry_run.program.functions import Handlings, Size
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._errors import GraphError, located

LIMIT = Size(nodes=5_000_000, edges=15_000_000)
COPIES = 20
"""A large model may be placed this many times over, even if that is past `LIMIT`."""


class Budget:
    """Counts the nodes and edges that one trial makes, and refuses the model before it makes too many."""

    def __init__(self, structure: Structure) -> None:
        self._functions, self._label = structure.functions, structure.table.reader.content.label
        own = Size(len(structure.table), structure.table.input_count)
        self._limit = Size(max(LIMIT.nodes, COPIES * own.nodes), max(LIMIT.edges, COPIES * own.edges))
        self._spent = Size(0, 0)

    def spend(self, nodes: int, edges: int) -> None:
        self.require(Size(nodes, edges))
        self._spent = self._spent.plus(Size(nodes, edges))

    def spend_on_calls(self, calls: Iterable[int], handlings: Handlings) -> None:
        """Count the nodes and edges that expanding the calls at these rows will add."""
        self.require(self._functions.size_when_run(calls := list(calls), handlings))
        self.spend(*self._functions.size_when_expanded(calls, handlings))

    def require(self, more: Size) -> None:
        """Raise `GraphError` if `more` nodes and edges would take the model past its limit."""
        for what, count, limit in zip(Size._fields, self._spent.plus(more), self._limit, strict=True):
            if count > limit:
                shown = f"at least {count:,}" if count < 10**15 else "more than 10^15"
                problem = (
                    f"inlining its functions for all that it runs would make {shown} {what}, "
                    f"and devspec follows at most {limit:,}, so the model was not checked"
                )
                raise GraphError(located(self._label, problem))
