import errno
import os
import stat
import sys

import pytest

from devspec import graph
from testkit.wire import node, saved_model
from tests.graph.helpers import NEW, OLD
from tests.support import posix_only

FULL, KEPT = b"\x08\x01\x10\x02\x18\x03\x3a\x02id", b"\x18\x03"
"""A fingerprint, and what a rewrite keeps of it."""


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model/variables").mkdir(parents=True)
    (tmp_path / "model/assets").mkdir()
    for name, data in {"saved_model.pb": OLD, "fingerprint.pb": FULL, "variables/data": b"weights"}.items():
        (tmp_path / "model" / name).write_bytes(data)
    return tmp_path / "model"


REST = {"fingerprint.pb": KEPT, "assets": False, "variables": False, "variables/data": b"weights"}


def test_folder_is_copied_whole(model):
    before = tree(model)
    report = graph.rewrite(model, model.parent / "copy", graph.clear())
    assert (tree(model.parent / "copy"), tree(model)) == ({"saved_model.pb": NEW, **REST}, before)
    assert report.warnings == []


def test_unchanged_model_keeps_its_fingerprint(model):
    before = tree(model)
    assert graph.rewrite(model, model.parent / "copy", str) == graph.rewrite(model, model, str) == ({}, [])
    assert tree(model.parent / "copy") == tree(model) == before


@pytest.mark.parametrize("part", ["", "saved_model.pb"])
def test_in_place(model, part):
    report = graph.rewrite(model / part, model / part, graph.clear())
    assert tree(model) == {"saved_model.pb": NEW, **REST}
    assert report.warnings == []


def test_second_model_file_is_mentioned(model):
    (model / "saved_model.pbtxt").touch()
    assert "saved_model.pbtxt is left as it was" in graph.rewrite(model, model, graph.clear()).warnings[0]


def test_destinations_that_are_refused(model):
    before = tree(model.parent)
    for source, destination, error in [
        (model, model.parent, FileExistsError),
        (model, model / "inside", ValueError),
        (model, model.parent / "missing/copy", FileNotFoundError),
        (OLD, model, OSError),
        (OLD, f"{model}/new/", IsADirectoryError),
    ]:
        with pytest.raises(error) as caught:
            graph.rewrite(source, destination, graph.clear())
        assert ".devspec-" not in str(caught.value)
    assert tree(model.parent) == before


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("destination", ["model", "copy"])
def test_failure_leaves_everything_as_it_was(model, monkeypatch, failure, destination):
    def fail(descriptor):
        raise failure

    before = tree(model.parent)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        graph.rewrite(model, model.parent / destination, graph.clear())
    assert tree(model.parent) == before


@posix_only
def test_mode_and_link_are_kept(model, tmp_path):
    file, link = model / "saved_model.pb", tmp_path / "link"
    file.chmod(0o640)
    link.symlink_to(file)
    graph.rewrite(link, tmp_path / "copy", graph.clear())
    graph.rewrite(link, link, graph.clear())
    assert link.is_symlink()
    for path in (file, tmp_path / "copy"):
        assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (NEW, 0o640)


@posix_only
def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        graph.rewrite(OLD, tmp_path / "pipe", graph.clear())
        assert pipe.read() == NEW


@posix_only
def test_fingerprint_beside_the_target_of_a_link_is_updated_too(model, tmp_path):
    (tmp_path / "saved_model.pb").symlink_to(model / "saved_model.pb")
    graph.rewrite(tmp_path / "saved_model.pb", tmp_path / "saved_model.pb", graph.clear())
    assert tree(model) == {"saved_model.pb": NEW, **REST}


@posix_only
def test_folder_in_place_leaves_what_its_link_leads_to(model, tmp_path):
    folder, before = tmp_path / "snapshot", tree(model)
    folder.mkdir()
    for name in ("saved_model.pb", "fingerprint.pb"):
        (folder / name).symlink_to(model / name)
    graph.rewrite(folder, folder, graph.clear())
    assert (tree(folder), tree(model)) == ({"saved_model.pb": NEW, "fingerprint.pb": KEPT}, before)


@posix_only
def test_pipe_in_place_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    for destination in ("pipe", "link"):  # with no writer, opening the pipe would never return
        with pytest.raises(ValueError, match="cannot be rewritten in place"):
            graph.rewrite(tmp_path / "pipe", tmp_path / destination, graph.clear())


@posix_only
def test_descriptor_in_place_is_refused_however_it_is_spelled(model, tmp_path):
    file, link = model / "saved_model.pb", tmp_path / "link"
    with open(file, "r+b") as opened:
        descriptor = f"/dev/fd/{opened.fileno()}"
        link.symlink_to(descriptor)
        pairs = [(path, path) for path in (descriptor, f"/dev/./fd/{opened.fileno()}", link)]
        for source, destination in [*pairs, (file, descriptor)]:
            with pytest.raises(ValueError, match="cannot be rewritten in place"):
                graph.rewrite(source, destination, graph.clear())
        graph.rewrite(descriptor, tmp_path / "copy", graph.clear())
    assert (file.read_bytes(), (tmp_path / "copy").read_bytes()) == (OLD, NEW)


