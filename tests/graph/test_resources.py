"""A rewrite makes no two resources one, and no one resource two."""

import io

import pytest

from devspec import graph
from testkit.text_nodes import call, function, number, op, read, saved_model, text, variable
from testkit.wire import attribute, field, node
from tests.support import SHARED, run_command

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
MERGED, SPLIT = "and so become one", "and so become two"


def named(name):
    return {"shared_name": f's: "{name}"'}


def in_text(first, second):
    return text(variable("a", first, **named("v")), variable("b", second, **named("v")))


def in_binary(first, second, *more):
    shared = attribute("shared_name", field(2, "v"))
    return node("a", first, shared, *more, op="VarHandleOp") + node("b", second, shared, op="VarHandleOp")


def in_binary_off_the_fast_path(first, second):
    return in_binary(first, second, attribute("debug_name", field(2, "x" * 5000)))


def is_refused(data, rule):
    try:
        graph.rewrite_bytes(data, rule)
    except ValueError as error:
        assert "the rewrite is refused" in str(error)
        return True
    return False


@pytest.mark.parametrize("model", [in_text, in_binary, in_binary_off_the_fast_path])
@pytest.mark.parametrize(
    ("first", "second", "rule", "harm"),
    [
        ("/cpu:1", "/cpu:2", graph.clear(), MERGED),
        ("/cpu:1", "/cpu:2", graph.remap({"/cpu:*": "/cpu:0"}), MERGED),
        ("/cpu:1", "/cpu:2", lambda name: "/cpu:0", MERGED),
        ("/job:ps/task:0", "/job:ps/task:1", graph.clear("task"), MERGED),
        ("", "/cpu:1", graph.clear(), MERGED),
        ("/cpu:0", "/cpu:1", graph.remap({"/cpu:1": ""}), MERGED),
        ("", "/job:ps", graph.clear(), MERGED),
        ("", "/cpu:0", graph.remap({"/cpu:0": "/cpu:1"}), SPLIT),
        ("", "/gpu:0", graph.remap({"/gpu:0": "/cpu:0"}), SPLIT),
        ("/cpu:1", "/device:CPU:1", lambda name: name.replace("cpu:1", "cpu:2"), SPLIT),
        ("/cpu:1", "/cpu:2", graph.remap({"/cpu:1": "/cpu:0"}), None),
        ("/cpu:1", "/cpu:2", graph.remap({"/cpu:1": "/cpu:2", "/cpu:2": "/cpu:1"}), None),
        ("/cpu:1", "/cpu:2", graph.canonical, None),
        ("/job:w/cpu:1", "/job:w/cpu:2", graph.clear("job"), None),
        ("/cpu:1", "/device:CPU:1", graph.clear(), None),
        ("", "/job:localhost/replica:0/task:0/cpu:0", graph.clear(), None),
        ("/cpu:0", "/job:worker/task:2/cpu:0", graph.clear(), None),
    ],
)
def test_rule_keeps_resources_as_they_are(model, first, second, rule, harm):
    if harm is None:
        assert graph.rewrite(model(first, second), None, rule).changes
        return
    output = io.BytesIO()
    with pytest.raises(ValueError, match=f'refused.* node "a" .* node "b" .*{harm}'):
        graph.rewrite(model(first, second), output, rule)
    assert output.getvalue() == b""


@pytest.mark.parametrize(
    ("kind", "first", "second", "is_shared"),
    [
        ("VarHandleOp", named("v"), named("w"), False),
        ("VarHandleOp", named("v"), named("v") | {"container": 's: "other"'}, False),
        ("VarHandleOp", named("v"), named("v") | {"container": 's: "localhost"'}, True),
        ("VarHandleOp", named(ANONYMOUS), named(ANONYMOUS), False),
        ("VarHandleOp", {}, named(""), True),
        ("VarHandleOp", {}, named("one"), False),
        ("VariableV2", {}, named("one"), True),
        ("VariableV2", named(""), named("\\157ne"), True),
        ("VariableV2", {}, {}, False),
        ("FIFOQueueV2", {}, named("one"), False),
        ("HashTableV2", {"use_node_name_sharing": "b: false"}, named("one"), False),
        ("HashTableV2", {"use_node_name_sharing": "b: true"}, named("one"), True),
        ("NcclAllReduce", named("sum"), named("sum"), False),
        ("SomebodysTable", named("t"), named("t"), True),
    ],
)
def test_what_names_a_resource(kind, first, second, is_shared):
    data = text(op("one", kind, "", "/cpu:1", **first), op("two", kind, "", "/cpu:2", **second))
    assert is_refused(data, graph.clear()) == is_shared


def test_python_gives_any_resource_of_a_saved_model_the_name_of_its_node():
    queues = op("one", "FIFOQueueV2", "", "/cpu:1"), op("two", "FIFOQueueV2", "", "/cpu:2", **named("one"))
    assert is_refused(saved_model(*queues), graph.clear())


