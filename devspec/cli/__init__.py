"""The `devspec` command."""

import argparse
import os
import sys
from collections.abc import Sequence

import devspec
from devspec.cli import _names, _terminal

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    >>> main(["merge", "/job:ps", "/cpu:0"])
    /job:ps/device:CPU:0
    0
    """
    arguments = _parser().parse_args(argv)
    _terminal.prepare_output()
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_unwritten_output()
        return 0
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError) as error:
        _terminal.warn(_describe(error))
        _drop_unwritten_output()
        return 2
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="devspec", description="Read and mend TensorFlow device names.")
    parser.add_argument("--version", action="version", version=f"devspec {devspec.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _names.add_commands(commands)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def _drop_unwritten_output() -> None:
    """Keep Python from printing a complaint of its own at exit, when it cannot flush either."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
