"""The `devspec` command."""

import importlib
import os
import sys
from collections.abc import Sequence

from devspec.cli import _arguments, _terminal

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    >>> main(["merge", "/job:ps", "/cpu:0"])
    /job:ps/device:CPU:0
    0
    """
    arguments = _arguments.build_parser().parse_args(argv)
    run = getattr(importlib.import_module(f"{__name__}.{arguments.module}"), arguments.function)
    if sys.stdout is None:
        _terminal.warn("standard output is closed")
        return 2
    _terminal.prepare_output()
    try:
        run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_unwritten_output()
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError) as error:
        _drop_unwritten_output()
        _terminal.warn(_terminal.describe(error))
        return 2
    return int(arguments.status)


def _drop_unwritten_output() -> None:
    """Keep Python from printing a complaint of its own at exit, when it cannot flush either."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
