import pickle

import pytest

import devspec
from devspec import DeviceSpec, DeviceSpecError, batch


@pytest.mark.parametrize("container", [list, tuple, iter, dict.fromkeys])
def test_any_iterable_gives_a_list(container):
    values = container(["/gpu:0", None, "/job:é", DeviceSpec(task=1)])
    assert batch.canonical_names(values) == ["/device:GPU:0", "", "/job:é", "/task:1"]


def test_more_distinct_names_than_the_memo_holds():
    tasks = [*range(40_000), *range(40_000)]
    assert batch.canonical_names(f"/gpu:0/task:{t}" for t in tasks) == [
        f"/task:{t}/device:GPU:0" for t in tasks
    ]


def test_shared_cache_is_left_alone():
    before = devspec.cache_info()
    batch.canonical_names([f"/task:{task}" for task in range(100)])
    assert devspec.cache_info() == before


def test_first_bad_row_raises_with_its_index():
    with pytest.raises(DeviceSpecError, match=r"^row 2: Unknown attribute 'cuda'") as caught:
        batch.canonical_names(["", "", "cuda:1", "bad"])
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (twin.index, twin.spec, twin.suggestion) == (2, "cuda:1", "/device:GPU:1")


@pytest.mark.parametrize(("errors", "bad"), [("keep", "bad"), ("null", None)])
def test_bad_rows_without_raising(errors, bad):
    assert batch.canonical_names(["bad", "cpu", "bad"], errors=errors) == [bad, "/device:CPU:*", bad]
    assert batch.merge("/job:a", ["bad", ""], errors=errors) == [bad, "/job:a"]
    assert batch.merge(["bad", "", ""], ["", "bad", "/task:1"], errors=errors) == [bad, bad, "/task:1"]
    assert batch.fields(["bad", "/job:a"], errors=errors)["job"] == [None, "a"]


def test_row_of_the_wrong_type_always_raises():
    with pytest.raises(TypeError, match=r"row 1: .* got float") as caught:
        batch.canonical_names(["", 1.5], errors="null")
    assert caught.value.index == 1


def test_merge_takes_one_value_on_either_side():
    assert batch.merge(["/gpu:1", None], "/cpu:*") == ["/device:CPU:1", "/device:CPU:*"]
    assert batch.merge(DeviceSpec(device_index=2), ["/gpu:*", ""]) == ["/device:GPU:2", ""]
    assert batch.merge(None, ["/gpu:0"]) == ["/device:GPU:0"]
    with pytest.raises(DeviceSpecError):
        batch.merge("bad", [], errors="keep")


@pytest.mark.parametrize(("outer", "inner"), [(1, 2), (2, 1)])
def test_merge_refuses_unequal_lengths(outer, inner):
    with pytest.raises(ValueError, match="differ in length"):
        batch.merge([""] * outer, iter([""] * inner))


def test_fields():
    assert batch.fields(["/job:a/replica:1/task:2/gpu:3", None]) == {
        "job": ["a", None],
        "replica": [1, None],
        "task": [2, None],
        "device_type": ["GPU", None],
        "device_index": [3, None],
    }


@pytest.mark.parametrize("value", ["/gpu:0", b"/gpu:0", None, DeviceSpec()])
@pytest.mark.parametrize("call", [batch.canonical_names, batch.fields, lambda value: batch.merge("", value)])
def test_one_value_is_not_many(call, value):
    with pytest.raises(TypeError, match="many device names"):
        call(value)


def test_unknown_errors_mode():
    with pytest.raises(ValueError, match="'ignore'"):
        batch.canonical_names([], errors="ignore")


def test_canonicalize_follows_the_mode():
    assert batch.canonicalize([None, "/gpu:1"], "/task:2") == [
        "/replica:0/task:2/device:CPU:0",
        "/replica:0/task:2/device:GPU:1",
    ]
    with devspec.scopes.eager_mode():
        assert batch.canonicalize([""]) == ["/job:localhost/replica:0/task:0/device:CPU:0"]


def test_canonicalize_counts_a_small_letter_type_as_bad():
    assert batch.canonicalize(["/device:tpu:0"], errors="null") == [None]
    with pytest.raises(AssertionError, match="row 1: Device type 'tpu'"):
        batch.canonicalize(["", "/device:tpu:0"])


def test_logical_device_is_one_device(tf):
    cpu = tf.config.list_logical_devices("CPU")[0]
    assert batch.merge(["/job:a", "/job:b"], cpu) == ["/job:a/device:CPU:0", "/job:b/device:CPU:0"]
    with pytest.raises(TypeError, match="many device names"):
        batch.canonical_names(cpu)


def test_plain_rows_merge_with_a_name_that_is_not_ascii():
    assert batch.merge("/job:\xe9", ["/gpu:0"]) == ["/job:\xe9/device:GPU:0"]
    assert batch.merge(["/gpu:0"], "/job:\xe9") == ["/job:\xe9/device:GPU:0"]