def test_tables_of_one_vocabulary_file_may_become_one():
    def towers(kind):
        return text(
            *(op(f"t{at}", kind, "", f"/cpu:{at}", **named("hash_table_words.txt_-2_-1")) for at in range(2))
        )

    assert not is_refused(towers("HashTableV2"), graph.clear())
    assert is_refused(towers("MutableHashTableV2"), graph.clear())


@pytest.mark.parametrize(
    ("second", "is_harmed"), [("TemporaryVariable", True), ("DestroyTemporaryVariable", False)]
)
def test_temporary_variables_go_by_their_var_name(second, is_harmed):
    name = {"var_name": 's: "t"'}
    data = text(op("a", "TemporaryVariable", "", "/cpu:1", **name), op("b", second, "", "/cpu:2", **name))
    assert is_refused(data, graph.clear()) == is_harmed


@pytest.mark.parametrize(
    "way",
    [
        op("i", "IdentityN", "b") + read("r", "i", "/cpu:1"),
        call("c", "f", "b", takes="RESOURCE") + function("f", read("r", "x", "/cpu:1"), takes="RESOURCE"),
        call("c", "f", "b", takes="RESOURCE", gives="RESOURCE")
        + function("f", takes="RESOURCE", gives="RESOURCE", result="x")
        + read("r", "c", "/cpu:1"),
    ],
)
def test_handle_is_followed_through_calls(way):
    assert is_refused(in_text("/cpu:0", "") + text(way), graph.clear())


def test_staging_area_without_a_device_may_be_beside_its_consumer():
    stage, size = op("put", "Stage", "", "/cpu:1", **named("s")), op("size", "StageSize", **named("s"))
    with pytest.raises(ValueError, match=SPLIT):
        graph.pin(text(stage, size, op("use", "Cast", "size", "/cpu:1")), None, "/cpu:2", ["use"])


def test_tables_of_two_towers_are_on_one_cpu_already():
    data = text(*(op(f"t{at}", "HashTableV2", "", f"/gpu:{at}", **named("t")) for at in range(2)))
    assert not is_refused(data, graph.clear())


@pytest.mark.parametrize(
    "ties",
    [
        read("r", "b", "/cpu:1"),
        op("i", "Identity", "b", T="RESOURCE") + read("r", "i", "/cpu:1"),
        number("n", "/cpu:1", beside="b"),
    ],
)
def test_node_without_a_device_is_where_its_group_is(ties):
    assert is_refused(in_text("", "") + text(ties), graph.clear())
    assert not is_refused(in_text("/cpu:1", "") + text(ties), graph.clear())


@pytest.mark.parametrize(
    ("devices", "is_harmed"), [(("/cpu:1", "/cpu:2"), True), (("/cpu:1", "/cpu:1"), False)]
)
def test_each_call_of_a_function_has_the_resource_of_its_device(devices, is_harmed):
    calls = (call(f"c{at}", "f", device=device) for at, device in enumerate(devices))
    assert is_refused(text(*calls, function("f", variable("v"))), graph.clear()) == is_harmed


def test_each_meta_graph_has_resources_of_its_own():
    graphs = (f"meta_graphs {{ graph_def {{ {variable('v', device)} }} }}" for device in ("/cpu:1", "/cpu:2"))
    assert not is_refused(text(*graphs), graph.clear())


def test_pin_moves_a_node_that_lends_its_name_together_with_the_borrower():
    data = text(op("one", "VariableV2", "", "/cpu:1"), op("two", "VariableV2", "", "/cpu:1", **named("one")))
    assert graph.pin(data, None, "/cpu:2", ["one"]).changes == {("/cpu:1", "/device:CPU:2"): 2}


def test_pin_keeps_two_resources_apart():
    assert graph.pin(in_text("", "/cpu:1"), None, "/cpu:2", ["b"]).changes == {("/cpu:1", "/device:CPU:2"): 1}
    for nodes in (None, ["b"]):
        with pytest.raises(ValueError, match=f'refused.* node "a" .* node "b" .*{MERGED}'):
            graph.pin(in_text("/cpu:0", "/cpu:1"), None, "/cpu:0", nodes)


@pytest.mark.parametrize("mode", ["--in-place", "--dry-run", "--check"])
def test_command_refuses_with_status_2(tmp_path, mode):
    (tmp_path / "g.pb").write_bytes(data := in_binary("/cpu:1", "/cpu:2"))
    status, _, error = run_command("clear", tmp_path / "g.pb", mode)
    assert status == 2
    assert "refused" in error
    assert (tmp_path / "g.pb").read_bytes() == data


@pytest.mark.skipif(not SHARED.exists(), reason="needs the collection of real graphs")
@pytest.mark.parametrize("rule", [graph.canonical, graph.clear()])
def test_no_real_graph_is_refused(rule):
    paths = [path for path in SHARED.glob("graphs/*") if path.suffix in (".pb", ".pbtxt", ".meta")]
    assert paths
    assert [path.name for path in paths if is_refused(path.read_bytes(), rule)] == []
