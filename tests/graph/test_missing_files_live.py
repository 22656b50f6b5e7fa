"""The verdict on a model's files, against real loads and calls by each of TensorFlow's loaders."""

import contextlib
import ctypes
import functools
import os
import shutil
from pathlib import Path

import pytest

from devspec import graph
from testkit import checkpoints
from tests.support import posix_only

pytestmark = posix_only

INDEX = "variables/variables.index"


def export_tf2(tf, folder, words, variables=True, asset=None):
    module = tf.Module()
    if variables:
        module.weight = tf.Variable([1.0, 2.0])
    if asset == "table":
        lines = tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1)
        module.table = tf.lookup.StaticHashTable(lines, -1)
    elif asset:
        module.words = tf.saved_model.Asset(words)
    if asset == "method":
        module.other = tf.function(lambda: tf.io.read_file(module.words), [], autograph=False)

    def serve():
        results = {"y": module.weight * 2 if variables else tf.constant(1.0)}
        if asset == "table":
            results["z"] = module.table.lookup(tf.constant("a"))
        elif asset == "path":
            results["z"] = tf.identity(module.words.asset_path)
        elif asset == "call":
            results["z"] = tf.io.read_file(tf.function(lambda: module.words.asset_path, autograph=False)())
        elif asset == "dataset":
            lines = tf.data.Dataset.range(1).map(lambda _: tf.io.read_file(module.words))
            results["z"] = lines.get_single_element()
        return results

    module.serve = tf.function(serve, [], autograph=False)
    tf.saved_model.save(module, folder, signatures=module.serve)


def export_tf1(tf, folder, words, variables="plain", asset=None, in_collection=False):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        results, init, saver = {"y": tf.constant(1.0)}, tf.no_op(), None
        if variables:
            parts = v1.fixed_size_partitioner(2) if variables == "sliced" else None
            results["y"] = tf.identity(v1.get_variable("w", [40], partitioner=parts, use_resource=True))
        if variables == "sharded":
            with tf.device("/cpu:1"):
                results["x"] = tf.identity(v1.get_variable("x", [3], use_resource=True))
        if variables == "v1":
            saver = v1.train.Saver(write_version=1)
        if asset == "unused":
            v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, tf.constant(words))
        elif asset:
            table = v1.lookup.StaticHashTable(
                tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1), -1
            )
            if asset == "table":
                results["z"], init = table.lookup(tf.constant("a")), table.initializer
        session.run(v1.global_variables_initializer())
        outputs = {name: v1.saved_model.build_tensor_info(tensor) for name, tensor in results.items()}
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.build_signature_def({}, outputs, "predict")},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            clear_devices=True,
            main_op=init,
            saver=saver,
        )
        builder.save()
    if not in_collection:
        with edited(folder) as meta:
            for item in meta.collection_def["saved_model_assets"].any_list.value:
                item.Unpack(meta.asset_file_def.add())
            del meta.collection_def["saved_model_assets"]


@contextlib.contextmanager
def edited(folder):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    path = Path(folder, "saved_model.pb")
    model = SavedModel.FromString(path.read_bytes())
    yield model.meta_graphs[0]
    path.write_bytes(model.SerializeToString())


MODELS = {
    "tf2": export_tf2,
    "tf2 without variables": functools.partial(export_tf2, variables=False),
    **{
        f"tf2 asset in {use}": functools.partial(export_tf2, asset=use)
        for use in ("table", "call", "dataset", "path", "method", "nothing")
    },
    **{f"tf1 {kind}": functools.partial(export_tf1, variables=kind) for kind in ("sliced", "sharded", "v1")},
    "tf1 without variables": functools.partial(export_tf1, variables=None),
    **{
        f"tf1 asset {use}": functools.partial(export_tf1, asset=use)
        for use in ("table", "idle table", "unused")
    },
    "tf1 asset in the collection": functools.partial(export_tf1, asset="table", in_collection=True),
}


def on_last(pattern, change):
    """Returns a damage that changes the last file which matches, if there is one."""

    def damage(folder):
        for path in sorted(folder.glob(pattern))[-1:]:
            change(path)

    return damage


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def empty_variables(folder):
    for path in folder.glob("variables/*"):
        path.unlink()


DAMAGES = {
    "none": lambda folder: None,
    "no variables": on_last("variables", shutil.rmtree),
    "empty variables": empty_variables,
    "no index": on_last(INDEX, os.remove),
    "cut index": on_last(INDEX, rewritten(lambda data: data[:-1])),
    "flipped index": on_last(INDEX, rewritten(lambda data: data[:12] + bytes([data[12] ^ 1]) + data[13:])),
    "compressed index": on_last(INDEX, rewritten(checkpoints.recompressed)),
    "index pointer": on_last(INDEX, rewritten(checkpoints.pointer)),
    "no shard": on_last("variables/*.data-*", os.remove),
    "cut shard": on_last("variables/*.data-*", rewritten(lambda data: data[:-1])),
    "longer shard": on_last("variables/*.data-*", rewritten(lambda data: data + b"more")),
    "shard pointer": on_last("variables/*.data-*", rewritten(checkpoints.pointer)),
    "no asset": on_last("assets/*", os.remove),
}


