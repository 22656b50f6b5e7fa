import gzip
import io
import pickle
import tarfile
import tracemalloc

import pytest

from devspec import graph
from devspec.graph import GraphError
from testkit.wire import field, function, meta_graph, node, record, saved_model, varint
from tests.support import CASES

NODE = node("x", "/gpu:0", op="Placeholder")
ONNX = b"\x08\x08" + field(2, "pytorch") + field(7, field(1, field(1, "x"), field(2, "y"), field(4, "Relu")))


def tar_of(data, format):
    archive, member = io.BytesIO(), tarfile.TarInfo("graph.pb")
    member.size = len(data)
    with tarfile.open(fileobj=archive, mode="w", format=format) as tar:
        tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        NODE,
        field(1, field(4, "/gpu:0")),
        function("f", node("x", "/gpu:0", number=3)),
        field(1, field(1, "n" * 25), field(4, "/gpu:0")),  # starts with a newline and #
        field(2, NODE),
        meta_graph(NODE),
        field(2, field(2, NODE)),
        saved_model(NODE),
        b'future: 1 node { device: "/gpu:0" }',
        b'graph_def { node { device: "/gpu:0" } }',
        b'meta_graphs { object_graph_def { nodes { resource { device: "/gpu:0" } } } }',
    ],
)
def test_format_is_told_from_the_content(data):
    assert graph.count_devices(data) == graph.count_devices(bytearray(data)) == {"/gpu:0": 1}


@pytest.mark.parametrize("data", [b"", b"\n", b"# nothing\n", b"\xef\xbb\xbf", node("n"), b"\x22\x00"])
def test_empty_graph_is_no_error(data):
    assert graph.count_devices(data) == {}
    assert graph.rewrite_bytes(data, graph.clear()) == data


def test_format_settles_a_doubt():
    data = field(1, field(4, "serve"))
    assert graph.count_devices(data) == {}
    for format in ("GraphDef", "graphdef-binary"):
        assert graph.count_devices(data, format=format) == {"serve": 1}
    assert graph.count_devices(b"other: 1", format="text") == {}
    with pytest.raises(GraphError, match="no meta graph"):
        graph.count_devices(b"a: 1", format="saved_model")
    with pytest.raises(GraphError, match="line 1"):
        graph.count_devices(b"{}", format="graphdef")
    with pytest.raises(ValueError, match="format must be one of"):
        graph.count_devices(data, format="onnx")


V7_TAR = b"g.pb".ljust(100, b"\0") + b"0000644\0" + b"0000000\0" * 2 + b"00000000000\0" * 2 + b"006445\0 "
V7_TAR = (V7_TAR.ljust(329, b"\0") + b"0000000\0" * 2).ljust(1536, b"\0")
"""What `tar --format=v7` makes of an empty file."""


