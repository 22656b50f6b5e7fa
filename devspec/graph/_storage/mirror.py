"""A second store with the layout of a first. Whoever rewrites the models writes them to `path_of`.

The folders are made first, then come the models, then the other files, and the links last. So nothing is
ever written through a link. Each model and each file gets its name only once it is whole.
"""

import contextlib
import os
import stat
from collections.abc import Iterator

from devspec import _signals
from devspec.graph._notices import Notice
from devspec.graph._storage import file_names, staging
from devspec.graph._storage.access import Access
from devspec.graph._storage.folders import copy_file, is_within
from devspec.graph._storage.search import Candidate, candidates

Remark = tuple[str, Notice | OSError | ValueError]
"""A path in the store, with a warning about it or the error that left it out."""


class Mirror:
    """The plan of a mirror. To make the plan writes nothing."""

    def __init__(self, store: str, destination: str) -> None:
        self._store, self._real_store = store, os.path.realpath(store)
        self._destination, self._is_new = destination, not os.path.lexists(destination)
        self._require_fit_destination()
        self._top = destination
        """Where the store's own folder goes."""
        self._folders: list[str] = []
        self._others: list[str] = []
        """The files and links that are no candidates."""
        self._remarks: list[Remark] = []
        self.candidates: list[Candidate] = []
        """What may be a model, and so must be tried."""
        self.copied = 0
        self._plan()
        if not (self._folders or self._is_new):
            # The store is one model, and a model is written only to a new folder.
            self._top = staging.hidden_path(destination)

    def path_of(self, path: str) -> str:
        """The place in the mirror for a path in the store."""
        relative = os.path.relpath(path, self._store)
        return self._top if relative == os.curdir else os.path.join(self._top, relative)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Make the folders. Every process that writes into them must have ended when the block does."""
        made: dict[str, int] = {}
        try:
            for folder in self._folders:
                if folder != self._store or self._is_new:
                    self._make_folder(folder, made)
            yield
        finally:
            self._close(made)

    def complete(self, not_models: list[str]) -> Iterator[Remark]:
        """Copy all but the models. `not_models` are the candidates that were files of other kinds."""
        yield from self._remarks
        if self._top != self._destination and os.path.isdir(self._top):
            _move_up(self._top)
        links = {}
        for path in sorted(self._others + not_models):
            if target := self._target_in_store(path):
                links[path] = target
                continue
            try:
                yield from ((path, warning) for warning in self._copy(path))
            except (OSError, ValueError) as error:
                yield path, error
        yield from self._link(links)
        for folder in self._folders:
            staging.flush_folder(self.path_of(folder))
        staging.flush_folder(os.path.dirname(os.path.realpath(self._destination)))

    def _require_fit_destination(self) -> None:
        destination = self._destination
        if not destination:
            raise ValueError("the path of the output is empty")
        if is_within(os.path.realpath(destination), self._real_store):
            raise ValueError(f"{destination}: the output must be outside {self._store}.")
        if self._is_new:
            return
        if not os.path.isdir(destination) or os.listdir(destination):
            raise ValueError(f"{destination}: with -r, the output must be a new or empty folder.")
        if Access(destination).admits_more_than(Access(self._store)):
            raise ValueError(
                f"{destination}: this folder is open to users who cannot enter {self._store}. "
                "Name a new folder, which gets the access of the store."
            )

    def _plan(self) -> None:
        found = {each.path: each for each in candidates(self._store) if not each.is_left_out}
        pending = [self._store]
        while pending:
            folder = pending.pop()
            if folder in found and not _is_searched_too(found[folder], found):
                continue
            self._folders.append(folder)
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if not file_names.is_staged(entry.name)]
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_symlink() and self._leads_to_a_graph_outside(entry.path):
                    found[entry.path] = Candidate(entry.path)
                elif entry.path not in found:
                    self._others.append(entry.path)
        # A link to a model of the store stays a link. Any other link to a graph becomes a rewritten file.
        models = {os.path.realpath(path) for path in found if not os.path.islink(path)}
        for path in sorted(found):
            if os.path.islink(path) and _is_file_of_one(os.path.realpath(path), models):
                self._others.append(path)
            else:
                self.candidates.append(found[path])

    def _leads_to_a_graph_outside(self, link: str) -> bool:
        real = os.path.realpath(link)
        return (
            os.path.isfile(real) and file_names.may_be_graph(real) and not is_within(real, self._real_store)
        )

    def _make_folder(self, folder: str, made: dict[str, int]) -> None:
        """Add it to `made` with its final mode. Until the end, its owner must be able to write in it."""
        access, copy = Access(folder), self.path_of(folder)
        with _signals.held():
            os.mkdir(copy, 0o700)
            made[copy] = 0o700
        self._remarks += [(folder, warning) for warning in access.give(copy)]
        made[copy] = stat.S_IMODE(os.stat(copy).st_mode)
        if made[copy] & 0o700 != 0o700:
            os.chmod(copy, made[copy] | 0o700)

    def _close(self, made: dict[str, int]) -> None:
        """Remove what a killed worker has left. If no file was written at all, remove the folders too."""
        is_empty = True
        folders = list(made) if self._is_new else [self._destination, *made]
        for folder in folders:
            with contextlib.suppress(OSError):
                for name in os.listdir(folder):
                    path = os.path.join(folder, name)
                    if file_names.is_staged(name):
                        staging.remove(path)
                    elif path not in made:
                        is_empty = False
        for folder, mode in reversed(made.items()):
            with contextlib.suppress(OSError):  # which must not take the place of the first error
                if is_empty:
                    os.rmdir(folder)
                elif mode & 0o700 != 0o700:
                    os.chmod(folder, mode)

    def _target_in_store(self, path: str) -> str | None:
        """If `path` is a link that stays in the store, a relative target that stays in the mirror."""
        if not os.path.islink(path):
            return None
        folder = os.path.realpath(os.path.dirname(path))
        # A link to another link stays so: that one may become a rewritten file, or be pointed elsewhere.
        above, name = os.path.split(os.path.join(folder, os.readlink(path).rstrip(os.sep)))
        following = os.path.join(os.path.realpath(above), name)
        if os.path.islink(following) and is_within(following, self._real_store):
            return os.path.relpath(following, folder)
        real = os.path.realpath(path)
        return os.path.relpath(real, folder) if is_within(real, self._real_store) else None

    def _link(self, targets: dict[str, str]) -> Iterator[Remark]:
        made = []
        for path, target in targets.items():
            try:
                os.symlink(target, self.path_of(path), os.path.isdir(path))
                made.append(path)
            except OSError as error:
                yield path, OSError(error.errno, error.strerror, self.path_of(path))
        # One link may lead through another, so they are judged only once all are there.
        for path in made:
            if os.path.exists(path) and not os.path.exists(self.path_of(path)):
                os.remove(self.path_of(path))
                yield path, Notice("this link is left out, as is what it leads to")

    def _copy(self, path: str) -> list[Notice]:
        if os.path.isdir(path):
            raise ValueError(
                f"{path}: this link leads to a folder outside the store, so the mirror lacks it. "
                "Mirror that folder on its own."
            )
        if not os.path.isfile(path):
            what = "a pipe, a socket or a device" if os.path.exists(path) else "a link that leads nowhere"
            return [Notice(f"this is {what}, so it is left out")]
        copy = self.path_of(path)
        with staging.beside(copy, copy) as staged:
            warnings = copy_file(path, staged)
            os.replace(staged, copy)
        self.copied += 1
        return warnings


def _is_searched_too(folder: Candidate, found: dict[str, Candidate]) -> bool:
    """Whether a folder that is taken for a model holds others, as one that has lost its graph can."""
    if folder.error or any(os.path.lexists(os.path.join(folder.path, n)) for n in file_names.MODEL_MARKERS):
        return False
    inside = os.path.join(folder.path, "")
    return any(path.startswith(inside) and path != folder.path for path in found)


def _is_file_of_one(file: str, models: set[str]) -> bool:
    """Whether a rewrite of `models` replaces `file`. All are real paths."""
    folder = os.path.dirname(file)
    if folder not in models:
        return file in models
    graphs = [os.path.join(folder, name) for name in file_names.MODEL_FILES]
    return file == next(filter(os.path.isfile, graphs), None)


def _move_up(model: str) -> None:
    """Move a model's files to the folder above. The graph goes last, since that makes a folder a model."""
    os.chmod(model, 0o700)
    with _signals.held():
        for name in sorted(os.listdir(model), key=lambda name: name in file_names.MODEL_FILES):
            old, new = os.path.join(model, name), os.path.join(os.path.dirname(model), name)
            mode = os.stat(old).st_mode
            if stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:  # a read-only folder cannot change parents
                os.chmod(old, 0o700)
                os.rename(old, new)
                os.chmod(new, stat.S_IMODE(mode))
            else:
                os.rename(old, new)
