import pytest

from devspec import DeviceSpecError, runtime


@pytest.mark.parametrize(
    ("name", "shown", "suggestion"),
    [
        ("/job:my-job", "'/job:my-job': a job is", None),
        ("GPU:0", "starts with a slash", "/device:GPU:0"),
        ("/job:ps/", "a slash with nothing after it", "/job:ps"),
        ("/gpu:-1", "'/gpu:-1': a device is", None),
        ("/cuda:1", "'/cuda:1'", "/device:GPU:1"),
        ("/task:2147483648", "task of .* limit of 2,147,483,647", None),
        ("/job:" + "a" * 4092, "limit of 4,096", None),
    ],
)
def test_bad_name(name, shown, suggestion):
    with pytest.raises(DeviceSpecError, match=shown) as caught:
        runtime.parse_full_name(name)
    assert (caught.value.spec, caught.value.suggestion) == (name, suggestion)


def test_largest_number():
    assert runtime.parse_local_name("GPU:2147483647").id == 2**31 - 1


def test_bad_arguments():
    with pytest.raises(TypeError, match="NoneType"):
        runtime.sort_key(None)
    with pytest.raises(ValueError, match="'loose'"):
        runtime.merge_names("", "", on_conflict="loose")
    with pytest.raises(DeviceSpecError, match="has no replica"):
        runtime.canonicalize_name("", "/job:a")
