import pytest

from devspec import DeviceSpec, DeviceSpecError
from devspec.scopes import Op
from devspec.slim import DeploymentConfig, VariableDeviceChooser, variable_device

PS = ["/job:ps/task:0/device:CPU:0", "/job:ps/task:1/device:CPU:0"]


def test_chooser_ignores_placement_when_it_has_servers():
    assert VariableDeviceChooser(placement="gpu:1")(Op("Variable")) == "/device:GPU:1"
    chooser = VariableDeviceChooser(2, placement="gpu:1")
    assert [chooser(Op("Variable")) for _ in range(3)] == [*PS, PS[0]]


def test_variable_device():
    assert (
        variable_device(lambda op: f"/job:{op.name}_{op.op}_{op.node_def.op}", "w")
        == "/job:w_Variable_Variable"
    )
    assert variable_device(DeviceSpec(task=1), "w") == "/task:1"
    with pytest.raises(DeviceSpecError):
        variable_device("cuda:0", "w")


@pytest.mark.parametrize(
    ("arguments", "clone", "scope", "optimizer"),
    [
        ({}, "", "", "/device:CPU:0"),
        ({"clone_on_cpu": True}, "/device:CPU:0", "", "/device:CPU:0"),
        ({"num_clones": 2}, "/device:GPU:0", "clone_0", "/device:CPU:0"),
        ({"num_ps_tasks": 1, "worker_job_name": "w"}, "/job:w", "", "/job:w/device:CPU:0"),
    ],
)
def test_config(arguments, clone, scope, optimizer):
    config = DeploymentConfig(**arguments)
    assert (config.clone_device(0), config.clone_scope(0)) == (clone, scope)
    assert config.optimizer_device() == config.inputs_device() == optimizer


def test_variables_and_caching():
    assert (DeploymentConfig().variables_device(), DeploymentConfig().caching_device()) == (
        "/device:CPU:0",
        None,
    )
    config = DeploymentConfig(num_ps_tasks=2)
    ops = [Op("VariableV2"), Op("VariableShape"), Op("Variable", device="/gpu:0"), Op("VarHandleOp")]
    assert list(map(config.variables_device(), ops)) == [PS[0], "", "/gpu:0", PS[1]]
    assert config.caching_device()(ops[2]) == "/gpu:0"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (lambda: DeploymentConfig(num_replicas=2), "num_ps_tasks"),
        (lambda: DeploymentConfig(num_ps_tasks=1, worker_job_name=""), "worker_job_name"),
        (lambda: DeploymentConfig(num_ps_tasks=1, ps_job_name="/job:ps"), "ps_job_name"),
        (lambda: DeploymentConfig(replica_id=1), "replica_id"),
        (lambda: DeploymentConfig().clone_device(1), "clone_index"),
        (lambda: DeploymentConfig().clone_scope(-1), "clone_index"),
    ],
)
def test_bad_config(call, shown):
    with pytest.raises(ValueError, match=shown):
        call()


def test_chooser_in_a_real_graph(tf):
    with tf.Graph().as_default(), tf.compat.v1.device(VariableDeviceChooser(2)):
        assert [tf.raw_ops.VarHandleOp(shape=[], dtype=tf.float32).device for _ in range(3)] == [*PS, PS[0]]


def test_config_in_a_real_graph(tf):
    config, device = DeploymentConfig(num_clones=1, num_ps_tasks=1), tf.compat.v1.device
    with tf.Graph().as_default():
        with device(config.variables_device()):
            variables, nothing = [tf.Variable(1.0), tf.Variable(2.0)], tf.no_op()
        with device(config.inputs_device()):
            inputs = tf.constant(3.0)
        with device(config.clone_device(0)):
            clone = inputs * variables[0]
        with device(config.optimizer_device()):
            step = clone + 1
    assert [variable.device for variable in variables] == [PS[0], PS[0]]
    assert (nothing.device, clone.device) == ("", "/job:worker")
    assert inputs.device == step.device == "/job:worker/device:CPU:0"
