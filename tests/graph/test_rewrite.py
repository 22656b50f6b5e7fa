import sys

import pytest

from devspec import DeviceSpecError, canonical_name, graph
from testkit.wire import attribute, field, function, node

SEND = attribute("send_device", field(2, "/gpu:0"))
BAD = node("good", "/gpu:0") + function("f", node("tower/MatMul", "cuda:1", number=3))


def test_rule_is_asked_once_for_each_name_and_never_for_none():
    asked = []
    data = b"""node [{device: "/gpu:0"}, {device: '/gpu:0'}, {device: ""}, {device: "cpu"},
        {op: "MultiDeviceIterator" attr { key: "devices" value { list { s: ["/gpu:0", ""] } } }}]"""
    graph.rewrite_bytes(data, lambda name: asked.append(name) or name)
    assert asked == ["/gpu:0", "cpu"]


def test_required_device_is_kept_with_a_warning(tmp_path):
    report = graph.rewrite(node("send", "/gpu:0", SEND), tmp_path / "out", graph.clear())
    assert (tmp_path / "out").read_bytes() == node("send", "", SEND)
    assert report.changes == {("/gpu:0", ""): 1}
    assert len(report.warnings) == 1
    assert report.warnings[0].startswith("'/gpu:0' is kept in an attribute of node \"send\"")


@pytest.mark.parametrize("rule", [graph.canonical, graph.clear("job"), graph.remap({"/job:a": ""}), str])
def test_bad_name_is_an_error_that_names_the_node(rule):
    with pytest.raises(
        DeviceSpecError, match='node "tower/MatMul" in function "f" has device "cuda:1"'
    ) as caught:
        graph.rewrite_bytes(BAD, rule)
    assert "devspec remap MODEL --map cuda:1=/device:GPU:1" in str(caught.value)
    assert (caught.value.spec, caught.value.suggestion) == ("cuda:1", "/device:GPU:1")


def test_bad_name_can_be_kept_removed_or_mended():
    report = graph.rewrite(BAD, None, graph.canonical, errors="keep")
    assert (list(report.changes), len(report.warnings)) == ([("/gpu:0", "/device:GPU:0")], 1)
    assert graph.count_devices(graph.rewrite_bytes(BAD, graph.clear())) == {}
    assert graph.count_devices(graph.rewrite_bytes(BAD, graph.remap({"cuda:1": "/gpu:1"}))) == {
        "/gpu:0": 1,
        "/device:GPU:1": 1,
    }


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"/job:\xff", "devspec clear" if sys.platform == "win32" else r"\$'/job:\\xff='"),
        (b"/job:" + b"j" * 5000, "limit of 4,096.*devspec clear"),
    ],
    ids=["binary", "long"],
)
def test_names_that_are_not_text_or_too_long(name, shown):
    with pytest.raises(DeviceSpecError, match=shown):
        graph.rewrite_bytes(node("n", name), graph.canonical)
    assert graph.rewrite_bytes(node("n", name), graph.clear()) == node("n")


def test_rule_that_misbehaves():
    data = node("n", "/device:GPU")
    with pytest.raises(ValueError, match="'junk', which is no device name"):
        graph.rewrite(data, None, lambda name: "junk")
    with pytest.raises(DeviceSpecError, match="which the rule refuses"):
        graph.rewrite_bytes(data, canonical_name)
    with pytest.raises(TypeError, match="a str from the rule"):
        graph.rewrite_bytes(data, lambda name: None)
    with pytest.raises(ZeroDivisionError):
        graph.rewrite_bytes(data, lambda name: 1 / 0)


def test_bad_arguments():
    with pytest.raises(ValueError, match="'null'"):
        graph.rewrite_bytes(b"", str, errors="null")
    for data, rule in (("model.pb", str), (b"", {"/gpu:0": ""})):
        with pytest.raises(TypeError):
            graph.rewrite_bytes(data, rule)


def test_patterns_that_change_nothing_get_a_warning():
    rule = graph.remap({"/job:wroker": "/job:a", "/gpu:*": "/cpu:0", "/job:worker": "/job:b"})
    assert graph.rewrite(node("n", "/job:worker/gpu:0"), None, rule).warnings == [
        "the pattern '/job:wroker' matches nothing.",
        "the pattern '/job:worker' changes nothing, because earlier patterns take all that it matches.",
    ]


@pytest.mark.parametrize("new", ["/job:", "/job:my-job", "/task:-1", "/device:GPU:4294967296"])
@pytest.mark.parametrize("old", ["/job:ps", "cuda:1"])
@pytest.mark.parametrize("errors", ["raise", "keep"])
def test_replacement_that_the_runtime_calls_malformed_is_refused(old, new, errors):
    for rule in (graph.remap({old: new}), lambda name: new):
        with pytest.raises(ValueError, match=r'refused.* node "n".* runtime calls malformed'):
            graph.rewrite(node("n", old), None, rule, errors=errors)


def test_name_that_was_malformed_may_keep_its_fault_but_not_get_another():
    data = node("n", "/job:my-job/gpu:0")
    for rule in (graph.canonical, graph.remap({"/gpu:*": "/cpu:0"})):
        (warning,) = graph.rewrite(data, None, rule).warnings
        assert warning.endswith("calls malformed, as it does the old name")
    with pytest.raises(ValueError, match="calls malformed"):
        graph.rewrite(data, None, graph.remap({"/gpu:*": "/job:your-job"}))
