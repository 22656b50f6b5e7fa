"""Slips that a user of URLs can make, and runs on a bucket that end early."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys

import pytest

from devspec import graph
from devspec.graph._storage import urls
from tests.cli.helpers import files, heed_signals
from tests.stores.helpers import lines, model, rewritten
from tests.support import posix_only, run_python

OLD = model("1") | model("2") | model("3")
NEW = rewritten("1") | rewritten("2") | rewritten("3")


def test_password_with_a_slash_is_not_printed(server, command):
    """Nearly half of AWS's secret keys have a slash."""
    status, out, err = command("show", "s3://made-up:hunter/second@bucket/models")
    assert status == 2
    assert "hunter" not in out + err
    assert "second" not in out + err


@pytest.mark.parametrize(
    "word",
    [
        "memory://user:hunter@second/third@host/models",
        "memory://user:2718/hunter@host/models",
        "memory://user:hunter?second@host/models",
        "memory://user:pass@host/models?mail=a@hunter&token=second",
        "model=memory://user:hunter@host/models",
        "simplecache::memory://user:hunter@host/models",
        "zip://a/model.pb::memory://user:hunter@host/models.zip",
        "simplecache::memory://host/model.pb?token=hunter",
    ],
)
def test_password_of_any_shape_is_not_printed(memory, command, word):
    status, out, err = command("show", word)
    assert status == 2
    with pytest.raises(ValueError, match=r"password|whole path") as raised:
        graph.count_devices(word)
    assert re.findall("hunter|second|third|2718", out + err + str(raised.value)) == []


@pytest.mark.parametrize(
    ("url", "printed"),
    [
        ("hdfs://namenode:8020/model@2", "hdfs://namenode:8020/model@2"),
        ("http://localhost:8000/model@2", "http://localhost:8000/model@2"),
        ("http://[::1]:8000/model@2", "http://[::1]:8000/model@2"),
        ("s3://bucket/model@2", "s3://bucket/model@2"),
        ("abfs://container@account/model@2", "abfs://container@account/model@2"),
        ("sftp://user:hunter2@example.org:22/model@2", "sftp://example.org:22/model@2"),
        ("https://hunter2@host/model@2", "https://host/model@2"),
    ],
)
def test_at_sign_in_a_path_ends_no_password(url, printed):
    assert urls.as_path(url) == printed
    assert urls.with_secrets(urls.as_path(url)) == url


@pytest.mark.parametrize(
    "before",
    [["check", "--device", "/cpu:0"], ["remap", "--dry-run", "--map", "a=b"], ["show", "a", "--typo"]],
)
def test_error_of_usage_prints_no_password(command, before):
    status, _, err = command(*before, "memory://user:hunter2@host/model.pb")
    assert status == 2
    assert "hunter2" not in err


def test_advice_does_not_install_another_project():
    """On PyPI, `devspec` is somebody else's."""
    script = "import sys; sys.modules['fsspec'] = None; from devspec.cli import main; sys.exit(main())"
    advice = run_python("-c", script, "show", "memory://models").stderr.decode()
    assert "pip install" in advice
    assert "devspec[" not in advice


def test_mirror_into_the_memory_of_other_processes_is_no_success(local, memory):
    local.write(OLD, "store")
    options = {"destination": memory.path("out"), "rule": graph.canonical}
    with (
        concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        contextlib.suppress(ValueError),  # a refusal would do as well
    ):
        graph.map_models(graph.rewrite, local.path("store"), executor=pool, **options)
        assert memory.files("out") == NEW


@pytest.mark.parametrize("effect", ["refuse", "replace"])
def test_mirror_that_met_a_passing_fault_is_finished_by_the_same_command(server, bucket, command, effect):
    """Credentials that expire during a run give refused access, and a change says "Run it again"."""
    bucket.write(OLD, "store")
    mirror = ["canonicalize", "-r", bucket.path("store"), "-o", "out", "-j", 1]
    server.add_fault(effect, "get", "store/2/variables/data", data=b"other")
    assert command(*mirror)[0] == 2
    server.reset()
    bucket.write(OLD, "store")
    assert command(*mirror)[0] == 0
    assert files("out") == NEW


@pytest.fixture
def waiting_mirror(server, bucket):
    """The command with its default workers, while the server holds back the answer to its first model."""
    bucket.write(OLD, "store")
    server.add_fault("hold", "put", "out/1/saved_model.pb")
    arguments = ["canonicalize", "-r", bucket.path("store"), "-o", bucket.path("out"), "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "devspec", *arguments], stdout=subprocess.PIPE, preexec_fn=heed_signals
    ) as process:
        try:
            assert server.wait_until_held()
            while not {"2/saved_model.pb", "3/saved_model.pb"} <= bucket.files("out").keys():
                assert process.poll() is None
            yield process
        finally:
            process.kill()


@posix_only
def test_stop_does_not_wait_for_a_transfer(waiting_mirror):
    waiting_mirror.send_signal(signal.SIGTERM)
    assert waiting_mirror.wait(timeout=10) == 143


@posix_only
def test_stopped_run_reports_each_model_that_it_wrote(server, bucket, waiting_mirror):
    waiting_mirror.send_signal(signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        waiting_mirror.wait(timeout=1)
    server.reset()
    report = lines(waiting_mirror.communicate()[0])
    assert waiting_mirror.returncode == 143
    assert {path[-1] for path, line in report.items() if line.get("changes")} == {"2", "3"}


@pytest.mark.parametrize("words", [["check", "a", "--device", "{}"], ["show", "a", "--typo={}"], ["{}"]])
def test_no_misplaced_url_has_its_password_printed(command, words):
    status, out, err = command(*(word.format("memory://user:hunter/2@host/a.pb") for word in words))
    assert status == 2
    assert "hunter" not in out + err


@posix_only
def test_link_to_a_model_leaves_the_mirror_unfinished_until_it_is_excluded(local, memory, command):
    local.write(OLD, "store")
    os.symlink("1", local.path("store/4"))
    mirror = ["canonicalize", "-r", local.path("store"), "-o", memory.path("out")]
    status, _, err = command(*mirror)
    assert status == 2
    assert "store/4: this link leads to a model" in err
    assert command(*mirror, "--exclude", "4")[0] == 0
    assert memory.files("out") == NEW
