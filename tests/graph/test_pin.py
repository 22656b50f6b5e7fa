import pytest

from devspec import DeviceSpec, DeviceSpecError, graph
from testkit.text_nodes import call, cpu_only, function, number, op, read, saved_model, text, variable
from tests.graph.helpers import pinned
from tests.support import CASES, numbers_on_cpus


def devices(data, *arguments, **options):
    return {place.node: place.device for place in graph.locations(pinned(data, *arguments, **options))}


def test_fields_are_given_as_by_remap():
    data = text(number("a"), number("b", "/job:w/cpu:3"), number("c", "not a name"))
    assert devices(data, "/gpu:1") == {"a": "/device:GPU:1", "b": "/job:w/device:GPU:1", "c": "/device:GPU:1"}
    assert devices(data, DeviceSpec(task=2))["b"] == "/job:w/task:2/device:CPU:3"
    assert graph.pin(data, None, "").changes == {("/job:w/cpu:3", ""): 1, ("not a name", ""): 1}
    assert graph.pin(data, None, "/gpu:1", ["a"]) == ({("", "/device:GPU:1"): 1}, [])


@pytest.mark.parametrize(
    ("old", "device", "new"),
    [
        ("/task:-1", "/cpu:0", "/device:CPU:0"),
        ("/job:localhost/replica:-1/task:0", "/cpu:0", "/job:localhost/task:0/device:CPU:0"),
        ("/cpu:-1", "/task:0", "/task:0/device:CPU:*"),
        ("/job:my-job", "/cpu:0", "/device:CPU:0"),
        ("/job:my-job/cpu:0", "/job:localhost", "/job:localhost/device:CPU:0"),
    ],
)
def test_field_that_the_runtime_refuses_is_not_kept(failing_loaders, old, device, new):
    data = saved_model(number("x"), op("y", "Neg", "x", old, T="FLOAT"), serve="y")
    assert "session" in failing_loaders(data)
    assert devices(data, device, ["y"]) == {"y": new}
    assert failing_loaders(pinned(data, device, ["y"])) == set()


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [
        ({"nodes": ["x/*"]}, {"x/a", "x/n"}),
        ({"nodes": "?/a"}, {"x/a", "y/a"}),
        ({"ops": ["Neg", "Abs"]}, {"x/n", "inner"}),
        ({"nodes": ["x/*", "y/*"], "ops": ["Const"]}, {"x/a", "y/a"}),
    ],
)
def test_node_must_match_one_of_each_list(choice, chosen):
    body = function("f", op("inner", "Abs", "x", T="FLOAT"), takes="FLOAT")
    data = text(number("x/a"), op("x/n", "Neg", "x/a", T="FLOAT"), number("y/a"), number("X/b"), body)
    assert set(devices(data, "/gpu:0", **choice)) == chosen


def test_group_moves_with_its_node():
    data = text(variable("v", "/cpu:0"), read("r", "v"), number("near", beside="v"), number("far"))
    assert devices(data, "/gpu:1", ["r"]) == dict.fromkeys(["v", "r", "near"], "/device:GPU:1")


def test_group_reaches_into_a_function_that_returns_its_resource():
    passes = {"takes": "RESOURCE", "gives": "RESOURCE"}
    body = function("f", op("i", "Identity", "x", "/cpu:0", T="RESOURCE"), **passes, result="i:output:0")
    data = text(variable("v"), call("c", "f", "v", **passes), read("r", "c"), body)
    assert devices(data, "/gpu:0", ["v"]) == dict.fromkeys("vri", "/device:GPU:0")


def test_nodes_of_one_resource_move_together():
    shared = {"shared_name": 's: "t"'}
    data = text(
        variable("a", **shared), variable("b", "/cpu:0", **shared), function("f", variable("c", **shared))
    )
    assert devices(data, "/cpu:1", ["a"]) == dict.fromkeys("abc", "/device:CPU:1")


def test_compiled_call_moves_with_its_variables():
    compiled = call("c", "f", "v", takes="RESOURCE", _XlaMustCompile="b: true")
    data = text(variable("v"), compiled, function("f", takes="RESOURCE"))
    assert devices(data, "/cpu:1", ["v"]) == dict.fromkeys("vc", "/device:CPU:1")
    assert graph.pin(data, None, "/cpu:1").warnings == []


