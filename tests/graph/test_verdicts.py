"""Models on which a false pass, a false alarm or a harmful fix is easy."""

import random
import shutil

import pytest

from devspec import graph
from devspec.cli import main
from devspec.graph import GraphError
from testkit.wire import attribute, event, field, function, meta_graph, node, saved_model
from tests.graph.helpers import CLUSTER, FITTING, TPU_HOST, TWO_SETS, UNFITTING, colocated, cpus, sharded
from tests.support import CASES, numbers_on_cpus, words_of


def run_fixes(path, *arguments, **options):
    for problem in graph.check(path, *arguments, **options):
        assert not problem.fix or main(words_of(problem.fix)[1:]) == 0


# A pass means that a graph was read


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
@pytest.mark.parametrize("data", [b"", b"\x08\x01", b"saved_model_schema_version: 1\n", b"# nothing\n"])
def test_saved_model_without_a_meta_graph_is_an_error_everywhere(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    for source in (tmp_path, tmp_path / name):
        for read in (
            graph.check,
            graph.count_devices,
            graph.locations,
            lambda s: graph.rewrite(s, None, str),
        ):
            with pytest.raises(GraphError, match="no meta graph"):
                read(source)


def test_folder_whose_model_is_a_graph_def(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(node("a", "/cpu:0"))
    with pytest.raises(GraphError, match=r"no meta graph.*looks like a graphdef"):
        graph.check(tmp_path)


@pytest.mark.parametrize("data", [b"", b"\n", b"versions { producer: 1 }", saved_model(b""), event()])
def test_file_without_a_node_or_function_is_no_pass(tmp_path, data):
    (tmp_path / "g").write_bytes(data)
    with pytest.raises(GraphError, match="nothing to check"):
        graph.check(tmp_path / "g")


def test_each_tag_set_must_have_a_graph():
    with pytest.raises(GraphError, match="meta graph 'train' has no node"):
        graph.check(saved_model(node("a")) + field(2, field(1, field(4, "train"))))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("saved_model.pb", b"meta_graphs { graph_def { node {} } }"),
        ("saved_model.pbtxt", saved_model(node("a"))),
    ],
)
def test_model_whose_name_gives_the_wrong_form(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(GraphError, match="loads it only as"):
        graph.check(tmp_path)


def test_bytes_may_be_an_empty_graph_def_and_a_library_is_a_graph(tmp_path):
    (tmp_path / "g").write_bytes(function("f"))
    assert graph.check(b"") == graph.check(tmp_path / "g") == []


@pytest.mark.parametrize("case", ["two_tag_sets", "holds_a_dataset"])
@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
def test_cut_model_passes_only_if_protobuf_finds_a_meta_graph(tf, tmp_path, case, name):
    from google.protobuf.message import DecodeError

    from tests.graph import oracle

    data, is_text = (CASES / f"{case}.saved_model.pb").read_bytes(), name.endswith("txt")
    if is_text:
        data = oracle.text_format.MessageToBytes(oracle.SavedModel.FromString(data))
    passes = []
    for size in range(len(data) + 1) if len(data) < 20_000 else [*range(2000), *range(-50, 0), len(data)]:
        (tmp_path / name).write_bytes(data[:size])
        try:
            assert graph.check(tmp_path, ["/cpu:0", "/gpu:0"], ignore=["missing_file"]) == []
        except GraphError:
            continue
        try:
            passes.append(len(oracle.parse(oracle.SavedModel, data[:size], is_text).meta_graphs))
        except (DecodeError, oracle.text_format.ParseError):
            passes.append(0)
    assert min(passes) >= 1


# Who reads a name


def test_object_graph_is_read_with_pythons_grammar():
    def kinds(device):
        model = saved_model(node("a"), field(7, field(1, field(10, field(1, device)))))
        return [problem.kind for problem in graph.check(model, soft=False, loader="python")]

    assert graph.check(CASES / "holds_a_dataset.saved_model.pb") == kinds("CPU") == kinds("cpu:0") == []
    assert kinds("GPU") == ["no_device"]
    assert kinds("/device:CPU") == kinds("/job:my-job") == ["malformed"]


def test_allowed_devices_is_no_problem():
    data = node("v", "", attribute("allowed_devices", field(1, field(2, "/job:ps/gpu:3"), field(2, "junk"))))
    assert (graph.check(data), len(graph.locations(data))) == ([], 2)


# Virtual devices


def test_virtual_devices_are_no_problem():
    assert graph.check(CASES / "composite_device.pbtxt") == []
    assert graph.check(CASES / "tpu_replicate.pbtxt", TPU_HOST) == []


@pytest.mark.parametrize("soft", [False, True])
def test_tpu_core_needs_a_tpu(soft):
    problems = {problem.device: problem for problem in graph.check(CASES / "tpu_replicate.pbtxt", soft=soft)}
    problem = problems["/device:TPU_REPLICATED_CORE:0"]
    assert (problem.fix, "needs a TPU" in problem.message) == ("", True)


@pytest.mark.parametrize("soft", [False, True])
def test_no_fix_changes_a_virtual_type_or_index(tmp_path, soft):
    rng, path, target = random.Random(3), tmp_path / "g", [*CLUSTER, "/job:w/device:TPU:0"]
    for _ in range(100):
        virtual = rng.choice(["/device:COMPOSITE:5", "/device:TPU_REPLICATED_CORE:5"])
        address = rng.choice(["", "/job:w", "/job:gone/task:3", "/job:my-job"])
        others = [node(f"n{n}", rng.choice(FITTING + UNFITTING), colocated("v")) for n in range(4)]
        path.write_bytes(node("v", address + virtual) + b"".join(others))
        run_fixes(path, target, soft)
        assert graph.locations(path)[0].device.endswith(virtual)
        assert graph.check(path, target, soft) == []


def test_fix_for_a_group_that_disputes_every_field_keeps_a_virtual_device(tmp_path):
    target = ["/job:a/replica:0/task:0/cpu:0", "/job:b/replica:1/task:1/gpu:1"]
    group = node("a", target[0]) + node("b", target[1], colocated("a"))
    (tmp_path / "g").write_bytes(group + node("c", "/job:a/device:COMPOSITE:0"))
    run_fixes(tmp_path / "g", target)
    assert graph.count_devices(tmp_path / "g") == {
        target[0]: 1,
        "/job:a/replica:0/task:0/device:CPU:0": 1,
        "/job:a/device:COMPOSITE:0": 1,
    }


@pytest.mark.parametrize("virtual", ["/device:COMPOSITE:0", "/device:TPU_REPLICATED_CORE:1"])
def test_virtual_device_changes_only_under_a_pattern_that_names_its_type(virtual):
    data = node("n", "/job:w" + virtual)
    for rule in (graph.clear(), graph.remap({"/job:w": ""}), lambda name: virtual):
        assert graph.rewrite(data, None, rule) == ({("/job:w" + virtual, virtual): 1}, [])
    for new in ("", "/cpu:0", virtual + "5"):
        with pytest.raises(ValueError, match=r"refused.* a virtual device"):
            graph.rewrite(data, None, lambda name, new=new: new)
    report = graph.rewrite(data, None, graph.remap({virtual: "/cpu:0"}))
    assert report.changes == {("/job:w" + virtual, "/job:w/device:CPU:0"): 1}
    assert "in place of the virtual device" in report.warnings[0]


def test_clear_keeps_the_virtual_device_of_nodes_and_arguments():
    cleared = graph.rewrite_bytes((CASES / "composite_device.pbtxt").read_bytes(), graph.clear())
    assert graph.count_devices(cleared) == {"/device:COMPOSITE:0": 3}


@pytest.fixture
def composite_elsewhere(tmp_path):
    """The function that adds 1 to packed variables, as saved on another job and then mended."""
    (tmp_path / "g").write_text((CASES / "composite_device.pbtxt").read_text().replace("localhost", "w"))
    assert [problem.kind for problem in graph.check(tmp_path / "g")] == ["no_device"]
    run_fixes(tmp_path / "g")
    return tmp_path / "g"


def test_composite_attribute_is_renamed_with_its_nodes(composite_elsewhere):
    assert composite_elsewhere.read_text() == (CASES / "composite_device.pbtxt").read_text()


def test_mended_composite_function_updates_both_variables(tf, composite_elsewhere):
    assert main(["remap", str(composite_elsewhere), "--map", "/job:localhost=/cpu:0", "--in-place"]) == 0
    script = f"""
        from google.protobuf import text_format
        from tensorflow.python.eager.context import context
        from tensorflow.python.framework.ops import pack_eager_tensors
        text, variables = open({str(composite_elsewhere)!r}).read(), []
        (function,) = text_format.Parse(text, tf.compat.v1.GraphDef()).library.function
        for index in (0, 1):
            with tf.device(f"/cpu:{{index}}"):
                variables.append(tf.Variable(10.0 * index))
        context().add_function_def(function)
        packed = pack_eager_tensors([variable.handle for variable in variables])
        context().call_function(function.signature.name.encode(), [packed], 0)
        print([float(variable) for variable in variables])
    """
    assert numbers_on_cpus(2, script) == [1.0, 11.0]


# DTensor


@pytest.mark.parametrize(
    ("key", "form", "count"),
    [
        ("layout", "sharding_specs:x,unsharded, mesh:|x=2|0,1|0,1|{0}|use_xla_spmd", 1),
        ("mesh", "m|x=2|0,1|0,1|{0}|{0}", 2),
        ("_mesh", "m|x=2|0,1|0,1|{0}|{0}|use_xla_spmd", 2),
        ("_layout", "maximal:true, mesh:{0}", 1),
        ("layout", "NCHW", 0),
        ("mesh", "|x=2|*CPU", 0),
        ("other", "m|x=2|0,1|0,1|{0}", 0),
    ],
)
def test_names_in_a_mesh_are_counted_and_renamed(key, form, count):
    old, new = sharded("/job:w/task:0/gpu:1", form=form, key=key), "/job:w/task:0/device:GPU:1"
    assert graph.count_devices(old)["/job:w/task:0/gpu:1"] == len(graph.locations(old)) == count
    assert graph.rewrite_bytes(old, graph.canonical) == (sharded(new, form=form, key=key) if count else old)


@pytest.mark.parametrize("fields", [(), ("job",), ("device_index",)])
def test_mesh_keeps_the_fields_that_it_needs(fields):
    report = graph.rewrite(sharded(*cpus(0, 1)), None, graph.clear(*fields))
    assert (report.changes, ["is kept" in warning for warning in report.warnings]) == ({}, [True, True])


@pytest.mark.parametrize(("new", "fault"), [("/cpu:0", "one device twice"), ("/gpu:1", "several types")])
def test_broken_mesh_is_refused_and_fails_check(new, fault):
    rule = graph.remap({"/cpu:1": new})
    with pytest.raises(ValueError, match=f"refused.* DTensor mesh.* {fault}"):
        graph.rewrite(sharded(*cpus(0, 1)), None, rule)
    broken = sharded(*map(rule, cpus(0, 1)))
    assert graph.rewrite_bytes(broken, graph.canonical) == broken
    (problem,) = graph.check(broken, ["/cpu:0", "/gpu:1"])
    assert (problem.kind, problem.fix, fault in problem.message) == ("malformed", "", True)


@pytest.mark.parametrize(("old", "new"), [((2, 3), (0, 1)), ((3, 0), (1, 0)), ((1, 2), (1, 0))])
def test_fixes_give_a_mesh_distinct_devices(tmp_path, old, new):
    (tmp_path / "g").write_bytes(sharded(*cpus(*old)))
    run_fixes(tmp_path / "g", cpus(0, 1), soft=True)
    assert (tmp_path / "g").read_bytes() == sharded(*cpus(*new))


def test_no_fix_folds_a_mesh():
    problems = graph.check(sharded(*cpus(0, 1)) + node("a", "/cpu:1"))
    assert [(problem.device, problem.fix) for problem in problems] == [("/cpu:1", ""), (*cpus(1), "")]


def test_mesh_that_tensorflow_wrote():
    model = CASES / "dtensor_mesh.saved_model.pb"
    assert [problem.device for problem in graph.check(model, cpus(0, 1))] == cpus(2, 3)
    assert graph.check(model, cpus(0, 1, 2, 3)) == []


def test_mended_dtensor_model_runs_on_fewer_cpus(tf, tmp_path):
    run = f"""
        x = dtensor.copy_to_mesh(tf.constant([1.0, 2.0]), dtensor.Layout.replicated(mesh, 1))
        print(float(tf.saved_model.load({str(tmp_path)!r}).call(x)))
    """
    save = f"""
        from tensorflow.experimental import dtensor
        mesh, module = dtensor.create_mesh([("x", 2)], devices=["CPU:2", "CPU:3"]), tf.Module()
        call = lambda x: tf.reduce_sum(dtensor.relayout(x * 2, dtensor.Layout(["x"], mesh)))
        module.call = tf.function(call, input_signature=[tf.TensorSpec([2])])
        tf.saved_model.save(module, {str(tmp_path)!r})
    """
    assert numbers_on_cpus(4, save + run) == 6.0
    run_fixes(tmp_path, cpus(0, 1))
    start = """
        from tensorflow.experimental import dtensor
        mesh = dtensor.create_mesh([("x", 2)], devices=["CPU:0", "CPU:1"])
    """
    assert numbers_on_cpus(2, start + run) == 6.0


# Tag sets

TWO_SETS_TEXT = b"""
meta_graphs { graph_def { node { device: "/device:CPU:0" } } meta_info_def { tags: "serve" } }
meta_graphs { graph_def { node { device: "/device:GPU:0" } } meta_info_def { tags: ["serve", "gpu"] } }"""


@pytest.mark.parametrize("data", [TWO_SETS.read_bytes(), TWO_SETS_TEXT], ids=["binary", "text"])
def test_tags_select_one_meta_graph(data):
    assert graph.check(data, tags=["serve"]) == []
    assert graph.count_devices(data, tags=("gpu", "serve")) == {"/device:GPU:0": 1}
    assert [place.device for place in graph.locations(data, tags="serve")] == ["/device:CPU:0"]
    output = graph.rewrite_bytes(data, graph.remap({"": "/gpu:7"}), tags={"serve"})
    assert output == data.replace(b"CPU:0", b"GPU:7")
    for tags in (None, ["gpu", "serve"]):
        (problem,) = graph.check(data, tags=tags)
        assert ("'serve,gpu'" in problem.message, "--tags serve,gpu" in problem.fix) == (True, True)


def test_unknown_tag_set():
    with pytest.raises(GraphError, match=r"tags 'gpu'\. The file has 'serve' and 'serve,gpu'"):
        graph.check(TWO_SETS, tags=["gpu"])
    with pytest.raises(GraphError, match="has no tag sets"):
        graph.count_devices(node("a"), tags=["serve"])
    with pytest.raises(TypeError, match="a list of tags"):
        graph.count_devices(TWO_SETS, tags=[1])
    assert graph.count_devices(meta_graph(node("a", "gpu")), tags=["serve"]) == {"gpu": 1}


def test_fix_for_one_tag_set_leaves_the_other(tf, tmp_path):
    def run(tags):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            tf.compat.v1.saved_model.load(session, tags, str(tmp_path))
            return float(session.run("y:0"))

    shutil.copy(TWO_SETS, tmp_path / "saved_model.pb")
    assert graph.check(tmp_path, tags=["serve"]) == []
    assert run(["serve"]) == 1.0
    graph.rewrite(tmp_path, tmp_path, graph.remap({"/cpu:0": "/job:ps"}), tags=["serve"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="job:ps"):
        run(["serve"])
    run_fixes(tmp_path, tags=["serve"])
    assert run(["serve"]) == 1.0
    assert graph.count_devices(tmp_path, tags=["serve", "gpu"]) == {"/device:GPU:0": 1}
