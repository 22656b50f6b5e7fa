"""Helpers that several test files share."""

import ctypes
import json
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import strategies as st

import devspec

ROOT = Path(__file__).parent.parent
PACKAGE = Path(devspec.__path__[0])
"""It is outside `ROOT` when an installed wheel is tested."""
SHARED = ROOT.parent / "shared"
CASES = ROOT / "tests/graph/cases"
"""Small files that TensorFlow 2.22 wrote."""
FIELDS = ("job", "replica", "task", "device_type", "device_index")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes, links, pipes or signals")

_TOKENS = [
    "/", "/", "/", ":", ":", "*", "job:", "replica:", "task:", "device:", "/job:w", "/task:1", "/replica:0",
    "/device:", "gpu", "GPU", "cpu", "Cpu", "tpu", "epu", "custom", "cu\u017ftom", "XLA_GPU", "0", "1", "007",
    "-1", "+2", "1_0", " ", "9" * 20, "\u0663", "\xe9", "\0", ",", "ps",
]  # fmt: skip
valid_names = st.tuples(
    st.sampled_from(["", "/job:ps", "/job:worker", "/job:\u5de5\u4f5c"]),
    st.sampled_from(["", "/replica:0", "/replica:01"]),
    st.sampled_from(["", "/task:0", "/task:12", "/task:-3"]),
    st.sampled_from(["", "/gpu:0", "/cpu:*", "/device:GPU:0", "/device:XLA_GPU:3", "/device:tpu:1", "/epu"]),
).flatmap(st.permutations).map("".join)  # fmt: skip
rough_names = valid_names | st.lists(st.sampled_from(_TOKENS), max_size=8).map("".join)


def fields_of(spec):
    return [getattr(spec, name) for name in FIELDS]


def described(spec):
    return {"fields": fields_of(spec), "string": spec.to_string()}


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, timeout=300, **options)


def run_command(*arguments, stdin=b"", **options):
    """Run `devspec` in a new process, and return its exit status, output and error output."""
    done = run_python("-m", "devspec", *arguments, input=stdin, **options)
    streams = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    return done.returncode, *(text.replace("\r\n", "\n") for text in streams)


def words_of(command):
    """The arguments that a suggested command gives. On Windows, it must have nothing that cmd.exe changes."""
    if sys.platform != "win32":
        return shlex.split(command)
    split, count = ctypes.windll.shell32.CommandLineToArgvW, ctypes.c_int()
    split.restype = ctypes.POINTER(ctypes.c_wchar_p)
    words = split(command, ctypes.byref(count))
    return words[: count.value]


def numbers_on_cpus(count, script):
    """What `script` prints as JSON. It needs a new process, since TensorFlow counts its CPUs only once."""
    start = f"""
        import json, tensorflow as tf
        cpus = [tf.config.LogicalDeviceConfiguration()] * {count}
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)
    """
    done = run_python("-c", textwrap.dedent(start) + textwrap.dedent(script))
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)
