"""Runs a command on each of its models: the ones that are named, and those in folders and archives."""

import argparse
import contextlib
import functools
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from devspec import _signals
from devspec.cli import _streams, _terminal
from devspec.cli._output import Output
from devspec.graph import NotAGraphError, _stores
from devspec.graph._errors import GraphWarning

Work = Callable[[Any], Any]
"""Takes a source. It and its result must pickle."""

_JOBS_FOR_A_WORKER = 32
"""By default a worker is started only for so many jobs, which repay its start."""
_MOST_WORKERS_BY_DEFAULT = 8
_WRITERS_FOR_A_CPU = 4
"""A worker that writes mostly waits for the disk to flush. With more of them, those waits overlap."""
_LINK_LEFT_OUT = "a search follows no link to a folder, so this was not read. Name it as a MODEL of its own."


class Command:
    """What a command does with each model's result, and once they have all come."""

    rewrites = False
    writes = False
    """Whether a command that rewrites is no dry run."""
    conditions = ""
    """What the counts hold for."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.output = arguments, Output(arguments)

    def take(self, model: str, result: Any) -> None:
        """Set the status, and only then print."""
        raise NotImplementedError

    def finish(self) -> None:
        """Print what is about all models."""

    def counts(self) -> list[str]:
        """The command's own, for the summary of many models."""
        raise NotImplementedError

    def give_advice(self) -> None:
        """Print what to do next, which comes last."""

    def raise_status(self, status: int) -> None:
        self.arguments.status = max(self.arguments.status, status)


class _Job(NamedTuple):
    path: str
    was_searched: bool
    arguments: set[str]
    """Those that lead to it."""
    error: OSError | None = None


class _Attempt(NamedTuple):
    model: str
    result: Any = None
    error: str | None = None
    is_skipped: bool = False
    warnings: tuple[str, ...] = ()


def run(command: Command, work: Work, mirror: _stores.Mirror | None = None) -> None:
    """With a `mirror`, `work` writes each model into it, and the other files are copied afterwards."""
    arguments = command.arguments
    if arguments.jobs is not None and arguments.jobs < 1:
        raise ValueError(f"-j must be 1 or more, not {arguments.jobs}")
    _stores.format_words(arguments.format)
    if mirror:
        jobs = [_Job(path, True, set(arguments.models), error) for path, error, _ in mirror.candidates]
    else:
        jobs = _jobs(command)
    without_model = {} if arguments.skip_other_files else dict.fromkeys(arguments.models, True)
    tally: Counter[str] = Counter()
    skipped = []
    with _signals.unwinding(), contextlib.ExitStack() as stack:
        stack.enter_context(_ending_promptly(command.output))
        if mirror:  # before the workers, so that it closes once they have ended
            stack.enter_context(mirror.opened())
        results = _results(command, work, jobs, stack)
        meter = _terminal.Meter(0 if arguments.quiet else len(jobs))
        stack.callback(meter.wipe)
        for job, outcomes in zip(jobs, results, strict=True):
            meter.wipe()
            if all(outcome.is_skipped for outcome in outcomes):
                skipped.append(job.path)
            else:
                without_model |= dict.fromkeys(job.arguments, False)
            command.output.is_many |= len(outcomes) > 1
            for outcome in outcomes:
                # A reader that has left must not hide the verdict on the models that follow.
                with contextlib.suppress(_streams.OutputClosedError):
                    _report(command, outcome, tally)
            meter.advance()
        meter.wipe()
        if mirror and len(skipped) < len(jobs):
            _complete(command, mirror, skipped, tally)
        _summarize(command, tally, [path for path, is_without in without_model.items() if is_without])


