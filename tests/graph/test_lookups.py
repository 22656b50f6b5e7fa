"""The names and packages that each loader looks up. With `--tensorflow`, the real loaders judge each case."""

import shutil
from pathlib import Path

import pytest

from devspec import graph
from devspec.graph._dry_run.diagnose.structure.needed_packages import STOCK_TYPE_SPECS
from testkit.text_nodes import ROOT_OBJECT, function, number, op, saved_model, tf2_model, with_parts
from tests.graph import real_loaders

CASES = Path(__file__).parent / "cases"
BOTH, SESSION, PYTHON, NEITHER = {"session", "python"}, {"session"}, {"python"}, set()
X, Y = number("x"), op("y", "Identity", "x", T="FLOAT")
NODES = (
    *(X, Y, op("z", "Neg", "x", T="FLOAT"), op("nothing", "NoOp")),
    op("path", "Const", dtype="STRING", value='tensor { string_val: "a" }'),
    op("file", "Const", dtype="STRING", value='tensor { string_val: "b" }'),
    op("v", "VariableV2", dtype="FLOAT"),
    op("set", "Assign", "v x", T="FLOAT"),
    op("read", "Identity", "set", T="FLOAT"),
)
INIT, TRAIN = "__saved_model_init_op", "__saved_model_train_op"


@pytest.fixture(params=["devspec", pytest.param("tensorflow", marks=pytest.mark.tensorflow)])
def assert_fails(request, tmp_path):
    """Asserts that just these loaders fail on a model, which is given a checkpoint that it does not read."""

    def assert_fails(data, loaders, kind="broken_graph"):
        shutil.copytree(CASES / "no_saver" / "variables", tmp_path / "variables")
        (tmp_path / "saved_model.pbtxt").write_bytes(data)
        if request.param == "tensorflow":
            tf = request.getfixturevalue("tf")
            assert {it for it in BOTH if real_loaders.fails(tf, tmp_path, it, "serve")} == loaders
        else:
            found = {(it, problem.kind) for it in BOTH for problem in graph.check(tmp_path, loader=it)}
            assert found == {(loader, kind) for loader in loaders}

    return assert_fails


def signature(key="other", inputs=(), **outputs):
    sides = [("inputs", f"in{at}", name) for at, name in enumerate(inputs)]
    sides += [("outputs", label, name) for label, name in outputs.items()]
    listed = (
        f'{side} {{ key: "{label}" value {{ name: "{name}" tensor_shape {{ unknown_rank: true }} }} }}'
        for side, label, name in sides
    )
    return f'signature_def {{ key: "{key}" value {{ {" ".join(listed)} }} }}'


def nodes_in(key, *names):
    return f'collection_def {{ key: "{key}" value {{ node_list {{ value: {list(names)} }} }} }}'


def saver(filename="file:0", save="file:0", restore="nothing"):
    names = f'filename_tensor_name: "{filename}" save_tensor_name: "{save}" restore_op_name: "{restore}"'
    return f"saver_def {{ {names} }}"


def asset(tensor):
    return f'asset_file_def {{ tensor_info {{ name: "{tensor}" }} filename: "words" }}'


