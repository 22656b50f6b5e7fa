"""Stray device names on single nodes, against real runs: recorded, and under --tensorflow live."""

import io
import json
import lzma

from devspec import graph
from tests.placer.recorded_models import STRAY_NAMES, cases_of
from tests.support import ROOT, run_python

OFTEN_OPTIMIZED_AWAY = {"Const", "Identity", "IdentityN", "NoOp", "PartitionedCall"}
"""Grappler removes some nodes of these ops in ways that devspec does not follow."""


def cases(path):
    """Yields each case, with the ops of the nodes that have stray names."""
    for record in map(json.loads, lzma.decompress(path.read_bytes()).splitlines()):
        for case in cases_of(record):
            yield case, {op for _, _, op, _ in record["strays"]}


def false_alarms(path):
    """Returns how many models run although they have a problem. No model may fail without one."""
    count = 0
    for case, ops in cases(path):
        problems = graph.check(case.model, **case.options)
        assert problems or not case.error, str(case)
        if problems and not case.error:
            assert case.loader == "session", str(case)
            assert ops & OFTEN_OPTIMIZED_AWAY, str(case)
            count += 1
    return count


def test_no_recorded_model_passes_wrongly():
    assert false_alarms(STRAY_NAMES) <= 21


def test_fix_mends_stray_names():
    for case in [case for case, _ in cases(STRAY_NAMES) if case.error][::5]:
        graph.fix(case.model, output := io.BytesIO(), **case.options)
        assert not graph.check(output.getvalue(), **case.options), str(case)


def test_no_live_model_passes_wrongly(tf, tmp_path):
    options = "--seed", "1", "--count", "4"
    done = run_python("-m", "tests.placer.record_stray_names", str(tmp_path / "runs.xz"), *options, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    false_alarms(tmp_path / "runs.xz")
