"""Removes the outdated files from an unfinished mirror, before a run resumes it."""

import os
from collections.abc import Container, Iterable, Iterator

from devspec.graph._storage import file_names, staging, urls
from devspec.graph._storage.access import Access
from devspec.graph._stores.copier import Copier, change_mode, written_files
from devspec.graph._stores.entries import Entry
from devspec.graph._stores.marker import Version

_SECOND = 10**9


def remove_outdated(
    copier: Copier, earlier: dict[str, Version], folders: Container[str], copies: dict[str, Version]
) -> None:
    """Keep only `folders`, and those of `copies` that have not changed since the `earlier` listing.

    All three use paths relative to the store. A file that `earlier` lacks raises before any is removed.
    """
    present = dict(contents(copier.mirror))
    names = in_order_of_removal(copier.mirror, present, earlier)

    def is_kept(name: str, item: os.DirEntry[str]) -> bool:
        if item.is_dir(follow_symlinks=False):
            return name in folders
        if item.is_symlink() or not is_current(copies.get(name), earlier.get(name), item.stat().st_size):
            return False
        # A copy that lacks an attribute is made again, so that its warning is in the report.
        original = os.path.join(copier.store, name)
        return has_time(item.path, int(copies[name][1])) and Access(original).is_kept_by(item.path)

    for item in present.values():
        if item.is_dir(follow_symlinks=False):  # a run that was nearly done may have made it read-only
            change_mode(item.path, add=0o700)
    for name in names:
        if os.path.lexists(present[name].path) and not is_kept(name, present[name]):
            staging.remove(present[name].path)


def in_order_of_removal(mirror: str, names: Iterable[str], earlier: Container[str]) -> list[str]:
    """Sorts what a mirror holds, or raises for a name that the `earlier` listing lacks.

    Graphs come first, so that no model is ever seen without one of its files.
    """
    problem = "the store did not have this when the mirror was begun. Move it away, and repeat this run."
    ordered = sorted(names, key=lambda name: os.path.basename(name) not in file_names.MODEL_FILES)
    for name in ordered:
        if name not in earlier and not file_names.is_staged(os.path.basename(name)):
            raise ValueError(f"{urls.join(mirror, name)}: {problem}")
    return ordered


def rewritten_files(entries: Iterable[Entry]) -> set[str]:
    """Returns the files that every run writes again, since its rule may be another."""
    models = (entry for entry in entries if entry.same_as or (entry.model and not entry.is_archive))
    return {path for entry in models for path in written_files(entry)}


def is_current(version: Version | None, earlier: Version | None, size_of_copy: int) -> bool:
    """Whether a file of the store is as an earlier run listed it, and its copy has its size."""
    return version is not None and version == earlier and version[:1] == [size_of_copy]


def has_time(copy: str, time_ns: int) -> bool:
    """Whether a copy still has the modification time that it was given, and so has not been edited.

    A file system may drop the fraction of a second.
    """
    return 0 <= time_ns - os.stat(copy).st_mtime_ns < _SECOND


def contents(mirror: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields all that a mirror holds but its marker, each with its path from the top."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(os.path.join(mirror, folder)) as listing:
            items = list(listing)
        for item in items:
            name = os.path.join(folder, item.name)
            if name != file_names.UNFINISHED:
                yield name, item
            if item.is_dir(follow_symlinks=False) and not file_names.is_staged(item.name):
                pending.append(name)
