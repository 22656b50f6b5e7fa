"""Searches a folder for what may be models, by name alone."""

import os
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from devspec.graph._storage import file_names


class Candidate(NamedTuple):
    """A file, an archive or a SavedModel's folder. With an `error`, it is a folder that cannot be read."""

    path: str
    error: OSError | None = None
    is_left_out: bool = False
    """It is a link to a folder that the search does not reach."""


def candidates(folder: str, follow_links: bool = False) -> list[Candidate]:
    """Returns what may be models, in the order of their paths.

    With `follow_links`, links to folders are searched too. Each real folder is taken once, so the search
    ends, and by a path without a link if it has one.
    """
    return sorted(_search(folder, follow_links), key=lambda candidate: candidate.path)


def _search(top: str, follow_links: bool) -> Iterator[Candidate]:
    real_top = os.path.realpath(top)
    # Each folder comes with its real path. Links join at the left, and so wait for all other folders.
    pending, seen = deque([(top, real_top)]), set()
    while pending:
        folder, real = pending.pop()
        if real in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if not file_names.is_litter(entry.name)]
        except OSError as error:
            yield Candidate(folder, error)
            continue
        if any(entry.name in file_names.MODEL_MARKERS for entry in entries):
            yield Candidate(folder)
            continue
        if os.path.isfile(os.path.join(folder, "variables", "variables.index")):
            yield Candidate(folder)  # a SavedModel that has lost its graph, which reading it will report
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, os.path.join(real, entry.name)))
            elif entry.is_symlink() and os.path.isdir(entry.path):
                target = os.path.realpath(entry.path)
                if follow_links:
                    pending.appendleft((entry.path, target))
                elif not os.path.join(target, "").startswith(os.path.join(real_top, "")):
                    yield Candidate(entry.path, is_left_out=True)
            elif _may_be_model(entry.path):
                yield Candidate(entry.path)


def _may_be_model(path: str) -> bool:
    # A pipe would be waited on for ever. A link that leads nowhere is a model that is missing.
    return file_names.is_worth_a_look(path) and (os.path.isfile(path) or not os.path.exists(path))
