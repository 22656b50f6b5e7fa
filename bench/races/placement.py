"""Scopes, device functions, the runtime's grammar and the placer."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import devspec
from bench.race import Bound, Contestant, Race, Rival, each, time_ratio
from devspec import device_util, runtime, scopes, setters
from devspec.placer import VirtualPlacer
from testkit import inputs

_CALLS, _ROUNDS = 5_000, 30


def entries() -> Iterator[Race | Bound]:
    yield _race("device_util.canonicalize", 15, _canonicalize)
    yield _race("Entering and leaving a scope, graph mode", 3, lambda tf: _scope(tf, eager=False))
    yield _race("Entering and leaving a scope, eager mode", 3, lambda tf: _scope(tf, eager=True))
    yield _race("replica_device_setter's function", 3, _setter)
    yield _unseen_full_names()
    yield Bound("Placer look-up, 10,000 devices over 2", _placer_growth, 1.5, "x")


def _race(name: str, floor: float, contestant: Callable[[Any], Contestant]) -> Race:
    """`contestant` takes the TensorFlow module, or None for devspec."""
    rivals = [Rival("TensorFlow", contestant(inputs.tensorflow()), floor)] if inputs.HAS_TENSORFLOW else []
    return Race(name, contestant(None), rivals, _CALLS, _ROUNDS)


def _canonicalize(tf: Any) -> Contestant:
    """In eager mode, which is TensorFlow's default."""
    module = inputs.tensorflow("python.distribute.device_util") if tf else device_util
    loop = each("canonicalize(x)", lambda: inputs.repeating(_CALLS), canonicalize=module.canonicalize)

    def eagerly(function: Any) -> Callable[[Any], Any]:
        def run(names: list[str]) -> Any:
            with scopes.eager_mode():
                return function(names)

        return run

    return Contestant(eagerly(loop.run), loop.prepare, eagerly(loop.answer))


def _scope(tf: Any, eager: bool) -> Contestant:
    device = tf.compat.v1.device if tf else devspec.device
    graph_mode, eager_mode = (
        (tf.Graph().as_default, nullcontext) if tf else (scopes.graph_mode, scopes.eager_mode)
    )
    mode = eager_mode if eager else graph_mode
    current = (inputs.tensorflow("python.distribute.device_util") if tf else device_util).current

    def run(names: list[str]) -> None:
        with mode():
            for name in names:
                with device(name):
                    pass

    def answer(names: list[str]) -> list[str]:
        found = []
        for name in names:
            with mode(), device(name):
                found.append(current())
        return found

    return Contestant(run, lambda: inputs.repeating(_CALLS), answer)


def _setter(tf: Any) -> Contestant:
    """On plain objects, because reading a real op's `node_def` would slow TensorFlow's side alone."""
    make = tf.compat.v1.train.replica_device_setter if tf else setters.replica_device_setter
    kinds = ["VarHandleOp", "MatMul", "Add", "Const"] * (_CALLS // 4)
    ops = [SimpleNamespace(type=kind, device="/gpu:0", node_def=SimpleNamespace(op=kind)) for kind in kinds]
    return each("setter(x)", lambda: ops, setter=make(ps_tasks=5))


def _unseen_full_names() -> Race:
    """TensorFlow's Python cannot call the runtime's parser, so its own parser is the yardstick."""
    names = inputs.distinct(100_000)
    ours = each("parse(x)", lambda: inputs.fresh(names), "{}.to_string()", parse=runtime.parse_full_name)
    rivals = []
    if inputs.HAS_TENSORFLOW:
        device_spec = inputs.tensorflow("python.framework.device_spec")

        def unseen() -> list[str]:
            device_spec._STRING_TO_COMPONENTS_CACHE.clear()
            device_spec._COMPONENTS_TO_STRING_CACHE.clear()
            return inputs.fresh(names)

        theirs = each("parse(x)", unseen, parse=inputs.tensorflow("python.framework.device").canonical_name)
        rivals.append(Rival("TensorFlow", theirs, floor=12))
    return Race("runtime.parse_full_name, unseen", ours, rivals, len(names))


def _placer_growth() -> float:
    def look_ups(devices: int) -> Contestant:
        place = VirtualPlacer(inputs.distinct(devices)).get_canonical_device_name
        return each("place(x)", lambda: inputs.distinct(2) * 1000, place=place)

    return time_ratio(look_ups(10_000), look_ups(2))
