import io
import random

import pytest

from devspec import DeviceSpecError, graph
from devspec.cli import main
from testkit.wire import attribute, event, field, function, node
from tests.graph.helpers import CLUSTER, FITTING, UNFITTING, colocated
from tests.support import SHARED, words_of

TWO_CPUS = ["/cpu:0", "/cpu:1"]


def random_nodes(rng):
    """(name, device, colocated names) for a few nodes. A group may be named after no node."""
    count, has_groups = rng.randint(1, 5), rng.random() < 0.6
    return [
        (
            f"n{number}",
            rng.choice(UNFITTING if rng.random() < 0.15 else FITTING),
            [f"n{rng.randrange(count + 1)}" for _ in range(rng.randrange(3) if has_groups else 0)],
        )
        for number in range(count)
    ]


def test_verdict_agrees_with_a_real_session(tf):
    v1, rng, verdicts = tf.compat.v1, random.Random(5), []
    for _ in range(600):
        nodes = random_nodes(rng)
        with tf.Graph().as_default() as built:
            outputs = [tf.constant(1.0, name=name) for name, _, _ in nodes]
        for output, (_, device, groups) in zip(outputs, nodes, strict=True):
            output.op._set_device_from_string(device)
            if groups:
                output.op._set_attr(
                    "_class", v1.AttrValue(list={"s": [f"loc:@{name}".encode() for name in groups]})
                )
        for soft in (False, True):
            config = v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=soft)
            try:
                with v1.Session(graph=built, config=config) as session:
                    session.run(outputs)
                runs = True
            except tf.errors.InvalidArgumentError:
                runs = False
            problems = graph.check(built.as_graph_def().SerializeToString(), TWO_CPUS, soft)
            # Only the importer looks up the names in `_class`, and this graph was built in place.
            problems = [problem for problem in problems if problem.kind != "unknown_colocation"]
            assert (not problems) == runs, (nodes, soft, problems)
            verdicts += [problem.kind for problem in problems] or ["runs"]
    assert all(verdicts.count(kind) > 30 for kind in ("runs", "malformed", "no_device", "colocation"))


def assert_fixes_mend(path, devices, soft=False, **options):
    """Each command leads toward the very model that `fix` writes, and all of them together reach it."""
    original, problems = path.read_bytes(), graph.check(path, devices, soft, **options)
    assert problems
    graph.fix(path, mended := io.BytesIO(), devices, soft, **options)
    for command in dict.fromkeys(problem.fix for problem in problems):
        path.write_bytes(original)
        run(command)
        graph.fix(path, path, devices, soft, **options)
        assert path.read_bytes() == mended.getvalue(), command
    path.write_bytes(original)
    for problem in problems:
        run(problem.fix)
    assert path.read_bytes() == mended.getvalue()
    assert graph.check(path, devices, soft, **options) == []


def run(command):
    program, *arguments = words_of(command)
    assert program == "devspec"
    assert main(arguments) == 0


@pytest.mark.parametrize("devices", [TWO_CPUS, CLUSTER])
@pytest.mark.parametrize("soft", [False, True])
def test_fixes_mend_generated_graphs(tmp_path, devices, soft):
    rng, path = random.Random(6), tmp_path / "a model's file"
    for _ in range(100):
        nodes = [node(name, device, colocated(*groups)) for name, device, groups in random_nodes(rng)]
        send = attribute("recv_device", field(2, rng.choice(FITTING + UNFITTING)))
        nodes += [node("send", rng.choice(UNFITTING), send), node("lost", "/job:nowhere")]
        path.write_bytes(b"".join(nodes))
        assert_fixes_mend(path, devices, soft)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the collection of real graphs")
@pytest.mark.parametrize("name", ["ffn_ps_worker.meta", "half_plus_two_gpu.saved_model.pb"])
def test_fixes_mend_real_models(tmp_path, name):
    (tmp_path / name).write_bytes((SHARED / "graphs" / name).read_bytes())
    assert graph.check(tmp_path / name)
    assert_fixes_mend(tmp_path / name, ["/cpu:0"], ignore=["unknown_op", "python_op"])


