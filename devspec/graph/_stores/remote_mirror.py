"""Writes a mirror whose store, whose folder or both are a URL.

It keeps the promises of `mirror`, but has no links and no access to carry over. The function writes each
graph into a private local folder. Only then are the model's files copied, and its graph goes last. A copy
appears whole or not at all, so an executor may do a job twice.
"""

import contextlib
import errno
import functools
import json
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from devspec._system import signals
from devspec.graph._errors import ChangedError, GraphError, collected_warnings, located
from devspec.graph._storage import file_names, foreign, remote, staging, transfer, urls
from devspec.graph._storage.listing import Listing
from devspec.graph._storage.origin import StoredModel
from devspec.graph._storage.remote import Object
from devspec.graph._stores import checkpoint_state, copier, marker, mirror, mirror_work, results, resuming
from devspec.graph._stores.entries import Entry, replaced_file, with_ancestors
from devspec.graph._stores.marker import Record, Version
from devspec.graph._stores.results import Answer
from devspec.graph._stores.search import Search
from devspec.graph._stores.work import Task

_NO_LINKS = "this is a link, which a bucket cannot hold, so it is left out"
_MODEL_LEFT_OUT = (
    "this link leads to a model, and a bucket cannot hold a link. Replace it with a copy of what it leads "
    "to, or leave it out with --exclude."
)


class _Job(NamedTuple):
    """Entries that one worker takes. Of several, the last is the model that the others lie beside."""

    entries: list[Entry]
    versions: dict[str, Version]
    """The version of each of their files when the store was listed."""
    kept: frozenset[str]
    """The files that an earlier run has copied."""


class _RemoteMarker:
    """The marker of a mirror at a URL. It has no lock."""

    def __init__(self, folder: str, present: dict[str, Object]) -> None:
        self.path, self._found = urls.join(folder, file_names.UNFINISHED), present.get(file_names.UNFINISHED)

    def read(self) -> Record | None:
        return marker.last_record(self._found.read().splitlines()) if self._found else None

    def write(self, record: Record) -> None:
        transfer.put(json.dumps(record._asdict()).encode(), self.path)

    def remove(self) -> None:
        remote.remove(self.path)

    def close(self) -> None:
        pass


