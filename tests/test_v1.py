import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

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


class Noted(DeviceSpecV1):
    pass


class Doubling:
    def __copy__(self):
        return "doubled"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copy_of_a_subclass_keeps_its_state(duplicate):
    spec = Noted(job="ps", device_index=2)
    spec.note = "kept"
    other = duplicate(spec)
    spec.job = "worker"
    assert (type(other), other.note, other.job, other.device_index) == (Noted, "kept", "ps", 2)


@pytest.mark.parametrize("base", [DeviceSpec, DeviceSpecV1])
def test_later_base_class_can_say_how_to_copy(base):
    assert copy.copy(type("Mixed", (base, Doubling), {})()) == "doubled"


@pytest.mark.threads
def test_threads_never_see_half_a_change():
    spec, names = DeviceSpecV1(job="a", task=1), ("/job:a/task:1", "/job:bb/task:22")

    def change_and_read(name):
        seen = set()
        for _ in range(5000):
            spec.parse_from_string(name)
            seen |= {spec.to_string(), copy.copy(spec).to_string()}
        return seen

    with ThreadPoolExecutor(2) as pool:
        assert set().union(*pool.map(change_and_read, names)) == set(names)


def test_subclass_can_extend_a_setter():
    class Lower(DeviceSpecV1):
        @DeviceSpecV1.job.setter
        def job(self, value):
            DeviceSpecV1.job.fset(self, value and value.lower())

    spec = Lower(task=1)
    spec.merge_from(DeviceSpec(job="PS"))
    assert (spec.job, spec.to_string()) == ("ps", "/job:ps/task:1")
    with pytest.raises(AttributeError):
        del spec.task


def test_repeated_changes_reach_no_copy_and_no_earlier_name():
    spec = DeviceSpecV1(job="ps", device_type="GPU")
    spec.task = 1
    name, other = spec.to_string(), copy.copy(spec)
    spec.task = 2
    spec.job = spec.job + "2"
    assert name == other.to_string() == "/job:ps/task:1/device:GPU:*"
    assert spec.to_string() == "/job:ps2/task:2/device:GPU:*"
