"""Types on edges, and the importer's other refusals. The live runs ask TensorFlow's loaders the same."""

import itertools
import random

import pytest

from devspec import graph
from devspec.graph._ops.resource_ops import NAME_VARIABLE_TYPE
from testkit.text_nodes import function, number, op, read, saved_model, text, tf2_model, variable
from tests.graph.float_models import (
    BOTH,
    FLOATS,
    NEITHER,
    PYTHON,
    SESSION,
    X,
    Y,
    calling,
    of_floats,
    problems,
)

INTEGER = op("i", "Const", dtype="INT32")
REFERENCE = op("v", "VariableV2", dtype="FLOAT")
MIXED = "list { type: [DT_FLOAT, DT_INT32, DT_FLOAT] }"
TAKES_INTEGER = function("f", number("k"), takes="INT32", gives="FLOAT", result="k:output:0")
GIVES_INTEGER = function("f", INTEGER, takes="FLOAT", gives="INT32", result="i:output:0")
PS_TASKS = ["/job:ps/task:0", "/job:ps/task:1"]


def message_of(data, **options):
    [problem] = problems(data, **options)
    assert problem.kind == "broken_graph"
    return problem.message


REFUSED = {
    "takes int32 as its input 0, but 'x' gives float.": op("b", "Neg", "x", T="INT32"),
    "takes float_ref as its input 0, but 'x' gives float.": op("b", "AssignAdd", "x x", T="FLOAT"),
    "takes int32 as its input 1": op("b", "Sum", "x x", T="FLOAT"),  # by the default of Tidx
    "takes int32 as its input 2": op("b", "ConcatV2", "x x x", T="FLOAT", N="i: 2"),
    "takes int32 as its input 1, but": op("b", "IdentityN", "x x x", T=MIXED),
    "takes resource as its input 0": read("b", "x"),
    "has a name that TensorFlow refuses": op("a b", "NoOp"),
}


@pytest.mark.parametrize(("words", "node"), REFUSED.items())
def test_fault_counts_where_the_loader_imports_or_instantiates(failing_loaders, words, node):
    for part in (node, of_floats("f", node) + calling("unused", "f")):
        data = saved_model(X, Y, part, serve="y")
        assert words in message_of(data)
        assert failing_loaders(data) == BOTH
        assert problems(data, ignore=["broken_graph"]) == []
    assert failing_loaders(saved_model(X, Y, of_floats("uncalled", node), serve="y")) == PYTHON
    assert failing_loaders(tf2_model(X, Y, node, serve="y")) == SESSION


def test_message_blames_freezing_only_where_a_constant_stands_for_a_variable():
    fed = op("x", "Placeholder", dtype="FLOAT")
    for user in (op("b", "AssignAdd", "x x", T="FLOAT"), read("b", "x")):
        assert "Freezing does this" in message_of(text(X, user))
        assert "Freezing" not in message_of(text(fed, user))
    assert "Freezing" not in message_of(text(X, op("b", "Neg", "x", T="INT32")))


def test_reference_satisfies_its_own_base_type(failing_loaders):
    sound = op("a", "Assign", "v x", T="FLOAT") + op("b", "Neg", "a", T="FLOAT")
    assert failing_loaders(saved_model(X, Y, REFERENCE, sound, serve="y")) == NEITHER
    assert failing_loaders(saved_model(X, Y, REFERENCE, op("b", "Neg", "v", T="INT32"), serve="y")) == BOTH


@pytest.mark.parametrize(("port", "loaders"), [(0, NEITHER), (1, BOTH), (2, NEITHER)])
def test_each_output_of_a_list_has_its_own_type(failing_loaders, port, loaders):
    nodes = op("l", "IdentityN", "x i x", T=MIXED), op("b", "Neg", f"l:{port}", T="FLOAT")
    assert failing_loaders(saved_model(X, Y, INTEGER, *nodes, serve="y")) == loaders


@pytest.mark.parametrize(("output", "loaders"), [("y", NEITHER), ("idx", BOTH)])
def test_function_takes_an_output_by_its_name(failing_loaders, output, loaders):
    vector = op("k", "Const", dtype="FLOAT", value="tensor { tensor_shape { dim { size: 1 } } }")
    nodes = vector, op("u", "Unique", "k:output:0", T="FLOAT"), op("b", "Neg", f"u:{output}:0", T="FLOAT")
    assert failing_loaders(saved_model(X, of_floats("f", *nodes), calling("c", "f"), serve="c")) == loaders


@pytest.mark.parametrize("user", sorted(NAME_VARIABLE_TYPE - {"VarHandleOp"}))
@pytest.mark.parametrize(("held", "loaders"), [("FLOAT", NEITHER), ("DOUBLE", BOTH)])
def test_variable_is_used_as_its_own_type(failing_loaders, user, held, loaders):
    indices = {"Tindices": "INT32"} if user.startswith("Resource") else {}
    inputs = "v" + (" i" if indices else "") + (" x" if "Assign" in user or "Scatter" in user else "")
    nodes = op("v", "VarHandleOp", dtype=held), op("b", user, inputs, dtype="FLOAT", **indices)
    data = saved_model(X, Y, op("i", "Placeholder", dtype="INT32"), *nodes, serve="y")
    assert failing_loaders(data) == loaders
    if loaders:
        assert "uses the variable 'v' as float, but it holds double." in message_of(data)


