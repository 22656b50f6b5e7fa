"""Takes a graph through the loader that a setting names."""

from collections.abc import Container
from typing import TypeVar

from devspec.graph._dry_run.loaders.collectives import check_collectives
from devspec.graph._dry_run.loaders.execution import Executor
from devspec.graph._dry_run.loaders.python_loader import PythonLoader
from devspec.graph._dry_run.loaders.session import Session
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.entries import EntryPoint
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

    def chosen(found: dict[EntryPoint, _T]) -> dict[EntryPoint, _T]:
        wanted = setting.signatures
        return {entry: value for entry, value in found.items() if wanted is None or entry.name in wanted}

    signatures = chosen({EntryPoint("signature", name): graph for name, graph in entries.signatures.items()})
    graphs = entries.loading | signatures if entries.signatures or entries.has_objects else {}
    outcomes: dict[EntryPoint, PlacedGraph | None] = {}
    if setting.loader == "session":
        outcomes = Session(trial, executor, graphs).outcomes
    elif not entries.has_objects:
        outcomes = PythonLoader(trial, executor, entries).run_graph(entries.loading | signatures)
    if entries.has_objects and (setting.loader == "python" or not entries.signatures):
        outcomes |= PythonLoader(trial, executor, entries).run_objects(chosen(entries.callable_functions()))
    collectives = {form for form in structure.forms if form.name.startswith("Collective")}
    ran = [graph for graph in trial.graphs if graph in executor.executed]
    check_collectives(
        trial, [PlacedNode(graph, node) for graph in ran for node in graph.flat.having(collectives)]
    )
    _judge_signatures(trial, outcomes)
    return trial


def _judge_signatures(trial: Trial, outcomes: dict[EntryPoint, PlacedGraph | None]) -> None:
    """A model that does not load refuses every signature."""
    failed = {graph.entry for graph in trial.graphs if graph.has_failed}
    loads = not trial.refused_objects and not trial.unreadable_names
    loads &= TOP_LEVEL not in trial.scopes() or not trial.structure.missing_colocations()
    loads &= all(entry.kind in _CALLED_BY_USERS for entry in failed)
    trial.loads = loads
    trial.signatures = {
        entry.name: graph if loads and entry not in failed else None
        for entry, graph in outcomes.items()
        if entry.kind in _CALLED_BY_USERS
    }
