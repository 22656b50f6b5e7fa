"""Moves the nodes that a user chooses, each with its group."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Iterator

from devspec._errors import shorten
from devspec._names import LOCAL_CPU, fields_of, meaning, meaning_or_none
from devspec._parse import canonical_name
from devspec._runtime import parse_full_name
from devspec.graph._diagnose.notes import listed
from devspec.graph._edit.plan import Plan, write_plans
from devspec.graph._edit.shared_resources import merged_resource
from devspec.graph._edit.whole_groups import WholeGroups
from devspec.graph._edit.writing import Destination, opened_for_writing
from devspec.graph._errors import located
from devspec.graph._model.places import location_of
from devspec.graph._model.table import NodeTable
from devspec.graph._notices import Notice, Outcome
from devspec.graph._placer.demands import ANY
from devspec.graph._placer.forms import Form
from devspec.graph._placer.groups import Tie
from devspec.graph._placer.kernels import KNOWN_TYPES
from devspec.graph._placer.structure import Structure, structures
from devspec.graph._placer.target import Target
from devspec.graph._rewrite import Report, report_of
from devspec.graph._rules import remap
from devspec.graph._storage.model import Tags, list_of_strings
from devspec.graph._storage.origin import Source
from devspec.graph._wire.walk import Role

_COMPILED_CALLS = (
    "XLA compiles a function that takes variables, and it runs only on their device. `check` does not test "
    "that, so load the result and call it. `tf.saved_model.load` ignores the devices of variables by default."
)


def pin(
    source: Source,
    destination: Destination,
    device: str,
    nodes: Iterable[str] | None = None,
    ops: Iterable[str] | None = None,
    *,
    format: str | None = None,
    tags: Tags = None,
) -> Report:
    """Give the fields of `device` to some nodes, or with "" unpin them. Writes as `rewrite` does.

    `nodes` are `fnmatch` patterns and `ops` are types. A node must match one of each list that is given.
    The nodes that must share its device move with it. A group with no kernel for the new type stays.

    >>> pin(b'node { name: "a" op: "NoOp" } node { name: "b" op: "NoOp" }', None, "/gpu:1", nodes=["a*"])
    Report(changes={('', '/device:GPU:1'): 1}, warnings=[])
    """
    return report_of(pin_model(source, destination, device, nodes, ops, format, tags))


def pin_model(
    source: Source,
    destination: Destination,
    device: str,
    nodes: Iterable[str] | None,
    ops: Iterable[str] | None,
    format: str | None,
    tags: Tags,
) -> Outcome:
    choice, pinner = _Choice(nodes, ops), _Pinner(device)
    with opened_for_writing(source, destination, format, tags) as model:
        plans = [pinner.pin(structure, choice.rows(structure.table)) for structure in structures(model)]
        if not choice.has_matched:
            raise ValueError(located(model.label, f"{choice.describe_failure()}, so nothing was written."))
        plans[-1].notices += map(Notice, choice.idle_parts())
        return write_plans(model, plans, destination)


class _Choice:
    def __init__(self, nodes: Iterable[str] | None, ops: Iterable[str] | None) -> None:
        self._nodes = None if nodes is None else list_of_strings(nodes, "a list of patterns")
        self._ops = None if ops is None else list_of_strings(ops, "a list of op types")
        self._idle_nodes, self._idle_ops = dict.fromkeys(self._nodes or ()), dict.fromkeys(self._ops or ())
        self.has_matched = False

    def rows(self, table: NodeTable) -> list[int]:
        rows = table.rows(Role.NODE)
        if self._nodes is not None or self._ops is not None:
            matches = re.compile("|".join(map(fnmatch.translate, self._nodes or ())) or "(?!)").match
            found = [
                (row, name, op)
                for row, name, op in zip(rows, map(table.name, rows), map(table.op, rows), strict=True)
                if (self._ops is None or op in self._ops) and (self._nodes is None or matches(name))
            ]
            rows, names = [row for row, _, _ in found], {name for _, name, _ in found}
            self._idle_nodes = {
                pattern: None
                for pattern in self._idle_nodes
                if pattern not in names and not any(fnmatch.fnmatchcase(name, pattern) for name in names)
            }
            for _, _, op in found:
                self._idle_ops.pop(op, None)
        self.has_matched |= bool(rows)
        return rows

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


class _Pinner:
    def __init__(self, device: str) -> None:
        name = canonical_name(device) if hasattr(device, "device_index") else device
        parse_full_name(name)
        self._type = meaning(name).device_type
        self._rule = remap({"": name})
        self._move = functools.cache(self._new_name)
        self._target = Target([LOCAL_CPU, "/device:GPU:0"])

    def _new_name(self, old: str) -> str:
        """Nothing is kept of a name that means nothing."""
        return self._rule(old if meaning_or_none(old) is not None else "")

    def pin(self, structure: Structure, chosen: list[int]) -> Plan:
        table, plan, names = structure.table, Plan(structure), structure.table.device_names()
        # No name counts as a real device, so a node that takes one part of a virtual device is in its group.
        whole = WholeGroups(structure, self._target, set(names), range(len(table.scope_names)))
        for passage in whole.passages:
            whole.groups.join(passage.outer, passage.inner, Tie.CALL, must=False)
        virtual = {name for name in names if structure.is_virtual(fields_of(name) or ANY)}
        nodes = set(table.rows(Role.NODE))
        moved: set[int] = set()
        on_virtual, without_kernel = [], []
        for root, rows in whole.groups.members(map(whole.groups.root, chosen)).items():
            if virtual and not virtual.isdisjoint(map(table.device, rows)):
                on_virtual.append(rows[0])
            elif holder := self._holder(whole, root, rows):
                without_kernel.append(holder)
            else:
                moved.update(nodes.intersection(rows))
        for row in moved:
            plan.move(row, self._move(table.device(row)))
        plan.move_variables(lambda row: self._move if row in moved else None)
        held = (without_kernel, f"no {self._type} kernel"), (on_virtual, "a virtual device")
        warnings = [_left_alone(structure, rows, why) for rows, why in held if rows]
        warnings += [diagnostic.message for diagnostic in merged_resource(table)]
        if moved and any(structure.compiled_resource_edges()):
            warnings.append(_COMPILED_CALLS)
        warnings += self._unchecked({structure.order.forms[row] for row in moved})
        plan.notices += map(Notice, warnings)
        return plan

    def _holder(self, whole: WholeGroups, root: int, rows: list[int]) -> int | None:
        """A member that keeps its group from the new type."""
        if self._type is None or self._type not in KNOWN_TYPES:
            return None
        for row in rows:
            if not whole.structure.order.forms[row].supports(self._type):
                return row
        return None if self._type in whole.types(root) else rows[0]

    def _unchecked(self, forms: set[Form]) -> Iterator[str]:
        if self._type in (None, "*") or not forms:
            return
        if self._type not in KNOWN_TYPES:
            yield f"devspec does not know the kernels for {self._type}, so they were not checked."
        elif ops := [form.name for form in forms if form.priorities is None and not form.is_function]:
            yield f"Some ops are not in the kernel table, and were moved unchecked: {listed(ops)}."
        if self._type == "CPU" and (ops := [form.name for form in forms if form.channels_first()]):
            yield (
                f"Some ops now run on a CPU with the channels first (NCHW): {listed(ops)}. "
                "Only builds of TensorFlow with oneDNN can run that."
            )


def _left_alone(structure: Structure, rows: list[int], why: str) -> str:
    """`rows` has one member of each group."""
    row, count = rows[0], len(rows)
    example = f"the {location_of(structure.table, row)} ({structure.order.forms[row]})"
    if count == 1:
        return f"1 group was left as it is, because it has {why}: that of {example}."
    return f"{count:,} groups were left as they are, because each has {why}. The first is that of {example}."
