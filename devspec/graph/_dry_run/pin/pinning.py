"""Pins chosen nodes to a device, together with all the nodes that must share their device."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from devspec._errors import shorten
from devspec._names import LOCAL_CPU, fields_of, meaning
from devspec._runtime import conflicts, overlay, parse_or_none, set_fields
from devspec.graph._dry_run.diagnose.wording import listed, why_refused
from devspec.graph._dry_run.edits.fields import with_fields
from devspec.graph._dry_run.edits.objects import move_objects
from devspec.graph._dry_run.edits.plan import EditPlan, checked_length
from devspec.graph._dry_run.edits.whole_groups import WholeGroups
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.groups import Tie
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.program.forms import Form
from devspec.graph._dry_run.program.functions import CallHandling
from devspec.graph._dry_run.program.order import Carries, Trait
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import KNOWN_TYPES
from devspec.graph._errors import refusal
from devspec.graph._model.calls import closure
from devspec.graph._model.places import location_of
from devspec.graph._model.table import TOP_LEVEL
from devspec.graph._ops import cpu_limits
from devspec.graph._remarks import Remark
from devspec.graph._rules import remap
from devspec.graph._wire.walk import Role

_ONLY_COMPILED = (
    "The chosen nodes are in functions that XLA compiles, which ignores their devices. Pin the calls."
)
_COMPILED_CALLS = (
    "A call that XLA compiles has moved with its variables. `tf.saved_model.load` makes those on the first "
    "GPU, or without one on the first CPU, so there that must be the new device."
)


def _passes_a_handle(form: Form) -> bool:
    """Whether a node is an IdentityN of a handle. Its users go to its device, and not to the resource's."""
    return form.name == "IdentityN" and Carries.HANDLE in form.inputs