@contextlib.contextmanager
def _ending_promptly(output: Output) -> Iterator[None]:
    """A run that is stopped still tells what it has done, but waits for no reader."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        _streams.drop_stalled()
        with contextlib.suppress(_streams.OutputError):  # which must not take the place of the signal
            output.print_warnings()
            output.print_models()
        raise


def _results(
    command: Command, work: Work, jobs: list[_Job], stack: contextlib.ExitStack
) -> Iterator[list[_Attempt]]:
    arguments = command.arguments
    doing = functools.partial(_do, work, command.rewrites)
    if len(jobs) == 1:
        with _terminal.progress(f"reading {jobs[0].path}", not arguments.quiet):
            return iter([doing(jobs[0])])
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    useful = cpus * _WRITERS_FOR_A_CPU if command.writes else cpus
    count = arguments.jobs or min(useful, _MOST_WORKERS_BY_DEFAULT, len(jobs) // _JOBS_FOR_A_WORKER)
    if count <= 1 or _needs_one_process(command, jobs):
        return map(doing, jobs)
    from devspec.cli import _workers  # slow to import

    pool = _workers.WorkerPool(doing, count, _lost, writes=command.writes)
    stack.callback(pool.close)
    return pool.results(jobs)


def _needs_one_process(command: Command, jobs: list[_Job]) -> bool:
    # A worker that is not forked has none of this process's descriptors.
    if any(path == "-" or _stores.is_stream(path) for path in command.arguments.models):
        return True
    # Windows replaces no file that a worker has open by another of its links.
    return sys.platform == "win32" and command.rewrites and _stores.share_a_file([job.path for job in jobs])


def _jobs(command: Command) -> list[_Job]:
    arguments, jobs = command.arguments, []
    for path in arguments.models:
        if not (arguments.recursive and path != "-" and os.path.isdir(path)):
            jobs.append(_Job(path, arguments.skip_other_files and not _stores.is_stream(path), {path}))
            continue
        for found, error, is_left_out in _stores.candidates(path, follow_links=not command.rewrites):
            if is_left_out:
                command.output.remark(found, "warning", _LINK_LEFT_OUT)
            else:
                jobs.append(_Job(found, True, {path}, error))
    if len(jobs) == 1 or not (command.rewrites or arguments.recursive):
        return jobs
    kept = _stores.representatives([job.path for job in jobs], command.rewrites)
    for job, at in zip(jobs, kept, strict=True):
        jobs[at].arguments.update(job.arguments)
        if not job.was_searched:  # a file that is named is never skipped, even if a search finds it too
            jobs[at] = jobs[at]._replace(was_searched=False)
    return [jobs[at] for at in sorted(set(kept))]


def _do(work: Work, rewrites: bool, job: _Job) -> list[_Attempt]:
    """This may run in a worker, so it prints nothing."""

    def attempt(model: str, source: Any, was_searched: bool) -> _Attempt:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)  # whatever filters the environment has set
            try:
                is_found_path = was_searched and isinstance(source, str)
                outcome = _Attempt(model, work(_stores.FoundPath(source) if is_found_path else source))
            except _streams.OutputError:  # this is about the whole run
                raise
            except Exception as error:
                outcome = _failure(model, error, was_searched)
        return outcome._replace(warnings=tuple(_brief(warning.message) for warning in caught))

    if job.error:
        return [_failure(job.path, job.error, True)]
    if job.path == "-":
        return [
            attempt("-", sys.stdin.buffer, False)
            if sys.stdin
            else _Attempt("-", error="standard input is closed")
        ]
    if rewrites:
        is_skipped = job.was_searched and _stores.is_read_only(job.path)
        return [
            _Attempt(job.path, is_skipped=True)
            if is_skipped
            else attempt(job.path, job.path, job.was_searched)
        ]
    try:
        found = [
            attempt(model, source, job.was_searched or source is not job.path)
            for model, source in _stores.sources_at(job.path)
        ]
    except Exception as error:
        return [_failure(job.path, error, job.was_searched)]
    return sorted(found, key=lambda outcome: outcome.model)


def _brief(warning: Warning | str) -> str:
    return warning.brief if isinstance(warning, GraphWarning) else str(warning)


def _failure(model: str, error: Exception, was_searched: bool) -> _Attempt:
    if was_searched and isinstance(error, NotAGraphError):
        return _Attempt(model, is_skipped=True)
    message = _terminal.describe(error)
    return _Attempt(
        model, error=message if isinstance(error, ValueError | OSError) else f"{model}: {message}"
    )


def _lost(job: _Job) -> list[_Attempt]:
    cause = "its worker ended without an answer, perhaps for lack of memory. Run the command again."
    return [_Attempt(job.path, error=f"{job.path}: {cause}")]


def _report(command: Command, outcome: _Attempt, tally: Counter[str]) -> None:
    for warning in outcome.warnings:
        command.output.remark(outcome.model, "warning", warning)
    tally["skipped" if outcome.is_skipped else "read" if outcome.error is None else "failed"] += 1
    if outcome.error is not None:
        command.raise_status(2)
        command.output.error(outcome.model, outcome.error)
    elif not outcome.is_skipped:
        command.take(outcome.model, outcome.result)


def _complete(command: Command, mirror: _stores.Mirror, skipped: list[str], tally: Counter[str]) -> None:
    with _terminal.progress("copying the other files", not command.arguments.quiet):
        remarks = list(mirror.complete(skipped))
    for path, remark in remarks:
        if not isinstance(remark, Exception):
            command.output.remark(path, "warning", remark.text)
            continue
        tally["not copied"] += 1
        command.raise_status(2)
        with contextlib.suppress(_streams.OutputClosedError):
            command.output.error(path, _terminal.describe(remark))
    tally["skipped"], tally["copied"] = 0, mirror.copied


def _other_files(tally: Counter[str]) -> str:
    """What became of the files that are no models. Each sentence starts with a space."""
    verbs = {"skipped": "Skipped", "copied": "Copied", "not copied": "Could not copy"}
    return "".join(
        f" {verb} {_terminal.counted(tally[key], 'other file')}." for key, verb in verbs.items() if tally[key]
    )


def _summarize(command: Command, tally: Counter[str], without_model: list[str]) -> None:
    output = command.output
    others = _other_files(tally)
    is_empty = not tally["read"] + tally["failed"]
    why = others if is_empty else ""
    if why and command.rewrites:
        why += " Archives and event files are not rewritten."
    for path in without_model:
        _report(command, _Attempt(path, error=f"no model is found in {path}.{why}"), tally)
    if without_model and is_empty:
        output.print_warnings()
        return
    output.print_models()
    command.finish()
    output.print_remarks()
    counts = command.counts()
    if tally["failed"]:
        counts.append(f"{tally['failed']:,} with errors")
    models = _terminal.counted(tally["read"] + tally["failed"], "model")
    # Under JSON, each named model has had its line.
    if others or (output.is_many and (output.format != "json" or command.arguments.recursive)):
        output.summary(f"{models}: {', '.join(counts)}{command.conditions}.{others}", "bold")
    command.give_advice()
