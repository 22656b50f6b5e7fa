"""Gathers the repairs of a model's graphs, and turns them into the problems and notes that a user gets."""

import dataclasses
from collections.abc import Hashable, Iterator

from devspec import _commands
from devspec._errors import shorten
from devspec.graph._dry_run.diagnose import notes
from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic, Rename
from devspec.graph._dry_run.diagnose.note_kinds import Note
from devspec.graph._dry_run.fix.repair import Repair
from devspec.graph._dry_run.loaders.loading import signature_names
from devspec.graph._dry_run.program.structure import Structure, structures
from devspec.graph._dry_run.remedy import fix_command
from devspec.graph._dry_run.setting import Setting
from devspec.graph._problems import Problem, Problems
from devspec.graph._storage.model import Model


@dataclasses.dataclass
class _TagSet:
    """What is wrong with the graphs that have one set of tags. An event file can have many such graphs."""

    tags: list[str]
    has_nodes: bool = False
    diagnostics: dict[Hashable, Diagnostic] = dataclasses.field(default_factory=dict)
    lasting: dict[Hashable, Diagnostic] = dataclasses.field(default_factory=dict)
    notes: dict[Note, None] = dataclasses.field(default_factory=dict)


class Verdict:
    """The problems and notes of one model for one setting, gathered graph by graph.

    It describes the model as it was given, or with `after_edits` as `fix` would write it.
    `format` is the one that the user gave, which an offered command must repeat.
    """

    def __init__(self, model: Model, setting: Setting, format: str | None, after_edits: bool = False) -> None:
        self._model, self._setting, self._format, self._after_edits = model, setting, format, after_edits
        self._sets: dict[frozenset[str], _TagSet] = {}
        self._notes = dict.fromkeys(notes.target_notes(setting.target))

    def structures(self) -> Iterator[Structure]:
        """Yields each graph of the model. Raises if the setting asks for what the model does not have."""
        model, setting = self._model, self._setting
        if setting.loader == "python" and model.kind != "savedmodel":
            raise model.error(
                "it is no SavedModel, and Python's loader takes nothing else. Use the loader 'session'."
            )
        present: dict[str, None] = {}
        for structure in structures(model, bool(setting.target.unknown_types())):
            if setting.signatures:
                present |= dict.fromkeys(signature_names(structure))
            yield structure
        if unknown := [name for name in setting.signatures or () if name not in present]:
            choice = f"It has {', '.join(map(shorten, present))}." if present else "It has none."
            raise model.error(f"the model has no signature {shorten(unknown[0])}. {choice}")

    def add(self, repair: Repair) -> None:
        table = repair.original.table
        tags = [] if self._model.kind == "events" else table.tags
        found = self._sets.setdefault(frozenset(tags), _TagSet(tags))
        found.has_nodes |= table.has_nodes
        for diagnostic in map(Diagnostic.summary, repair.diagnostics):
            if found.diagnostics.setdefault(diagnostic.key, diagnostic) is not diagnostic:
                found.diagnostics[diagnostic.key].absorb(diagnostic)
        found.lasting |= {diagnostic.key: diagnostic for diagnostic in repair.lasting}
        self._notes |= dict.fromkeys(notes.text_notes(self._model, table))
        if self._after_edits:
            described, at_fault = repair.last_trial.structure.table, set()
        else:
            edits = (edit for diagnostic in repair.diagnostics for edit in diagnostic.edits)
            described, at_fault = table, {edit.old for edit in edits if isinstance(edit, Rename)}
        found.notes |= dict.fromkeys(notes.trial_notes(repair.last_trial, described, at_fault))

    def problems(self) -> Problems:
        model, problems = self._model, Problems(notes=[note.text for note in self._notes])
        has_several = len(set(map(frozenset, model.all_tag_sets or self._sets))) > 1
        is_mendable = not any(found.lasting for found in self._sets.values())
        for found in self._sets.values() or [_TagSet([])]:
            listed = repr(",".join(found.tags))
            if not found.has_nodes and (model.label or model.kind != "graphdef"):
                what = "has no node and no function" if len(model.reader.content) else "is empty"
                graph = f"the meta graph {listed}" if has_several else "the file"
                raise model.error(f"{graph} {what}, so there is nothing to check.")
            preface = f"Under the tags {listed}, one of several sets: " if has_several else ""
            diagnostics = (found.lasting if self._after_edits else found.diagnostics).values()
            command = (
                self._command(found.tags if has_several else None) if is_mendable and diagnostics else ""
            )
            problems += [
                Problem(it.kind.value, it.device, it.count, it.examples, preface + it.message, command)
                for it in diagnostics
            ]
            problems.notes += [preface + note.text for note in found.notes]
        model.require_loadable_form()
        return problems

    def _command(self, tags: list[str] | None) -> str:
        """Returns the command that mends the graphs with these tags, or "" if none can name them."""
        model = self._model
        if tags is not None and not _commands.can_list(tags):
            if model.all_tag_sets is not None:  # the user chose this set, and the others must not change
                return ""
            tags = None
        # An event file or an archive cannot be rewritten, so its command is for the model that it holds.
        is_rewritable = model.origin.given and model.origin.is_a_file and model.kind != "events"
        paths = [model.origin.given] if is_rewritable and model.origin.given else []
        return fix_command(paths, self._setting, self._format, tags)
