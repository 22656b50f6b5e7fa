"""Gathers the repairs of a model's graphs, and makes problems of their diagnostics, each with its command."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from devspec import _commands
from devspec._errors import shorten
from devspec._names import LOCAL_CPU, fault_of, fields_of
from devspec.graph._dry_run.diagnose import notes
from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic, Rename
from devspec.graph._dry_run.fix.repair import Repair
from devspec.graph._dry_run.loaders.loading import signature_names, try_out
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.program.structure import structures
from devspec.graph._dry_run.setting import LOADERS, NameIndex, Setting, Target, address
from devspec.graph._problems import Problem, Problems
from devspec.graph._rules import remap
from devspec.graph._storage.model import Model, list_of_strings


def setting_of(
    devices: Iterable[str],
    soft: bool | None,
    loader: str,
    signatures: Iterable[str] | None,
    unpin: bool = False,
) -> Setting:
    if loader not in LOADERS:
        raise ValueError(f"the loader must be {' or '.join(map(repr, LOADERS))}, not {loader!r}.")
    names = None if signatures is None else list_of_strings(signatures, "a list of signatures")
    if names == []:
        raise ValueError(
            "`signatures` is empty, so no call would be checked. Name one, or pass None for all."
        )
    return Setting(Target(devices), None if soft is None else bool(soft), loader, names, unpin)


@dataclasses.dataclass
class _TagSet:
    """What is wrong with the graphs that have one set of tags. An event file can have many."""

    tags: list[str]
    has_nodes: bool = False
    has_bad_name: bool = False
    diagnostics: dict[Hashable, Diagnostic] = dataclasses.field(default_factory=dict)
    lasting: dict[Hashable, Diagnostic] = dataclasses.field(default_factory=dict)
    remaps: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: dict[str, None] = dataclasses.field(default_factory=dict)


class Verdict:
    """`format` is the one that the user gave."""

    def __init__(self, model: Model, setting: Setting, format: str | None) -> None:
        self._model, self._setting, self._format = model, setting, format
        self._sets: dict[frozenset[str], _TagSet] = {}
        self._notes = dict.fromkeys(notes.target_notes(setting.target))

    def trials(self) -> Iterator[Trial]:
        """The first trial of each of the model's graphs."""
        model, setting, there = self._model, self._setting, dict[str, None]()
        if setting.loader == "python" and model.kind != "savedmodel":
            raise model.error(
                "it is no SavedModel, and Python's loader takes nothing else. Use the loader 'session'."
            )
        for structure in structures(model, bool(setting.target.unknown_types())):
            there |= dict.fromkeys(signature_names(structure) if setting.signatures else ())
            yield try_out(structure, setting)
        if unknown := [name for name in setting.signatures or () if name not in there]:
            choice = f"It has {', '.join(map(shorten, there))}." if there else "It has none."
            raise model.error(f"the model has no signature {shorten(unknown[0])}. {choice}")

    def add(self, repair: Repair) -> None:
        table = repair.plan.table
        tags = [] if self._model.kind == "events" else table.tags
        is_first = frozenset(tags) not in self._sets
        found = self._sets.setdefault(frozenset(tags), _TagSet(tags))
        found.has_nodes |= table.has_nodes
        for diagnostic in map(_bare, repair.diagnostics):
            if found.diagnostics.setdefault(diagnostic.key, diagnostic) is not diagnostic:
                found.diagnostics[diagnostic.key].absorb(diagnostic)
        found.lasting |= {diagnostic.key: _bare(diagnostic) for diagnostic in repair.lasting}
        found.notes |= dict.fromkeys(notes.trial_notes(repair.last_trial))
        self._notes |= dict.fromkeys(notes.text_notes(self._model, table))
        found.remaps = dict(_exact_remaps(repair)) if is_first and repair.diagnostics else {}
        found.has_bad_name |= bool(found.remaps) and any(
            fault_of(n) for n, _ in repair.plan.structure.names.uses
        )

    def problems(self, only_lasting: bool = False) -> Problems:
        model, problems = self._model, Problems(notes=self._notes)
        has_several = len(set(map(frozenset, model.all_tag_sets or self._sets))) > 1
        is_mendable = not any(found.lasting for found in self._sets.values())
        for found in self._sets.values() or [_TagSet([])]:
            listed = repr(",".join(found.tags))
            if not found.has_nodes and (model.label or model.kind != "graphdef"):
                what = "has no node and no function" if len(model.reader.content) else "is empty"
                graph = f"the meta graph {listed}" if has_several else "the file"
                raise model.error(f"{graph} {what}, so there is nothing to check.")
            preface = f"Under the tags {listed}, one of several sets: " if has_several else ""
            diagnostics = (found.lasting if only_lasting else found.diagnostics).values()
            commands = self._commands(found, has_several) if is_mendable and diagnostics else {}
            for each in diagnostics:
                command = commands.get(each.key, "")
                problems.append(
                    Problem(
                        each.kind, each.device, each.count, each.examples, preface + each.message, command
                    )
                )
            problems.notes += [preface + note for note in found.notes]
        model.require_loadable_form()
        return problems

    def _commands(self, found: _TagSet, has_several: bool) -> dict[Hashable, str]:
        model, remaps = self._model, found.remaps
        # An event file or an archive cannot be rewritten, so its commands are for the model that it holds.
        path = model.origin.given if model.origin.is_a_file and model.kind != "events" else None
        options = ["--format", self._format] if self._format and path else []
        if has_several and _commands.can_list(found.tags):
            options += _commands.option("--tags", ",".join(found.tags))
        elif has_several and model.all_tag_sets is None:
            remaps = {}  # `fix` without tags mends every set
        elif has_several:
            return {}
        fix = _commands.command("fix", path, *_setting_options(self._setting), *options, "--in-place")
        options += ["--errors", "keep"] * found.has_bad_name + ["--in-place"]
        return {
            key: _commands.remap_command(path, each.device, remaps[each.device], *options)
            if each.uses and each.device in remaps
            else fix
            for key, each in found.diagnostics.items()
        }


