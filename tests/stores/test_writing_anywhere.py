"""`-o` and mirrors, from and to a local folder, a bucket and fsspec's memory."""

import os
import re
import shlex

import pytest

from devspec import graph
from testkit.wire import node
from tests.cli.helpers import files, packed
from tests.stores.helpers import (
    CANONICAL,
    LEGACY,
    MARKER,
    RANKER,
    SHARD,
    model,
    reports,
    rewritten,
    stop_mirror,
    under,
)
from tests.stores.places import Bucket
from tests.support import ROOT, run_command

OTHERS = {"README": b"hello", "a/1/keras_metadata.pb": b"keras", "a/1/assets/empty": b""}
ODD = ["with space", "100%", "a%20b", "x[1]", "q#1", "v=1&w+2", "\u6a21\u578b"]
OLD = OTHERS | model("a/1") | model("a/2") | model("a/3") | {"frozen.pb": LEGACY}
NEW = OTHERS | rewritten("a/1") | rewritten("a/2") | rewritten("a/3") | {"frozen.pb": CANONICAL}
INVALID = node("a", "cuda:1")
DIRECTIONS = [
    ("local", "local"),
    ("local", "bucket"),
    ("bucket", "local"),
    ("bucket", "bucket"),
    ("memory", "memory"),
    ("memory", "bucket"),
]


@pytest.fixture(params=DIRECTIONS, ids=" to ".join)
def ends(request):
    """The place that is read, and the place that is written."""
    return tuple(map(request.getfixturevalue, request.param))


@pytest.fixture
def mirror(ends, command):
    source, target = ends
    arguments = ["canonicalize", "-r", source.path("store"), "--json", "-j", 1]
    return lambda *more, to="out": command(*arguments, "-o", target.path(to), *more)


def test_one_file_and_one_folder(ends, command):
    source, target = ends
    source.write(OLD, "store")
    target.write({"README": b"mine"}, "out")
    assert command("canonicalize", source.path("store/frozen.pb"), "-o", target.path("out/new.pb"))[0] == 0
    graph.rewrite(source.path("store/a/1"), target.path("out/1"), graph.canonical)
    copied = {name.removeprefix("a/"): data for name, data in NEW.items() if name.startswith("a/1/")}
    assert target.files("out") == {"README": b"mine", "new.pb": CANONICAL} | copied
    assert source.files("store") == OLD


def test_rewrite_that_is_refused_writes_nothing(ends, command):
    source, target = ends
    source.write({"bad.pb": INVALID} | model("bad", INVALID), "store")
    target.write({"old.pb": LEGACY}, "out")
    for name, output in [("bad.pb", "new.pb"), ("bad.pb", "old.pb"), ("bad", "new")]:
        paths = [source.path(f"store/{name}"), "-o", target.path(f"out/{output}")]
        status, _, err = command("canonicalize", *paths, "--force")
        assert status == 2
        assert "cuda:1" in err
    assert target.files("out") == {"old.pb": LEGACY}


def test_another_file_is_replaced_only_by_force(place, command):
    place.write({"a.pb": LEGACY, "other.pb": b"other", "empty.pb": b""}, "store")
    arguments = ["canonicalize", place.path("store/a.pb"), "-o"]
    status, _, err = command(*arguments, place.path("store/other.pb"))
    assert status == 2
    assert "--force" in err
    assert place.files("store")["other.pb"] == b"other"
    assert command(*arguments, place.path("store/other.pb"), "--force")[0] == 0
    assert command(*arguments, place.path("store/empty.pb"))[0] == 0
    assert place.files("store") == {"a.pb": LEGACY, "other.pb": CANONICAL, "empty.pb": CANONICAL}


def test_folder_is_not_copied_over_another(place, command):
    objects = model("1") | model("2")
    place.write(objects, "store")
    assert command("canonicalize", place.path("store/1"), "-o", place.path("store/2"), "--force")[0] == 2
    assert place.files("store") == objects


