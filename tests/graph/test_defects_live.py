"""Holds the verdict on sound and randomly damaged models against TensorFlow's real loaders."""

import random

import pytest

from devspec import graph
from tests.graph.real_loaders import LOADERS

DAMAGED_COPIES = 60


def export_tf2(tf, folder):
    module = tf.Module()
    module.weights = tf.Variable([1.0, 2.0])
    inner = tf.function(lambda x: tf.add_n(tf.split(tf.concat([x, x], 0), 2)), autograph=False)
    signature = [tf.TensorSpec([2], name="x")]
    module.serve = tf.function(lambda x: {"y": inner(x * module.weights)}, signature, autograph=False)
    module.spare = tf.function(lambda x: tf.nn.top_k(x).values, signature, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.serve)


def export_tf1(tf, folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, weights = v1.placeholder(tf.float32, [2], "x"), v1.get_variable("w", initializer=[1.0, 2.0])
        y = tf.function(lambda it: tf.nn.relu(it) + it, autograph=False)(x * weights)
        tf.function(lambda it: tf.nn.top_k(it).values, autograph=False)(x)
        session.run(weights.initializer)
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})


def damage(rng, meta):
    """Make one random change to a meta graph, and return what it was. Some changes do no harm."""
    library = meta.graph_def.library.function
    function = rng.choice(library)
    nodes = rng.choice([meta.graph_def.node, function.node_def, function.node_def])
    node, user = rng.choice(nodes), rng.choice([it for it in nodes if it.input] or nodes)
    output = meta.signature_def["serving_default"].outputs["y"]
    # Without one of these, the default may give another type or shape, and those are not checked.
    keys = sorted(set(node.attr) & {"T", "N", "Tin", "Tout", "f", "num_split", "value", "_output_shapes"})

    def set_first_input(change):
        user.input[:1] = map(change, user.input[:1])

    changes = {
        "unknown op": lambda: setattr(node, "op", "Unheard"),
        "no op": lambda: setattr(node, "op", ""),
        "no node": lambda: nodes.remove(node),
        "node twice": lambda: nodes.append(node),
        "no attribute": lambda: keys and node.attr.pop(rng.choice(keys)),
        "no source": lambda: set_first_input(lambda name: f"gone_{name}"),
        "no port": lambda: set_first_input(lambda name: f"{name.removesuffix(':0')}:7"),
        "input fewer": lambda: user.input and user.input.pop(),
        "input more": lambda: user.input.extend(user.input[:1]),
        "no function": lambda: library.remove(function),
        "no result": function.ret.clear,
        "signature without node": lambda: setattr(output, "name", "gone:0"),
        "signature without port": lambda: setattr(output, "name", f"{output.name[:-1]}7"),
        "newer": lambda: setattr(meta.graph_def.versions, "min_consumer", 99_999),
    }
    name = rng.choice(list(changes))
    changes[name]()
    scope = "the top level" if nodes is meta.graph_def.node else function.signature.name
    return f"{name}: node {node.name}, user {user.name}, in {scope}, function {function.signature.name}"


def error_of(tf, loaders, folder):
    try:
        for load_and_call in loaders:
            load_and_call(tf, folder)
    except Exception as error:
        return f"{load_and_call.__name__}: {error!r}"
    return None


@pytest.mark.parametrize("export", [export_tf1, export_tf2])
def test_verdict_agrees_with_real_loads_and_calls(tf, tmp_path, export):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    folder = tmp_path / "model"
    export(tf, folder)
    file = folder / "saved_model.pb"
    sound, disagreements, verdicts = file.read_bytes(), [], set()
    for seed in range(DAMAGED_COPIES + 1):
        model = SavedModel.FromString(sound)
        change = damage(random.Random(seed), model.meta_graphs[0]) if seed else "none"
        file.write_bytes(model.SerializeToString())
        for loader, real_loaders in LOADERS.items():
            messages = [problem.message for problem in graph.check(folder, ["/cpu:0"], loader=loader)]
            error = error_of(tf, real_loaders, folder)
            verdicts.add((loader, bool(error)))
            if bool(messages) != bool(error):
                disagreements.append(f"{seed}, {loader}, {change}: {messages or error}"[:600])
    assert not disagreements, "\n".join(disagreements)
    assert len(verdicts) == 4


def export_reading(tf, folder, source):
    """Export a TF1 model with no init op, whose result depends on a value of this source."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2], "x")
        spare = v1.placeholder(tf.float32, [2])

        def look_up(table):
            return table.lookup(tf.constant("a"))

        def look_up_mutable():
            handle = tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.float32)
            return tf.raw_ops.LookupTableFindV2(table_handle=handle, keys="a", default_value=0.0)

        def static_table():
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)

        def in_untaken_branch(read, source):
            return tf.cond(v1.placeholder_with_default(False, []), lambda: read(source), lambda: 1.0)

        sources = {
            "placeholder": lambda: spare,
            "placeholder's zeros": lambda: tf.raw_ops.ZerosLike(x=spare),
            "placeholder's size": lambda: tf.cast(tf.raw_ops.Size(input=spare), tf.float32),
            "default": lambda: v1.placeholder_with_default(1.0, []),
            "table": lambda: look_up(static_table()),
            "mutable table": lambda: look_up_mutable() + tf.cast(static_table().size(), tf.float32),
            "table in a branch": lambda: in_untaken_branch(look_up, static_table()),
            "variable in a branch": lambda: in_untaken_branch(tf.identity, tf.Variable(1.0)),
            "unused argument": lambda: tf.function(lambda it, _: it + 1, autograph=False)(x, spare),
            "variable": lambda: v1.get_variable("w", initializer=1.0),
            "assigned variable": lambda: v1.get_variable("w", initializer=1.0).assign(2.0),
        }
        y = x * sources[source]()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})


def assert_agrees_after(change, tf, folder):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    file = folder / "saved_model.pb"
    model = SavedModel.FromString(file.read_bytes())
    change(model.meta_graphs[0])
    file.write_bytes(model.SerializeToString())
    for loader, real_loaders in LOADERS.items():
        problems, error = graph.check(folder, ["/cpu:0"], loader=loader), error_of(tf, real_loaders, folder)
        assert bool(problems) == bool(error), (loader, problems, error)


@pytest.mark.parametrize(
    "source",
    [
        "placeholder",
        "placeholder's zeros",
        "placeholder's size",
        "default",
        "table",
        "mutable table",
        "table in a branch",
        "variable in a branch",
        "unused argument",
        "variable",
        "assigned variable",
    ],
)
def test_value_that_nothing_may_give(tf, tmp_path, source):
    export_reading(tf, tmp_path / "model", source)
    assert_agrees_after(lambda meta: meta.ClearField("saver_def"), tf, tmp_path / "model")


def test_saver_without_a_restore_op(tf, tmp_path):
    export_tf1(tf, tmp_path / "model")
    assert_agrees_after(lambda meta: meta.saver_def.Clear(), tf, tmp_path / "model")


@pytest.mark.parametrize("differs", [False, True])
@pytest.mark.parametrize("position", [0, 1])
def test_two_functions_with_one_name(tf, tmp_path, position, differs):
    def repeat(meta):
        library = meta.graph_def.library.function
        library.append(library[position])
        if differs:
            library[-1].node_def.add(name="extra", op="NoOp")

    export_tf1(tf, tmp_path / "model")
    assert_agrees_after(repeat, tf, tmp_path / "model")