@pytest.mark.parametrize(
    ("dtype", "uncalled", "called"), [("FLOAT", NEITHER, NEITHER), ("HALF", PYTHON, BOTH)]
)
def test_variable_of_a_function_is_used_as_its_own_type(failing_loaders, dtype, uncalled, called):
    callee = of_floats("f", variable("v"), op("b", "ReadVariableOp", "v:resource:0", dtype=dtype))
    assert failing_loaders(saved_model(X, Y, callee, serve="y")) == uncalled
    assert failing_loaders(saved_model(X, Y, callee, calling("c", "f"), serve="y")) == called


def test_unknown_type_passes():
    nodes = op("c", "Mine", "x"), op("b", "Neg", "c", T="INT32"), op("d", "Assign", "c x", T="FLOAT")
    assert problems(text(X, *nodes), custom_ops=["Mine"]) == []


def test_huge_list_of_outputs_is_not_spelled_out():
    split = op("s", "Split", "i x", T="FLOAT", num_split="i: 2000000000")
    assert "gives float" in message_of(text(X, INTEGER, split, op("b", "Neg", "s:999999", T="INT32")))


def test_result_of_the_wrong_type_stops_python_only_when_it_runs(failing_loaders):
    wrong = of_floats("f", INTEGER, result="i:output:0")
    assert failing_loaders(saved_model(X, Y, wrong, serve="y")) == NEITHER
    assert failing_loaders(saved_model(X, Y, wrong, calling("c", "f"), serve="y")) == SESSION
    run = saved_model(X, wrong, calling("c", "f"), serve="c")
    assert failing_loaders(run) == BOTH
    assert "is declared as float, but 'i' gives int32" in message_of(run)


@pytest.mark.parametrize(("result", "loaders"), [("a:output_ref:0", PYTHON), ("b:output:0", NEITHER)])
def test_python_refuses_a_function_that_returns_a_reference(failing_loaders, result, loaders):
    nodes = op("a", "Assign", "v:ref:0 x", T="FLOAT"), op("b", "Identity", "a:output_ref:0", T="FLOAT")
    callee = of_floats("f", REFERENCE, *nodes, result=result)
    assert failing_loaders(saved_model(X, callee, calling("c", "f"), serve="c")) == loaders
    assert failing_loaders(tf2_model(X, Y, callee, serve="y")) == loaders


@pytest.mark.parametrize(
    ("callee", "words"), [(TAKES_INTEGER, "which takes int32"), (GIVES_INTEGER, "which returns int32")]
)
def test_call_of_the_wrong_type_counts_when_it_runs(failing_loaders, callee, words):
    assert failing_loaders(saved_model(X, Y, callee, calling("c", "f"), serve="y")) == NEITHER
    run = saved_model(X, callee, calling("c", "f"), serve="c")
    assert failing_loaders(run) == BOTH
    assert words in message_of(run)


@pytest.mark.parametrize(("is_lowered", "loaders"), [("true", SESSION), ("false", NEITHER)])
def test_session_checks_the_arguments_of_an_idle_conditional_that_it_lowers(
    failing_loaders, is_lowered, loaders
):
    branches = dict.fromkeys(("then_branch", "else_branch"), 'func { name: "f" }')
    marks = {"_lower_using_switch_merge": f"b: {is_lowered}"}
    choice = op("c", "If", "p x", Tcond="BOOL", Tin=FLOATS, Tout=FLOATS, **branches, **marks)
    data = saved_model(X, Y, op("p", "Const", dtype="BOOL"), TAKES_INTEGER, choice, serve="y")
    assert failing_loaders(data) == loaders


def test_function_that_is_an_op_declares_its_inputs(failing_loaders):
    assert failing_loaders(saved_model(X, Y, TAKES_INTEGER, op("c", "f", "x"), serve="y")) == BOTH


@pytest.mark.parametrize("dtype", ["type: 40", "type: 0", "FLOAT_REF"])
def test_attribute_must_hold_a_base_type_of_this_release(failing_loaders, dtype):
    node = op("p", "Placeholder", dtype=dtype)
    assert failing_loaders(saved_model(X, Y, node, serve="y")) == BOTH
    assert failing_loaders(saved_model(X, of_floats("f", node), calling("c", "f"), serve="c")) == PYTHON


