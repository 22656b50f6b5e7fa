"""Finds what is wrong with one graph and mends it in the node table, until nothing is wrong or nothing helps.

`check` shows the result and `fix` writes it, so the two cannot disagree.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from devspec._errors import shorten
from devspec._names import virtual_device
from devspec.graph._diagnose.causes import causes
from devspec.graph._diagnose.diagnostic import Diagnostic, Edit, Move, Rename, Untie
from devspec.graph._diagnose.names import NameJudge
from devspec.graph._edit.nearest import NameRepair
from devspec.graph._edit.plan import Plan
from devspec.graph._edit.shared_resources import merged_resource
from devspec.graph._edit.whole_groups import GroupRepair
from devspec.graph._model.places import location_of
from devspec.graph._notices import Kind, Notice
from devspec.graph._placer.dry_run import DryRun

_NEAR_VIRTUAL = (
    "The graph has a virtual device, which is kept. A node on a real device may take the part of it that "
    "lives there, so compare the results of the mended model with those of the old one."
)


class Repair(NamedTuple):
    diagnostics: list[Diagnostic]
    lasting: list[Diagnostic]
    """Those that no edit mends. The plan is of use only if there are none."""
    plan: Plan
    last_run: DryRun

    def reasons(self) -> Iterator[Notice]:
        """One for all the edits that are alike."""
        alike: defaultdict[Hashable, list[Edit]] = defaultdict(list)
        for diagnostic in self.diagnostics:
            for edit in diagnostic.edits:
                alike[
                    edit.why if isinstance(edit, Untie) else (isinstance(edit, Move), edit.old, edit.new)
                ].append(edit)
        for edits in alike.values():
            yield Notice(f"Reason: {self._reason(edits)}", Kind.REASON)
        if alike and any(map(virtual_device, self.plan.table.device_names())):
            yield Notice(_NEAR_VIRTUAL)

    def _reason(self, edits: list[Edit]) -> str:
        table, edit = self.plan.table, edits[0]
        if isinstance(edit, Rename):
            change = f"becomes {shorten(edit.new)}" if edit.new else "is removed"
            return f"{shorten(edit.old)} {change}, because {edit.why}."
        if isinstance(edit, Move):
            row, change = edit.rows[0], f"moves from {shorten(edit.old)} to {shorten(edit.new)}"
        else:
            row, change = edit.row, f"loses {shorten(table.name(edit.named))} from its `_class`"
        others = sum(len(each.rows) if isinstance(each, Move) else 1 for each in edits) - 1
        more = f" {others:,} more change likewise." if others else ""
        return f"the {location_of(table, row)} {change}, because {edit.why}.{more}"


def repair(run: DryRun) -> Repair:
    """Names come first, so that each cause is reported once. One edit can bring out the need for another."""
    structure, plan = run.structure, Plan(run.structure)
    judge = NameJudge(structure, run.rules.target, run.rules.soft)
    bad_names, names = judge.diagnostics(), NameRepair(judge)
    for diagnostic in bad_names:
        diagnostic.edits = names.edits_for(diagnostic)
    lasting = [diagnostic for diagnostic in bad_names if not diagnostic.edits]
    ignored = {diagnostic.device for diagnostic in lasting}
    if bad_names:
        plan.apply(edit for diagnostic in bad_names for edit in diagnostic.edits)
        run = run.again(ignored)

    known = {diagnostic.likeness: diagnostic for diagnostic in bad_names}
    made: set[Edit] = set()
    while found := causes(run):
        groups, edits = GroupRepair(run, [row for diagnostic in found for row in diagnostic.rows]), []
        for diagnostic in found:
            new = [edit for edit in groups.edits_for(diagnostic) if edit not in made]
            known.setdefault(diagnostic.likeness, diagnostic).edits += new
            made.update(new)
            edits += new
        if not edits:
            break
        plan.apply(edits)
        plan.move_variables(groups.movers.get)
        run = run.again(ignored)
    harms = list(merged_resource(structure.table)) if known else []
    return Repair([*known.values(), *harms], lasting + found + harms, plan, run)
