import copy
import os
import pickle
from types import SimpleNamespace

import pytest

import devspec
from devspec import DeviceSpec, DeviceSpecError, DeviceSpecV1, canonical_name, merge
from tests.support import fields_of, run_python


class Tagged(DeviceSpec):
    def __init__(self, *fields, tag="none", **named):
        super().__init__(*fields, **named)
        self.tag = tag


class Slotted(DeviceSpec):
    __slots__ = ("tag",)


class Text(str):
    def __hash__(self):
        raise AssertionError("a str subclass must never be a cache key")

    def __str__(self):
        return "something else"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, ""),
        ("/gpu:0/task:0/job:foo", "/job:foo/task:0/device:GPU:0"),
        ("/device:tpu:*", "/device:tpu:*"),
        ("/task:007", "/task:7"),
        # These are as long as their canonical names.
        ("/device:gpu:0", "/device:GPU:0"),
        ("/task:1/job:ab", "/job:ab/task:1"),
        ("job:a/task:1/", "/job:a/task:1"),
        ("////////GPU:1", "/device:GPU:1"),
        ("/job:a/job:b/gpu:1/", "/job:b/device:GPU:1"),
        ("/task:" + "9" * 30, "/task:" + "9" * 30),
        ("/cuſtom:٣", "/device:CUSTOM:3"),
        (Text("/cpu:1"), "/device:CPU:1"),
        (DeviceSpec(task=1), "/task:1"),
        (DeviceSpecV1(task=1), "/task:1"),
        (SimpleNamespace(job="a", replica=None, task=1, device_type=None, device_index=0), "/job:a/task:1"),
    ],
)
def test_canonical_name(name, expected):
    assert canonical_name(name) == expected


def test_arguments_have_tensorflows_names():
    assert canonical_name(device="/gpu:0") == "/device:GPU:0"
    assert DeviceSpec.from_string(spec="/task:1").make_merged_spec(dev=DeviceSpec(job="a")).job == "a"
    assert merge(inner="/task:1", outer="/task:0") == "/task:1"


def test_inner_type_keeps_outer_index():
    assert merge("/gpu:1", "/cpu:*") == "/device:CPU:1"


def test_index_without_type_is_not_printed_but_merges():
    hidden = DeviceSpec(device_index=3)
    assert (hidden.to_string(), hidden.device_index) == ("", 3)
    assert hidden == DeviceSpec()
    assert merge("/gpu:*", DeviceSpec()) == "/device:GPU:*"
    assert merge("/gpu:*", hidden) == "/device:GPU:3"


@pytest.mark.parametrize("value", [0, b"/gpu:0", ["/gpu:0"], object()])
@pytest.mark.parametrize(
    "call",
    [canonical_name, devspec.check_valid, DeviceSpec.from_string, DeviceSpec().make_merged_spec],
)
def test_wrong_type_is_named(call, value):
    with pytest.raises(TypeError, match=f"got {type(value).__name__}"):
        call(value)


def test_bad_constructor_argument_names_its_field():
    with pytest.raises(DeviceSpecError, match="The task must be a whole number, not 'x'"):
        DeviceSpec(task="x")
    with pytest.raises(TypeError, match="The replica must"):
        DeviceSpec(replica=[])
    with pytest.raises(TypeError, match="tsak"):
        DeviceSpec().replace(tsak=1)


def test_length_limit_counts_characters():
    for letter in "aé":
        assert DeviceSpec.from_string("/job:" + letter * 4091).job == letter * 4091
        with pytest.raises(DeviceSpecError, match="limit of 4,096 characters"):
            canonical_name("/job:" + letter * 4092)


def test_spec_is_immutable():
    spec = DeviceSpec.from_string("/gpu:0")
    spec.__init__(job="other")
    with pytest.raises(AttributeError):
        spec.job = "other"
    assert fields_of(spec) == [None, None, None, "GPU", 0]
    assert spec.parse_from_string("/task:1") == DeviceSpec(task=1) != spec


def test_spec_without_init_is_empty():
    blank = DeviceSpec.__new__(DeviceSpec)
    assert (blank.to_string(), fields_of(blank), merge(blank, "/cpu:0")) == ("", [None] * 5, "/device:CPU:0")


def test_equality_hash_and_repr():
    spec = DeviceSpec("ps", 0, 1, "gpu", 2)
    assert spec == DeviceSpec.from_string("/job:ps/replica:0/task:1/gpu:2")
    assert spec != spec.to_string()
    assert hash(spec) == hash("/job:ps/replica:0/task:1/device:GPU:2")
    assert repr(spec) == "<DeviceSpec(job=ps, replica=0, task=1, device_type=GPU, device_index=2)>"


