"""Checking placement."""

from collections.abc import Iterator
from pathlib import Path

from bench.race import (
    COMMAND_SCRIPT,
    GROWTH_LIMIT,
    Bound,
    Contestant,
    Race,
    Rival,
    bare_python,
    scratch,
    tenfold_growth,
)
from devspec import graph
from testkit import graphs, inputs
from testkit.processes import command_peak_mb, output_of
from testkit.wire import node, saved_model


def entries() -> Iterator[Race | Bound]:
    data = graphs.colocation_chain(1_000_000)

    def read(_: None) -> object:
        for item in inputs.tensorflow().compat.v1.GraphDef.FromString(data).node:
            last = item.device, list(item.attr["_class"].list.s)
        return last

    rivals = [Rival("TensorFlow, only reading", Contestant(read), 1, same_work=False)]
    yield Race(
        "check, a chain of 1M colocated nodes", _checking(data), rivals * inputs.HAS_TENSORFLOW, rounds=3
    )
    small = graphs.colocation_chain(100_000)
    yield Bound(
        "check, 1M nodes over 100,000",
        lambda: tenfold_growth(_checking(data), _checking(small)),
        GROWTH_LIMIT,
        "x",
    )
    yield Bound("check, 10,000 tasks and 2,000 names over a tenth", _cluster_growth, GROWTH_LIMIT, "x")
    yield _many_models()
    yield Bound("check -r: memory, 3,000 models over 300", _store_memory, 1.25, "x")


def _cluster_growth() -> float:
    """No name has a device, so each needs its nearest."""

    def checking(tasks: int) -> Contestant:
        devices = [f"/job:worker/task:{task}/gpu:0" for task in range(tasks)]
        data = b"".join(node(f"n{n}", f"/job:worker/task:{tasks - n}/gpu:1") for n in range(tasks // 5))
        return Contestant(lambda _: graph.check(data, devices))

    return tenfold_growth(checking(10_000), checking(1_000))


def _checking(data: bytes) -> Contestant:
    def run(_: None) -> None:
        if [problem.kind for problem in graph.check(data, ["/cpu:0", "/cpu:1"])] != ["colocation"]:
            raise AssertionError("check missed the conflict between the ends of the chain")

    return Contestant(run)


def _store(count: int) -> Path:
    """SavedModels of 200 nodes each, laid out as for TensorFlow Serving."""
    store, data = scratch() / f"store-{count}", saved_model(graphs.network(200, ["/device:CPU:0"]))
    for number in range(0 if store.exists() else count):
        folder = store / f"model_{number // 3}" / str(number % 3 + 1)
        (folder / "variables").mkdir(parents=True)
        (folder / "saved_model.pb").write_bytes(data)
    return store


def _many_models() -> Race:
    store, python = _store(300), bare_python(scratch() / "venv-for-stores")

    def checking(*arguments: object) -> list[str]:
        return output_of(python, "-c", COMMAND_SCRIPT, "check", "--json", *arguments).splitlines()

    one_by_one = Contestant(lambda _: [line for path in graph.find(store) for line in checking(path)])
    rival = Rival("check once for each", one_by_one, 8, 30)
    return Race("check -r, 300 models", Contestant(lambda _: checking("-r", store)), [rival], rounds=2)


def _store_memory() -> float:
    """In one process, so that the peak includes the work."""
    large, small = (command_peak_mb("check", "-r", "-j", 1, _store(count)) for count in (3000, 300))
    return large / small
