"""A small or odd file must be checked or refused, and must never take the machine's memory."""

import io

import pytest

from devspec import graph
from devspec.graph import GraphError
from devspec.graph._dry_run.placer import budget
from testkit import hard_graphs, wire
from testkit.text_nodes import call, function, number, op, saved_model, text, variable

CPUS = ["/cpu:0", "/cpu:1"]
each_loader = pytest.mark.parametrize("loader", ["session", "python"])
each_dry_run = pytest.mark.parametrize(
    "run",
    [
        lambda model, **options: graph.check(model, CPUS, **options),
        lambda model, **options: graph.place(model, CPUS, **options),
        lambda model, **options: graph.fix(model, None, CPUS, **options),
    ],
    ids=["check", "place", "fix"],
)


def doubling(levels, *innermost, signatures=1):
    """Returns a model in which each signature runs the nodes `innermost` 2 ** `levels` times."""
    functions = (function(f"f{at}", call("a", f"f{at + 1}"), call("b", f"f{at + 1}")) for at in range(levels))
    top = call("c", "f0") + op("y", "Const", "^c", dtype="FLOAT")
    fetches = {f"s{at}": "y" for at in range(signatures)}
    return saved_model(top, *functions, function(f"f{levels}", *innermost), **fetches)


@each_loader
@each_dry_run
def test_the_limit_on_nodes_is_for_all_signatures_together(run, loader):
    model = doubling(10, *(number(f"n{at}") for at in range(100)), signatures=100)
    with pytest.raises(GraphError, match="nodes, and devspec follows at most 5,000,000"):
        run(model, loader=loader)


@each_loader
@each_dry_run
@pytest.mark.parametrize("edges", [{"inputs": "^n " * 5000}, {"beside": "n " * 5000}], ids=list("ic"))
def test_inputs_and_colocations_count_as_edges(run, loader, edges):
    with pytest.raises(GraphError, match="edges, and devspec follows at most 15,000,000"):
        run(doubling(12, number("n"), op("m", "NoOp", **edges)), loader=loader)


@each_loader
@each_dry_run
def test_too_many_calls_are_refused(run, loader):
    with pytest.raises(GraphError, match="calls, and devspec follows at most 500,000"):
        run(doubling(20), loader=loader)


def test_pin_takes_a_model_that_is_too_large_to_inline():
    graph.pin(doubling(40, number("n", "/gpu:0")), output := io.BytesIO(), "/cpu:0")
    assert b"/gpu:0" not in output.getvalue()


@each_loader
@pytest.mark.parametrize("device", ["malformed", "/job:absent"])
def test_too_many_faults_are_refused(monkeypatch, loader, device):
    monkeypatch.setitem(budget.LIMITS, "faults of placement", 1000)
    with pytest.raises(GraphError, match="faults of placement, and devspec follows at most 1,000"):
        graph.check(doubling(10, variable("v", device)), CPUS, loader=loader)


@each_loader
def test_too_much_text_in_inlined_names_is_refused(monkeypatch, loader):
    monkeypatch.setitem(budget.LIMITS, "characters of node names", 1_000_000)
    with pytest.raises(GraphError, match="characters of node names, and devspec follows at most 1,000,000"):
        graph.place(doubling(10, number("n" * 2000)), CPUS, loader=loader)


def test_too_many_instances_of_functions_are_refused(monkeypatch):
    """Each function calls the next with two choices of devices for its arguments, so instances double."""
    depth = 10
    names = [f"x{at}" for at in range(depth)]
    arguments = " ".join(f'input_arg {{ name: "{name}" type: DT_RESOURCE }}' for name in names)

    def passing(name, callee, inputs):
        types = {"Tin": f"list {{ {'type: DT_RESOURCE ' * depth}}}", "Tout": "list { }"}
        return op(
            name, "StatefulPartitionedCall", " ".join(inputs), f=f'func {{ name: "{callee}" }}', **types
        )

    def not_inlined(name, *nodes):
        marked = f'name: "{name}" {arguments} }} attr {{ key: "_noinline" value {{ b: true }}'
        return function(name, *nodes).replace(f'name: "{name}"', marked, 1)

    functions = (
        not_inlined(
            f"f{at}",
            variable("w", "/cpu:1"),
            passing("a", f"f{at + 1}", names),
            passing("b", f"f{at + 1}", [*names[:at], "w:resource:0", *names[at + 1 :]]),
        )
        for at in range(depth)
    )
    top = variable("v", "/cpu:0") + passing("c", "f0", ["v"] * depth)
    monkeypatch.setitem(budget.LIMITS, "separately placed graphs", 300)
    with pytest.raises(GraphError, match="separately placed graphs, and devspec follows at most 300"):
        graph.check(text(top, *functions, not_inlined(f"f{depth}")), CPUS)


def test_a_large_file_raises_the_limits(monkeypatch):
    monkeypatch.setattr(budget, "LIMITS", dict.fromkeys(budget.LIMITS, 0))
    assert graph.check(doubling(2, number("n")), CPUS) == []


@pytest.mark.parametrize(
    ("make", "loader"),
    [
        (hard_graphs.outputs_of_a_call, "session"),
        (hard_graphs.outputs_of_a_function_op, "session"),
        (hard_graphs.resource_outputs_of_a_call, "session"),
        (hard_graphs.resource_outputs_of_a_function_op, "session"),
        (hard_graphs.tf1_signatures_and_variables, "session"),
        (hard_graphs.tf1_signatures_and_variables, "python"),
        (hard_graphs.tf2_signatures_and_variables, "session"),
        (hard_graphs.tf2_signatures_and_variables, "python"),
    ],
)
def test_wide_models_pass_after_fix(make, loader):
    model, devices = make(20)
    graph.fix(model, output := io.BytesIO(), devices, soft=False, loader=loader)
    assert graph.check(output.getvalue(), devices, False, loader=loader) == []


def named_at_length(length):
    return wire.node("n", "/job:".ljust(length, "j"))


TOO_LONG = r'node "n" has a device name of 4,097 characters.* limit of 4,096\. `devspec clear` removes it'


@each_dry_run
def test_a_name_past_the_limit_is_refused(run):
    with pytest.raises(GraphError, match=TOO_LONG):
        run(named_at_length(4097))


def test_pin_refuses_a_name_past_the_limit():
    with pytest.raises(GraphError, match=TOO_LONG):
        graph.pin(named_at_length(4097), None, "/cpu:0")


def test_a_name_at_the_limit_is_checked():
    assert len(graph.check(named_at_length(4096), CPUS)) == 1


def test_clear_removes_a_name_past_the_limit():
    assert graph.rewrite_bytes(named_at_length(1_000_000), graph.clear()) == wire.node("n")


@each_loader
@pytest.mark.parametrize("size", [1, 50_000])
def test_a_colocation_with_a_missing_node_is_reported(loader, size):
    others = (number(f"n{at}") for at in range(size))
    model = saved_model(*others, number("y", beside="gone"), serve="y")
    assert [problem.kind for problem in graph.check(model, CPUS, loader=loader)] == ["unknown_colocation"]
