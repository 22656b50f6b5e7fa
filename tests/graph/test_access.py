"""Who can read a rewritten file. The judge is the kernel, asked as other users."""

import errno
import os
import shutil
import stat
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from devspec import graph
from testkit.wire import node, saved_model
from tests.support import run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="needs Linux, and root to act as other users"
)

OLD, NEW = saved_model(node("n", "/gpu:0")), saved_model(node("n"))
LIST, DEFAULT_LIST = "system.posix_acl_access", "system.posix_acl_default"
OWNER, MEMBER, GUEST, TEAM = 1234, 1235, 1236, 2345
GRAPH, FINGERPRINT = Path("model/saved_model.pb"), Path("model/fingerprint.pb")

AS_USER = """
import locale, os, shutil, sys, textwrap  # the user may be unable to read Python's folder
import devspec.cli._commands.rewrite
from devspec.cli import main
user, *groups = map(int, sys.argv[1].split())
os.setgroups(groups)
os.setgid(user)
os.setuid(user)
sys.exit(main(["clear", *sys.argv[2:]]))
"""


def clear_as(user, groups, *arguments):
    ids = " ".join(map(str, [user, *groups]))
    done = run_python("-c", AS_USER, ids, *arguments, text=True, env=os.environ | {"COLUMNS": "1000"})
    return done.returncode, done.stderr


def can_read(user, groups, path):
    done = subprocess.run(["cat", path], user=user, group=user, extra_groups=groups, capture_output=True)
    return done.returncode == 0


