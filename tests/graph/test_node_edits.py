"""The bytes that an edit of one node writes."""

import pytest

from devspec import graph
from devspec.graph._renaming import writing
from testkit.wire import attribute, field, node
from tests.graph.helpers import fixed, pinned
from tests.placer.recorded import cases

NEW = 'device: "/job:w"'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "layout",
    [
        'node {\n  name: "a"\n  op: "X"\n  input: "b"«\n  @»\n  attr {\n    key: "k"\n  }\n}\n',
        'node {  # why\n\n\tname: "a"  # what«\n\t@»\n}',
        'node {\n  # op: "X"\n    name: "a",\n    input: [\n      "b",\n      "c"  # ]\n    ];«\n    @»\n}',
        'node { name: "a" op: "X"« @» attr { key: "k" } }',
        "node<name:'a',input:['b']« @ »>",
        "node {« @ »}",
        'node {«\n  @»\n  attr { key: "k" }\n  name: "a"\n}',
        'node: [{ name: "a"« @» }, { name: "b" "c"« @» }]',
    ],
)
def test_added_device_follows_the_layout(layout, newline):
    """What stands between « and » is added."""
    parts = layout.replace("\n", newline).replace("@", NEW).replace("»", "«").split("«")
    assert pinned("".join(parts[::2]).encode(), "/job:w").decode() == "".join(parts)


def test_empty_device_field_is_filled_and_emptied():
    data = b"node { attr { key: 'k' } device: '' }"
    assert pinned(data, "/job:w") == data.replace(b"''", b"'/job:w'")
    assert pinned(pinned(data, "/job:w"), "") == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_encoding_is_kept(encoding):
    old, new = '\ufeffnode { name: "é" }', f'\ufeffnode {{ name: "é" {NEW} }}'
    assert pinned(old.encode(encoding), "/job:w") == new.encode(encoding)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n  s: GONE\n  s: KEPT\n", "\n  s: KEPT\n"),
        ("\n  s: KEPT\n  s: GONE\n  s: GONE\n  ", "\n  s: KEPT\n  "),
        ("\n  s: GONE  # why\n", "\n  # why\n"),
        (" s: GONE ", " "),
        (" s: GONE, s: KEPT; s: GONE; ", " s: KEPT; "),
        (" s: [GONE] ", " s: [] "),
        (" s: [GONE, KEPT, GONE] ", " s: [KEPT] "),
        (" s: [\n  KEPT,  # why\n  GONE\n] ", " s: [\n  KEPT  # why\n] "),
        (" s: 'loc:@' \"gone\" s: KEPT", " s: KEPT"),
    ],
)
def test_removed_class_entry_leaves_the_layout(old, new, newline):
    def model(entries):
        entries = entries.replace("GONE", '"loc:@gone"').replace("KEPT", '"loc:@a"').replace("\n", newline)
        return f'node {{ name: "a" attr {{ key: "_class" value {{ list {{{entries}}} }} }} }}'.encode()

    assert fixed(model(old)) == model(new)


def test_binary_edits():
    def beside(*names):
        return attribute("_class", field(1, *(field(2, f"loc:@{name}") for name in names)))

    assert fixed(node("a", "", beside("x" * 200, "a"))) == node("a", "", beside("a"))
    head, rest = field(1, "a") + field(2, "X") + field(3, "b"), attribute("k", field(2, "x" * 110))
    assert pinned(field(1, head, rest), "/job:w") == field(1, head, field(4, "/job:w"), rest)
    assert pinned(field(1, head, field(4, "/job:w"), rest), "") == field(1, head, rest)


def test_overridden_device_does_not_come_back():
    assert graph.locations(pinned(field(1, field(4, "/job:a"), field(4, "/job:b")), "")) == []


def test_output_is_the_same_past_the_limit_of_the_log(monkeypatch):
    data = b"".join(node(f"n{at}", "", attribute("_class", field(1, field(2, "loc:@x")))) for at in range(99))
    expected = pinned(data, "/job:w"), fixed(data)
    monkeypatch.setattr(writing, "_FILE_LOG_LIMIT", 16)
    assert (pinned(data, "/job:w"), fixed(data)) == expected


def test_edits_are_written_as_protobuf_writes_them(tf):
    from google.protobuf import text_format
    from tensorflow.core.framework.graph_pb2 import GraphDef

    for case in cases()[:150]:
        message = GraphDef.FromString(case.graph)
        scopes = message.node, *(function.node_def for function in message.library.function)
        for number, each in enumerate(each for nodes in scopes for each in nodes):
            if each.op == "VarHandleOp":  # a pin that joins two resources is refused
                each.attr["shared_name"].s = b"%d" % number
        data, as_text = message.SerializeToString(deterministic=True), text_format.MessageToBytes(message)
        output = pinned(data, "/job:w")
        for nodes in scopes:
            for each in nodes:
                each.device = tf.DeviceSpec.from_string(each.device).replace(job="w").to_string()
        assert output == message.SerializeToString(deterministic=True)
        assert text_format.Parse(pinned(as_text, "/job:w"), GraphDef()) == message
