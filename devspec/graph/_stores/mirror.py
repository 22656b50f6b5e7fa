"""Writes a mirror, which is a rewritten copy of a store: claims its folder, resumes it and finishes it.

Folders are made first, then files, and links last, so nothing is ever written through a link. A file gets its
name only once it is whole, and a model's graph only once the model's other files are there.
"""

import contextlib
import os
from collections.abc import Iterator

from devspec._system import signals
from devspec.graph._errors import GraphError
from devspec.graph._storage import file_names, staging
from devspec.graph._storage.access import Access
from devspec.graph._storage.folders import is_within
from devspec.graph._stores import results, resuming
from devspec.graph._stores.copier import Copier, outside_the_store
from devspec.graph._stores.entries import Entry, Kind
from devspec.graph._stores.marker import Marker, Record, Version, version_of
from devspec.graph._stores.mirror_work import Job, MirrorWork
from devspec.graph._stores.results import Answer
from devspec.graph._stores.search import Search
from devspec.graph._stores.work import Task

_LINK_LEFT_OUT = "this link is left out, as is what it leads to"


class Mirror:
    """The main process's part of writing a mirror. The workers use its `copier`."""

    def __init__(self, search: Search, folder: str) -> None:
        self._search, self._folder, self._store = search, folder, search.roots[0].path
        self.copier = Copier(self._store, os.path.realpath(self._store), folder)
        self._entries = [entry for entry in search.entries if is_carried(entry)]
        self._folders = search.folders + [folder for entry in self._entries for folder in entry.folders]
        self._versions: dict[str, Version] = {}
        """The version of each file in the store, from when the mirror was claimed."""
        self._made_the_folder = False
        self._warnings: dict[str, list[str]] = {}
        self._links: dict[str, tuple[str, Answer]] = {}
        self._second_links: list[tuple[str, Answer]] = []
        self._failed_models: list[str] = []
        self._has_failed_write = False
        self._require_fit_folder()

    def work(self, task: Task, stages: bool) -> MirrorWork:
        return MirrorWork(task, self.copier, stages)

    @contextlib.contextmanager
    def claimed(self, jobs: list[list[Entry]]) -> Iterator[list[Job]]:
        """Create or take over the mirror's folder, hold its marker, and yield the jobs for the workers.

        Every worker must finish before the `with` block exits.
        """
        self._make_the_folder()
        self._marker = Marker(self._folder)
        with contextlib.closing(self._marker):
            self._take_over()
            later = self._folders_of_one_job(jobs)
            try:
                with signals.allowed():
                    for folder in self._search.folders[1:]:
                        if folder not in later:
                            self._warnings[folder] = self.copier.make_folder(folder)
            except ValueError:  # a folder cannot keep its access, which a second try would not change
                self._remove_if_empty()
                raise
            try:
                yield [self._completed(job, later) for job in jobs]
            except BaseException:
                self._remove_staged_files()
                raise

    def _folders_of_one_job(self, jobs: list[list[Entry]]) -> set[str]:
        """Returns the model folders that only one job writes in. They are made late, to hide them longer."""
        lasts = [job[-1] for job in jobs]
        shared = set(map(os.path.dirname, self._search.folders + [entry.path for entry in lasts]))
        models = {entry.path for entry in lasts if entry.graph is not None and not entry.link}
        return models - shared - {self._store}

    def _completed(self, entries: list[Entry], folders: set[str]) -> Job:
        last = entries[-1]
        files = last.model.files if last.model and not last.link else ()
        versions = {path: self._versions[path] for path in files}
        return Job(entries, last.path if last.path in folders else None, versions)

    def _remove_staged_files(self) -> None:
        """Remove what workers that died or were cancelled have left."""
        for folder in self._folders:
            for path in staging.staged_in(self.copier.place_of(folder)):
                with contextlib.suppress(OSError):
                    staging.remove(path)

    def accept(self, entry: Entry, answer: Answer) -> Answer | None:
        """Records an answer, and returns what to report, or None for a link that `finish` will report."""
        result = answer.result
        if answer.staged:
            try:
                result.warnings.extend(self.copier.complete(entry, answer.staged))
            except OSError as error:
                self.copier.leave_out(entry, keeps_copies=True)
                answer = results.failed(entry.path, error)
        if self.copier.is_failed_write(answer.result.error):
            self._has_failed_write = True
        elif result.error and entry.graph is not None and not entry.link:
            self._failed_models.append(entry.path)
        if entry.same_as and is_carried(entry):
            self._second_links.append((entry.same_as, answer))
            return None
        is_skipped_link = result.skipped and entry.is_link and is_carried(entry) and result.path == entry.path
        if is_skipped_link and (target := self.copier.link_target(entry.path)):
            self._links[entry.path] = target, answer
            return None
        result.warnings.extend(self._warnings.pop(result.path, ()))
        return answer

    def finish(self) -> Iterator[Answer]:
        """Make the links and remove the marker. Yields the answers for links, and for the mirror itself."""
        self._remove_staged_files()
        for path in reversed(self._failed_models):
            with contextlib.suppress(OSError):  # it holds other files, or the marker
                os.rmdir(self.copier.place_of(path))
        yield from self._copy_for_second_links()
        yield from self._make_links()
        yield from links_to_outside(self._search)
        for path, warnings in self._warnings.items():
            if warnings:
                yield Answer(results.Result(path, None, None, "this is a folder.", warnings), False, True)
        if self._has_failed_write:
            yield unfinished(self._folder)
        elif not self._remove_if_empty():
            self._close()

    def _require_fit_folder(self) -> None:
        folder = self._folder
        if not folder:
            raise ValueError("the path of the output is empty")
        if is_within(os.path.realpath(folder), self.copier.real_store):
            raise ValueError(f"{folder}: the output must be outside {self._store}.")
        if not os.path.lexists(folder):
            return
        if not os.path.isdir(folder):
            raise not_empty(self._folder)
        if (names := os.listdir(folder)) and file_names.UNFINISHED not in names:
            raise not_empty(self._folder)
        if Access(folder).admits_more_than(Access(self._store)):
            raise ValueError(
                f"{folder}: this folder is open to users who cannot enter {self._store}. "
                "Name a new folder, which gets the access of the store."
            )

    def _make_the_folder(self) -> None:
        try:
            os.mkdir(self._folder, 0o700)
        except FileExistsError:
            self._require_fit_folder()
            return
        self._made_the_folder = True
        try:
            self._warnings[self._store] = self.copier.make_folder(self._store)
        except (OSError, ValueError):
            with contextlib.suppress(OSError):
                os.rmdir(self._folder)
            raise

    def _take_over(self) -> None:
        """Remove what an earlier run has left and this one cannot use, and record the store as it is now."""
        earlier = self._marker.read()
        if earlier is None and os.listdir(self._folder) != [file_names.UNFINISHED]:
            if not os.path.getsize(self._marker.path):  # another run finished just before we made it
                self._marker.remove()
            raise not_empty(self._folder)
        if earlier:
            require_same_store(earlier, self.copier.real_store, self._folder)
        for entry in self._entries:
            for path in entry.model.files if entry.model else [entry.path]:
                self._versions[path] = version_of(path)
        relative = self.copier.relative
        files = {relative(path): version for path, version in self._versions.items()}
        folders: dict[str, Version] = {relative(folder): [] for folder in self._folders}
        if earlier:
            rewritten = set(map(relative, resuming.rewritten_files(self._entries)))
            copies = {name: version for name, version in files.items() if name not in rewritten}
            resuming.remove_outdated(self.copier, earlier.listing, folders, copies)
            self._made_the_folder = earlier.made_the_folder
            if self._made_the_folder:
                self._warnings[self._store] = self.copier.make_folder(self._store)
        record = Record(self.copier.real_store, self._made_the_folder, files | folders)
        if record != earlier:
            self._marker.write(record)

    def _copy_for_second_links(self) -> Iterator[Answer]:
        """Two links may lead to one graph. The first has become a rewritten file, and the second a copy."""
        for first, answer in self._second_links:
            path, result = answer.result.path, self.copier.place_of(first)
            if first in self._links and (target := self.copier.link_target(path)):  # it was no graph
                self._links[path] = target, answer
            elif not os.path.isfile(result):
                answer.result.warnings.append(_LINK_LEFT_OUT)
                yield answer
            else:
                try:
                    answer.result.warnings.extend(self.copier.copy_result(first, path))
                    yield answer._replace(is_copied=True)
                except (OSError, ValueError) as error:
                    self._has_failed_write |= self.copier.is_failed_write(error)
                    yield results.failed(path, error, is_model=False)

    def _make_links(self) -> Iterator[Answer]:
        answers = {}
        for path, (target, answer) in self._links.items():
            try:
                os.symlink(target, self.copier.place_of(path), os.path.isdir(path))
                answers[path] = answer._replace(is_copied=True)
            except OSError as error:
                self._has_failed_write = True
                unmade = OSError(error.errno, error.strerror, self.copier.place_of(path))
                answers[path] = results.failed(path, unmade, is_model=False)
        # One link may lead through another, so they are judged only once all are there.
        for path, answer in answers.items():
            if answer.is_copied and os.path.exists(path) and not os.path.exists(self.copier.place_of(path)):
                os.remove(self.copier.place_of(path))
                answer.result.warnings.append(_LINK_LEFT_OUT)
                answers[path] = answer._replace(is_copied=False)
        return iter(answers.values())

    def _close(self) -> None:
        models = {entry.path for entry in self._entries if entry.graph}  # their workers have flushed these
        for folder in self._search.folders:
            if folder not in models and os.path.isdir(self.copier.place_of(folder)):
                staging.flush_folder(self.copier.place_of(folder))
        staging.flush_folder(os.path.dirname(os.path.realpath(self._folder)))
        for folder in reversed(self._folders[1:]):
            self.copier.close_folder(folder)
        self._marker.remove()
        if self._made_the_folder:
            self.copier.close_folder(self._store)

    def _remove_if_empty(self) -> bool:
        """If the mirror has no file, leave its folder as it was before the first run."""
        if any(not item.is_dir(follow_symlinks=False) for _, item in resuming.contents(self._folder)):
            return False
        for name in os.listdir(self._folder):
            if name != file_names.UNFINISHED:
                staging.remove(os.path.join(self._folder, name))
        self._marker.remove()
        if self._made_the_folder:
            os.rmdir(self._folder)
        return True


def is_carried(entry: Entry) -> bool:
    """Whether a mirror is to have the entry."""
    return entry.kind in (Kind.MODEL, Kind.OTHER) and not entry.link


def not_empty(folder: str) -> ValueError:
    return ValueError(f"{folder}: a mirror needs a new or empty folder, or one that it has begun.")


def require_same_store(earlier: Record, real_store: str, folder: str) -> None:
    if earlier.store != real_store:
        raise ValueError(f"{folder}: this is an unfinished mirror of another store, {earlier.store}.")


def links_to_outside(search: Search) -> Iterator[Answer]:
    """Yields an error for each link to an outside folder, unless it has been reported as a model."""
    models = {entry.path for entry in search.entries}
    for link in search.links:
        if not link.link and link.path not in models:
            yield results.failed(link.path, outside_the_store(link.path, link.path), is_model=False)


def unfinished(folder: str, cause: str = "a write failed") -> Answer:
    problem = f"the mirror is unfinished, because {cause}. To finish it, repeat this run."
    return results.failed(folder, GraphError(f"{folder}: {problem}"), is_model=False)