def access_list(guest=4, group=0, others=0, owner=6):
    entries = [(1, owner, -1), (2, guest, GUEST), (4, group, -1), (16, guest | group, -1), (32, others, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access(path):
    status = os.stat(path)
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), attributes


def own(path, owner, group, mode):
    os.chown(path, owner, group)
    os.chmod(path, mode)


def everything():
    return {path: (access(path), path.is_file() and path.read_bytes()) for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as top, monkeypatch.context() as patch:
        patch.chdir(top)
        try:
            os.setxattr(top, LIST, access_list())
            os.removexattr(top, LIST)
            os.setxattr(top, "user.probe", b"")
            own(top, OWNER, TEAM, 0o777)
        except OSError:
            pytest.skip("needs access lists, extended attributes and other users")
        os.makedirs("model/variables")
        for name, data in {
            GRAPH: OLD,
            FINGERPRINT: b"\x08\x01\x18\x03",
            "model/variables/data": b"w",
        }.items():
            Path(name).write_bytes(data)
            os.chmod(name, 0o644)
        os.chmod("model", 0o777)
        os.chmod("model/variables", 0o755)
        yield


@pytest.mark.parametrize("destination", ["model", "copy"])
def test_every_file_and_folder_keeps_its_access(destination):
    names = ["", "saved_model.pb", "fingerprint.pb", "variables", "variables/data"]
    for number, name in enumerate(names):
        path = Path("model", name)
        own(path, OWNER + number * 10, TEAM, 0o6750)
        os.setxattr(path, LIST, access_list(guest=5, owner=7))
        os.setxattr(path, "user.origin", name.encode())
    os.setxattr("model/variables", DEFAULT_LIST, access_list())
    before = [access(Path("model", name)) for name in names]
    assert graph.rewrite("model", destination, graph.clear()).warnings == []
    assert [access(Path(destination, name)) for name in names] == before
    result = Path(destination, "saved_model.pb")
    assert result.read_bytes() == NEW
    assert can_read(GUEST, [], result)
    assert not can_read(MEMBER, [TEAM], result)


@pytest.mark.parametrize("destination", ["model", "copy"])
def test_nothing_is_inherited_from_the_folder(destination):
    os.chmod(GRAPH, 0o640)
    for folder in (".", "model"):
        os.setxattr(folder, DEFAULT_LIST, access_list(guest=7))
        own(folder, 0, TEAM, 0o2777)
    graph.rewrite("model", destination, graph.clear())
    assert access(Path(destination, "saved_model.pb")) == (0, 0, 0o640, {})
    assert access(Path(destination, "variables")) == (0, 0, 0o755, {})
    assert not can_read(GUEST, [], Path(destination, "saved_model.pb"))


def test_another_member_keeps_the_group():
    own(GRAPH, OWNER, TEAM, 0o4660)
    assert clear_as(MEMBER, [TEAM], "model", "--in-place") == (0, "")
    assert access(GRAPH) == (MEMBER, TEAM, 0o660, {})
    assert can_read(OWNER, [TEAM], GRAPH)


@pytest.mark.parametrize("output", ["--in-place", "--dry-run", "--check", "-o copy", "-r -o copy"])
@pytest.mark.parametrize(("file", "mode"), [(GRAPH, 0o640), (GRAPH, 0o604), (FINGERPRINT, 0o640)])
def test_writer_who_cannot_set_the_group_is_refused(output, file, mode):
    own(file, OWNER, TEAM, mode)
    before = everything()
    status, err = clear_as(OWNER, [], "model", *output.split())
    assert status == 2
    assert f"{file}: a rewrite would change who can use this" in err
    assert "its group, 2345" in err
    assert everything() == before


def test_folder_of_a_store_whose_group_cannot_be_set_stops_the_mirror():
    os.makedirs("store/logs")
    shutil.move("model", "store")
    own("store/logs", OWNER, TEAM, 0o750)
    status, err = clear_as(OWNER, [], "-r", "store", "-o", "copy")
    assert status == 2
    assert "store/logs: a rewrite would change" in err
    assert os.listdir() == ["store"]


@pytest.mark.parametrize("output", ["--in-place", "--dry-run"])
def test_setgid_folder_gives_the_group_that_the_writer_cannot(output):
    own(GRAPH, OWNER, TEAM, 0o640)
    own("model", OWNER, TEAM, 0o2755)
    assert clear_as(OWNER, [], "model", output) == (0, "")
    assert access(GRAPH) == (OWNER, TEAM, 0o640, {})


@pytest.mark.parametrize(("mode", "copied"), [(0o644, 0o644), (0o444, 0o444), (0o664, 0o644)])
def test_anyone_can_copy_a_public_model(mode, copied):
    os.setxattr(GRAPH, "user.origin", b"hub")
    os.chmod(GRAPH, mode)
    assert clear_as(GUEST, [], "model", "-o", "copy") == (0, "")
    assert access("copy/saved_model.pb") == (GUEST, GUEST, copied, {"user.origin": b"hub"})


@pytest.mark.parametrize("output", ["-o copy", "-o empty -r"])
def test_read_only_folders_are_copied(output):
    os.makedirs("store/inner")
    shutil.copytree("model", "store/inner/1")
    os.mkdir("empty")
    own("empty", GUEST, GUEST, 0o755)
    for folder in ("model", "model/variables", "store/inner"):
        os.chmod(folder, 0o555)
    assert clear_as(GUEST, [], "model", *output.split()) == (0, "")
    assert access(Path(output.split()[1], "variables"))[2] == 0o555
    assert clear_as(GUEST, [], "-r", "store", "-o", "mirror") == (0, "")
    assert access("mirror/inner")[2] == 0o555
    assert Path("mirror/inner/1/saved_model.pb").read_bytes() == NEW


def test_dry_run_of_a_reader_who_could_not_write_is_not_refused():
    own(GRAPH, OWNER, TEAM, 0o664)
    os.chmod("model", 0o755)
    assert clear_as(GUEST, [], "model", "--check") == (1, "")


@pytest.mark.parametrize("output", ["--in-place", "--dry-run"])
def test_owner_is_not_locked_out(output):
    own(GRAPH, OWNER, TEAM, 0o600)
    os.setxattr(GRAPH, LIST, access_list(guest=6))
    status, err = clear_as(GUEST, [], "model", output)
    assert status == 2
    assert "its owner, 1234" in err
    assert GRAPH.read_bytes() == OLD


def test_existing_output_keeps_its_own_access():
    Path("out.pb").touch()
    own("out.pb", OWNER, TEAM, 0o600)
    os.setxattr("out.pb", LIST, access_list())
    os.setxattr(GRAPH, "user.origin", b"hub")
    status, err = clear_as(MEMBER, [TEAM], GRAPH, "-o", "out.pb")
    assert status == 2
    assert "you may not read it" in err
    graph.rewrite(GRAPH, "out.pb", graph.clear())
    assert access("out.pb") == (OWNER, TEAM, 0o640, {LIST: access_list()})


def refuse_attributes(*arguments):
    raise OSError(errno.ENOTSUP, "Operation not supported")


@pytest.mark.parametrize("listed", [access_list(), access_list(guest=0, group=4, others=4)])
def test_destination_without_access_lists_is_refused(monkeypatch, listed):
    os.setxattr(GRAPH, LIST, listed)
    monkeypatch.setattr(os, "setxattr", refuse_attributes)
    with pytest.raises(ValueError, match="access list cannot be set"):
        graph.rewrite("model", "copy", graph.clear())
    assert os.listdir() == ["model"]


def test_attributes_that_decide_no_reader_are_lost_with_a_warning(monkeypatch):
    os.setxattr(GRAPH, LIST, access_list(guest=6, group=4, others=4))
    os.setxattr(GRAPH, "user.origin", b"hub")
    monkeypatch.setattr(os, "setxattr", refuse_attributes)
    assert graph.rewrite(GRAPH, "out.pb", graph.clear()).warnings == [
        "the extended attribute user.origin could not be kept",
        "the extended attribute system.posix_acl_access could not be kept",
    ]
    assert access("out.pb") == (0, 0, 0o644, {})


def test_destination_with_one_mode_for_all_files_is_refused(monkeypatch):
    os.chmod(GRAPH, 0o600)
    monkeypatch.setattr(os, "chmod", lambda file, mode, real=os.chmod: real(file, 0o755))
    with pytest.raises(ValueError, match="does not take its mode, 600"):
        graph.rewrite(GRAPH, "out.pb", graph.clear())
    assert os.listdir() == ["model"]


def test_privileges_of_the_old_bytes_are_not_copied():
    try:
        os.setxattr(GRAPH, "security.capability", struct.pack("<5I", 0x2000000, 1, 0, 0, 0))
    except OSError:
        pytest.skip("needs file capabilities")
    assert graph.rewrite("model", "model", graph.clear()).warnings == []
    assert os.listxattr(GRAPH) == []


@pytest.mark.parametrize("destination", ["model", "copy"])
def test_staged_file_is_never_open_to_more_users(monkeypatch, destination):
    for path in (GRAPH, FINGERPRINT, "model/variables/data"):
        own(path, OWNER, TEAM, 0o640)
    for folder in (".", "model"):
        os.setxattr(folder, DEFAULT_LIST, access_list(guest=7, group=7, others=7, owner=7))
    seen = []

    def watch(real):
        def watched(*arguments):
            files = [path for path in Path().rglob("*") if ".devspec-" in str(path) and path.is_file()]
            seen.extend(can_read(GUEST, [0], path) for path in files)
            return real(*arguments)

        return watched

    for name in ("chown", "chmod", "removexattr", "fsync"):
        monkeypatch.setattr(os, name, watch(getattr(os, name)))
    graph.rewrite("model", destination, graph.clear())
    assert set(seen) == {False}


def test_system_without_extended_attributes(monkeypatch):
    own(GRAPH, OWNER, TEAM, 0o640)
    with monkeypatch.context() as patch:
        for name in ("listxattr", "getxattr", "setxattr", "removexattr"):
            patch.delattr(os, name)
        graph.rewrite("model", "copy", graph.clear())
    assert access("copy/saved_model.pb") == (OWNER, TEAM, 0o640, {})


@pytest.mark.parametrize("linked", ["saved_model.pb", "words.txt"])
def test_copy_does_not_open_what_a_private_folder_kept_closed(tmp_path, linked):
    model, private = tmp_path / "model", tmp_path / "private"
    for folder in (model, private):
        folder.mkdir(0o755)
    for name in ("saved_model.pb", "words.txt"):
        ((private if name == linked else model) / name).write_bytes(OLD)
    (model / linked).symlink_to(private / linked)
    graph.rewrite(model, tmp_path / "open", graph.clear())
    private.chmod(0o700)
    with pytest.raises(ValueError, match=r"it is a link into .*private"):
        graph.rewrite(model, tmp_path / "closed", graph.clear())
    assert not (tmp_path / "closed").exists()
