"""Which edits `fix` chooses, and what it says. tests/placer holds its results against the real placer."""

import pickle

import pytest

from devspec import graph
from testkit.text_nodes import (
    CPU,
    CPU_1,
    GPU,
    GPU_1,
    call,
    channels_first_pool,
    cpu_only,
    function,
    gpu_only,
    number,
    op,
    read,
    text,
    variable,
)  # fmt: skip
from testkit.wire import event, field, node
from tests.graph.helpers import TPU_HOST, TWO_SETS, cpus, fixed, sharded
from tests.support import CASES

TWO_GPUS = [CPU, GPU, GPU_1]


def test_only_names_at_fault_move():
    names = {"/job:ps/task:3/cpu:0": "/job:localhost/task:0/device:CPU:0", "/gpu:1": "/gpu:1"}
    names |= {"/gpu:7": "/device:GPU:0", "cuda:1": "/device:GPU:1", "": ""}
    old, new = (
        text(*(number(f"n{at}", name) for at, name in enumerate(side))) for side in (names, names.values())
    )
    assert fixed(old, TWO_GPUS) == new


def test_name_at_fault_does_not_move_the_names_that_it_matches():
    target = ["/job:a/cpu:0", "/job:b/gpu:0"]
    data = text(number("a", "/job:a/gpu:0"), number("b", "/gpu:0"))
    assert list(graph.fix(data, None, target).changes) == [("/job:a/gpu:0", "/job:b/device:GPU:0")]


def test_group_without_a_kernel_moves_to_the_cpu_of_its_task_and_the_rest_stay():
    def model(device):
        return text(number("a", gpu), cpu_only("s", "a", device), number("b", device, beside="s"))

    gpu, target = "/job:w/task:1/gpu:1", ["/job:w/cpu:0", "/job:w/task:1/cpu:0", "/job:w/task:1/gpu:1"]
    assert fixed(model(gpu), target) == model("/job:w/task:1/device:CPU:0")
    assert graph.fix(model(gpu), None, target).warnings == [
        "Reason: the node \"s\" moves from '/job:w/task:1/gpu:1' to '/job:w/task:1/device:CPU:0', because "
        "its op (AsString, T=float) has no GPU kernel. 1 more change likewise."
    ]


def test_op_that_needs_a_gpu_moves_to_one():
    report = graph.fix(text(number("a", "/cpu:0"), gpu_only("b", "a", "/cpu:0")), None, TWO_GPUS)
    assert report.changes == {("/cpu:0", "/device:GPU:0"): 1}


def test_variable_keeps_its_device_and_the_rest_of_its_group_comes_to_it():
    def model(device):
        return text(*(number(name, device, beside="v") for name in "ab"), variable("v", "/cpu:1"))

    assert fixed(model("/cpu:0"), [CPU, CPU_1]) == model("/device:CPU:1")
    assert (
        'must share a device with the node "v"' in graph.fix(model("/cpu:0"), None, [CPU, CPU_1]).warnings[0]
    )


def test_without_a_variable_the_fewest_nodes_move():
    data = text(number("a", "/cpu:0"), number("b", "/cpu:1", beside="a"), number("c", "/cpu:1", beside="a"))
    assert graph.fix(data, None, [CPU, CPU_1]).changes == {("/cpu:0", "/device:CPU:1"): 1}


def test_soft_placement_keeps_what_it_can_forgive():
    def model(job):
        update = op("u", "ResourceApplyMomentum", "v w a a a", "/gpu:5", T="FLOAT")
        return text(variable("v", "/job:a/cpu:0"), variable("w", job), number("a"), update)

    assert fixed(model("/job:b"), ["/job:a", "/job:b"], soft=True) == model("/job:a")


def test_callee_loses_a_name_and_its_other_callers_keep_theirs():
    def model(inner):
        body = function("f", op("i", "Identity", "x", inner, T="RESOURCE"), **passes, result="i:output:0")
        calls = [variable(f"v{at}", f"/cpu:{at}") + call(f"c{at}", "f", f"v{at}", **passes) for at in (0, 1)]
        return text(*calls, read("r", "c0"), body)

    passes = {"takes": "RESOURCE", "gives": "RESOURCE"}
    assert fixed(model("/cpu:1"), [CPU, CPU_1]) == model("/device:CPU:*")


def test_class_entries_that_cannot_hold_are_removed():
    def model(beside):
        return text(number("a"), gpu_only("g", "a"), cpu_only("s", "a", beside=beside))

    assert fixed(model("gone g a"), TWO_GPUS) == model("a")
    report = graph.fix(model("gone g a"), None, TWO_GPUS)
    assert report.changes == {("loc:@gone", ""): 1, ("loc:@g", ""): 1}
    assert ["no node has that name" in reason for reason in report.warnings] == [True, False]


