"""Lets Ctrl-C, SIGTERM and SIGHUP end a process without leaving half of its work behind."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def unwind(number: int, frame: object) -> None:
    """A handler that raises, unless that would cut short the clean-up after an earlier signal."""
    if not isinstance(sys.exception(), KeyboardInterrupt | SystemExit):
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """Handle the signals by `unwind`. One that `nohup` ignores, or that a program handles, is left alone."""
    previous = {}
    try:
        with contextlib.suppress(ValueError):  # not the main thread, which alone gets signals
            for number in ENDING:
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    previous[number] = signal.signal(number, unwind)
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def alarm() -> Iterator[list[int]]:
    """A descriptor that a signal makes readable, where there can be one. Whoever waits must watch it too.

    A handler alone is not enough. Python drops what it raises inside a finalizer, and does not run it at all
    if the signal comes just before a wait begins.
    """
    with contextlib.ExitStack() as stack:
        readers = []
        if sys.platform != "win32":
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            stack.callback(os.close, writer)
            os.set_blocking(writer, False)
            with contextlib.suppress(ValueError):  # not the main thread
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
                readers.append(reader)
        yield readers


def answer(reader: int) -> None:
    """Raise for the signal that has made the descriptor of `alarm` readable."""
    number = os.read(reader, 1)[0]
    if signal.getsignal(number) is unwind:
        unwind(number, None)


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Make the signals wait for the end of a short block. Windows has no way to."""
    if sys.platform == "win32":
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def release() -> None:
    """For a process that was started while the signals were held, once it has its own handlers."""
    signal.set_wakeup_fd(-1)  # a forked process has that of its parent
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)
