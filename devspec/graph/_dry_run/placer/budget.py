"""The limits on the work that one dry run of a model may do.

A small file can describe a huge program: if each function calls the next one twice, the inlined graph doubles
in size at each level.
"""

from collections.abc import Iterable

from devspec.graph._dry_run.program.functions import Handlings, Size
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._errors import GraphError, located

LIMITS = {
    "nodes": 5_000_000,
    "edges": 15_000_000,
    "calls": 500_000,
    "separately placed graphs": 20_000,
    "faults of placement": 200_000,
    "characters of node names": 300_000_000,
}
"""How many nodes, edges and so on one dry run may create. Each limit is a few hundred MB of memory.
"""
COPIES = 20
"""Scales `LIMITS` for large models: a dry run may always create this many times what the file itself holds.

For example, a file of 1 million nodes may grow to 20 million nodes when its functions are inlined.
"""


class Budget:
    """Counts the nodes, edges and so on that a dry run creates, to keep it from using too much memory.

    Each method raises `GraphError` if a count passes its limit.
    """

    def __init__(self, structure: Structure) -> None:
        table = structure.table
        self._functions, self._label = structure.functions, table.reader.content.label
        in_file = {
            "nodes": len(table),
            "edges": table.input_count,
            "calls": len(structure.calls.callees),
            "separately placed graphs": len(table.scope_names) + len(structure.entries.signatures),
            "faults of placement": len(table),
            "characters of node names": len(table.reader.content),
        }
        self._limits = {what: max(limit, COPIES * in_file[what]) for what, limit in LIMITS.items()}
        self._spent = dict.fromkeys(LIMITS, 0)

    def spend(self, nodes: int, edges: int) -> None:
        self._spend("nodes", nodes)
        self._spend("edges", edges)

    def spend_on_calls(self, calls: Iterable[int], handlings: Handlings) -> None:
        """Count the nodes, edges and calls that inlining `calls` (indexes in the node table) will add."""
        if rows := list(calls):
            self.require(self._functions.size_when_run(rows, handlings))
            for what, count in self._functions.size_when_expanded(rows, handlings)._asdict().items():
                self._spend(what, count)

    def spend_on_graph(self) -> None:
        self._spend("separately placed graphs", 1)

    def spend_on_failures(self, count: int) -> None:
        self._spend("faults of placement", count)

    def spend_on_names(self, characters: int) -> None:
        self._spend("characters of node names", characters)

    def require(self, more: Size) -> None:
        """Raise `GraphError` if `more` nodes, edges and calls would pass a limit. No count is changed."""
        for what, count in more._asdict().items():
            self._check(what, self._spent[what] + count)

    def _spend(self, what: str, count: int) -> None:
        self._spent[what] += count
        self._check(what, self._spent[what])

    def _check(self, what: str, count: int) -> None:
        if count > self._limits[what]:
            shown = f"at least {count:,}" if count < 10**15 else "more than 10^15"
            problem = (
                f"inlining its functions for all that it runs would make {shown} {what}, "
                f"and devspec follows at most {self._limits[what]:,}, so the model was not checked"
            )
            raise GraphError(located(self._label, problem))