@pytest.mark.parametrize(("dtype", "is_allowed"), [("UINT8", True), ("BOOL", False)])
def test_attribute_must_hold_a_type_that_the_op_allows(failing_loaders, dtype, is_allowed):
    source = op("k", "Const", dtype=dtype)
    idle = saved_model(X, Y, source, op("b", "Bitcast", "k", T=dtype, type="INT8"), serve="y")
    assert failing_loaders(idle) == (NEITHER if is_allowed else BOTH)
    if not is_allowed:
        assert "bool' in its attribute T, which its op Bitcast does not allow." in message_of(idle)
    nodes = (
        op("k", "Cast", "x", SrcT="FLOAT", DstT=dtype),
        op("b", "Bitcast", "k:y:0", T=dtype, type="INT8"),
        op("o", "Cast", "b:output:0", SrcT="INT8", DstT="FLOAT"),
    )
    for result, loaders in (("o:y:0", BOTH), ("x", PYTHON)):
        data = saved_model(X, of_floats("f", *nodes, result=result), calling("c", "f"), serve="c")
        assert failing_loaders(data) == (NEITHER if is_allowed else loaders)


def test_newer_type_names_the_release_and_not_a_missing_kernel():
    data = saved_model(X, Y, op("b", "Neg", "x", T="type: 40"), serve="y")
    data = data.replace(b'tags: "serve"', b'tags: "serve" tensorflow_version: "9.1.0"')
    assert "has no such type" in message_of(data)
    assert "9.1.0" in message_of(data)


@pytest.mark.parametrize(
    ("name", "at_top_level", "in_function"),
    [
        *[(name, NEITHER, NEITHER) for name in ("0", ".a", "a/_b-c.d/", "a>b>0")],
        *[(name, BOTH, BOTH) for name in ("", "-a", "/a", "a:b", "a>", "a>_b", "\u00e9", r"a\n")],
        ("_a", BOTH, PYTHON),
    ],
)
def test_names_of_nodes(failing_loaders, name, at_top_level, in_function):
    node = op(name, "NoOp")
    assert failing_loaders(saved_model(X, Y, node, serve="y")) == at_top_level
    assert failing_loaders(saved_model(X, of_floats("f", node), calling("c", "f"), serve="c")) == in_function


@pytest.mark.parametrize(
    "node", [op("b", "_Arg", T="FLOAT", index="i: 0"), op("b", "_Retval", "x", T="FLOAT", index="i: 0")]
)
def test_end_of_a_function_counts_at_the_top_level_only_if_it_runs(failing_loaders, node):
    assert failing_loaders(saved_model(X, Y, node, serve="y")) == NEITHER
    # TensorFlow is not asked here, because running an `_Arg` can abort its process.
    assert "a dump of a function's body" in message_of(text(X, node))


@pytest.mark.parametrize(
    ("user", "kinds"),
    [
        (op("u", "Pack", "a b", T="RESOURCE", N="i: 2"), ["resource_edge"]),
        (op("u", "RefMerge", "a b", T="FLOAT", N="i: 2"), ["resource_edge"]),
        (op("u", "Pack", "a b", T="FLOAT", N="i: 2"), []),
        (read("u", "a", PS_TASKS[1]) + read("w", "b", PS_TASKS[0]), []),
    ],
)
def test_custom_op_gives_what_a_stock_op_takes_from_it(user, kinds):
    shards = [op(name, "ShardHandle", device=task) for name, task in zip("ab", PS_TASKS, strict=True)]
    found = graph.check(text(*shards, user), PS_TASKS, custom_ops=["ShardHandle"])
    assert [problem.kind for problem in found] == kinds


def test_rule_agrees_with_the_importer_on_changed_graphs(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as sound:
        weights = v1.get_variable("w", [2, 2], use_resource=False)
        bias = v1.get_variable("b", [2], use_resource=True)
        values, indices = tf.nn.top_k(v1.placeholder(tf.float32, [2, 2]) @ weights + bias)
        loss = tf.reduce_sum(tf.concat([values, tf.cast(indices, tf.float32)], 0))
        v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    verdicts = set()
    for seed in range(200):
        rng, changed = random.Random(seed), sound.as_graph_def()
        node = rng.choice([it for it in changed.node if it.input])
        node.input[0] = rng.choice(
            [it.name for it in changed.node if it.op in ("Const", "VariableV2", "VarHandleOp")]
        )
        try:
            with tf.Graph().as_default():
                tf.graph_util.import_graph_def(changed)
            error = ""
        except ValueError as raised:
            error = str(raised)
        if error and "incompatible with expected" not in error:  # a shape, which is not checked
            continue
        found = problems(changed.SerializeToString())
        assert any("as its input" in problem.message for problem in found) == bool(error), (seed, error)
        verdicts.add(bool(error))
    assert verdicts == {False, True}


@pytest.mark.parametrize("size", [7, 8, 9, 16, 21])
def test_every_character_of_a_long_name_counts(size):
    assert problems(text(op(("azAZ09_-./" * 4)[:size], "NoOp"))) == []
    for at, character in zip(range(size), itertools.cycle(",:@[`{ ^")):
        name = "a" * at + character + "a" * (size - at - 1)
        assert "has a name that TensorFlow refuses" in message_of(text(op(name, "NoOp")))
