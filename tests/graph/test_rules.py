import pickle

import pytest

from devspec import DeviceSpecError, graph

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
