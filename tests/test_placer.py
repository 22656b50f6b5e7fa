from types import SimpleNamespace

import pytest

from devspec.placer import DeviceProperties, VirtualPlacer

CPU, GPU = "/job:localhost/replica:0/task:0/cpu:0", "/job:localhost/replica:0/task:0/device:GPU:0"


@pytest.mark.parametrize(
    ("asked", "expected"), [("CPU", CPU), ("GPU:0", GPU), ("", GPU), ("junk", GPU), ("é", GPU)]
)
def test_local_names(asked, expected):
    assert VirtualPlacer([CPU, GPU]).get_canonical_device_name(SimpleNamespace(device=asked)) == expected


def test_empty_cluster():
    placer = VirtualPlacer([])
    assert placer.get_canonical_device_name("/cpu:0") == "UNKNOWN"
    assert placer.get_device("/cpu:0") == DeviceProperties(type="UNKNOWN")


def test_properties_are_any_object():
    assert VirtualPlacer({CPU: "slow", GPU: "fast"}).get_device("/cpu:0") == "slow"


@pytest.mark.parametrize("device", ["gpu:0", "device:TPU:0"])
def test_tie_goes_to_the_first_in_the_runtimes_order(device):
    cluster = [f"/job:w/task:{task}/{device}" for task in (10, 2, 3)]
    assert VirtualPlacer(cluster).get_canonical_device_name("") == cluster[1]


def test_malformed_device_warns():
    with pytest.warns(UserWarning, match="'/job:my-job'"):
        assert VirtualPlacer(["/job:my-job"]).get_canonical_device_name("") == "/job:my-job"


def test_wrong_types():
    for call in (
        lambda: VirtualPlacer(CPU),
        lambda: VirtualPlacer([1]),
        lambda: VirtualPlacer([]).get_device(1),
    ):
        with pytest.raises(TypeError, match="expected"):
            call()
