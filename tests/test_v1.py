import copy

import pytest

from devspec import DeviceSpec, DeviceSpecError, DeviceSpecV1, is_device_spec


def test_setters_convert_and_refresh_name_and_hash():
    spec = DeviceSpecV1.from_string("/job:ps")
    hash(spec)
    spec.task, spec.device_type = "3", "gpu"
    assert (spec.task, spec.to_string()) == (3, "/job:ps/task:3/device:GPU:*")
    assert hash(spec) == hash("/job:ps/task:3/device:GPU:*")


def test_changes_reach_no_other_spec():
    spec = DeviceSpecV1().parse_from_string("/gpu:0")
    twin = copy.copy(spec)
    spec.device_index = 1
    assert twin.device_index == DeviceSpec.from_string("/gpu:0").device_index == 0


def test_failed_parse_changes_nothing():
    spec = DeviceSpecV1(job="ps")
    with pytest.raises(DeviceSpecError):
        spec.parse_from_string("/job:worker/task:x")
    assert spec.to_string() == "/job:ps"


def test_is_a_spec_but_equals_only_its_own_kind():
    assert is_device_spec(DeviceSpecV1())
    assert DeviceSpecV1(task=1) == DeviceSpecV1(task=1)
    assert DeviceSpecV1(task=1) != DeviceSpec(task=1) != DeviceSpecV1(task=1)