@pytest.mark.parametrize("change", ["replace", "overwrite", "remove"])
@pytest.mark.parametrize(
    ("source", "destination", "device"),
    [
        ("model", "model", ""),
        ("model", "model", "/gpu:0"),
        ("model", "copy", ""),
        ("model/saved_model.pb", "model/saved_model.pb", ""),
        ("model/saved_model.pb", "copy", ""),
    ],
)
def test_source_that_changed_since_it_was_read(model, tmp_path, change, source, destination, device):
    file, theirs, left = model / "saved_model.pb", saved_model(node("n", "/gpu:1")), {}
    os.utime(file, (0, 0))  # a write within one tick of the clock would not show

    def rule(name):
        if change == "replace":
            (tmp_path / "theirs").write_bytes(theirs)
            os.utime(tmp_path / "theirs", (0, 0))
            os.replace(tmp_path / "theirs", file)
        elif change == "overwrite":
            file.write_bytes(theirs)
        else:
            file.unlink()
        left.update(tree(tmp_path))
        return device

    refusal = pytest.raises(graph.GraphError, match="changed since it was read")
    if sys.platform == "win32" and change != "overwrite":
        # Windows refuses the other program instead, because the file is open.
        refusal = pytest.raises(PermissionError)
        left = tree(tmp_path) | ({"theirs": theirs} if change == "replace" else {})
    with refusal:
        graph.rewrite(tmp_path / source, tmp_path / destination, rule)
    assert tree(tmp_path) == left


def test_second_rewrite_fails_in_the_last_moment_before_the_first_renames(model, monkeypatch):
    def replace(staging, target):
        monkeypatch.undo()
        with pytest.raises(graph.GraphError, match="another rewrite is changing the file"):
            graph.rewrite(model / "saved_model.pb", model / "saved_model.pb", graph.canonical)
        os.replace(staging, target)

    monkeypatch.setattr(os, "replace", replace)
    graph.rewrite(model, model, graph.clear())
    assert tree(model) == {"saved_model.pb": NEW, **REST}


@posix_only
def test_all_of_a_copy_is_flushed_before_it_gets_its_name(model, monkeypatch):
    copy, flushed = model.parent / "copy", {}
    (model / "variables/data").chmod(0o444)

    def fsync(descriptor):
        flushed[os.fstat(descriptor).st_ino] = "after" if copy.exists() else os.fstat(descriptor).st_size

    monkeypatch.setattr(os, "fsync", fsync)
    graph.rewrite(model, copy, graph.clear())
    assert flushed.pop(model.parent.stat().st_ino) == "after"
    assert flushed == {path.stat().st_ino: path.stat().st_size for path in (copy, *copy.rglob("*"))}
    assert stat.S_IMODE((copy / "variables/data").stat().st_mode) == 0o444


@posix_only
def test_folder_is_flushed_after_a_rename(model, monkeypatch):
    flushed = []
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, graph.count_devices(model)))
    )
    graph.rewrite(model, model, graph.clear())
    assert flushed[-1] == (model.stat().st_ino, {})


def test_empty_destination():
    with pytest.raises(ValueError, match="output is empty"):
        graph.rewrite(OLD, "", graph.clear())


@posix_only
@pytest.mark.parametrize(
    ("links", "shown"),
    [
        ({"model/up": ".."}, "model/up: this link leads to a folder that holds it"),
        ({"model/variables/top": ".."}, "variables/top: this link leads to a folder that holds it"),
        ({"model/root": "/"}, "model/root: this link leads to a folder that holds it"),
        ({"model/self": "self"}, "model/self: this link leads into a loop"),
        ({"model/side": "../side", "side/back": "../model"}, "side/back: this link leads to a folder that"),
        ({"model/out": "../out"}, "model/out: this link leads to a folder that holds the output"),
        ({"model/variables/pipe": "../../pipe"}, "variables/pipe: this is a pipe"),
    ],
)
def test_folder_that_cannot_be_copied_is_refused_before_anything_is(
    model, tmp_path, monkeypatch, links, shown
):
    for name in ("side", "out"):
        (tmp_path / name).mkdir()
    os.mkfifo(tmp_path / "pipe")
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    monkeypatch.setattr(os, "mkdir", lambda *arguments: pytest.fail("a copy was begun"))
    with pytest.raises(ValueError, match=shown):
        graph.rewrite(model, tmp_path / "out/copy", graph.clear())


@posix_only
def test_two_links_to_one_folder_are_no_loop(model, tmp_path):
    (model / "assets/weights").symlink_to("../variables")
    graph.rewrite(model, tmp_path / "copy", graph.clear())
    assert not (tmp_path / "copy/assets/weights").is_symlink()
    assert (tmp_path / "copy/assets/weights/data").read_bytes() == b"weights"
