import contextlib
import errno
import io
import os
import subprocess
import sys
import threading

import pytest

from devspec import graph
from devspec.cli import _terminal, main
from tests.support import posix_only


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, device in {"cpu": "/cpu:0", "gpu": "/gpu:0", "bad": "x"}.items():
        (tmp_path / name).write_text(f'node {{ name: "a" op: "NoOp" device: "{device}" }}')


@pytest.fixture(params=["", "1"], ids=["buffered", "unbuffered"])
def run_with_fault(request):
    """Runs the command with one descriptor spoiled, and returns its status and the other's content."""

    def run(descriptor, fault, arguments, stdin=b""):
        if fault == "full" and not os.path.exists("/dev/full"):
            pytest.skip("needs /dev/full")

        def spoil():
            if fault == "closed":
                os.close(descriptor)
            elif fault == "full":
                os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)
            elif fault == "unread":
                reader, writer = os.pipe()
                os.close(reader)
                os.dup2(writer, descriptor)

        done = subprocess.run(
            [sys.executable, "-m", "devspec", *arguments.split()],
            input=stdin,
            capture_output=True,
            preexec_fn=spoil,
            env={**os.environ, "PYTHONUNBUFFERED": request.param},
            timeout=300,
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    return run


@posix_only
@pytest.mark.parametrize("fault", ["closed", "full", "unread"])
class TestBrokenStandardError:
    @pytest.mark.parametrize(
        ("arguments", "status"),
        [
            ("check cpu", 0),
            ("check gpu", 1),
            ("show missing cpu", 2),
            ("canonicalize bad --errors keep --dry-run", 0),
            ("name x", 2),
            ("no-such-command", 2),
        ],
    )
    def test_changes_no_result(self, command, run_with_fault, fault, arguments, status):
        assert run_with_fault(2, fault, arguments) == (status, command(*arguments.split())[1])

    @pytest.mark.large
    def test_loses_no_line(self, run_with_fault, fault):
        status, out = run_with_fault(2, fault, "name --errors keep", b"x\n/gpu:0\n" * 10_000)
        assert (status, out == "x\n/device:GPU:0\n" * 10_000) == (0, True)


@posix_only
@pytest.mark.parametrize("arguments", ["name gpu", "--help", "--version", "clear gpu -o /dev/stdout"])
def test_standard_output_may_be_unread_but_not_full(run_with_fault, arguments):
    assert run_with_fault(1, "unread", arguments) == (0, "")
    name = "/dev/stdout" if "-o" in arguments else "standard output"
    assert run_with_fault(1, "full", arguments) == (2, f"devspec: {name}: No space left on device\n")


class Failing(io.StringIO):
    def __init__(self, number):
        super().__init__()
        self.number, self.tried = number, threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.tried.set()
        raise OSError(self.number, os.strerror(self.number))


@pytest.mark.parametrize(("platform", "status"), [("win32", 1), ("linux", 2)])
def test_invalid_argument_is_a_closed_pipe_only_on_windows(command, monkeypatch, platform, status):
    command("check", "gpu")  # so that nothing is imported under a false platform
    with monkeypatch.context() as patch, contextlib.redirect_stdout(Failing(errno.EINVAL)):
        patch.setattr(sys, "platform", platform)
        assert main(["check", "gpu"]) == status


def test_clock_on_a_lost_terminal_changes_nothing(monkeypatch):
    screen, failures = Failing(errno.EIO), []
    monkeypatch.setattr(threading, "excepthook", failures.append)
    monkeypatch.setattr(_terminal, "_PATIENCE", 0)
    passed = graph.check(b"")
    monkeypatch.setattr("devspec.graph.check", lambda *arguments, **options: screen.tried.wait(60) and passed)
    with contextlib.redirect_stderr(screen):
        assert (main(["check", "cpu"]), screen.tried.is_set(), failures) == (0, True, [])


@pytest.mark.parametrize("arguments", [["check", "cpu"], ["check", "cpu", "--gpus"], []])
def test_usage_errors_escape_control_characters(command, arguments):
    status, _, err = command(*arguments, "a\x1b[2J\nb")
    assert (status, "\x1b" in err, "a\\x1b[2J\\nb" in err) == (2, False, True)
