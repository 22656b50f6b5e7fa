"""What `fix` writes, held against the real placer."""

import io

import pytest

from devspec import graph
from testkit import oracle
from tests.placer.recorded import Case, cases


def fixed(case):
    """The bytes that `fix` writes, or None if it refuses."""
    output = io.BytesIO()
    try:
        graph.fix(case.graph, output, case.devices, case.soft)
    except graph.PlacementError:
        assert output.getvalue() == b""
        return None
    return output.getvalue()


def bare(data):
    from tensorflow.core.framework.graph_pb2 import GraphDef

    message = GraphDef.FromString(data)
    for nodes in (message.node, *(function.node_def for function in message.library.function)):
        for node in nodes:
            node.device = ""
            node.attr.pop("_class", None)
    return message.SerializeToString()


def assert_mended_or_hopeless(case):
    """A function's body that no device can run makes a model hopeless too."""
    from tensorflow.core.framework.graph_pb2 import GraphDef

    if (output := fixed(case)) is not None:
        assert oracle.place(output, case.devices, case.soft).error is None
        return
    data = bare(case.graph)
    bodies = [None, *(function.signature.name for function in GraphDef.FromString(data).library.function)]
    assert any(oracle.place(data, case.devices, case.soft, body).error for body in bodies)


def test_what_fix_writes_passes_and_is_left_alone_afterwards():
    outputs = [(case, fixed(case)) for case in cases() if case.placed is None]
    mended = [case._replace(graph=output) for case, output in outputs if output is not None]
    assert len(mended) > len(outputs) / 2
    for case in mended:
        assert graph.check(case.graph, case.devices, case.soft) == []
        assert fixed(case) == case.graph


def test_model_that_passes_is_left_byte_for_byte():
    passing = [case for case in cases() if not graph.check(case.graph, case.devices, case.soft)]
    assert len(passing) > 100
    assert all(fixed(case) == case.graph for case in passing)


@pytest.mark.usefixtures("tf")
def test_live_placer_places_what_fix_writes():
    from tests.placer.record_cases import CPU_TARGETS, records

    refused = [Case.from_record(record) for record in records(2, 600, CPU_TARGETS) if not record["placed"]]
    assert len(refused) > 50
    for case in refused:
        assert_mended_or_hopeless(case)
