import gc
import pickle

import pytest

from devspec import DeviceSpecError, _runtime, runtime


@pytest.mark.parametrize(
    ("name", "shown", "suggestion"),
    [
        ("/job:my-job", "'/job:my-job': a job is", None),
        ("GPU:0", "starts with a slash", "/device:GPU:0"),
        ("/job:ps/", "a slash with nothing after it", "/job:ps"),
        ("/gpu:-1", "'/gpu:-1': a device is", None),
        ("/cuda:1", "'/cuda:1'", "/device:GPU:1"),
        ("/task:2147483648", "task of .* limit of 2,147,483,647", None),
        ("/replica:" + "9" * 30 + "/replica:0", "replica of .* limit", None),
        ("/gpu:4294967296/junk", "id of .* limit", None),
        ("/task:2147483648x", "'/task:2147483648x': a task is", None),
        ("/job:a/job:\xe9\ud800/task:0", r"'/job:\xe9\\ud800': a job is", None),
        ("/job:a\0", "a job is", None),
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


def test_longest_name():
    assert runtime.parse_full_name("/job:" + "a" * 4091).job == "a" * 4091
    assert runtime.sort_key("/job:" + "a" * 4092)[0] == 0


@pytest.mark.parametrize(
    ("name", "shown"),
    [("GPU:2147483648", "id of .* limit"), ("GPU:*", "TYPE:N"), ("G" * 4095 + ":0", "limit of 4,096")],
)
def test_bad_local_name(name, shown):
    with pytest.raises(DeviceSpecError, match=shown):
        runtime.parse_local_name(name)


def test_subclass_of_str_is_a_name():
    class Name(str):
        pass

    assert runtime.parse_full_name(Name("/task:007/gpu:1")) == (None, None, 7, "GPU", 1)
    with pytest.raises(DeviceSpecError, match="a job is"):
        runtime.parse_full_name(Name("/job:\xe9"))


def test_parsed_name_pickles_under_its_public_name():
    parsed = runtime.parse_full_name("/job:ps/gpu:1")
    assert b"cdevspec.runtime\nParsedName\n" in pickle.dumps(parsed, 2)
    assert pickle.loads(pickle.dumps(parsed)) == runtime.ParsedName(job="ps", type="GPU", id=1)


@pytest.mark.parametrize("number", [-1, 2**31])
def test_number_outside_the_grammar_is_not_taken_for_another(number):
    with pytest.raises(OverflowError, match=str(number)):
        _runtime.matches(runtime.ParsedName(id=number), runtime.ParsedName(id=0))


@pytest.mark.parametrize(
    ("function", "arguments", "error"),
    [
        (runtime.full_name, ("my-job", 0, 0, "GPU", 0), DeviceSpecError),
        (runtime.full_name, ("w/task:1", 0, 0, "GPU", 0), DeviceSpecError),
        (runtime.full_name, ("w", 0, 0, "", 0), DeviceSpecError),
        (runtime.full_name, ("w", -1, 0, "GPU", 0), ValueError),
        (runtime.full_name, (None, 0, 0, "GPU", 0), TypeError),
        (runtime.local_name, ("junk",), DeviceSpecError),
        (runtime.local_name, (b"GPU", 0), TypeError),
        (runtime.is_complete_specification, ("", "/gpu:0"), DeviceSpecError),
    ],
)
def test_what_would_end_the_runtimes_process_is_an_error(function, arguments, error):
    with pytest.raises(error):
        function(*arguments)


def test_results_are_no_work_for_the_garbage_collector():
    assert not gc.is_tracked(runtime.parse_full_name("/job:w/gpu:0"))
