"""Runs TensorFlow's real placer on made-up devices. Needs TensorFlow and g++, but no GPU.

    from testkit import oracle

    answer = oracle.place(graph_def_bytes, ["/job:localhost/replica:0/task:0/device:CPU:0"], soft=False)
    answer.devices  # {node: device}, or None if TensorFlow refuses the graph
    answer.error    # why it does, and `answer.stage` says when
    answer.seconds  # {"read": ..., "build": ..., "place": ...}

`tensorflow-cpu` serves for targets of CPUs. A target with GPUs needs the kernels of the `tensorflow` wheel,
or the stand-ins of gpu_kernels.py.
The placer runs inside this process, because some kernels, such as PyFunc's, exist only under Python.
The first call compiles oracle.cc into build/, once for each TensorFlow.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from testkit import inputs

_SOURCE = Path(__file__).with_suffix(".cc")
_BUILD = Path(__file__).resolve().parents[1] / "build"
_FULL_NAME = re.compile(r"/job:[a-zA-Z]\w*/replica:\d+/task:\d+/device:[A-Z]\w*:\d+", re.ASCII)

_OnName = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_OnNode = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)
_OnStage = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_double, ctypes.c_char_p)


@dataclass
class Answer:
    devices: dict[str, str] | None = None
    """Each node's device, or None if the graph is refused."""
    error: str | None = None
    stage: str = ""
    """The last stage that ran: "read" parses the bytes, "build" imports the graph, and "place" places it."""
    seconds: dict[str, float] = field(default_factory=dict)
    """The CPU time of each stage that ran."""


def place(graph: bytes, devices: Sequence[str], soft: bool = False, function: str | None = None) -> Answer:
    """Place a binary GraphDef, or the body of one of its functions with nothing pinned.

    `devices` are full names. The first is the client.
    """
    require_usable(devices)
    answer, placed = Answer(), {}

    def on_stage(stage: bytes, seconds: float, error: bytes | None) -> None:
        answer.stage = stage.decode()
        answer.seconds[answer.stage] = seconds
        answer.error = None if error is None else error.decode(errors="replace")

    def on_node(node: bytes, device: bytes) -> None:
        placed[node.decode()] = device.decode()

    names = c_names(devices)
    body = None if function is None else function.encode()
    library(_SOURCE).place(
        graph, len(graph), body, names, ctypes.c_bool(soft), _OnStage(on_stage), _OnNode(on_node)
    )
    if answer.error is None:
        answer.devices = placed
    return answer


def exempt_ops() -> set[str]:
    """The ops that need not share a device with their resource inputs."""
    ops: set[str] = set()
    library(_SOURCE).exempt_ops(_OnName(lambda op: ops.add(op.decode())))
    return ops


def require_usable(devices: Sequence[str]) -> None:
    # TensorFlow would end the process over a bad name.
    if not devices or not all(map(_FULL_NAME.fullmatch, devices)):
        raise ValueError(f"expected full device names, got {devices!r}")
    if any(":GPU:" in name for name in devices) and not has_gpu_kernels():
        raise ValueError("this TensorFlow has no GPU kernels; use `tensorflow`, or `gpu_kernels.register`")


def has_gpu_kernels() -> bool:
    kernels = inputs.tensorflow("python.framework.kernels").get_registered_kernels_for_op("MatMul").kernel
    return any(kernel.device_type == "GPU" for kernel in kernels)


def c_names(names: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    """With a null at the end."""
    return (ctypes.c_char_p * (len(names) + 1))(*(name.encode() for name in names))


@functools.cache
def library(source: Path) -> ctypes.CDLL:
    tf = inputs.tensorflow()
    config = tf.sysconfig
    flags = [*config.get_compile_flags(), *config.get_link_flags(), f"-Wl,-rpath,{config.get_lib()}"]
    flags += [f"-I{config.get_include()}/external/farmhash_archive/src", "-l:libtensorflow_cc.so.2"]
    digest = hashlib.sha256(repr((source.read_bytes(), flags, tf.__version__)).encode()).hexdigest()
    built = _BUILD / f"{source.stem}-{digest[:12]}.so"
    if not built.exists():
        _BUILD.mkdir(exist_ok=True)
        # Another process must never load half a file.
        partial = built.with_suffix(f".{os.getpid()}")
        options = ["-O1", "-DNDEBUG", "-w", "-shared", "-fPIC"]
        subprocess.run(["g++", *options, source, *flags, "-o", partial], check=True)
        partial.replace(built)
    return ctypes.CDLL(str(built))
