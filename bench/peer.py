"""Builds and runs the peers that are written in C++. They need TensorFlow and g++."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from bench.race import Contestant, Rival, scratch
from testkit import inputs
from testkit.processes import output_of

CAN_BUILD = inputs.HAS_TENSORFLOW and bool(shutil.which("g++"))


def _program(name: str) -> Path:
    program = scratch() / name
    if not program.exists():
        config = inputs.tensorflow().sysconfig
        flags = [*config.get_compile_flags(), *config.get_link_flags(), f"-Wl,-rpath,{config.get_lib()}"]
        output_of(
            "g++", "-O3", "-DNDEBUG", "-w", Path(__file__).with_name(f"{name}.cc"), *flags, "-o", program
        )
    return program


def _file_of(data: bytes) -> Path:
    file = scratch() / uuid.uuid4().hex
    file.write_bytes(data)
    return file


def on_names(names: list[str], floor: float | None = None) -> list[Rival]:
    """Returns TensorFlow's own parser and printer as a rival, or nothing if that cannot be built here."""
    if not CAN_BUILD:
        return []
    file = _file_of("\n".join([*names, ""]).encode())
    contestant = Contestant(
        lambda _: output_of(_program("peer"), "time", file),
        answer=lambda _: output_of(_program("peer"), "print", file).splitlines(),
        times_itself=True,
    )
    return [Rival("TensorFlow's C++", contestant, floor)]


def on_graph(data: bytes, is_text: bool, floor: float, comparable: Callable[[bytes], object]) -> list[Rival]:
    """The same for C++ protobuf on a GraphDef. `comparable` makes an answer of the graph that it writes."""
    if not CAN_BUILD:
        return []
    file, output = _file_of(data), _file_of(b"")

    def run(*more: Path) -> str:
        return output_of(_program("arena_peer"), "text" if is_text else "binary", file, *more)

    def answer(_: None) -> object:
        run(output)
        return comparable(output.read_bytes())

    return [
        Rival(
            "C++ protobuf with an arena", Contestant(lambda _: run(), answer=answer, times_itself=True), floor
        )
    ]
