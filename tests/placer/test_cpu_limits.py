"""The verdict on what CPU kernels refuse, against recorded runs with oneDNN off and on."""

import base64
import io
import json
import lzma
from pathlib import Path

import pytest

from devspec import graph

with lzma.open(Path(__file__).with_name("cpu_limits.jsonl.xz"), "rt") as file:
    RECORDS = {tuple(record["case"]): record for record in map(json.loads, file)}
WITH_A_GPU = ["/cpu:0", "/gpu:0"]


def graph_of(*case):
    return base64.b64decode(RECORDS[case]["graph"])


def kinds(data, *arguments, **options):
    return [problem.kind for problem in graph.check(data, *arguments, **options)]


def depends_on_shapes(case):
    """Only `Conv` has an attribute that says that it is grouped."""
    op, _, variation, _ = case
    return variation == "grouped" and op != "Conv"


@pytest.mark.parametrize("op", sorted({case[0] for case in RECORDS}))
def test_verdict_is_that_of_a_real_run(op):
    cases = [case for case in RECORDS if case[0] == op and not depends_on_shapes(case)]
    assert cases
    for case in cases:
        off, on = (RECORDS[case][onednn] == "runs" for onednn in ("off", "on"))
        found = set(kinds(graph_of(*case)))
        assert found == (set() if off else {"needs_onednn"} if on else {"no_kernel"}), case
        assert set(kinds(graph_of(*case), ignore=["needs_onednn"])) == (set() if on else {"no_kernel"}), case


def test_nothing_is_said_where_only_shapes_would_tell():
    cases = [case for case in RECORDS if depends_on_shapes(case)]
    assert cases
    for case in cases:
        assert not (RECORDS[case]["off"] == "runs" and kinds(graph_of(*case))), case
        assert not (RECORDS[case]["on"] == "runs" and kinds(graph_of(*case), ignore=["needs_onednn"])), case


def test_message_names_the_switch():
    (problem,) = graph.check(graph_of("Conv2D", "NCHW", "plain", "float32"))
    assert "has the channels first" in problem.message
    assert "TF_ENABLE_ONEDNN_OPTS=1" in problem.message
    assert problem.fix == ""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fix_moves_a_refused_node_to_a_gpu(dtype):
    data = graph_of("Conv2D", "NCHW", "plain", dtype)
    assert kinds(data, WITH_A_GPU) == []
    graph.pin(data, on_gpu := io.BytesIO(), "/gpu:0")
    on_cpu = graph.rewrite_bytes(on_gpu.getvalue(), graph.remap({"/gpu:*": "/cpu:0"}))
    report = graph.fix(on_cpu, None, WITH_A_GPU)
    assert report.changes == {("/device:CPU:0", "/device:GPU:0"): 1}
    assert "a CPU's kernel refuses" in report.warnings[0]


def test_fix_moves_no_refused_node_to_a_cpu_unless_that_is_accepted():
    graph.pin(graph_of("Conv2D", "NCHW", "plain", "float32"), on_gpu := io.BytesIO(), "/gpu:0")
    assert kinds(on_gpu.getvalue()) == ["no_device", "needs_onednn"]
    with pytest.raises(graph.PlacementError, match=r"add ignore=\['needs_onednn'\]"):
        graph.fix(on_gpu.getvalue(), None)
    assert graph.fix(on_gpu.getvalue(), None, ignore=["needs_onednn"]).changes