def test_compiled_call_of_a_tf2_model_goes_only_where_python_makes_variables():
    compiled = call("c", "f", "v", takes="RESOURCE", _XlaMustCompile="b: true")
    body = function("f", takes="RESOURCE")
    data = text(
        "meta_graphs { graph_def {", variable("v"), compiled, body, "} object_graph_def { nodes {} } }"
    )
    assert "XLA compiles" in graph.pin(data, None, "/gpu:0").warnings[0]
    for device in ("/cpu:1", "/job:ps"):
        with pytest.raises(ValueError, match=r'refused.* XLA compiles the node "c"'):
            graph.pin(data, None, device)


def test_op_with_the_channels_first_is_not_moved_to_a_cpu():
    def pool(device):
        return text(op("p", "MaxPool", "", device, T="FLOAT", data_format='s: "NCHW"'))

    with pytest.raises(ValueError, match=r'refused.* node "p".* only with oneDNN'):
        graph.pin(pool("/gpu:0"), None, "/cpu:0")
    assert devices(pool("/cpu:1"), "/cpu:0") == {"p": "/device:CPU:0"}


@pytest.mark.parametrize("device", ["/gpu:0", "/device:gpu:0"])
def test_kernels_are_checked_for_any_spelling(device):
    assert devices(text(cpu_only("s", "")), device) == {}


def test_group_without_a_kernel_stays_and_is_counted():
    data = text(number("a"), number("b"), cpu_only("s", "a", beside="b"), cpu_only("t", "a", "/cpu:0"))
    assert devices(data, "/gpu:0") == {"a": "/device:GPU:0", "t": "/cpu:0"}
    assert graph.pin(data, None, "/gpu:0").warnings == [
        "2 groups were left as they are, because each has no GPU kernel. "
        'The first is that of the node "s" (AsString, T=float).'
    ]


@pytest.mark.parametrize("device", ["/cpu:1", ""])
def test_virtual_device_stays_and_so_does_a_node_that_takes_a_part_of_it(device):
    data = text(variable("v", "/device:COMPOSITE:0"), read("r", "v", "/cpu:0"))
    assert pinned(data, device) == data
    assert "has a virtual device" in graph.pin(data, None, device).warnings[0]


@pytest.mark.parametrize(
    ("data", "device", "warning"),
    [
        (text(op("a", "Mine")), "/gpu:0", "moved unchecked: 'Mine'"),
        (text(number("a")), "/device:TPU:0", "does not know the kernels for TPU"),
    ],
)
def test_what_may_go_wrong_is_said(data, device, warning):
    report = graph.pin(data, None, device)
    assert (len(report.changes), warning in report.warnings[0]) == (1, True)


def test_variables_follow_their_handles_where_the_name_tells_which():
    handles = text(*map(variable, ["w", "other", "Variable", "Variable_1"])).decode()
    objects = [
        f'nodes {{ variable {{ name: "{name}" }} }}' for name in ("w", "other", "Variable", "variable")
    ]
    data = text("meta_graphs { graph_def {", handles, "} object_graph_def {", *objects, "} }")

    def moved(*nodes):
        places = graph.locations(pinned(data, "/gpu:0", nodes))
        return [place.node for place in places if place.kind == "variable"]

    assert moved("w", "Variable*") == ["w", "Variable", "variable"]
    assert moved("Variable") == []
    assert (
        "Several variables are named 'Variable'" in graph.pin(data, None, "/gpu:0", ["Variable"]).warnings[0]
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["cuda:0"], DeviceSpecError, "cuda:0"),
        (["CPU"], DeviceSpecError, "CPU"),
        (["/job:my-job"], DeviceSpecError, "my-job"),
        ([3], TypeError, "int"),
        (["/gpu:0", ["b*"]], ValueError, r"no node has a name like 'b\*'"),
        (["/gpu:0", ["a"], ["Neg"]], ValueError, "a name like 'a' and the op 'Neg'"),
        (["/gpu:0", []], ValueError, "no node"),
        (["/gpu:0", [1]], TypeError, "a list of patterns"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, arguments, error, message):
    with pytest.raises(error, match=message):
        graph.pin(text(number("a")), tmp_path / "out", *arguments)
    assert list(tmp_path.iterdir()) == []


