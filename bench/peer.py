"""Builds and runs peer.cc. It needs TensorFlow and g++."""

import functools
import shutil
from pathlib import Path

from bench.race import Contestant, Rival, scratch
from testkit import inputs
from testkit.processes import output_of


@functools.cache
def _program() -> Path:
    config, program = inputs.tensorflow().sysconfig, scratch() / "peer"
    flags = [*config.get_compile_flags(), *config.get_link_flags(), f"-Wl,-rpath,{config.get_lib()}"]
    output_of("g++", "-O3", "-DNDEBUG", "-w", Path(__file__).with_suffix(".cc"), *flags, "-o", program)
    return program


def rivals(names: list[str], floor: float | None = None, goal: float | None = None) -> list[Rival]:
    """The peer on `names`, or nothing if it cannot be built here."""
    if not (inputs.HAS_TENSORFLOW and shutil.which("g++")):
        return []
    file = scratch() / f"names-{id(names)}-{len(names)}"
    file.write_text("\n".join(names) + "\n")
    contestant = Contestant(
        lambda _: output_of(_program(), "time", file),
        answer=lambda _: output_of(_program(), "print", file).splitlines(),
        times_itself=True,
    )
    return [Rival("TensorFlow's C++", contestant, floor, goal)]
