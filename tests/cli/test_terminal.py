import io
import sys
import threading

from devspec.cli import _terminal


class Screen(io.StringIO):
    shown = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.shown.set()


def test_progress_appears_and_is_wiped(monkeypatch):
    screen = Screen()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_terminal, "_PATIENCE", 0)
    with _terminal.progress("reading g"):
        assert screen.shown.wait(60)
    *_, last, blank, end = screen.getvalue().split("\r")
    assert last.startswith("devspec: reading g ... ")
    assert (blank, end) == (" " * len(last), "")