@pytest.mark.parametrize("name", ["cudnn_rnn", "tpu_replicate"])
def test_model_that_no_edit_can_mend_is_not_written(tmp_path, name):
    with pytest.raises(graph.PlacementError, match=r"the model needs a [GT]PU") as caught:
        graph.fix(CASES / f"{name}.pbtxt", tmp_path / "out", [CPU])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.problems) == (str(caught.value), caught.value.problems)
    assert {problem.fix for problem in copy.problems} == {""}
    assert list(tmp_path.iterdir()) == []


def test_verdict_is_that_of_the_result():
    data = text(number("a"), channels_first_pool("p", "a", "/gpu:0"))
    with pytest.raises(graph.PlacementError, match="channels first"):
        graph.fix(data, None, [CPU])
    assert graph.fix(data, None, TWO_GPUS) == ({}, [])


def test_virtual_devices_are_kept():
    for name, target in [("composite_device", [CPU]), ("tpu_replicate", TPU_HOST)]:
        data = (CASES / f"{name}.pbtxt").read_bytes()
        assert fixed(data, target) == data
    data = (CASES / "composite_device.pbtxt").read_bytes()
    assert fixed(data.replace(b"localhost", b"gone"), [CPU]) == data


def test_mesh_moves_whole_or_not_at_all():
    assert fixed(sharded(*cpus(2, 3)), cpus(0, 1)) == sharded(*cpus(0, 1))
    assert graph.fix(sharded(*cpus(0, 3)), None, cpus(0, 1)).changes == {tuple(cpus(3, 1)): 1}
    with pytest.raises(graph.PlacementError, match="A mesh needs a device of its own"):
        graph.fix(sharded(*cpus(0, 1)), None, cpus(0))


def test_target_of_a_remote_call_is_mended():
    def model(device):
        target = op("t", "Const", dtype="STRING", value=f'tensor {{ string_val: "{device}" }}')
        return text(target, op("r", "RemoteCall", "t", **calls), function("f"))

    calls = {"Tin": "list {}", "Tout": "list {}", "f": 'func { name: "f" }'}
    assert fixed(model("/job:gone/cpu:0"), [CPU], soft=True) == model("/job:localhost/device:CPU:0")


def test_tags_choose_the_meta_graph():
    data = TWO_SETS.read_bytes()
    assert fixed(data, [CPU], tags=["serve"]) == data
    assert fixed(data, [CPU]) == data.replace(b"GPU:0", b"CPU:0")


def test_variable_of_the_object_graph_follows_its_handle():
    def model(device):
        objects = f'object_graph_def {{ nodes {{ variable {{ name: "v" device: "{device}" }} }} }}'
        handle = op("v", "VarHandleOp", "", device, dtype="STRING")
        return text("meta_graphs { graph_def {", handle, "}", objects, "}")

    assert fixed(model("/device:GPU:0"), TWO_GPUS) == model("/device:CPU:0")


def test_what_is_no_graph_to_mend_is_an_error(tmp_path):
    for data, message in [(b"\n", "nothing to check"), (event(field(4, node("a"))), "event file")]:
        (tmp_path / "g").write_bytes(data)
        with pytest.raises(graph.GraphError, match=message):
            graph.fix(tmp_path / "g", None, [CPU])


def test_resources_that_only_their_devices_keep_apart_are_not_merged():
    def model(*names):
        return text(
            *(variable(f"v{at}", f"/cpu:{at}", shared_name=f's: "{name}"') for at, name in enumerate(names))
        )

    with pytest.raises(graph.PlacementError, match=r'"v0" on .* "v1" on .* the same `shared_name`'):
        graph.fix(model("v", "v"), None, [CPU])
    assert graph.fix(model("v", "w"), None, [CPU]).changes == {("/cpu:1", "/device:CPU:0"): 1}


def test_node_that_takes_a_part_of_a_composite_resource_keeps_its_device():
    def model(job):
        return text(variable("v", f"{job}/device:COMPOSITE:0"), read("r", "v", f"{job}/cpu:1"))

    assert graph.fix(model("/job:gone"), None, cpus(0, 1)).changes
    with pytest.raises(graph.PlacementError, match="part of a composite resource"):
        graph.fix(model("/job:gone"), None, cpus(0))


def test_nodes_of_one_resource_move_together():
    def model(device):
        handles = [variable(name, device, shared_name='s: "v"') for name in "vw"]
        return text(*handles, number("a"), cpu_only("s", "a", beside="v"))

    assert fixed(model("/gpu:0"), TWO_GPUS) == model("/device:CPU:0")
