from types import SimpleNamespace

from devspec import DeviceSpecV1, MergeDevice, merge_device


def test_merge_device_lets_the_op_win():
    function = merge_device("/job:ps/cpu:0")
    assert function(SimpleNamespace(device="/job:w")).to_string() == "/job:w/device:CPU:0"
    assert function.shortcut_string_merge(SimpleNamespace(device=None)) == "/job:ps/device:CPU:0"
    assert merge_device(function) is function
    assert repr(function).endswith("(spec: /job:ps/device:CPU:0)")


def test_merge_device_does_not_follow_a_mutable_spec():
    spec = DeviceSpecV1(job="ps")
    function = MergeDevice(spec)
    spec.job = "worker"
    assert function(SimpleNamespace(device="")) == DeviceSpecV1(job="ps")
