"""Models that a program holds."""

import gzip
import io

import pytest

import devspec
from devspec import graph
from testkit.wire import field, node

SMALL = node("a", "/gpu:0")
LARGE = node("w", "", field(9, bytes(3 << 20))) + SMALL


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
def test_file_objects(tmp_path, data):
    class OnlyReads:
        def read(self):
            return data

    (tmp_path / "g").write_bytes(b"skip" + data)
    with open(tmp_path / "g", "rb") as file:
        file.read(4)
        for source in (file, io.BytesIO(data), gzip.open(io.BytesIO(gzip.compress(data))), OnlyReads()):  # noqa: SIM115
            output = io.BytesIO()
            graph.rewrite(source, output, graph.canonical)
            assert output.getvalue() == data.replace(SMALL, node("a", "/device:GPU:0"))
        assert not file.closed


def test_text_file_object_and_empty_stream():
    with pytest.raises(TypeError, match="binary mode"):
        graph.count_devices(io.StringIO("node {}"))
    with pytest.raises(graph.GraphError, match="nothing to check"):
        graph.check(io.BytesIO())


@pytest.mark.parametrize("kind", [devspec.DeviceSpec, devspec.DeviceSpecV1])
def test_rule_may_return_a_spec(kind):
    output = graph.rewrite_bytes(SMALL, lambda name: kind.from_string(name).replace(job="w"))
    assert output == node("a", "/job:w/device:GPU:0")


def test_tensorflows_objects(tf):
    @tf.function
    def double(x):
        with tf.device("/gpu:1"):
            return tf.add(x, x, name="sum")

    function = double.get_concrete_function(tf.TensorSpec([]))
    graph_def = function.graph.as_graph_def()
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
    for source in (function, function.graph, graph_def, meta_graph):
        assert [(place.node, place.device) for place in graph.locations(source)] == [("sum", "/device:GPU:1")]
    assert graph.check(tf.compat.v1.GraphDef()) == []
    moved = graph.rewrite_message(meta_graph, lambda name: tf.DeviceSpec(device_type="CPU", device_index=0))
    assert meta_graph.graph_def.node[1].device == "/device:GPU:1"
    meta_graph.graph_def.node[1].device = "/device:CPU:0"
    assert moved == meta_graph
    with pytest.raises(graph.NotAGraphError, match="NodeDef"):
        graph.count_devices(graph_def.node[1])
    for wrong in (double, function.outputs[0]):
        with pytest.raises(TypeError, match="concrete function"):
            graph.count_devices(wrong)
    with pytest.raises(TypeError, match="a protobuf message"):
        graph.rewrite_message(function.graph, str)
