"""Gives one device to all the nodes that must share one with a node that has failed."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from devspec._errors import shorten
from devspec._names import fields_of
from devspec._runtime import ParsedName, conflicts, overlay, set_fields
from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic, Edit, Move, Uncolocate
from devspec.graph._dry_run.diagnose.members import AlikeMembers, Members, name_owner
from devspec.graph._dry_run.edits.fields import follow, with_fields
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.constraints import FailureKind
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.groups import Tie
from devspec.graph._dry_run.placer.names import ANY, has_virtual_type
from devspec.graph._dry_run.placer.placed_graph import Failure, PlacedNode
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.setting import Target, address
from devspec.graph._model.calls import closure
from devspec.graph._model.places import location_of
from devspec.graph._model.resources import Resources
from devspec.graph._model.table import TOP_LEVEL
from devspec.graph._problems import ProblemKind

_OF_PLACED_NODES = (FailureKind.MOVED, FailureKind.AWAY, FailureKind.PLATFORM, FailureKind.AMBIGUOUS)


class History:
    """What earlier edits have taught, so that later ones do not undo them."""

    def __init__(self, resources: Resources) -> None:
        self.moved: set[int] = set()
        self.types: dict[int, set[str]] = {}
        """For the row of a resource, the device types that suit all its users in every run."""
        self.sharers: defaultdict[int, list[int]] = defaultdict(list)
        for row, other in resources.sharing_pairs():
            self.sharers[row].append(other)
            self.sharers[other].append(row)


class GroupRepair:
    def __init__(self, trial: Trial, members: Members, history: History) -> None:
        self._trial, self._table, self._target = trial, trial.structure.table, trial.target
        self._members, self._history = members, history
        self._mended: set[PlacedNode] = set()
        self._moved_now: set[int] = set()
        self._failures: defaultdict[PlacedNode, list[Failure]] = defaultdict(list)
        self._anchors: defaultdict[PlacedNode, list[PlacedNode]] = defaultdict(list)
        """By group, the nodes whose own device matters: others follow them, or must be beside them."""
        anchors = [origin for origins in trial.origins.values() for origin in origins]
        for failure in trial.single_failures:
            self._failures[failure.first.root].append(failure)
            anchors += [failure.second, failure.first] * (failure.kind in _OF_PLACED_NODES)
        for node in dict.fromkeys(anchors):
            if node.position >= 0 and not node.flags & Flag.ASSIGNED:
                self._anchors[node.root].append(node)

    def edits(self, diagnostics: list[Diagnostic]) -> Iterator[tuple[Diagnostic, Edit]]:
        """Callers come before the functions that they call, so that a chain of calls is mended once."""
        for diagnostic in diagnostics:
            if diagnostic.kind is ProblemKind.UNKNOWN_COLOCATION:
                missing = defaultdict(list)
                for row, named in self._trial.structure.missing_colocations():
                    missing[row].append(named)
                for row, rows in missing.items():
                    yield diagnostic, Uncolocate(row, tuple(rows), "no node has that name")
        ranks = {graph: (not graph.is_placed(), -at) for at, graph in enumerate(self._trial.graphs)}
        found = [(failure.first.root, each) for each in diagnostics for failure in each.failures]
        for root, diagnostic in sorted(found, key=lambda pair: ranks[pair[0].graph]):
            if root not in self._mended:
                yield from ((diagnostic, edit) for edit in self._mend(root))

    def _mend(self, root: PlacedNode) -> Iterator[Edit]:
        members, mended = self._members, self._mended
        outer = closure([root], lambda it: set(members.linked[it]) - mended)
        groups = closure(outer, lambda it: {*members.linked[it], *members.inner[it]} - mended)
        mended.update(groups)
        groups[: len(outer)] = outer = sorted(outer, key=lambda it: (it.graph is not root.graph, it.number))
        failures = [failure for group in groups for failure in self._failures[group]]
        kinds = [kind for group in groups for kind in members.kinds[group]]
        anchors = [node for group in outer for node in self._anchors[group]]
        device = self._device_for(outer, kinds, anchors, failures)
        if device is None:
            yield from self._uncolocate(failures)
            return
        why = functools.cache(functools.partial(self._why_moved, kinds, anchors, failures, device))
        moves: dict[int, str] = {}
        for group in groups[len(outer) :]:
            for kind in members.kinds[group]:  # a callee may have other callers, so it only loses fields
                moves |= self._own_moves(kind, device, may_set=False)
        for group in outer:
            for kind in members.kinds[group]:
                moves |= self._own_moves(kind, device, may_set=not self._trial.setting.unpin)
        is_ambiguous = {failure.first for failure in failures if failure.kind is FailureKind.AMBIGUOUS}
        for node in anchors if not (moves and self._trial.setting.unpin) else ():
            now = ANY if node in is_ambiguous else self._target.by_preference[node.position]
            moves |= self._explicit_move(name_owner(node), now, device, moves)
        if not moves:
            for node in (
                name_owner(node) for group in outer for kind in members.kinds[group] for node in kind.nodes()
            ):
                now = overlay(device, self._binding(node, self._trial.names.request(node.device) or ANY))
                moves |= self._explicit_move(node, now, device, moves)
        yield from self._as_edits(moves, why)

    def _device_for(
        self,
        outer: list[PlacedNode],
        kinds: list[AlikeMembers],
        anchors: list[PlacedNode],
        failures: list[Failure],
    ) -> ParsedName | None:
        trial, history = self._trial, self._history
        types = [name for name, _ in outer[0].constraints.types]
        allowed = set(types).intersection(
            *({name for name, _ in kind.first.constraints.types} for kind in kinds)
        )
        for module in (failure.second for failure in failures if failure.kind is FailureKind.PLATFORM):
            allowed = set(filter(module.form.is_built_for, allowed))
        holders = [node.row for kind in kinds if _makes_resource(kind.first) for node in kind.nodes()]
        holders = closure(holders + [node.row for node in anchors], lambda row: history.sharers.get(row, ()))
        allowed = allowed.intersection(*(history.types[row] for row in holders if row in history.types))
        history.types |= dict.fromkeys(holders if allowed else (), allowed)

        fixed = {group.graph.task for group in outer} if len({group.graph for group in outer}) == 1 else set()
        resources, others = Counter[ParsedName](), Counter[ParsedName]()
        for kind in kinds:
            node = kind.first
            request = trial.names.request(node.device) or ANY
            if not node.flags & Flag.ASSIGNED:
                wishes = resources if _makes_resource(node) and trial.names.parts(node.device) else others
                wishes[self._binding(node, request)] += len(kind.numbers)
            elif not node.flags & Flag.BORROWS and any(it not in trial.origins for it in kind.nodes()):
                fixed.add(request)
        if any(conflicts(one, other) for one in fixed for other in fixed):
            return None
        in_place = sorted(anchors, key=lambda node: not _makes_resource(node))
        wishes_in_order = [
            *(name for name, _ in resources.most_common()),
            *dict.fromkeys(self._target.by_preference[node.position] for node in in_place),
            *(name for name, _ in others.most_common()),
        ]
        start = functools.reduce(overlay, fixed, ANY)
        return _common_device(
            self._target, [name for name in types if name in allowed], start, wishes_in_order
        )

    def _binding(self, node: PlacedNode, request: ParsedName) -> ParsedName:
        """Soft placement settles the type and index of all but the resources."""
        is_free = node.graph.constraint_table.soft and not _makes_resource(node)
        is_virtual = has_virtual_type(request, bool(self._trial.structure.names.meshes))
        return address(request) if is_free or is_virtual else request

    def _own_moves(self, kind: AlikeMembers, device: ParsedName, may_set: bool) -> dict[int, str]:
        """Changes the fields of the members' own names that disagree with `device`."""
        table, first = self._table, kind.first
        if first.flags & Flag.BORROWS:
            owners = dict.fromkeys(map(name_owner, kind.nodes()))
            return {
                row: new
                for it in owners
                for row, new in self._own_move(it, [it.row], device, may_set).items()
            }
        if not table.device(first.row):
            return {}
        return self._own_move(first, map(first.graph.flat.row, kind.numbers), device, may_set)

    def _own_move(
        self, like: PlacedNode, rows: Iterable[int], device: ParsedName, may_set: bool
    ) -> dict[int, str]:
        old = self._table.device(like.row)
        if like.flags & Flag.ASSIGNED or self._trial.names.is_ignored(old):
            return {}
        fields = conflicts(self._binding(like, fields_of(old) or ANY), device)
        if not fields:
            return {}
        dropped = "" if self._trial.setting.unpin else with_fields(old, dict.fromkeys(fields))
        changed = (
            with_fields(old, {field: getattr(device, field) for field in fields}) if may_set else dropped
        )
        return {row: dropped if self._is_contested(row) else changed for row in rows}

    def _is_contested(self, row: int) -> bool:
        """A function's node that has been moved before, for another of its callers."""
        return row in self._history.moved and self._table.scope(row) != TOP_LEVEL

    def _explicit_move(
        self, node: PlacedNode, now: ParsedName, device: ParsedName, moves: dict[int, str]
    ) -> dict[int, str]:
        """Writes out the fields in which `now` is not `device`. A contested node leaves that to its call."""
        fields = {field: value for field, value in set_fields(device).items() if getattr(now, field) != value}
        if not fields or node.flags & Flag.ASSIGNED:
            return {}
        if not fields.keys().isdisjoint({"type", "id"}):
            fields |= {"type": device.type, "id": device.id}
        found = {}
        while self._is_contested(node.row) and (call := node.call() or node.graph.caller):
            found[node.row] = with_fields(self._table.device(node.row), dict.fromkeys(fields))
            node = call
        return found | {node.row: with_fields(moves.get(node.row, self._table.device(node.row)), fields)}

    def _as_edits(self, moves: dict[int, str], why: Callable[[str], str]) -> Iterator[Move]:
        """Nodes that share a resource by its name move alike."""
        table, sharers = self._table, self._history.sharers
        moves = {
            row: new for row, new in moves.items() if row not in self._moved_now and new != table.device(row)
        }
        for leader in closure([row for row in moves if row in sharers], sharers.__getitem__):
            for row in sharers[leader]:
                if row not in moves:
                    moves[row] = follow(table.device(row), table.device(leader), moves[leader])
        alike = defaultdict(list)
        for row, new in moves.items():
            alike[table.device(row), new].append(row)
        self._moved_now.update(moves)
        self._history.moved.update(moves)
        return (
            Move(tuple(sorted(rows)), old, new, why(old)) for (old, new), rows in alike.items() if old != new
        )

    def _why_moved(
        self,
        kinds: list[AlikeMembers],
        anchors: list[PlacedNode],
        failures: list[Failure],
        device: ParsedName,
        old: str,
    ) -> str:
        table, request = self._table, fields_of(old) or ANY
        members = [name_owner(kind.first) for kind in kinds] + [failure.second for failure in failures]
        left = (
            {request.type}
            if request.type
            else {self._target.by_preference[it.position].type for it in anchors}
        )
        for device_type in filter(None, left - {device.type}):
            for node in members:
                if not node.form.runs_on(device_type):
                    lack = "was not built for a {}" if node.form.supports(device_type) else "has no {} kernel"
                    return f"the {location_of(table, node.row)} ({node.form}) {lack.format(device_type)}"
        for node in members:
            other = fields_of(table.device(node.row)) or ANY
            if conflicts(other, request) and not conflicts(other, device):
                name = shorten(table.device(node.row))
                return (
                    f"it must share a device with the {location_of(table, node.row)}, which asks for {name}"
                )
        for node in anchors:
            if self._target.by_preference[node.position] == device:
                return f"it must share a device with the {location_of(table, node.row)}"
        return "no such device suits its whole group"

    def _uncolocate(self, failures: list[Failure]) -> Iterator[Uncolocate]:
        """Where no device suits a group, only a `_class` can give way."""
        table, why = self._table, "no device suits both of their groups"
        by_colocation = [failure for failure in failures if failure.tie == Tie.COLOCATION]
        for failure in [it for it in by_colocation if it.kind is FailureKind.TYPES] or by_colocation:
            rows = [failure.first.row]
            if failure.named not in table.colocated_with(rows[0]):
                rows = [
                    node.row for kind in self._members.kinds[failure.second.root] for node in kind.nodes()
                ]
            yield from (
                Uncolocate(row, (failure.named,), why)
                for row in rows
                if failure.named in table.colocated_with(row)
            )
        for failure in failures if not by_colocation else ():
            for kind in self._members.kinds[failure.first.root] + self._members.kinds[failure.second.root]:
                rows = [
                    node.row
                    for node in kind.nodes()
                    if node.graph.groups.tie(node.number)[1] == Tie.COLOCATION
                ]
                yield from (
                    Uncolocate(row, tuple(table.colocated_with(row)), why)
                    for row in rows
                    if table.colocated_with(row)
                )


def _makes_resource(node: PlacedNode) -> bool:
    return bool(node.form.traits & Trait.MAKES_RESOURCE)


def _common_device(
    target: Target, types: Sequence[str], wanted: ParsedName, wishes: Iterable[ParsedName]
) -> ParsedName | None:
    """The device of one of `types` that matches `wanted`, and meets the earliest of `wishes`."""

    def best(name: ParsedName) -> ParsedName | None:
        positions = (target.best(name._replace(type=it)) for it in types if name.type in (None, it))
        return next((target.by_preference[at] for at in positions if at is not None), None)

    for wish in wishes:
        # A field says nothing once an earlier one is refused: GPU:1 gives way to CPU:0, not to CPU:1.
        for field, value in set_fields(wish).items():
            narrower = wanted._replace(**{field: value})
            if getattr(wanted, field) not in (None, value) or best(narrower) is None:
                break
            wanted = narrower
    return best(wanted)