@pytest.mark.parametrize(
    ("options", "name", "output"),
    [
        ([], "store/frozen.pb", None),
        (["-r"], "store", None),
        (["--force"], "store/frozen.pb", "store/frozen.pb"),
        (["--force"], "store/a/2", "store/a/2/"),
        (["--force"], "store/a/2/saved_model.pb", "store/a/2/saved_model.pb"),
        (["-r"], "store", "store/"),
    ],
)
def test_rewrite_in_place_is_refused_on_a_url(remote, command, options, name, output):
    remote.write(OLD, "store")
    how = ["-o", remote.path(output)] if output else ["--in-place"]
    status, _, err = command("canonicalize", remote.path(name), *options, *how)
    assert status == 2
    assert "in place" in err
    assert remote.files("store") == OLD


def test_python_is_refused_in_place_on_a_url_too(remote):
    remote.write(OLD, "store")
    store, frozen = remote.path("store"), remote.path("store/frozen.pb")
    with pytest.raises(ValueError, match="in place"):
        graph.rewrite(frozen, frozen, graph.canonical)
    with pytest.raises(ValueError, match="in place"):
        graph.map_models(graph.rewrite, store, destination=store, rule=graph.canonical)
    assert remote.files("store") == OLD


def test_mirror(ends, mirror, command):
    source, target = ends
    source.write(OLD, "store")
    status, out, _ = mirror()
    assert status == 0
    change = {"old": "/gpu:0", "new": "/device:GPU:0", "count": 1}
    assert [(line["model"], line["changes"]) for line in reports(out, source.path("store"))] == [
        (name, [change]) for name in ("a/1", "a/2", "a/3", "frozen.pb")
    ]
    assert target.files("out") == NEW
    assert source.files("store") == OLD
    assert command("canonicalize", "-r", target.path("out"), "--check", "-j", 1)[0] == 0


def test_mirror_from_python_by_workers(place):
    place.write(OLD, "store")
    store, out = place.path("store"), place.path("out")
    graph.map_models(graph.rewrite, store, destination=out, rule=graph.canonical, jobs=2)
    assert place.files("out") == NEW


def test_mirror_into_another_bucket(server, bucket, command):
    bucket.write(OLD, "store")
    other = Bucket(server)
    assert command("canonicalize", "-r", bucket.path("store"), "-o", f"s3://{other.name}", "-j", 1)[0] == 0
    assert server.files(other.name) == NEW
    assert command("canonicalize", "-r", f"s3://{other.name}", "--check", "-j", 1)[0] == 0


def test_names_are_neither_patterns_nor_decoded(ends, mirror):
    source, target = ends
    old = {name: data for folder in ODD for name, data in model(folder).items()}
    source.write(old | {"x1/README": b"the pattern x[1] matches this folder"}, "store")
    assert mirror("--exclude", "x1")[0] == 0
    assert target.files("out") == {name: data for folder in ODD for name, data in rewritten(folder).items()}
    assert [graph.count_devices(target.path(f"out/{name}")) for name in ODD] == [{"/device:GPU:0": 1}] * 7


def test_model_that_is_at_fault_is_left_out_of_a_finished_mirror(ends, mirror):
    source, target = ends
    source.write(OLD | model("a/0", INVALID), "store")
    status, out, _ = mirror()
    assert status == 2
    assert [line["model"] for line in reports(out, source.path("store")) if "error" in line] == ["a/0"]
    assert target.files("out") == NEW


def test_mirror_is_refused_where_something_is_or_inside_the_store(place, command):
    place.write(OLD, "store")
    place.write({"README": b"mine"}, "out")
    for output in ("out", "store/clean"):
        assert command("canonicalize", "-r", place.path("store"), "-o", place.path(output))[0] == 2
    assert place.files("out") == {"README": b"mine"}
    assert place.files("store") == OLD


def test_stopped_mirror_is_finished_from_the_store_as_it_is_now(ends, mirror, command):
    source, target = ends
    source.write(OLD, "store")
    stop_mirror(source.path("store"), target.path("out"), "2")
    assert MARKER in target.files("out")
    assert command("check", "-r", target.path("out"), "-j", 1)[0] == 2
    changed = {"a/1/variables/data": b"trained further"}
    source.write(changed | model("a/2", INVALID), "store")
    finished = mirror()
    assert finished[0] == 2
    assert target.files("out") == {name: data for name, data in (NEW | changed).items() if "a/2/" not in name}
    assert finished[1] == mirror(to="unbroken")[1]


