"""The edits that are planned for one graph. They are made in its node table, so a new dry run sees them."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from devspec._errors import shorten
from devspec._parse import MAX_NAME_LENGTH
from devspec.graph._diagnose.diagnostic import Edit, Move, Rename, Untie
from devspec.graph._edit.writing import Destination, log_limit, require_room, write
from devspec.graph._model import meshes
from devspec.graph._model.calls import TOP_LEVEL
from devspec.graph._model.places import location_of
from devspec.graph._model.uses import USE_OF_ROLE, Use
from devspec.graph._notices import Notice, Outcome
from devspec.graph._placer.structure import Structure
from devspec.graph._storage.model import Model
from devspec.graph._wire.node_edits import NodeEditor
from devspec.graph._wire.walk import Role

Mover = Callable[[str], str]
"""From a device name to the new one."""


class Plan:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.table = structure, structure.table
        self.notices: list[Notice] = []
        self.untied = 0
        self._strings: dict[int, str | None] = {}
        """By its offset, the new text of each string that is no row's own device."""
        self._changes: Counter[tuple[str, str]] = Counter()

    def apply(self, edits: Iterable[Edit]) -> None:
        new_names: dict[tuple[str, Use], str] = {}
        for edit in edits:
            match edit:
                case Rename(old, new, uses):
                    new_names |= {(old, use): new for use in uses}
                case Move(rows, _, new):
                    for row in rows:
                        self.move(row, new)
                case Untie(row, named):
                    for offset in self.table.remove_class(row, named):
                        self._strings[offset] = None
                        self._changes[f"loc:@{self.table.name(named)}", ""] += 1
                        self.untied += 1
        if new_names:
            self._rename(new_names)

    def move(self, row: int, new: str) -> None:
        if len(new) > MAX_NAME_LENGTH:
            limit = f"over the limit of {MAX_NAME_LENGTH:,} characters"
            raise ValueError(f"the {location_of(self.table, row)} would get a device name that is {limit}.")
        self.table.set_device(row, new)

    def _rename(self, new_names: dict[tuple[str, Use], str]) -> None:
        wanted = {name for name, _ in new_names}
        for row, text, role, offset in self.table.places(self.structure.sites, sys.maxsize, wanted):
            use = USE_OF_ROLE[role]
            pairs = [(name, new_names[name, use]) for name in use.names_in(text) if (name, use) in new_names]
            if pairs and role in (Role.DEVICE, Role.OBJECT_DEVICE):
                self.move(row, pairs[0][1])
            elif pairs:
                self._strings[offset] = (
                    meshes.renamed(text, dict(pairs).get) if use is Use.MESH else pairs[0][1]
                )
                self._changes.update(pairs)

    def move_variables(self, mover_of: Callable[[int], Mover | None]) -> None:
        """Let the object graph's variables follow their handles. `mover_of` gives what was done to a row."""
        for row, handles in _handles_of_variables(self.structure).items():
            movers = list(map(mover_of, handles))
            old = self.table.device(row)
            if len({mover(old) if mover else old for mover in movers}) > 1:
                name, kept = shorten(self.table.name(row)), "They keep their devices in the object graph."
                warning = f"Several variables are named {name}, and their nodes do not all move alike. {kept}"
                self.notices.append(Notice(warning))
            elif movers[0]:
                self.move(row, movers[0](old))

    def changes(self) -> Counter[tuple[str, str]]:
        table = self.table
        return self._changes + Counter(
            (table.saved_device(row), table.device(row)) for row in table.moved_rows()
        )

    def strings(self) -> dict[int, str | None]:
        """What a `NodeEditor` takes."""
        return self._strings | {
            self.table.offset(row): self.table.device(row) for row in self.table.moved_rows()
        }


def _handles_of_variables(structure: Structure) -> dict[int, list[int]]:
    """Only the name links the two. Where names are the same but for case, later handles get a number."""
    table = structure.table
    variables = {row: table.name(row).lower() for row in table.rows(Role.VARIABLE)}
    names, handles = Counter(variables.values()), defaultdict(list)
    for row in table.rows_of_ops({"VarHandleOp"} if variables else ()):
        name = table.name(row).lower()
        stem = re.sub(r"_\d+\Z", "", name)
        if table.scope(row) == TOP_LEVEL:
            handles[stem if name not in names and names[stem] > 1 else name].append(row)
    return {row: handles[name] for row, name in variables.items() if name in handles}


def write_plans(model: Model, plans: list[Plan], destination: Destination) -> Outcome:
    strings = {offset: text for plan in plans for offset, text in plan.strings().items()}
    editor = NodeEditor(strings, model.is_text, log_limit(destination))
    model.walk(editor)
    require_room(model, editor.splicer)
    changes = dict(sum((plan.changes() for plan in plans), Counter()))
    notices = list(dict.fromkeys(notice for plan in plans for notice in plan.notices))
    return Outcome(
        changes, notices + write(model, editor.splicer, editor, destination), sum(p.untied for p in plans)
    )
