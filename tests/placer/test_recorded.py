"""The dry run against TensorFlow's real placer: its recorded answers, and under --tensorflow live ones."""

import pytest

from devspec import graph
from testkit import oracle
from testkit.gpu_kernels import TABLE
from tests.placer.recorded import Case, cases

FAIL_AFTER_PLACEMENT = {
    # The record places only the top level. Once a call is inlined, a node of its body ties together two
    # variables that are on different devices.
    408: ["resource_edge"],
    # The same, and the edit that would mend it makes one resource of two that have the same `shared_name`.
    88: ["resource_edge", "no_device"],
    167: ["resource_edge", "no_device"],
    321: ["resource_edge", "no_device"],
    478: ["resource_edge", "no_device"],
    # The same, but the call is not inlined, and its function then needs a device of another task.
    99: ["no_device", "no_device"],
    437: ["no_device", "no_device"],
    # The placer does not follow a handle through an IdentityN, and puts its user away from the variable.
    140: ["resource_edge"],
    500: ["resource_edge"],
    # The placer trusts another task to have any kernel, but NcclBroadcast has none for its CPU.
    406: ["no_kernel"],
}
"""The recorded cases whose top level TensorFlow places, but which cannot run, and their kinds of problem."""


def problems_of(case):
    """The generated graphs have PyFunc, for its place in the placer's rules."""
    return graph.check(case.graph, case.devices, case.soft, ignore=["python_op"])


def assert_placed_alike(all_cases):
    for number, case in enumerate(all_cases):
        placement = graph.place(case.graph, case.devices, case.soft)
        assert placement.devices == case.placed, f"case {number}: {case.error or placement.problems}"


def test_the_record_has_both_verdicts_strict_and_soft():
    outcomes = [(case.soft, case.placed is None) for case in cases()]
    assert all(outcomes.count((soft, refused)) >= 20 for soft in (False, True) for refused in (False, True))


def test_every_node_goes_where_tensorflow_put_it():
    assert_placed_alike(cases())


def test_check_finds_a_problem_in_every_graph_that_tensorflow_refused():
    for number, case in enumerate(cases()):
        if case.placed is None:
            assert problems_of(case), f"case {number}: {case.error}"


def test_check_finds_no_problem_in_a_graph_that_tensorflow_placed():
    found = {
        number: [problem.kind for problem in problems]
        for number, case in enumerate(cases())
        if case.placed is not None and (problems := problems_of(case))
    }
    assert found == FAIL_AFTER_PLACEMENT


def test_every_node_goes_where_the_live_placer_puts_it(tf):
    from tests.placer.record_cases import CPU_TARGETS, records

    assert_placed_alike(map(Case.from_record, records(seed=1, count=500, targets=CPU_TARGETS)))


def test_the_oracle_places_the_body_of_a_function(tf):
    @tf.function(input_signature=[tf.TensorSpec([])])
    def negate(x):
        with tf.device("/cpu:1"):
            return tf.negative(x, name="negated")

    function = negate.get_concrete_function().function_def
    data = tf.compat.v1.GraphDef(library={"function": [function]}).SerializeToString()
    cpus = [f"/job:localhost/replica:0/task:0/device:CPU:{at}" for at in range(2)]
    assert oracle.place(data, cpus, function=function.signature.name).devices["negated"] == cpus[1]
    refusal = oracle.place(data, cpus[:1], function=function.signature.name)
    assert (refusal.devices, refusal.stage) == (None, "place")
    assert "Cannot assign a device" in refusal.error


def test_the_table_has_the_cpu_kernels_of_the_installed_tensorflow(tf):
    from tests.placer import record_kernels

    _, (title, *_), *blocks = (
        block.split("\n  ") for block in TABLE.read_text("utf-8").strip().split("\n\n")
    )
    # The two wheels do not always get the same patch releases.
    if title.removeprefix("tensorflow ").split(".")[:2] != tf.__version__.split(".")[:2]:
        pytest.fail(f"the table describes {title}, but {tf.__version__} is installed; run `make record`")

    def on_cpu(lines):
        return [line for line in lines if not line.startswith(("kernel GPU", "kernel DEFAULT"))]

    recorded = {name: on_cpu(lines) for name, *lines in blocks}
    kernels, exempt = record_kernels.registered_kernels(), oracle.exempt_ops()
    compilable = record_kernels.compilable_ops()
    for name, op in record_kernels.registered_ops().items():
        lines = record_kernels.op_lines(op, kernels[name], name in exempt, compilable.get(name))
        assert on_cpu(lines) == recorded.get(name), name
