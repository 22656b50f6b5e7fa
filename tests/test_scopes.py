import asyncio
import contextvars
import copy
import pickle
import threading
from types import SimpleNamespace

import pytest

from devspec import DeviceSpec, DeviceSpecError, DeviceSpecV1, MergeDevice, device, merge_device
from devspec.scopes import Op, device_for, eager_mode, graph_mode


def here():
    return device_for(Op("Const"))


def test_merge_device_lets_the_op_win():
    function = merge_device("/job:ps/cpu:0")
    assert function(SimpleNamespace(device="/job:w")).to_string() == "/job:w/device:CPU:0"
    assert function.shortcut_string_merge(SimpleNamespace(device=None)) == "/job:ps/device:CPU:0"
    assert merge_device(function) is function
    assert repr(function).endswith("(spec: /job:ps/device:CPU:0)")


def test_merge_device_does_not_follow_a_mutable_spec():
    spec = DeviceSpecV1(job="ps")
    function = MergeDevice(spec)
    spec.job = "worker"
    assert function(SimpleNamespace(device="")) == DeviceSpecV1(job="ps")


def test_none_hides_functions_too():
    with device(lambda op: 1 / 0), device(None), device("/gpu:0"):
        assert here() == "/device:GPU:0"


@pytest.mark.parametrize("empty", ["", DeviceSpec(device_index=1), merge_device("")])
def test_empty_scope_does_not_even_respell(empty):
    with device(empty):
        assert device_for(Op("Const", device="/gpu:*")) == "/gpu:*"


def test_function_sees_inner_scopes_on_a_copy_of_the_op():
    op, seen = Op("Add", name="sum", size=8), []
    with device(lambda op: seen.append(op) or DeviceSpec(task=1)), device("/gpu:0"):
        assert device_for(op) == "/task:1"
    assert repr(seen) == "[Op('Add', name='sum', device='/device:GPU:0', size=8)]"
    assert vars(seen[0].node_def) == {"op": "Add", "name": "sum", "device": "/device:GPU:0"}
    assert op.device == ""


def test_function_must_return_a_device():
    with device(lambda op: None), pytest.raises(TypeError, match="from the device function"):
        here()


def test_scope_does_not_follow_a_mutable_spec():
    spec = DeviceSpecV1(job="ps")
    with device(spec):
        spec.job = "worker"
        assert here() == "/job:ps"


@pytest.mark.parametrize(
    ("call", "error", "shown"),
    [
        (lambda: device("cuda:0"), DeviceSpecError, "cuda:0"),
        (lambda: device(17), TypeError, "17"),
        (lambda: eager_mode("host"), DeviceSpecError, "host"),
        (lambda: Op("Const", device=17), TypeError, "17"),
        (lambda: Op("Const", size=-1), ValueError, "-1"),
        (lambda: device_for("Const"), TypeError, "Const"),
    ],
)
def test_bad_argument_raises_at_once_and_leaves_the_stack(call, error, shown):
    with device("/job:ps"):
        with pytest.raises(error, match=shown):
            call()
        assert here() == "/job:ps"


def test_eager_mode_refuses_functions():
    made_outside = device(str)
    with eager_mode("/job:chief/cpu:0"), device("/task:1"):
        for attempt in (lambda: device(str), made_outside.__enter__):
            with pytest.raises(RuntimeError, match="does not support functions"):
                attempt()
        assert here() == "/job:chief/task:1/device:CPU:0"


@pytest.mark.parametrize("outer", [device("/job:a"), graph_mode(), eager_mode()])
def test_leaving_out_of_order(outer):
    with outer, device("/task:1"), pytest.raises(RuntimeError, match="proper scope nesting"):
        outer.__exit__(None, None, None)
    assert here() == ""


def test_scope_can_be_entered_again():
    scope = device("/job:a")
    with scope:
        with device("/job:b"), scope:
            assert here() == "/job:a"
        assert here() == "/job:a"


@pytest.mark.threads
def test_each_thread_has_its_own_stack():
    barrier, seen = threading.Barrier(2), {}

    def work(task):
        with device(f"/task:{task}"):
            barrier.wait()
            seen[task] = here()
            barrier.wait()

    threads = [threading.Thread(target=contextvars.Context().run, args=(work, task)) for task in (0, 1)]
    with device("/job:main"):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert seen == {0: "/task:0", 1: "/task:1"}


def test_each_task_has_its_own_stack():
    async def work(task):
        with device(f"/task:{task}"):
            await asyncio.sleep(0)
            return here()

    async def both():
        with device("/job:a"):
            return await asyncio.gather(work(0), work(1))

    assert asyncio.run(both()) == ["/job:a/task:0", "/job:a/task:1"]


def test_merge_device_pickles():
    function = pickle.loads(pickle.dumps(merge_device("/job:ps")))
    assert function.shortcut_string_merge(Op("Const", device="/cpu:0")) == "/job:ps/device:CPU:0"


def test_subclass_of_merge_device_is_copied_with_its_state():
    class Named(MergeDevice):
        def __new__(cls, spec):
            return super().__new__(cls)

        def __getnewargs__(self):
            return (None,)

    function = Named("/job:ps")
    function.name = "kept"
    other = copy.deepcopy(function)
    assert (other.name, other.shortcut_string_merge(Op("Const"))) == ("kept", "/job:ps")
