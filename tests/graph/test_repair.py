"""What `check` offers is what `fix` does, and both refuse the same models."""

import errno
import io
import json

import pytest

from devspec import graph
from devspec.cli import main
from testkit.text_nodes import gpu_only, number, text
from testkit.wire import field, node, saved_model
from tests.graph.helpers import colocated
from tests.support import CASES, words_of


def assert_refused(model, devices, reason):
    problems = graph.check(model, devices)
    assert {problem.fix for problem in problems} == {""}
    assert any(reason in problem.message for problem in problems)
    with pytest.raises(graph.PlacementError, match=reason):
        graph.fix(model, None, devices)


def test_no_command_merges_two_variables():
    assert_refused(CASES / "one_shared_name.pbtxt", ["/cpu:0"], "same `shared_name`")


def test_no_command_moves_an_op_to_a_device_without_its_kernel():
    assert_refused(text(number("a"), gpu_only("b", "a", "/gpu:0")), ["/cpu:0"], "needs a GPU")


def test_op_needs_a_kernel_on_a_remote_task_too():
    assert_refused(CASES / "cudnn_on_a_worker.pbtxt", ["/job:chief", "/job:worker"], "needs a GPU")


def test_command_for_a_group_changes_only_that_group(tmp_path):
    others = b"".join(node(f"n{at}", f"/gpu:{at % 2}") for at in range(100))
    (path := tmp_path / "g").write_bytes(node("a", "/gpu:0") + node("b", "/gpu:1", colocated("a")) + others)
    (problem,) = graph.check(path, ["/gpu:0", "/gpu:1"])
    assert main(words_of(problem.fix)[1:]) == 0
    assert path.read_bytes() == node("a", "/gpu:0") + node("b", "/device:GPU:0", colocated("a")) + others


def test_every_task_has_a_cpu():
    assert graph.check(text(number("a", "/cpu:0"), number("b", "/gpu:0")), ["/gpu:0"]) == []
    assert graph.check(text(number("a", "/job:ps/cpu:0")), ["/job:w/cpu:0", "/job:ps/gpu:0"]) == []


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_grows_with_the_problems_and_not_with_the_cluster(tmp_path, capsys, options):
    def output_size(count):
        (tmp_path / "cluster.json").write_text(json.dumps({"w": ["host"] * count}))
        nodes = [node(f"a{at}", f"/job:w/task:{at}/gpu:0") + node(f"b{at}", "/job:w") for at in range(count)]
        (tmp_path / "g").write_bytes(b"".join(nodes))
        assert (
            main(["check", str(tmp_path / "g"), "--cluster", str(tmp_path / "cluster.json"), *options]) == 1
        )
        return len(capsys.readouterr().out)

    assert output_size(200) < 13 * output_size(20)


SAVED_TEXT = 'meta_graphs { graph_def { node { name: "a" op: "NoOp" device: "/cpu:0" } } }'
UNPARSED = {
    "byte-order mark": SAVED_TEXT.encode("utf-8-sig"),
    "UTF-16": SAVED_TEXT.encode("utf-16"),
    "twice": SAVED_TEXT.replace("device:", 'device: "/gpu:0" device:').encode(),
}


@pytest.mark.parametrize("reason", UNPARSED)
def test_text_that_tensorflow_cannot_parse_is_a_broken_graph(tmp_path, reason):
    (tmp_path / "saved_model.pbtxt").write_bytes(UNPARSED[reason])
    (problem,) = graph.check(tmp_path)
    assert problem.kind == "broken_graph"
    assert reason in problem.message
    assert graph.check(SAVED_TEXT.encode()) == []


@pytest.mark.parametrize("reason", UNPARSED)
def test_tensorflow_cannot_parse_that_text(tf, tmp_path, reason):
    from tensorflow.python.saved_model.loader_impl import parse_saved_model

    (tmp_path / "saved_model.pbtxt").write_bytes(UNPARSED[reason])
    with pytest.raises((OSError, UnicodeDecodeError)):
        parse_saved_model(str(tmp_path))


class SmallDisk(io.RawIOBase):
    """Takes seven bytes at a time, until it is full."""

    def __init__(self, room):
        self.data, self.room = b"", room

    def write(self, block):
        if len(self.data) >= self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        self.data += bytes(block[:7])
        return len(block[:7])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_destination_that_takes_part_of_a_block(encoding):
    old, new = (
        f'node {{ name: "a" device: "{name}" }}'.encode(encoding) for name in ("/gpu:0", "/device:GPU:0")
    )
    graph.rewrite(old, disk := SmallDisk(1000), graph.canonical)
    assert disk.data == new
    with pytest.raises(OSError, match="No space"):
        graph.rewrite(old, SmallDisk(14), graph.canonical)


def test_no_edit_makes_a_name_that_is_too_long():
    model = node("a", "/job:" + "j" * 4085)
    with pytest.raises(ValueError, match="over the limit of 4,096 characters"):
        graph.pin(model, None, "/gpu:0")
    with pytest.raises(ValueError, match="over the limit of 4,096 characters"):
        graph.rewrite(model, None, graph.remap({"": "/gpu:0"}))


@pytest.mark.parametrize("tag", ["a,b", " a "])
def test_command_for_a_tag_that_no_option_can_give(tmp_path, tag):
    tagged = field(1, field(4, tag)) + field(2, node("a", "/gpu:0"))
    (path := tmp_path / "g").write_bytes(saved_model(node("a", "/cpu:0")) + field(2, tagged))
    assert [problem.fix for problem in graph.check(path, tags=[tag])] == [""]
    (problem,) = graph.check(path)
    assert main(words_of(problem.fix)[1:]) == 0
    assert graph.check(path) == []


def test_warning_names_its_model_whatever_else_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "12":
        send = field(5, field(1, "recv_device"), field(2, field(2, "/job:w/task:1/cpu:0")))
        (tmp_path / name).write_bytes(node("send", "", send))
    assert main(["clear", "1", "2", "--dry-run"]) == 0
    warnings = [line for line in capsys.readouterr().err.splitlines() if "is kept" in line]
    assert [line.partition("'/job")[0] for line in warnings] == ["devspec: warning: 1, 2: "]