def test_part_of_a_choice_that_matches_nothing_gets_a_warning():
    report = graph.pin(text(number("a")), None, "/gpu:0", ["a", "typo"], ["Const", "Matmul"])
    assert report.warnings == ["The pattern 'typo' chooses no node.", "The op 'Matmul' chooses no node."]


def test_remap_on_a_model_without_devices_points_to_pin():
    warnings = graph.rewrite(CASES / "unpinned.pbtxt", None, graph.remap({"": "/gpu:1"})).warnings
    assert "devspec pin " in warnings[-1]
    assert graph.rewrite(text(number("a", "/cpu:0")), None, graph.remap({"": "/gpu:1"})).warnings == []


def test_checkpoint_gives_the_same_numbers_after_fix_and_pin(tf, tmp_path):
    prefix, v1 = str(tmp_path / "model"), tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights = v1.get_variable("w", initializer=[[1.0, 2.0], [3.0, 4.0]])
        tf.matmul(v1.placeholder(tf.float32, [1, 2], name="x"), weights, name="y")
        session.run(weights.initializer)
        v1.train.Saver().save(session, prefix)
    meta = f"{prefix}.meta"
    run = f"""
        v1 = tf.compat.v1
        with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={{"CPU": 2}})) as session:
            v1.train.import_meta_graph({meta!r}).restore(session, {prefix!r})
            trace, options = v1.RunMetadata(), v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
            y = session.run("y:0", {{"x:0": [[1.0, 1.0]]}}, options, trace)
        ran = [d.device[-5:] for d in trace.step_stats.dev_stats for n in d.node_stats if n.node_name == "y"]
        print(json.dumps([y.tolist(), ran]))
    """
    graph.pin(meta, meta, "/job:ps/task:3/gpu:2")
    assert graph.fix(meta, meta, ["/cpu:0", "/cpu:1"]).changes
    assert numbers_on_cpus(2, run) == [[[4.0, 6.0]], ["CPU:0"]]
    graph.pin(meta, meta, "/cpu:1", ops=["MatMul"])
    assert numbers_on_cpus(2, run) == [[[4.0, 6.0]], ["CPU:1"]]


def test_saved_model_gives_the_same_numbers_after_fix_and_pin(tf, tmp_path):
    module = tf.Module()
    module.weights = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="w")

    @tf.function(input_signature=[tf.TensorSpec([1, 2])])
    def apply(x):
        with tf.device("/job:worker/gpu:2"):
            return tf.matmul(x, module.weights)

    module.apply = apply
    tf.saved_model.save(module, str(tmp_path))
    run = f"""
        from tensorflow.python.eager import context
        tf.config.set_soft_device_placement(False)
        model = tf.saved_model.load({str(tmp_path)!r})
        with context.collect_graphs(optimized=True) as graphs:
            y = model.apply(tf.ones([1, 2]))
        ran = [node.device[-5:] for graph in graphs for node in graph.node if "MatMul" in node.op]
        print(json.dumps([y.numpy().tolist(), ran]))
    """
    assert graph.fix(tmp_path, tmp_path, ["/cpu:0", "/cpu:1"]).changes
    assert numbers_on_cpus(2, run) == [[[4.0, 6.0]], ["CPU:0"]]
    graph.pin(tmp_path, tmp_path, "/cpu:1", ["w"])
    graph.pin(tmp_path, tmp_path, "/cpu:1", ops=["MatMul"])
    assert [place.device for place in graph.locations(tmp_path) if place.kind == "variable"] == [
        "/device:CPU:1"
    ]
    assert numbers_on_cpus(2, run) == [[[4.0, 6.0]], ["CPU:1"]]


@pytest.mark.parametrize("option", ["nodes", "ops"])
def test_empty_choice_is_named(option):
    with pytest.raises(ValueError, match=f"`{option}` is empty, so no node is chosen"):
        graph.pin(b'node { name: "a" op: "NoOp" }', None, "/cpu:0", **{option: []})
