"""Keeps the edits that are planned for a graph, and writes the edited model."""

import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable

from devspec._errors import shorten
from devspec._names import virtual_device
from devspec._parse import MAX_NAME_LENGTH
from devspec.graph._dry_run.diagnose.diagnostic import Edit, Gather, Move, Rename, Uncolocate
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._model import meshes
from devspec.graph._model.uses import USE_OF_ROLE, Use
from devspec.graph._notices import Notice, Outcome
from devspec.graph._renaming.writing import Destination, log_limit, require_room, write
from devspec.graph._storage.model import Model
from devspec.graph._wire.moves import Moves
from devspec.graph._wire.node_edits import NodeEditor
from devspec.graph._wire.walk import Role

_ROWS_OF_USE = {Use.NODE: Role.NODE, Use.OBJECT: Role.VARIABLE | Role.RESOURCE}
"""For each `Use` of a device name that is stored in a `device` field, the node-table entries that have it.

Names with any other `Use` are stored in attributes or constants.
"""


class EditPlan:
    """The edits planned for one graph.

    They are made in a copy of the graph's node table, so that another dry run can try them before any file is
    written.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure.copy_for_editing()
        self.table = self.structure.table
        self.notices: list[Notice] = []
        self.uncolocated: list[int] = []
        """The file offsets of the colocations (`_class` entries) that have been removed."""
        self._changes: Counter[tuple[str, str]] = Counter()

    def copy(self) -> "EditPlan":
        """Returns an independent plan that starts with the same edits."""
        plan = EditPlan(self.structure)
        plan.notices, plan.uncolocated, plan._changes = (
            [*self.notices],
            [*self.uncolocated],
            Counter(self._changes),
        )
        return plan

    def apply(self, edits: Iterable[Edit]) -> None:
        renames: defaultdict[tuple[Use, frozenset[int]], dict[str, str]] = defaultdict(dict)
        for edit in edits:
            match edit:
                case Rename(old, new, uses, scopes):
                    for use in uses:
                        renames[use, scopes][old] = new
                case Move(rows, _, new):
                    self.table.set_devices(rows, checked_length(new))
                case Gather(new):
                    placed = (
                        set(range(len(self.table.scope_names))) - self.structure.functions.compiled_scopes
                    )
                    self.table.rename(dict.fromkeys(self.table.device_names(), new), Role.NODE, placed)
                case Uncolocate(row, named):
                    for offset, other in self.table.remove_colocations(row, set(named)):
                        self.uncolocated.append(offset)
                        self._changes[f"loc:@{self.table.name(other)}", ""] += 1
        for (use, scopes), new_names in renames.items():
            if use in _ROWS_OF_USE:
                self.table.rename(new_names, _ROWS_OF_USE[use], scopes)
            if use not in _ROWS_OF_USE or any(map(virtual_device, new_names)):
                self._rename_strings(new_names, use, scopes)

    def _rename_strings(self, new_names: dict[str, str], use: Use, scopes: Container[int]) -> None:
        """Rename the devices that are written in attributes and constants, not in `device` fields."""
        for _, text, role, offset in self.table.places(self.structure.sites, sys.maxsize, new_names, scopes):
            pairs = [(name, new_names[name]) for name in use.names_in(text) if name in new_names]
            if pairs and USE_OF_ROLE[role] is use and role not in (Role.DEVICE, Role.OBJECT_DEVICE):
                self.table.new_texts[offset] = (
                    meshes.renamed(text, new_names.get) if use is Use.MESH else pairs[0][1]
                )
                self._changes.update(pairs)

    def changes(self) -> Counter[tuple[str, str]]:
        """Returns how many times each (old device name, new device name) replacement was made.

        A removed colocation is counted as `("loc:@node", "")`.
        """
        return self._changes + self.table.changes()


def checked_length(name: str) -> str:
    """Returns `name`, or raises ValueError if it is too long for a device name."""
    if len(name) > MAX_NAME_LENGTH:
        limit = f"over the limit of {MAX_NAME_LENGTH:,} characters"
        raise ValueError(f"a node would get the device name {shorten(name)}, which is {limit}.")
    return name


def write_plans(
    model: Model, plans: list[EditPlan], notices: list[Notice], destination: Destination
) -> Outcome:
    """Write the model to `destination`, with the edits in `plans` applied. There is one plan for each graph.

    The returned `Outcome` lists the plans' own notices first, and then `notices`.
    """
    moves, edits = Moves(), dict[int, str | None]()
    for plan in plans:
        edits |= dict.fromkeys(plan.uncolocated) | plan.table.new_texts
        plan.table.add_moves(moves)
    editor = NodeEditor(moves, edits, model.is_text, log_limit(destination))
    model.walk(editor)
    require_room(model, editor.splicer)
    changes = dict(sum((plan.changes() for plan in plans), Counter()))
    notices = list(dict.fromkeys([*(notice for plan in plans for notice in plan.notices), *notices]))
    return Outcome(
        changes,
        notices + write(model, editor.splicer, editor, destination),
        sum(len(p.uncolocated) for p in plans),
    )
