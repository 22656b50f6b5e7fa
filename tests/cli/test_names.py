import codecs
import subprocess
import sys

import pytest

from tests.support import run_command

TEXT = "/gpu:0\n\n# a comment\n/job:é\n"
EXPECTED = "/device:GPU:0\n\n# a comment\n/job:é\n"


def test_arguments(command):
    assert command("name", "/gpu:0", "cpu") == (0, "/device:GPU:0\n/device:CPU:*\n", "")
    assert command("merge", "/job:a/gpu:1", "/job:b", "/cpu:*") == (0, "/job:b/device:CPU:1\n", "")


def test_as_a_module():
    assert run_command("name", stdin=TEXT.encode()) == (0, EXPECTED, "")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last_line_ends", [True, False])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"\xff\xfe", "utf-16-le"), (b"\xfe\xff", "utf-16-be")],
)
def test_input_as_people_save_it(command, mark, encoding, line_end, last_line_ends):
    text = (TEXT if last_line_ends else TEXT[:-1]).replace("\n", line_end)
    assert command("name", stdin=mark + text.encode(encoding)) == (0, EXPECTED, "")


@pytest.mark.parametrize("data", [b"", codecs.BOM_UTF8, b"\xff\xfe"])
def test_empty_input(command, data):
    assert command("name", stdin=data) == (0, "", "")


def test_bad_line_stops_after_the_good_ones(command):
    status, out, err = command("name", stdin=b"/gpu:0\n" * 20_000 + b"cuda:1\n/cpu:0\n")
    assert (status, out) == (2, "/device:GPU:0\n" * 20_000)
    assert err.startswith("devspec: line 20001: ")
    assert err.endswith("Write /device:GPU:1 instead.\n")


@pytest.mark.parametrize("bad", [b"bad", b"/job:\xff", b"/job:" + b"x" * 300_000], ids=len)
def test_keep_and_null_stay_line_for_line(command, bad):
    data = b"cpu\n" + bad + b"\ngpu\n" + bad
    for errors, shown in (("keep", bad.decode(errors="surrogateescape")), ("null", "")):
        status, out, err = command("name", "--errors", errors, stdin=data)
        assert (status, out) == (0, f"/device:CPU:*\n{shown}\n/device:GPU:*\n{shown}\n")
        assert [line.split(":")[1] for line in err.splitlines()] == [" line 2", " line 4"]


def test_control_characters_are_escaped(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, out, err = command("name", "--errors", "keep", "\x1b[2J")
    assert out == "\\x1b[2J\n"
    assert "\x1b" not in err


def test_answers_before_input_ends_and_stops_quietly_when_its_pipe_closes():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "devspec", "name"], bufsize=0, **pipes) as process:
        process.stdin.write(b"/gpu:0\n")
        assert process.stdout.readline().strip() == b"/device:GPU:0"
        process.stdout.close()
        process.stdin.write(b"/gpu:1\n")
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_usage_error(command):
    assert command("merge", "/gpu:0")[0] == command()[0] == 2