class RemoteMirror:
    """The main process's part of writing the mirror. Its methods are those of `Mirror`."""

    def __init__(self, search: Search, folder: str) -> None:
        self._search, self._folder, self._store = search, folder, search.roots[0].path
        search.require_listed()
        self._tree, self._is_upload = search.trees[0], urls.is_url(folder)
        if not self._tree.isdir(self._store):
            raise GraphError(
                located(self._store, "only a folder can be mirrored. For one file, leave out -r.")
            )
        if not folder:
            raise ValueError("the path of the output is empty")
        if self._is_upload and urls.is_url(self._store) and remote.is_within(folder, self._store):
            if remote.is_within(self._store, folder):
                raise urls.in_place_refusal(folder)
            raise ValueError(f"{folder}: the output must be outside {self._store}.")
        self._real_store = self._tree.realpath(self._store)
        self._entries = [entry for entry in search.entries if mirror.is_carried(entry)]
        self._versions = {path: self._version(path) for entry in self._entries for path in _files_of(entry)}
        self._present = remote.objects_under(folder) if self._is_upload else {}
        self._made_the_folder = self._has_warned = False
        self._why_unfinished = ""
        self._time = time.time_ns()
        if self._is_upload:
            names = set(self._present) - {"/"}
        elif os.path.isdir(folder):
            names = set(os.listdir(folder))
        else:
            names = {""} if os.path.lexists(folder) else set()
        if names and file_names.UNFINISHED not in names:
            raise mirror.not_empty(folder)

    def _version(self, path: str) -> Version:
        if isinstance(self._tree, Listing):
            return list(self._tree.object(path)[1:])
        return marker.version_of(path)

    def work(self, task: Task, stages: bool) -> "_Work":
        return _Work(task, self._store, self._real_store, self._folder, self._time)

    @contextlib.contextmanager
    def claimed(self, jobs: list[list[Entry]]) -> Iterator[list[_Job]]:
        if not self._is_upload:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._folder)
                self._made_the_folder = True
        self._marker = (
            _RemoteMarker(self._folder, self._present) if self._is_upload else marker.Marker(self._folder)
        )
        with contextlib.closing(self._marker):
            with signals.allowed():
                kept = self._take_over()
                self._make_folders(self._search.folders[1:])
            yield [self._job(entries, kept) for entries in jobs]

    def _job(self, entries: list[Entry], kept: set[str]) -> _Job:
        paths = [path for entry in entries if mirror.is_carried(entry) for path in _files_of(entry)]
        versions = {path: self._versions[path] for path in paths}
        return _Job(entries, versions, frozenset(kept.intersection(paths)))

    def _make_folders(self, paths: list[str]) -> None:
        """Makes folders on a disk, so that it has the empty ones too. A fault is reported for their files."""
        if not self._is_upload:
            for path in paths:
                with contextlib.suppress(GraphError, OSError):
                    os.makedirs(transfer.place_in(self._folder, urls.relative(path, self._store), path))

    def _sizes(self) -> dict[str, int]:
        """Returns the size of each file that the mirror has, but for its marker."""
        if self._is_upload:
            objects = Listing(self._folder, self._present).objects
            return {name: each.size for name, each in objects.items() if name != file_names.UNFINISHED}
        return {
            name.replace(os.sep, "/"): item.stat(follow_symlinks=False).st_size
            for name, item in resuming.contents(self._folder)
            if not item.is_dir(follow_symlinks=False)
        }

    def _take_over(self) -> set[str]:
        """Removes what an earlier run has left and this one cannot use. Returns the files that are copied."""
        earlier, sizes = self._marker.read(), self._sizes()
        if earlier is None and sizes:
            raise mirror.not_empty(self._folder)
        listing = {urls.relative(path, self._store): version for path, version in self._versions.items()}
        kept = set()
        if earlier:
            mirror.require_same_store(earlier, self._real_store, self._folder)
            self._made_the_folder, self._time = earlier.made_the_folder, earlier.time_of_downloads
            rewritten = resuming.rewritten_files(self._entries)
            for name in resuming.in_order_of_removal(self._folder, sizes, earlier.listing):
                path, copy = urls.join(self._store, name), urls.join(self._folder, name)
                if (
                    path not in rewritten
                    and resuming.is_current(listing.get(name), earlier.listing.get(name), sizes[name])
                    and (self._is_upload or resuming.has_time(copy, self._time))
                ):
                    kept.add(path)
                else:
                    transfer.remove(copy)
        self._marker.write(Record(self._real_store, self._made_the_folder, listing, self._time))
        return kept

    @functools.cached_property
    def _places_of_models(self) -> set[str]:
        """The real path of each graph of a local store, and of every folder above one."""
        graphs = (replaced_file(entry) for entry in self._entries if entry.model)
        return {place for graph in graphs for place in (os.path.realpath(graph), *with_ancestors(graph))}

    def accept(self, entry: Entry, answer: Answer) -> Answer | None:
        error = answer.result.error
        if _NO_LINKS in answer.result.warnings and os.path.realpath(entry.path) in self._places_of_models:
            self._why_unfinished = "a link to a model is left out"
            return results.failed(entry.path, GraphError(located(entry.path, _MODEL_LEFT_OUT)), False)
        if _may_pass(error, self._folder):
            self._why_unfinished = "a read or a write failed"
        if not error:
            self._make_folders(list(entry.folders))
        elif entry.graph is not None and not self._is_upload:
            with contextlib.suppress(GraphError, OSError):  # it holds other files, or the marker
                place = transfer.place_in(self._folder, urls.relative(entry.path, self._store), entry.path)
                for folder, _, _ in os.walk(place, topdown=False):
                    os.rmdir(folder)
        if self._is_upload and answer.is_model and not (error or self._has_warned):
            self._has_warned = True
            answer.result.warnings.append(transfer.NEW_ACCESS)
        return answer

    def finish(self) -> Iterator[Answer]:
        yield from mirror.links_to_outside(self._search)
        if self._why_unfinished:
            yield mirror.unfinished(self._folder, self._why_unfinished)
            return
        is_empty = False
        if not self._is_upload:
            for folder, _, _ in os.walk(self._folder):
                for path in staging.staged_in(folder):  # what workers that died have left
                    staging.remove(path)
                staging.flush_folder(folder)
            is_empty = not self._sizes()
        self._marker.remove()
        if is_empty and self._made_the_folder:
            staging.remove(self._folder)


def _files_of(entry: Entry) -> tuple[str, ...]:
    return entry.model.files if entry.model else (entry.path,)


def _may_pass(error: Exception | None, folder: str) -> bool:
    """Whether an error comes from a write, a read, a change or the machine, so that a rerun may work."""
    if isinstance(error, ChangedError | ChildProcessError | MemoryError):
        return True
    if not (isinstance(error, OSError) and error.errno):
        return False
    path = error.filename
    if not isinstance(path, str) or urls.is_url(path) or path.startswith(urls.join(folder, "")):
        return True
    is_broken_link = error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR) and os.path.islink(path)
    return not is_broken_link