@pytest.mark.parametrize("origin", ["local", "memory"])
def test_finishing_replaces_a_copy_that_was_edited_and_keeps_the_others(request, command, origin):
    source = request.getfixturevalue(origin)
    source.write(OLD, "store")
    stop_mirror(source.path("store"), "out", "2")
    edited = "out/a/1/variables/data"
    later = os.stat(edited).st_mtime_ns + 10**7  # an edit may fall within one tick of the clock
    with open(edited, "r+b") as file:
        file.write(b"W")
    os.utime(edited, ns=(later, later))
    os.link("out/a/2/variables/data", "kept")
    stop_mirror(source.path("store"), "out", "3")
    os.link("out/a/3/variables/data", "kept later")
    assert command("canonicalize", "-r", source.path("store"), "-o", "out")[0] == 0
    assert files("out") == NEW
    assert os.path.samefile("kept", "out/a/2/variables/data")
    assert os.path.samefile("kept later", "out/a/3/variables/data")


def test_unfinished_mirror_with_a_strange_file_or_of_another_store_is_left_alone(place, command):
    place.write(OLD, "store")
    place.write(OLD, "other")
    stop_mirror(place.path("store"), place.path("out"), "1")
    before = place.files("out")
    assert command("canonicalize", "-r", place.path("other"), "-o", place.path("out"))[0] == 2
    place.write({"notes.txt": b"mine"}, "out")
    status, _, err = command("canonicalize", "-r", place.path("store"), "-o", place.path("out"))
    assert status == 2
    assert "notes.txt" in err
    assert place.files("out") == before | {"notes.txt": b"mine"}


def test_report_says_once_who_can_read_an_upload(bucket, command):
    bucket.write(OLD, "store")
    for arguments in (["-r", bucket.path("store"), "-j", 1], [bucket.path("store/a/1")]):
        status, out, err = command("canonicalize", *arguments, "-o", bucket.path(f"out{len(arguments)}"))
        assert status == 0
        assert (out + err).count("access") == 1


def test_commands_of_the_manual_do_what_they_do_on_a_local_folder(bucket, local, tmp_path):
    """Each has a new process and its default options, so its workers are forked where that is the default."""
    commands = re.findall(r"^devspec (.*s3://.*)", (ROOT / "docs/model-stores.md").read_text("utf-8"), re.M)
    assert len(commands) == 7

    def run_all(place, folder):
        folder.mkdir()
        place.write(under("ranker/3", RANKER) | OLD, "models")
        place.write({"model.tar.gz": packed(RANKER)}, "export")
        top = place.path("models").removesuffix("models")
        for line in commands:
            words = [word.replace("s3://bucket/", top) for word in shlex.split(line)]
            status, out, _ = run_command(*words, cwd=folder)
            # The advice differs, since nothing is mended in place on a URL.
            report = [each for each in out.replace(top, "").splitlines() if not each.startswith("To mend")]
            yield status, [each.replace("\\", "/") for each in report]

    on_disk = list(run_all(local, tmp_path / "first"))
    assert [status for status, _ in on_disk] == [0, 0, 0, 0, 1, 0, 1]
    assert list(run_all(bucket, tmp_path / "second")) == on_disk
    assert bucket.files("clean") == local.files("clean")
    assert bucket.files("clean").items() >= NEW.items()
    assert files("second/ranker") == files("first/ranker")
    assert files("second/ranker")[SHARD] == RANKER[SHARD]
    assert not graph.check("second/ranker")


def test_command_that_check_suggests_for_a_url_is_not_in_place(remote, command):
    remote.write(RANKER, "store/1")
    for arguments in ([remote.path("store/1")], ["-r", remote.path("store")]):
        status, out, _ = command("check", *arguments)
        assert status == 1
        assert "devspec fix" in out
        assert "--in-place" not in out