MAIN_OP = nodes_in("saved_model_main_op", "nothing")
LOOKUPS = {
    "a saver, an init op and an asset": (saver() + MAIN_OP + asset("path:0"), NEITHER),
    "no filename tensor": (saver(filename=""), BOTH),
    "a filename that is a node": (saver(filename="file"), BOTH),
    "no save tensor": (saver(save=""), BOTH),
    "a save tensor that is gone": (saver(save="gone:0"), NEITHER),
    "a restore op with an output index": (saver(restore="nothing:0"), BOTH),
    "an asset's node is gone": (MAIN_OP + asset("gone:0"), BOTH),
    "it is gone, and only the restore op runs": (saver() + asset("gone:0"), BOTH),
    "it is gone, and nothing runs": (asset("gone:0"), PYTHON),
    "an asset twice": (MAIN_OP + asset("path:0") * 2, SESSION),
    "two main ops": (nodes_in("saved_model_main_op", "nothing", "z"), BOTH),
    "no main op in its collection": (nodes_in("saved_model_main_op"), BOTH),
    "two legacy init ops": (nodes_in("legacy_init_op", "nothing", "z"), BOTH),
    "two legacy init ops beside a main op": (MAIN_OP + nodes_in("legacy_init_op", "nothing", "z"), NEITHER),
    "a main op that has an output": (nodes_in("saved_model_main_op", "z"), NEITHER),
    "a main op that is a tensor": (nodes_in("saved_model_main_op", "z:0"), BOTH),
    "a main op that is a control input": (nodes_in("saved_model_main_op", "^nothing"), BOTH),
    "a legacy init op that is a tensor": (nodes_in("legacy_init_op", "z:0"), PYTHON),
    "such a tensor beside a main op": (MAIN_OP + nodes_in("legacy_init_op", "z:0"), NEITHER),
    "a restore op that is a tensor": (saver(restore="z:0"), NEITHER),
    "a restore op that is a control input": (saver(restore="^nothing"), BOTH),
    "an init signature that gives a tensor": (signature(INIT, **{INIT: "z:0"}), BOTH),
    "an init signature": (signature(INIT, **{INIT: "nothing"}), NEITHER),
    "an init signature with another key": (signature(INIT, y="nothing"), BOTH),
    "an init signature whose op is gone": (signature(INIT, **{INIT: "gone"}), BOTH),
    "a train op that is gone": (signature(TRAIN, **{TRAIN: "gone"}), PYTHON),
    "two inputs": (signature(inputs=["x:0", "y:0"], y="z:0"), NEITHER),
    "one tensor as two inputs": (signature(inputs=["x:0", "x:0"], y="z:0"), PYTHON),
    "one tensor as two outputs": (signature(y="z:0", again="z:0"), NEITHER),
    "a reference as an output": (signature(y="set:0"), PYTHON),
    "a reference as an input": (signature(inputs=["set:0"], y="read:0"), NEITHER),
    "a reference as an input and an output": (signature(inputs=["set:0"], y="set:0"), NEITHER),
    "a reference's node as an output": (signature(y="set"), NEITHER),
    "a reference's value as an output": (signature(y="read:0"), NEITHER),
}


@pytest.mark.parametrize(("parts", "loaders"), LOOKUPS.values(), ids=LOOKUPS)
def test_names_that_a_loader_looks_up(assert_fails, parts, loaders):
    assert_fails(with_parts(saved_model(*NODES, serve="y"), parts), loaders)


def test_saved_model_without_signatures_still_runs_its_init_op():
    data = with_parts(saved_model(X, Y), signature(INIT, **{INIT: "gone"}))
    assert [it.message for it in graph.check(data)] == ["The init op needs 'gone', which is no node."]


@pytest.mark.parametrize(
    ("version", "loaders"),
    [
        *((it, BOTH) for it in ("0.12.head", "unknown", "1.15.0-nv", "2.4.")),
        *(
            (it, NEITHER)
            for it in ("", "1.5.0-rc1", "2.9.0-dev20220227", "2.0.0-beta1", "1.15.5+nv", "1.0.0-alpha")
        ),
    ],
)
def test_version_of_the_writer(assert_fails, version, loaders):
    data = saved_model(X, Y, serve="y").replace(b"tags:", f'tensorflow_version: "{version}" tags:'.encode())
    assert_fails(data, loaders)


def test_version_is_not_read_when_python_loads_objects(assert_fails):
    assert_fails(tf2_model(X, Y, serve="y").replace(b"tags:", b'tensorflow_version: "head" tags:'), SESSION)


@pytest.mark.parametrize("loader", sorted(BOTH))
def test_model_without_a_saver_needs_its_variables_names_in_the_checkpoint(loader):
    problems = graph.check(CASES / "no_saver", loader=loader)
    assert {problem.kind for problem in problems} == {"broken_graph"}
    assert "the checkpoint lacks 'w'" in problems[-1].message


@pytest.mark.tensorflow
@pytest.mark.parametrize("is_read", [True, False])
@pytest.mark.parametrize("checkpoint", ["whole", "sliced", "renamed", "absent"])
def test_model_without_a_saver_agrees_with_tensorflow(tf, tmp_path, checkpoint, is_read):
    v1, folder = tf.compat.v1, tmp_path / "model"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        w = v1.get_variable(
            "w", [2], partitioner=v1.fixed_size_partitioner(2) if checkpoint == "sliced" else None
        )
        called = v1.saved_model.predict_signature_def({"x": x}, {"y": x + w if is_read else -x})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        own_saver = v1.train.Saver({"other": w}) if checkpoint == "renamed" else None
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": called}, saver=own_saver)
        builder.save()
    if checkpoint == "absent":
        shutil.rmtree(folder / "variables")
    real_loaders.assert_agrees_after(lambda meta_graph: meta_graph.ClearField("saver_def"), tf, folder)


