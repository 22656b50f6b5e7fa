"""Says why a dry run failed: which nodes, what holds them back, and what ties them together."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NamedTuple

from devspec._errors import shorten
from devspec._runtime import ParsedName, conflicts, overlay
from devspec.graph._diagnose.diagnostic import Diagnostic
from devspec.graph._model.places import location_of
from devspec.graph._placer import kernels
from devspec.graph._placer.demands import ANY, Clash
from devspec.graph._placer.dry_run import DryRun, Failure
from devspec.graph._placer.groups import Tie
from devspec.graph._placer.order import Trait
from devspec.graph._placer.target import address

_TIES: dict[int, str] = {
    Tie.EDGE: "a resource or reference edge",
    Tie.CLASS: "`_class`",
    Tie.CALL: "a call that passes a resource",
}


def causes(run: DryRun) -> list[Diagnostic]:
    """Nodes that have the same ops, types and names fail for the same reason, so they are one diagnostic."""
    found: dict[Hashable, Diagnostic] = {}
    for diagnostic in [*_missing_classes(run), *(_Explainer(run).causes() if run.failures() else ())]:
        if found.setdefault(diagnostic.likeness, diagnostic) is not diagnostic:
            found[diagnostic.likeness].absorb(diagnostic)
    return list(found.values())


def _missing_classes(run: DryRun) -> Iterator[Diagnostic]:
    table = run.structure.table
    for row, named in run.structure.missing_classes():
        place = location_of(table, row)
        message = (
            f"The `_class` of the {place} names {shorten(table.name(named))}, "
            "which is no node, so TensorFlow cannot import the graph."
        )
        yield Diagnostic("unknown_colocation", place.device, 1, [place], message, "unknown_colocation")


class _Cause(NamedTuple):
    kind: str
    rows: list[int]
    """The nodes that the message is about."""
    message: str


class _Explainer:
    def __init__(self, run: DryRun) -> None:
        self._run, self._table = run, run.structure.table
        self._forms, self._root, self._target = run.structure.order.forms, run.groups.root, run.rules.target
        self._failures = [failure for failure in run.failures() if failure.clash != Clash.MALFORMED]
        self._inner_roots = defaultdict(set)
        for passage in run.passages if self._failures else ():
            self._inner_roots[self._root(passage.outer)].add(self._root(passage.inner))
        roots = {self._root(row) for failure in self._failures for row in (failure.first, failure.second)}
        self._rows = run.groups.members(roots.union(*self._inner_roots.values()))
        self._held_on_host = {self._root(row): row for row in run.held_on_host}
        self._members = functools.cache(self._distinct_members)

    def causes(self) -> Iterator[Diagnostic]:
        """One for each node or group at fault."""
        seen = set()
        for failure in self._failures:
            ends = [failure.first, failure.second]
            is_of_one_node = failure.clash not in (Clash.NAMES, Clash.TYPES, Clash.UNPLACED)
            key = failure.clash, failure.first if is_of_one_node else frozenset(map(self._root, ends))
            if key not in seen:
                seen.add(key)
                kind, rows, message = self._explain(failure)
                places = [location_of(self._table, row) for row in rows]
                likeness = kind, *(str(self._forms[row]) for row in rows), *(place.device for place in places)
                device = places[-1 if kind == "colocation" else 0].device
                yield Diagnostic(kind, device, 1, places, message, likeness, [] if is_of_one_node else ends)

    def _explain(self, failure: Failure) -> _Cause:
        clash, _, first, _ = failure
        if clash in (Clash.NO_KERNEL, Clash.NO_KERNEL_ON_ITS_TASK):
            return _Cause("no_kernel", [first], self._why_no_kernel(first))
        if clash == Clash.CYCLE:
            why = (
                "depends on itself, and not through a loop's NextIteration. TensorFlow refuses such a cycle."
            )
            return _Cause("cycle", [first], f"The {self._node(first)} {why}")
        if clash == Clash.RECURSION:
            why = "is a recursive call that returns a resource, which TensorFlow cannot place."
            return _Cause("cycle", [first], f"The {self._node(first)} {why}")
        if clash == Clash.TYPES:
            return self._no_common_type(failure)
        if clash == Clash.NAMES:
            return self._names_clash(failure)
        requested = self._run.groups.demands[self._root(first)].requested
        wanted = address(requested) if self._run.rules.soft else requested
        if self._target.has(wanted):
            return self._no_kernel_there(first, wanted)
        return self._no_common_device(first, wanted)

    def _why_no_kernel(self, row: int) -> str:
        form = self._forms[row]
        start = f"The {self._node(row)} has no kernel for {' or '.join(sorted(self._target.types))}"
        start += f" in TensorFlow {kernels.version()}"
        if form.priorities:
            other = " or ".join(form.priorities)
            return f"{start}. It has one for {other}, so the model needs a {other}."
        if form.near_types:
            return f"{start}. No CPU or GPU kernel takes these attributes, so the model must be rebuilt."
        if "TPU" in form.name or form.name.startswith(("Infeed", "Outfeed")):
            return f"{start}. Only a TPU runs it, so the model needs a TPU."
        return f"{start}. It has none for any CPU or GPU, so the model needs XLA, a TPU or another build."

    def _no_common_type(self, failure: Failure) -> _Cause:
        ends = failure.first, failure.second
        holders = [self._holder(row, self._types(other)) for row, other in (ends, ends[::-1])]
        tie = f"{_TIES[failure.tie]} ties the {self._describe(ends[0])} to the {self._describe(ends[1])}"
        limits = ", and ".join(limit for _, limit in holders)
        message = f"No device type suits one group: {tie}, but {limits}."
        message += "".join(self._why_in_group(row, end) for (row, _), end in zip(holders, ends, strict=True))
        if failure.tie == Tie.CLASS:
            return _Cause("no_kernel", [row for row, _ in holders], message)
        return _Cause("resource_edge", [row for row, _ in holders], f"{message} The model must be rebuilt.")

    def _names_clash(self, failure: Failure) -> _Cause:
        ends = failure.first, failure.second
        requests = [self._run.groups.demands[self._root(row)].requested for row in ends]
        askers = [
            self._asker(row, functools.partial(conflicts, other))
            for row, other in zip(ends, requests[::-1], strict=True)
        ]
        tie = f"{_TIES[failure.tie]} ties the {self._describe(ends[0])} to the {self._describe(ends[1])}"
        asks = " and ".join(map(self._asks, sorted(askers)))
        if failure.tie == Tie.CLASS:
            return _Cause("colocation", sorted(askers), f"No one device suits these colocated nodes: {asks}.")
        message = f"No one device suits one group: {asks}, but {tie}."
        return _Cause("resource_edge", askers, message + "".join(map(self._why_in_group, askers, ends)))

    def _no_common_device(self, row: int, wanted: ParsedName) -> _Cause:
        together, askers = ANY, []
        for member in self._members(self._root(row)):
            name = self._name(member)
            name = address(name) if self._run.rules.soft else name
            if (
                self._target.has(together)
                and not conflicts(name, wanted)
                and overlay(together, name) != together
            ):
                together = overlay(together, name)
                askers.append(member)
        askers = askers or [row]
        message = f"No device matches {wanted.to_string()}, which one group asks for: "
        message += f"{' and '.join(map(self._asks, askers))}.{self._why_in_group(askers[-1], askers[0])}"
        kind = "colocation" if self._run.groups.tie(askers[-1])[1] == Tie.CLASS else "resource_edge"
        return _Cause(kind, askers, f"{message} The target has {self._target.describe()}.")

    def _no_kernel_there(self, row: int, wanted: ParsedName) -> _Cause:
        there = {
            name for name in self._target.types if self._target.has(wanted._replace(type=wanted.type or name))
        }
        holder, limit = self._holder(row, {wanted.type} if wanted.type else there)
        asker = self._asker(row, lambda name: name != ANY and name.type == wanted.type, holder)
        if asker == holder:
            message = f"{limit}, but it asks for {shorten(self._table.saved_device(asker))}."
        else:
            message = f"{limit}, but {self._asks(asker)}.{self._why_in_group(holder, asker)}"
        soft = any(self._target.has(address(wanted)._replace(type=name)) for name in self._types(row))
        hint = " Soft placement would move it." if soft else ""
        return _Cause("no_kernel", list(dict.fromkeys([asker, holder])), f"T{message[1:]}{hint}")

    def _distinct_members(self, root: int) -> list[int]:
        """One for each name and form, those that make resources first. Called functions' members count."""
        rows = [row for group in (root, *self._inner_roots.get(root, ())) for row in self._rows[group]]
        rows.sort(key=lambda row: not self._forms[row].traits & Trait.MAKES_RESOURCE)
        return list({(self._device(row), self._forms[row]): row for row in reversed(rows)}.values())[::-1]

    def _holder(self, row: int, types: Collection[str]) -> tuple[int, str]:
        """The member that keeps a row's group from all of `types`, and a clause that says so."""
        root = self._root(row)
        for member in self._members(root):
            if not any(map(self._forms[member].supports, types)) and self._forms[member].priorities:
                return member, f"the {self._node(member)} has a kernel only for {self._kernels(member)}"
        if member := self._held_on_host.get(root, 0):
            return member, f"the {self._node(member)} takes a dataset or strings that only a CPU can hold"
        return row, f"the group of the {self._node(row)} can run only on {' or '.join(self._types(row))}"

    def _asker(self, row: int, is_at_fault: Callable[[ParsedName], object], likely: int = 0) -> int:
        members = [likely] * bool(likely) + self._members(self._root(row))
        found = (member for member in members if is_at_fault(self._name(member)))
        return next(found, 0) or next((member for member in members if self._device(member)), row)

    def _why_in_group(self, member: int, other: int) -> str:
        tied_to, tie = self._run.groups.tie(member)
        if member == other or not tied_to:
            return ""
        return f" The {self._describe(member)} is tied to the {self._describe(tied_to)} by {_TIES[tie]}."

    def _asks(self, row: int) -> str:
        return f"the {self._node(row)} asks for {shorten(self._table.saved_device(row))}"

    def _node(self, row: int) -> str:
        return f"{self._describe(row)} ({self._forms[row]})" if self._forms[row].name else self._describe(row)

    def _describe(self, row: int) -> str:
        return str(location_of(self._table, row))

    def _device(self, row: int) -> str:
        return self._table.device(row)

    def _name(self, row: int) -> ParsedName:
        return self._run.request(self._device(row)) or ANY

    def _kernels(self, row: int) -> str:
        return " and ".join(self._forms[row].priorities or ())

    def _types(self, row: int) -> list[str]:
        return [name for name, _ in self._run.groups.demands[self._root(row)].types]
