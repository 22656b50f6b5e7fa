"""Replays the answers that record.py took from TensorFlow."""

import json
import os
from pathlib import Path

import pytest

import devspec
from tests.support import described

CASES = Path(os.environ.get("DEVSPEC_CASES", Path(__file__).parent / "cases"))


def cases(topic):
    found = [json.loads(line) for line in (CASES / f"{topic}.jsonl").read_text().splitlines()]
    assert found
    return found


@pytest.mark.parametrize("kind", [devspec.DeviceSpec, devspec.DeviceSpecV1])
def test_parse(kind):
    for case in cases("parse"):
        if "result" in case:
            assert described(kind.from_string(case["input"])) == case["result"], case
        else:
            with pytest.raises(devspec.DeviceSpecError) as caught:
                kind.from_string(case["input"])
            assert str(caught.value).startswith(case["message"]), case


def test_merge():
    for case in cases("merge"):
        merged = devspec.DeviceSpec(*case["outer"]).make_merged_spec(devspec.DeviceSpec(*case["inner"]))
        mutable = devspec.DeviceSpecV1(*case["outer"])
        mutable.merge_from(devspec.DeviceSpecV1(*case["inner"]))
        assert described(merged) == described(mutable) == case["result"], case