@pytest.mark.parametrize("bad", ["gpu", "//", "GPU:1", "/job:*/", "/device:gpu:*"])
def test_fix_moves_no_name_that_fits(tmp_path, bad):
    (tmp_path / "g").write_bytes(node("bad", bad) + node("good", "/job:w/device:GPU:1"))
    assert_fixes_mend(tmp_path / "g", CLUSTER)
    assert graph.locations(tmp_path / "g")[-1].device == "/job:w/device:GPU:1"


def test_problems_are_grouped_by_name():
    inner = [node(f"n{number}", "/gpu:1") for number in range(5)]
    (problem,) = graph.check(b"".join([node("fits", "/gpu:0"), *inner]), ["GPU:0"])
    assert problem[:3] == ("no_device", "/gpu:1", 5)
    assert [place.node for place in problem.examples] == ["n0", "n1", "n2"]
    assert problem.fix == "devspec fix MODEL --gpus 1 --in-place"


def test_soft_placement_rescues_neither_a_job_nor_a_remote_call():
    data = node("a", "/gpu:1", attribute("send_device", field(2, "GPU:1"))) + node("b", "/job:ps")
    assert [problem[:2] for problem in graph.check(data, soft=True)] == [
        ("no_device", "/job:ps"),
        ("remote", "GPU:1"),
    ]


def test_colocation_names_the_two_nodes_that_disagree():
    data = node("a", "/job:ps") + node("b", "", colocated("a")) + node("c", "/job:w", colocated("b"))
    (problem,) = graph.check(data + function("f", node("d", "/job:ps", colocated("c"), number=3)), CLUSTER)
    assert (problem.kind, [place.node for place in problem.examples]) == ("colocation", ["a", "c"])
    assert problem.fix.startswith("devspec fix MODEL --device ")


def test_names_that_agree_but_share_no_device():
    data = node("a", "/job:w") + node("b", "/task:1", colocated("a"))
    for soft in (False, True):
        assert [problem.kind for problem in graph.check(data, CLUSTER, soft)] == ["colocation"]


@pytest.mark.large
def test_long_chain():
    chain = b"".join(node(f"n{number}", "", colocated(f"n{number + 1}")) for number in range(1, 50_000))
    (problem,) = graph.check(
        node("n0", "/cpu:0", colocated("n1")) + chain + node("n50000", "/cpu:1"), TWO_CPUS
    )
    assert [place.node for place in problem.examples] == ["n0", "n50000"]


def test_fix_for_an_event_file_does_not_name_it(tmp_path):
    (tmp_path / "events").write_bytes(event(field(4, node("a", "/gpu:0"))))
    assert graph.check(tmp_path / "events")[0].fix.startswith("devspec fix MODEL ")


@pytest.mark.parametrize(
    ("devices", "error"), [("/cpu:0", TypeError), ([], ValueError), (["/cuda:0"], DeviceSpecError)]
)
def test_bad_devices(devices, error):
    with pytest.raises(error):
        graph.check(b"", devices)


def test_graph_of_a_meta_graph_that_comes_in_parts():
    first = node("a", "/cpu:0") + node(
        "target", "", attribute("value", field(8, field(8, "/gpu:0"))), op="Const"
    )
    second = node("b", "/cpu:1", colocated("a")) + node("call", "", field(3, "target"), op="RemoteCall")
    problems = graph.check(
        field(2, first) + field(2, second), TWO_CPUS, format="metagraphdef", ignore=["broken_graph"]
    )
    assert [problem.kind for problem in problems] == ["remote", "colocation"]


def test_unknown_colocation_agrees_with_the_importer(tf):
    rng, verdicts = random.Random(7), set()
    for _ in range(100):
        data = b"".join(node(name, "", colocated(*groups)) for name, _, groups in random_nodes(rng))
        try:
            with tf.Graph().as_default():
                tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data))
            kinds = ()
        except ValueError:
            kinds = ("unknown_colocation",)
        assert tuple(problem.kind for problem in graph.check(data)) == kinds
        verdicts.add(kinds)
    assert len(verdicts) == 2