def test_subclass_keeps_its_class_and_is_not_interned():
    spec = Tagged.from_string("/gpu:0")
    assert spec is not Tagged.from_string("/gpu:0")
    for derived in (spec, spec.replace(task=1), spec.make_merged_spec(DeviceSpec(task=1))):
        assert (type(derived), derived.tag, derived.device_type) == (Tagged, "none", "GPU")
    assert type(DeviceSpec.from_string("/gpu:0")) is DeviceSpec


def test_subclass_overrides_are_honoured():
    class Pinned(DeviceSpec):
        job = "pinned"

        @classmethod
        def from_string(cls, spec):
            return super().from_string(spec.strip())

    spec = Pinned.from_string(" /task:1 ")
    assert type(spec) is Pinned
    assert merge("/job:a", spec) == "/job:pinned/task:1"


@pytest.mark.parametrize("kind", [DeviceSpec, DeviceSpecV1, Tagged, Slotted])
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_and_copy_keep_everything(kind, protocol):
    spec = kind("a/b", 1, None, None, 3)
    if kind in (Tagged, Slotted):
        spec.tag = "kept"
    for twin in (pickle.loads(pickle.dumps(spec, protocol)), copy.copy(spec), copy.deepcopy(spec)):
        assert (type(twin), fields_of(twin)) == (kind, ["a/b", 1, None, None, 3])
        assert getattr(twin, "tag", None) == getattr(spec, "tag", None)


def test_first_pickle_format_opens():
    plain = b"cdevspec._parse\n_restore\n(cdevspec._parse\nDeviceSpec\nVps\nNI1\nVGPU\nI0\ntR"
    mutable = b"cdevspec._parse\n_restore\n(cdevspec\nDeviceSpecV1\nVps\nNI1\nVGPU\nI0\ntR(N(dV_value\n"
    assert pickle.loads(plain + b".") == DeviceSpec("ps", None, 1, "GPU", 0)
    assert pickle.loads(mutable + plain + b"stb.") == DeviceSpecV1("ps", None, 1, "GPU", 0)


def test_hash_is_fresh_in_another_process():
    code = "import pickle, sys; print(hash(pickle.load(sys.stdin.buffer)) == hash('/job:ps'))"
    done = run_python(
        "-c", code, input=pickle.dumps(DeviceSpec("ps")), env={**os.environ, "PYTHONHASHSEED": "7"}
    )
    assert done.stdout.strip() == b"True"


def test_registered_type_parses_in_any_case():
    with pytest.raises(DeviceSpecError):
        canonical_name("/ipu:0")
    devspec.register_device_type("ipu")
    assert canonical_name("/Ipu:0/job:a") == "/job:a/device:IPU:0"
    with pytest.raises(DeviceSpecError, match="Multiple device types"):
        canonical_name("/cpu:0/ipu:0")


@pytest.mark.parametrize("name", ["", "a/b", "a:b", "job", "Device", 5])
def test_unusable_type_is_refused(name):
    with pytest.raises(DeviceSpecError if isinstance(name, str) else TypeError):
        devspec.register_device_type(name)


def test_repeated_merge_tells_apart_specs_that_print_alike():
    outer = DeviceSpec.from_string("/gpu:0")
    inners = [DeviceSpec(), DeviceSpec(device_index=1), DeviceSpec(device_index=2)]
    assert inners[0] == inners[1] == inners[2]
    for index, inner in [*enumerate(inners)] * 3:
        assert outer.make_merged_spec(inner).to_string() == f"/device:GPU:{index}"
        assert devspec.merge(outer, inner) == f"/device:GPU:{index}"
        assert devspec.merge(inner, outer) == "/device:GPU:0"
        assert DeviceSpec().make_merged_spec(inner).device_index == [None, 1, 2][index]


def test_repeated_merge_sees_a_spec_change():
    outer, blank, mutable = DeviceSpec(job="ps"), DeviceSpec.__new__(DeviceSpec), devspec.DeviceSpecV1()
    for spec in blank, mutable:
        for _ in range(3):
            assert devspec.merge(outer, spec) == devspec.merge(spec, outer) == "/job:ps"
            assert outer.make_merged_spec(spec).task is None
        spec.__init__(task=1)
        assert devspec.merge(outer, spec) == devspec.merge(spec, outer) == "/job:ps/task:1"
        assert outer.make_merged_spec(spec).task == 1


def test_merges_stay_right_when_there_are_more_pairs_than_are_remembered():
    jobs = [DeviceSpec(job=f"j{number}") for number in range(100)]
    tasks = [DeviceSpec(task=number) for number in range(100)]
    expected = [f"/job:j{job}/task:{task}" for job in range(100) for task in range(100)]
    pairs = [(job, task) for job in jobs for task in tasks]
    for (job, task), name in zip(pairs * 2, expected * 2, strict=True):
        assert [job.make_merged_spec(task).to_string() for _ in range(3)] == [name] * 3
    # Specs that die at once leave their addresses to the next ones.
    assert [jobs[0].make_merged_spec(DeviceSpec(task=task)).task for task in range(9000)] == [*range(9000)]
