import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devspec import DeviceSpec, DeviceSpecError, graph
from testkit.wire import node
from tests.support import fields_of, rough_names

NAME = "/job:w/task:1/device:GPU:3"


@pytest.mark.parametrize(
    ("mapping", "name", "expected"),
    [
        ({"/gpu:*": "/cpu:*"}, NAME, "/job:w/task:1/device:CPU:*"),
        ({"/job:*": "/job:x"}, NAME, "/job:x/task:1/device:GPU:3"),
        ({"/job:*/task:*/device:*:3": "/task:*"}, NAME, "/job:w/device:GPU:3"),
        ({"/gpu:3": "/task:0", "/job:w": ""}, NAME, "/job:w/task:0/device:GPU:3"),
        ({"/job:w": ""}, NAME, ""),
        ({"/gpu:0": "/cpu:0"}, "/gpu:*", "/gpu:*"),
        ({"/gpu:*": "/gpu:0"}, "/device:GPU", "/device:GPU:0"),
        ({"cuda:1": "/gpu:1"}, "cuda:1", "/device:GPU:1"),
        ({"cuda:1": "/gpu:1", "": "/cpu:0"}, "cuda:2", "cuda:2"),
    ],
)
def test_remap(mapping, name, expected):
    assert graph.remap(mapping)(name) == expected


def test_clear():
    assert graph.clear()("junk") == ""
    assert graph.clear("device_index", "job")(NAME) == "/task:1/device:GPU:*"
    assert graph.clear("device_type")(NAME) == "/job:w/task:1"


def test_rules_pickle():
    rules = pickle.loads(
        pickle.dumps([graph.canonical, graph.clear("job"), graph.remap({"/job:w": "/job:x"})])
    )
    assert [rule("/job:w/gpu:0") for rule in rules] == [
        "/job:w/device:GPU:0",
        "/device:GPU:0",
        "/job:x/device:GPU:0",
    ]


def test_bad_arguments_raise_at_once():
    with pytest.raises(ValueError, match="'gpu' is not a field"):
        graph.clear("gpu")
    with pytest.raises(DeviceSpecError, match="cuda"):
        graph.remap({"/gpu:0": "cuda:0"})
    for mapping in ("/gpu:0=/cpu:0", {"/gpu:0": None}):
        with pytest.raises(TypeError):
            graph.remap(mapping)


PARTS = [["", "/job:a", "/job:b", "/job:*"], ["", "/task:0", "/task:01"], ["", "/gpu:*", "/gpu:1", "/cpu:1"]]
names = st.tuples(*map(st.sampled_from, PARTS)).map("".join)


@given(st.lists(names, max_size=8, unique=True), names.filter(bool))
def test_first_of_many_patterns_wins(patterns, name):
    def is_match(pattern):
        pairs = zip(fields_of(DeviceSpec.from_string(pattern)), fields_of(spec), strict=True)
        return all(wanted in (None, "*", value) for wanted, value in pairs)

    spec = DeviceSpec.from_string(name)
    first = next((number for number, pattern in enumerate(patterns) if is_match(pattern)), None)
    expected = name if first is None else spec.replace(replica=first).to_string()
    rule = graph.remap({pattern: f"/replica:{number}" for number, pattern in enumerate(patterns)})
    assert rule(name) == expected
    assert graph.rewrite_bytes(node("n", name), rule) == node("n", expected)


@given(st.lists(rough_names.filter(bool), min_size=1, max_size=4), st.sampled_from(range(4)))
def test_built_in_rule_does_in_a_file_what_it_does_when_called(devices, number):
    remap = graph.remap({"/gpu:*": "/cpu:0", "/job:ps": "/job:my-job", "/task:12": ""})
    rule = [graph.canonical, graph.clear(), graph.clear("task", "device_index"), remap][number]
    data = b"".join(node("n", device) for device in devices)
    direct, wrapped = (graph.rewrite(data, None, r, errors="keep") for r in (rule, lambda name: rule(name)))
    assert direct.changes == wrapped.changes
    assert [text for text in direct.warnings if not text.startswith("the pattern")] == wrapped.warnings


def test_rule_that_has_been_used_pickles():
    rule = graph.remap({"/job:w": "/job:x"})
    assert rule("/job:w") == pickle.loads(pickle.dumps(rule))("/job:w") == "/job:x"