class _Work(NamedTuple):
    """The mirror's task as a worker gets it."""

    task: Task
    store: str
    real_store: str
    mirror: str
    time_of_downloads: int

    def do(self, job: _Job) -> list[list[Answer]]:
        """Returns the answers for each entry, as `Task.do` does."""
        *beside, entry = job.entries
        copies: dict[str, Answer] = {}
        with signals.allowed():
            if entry.model is None:
                answers = [self._other(entry, job)]
            elif entry.link:
                answers = mirror_work.behind_link(self.task, entry, entry.link)
            elif entry.is_archive:
                copy = functools.partial(self._copied, job=job)
                answers = mirror_work.archive_answers(self.task, entry, self._place_of, copy)
            else:
                (answer,) = self.task.each_model(entry, lambda model: self._write(model, job, copies))
                answers = [answer if answer.is_model else self._copied(answer, job)]
            error = next((answer.result.error for answer in answers if answer.result.error), None)
            if error and entry.model and not entry.link:
                descriptions = [it.path for it in beside if it.path.endswith(file_names.MODEL_DESCRIPTIONS)]
                paths = copier.written_files(entry)[::-1]
                # After a change, a copy may be of another version than the one that the marker records.
                if isinstance(error, ChangedError) or not _may_pass(error, self.mirror):
                    paths += [*entry.model.files, *descriptions]
                    copies |= {path: results.skipped(path, mirror_work.LEFT_OUT) for path in descriptions}
                self._leave_out(paths)
            return [*([copies.get(each.path) or self._other(each, job)] for each in beside), answers]

    def _write(self, model: StoredModel, job: _Job, copies: dict[str, Answer]) -> Any:
        """Calls the function, and copies the model. `copies` gets the answers for the files beside it."""
        *beside, entry = job.entries
        warnings = collected_warnings.get()
        assert warnings is not None
        if entry.graph == "":
            raise GraphError(located(entry.path, foreign.LOST_GRAPH))
        if entry.error:
            raise entry.error
        places = {path: self._place_of(path) for path in model.files}
        *fingerprints, graph = written = copier.written_files(entry)
        # A user's function may read what it has written, but devspec's own need not fetch an unchanged graph.
        function = getattr(self.task.function, "func", None)
        is_ours = str(getattr(function, "__module__", "")).startswith("devspec.graph.")
        with tempfile.TemporaryDirectory(prefix="devspec-") as staged:
            result = os.path.join(staged, os.path.basename(graph))
            place = staged if entry.graph else result
            value = self.task.call(model._replace(place=place, is_copied_if_unchanged=is_ours), place)
            is_written = os.path.exists(result)
            if not (is_written or is_ours):
                warnings.append(copier.UNWRITTEN)
            copies.update((each.path, self._other(each, job)) for each in beside)
            others = [path for path in model.files if path not in written]
            for path in sorted(others, key=lambda path: os.path.basename(path) in file_names.MODEL_FILES):
                warnings += self._copy(path, job)
            for path in filter(places.__contains__, fingerprints):
                if os.path.exists(new := os.path.join(staged, file_names.FINGERPRINT)):
                    transfer.put(new, places[path])
                else:
                    updated = transfer.updated_fingerprint(_file(path, job)) if is_written else None
                    transfer.put(_file(path, job) if updated is None else updated, places[path])
            for path in model.files:
                _require_unchanged(path, job)
            transfer.put(result if is_written else _file(graph, job), places[graph])
            if not is_written:
                _require_unchanged(graph, job)
            signals.postpone()
        return value

    def _place_of(self, path: str) -> str:
        return transfer.place_in(self.mirror, urls.relative(path, self.store), path)

    def _copy(self, path: str, job: _Job) -> list[str]:
        """Copies a file unless an earlier run has, and returns warnings."""
        file, place = _file(path, job), self._place_of(path)
        if isinstance(file, str):
            changed = checkpoint_state.with_relative_paths(file, self.real_store)
        else:
            changed = checkpoint_state.with_relative_urls(file, self.store)
        if changed is not None:
            transfer.put(changed, place)
            return [copier.RELATIVE]
        if path not in job.kept:
            transfer.put(file, place)
            if not urls.is_url(place):
                with contextlib.suppress(OSError):  # on a share, a new file may belong to someone else
                    os.utime(place, ns=(self.time_of_downloads, self.time_of_downloads))
        return []

    def _other(self, entry: Entry, job: _Job) -> Answer:
        answer = results.skipped(entry.path, entry.reason)
        if entry.same_as:
            answer.result.warnings.append(_NO_LINKS)
            return answer
        return self._copied(answer, job)

    def _copied(self, answer: Answer, job: _Job) -> Answer:
        """Copies a file that is no model."""
        path, warnings = answer.result.path, answer.result.warnings
        try:
            if not urls.is_url(path):
                is_inner_link = copier.Copier(self.store, self.real_store, self.mirror).link_target(path)
                if warning := _NO_LINKS if is_inner_link else mirror_work.why_left_out(path):
                    warnings.append(warning)
                    return answer
            warnings += self._copy(path, job)
            _require_unchanged(path, job)
        except (OSError, ValueError) as error:
            self._leave_out([path])
            return results.failed(path, error, is_model=False)
        return answer._replace(is_copied=True)

    def _leave_out(self, paths: list[str]) -> None:
        with contextlib.suppress(OSError):  # if a graph cannot be removed, its files must stay too
            for path in paths:
                with contextlib.suppress(GraphError):  # a name that was refused
                    transfer.remove(self._place_of(path))


def _file(path: str, job: _Job) -> transfer.File:
    if not urls.is_url(path):
        return path
    size, version = job.versions[path]
    return Object(path, int(size), str(version))


def _require_unchanged(path: str, job: _Job) -> None:
    if isinstance(file := _file(path, job), Object):
        file.require_unchanged()
    else:
        mirror_work.require_unchanged({path: job.versions[path]})
