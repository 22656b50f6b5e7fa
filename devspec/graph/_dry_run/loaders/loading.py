"""Takes a graph through the loader that a setting names."""

from collections.abc import Container
from typing import TypeVar

from devspec.graph._dry_run.loaders.collectives import check_collectives
from devspec.graph._dry_run.loaders.execution import Executor
from devspec.graph._dry_run.loaders.python_loader import PythonLoader
from devspec.graph._dry_run.loaders.session import Session
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.placed_graph import DryRun, Node
from devspec.graph._dry_run.program.entries import Entry
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting
from devspec.graph._model.table import TOP_LEVEL

_T = TypeVar("_T")
_CALLED_BY_USERS = ("signature", "function")


def signature_names(structure: Structure) -> list[str]:
    entries = structure.entries
    return list(entries.signatures) or [entry.name for entry in entries.callable_functions()]


def try_out(structure: Structure, setting: Setting, ignored: Container[str] = ()) -> Trial:
    """With the names that the table has now. Those in `ignored` ask for nothing."""
    trial, entries = Trial(structure, setting, ignored), structure.entries
    executor = Executor(trial)

    def chosen(found: dict[Entry, _T]) -> dict[Entry, _T]:
        wanted = setting.signatures
        return {entry: value for entry, value in found.items() if wanted is None or entry.name in wanted}

    signatures = chosen({Entry("signature", name): run for name, run in entries.signatures.items()})
    runs = entries.loading | signatures if entries.signatures or entries.has_objects else {}
    outcomes: dict[Entry, DryRun | None] = {}
    if setting.loader == "session":
        outcomes = Session(trial, executor, runs).outcomes
    elif not entries.has_objects:
        outcomes = PythonLoader(trial, executor, entries).run_graph(entries.loading | signatures)
    if entries.has_objects and (setting.loader == "python" or not entries.signatures):
        outcomes |= PythonLoader(trial, executor, entries).run_objects(chosen(entries.callable_functions()))
    collectives = {form for form in structure.forms if form.name.startswith("Collective")}
    ran = [run for run in trial.runs if run in executor.executed]
    check_collectives(trial, [Node(run, node) for run in ran for node in run.flat.having(collectives)])
    _judge_signatures(trial, outcomes)
    return trial


def _judge_signatures(trial: Trial, outcomes: dict[Entry, DryRun | None]) -> None:
    """A model that does not load refuses every signature."""
    failed = {run.entry for run in trial.runs if run.has_failed}
    loads = not trial.refused_objects and not trial.unreadable_names
    loads &= TOP_LEVEL not in trial.scopes() or not trial.structure.missing_classes()
    loads &= all(entry.kind in _CALLED_BY_USERS for entry in failed)
    trial.loads = loads
    trial.signatures = {
        entry.name: run if loads and entry not in failed else None
        for entry, run in outcomes.items()
        if entry.kind in _CALLED_BY_USERS
    }
