"""Runs jobs on several processes, and gives their results in order.

Reading a small model is mostly Python, which threads would not speed up. A worker has a pipe of its own. It
gets a batch of jobs, and answers each as it is done. Workers share no queue and no lock, so one that dies
loses only the job that it was on, and holds up nobody.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from devspec import _signals

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_Pipe = Any
"""An end of a `multiprocessing.Pipe`, whose class depends on the platform."""

_MOST_WORKERS = 61
"""Windows can wait for no more pipes at once."""
_LARGEST_BATCH = 16
_BATCHES_AHEAD = 4
"""Batches that are handed out for each worker. It bounds the results that wait for an earlier one."""


class WorkerPool(Generic[_Job, _Result]):
    """`if_lost` gives the result of a job whose worker died. `writes` is for work that writes files."""

    def __init__(
        self, work: Callable[[_Job], _Result], size: int, if_lost: Callable[[_Job], _Result], writes: bool
    ) -> None:
        self._work, self._size = work, min(size, _MOST_WORKERS)
        self._if_lost, self._writes = if_lost, writes
        self._processes: dict[_Pipe, BaseProcess] = {}
        self._busy: dict[_Pipe, deque[int]] = {}
        """The numbers of the jobs that each worker has yet to answer."""
        self._waiting: deque[int] = deque()
        """The numbers of the jobs that no worker has, in order."""
        self._stack = contextlib.ExitStack()
        self._alarm = self._stack.enter_context(_signals.alarm())

    def results(self, jobs: list[_Job]) -> Iterator[_Result]:
        """If no process can be started, the work is done in this one."""
        done: dict[int, _Result] = {}
        self._waiting = deque(range(len(jobs)))
        for due in range(len(jobs)):
            while due not in done:
                self._hand_out(jobs, due)
                if self._busy:
                    done |= self._receive(jobs)
                else:
                    done[due] = self._work(jobs[self._waiting.popleft()])
            yield done.pop(due)

    def close(self) -> None:
        """On Windows, where `terminate` would allow no clean-up, a worker that writes finishes its job."""
        with _signals.held(), self._stack:
            for pipe, process in self._processes.items():
                pipe.close()
                if not (self._writes and sys.platform == "win32"):
                    process.terminate()
        for process in self._processes.values():
            process.join()

    def _hand_out(self, jobs: list[_Job], due: int) -> None:
        """Give each idle worker a batch. Batches shrink towards the end, so that all end together."""
        batches = _BATCHES_AHEAD * max(self._size, 1)
        # A run that is stopped loses the results that wait. If files are written, few may go unreported.
        largest = 1 if self._writes else _LARGEST_BATCH
        size = max(1, min(largest, (len(jobs) - due) // batches))
        while self._waiting and self._waiting[0] < due + batches * size and (pipe := self._idle()):
            self._busy[pipe] = deque(self._waiting.popleft() for _ in range(min(size, len(self._waiting))))
            with contextlib.suppress(OSError):  # a worker that has died is noticed when it is read
                pipe.send([jobs[number] for number in self._busy[pipe]])

    def _idle(self) -> _Pipe | None:
        if len(self._busy) == len(self._processes) < self._size:
            try:
                self._start_worker()
            except OSError:
                self._size = len(self._processes)
        return next((pipe for pipe in self._processes if pipe not in self._busy), None)

    def _start_worker(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=_serve, args=(self._work, self._writes, theirs, ours))
        # A forked worker must neither run this process's handlers nor write its buffered output again.
        with _signals.held(), contextlib.redirect_stdout(None), theirs:
            process.start()
            self._processes[ours] = process

    def _receive(self, jobs: list[_Job]) -> Iterator[tuple[int, _Result]]:
        ready: list[_Pipe] = wait([*self._alarm, *self._busy])
        for pipe in ready:
            if pipe in self._alarm:
                _signals.answer(pipe)
                continue
            batch = self._busy[pipe]
            number = batch.popleft()
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                pipe.close()
                self._processes.pop(pipe).join()
                result = self._if_lost(jobs[number])
                self._waiting = deque(sorted([*batch, *self._waiting]))
                batch.clear()
            if not batch:
                del self._busy[pipe]
            yield number, result


def _serve(work: Callable[[Any], object], writes: bool, pipe: _Pipe, parents_end: _Pipe) -> None:
    """SIGTERM ends a worker. Its parent sends that for any signal, so the others are ignored."""
    parents_end.close()  # or the pipe would stay open once the parent has closed it
    for number in set(_signals.ENDING) - {signal.SIGTERM}:  # to ignore that would drop one that is waiting
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _signals.unwind if writes else signal.SIG_DFL)
    with _signals.held(), contextlib.suppress(RuntimeError):  # so that signals go to this thread
        threading.Thread(target=_end_with_parent, daemon=True).start()
    _signals.release()
    with contextlib.suppress(EOFError, OSError):
        while True:
            for job in pipe.recv():
                pipe.send(work(job))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