def _bare(diagnostic: Diagnostic) -> Diagnostic:
    """Without what belongs to its graph, which must be dropped before an event file's next one is read."""
    return dataclasses.replace(diagnostic, failures=[], edits=[])


def _exact_remaps(repair: Repair) -> Iterator[tuple[str, str]]:
    """Each pattern and replacement with which `remap` does just what the plan does for one diagnostic."""
    structure = repair.plan.structure
    renames = [(each, edit) for each in repair.diagnostics for edit in each.edits if isinstance(edit, Rename)]
    if not renames or repair.lasting or structure.resources.sharing_pairs():
        return
    changes, totals = repair.plan.changes(), Counter[str]()
    for (name, _), count in structure.names.uses.items():
        totals[name] += count
    names = {*totals, *(new for _, new in changes)}
    index = NameIndex([fields for fields in map(fields_of, names) if fields is not None])
    for diagnostic, (old, new, *_) in renames:
        pattern, is_whole = fields_of(old), diagnostic.count == totals[old] == changes[old, new]
        own = NameIndex([fields for fields in map(fields_of, (old, new)) if fields is not None])
        is_alone = pattern is None or len(index.positions(pattern)) == len(own.positions(pattern))
        if is_whole and is_alone and _commands.can_carry(old) and remap({old: new})(old) == new:
            yield old, new


def _setting_options(setting: Setting) -> list[str]:
    """The user's own, or else the shortest that give the target. Its first device is in the client's task."""
    if setting.options is not None:
        return setting.options
    target = setting.target
    others = [device for device in target.by_preference if device.type != "GPU"]
    tasks = set(map(address, others))
    count = (len(target.devices) - len(others)) // len(tasks)
    gpus = {task._replace(type="GPU", id=index) for task in tasks for index in range(count)}
    names = [device.to_string() for device in others]
    if gpus.union(others) != set(target.devices):
        names, count = target.names, 0
    options = [] if names == [LOCAL_CPU] else ["--device", *names]
    options += ["--gpus", str(count)] * bool(count) + ["--loader", setting.loader] * (
        setting.loader != "session"
    )
    if setting.soft != setting._replace(given_soft=None).soft:
        options.append("--soft" if setting.soft else "--no-soft")
    return options + [
        word for name in setting.signatures or () for word in _commands.option("--signature", name)
    ]