@pytest.mark.parametrize(
    ("name", "data", "shown"),
    [
        ("m.pb", b"version https://git-lfs.github.com/spec/v1\noid sha256:1\n", "Git LFS pointer"),
        ("m.h5", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("m.keras", b"PK\x03\x04", "a Keras model.* Export it first"),
        ("m.pt", b"PK\x03\x04", "zip archive"),
        ("m.gz", gzip.compress(NODE), "gzip"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("m.bin", ONNX, "ONNX"),
        ("saved_model.cpb", b"", "chunked SavedModel"),
        ("checkpoint", b'model_checkpoint_path: "a"', "checkpoint"),
        ("m.index", b"\0" * 40 + bytes.fromhex("57fb808b247547db"), "checkpoint"),
        ("m.data-00000-of-00001", NODE, "checkpoint"),
        ("m.tfrecord", record(field(1, "features")), "TFRecord file of data"),
        ("config.pbtxt", b'platform: "x"', "starts with 'platform'"),
        ("m.json", b'{"node": []}', "no GraphDef.*line 1"),
        ("m.pkl", pickle.dumps({}), "no GraphDef.*byte"),
        ("m.bin", tar_of(NODE, tarfile.GNU_FORMAT), "a tar archive"),
        ("v7.pb", V7_TAR, "a tar archive"),
        ("posix", tar_of(NODE, tarfile.PAX_FORMAT), "a tar archive"),
        ("model.json", b'\xef\xbb\xbf{\r\n "format": "graph-model", "modelTopology": {}}', "TensorFlow.js"),
        ("tfhub_module.pb", b"\x08\x03", "TensorFlow Hub module"),
        ("keras_metadata.pb", b"", "Keras metadata"),
        ("k.pb", field(1, b"\x10\x01", field(3, "root"), field(4, "_tf_keras"), field(5, "{}")), "Keras"),
        ("f.pb", b"\x08\x01\x10\x02\x18\x03\x20\x04\x28\x05" + field(6, b"\x08\x01"), "fingerprint"),
        ("a.pb", (CASES / "function_def.pb").read_bytes(), "a FunctionDef"),
        ("b.pb", (CASES / "run_metadata.pb").read_bytes(), "a RunMetadata"),
        ("settings.pbtxt", b'name: "a" version: 3', "starts with 'name'"),
        ("other.pb", field(20, "x"), "another message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path, name, data, shown):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(GraphError, match=f"{name}: this is .*{shown}"):
        graph.count_devices(tmp_path / name)


def test_huge_foreign_file_is_refused_unread(tmp_path):
    with open(tmp_path / "weights", "wb") as file:
        file.write(b"PK\x03\x04")
        file.truncate(1 << 27)
    tracemalloc.start()
    try:
        with pytest.raises(GraphError, match="zip archive"):
            graph.count_devices(tmp_path / "weights")
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["node/init", "node", "library/x", "versions", "graph_def"])
def test_binary_graph_that_starts_like_text(name):
    """A node starts with a newline, and its length and that of its name can be any characters."""
    for size in range(130):
        assert graph.count_devices(node(name, "/gpu:0", op="A" * size)) == {"/gpu:0": 1}


def test_binary_graph_past_two_gib_is_refused(tmp_path):
    with open(tmp_path / "g.pb", "wb") as file:
        file.write(NODE + b"\x2a" + varint(1 << 31))
        file.truncate(file.tell() + (1 << 31))
    with pytest.raises(GraphError, match="limit of 2 GiB"):
        graph.check(tmp_path / "g.pb", ["/gpu:0"])


def test_messages_that_lie_beside_a_real_model(tf, tmp_path):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    module = tf.Module()
    module.call = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path))
    meta = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes()).meta_graphs[0]
    others = [(function.SerializeToString(), "FunctionDef") for function in meta.graph_def.library.function]
    others.append((meta.meta_info_def.stripped_op_list.SerializeToString(), "OpList"))
    others.append((meta.graph_def.library.SerializeToString(), "FunctionDefLibrary"))
    others.append(
        (tf.train.ClusterSpec({"w": ["a:1"]}).as_cluster_def().SerializeToString(), "another message")
    )
    for data, shown in [*others, ((tmp_path / "fingerprint.pb").read_bytes(), "fingerprint")]:
        with pytest.raises(GraphError, match=shown):
            graph.count_devices(data)


def test_folder_without_a_model(tmp_path):
    for name, shown in [
        ("checkpoint", "checkpoint folder"),
        ("a.meta", "Try .*a.meta"),
        ("saved_model.cpb", "chunked"),
    ]:
        (tmp_path / name).touch()
        with pytest.raises(GraphError, match=shown):
            graph.count_devices(tmp_path)


def test_source_of_the_wrong_type():
    with pytest.raises(TypeError, match="a path or bytes"):
        graph.count_devices(3)


@pytest.mark.parametrize("format", ["metagraphdef", "savedmodel"])
@pytest.mark.parametrize(
    ("data", "form"), [(b'node { device: "/gpu:0" }', "text"), (node("sum", "/gpu:0") * 2, "binary")]
)
def test_wrong_format_is_not_a_model_without_devices(data, form, format):
    with pytest.raises(graph.GraphError, match=f"looks like a graphdef.* {format}-{form}"):
        graph.count_devices(data, format=format)