def with_optimizer(identifier, has_slots=True):
    slots = 'slot_variables { original_variable_node_id: 2 slot_name: "m" slot_variable_node_id: 3 }'
    optimizer = ROOT_OBJECT.replace("_generic_user_object", identifier) + (slots if has_slots else "")
    objects = (ROOT_OBJECT, optimizer, *['variable { dtype: DT_FLOAT shape { } name: "v" }'] * 2)
    return tf2_model(X, Y, objects=" ".join(f"nodes {{ {it} }}" for it in objects), serve="y")


@pytest.mark.parametrize(
    ("identifier", "has_slots", "loaders", "kind"),
    [
        ("optimizer", True, PYTHON, "needs_package"),
        ("optimizer", False, NEITHER, ""),
        ("tf_deprecated_optimizer", True, NEITHER, ""),
        ("_generic_user_object", True, PYTHON, "broken_graph"),
    ],
)
def test_optimizer(assert_fails, identifier, has_slots, loaders, kind):
    assert_fails(with_optimizer(identifier, has_slots), loaders, kind)


@pytest.mark.parametrize(
    ("spec_class", "name", "loaders"),
    [
        ("REGISTERED_TYPE_SPEC", "mine.Spec", PYTHON),
        ("REGISTERED_TYPE_SPEC", "tf.StructuredTensorSpec", PYTHON),
        ("REGISTERED_TYPE_SPEC", "tf.NoneTensorSpec", NEITHER),
        ("EXTENSION_TYPE_SPEC", "mine.Spec", NEITHER),
    ],
)
@pytest.mark.filterwarnings("ignore:The type")
def test_type_spec(assert_fails, spec_class, name, loaders):
    spec = f'type_spec_class: {spec_class} type_spec_class_name: "{name}" type_state {{ tuple_value {{ }} }}'
    result = f'dict_value {{ fields {{ key: "a" value {{ type_spec_value {{ {spec} }} }} }} }}'
    empty = "values { tuple_value { } } values { dict_value { } }"
    saved = f"canonicalized_input_signature {{ tuple_value {{ {empty} }} }} output_signature {{ {result} }}"
    objects = f'nodes {{ {ROOT_OBJECT} }} concrete_functions {{ key: "f" value {{ {saved} }} }}'
    assert_fails(tf2_model(X, Y, function("f"), objects=objects, serve="y"), loaders, "needs_package")


@pytest.mark.parametrize(
    ("model", "package"),
    [(with_optimizer("optimizer"), "tf_keras"), (CASES / "unregistered_spec", "'scratch'")],
    ids=["optimizer", "type spec"],
)
def test_needed_package_is_named_and_can_be_ignored(model, package):
    [problem] = graph.check(model, loader="python")
    assert problem.kind == "needs_package"
    assert package in problem.message
    assert graph.check(model, loader="python", ignore=["needs_package"]) == []
    assert graph.check(model) == []


@pytest.mark.tensorflow
def test_stock_type_specs_are_those_that_tensorflow_registers(tf):
    from tensorflow.python.framework.type_spec_registry import _NAME_TO_TYPE_SPEC

    assert {name for name in _NAME_TO_TYPE_SPEC if name.startswith("tf.")} == STOCK_TYPE_SPECS


@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", ["operator", "operator inside another type", "ragged tensor"])
@pytest.mark.filterwarnings("ignore:Encoding a StructuredValue")
def test_composite_tensor_in_a_tf1_signature(tf, tmp_path, kind):
    v1, folder = tf.compat.v1, tmp_path / "model"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        composite = tf.linalg.LinearOperatorDiag(x)
        if kind == "ragged tensor":
            composite = tf.RaggedTensor.from_row_lengths(x, [2])
        elif kind == "operator inside another type":

            class Wrapper(tf.experimental.ExtensionType):
                __name__ = "tests.Wrapper"
                inner: tf.linalg.LinearOperatorDiag

            composite = Wrapper(composite)
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": -x, "z": composite})
    real_loaders.assert_agrees_after(lambda meta_graph: None, tf, folder)
    assert bool(graph.check(folder, loader="python")) == (kind == "operator")
