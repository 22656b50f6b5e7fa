"""Runs a task on every model under some roots, and reports on every file, in order."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from devspec._system import signals
from devspec.graph._errors import GraphError
from devspec.graph._storage import staging, urls
from devspec.graph._storage.identify import format_words
from devspec.graph._stores import jobs, results
from devspec.graph._stores.entries import Entry, Kind, replaced_file, with_excluded_sharers
from devspec.graph._stores.results import Answer
from devspec.graph._stores.search import Root, Search, real_models
from devspec.graph._stores.work import Mode, Task

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from devspec.graph._stores.mirror import Mirror
    from devspec.graph._stores.remote_mirror import RemoteMirror

_ENDED = "ended without an answer, as when it exits or runs out of memory"


class Run:
    """One run. `workers` is a number of processes, an executor, or None for as many processes as will help.

    `done` of `total` models have been reported. An archive counts as one, and a file leaves the total when it
    turns out to be no model.
    """

    def __init__(self, task: Task, roots: list[Root], workers: "int | Executor | None") -> None:
        format_words(task.format)  # one error for a bad format, however many models there are
        is_mirror = task.mode is Mode.MIRROR
        remote = [root.path for root in roots if urls.is_url(root.path)]
        if remote and task.mode is Mode.IN_PLACE:
            raise urls.in_place_refusal(remote[0])
        search = Search(
            roots,
            task.exclude,
            rewrites=task.mode is not Mode.READ,
            reads_logs=task.reads_logs,
            lists_files=is_mirror or not task.identifies,  # a user's function may ask for a model's files
            output=task.output if is_mirror else None,
        )
        self._task, self._search, self._workers = task, search, workers
        self._entries = search.entries
        self.done, self.total = 0, sum(entry.model is not None for entry in self._entries)
        self._without_model = {at: root.path for at, root in enumerate(roots) if not root.may_be_other}
        self._mirror: Mirror | RemoteMirror | None = None
        if is_mirror and (remote or urls.is_url(task.output)):
            from devspec.graph._stores import remote_mirror

            self._mirror = remote_mirror.RemoteMirror(search, task.output)
        elif is_mirror:
            from devspec.graph._stores import mirror  # which a run on one model never needs

            self._mirror = mirror.Mirror(search, task.output)
        self._groups: list[list[int]] = []
        """The positions of the entries of each job."""
        self._waiting: dict[int, list[Answer] | None] = {}
        """Maps the index of each unreported entry to its answers, or to None until its job is done."""
        self._reported = 0

    def start(self, report: Callable[[list[Answer]], None]) -> None:
        """Call `report` with the answers of each entry, and then with each answer that ends a mirror.

        If a signal stops the run, every model that was changed is reported first.
        """
        self._report = report
        with signals.allowed():
            if self._mirror and not any(
                any(real_models(entry, self._task.format)) for entry in self._entries
            ):
                # No mirror is begun. The files are only read, to report why each is no model.
                self._mirror = None
                self._task = self._task._replace(function=repr, mode=Mode.READ, output=None, identifies=False)
            self._remove_abandoned_files()
            if self._task.mode is Mode.IN_PLACE:
                self._entries = with_excluded_sharers(self._entries)
            self._groups = jobs.groups(self._entries, self._task.mode)
        self._waiting = {at: None for group in self._groups for at in group}
        planned = [[self._entries[at] for at in group] for group in self._groups]
        if self._mirror is None:
            self._do(self._task.do, planned)
            return
        has_executor = not isinstance(self._workers, int | None)
        with self._mirror.claimed(planned) as completed:
            self._do(self._mirror.work(self._task, stages=has_executor).do, completed)
            for answer in list(self._mirror.finish()):
                report([answer])

    def require_listed(self) -> None:
        self._search.require_listed()

    def roots_without_a_model(self) -> list[Answer]:
        """Returns an error for each path that had to hold a model, and did not."""
        paths = dict.fromkeys(self._without_model.values())
        return [results.failed(path, GraphError(f"no model is found in {path}.")) for path in paths]

    def _remove_abandoned_files(self) -> None:
        """Remove what killed runs have left where this one will write."""
        folders = set()
        if self._task.mode is Mode.OUTPUT and isinstance(self._task.output, str):
            if not urls.is_url(self._task.output):
                folders.add(os.path.dirname(os.path.realpath(self._task.output)))
        elif self._task.mode is Mode.IN_PLACE:
            self._entries = [entry for entry in self._entries if not _remove_if_abandoned(entry)]
            # The search has not listed the folder of a model that is named, or that is a link.
            for entry in self._entries:
                if entry.model and not entry.link and (entry.is_link or entry.is_named):
                    folders.add(os.path.dirname(replaced_file(entry)))
        for folder in folders:
            for path in staging.staged_in(folder):
                staging.remove_if_abandoned(path)

    def _do(self, work: Callable[[Any], list[list[Answer]]], planned: list[Any]) -> None:
        workers, threads = self._workers, 0
        if isinstance(workers, int | None):
            threads = jobs.thread_count(self._task, self._search, len(planned), workers)
            workers = threads or jobs.process_count(self._task, self._search, len(planned), workers)
        try:
            if workers == 1:
                for number, job in enumerate(planned):
                    self._take(number, work(job))
            else:
                from devspec.graph._stores import workers as parallel  # slow to import

                if threads:
                    parallel.run_on_threads(threads, work, planned, self._take, self._task.writes)
                else:
                    parallel.run(workers, work, planned, self._take, self._task.writes)
            self._report_in_order()
            signals.check()
        except signals.STOPS:
            for at, answers in sorted(self._waiting.items()):
                if answers:
                    with contextlib.suppress(Exception):  # an error must not hide the signal
                        self._report_entry(self._entries[at], answers)
            raise

    def _take(self, number: int, answers: list[list[Answer]] | Exception | None) -> None:
        if not isinstance(answers, list):
            answers = [[_lost(self._entries[at], answers)] for at in self._groups[number]]
        self._waiting.update(zip(self._groups[number], answers, strict=True))
        self._report_in_order()

    def _report_in_order(self) -> None:
        """Report up to the first entry that still waits for its job."""
        while self._reported < len(self._entries):
            at, entry = self._reported, self._entries[self._reported]
            if at in self._waiting and self._waiting[at] is None:
                return
            self._reported += 1
            self._report_entry(entry, self._waiting.pop(at, None) or [_without_job(entry)])

    def _report_entry(self, entry: Entry, answers: list[Answer]) -> None:
        if any(answer.is_model for answer in answers):
            for root in entry.roots:
                self._without_model.pop(root, None)
            if entry.model:
                self.done += 1
        elif entry.model:
            self.total -= 1
        if mirror := self._mirror:
            answers = [accepted for answer in answers if (accepted := mirror.accept(entry, answer))]
        self._report(answers)


def _remove_if_abandoned(entry: Entry) -> bool:
    return entry.kind is Kind.STAGED and not entry.link and staging.remove_if_abandoned(entry.path)


def _without_job(entry: Entry) -> Answer:
    if entry.error:
        return results.failed(entry.path, entry.error)
    return results.skipped(entry.path, entry.reason)


def _lost(entry: Entry, error: Exception | None) -> Answer:
    """The answer for an entry whose worker gave none."""
    cause = f"failed with {error!r}" if error else _ENDED
    lost = ChildProcessError(f"{entry.path}: its worker {cause}. Run it again.")
    return results.failed(entry.path, lost, is_model=entry.model is not None)
