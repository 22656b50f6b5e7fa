"""Exported models whose verdicts hang on a detail of a loader. Each was settled by a real run."""

import io
from pathlib import Path

import pytest

from devspec import graph
from testkit.text_nodes import op, saved_model

CPUS = ["/cpu:0", "/cpu:1", "/cpu:2"]


def model(name):
    return Path(__file__).with_name("verdicts").joinpath(f"{name}.pb").read_bytes()


def faults(source, **options):
    return [(problem.kind, problem.device) for problem in graph.check(source, CPUS, **options)]


def fixed(source, **options):
    graph.fix(source, output := io.BytesIO(), CPUS, **options)
    return output.getvalue()


def test_python_initializes_tables_without_an_init_op():
    assert faults(model("table_without_init_op"), loader="python") == [("no_device", "/job:ps/task:0")]
    assert faults(fixed(model("table_without_init_op"), loader="python"), loader="python") == []


@pytest.mark.parametrize(("has_init_op", "expected"), [(False, [("no_device", "/job:ps")]), (True, [])])
def test_python_initializes_local_variables_unless_there_is_an_init_op(has_init_op, expected):
    scalar = {"dtype": "FLOAT", "value": "tensor { dtype: DT_FLOAT tensor_shape {} }"}
    nodes = [
        op("start", "Const", "", "/job:ps", **scalar),
        op("v", "VarHandleOp", dtype="FLOAT", shape="shape {}"),
        op("fill", "AssignVariableOp", "v start", dtype="FLOAT"),
        op("idle", "NoOp"),
        op("y", "Const", **scalar),
    ]
    collections = (
        r'collection_def { key: "local_variables" value { bytes_list { value: "\n\3v:0\22\4fill" } } }'
    )
    if has_init_op:
        collections += ' collection_def { key: "saved_model_main_op" value { node_list { value: "idle" } } }'
    source = saved_model(*nodes, serve="y").replace(b"signature_def", f"{collections} signature_def".encode())
    assert faults(source, loader="python") == expected


@pytest.mark.parametrize(("tags", "count"), [(["serve"], 1), (None, 2)])
def test_python_loads_a_file_with_several_meta_graphs_the_tf1_way(tags, count):
    assert faults(model("two_meta_graphs"), loader="python", tags=tags) == [("no_device", "/job:ps")] * count


def test_python_ignores_the_device_of_a_fed_placeholder():
    nodes = op("x", "Placeholder", "", "/job:ps", dtype="FLOAT"), op("y", "Neg", "x", T="FLOAT")
    feed = b'inputs { key: "x" value { name: "x:0" } } outputs {'
    assert faults(saved_model(*nodes, serve="y").replace(b"outputs {", feed), loader="python") == []


@pytest.mark.parametrize(
    ("name", "fault"),
    [("constant_in_a_loop", ("no_device", "/job:ps/cpu:1")), ("custom_gradient", ("malformed", "cuda:0"))],
)
def test_node_whose_result_is_unused_can_still_fail(name, fault):
    assert faults(model(name)) == [fault]
    assert not any("elsewhere" in note for note in graph.check(model(name), CPUS).notes)
    assert faults(fixed(model(name))) == []


def test_iterator_is_parted_from_its_handle_by_pythons_importer():
    beside = {
        "beside": "leader",
        "output_types": "list { type: DT_FLOAT }",
        "output_shapes": "list { shape {} }",
    }
    source = saved_model(
        op("leader", "NoOp"),
        op("iterator", "IteratorV2", "", "/cpu:2", shared_name='s: ""', container='s: ""', **beside),
        op("handle", "IteratorToStringHandle", "iterator"),
        op("user", "IteratorFromStringHandleV2", "handle", "/cpu:2"),
        op("y", "IteratorToStringHandle", "user"),
        serve="y",
    )
    (problem,) = graph.check(source, CPUS)
    assert problem.kind == "resource_edge"
    assert "once Python imports the graph" in problem.message
    assert faults(fixed(source)) == []


def test_unpinned_iterator_stays_beside_its_handle():
    devices = {it.node: it.device for it in graph.locations(fixed(model("iterator"), unpin=True))}
    assert "IteratorV2" not in devices
    assert devices["IteratorFromStringHandleV2"] == "/device:CPU:0"


@pytest.mark.parametrize("unpin", [False, True])
def test_mended_iterator_runs(tf, tmp_path, unpin):
    (tmp_path / "saved_model.pb").write_bytes(fixed(model("iterator"), unpin=unpin))
    config = tf.compat.v1.ConfigProto(device_count={"CPU": len(CPUS)})
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        assert session.run("add:0", {"x:0": [1.0] * 4}).tolist() == [2.0] * 4
