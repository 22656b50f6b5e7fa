"""Rewriting graph files."""

import functools
import importlib
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import devspec
from bench import graphs, inputs
from bench.race import Bound, Contestant, Race, Rival, growth_mb, output_of, time_ratio
from devspec import graph

_TENSORFLOW_SCRIPT = """
import sys, tensorflow as tf
meta = tf.compat.v1.MetaGraphDef.FromString(open(sys.argv[1], "rb").read())
for node in meta.graph_def.node:
    node.ClearField("device")
open(sys.argv[2], "wb").write(meta.SerializeToString())
"""


def entries() -> Iterator[Race | Bound]:
    yield _binary("Binary GraphDef, 1M nodes", graphs.binary(1_000_000))
    yield _text("Text GraphDef, 20,000 nodes", graphs.text(20_000))
    yield _command()
    yield Bound("Rewriting a 1M-node file: peak over its size", _memory, 50, "MB")
    for form in (graphs.binary, graphs.text):
        name = f"{form.__name__.capitalize()} GraphDef, 1M nodes over 100,000"
        yield Bound(name, functools.partial(_growth, form), 12, "x")


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _ours(data: bytes) -> Contestant:
    return Contestant(lambda _: graph.rewrite_bytes(data, graph.canonical))


def _canonicalized(graph_def: Any) -> Any:
    canonical_name = inputs.tensorflow("python.framework.device").canonical_name
    for node in graph_def.node:
        node.device = canonical_name(node.device)
    return graph_def


def _binary(name: str, data: bytes) -> Race:
    rivals = [
        Rival("one copy of the bytes", Contestant(lambda _: bytearray(data)), goal=1 / 1.2, same_work=False)
    ]
    if inputs.HAS_TENSORFLOW:
        parse = inputs.tensorflow().compat.v1.GraphDef.FromString
        theirs = Contestant(lambda _: _canonicalized(parse(data)).SerializeToString())
        rivals.insert(0, Rival("TensorFlow", theirs, 20, 50))
    return Race(name, _ours(data), rivals, rounds=5)


def _text(name: str, data: bytes) -> Race:
    rivals = []
    if inputs.HAS_TENSORFLOW:
        text_format = importlib.import_module("google.protobuf.text_format")
        empty = inputs.tensorflow().compat.v1.GraphDef
        theirs = Contestant(
            lambda _: text_format.MessageToBytes(_canonicalized(text_format.Parse(data, empty())))
        )
        rivals.append(Rival("TensorFlow", theirs, 80, 300))
    return Race(name, _ours(data), rivals, rounds=5)


def _bare_python(folder: Path) -> Path:
    """An environment with devspec alone. The path hooks of test tools would add to every start."""
    venv.create(folder, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    Path(paths["purelib"], "devspec.pth").write_text(str(Path(devspec.__path__[0]).parent))
    return Path(paths["scripts"], "python")


def _command() -> Race:
    folder = Path(_scratch().name)
    source, output = folder / "model.meta", folder / "cleared.meta"
    source.write_bytes(graphs.meta_graph(7_500))

    def running(*command: object) -> Contestant:
        def answer(_: None) -> bytes:
            output.unlink(missing_ok=True)
            output_of(*command)
            return output.read_bytes()

        return Contestant(lambda _: output_of(*command), answer=answer)

    script = "import sys; from devspec.cli import main; sys.exit(main())"  # what pip installs as `devspec`
    ours = running(_bare_python(folder / "venv"), "-c", script, "clear", source, "-o", output)
    theirs = Rival(
        "a TensorFlow script", running(sys.executable, "-c", _TENSORFLOW_SCRIPT, source, output), 30, 100
    )
    return Race(
        "devspec clear, 1 MB .meta, whole process", ours, [theirs] if inputs.HAS_TENSORFLOW else [], rounds=5
    )


def _memory() -> float:
    path = Path(_scratch().name, "large.meta")
    size = path.write_bytes(graphs.meta_graph(1_000_000))
    work = f"from devspec import graph; graph.rewrite({str(path)!r}, {str(path)!r}, graph.clear())"
    return growth_mb("", work) - size / 1e6


def _growth(form: Callable[[int], bytes]) -> float:
    return time_ratio(_ours(form(1_000_000)), _ours(form(100_000)))
