import pytest

from devspec import DeviceSpecError, device_util
from devspec.scopes import eager_mode


def test_only_eager_mode_has_a_job():
    assert device_util.canonicalize("/cpu:0") == "/replica:0/task:0/device:CPU:0"
    with eager_mode():
        assert device_util.canonicalize("/cpu:0") == "/job:localhost/replica:0/task:0/device:CPU:0"
    with eager_mode("/job:chief/task:1"):
        assert device_util.canonicalize("/gpu:1") == "/job:chief/replica:0/task:1/device:GPU:1"


@pytest.mark.parametrize("error", [AssertionError, DeviceSpecError])
@pytest.mark.parametrize(("written", "capitals"), [("tpu", "TPU"), ("é", "É")])
def test_type_must_be_in_capitals(error, written, capitals):
    with pytest.raises(error, match=f"Device type '{written}' must be all-caps. Write /device:{capitals}:0"):
        device_util.canonicalize(f"/device:{written}:0")
    assert device_util.canonicalize(f"/device:{capitals}:0").endswith(f"/device:{capitals}:0")


def test_without_gpus_there_is_the_cpu():
    assert device_util.local_devices_from_num_gpus(0) == ("/device:CPU:0",)


def test_takes_a_logical_device(tf):
    cpu = tf.config.list_logical_devices("CPU")[0]
    assert device_util.canonicalize(cpu) == "/replica:0/task:0/device:CPU:0"
