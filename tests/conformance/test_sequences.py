"""Random sequences of every operation on specs give what TensorFlow's own classes give."""

import copy
import importlib
import pickle
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import described, valid_names

texts = st.sampled_from([None, "", "ps", "gpu", "GPU", "Gpu", "x", "\u5de5", 7])
numbers = st.sampled_from([None, 0, 1, 10, 2**63 - 1, 2**63, -3, True, "04", 2.5, "x", ()])
VALUES = {"job": texts, "replica": numbers, "task": numbers, "device_type": texts, "device_index": numbers}
keywords = st.fixed_dictionaries({}, optional=VALUES)
positions = st.integers(0, 7)


def change(spec, name, value):
    setattr(spec, name, value)
    return spec


def merge_from(spec, other):
    spec.merge_from(other)
    return spec


OPERATIONS = {
    "new": (keywords, lambda spec, other, values: type(spec)(**values)),
    "new by position": (st.tuples(*VALUES.values()), lambda spec, other, values: type(spec)(*values)),
    "from_string": (valid_names, lambda spec, other, name: type(spec).from_string(name)),
    "parse_from_string": (valid_names, lambda spec, other, name: spec.parse_from_string(name)),
    "replace": (keywords, lambda spec, other, values: spec.replace(**values)),
    "replace what is no field": (st.none(), lambda spec, other, _: spec.replace(memory=1)),
    "make_merged_spec": (st.none(), lambda spec, other, _: spec.make_merged_spec(other)),
    "merge_from": (st.none(), lambda spec, other, _: merge_from(spec, other)),
    "copy": (st.none(), lambda spec, other, _: copy.copy(spec)),
    "deepcopy": (st.none(), lambda spec, other, _: copy.deepcopy(spec)),
    **{
        f"set {name}": (values, lambda spec, other, value, name=name: change(spec, name, value))
        for name, values in VALUES.items()
    },
}
steps = st.one_of(
    st.tuples(st.just(name), positions, positions, arguments) for name, (arguments, _) in OPERATIONS.items()
)


def with_subclasses(v2, v1):
    class Labelled(v2):
        def __init__(self, *values, **named):
            super().__init__(*values, **named)
            self.label = f"task {self.task}"

    class Counting(v1):
        changes = 0

        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            if name in VALUES:
                self.changes += 1

    return [v2, v1, Labelled, Counting]


def observe(kinds, functions, sequence):
    specs, seen = [kind() for kind in kinds], []
    for name, at, other_at, argument in sequence:
        spec, other = specs[at % len(specs)], specs[other_at % len(specs)]
        try:
            specs.append(OPERATIONS[name][1](spec, other, argument))
        except (ValueError, TypeError, AttributeError) as error:
            seen.append([isinstance(error, kind) for kind in (ValueError, TypeError, AttributeError)])
        seen.append((spec == other, spec != other, functions.canonical_name(spec)))
        merging = functions.MergeDevice(spec)
        seen.append((described(merging(SimpleNamespace(device="/task:3"))), merging.is_null_merge))
    for spec in specs:
        state = getattr(spec, "label", None), getattr(spec, "changes", None)
        seen.append((kinds.index(type(spec)), described(spec), repr(spec), hash(spec), state))
        if type(spec) in kinds[:2]:
            seen.append(described(pickle.loads(pickle.dumps(spec))))
    return seen


@pytest.mark.parametrize("module", ["devspec", "devspec.tf"])
@settings(max_examples=400)
@given(st.lists(steps, max_size=12))
def test_any_sequence_of_operations(tf, module, sequence):
    ours = importlib.import_module(module)
    theirs = importlib.import_module("tensorflow.python.framework.device")
    expected = observe(with_subclasses(tf.DeviceSpec, tf.compat.v1.DeviceSpec), theirs, sequence)
    assert observe(with_subclasses(ours.DeviceSpec, ours.DeviceSpecV1), ours, sequence) == expected
