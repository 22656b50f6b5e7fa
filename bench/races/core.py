"""Single names, lists, and the import."""

import dataclasses
import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator

import devspec
from bench import peer
from bench.race import Bound, Contestant, Race, Rival, each, time_ratio
from devspec import batch
from testkit import inputs
from testkit.processes import growth_mb, output_of

# Many short rounds, so that each contestant meets a quiet moment on a shared machine.
_CALLS, _ROUNDS = 20_000, 60


def entries() -> Iterator[Race | Bound]:
    names = inputs.repeating(_CALLS)
    yield cached_names("canonical_name, cached", lambda: names, _CALLS, (50, 1.4))
    fresh = cached_names(
        "canonical_name, cached, fresh strings", lambda: inputs.fresh(names), _CALLS, (30, None)
    )
    yield dataclasses.replace(fresh, rivals=[rival for rival in fresh.rivals if rival.name == "TensorFlow"])
    yield spec_race("DeviceSpec.from_string, cached", from_string, _CALLS, floor=24)
    if inputs.HAS_TENSORFLOW:
        ours, theirs = importlib.import_module("devspec.tf").DeviceSpec, inputs.tensorflow().DeviceSpec
        rivals = [Rival("TensorFlow", from_string(theirs, _CALLS), 12)]
        yield Race("devspec.tf from_string, cached", from_string(ours, _CALLS), rivals, _CALLS, _ROUNDS)
    yield spec_race("make_merged_spec, a pair met before", _repeated_merges, _CALLS, floor=30)
    yield spec_race("make_merged_spec, new pairs", _new_merges, _CALLS, floor=15)
    unseen = unseen_names("canonical_name, unseen", 100_000)
    yield dataclasses.replace(
        unseen, rivals=unseen.rivals + peer.on_names(inputs.distinct(100_000), floor=1.1)
    )
    yield list_of_names("List of 1M fresh strings", inputs.repeating(1_000_000))
    yield Bound("List of colliding names over ordinary ones", _collisions, 3, "x")
    yield _import()
    work = "for i in range(1_000_000): devspec.canonical_name(f'/job:worker/replica:0/task:{i}/gpu:0')"
    yield Bound("Growth after 1M distinct names", lambda: growth_mb("import devspec", work), 20, "MB")


def _their_canonical_name() -> Callable[[str], str]:
    function: Callable[[str], str] = inputs.tensorflow("python.framework.device").canonical_name
    return function


def _lru_cache() -> Callable[[str], str]:
    """It only ever hits, so without TensorFlow it can stand round devspec at the same cost."""
    return functools.lru_cache(16384)(
        _their_canonical_name() if inputs.HAS_TENSORFLOW else devspec.canonical_name
    )


def cached_names(
    name: str,
    prepare: Callable[[], list[str]],
    calls: int,
    floors: tuple[float | None, float | None] = (None, None),
) -> Race:
    def calling(function: Callable[[str], str]) -> Contestant:
        return each("function(x)", prepare, function=function)

    devspec.cache_clear()
    against_tensorflow, against_lru_cache = floors
    rivals = [Rival("lru_cache", calling(_lru_cache()), against_lru_cache)]
    if inputs.HAS_TENSORFLOW:
        rivals.insert(0, Rival("TensorFlow", calling(_their_canonical_name()), against_tensorflow))
    return Race(name, calling(devspec.canonical_name), rivals, calls, _ROUNDS)


def from_string(kind: type[devspec.DeviceSpec], calls: int) -> Contestant:
    devspec.cache_clear()
    return each("Spec.from_string(x)", lambda: inputs.repeating(calls), "{}.to_string()", Spec=kind)


def _repeated_merges(kind: type[devspec.DeviceSpec], calls: int) -> Contestant:
    """Each side has fields that the other lacks, so neither is the result."""
    inner = {name: kind.from_string(name).replace(job=None, replica=None) for name in inputs.repeating(calls)}
    specs = [inner[name] for name in inputs.repeating(calls)]
    outer = kind.from_string("/job:worker/replica:0/cpu:0")
    return each("outer.make_merged_spec(x)", lambda: specs, "{}.to_string()", outer=outer)


def _new_merges(kind: type[devspec.DeviceSpec], calls: int) -> Contestant:
    """The same merges on new objects each round. TensorFlow's caches go by value, so they still hit."""

    def prepare() -> list[devspec.DeviceSpec]:
        return [
            kind(task=spec.task, device_type=spec.device_type, device_index=spec.device_index)
            for spec in specs
        ]

    specs = [kind.from_string(name) for name in inputs.repeating(calls)]
    outer = kind.from_string("/job:worker/replica:0/cpu:0")
    return each("outer.make_merged_spec(x)", prepare, "{}.to_string()", outer=outer)


def spec_race(
    name: str,
    using: Callable[[type[devspec.DeviceSpec], int], Contestant],
    calls: int,
    floor: float | None = None,
) -> Race:
    rivals = []
    if inputs.HAS_TENSORFLOW:
        rivals.append(Rival("TensorFlow", using(inputs.tensorflow().DeviceSpec, calls), floor))
    return Race(name, using(devspec.DeviceSpec, calls), rivals, calls, _ROUNDS)


def unseen_names(name: str, count: int) -> Race:
    names = inputs.distinct(count)

    def calling(function: Callable[[str], str], *forget: Callable[[], None]) -> Contestant:
        def prepare() -> list[str]:
            for clear in forget:
                clear()
            return inputs.fresh(names)

        return each("function(x)", prepare, function=function)

    rivals = []
    if inputs.HAS_TENSORFLOW:
        module = inputs.tensorflow("python.framework.device_spec")
        caches = (module._STRING_TO_COMPONENTS_CACHE.clear, module._COMPONENTS_TO_STRING_CACHE.clear)
        rivals.append(Rival("TensorFlow", calling(_their_canonical_name(), *caches), 40))
    return Race(name, calling(devspec.canonical_name, devspec.cache_clear), rivals, len(names))


def list_of_names(name: str, names: list[str]) -> Race:
    def prepare() -> list[str]:
        return inputs.fresh(names)

    def mapping(function: Callable[[str], str]) -> Contestant:
        return Contestant(lambda names: list(map(function, names)), prepare)

    rivals = [Rival("map over lru_cache", mapping(_lru_cache()), 1.5)]
    if inputs.HAS_TENSORFLOW:
        rivals.insert(0, Rival("TensorFlow loop", mapping(_their_canonical_name()), 90))
    return Race(name, Contestant(batch.canonical_names, prepare), rivals, len(names), rounds=5)


def _collisions() -> float:
    """Names that defeat hashes without a key: reordered words, and "Aa" against "BB" under a multiplier."""

    def timing(jobs: Iterable[Iterable[str]]) -> Contestant:
        names = [f"/job:abc{''.join(job)}".ljust(80, "x") for job in jobs]
        return Contestant(batch.canonical_names, lambda: names)

    reordered = itertools.permutations([letter * 8 for letter in "abcdefgh"])
    crafted = [*reordered, *itertools.product(["Aa", "BB"], repeat=15)]
    return time_ratio(timing(crafted), timing(str(number) for number in range(len(crafted))))


def _import() -> Race:
    def importing(module: str) -> Contestant:
        script = f"from time import perf_counter as now; start = now(); import {module}; print(now() - start)"
        return Contestant(lambda _: output_of(sys.executable, "-c", script), times_itself=True)

    rivals = []
    if inputs.HAS_TENSORFLOW:
        rivals.append(Rival("import tensorflow", importing("tensorflow"), 1200, same_work=False))
    return Race("import devspec", importing("devspec"), rivals, rounds=5)
