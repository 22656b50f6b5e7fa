"""The files and folders that a search finds, and the merging of several paths to the same model."""

import contextlib
import enum
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from devspec.graph._storage import file_names
from devspec.graph._storage.folders import link_steps
from devspec.graph._storage.origin import StoredModel


class Kind(enum.Enum):
    MODEL = 1
    """A SavedModel's folder, or a file or an archive whose name suggests a model."""
    OTHER = 2
    """A file or a link that is no model. A mirror has it too."""
    EXCLUDED = 3
    STAGED = 4
    """A result or a lock that another run is using, or has left behind."""
    UNREADABLE = 5
    """A folder that cannot be searched."""


class Entry(NamedTuple):
    """One thing that the search has met."""

    kind: Kind
    path: str
    real: str
    """The real path of its folder, joined with its own name. For a SavedModel it is that of the folder."""
    is_link: bool = False
    link: str | None = None
    """The link to a folder that it lies behind."""
    reason: str = ""
    """Why it is no model."""
    error: Exception | None = None
    """Why a folder cannot be searched, or why a model cannot be copied."""
    model: StoredModel | None = None
    graph: str | None = None
    """The file name of a SavedModel's graph, or "" if that is missing. None if this is no SavedModel."""
    folders: tuple[str, ...] = ()
    """The subfolders that belong to a SavedModel, parents first."""
    same_as: str | None = None
    """The path of an earlier link to the same graph, if any. That entry is rewritten, and this is not."""
    is_named: bool = False
    """Whether the user gave this path, as opposed to a search finding it."""
    top: str = ""
    """The path that the user gave, under which this entry was found."""
    roots: tuple[int, ...] = ()
    """The indexes in `Search.roots` of every root that leads to this entry."""

    @property
    def is_archive(self) -> bool:
        return self.graph is None and file_names.is_archive(self.path)


def each_once(entries: list[Entry], tops: set[str]) -> list[Entry]:
    """Returns the entries with every model once, by a path without a link if it has one.

    Two folders are two models even if they share a graph, since their other files may differ. `tops` has the
    real paths of the folders that the user gave, which the search of a folder above them cannot exclude.
    """
    graphs = {replaced_file(entry): entry.real for entry in entries if entry.graph}
    excluded = {entry.real: entry.reason for entry in entries if entry.kind is Kind.EXCLUDED}
    result: list[Entry | None] = list(entries)
    by_place: dict[str, int] = {}
    by_model: dict[str, int] = {}
    for at in sorted(range(len(entries)), key=lambda at: _preference(entries[at])):
        entry, first_at = entries[at], by_place.setdefault(entries[at].real, at)
        if entry.model and first_at == at:
            identity = _identity(entry, graphs)
            # Another root or a link may lead to what is excluded.
            if excluded and not entry.is_named and (reason := _exclusion(identity, excluded, tops)):
                result[at] = entry._replace(kind=Kind.EXCLUDED, reason=reason, model=None, graph=None)
                continue
            first_at = by_model.setdefault(identity, at)
        if first_at == at:
            continue
        result[at] = None
        if first := result[first_at]:
            result[first_at] = _merged(first, entry)
            if entry.real != first.real and not entry.is_named:
                result[at] = entry._replace(
                    kind=Kind.OTHER,
                    reason=f"this is the same file as {first.path}.",
                    model=None,
                    same_as=first.path if first.is_link or first.link else None,
                )
    return [entry for entry in result if entry]


def _exclusion(path: str, excluded: dict[str, str], tops: set[str]) -> str:
    below_top = itertools.takewhile(lambda each: each not in tops, with_ancestors(path))
    return next((excluded[each] for each in below_top if each in excluded), "")


def _preference(entry: Entry) -> tuple[bool, ...]:
    """Of several entries for one thing, the one with the lowest key stands for it."""
    is_found_link = entry.is_link and not entry.is_named
    return entry.model is None, is_found_link, entry.link is not None, entry.graph is None, not entry.is_named


def _identity(entry: Entry, graphs: dict[str, str]) -> str:
    """Returns the real path of the model of an entry. `graphs` maps a SavedModel's graph to its folder."""
    if entry.graph is not None:
        return entry.real
    steps = list(link_steps(entry.real)) if entry.is_link else [entry.real]
    return next((graphs[step] for step in steps if step in graphs), steps[-1])


def _merged(first: Entry, other: Entry) -> Entry:
    model = first.model
    if model and other.model and not other.model.may_be_other:  # what is named is never skipped
        model = model._replace(may_be_other=False)
    return first._replace(roots=first.roots + other.roots, model=model)


def graph_owners(entries: list[Entry]) -> dict[int, int]:
    """Maps the index of each SavedModel whose graph links to another entry's graph to that entry's index.

    A rewrite in place changes both models by replacing the one file. Any other link is itself replaced.
    """
    writable = [(at, entry) for at, entry in enumerate(entries) if entry.model and not entry.link]
    files = {replaced_file(entry): at for at, entry in writable}
    owners = {}
    for at, entry in enumerate(entries):
        if entry.graph:
            for step in list(link_steps(replaced_file(entry)))[1:]:
                if files.get(step, at) != at:
                    owners[at] = files[step]
    return {at: owner for at, owner in owners.items() if owner not in owners}  # a loop of links has no owner


def with_excluded_sharers(entries: list[Entry]) -> list[Entry]:
    """Returns the entries, with `excluded_sharer` set on each model that an excluded one links to."""
    taken = {entry.real for entry in entries if entry.model}
    excluded = [model for entry in entries for model in _excluded_models(entry) if model.real not in taken]
    if not excluded:
        return entries
    result = entries + excluded
    for at, owner in graph_owners(result).items():
        if at >= len(entries) and (model := result[owner].model):
            result[owner] = result[owner]._replace(model=model._replace(excluded_sharer=result[at].path))
    return result[: len(entries)]


def _excluded_models(entry: Entry) -> Iterator[Entry]:
    """Yields an excluded folder and the versions in it, if they are SavedModels.

    It looks no deeper, since a folder is often excluded for being too large to search.
    """
    if entry.kind is not Kind.EXCLUDED:
        return
    paths = [entry.path]
    with contextlib.suppress(OSError):
        paths += (os.path.join(entry.path, name) for name in sorted(os.listdir(entry.path)))
    for path in paths:
        present = (name for name in file_names.MODEL_FILES if os.path.lexists(os.path.join(path, name)))
        if graph := next(present, None):
            yield Entry(Kind.EXCLUDED, path, os.path.realpath(path), graph=graph)


def share_a_file(entries: list[Entry]) -> bool:
    """Whether some of the models are hard links of one file."""
    paths = (replaced_file(entry) for entry in entries if entry.model)
    files = [os.stat(path) for path in paths if os.path.isfile(path)]
    return len({(file.st_dev, file.st_ino) for file in files}) < len(files)


def replaced_file(entry: Entry) -> str:
    """Returns the real path of the file that a rewrite in place replaces."""
    if entry.graph:
        return os.path.join(entry.real, entry.graph)
    return os.path.realpath(entry.real) if entry.is_link else entry.real


def with_ancestors(path: str) -> Iterator[str]:
    """Yields an absolute path, and then each folder above it."""
    yield path
    while path != (path := os.path.dirname(path)):
        yield path
