import pytest

from devspec import graph
from devspec.graph import GraphError
from tests.graph.wire import event, field, meta_graph, node

FIRST = event(field(3, "brain.Event:2"))
DATA = FIRST + event(field(4, node("a", "/gpu:0"))) + event(field(9, meta_graph(node("b", "/cpu:0"))))


def test_reads_both_kinds_of_graph():
    assert [(place.node, place.device) for place in graph.locations(DATA)] == [
        ("a", "/gpu:0"),
        ("b", "/cpu:0"),
    ]


def test_is_read_only():
    with pytest.raises(GraphError, match="does not rewrite"):
        graph.rewrite_bytes(DATA, graph.canonical)


@pytest.mark.parametrize("at", [1, 9, 14, 30])
def test_damaged_record_is_named_by_its_offset(at):
    at += len(FIRST)
    for data, problem in ((DATA[:at], "cut"), (DATA[:at] + b"\xee" + DATA[at + 1 :], "checksum")):
        with pytest.raises(GraphError, match=problem) as caught:
            graph.count_devices(data)
        assert caught.value.offset == len(FIRST)


def test_reads_what_tensorflow_writes(tf, tmp_path):
    with tf.Graph().as_default() as built, tf.device("/gpu:1"):
        tf.constant(1)
        tf.compat.v1.summary.FileWriter(str(tmp_path), built).close()
    assert graph.count_devices(next(tmp_path.iterdir())) == {"/device:GPU:1": 2}
