import io
import multiprocessing
import sys

import pytest

from devspec.cli import main


@pytest.fixture
def command(capsysbinary, monkeypatch):
    """Runs the command in this process, and returns its exit status, output and error output."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *(text.decode(errors="surrogateescape") for text in capsysbinary.readouterr())

    return run


@pytest.fixture(autouse=True)
def spawned_workers(monkeypatch):
    """This process has threads, so it is not safe to fork. Tests that run a new process still fork there."""
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