class Pinner:
    """Plans the edits that pin nodes of one graph, and their whole colocation groups, to `device`.

    With `unpinned`, only nodes without a device are pinned, and only if that moves no node which has one.
    """

    def __init__(self, structure: Structure, device: str, unpinned: bool) -> None:
        self._plan = EditPlan(structure)
        self._structure, self._table = self._plan.structure, self._plan.table
        self._whole = WholeGroups(structure)
        self._type, self._fields = meaning(device).device_type, set_fields(fields_of(device) or ANY)
        self._rule, self._unpinned = remap({"": device}), unpinned
        whole, root = self._whole, self._whole.groups.root
        self._held: dict[int, tuple[str, int]] = {}
        """The colocation groups that must not move, each keyed by its root (the node that represents it).

        A value is the reason in words, and the node that causes it as an index in the node table.
        """
        fixed = [*whole.fixed_rows(), *self._kept_by_devices()] if unpinned else whole.fixed_rows()
        for why, rows in fixed:
            for row in rows:
                self._held.setdefault(root(whole.node_of(row)), (why, row))
        without_kernel = whole.without_kernel(self._type) if self._type in KNOWN_TYPES else {}
        self._unable = set(map(root, without_kernel)) - self._held.keys()
        """The roots of the colocation groups that stay only because the new device type cannot run them."""
        why = f"no {self._type} kernel"
        for node in sorted(without_kernel, key=lambda it: (whole.flat.flags(it) & Flag.MADE, it)):
            self._held.setdefault(root(node), (why, whole.flat.row(without_kernel[node])))

    def _kept_by_devices(self) -> Iterator[tuple[str, list[int]]]:
        """Yields (reason, rows) for the nodes whose groups must stay, so that no node with a device moves."""
        table, whole, calls = self._table, self._whole, self._structure.calls
        root, compiled = whole.groups.root, self._structure.functions.compiled_scopes
        rows = [row for row in table.rows(Role.NODE) if table.scope(row) not in compiled]
        # The nodes of a function inherit the device of its call, so they count as having one.
        pinned_calls = (whole.calls[node] for node in whole.calls if table.device(whole.flat.row(node)))
        inheriting = set(calls.reached_from(it.scope for call in pinned_calls for it in call.functions))
        colocated = {row for pair in table.colocations() for row in pair}
        # The placer looks into a call that returns a resource, and obeys every name that it finds there.
        returning = (row for row in calls.callees if self._structure.order.form(row).traits & Trait.INSPECTED)
        inspected = set(calls.reached_from(calls.called_by(returning)))

        def follows_resource(row: int) -> bool:
            """Whether a node goes wherever its resource is, whichever device it asks for."""
            if table.scope(row) == TOP_LEVEL or table.scope(row) in inspected or row in colocated:
                return False
            node = whole.node_of(row)
            return Carries.HANDLE in whole.flat.form(node).inputs and not self._binds_others(node)

        pinned = [row for row in rows if table.device(row) or table.scope(row) in inheriting]
        # A TF2 save function sets a device on each variable's reader. That must not stop the variable moving.
        deciding = [row for row in pinned if not follows_resource(row)]
        yield "a node with a device", deciding
        if self._structure.entries.has_objects:
            # `tf.saved_model.load` ignores where variables are pinned, so these would leave theirs behind.
            passers = [row for row in rows if _passes_a_handle(self._structure.order.form(row))]
            yield "an IdentityN that passes a resource", passers
            deciding = deciding + passers
        # Nodes tied to those would inherit a new device from their function's call, so such calls must stay.
        roots = {root(whole.node_of(row)) for row in deciding}
        tied = [row for row in rows if root(whole.node_of(row)) in roots and not follows_resource(row)]
        callers = defaultdict(list)
        for node, call in whole.calls.items():
            for function in call.functions:
                callers[function.scope].append(whole.flat.row(node))
        scopes = closure(map(table.scope, tied), lambda scope: map(table.scope, callers[scope]))
        yield "a call of a function with devices", [row for scope in scopes for row in callers[scope]]

    def pin(self, rows: list[int]) -> EditPlan:
        """Returns the edits that move the nodes `rows` and their colocation groups to the device.

        `rows` are indexes in the node table. Raises an error if the move would break the model.
        """
        table, whole, plan = self._table, self._whole, self._plan
        if self._unpinned and rows and not (rows := [row for row in rows if not table.device(row)]):
            plan.remarks.append(Remark("Each of the chosen nodes has a device already."))
        chosen, inheritors = self._with_inheritors(list(map(whole.node_of, rows)))
        is_moved = whole.groups.root_marks(chosen)
        held = {root for root in self._held if is_moved[root]}
        for root in held:
            is_moved[root] = False
        kinds = whole.groups.rows_by_kind(is_moved)
        if self._unpinned:
            kinds = [alike for alike in kinds if not table.device(alike[0])]
        # Nodes that XLA compiles are not pinned. XLA ignores their device names, and a CPU name may lead
        # Grappler to fuse them into an op that XLA refuses.
        if self._fields and (inside := self._structure.functions.compiled_scopes):
            kinds = [
                kept for alike in kinds if (kept := [it for it in alike if table.scope(it) not in inside])
            ]
            if True in is_moved and not kinds:
                plan.remarks.append(Remark(_ONLY_COMPILED))
        for alike in kinds:
            table.set_devices(alike, self._pinned_name(table.device(alike[0])))
        self._block_inheritance([node for node in inheritors if not is_moved[whole.groups.root(node)]])
        warnings = list(self._left_alone(held))
        compiled = [
            whole.flat.row(node)
            for node, call in whole.bound_calls.items()
            if call.handling is CallHandling.COMPILED and is_moved[whole.groups.root(node)]
        ]
        # Moving a call that XLA compiles is a risk only in a TF2 model. `tf.saved_model.load` ignores the
        # saved devices of variables but obeys those of calls, so a call can end up on a different device from
        # its variables.
        compiled = compiled if self._fields and self._structure.entries.has_objects else []
        if harm := next(self._harms([row for alike in kinds for row in alike[:1]], compiled), None):
            raise refusal(table.reader.content.label, harm)
        if compiled:
            warnings.append(_COMPILED_CALLS)
        warnings += self._unchecked({self._structure.order.form(alike[0]) for alike in kinds})
        plan.remarks += [*move_objects(self._structure), *map(Remark, warnings)]
        return plan

    def _pinned_name(self, old: str) -> str:
        """Returns the name `old` with the device's fields, and without those that the runtime cannot read."""
        if fields := fields_of(old):
            for start in (old, fields.to_string()):
                if parse_or_none(new := checked_length(self._rule(start))):
                    return new
        return checked_length(self._rule(""))

    def _harms(self, moved: list[int], compiled_calls: list[int]) -> Iterator[str]:
        """Yields the reasons why the pinned model would not run as it did before.

        `moved` is a sample of the moved nodes, with one for each combination of op, attributes and old device
        name. `compiled_calls` are the moved calls that XLA compiles. Both are indexes in the node table.
        """
        table = self._table
        if harm := self._structure.resources().first_harm(table):
            yield harm.message
        first_device = fields_of(LOCAL_CPU) or ANY
        bound = dict.fromkeys(compiled_calls, "XLA compiles the {}, which runs")
        if self._structure.entries.has_objects:
            passers = (row for row in moved if _passes_a_handle(self._structure.order.form(row)))
            bound |= dict.fromkeys(passers, "The {} passes on a resource, and so works")
        for row, start in bound.items():
            if conflicts((fields_of(table.device(row)) or ANY)._replace(type=None), first_device):
                yield (
                    f"{start.format(location_of(table, row))} only on the device of its variables. "
                    "`tf.saved_model.load` ignores where those are pinned, so the call would fail "
                    f"on {shorten(table.device(row))}. Load the model under `tf.device` instead."
                )
        for row in moved:
            form, old = self._structure.order.form(row), fields_of(table.saved_device(row)) or ANY
            refused = cpu_limits.refusal(form.name, form.attributes)
            if refused and self._type == "CPU" and old.type != "CPU":
                yield f"The {location_of(table, row)} ({form.name}) {why_refused(refused)}"

    def _with_inheritors(self, chosen: list[int]) -> tuple[list[int], list[int]]:
        """Follows the calls that will move into their functions, and returns two lists of nodes.

        A node in a function inherits from its call any device field, such as the job, that it does not set.
        So moving a call also moves such nodes, which are the "inheritors" and make up the second list.

        The first list is the nodes to move: `chosen`, plus each inheritor that decides the device of other
        nodes, so that its whole colocation group moves with it.
        """
        whole, table, root = self._whole, self._table, self._whole.groups.root
        lacking = {
            name
            for name in table.device_names()
            if not self._fields.keys() <= set_fields(fields_of(name) or ANY).keys()
        }
        calls: dict[int, list[int]] = {}
        for node in whole.calls:
            if root(node) not in self._held:
                calls.setdefault(root(node), []).append(node)
        if not calls:
            return chosen, []
        pending = [call for node in chosen for call in calls.pop(root(node), ())]
        inheritors, scopes = [], set(self._structure.functions.compiled_scopes)
        for call in pending:
            for scope in {function.scope for function in whole.calls[call].functions} - scopes:
                scopes.add(scope)
                new = [
                    whole.node_of(it) for it in table.members(scope, Role.NODE) if table.device(it) in lacking
                ]
                binding = list(filter(self._binds_others, new))
                inheritors += new
                chosen += binding
                pending += [node for node in new if node in whole.calls]
                pending += [other for node in binding for other in calls.pop(root(node), ())]
        return chosen, inheritors

    def _binds_others(self, node: int) -> bool:
        """Returns whether the device of a node decides the device of other nodes, as that of a variable does.

        The answer is False for a node that merely uses a resource. Such a node goes to the resource's device,
        whichever device it asks for.
        """
        whole = self._whole
        form = whole.flat.form(node)
        is_maker = form.traits & Trait.MAKES_RESOURCE or _passes_a_handle(form)
        return bool(is_maker) or node in whole.bound_calls or whole.groups.tie(node)[1] == Tie.COLOCATION

    def _block_inheritance(self, left_behind: list[int]) -> None:
        """Set explicit device fields on nodes in functions, so that they do not follow a call that has moved.

        `left_behind` are the nodes that would otherwise inherit the call's new device fields. If a node's
        colocation group cannot run on the new device type, the node gets the device that the group already
        asks for. If a node names a different device type but no index, it gets the index 0.
        """
        table, flat, groups = self._table, self._whole.flat, self._whole.groups
        requests = dict.fromkeys(self._unable.intersection(map(groups.root, left_behind)), ANY)
        for root, kinds in groups.kinds(requests).items():
            makers = [first for first, *_ in kinds if flat.form(first).traits & Trait.MAKES_RESOURCE]
            for member in makers or [first for first, *_ in kinds]:
                requests[root] = overlay(requests[root], fields_of(table.device(flat.row(member))) or ANY)
        other_type = ANY._replace(type="GPU" if self._type == "CPU" else "CPU")
        for node in left_behind:
            row, root = flat.row(node), groups.root(node)
            own = fields_of(table.device(row))
            if own is None or (self._unpinned and table.device(row)):
                continue
            if root in self._held and root not in self._unable:
                continue
            new = overlay(overlay(other_type, requests[root]), own) if root in requests else own
            if new.type not in (None, self._type) and new.id is None:
                new = new._replace(id=0)
            fields = {field: value for field, value in set_fields(new).items() if field in self._fields}
            table.set_devices([row], with_fields(table.device(row), fields))

    def _unchecked(self, forms: set[Form]) -> Iterator[str]:
        """Yields a warning if the kernels of the moved ops are unknown, and so were not checked."""
        if self._type in (None, "*") or not forms:
            return
        if self._type not in KNOWN_TYPES:
            yield f"devspec does not know the kernels for {self._type}, so they were not checked."
        elif ops := [form.name for form in forms if form.priorities is None and not form.is_function]:
            yield f"Some ops are not in the kernel table, and were moved unchecked: {listed(ops)}."

    def _left_alone(self, held: set[int]) -> Iterator[str]:
        """Yields a warning for each reason why the colocation groups with the roots `held` were not moved."""
        for why, alike in itertools.groupby(sorted(self._held[root] for root in held), itemgetter(0)):
            rows = [row for _, row in alike]
            first = f"that of the {location_of(self._table, rows[0])} ({self._structure.order.form(rows[0])})"
            if (count := len(rows)) == 1:
                yield f"1 group was left as it is, because it has {why}: {first}."
            else:
                yield f"{count:,} groups were left as they are, because each has {why}. The first is {first}."
