from types import SimpleNamespace

import pytest

from devspec import DeviceSpecError
from devspec.convert import from_keras, from_torch, to_keras, to_torch


@pytest.mark.parametrize(
    ("ours", "torch", "keras"),
    [
        ("/device:GPU:1", "cuda:1", "gpu:1"),
        ("/device:GPU:*", "cuda", "gpu"),
        ("/device:CPU:0", "cpu:0", "cpu:0"),
    ],
)
def test_both_ways(ours, torch, keras):
    assert (to_torch(ours), to_keras(ours)) == (torch, keras)
    assert from_torch(torch) == from_keras(keras) == ours


def test_takes_the_device_of_an_eager_tensor():
    name = "/job:localhost/replica:0/task:0/device:GPU:1"
    assert (to_torch(name), to_keras(name), to_torch("/job:localhost/cpu:0")) == ("cuda:1", "gpu:1", "cpu:0")


def test_largest_index():
    assert (to_torch("/gpu:127"), to_keras("/gpu:256")) == ("cuda:127", "gpu:256")


def test_takes_a_torch_device():
    assert from_torch(SimpleNamespace(type="cuda", index=0)) == "/device:GPU:0"
    assert from_torch(SimpleNamespace(type="cpu", index=None)) == "/device:CPU:*"
    with pytest.raises(TypeError, match="got NoneType"):
        from_torch(None)


@pytest.mark.parametrize(
    ("function", "name", "shown"),
    [
        (to_torch, "/job:ps/gpu:0", "job 'ps'"),
        (to_keras, "/task:0/gpu:0", "task 0"),
        (to_torch, "/job:localhost/replica:0/task:1/gpu:0", "task 1"),
        (to_torch, "/tpu:0", "type 'TPU'"),
        (to_torch, "/gpu:128", "index 128 is over 127"),
        (to_torch, "/cpu:256", "index 256 is over 127"),
        (to_torch, "", "no device type"),
        (to_keras, "/gpu:-1", "index -1"),
        (from_torch, "mps:0", "type 'mps'"),
        (from_keras, "gpu:x", "'x'"),
    ],
)
def test_no_equivalent(function, name, shown):
    with pytest.raises(DeviceSpecError, match=shown):
        function(name)