def outputs_of(meta):
    return [info.name for info in meta.signature_def["serving_default"].outputs.values()]


def run_in_python(tf, folder):
    model = tf.saved_model.load(folder)
    model.signatures["serving_default"]()


def run_in_session(tf, folder):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(outputs_of(tf.compat.v1.saved_model.load(session, ["serve"], folder)))


def run_in_c(tf, folder):
    (path,) = Path(tf.__file__).parent.glob("libtensorflow_cc.*2*")
    library, pointer = ctypes.CDLL(str(path)), ctypes.c_void_p

    class Output(ctypes.Structure):
        _fields_ = (("operation", pointer), ("index", ctypes.c_int))

    def call(name, *arguments):
        function = getattr(library, name)
        function.restype = pointer
        return pointer(function(*arguments))

    def require_success():
        if library.TF_GetCode(status):
            raise ValueError(ctypes.string_at(call("TF_Message", status)))

    status, c_graph, options = call("TF_NewStatus"), call("TF_NewGraph"), call("TF_NewSessionOptions")
    tags = (ctypes.c_char_p * 1)(b"serve")
    session = call(
        "TF_LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, c_graph, None, status
    )
    require_success()
    with edited(folder) as meta:
        names = outputs_of(meta)
    for name in names:
        node, _, port = name.partition(":")
        output = ctypes.byref(Output(call("TF_GraphOperationByName", c_graph, node.encode()), int(port)))
        result = ctypes.byref(pointer())
        call("TF_SessionRun", session, None, None, None, 0, output, result, 1, None, 0, None, status)
        require_success()
    call("TF_DeleteSession", session, status)


def fails(tf, run, folder):
    try:
        run(tf, str(folder))
    except (tf.errors.OpError, ValueError, OSError, RuntimeError, IndexError, AssertionError):
        return True
    return False


@pytest.mark.parametrize("model", MODELS)
def test_verdict_is_that_of_the_real_loaders(tf, tmp_path, model):
    words = tmp_path / "words.txt"
    words.write_text("a\nb\n")
    MODELS[model](tf, str(tmp_path / "sound"), str(words))
    words.unlink()
    real, predicted = {}, {}
    for name, damage in DAMAGES.items():
        folder = shutil.copytree(tmp_path / "sound", tmp_path / name)
        damage(folder)
        by_session = [fails(tf, run, folder) for run in (run_in_session, run_in_c)]
        for loader, has_failed in (
            ("session", any(by_session)),
            ("python", fails(tf, run_in_python, folder)),
        ):
            real[name, loader] = {"missing_file"} if has_failed else set()
            predicted[name, loader] = {problem.kind for problem in graph.check(folder, loader=loader)}
    assert not real["none", "python"]
    assert predicted == real


def export_named(tf, folder, names, is_tf2):
    """Export a model that sums one variable for each of `names`. Names joined by `=` share a variable."""
    if is_tf2:
        module = tf.Module()
        for aliases in names.split():
            variable = tf.Variable(1.0)
            for name in aliases.split("="):
                setattr(module, name, variable)
        module.serve = tf.function(lambda: {"y": sum(module.variables)}, [], autograph=False)
        tf.saved_model.save(module, folder, signatures=module.serve)
        return
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        total = sum(v1.get_variable(aliases[0], initializer=1.0) for aliases in names.split())
        v1.train.Saver([v1.get_variable("unsaved", initializer=1.0, collections=[])])  # it never runs
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.build_signature_def({}, {"y": v1.saved_model.build_tensor_info(total)})
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save()


@pytest.mark.parametrize("is_tf2", [False, True])
@pytest.mark.parametrize("other_is_tf2", [False, True])
@pytest.mark.parametrize("other_names", ["a b", "a b c", "a", "a c", "a z"])
def test_checkpoint_of_another_model(tf, tmp_path, is_tf2, other_is_tf2, other_names):
    model, other = tmp_path / "model", tmp_path / "other"
    export_named(tf, str(model), "a b=z", is_tf2)
    export_named(tf, str(other), other_names, other_is_tf2)
    shutil.copytree(other / "variables", model / "variables", dirs_exist_ok=True)
    for loader, runs in (("session", (run_in_session, run_in_c)), ("python", (run_in_python,))):
        kinds = [problem.kind for problem in graph.check(model, loader=loader)]
        assert kinds == (["missing_file"] if any(fails(tf, run, model) for run in runs) else []), loader
