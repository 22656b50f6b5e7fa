"""Differential tests against the installed TensorFlow."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devspec
from tests.support import FIELDS, SHARED, described, rough_names, run_command, valid_names

texts = st.none() | st.sampled_from(["", "ps", "cpu", "gpu", "Gpu", "tpu", "a/b:c", "\xe9", "\ud800", 7])
numbers = st.none() | st.integers(-2, 3) | st.sampled_from([10**18, -(10**30), "4", 2.9, True])
arguments = st.tuples(texts, numbers, numbers, texts, numbers)


@settings(max_examples=3000)
@given(rough_names | st.text())
def test_parsing(tf, text):
    try:
        expected = described(tf.DeviceSpec.from_string(text))
    except ValueError as error:
        with pytest.raises(devspec.DeviceSpecError) as caught:
            devspec.DeviceSpec.from_string(text)
        assert str(caught.value).startswith(str(error))
        if caught.value.suggestion is not None:
            assert tf.DeviceSpec.from_string(caught.value.suggestion).to_string() == caught.value.suggestion
    else:
        assert described(devspec.DeviceSpec.from_string(text)) == expected
        assert devspec.canonical_name(text) == expected["string"]


@settings(max_examples=500)
@given(arguments, arguments, st.sampled_from(range(5)), st.booleans(), st.booleans())
def test_constructed_specs(tf, first, second, field, first_is_v1, second_is_v1):
    def observe(v2, v1):
        outer, inner = (v1 if first_is_v1 else v2)(*first), (v1 if second_is_v1 else v2)(*second)
        specs = [outer, outer.make_merged_spec(inner), outer.replace(**{FIELDS[field]: second[field]})]
        comparisons = [op(outer, inner) for op in (operator.eq, operator.ne)]
        return [(described(spec), repr(spec), hash(spec), type(spec) is v1) for spec in specs], comparisons

    assert observe(devspec.DeviceSpec, devspec.DeviceSpecV1) == observe(
        tf.DeviceSpec, tf.compat.v1.DeviceSpec
    )


@given(valid_names, valid_names)
def test_tensorflow_specs_stand_in_for_ours(tf, outer, inner):
    theirs = [tf.DeviceSpec.from_string(name) for name in (outer, inner)]
    expected = theirs[0].make_merged_spec(theirs[1]).to_string()
    assert devspec.merge(outer, inner) == devspec.merge(*theirs) == expected
    assert devspec.DeviceSpec.from_string(outer).make_merged_spec(theirs[1]).to_string() == expected
    assert not devspec.is_device_spec(theirs[0])


@pytest.mark.skipif(not SHARED.exists(), reason="needs the collection of real device strings")
def test_command_on_real_strings(tf):
    def canonical(line):
        try:
            return tf.DeviceSpec.from_string(line).to_string()
        except ValueError:
            return line

    data = (SHARED / "device_strings.txt").read_bytes()
    status, out, _ = run_command("name", "--errors", "keep", stdin=data)
    assert (status, out.splitlines()) == (0, [canonical(line) for line in data.decode().splitlines()])
