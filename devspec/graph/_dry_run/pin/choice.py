"""Finds the nodes that a user chooses by name patterns and op types."""

import bisect
import fnmatch
import re
from collections.abc import Iterable

from devspec._errors import shorten
from devspec.graph._model.table import NodeTable
from devspec.graph._storage.model import list_of_strings
from devspec.graph._wire.walk import Role


class Choice:
    """The user's choice of nodes for `pin`, by name patterns and op types. None stands for no restriction.

    It remembers which patterns and ops have matched nothing so far, over all the graphs of a model.
    """

    def __init__(self, nodes: Iterable[str] | None, ops: Iterable[str] | None) -> None:
        self._nodes = None if nodes is None else list_of_strings(nodes, "a list of patterns")
        self._ops = None if ops is None else list_of_strings(ops, "a list of op types")
        self._unmatched_nodes, self._unmatched_ops = (
            dict.fromkeys(self._nodes or ()),
            dict.fromkeys(self._ops or ()),
        )
        self.has_matched = False

    def rows(self, table: NodeTable) -> list[int]:
        """Returns the chosen nodes of one graph, as indexes in its node table."""
        rows = table.rows(Role.NODE) if self._ops is None else table.rows_of_ops(set(self._ops))
        if self._nodes is not None:
            names = list(map(table.name, rows))
            matches = self._matches(sorted(names))
            rows = [row for row, name in zip(rows, names, strict=True) if name in matches]
        if self._unmatched_ops:
            for op in set(map(table.op, rows)):
                self._unmatched_ops.pop(op, None)
        self.has_matched |= bool(rows)
        return rows

    def _matches(self, names: list[str]) -> set[str]:
        """Returns those of `names` that match any of the user's patterns. `names` must be sorted.

        For speed, a pattern is tried only on the names that start with its text before the first wildcard.
        """
        found: set[str] = set()
        patterns = self._nodes or ()
        for pattern in patterns:
            start = re.split(r"[*?[]", pattern, maxsplit=1)[0]
            first = bisect.bisect_left(names, start)
            if pattern == start:
                end = bisect.bisect_right(names, start, first)
            else:
                end = bisect.bisect_right(names, start, first, key=lambda name: name[: len(start)])
            matches = names[first:end]
            if pattern not in (start, start + "*"):  # these two need no regex, which is slow to compile
                matches = list(filter(re.compile(fnmatch.translate(pattern)).match, matches))
            if matches:
                self._unmatched_nodes.pop(pattern, None)
                found.update(matches)
        return found

    def describe_failure(self) -> str:
        """Returns a clause that says what was asked for, for the error when no node is chosen."""
        criteria = [
            f"{start} {' or '.join(map(shorten, words)) or 'one of none'}"
            for start, words in (("a name like", self._nodes), ("the op", self._ops))
            if words is not None
        ]
        return f"no node has {' and '.join(criteria)}" if criteria else "the model has no node"

    def idle_parts(self) -> list[str]:
        """Returns a warning for each pattern and op that has chosen no node."""
        return [
            *(f"The pattern {shorten(pattern)} chooses no node." for pattern in self._unmatched_nodes),
            *(f"The op {shorten(op)} chooses no node." for op in self._unmatched_ops),
        ]
