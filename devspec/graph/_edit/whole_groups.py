"""The groups that a graph would have if no device name kept two nodes apart, and a device for each."""

import functools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from devspec._errors import shorten
from devspec._names import fields_of
from devspec._runtime import ParsedName, conflicts, set_fields
from devspec.graph._diagnose.diagnostic import Diagnostic, Edit, Move, Untie
from devspec.graph._edit.plan import Mover
from devspec.graph._edit.shared_resources import sharing_pairs
from devspec.graph._model.calls import closure
from devspec.graph._model.places import location_of
from devspec.graph._placer.demands import ANY
from devspec.graph._placer.dry_run import DryRun
from devspec.graph._placer.groups import Tie
from devspec.graph._placer.order import Trait
from devspec.graph._placer.structure import Structure
from devspec.graph._placer.target import Target, address


class WholeGroups(DryRun):
    """These groups also have the ties that the placer does not see, and that fail only in a run."""

    forgets_names = True

    def __init__(
        self, structure: Structure, target: Target, ignored: Container[str], scopes: Iterable[int]
    ) -> None:
        super().__init__(structure, target, False, ignored)
        self.refused_classes: list[tuple[int, int]] = []
        """(row, named row) for each `_class` entry that ties nodes with no device type in common."""
        unseen_ties = [*sharing_pairs(structure.table), *structure.compiled_resource_edges()]
        for scope in sorted({*scopes, *(structure.table.scope(row) for tie in unseen_ties for row in tie)}):
            self.group(scope)
        for first, second in unseen_ties:
            self.groups.join(first, second, Tie.EDGE, must=False)

    def join_classes(self, scope: int) -> None:
        self.refused_classes += self.groups.join_named(scope)

    def types(self, root: int) -> list[str]:
        return [name for name, _ in self.groups.demands[root].types]


class GroupRepair:
    """Gives one device to the whole group of each row that is `at_fault` in a run."""

    def __init__(self, run: DryRun, at_fault: list[int]) -> None:
        self._run, self._table, self._forms = run, run.structure.table, run.structure.order.forms
        self._whole = WholeGroups(
            run.structure, run.rules.target, run.ignored, map(self._table.scope, at_fault)
        )
        root, inner = self._whole.groups.root, defaultdict(set)
        for passage in self._whole.passages:
            inner[root(passage.outer)].add(root(passage.inner))
        self._reached = {group: closure([group], inner.__getitem__) for group in map(root, at_fault)}
        """For each group that is not yet mended: itself, and the groups in its callees that limit it."""
        self._members = self._whole.groups.members(set().union(*self._reached.values()))
        self.movers: dict[int, Mover] = {}

    def edits_for(self, diagnostic: Diagnostic) -> Iterator[Edit]:
        if diagnostic.kind == "unknown_colocation":
            yield from (
                Untie(*pair, "no node has that name") for pair in self._run.structure.missing_classes()
            )
        root = self._whole.groups.root
        roots = {root(row) for row in diagnostic.rows if root(row) in self._reached}
        if refused := [pair for pair in self._whole.refused_classes if not roots.isdisjoint(map(root, pair))]:
            yield from (
                Untie(*pair, "no device type has kernels for both of their groups") for pair in refused
            )
            return
        for group in sorted(roots):
            others = sorted(self._reached.pop(group) - {group})
            yield from self._unite(group, [row for other in others for row in self._members[other]])

    def _unite(self, group: int, in_callees: list[int]) -> Iterator[Move]:
        """A callee may have other callers, so its nodes only lose what disagrees."""
        run, table, members = self._run, self._table, self._members[group] + in_callees
        requests = {row: run.request(table.device(row)) or ANY for row in members if table.device(row)}
        resources = {
            row: it for row, it in requests.items() if self._forms[row].traits & Trait.MAKES_RESOURCE
        }
        if run.rules.soft:  # soft placement settles the type and index of all but the resources
            requests = {row: resources.get(row, address(name)) for row, name in requests.items()}
        device = common_device(
            run.rules.target, self._whole.types(group), resources.values(), requests.values()
        )
        if device is None:
            return
        why = functools.cache(functools.partial(self._why_moved, members, resources | requests, device))
        for rows, values in ((self._members[group], device), (in_callees, ANY)):
            for row in rows:
                if fields := conflicts(requests.get(row, ANY), device):
                    mover = functools.partial(_with_fields, {key: getattr(values, key) for key in fields})
                    self.movers[row] = mover
                    yield Move((row,), table.device(row), mover(table.device(row)), why(requests[row]))

    def _why_moved(
        self, members: list[int], requests: dict[int, ParsedName], device: ParsedName, request: ParsedName
    ) -> str:
        table = self._table
        if request.type not in (None, device.type):
            for row in members:
                if not self._forms[row].supports(request.type):
                    return f"the {location_of(table, row)} ({self._forms[row]}) has no {request.type} kernel"
        for row, other in requests.items():
            if conflicts(other, request) and not conflicts(other, device):
                name = shorten(table.device(row))
                return f"it must share a device with the {location_of(table, row)}, which asks for {name}"
        return "no such device suits its whole group"


def _with_fields(values: dict[str, Any], name: str) -> str:
    """Only the fields that a name has are changed. An index goes with its type."""
    old = fields_of(name) or ANY
    new = old._replace(**{field: value for field, value in values.items() if getattr(old, field) is not None})
    if new.type is None and new.id is not None:
        new = new._replace(id=None) if old.type else new._replace(type="*")
    return name if new == old else new.to_string()


def common_device(
    target: Target, types: Sequence[str], of_resources: Iterable[ParsedName], others: Iterable[ParsedName]
) -> ParsedName | None:
    """The device of one of `types` that meets the most requests. Those of resources come first."""

    def best(wanted: ParsedName) -> ParsedName | None:
        positions = (target.best(wanted._replace(type=name)) for name in types if wanted.type in (None, name))
        return next((target.by_preference[at] for at in positions if at is not None), None)

    wanted = ANY
    for request, _ in Counter(of_resources).most_common() + Counter(others).most_common():
        # A field says nothing once an earlier one is refused: GPU:1 gives way to CPU:0, not to CPU:1.
        for field, value in set_fields(request).items():
            narrower = wanted._replace(**{field: value})
            if getattr(wanted, field) not in (None, value) or best(narrower) is None:
                break
            wanted = narrower
    return best(wanted)
