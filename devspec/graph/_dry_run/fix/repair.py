"""Finds what is wrong with one graph and mends it in the node table, until nothing is wrong or nothing helps.

`check` shows the result and `fix` writes it, so the two cannot disagree.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from devspec._errors import shorten
from devspec._names import fields_of, virtual_device
from devspec.graph._dry_run.diagnose.causes import causes
from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic, Edit, Gather, Move, Rename, Uncolocate
from devspec.graph._dry_run.diagnose.harms import harms_of_edits
from devspec.graph._dry_run.diagnose.members import Members
from devspec.graph._dry_run.diagnose.names import NameJudge, bad_names
from devspec.graph._dry_run.edits.objects import move_objects
from devspec.graph._dry_run.edits.plan import EditPlan
from devspec.graph._dry_run.fix.groups import GroupRepair, History
from devspec.graph._dry_run.fix.nearest import NameRepair
from devspec.graph._dry_run.loaders.loading import try_out
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._model.places import location_of
from devspec.graph._model.table import TOP_LEVEL
from devspec.graph._notices import Notice, NoticeKind

_MOST_ROUNDS = 16
"""Of edits to groups. A model that needs more has wishes that undo each other."""


class Repair(NamedTuple):
    diagnostics: list[Diagnostic]
    lasting: list[Diagnostic]
    """Those that no edit mends. The plan is of use only if there are none."""
    plan: EditPlan
    last_trial: Trial

    def reasons(self) -> Iterator[Notice]:
        """One for all the edits that are alike."""
        alike: defaultdict[object, list[Edit]] = defaultdict(list)
        for diagnostic in self.diagnostics:
            for edit in diagnostic.edits:
                key = (type(edit), edit.old, edit.new) if isinstance(edit, Rename | Move) else edit[-1]
                alike[key].append(edit)
        reasons = list(map(self._reason, alike.values()))
        on_the_way = {reason.change[1] for reason in reasons if reason.change and reason.change[1]}
        for reason in reasons:  # one for a name that an earlier edit gave may be for several changes
            yield reason._replace(change=None) if reason.change and reason.change[0] in on_the_way else reason
        if count := self._variables_kept_on_a_cpu(
            {edit.new for edit, *_ in alike.values() if isinstance(edit, Rename)}
        ):
            yield Notice(
                f"{count:,} variable{'s stay' if count > 1 else ' stays'} pinned to a CPU, though the target "
                "has a GPU. With `--unpin`, names at fault are removed, and the placer chooses."
            )

    def _variables_kept_on_a_cpu(self, new_names: set[str]) -> int:
        trial, table = self.last_trial, self.plan.table
        on_cpu = {name for name in new_names if (fields_of(name) or ANY).type == "CPU"}
        if not on_cpu or trial.setting.loader != "session" or "GPU" not in trial.target.types:
            return 0
        return sum(
            table.scope(row) == TOP_LEVEL
            and table.device(row) in on_cpu
            and table.device(row) != table.saved_device(row)
            and trial.structure.order.form(row).supports("GPU")
            for row in table.rows_of_ops({"VarHandleOp", "VariableV2", "Variable"})
        )

    def _reason(self, edits: list[Edit]) -> Notice:
        table, edit = self.plan.table, edits[0]
        if isinstance(edit, Gather):
            why = "no smaller change that was tried helps"
            return Notice(
                f"Reason: every node moves to {shorten(edit.new)}, because {why}.", NoticeKind.REASON
            )
        if isinstance(edit, Rename):
            action = f"becomes {shorten(edit.new)}" if edit.new else "is removed"
            text = f"Reason: {shorten(edit.old)} {action}, because {edit.why}."
            return Notice(text, NoticeKind.REASON, change=(edit.old, edit.new), brief=f"because {edit.why}")
        if isinstance(edit, Move):
            row, change, old, new = edit.rows[0], (edit.old, edit.new), shorten(edit.old), shorten(edit.new)
            action = f"moves from {old} to {new}" if edit.old else f"gets the device {new}"
            action = action if edit.new else f"loses the device {old}"
        else:
            named = table.name(edit.named[0])
            row, change, action = edit.row, (f"loc:@{named}", ""), f"loses {shorten(named)} from its `_class`"
        others = sum(len(each.rows) for each in edits if isinstance(each, Move)) - 1
        others += sum(len(each.named) for each in edits if isinstance(each, Uncolocate))
        node = f"the {location_of(table, row)}"
        text = f"Reason: {node} {action}, because {edit.why}." + f" {others:,} more change likewise." * bool(
            others
        )
        brief = f"for {node}{f' and {others:,} more' if others else ''}, because {edit.why}"
        return Notice(text, NoticeKind.REASON, change=change, brief=brief)


def repair(trial: Trial) -> Repair:
    """If it finds an edit, `trial` is used up."""
    return _Repairer(trial).repair()


class _Repairer:
    """Names come first, so that each cause is reported once. One edit can bring out the need for another."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._structure, self._setting = trial, trial.structure, trial.setting
        self._plan, self._judge = EditPlan(trial.structure), NameJudge(trial.structure, trial.target)
        self._known: dict[Hashable, Diagnostic] = {}
        self._lasting: list[Diagnostic] = []
        self._made: set[Edit] = set()

    def repair(self) -> Repair:
        for rounds in range(_MOST_ROUNDS + 1):
            while self._mend_names():
                pass
            found, edits = self._diagnose_groups()
            if rounds == _MOST_ROUNDS or not self._apply(edits):
                break
        if found and not self._lasting and self._gather(found):
            found = []
        harms = list(harms_of_edits(self._structure)) if self._known else []
        if self._known:
            self._plan.notices += move_objects(self._structure)
        return Repair([*self._known.values(), *harms], self._lasting + found + harms, self._plan, self._trial)

    @functools.cached_property
    def _history(self) -> History:
        return History(self._structure.resources)

    def _diagnose_groups(self) -> tuple[list[Diagnostic], list[tuple[Diagnostic, Edit]]]:
        members = Members(self._trial)
        found = causes(self._trial, members)
        self._known |= {it.key: it for it in found if it.key not in self._known}
        edits = GroupRepair(self._trial, members, self._history).edits(found) if found else ()
        return found, [(self._known[diagnostic.key], edit) for diagnostic, edit in edits]

    def _mend_names(self) -> bool:
        """A name that nothing mends is ignored from then on. Returns whether there has been a new trial."""
        names, edits, lasting = NameRepair(self._judge, self._setting), [], len(self._lasting)
        for diagnostic in bad_names(self._trial, self._judge):
            new = [edit for edit in names.edits_for(diagnostic) if edit not in self._made]
            known = self._known.setdefault(diagnostic.key, diagnostic)
            if new and known is not diagnostic:
                known.absorb(diagnostic)
            self._lasting += [known] * (not new)
            edits += [(known, edit) for edit in new]
        if not self._apply(edits) and len(self._lasting) > lasting:
            self._try_again()
        return bool(edits) or len(self._lasting) > lasting

    def _apply(self, edits: list[tuple[Diagnostic, Edit]]) -> bool:
        """Those that are new, if there are any."""
        new = {edit: diagnostic for diagnostic, edit in edits if edit not in self._made}
        for edit, diagnostic in new.items():
            diagnostic.edits.append(edit)
        if new:
            self._made.update(new)
            self._plan.apply(new)
            self._try_again()
        return bool(new)

    def _try_again(self) -> None:
        for graph in self._trial.graphs:
            graph.release()
        self._trial = try_out(self._structure, self._setting, {each.device for each in self._lasting})

    def _gather(self, found: list[Diagnostic]) -> bool:
        """The last resort: one CPU for all. It would break a model that has virtual devices or meshes."""
        table, target = self._structure.table, self._setting.target
        is_special = self._structure.names.meshes or any(map(virtual_device, table.device_names()))
        if is_special or not all(diagnostic.failures for diagnostic in found):
            return False
        before, edit = table.devices_now(), Gather(target.names[target.client_cpu])
        self._plan.apply([edit])
        trial = try_out(self._structure, self._setting)
        if causes(trial, Members(trial)):
            table.put_back(before)
            return False
        for diagnostic in self._known.values():
            diagnostic.edits = [it for it in diagnostic.edits if not isinstance(it, Move)]
        self._known[found[0].key].edits.append(edit)
        self._trial = trial
        return True
