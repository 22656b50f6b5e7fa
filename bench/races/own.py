"""Races on a user's own names or models. They have no floors."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import devspec.graph
from bench.race import Contestant, Race, Rival
from bench.races import core, graph
from devspec import batch
from devspec._encodings import encoding_of
from devspec.graph._storage.model import open_model
from testkit import inputs


def names(path: Path) -> Iterator[Race]:
    """`path` has one name a line. Lines that TensorFlow would reject are left out."""
    data = path.read_bytes()
    lines = data.decode(encoding_of(data)).removeprefix("\ufeff").splitlines()
    results = batch.canonical_names(lines, errors="null")
    valid = [line for line, result in zip(lines, results, strict=True) if result is not None]
    if not valid:
        raise ValueError(f"{path} has no valid device name")
    rows = valid * -(-20_000 // len(valid))
    yield _without_targets(
        core.cached_names(f"{path.name}: one by one", lambda: inputs.fresh(rows), len(rows))
    )
    yield _without_targets(core.list_of_names(f"{path.name}: as a list", rows))


def models(path: Path) -> Iterator[Race]:
    """`path` is a model, or a folder or an archive of them."""
    found = devspec.graph.find(path)
    if not found:
        raise ValueError(f"{path} holds no model")
    for model in found:
        name = os.path.relpath(model, path.parent)
        with open_model(model, None) as opened:
            data = opened.reader.content.read(0, len(opened.reader.content))
        if opened.kind != "events":
            yield _without_targets(graph.rewriting(f"{name}: canonicalize", data))
        yield _checking(f"{name}: check", model, opened.kind == "savedmodel" and os.path.isdir(model))


def _checking(name: str, model: str, can_load: bool) -> Race:
    """TensorFlow's way to a verdict is to load the model, and to call each signature until one fails."""

    def load_and_call(_: None) -> None:
        tf = inputs.tensorflow()
        with contextlib.suppress(tf.errors.OpError):
            loaded = tf.saved_model.load(model)
            for signature in loaded.signatures.values():
                specs = signature.structured_input_signature[1]
                shapes = {
                    key: [n or 1 for n in it.shape] if it.shape.rank else [] for key, it in specs.items()
                }
                signature(**{key: tf.zeros(shapes[key], it.dtype) for key, it in specs.items()})

    ours = Contestant(lambda _: devspec.graph.check(model, loader="python" if can_load else "session"))
    rival = Rival("TensorFlow: load and call", Contestant(load_and_call), same_work=False)
    return Race(name, ours, [rival] * (can_load and inputs.HAS_TENSORFLOW), rounds=2)


def _without_targets(race: Race) -> Race:
    rivals = [dataclasses.replace(rival, floor=None, goal=None) for rival in race.rivals]
    return dataclasses.replace(race, rivals=rivals, rounds=5)
