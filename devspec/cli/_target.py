"""The devices that the target options of a command describe."""

import argparse

from devspec import _commands, runtime
from devspec._errors import whole_number
from devspec._names import LOCAL_CPU
from devspec.cli import _cluster
from devspec.graph._placer.target import Setting, Target

_MOST_GPUS = 4096


def setting(arguments: argparse.Namespace) -> Setting:
    options = ["--device", *arguments.device] if arguments.device else []
    options += _commands.option("--cluster", arguments.cluster) if arguments.cluster else []
    options += ["--gpus", str(arguments.gpus)] if arguments.gpus else []
    options += ["--loader", arguments.loader] if arguments.loader != "session" else []
    options += [] if arguments.soft is None else ["--soft" if arguments.soft else "--no-soft"]
    options += [word for name in arguments.signature or () for word in _commands.option("--signature", name)]
    target, unpin = Target(_devices(arguments)), getattr(arguments, "unpin", False)
    return Setting(target, arguments.soft, arguments.loader, arguments.signature, unpin, options)


def _devices(arguments: argparse.Namespace) -> list[str]:
    if whole_number("--gpus", arguments.gpus) > _MOST_GPUS:
        raise ValueError(f"--gpus is over the limit of {_MOST_GPUS:,} for one task")
    if arguments.cluster is not None:
        names = _cluster.read_tasks(arguments.cluster)
    else:
        names = arguments.device or [LOCAL_CPU]
    listed = [runtime.canonicalize_name(name, LOCAL_CPU) for name in names]
    tasks = dict.fromkeys(runtime.split_name(device)[0] for device in listed)
    return listed + [f"{task}/device:GPU:{index}" for task in tasks for index in range(arguments.gpus)]
