import pytest

from devspec.testing import assert_device_equal


def test_different_devices_fail_with_both_names():
    with pytest.raises(AssertionError, match=r"'/device:CPU:0' != '/device:CPU:\*'\. why"):
        assert_device_equal("/cpu:0", "/cpu:*", "why")
