"""The nodes that a user chooses by their names and ops."""

import bisect
import fnmatch
import re
from collections.abc import Iterable

from devspec._errors import shorten
from devspec.graph._model.table import NodeTable
from devspec.graph._storage.model import list_of_strings
from devspec.graph._wire.walk import Role


class Choice:
    def __init__(self, nodes: Iterable[str] | None, ops: Iterable[str] | None) -> None:
        self._nodes = None if nodes is None else list_of_strings(nodes, "a list of patterns")
        self._ops = None if ops is None else list_of_strings(ops, "a list of op types")
        self._idle_nodes, self._idle_ops = dict.fromkeys(self._nodes or ()), dict.fromkeys(self._ops or ())
        self.has_matched = False

    def rows(self, table: NodeTable) -> list[int]:
        rows = table.rows(Role.NODE) if self._ops is None else table.rows_of_ops(set(self._ops))
        if self._nodes is not None:
            names = list(map(table.name, rows))
            matches = self._matches(sorted(names))
            rows = [row for row, name in zip(rows, names, strict=True) if name in matches]
        for op in set(map(table.op, rows)) if self._idle_ops else ():
            self._idle_ops.pop(op, None)
        self.has_matched |= bool(rows)
        return rows

    def _matches(self, names: list[str]) -> set[str]:
        """A pattern is tried only on the stretch of the sorted names that begin as it does."""
        found: set[str] = set()
        for pattern in self._nodes or ():
            start = re.split(r"[*?[]", pattern, maxsplit=1)[0]
            first = bisect.bisect_left(names, start)
            end = bisect.bisect_right(
                names, start, first, key=lambda name: name[: len(start) + (start == pattern)]
            )
            matches = names[first:end]
            if pattern not in (start, start + "*"):  # compiling a pattern costs more than all the rest
                matches = list(filter(re.compile(fnmatch.translate(pattern)).match, matches))
            if matches:
                self._idle_nodes.pop(pattern, None)
                found.update(matches)
        return found

    def describe_failure(self) -> str:
        wishes = [
            f"{start} {' or '.join(map(shorten, words)) or 'one of none'}"
            for start, words in (("a name like", self._nodes), ("the op", self._ops))
            if words is not None
        ]
        return f"no node has {' and '.join(wishes)}" if wishes else "the model has no node"

    def idle_parts(self) -> list[str]:
        return [
            *(f"The pattern {shorten(pattern)} chooses no node." for pattern in self._idle_nodes),
            *(f"The op {shorten(op)} chooses no node." for op in self._idle_ops),
        ]
